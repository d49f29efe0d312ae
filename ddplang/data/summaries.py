"""Finds rows that hold a total, a mean or the like of other rows.

A row is suspected for its label or its place, and then judged by its value: how much likelier is that if the row
summarises its neighbours than if it is one of them?
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ddplang.data.cells import ANY_NUMBER, MISSING_NUMBERS

# Of a longer table, only this many rows at its two ends are suspected.
WINDOW = 10_000
_MOST_IN_A_RUN = 8
_MOST_RUNS = 12
_MOST_GROUPS = 20
# The likelihood ratio that convicts rows, by how far their labels set them apart.
_GLARING, _CONSPICUOUS, _ODD, _PLAIN, _LIKE_THE_REST = 0.25, 1.0, 30.0, 300.0, 3000.0
_SUMMARISED = 0.8  # the chance that a summary is of a kind, and of rows, that are tried here

_PLAIN_WORDS = r"(grand |sub-?)?totals?|sum|mean|average|median|overall|std\.? ?dev\.?|stdev|s\.e\.m\.?"
_SUMMARY = re.compile(rf"({_PLAIN_WORDS}):?", re.IGNORECASE)
_OTHER_WORDS = (
    "avg|s\\.?d|sem?|std|n|count|min|max|cv|all|mittel(wert)?|mw|summe|gesamt|moyenne|somme|m[eé]dia(n[ae])?|promedio|"
    "suma|somma|soma|totale|totaal|gemiddelde|medel|summa|среднее|итого|平均[值値]?|合[计計]"
)
_MAYBE_SUMMARY = re.compile(rf"(?<![\w.-])({_PLAIN_WORDS}|{_OTHER_WORDS})(?![\w-])", re.IGNORECASE)


@dataclass(frozen=True)
class Labels:
    """A column that may name rows, in the rows that are suspected."""

    codes: np.ndarray
    texts: list[str]
    is_first: bool
    is_listed: bool  # the model knows its levels, so none is odd

    @staticmethod
    def of(cells: Sequence[str], is_first: bool, is_listed: bool) -> Labels:
        position = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(position.__getitem__, cells), int, len(cells))
        return Labels(codes, [cell.strip() for cell in position], is_first, is_listed)

    def where(self, of_texts: Sequence[object]) -> np.ndarray:
        return np.array(list(map(bool, of_texts)))[self.codes]

    @property
    def is_group(self) -> bool:
        return 1 < len(self.texts) <= len(self.codes) / 2

    def odd_shapes(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells that are not written like most: the blank ones, and words among numbers or numbered names."""
        blank = self.where([text.lower() in MISSING_NUMBERS for text in self.texts])
        numbered = self.where([any(map(str.isdigit, text)) for text in self.texts])
        numbers = self.where([ANY_NUMBER.fullmatch(text) or text.lower() in ("inf", "-inf") for text in self.texts])
        usual = numbers if numbers.mean() >= 0.4 else numbered if numbered.mean() >= 0.4 else ~blank
        return blank, ~usual & ~blank


