"""An interval that holds every value an expression can take."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import reduce
from typing import Self

import numpy as np

from ddplang.analysis.atoms import Atoms
from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.families.base import Distribution
from ddplang.families.discrete import Bernoulli
from ddplang.families.matrices import LKJ, Covariance
from ddplang.families.modifiers import Spike
from ddplang.ir.graph import climb
from ddplang.ir.model import Variable
from ddplang.ir.splines import spline_coefficients
from ddplang.symbolic.arrays import is_on_diagonal, place_in
from ddplang.symbolic.expr import ONE, STICK_INDEX, Expr, summands, walk
from ddplang.symbolic.interval import (
    COUNT,
    FLAG,
    NON_NEGATIVE,
    OPEN_UNIT,
    POSITIVE,
    REAL,
    Interval,
    raised,
    reciprocal,
    without,
)
from ddplang.symbolic.loops import indices_in

COLUMN_RANGES = {"real": REAL, "positive": POSITIVE, "count": COUNT, "flag": FLAG, "group": COUNT, "mixed": REAL}
_OF_SUMMARY = {**dict.fromkeys(("sd", "var", "mad", "resolution"), POSITIVE), "knee": NON_NEGATIVE, "cov": REAL}

# Each `if` doubles the cases to look at. Past these, its branches are bounded without using its condition.
_MAX_ASSUMPTIONS = 16
_MAX_NARROWED_NODES = 15_000


def variable_read(node: Expr) -> Variable | None:
    """The variable whose stored number this node is."""
    leaf = node.args[0] if node.op == "item" else node
    return leaf.data if leaf.op == "variable" else None


def law_of(node: Expr) -> Distribution | None:
    """The scalar law of which this node is a draw."""
    for read in (node, *node.args[:1]):
        variable = variable_read(read)
        if variable and isinstance(variable.law, Distribution) and variable.from_stored(read) is node:
            return None if variable.domain and read.op == "variable" else variable.law
    return None


class Ranges:
    """With `by_type`, columns range over what their types allow even where the data are at hand.

    With `hopeful`, a summary of the data that is not yet known is taken to be small and positive if it can be.
    Proofs that rest on that are made again when the data arrive.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        assumed: Mapping[Expr, Interval] | None = None,
        by_type: bool = False,
        hopeful: bool = False,
    ) -> None:
        self.evaluator, self.by_type, self.hopeful = evaluator, by_type, hopeful
        self.assumed = dict(assumed or {})
        self._found: dict[Expr, Interval] = {}
        self.atoms = Atoms(self)
        self._depth = 0
        self._spent = [0]  # shared with every narrowing of these ranges
        self._sober = Ranges(evaluator, by_type=by_type) if hopeful else None

    @property
    def exhausted(self) -> bool:
        return self._depth >= _MAX_ASSUMPTIONS or self._spent[0] >= _MAX_NARROWED_NODES

    def with_assumed(self, more: Mapping[Expr, Interval]) -> Self:
        narrowed = copy(self)
        narrowed._found, narrowed.atoms, narrowed._depth = {}, Atoms(narrowed), self._depth + 1
        narrowed.assumed = self.assumed | {
            node: interval & self.assumed[node] if node in self.assumed else interval for node, interval in more.items()
        }
        return narrowed

    def assuming(self, condition: Expr, holds: bool = True) -> Self:
        return self if condition is ONE or self.exhausted else self.with_assumed(self._implied(condition, holds))

    def _implied(self, condition: Expr, truth: bool) -> dict[Expr, Interval]:
        implied: dict[Expr, Interval] = {}

        def narrow(node: Expr, interval: Interval) -> None:
            if node.op != "number":
                implied[node] = interval & implied.get(node, interval)

        pending, seen = [(condition, truth)], set()
        while pending:
            node, holds = fact = pending.pop()
            if fact in seen:
                continue
            seen.add(fact)
            narrow(node, Interval.point(holds))
            args = node.args
            if node.op == "sub" and args[0] is ONE:
                pending.append((args[1], not holds))
            elif node.op == ("mul" if holds else "max") and all(self(arg).within(FLAG) for arg in args):
                pending += [(arg, holds) for arg in args]
            elif node.op in ("less", "at_most"):
                small, large = args if holds else args[::-1]
                closed = (node.op == "at_most") == holds
                narrow(small, Interval(high=self(large).high, has_low=True, has_high=closed))
                narrow(large, Interval(self(small).low, has_low=closed, has_high=True))
                narrow(large - small, NON_NEGATIVE if closed else POSITIVE)
            elif node.op == "equal":
                for one, other in (args, args[::-1]):
                    narrow(one, self(other) if holds else without(self(one), self(other)))
        return implied

    def __call__(self, root: Expr) -> Interval:
        found = self._found
        for node in walk(root, stop=lambda node: node in found or (node.op == "where" and not self.exhausted)):
            if node not in found:
                self._spent[0] += self._depth > 0
                interval = self._observed(node) or self._derived(node)
                found[node] = interval & self.assumed[node] if node in self.assumed else interval
        return found[root]

    def _observed(self, node: Expr) -> Interval | None:
        by_row = bool(node.sources("column"))
        if node.op == "number":
            return Interval.point(node.data)
        if node.known and node.op != "array" and not (by_row and self.by_type):
            with suppress(NeedsData):
                values = np.atleast_1d(self.evaluator.evaluate(node))
                wanted = self._rows_assumed(indices_in(node)) if by_row else True
                values, wanted = np.broadcast_arrays(values, wanted)
                values = values[~np.isnan(values) & wanted]
                if values.size:
                    whole = bool(np.all(values == np.floor(values)))
                    seen = Interval.closed(float(values.min()), float(values.max()), whole)
                    # An assumption that involves a draw rules out no row, yet may narrow this.
                    return seen & self._derived(node) if by_row and self.assumed else seen
            if self._sober and not by_row:
                possible = self._sober(node)
                hoped = possible & OPEN_UNIT
                return hoped if hoped.low < hoped.high and not possible.whole else possible
        return None

    def _rows_assumed(self, indices: set[Expr]) -> np.ndarray:
        """The rows in which all that is assumed of the data holds."""
        rows = np.ones((), bool)
        for node, interval in self.assumed.items():
            if node.known and node.sources("column"):
                with suppress(NeedsData):
                    holds = interval.holds(self.evaluator.evaluate(node))
                    # Of a vector along another index, the assumption may be about any entry.
                    rows = rows & (holds if indices_in(node) <= indices else np.atleast_2d(holds).any(axis=0))
        return rows

    def support(self, law: Distribution) -> Interval:
        if isinstance(law, Spike):
            return self(law.at) | self.support(law.slab)
        if isinstance(law, Bernoulli) and (chance := self(law.p)).low == chance.high and chance.whole:
            return chance
        low, high = (self(bound) for bound in law.bounds)
        ends = [law.discrete and math.isfinite(end) for end in (low.low, high.high)]
        return Interval(low.low, high.high, ends[0], ends[1], law.discrete)

    def _variable(self, variable: Variable, read: Expr) -> Interval:
        if isinstance(variable.law, Distribution):
            return self.support(variable.law) if variable.scale == "identity" else REAL
        if isinstance(variable.law, LKJ):
            return Interval(-1.0, 1.0)
        is_covariance = isinstance(variable.law, Covariance) and read.args
        return POSITIVE if is_covariance and is_on_diagonal(place_in(read.args[1])[1]) else REAL

    def _derived(self, node: Expr) -> Interval:
        op, args = node.op, node.args
        if variable := variable_read(node):
            return self._variable(variable, node)
        if law := law_of(node):
            return self.support(law)
        if op == "where":
            test = self(args[0])
            branches = [(args[1], True)] * (test.high > 0) + [(args[2], False)] * (test.low < 1)
            values = [self.assuming(args[0], holds)(value) for value, holds in branches]
            return reduce(Interval.__or__, values or [REAL])  # none, where assumptions contradict each other
        operands = [self._found[arg] for arg in args]
        return self._sharpened(node, operands) or node.operator.range_given(operands)

    def _sharpened(self, node: Expr, operands: list[Interval]) -> Interval | None:
        """Where the node's data, or the form of its operands, say more than their ranges do."""
        args, x, y = node.args, *[*operands, REAL, REAL][:2]
        match node.op:
            case "add":
                return self._spline(node)
            case "sub" if args[1].op == "logaddexp" and args[0] in walk(args[1], stop=lambda n: n.op != "logaddexp"):
                return -POSITIVE  # the log of a share of a sum
            case "sub" if _drawn_above(*args):
                return (x + -y) & POSITIVE
            case "mul" | "scaled" if args[0] is args[1]:
                return self._off_zero(args[0], raised(x, Interval.point(2)))
            case "div":
                return self._quotient(node, x, y)
            case "power" | "abs":
                return self._off_zero(args[0], node.operator.range_given(operands))
            case "column":
                return COLUMN_RANGES[node.data.type]
            case "constant":
                return self(node.data.default)
            case "summary":
                return _OF_SUMMARY.get(node.data) or Interval(x.low, x.high, x.has_low, x.has_high)
            case "climb":
                return _climbed(node, x, y)
        return None

    def _quotient(self, node: Expr, top: Interval, bottom: Interval) -> Interval:
        """A part divided by its whole, as in c * a / (a + b), is at most 1."""
        quotient, (product, whole) = top * reciprocal(bottom), node.args
        if whole.op != "add" or not product.leaves & whole.leaves:
            return quotient
        splits = [(product, ONE), *([product.args, product.args[::-1]] if product.op == "mul" else [])]
        terms = summands(whole)
        for part, multiple in splits:
            if part in terms and self(part).low >= 0:
                rest = reduce(Interval.__add__, (self(term) for term in terms if term is not part), Interval.point(0))
                if rest.low >= 0:
                    quotient &= Interval(0.0, 1.0, self(part).has(0), rest.has(0)) * self(multiple)
        return quotient

    def _spline(self, node: Expr) -> Interval | None:
        """A spline is a weighted mean of its coefficients."""
        ends = [end for coefficient in spline_coefficients(node) for end in self(coefficient).ends]
        return Interval.spanning(ends) if ends else None

    def _off_zero(self, operand: Expr, interval: Interval) -> Interval:
        """Opens an end at 0 that has no chance of being reached, as that of abs(z)."""
        at_zero = (0, True) in interval.ends and interval.low < interval.high
        return without(interval, Interval.point(0)) if at_zero and self.misses_zero(operand) else interval

    def misses_zero(self, node: Expr) -> bool:
        """By type, x - z is 0 at some x, though surely at no given one."""
        return not (self.by_type and node.sources("column")) and self.atoms.never_zero(node)

    def can_be(self, condition: Expr, holds: bool) -> bool:
        return self(condition).has(float(holds))

    def at_stick(self, index: float) -> Ranges:
        return self.with_assumed({STICK_INDEX: Interval.point(index)})


def _drawn_above(larger: Expr, smaller: Expr) -> bool:
    """Whether one is a continuous draw that has the other as a bound."""
    for draw, side, bound, tightest in ((larger, 0, smaller, "max"), (smaller, 1, larger, "min")):
        law = law_of(draw)
        if law and not law.discrete:
            written = law.bounds[side]
            if bound is written or (written.op == tightest and bound in written.args):
                return True
    return False


def _climbed(node: Expr, start: Interval, step: Interval) -> Interval:
    domain = node.data
    order = getattr(domain, "order", None)
    if order is None or order.trend:
        rising = (order.trend if order else domain.direction) > 0
        falling = not rising
    else:
        rising, falling = True, any(link.sign < 0 for link in climb(len(order.cells), order.edges).links)
    spread = Interval(-math.inf if falling else 0.0, math.inf if rising else 0.0, not falling, not rising, step.whole)
    return start + spread
