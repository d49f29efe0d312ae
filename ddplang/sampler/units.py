"""The fitted rows, arranged by unit for each mixture."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ddplang.design.design import Design
from ddplang.design.visits import unit_keys
from ddplang.ir.likelihood import responses_absent
from ddplang.ir.model import Mixture
from ddplang.symbolic.expr import total


@dataclass(frozen=True)
class Units:
    """Unit u is `rows[starts[u]:starts[u + 1]]` of the design. Draws keep the allocations of `tracked` units."""

    rows: np.ndarray
    starts: np.ndarray
    tracked: np.ndarray

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    def merged(self, cell_of: np.ndarray) -> Units:
        """One row for each cell of single rows."""
        source = np.empty(cell_of.max() + 1, np.int64)
        source[cell_of] = np.arange(self.count)
        return self.taken(source, cell_of)

    def taken(self, source: np.ndarray, cell_of: np.ndarray) -> Units:
        """These single rows, among which `cell_of` finds each present one."""
        return Units(self.rows[source], np.arange(len(source) + 1), cell_of[self.tracked])

    def some(self, chosen: np.ndarray) -> Units:
        """The chosen units, which must ascend. None of them is tracked."""
        sizes = np.diff(self.starts)
        kept = np.repeat(np.isin(np.arange(self.count), chosen), sizes)
        return Units(self.rows[kept], np.append(0, np.cumsum(sizes[chosen])), self.tracked[:0])

    def unit_of_rows(self, size: int) -> np.ndarray:
        """For each row of the design, its unit or -1."""
        units = np.full(size, -1)
        units[self.rows] = np.repeat(np.arange(self.count), np.diff(self.starts))
        return units

    def tracked_of_rows(self, size: int) -> np.ndarray:
        """For each row of the design, its unit's place among the tracked ones, or -1."""
        places = np.full(self.count + 1, -1)
        places[self.tracked] = np.arange(len(self.tracked))
        return places[self.unit_of_rows(size)]


def arrange(design: Design, mixture: Mixture, which: str) -> Units:
    """With "tracked", every unit's allocation is kept; with "none", there are no units."""
    rows, track_all = design.sampled_rows[: 0 if which == "none" else None], which != "observed"
    if mixture.per:
        levels = design.distinct(unit_keys(design, mixture)).positions
        rows = rows[np.argsort(levels[rows], kind="stable")]
        starts = np.append(np.unique(levels[rows], return_index=True)[1], len(rows))
        return Units(rows, starts, np.arange(len(starts) - 1))
    absent = total(map(responses_absent, design.program.written.kernels))
    incomplete = design.by_row(absent)[rows] > 0 if design.has(absent) else np.zeros(0)
    return Units(rows, np.arange(len(rows) + 1), np.arange(len(rows)) if track_all else np.flatnonzero(incomplete))
