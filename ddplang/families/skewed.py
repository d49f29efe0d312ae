"""Location-scale families on the whole line that lean to one side."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Family, parameter
from ddplang.families.by_tails import ByTails
from ddplang.families.extremes import MOST, log_cumulated, log_hazard_at, saturated, within
from ddplang.symbolic.expr import INF, NEG_INF, Expr, call, exp, fold, log, where
from ddplang.symbolic.interval import POSITIVE, REAL
from ddplang.symbolic.skewed import log_skew_density

_EULER = 0.5772156649015329


class _Located(Family):
    def standardised(self, x: Expr) -> Expr:
        location, scale = self.arguments[:2]
        return x if x in (INF, NEG_INF) else (x - location) / saturated(scale)

    def placed(self, z: Expr) -> Expr:
        location, scale = self.arguments[:2]
        return location + within(saturated(scale) * z, MOST)


@dataclass(frozen=True)
class Gumbel(_Located, ByTails):
    """The law of maxima, whose cdf is exp(-exp(-z))."""

    location: Expr = parameter(REAL, 1)
    scale_: Expr = parameter(POSITIVE)

    def log_inside(self, x: Expr) -> Expr:
        z = (x - self.location) / self.scale_
        return -z - exp(-z) - log(self.scale_)

    def log_lower(self, x: Expr) -> Expr:
        return -exp(-self.standardised(x))

    def log_upper(self, x: Expr) -> Expr:
        return log_cumulated(-self.standardised(x))

    def quantile(self, log_below: Expr, log_above: Expr) -> Expr:
        return self.placed(-log_hazard_at(log_above, log_below))

    def mean(self) -> Expr:
        return self.location + _EULER * self.scale_

    def variance(self) -> Expr:
        return (math.pi * self.scale_) ** 2 / 6


@dataclass(frozen=True)
class SkewNormal(_Located, ByTails):
    """Azzalini's, whose standard density is 2 phi(z) Phi(slant z)."""

    location: Expr = parameter(REAL, 1)
    scale_: Expr = parameter(POSITIVE)
    slant: Expr = parameter(REAL, 1, monotone_ratio=False)

    @property
    def _stretch(self) -> Expr:
        return (1 + within(self.slant, 1e150) ** 2) ** 0.5

    @property
    def _standard_mean(self) -> Expr:
        return math.sqrt(2 / math.pi) * within(self.slant, 1e150) / self._stretch

    def log_inside(self, x: Expr) -> Expr:
        return log_skew_density((x - self.location) / self.scale_, self.slant) - log(self.scale_)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_skew_lower", self.standardised(x), within(self.slant, 1e150))

    def log_upper(self, x: Expr) -> Expr:
        return call("log_skew_lower", -self.standardised(x), -within(self.slant, 1e150))

    def draw(self, key: Expr) -> Expr:
        z, other = (call("draw_normal", fold(key, tag)) for tag in (0, 1))
        return self.placed(where(other < self.slant * z, z, -z))

    def mean(self) -> Expr:
        return self.location + self.scale_ * self._standard_mean

    def variance(self) -> Expr:
        return self.scale_**2 * (1 - self._standard_mean**2)
