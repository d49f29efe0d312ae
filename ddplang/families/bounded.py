"""Continuous families on an interval."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations, product

from ddplang.families.base import Family, Scale, parameter
from ddplang.families.extremes import log_beta, near_beta_peak
from ddplang.symbolic.expr import ONE, ZERO, Expr, call, exp, fold, log, log1m, maximum, minimum, scaled
from ddplang.symbolic.interval import POSITIVE, REAL


@dataclass(frozen=True)
class Beta(Family):
    a: Expr = parameter(POSITIVE, 1, is_shape=True)
    b: Expr = parameter(POSITIVE, -1, is_shape=True)

    @property
    def scale(self) -> Scale:
        return "logit"

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, ONE

    def _log_density(self, x: Expr, less: int) -> Expr:
        plain = scaled(self.a - less, log(x)) + scaled(self.b - less, log1m(x)) - log_beta(self.a, self.b)
        return near_beta_peak(plain, self.a, self.b, x, 1 - x, -less * (log(x) + log1m(x)))

    def log_inside(self, x: Expr) -> Expr:
        return self._log_density(x, 1)

    def log_on_scale(self, x: Expr) -> Expr:
        return self._log_density(x, 0)

    def log_lower(self, x: Expr) -> Expr:
        return call("log_beta_lower", self.a, self.b, x, 1 - x)

    def log_upper(self, x: Expr) -> Expr:
        return call("log_beta_upper", self.a, self.b, x, 1 - x)

    def draw(self, key: Expr) -> Expr:
        log_odds = call("draw_log_gamma", fold(key, 0), self.a) - call("draw_log_gamma", fold(key, 1), self.b)
        return call("logistic", log_odds)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        return self.mean() * exp(Beta(self.a + 1, self.b).log_mass(low, high) - self.log_mass(low, high))

    def mean(self) -> Expr:
        """Written by its mean p and a precision c, as c p and c (1 - p), it gives p itself, which proofs can follow."""
        if self.a.op == self.b.op == "mul":
            for (c, p), (same, rest) in product(permutations(self.a.args), permutations(self.b.args)):
                if c is same and (1 - p is rest or 1 - rest is p):
                    return p
        return self.a / (self.a + self.b)

    def largest_variance(self) -> Expr:
        """Of any law with this mean. In logs, as compiled code may multiply the shapes before it divides them."""
        return exp(log(self.a) + log(self.b) - 2 * log(self.a + self.b))

    def variance(self) -> Expr:
        return self.largest_variance() / (self.a + self.b + 1)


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
