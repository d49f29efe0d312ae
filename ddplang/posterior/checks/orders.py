"""Finds the parts of an order that the data cross or run against.

Two groups are compared with each other, not with their fitted distributions, which must obey the order. The fit only
adjusts for other covariates: the rows of both groups are placed as if they were in the lower one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import ndtr, stdtr

from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.design.generator import row_generator
from ddplang.ir.dependence import unit_columns
from ddplang.ir.domains import Cells, Knots, Levels
from ddplang.ir.entry import entering
from ddplang.ir.graph import chain
from ddplang.ir.model import Column, Process
from ddplang.ir.orders import cell_name
from ddplang.posterior.checks.finding import FALSE_ALARM, SHARE_FOR_ORDERS, Finding
from ddplang.posterior.checks.grouping import band_words, bands
from ddplang.posterior.checks.placing import Recorded, View
from ddplang.posterior.checks.tilts import NORMAL, Tilts, below, pooled_root
from ddplang.posterior.checks.wording import conflict_sentence
from ddplang.posterior.doses import header_of
from ddplang.posterior.fitted import Fitted
from ddplang.symbolic.expr import walk

_MATTERS = 0.1  # in sds of a score
_LIKELY, _CLEARLY, _LEAST_VARIANCE = 0.95, 0.99, 0.01
_POINTS = (0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98)
_MOST_PAIRS, _MOST_ROWS = 120, 30_000


@cache
def _tilts() -> Tilts:
    """Each score rises with the response."""
    return Tilts({"level": NORMAL} | {str(point): -below(point) for point in _POINTS})


def _closure(size: int, edges: Sequence[tuple[int, int]]) -> np.ndarray:
    """Whether one cell is at most another."""
    at_most = np.eye(size, dtype=bool)
    for low, high in edges:
        at_most[low, high] = True
    for middle in range(size):
        at_most[at_most[:, middle]] |= at_most[middle]
    return at_most


@dataclass(frozen=True)
class Conflict:
    """`low` and `high` are positions among an order's cells, or values of a monotone function's input."""

    domain: Cells | Knots
    low: float
    high: float

    def touches(self, design: Design, a: float, b: float) -> bool:
        """Whether the way between two other positions shares a step with this one."""
        if isinstance(self.domain, Knots):
            return max(min(a, b), min(self.low, self.high)) < min(max(a, b), max(self.low, self.high))
        at_most = _closure(design.size_of(self.domain), design.edges(self.domain))
        first, second, low, high = map(int, (a, b, self.low, self.high))
        on_the_way = (at_most[first] & at_most[:, second]) | (at_most[second] & at_most[:, first])
        return bool((on_the_way & at_most[low] & at_most[:, high]).sum() > 1)


@dataclass(frozen=True)
class _Ladder:
    """The rows of one response in the cells of an order, or in bands of a monotone function's input."""

    response: Recorded
    domain: Cells | Knots
    processes: list[Process]
    members: list[np.ndarray]
    positions: list[float]
    at_most: np.ndarray

    @staticmethod
    def of(response: Recorded, domain: Cells | Knots, processes: list[Process], rows: np.ndarray) -> _Ladder:
        design, rows = response.design, rows[response.present[rows]]
        if isinstance(domain, Cells):
            groups, count, edges = design.by_row(domain.position)[rows], design.size_of(domain), design.edges(domain)
        else:
            groups = bands(design.by_row(domain.inputs[0])[rows])
            count, edges = groups.max() + 1, chain(groups.max() + 1, domain.direction)
        members, x = [rows[groups == k] for k in range(count)], design.by_row(domain.inputs[0])
        positions = [float(k if isinstance(domain, Cells) else np.median(x[own])) for k, own in enumerate(members)]
        return _Ladder(response, domain, processes, members, positions, _closure(count, edges))

    @property
    def pairs(self) -> np.ndarray:
        """Each group with the next above it that has rows, and with as many further ones as there is time for."""
        filled = np.array([len(each) > 0 for each in self.members])
        under = self.at_most & np.outer(filled, filled) & ~np.eye(len(filled), dtype=bool)
        skips = under & (1.0 * under @ under > 0)
        further = np.argwhere(skips)
        return np.concatenate([np.argwhere(under & ~skips), further[:: 1 + len(further) // _MOST_PAIRS]])

    def words(self, fitted: Fitted, group: int) -> tuple[str, str]:
        """What is ordered, and its value in the group."""
        design, domain, columns = fitted.design, self.domain, columns_in(self.domain.inputs)
        if isinstance(domain, Cells):
            names = tuple(header_of(fitted, name) for name in domain.names)
            return cell_name(names), cell_name(design.cells(domain)[group])
        name, node = domain.names[0], domain.inputs[0]
        if len(columns) == 1:  # users know their dose better than its logarithm
            [(name, node)] = [(column.name, column.leaf) for column in columns]
        return header_of(fitted, name), band_words(design.by_row(node)[self.members[group]])

    def nested_units(self) -> list[Column]:
        """The columns of units that each lie in one group, so that their effects can hide the groups' difference."""
        design, program = self.response.design, self.response.design.program
        used = columns_in(self.response.law.arguments)
        inputs = [each.domain.inputs for each in program.processes if isinstance(each.domain, Levels)]
        units = (columns_in(node for each in inputs for node in each) & used) | unit_columns(program)
        found = []
        for column in (each for each in program.columns if each in units - columns_in(self.domain.inputs)):
            levels = [np.unique(design.columns.values[column.name][own]) for own in self.members]
            if len(np.unique(np.concatenate(levels))) == sum(map(len, levels)):
                found.append(column)
        return found


@dataclass(frozen=True)
class _Stack:
    """For each pair, the rows of its two groups, with a typical row of the lower one to lend them its columns."""

    rows: np.ndarray
    lenders: np.ndarray
    parts: np.ndarray  # which group under which lender each row is in
    lower: np.ndarray  # the two parts of each pair
    upper: np.ndarray

    @staticmethod
    def of(ladder: _Ladder) -> _Stack:
        pairs, generator = ladder.pairs, row_generator()
        parts, which = np.unique(np.concatenate([pairs[:, [0, 0]], pairs]), axis=0, return_inverse=True)
        sizes = np.array([len(ladder.members[group]) for group in parts[:, 1]])
        most = max((size for size in sizes if np.minimum(sizes, size).sum() <= _MOST_ROWS), default=0)
        kept = [generator.permutation(own)[: max(most, _MOST_ROWS // len(parts))] for own in ladder.members]
        typical = [own[np.argsort(ladder.response.bounds(own)[1])[len(own) // 2 :][:1]] for own in kept]
        numbers = np.repeat(np.arange(len(parts)), [len(kept[group]) for group in parts[:, 1]])
        lenders = np.concatenate([typical[group] for group in parts[:, 0]])[numbers]
        return _Stack(np.concatenate([kept[group] for group in parts[:, 1]]), lenders, numbers, *np.split(which, 2))


def _moments(values: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each part's size, mean and sum of squares."""
    sizes = np.bincount(parts)
    means = np.bincount(parts, values) / sizes
    return sizes, means, np.bincount(parts, (values - means[parts]) ** 2)


def _between_rows(view: View, ladder: _Ladder, stack: _Stack) -> tuple[np.ndarray, np.ndarray]:
    """For each pair and score, the chance that the upper group would fall this far short in a tie; and how far."""
    tilts, placed, a, b = _tilts(), view.place(ladder.response, stack.rows), stack.lower, stack.upper
    sums = tilts.summed(placed, tilts.logs(placed), stack.parts, stack.parts[-1] + 1)
    peaks, means = tilts.best(sums)
    gaps, ratios = means[:, a] - means[:, b], peaks[:, a] + peaks[:, b] - tilts.best(sums[:, a] + sums[:, b])[0]
    # A level is less certain where the groups vary more than the fit says.
    sizes, _, squares = _moments(placed.normal_scores.mean(axis=0), stack.parts)
    errors = squares / np.maximum(sizes - 1, 1) / sizes
    ratios[..., 0] /= np.maximum((errors[a] + errors[b]) / (1 / sizes[a] + 1 / sizes[b]), 1)
    return ndtr(-pooled_root(ratios, gaps)), gaps.mean(axis=0)


def _between_units(view: View, ladder: _Ladder, stack: _Stack, columns: list[Column]) -> tuple[np.ndarray, np.ndarray]:
    """The same for the level alone, by a t test, which a spread that the misfit has widened does not weaken.

    It compares the means of the largest units among `columns`, without their own effects; with none, the rows.
    """
    design, response, a, b = view.fitted.design, ladder.response, stack.lower, stack.upper
    for mixture in (each for each in design.program.mixtures if each.per in columns):
        view = view.of_new_units(mixture)
    view = replace(view, unnamed=columns)
    for own in (columns, columns_in(ladder.domain.inputs)):
        view = view.borrowing(response.law.arguments, own)
    scores = view.place(response, stack.rows).normal_scores.mean(axis=0)
    levels = min(
        (design.distinct((each.leaf,)).positions[stack.rows] for each in columns), key=np.max, default=stack.rows
    )
    keys, units = np.unique(stack.parts * design.size + levels, return_inverse=True)
    sizes, means, squares = _moments(_moments(scores, units)[1], keys // design.size)
    # Values that are not exact may all agree by chance.
    least = _LEAST_VARIANCE if response.is_exact else 1 / np.bincount(units).max()
    with np.errstate(all="ignore"):
        gaps, freedom = means[a] - means[b], sizes[a] + sizes[b] - 2
        pooled = np.maximum((squares[a] + squares[b]) / freedom, least) * (1 / sizes[a] + 1 / sizes[b])
        apart = np.maximum(squares / (sizes - 1), least) / sizes
        welch = (apart[a] + apart[b]) ** 2 / (apart[a] ** 2 / (sizes[a] - 1) + apart[b] ** 2 / (sizes[b] - 1))
        # Pooling understates the error of a small group that is the more spread out.
        chances = np.maximum(stdtr(freedom, -gaps / pooled**0.5), stdtr(welch, -gaps / (apart[a] + apart[b]) ** 0.5))
    return np.nan_to_num(chances, nan=1.0)[:, None], gaps[:, None]


def _compared(fitted: Fitted, ladder: _Ladder) -> tuple[np.ndarray, np.ndarray, list[float | None]]:
    """The chances and gaps of each pair in each test; and each test's point of the cdf, which for a level is None."""
    stack, units = _Stack.of(ladder), ladder.nested_units()
    view = replace(View.of(fitted, 2 * len(stack.rows)), lenders=stack.lenders)
    view = view.borrowing([each.value for each in ladder.processes], columns_in(ladder.domain.inputs))
    points: list[float | None] = [None] if any(each.of_mean for each in ladder.processes) else [None, *_POINTS]
    chances, gaps = (each[:, : len(points)] for each in _between_rows(view, ladder, stack))
    if units or ladder.response.is_exact:
        more = _between_units(view, ladder, stack, units)
        return np.hstack([chances, more[0]]), np.hstack([gaps, more[1]]), [*points, None]
    return chances, gaps, points


def _judged(fitted: Fitted, ladder: _Ladder, share: float) -> Iterator[tuple[Finding, Conflict | None]]:
    """The shortest pairs that conflict; or else the pair that comes nearest."""
    pairs, (chances, gaps, points) = ladder.pairs, _compared(fitted, ladder)
    rises, is_level = bool(chances[:, 0].max() > _CLEARLY), np.array([point is None for point in points])
    is_higher_somewhere = chances.max(axis=1) > _LIKELY
    # Levels get twice the chance of a false alarm that the points of the cdf share.
    weights = np.where(is_level, 2 / is_level.sum(), 1 / len(_POINTS))
    chances = chances * weights.sum() / weights * len(pairs) / share
    failing = (chances < FALSE_ALARM) & (gaps >= _MATTERS)
    failed = pairs[fails := failing.any(axis=1)]
    inside = ladder.at_most[np.ix_(pairs[:, 0], failed[:, 0])] & ladder.at_most[np.ix_(failed[:, 1], pairs[:, 1])].T
    shown = fails & (inside.sum(axis=1) == 1)
    ranked = np.argsort(chances.min(axis=1), kind="stable")
    for k in ranked[shown[ranked]] if fails.any() else ranked[:1]:
        worst, (a, b) = np.where(failing[k] | ~fails[k], chances[k], np.inf).argmin(), pairs[k]
        (name, low), (_, high) = ladder.words(fitted, a), ladder.words(fitted, b)
        response = header_of(fitted, ladder.response.name)
        crossing = points[worst] if is_higher_somewhere[k] else None
        finding = Finding(
            check="order",
            response=response,
            where=f"`{name}` is {low}, against {high}",
            rows=len(ladder.members[a]) + len(ladder.members[b]),
            size=float(gaps[k, worst]),
            p_value=min(float(chances[k, worst]), 1.0),
            passed=not fails[k],
            message=conflict_sentence(response, name, low, high, crossing, rises) if fails[k] else "",
        )
        yield finding, Conflict(ladder.domain, ladder.positions[a], ladder.positions[b]) if fails[k] else None


def conflicts(fitted: Fitted, responses: Sequence[Recorded], rows: np.ndarray) -> list[tuple[Finding, Conflict | None]]:
    """An order need not hold among those who pass an entry, so under delayed entry no conflict can be shown."""
    ladders = []
    for response in () if entering(fitted.program) else responses:
        read = set(walk(*response.law.arguments))
        ordered = [each for each in fitted.program.processes if each.ordered and each.value in read]
        for domain in dict.fromkeys(each.domain for each in ordered):
            assert isinstance(domain, Cells | Knots)
            own = [each for each in ordered if each.domain == domain]
            if response.present[rows].any() and len((ladder := _Ladder.of(response, domain, own, rows)).pairs):
                ladders.append(ladder)
    return [each for ladder in ladders for each in _judged(fitted, ladder, SHARE_FOR_ORDERS / len(ladders))]
