"""The entries for logs of tail probabilities.

Each needs an inner loop, so in a loop over rows it is rewritten as a call of `ddplang.native.tails` on a whole tile.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ddplang.symbolic import tails
from ddplang.symbolic.derivatives import partials
from ddplang.symbolic.expr import INF, ONE, Expr, call, exp, lgamma, log, log1m, number, where
from ddplang.symbolic.interval import COUNT, OPEN_UNIT, POSITIVE, REAL, Interval
from ddplang.symbolic.operators import declare

_LOG_PROBABILITY = Interval.closed(-math.inf, 0.0)


def _tail(name: str, numpy: Callable[..., Any], domain: tuple[Interval, ...], **more: Any) -> None:
    declare(name, numpy, domain, _LOG_PROBABILITY, native="special", vectorises=False, **more)


def _below(log_odds: Expr) -> Expr:
    return -call("softplus", -log_odds)


def _log_beta(a: Expr, b: Expr) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def _gamma_odds(wanted: Expr, a: Expr, x: Expr) -> Expr:
    return Expr("tiled", wanted, a, INF, x, ONE, lgamma(a), data="tail_log_odds")


def _beta_odds(wanted: Expr, a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    return Expr("tiled", wanted, a, b, x, y, _log_beta(a, b), data="tail_log_odds")


def _declare_side(side: str, sign: int, gamma: Callable[..., Any], beta: Callable[..., Any]) -> None:
    """The beta's last operand is 1 - x, so the slope in x counts for both."""
    _tail(
        f"log_gamma_{side}",
        gamma,
        (POSITIVE, POSITIVE),
        direction=(-sign, sign),
        derivative=partials(lambda tail, a, x: (None, sign * exp((a - 1) * log(x) - x - lgamma(a) - tail))),
        on_tile=lambda wanted, *operands: _below(sign * _gamma_odds(wanted, *operands)),
    )
    _tail(
        f"log_beta_{side}",
        beta,
        (POSITIVE, POSITIVE, OPEN_UNIT, OPEN_UNIT),
        direction=(-sign, sign, sign, -sign),
        derivative=partials(
            lambda tail, a, b, x, y: (
                None,
                None,
                sign * exp((a - 1) * log(x) + (b - 1) * log(y) - _log_beta(a, b) - tail),
                0,
            )
        ),
        on_tile=lambda wanted, *operands: _below(sign * _beta_odds(wanted, *operands)),
    )


_declare_side("lower", 1, tails.log_gamma_lower, tails.log_beta_lower)
_declare_side("upper", -1, tails.log_gamma_upper, lambda a, b, x, y: tails.log_beta_lower(b, a, y, x))


def _student_on_tile(wanted: Expr, df: Expr, z: Expr) -> Expr:
    square = (z.args[0] if z.op == "neg" else z) ** 2
    beyond = _below(_beta_odds(wanted, df / 2, number(0.5), df / (df + square), square / (df + square))) - math.log(2)
    return where(z < 0, beyond, log1m(exp(beyond)))


def _student_slopes(tail: Expr, df: Expr, z: Expr) -> tuple[Expr | None, Expr]:
    log_density = -_log_beta(df / 2, number(0.5)) - log(df) / 2 - (df + 1) / 2 * call("log1p", z**2 / df)
    return None, exp(log_density - tail)


_tail(
    "log_t_lower",
    tails.log_t_lower,
    (POSITIVE, REAL),
    direction=(None, 1),
    derivative=partials(_student_slopes),
    on_tile=_student_on_tile,
)
_tail(
    "log_beta_binomial_sum",
    tails.log_beta_binomial_sum,
    (COUNT, COUNT, COUNT, POSITIVE, POSITIVE),
    on_tile=lambda *operands: Expr("tiled", *operands, data="beta_binomial_sums"),
)
