"""A few weighted rows that stand for many."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Sequence

import numpy as np

from ddplang.design.design import Design
from ddplang.ir.model import Column
from ddplang.symbolic.expr import Expr, walk
from ddplang.threads import one_thread

_MOST_INDICATORS = 50


@one_thread()
def spanning_rows(
    design: Design, columns: Sequence[Column], rows: np.ndarray | None = None, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One row for each distinct value of the columns, and its share of `rows`.

    Past `most` of them, the rows are cut into that many compact sets, and each is stood for by its most central row.
    """
    if not columns:
        return np.zeros(1, int), np.ones(1)
    distinct = design.distinct(tuple(column.leaf for column in columns))
    chosen = slice(None) if rows is None else rows
    kept, places = np.unique(distinct.positions[chosen], return_inverse=True)
    counts = np.bincount(places, design.copies[chosen])
    examples, shares = distinct.examples[kept], counts / counts.sum()
    if most is None or len(kept) <= most:
        return examples, shares
    points = np.column_stack([_coordinates(design, column, examples, shares) for column in columns])
    sets = _compact_sets(points, shares, most)
    central = [each[(_centred(points[each], shares[each]) ** 2).sum(axis=1).argmin()] for each in sets]
    return examples[central], np.array([shares[each].sum() for each in sets])


def misses_a_level(design: Design, nodes: Sequence[Expr], fixed: Collection[str]) -> bool:
    """Whether a design's rows lack a level of a group, or a side of a comparison, that the fitted rows have."""
    for node in walk(*nodes, stop=lambda node: node.op == "summary"):
        columns = design.program.plain(node.sources("column"))
        is_switch = node.operator.compares or (node.op == "column" and node.data.type in ("group", "flag"))
        if is_switch and node.known and columns and all(column.name not in fixed for column in columns):
            here, there = (len(np.unique(each.by_row(node))) for each in (design, design.fitted))
            if here < there <= _MOST_INDICATORS:
                return True
    return False


def _centred(points: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return points - np.average(points, axis=0, weights=shares)


def _coordinates(design: Design, column: Column, examples: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Standardised. Levels have no distances, so each is an indicator of its own."""
    values = design.columns.values[column.name][examples, None]
    if column.type == "group" and len(levels := np.unique(values)) <= _MOST_INDICATORS:
        values = 1.0 * (values == levels)
    values = _centred(values, shares)
    spread = np.sqrt(shares @ values**2)
    return values / np.where(spread > 0, spread, 1)


def _compact_sets(points: np.ndarray, shares: np.ndarray, count: int) -> list[np.ndarray]:
    """Again and again, the set with the largest sum of squares along some axis is cut at its mean there."""

    def entry(members: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        gaps = _centred(points[members], shares[members])
        squares = shares[members] @ gaps**2
        return -squares.max(), members[0], members, gaps[:, squares.argmax()] > 0

    heap = [entry(np.arange(len(points)))]
    whole: list[np.ndarray] = []
    while heap and len(heap) + len(whole) < count:
        _, _, members, above = heapq.heappop(heap)
        if above.all() or not above.any():
            whole.append(members)
            continue
        for part in (members[above], members[~above]):
            heapq.heappush(heap, entry(part))
    return whole + [members for _, _, members, _ in heap]
