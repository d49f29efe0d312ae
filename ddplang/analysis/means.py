"""Bounds on the mean of stick h, whose sum decides whether the sticks use all of the mass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, islice, product

from ddplang.analysis.growth import (
    CONSTANT,
    EXPLODING,
    VANISHING,
    Growth,
    Order,
    changes_with_index,
    own_draws,
    with_priors,
)
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.analysis.reach import can_be_positive, independent
from ddplang.families.bounded import Beta, Uniform
from ddplang.families.discrete import Bernoulli
from ddplang.families.positive import Exponential, Gamma
from ddplang.families.symmetric import Normal
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import ONE, STICK_INDEX, ZERO, Expr, call, walk
from ddplang.symbolic.interval import Interval

LAST_DIVERGENT = Order(-1.0, -1.0)

_LARGE = Interval(1e9, has_low=True, whole=True)
_SIMPLE_MEANS = (Beta, Bernoulli, Gamma, Exponential, Uniform)
_MAX_BRANCHINGS = 5
_MAX_SCENARIOS = 60


class Means:
    """Bounds on the means of expressions that are never negative, for large h."""

    def __init__(self, ranges: Ranges, branchings: int = 0) -> None:
        self.ranges = ranges if branchings else ranges.with_assumed({STICK_INDEX: _LARGE})
        self.size, self._branchings = Growth(self.ranges), branchings
        self._least: dict[Expr, Order] = {}
        self._most: dict[Expr, Order] = {}

    def least(self, node: Expr) -> Order:
        """Holds at every value of the columns, and at almost any of the shared parameters."""
        if node not in self._least:
            self._least[node] = max([self.size(node).least, *self._lower_bounds(node)])
        return self._least[node]

    def most(self, node: Expr) -> Order:
        if node not in self._most:
            self._most[node] = min(self._upper_bounds(node), default=EXPLODING)
        return self._most[node]

    def _unsigned(self, *nodes: Expr) -> bool:
        return all(self.ranges(node).low >= 0 for node in nodes)

    def _given_mean(self, node: Expr) -> Expr | None:
        """The mean of a stick's own draw, or of 1 minus it, given the arguments of its prior."""
        complement = node.op == "sub" and node.args[0] is ONE
        draw = node.args[1] if complement else node
        law = law_of(draw)
        if not isinstance(law, _SIMPLE_MEANS) or not own_draws(draw):
            return None
        if complement and isinstance(law, Beta):
            return Beta(law.b, law.a).mean()
        return 1 - law.mean() if complement else law.mean()

    def _lower_bounds(self, node: Expr) -> Iterator[Order]:
        args, steady = node.args, not changes_with_index(node)
        if mean := self._given_mean(node):
            yield self.least(mean)
        if steady and can_be_positive(_margin(node), self.ranges):
            yield CONSTANT
        if node.op == "where":
            yield from self._least_of_branches(node)
        elif node.op == "max" and steady and any(can_be_positive(arg, self.ranges) for arg in args):
            yield CONSTANT
        elif not self._unsigned(*args):
            return
        elif node.op in ("add", "max"):
            yield from map(self.least, args)
        elif node.op == "power" and steady and self.ranges(args[1]).low > 0:
            yield self.least(args[0])
        elif (node.op == "mul" or (node.op == "min" and steady)) and independent(*args):
            yield self.least(args[0]).times(self.least(args[1]), VANISHING)
        elif node.op in ("mul", "div"):
            first, second = args
            pairs = [(first, second), (second, first)] if node.op == "mul" else [(first, 1 / second)]
            yield from (self._least_product(*pair) for pair in pairs)

    def _least_product(self, first: Expr, second: Expr) -> Order:
        """A mean that rests on rare large values may be lost if the other factor is small just then."""
        if independent(first, second) or not changes_with_index(first):
            return self.least(first).times(self.size(second).least, VANISHING)
        return VANISHING

    def _least_of_branches(self, node: Expr) -> Iterator[Order]:
        test, then, otherwise = node.args
        if own_draws(test):
            for chance, branch in ((test, then), (1 - test, otherwise)):
                if independent(test, branch):
                    yield self.least(chance).times(self.least(branch), VANISHING)
                else:
                    yield self._least_product(chance, branch)
            if independent(test, then) and independent(test, otherwise):
                yield min(self.least(then), self.least(otherwise))
        elif (holds := self.size.eventually(test)) is not None:
            yield self.least(then if holds else otherwise)
        else:
            yield min(self._given(test, True).least(then), self._given(test, False).least(otherwise))

    def _given(self, test: Expr, holds: bool) -> Means:
        if self._branchings == _MAX_BRANCHINGS or self.ranges.exhausted:
            return self
        return Means(self.ranges.assuming(test, holds), self._branchings + 1)

    def _upper_bounds(self, node: Expr) -> Iterator[Order]:
        args, high = node.args, self.ranges(node).high
        if high < math.inf:
            yield CONSTANT if high > 0 else VANISHING
        if not own_draws(node):
            yield self.size(node).most
        elif mean := self._given_mean(node):
            yield self.most(mean)
        elif node.op == "where":
            test, then, otherwise = args
            yield max(self._most_product(test, then), self._most_product(1 - test, otherwise))
        elif node.op in ("exp", "logistic", "Phi"):
            if (centre := _without_normal_noise(args[0])) is not None:
                yield self.size(call(node.op, centre)).most
        elif not self._unsigned(*args):
            return
        elif node.op in ("add", "max", "min"):
            yield (min if node.op == "min" else max)(map(self.most, args))
        elif node.op == "mul" or (node.op == "div" and not own_draws(args[1])):
            yield self._most_product(args[0], args[1] if node.op == "mul" else 1 / args[1])

    def _most_product(self, first: Expr, second: Expr) -> Order:
        bounds = [EXPLODING]
        if independent(first, second):
            bounds.append(self.most(first).times(self.most(second), EXPLODING))
        for one, other in ((first, second), (second, first)):
            if self.ranges(one).high < math.inf:
                bounds.append(self.most(other))
        return min(bounds)


