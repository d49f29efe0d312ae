"""How far a stick's own draws can take an expression, whatever the shared parameters and the columns are."""

from __future__ import annotations

import math

from ddplang.analysis.growth import own_draws
from ddplang.analysis.ranges import Ranges, law_of, variable_read
from ddplang.families.base import Distribution
from ddplang.symbolic.expr import Expr, call, walk
from ddplang.symbolic.interval import POSITIVE, REAL, Interval

# With a positive chance, the value is below any number above the first, and likewise above any below the second.
Reach = tuple[float, float]


def independent(left: Expr, right: Expr) -> bool:
    """Given the shared parameters."""
    return not own_draws(left) & own_draws(right)


def reach(root: Expr, ranges: Ranges) -> Reach:
    found: dict[Expr, Reach] = {}
    for node in walk(root):
        interval = ranges(node)
        derived = _derived(node, [found[arg] for arg in node.args], ranges) if own_draws(node) else None
        found[node] = derived or (interval.high, interval.low)
    return found[root]


def _derived(node: Expr, operands: list[Reach], ranges: Ranges) -> Reach | None:
    """Only continuous operations are followed, so every value between the two ends is reached too."""
    args = node.args
    if law := law_of(node):
        return None if law.discrete else (ranges(law.bounds[0]).high, ranges(law.bounds[1]).low)
    if node.op == "interpolate":
        return -math.inf, math.inf
    if variable := variable_read(node):
        return (-math.inf, math.inf) if not isinstance(variable.law, Distribution) and ranges(node) == REAL else None
    match node.op, operands:
        case "add" | "sub", [(a, b), (c, d)] if independent(*args):
            c, d = (c, d) if node.op == "add" else (-d, -c)
            # A draw that is unbounded outruns any fixed value.
            return -math.inf if -math.inf in (a, c) else a + c, math.inf if math.inf in (b, d) else b + d
        case "neg", [(a, b)]:
            return -b, -a
        case "abs" | "power", [(a, b), *_] if a < 0 < b and (node.op == "abs" or args[1].value == 2):
            farthest = max(-a, b)
            return 0.0, farthest if node.op == "abs" else farthest * farthest
        case "power", [(a, b), _] if args[1].value == 0.5 and min(a, b) >= 0:
            return math.sqrt(a), math.sqrt(b)
        case "mul" | "div", _ if independent(*args):
            for moved, factor in ((0, 1), (1, 0))[: 2 if node.op == "mul" else 1]:
                scale = ranges(args[factor] if node.op == "mul" else 1 / args[factor])
                if scale.within(POSITIVE) and not own_draws(args[factor]):
                    return -_least_multiple(-operands[moved][0], scale), _least_multiple(operands[moved][1], scale)
        case "exp" | "logistic" | "Phi", [(a, b)]:
            return call(node.op, a).data, call(node.op, b).data
    return None


def _least_multiple(value: float, factors: Interval) -> float:
    return value if math.isinf(value) else (Interval.point(value) * factors).low


def can_be_positive(node: Expr, ranges: Ranges) -> bool:
    if node.op == "sub" and not own_draws(node.args[0]):
        # A threshold such as a positive width never sits at the open end of its range.
        threshold = ranges(node.args[0])
        if not threshold.has_low and reach(node.args[1], ranges)[0] <= threshold.low:
            return True
    return reach(node, ranges)[1] > 0
