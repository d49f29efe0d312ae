"""How the mean of a stick behaves as its index h grows.

A stick's own variables are drawn afresh for each h, so anything that they can do happens infinitely
often. Shared parameters and columns are fixed, so their worst case counts.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from ddplang.analysis.ranges import Ranges, variable_read
from ddplang.families.base import Distribution
from ddplang.families.continuous import Beta, Exponential, Gamma, HalfNormal, Uniform
from ddplang.families.discrete import Bernoulli
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import ONE, STICK_INDEX, ZERO, Expr, exp, log, walk
from ddplang.symbolic.interval import POSITIVE, REAL, Interval
from ddplang.symbolic.operators import NUMPY

_LARGE = Interval(1e6, has_low=True, whole=True)


class Order(NamedTuple):
    """Of the size of e^(rate h) h^power (log h)^logs. Only the sign of `rate` is known."""

    rate: float
    power: float
    logs: float

    def times(self, other: Order, exponent: float = 1) -> Order | None:
        if self.rate * other.rate * exponent < 0 and VANISHING not in (self, other):
            return None
        if VANISHING in (self, other):
            return VANISHING if exponent > 0 or other is not VANISHING else None
        return Order(*(a + exponent * b for a, b in zip(self, other, strict=True)))

    def __str__(self) -> str:
        if self.rate:
            return "0, or falls faster than any power of h"
        factors = [f"{base}^{power:g}" for base, power in (("h", self.power), ("log(h)", self.logs)) if power]
        return " ".join(factors) or "a constant"


VANISHING = Order(-math.inf, 0, 0)
CONSTANT = Order(0, 0, 0)
LAST_DIVERGENT = Order(0, -1, -1)


def _own(node: Expr) -> bool:
    return any(variable.in_masses for variable in node.sources("variable"))


def _shared_draws(left: Expr, right: Expr) -> bool:
    sides = [set().union(*(each.sources("variable") for each in _with_priors(side))) for side in (left, right)]
    return any(variable.in_masses for variable in sides[0] & sides[1])


def changes_with_index(node: Expr) -> bool:
    return STICK_INDEX in node.leaves or any(
        variable.in_masses and any(map(changes_with_index, variable.law.arguments))
        for variable in node.sources("variable")
    )


def _with_priors(root: Expr) -> list[Expr]:
    roots = [root]
    for node in roots:
        roots += [
            each for v in node.sources("variable") if v.in_masses for each in v.law.arguments if each not in roots
        ]
    return roots


def slowest_decay(stick: Expr, ranges: Ranges) -> Order | None:
    """The order of the stick's mean in the worst case, or None where that is not known."""
    ranges = ranges.with_assumed({STICK_INDEX: _LARGE})
    # In h^c and c^h the order depends on the value of c, and is monotone in it, so its extremes settle it.
    tuning: list[Expr] = []
    for node in walk(*_with_priors(stick)):
        if node.op == "power" and changes_with_index(node):
            tuning += [arg for arg in node.args if not changes_with_index(arg) and not _own(arg)]
    tuning = [node for node in dict.fromkeys(tuning) if ranges(node).low < ranges(node).high][:4]
    extremes = [[min(max(end, -1e6), 1e6) for end, _ in ranges(node).ends] for node in tuning]
    orders = [_Growth(ranges, dict(zip(tuning, values, strict=True))).mean(stick) for values in product(*extremes)]
    worst = min(filter(None, orders), default=None)
    return worst if all(orders) or (worst and worst < LAST_DIVERGENT) else None


