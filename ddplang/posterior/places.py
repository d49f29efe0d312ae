"""Which cluster holds where, under `allocations`."""

from __future__ import annotations

import numpy as np

from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.design.visits import unit_keys
from ddplang.diagnostics import UsageError
from ddplang.ir.model import Allocations, Column, Mixture, Program
from ddplang.posterior.classes import mixture_named
from ddplang.posterior.conditions import require_effect
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.partitions import Partition, table_of_chances
from ddplang.posterior.points import ELSEWHERE, axis_of, pinned_units, points_at
from ddplang.posterior.reader import with_fields_followed
from ddplang.posterior.results import Table
from ddplang.sampler.samples import SUMMARY


def with_allocations(program: Program, name: str | None) -> tuple[Mixture, Allocations]:
    having = [each for each in program.mixtures if each.allocations]
    mixture = having[0] if name is None and len(having) == 1 else mixture_named(program, name)
    if not mixture.allocations:
        raise UsageError(f"`{mixture.name}` has no `allocations`, so its clusters are not by place; use `clusters`")
    return mixture, mixture.allocations


def deciding_columns(fitted: Fitted, mixture: Mixture) -> set[Column]:
    return columns_in(unit_keys(fitted.design, mixture))


def places_at(fitted: Fitted, mixture: Mixture, at: object) -> Design:
    deciding = deciding_columns(fitted, mixture)
    require_effect(fitted, at, deciding, f"the component of `{mixture.name}`")
    return points_at(fitted, at, deciding - {mixture.per}, average=False).design


def chances_at(partition: Partition, design: Design, most_draws: int | None = None) -> np.ndarray:
    """With shape (row, cluster), and a last column for the components that no fitted row has."""
    index, count, step = (
        partition.mixture.index,
        len(partition.sizes),
        -(-len(partition.slots) // (most_draws or 10**9)),
    )
    fitted, belongs = partition.fitted.select(slice(None, None, step)), partition.belongs[::step]
    pinned = [np.full(design.size, -1) for _ in fitted.problem.units]
    pinned[index] = np.where((own := pinned_units(fitted, design)[index]) < 0, ELSEWHERE, own)
    fitted, found = with_fields_followed(fitted, design, np.arange(design.size), pinned)
    slots = fitted.samples.trace[:, fitted.samples.layout.summaries[index] + SUMMARY + found[index]].astype(int)
    belongs = np.column_stack([belongs, np.full(len(belongs), count)])
    clusters = np.take_along_axis(belongs, np.minimum(slots, belongs.shape[1] - 1), axis=1)
    return np.column_stack([(clusters == cluster).mean(axis=0) for cluster in range(count + 1)])


def clusters_at(fitted: Fitted, at: object, name: str | None, loss: str) -> Table:
    mixture, _ = with_allocations(fitted.program, name)
    design = places_at(fitted, mixture, at)
    return table_of_chances(axis_of(design.columns), chances_at(Partition.of(fitted, mixture.name, loss), design))
