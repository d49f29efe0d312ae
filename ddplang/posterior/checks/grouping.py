"""The rows that are checked, and the groups and bands that they are checked in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

from ddplang.design.bind import columns_in, predictors
from ddplang.design.design import Design
from ddplang.ir.dependence import level_columns
from ddplang.ir.domains import Cells, Levels
from ddplang.ir.model import Column
from ddplang.posterior.copies import sample_of
from ddplang.posterior.doses import header_of
from ddplang.posterior.fitted import Fitted

_MOST_ROWS = 20_000
_FEW_VALUES, _MOST_BANDS, _ROWS_A_BAND = 12, 10, 30
_MOST_GROUPS, _MOST_PAIRS, _PAIRED_BANDS, _ROWS_A_CELL = 200, 15, 3, 5


@dataclass(frozen=True)
class Grouping:
    """`groups` numbers each checked row's group from 0, or is -1. `words` says where a group is."""

    headers: tuple[str, ...]
    groups: np.ndarray
    words: Callable[[int], str]

    @property
    def count(self) -> int:
        return int(self.groups.max()) + 1

    def largest(self) -> Grouping:
        """Of very many groups, the others are checked only with all the rows."""
        if self.count <= _MOST_GROUPS:
            return self
        kept = np.sort(np.argsort(-np.bincount(self.groups + 1)[1:], kind="stable")[:_MOST_GROUPS])
        numbers = np.full(self.count + 1, -1)
        numbers[kept] = np.arange(len(kept))
        return Grouping(self.headers, numbers[self.groups], lambda group: self.words(kept[group]))

    def crossed(self, other: Grouping) -> Grouping:
        width = other.count
        cells, groups = np.unique(self.groups * width + other.groups, return_inverse=True)
        return Grouping(
            self.headers + other.headers,
            groups,
            lambda group: f"{self.words(cells[group] // width)} and {other.words(cells[group] % width)}",
        )


def _with_levels(design: Design) -> set[Column]:
    program = design.program
    domains = [each.domain for each in program.processes if isinstance(each.domain, Levels | Cells)]
    named = columns_in(each for domain in domains for each in domain.inputs if each.op == "column")
    units = {mixture.per for mixture in program.mixtures if mixture.per} | set(level_columns(program))
    return named | units | {column for column in program.columns if column.type in ("group", "flag")}


def checked_copies(design: Design, responses: int) -> np.ndarray:
    """How many copies of each row are checked: all, or a sample of a long table in which small groups stay whole.

    The responses do not choose it.
    """
    rows, most = design.sampled_rows, _MOST_ROWS / np.sqrt(max(responses, 1))
    copies, columns = design.copies[rows], _with_levels(design) & predictors(design.program)
    chances = np.full(len(rows), most / max(copies.sum(), 1))
    for column in columns if copies.sum() > most else ():
        values = design.columns.values[column.name]
        levels = (values if column.type in ("group", "flag") else design.distinct((column.leaf,)).positions)[rows]
        sizes = np.bincount(levels := levels.astype(int), copies)
        chances = np.maximum(chances, most / 2 / len(columns) / len(sizes) / sizes[levels])
    return np.bincount(rows, sample_of(copies, chances), design.size)


def bands(values: np.ndarray, most: int | None = None) -> np.ndarray:
    """Each of a few values is a group, and more are cut at their quantiles. A blank is in none."""
    known = ~np.isnan(values)
    cuts, groups = np.unique(values[known]), np.full(len(values), -1)
    if len(cuts) > (most or _FEW_VALUES):
        count = most or int(np.clip(known.sum() // _ROWS_A_BAND, 3, _MOST_BANDS))
        shares = np.arange(1, count + 1) / count
        # A value that fills several bands, such as a dose of 0, leaves the rest their own cuts.
        tops, repeats = np.unique(np.quantile(values[known], shares, method="inverted_cdf"), return_counts=True)
        cuts = np.union1d(tops, cuts[np.maximum(np.searchsorted(cuts, tops[repeats > 1]) - 1, 0)])
    groups[known] = np.searchsorted(cuts, values[known])
    return groups


def band_words(values: np.ndarray) -> str:
    low, high = values.min(), values.max()
    return f"{low:.6g}" if low == high else f"{low:.4g} to {high:.4g}"


def by_column(fitted: Fitted, column: Column, rows: np.ndarray, most: int | None = None) -> Grouping:
    columns, header = fitted.design.columns, header_of(fitted, column.name)
    values, has_levels = columns.values[column.name][rows], column in _with_levels(fitted.design)
    groups = bands(values, len(values) if has_levels else most)

    def words(group: int) -> str:
        members = groups == group
        value = columns.text(column.name, rows[members][0]) if has_levels else band_words(values[members])
        return f"`{header}` is {value}"

    return Grouping((header,), groups, words)


def _covariates(fitted: Fitted) -> list[Column]:
    needed = predictors(fitted.program)
    return [column for column in fitted.program.columns if column in needed]


def _middle_and_ends(fitted: Fitted, column: Column, rows: np.ndarray) -> list[Grouping]:
    """A missing bend moves both ends the same way, which they show far better together than in bands."""
    values, header = fitted.design.columns.values[column.name][rows], header_of(fitted, column.name)
    if column in _with_levels(fitted.design) or len(np.unique(known := values[~np.isnan(values)])) <= _FEW_VALUES:
        return []
    low, high = np.quantile(known, [0.2, 0.8])
    groups = np.where(np.isnan(values), -1, (values < low) | (values > high))
    return [Grouping((header,), groups, lambda group: f"`{header}` is {'outside ' * group}{low:.4g} to {high:.4g}")]


def groupings_by(fitted: Fitted, columns: Sequence[Column], rows: np.ndarray) -> list[Grouping]:
    """Each that cuts the rows in a way of its own."""
    found: dict[bytes, Grouping] = {}
    for column in columns:
        for grouping in (by_column(fitted, column, rows), *_middle_and_ends(fitted, column, rows)):
            _, firsts, groups = np.unique(grouping.groups, return_index=True, return_inverse=True)
            if len(firsts) > 1:
                found.setdefault(firsts[groups].tobytes(), grouping.largest())
    return list(found.values())


def single_groupings(fitted: Fitted, rows: np.ndarray) -> list[Grouping]:
    """All the rows together, and then by each covariate."""
    return [Grouping((), np.zeros(len(rows), int), lambda _: ""), *groupings_by(fitted, _covariates(fitted), rows)]


def paired_groupings(fitted: Fitted, rows: np.ndarray) -> list[Grouping]:
    """By two covariates at once, which shows an interaction that the model lacks."""

    def crossings() -> Iterator[Grouping]:
        coarse = [by_column(fitted, column, rows, _PAIRED_BANDS) for column in _covariates(fitted)]
        for first, second in combinations([each for each in coarse if 1 < each.count <= _MOST_GROUPS], 2):
            both = first.crossed(second)
            if max(first.count, second.count) < both.count <= len(rows) / _ROWS_A_CELL:
                yield both.largest()

    return list(islice(crossings(), _MOST_PAIRS))
