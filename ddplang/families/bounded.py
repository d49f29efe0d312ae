"""Continuous families on an interval."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.base import Family, Scale, parameter
from ddplang.symbolic.expr import ONE, ZERO, Expr, call, exp, fold, lgamma, log, log1m, maximum, minimum, scaled
from ddplang.symbolic.interval import POSITIVE, REAL


def log_beta(a: Expr, b: Expr) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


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
