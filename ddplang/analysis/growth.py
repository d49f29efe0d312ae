"""Bounds on the size of an expression as the stick's index h grows.

Shared parameters and columns are fixed, and the bounds hold whatever they are, up to constant factors. A stick's own
variables are drawn afresh for each h, and the bounds hold with a chance as near to 1 as one likes. Such bounds can be
combined without asking whether their expressions are independent.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from ddplang.analysis.ranges import Ranges, law_of
from ddplang.families.base import Distribution
from ddplang.families.bounded import Beta, Uniform
from ddplang.families.discrete import Bernoulli
from ddplang.families.positive import Exponential, Gamma, HalfNormal
from ddplang.families.symmetric import Normal
from ddplang.ir.model import Variable
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import ONE, STICK_INDEX, ZERO, Expr, log, walk
from ddplang.symbolic.interval import POSITIVE


class Order(NamedTuple):
    """Of the size of h^power (log h)^logs. An infinite power is beyond every finite one."""

    power: float
    logs: float = 0.0

    def times(self, other: Order, unknown: Order) -> Order:
        power, logs = self.power + other.power, self.logs + other.logs
        if math.isinf(power):
            return Order(power)
        return unknown if math.isnan(power + logs) else Order(round(power, 12), round(logs, 12))

    def raised(self, exponent: float) -> Order:
        power, logs = (each * exponent if each and exponent else 0.0 for each in self)
        return Order(power, 0.0 if math.isinf(power) else logs)

    def __str__(self) -> str:
        if math.isinf(self.power):
            return "0, or falls faster than any power of h"
        factors = [f"{base}^{power:g}" for base, power in (("h", self.power), ("log(h)", self.logs)) if power]
        return "of order " + (" ".join(factors) or "1")


VANISHING, CONSTANT, LOGARITHMIC, EXPLODING = Order(-math.inf), Order(0.0), Order(0.0, 1.0), Order(math.inf)


class Size(NamedTuple):
    """Bounds on an absolute value, and the sign that it has; 0 where that is not known."""

    least: Order = VANISHING
    most: Order = EXPLODING
    sign: int = 0

    def times(self, other: Size) -> Size:
        least, most = self.least.times(other.least, VANISHING), self.most.times(other.most, EXPLODING)
        return Size(least, most, self.sign * other.sign)

    def plus(self, other: Size) -> Size:
        most = max(self.most, other.most)
        if self.sign * other.sign > 0:
            return Size(max(self.least, other.least), most, self.sign)
        for larger, smaller in ((self, other), (other, self)):
            if larger.least > smaller.most:
                return larger
        return Size(VANISHING, most)

    def raised(self, low: float, high: float) -> Size:
        corners = [order.raised(exponent) for order in (self.least, self.most) for exponent in (low, high)]
        return Size(min(corners), max(corners), int(self.sign > 0))

    @property
    def negated(self) -> Size:
        return self._replace(sign=-self.sign)

    @property
    def inverse(self) -> Size:
        return self.raised(-1, -1)._replace(sign=self.sign)


_UNIT = Size(CONSTANT, CONSTANT, 1)


def own_draws(node: Expr) -> set[Variable]:
    """The stick's own variables that `node` depends on, directly or through their priors."""
    found: set[Variable] = set()
    pending = [node]
    while pending:
        fresh = {variable for variable in pending.pop().sources("variable") if variable.in_masses} - found
        found |= fresh
        pending += [argument for variable in fresh for argument in variable.law.arguments]
    return found


def with_priors(node: Expr) -> list[Expr]:
    """The node, and the arguments of the priors of the stick's own variables in it."""
    variables = sorted(own_draws(node), key=lambda variable: (variable.span.start, variable.name))
    return [node, *(argument for variable in variables for argument in variable.law.arguments)]


def changes_with_index(node: Expr) -> bool:
    return any(STICK_INDEX in each.leaves for each in with_priors(node))


