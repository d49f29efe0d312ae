"""What picks a component under `allocations`.

A *replicate* is a level of `per`, and a *visit* is its rows at one place. Rows whose masses differ are different
visits, though they meet the same fields.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ddplang.design.design import Design
from ddplang.design.fields import spread_out
from ddplang.diagnostics import DataError
from ddplang.ir.model import Mixture
from ddplang.symbolic.expr import Expr

MAX_VISITS = 1000  # of one replicate, whose covariance is factored exactly
_MARKS = 50


def stick_columns(design: Design, mixture: Mixture) -> tuple[Expr, ...]:
    columns = design.program.plain(column for stick in mixture.sticks for column in stick.sources("column"))
    return tuple(column.leaf for column in design.program.columns if column in columns)


def unit_keys(design: Design, mixture: Mixture) -> tuple[Expr, ...]:
    """Rows that agree in these share a component of a `per` mixture."""
    assert mixture.per
    if not mixture.allocations:
        return (mixture.per.leaf,)
    return tuple(dict.fromkeys([mixture.per.leaf, *mixture.allocations.points.inputs, *stick_columns(design, mixture)]))


def _unitless(places: np.ndarray) -> np.ndarray:
    spans = np.ptp(places, axis=0)
    return np.asarray(places / np.where(spans > 0, spans, 1))


@dataclass(frozen=True)
class Visits:
    """Replicate r has the visits from `starts[r]` to `starts[r + 1]`. Each has one of its rows in `rows`."""

    rows: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    labels: list[str]  # of the replicates

    @staticmethod
    def of(design: Design, mixture: Mixture, rows: np.ndarray) -> Visits:
        """The rows of a replicate must lie together. If the design names none, they are all of one."""
        assert mixture.per and mixture.allocations
        replicates = design.distinct((mixture.per.leaf,))
        levels, firsts = np.unique(replicates.positions[rows], return_index=True)
        places = np.column_stack([design.by_row(each)[rows] for each in mixture.allocations.points.inputs])
        labels = [replicates.cells[level][0] if replicates.cells else "" for level in levels]
        return Visits(rows, np.append(firsts, len(rows)), places, labels)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def of_replicate(self, replicate: int) -> np.ndarray:
        return self.places[self.starts[replicate] : self.starts[replicate + 1]]

    def patterns(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The distinct lists of places; each replicate's list; and the visit at each position of those, end to end.

        Each place of a list is the farthest from those before it, so that the early ones say most about the rest.
        """
        found: dict[bytes, tuple[int, np.ndarray]] = {}
        patterns, pattern_of, order = list[np.ndarray](), np.zeros(len(self.labels), int), np.zeros_like(self.rows)
        for replicate, first in enumerate(self.starts[:-1]):
            places = self.of_replicate(replicate)
            if (key := places.tobytes()) not in found:
                found[key] = len(patterns), spread_out(_unitless(places), len(places))
                patterns.append(places[found[key][1]])
            pattern_of[replicate], own = found[key]
            order[first : first + len(own)] = first + own
        return patterns, pattern_of, order

    def regions(self) -> tuple[np.ndarray, np.ndarray]:
        """A few places that span all, in units of their extent; and which of them each visit is nearest to."""
        distinct, place_of = np.unique(_unitless(self.places), axis=0, return_inverse=True)
        marks = distinct[spread_out(distinct, min(_MARKS, self.sizes.max(), len(distinct)))]
        return marks, np.argmin([((distinct - mark) ** 2).sum(axis=1) for mark in marks], axis=0)[place_of.ravel()]

    def profiles(self, values: np.ndarray) -> np.ndarray:
        """From some numbers by visit: for each visit, its replicate's nearest to each of those few places."""
        scaled, marks = _unitless(self.places), self.regions()[0]
        nearest = [
            first + ((scaled[first:last, None] - marks) ** 2).sum(axis=2).argmin(axis=0)
            for first, last in pairwise(self.starts)
        ]
        return np.repeat(values[:, np.transpose(nearest)].reshape(-1, len(nearest)), self.sizes, axis=1)

    def require_few(self, mixture: Mixture) -> None:
        if mixture.per and self.sizes.max(initial=0) > MAX_VISITS:
            raise DataError(
                f"`{mixture.per.name}` {self.labels[self.sizes.argmax()]} is seen at {self.sizes.max():,} places, and "
                f"`allocations` takes at most {MAX_VISITS:,} in one unit",
                "round the coordinates more coarsely, so that rows which are close together share a place",
            )
