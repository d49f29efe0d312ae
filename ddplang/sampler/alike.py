"""Rows that are alike: they are merged, or put side by side, and nearly equal ones are the cells of a surrogate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ddplang.codegen.layout import Inputs
from ddplang.design.design import Design
from ddplang.design.groups import equal_groups
from ddplang.plan.planner import Plan
from ddplang.sampler.engine import table_of
from ddplang.sampler.masses.kinds import kind_of
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import Expr

# A distinct row costs about as much as this many plain ones.
LEAST_COPIES, LEAST_ROWS = 12, 500
# A kernel bends far less along a covariate than along the response.
_COVARIATE_WIDTH = 6


@dataclass(frozen=True)
class RowGroups:
    """A table with one row for each group of a longer table's rows."""

    table: np.ndarray
    cell_of: np.ndarray

    @property
    def are_fewer(self) -> bool:
        return self.table.shape[1] < len(self.cell_of)


def rearranged(plan: Plan, design: Design, units: Units, table: np.ndarray, inputs: Inputs) -> RowGroups | None:
    """A quicker table for chains to work on. None if it is short, or if its rows are tied to others."""
    if len(plan.mixtures) > 1 or plan.mixtures[0].mixture.per or units.count < LEAST_ROWS:
        return None
    can_merge = not plan.unobserved and kind_of(plan.mixtures[0]).can_be_listed(plan.mixtures[0], design)
    merged = _merged(units, table, inputs.copies_column) if can_merge else None
    return merged or _sorted(table, table_of(design, list(inputs.keys), units.rows))


def _sorted(table: np.ndarray, keys: np.ndarray) -> RowGroups | None:
    """First by the key with the fewest values, which leaves the longest runs."""
    counts = [len(np.unique(key)) for key in keys]
    if max(counts, default=1) == 1:
        return None
    order = np.lexsort(keys[np.argsort(counts, kind="stable")[::-1]])
    return RowGroups(table.take(order, axis=1), np.argsort(order))


def _merged(units: Units, table: np.ndarray, copies_column: int) -> RowGroups | None:
    """None where merging would not pay. Tracked rows stay apart."""
    tracked, most = np.full(units.count, -1), units.count / LEAST_COPIES
    tracked[units.tracked] = units.tracked
    groups = equal_groups([*table, tracked], units.count, most)
    if groups.max() + 1 > most:
        return None
    merged = np.empty((len(table), groups.max() + 1))
    merged[:, groups], merged[copies_column] = table, np.bincount(groups)
    return RowGroups(merged, groups)


def _grid(node: Expr, values: np.ndarray, is_response: bool, width: float) -> np.ndarray:
    sample = values[:: 1 + len(values) // 20_000]
    sample = sample[np.isfinite(sample)]
    # Whole numbers that the compiler derived are positions or conditions, which have no average.
    if not sample.size or (node.op != "column" and (sample == np.round(sample)).all()):
        return values
    spread = np.ptp(np.quantile(sample, [0.16, 0.84])) / 2 or sample.std()
    return np.floor(values / (spread * width * (1 if is_response else _COVARIATE_WIDTH))) if spread else values


def grid_cells(design: Design, nodes: Sequence[Expr], table: np.ndarray, width: float, most: float) -> RowGroups | None:
    """The mean rows of a grid's cells, which are `width` standard deviations wide; None if over `most` have rows."""
    responses = design.program.responses
    pairs = zip(nodes, table, strict=True)
    with np.errstate(all="ignore"):
        keys = (_grid(node, values, bool(node.sources("column") & responses), width) for node, values in pairs)
        if (groups := equal_groups(keys, table.shape[1], most)).max() + 1 > most:
            return None
        return RowGroups(np.array([np.bincount(groups, values) for values in table]) / np.bincount(groups), groups)
