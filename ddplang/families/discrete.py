"""Families on the whole numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Distribution, Family, parameter
from ddplang.families.bounded import Beta
from ddplang.families.extremes import LEAST, log_ways, near_beta_peak, near_gamma_peak
from ddplang.symbolic.expr import (
    INF,
    ONE,
    ZERO,
    Expr,
    call,
    exp,
    fold,
    lgamma,
    log,
    log1m,
    maximum,
    minimum,
    refined,
    scaled,
    where,
)
from ddplang.symbolic.interval import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY


class _Count(Family):
    # The log probability of a count in the data errs by about 1e-15 times it. A closer form would slow every sweep.
    largest_datum = 1e11

    @property
    def discrete(self) -> bool:
        return True

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, INF

    @property
    def size_biased(self) -> Family:
        """The law of Y - 1 when Y is drawn with probability proportional to its value."""
        raise NotImplementedError

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return scaled(self.mean(), exp(self.size_biased.log_mass(low - 1, high - 1) - self.log_mass(low, high)))


@dataclass(frozen=True)
class Bernoulli(_Count):
    p: Expr = parameter(PROBABILITY, 1)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    @property
    def size_biased(self) -> Family:
        return Bernoulli(ZERO)

    def log_inside(self, x: Expr) -> Expr:
        return where(x, log(self.p), log1m(self.p))

    def log_lower(self, x: Expr) -> Expr:
        return log1m(self.p)

    def log_upper(self, x: Expr) -> Expr:
        return log(self.p)

    def draw(self, key: Expr) -> Expr:
        return call("draw_uniform", key) < self.p

    def mean(self) -> Expr:
        return self.p

    def variance(self) -> Expr:
        return self.p * exp(log1m(self.p))


@dataclass(frozen=True)
class Binomial(_Count):
    n: Expr = parameter(COUNT, 1)
    p: Expr = parameter(PROBABILITY, 1)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    @property
    def size_biased(self) -> Family:
        return Binomial(self.n - 1, self.p)

    def individual(self) -> Distribution:
        return Binomial(ONE, self.p)

    def log_inside(self, x: Expr) -> Expr:
        n, p = self.n, self.p
        if p.op == "logistic":  # one softplus where the general form has two
            odds = p.args[0]
            trials = refined(x * odds - n * call("softplus", odds), odds > 700, (x - n) * odds)
        else:
            trials = scaled(x, log(p)) + scaled(n - x, log1m(p))
        plain = log_ways(n - x + 1, x) + trials
        if x.known:
            return plain
        return near_beta_peak(plain, x + 1, n - x + 1, p, exp(log1m(p)), -log(p) - log1m(p) - log(n + 1))

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_upper", x + 1, self.n - x, self.p, exp(log1m(self.p)))

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_lower", x + 1, self.n - x, self.p, exp(log1m(self.p)))

    def draw(self, key: Expr) -> Expr:
        return call("draw_binomial", key, self.n, self.p)

    def mean(self) -> Expr:
        return self.n * self.p

    def variance(self) -> Expr:
        return self.n * Bernoulli(self.p).variance()


@dataclass(frozen=True)
class BetaBinomial(_Count):
    n: Expr = parameter(COUNT, 1, monotone_ratio=False)
    a: Expr = parameter(POSITIVE, 1, is_shape=True)
    b: Expr = parameter(POSITIVE, -1, is_shape=True)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    @property
    def size_biased(self) -> Family:
        return BetaBinomial(self.n - 1, self.a + 1, self.b)

    def individual(self) -> Distribution:
        return BetaBinomial(ONE, self.a, self.b)

    def log_inside(self, x: Expr) -> Expr:
        return log_ways(self.a, x) + log_ways(self.b, self.n - x) - log_ways(self.a + self.b, self.n)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_binomial_sum", 0, x, *self.arguments)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_binomial_sum", x + 1, self.n, *self.arguments)

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        """Summed, as two tails would cancel where nearly all the mass is at 0 and n."""
        first, last = maximum(0, self.just_below(low) + 1), minimum(self.n, call("floor", high))
        return call("log_beta_binomial_sum", first, last, *self.arguments)

    def draw(self, key: Expr) -> Expr:
        return Binomial(self.n, Beta(self.a, self.b).draw(fold(key, 0))).draw(fold(key, 1))

    def mean(self) -> Expr:
        return self.n * Beta(self.a, self.b).mean()

    def variance(self) -> Expr:
        return self.n * Beta(self.a, self.b).largest_variance() * (1 + (self.n - 1) / (self.a + self.b + 1))


@dataclass(frozen=True)
class Poisson(_Count):
    rate: Expr = parameter(NON_NEGATIVE, 1)

    @property
    def size_biased(self) -> Family:
        return self

    def log_inside(self, x: Expr) -> Expr:
        plain = scaled(x, log(self.rate)) - self.rate - lgamma(x + 1)
        return plain if x.known else near_gamma_peak(plain, x + 1, self.rate / (x + 1), -log(self.rate))

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_upper", x + 1, self.rate)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_lower", x + 1, self.rate)

    def draw(self, key: Expr) -> Expr:
        return call("draw_poisson", key, self.rate)

    def mean(self) -> Expr:
        return self.rate

    def variance(self) -> Expr:
        return self.rate


@dataclass(frozen=True)
class NegBinomial(_Count):
    mean_: Expr = parameter(NON_NEGATIVE, 1)
    size: Expr = parameter(POSITIVE, is_shape=True)
    largest_datum = math.inf  # its error goes by the smaller of the count and the size

    @property
    def size_biased(self) -> Family:
        return NegBinomial(self.mean_ + self.mean_ / self.size, self.size + 1)

    def log_inside(self, x: Expr) -> Expr:
        mean, size = self.mean_, self.size
        log_odds = log(mean) - log(size)
        excess = call("softplus", -call("abs", log_odds))
        trials = scaled(x, minimum(0, log_odds)) - size * maximum(0, log_odds) - (x + size) * excess
        plain = log_ways(size, x) + trials
        if x.known:
            return plain
        p, q = size / (size + mean), mean / (size + mean)
        return near_beta_peak(plain, size, x + 1, p, q, -log(q) - log(size + x))

    def _log_tail(self, side: str, x: Expr) -> Expr:
        size = minimum(1e150, self.size)  # still a Poisson, and the smaller chance does not underflow
        return call(side, size, x + 1, 1 / (1 + self.mean_ / size) + LEAST, 1 / (1 + size / self.mean_))

    def log_lower(self, x: Expr) -> Expr:
        return self._log_tail("log_beta_lower", x)

    def log_upper(self, x: Expr) -> Expr:
        return self._log_tail("log_beta_upper", x)

    def draw(self, key: Expr) -> Expr:
        log_factor = call("draw_log_gamma", fold(key, 0), self.size) - log(self.size)
        return Poisson(exp(log(self.mean_) + log_factor)).draw(fold(key, 1))

    def mean(self) -> Expr:
        return self.mean_

    def variance(self) -> Expr:
        return self.mean_ + self.mean_ * (self.mean_ / self.size)
