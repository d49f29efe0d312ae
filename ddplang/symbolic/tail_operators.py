"""The entries for logs of tail probabilities.

Each needs an inner loop, so in a loop over rows it is rewritten as a compiled call on a whole tile.
The gamma's and the beta's share their log odds, in which the gamma is the beta with an infinite second shape.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ddplang.symbolic import tails
from ddplang.symbolic.derivatives import derivative_along, partials
from ddplang.symbolic.expr import INF, ONE, ZERO, Expr, call, exp, lgamma, log, log1m, number, where
from ddplang.symbolic.interval import COUNT, OPEN_UNIT, POSITIVE, REAL, Interval
from ddplang.symbolic.operators import declare

_LOG_PROBABILITY = Interval.closed(-math.inf, 0.0)
# The places of the derivatives in the shapes a and b, as `ddplang.native.shape_slopes` lays them out.
_A, _B, _AA, _AB, _BB = map(number, range(1, 6))
_NEXT = {_A: (_AA, _AB), _B: (_AB, _BB)}


def _tail(name: str, numpy: Callable[..., Any], domain: tuple[Interval, ...], **more: Any) -> None:
    declare(name, numpy, domain, _LOG_PROBABILITY, native="special", vectorises=False, **more)


def _below(log_odds: Expr) -> Expr:
    return -call("softplus", -log_odds)


def _log_beta(a: Expr, b: Expr) -> Expr:
    return lgamma(a) if b is INF else lgamma(a) + lgamma(b) - lgamma(a + b)


def _log_beta_slopes(a: Expr, b: Expr) -> Sequence[Expr]:
    if b is INF:
        return call("digamma", a), ZERO, call("trigamma", a), ZERO, ZERO
    first, second = call("digamma", a + b), call("trigamma", a + b)
    of_a, of_b = ((call("digamma", shape) - first, call("trigamma", shape) - second) for shape in (a, b))
    return of_a[0], of_b[0], of_a[1], -second, of_b[1]


def _log_odds(wanted: Expr, a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    return Expr("tiled", wanted, a, b, x, y, _log_beta(a, b), data="tails.tail_log_odds")


def _log_density(a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    return (a - 1) * log(x) + (-x if b is INF else (b - 1) * log(y)) - _log_beta(a, b)


def _log_tail(side: int, a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    name = "lower" if side > 0 else "upper"
    return call(f"log_gamma_{name}", a, x) if b is INF else call(f"log_beta_{name}", a, b, x, y)


def _tail_slopes(side: int, *operands: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """In a, b, x and y. As y is 1 - x, the slope in x counts for both."""
    other, x, y = exp(_log_tail(-side, *operands)), *operands[2:]
    a, b = (side * other * call("log_odds_slope", *operands, which) for which in (_A, _B))
    in_x = side * exp(_log_density(*operands) - _log_tail(side, *operands))
    is_inside = (x > 0) * (x < INF if operands[1] is INF else y > 0)
    return where(is_inside, a, 0), where(is_inside, b, 0), in_x, ZERO


def _second_slopes(node: Expr, a: Expr, b: Expr, x: Expr, y: Expr, which: Expr) -> Sequence[Expr | None]:
    """The log odds rise with x by f / (P Q), for the density f and the tails P and Q."""
    if which not in _NEXT:
        return [None] * 5
    lower, upper = (_log_tail(side, a, b, x, y) for side in (1, -1))
    score = log(x) - _log_beta_slopes(a, b)[0] if which is _A else log(y) - _log_beta_slopes(a, b)[1]
    in_x = exp(_log_density(a, b, x, y) - lower - upper) * (score + (exp(lower) - exp(upper)) * node)
    return *(call(node.op, a, b, x, y, each) for each in _NEXT[which]), in_x, ZERO, None


def _slopes_on_tile(wanted: Expr, a: Expr, b: Expr, x: Expr, y: Expr, which: Expr) -> Expr:
    slopes = Expr(
        "tiled", wanted, a, b, x, y, _log_beta(a, b), *_log_beta_slopes(a, b), data="shape_slopes.log_odds_slopes"
    )
    return Expr("further", slopes, data=int(which.data))


declare(
    "log_odds_slope",
    derivative=partials(_second_slopes),
    native="shape_slopes",
    known=False,
    vectorises=False,
    on_tile=_slopes_on_tile,
)


def _declare_side(name: str, side: int, gamma: Callable[..., Any], beta: Callable[..., Any]) -> None:
    _tail(
        f"log_gamma_{name}",
        gamma,
        (POSITIVE, POSITIVE),
        direction=(-side, side),
        derivative=partials(lambda _, a, x: _tail_slopes(side, a, INF, x, ONE)[::2]),
        on_tile=lambda wanted, a, x: _below(side * _log_odds(wanted, a, INF, x, ONE)),
    )
    _tail(
        f"log_beta_{name}",
        beta,
        (POSITIVE, POSITIVE, OPEN_UNIT, OPEN_UNIT),
        direction=(-side, side, side, -side),
        derivative=partials(lambda _, *operands: _tail_slopes(side, *operands)),
        on_tile=lambda wanted, *operands: _below(side * _log_odds(wanted, *operands)),
    )


_declare_side("lower", 1, tails.log_gamma_lower, tails.log_beta_lower)
_declare_side("upper", -1, tails.log_gamma_upper, lambda a, b, x, y: tails.log_beta_lower(b, a, y, x))


def _student(df: Expr, z: Expr, log_beta_lower: Callable[..., Expr]) -> Expr:
    square = (z.args[0] if z.op == "neg" else z) ** 2
    beyond = log_beta_lower(df / 2, number(0.5), df / (df + square), square / (df + square)) - math.log(2)
    return where(z < 0, beyond, log1m(exp(beyond)))


def _student_slopes(tail: Expr, df: Expr, z: Expr) -> tuple[Expr, Expr]:
    as_beta = _student(df, z, lambda *operands: _log_tail(1, *operands))
    held = {z: ZERO, z.args[0] if z.op == "neg" else z: ZERO}
    log_density = -_log_beta(df / 2, number(0.5)) - log(df) / 2 - (df + 1) / 2 * call("log1p", z**2 / df)
    in_df = where(z * z > 0, derivative_along(as_beta, held | {df: ONE}), 0)
    return in_df, exp(log_density - tail)


_tail(
    "log_t_lower",
    tails.log_t_lower,
    (POSITIVE, REAL),
    direction=(None, 1),
    derivative=partials(_student_slopes),
    on_tile=lambda wanted, df, z: _student(df, z, lambda *operands: _below(_log_odds(wanted, *operands))),
)


def _sum_slopes(operands: Sequence[Expr], places: Sequence[Expr]) -> Sequence[Expr | None]:
    """The counts are whole, so only the shapes move it smoothly."""
    in_shapes: list[Expr | None] = [call("beta_binomial_slope", *operands, which) for which in places]
    return ZERO, ZERO, ZERO, *(in_shapes or [None, None])


_tail(
    "log_beta_binomial_sum",
    tails.log_beta_binomial_sum,
    (COUNT, COUNT, COUNT, POSITIVE, POSITIVE),
    derivative=partials(lambda _, *operands: _sum_slopes(operands, (_A, _B))),
    on_tile=lambda *operands: Expr("tiled", *operands, data="tails.beta_binomial_sums"),
)
declare(
    "beta_binomial_slope",
    derivative=partials(lambda _, *operands: (*_sum_slopes(operands[:5], _NEXT.get(operands[5], ())), None)),
    native="shape_slopes",
    known=False,
    vectorises=False,
    on_tile=lambda *args: Expr(
        "further", Expr("tiled", *args[:6], data="shape_slopes.beta_binomial_slopes"), data=int(args[6].data)
    ),
)
