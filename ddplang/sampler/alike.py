"""Rows that are alike: they are merged, or put side by side."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain

import numpy as np

from ddplang.codegen.layout import Inputs
from ddplang.design.design import Design
from ddplang.design.groups import equal_groups
from ddplang.ir.entry import entering
from ddplang.plan.planner import Plan
from ddplang.sampler.copies import MAX_WRITTEN_OUT
from ddplang.sampler.engine import table_of
from ddplang.sampler.masses.kinds import top_kind_of
from ddplang.sampler.units import Units

# A distinct row costs about as much as this many plain ones.
LEAST_COPIES, LEAST_ROWS = 12, 500


@dataclass(frozen=True)
class RowGroups:
    """A table with one row for each group of a longer table's rows."""

    table: np.ndarray
    cell_of: np.ndarray


@dataclass(frozen=True)
class Rearranged(RowGroups):
    """`cell_of` follows one copy of each row."""

    source: np.ndarray  # for each of its rows, an equal one in the other table
    is_merged: bool = False


def rearranged(plan: Plan, design: Design, units: Units, table: np.ndarray, inputs: Inputs) -> Rearranged | None:
    """A quicker table for chains to work on. None if there is none, or if its rows are tied to others."""
    first, copies = plan.mixtures[0], design.copies[units.rows]
    if len(plan.mixtures) > 1 or first.mixture.per or (copies.sum() < LEAST_ROWS and copies.sum() == units.count):
        return None
    can_merge = copies.sum() >= LEAST_ROWS and not plan.unobserved and top_kind_of(first).can_be_listed(first, design)
    can_merge &= not entering(plan.program)  # each copy has unseen rows of its own
    can_merge &= design.has_responses or design.has_copies  # rows only look alike while their responses are unread
    groups = table_of(design, [level.column.leaf for level in first.mixture.levels], units.rows)
    merged = _merged(units.tracked, table, groups, copies, inputs.copies_column) if can_merge else None
    return merged or _sorted(table, table_of(design, list(inputs.keys), units.rows), copies, inputs.copies_column)


def _sorted(table: np.ndarray, keys: np.ndarray, copies: np.ndarray, copies_column: int) -> Rearranged | None:
    """A row for each copy, in order first of the key with the fewest values, which leaves the longest runs."""
    counts = [len(np.unique(key)) for key in keys]
    if max(counts, default=1) == 1 and copies.max() == 1:
        return None
    order = np.lexsort(keys[np.argsort(counts, kind="stable")[::-1]]) if counts else np.arange(len(copies))
    sizes = copies[order].astype(int)
    longer = table.take(source := np.repeat(order, sizes), axis=1)
    longer[copies_column] = 1
    return Rearranged(longer, (np.cumsum(sizes) - sizes)[np.argsort(order)], source)


def _merged(
    tracked: np.ndarray, table: np.ndarray, further: np.ndarray, copies: np.ndarray, copies_column: int
) -> Rearranged | None:
    """None where merging would not pay. Equal rows agree in the `further` columns too. A copy of each tracked row
    stays apart.
    """
    size, most = len(copies), copies.sum() / LEAST_COPIES if copies.sum() <= MAX_WRITTEN_OUT else np.inf
    rests = tracked[copies[tracked] > 1]
    rows, amounts = np.append(np.arange(size), rests), np.append(copies, copies[rests] - 1)
    apart = np.full(len(rows), -1)
    apart[tracked], amounts[tracked] = tracked, 1
    keys = (column[rows] for k, column in enumerate([*table, *further]) if k != copies_column)
    groups = equal_groups(chain(keys, [apart]), len(rows), most)
    if groups.max() + 1 > most:
        return None
    source = np.empty(groups.max() + 1, np.int64)
    source[groups] = rows
    merged = table.take(source, axis=1)
    merged[copies_column] = np.bincount(groups, amounts)
    return Rearranged(merged, groups[:size], source, is_merged=True)