def _margin(node: Expr) -> Expr:
    """An expression that is positive only where the node is."""
    negated = node.op == "sub" and node.args[0] is ONE
    test = node.args[1] if negated else node
    if test.op not in ("less", "at_most"):
        return node
    return test.args[0] - test.args[1] if negated else test.args[1] - test.args[0]


def _without_normal_noise(node: Expr) -> Expr | None:
    """The rest of a sum whose own draws are normal terms that do not change with h."""
    noise = [each for each in walk(node) if isinstance(law_of(each), Normal) and own_draws(each)]
    terms = slopes(node, noise)
    if terms is None or any(map(own_draws, terms.values())):
        return None
    centre = terms.pop(ONE, ZERO)
    steady = all(len(own_draws(core)) == 1 and not changes_with_index(core * terms[core]) for core in terms)
    return centre if steady else None


def scenarios(stick: Expr, ranges: Ranges) -> Iterator[Ranges]:
    """Narrower ranges of the columns and shared parameters, in which to look for mass that is left over."""
    nodes = list(walk(*with_priors(stick), stop=lambda node: bool(law_of(node)) or node.op == "summary"))
    marks = [node.data for node in nodes if node.op == "number" and math.isfinite(node.data)][:8]
    choices = []
    for node in nodes:
        is_column = node.op == "is_level" or (node.op == "column" and node.data.type != "group")
        if is_column or (law_of(node) and not own_draws(node)):
            choices.append([(node, part) for part in _parts(ranges(node), marks, is_column)])
    one_at_a_time = ([choice] for options in choices for choice in options)
    for assumed in islice(chain([()], one_at_a_time, product(*choices)), _MAX_SCENARIOS):
        yield ranges.with_assumed(dict(assumed))


def _parts(interval: Interval, marks: list[float], is_column: bool) -> list[Interval]:
    """Single values, or for a continuous parameter slivers at its ends, since one value of it has no chance."""
    low, high = max(interval.low, min(interval.high, 0) - 1e6), min(interval.high, max(interval.low, 0) + 1e6)
    if is_column or interval.whole:
        return [Interval.point(x) for x in dict.fromkeys([low, high, 0, 1, *marks]) if interval.has(x)]
    width = min(high - low, 1) / 1000
    return [Interval(low, low + width), Interval(high - width, high)]
