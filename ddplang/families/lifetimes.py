"""Further families for times to an event."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.base import parameter
from ddplang.families.by_tails import ByTails
from ddplang.families.extremes import LEAST, log_cumulated, log_hazard_at
from ddplang.families.positive import OnPositives
from ddplang.families.symmetric import Logistic
from ddplang.symbolic.expr import INF, ONE, ZERO, Expr, call, exp, lgamma, log, maximum, scaled, where
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE

_STANDARD = Logistic(ZERO, ONE)
_ZETA_2 = 1.6449340668482264


@dataclass(frozen=True)
class LogLogistic(OnPositives, ByTails):
    """The odds of being below y are (y / scale)^shape."""

    shape: Expr = parameter(POSITIVE, is_shape=True)
    scale_: Expr = parameter(POSITIVE, 1)
    has_plain_hazard = True

    def _log_odds(self, x: Expr) -> Expr:
        return self.shape * (log(x) - log(self.scale_))

    def log_inside(self, x: Expr) -> Expr:
        rise = scaled(self.shape - 1, log(x) - log(self.scale_))
        return log(self.shape) - log(self.scale_) + rise + 2 * self.log_upper(x)

    def log_on_scale(self, x: Expr) -> Expr:
        return log(self.shape) + _STANDARD.standard_log_density(self._log_odds(x))

    def log_lower(self, x: Expr) -> Expr:
        return _STANDARD.standard_log_cdf(self._log_odds(x))

    def log_upper(self, x: Expr) -> Expr:
        return _STANDARD.standard_log_cdf(-self._log_odds(x))

    def quantile(self, log_below: Expr, log_above: Expr) -> Expr:
        return exp(log(self.scale_) + (log_below - log_above) / self.shape)

    def _log_moment(self, order: int) -> Expr:
        """At a scale of 1, and where the shape is above the order."""
        t = order / self.shape
        return where(t < 1e-3, _ZETA_2 * t**2 * (1 + _ZETA_2 * t**2 / 5), lgamma(1 + t) + lgamma(1 - t))

    def mean(self) -> Expr:
        return where(self.shape > 1, self.scale_ * exp(self._log_moment(1)), INF)

    def variance(self) -> Expr:
        first, second = self._log_moment(1), self._log_moment(2)
        return where(self.shape > 2, self.scale_**2 * exp(2 * first) * call("expm1", second - 2 * first), INF)


@dataclass(frozen=True)
class Gompertz(OnPositives, ByTails):
    """The hazard is rate exp(shape y), so a shape of 0 gives the exponential law."""

    shape: Expr = parameter(NON_NEGATIVE, -1, monotone_ratio=False, is_shape=True)
    rate: Expr = parameter(POSITIVE, -1)
    has_plain_hazard = True

    def _log_hazard(self, x: Expr) -> Expr:
        """The cumulative one."""
        growth = self.shape * x
        return log(self.rate) + where(growth < 1e-17, log(x), growth + call("log1mexp", -growth) - log(self.shape))

    def log_inside(self, x: Expr) -> Expr:
        return log(self.rate) + self.shape * x + self.log_upper(x)

    def log_lower(self, x: Expr) -> Expr:
        return log_cumulated(self._log_hazard(x))

    def log_upper(self, x: Expr) -> Expr:
        return -exp(self._log_hazard(x))

    def quantile(self, log_below: Expr, log_above: Expr) -> Expr:
        shape, log_exposure = maximum(self.shape, LEAST), log_hazard_at(log_below, log_above) - log(self.rate)
        growth = log_exposure + log(shape)
        return exp(where(growth < -40, log_exposure, log(call("softplus", growth)) - log(shape)))
