"""Proves that the formula of a user's family is a distribution, and finds which way each argument moves it.

The formula must be defined and continuous between its bounds, its derivative must keep one sign, and it must tend to
0 and 1 at them. Each argument is first taken to be anywhere in its range, whatever the others are. Only if that
fails are the arguments put in as they are written, which finds that a `low` is below its `low + width`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ddplang.analysis.limits import Limits, NoLimit
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.signs import Effort, SharpRanges
from ddplang.analysis.tight import tight
from ddplang.families.own import VALUE, Condition, Formula, OwnFamily
from ddplang.symbolic.algebra import factored, polynomial, simplified, slopes
from ddplang.symbolic.derivatives import derivative
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, number, rebuild, substitute, walk, where
from ddplang.symbolic.interval import POSITIVE, REAL, Interval
from ddplang.symbolic.operators import Direction, sign, times

_MOST_CASES = 64
_WITHIN_ROUNDING = Interval.closed(-1e-12, 1e-12)
_DISTANCE = Expr("argument", data="distance from a bound")


def argument_ranges(law: OwnFamily, ranges: Ranges) -> dict[Expr, Interval]:
    """A column may be anything that its type allows, as the family must be valid for new rows too."""
    by_type = Ranges(ranges.evaluator, ranges.assumed, by_type=True, hopeful=True)
    return {leaf: replace(tight(value, by_type), whole=False) for leaf, value in law.placeholders.items()}


def fault_of(law: OwnFamily, ranges: Ranges) -> str | None:
    """What could not be proved, if anything."""
    apart = _Proof(law.formula, Ranges(ranges.evaluator, argument_ranges(law, ranges)))
    if (fault := apart.fault()) is None:
        return None
    as_written = Ranges(ranges.evaluator, ranges.assumed, by_type=True, hopeful=True)
    return fault if _Proof(law.formula, as_written, law.placeholders).fault() else None


def shifts(law: OwnFamily, ranges: Ranges, truncated: bool) -> list[Direction]:
    """The direction in which each argument moves a draw. Truncation keeps it if the likelihood ratio is monotone."""
    proof = _Proof(law.formula, Ranges(ranges.evaluator, argument_ranges(law, ranges)))
    is_valid = proof.fault() is None
    return [proof.shift(leaf, truncated) if is_valid else None for leaf in law.placeholders]


def _comparisons(*roots: Expr) -> list[Expr]:
    return [node for node in walk(*roots) if node.operator.compares]


def _in_common_terms(root: Expr) -> Expr:
    """So that a formula and its derivative share their parts: b^(p - 1) is b^p / b, and `abs` is an `if`."""
    done: dict[Expr, Expr] = {}
    for written in walk(root):
        done[written] = node = rebuild(written, [done[arg] for arg in written.args])
        if node.op == "abs":
            done[written] = where(node.args[0] < 0, -node.args[0], node.args[0])
        elif node.op == "power":
            base, exponent = node.args
            whole = math.floor(polynomial(exponent).get(frozenset(), 0))
            done[written] = base ** factored(exponent - whole) * base**whole
    return done[root]


class _Proof:
    """`written` holds the arguments that are put in whenever a range is asked for."""

    def __init__(self, formula: Formula, ranges: Ranges, written: Mapping[Expr, Expr] | None = None) -> None:
        self.formula, self.ranges, self.written, self.effort = formula, ranges, written or {}, Effort()
        self.kind = "cdf" if formula.rises else "survival"

    # Ranges

    def _range(self, node: Expr, ranges: Ranges, *marks: float) -> Interval:
        """Sharpened until it lies to one side of each mark, if it can be."""
        found = ranges(substitute(node, self.written))
        for rewritten in (_in_common_terms, simplified):
            if undecided := [mark for mark in marks if found.has(mark) and found.low < found.high]:
                form = substitute(rewritten(node), self.written)
                found &= tight(form, ranges)
                for mark in undecided:
                    found &= SharpRanges(ranges, self.effort).side(form, mark)
        return found

    def _assuming(self, condition: Expr, holds: bool, ranges: Ranges) -> Ranges | None:
        """None if it cannot be so."""
        written = substitute(condition, self.written)
        if condition.operator.compares:
            gap = self._range(condition.args[1] - condition.args[0], ranges, 0)
            if not condition.operator.range_given([Interval.point(0), gap]).has(holds):
                return None
        return ranges.assuming(written, holds) if ranges.can_be(written, holds) else None

    def _cases(self, nodes: Sequence[Expr], ranges: Ranges) -> list[tuple[Sequence[Expr], Ranges]]:
        """The nodes under each outcome of their comparisons of arguments. Too many are left as they are."""
        cases: list[tuple[Sequence[Expr], Ranges]] = []
        pending = [(nodes, ranges)]
        while pending:
            nodes, ranges = pending.pop()
            test = next((each for each in _comparisons(*nodes) if VALUE not in each.leaves), None)
            if test is None or len(cases) + len(pending) > _MOST_CASES:
                cases.append((nodes, ranges))
                continue
            for holds in (True, False):
                if narrowed := self._assuming(test, holds, ranges):
                    pending.append(([substitute(node, {test: number(holds)}) for node in nodes], narrowed))
        return cases

    def _inside(self, node: Expr, low: Expr, high: Expr, ranges: Ranges) -> tuple[Expr, Ranges]:
        """With the value written by its distance from a bound, as the bounds may move with the arguments."""
        if low is NEG_INF:
            value, span = (_DISTANCE, REAL) if high is INF else (high - _DISTANCE, POSITIVE)
        else:
            value, span = (
                (low + _DISTANCE, POSITIVE) if high is INF else (low + (high - low) * _DISTANCE, Interval(0, 1))
            )
        return substitute(node, {VALUE: value}), ranges.with_assumed({_DISTANCE: span})

    def _sign_inside(self, node: Expr, low: Expr, high: Expr, ranges: Ranges) -> Direction:
        found = self._range(*self._inside(node, low, high, ranges), 0)
        return 0 if found.low == found.high == 0 else sign(found)

    # The conditions

    def fault(self) -> str | None:
        formula = self.formula
        for (probability, low, high), ranges in self._cases([formula.probability, *formula.bounds], self.ranges):
            if fault := next(self._faults(probability, low, high, ranges), None):
                return fault
        return None

    def _faults(self, probability: Expr, low: Expr, high: Expr, ranges: Ranges) -> Iterator[str]:
        for condition in self.formula.conditions:
            if not self._is_met(condition, low, high, ranges):
                yield f"{condition.what} is {condition.domain or 'never zero'}"
        ends = [end for end, infinite in ((low, NEG_INF), (high, INF)) if end is not infinite]
        if not all(self._range(end, ranges).within(REAL) for end in ends) or (
            len(ends) == 2 and not self._range(high - low, ranges, 0).within(POSITIVE)
        ):
            yield "its lower bound is below its upper one"
        if not self._is_continuous(probability, ranges):
            yield f"its {self.kind} has no jumps"
        rises = self.formula.rises
        if self._sign_inside(derivative(probability, VALUE), low, high, ranges) not in (0, 1 if rises else -1):
            yield f"its {self.kind} never {'falls' if rises else 'rises'}"
        for end, other, side, limit in ((low, high, -1, not rises), (high, low, 1, rises)):
            if not self._tends_to(limit, probability, end, other, side, ranges):
                yield f"its {self.kind} tends to {limit:d} at the {'lower' if side < 0 else 'upper'} end"

    def _is_met(self, condition: Condition, low: Expr, high: Expr, ranges: Ranges) -> bool:
        guard, _ = self._inside(condition.guard, low, high, ranges)
        subject, inside = self._inside(condition.subject, low, high, ranges)
        if not (guarded := self._assuming(guard, True, inside)):
            return True
        if (domain := condition.domain) is None:
            return not self._range(subject, guarded, 0).has(0)
        return self._range(subject, guarded, *(end for end, _ in domain.ends if math.isfinite(end))).within(domain)

    def _is_zero(self, node: Expr, ranges: Ranges) -> bool:
        cases = self._cases([node], ranges)
        return all(self._range(simplified(each), narrowed, 0).within(_WITHIN_ROUNDING) for [each], narrowed in cases)

    def _is_continuous(self, probability: Expr, ranges: Ranges) -> bool:
        """The two sides of each comparison with the value must meet where it switches."""
        if any(node.op == "floor" and VALUE in node.leaves for node in walk(probability)):
            return False
        for test in (each for each in _comparisons(probability) if VALUE in each.leaves):
            line = slopes(test.args[0] - test.args[1], [VALUE])
            if not line or VALUE not in line or self._range(line[VALUE], ranges, 0).has(0):
                return False
            jump = substitute(probability, {test: ONE}) - substitute(probability, {test: ZERO})
            if not self._is_zero(substitute(jump, {VALUE: -line.get(ONE, ZERO) / line[VALUE]}), ranges):
                return False
        return True

    def _tends_to(self, limit: int, probability: Expr, end: Expr, other: Expr, side: int, ranges: Ranges) -> bool:
        """The value nears the end, staying within the bounds, as the distance grows from 1."""
        if other in (INF, NEG_INF):
            value = side * _DISTANCE if end in (INF, NEG_INF) else end - side / _DISTANCE
        else:
            value = other + side * _DISTANCE if end in (INF, NEG_INF) else end + (other - end) / _DISTANCE
        far = ranges.with_assumed({_DISTANCE: Interval(1.0)})
        try:
            found = Limits(_DISTANCE, lambda node: self._range(node, far, 0)).of(
                substitute(probability, {VALUE: value})
            )
        except (NoLimit, RecursionError):
            return False
        return self._is_zero(found - limit, ranges)

    # Shifts

    def shift(self, argument: Expr, truncated: bool) -> Direction:
        formula, found = self.formula, set()
        nodes = [formula.probability, *formula.bounds]
        for node in walk(*nodes):
            if argument in node.leaves and VALUE not in node.leaves and self._can_jump(node):
                return None
        for (probability, low, high), ranges in self._cases(nodes, self.ranges):
            if not truncated:
                slope = derivative(probability, argument)
                found.add(times(self._sign_inside(slope, low, high, ranges), -1 if formula.rises else 1))
            elif any(argument in end.leaves for end in (low, high)) or _has_kinks(probability):
                return None
            else:
                density = derivative(probability, VALUE)
                score = simplified(_in_common_terms(derivative(density, VALUE) / density))
                found.add(self._sign_inside(derivative(score, argument), low, high, ranges))
        moving = found - {0}
        return moving.pop() if len(moving) == 1 else None if moving else 0

    def _can_jump(self, node: Expr) -> bool:
        if node.operator.compares:
            return all(self._assuming(node, holds, self.ranges) for holds in (True, False))
        return node.op == "floor"


def _has_kinks(probability: Expr) -> bool:
    moving = (node for node in walk(probability) if VALUE in node.leaves)
    return any(node.op in ("abs", "min", "max") or node.operator.compares for node in moving)
