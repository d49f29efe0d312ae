"""The sign of an expression in which a quantity occurs more than once, which interval arithmetic cannot see.

A sign is the interval that holds all the values of that sign. Divisors are taken not to be zero, as each is checked.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cached_property, reduce

from ddplang.analysis import polynomials as poly
from ddplang.analysis.polynomials import Polynomial, TooHard
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.ratios import Ratio, Ratios, as_written, constant, is_arithmetic, lone
from ddplang.symbolic.expr import Expr, log, substitute, walk
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, REAL, Interval, raised

NOUGHT = Interval.closed(0.0, 0.0)

# In steps of a few microseconds. They are counted, not timed, so that a verdict is the same on every machine.
_STEPS_FOR_A_SIGN = 4_000
_STEPS_IN_ALL = 120_000


def sign_of(interval: Interval) -> Interval:
    zero = interval.has(0)
    low, high = -math.inf if interval.low < 0 else 0.0, math.inf if interval.high > 0 else 0.0
    return Interval(low, high, not low and (zero or not high), not high and (zero or not low))


class Effort:
    """What is left to spend on proofs, and on the one at hand."""

    def __init__(self) -> None:
        self.left, self._floor, self.busy = _STEPS_IN_ALL, 0, False

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < self._floor:
            raise TooHard

    @contextmanager
    def attempt(self, steps: int = _STEPS_FOR_A_SIGN) -> Iterator[None]:
        """Gives up quietly."""
        before = self._floor, self.busy
        self._floor, self.busy = max(self._floor, self.left - steps), True
        try:
            with suppress(TooHard):
                yield
        finally:
            self._floor, self.busy = before


class SharpRanges(Ranges):
    """Also proves on which side of 0 and of 1 each sum and product lies. It is slower, so it is the second resort."""

    def __init__(self, plain: Ranges, effort: Effort) -> None:
        super().__init__(plain.evaluator, plain.assumed, plain.by_type, plain.hopeful)
        self.effort = effort

    @cached_property
    def signs(self) -> Signs:
        return Signs(self)

    def with_assumed(self, more: Mapping[Expr, Interval]) -> SharpRanges:
        narrowed = super().with_assumed(more)
        vars(narrowed).pop("signs", None)
        return narrowed

    def _derived(self, node: Expr) -> Interval:
        interval = super()._derived(node)
        if self.effort.busy or not is_arithmetic(node) or sum(bool(arg.leaves) for arg in node.args) < 2:
            return interval
        for mark in (0, 1):
            if interval.has(mark) and interval.low < interval.high:
                interval &= self.side(node, mark)
        return interval

    def side(self, node: Expr, mark: float) -> Interval:
        """The part of the line, to one side of the mark, in which the node is proved to lie."""
        with self.effort.attempt():
            return self._by_cases(node - mark) + Interval.point(mark)
        return Interval.closed(-math.inf, math.inf)

    def is_never_zero(self, node: Expr) -> bool:
        with self.effort.attempt():
            return self._never_zero_by_cases(node)
        return False

    def _never_zero_by_cases(self, node: Expr) -> bool:
        if self.misses_zero(node) or not self.signs.of(self.signs.ratios.of(node)).has(0):
            return True
        sides = self._sides(node)
        return bool(sides) and all(ranges._never_zero_by_cases(branch) for ranges, branch in sides)

    def _by_cases(self, node: Expr) -> Interval:
        sign, found = self.signs.of(self.signs.ratios.of(node)), list[Interval]()
        for ranges, branch in () if _is_settled(sign) else self._sides(node):
            found.append(ranges._by_cases(branch))
            if found[-1] == REAL:
                break
        return sign & reduce(Interval.__or__, found or [REAL])

    def _sides(self, node: Expr) -> list[tuple[SharpRanges, Expr]]:
        if self.exhausted or not (cases := _cases(node)):
            return []
        self.effort.spend(100)
        condition, then, otherwise = cases
        pairs = (True, then), (False, otherwise)
        return [(self.assuming(condition, holds), side) for holds, side in pairs if self.can_be(condition, holds)]


def _is_settled(sign: Interval) -> bool:
    return sign in (POSITIVE, -POSITIVE, NOUGHT)


def _cases(root: Expr) -> tuple[Expr, Expr, Expr] | None:
    """A condition, and the simpler expressions that this one is where it holds and where it does not."""
    for node in walk(root, stop=lambda node: not is_arithmetic(node)):
        match node.op, node.args:
            case "where", (condition, then, otherwise):
                pass
            case "min" | "max", (then, otherwise):
                condition = then < otherwise if node.op == "min" else otherwise < then
            case "abs", (then,):
                condition, otherwise = then > 0, -then
            case _:
                continue
        return condition, substitute(root, {node: then}), substitute(root, {node: otherwise})
    return None


class Signs:
    def __init__(self, ranges: SharpRanges) -> None:
        self.ranges, self.ratios = ranges, Ratios(ranges, ranges.effort.spend)
        self._found: dict[Polynomial, Interval] = {}
        self._facts: dict[Polynomial, Interval] | None = None

    def of(self, ratio: Ratio) -> Interval:
        if self._facts is None:
            self._note_assumptions()
        ratio = self.ratios.refactored(ratio)
        factors, sign = sorted(ratio.factors), POSITIVE if ratio.scale > 0 else -POSITIVE if ratio.scale else NOUGHT
        for factor, power in factors:
            # Factors of either sign may come in pairs, which is seen once they are in their simplest forms.
            alike = None if _is_settled(self._of_factor(factor)) else self._alike(factor)
            if alike and alike.scale and (found := self.of(ratio * lone(factor, -power) * alike**power)) != REAL:
                return found
        for factor, power in factors:
            own = self._of_factor(factor)
            own = own if power % 2 else abs(own)
            if own.has(0) and own not in (REAL, NOUGHT) and (power < 0 or self._never_zero(factor)):
                own &= POSITIVE if own.high else -POSITIVE
            sign = sign_of(sign * own)
        return sign

    def _note_assumptions(self) -> None:
        self._facts = {}
        for node, interval in self.ranges.assumed.items():
            if is_arithmetic(node) and sign_of(interval) != REAL:
                ratio = self.ratios.of(node)
                for factor, power in sorted(ratio.factors):
                    others = self.of(ratio * lone(factor, -power))
                    if power == 1 and others in (POSITIVE, -POSITIVE):
                        self._facts[factor] = sign_of(interval * others)
        self._found.clear()

    def _never_zero(self, factor: Polynomial) -> bool:
        return self.ranges.misses_zero(self.ratios.expression(factor))

    def _of_polynomial(self, polynomial: Polynomial) -> Interval:
        return self.of(self.ratios.factored(polynomial))

    def _of_factor(self, factor: Polynomial) -> Interval:
        if factor not in self._found:
            sign = (self._facts or {}).get(factor, REAL)
            for proved in self._proofs(factor):
                sign &= proved
                if _is_settled(sign):
                    break
            self._found[factor] = sign
        return self._found[factor]

    def _proofs(self, factor: Polynomial) -> Iterator[Interval]:
        unknowns = self.ratios.unknowns
        # What the data settle is left for last, when it can be worked out row by row.
        order = sorted(poly.unknowns(factor), key=lambda k: (unknowns[k].node.known, -k))
        if len(factor) == 1:
            yield sign_of(unknowns[order[0]].range)
            return
        if unknowns[order[0]].node.known:
            yield sign_of(self.ranges(self.ratios.expression(factor)))
        yield self._over_range(*self._along(order[0], factor))
        for unknown in order:
            coefficients, _ = self._along(unknown, factor)
            if len(coefficients) == 3:
                yield self._as_quadratic(*coefficients)
            if (node := unknowns[unknown].node).op == "power" and node.args[1].value == 0.5:
                yield self._with_root(unknown, factor)

    def _along(self, index: int, polynomial: Polynomial) -> tuple[list[Polynomial], Interval]:
        """The coefficients in the highest power of an unknown that all its powers are powers of, and its range."""
        unknown, parts = self.ratios.unknowns[index], poly.in_powers_of(index, polynomial)
        stride = math.gcd(*parts)
        interval = raised(unknown.range, Interval.point(stride / unknown.degree))
        return [parts.get(degree, ()) for degree in range(0, max(parts) + 1, stride)], interval

    def _over_range(self, coefficients: list[Polynomial], interval: Interval) -> Interval:
        """Writes a polynomial in x as a sum of terms c (x - low)^k (high - x)^(n - k), whose signs are those of c."""
        (low, has_low), (high, has_high) = _simple(*interval.ends[0], -1), _simple(*interval.ends[1], 1)
        if low is None:
            mirrored = [poly.combined([((-1) ** k, each)]) for k, each in enumerate(coefficients)]
            if high is not None:
                return self._over_range(mirrored, -interval)
            if len(coefficients) % 2 == 0:
                return REAL
            return self._over_range(coefficients, NON_NEGATIVE) | self._over_range(mirrored, POSITIVE)
        self.ranges.effort.spend(len(coefficients) * sum(map(len, coefficients)) // 4)
        terms = [poly.combined(zip(row, coefficients, strict=True)) for row in _weights(len(coefficients), low, high)]
        signs, inside = [], NOUGHT
        for term in terms:
            signs.append(self._of_polynomial(term))
            if (inside := sign_of(inside + signs[-1])) == REAL:
                return REAL
        if not _is_settled(inside):  # no two terms differ in sign, so the whole is 0 only where all of them are
            inside &= self._of_polynomial(poly.combined((1, term) for term in terms))
        return reduce(Interval.__or__, [signs[0]] * has_low + [signs[-1]] * has_high, inside)

    def _as_quadratic(self, c: Polynomial, b: Polynomial, a: Polynomial) -> Interval:
        """With no two roots, it keeps the sign of its outer coefficients."""
        outer = self._of_polynomial(a) | self._of_polynomial(c)
        if outer == REAL:
            return REAL
        gap = self._of_polynomial(poly.combined([(4, poly.product(a, c)), (-1, poly.product(b, b))]))
        return REAL if gap.low < 0 else outer | NOUGHT if gap.has(0) else outer

    def _with_root(self, index: int, factor: Polynomial) -> Interval:
        """a + b sqrt(r) has the sign of whichever term has the larger square."""
        ratios, parts = self.ratios, [constant(0), constant(0)]
        root = ratios.unknowns[index].node
        square = ratios.of(root.args[0])
        for degree, coefficient in poly.in_powers_of(index, factor).items():
            if degree % 2:
                return REAL
            parts[degree // 2 % 2] = ratios.sum(
                parts[degree // 2 % 2], ratios.factored(coefficient) * square ** (degree // 4)
            )
        a, b = self.of(parts[0]), sign_of(self.of(parts[1]) * sign_of(self.ranges(root)))
        if (both := sign_of(a + b)) != REAL:
            return both
        gap = self.of(ratios.sum(parts[0] ** 2, -(parts[1] ** 2) * square))
        larger = a if gap.low >= 0 else b if gap.high <= 0 else REAL
        return larger | NOUGHT if gap.has(0) else larger

    def _alike(self, factor: Polynomial) -> Ratio | None:
        """What has the same sign as a difference f(a) - f(b) for a rising f, which is a - b."""
        if len(factor) != 2 or factor[0][1] != -factor[1][1]:
            return None
        unknowns = self.ratios.unknowns
        left, right = ([(unknowns[k], Fraction(n, unknowns[k].degree)) for k, n in poly.degrees(t)] for t, _ in factor)
        match left, right:
            case [(one, 1)], [(other, 1)] if one.node.op == other.node.op:
                a, b = one.node, other.node
                if a.args[1:] == b.args[1:] and self._rises(a) and self._rises(b):
                    return self.ratios.of(a.args[0] - b.args[0])
        logs = [(self._log(each.node), times * side) for side, term in ((1, left), (-1, right)) for each, times in term]
        if any(logarithm is None for logarithm, _ in logs):
            return None
        terms = (self.ratios.of(logarithm) * Ratio(times) for logarithm, times in logs if logarithm)
        return reduce(self.ratios.sum, terms)

    def _rises(self, node: Expr) -> bool:
        """Strictly, in its first operand."""
        if node.op == "power":
            return self.ranges(node.args[0]).low >= 0 and self.ranges(node.args[1]).within(POSITIVE)
        return node.operator.nowhere_flat and node.operator.direction == (1,)

    def _log(self, node: Expr) -> Expr | None:
        """Where it is simpler than the node."""
        if node.op == "power" and self.ranges(node.args[0]).within(POSITIVE):
            return node.args[1] * log(node.args[0])
        return node.args[0] if node.op == "exp" else None


def _simple(end: float, reached: bool, outwards: int) -> tuple[Fraction | None, bool]:
    """The end of a range as a fraction of few digits, which may lie a little beyond it."""
    if abs(end) > 1e30:
        return None if end * outwards > 0 else Fraction(0), False
    if (exact := as_written(end)).denominator <= 1_000_000:
        return exact, reached
    return Fraction(math.ceil(exact * outwards * 2**30) * outwards, 2**30), False


def _weights(count: int, low: Fraction, high: Fraction | None) -> Sequence[Sequence[int]]:
    """Puts x = (low + high t) / (1 + t), or low + t, and gives the part of each power of x in each power of t."""
    scale = low.denominator * (high.denominator if high else 1)
    top = int(low * scale), scale if high is None else int(high * scale)
    bottom = scale, 0 if high is None else scale
    columns = []
    for power in range(count):
        column = [1]
        for a, b in [top] * power + [bottom] * (count - 1 - power):
            column = [a * x + b * y for x, y in zip([*column, 0], [0, *column], strict=True)]
        columns.append(column)
    return list(zip(*columns, strict=True))