class _Growth:
    def __init__(self, ranges: Ranges, tuned: dict[Expr, float]) -> None:
        self.ranges, self.tuned = ranges, tuned

    def mean(self, node: Expr) -> Order | None:
        """Like `size`, but also right for factors that are mostly tiny and now and then large."""
        if not changes_with_index(node):
            return self.size(node)
        if law := self._law(node):
            return self.size(law.mean()) if isinstance(law, Beta | Bernoulli) else self.size(node)
        if node.op == "where":
            return self._branches(node, _Growth.mean)
        if node.op in ("mul", "div") and not _shared_draws(*node.args):
            left, right = self.mean(node.args[0]), (self.mean if node.op == "mul" else self.size)(node.args[1])
            return left and right and left.times(right, 1 if node.op == "mul" else -1)
        return self.size(node)

    def _law(self, node: Expr) -> Distribution | None:
        for read in (node, *node.args[:1]):
            variable = variable_read(read)
            if variable and variable.from_stored(read) is node and isinstance(variable.law, Distribution):
                return variable.law
        return None

    def _point(self, node: Expr) -> float | None:
        interval = self.ranges(node)
        return self.tuned.get(node, interval.low if interval.low == interval.high else None)

    def _sign(self, node: Expr) -> int:
        interval = self.ranges(node)
        if interval.low >= 0 or interval.high <= 0:
            return 1 if interval.low >= 0 else -1
        if node.op in ("add", "sub"):
            left, right = (self._magnitude(arg) for arg in node.args)
            if left is not None and right is not None and left != right:
                return (
                    self._sign(node.args[0]) if left > right else self._sign(node.args[1]) * (1, -1)[node.op == "sub"]
                )
        return 0

    def _magnitude(self, node: Expr) -> Order | None:
        return self.size(node) if changes_with_index(node) else CONSTANT

    def size(self, node: Expr) -> Order | None:
        """The order of the absolute value, which it reaches with a chance that does not fade."""
        interval, args = abs(self.ranges(node)), node.args
        steady = not changes_with_index(node)
        if interval.high == 0:
            return VANISHING
        if interval.within(POSITIVE) and (steady or (interval.low > 0 and interval.high < math.inf)):
            return CONSTANT
        if node.known:  # some value of a column makes it zero
            return VANISHING if node.sources("column") else CONSTANT
        if node is STICK_INDEX:
            return Order(0, 1, 0)
        if law := self._law(node):
            return VANISHING if law.discrete and not _own(node) else self._drawn(law)
        if node.op == "where":
            return self._branches(node, _Growth.size)
        if steady and node.op not in ("mul", "div", "neg", "abs", "power"):
            return CONSTANT if self._reach(node)[1] > 0 else None
        if node.op in ("exp", "logistic", "Phi"):
            return self._exponential(node)
        if node.op == "power":
            return self._power(node)
        if node.op == "sub" and args[0] is ONE and args[1].op in ("exp", "power"):
            inner = args[1].args
            exponent = self.size(inner[0] if args[1].op == "exp" else inner[1] * log(inner[0]))
            if exponent and exponent < CONSTANT:
                return exponent
        sizes = [self._magnitude(arg) if node.op in ("add", "sub") else self.size(arg) for arg in args]
        known = [size for size in sizes if size is not None]
        if len(known) < len(sizes):
            return None
        match node.op, known:
            case "neg" | "abs", [only]:
                return only
            case "mul" | "div", [left, right] if not self._entangled(args):
                return left.times(right, 1 if node.op == "mul" else -1)
            case "add" | "sub", [left, right]:
                agree = self._sign(args[0]) * self._sign(args[1]) == (1 if node.op == "add" else -1)
                larger = args[left < right]
                if left == right:
                    return max(filter(None, map(self.size, args)), default=None) if agree else None
                return max(left, right) if self.size(larger) == max(left, right) else None
            case "min" | "max", [left, right] if min(map(self._sign, args)) > 0:
                return min(left, right) if node.op == "min" else max(left, right)
            case "log" | "log1p", [inner]:
                if node.op == "log1p" and inner <= CONSTANT:
                    return inner
                return Order(0, 0, 1) if inner.power and not inner.rate else None
        return None

    def _entangled(self, factors: tuple[Expr, ...]) -> bool:
        """Whether factors that can be zero share a draw, so that they may never be non-zero together."""
        return _shared_draws(*factors) and all(self.ranges(factor).holds(0) for factor in factors)

    def _drawn(self, law: Distribution) -> Order | None:
        if isinstance(law, Bernoulli):
            chance = self.size(law.p)
            return chance if chance in (CONSTANT, VANISHING) else None
        if not any(map(changes_with_index, law.arguments)):
            return CONSTANT if not law.discrete or self.size(law.mean()) == CONSTANT else None
        if isinstance(law, Beta | Gamma):
            shape = self.size(law.arguments[0])
            return self.size(law.mean()) if shape and shape >= CONSTANT else None
        if isinstance(law, Uniform) and self.ranges(law.lower).low >= 0:
            return self.size(law.upper)
        if isinstance(law, Exponential | HalfNormal):
            return self.size(law.arguments[0] ** (-1 if isinstance(law, Exponential) else 1))
        return None

    def _branches(self, node: Expr, measure: Callable[[_Growth, Expr], Order | None]) -> Order | None:
        test, *branches = node.args
        possible = [self.ranges.can_be(test, holds) for holds in (True, False)]
        orders = [
            measure(_Growth(self.ranges.assuming(test, holds), self.tuned), branch)
            for branch, holds, can in zip(branches, (True, False), possible, strict=True)
            if can
        ]
        known = [order for order in orders if order]
        worst = min(known) if known == orders else None
        if worst and (worst >= LAST_DIVERGENT or worst == max(known)):
            return worst
        if not _own(test):
            return None if changes_with_index(test) else VANISHING if VANISHING in known else worst
        if isinstance(law := self._law(test), Bernoulli):
            chances = [self.size(law.p), self.size(1 - law.p)]
        else:
            chances = [CONSTANT if can else None for can in self._can_hold(test)]
        weighted = [chance and order and order.times(chance) for chance, order in zip(chances, orders, strict=False)]
        best = max(filter(None, weighted), default=None)
        return best if all(weighted) or (best and best >= LAST_DIVERGENT) else None

    def _can_hold(self, test: Expr) -> tuple[bool, bool]:
        if test.op not in ("less", "at_most") or changes_with_index(test):
            return False, False
        low, high = self._reach(test.args[1] - test.args[0])
        return high > 0, low < 0

    def _reach(self, node: Expr) -> tuple[float, float]:
        """Values that the stick's own draws can get below and above, whatever the rest is."""
        interval, args = self.ranges(node), node.args
        if not _own(node):
            return interval.high, interval.low
        if (law := self._law(node)) and not law.discrete:
            return self.ranges(law.bounds[0]).high, self.ranges(law.bounds[1]).low
        if variable_read(node) and interval == REAL:
            return -math.inf, math.inf
        reaches = [self._reach(arg) for arg in args]
        match node.op, reaches:
            case "add" | "sub", [(a, b), (c, d)] if not _shared_draws(*args):
                c, d = (c, d) if node.op == "add" else (-d, -c)
                # A draw that is unbounded outruns any fixed value.
                return -math.inf if -math.inf in (a, c) else a + c, math.inf if math.inf in (b, d) else b + d
            case "neg", [(a, b)]:
                return -b, -a
            case "abs" | "power", [(a, b), *_] if a < 0 < b and (node.op == "abs" or args[1].value == 2):
                return 0.0, max(-a, b) ** (1 if node.op == "abs" else 2)
            case "div", [(a, b), _] if not _own(args[1]) and self.ranges(args[1]).within(POSITIVE):
                top = self.ranges(args[1]).high
                if a <= 0 <= b:
                    return (a if math.isinf(a) else a / top), (b if math.isinf(b) else b / top)
            case "max", [(_, b), (_, d)]:
                return interval.high, max(b, d)
            case "exp" | "logistic", [(a, b)]:
                low, high = (float(NUMPY[node.op](min(max(end, -700), 700))) for end in (a, b))
                return low, high
        return interval.high, interval.low

    def _exponential(self, node: Expr) -> Order | None:
        argument = node.args[0]
        size, sign = self._magnitude(argument), self._sign(argument)
        if size is None:
            return None
        if size <= CONSTANT or (sign > 0 and node.op != "exp"):
            return CONSTANT
        if size.rate > 0 or size.power > 0:
            return Order(sign, 0, 0) if sign else None
        terms = slopes(argument, [log(STICK_INDEX)])
        if terms and node.op != "Phi" and not changes_with_index(terms.get(ONE, ZERO)):
            exponent = self._point(terms[log(STICK_INDEX)])
            return None if exponent is None else Order(0, exponent, 0)
        return None

    def _power(self, node: Expr) -> Order | None:
        base, exponent = node.args
        if (degree := self._point(exponent)) is not None:
            size = self.size(base)
            return size and (CONSTANT.times(size, degree) if degree else CONSTANT)
        if (value := self._point(base)) is not None:
            return self.size(exp(exponent * math.log(value))) if value > 0 else VANISHING
        return self.size(exp(exponent * log(base))) if not _own(base) else None
