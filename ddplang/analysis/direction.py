"""Whether an expression, or a distribution, rises with something that it depends on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from ddplang.analysis.formulas import shifts
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.ratios import is_arithmetic
from ddplang.analysis.signs import Effort, SharpRanges
from ddplang.analysis.tight import tight
from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Spike, Truncated
from ddplang.families.multivariate import Elliptical
from ddplang.families.own import OwnFamily
from ddplang.ir.model import VectorLaw, flattened
from ddplang.symbolic.derivatives import derivative_along
from ddplang.symbolic.expr import ONE, ZERO, Expr, substitute, walk
from ddplang.symbolic.operators import Direction, sign, times


def _agreed(directions: Iterable[Direction]) -> Direction:
    moving = set(directions) - {0}
    return moving.pop() if len(moving) == 1 else None if moving else 0


def direction(root: Expr, rising: Collection[Expr], ranges: Ranges) -> Direction:
    plain = _direction(root, rising, ranges)
    return _direction(root, rising, SharpRanges(ranges, Effort())) if plain is None else plain


def _direction(root: Expr, rising: Collection[Expr], ranges: Ranges) -> Direction:
    found: dict[Expr, Direction] = {}
    for node in walk(root, stop=lambda node: node in rising or node.op == "summary"):
        if node in rising or node.op == "summary":
            found[node] = int(node in rising)
        else:
            moves = [found[arg] for arg in node.args]
            slopes = _slopes(node, moves, ranges) if any(move != 0 for move in moves) else []
            found[node] = _agreed(map(times, moves, slopes))
            if found[node] is None and isinstance(ranges, SharpRanges) and is_arithmetic(node):
                found[node] = _by_derivatives(node, found, rising, ranges)
    return found[root]


def _by_derivatives(
    root: Expr, found: Mapping[Expr, Direction], rising: Collection[Expr], ranges: SharpRanges
) -> Direction:
    """Where something that moves occurs twice, as in `m / (k + m)`. It may pass through any value in its range."""
    nodes = walk(root, stop=lambda node: node in rising or found[node] == 0 or not is_arithmetic(node))
    moving = [node for node in nodes if found[node] != 0 and (node in rising or not is_arithmetic(node))]
    if any(found[node] is None for node in moving):
        return None
    free = {node: Expr("slack", node) for node in moving}
    ranges = ranges.with_assumed({free[node]: replace(ranges(node), whole=False) for node in moving})
    directions = []
    for node in moving:
        slope = _derivative(substitute(root, free), free[node], ranges)
        directions.append(times(found[node], sign(ranges.side(slope, 0)) if slope else None))
    return _agreed(directions)


def _derivative(root: Expr, unknown: Expr, ranges: Ranges) -> Expr | None:
    """None where there may be a pole, across which a derivative's sign says nothing."""
    moving = {unknown}
    nodes = list(walk(root, stop=lambda node: not is_arithmetic(node)))
    for node in filter(is_arithmetic, nodes):
        if not moving.isdisjoint(node.args):
            moving.add(node)
            a, b = node.args[0], node.args[-1]
            divisor = b if node.op == "div" else a if node.op == "power" and b.data < 0 else None
            if divisor in moving and ranges(divisor).has(0):
                return None
    return derivative_along(root, {node: ZERO for node in nodes if node not in moving} | {unknown: ONE})


def _slopes(node: Expr, moves: list[Direction], ranges: Ranges) -> Sequence[Direction]:
    """The direction of a node in each of its operands."""
    if node.op == "where":
        if moves[0] != 0 and moves[1:].count(0) == 1:  # a still side meets the other only where that applies
            ranges = ranges.assuming(node.args[0], moves[2] == 0)
        return [sign(tight(node.args[1] - node.args[2], ranges)), 1, 1]
    if node.op == "spline_at":
        return [None, None, node.data.domain.direction]
    return node.operator.directions_given([ranges(arg) for arg in node.args])


def against_order(law: Distribution | VectorLaw, rising: Collection[Expr], ranges: Ranges) -> list[Expr]:
    """The arguments through which the law is not provably stochastically increasing."""
    effects = _effects(law, ranges)
    return [value for value, effect in effects if times(direction(value, rising, ranges), effect) not in (0, 1)]


def _effects(law: Distribution | VectorLaw, ranges: Ranges, truncated: bool = False) -> list[tuple[Expr, Direction]]:
    """Each argument, and the direction in which a rise in it moves the draw."""
    if isinstance(law, OwnFamily):
        return list(zip(law.arguments, shifts(law, ranges, truncated), strict=True))
    if isinstance(law, Family):
        kept = [each.direction if each.monotone_ratio or not truncated else 0 for each in law.parameters().values()]
        return [(value, effect or None) for value, effect in zip(law.arguments, kept, strict=True)]
    if isinstance(law, Truncated):
        return [*_effects(law.base, ranges, truncated=True), (law.lower, 1), (law.upper, 1)]
    if isinstance(law, Spike):
        towards_spike = sign(ranges(law.at) + -ranges.support(law.slab))
        return [(law.at, 1), (law.p, towards_spike), *_effects(law.slab, ranges)]
    means = flattened(law.mean) if isinstance(law, Elliptical) else []
    return [(value, 1 if i < len(means) else None) for i, value in enumerate(law.arguments)]
