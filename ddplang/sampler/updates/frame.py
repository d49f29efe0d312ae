"""Coordinates in which the posterior of a few numbers is roughly standard normal. Warm-up learns them.

A stored number is freed of its bounds by a log or a logit. The free numbers are a centre plus A'u, for a lower triangle
A. Last, each u is a smooth bend of a w that reaches further on one side than on the other, since the ridge along which
a process's variance and range rise together is far longer on the upper side.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import dot, solve_square, solve_transposed
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Struct

_FIRST_SD, _FLATTEST = 0.1, 0.02
_MOST_EXPLAINED = 0.98  # of an axis's curvature by the earlier axes; a tighter tie takes several rounds
_LEAST_REACH, _MOST_REACH = 0.5, 4.0
_MEDIAN = 0.6  # how far it lies from the mode, for each unit by which the two reaches differ


class Frame(Struct):
    size: int
    lows: Floats
    highs: Floats
    learnt: Floats  # the centre; each axis's reach down and up; and the rows of A

    def __init__(self, bounds: np.ndarray) -> None:
        size, (lows, highs) = len(bounds), np.array(bounds.T, order="C")
        learnt = np.concatenate([np.zeros(size), np.ones(2 * size), _FIRST_SD * np.eye(size).ravel()])
        super().__init__(size=size, lows=lows, highs=highs, learnt=learnt)

    def reaches(self) -> Floats:
        return shifted(self.learnt, self.size)

    def axes(self) -> Floats:
        return shifted(self.learnt, 3 * self.size)

    def free_at(self, u: Floats, k: int) -> float:
        total = self.learnt[k]
        for j in range(k, self.size):
            total += u[j] * self.axes()[j * self.size + k]
        return total

    def stored_at(self, u: Floats, stored: Floats) -> None:
        for k in range(self.size):
            stored[k], low, high = self.free_at(u, k), self.lows[k], self.highs[k]
            if low > -INF:
                stored[k] = low + ((high - low) / (1 + np.exp(-stored[k])) if high < INF else np.exp(stored[k]))
            elif high < INF:
                stored[k] = high - np.exp(-stored[k])

    def log_gaps(self, stored: Floats, k: int) -> tuple[float, float]:
        """From each bound that it has."""
        low, high = self.lows[k], self.highs[k]
        return np.log(stored[k] - low) if low > -INF else 0.0, np.log(high - stored[k]) if high < INF else 0.0

    def locate(self, stored: Floats, u: Floats) -> None:
        for k in range(self.size):
            above, below = self.log_gaps(stored, k)
            u[k] = (above - below if self.lows[k] > -INF or self.highs[k] < INF else stored[k]) - self.learnt[k]
        solve_transposed(self.axes(), u, self.size)

    def log_jacobian(self, stored: Floats) -> float:
        """Of the stored numbers in u, up to a constant."""
        total = 0.0
        for k in range(self.size):
            above, below = self.log_gaps(stored, k)
            total += above + below
        return total

    def shape(self, j: int) -> tuple[float, float, float]:
        """The a, b and c of u = a w + b sqrt(1 + w^2) + c."""
        down, up = self.reaches()[2 * j], self.reaches()[2 * j + 1]
        return (up + down) / 2, (up - down) / 2, (_MEDIAN - 0.5) * (up - down)

    def bend(self, w: Floats) -> float:
        """Replaces w by u, and gives the log of du/dw."""
        total = 0.0
        for j in range(self.size):
            (a, b, c), root = self.shape(j), np.sqrt(1 + w[j] ** 2)
            total += np.log(a + b * w[j] / root)
            w[j] = a * w[j] + b * root + c
        return total

    def straighten(self, u: Floats) -> float:
        """Replaces u by w, and gives the same."""
        again = stack(self.size)
        for j in range(self.size):
            a, b, c = self.shape(j)
            again[j] = u[j] = (a * (u[j] - c) - b * np.sqrt((u[j] - c) ** 2 + a * a - b * b)) / (a * a - b * b)
        return self.bend(again)

    def recentre(self, u: Floats) -> None:
        for k in range(self.size if dot(u, u, self.size) < INF else 0):
            self.learnt[k] = self.free_at(u, k)

    def stretch(self, side: int, shortfall: float) -> None:
        """By how many times too little the log density has fallen there."""
        reach = self.reaches()[side] * np.sqrt(min(max(shortfall, 0.25), 4.0) if shortfall > 0 else 0.25)
        self.reaches()[side] = min(max(reach, _LEAST_REACH), _MOST_REACH)

    def standardise(self, curvatures: Floats) -> bool:
        """Factors their lower triangle, made positive, and turns the axes to suit. If it cannot, they shrink."""
        size, axes, column, total = self.size, self.axes(), stack(self.size), 0.0
        for i in range(size):
            row = shifted(curvatures, i * size)
            for j in range(i):
                row[j] = (row[j] - dot(row, shifted(curvatures, j * size), j)) / curvatures[j * size + j]
            own = max(abs(row[i]), _FLATTEST)
            shrinking = np.sqrt(min(1.0, _MOST_EXPLAINED * own / dot(row, row, i)))
            for j in range(i):
                row[j] *= shrinking
            row[i] = np.sqrt(own - dot(row, row, i))
            total += dot(row, row, i + 1)
        for k in range(size):
            for j in range(size):
                column[j] = axes[j * size + k] / (1 if total < INF else 3)
            solve_square(curvatures, column, size if total < INF else 0)
            for j in range(size):
                axes[j * size + k] = column[j]
        return total < INF