def named_summaries(labels: Sequence[Labels]) -> tuple[np.ndarray, str] | None:
    """The rows whose labels leave no doubt, whatever their values; and one such label."""
    for column in labels:
        if not column.is_listed and (named := column.where([_SUMMARY.fullmatch(text) for text in column.texts])).any():
            at_the_end = np.arange(len(named)) >= len(named) - min(_MOST_IN_A_RUN, len(named) // 2)
            once = np.bincount(column.codes)[column.codes] == 1
            # Among names and ratings, `Average` may be one more. Then it is neither last nor alone.
            is_last = at_the_end & once & (column.is_first or column.is_group)
            words = column.odd_shapes()[1]
            few_words = len(set(column.codes[words & ~column.where([_MAYBE_SUMMARY.search(t) for t in column.texts])]))
            if (rows := np.flatnonzero(named & (is_last | (words & (few_words < 2))))).size:
                return rows, column.texts[column.codes[rows[0]]]
    return None


def _decimals(value: float) -> int:
    return next((places for places in range(7) if round(value, places) == value), 7)


class _Block:
    """Values that a row might summarise."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, size = values, len(values)
        self.low, self.high, self.mean, self.sd = values.min(), values.max(), values.mean(), values.std(ddof=1)
        self.decimals = max(map(_decimals, values[:20].tolist()))
        shrunk = math.sqrt(1 - 1 / size)
        # Each with its share of all summary rows, and how much the rounding of the values adds up in it.
        self.summaries: list[tuple[str, float, float, float]] = [
            ("mean", self.mean, 0.3, size**-0.5),
            ("sum", self.mean * size, 0.2, size**0.5),
            ("standard deviation", self.sd, 0.15, size**-0.5),
            ("standard deviation", self.sd * shrunk, 0.05, size**-0.5),
            ("standard error", self.sd / math.sqrt(size), 0.07, 1 / size),
            ("standard error", self.sd * shrunk / math.sqrt(size), 0.02, 1 / size),
            ("median", np.median(values), 0.07, 1),
            ("number", size, 0.05, 0),
            ("minimum", self.low, 0.02, 0),
            ("maximum", self.high, 0.02, 0),
            ("variance", self.sd**2, 0.02, 0),
        ]
        if self.low > 0:
            self.summaries.append(("coefficient of variation", 100 * self.sd / self.mean, 0.02, 0))
            self.summaries.append(("geometric mean", np.exp(np.log(values).mean()), 0.01, 0))

    def _chance(self, value: float, within: float, usual: float) -> float:
        """That one more observation falls within that distance of the value."""
        size, spread = len(self.values), self.high - self.low
        beyond = max(self.low - value, value - self.high, 0)
        density = spread / (beyond + spread) ** 2 * (2 / size if beyond else 1.5)
        distances = np.abs(self.values - value)
        if beyond < spread and size > 3:  # skewed values crowd into part of their range
            density = max(density, 1 / (size * max(np.partition(distances, 2)[2], within)))
        ties = np.count_nonzero(distances <= within) / size
        return min(max(2 * within * density, ties, usual, 1e-7), 1)

    def evidence(self, value: float, usual: float, loosely: bool) -> Iterator[tuple[float, str]]:
        """For each summary that prints as the value, a likelihood ratio and its name. `usual` is its share of rows."""
        own = _decimals(value)
        half_unit = 0.5 * 10.0 ** -max(own, min(self.decimals, 2)) + 1e-12 * abs(value)
        for name, summary, share, growth in self.summaries:
            # A spreadsheet may print fewer digits than it has summarised, and fewer still of the summary.
            loose = 0.5 * 10.0**-own + growth * 10.0**-self.decimals * bool(self.decimals)
            if (error := abs(summary - value)) <= half_unit:
                ratio = share / self._chance(value, half_unit, usual)
            elif loosely and error <= loose:
                ratio = share / 3 / self._chance(value, loose, usual)
            else:
                continue
            yield (ratio if loosely or name != "number" else min(ratio, 20)), name  # a wild value is often round


@dataclass(frozen=True)
class Finding:
    """`rows[0]` is the `summary` of the rows `first` to `last`."""

    rows: list[int]
    summary: str
    first: int
    last: int


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, 1 + np.flatnonzero(np.diff(rows) > 1))


class Search:
    """Looks for summaries among the `suspected` rows, which have these `labels` and `lines`."""

    def __init__(
        self, responses: Sequence[np.ndarray], labels: Sequence[Labels], suspected: np.ndarray, lines: np.ndarray
    ) -> None:
        self.responses, self.labels, self.suspected, self.lines = responses, labels, suspected, lines
        self.size = len(responses[0])
        self._blocks: dict[tuple[int, bytes], _Block] = {}

    def finding(self) -> Finding | None:
        tried: dict[bytes, float] = {}
        with np.errstate(all="ignore"):
            for mask, needed in self._layouts():
                if 0 < mask.sum() <= 0.6 * len(mask) and needed < tried.get(key := mask.tobytes(), math.inf):
                    tried[key] = needed
                    if found := self._judged(self.suspected[mask], needed):
                        return found
        return None

    def _marked(self) -> Iterator[tuple[np.ndarray, float]]:
        for column in (column for column in self.labels if not column.is_listed):
            blank, words = column.odd_shapes()
            yield words, _GLARING if column.is_first else _CONSPICUOUS
            yield blank, _GLARING if column.is_first else _ODD
            yield words | blank, _ODD
            yield column.where([_SUMMARY.fullmatch(text) for text in column.texts]), _GLARING
            yield column.where([_MAYBE_SUMMARY.search(text) for text in column.texts]), _CONSPICUOUS
            if column.is_group:
                sizes = np.bincount(column.codes)[column.codes]
                stands_out = column.is_first and sizes[sizes > 1].min() > 4 and len(sizes) > 9
                yield sizes == 1, _CONSPICUOUS if stands_out else _ODD
                changes = np.diff(column.codes, prepend=-1, append=-1) != 0
                if (alone := changes[:-1] & changes[1:]).mean() < 0.5:
                    yield alone, _ODD
            elif len(column.texts) > len(column.codes) / 2:  # among identifiers, only a summary's name recurs
                yield (np.bincount(column.codes) > 1)[column.codes], _ODD
        # An empty line may set summaries apart. In a lone column it is read as a blank.
        filled = np.isfinite(self.responses[0][self.suspected]) | bool(self.labels)
        gaps = self.lines[filled][:-1][np.diff(self.lines[filled]) > 1]
        if 0 < len(gaps) <= 0.1 * len(filled) + 1 and (after := self.lines > gaps[-1]).sum() <= _MOST_IN_A_RUN:
            yield after, _CONSPICUOUS if len(gaps) == 1 and self.labels else _ODD
        for values in self.responses if self.size <= WINDOW else ():
            for places in range(5):
                if (longer := np.abs(np.round(values, places) - values) > 1e-9 * np.abs(values)).mean() <= 0.3:
                    yield longer, _ODD
                    break

    def _layouts(self) -> Iterator[tuple[np.ndarray, float]]:
        """Sets of rows that may all be summaries, with the evidence that each set needs."""
        marked = [(mask, needed) for mask, needed in self._marked() if 0 < mask.mean() <= 0.6]
        position = np.arange(len(self.suspected))
        for mask, needed in marked:
            # Summaries close a table or, more rarely, open it. Elsewhere an odd label is likelier to be just that.
            yield mask, needed if mask[-1] else 4 * needed if mask[0] and needed == _GLARING else max(10 * needed, _ODD)
        if self.size > WINDOW:
            return
        for count in range(1, _MOST_IN_A_RUN + 1):
            last = position >= self.size - count
            is_marked = any(mask[last].all() and mask.mean() < 0.3 for mask, _ in marked)
            yield last, _ODD if is_marked else _LIKE_THE_REST if self.labels else _PLAIN
        for column in self.labels:
            ends = np.flatnonzero(np.diff(column.codes, append=-1))
            for count in range(1, 5 if column.is_group and len(ends) <= len(column.texts) + _MOST_IN_A_RUN else 0):
                yield ends[np.searchsorted(ends, position)] - position < count, _PLAIN

    def _sources(self, run: np.ndarray, before: int, after: int, data: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """The rows that a run may summarise, and the prior chance of each choice."""
        above, below = data[slice(*np.searchsorted(data, (before, run[0])))], data[:0]
        if data[0] > 0:  # summaries that open the table head their rows
            below = data[slice(*np.searchsorted(data, (run[-1], after)))]
        sources = [(above, 1.0), (below, 1.0)]
        if len(above) < len(data) > len(below) and (run[0] == 0 or run[-1] == self.size - 1):
            sources.append((data, 0.5))
        if run[-1] == self.size - 1 and self.size <= WINDOW:
            for column in self.labels:
                codes = column.codes[data]
                if 1 < len(levels := np.unique(codes)) <= min(_MOST_GROUPS, len(run), len(data) // 2):
                    sources += [(data[codes == level], 0.5 / len(levels)) for level in levels]
        return sources

    def _block(self, response: int, rows: np.ndarray, least: int) -> _Block | None:
        values = self.responses[response][rows]
        if len(values := values[np.isfinite(values)]) < least or not np.ptp(values):
            return None
        if (key := (response, rows.tobytes())) not in self._blocks:
            self._blocks[key] = _Block(values)
        return self._blocks[key]

    def _judged(self, rows: np.ndarray, needed: float) -> Finding | None:
        data, runs = np.delete(np.arange(self.size), rows), _runs(rows)
        edges = [-1, *(run[-1] for run in runs), self.size]
        weighed = sorted({*range(min(len(runs), _MOST_RUNS)), len(runs) - 1})
        sources = {k: self._sources(runs[k], edges[k], edges[k + 2], data) for k in weighed}
        scores, matches = [], []
        for response, values in enumerate(self.responses):
            score, seen, observed = 0.0, Counter[float](), values[data[:WINDOW]]
            for k in weighed:
                blocks = [(self._block(response, of, 2 + (needed >= _PLAIN)), of, p) for of, p in sources[k]]
                for row in runs[k][np.isfinite(values[runs[k]])][: 3 * _MOST_IN_A_RUN].tolist():
                    usual = np.count_nonzero(observed == values[row]) / len(observed)
                    found = [
                        (chance * ratio, row, name, of[0], of[-1])
                        for block, of, chance in blocks
                        if block
                        and not (usual > 0.1 and usual * len(observed) > 4)  # a commonplace value proves nothing
                        for ratio, name in block.evidence(values[row].item(), usual, loosely=needed < _PLAIN)
                    ]
                    seen[values[row]] += 1
                    ratio = 1 - _SUMMARISED + _SUMMARISED * sum(match[0] for match in found)
                    # A pattern that repeats, as the doses of a design do, is one coincidence and not many.
                    score += math.log(ratio) if seen[values[row]] == 1 or not found else 0
                    matches += found
            scores.append(score)
        if all(match[2] in ("minimum", "maximum") for match in matches):  # as the ends of any sorted column are
            return None
        # Some responses may have been left out of the summary.
        is_unanimous = needed == _GLARING and {match[1] for match in matches} == set(rows.tolist())
        if not is_unanimous and (sum(score for score in scores if score > 0) or max(scores)) <= math.log(needed):
            return None
        _, best, name, first, last = max(matches)
        return Finding([best, *sorted({match[1] for match in matches} - {best})], name, first, last)