class Growth:
    """The sizes of expressions, under ranges in which h is large."""

    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self._found: dict[Expr, Size] = {}

    def __call__(self, root: Expr) -> Size:
        for node in walk(root, stop=self._found.__contains__):
            if node not in self._found:
                self._found[node] = self._within_range(node)
        return self._found[root]

    def _within_range(self, node: Expr) -> Size:
        interval = self.ranges(node)
        magnitude = abs(interval)
        if magnitude.high == 0:
            return Size(VANISHING, VANISHING, 1)
        least, most, sign = self._derived(node)
        steady = not changes_with_index(node)
        if magnitude.low > 0 or (steady and (not interval.has(0) or self._has_no_atoms(node))):
            least = max(least, CONSTANT)
        if magnitude.high < math.inf or (steady and not magnitude.has_high):
            most = min(most, CONSTANT)
        return Size(least, most, 1 if interval.low >= 0 else -1 if interval.high <= 0 else sign)

    def _has_no_atoms(self, node: Expr) -> bool:
        """Whether the node is a continuous draw, perhaps shifted by something else."""
        shifted = [node.args, node.args[::-1]] if node.op in ("add", "sub") else [(node, ZERO)]
        for draw, shift in shifted:
            law, variables = law_of(draw), draw.sources("variable")
            if law and not law.discrete and not variables & shift.sources("variable"):
                # Some value of a column cancels a shared draw.
                return bool(own_draws(draw)) or not shift.sources("column")
        return False

    def _derived(self, node: Expr) -> Size:
        if node is STICK_INDEX:
            return Size(Order(1.0), Order(1.0), 1)
        if (law := law_of(node)) and changes_with_index(node):
            return self._drawn(law)
        args = node.args
        match node.op, [self._found[arg] for arg in args]:
            case "neg", [x]:
                return x.negated
            case "abs", [x]:
                return x._replace(sign=1)
            case "add", [x, y]:
                return x.plus(y)
            case "sub", [x, y]:
                return self._shortfall(node) or x.plus(y.negated)
            case "mul", [x, y]:
                return x.times(y)
            case "div", [x, y]:
                return x.times(y.inverse)
            case "power", [_, exponent]:
                if exponent.most <= CONSTANT:
                    return self._raised(*args)
                if self.ranges(args[0]).within(POSITIVE):
                    return self._exponential(args[1] * log(args[0]))
            case "exp", _:
                return self._exponential(args[0])
            case "logistic", _:
                return _UNIT.plus(self._exponential(-args[0])).inverse
            case "Phi", [x]:
                if x.most <= CONSTANT or x.sign > 0:
                    return _UNIT
                return Size(VANISHING, VANISHING if x.sign < 0 and x.least.power > 0 else CONSTANT, 1)
            case "log", [x]:
                return _logarithm(x)
            case "log1p" | "log1m", [x]:
                x = x if node.op == "log1p" else x.negated
                return x if x.most < CONSTANT else _logarithm(_UNIT.plus(x))
            case "min" | "max", [x, y] if min(x.sign, y.sign) > 0:
                pick = min if node.op == "min" else max
                return Size(pick(x.least, y.least), pick(x.most, y.most), 1)
            case "where", [_, x, y]:
                if (holds := self.eventually(args[0])) is not None:
                    return x if holds else y
                return Size(min(x.least, y.least), max(x.most, y.most), x.sign if x.sign == y.sign else 0)
        return Size()

    def eventually(self, test: Expr) -> bool | None:
        """The value of a condition for large h, where that is known."""
        for holds in (True, False):
            if not self.ranges.can_be(test, not holds):
                return holds
        if test.op in ("less", "at_most"):
            gap = self(test.args[1]).plus(self(test.args[0]).negated)
            if gap.sign and gap.least > VANISHING:
                return gap.sign > 0
        return None

    def _shortfall(self, node: Expr) -> Size | None:
        """1 - e^z is like -z where z tends to 0."""
        one, other = node.args
        if one is ONE and other.op in ("exp", "power") and (other.op == "exp" or self(other.args[0]).sign > 0):
            exponent = self(other.args[0] if other.op == "exp" else other.args[1] * log(other.args[0]))
            if exponent.most < CONSTANT:
                return exponent.negated
        if one is ONE and other.op in ("logistic", "Phi"):
            return self(Expr(other.op, -other.args[0]))
        return None

    def _raised(self, base: Expr, exponent: Expr) -> Size:
        interval = self.ranges(exponent)
        return self(base).raised(interval.low, interval.high)

    def _exponential(self, exponent: Expr) -> Size:
        size = self(exponent)
        if size.most <= CONSTANT:
            return _UNIT
        logs = [node for node in walk(exponent) if node.op == "log" and changes_with_index(node)]
        terms = slopes(exponent, logs)
        if terms and all(self(coefficient).most <= CONSTANT for coefficient in terms.values()):
            product = _UNIT
            for core in terms.keys() - {ONE}:
                product = product.times(self._raised(core.args[0], terms[core]))
            return product._replace(sign=1)
        rising = Size(EXPLODING if size.least.power > 0 else CONSTANT, EXPLODING, 1)
        return rising if size.sign > 0 else rising.inverse if size.sign < 0 else Size(sign=1)

    def _drawn(self, law: Distribution) -> Size:
        """A draw that is never negative is rarely far above its mean, but may well be far below it."""
        if isinstance(law, Beta | Gamma):
            mean = self(law.mean())
            return mean if self(law.arguments[0]).least >= CONSTANT else mean._replace(least=VANISHING)
        if isinstance(law, Bernoulli):
            return Size(VANISHING, self(law.p).most, 1)
        if isinstance(law, Exponential):
            return self(law.rate).inverse
        if isinstance(law, HalfNormal):
            return self(law.sd)
        if isinstance(law, Uniform) and self(law.lower).sign > 0:
            return self(law.upper)
        if isinstance(law, Normal):
            mean, sd = self(law.mean_), self(law.sd)
            return mean if mean.least > sd.most else Size(max(mean.least, sd.least), max(mean.most, sd.most))
        return Size()


def _logarithm(x: Size) -> Size:
    sign = 1 if x.least > CONSTANT else -1 if x.most < CONSTANT else 0
    least = LOGARITHMIC if x.least.power > 0 or x.most.power < 0 else CONSTANT if sign else VANISHING
    if x.least == x.most == CONSTANT:
        return Size(least, CONSTANT)
    return Size(least, LOGARITHMIC if math.isfinite(x.least.power + x.most.power) else EXPLODING, sign)
