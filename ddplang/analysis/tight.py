"""Narrower ranges than interval arithmetic gives where a quantity occurs twice, or draws are tied to each other."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from ddplang.analysis.ranges import Ranges, law_of
from ddplang.families.multivariate import shares_beside
from ddplang.symbolic.algebra import factored, slopes
from ddplang.symbolic.expr import ONE, ZERO, Expr, substitute, walk
from ddplang.symbolic.interval import POSITIVE, REAL, Interval

_ARITHMETIC = {"add", "sub", "neg", "mul", "div"}
_MAX_TERMS = 6
_MAX_NODES = 150
_SLACK = Expr("slack")
_ANYTHING = Interval.closed(-math.inf, math.inf)


def tight(root: Expr, ranges: Ranges) -> Interval:
    if _is_large(root):
        return ranges(root)
    interval = _rearranged(root, ranges)
    for term in _terms(root):
        interval &= _over_simplex(root, term, ranges) & _from_bounds(root, term, ranges)
    return interval


def _is_large(root: Expr) -> bool:
    return len(list(walk(root))) > _MAX_NODES


def _terms(root: Expr) -> list[Expr]:
    nodes = walk(root, stop=lambda node: node.op not in _ARITHMETIC)
    return [node for node in nodes if node.leaves and node.op not in _ARITHMETIC][:_MAX_TERMS]


def _rearranged(root: Expr, ranges: Ranges) -> Interval:
    """Cancels like terms, and puts each bounded term in which the expression is linear at its two ends."""
    interval = ranges(root) & ranges(factored(root))
    for term in _terms(root):
        ends = [end for end, _ in ranges(term).ends]
        if all(map(math.isfinite, ends)) and (line := slopes(root, [term])):
            low, high = (ranges(factored(line.get(ONE, ZERO) + line.get(term, ZERO) * end)) for end in ends)
            interval &= replace(low | high, whole=False)
    return interval


def _over_simplex(root: Expr, term: Expr, ranges: Ranges) -> Interval:
    """What is linear in the shares of a Dirichlet is a mean of its values at the corners, each with some weight."""
    shares = shares_beside(term)
    if not shares or (line := slopes(root, shares)) is None:
        return _ANYTHING
    corners = [ranges(factored(line.get(ONE, ZERO) + line.get(share, ZERO))) for share in shares]
    hull = reduce(Interval.__or__, corners)
    reached = [at and (math.isinf(end) or all(corner.has(end) for corner in corners)) for end, at in hull.ends]
    return Interval(hull.low, hull.high, *reached)


def _from_bounds(root: Expr, term: Expr, ranges: Ranges) -> Interval:
    """A continuous draw is its bound plus something positive, which lets that bound cancel."""
    law, interval = law_of(term), _ANYTHING
    for bound, sign in zip(law.bounds, (1, -1), strict=True) if law and not law.discrete else ():
        for each in bound.args if bound.op == ("max" if sign > 0 else "min") else [bound]:
            finite = ranges(each).within(REAL)
            if each.leaves and finite and not _is_large(moved := substitute(root, {term: each + sign * _SLACK})):
                interval &= _rearranged(moved, ranges.with_assumed({_SLACK: POSITIVE}))
    return interval
