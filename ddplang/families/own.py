"""A family that a user gives by a formula for its cdf or its survival."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, make_dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from ddplang.families.base import Parameter, Scale, parameter
from ddplang.families.by_tails import ByTails
from ddplang.symbolic.derivatives import derivative
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, call, substitute
from ddplang.symbolic.interval import REAL, Interval
from ddplang.symbolic.logarithms import log_abs, log_tails, without_cancelling

VALUE = Expr("argument", data="value of a family")


def placeholder(position: int) -> Expr:
    """What stands for an argument in a formula."""
    return Expr("argument", data=f"parameter {position} of a family")


@dataclass(frozen=True)
class Condition:
    """Where `guard` holds, a part of a formula must lie in `domain`; with no domain, it must not be zero."""

    subject: Expr
    domain: Interval | None
    what: str
    guard: Expr = ONE


@dataclass(frozen=True, eq=False)
class Formula:
    """`probability` is in `VALUE` and the placeholders. It is a cdf if it `rises`, and otherwise a survival."""

    parameters: tuple[str, ...]
    probability: Expr
    rises: bool
    bounds: tuple[Expr, Expr]
    conditions: tuple[Condition, ...]

    @cached_property
    def log_density(self) -> Expr:
        return log_abs(derivative(without_cancelling(self.probability), VALUE))

    @cached_property
    def log_tails(self) -> tuple[Expr, Expr]:
        """The lower and the upper."""
        given, other = log_tails(without_cancelling(self.probability), VALUE)
        return (given, other) if self.rises else (other, given)


class OwnFamily(ByTails):
    """`ddplang.check.families` proves that the formula is a distribution for the arguments that it is given."""

    formula: ClassVar[Formula]

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        return dict.fromkeys(cls.formula.parameters, Parameter(REAL))

    @property
    def placeholders(self) -> dict[Expr, Expr]:
        return {placeholder(position): argument for position, argument in enumerate(self.arguments)}

    def _at(self, expression: Expr, x: Expr) -> Expr:
        return substitute(expression, self.placeholders | {VALUE: x})

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        low, high = (substitute(bound, self.placeholders) for bound in self.formula.bounds)
        return low, high

    @property
    def scale(self) -> Scale:
        low, high = self.formula.bounds
        return "identity" if low is not ZERO or high not in (ONE, INF) else "log" if high is INF else "logit"

    @property
    def finite(self) -> Self:
        """Any argument may be a shape."""
        return self.saturated(self.arguments)

    def contains(self, x: Expr) -> Expr:
        """At an end, the density may be infinite."""
        low, high = self.bounds
        return (ONE if low is NEG_INF else low < x) * (ONE if high is INF else x < high)

    def log_inside(self, x: Expr) -> Expr:
        return self._at(self.formula.log_density, x)

    def log_lower(self, x: Expr) -> Expr:
        return self._at(self.formula.log_tails[0], x)

    def log_upper(self, x: Expr) -> Expr:
        return self._at(self.formula.log_tails[1], x)

    def with_odds_raised(self, exponent: Expr) -> OwnFamily:
        """The law whose odds of being below any value are these to a power. Above 1, it is narrower."""
        (lower, upper), formula = self.formula.log_tails, self.formula
        cdf = call("logistic", placeholder(len(self.arguments)) * (lower - upper))
        raised = replace(formula, parameters=(*formula.parameters, "[exponent]"), probability=cdf, rises=True)
        return own_family(self.name, raised)(*self.arguments, exponent)


def own_family(name: str, formula: Formula) -> Callable[..., OwnFamily]:
    """A class like that of a built-in family, with a field for each parameter."""
    fields = [(f"argument{position}", Expr, parameter(REAL)) for position in range(len(formula.parameters))]
    family = make_dataclass("Own", fields, bases=(OwnFamily,), namespace={"formula": formula}, frozen=True)
    family.__name__ = name
    return family
