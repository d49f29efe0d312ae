"""Continuous families on the positive numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Family, Scale, log_difference, parameter
from ddplang.families.extremes import LEAST, LOG_ROOT_2PI, log_cumulated, near_gamma_peak
from ddplang.families.symmetric import SD_FORMS, Cauchy, Normal, Symmetric
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    ZERO,
    Expr,
    call,
    equal,
    exp,
    lgamma,
    log,
    maximum,
    minimum,
    scaled,
    where,
)
from ddplang.symbolic.interval import POSITIVE, REAL

_ZETA_3 = 1.2020569031595942


class OnPositives(Family):
    @property
    def scale(self) -> Scale:
        return "log"

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, INF


@dataclass(frozen=True)
class LogNormal(OnPositives):
    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)

    @property
    def of_log(self) -> Normal:
        return Normal(self.mean_, self.sd)

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_inside(self, x: Expr) -> Expr:
        return self.log_on_scale(x) - log(x)

    def log_on_scale(self, x: Expr) -> Expr:
        return self.of_log.log_inside(log(x))

    def log_lower(self, x: Expr) -> Expr:
        return self.of_log.log_lower(log(x))

    def log_upper(self, x: Expr) -> Expr:
        return self.of_log.log_upper(log(x))

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        return self.of_log.log_mass(log(maximum(low, 0)), log(maximum(high, 0)))

    def draw(self, key: Expr) -> Expr:
        return exp(self.of_log.draw(key))

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        return exp(self.of_log.draw_between(key, log(low), log(high)))

    def log_moment(self, order: int, low: Expr, high: Expr) -> Expr:
        """The log of E[y^order; low < y < high]."""
        spread = order * self.sd
        plain = (
            order * self.mean_ + spread**2 / 2 + LogNormal(self.mean_ + spread * self.sd, self.sd).log_mass(low, high)
        )
        if high is INF:
            return plain

        def below(x: Expr) -> Expr:
            """By Mills' ratio, where the terms of the plain form would cancel."""
            z = self.of_log.standardised(log(x))
            return where(
                x > 0, order * log(x) - z**2 / 2 - LOG_ROOT_2PI - log(spread - z) - (spread - z) ** -2, NEG_INF
            )

        is_far = spread - self.of_log.standardised(log(high)) > 300
        return where(is_far, log_difference(below(high), below(low)), plain)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return exp(self.log_moment(1, low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        return exp(self.mean_ + self.sd**2 / 2)

    def variance(self) -> Expr:
        return exp(2 * (self.mean_ + self.sd**2) + call("log1mexp", -(self.sd**2)))


class _Folded(OnPositives):
    """The absolute value of a symmetric draw."""

    @property
    def whole(self) -> Symmetric:
        raise NotImplementedError

    def log_inside(self, x: Expr) -> Expr:
        return self.whole.log_inside(x) + math.log(2)

    def log_lower(self, x: Expr) -> Expr:
        z = self.whole.standardised(x)
        near_zero = log(x) + self.log_inside(ZERO)
        return where(z < 1e-5, near_zero, call("log1mexp", self.log_upper(x)))

    def log_upper(self, x: Expr) -> Expr:
        return self.whole.log_upper(x) + math.log(2)

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        if low is NEG_INF or high is INF:
            return super().log_mass(low, high)
        return self.whole.log_mass(maximum(low, 0), maximum(high, 0)) + math.log(2)

    def draw(self, key: Expr) -> Expr:
        return call("abs", self.whole.draw(key))

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        return self.whole.draw_between(key, low, high)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        return self.whole.mean_between(maximum(low, 0), high)

    def mean(self) -> Expr:
        return self.mean_between(NEG_INF, INF)


@dataclass(frozen=True)
class HalfNormal(_Folded):
    sd: Expr = parameter(POSITIVE, 1, alternatives=SD_FORMS)
    gaussian_form = True

    @property
    def whole(self) -> Symmetric:
        return Normal(ZERO, self.sd)

    def variance(self) -> Expr:
        return (1 - 2 / math.pi) * self.sd**2


@dataclass(frozen=True)
class HalfCauchy(_Folded):
    scale_: Expr = parameter(POSITIVE, 1)

    @property
    def whole(self) -> Symmetric:
        return Cauchy(ZERO, self.scale_)

    def variance(self) -> Expr:
        return INF


@dataclass(frozen=True)
class Gamma(OnPositives):
    shape: Expr = parameter(POSITIVE, 1, is_shape=True)
    rate: Expr = parameter(POSITIVE, -1, alternatives=(("scale", lambda scale: scale**-1),))

    def _log_density(self, x: Expr, less: int) -> Expr:
        constant = self.shape * log(self.rate) - lgamma(self.shape)
        plain = constant + scaled(self.shape - less, log(x)) - self.rate * x
        return near_gamma_peak(plain, self.shape, self.rate / self.shape * x, -less * log(x))

    def log_inside(self, x: Expr) -> Expr:
        return self._log_density(x, 1)

    def log_on_scale(self, x: Expr) -> Expr:
        return self._log_density(x, 0)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_lower", self.shape, self.rate * x + LEAST)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_upper", self.shape, self.rate * x + LEAST)

    def draw(self, key: Expr) -> Expr:
        return exp(call("draw_log_gamma", key, self.shape) - log(self.rate))

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return self.mean() * exp(Gamma(self.shape + 1, self.rate).log_mass(low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        return self.shape / self.rate

    def variance(self) -> Expr:
        return exp(log(self.shape) - 2 * log(self.rate))


@dataclass(frozen=True)
class InvGamma(OnPositives):
    shape: Expr = parameter(POSITIVE, -1, is_shape=True)
    scale_: Expr = parameter(POSITIVE, 1)

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def _log_density(self, x: Expr, less: int) -> Expr:
        constant = self.shape * log(self.scale_) - lgamma(self.shape)
        plain = constant - (self.shape + less) * log(x) - self.scale_ / x
        return near_gamma_peak(plain, self.shape, self.scale_ / self.shape / x, -less * log(x))

    def log_inside(self, x: Expr) -> Expr:
        return self._log_density(x, 1)

    def log_on_scale(self, x: Expr) -> Expr:
        return self._log_density(x, 0)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_upper", self.shape, self.scale_ / x + LEAST)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_lower", self.shape, self.scale_ / x + LEAST)

    def draw(self, key: Expr) -> Expr:
        return exp(log(self.scale_) - call("draw_log_gamma", key, self.shape))

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        # By parts, which holds for every shape; at 1 itself the formula has a removable singularity.
        law = InvGamma(where(equal(self.shape, 1), 1 + 1e-7, self.shape), self.scale_)
        mass = law.log_mass(low, high)
        below, above = (where((x > 0) * (x < INF), exp(log(x) + law.log_on_scale(x) - mass), 0) for x in (low, high))
        return where((high < INF) + (self.shape > 1), (law.scale_ + below - above) / (law.shape - 1), INF)

    def mean(self) -> Expr:
        return where(self.shape > 1, self.scale_ / (self.shape - 1), INF)

    def variance(self) -> Expr:
        return where(self.shape > 2, self.mean() ** 2 / (self.shape - 2), INF)


@dataclass(frozen=True)
class Exponential(OnPositives):
    rate: Expr = parameter(POSITIVE, -1)
    gaussian_form = has_plain_hazard = True

    def log_inside(self, x: Expr) -> Expr:
        return log(self.rate) - self.rate * x

    def log_lower(self, x: Expr) -> Expr:
        return call("log1mexp", self.log_upper(x))

    def log_upper(self, x: Expr) -> Expr:
        return -self.rate * x

    def draw(self, key: Expr) -> Expr:
        return -log(call("draw_uniform", key)) / self.rate

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return Gamma(ONE, self.rate).mean_inside(low, high)

    def mean(self) -> Expr:
        return 1 / self.rate

    def variance(self) -> Expr:
        return self.rate**-2


@dataclass(frozen=True)
class Weibull(OnPositives):
    shape: Expr = parameter(POSITIVE, is_shape=True)
    scale_: Expr = parameter(POSITIVE, 1)
    has_plain_hazard = True

    def log_inside(self, x: Expr) -> Expr:
        log_ratio = log(x) - log(self.scale_)
        return log(self.shape) - log(self.scale_) + scaled(self.shape - 1, log_ratio) + self.log_upper(x)

    def log_on_scale(self, x: Expr) -> Expr:
        return log(self.shape) + self._log_hazard(x) + self.log_upper(x)

    def _log_hazard(self, x: Expr) -> Expr:
        """The cumulative one."""
        return self.shape * (log(x) - log(self.scale_))

    def log_lower(self, x: Expr) -> Expr:
        return log_cumulated(self._log_hazard(x))

    def log_upper(self, x: Expr) -> Expr:
        return -exp(self._log_hazard(x))

    def draw(self, key: Expr) -> Expr:
        return exp(log(self.scale_) + log(-log(call("draw_uniform", key))) / self.shape)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        law = Weibull(maximum(1e-7, self.shape), self.scale_)  # at a smaller shape the terms below would cancel
        tilted = Gamma(1 + 1 / law.shape, ONE).log_mass(-law.log_upper(low), -law.log_upper(high))
        usual = exp(log(law.scale_) + lgamma(1 + 1 / law.shape) + tilted - law.log_mass(low, high))
        # So far to the left that the hazard may underflow, the density is a power of x.
        log_ratio, k = log(low) - log(high), self.shape
        power = high * k / (k + 1) * exp(call("log1mexp", (k + 1) * log_ratio) - call("log1mexp", k * log_ratio))
        return where(self._log_hazard(high) < -40, power, usual)

    def mean(self) -> Expr:
        return self.scale_ * exp(lgamma(1 + 1 / self.shape))

    def variance(self) -> Expr:
        t = 1 / self.shape
        series = t**2 * (math.pi**2 / 6 - t * (2 * _ZETA_3 - t * 3.5 * math.pi**4 / 90))
        log_ratio = where(t < 1e-3, series, lgamma(1 + 2 * t) - 2 * lgamma(1 + t))  # of E[y^2] to the squared mean
        return exp(2 * log(self.scale_) + lgamma(1 + 2 * t) + call("log1mexp", -minimum(700, log_ratio)))
