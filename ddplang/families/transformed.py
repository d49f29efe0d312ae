"""Families that are a rising function of a simpler one: a group's mean and sd, and a normal kept above zero."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Distribution, Family, parameter
from ddplang.families.positive import Gamma, LogNormal, OnPositives
from ddplang.families.symmetric import SD_FORMS, Normal
from ddplang.symbolic.expr import INF, NEG_INF, ZERO, Expr, exp, lgamma, log, maximum, minimum, scaled, where
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, REAL


class _Transformed(Family):
    """`forward` takes a draw of this family to one of `plain`, and `back` undoes it."""

    @property
    def plain(self) -> Family:
        raise NotImplementedError

    def forward(self, x: Expr) -> Expr:
        return x

    def back(self, z: Expr) -> Expr:
        return z

    def log_slope(self, x: Expr) -> Expr:
        return ZERO

    def _end(self, x: Expr) -> Expr:
        return x if x in (INF, NEG_INF) else self.forward(x)

    def log_inside(self, x: Expr) -> Expr:
        return self.plain.log_inside(self.forward(x)) + self.log_slope(x)

    def log_lower(self, x: Expr) -> Expr:
        return self.plain.log_lower(self.forward(x))

    def log_upper(self, x: Expr) -> Expr:
        return self.plain.log_upper(self.forward(x))

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        return self.plain.log_mass(self._end(low), self._end(high))

    def draw(self, key: Expr) -> Expr:
        return self.back(self.plain.draw(key))

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        drawn = self.back(self.plain.draw_between(key, self._end(low), self._end(high)))
        return minimum(maximum(drawn, low), high)


@dataclass(frozen=True)
class SampleMean(_Transformed):
    """The mean of n normal values."""

    n: Expr = parameter(POSITIVE)
    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)

    @property
    def plain(self) -> Normal:
        return Normal(self.mean_, self.sd * self.n**-0.5)

    def individual(self) -> Distribution:
        return Normal(self.mean_, self.sd)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        return self.plain.mean_between(low, high)

    def mean(self) -> Expr:
        return self.mean_

    def variance(self) -> Expr:
        return self.plain.variance()


@dataclass(frozen=True)
class SampleSD(_Transformed, OnPositives):
    """The standard deviation of n normal values, with divisor n - 1. That of one value is drawn as 0."""

    n: Expr = parameter(POSITIVE, is_shape=True)
    sd: Expr = parameter(POSITIVE, 1, alternatives=SD_FORMS)

    @property
    def plain(self) -> Gamma:
        shape = maximum(self.n - 1, 1e-30) / 2
        return Gamma(shape, shape * self.sd**-2)

    def individual(self) -> None:
        return None

    def contains(self, x: Expr) -> Expr:
        return (x > 0) * (self.n > 1)

    def forward(self, x: Expr) -> Expr:
        return maximum(x, 0) ** 2

    def back(self, z: Expr) -> Expr:
        return z**0.5

    def log_slope(self, x: Expr) -> Expr:
        return log(x) + math.log(2)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        tilted = Gamma(self.plain.shape + 0.5, self.plain.rate).log_mass(self._end(low), self._end(high))
        return self.mean() * exp(tilted - self.log_mass(low, high))

    def mean(self) -> Expr:
        shape = self.plain.shape
        exact = lgamma(shape + 0.5) - lgamma(shape) - 0.5 * log(shape)
        return self.sd * exp(where(shape < 300, exact, -1 / (8 * shape) + 1 / (192 * shape**3)))

    def variance(self) -> Expr:
        return self.sd**2 - self.mean() ** 2


def bend(x: Expr, knee: Expr) -> Expr:
    """x from the knee upwards, continued smoothly by a logarithm below it. A knee of 0 bends nothing."""
    return where((x < knee) * (knee > 0), knee * (1 + log(maximum(x, 0) / knee)), x)


@dataclass(frozen=True)
class BentNormal(_Transformed):
    """Log-normal below the knee and normal above it: positive, but with a mean that extreme draws cannot blow up."""

    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)
    knee: Expr = parameter(NON_NEGATIVE)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return where(self.knee > 0, 0, NEG_INF), INF

    @property
    def plain(self) -> Normal:
        return Normal(self.mean_, self.sd)

    def contains(self, x: Expr) -> Expr:
        return x > self.bounds[0]

    def forward(self, x: Expr) -> Expr:
        return bend(x, self.knee)

    def back(self, z: Expr) -> Expr:
        return where((z < self.knee) * (self.knee > 0), self.knee * exp(z / self.knee - 1), z)

    def log_slope(self, x: Expr) -> Expr:
        return where((x < self.knee) * (self.knee > 0), log(self.knee / x), 0)

    def _log_moment_below(self, order: int, low: Expr, high: Expr) -> Expr:
        """The log of E[y^order; low < y < high], for bounds under the knee."""
        centre, spread = self.mean_ / self.knee - 1 + log(self.knee), self.sd / self.knee
        return LogNormal(centre, spread).log_moment(order, low, high)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        mass, top, bottom = self.log_mass(low, high), minimum(high, self.knee), maximum(low, self.knee)
        below = where(maximum(low, 0) < top, exp(self._log_moment_below(1, low, top) - mass), 0)
        share = where(bottom < high, exp(self.plain.log_mass(bottom, high) - mass), 0)
        bent = below + scaled(share, self.plain.mean_between(bottom, high))
        return where(self.knee > 0, bent, self.plain.mean_between(low, high))

    def variance(self) -> Expr:
        """By the law of total variance, over the two sides of the knee."""
        knee, plain = self.knee, self.plain
        log_under = plain.log_lower(knee)
        under, over = exp(log_under), exp(plain.log_upper(knee))
        first, second = (exp(self._log_moment_below(order, NEG_INF, knee) - log_under) for order in (1, 2))
        above = plain.mean_between(knee, INF)
        within = scaled(under, second - first**2) + scaled(over, self.sd**2 + (knee - above) * (above - self.mean_))
        return where(knee > 0, within + scaled(under * over, (above - first) ** 2), self.sd**2)
