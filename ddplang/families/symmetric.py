"""Location-scale families on the whole line."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Family, parameter
from ddplang.families.extremes import LOG_ROOT_2PI, MOST, log_beta, saturated, within
from ddplang.symbolic.expr import (
    INF,
    NAN,
    NEG_INF,
    Expr,
    call,
    equal,
    exp,
    fold,
    log,
    log1m,
    maximum,
    minimum,
    number,
    scaled,
    where,
)
from ddplang.symbolic.interval import POSITIVE, REAL

SD_FORMS = (("var", lambda var: var**0.5), ("precision", lambda precision: precision**-0.5))


def _normal_exponent(residual: Expr, sd: Expr) -> Expr:
    """The normal log density, with everything that a loop over rows can hoist grouped."""
    return -(log(sd) + LOG_ROOT_2PI) - 0.5 * sd**-2 * residual**2


def _log1p_square(z: Expr) -> Expr:
    """log(1 + z^2), even where the square overflows."""
    is_far = call("abs", z) > 1e150
    return call("log1p", where(is_far, call("abs", z), z**2)) * where(is_far, 2, 1)


class Symmetric(Family):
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
        return x if x in (INF, NEG_INF) else (x - self.centre) / saturated(self.spread)

    def log_inside(self, x: Expr) -> Expr:
        return self.standard_log_density((x - self.centre) / self.spread) - log(self.spread)

    def log_lower(self, x: Expr) -> Expr:
        return self.standard_log_cdf(self.standardised(x))

    def log_upper(self, x: Expr) -> Expr:
        return self.standard_log_cdf(-self.standardised(x))

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        if low is NEG_INF or high is INF:
            return super().log_mass(low, high)
        a, b = self.standardised(low), self.standardised(high)
        return self.log_between(low, high, self.standard_log_cdf(minimum(b, -a)), self.standard_log_cdf(minimum(a, -b)))

    def draw(self, key: Expr) -> Expr:
        return self.centre + within(saturated(self.spread) * self.standard_draw(key), MOST)

    def mean(self) -> Expr:
        return self.centre

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        mass = self.log_mass(low, high)
        below, above = (self.standard_moment(call("abs", self.standardised(x)), mass) for x in (low, high))
        return self.centre + saturated(self.spread) * (above - below)


@dataclass(frozen=True)
class Normal(Symmetric):
    mean_: Expr = parameter(REAL, 1)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)
    gaussian_form = True

    def log_inside(self, x: Expr) -> Expr:
        return _normal_exponent(x - self.mean_, self.sd)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return call("log_Phi", z)

    def standard_draw(self, key: Expr) -> Expr:
        return call("draw_normal", key)

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        z = call("draw_normal_between", key, self.standardised(low), self.standardised(high))
        drawn = minimum(maximum(self.mean_ + saturated(self.sd) * z, low), high)
        return self._if_flat(low, high, 1e-7, low + (high - low) * call("draw_uniform", key), drawn)

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        return -exp(-0.5 * z**2 - LOG_ROOT_2PI - log_mass)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        """Far out, the mean would cancel against the centre; there the tail is an exponential one."""
        above, below = self.standardised(low), -self.standardised(high)
        scale, width = self.sd / maximum(above, below), high - low
        inwards = scale - where(width < 700 * scale, width * exp(-width / scale - call("log1mexp", -width / scale)), 0)
        return where(above > 500, low + inwards, where(below > 500, high - inwards, super().mean_inside(low, high)))

    def variance(self) -> Expr:
        return self.sd**2


@dataclass(frozen=True)
class StudentT(Symmetric):
    df: Expr = parameter(POSITIVE, is_shape=True)
    mean_: Expr = parameter(REAL, 1, monotone_ratio=False)
    sd: Expr = parameter(POSITIVE, alternatives=SD_FORMS)

    @property
    def log_peak(self) -> Expr:
        return -log_beta(self.df / 2, number(0.5)) - 0.5 * log(self.df)

    def standard_log_density(self, z: Expr) -> Expr:
        return self.log_peak - (self.df + 1) / 2 * _log1p_square(z * self.df**-0.5)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return call("log_t_lower", minimum(1e100, maximum(1e-30, self.df)), z)  # beyond them, no digit changes

    def standard_draw(self, key: Expr) -> Expr:
        log_precision = call("draw_log_gamma", fold(key, 1), self.df / 2) - log(self.df / 2)
        return call("draw_normal", fold(key, 0)) * minimum(MOST, exp(-0.5 * log_precision))

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        log_base, log_height = _log1p_square(z * self.df**-0.5), self.log_peak - log_mass
        general = self.df / (1 - self.df) * exp((1 - self.df) / 2 * log_base + log_height)
        return where(equal(self.df, 1), exp(log_height) * log_base / 2, general)

    def mean(self) -> Expr:
        return where(self.df > 1, self.mean_, NAN)

    def variance(self) -> Expr:
        return where(self.df > 2, self.sd**2 * (1 + 2 / (self.df - 2)), INF)


@dataclass(frozen=True)
class Cauchy(Symmetric):
    location: Expr = parameter(REAL, 1, monotone_ratio=False)
    scale_: Expr = parameter(POSITIVE)

    def standard_log_density(self, z: Expr) -> Expr:
        return -math.log(math.pi) - _log1p_square(z)

    def standard_log_cdf(self, z: Expr) -> Expr:
        return log(call("atan2", 1, -z) / math.pi)

    def standard_draw(self, key: Expr) -> Expr:
        return call("draw_normal", fold(key, 0)) / call("draw_normal", fold(key, 1))

    def standard_moment(self, z: Expr, log_mass: Expr) -> Expr:
        return _log1p_square(z) / (2 * math.pi) * exp(-log_mass)

    def mean(self) -> Expr:
        return NAN

    def variance(self) -> Expr:
        return INF


@dataclass(frozen=True)
class Laplace(Symmetric):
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
class Logistic(Symmetric):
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
