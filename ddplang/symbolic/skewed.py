"""The entry for the log cdf of the standard skew-normal law, Phi(z) - 2 T(z, slant), where T is Owen's function.

That difference cancels in the short tail, so every case is written in the wedge W(h, a) = 2 P(X > h, Y > a X), for
standard normal X and Y and h, a >= 0. With a far corner a h, it is a Gauss-Laguerre sum of its integral over the slope
Y / X. Otherwise it follows from T at a slope below 1, by Owen's (1956) reflection, and a Gauss-Legendre sum.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ddplang.symbolic.derivatives import partials
from ddplang.symbolic.expr import Expr, call, exp
from ddplang.symbolic.interval import REAL, Interval
from ddplang.symbolic.operators import declare
from ddplang.symbolic.tails import LOG_ROOT_2PI, special

FAR_CORNER = 3.0
LAGUERRE = tuple(map(tuple, np.transpose(np.polynomial.laguerre.laggauss(16)).tolist()))
LEGENDRE = tuple(map(tuple, np.transpose(np.polynomial.legendre.leggauss(20))[10:].tolist()))  # from 0 to 1


def _log_wedge(h: Any, a: Any) -> Any:
    corner = a * h
    stretches = [(1 + 2 * node / corner / corner, weight) for node, weight in LAGUERRE]
    total = sum(weight / (np.sqrt(stretch) * (1 + a * a * stretch)) for stretch, weight in stretches)
    remote = np.log(total / np.pi) - np.log(corner) - np.log(h) - (h * h + corner * corner) / 2
    near, far, ratio = np.minimum(h, corner), np.maximum(h, corner), np.minimum(a, 1 / a)
    owen = ratio / np.pi * sum(w * np.exp(-((near * x) ** 2) / 2) / (1 + (ratio * x) ** 2) for x, w in LEGENDRE)
    tail = special("erfcx")(far / math.sqrt(2)) / 2
    close = np.where(a > 1, owen - tail * special("erf")(near / math.sqrt(2)), tail - owen)
    return np.where(corner > FAR_CORNER, remote, np.log(close) - far * far / 2)


def _log_skew_lower(z: Any, slant: Any) -> Any:
    h = abs(z)
    wedge, both = _log_wedge(h, abs(slant)), math.log(2) + special("log_ndtr")(-h)
    long_tail = both + np.log1p(-np.exp(wedge - both))
    central = np.logaddexp(np.log(special("erf")(h / math.sqrt(2))), wedge)
    right = np.where(slant < 0, np.log1p(-np.exp(wedge)), np.where(h < 1, central, np.log1p(-np.exp(long_tail))))
    return np.where(
        h > 1e150, np.where(z < 0, -np.inf, 0), np.where(z < 0, np.where(slant < 0, long_tail, wedge), right)
    )


def log_skew_density(z: Expr, slant: Expr) -> Expr:
    return math.log(2) - LOG_ROOT_2PI - 0.5 * z**2 + call("log_Phi", slant * z)


def _slopes(tail: Expr, z: Expr, slant: Expr) -> tuple[Expr, Expr]:
    return exp(log_skew_density(z, slant) - tail), -exp(-(1 + slant**2) * z**2 / 2 - tail) / (math.pi * (1 + slant**2))


declare(
    "log_skew_lower",
    _log_skew_lower,
    (REAL, REAL),
    Interval.closed(-math.inf, 0.0),
    direction=(1, -1),
    derivative=partials(_slopes),
    native="further",
    vectorises=False,
)
