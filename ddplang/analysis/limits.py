"""The limit of an expression as one unknown grows without bound.

Most limits follow from those of the operands. The indeterminate forms, such as that of x exp(-x), are settled by
leading terms, much as in Gruntz (1996): a part is (c + o(1)) exp(g), where c is free of the unknown and may be 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from ddplang.symbolic.algebra import simplified, slopes
from ddplang.symbolic.expr import INF, NAN, NEG_INF, ONE, ZERO, Expr, exp, log, number, rebuild
from ddplang.symbolic.interval import POSITIVE, Interval

_MOST_STEPS = 2_000


class NoLimit(Exception):
    """There is none, or it could not be found."""


def _is_infinite(limit: Expr) -> bool:
    return limit in (INF, NEG_INF)


class Limits:
    """`range_of` holds all the values of an expression, for all large values of the unknown."""

    def __init__(self, unknown: Expr, range_of: Callable[[Expr], Interval]) -> None:
        self.unknown, self.range_of, self._steps = unknown, range_of, 0
        self.of, self._leading = cache(self._limit), cache(self._leading_term)
        # Each of these outgrows every power of the next.
        self._scales = [unknown, log(unknown), log(log(unknown)), log(log(log(unknown)))]

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NoLimit

    def _sign(self, node: Expr) -> int:
        """0 unless it is proved to be positive or negative."""
        found = self.range_of(node)
        return 1 if found.low >= 0 and not found.has(0) else -1 if found.high <= 0 and not found.has(0) else 0

    def _signed_infinity(self, like: Expr) -> Expr:
        if not (sign := self._sign(like)):
            raise NoLimit
        return INF if sign > 0 else NEG_INF

    def _chosen(self, node: Expr) -> Expr:
        """The branch of an `if`, a `min`, a `max` or an `abs` that applies in the end."""
        a, b = node.args[0], node.args[-1]
        if node.op == "where":
            holds = self.of(a)
            if holds.value is None:
                raise NoLimit
            return node.args[1] if holds.value else b
        if node.op == "abs":
            return a * self._eventual_sign(a)
        return a if (self._eventual_sign(a - b) > 0) == (node.op == "max") else b

    def _eventual_sign(self, node: Expr) -> int:
        if sign := self._sign(node) or self._sign(self.of(node)) or self._sign(self._leading(node)[0]):
            return sign
        raise NoLimit

    def _limit(self, node: Expr) -> Expr:
        """INF, NEG_INF, or a finite expression that is free of the unknown."""
        self._step()
        if self.unknown not in node.leaves:
            return node
        if node is self.unknown:
            return INF
        if node.operator.compares:
            return number(self._eventual_sign(node.args[1] - node.args[0]) > 0 and node.op != "equal")
        if node.op == "where":
            return self.of(self._chosen(node))
        limits = [self.of(arg) for arg in node.args]
        found = self._from_operands(node, limits)
        if found is not NAN:
            return found
        coefficient, exponent = self._leading(node)
        size = self._growth(exponent)
        return self._signed_infinity(coefficient) if size is INF else self._settled(coefficient * exp(size))

    def _from_operands(self, node: Expr, limits: list[Expr]) -> Expr:
        """NAN for an indeterminate form."""
        a, b, numbers = limits[0], limits[-1], all(each.value is not None for each in limits)
        match node.op:
            case "power" if (node.args[1].value is None or node.args[1].value % 1) and not (
                self._sign(a) > 0 and INF not in (a, b, -b)
            ):
                return self.of(Expr("exp", Expr("mul", node.args[1], Expr("log", node.args[0]))))
            case "power" if a is ZERO and b.data < 0:
                return self._signed_infinity(node)
            case "power" if not _is_infinite(a) and (b.value or 0) < 0 and not self._sign(a):
                raise NoLimit
            case "div" if not self._sign(b):
                is_pole = b is ZERO and self._sign(a) and self._sign(node.args[1])
                return number(math.inf * self._sign(a) * self._sign(node.args[1])) if is_pole else NAN
            case "mul" | "div" if _is_infinite(a) or _is_infinite(b):
                if node.op == "div" and _is_infinite(b):
                    return NAN if _is_infinite(a) else ZERO
                return number(math.inf * self._sign(a) * self._sign(b))
            case "add" | "sub" | "min" | "max" if not numbers and (_is_infinite(a) or _is_infinite(b)):
                stand_ins = [each if _is_infinite(each) else ONE for each in limits]
                found = rebuild(node, stand_ins)
                return limits[stand_ins.index(ONE)] if found is ONE else found
        domain = node.operator.domain
        if not domain or (not numbers and len(limits) == 1 and not self.range_of(a).within(domain[0])):
            raise NoLimit
        found = rebuild(node, limits)
        return found if found.value is not None else self._settled(found)

    def _settled(self, limit: Expr) -> Expr:
        found = self.range_of(limit := simplified(limit))
        return number(found.low) if found.low == found.high else limit

    def _growth(self, exponent: Expr) -> Expr:
        """The limit of an exponent."""
        exponent = simplified(exponent)
        if (terms := slopes(exponent, self._scales)) is None:
            return self.of(exponent)
        for scale in self._scales:
            if (slope := simplified(terms.get(scale, ZERO))) is not ZERO and self.range_of(slope) != Interval.point(0):
                return self._signed_infinity(slope)
        return terms.get(ONE, ZERO)

    def _leading_term(self, node: Expr) -> tuple[Expr, Expr]:
        """c and g."""
        self._step()
        args = node.args
        if self.unknown not in node.leaves:
            return node, ZERO
        if node in self._scales:
            return ONE, log(node)
        match node.op:
            case "where" | "min" | "max" | "abs":
                return self._leading(self._chosen(node))
            case "exp":
                return ONE, args[0]
            case "neg":
                coefficient, exponent = self._leading(args[0])
                return -coefficient, exponent
            case "mul" | "div":
                (c, g), (d, h) = map(self._leading, args)
                if node.op == "div" and not self._sign(d):
                    raise NoLimit
                return (c * d, g + h) if node.op == "mul" else (c / d, g - h)
            case "power" if self.unknown in args[1].leaves:
                return ONE, args[1] * log(args[0])
            case "power":
                coefficient, exponent = self._leading(args[0])
                if not self._sign(coefficient):
                    raise NoLimit
                return simplified(coefficient ** args[1]), exponent * args[1]
            case "add" | "sub":
                (c, g), (d, h) = self._leading(args[0]), self._leading(args[1] if node.op == "add" else -args[1])
                gap = self._growth(g - h)
                return (c, g) if gap is INF else (d, h) if gap is NEG_INF else (simplified(c * exp(gap) + d), h)
            case "log" | "log1p" if _is_infinite(self.of(node)):
                coefficient, exponent = self._leading(args[0] + (node.op == "log1p"))
                if self.range_of(coefficient).within(POSITIVE):
                    return self._leading(exponent)
            case _ if len(args) == 1:
                limit = self._from_operands(node, [self.of(args[0])])
                if limit is not NAN and not _is_infinite(limit):
                    return limit, ZERO
        raise NoLimit
