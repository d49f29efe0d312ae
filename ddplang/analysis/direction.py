"""Whether an expression, or a distribution, rises with something that it depends on."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ddplang.analysis.ranges import Ranges
from ddplang.analysis.tight import tight
from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Spike, Truncated
from ddplang.families.multivariate import MvNormal
from ddplang.ir.model import VectorLaw
from ddplang.symbolic.expr import Expr, walk
from ddplang.symbolic.interval import Interval

# 1 never falls, -1 never rises, 0 does not change, and None is not known.
Direction = int | None

_RISING = {"add", "exp", "log", "log1p", "logistic", "softplus", "Phi", "log_Phi", "min", "max", "logaddexp"}


def _agreed(directions: Iterable[Direction]) -> Direction:
    moving = set(directions) - {0}
    return moving.pop() if len(moving) == 1 else None if moving else 0


def _times(first: Direction, second: Direction) -> Direction:
    return 0 if 0 in (first, second) else None if first is None or second is None else first * second


def _sign(interval: Interval) -> Direction:
    return 1 if interval.low >= 0 else -1 if interval.high <= 0 else None


def direction(root: Expr, rising: Collection[Expr], ranges: Ranges) -> Direction:
    found: dict[Expr, Direction] = {}
    for node in walk(root, stop=lambda node: node in rising or node.op == "summary"):
        if node in rising or node.op == "summary":
            found[node] = int(node in rising)
        else:
            moves = [found[arg] for arg in node.args]
            slopes = _slopes(node, ranges) if any(move != 0 for move in moves) else []
            found[node] = _agreed(map(_times, moves, slopes))
    return found[root]


def _slopes(node: Expr, ranges: Ranges) -> list[Direction]:
    """The direction of a node in each of its operands."""
    signs = [_sign(ranges(arg)) for arg in node.args]
    match node.op:
        case "sub":
            return [1, -1]
        case "neg" | "log1m":
            return [-1]
        case "mul":
            return signs[::-1]
        case "div":
            return [signs[1], _times(-1, signs[0]) if signs[1] else None]
        case "abs":
            return signs
        case "less" | "at_most":
            return [-1, 1]
        case "where":
            return [_sign(tight(node.args[1] - node.args[2], ranges)), 1, 1]
        case "spline_at":
            return [None, None, node.data.domain.direction]
        case "power":
            base, exponent = (ranges(arg) for arg in node.args)
            degree = exponent.low if exponent.low == exponent.high else 0.5
            in_base = signs[1] if signs[0] == 1 else None
            if signs[0] != 1 and degree > 0 and not degree % 1:
                in_base = 1 if degree % 2 else signs[0]
            return [in_base, _sign(base + Interval.point(-1)) if signs[0] == 1 else None]
    return [1 if node.op in _RISING else None] * len(node.args)


def against_order(law: Distribution | VectorLaw, rising: Collection[Expr], ranges: Ranges) -> list[Expr]:
    """The arguments through which the law is not provably stochastically increasing."""
    effects = _effects(law, ranges)
    return [value for value, effect in effects if _times(direction(value, rising, ranges), effect) not in (0, 1)]


def _effects(law: Distribution | VectorLaw, ranges: Ranges, truncated: bool = False) -> list[tuple[Expr, Direction]]:
    """Each argument, and the direction in which a rise in it moves the draw."""
    if isinstance(law, Family):
        kept = [each.direction if each.monotone_ratio or not truncated else 0 for each in law.parameters().values()]
        return [(value, effect or None) for value, effect in zip(law.arguments, kept, strict=True)]
    if isinstance(law, Truncated):
        return [*_effects(law.base, ranges, truncated=True), (law.lower, 1), (law.upper, 1)]
    if isinstance(law, Spike):
        towards_spike = _sign(ranges(law.at) + -ranges.support(law.slab))
        return [(law.at, 1), (law.p, towards_spike), *_effects(law.slab, ranges)]
    means = law.mean if isinstance(law, MvNormal) else ()
    return [(value, 1 if i < len(means) else None) for i, value in enumerate(law.arguments)]
