"""Continuous families on the positive numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Family, Scale, parameter
from ddplang.families.symmetric import SD_FORMS, Cauchy, Normal, Symmetric
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, call, equal, exp, lgamma, log, maximum, scaled, where
from ddplang.symbolic.interval import POSITIVE, REAL


class _Positive(Family):
    @property
    def scale(self) -> Scale:
        return "log"

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, INF


@dataclass(frozen=True)
class LogNormal(_Positive):
    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)

    @property
    def of_log(self) -> Normal:
        return Normal(self.mean_, self.sd)

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_inside(self, x: Expr) -> Expr:
        return self.of_log.log_inside(log(x)) - log(x)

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

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        tilted = LogNormal(self.mean_ + self.sd**2, self.sd)
        return exp(self.mean_ + self.sd**2 / 2 + tilted.log_mass(low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        return self.mean_between(NEG_INF, INF)

    def variance(self) -> Expr:
        return self.mean() ** 2 * exp(self.sd**2 + call("log1mexp", -(self.sd**2)))


class _Folded(_Positive):
    """The absolute value of a symmetric draw."""

    @property
    def whole(self) -> Symmetric:
        raise NotImplementedError

    def log_inside(self, x: Expr) -> Expr:
        return self.whole.log_inside(x) + math.log(2)

    def log_lower(self, x: Expr) -> Expr:
        return call("log1mexp", self.log_upper(x))

    def log_upper(self, x: Expr) -> Expr:
        return self.whole.log_upper(x) + math.log(2)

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
class Gamma(_Positive):
    shape: Expr = parameter(POSITIVE, 1)
    rate: Expr = parameter(POSITIVE, -1, alternatives=(("scale", lambda scale: scale**-1),))

    def log_inside(self, x: Expr) -> Expr:
        constant = self.shape * log(self.rate) - lgamma(self.shape)
        return constant + scaled(self.shape - 1, log(x)) - self.rate * x

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_lower", self.shape, self.rate * x)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_upper", self.shape, self.rate * x)

    def draw(self, key: Expr) -> Expr:
        return exp(call("draw_log_gamma", key, self.shape) - log(self.rate))

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return self.mean() * exp(Gamma(self.shape + 1, self.rate).log_mass(low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        return self.shape / self.rate

    def variance(self) -> Expr:
        return self.shape / self.rate**2


@dataclass(frozen=True)
class InvGamma(_Positive):
    shape: Expr = parameter(POSITIVE, -1)
    scale_: Expr = parameter(POSITIVE, 1)

    def contains(self, x: Expr) -> Expr:
        return x > 0

    def log_inside(self, x: Expr) -> Expr:
        constant = self.shape * log(self.scale_) - lgamma(self.shape)
        return constant - (self.shape + 1) * log(x) - self.scale_ / x

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_upper", self.shape, self.scale_ / x)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_lower", self.shape, self.scale_ / x)

    def draw(self, key: Expr) -> Expr:
        return exp(log(self.scale_) - call("draw_log_gamma", key, self.shape))

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        # By parts, which holds for every shape; at 1 itself the formula has a removable singularity.
        law = InvGamma(where(equal(self.shape, 1), 1 + 1e-7, self.shape), self.scale_)
        mass = law.log_mass(low, high)
        below, above = (where((x > 0) * (x < INF), exp(2 * log(x) + law.log_inside(x) - mass), 0) for x in (low, high))
        return where((high < INF) + (self.shape > 1), (law.scale_ + below - above) / (law.shape - 1), INF)

    def mean(self) -> Expr:
        return where(self.shape > 1, self.scale_ / (self.shape - 1), INF)

    def variance(self) -> Expr:
        return where(self.shape > 2, self.mean() ** 2 / (self.shape - 2), INF)


@dataclass(frozen=True)
class Exponential(_Positive):
    rate: Expr = parameter(POSITIVE, -1)
    gaussian_form = True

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
class Weibull(_Positive):
    shape: Expr = parameter(POSITIVE)
    scale_: Expr = parameter(POSITIVE, 1)

    def log_inside(self, x: Expr) -> Expr:
        constant = log(self.shape) - self.shape * log(self.scale_)
        return constant + scaled(self.shape - 1, log(x)) + self.log_upper(x)

    def log_lower(self, x: Expr) -> Expr:
        return call("log1mexp", self.log_upper(x))

    def log_upper(self, x: Expr) -> Expr:
        return -exp(self.shape * (log(x) - log(self.scale_)))

    def draw(self, key: Expr) -> Expr:
        return exp(log(self.scale_) + log(-log(call("draw_uniform", key))) / self.shape)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        tilted = Gamma(1 + 1 / self.shape, ONE).log_mass(-self.log_upper(low), -self.log_upper(high))
        return self.mean() * exp(tilted - self.log_mass(low, high))

    def mean(self) -> Expr:
        return self.scale_ * exp(lgamma(1 + 1 / self.shape))

    def variance(self) -> Expr:
        return self.scale_**2 * exp(lgamma(1 + 2 / self.shape)) - self.mean() ** 2
