"""Families on the whole numbers."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.base import Distribution, Family, parameter
from ddplang.families.bounded import Beta, log_beta
from ddplang.families.positive import Gamma
from ddplang.symbolic.expr import INF, ONE, ZERO, Expr, call, exp, fold, lgamma, log, log1m, scaled, where
from ddplang.symbolic.interval import COUNT, NON_NEGATIVE, POSITIVE, PROBABILITY


def _log_choose(n: Expr, k: Expr) -> Expr:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


class _Count(Family):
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

    def variance(self) -> Expr:
        return scaled(self.mean(), self.size_biased.mean() + 1 - self.mean())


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
        if self.p.op == "logistic":  # one softplus where the general form has two
            odds = self.p.args[0]
            return _log_choose(self.n, x) + x * odds - self.n * call("softplus", odds)
        return _log_choose(self.n, x) + scaled(x, log(self.p)) + scaled(self.n - x, log1m(self.p))

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_lower", self.n - x, x + 1, exp(log1m(self.p)))

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_lower", x + 1, self.n - x, self.p)

    def draw(self, key: Expr) -> Expr:
        return call("draw_binomial", key, self.n, self.p)

    def mean(self) -> Expr:
        return self.n * self.p


@dataclass(frozen=True)
class BetaBinomial(_Count):
    n: Expr = parameter(COUNT, 1, monotone_ratio=False)
    a: Expr = parameter(POSITIVE, 1)
    b: Expr = parameter(POSITIVE, -1)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, self.n

    @property
    def size_biased(self) -> Family:
        return BetaBinomial(self.n - 1, self.a + 1, self.b)

    def individual(self) -> Distribution:
        return BetaBinomial(ONE, self.a, self.b)

    def log_inside(self, x: Expr) -> Expr:
        return _log_choose(self.n, x) + log_beta(x + self.a, self.n - x + self.b) - log_beta(self.a, self.b)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_binomial_sum", 0, x, *self.arguments)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_binomial_sum", x + 1, self.n, *self.arguments)

    def draw(self, key: Expr) -> Expr:
        return Binomial(self.n, Beta(self.a, self.b).draw(fold(key, 0))).draw(fold(key, 1))

    def mean(self) -> Expr:
        return self.n * self.a / (self.a + self.b)


@dataclass(frozen=True)
class Poisson(_Count):
    rate: Expr = parameter(NON_NEGATIVE, 1)

    @property
    def size_biased(self) -> Family:
        return self

    def log_inside(self, x: Expr) -> Expr:
        return scaled(x, log(self.rate)) - self.rate - lgamma(x + 1)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_gamma_upper", x + 1, self.rate)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_gamma_lower", x + 1, self.rate)

    def draw(self, key: Expr) -> Expr:
        return call("draw_poisson", key, self.rate)

    def mean(self) -> Expr:
        return self.rate


@dataclass(frozen=True)
class NegBinomial(_Count):
    mean_: Expr = parameter(NON_NEGATIVE, 1)
    size: Expr = parameter(POSITIVE)

    @property
    def size_biased(self) -> Family:
        return NegBinomial(self.mean_ * (self.size + 1) / self.size, self.size + 1)

    def log_inside(self, x: Expr) -> Expr:
        ways = lgamma(x + self.size) - lgamma(self.size) - lgamma(x + 1)
        excess = call("log1p", self.mean_ / self.size)
        return ways + scaled(x, log(self.mean_) - log(self.size)) - (x + self.size) * excess

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_lower", self.size, x + 1, self.size / (self.size + self.mean_))

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_lower", x + 1, self.size, self.mean_ / (self.size + self.mean_))

    def draw(self, key: Expr) -> Expr:
        return Poisson(self.mean_ * Gamma(self.size, self.size).draw(fold(key, 0))).draw(fold(key, 1))

    def mean(self) -> Expr:
        return self.mean_
