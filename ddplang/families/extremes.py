"""Forms that keep their digits, and stay finite, at the extreme arguments that vague priors reach."""

from __future__ import annotations

from collections.abc import Iterable

from ddplang.symbolic.expr import (
    Expr,
    call,
    exp,
    lgamma,
    log,
    maximum,
    minimum,
    number,
    refined,
    substitute,
    walk,
    where,
)
from ddplang.symbolic.tails import LARGE_SHAPE, LOG_ROOT_2PI

LEAST, MOST = 1e-305, 1e305
_LOG_LIMIT = number(691)  # of about 1e300
_NEAR = 0.01


def within(value: Expr, limit: Expr | float) -> Expr:
    """Kept between -limit and limit. NaN stays NaN."""
    return minimum(limit, maximum(-limit, value))


def saturations(roots: Iterable[Expr]) -> dict[Expr, Expr]:
    """For each exponential or logistic function of a draw, one that stops short of overflow and underflow.

    They are limited where they arise, and not as whole arguments, so that `q * exp(c)` keeps its ratio to `exp(c)`.
    """
    nodes = walk(*roots, stop=lambda node: node.known or node.op in ("exp", "logistic", "item"))
    return {
        node: call(node.op, within(node.args[0], _LOG_LIMIT))
        for node in nodes
        if node.op in ("exp", "logistic") and not node.known and node.args[0].args[:1] != (_LOG_LIMIT,)
    }


def saturated(value: Expr) -> Expr:
    return substitute(value, saturations([value]))


def finite_shape(shape: Expr) -> Expr:
    """Of one whose exponentials are saturated already."""
    return shape if shape.known or shape.op in ("exp", "logistic") else minimum(MOST, shape) + LEAST


def log_ways(size: Expr, count: Expr) -> Expr:
    """The log of Gamma(size + count) / (Gamma(size) count!), the number of multisets where both are whole."""
    return call("log_ways", size, count, lgamma(size), lgamma(count + 1))


def log_beta(a: Expr, b: Expr) -> Expr:
    return -log_ways(a, b) - log(b)


def log_cumulated(log_hazard: Expr) -> Expr:
    """The log cdf, from the log of the cumulative hazard."""
    return where(log_hazard < -40, log_hazard, call("log1mexp", -exp(log_hazard)))


def log_hazard_at(log_below: Expr, log_above: Expr) -> Expr:
    """The log of the cumulative hazard, from the logs of the two tails."""
    return where(log_below < -40, log_below, log(-where(log_below < log_above, call("log1mexp", log_below), log_above)))


def _shortfall(u: Expr) -> Expr:
    """u - log(1 + u), for u near 0."""
    return u**2 * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * (1 / 5 - u * (1 / 6)))))


def near_gamma_peak(plain: Expr, shape: Expr, ratio: Expr, rest: Expr) -> Expr:
    """`plain` is `rest` plus the log density of the log of a gamma draw that is `ratio` times its mean.

    With a large shape its terms cancel near the peak. Further out they do not, as the density has fallen so far.
    """
    peak = 0.5 * log(shape) - LOG_ROOT_2PI - 1 / (12 * shape)
    close = refined(plain, call("abs", ratio - 1) < _NEAR, peak - shape * _shortfall(ratio - 1) + rest)
    return refined(plain, shape > LARGE_SHAPE, close)


def near_beta_peak(plain: Expr, a: Expr, b: Expr, x: Expr, y: Expr, rest: Expr) -> Expr:
    """The same for the logit of a beta draw x = 1 - y."""
    mean, other = a / (a + b), b / (a + b)
    gap = x * other - y * mean
    up, down = gap * (1 / mean), gap * (-1 / other)
    peak = 0.5 * log(mean * b) - LOG_ROOT_2PI - (1 / a + 1 / b - 1 / (a + b)) / 12
    is_near = call("abs", gap) < _NEAR * minimum(mean, other)
    close = refined(plain, is_near, peak - a * _shortfall(up) - b * _shortfall(down) + rest)
    return refined(plain, (a > LARGE_SHAPE) * (b > LARGE_SHAPE), close)


def log_gamma_density(shape: Expr, x: Expr, log_x: Expr) -> Expr:
    """Of the log of a Gamma(shape, 1) draw x."""
    return near_gamma_peak(shape * log_x - x - lgamma(shape), shape, x / shape, number(0))
