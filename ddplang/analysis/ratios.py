"""Expressions as exact ratios of polynomials, kept in factors so that common ones cancel.

What is not arithmetic is an unknown that may lie anywhere in its range. One that cannot be negative is kept as the
square of its root, so that `sqrt(a * b)` is a product.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from ddplang.analysis import polynomials as poly
from ddplang.analysis.polynomials import UNIT, Polynomial, TooHard
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.families.multivariate import shares_beside
from ddplang.ir.splines import spline_coefficients
from ddplang.symbolic.expr import Expr, exp, number, total, walk
from ddplang.symbolic.interval import OPEN_UNIT, POSITIVE, REAL, Interval

_MAX_DEGREE = 200


@dataclass(frozen=True)
class Ratio:
    """A number times whole powers of polynomials."""

    scale: Fraction
    factors: frozenset[tuple[Polynomial, int]] = frozenset()

    def __mul__(self, other: Ratio) -> Ratio:
        powers = dict(self.factors)
        for factor, power in other.factors:
            powers[factor] = powers.get(factor, 0) + power
        scale = self.scale * other.scale
        return Ratio(scale, frozenset(pair for pair in powers.items() if pair[1] and scale))

    def __pow__(self, degree: int) -> Ratio:
        if (degree < 0 and not self.scale) or any(abs(power * degree) > _MAX_DEGREE for _, power in self.factors):
            raise TooHard
        return Ratio(self.scale**degree, frozenset((each, power * degree) for each, power in self.factors if degree))

    def __neg__(self) -> Ratio:
        return Ratio(-self.scale, self.factors)

    @property
    def unknowns(self) -> set[int]:
        return {unknown for factor, _ in self.factors for unknown in poly.unknowns(factor)}


def as_written(value: float) -> Fraction:
    """0.1 is a tenth, and -1 / 11 an eleventh."""
    simple = Fraction(value).limit_denominator(1_000_000)
    return simple if float(simple) == value else Fraction(value)


def constant(value: float) -> Ratio:
    return Ratio(as_written(value))


def lone(factor: Polynomial, power: int = 1) -> Ratio:
    return Ratio(Fraction(1), frozenset({(factor, power)}))


@dataclass(frozen=True)
class Unknown:
    node: Expr
    range: Interval

    @property
    def degree(self) -> int:
        """At which it stands for its node."""
        return 2 if self.range.low >= 0 else 1


def is_arithmetic(node: Expr) -> bool:
    if node.op == "power":
        return abs(exponent := node.args[1].value or math.inf) < 50 and not exponent % 1
    return node.op in ("add", "sub", "neg", "mul", "div") and not spline_coefficients(node)


class Ratios:
    """Converts and adds. Unknowns are numbered from the inside of an expression out."""

    def __init__(self, ranges: Ranges, spend: Callable[[int], None]) -> None:
        self.ranges, self.spend = ranges, spend
        self.unknowns: list[Unknown] = []
        self._named: dict[Hashable, Ratio] = {}
        self._of: dict[Expr, Ratio] = {}
        self._sums: dict[tuple[Ratio, Ratio], Ratio] = {}
        self._divisors: dict[Polynomial, int] = {}

    def of(self, root: Expr) -> Ratio:
        for node in walk(root, stop=lambda node: node in self._of or not is_arithmetic(node)):
            if node not in self._of:
                self._of[node] = self._arithmetic(node) if is_arithmetic(node) else self._opaque(node)
        return self._of[root]

    def _arithmetic(self, node: Expr) -> Ratio:
        left, right = self._of[node.args[0]], self._of[node.args[-1]]
        match node.op:
            case "add" | "sub":
                return self.sum(left, right if node.op == "add" else -right)
            case "mul" | "div":
                return left * (right if node.op == "mul" else right**-1)
        return -left if node.op == "neg" else left ** int(node.args[1].data)

    def _opaque(self, node: Expr) -> Ratio:
        interval = self.ranges(node)
        if any(math.isinf(end) and reached for end, reached in interval.ends):
            raise TooHard
        if interval.low == interval.high:
            return constant(interval.low) if math.isfinite(interval.low) else self._unknown(node, REAL)
        if node in self.ranges.assumed:  # the forms below would forget what is assumed
            return self._unknown(node, interval)
        return self._tied(node) or self._as_power(node) or self._unknown(node, interval)

    def _unknown(self, node: Expr, interval: Interval, name: Hashable = None) -> Ratio:
        if (name := name or node) not in self._named:
            index, unknown = len(self.unknowns), Unknown(node, interval)
            self.unknowns.append(unknown)
            self._named[name] = lone(((poly.monomial(index), 1),), unknown.degree)
            # A factor that vanishes at an end of the range is the likeliest to matter.
            for end in {interval.low, interval.high} & {-1, 1}:
                self._add_divisor(((poly.monomial(index, unknown.degree), 1), (0, -int(end))))
        return self._named[name]

    def _slack(self, of: Expr, interval: Interval) -> Ratio:
        return self._unknown(Expr("slack", of), interval)

    def _tied(self, node: Expr) -> Ratio | None:
        """A draw in terms of the others that bound it, or that it sums to 1 with."""
        if node.op == "exp" and (shares := shares_beside(node)):
            parts = [self._slack(share, POSITIVE) for share in shares]
            return self._slack(node, POSITIVE) * reduce(self.sum, parts) ** -1
        if not (law := law_of(node)) or law.discrete or not any(bound.leaves for bound in law.bounds):
            return None
        low, high = (self._binding(bound) for bound in law.bounds)
        if low and high:
            return self.sum(low, self.sum(high, -low) * self._slack(node, OPEN_UNIT))
        if low or high:
            slack = self._slack(node, POSITIVE)
            return self.sum(low, slack) if low else high and self.sum(high, -slack)
        return None

    def _binding(self, bound: Expr) -> Ratio | None:
        for one, other in (bound.args, bound.args[::-1]) if bound.op in ("min", "max") else ():
            if self.ranges(one - other if bound.op == "max" else other - one).low >= 0:
                return self._binding(one)
        return self.of(bound) if self.ranges(bound).within(REAL) else None

    def _as_power(self, node: Expr) -> Ratio | None:
        """`exp(2 * x)` is a power of `exp(x)`, and `sqrt(a * b)` a product of powers."""
        if node.op == "exp" and not law_of(node):
            argument = self.of(node.args[0])
            times = abs(argument.scale)
            if times and times < 50 and (2 * times).denominator == 1:
                base = exp(node.args[0] / float(times))
                name = ("exp", argument.factors, argument.scale > 0)
                return self._raised(self._unknown(base, self.ranges(base), name), times)
        if node.op == "power" and (exponent := node.args[1].value) and abs(exponent) < 50 and exponent % 1 == 0.5:
            return self._raised(self.of(node.args[0]), Fraction(exponent))
        return None

    def _raised(self, base: Ratio, exponent: Fraction) -> Ratio | None:
        if exponent.denominator == 1:
            return base ** int(exponent)
        root = Fraction(math.isqrt(abs(base.scale.numerator)), math.isqrt(base.scale.denominator))
        rooted = all(len(factor) == 1 and not power % 2 for factor, power in base.factors)
        if root**2 != base.scale or not rooted or any(self.unknowns[k].degree == 1 for k in base.unknowns):
            return None
        return Ratio(root, frozenset((factor, power // 2) for factor, power in base.factors)) ** exponent.numerator

    def sum(self, left: Ratio, right: Ratio) -> Ratio:
        if not left.scale or not right.scale:
            return left if left.scale else right
        a, b = dict(left.factors), dict(right.factors)
        lowest = ((factor, min(a.get(factor, 0), b.get(factor, 0))) for factor in a | b)
        common = Ratio(left.scale, frozenset(pair for pair in lowest if pair[1]))
        inverse = common**-1
        rests = left * inverse, right * inverse
        self.spend(5)
        if rests not in self._sums:
            scale = rests[1].scale
            weighted = zip((scale.denominator, scale.numerator), map(self._expanded, rests), strict=True)
            self._sums[rests] = self.factored(poly.combined(weighted)) * Ratio(Fraction(1, scale.denominator))
        return common * self._sums[rests]

    def _expanded(self, ratio: Ratio) -> Polynomial:
        result = UNIT
        for factor, power in sorted(ratio.factors, key=lambda pair: (len(pair[0]), pair)):
            for each in [factor] * power if len(factor) > 1 else [((factor[0][0] * power, 1),)]:
                self.spend(len(result) * len(each) // 8)
                result = poly.product(result, each)
        return result

    def _add_divisor(self, factor: Polynomial) -> None:
        self._divisors[factor] = poly.fingerprint(factor) or 1

    def factored(self, polynomial: Polynomial) -> Ratio:
        """By the factors that have been met so far."""
        if not polynomial:
            return constant(0)
        self.spend(3 + len(polynomial) + len(self._divisors) // 100)
        content, shared, rest = poly.primitive(polynomial)
        if any(degree > 2 * _MAX_DEGREE for term, _ in rest for _, degree in poly.degrees(term)):
            raise TooHard
        powers: dict[Polynomial, int] = {((poly.monomial(k), 1),): degree for k, degree in poly.degrees(shared)}
        mark = poly.fingerprint(rest)
        for divisor, its_mark in self._divisors.items() if len(rest) > 1 else ():
            while not mark % its_mark and divisor != rest and (smaller := poly.quotient(rest, divisor)):
                rest, mark, powers[divisor] = smaller, mark // its_mark, powers.get(divisor, 0) + 1
        if rest != UNIT:
            powers[rest] = powers.get(rest, 0) + 1
            self._add_divisor(rest)
        return Ratio(Fraction(content), frozenset(powers.items()))

    def refactored(self, ratio: Ratio) -> Ratio:
        """A factor may have a divisor that was met after it."""
        parts = (self.factored(factor) ** power for factor, power in sorted(ratio.factors))
        return reduce(Ratio.__mul__, parts, Ratio(ratio.scale))

    def expression(self, polynomial: Polynomial) -> Expr:
        """Divided by its leading coefficient, so that `x - 0.07` is rounded as it was written."""

        def product(term: Iterable[tuple[int, int]], coefficient: int) -> Expr:
            powers = (self.unknowns[k].node ** (degree / self.unknowns[k].degree) for k, degree in term)
            return reduce(Expr.__mul__, powers, number(coefficient / polynomial[0][1]))

        if any(abs(coefficient) > 1e300 for _, coefficient in polynomial):
            raise TooHard
        return total(product(poly.degrees(term), coefficient) for term, coefficient in polynomial)
