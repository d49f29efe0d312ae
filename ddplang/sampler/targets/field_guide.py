"""A normal law that is close to the posterior of a replicate's fields, by expectation propagation (Minka 2001).

Each visit's likelihood is replaced, at each level, by a *site* g = exp(nu W - tau W^2 / 2). The sites are fitted in
turn: without its own, a visit has a normal *cavity* law at each level, and its site is made to give W the mean and
variance that the cavity and the true likelihood give it. If b is the threshold in units of the cavity, r the chance
that the visit takes the level and R that it passes, then in those units

    mean = R phi(b) / Phi(-b) - r phi(b) / Phi(b),    variance = 1 + b mean - mean^2.

The law only guides a particle filter, so any sites would be right, and tau is kept from falling below 0.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.blas import factor_in_place
from ddplang.native.covariances import add_multiple
from ddplang.native.jit import helper, shifted, stack
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.memory import Field
from ddplang.native.special import INF, LOG_ROOT_2PI, exp, log_Phi, logaddexp
from ddplang.native.structs import Floats, Struct

_MOST_ROUNDS, _SETTLED, _NEGLIGIBLE, _LEAST_VARIANCE = 8, 0.05, 1e-3, 1e-3


@helper
def correlations_of(field: Field, matrix: Floats) -> None:
    size = field.knots
    for i in range(size):
        for j in range(i + 1):
            entry = dot(shifted(field.factor, i * size), shifted(field.factor, j * size), j + 1)
            matrix[i * size + j] = matrix[j * size + i] = entry


class Guide(Struct):
    """Its arrays go by level and visit."""

    field: Field
    depth: int  # H
    thresholds: Floats
    scores: Floats  # log likelihoods, for H + 1 levels
    means: Floats
    taus: Floats
    nus: Floats
    factors: Floats  # of the covariance at each level, which they hold while the sites are fitted
    stride: int  # between those

    def follow_prior(self, room: Floats) -> None:
        """The room has three numbers for each level and visit."""
        size = self.depth * self.field.knots
        fill(room, 3 * size, 0.0)
        self.means, self.taus, self.nus = room, shifted(room, size), shifted(room, 2 * size)
        self.factors, self.stride = self.field.factor, 0

    def factor(self, level: int) -> Floats:
        return shifted(self.factors, level * self.stride)

    def set_site(self, level: int, j: int, mean: float, variance: float, centre: float, spread: float) -> float:
        """To give W this mean and variance, where its cavity has that centre and spread. Returns how far W moved."""
        size, matrix = self.field.knots, self.factor(level)
        at, old, column = level * size + j, matrix[j * size + j], stack(size)
        moved = abs(mean - self.means[at]) / np.sqrt(old) + abs(variance / old - 1)
        if not _NEGLIGIBLE < moved < INF:
            return 0.0
        self.taus[at], self.nus[at] = 1 / variance - 1 / spread, mean / variance - centre / spread
        copy(shifted(matrix, j * size), column, size)
        add_multiple(shifted(self.means, level * size), column, size, (mean - self.means[at]) / old)
        for i in range(size):
            add_multiple(shifted(matrix, i * size), column, size, column[i] * (variance - old) / old**2)
        return moved

    def fit_visit(self, j: int) -> float:
        size, depth, reach, moved = self.field.knots, self.depth, 0.0, 0.0
        centres, spreads, bounds, terms = stack(depth), stack(depth), stack(depth), stack(depth)
        for level in range(depth):
            at, variance = level * size + j, self.factor(level)[j * size + j]
            spreads[level] = 1 / (1 / variance - self.taus[at])
            centres[level] = spreads[level] * (self.means[at] / variance - self.nus[at])
            bounds[level] = (self.thresholds[at] - centres[level]) / np.sqrt(spreads[level])
            terms[level] = reach + log_Phi(bounds[level]) + self.scores[at]
            reach += log_Phi(-bounds[level])
        total = later = reach + self.scores[depth * size + j]
        for level in range(depth):
            total = logaddexp(total, terms[level])
        for level in range(depth - 1, -1, -1):
            bound, centre, spread = bounds[level], centres[level], spreads[level]
            density = -bound * bound / 2 - LOG_ROOT_2PI - total
            mean = exp(later + density - log_Phi(-bound)) - exp(terms[level] + density - log_Phi(bound))
            variance, later = (
                min(max(1 + bound * mean - mean * mean, _LEAST_VARIANCE), 1.0),
                logaddexp(later, terms[level]),
            )
            moved = max(
                moved, self.set_site(level, j, centre + np.sqrt(spread) * mean, spread * variance, centre, spread)
            )
        return moved

    def fit(self, room: Floats, matrices: Floats) -> float:
        """Returns the log of the prior's mean of the product of the sites. If rounding spoils the fit, it has none."""
        size, total = self.field.knots, 0.0
        self.follow_prior(room)
        self.factors, self.stride = matrices, size * size
        for level in range(self.depth):
            correlations_of(self.field, self.factor(level))
        for _ in range(_MOST_ROUNDS):
            moved = 0.0
            for j in range(size):
                moved = max(moved, self.fit_visit(j))
            if moved < _SETTLED:
                break
        for level in range(self.depth):
            total += INF if factor_in_place(self.factor(level), size) else -self.field.log_determinant
            for j in range(size):
                at, sd = level * size + j, self.factor(level)[j * size + j]
                total += np.log(sd) + self.nus[at] * self.means[at] / 2 + (0.0 if self.taus[at] * sd * sd < 1 else INF)
        if abs(total) < INF:
            return total
        self.follow_prior(room)
        return 0.0
