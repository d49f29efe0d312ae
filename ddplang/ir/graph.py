"""Directed graphs of cells, and how starts and steps give each cell its value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

Edge = tuple[int, int]


class Link(NamedTuple):
    """A cell is the largest, over its links, of `source` plus `sign` times a step.

    A negative source -1 - k stands for the k-th start, and a step of -1 for no step.
    """

    cell: int
    source: int
    step: int
    sign: int


@dataclass(frozen=True)
class Climb:
    """Links in an order in which each source is ready before it is used."""

    links: tuple[Link, ...]
    first_cells: tuple[int, ...]  # for each start, the cell that names it
    is_forest: bool

    @property
    def step_count(self) -> int:
        return max(link.step for link in self.links) + 1


def sorted_upwards(size: int, edges: Iterable[Edge]) -> list[int]:
    """Raises graphlib.CycleError where there is no such order."""
    sorter = TopologicalSorter(dict.fromkeys(range(size), ()))
    for low, high in edges:
        sorter.add(high, low)
    return list(sorter.static_order())


def cells_below(size: int, edges: Sequence[Edge]) -> list[set[int]]:
    parents: list[list[int]] = [[] for _ in range(size)]
    for low, high in edges:
        parents[high].append(low)
    below: list[set[int]] = [set() for _ in range(size)]
    for cell in sorted_upwards(size, edges):
        below[cell] = set(parents[cell]).union(*(below[parent] for parent in parents[cell]))
    return below


def without_implied(size: int, edges: Sequence[Edge]) -> tuple[Edge, ...]:
    edges = list(dict.fromkeys(edges))
    below = cells_below(size, edges)
    implied: list[set[int]] = [set() for _ in range(size)]
    for low, high in edges:
        implied[high] |= below[low]
    return tuple((low, high) for low, high in edges if low not in implied[high])


def chain(size: int, direction: int) -> tuple[Edge, ...]:
    return tuple((i, i + 1) if direction > 0 else (i + 1, i) for i in range(size - 1))


def climb(size: int, edges: Sequence[Edge]) -> Climb:
    neighbours: list[list[tuple[int, int]]] = [[] for _ in range(size)]
    for low, high in edges:
        neighbours[low].append((high, 1))
        neighbours[high].append((low, -1))
    links: list[Link] = []
    first_cells: list[int] = []
    seen: set[int] = set()
    steps, is_forest = 0, True
    for root in range(size):
        if root in seen:
            continue
        start = -1 - len(first_cells)
        piece = [Link(root, start, -1, 1)]
        seen.add(root)
        for link in piece:
            for cell, sign in neighbours[link.cell]:
                if cell not in seen:
                    seen.add(cell)
                    piece.append(Link(cell, link.cell, steps + len(piece) - 1, sign))
        cells = {link.cell for link in piece}
        inner = [edge for edge in edges if edge[0] in cells]
        if len(inner) >= len(cells):
            is_forest = False
            piece = _climb_by_maxima([c for c in sorted_upwards(size, inner) if c in cells], inner, start, steps)
        first_cells.append(piece[0].cell)
        links += piece
        steps = max(steps, max(link.step for link in piece) + 1)
    return Climb(tuple(links), tuple(first_cells), is_forest)


def _climb_by_maxima(cells: list[int], edges: list[Edge], start: int, step: int) -> list[Link]:
    parents = {cell: [low for low, high in edges if high == cell] for cell in cells}
    one_lowest = sum(not below for below in parents.values()) == 1
    links = []
    for cell in cells:
        if one_lowest and not parents[cell]:
            links.append(Link(cell, start, -1, 1))
        else:
            links += [Link(cell, source, step, 1) for source in parents[cell] or [start]]
            step += 1
    return links
