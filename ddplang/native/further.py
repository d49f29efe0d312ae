"""Special functions that few models need. Those marked inline are pure arithmetic, so loops over them vectorise."""

from __future__ import annotations

import math

import numpy as np

from ddplang.native.jit import choose, in_order, inline, polynomial
from ddplang.native.special import INF, LOG_2, exp, log, log1mexp, log_Phi
from ddplang.symbolic.skewed import FAR_CORNER, LAGUERRE, LEGENDRE

_expm1_series = polynomial([1 / math.factorial(k) for k in range(1, 10)])
# Asymptotic series in 1 / x^2, which are good to 1e-13 from 8 on.
_digamma_series = polynomial([1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760])
_trigamma_series = polynomial([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])


@inline
def expm1(x: float) -> float:
    return choose(abs(x) < 0.1, x * _expm1_series(x), exp(x) - 1.0)


@inline
def _pairs(x: float) -> tuple[float, float, float, float]:
    """The reciprocals of x (x + 7), (x + 1) (x + 6), and so on, for one division."""
    a = x * (x + 7.0)
    b, c, d = a + 6.0, a + 10.0, a + 12.0
    inverse = 1.0 / (a * b * (c * d))
    of_first, of_last = inverse * (c * d), inverse * (a * b)
    return of_first * b, of_first * a, of_last * d, of_last * c


@inline
def digamma(x: float) -> float:
    a, b, c, d = _pairs(x)
    raised = choose(x < 8.0, x + 8.0, x)
    inverse = 1.0 / raised
    series = log(raised) - 0.5 * inverse - inverse * inverse * _digamma_series(inverse * inverse)
    return series - choose(x < 8.0, (2.0 * x + 7.0) * (a + b + c + d), 0.0)


@inline
def trigamma(x: float) -> float:
    a, b, c, d = _pairs(x)
    inverse = 1.0 / choose(x < 8.0, x + 8.0, x)
    series = inverse * (1.0 + inverse * (0.5 + inverse * _trigamma_series(inverse * inverse)))
    squares = (2.0 * x + 7.0) * (2.0 * x + 7.0) * (a * a + b * b + c * c + d * d) - 2.0 * (a + b + c + d)
    return series + choose(x < 8.0, squares, 0.0)


@in_order
def _log_wedge(h: float, a: float) -> float:
    """As `ddplang.symbolic.skewed` works it out and explains."""
    corner, total = a * h, 0.0
    if corner > FAR_CORNER:
        for node, weight in LAGUERRE:
            stretch = 1 + 2 * node / corner / corner
            total += weight / (np.sqrt(stretch) * (1 + a * a * stretch))
        return np.log(total / np.pi) - np.log(corner) - np.log(h) - (h * h + corner * corner) / 2
    near, ratio, bell = min(h, corner), 1 / a if a > 1 else a, 0.0
    for node, weight in LEGENDRE:
        height = weight * exp(-((near * node) ** 2) / 2)
        total, bell = total + height / (1 + (ratio * node) ** 2), bell + height
    far = max(h, corner)
    tail = np.exp(log_Phi(-far) + far * far / 2) if far < 1e4 else (1 - 1 / far / far) / far / math.sqrt(2 * math.pi)
    owen = ratio * total / np.pi
    return np.log(owen - tail * bell * near * math.sqrt(2 / math.pi) if a > 1 else tail - owen) - far * far / 2


@in_order
def log_skew_lower(z: float, slant: float) -> float:
    h = abs(z)
    if h > 1e150:
        return -INF if z < 0 else 0.0
    wedge, both = _log_wedge(h, abs(slant)), LOG_2 + log_Phi(-h)
    if z < 0:
        return wedge if slant >= 0 else both + log1mexp(wedge - both)
    if slant < 0:
        return log1mexp(wedge)
    if h < 1:
        return np.logaddexp(np.log(math.erf(h / math.sqrt(2))), wedge)
    return log1mexp(both + log1mexp(wedge - both))
