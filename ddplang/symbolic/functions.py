"""The entries for elementary and special functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ddplang.symbolic import skewed, tail_operators, tails  # noqa: F401
from ddplang.symbolic.derivatives import partials
from ddplang.symbolic.expr import Expr, call, exp
from ddplang.symbolic.interval import EXTENDED, NON_NEGATIVE, OPEN_UNIT, POSITIVE, REAL, Interval
from ddplang.symbolic.operators import declare
from ddplang.symbolic.tails import LOG_ROOT_2PI, special


def _monotone(
    name: str, numpy: Callable[..., Any], domain: Interval, direction: int, slope: Callable[..., Expr], **more: Any
) -> None:
    """A strictly monotone function of one operand. `slope` takes its value and the operand."""
    limits = Interval(domain.low, domain.high, *(math.isinf(end) for end, _ in domain.ends))
    properties = {"native": "special", "range": lambda x: (x & limits).through(numpy)} | more
    rule = partials(lambda value, x: [slope(value, x)])
    declare(name, numpy, (domain,), direction=(direction,), derivative=rule, nowhere_flat=True, **properties)


def _logistic(x: Expr) -> Expr:
    return call("logistic", x)


def _log1mexp(x: Any) -> Any:
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(np.minimum(x, 0))))


def _log_normal_density(x: Expr) -> Expr:
    return -0.5 * x**2 - LOG_ROOT_2PI


_monotone("exp", np.exp, REAL, 1, lambda y, _: y, code_outside_loops="np.exp({})")
_monotone("expm1", np.expm1, REAL, 1, lambda _, x: exp(x), native="further")
_monotone("log", np.log, POSITIVE, 1, lambda _, x: 1 / x, code_outside_loops="np.log({})")
_monotone("log1p", np.log1p, Interval(-1.0), 1, lambda _, x: 1 / (1 + x), code_outside_loops="np.log1p({})")
_monotone("log1m", lambda x: np.log1p(-x), Interval(high=1.0), -1, lambda _, x: 1 / (x - 1))
_monotone("log1mexp", _log1mexp, -POSITIVE, -1, lambda y, x: -exp(x - y))
_monotone("softplus", lambda x: np.logaddexp(0, x), REAL, 1, lambda _, x: _logistic(x), keeps_tails=True)
_monotone("logistic", lambda x: 1 / (1 + np.exp(-x)), REAL, 1, lambda y, x: y * _logistic(-x))
_monotone(
    "Phi",
    special("ndtr"),
    REAL,
    1,
    lambda _, x: exp(_log_normal_density(x)),
    range=lambda x: (x & EXTENDED).through(lambda end: math.erfc(-end / math.sqrt(2)) / 2),  # without SciPy
)
_monotone("log_Phi", special("log_ndtr"), REAL, 1, lambda y, x: exp(_log_normal_density(x) - y), range=-POSITIVE)
declare(
    "logaddexp",
    np.logaddexp,
    (REAL, REAL),
    range=lambda a, b: Interval(max(a.low, b.low)),
    direction=(1, 1),
    derivative=partials(lambda y, a, b: (exp(a - y), exp(b - y))),
    native="special",
)

_WAVE = {"domain": (REAL,), "range": Interval.closed(-1, 1), "nowhere_flat": True, "vectorises": False}
declare("sin", np.sin, derivative=partials(lambda _, x: [call("cos", x)]), code="np.sin({})", **_WAVE)
declare("cos", np.cos, derivative=partials(lambda _, x: [-call("sin", x)]), code="np.cos({})", **_WAVE)
declare(
    "atan2",
    np.arctan2,
    (POSITIVE, REAL),
    range=Interval(0.0, math.pi),
    direction=(None, -1),
    derivative=partials(lambda _, y, x: (x / (x**2 + y**2), -y / (x**2 + y**2))),
    native="special",
)

declare("lgamma", tails.lgamma, (POSITIVE,), derivative=partials(lambda _, x: [call("digamma", x)]), native="special")
_monotone("digamma", special("digamma"), POSITIVE, 1, lambda _, x: call("trigamma", x), range=REAL, native="further")
declare("trigamma", lambda x: special("zeta")(2, x), (POSITIVE,), POSITIVE, direction=(-1,), native="further")
declare(
    "log_ways",
    tails.log_ways,
    (POSITIVE, NON_NEGATIVE, REAL, REAL),
    derivative=partials(lambda _, size, count, *rest: (*[call("digamma", size + count)] * 2, -1, -1)),
    native="special",
)


def _even_odds(eps: Any, mass: Any, steps: Any) -> Any:
    """Bisects for the p at which Beta(mass (1 - p), mass p) has median eps."""
    low, high = np.zeros(()), np.ones(())
    for _ in range(55):
        p = (low + high) / 2
        below = special("betainc")(mass * (1 - p), mass * p, eps) < 0.5
        low, high = np.where(below, p, low), np.where(below, high, p)
    return low ** (1 / steps)


declare("even_odds", _even_odds, (OPEN_UNIT, POSITIVE, Interval(1.0, has_low=True, whole=True)), OPEN_UNIT)
