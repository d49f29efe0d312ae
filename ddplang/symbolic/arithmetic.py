"""The entries for arithmetic, comparisons and choices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ddplang.symbolic.derivatives import flat, partials
from ddplang.symbolic.expr import ZERO, Expr, call, log, rebuild, scaled, where
from ddplang.symbolic.interval import EXTENDED, FLAG, NON_NEGATIVE, POSITIVE, REAL, Interval, larger, raised, reciprocal
from ddplang.symbolic.operators import Direction, declare, sign, times

_TWO = (REAL, REAL)

declare(
    "add",
    np.add,
    _TWO,
    range=Interval.__add__,
    direction=(1, 1),
    derivative=lambda _, changes: changes[0] + changes[1],
    keeps_tails=True,
    code="{} + {}",
    cheap=True,
)
declare(
    "sub",
    np.subtract,
    _TWO,
    range=lambda a, b: a + -b,
    direction=(1, -1),
    derivative=lambda _, changes: changes[0] - changes[1],
    keeps_tails=True,
    code="{} - {}",
    cheap=True,
)
declare(
    "neg",
    np.negative,
    (REAL,),
    range=Interval.__neg__,
    direction=(-1,),
    derivative=lambda _, changes: -changes[0],
    nowhere_flat=True,
    exact=True,
    keeps_tails=True,
    code="-{}",
    cheap=True,
)
declare(
    "mul",
    np.multiply,
    _TWO,
    range=Interval.__mul__,
    direction=lambda a, b: (sign(b), sign(a)),
    derivative=partials(lambda _, a, b: (b, a)),
    code="{} * {}",
    cheap=True,
)


def _of_scaled(node: Expr, changes: Sequence[Expr]) -> Expr:
    return scaled(changes[0], node.args[1]) + (ZERO if changes[1] is ZERO else scaled(node.args[0], changes[1]))


declare(
    "scaled",
    lambda factor, logarithm: np.where(factor == 0, 0.0, factor * logarithm),
    _TWO,
    range=Interval.__mul__,
    direction=lambda a, b: (sign(b), sign(a)),
    derivative=_of_scaled,
    native="special",
)
declare(
    "div",
    np.divide,
    _TWO,
    range=lambda a, b: a * reciprocal(b),
    direction=lambda a, b: (sign(b), times(-1, sign(a)) if sign(b) else None),
    # The reciprocal of a divisor that is the same in every row is then worked out once.
    derivative=lambda node, changes: (changes[0] - node * changes[1]) * (1 / node.args[1]),
    code="{} / {}",
)


def _power_directions(base: Interval, exponent: Interval) -> tuple[Direction, Direction]:
    if sign(base) == 1:
        return sign(exponent), sign(base + Interval.point(-1))
    degree = exponent.low
    if degree == exponent.high and degree > 0 and not degree % 1:
        return 1 if degree % 2 else sign(base), None
    return None, None


def _of_power(node: Expr, changes: Sequence[Expr]) -> Expr:
    (base, exponent), (change, exponent_change) = node.args, changes
    if change.op == "where" and ZERO in change.args[1:]:  # where the base stands still at 0, its slope may be infinite
        return where(change.args[0], *(_of_power(node, (side, exponent_change)) for side in change.args[1:]))
    return exponent * base ** (exponent - 1) * change + scaled(node, log(base)) * exponent_change


declare(
    "power",
    np.power,
    _TWO,
    range=raised,
    direction=_power_directions,
    derivative=_of_power,
    native="special",
)
declare(
    "abs",
    np.abs,
    (REAL,),
    range=abs,
    direction=lambda x: (sign(x),),
    derivative=lambda node, changes: where(node.args[0] < 0, -changes[0], changes[0]),
    nowhere_flat=True,
    exact=True,
    keeps_tails=True,
    code="abs({})",
)


def _floor_range(x: Interval) -> Interval:
    low = float(np.floor(x.low))
    return Interval(low, x.high, x.has_low or math.isfinite(low), x.has_high) & replace(EXTENDED, whole=True)


declare("floor", np.floor, (REAL,), _floor_range, direction=(1,), derivative=flat, exact=True, code="np.floor({})")
declare(
    "by_precision",
    lambda double, single: double + 0 * single,
    (REAL, REAL),
    lambda double, _: double,
    direction=(1, 0),
    derivative=lambda _, changes: changes[0],
    exact=True,
    code="{}",
)
declare(
    "floored",  # a log likelihood that is kept finite, as an overflow upwards would hold a chain for good
    derivative=lambda node, changes: where(call("abs", node.args[0]) < 1e100, changes[0], 0),
    code="choose(abs({0}) < 1e100, {0}, -1e100)",
)


def _comparison(
    name: str, symbol: str, test: Callable[..., Any], true: Interval, false: list[Interval], **more: Any
) -> None:
    """It holds where the second operand less the first is within `true`, and fails where within any of `false`."""

    def truth(left: Interval, right: Interval) -> Interval:
        gap = right + -left
        return Interval.point(1) if gap.within(true) else Interval.point(0) if any(map(gap.within, false)) else FLAG

    code = f"1.0 * ({{}} {symbol} {{}})"
    declare(
        name,
        lambda a, b: 1.0 * test(a, b),
        _TWO,
        truth,
        compares=True,
        derivative=flat,
        exact=True,
        code=code,
        cheap=True,
        **more,
    )


_comparison("less", "<", np.less, POSITIVE, [-NON_NEGATIVE], direction=(-1, 1))
_comparison("at_most", "<=", np.less_equal, NON_NEGATIVE, [-POSITIVE], direction=(-1, 1))
_NOT_ZERO = Interval(0.0, has_high=True)
_comparison("equal", "==", np.equal, Interval.closed(0.0, 0.0), [_NOT_ZERO, -_NOT_ZERO])
declare("missing", lambda x: 1.0 * np.isnan(x), (REAL,), FLAG, derivative=flat, exact=True)


def _chosen(node: Expr, changes: Sequence[Expr]) -> Expr:
    """A refined form stays one, so that its derivative keeps its digits too."""
    return ZERO if changes[1] is changes[2] is ZERO else rebuild(node, [node.args[0], *changes[1:]])


declare(
    "where",
    np.where,
    (FLAG, REAL, REAL),
    range=lambda _, then, otherwise: then | otherwise,
    direction=lambda _, then, otherwise: (sign(then + -otherwise), 1, 1),
    derivative=_chosen,
    keeps_tails=True,
    code="choose({} != 0, {}, {})",
    cheap=True,
)
declare(
    "min",
    np.minimum,
    _TWO,
    range=lambda a, b: -larger(-a, -b),
    direction=(1, 1),
    derivative=lambda node, changes: where(node.args[0] < node.args[1], *changes),
    exact=True,
    keeps_tails=True,
    code="choose({0} < {1}, {0}, {1})",
    cheap=True,
)
declare(
    "max",
    np.maximum,
    _TWO,
    range=larger,
    direction=(1, 1),
    derivative=lambda node, changes: where(node.args[0] > node.args[1], *changes),
    exact=True,
    keeps_tails=True,
    code="choose({0} > {1}, {0}, {1})",
    cheap=True,
)
