"""Continuous scalar families."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Family, Scale, log_difference, parameter
from ddplang.symbolic.expr import (
    INF,
    NAN,
    NEG_INF,
    ONE,
    ZERO,
    Expr,
    call,
    equal,
    exp,
    fold,
    lgamma,
    log,
    log1m,
    maximum,
    minimum,
    scaled,
    where,
)
from ddplang.symbolic.interval import POSITIVE, REAL

LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_SD_FORMS = (("var", lambda var: var**0.5), ("precision", lambda precision: precision**-0.5))


def log_beta(a: Expr, b: Expr) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _normal_exponent(residual: Expr, sd: Expr) -> Expr:
    """The normal log density, with everything that a loop over rows can hoist grouped."""
    return -(log(sd) + LOG_ROOT_2PI) - 0.5 * sd**-2 * residual**2


class _Symmetric(Family):
    """A location-scale family that is symmetric about its location."""

    @property
    def centre(self) -> Expr:
        return self.arguments[-2]

    @property
    def spread(self) -> Expr:
        return self.arguments[-1]

    def standard_log_density(self, z: Expr) -> Expr:
        raise NotImplementedError

    def standard_log_cdf(self, z: Expr) -> Expr:
        raise NotImplementedError

    def standard_draw(self, key: Expr) -> Expr:
        raise NotImplementedError

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        """An antiderivative of z times the standard density, for z >= 0, over a mass that may underflow."""
        raise NotImplementedError

    def standardised(self, x: Expr) -> Expr:
        return x if x in (INF, NEG_INF) else (x - self.centre) / self.spread

    def log_inside(self, x: Expr) -> Expr:
        return self.standard_log_density(self.standardised(x)) - log(self.spread)

    def log_lower(self, x: Expr) -> Expr:
        return self.standard_log_cdf(self.standardised(x))

    def log_upper(self, x: Expr) -> Expr:
        return self.standard_log_cdf(-self.standardised(x))

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        if low is NEG_INF or high is INF:
            return super().log_mass(low, high)
        a, b = self.standardised(low), self.standardised(high)
        return log_difference(self.standard_log_cdf(minimum(b, -a)), self.standard_log_cdf(minimum(a, -b)))

    def draw(self, key: Expr) -> Expr:
        return self.centre + self.spread * self.standard_draw(key)

    def mean(self) -> Expr:
        return self.centre

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        mass = self.log_mass(low, high)
        below, above = (self.standard_moment(call("abs", self.standardised(x)), mass) for x in (low, high))
        return self.centre + self.spread * (above - below)


@dataclass(frozen=True)
class Normal(_Symmetric):
    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=_SD_FORMS)
    gaussian_form = True

    def log_inside(self, x: Expr) -> Expr:
        return _normal_exponent(x - self.mean_, self.sd)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return call("log_Phi", z)

    def standard_draw(self, key: Expr) -> Expr:
        return call("draw_normal", key)

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        z = call("draw_normal_between", key, self.standardised(low), self.standardised(high))
        return minimum(maximum(self.mean_ + self.sd * z, low), high)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        mass = self.log_mass(low, high)
        return self.mean_ + self.sd**2 * (exp(self.log_inside(low) - mass) - exp(self.log_inside(high) - mass))

    def variance(self) -> Expr:
        return self.sd**2


@dataclass(frozen=True)
class StudentT(_Symmetric):
    df: Expr = parameter(POSITIVE)
    mean_: Expr = parameter(REAL, 1, monotone_ratio=False)
    sd: Expr = parameter(POSITIVE, alternatives=_SD_FORMS)

    @property
    def log_peak(self) -> Expr:
        return lgamma((self.df + 1) / 2) - lgamma(self.df / 2) - 0.5 * log(self.df * math.pi)

    def standard_log_density(self, z: Expr) -> Expr:
        return self.log_peak - (self.df + 1) / 2 * call("log1p", z**2 / self.df)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return call("log_t_lower", self.df, z)

    def standard_draw(self, key: Expr) -> Expr:
        log_precision = call("draw_log_gamma", fold(key, 1), self.df / 2) - log(self.df / 2)
        return call("draw_normal", fold(key, 0)) * exp(-0.5 * log_precision)

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        log_base, log_height = call("log1p", z**2 / self.df), self.log_peak - log_mass
        general = self.df / (1 - self.df) * exp((1 - self.df) / 2 * log_base + log_height)
        return where(equal(self.df, 1), exp(log_height) * log_base / 2, general)

    def mean(self) -> Expr:
        return where(self.df > 1, self.mean_, NAN)

    def variance(self) -> Expr:
        return where(self.df > 2, self.sd**2 * self.df / (self.df - 2), INF)


@dataclass(frozen=True)
class Cauchy(_Symmetric):
    location: Expr = parameter(REAL, 1, monotone_ratio=False)
    scale_: Expr = parameter(POSITIVE)

    def standard_log_density(self, z: Expr) -> Expr:
        return -math.log(math.pi) - call("log1p", z**2)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return log(call("atan2", 1, -z) / math.pi)

    def standard_draw(self, key: Expr) -> Expr:
        return call("draw_normal", fold(key, 0)) / call("draw_normal", fold(key, 1))

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        return call("log1p", z**2) / (2 * math.pi) * exp(-log_mass)

    def mean(self) -> Expr:
        return NAN

    def variance(self) -> Expr:
        return INF


@dataclass(frozen=True)
class Laplace(_Symmetric):
    location: Expr = parameter(REAL, 1)
    scale_: Expr = parameter(POSITIVE)

    def standard_log_density(self, z: Expr) -> Expr:
        return -math.log(2) - call("abs", z)

    def standard_log_cdf(self, z: Expr) -> Expr:
        tail = self.standard_log_density(z)
        return where(z < 0, tail, call("log1mexp", tail))

    def standard_draw(self, key: Expr) -> Expr:
        return log(call("draw_uniform", fold(key, 0)) / call("draw_uniform", fold(key, 1)))

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        return -0.5 * scaled(exp(-z - log_mass), z + 1)

    def variance(self) -> Expr:
        return 2 * self.scale_**2


@dataclass(frozen=True)
class Logistic(_Symmetric):
    location: Expr = parameter(REAL, 1)
    scale_: Expr = parameter(POSITIVE)

    def standard_log_density(self, z: Expr) -> Expr:
        return -call("abs", z) - 2 * call("softplus", -call("abs", z))

    def standard_log_cdf(self, z: Expr) -> Expr:
        return log(call("logistic", z))

    def standard_draw(self, key: Expr) -> Expr:
        uniform = call("draw_uniform", key)
        return log(uniform) - log1m(uniform)

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        log_softplus = where(z > 40, -z, log(call("softplus", -z)))
        return -scaled(exp(self.standard_log_cdf(-z) - log_mass), z) - exp(log_softplus - log_mass)

    def variance(self) -> Expr:
        return (math.pi * self.scale_) ** 2 / 3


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
    sd: Expr = parameter(POSITIVE, alternatives=_SD_FORMS)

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
    def whole(self) -> _Symmetric:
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
    sd: Expr = parameter(POSITIVE, 1, alternatives=_SD_FORMS)
    gaussian_form = True

    @property
    def whole(self) -> _Symmetric:
        return Normal(ZERO, self.sd)

    def variance(self) -> Expr:
        return (1 - 2 / math.pi) * self.sd**2


@dataclass(frozen=True)
class HalfCauchy(_Folded):
    scale_: Expr = parameter(POSITIVE, 1)

    @property
    def whole(self) -> _Symmetric:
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


@dataclass(frozen=True)
class Beta(Family):
    a: Expr = parameter(POSITIVE, 1)
    b: Expr = parameter(POSITIVE, -1)

    @property
    def scale(self) -> Scale:
        return "logit"

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def log_inside(self, x: Expr) -> Expr:
        return scaled(self.a - 1, log(x)) + scaled(self.b - 1, log1m(x)) - log_beta(self.a, self.b)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_lower", self.a, self.b, x)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_lower", self.b, self.a, 1 - x)

    def draw(self, key: Expr) -> Expr:
        log_odds = call("draw_log_gamma", fold(key, 0), self.a) - call("draw_log_gamma", fold(key, 1), self.b)
        return call("logistic", log_odds)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return self.mean() * exp(Beta(self.a + 1, self.b).log_mass(low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        return self.a / (self.a + self.b)

    def variance(self) -> Expr:
        return self.mean() * (1 - self.mean()) / (self.a + self.b + 1)


@dataclass(frozen=True)
class Uniform(Family):
    lower: Expr = parameter(REAL, 1)
    upper: Expr = parameter(REAL, 1)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return self.lower, self.upper

    def log_inside(self, x: Expr) -> Expr:
        return -log(self.upper - self.lower)

    def log_lower(self, x: Expr) -> Expr:
        return log(x - self.lower) + self.log_inside(x)

    def log_upper(self, x: Expr) -> Expr:
        return log(self.upper - x) + self.log_inside(x)

    def draw(self, key: Expr) -> Expr:
        return self.draw_between(key, *self.bounds)

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        return low + (high - low) * call("draw_uniform", key)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        return (maximum(low, self.lower) + minimum(high, self.upper)) / 2

    def variance(self) -> Expr:
        return (self.upper - self.lower) ** 2 / 12
