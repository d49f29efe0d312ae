"""The clusters of new rows, or of new units, given all that they record. The fit itself stays as it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from ddplang.design.bind import check_responses, covariates, recording_columns
from ddplang.design.design import Design
from ddplang.design.reading import read_columns
from ddplang.diagnostics import DataError, UsageError
from ddplang.ir.dependence import modelled_covariates
from ddplang.ir.units import ROW
from ddplang.plan.routines import Routine
from ddplang.posterior.compiled.loading import MEMBERSHIP
from ddplang.posterior.compiled.reading import weigh_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.given_rows import replicas_given_all
from ddplang.posterior.likelihood import kind_pieces, row_likelihood
from ddplang.posterior.nested import require_one_new_unit
from ddplang.posterior.partitions import Partition, table_of_chances
from ddplang.posterior.points import new_design, pinned_units
from ddplang.posterior.reader import Reader
from ddplang.posterior.results import Axis, Table
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import Expr

_UNIT_DRAWS, _LEAST_DRAWS = 1 << 22, 64  # that are summed at once


def _new_rows(fitted: Fitted, data: object, partition: Partition) -> Design:
    """A response that the table lacks is blank in every row."""
    program, known = fitted.program, fitted.design.columns
    per = partition.mixture.per
    needed = covariates(program) - program.responses - {ROW} | ({per} if per else set())
    read = read_columns(program, data, needed, set(program.columns), fitted.headers, fitted=known)
    lacking = [each.name for each in program.columns if each.name not in read.values]
    if all(each.name in lacking for each in program.responses):
        names = ", ".join(f"`{each.name}`" for each in program.columns if each in program.responses)
        raise DataError(f"the new rows have no response; the model has {names}", "a row is assigned by its responses")
    for kernel in (each for each in program.kernels if each.columns[0].name not in lacking):
        for column in (each for each in recording_columns([kernel]) if each.name in lacking):
            raise DataError(
                f"the new rows lack `{column.name}`, which says how `{kernel.names[0]}` was recorded", "add it"
            )
    blanks = {name: np.full(read.size, np.nan) for name in lacking}
    blanks |= (
        {program.frequency.name: np.ones(read.size)} if program.frequency and program.frequency.name in lacking else {}
    )
    labels = {name: known.labels[name] for name in lacking if name in known.labels}
    design = new_design(fitted, replace(read, values=read.values | blanks, labels=read.labels | labels), needed, per)
    check_responses(design)
    return design


def _units(design: Design, partition: Partition) -> tuple[Units, Axis]:
    if (per := partition.mixture.per) is None:
        rows = np.arange(design.size)
        return Units(rows, np.arange(design.size + 1), rows[:0]), {"row": design.columns.row_numbers}
    levels = design.distinct((per.leaf,))
    rows, starts = np.argsort(levels.positions, kind="stable"), np.append(0, np.bincount(levels.positions).cumsum())
    return Units(rows, starts, rows[:0]), {per.name: [label for (label,) in levels.cells]}


@dataclass(frozen=True)
class _Assigner:
    """Its results have a last axis with the chance of a component of each cluster, and then of one with no unit."""

    partition: Partition
    design: Design

    @cached_property
    def _pinned(self) -> list[np.ndarray]:
        pinned = pinned_units(self.partition.fitted, self.design)
        pinned[self.partition.mixture.index] = np.full(self.design.size, -1)
        return pinned

    def _summed(
        self, draws: slice, routine: Routine, units: Units, given: Mapping[Expr, np.ndarray], weights: np.ndarray
    ) -> np.ndarray:
        """Over these draws, with `weights` by draw and unit."""
        belongs, width, sums = self.partition.belongs[draws], len(self.partition.sizes) + 1, dict[int, np.ndarray]()

        def take(some: slice, chances: np.ndarray) -> None:
            sums[some.start] = (weights[some, :, None] * chances.reshape(len(chances), -1, width)).sum(axis=0)

        fields: dict[str, Any] = {"mode": MEMBERSHIP, "target": self.partition.mixture.index, "channels": width}
        fields |= {"units": units.count, "unit_starts": units.starts}
        fields |= {"arguments": belongs.ravel(), "argument_stride": belongs.shape[1]}
        reader = Reader(
            self.partition.fitted.select(draws), self.design, routine, units.rows, self._pinned, fields, given
        )
        reader.run(weigh_units, units.count * width, take)
        return np.sum([sums[first] for first in sorted(sums)], axis=0)

    def as_recorded(self, units: Units) -> np.ndarray:
        routine, draws = row_likelihood(self.partition.fitted), len(self.partition.belongs)
        step = max(_UNIT_DRAWS // units.count, _LEAST_DRAWS)
        parts = (slice(first, first + step) for first in range(0, draws, step))
        return np.asarray(sum(self._summed(part, routine, units, {}, np.ones((step, 1))) for part in parts)) / draws

    def integrated(self, units: Units) -> np.ndarray:
        """Over latent draws and blank covariates, whose points count by their likelihood."""
        fitted, mixture = self.partition.fitted, self.partition.mixture
        replicas = replicas_given_all(self.design, mixture.per)
        reading = fitted, replicas.routine(fitted, kind_pieces(fitted.program)), mixture.index, self._pinned
        count, sums = replicas.points_needed(*reading), 0.0
        copies, given = replicas.copies(count, bool(mixture.per)), replicas.points(count)[0]
        for draws, logs in replicas.log_weights(*reading, count):
            weights = np.nan_to_num(softmax(logs, axis=1))[:, :, slice(None) if mixture.per else replicas.unit_of]
            columns = {node: each.ravel() for node, each in given.items()}
            sums += self._summed(draws, reading[1], copies, columns, weights.reshape(len(logs), -1))
        chances = np.reshape(sums, (count, units.count, -1)).sum(axis=0) / len(self.partition.belongs)
        return chances if mixture.per else chances[np.argsort(replicas.units.rows)]


def assign(partition: Partition, data: object) -> Table:
    if partition.mixture.allocations:
        raise UsageError(
            "`assign` is not built for `allocations`; `fit.allocations(rows)` gives the clusters of fitted units at "
            "any places"
        )
    program, design = partition.fitted.program, _new_rows(partition.fitted, data, partition)
    require_one_new_unit(partition.fitted, design, partition.mixture)
    (units, labels), assigner = _units(design, partition), _Assigner(partition, design)
    is_joint = program.latents or modelled_covariates(program)
    chances = assigner.integrated(units) if is_joint else assigner.as_recorded(units)
    # A unit that no component could have given, in some or all of the draws, is in none of the clusters there.
    chances[:, -1] = np.maximum(1 - chances[:, :-1].sum(axis=1), 0)
    return table_of_chances(labels, chances)
