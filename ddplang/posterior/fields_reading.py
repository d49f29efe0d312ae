"""Sets up the reading of the fields of `allocations` at some rows. Importing this brings in LAPACK."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ddplang.design.design import Design
from ddplang.design.groups import equal_groups
from ddplang.design.visits import Visits, unit_keys
from ddplang.diagnostics import UsageError
from ddplang.ir.model import Mixture
from ddplang.native.memory import Field
from ddplang.posterior.compiled.loading import Request
from ddplang.posterior.compiled.stored_fields import StoredFields, follow_fields, weigh_replicates
from ddplang.posterior.fitted import Fitted
from ddplang.sampler.fields import exact_field
from ddplang.sampler.targets.field_particles import Particles, run_particles

_FREE_KNOTS = 64  # of a new replicate; its other places are drawn as the new points of any process are
_NUMBERS_A_CALL = 1 << 20
_WAVES_TAG = 1 << 20


@dataclass(frozen=True)
class Group:
    """The rows of one replicate. The first of `points` are its knots, which are these of its fitted visits."""

    replicate: int
    points: np.ndarray
    knot_visits: np.ndarray
    point_of: np.ndarray


@dataclass(frozen=True)
class FieldsReading:
    """A `Reader` of `rows` runs this as it would a compiled entry."""

    fitted: Fitted
    mixture: Mixture
    rows: np.ndarray
    groups: Sequence[Group]
    entry: Callable[..., Any]
    _built: dict[Request, StoredFields] = field(default_factory=dict)  # one for each core

    def _build(self, request: Request) -> StoredFields:
        assert self.mixture.allocations
        problem, index, domain = self.fitted.problem, self.mixture.index, self.mixture.allocations.points
        fields: dict[tuple[bytes, int], Field] = {}
        keys = [(group.points.tobytes(), len(group.knot_visits)) for group in self.groups]
        for key, group in zip(keys, self.groups, strict=True):
            if key not in fields:
                fields[key] = exact_field(domain, group.points, key[1], _WAVES_TAG + index)
        starts = problem.visits[index].starts
        stored = StoredFields(
            request=request,
            mix=request.chain.mixtures[index],
            ranges=problem.module.entry(problem.plan.mixtures[index].routines["ranges"]).address,
            range_count=len(domain.parameters),
            fitted_count=len(starts) - 1,
            fitted_starts=starts,
            offsets=np.zeros_like(starts),
            groups=len(self.groups),
            starts=np.cumsum([0, *(len(group.point_of) for group in self.groups)]),
            replicates=np.array([group.replicate for group in self.groups]),
            fields=[fields[key] for key in keys],
            knot_visits=[group.knot_visits for group in self.groups],
            point_of=np.concatenate([group.point_of for group in self.groups]),
        )
        stored.mix.provide(stored, by_slot=np.zeros((1, 2 * max(len(group.points) for group in self.groups))))
        return stored

    def __call__(self, request: Request, first: int, last: int, out: np.ndarray) -> None:
        if request not in self._built:
            self._built[request] = self._build(request)
        stored, records = self._built[request], self.fitted.samples.fields[self.mixture.index]
        step, width = 1 + _NUMBERS_A_CALL // (1 + len(records[first])), len(out) // (last - first)
        for start in range(first, last, step):
            stop = min(start + step, last)
            stored.records = np.concatenate(records[start:stop], dtype=float)
            self.entry(stored, start, stop, out[(start - first) * width :])


def _by_visit(design: Design, mixture: Mixture, rows: np.ndarray) -> tuple[np.ndarray, Visits, np.ndarray]:
    """The rows in the order of their visits; those visits; and each row's."""
    assert mixture.per
    keys = [each for each in unit_keys(design, mixture) if each is not mixture.per.leaf or design.has(each)]
    if lacking := [name for each in keys if not design.has(each) for name in design.names_in(each)]:
        raise UsageError(f"under `allocations`, a unit's component depends on `{lacking[0]}`, which is not given")
    visit_of = equal_groups((design.by_row(each)[rows] for each in keys), len(rows))
    order, firsts = np.argsort(visit_of, kind="stable"), np.unique(visit_of, return_index=True)[1]
    return rows[order], Visits.of(design, mixture, rows[firsts]), visit_of[order]


def following(fitted: Fitted, design: Design, mixture: Mixture, rows: np.ndarray) -> tuple[FieldsReading, np.ndarray]:
    """It gives the slot of one row for each visit among these rows. With it comes that visit, by row of the design."""
    rows, visits, visit_of = _by_visit(design, mixture, rows)
    groups, by_row = [], np.full(design.size, -1)
    known = {label: replicate for replicate, label in enumerate(fitted.problem.visits[mixture.index].labels)}
    for k, replicate in enumerate(known.get(label, -1) for label in visits.labels):
        asked = visits.of_replicate(k)
        seen = fitted.problem.visits[mixture.index].of_replicate(replicate) if replicate >= 0 else asked[:_FREE_KNOTS]
        places = np.concatenate([seen, asked])
        equal = equal_groups(places.T, len(places))
        firsts = np.unique(equal, return_index=True)[1]
        kept = np.sort(firsts)
        point_of = np.searchsorted(kept, firsts[equal[len(seen) :]])
        groups.append(Group(replicate, places[kept], kept[kept < len(seen)], point_of))
    by_row[rows] = visit_of
    return FieldsReading(fitted, mixture, visits.rows, groups, follow_fields), by_row


def weighing(fitted: Fitted, mixture: Mixture, rows: np.ndarray, count: int) -> FieldsReading:
    """It gives each replicate's log likelihood, by so many particles. These must be all of their sampled rows."""
    rows, visits, visit_of = _by_visit(fitted.design, mixture, rows)
    (patterns, pattern_of, order), groups = visits.patterns(), []
    positions, bounds = np.argsort(order), np.searchsorted(visit_of, visits.starts)
    for k, (first, last) in enumerate(pairwise(visits.starts)):
        point_of = positions[visit_of[bounds[k] : bounds[k + 1]]] - first
        groups.append(Group(-1, patterns[pattern_of[k]], order[first:last] - first, point_of))

    def entry(stored: StoredFields, first: int, last: int, out: np.ndarray) -> None:
        particles = Particles(count=count, is_guided=True, levels=np.zeros(visits.sizes.max(), int))
        weigh_replicates(stored, first, last, out, particles, run_particles.address)

    return FieldsReading(fitted, mixture, rows, groups, entry)
