"""Logarithms of tail probabilities on arrays.

SciPy gives the probabilities until they underflow, and continued fractions then take over. At huge shapes, where both
fail, the tail is the normal one of the adjusted root of the deviance, Barndorff-Nielsen's r*, which errs by less than
1e-7 of it. A tail that a tiny shape makes small is in proportion to that shape, so it is scaled from a larger one's.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

# Up to a large shape, differences of log gamma functions are right to 1e-9.
TINY_SHAPE, LARGE_SHAPE, HUGE_SHAPE = 1e-50, 1e5, 1e6
LEAST_PROBABILITY = 1e-280
LOG_ROOT_2PI = math.log(2 * math.pi) / 2
FRACTION_DEPTH = 30  # so far out in a tail, the continued fractions converge in a few terms
_MAX_TERMS = 10_000_000


def special(name: str) -> Callable[..., Any]:
    """Imported on first use, which keeps SciPy off the path of `ddplang check`."""
    return lambda *args: getattr(import_module("scipy.special"), name)(*args)


def lgamma(x: Any) -> Any:
    return math.lgamma(x) if np.ndim(x) == 0 and 0 < x < 1e300 else special("gammaln")(x)


def _logarithm(probability: Any, far_out: Callable[[], Any]) -> Any:
    underflows = probability < LEAST_PROBABILITY
    if not np.any(underflows):
        return np.log(probability)
    tail = far_out()
    return np.where(underflows & ~np.isnan(tail), tail, np.log(probability))


def _log_fraction(numerator: Callable[[int], Any], denominator: Callable[[int], Any]) -> Any:
    """The log of d(0) + n(1) / (d(1) + n(2) / (d(2) + ...))."""
    value = denominator(FRACTION_DEPTH)
    for k in range(FRACTION_DEPTH, 0, -1):
        value = denominator(k - 1) + numerator(k) / value
    return np.log(value)


def log_ways(size: Any, count: Any, lgamma_size: Any, log_factorial: Any) -> Any:
    """lgamma(size + count) less the last two, which are lgamma(size) and lgamma(count + 1)."""
    flipped, total = count > size, size + count
    base, step = np.where(flipped, count + 1, size), np.where(flipped, size - 1, count)
    rise = step * (np.log(total) - 1) + (base - 0.5) * np.log1p(step / base) - step / total / (12 * base)
    plain = lgamma(total) - lgamma_size - log_factorial
    return np.where(base > LARGE_SHAPE, rise - np.where(flipped, lgamma_size, log_factorial), plain)


def _log_ways(size: Any, count: Any) -> Any:
    return log_ways(size, count, lgamma(size), lgamma(count + 1))


def _deviance(shape: Any, gap: Any, log_ratio: Any) -> Any:
    share = gap / shape
    series = np.polynomial.polynomial.polyval(-share, 1 / np.arange(2, 10))
    return np.where(abs(share) < 0.01, gap * share * series, gap - shape * log_ratio)


def _adjusted_root(deviance: Any, z: Any, skew: Any) -> Any:
    root = np.copysign(np.sqrt(2 * deviance), z)
    return root + np.where(abs(z) < 1e-3, skew / 3, np.where(abs(root) < 1e10, np.log(z / root) / root, 0))


def _log_gamma_tail(a: Any, x: Any, side: int, probability: Any, log_fraction: Callable[[], Any]) -> Any:
    usual = _logarithm(probability, lambda: a * np.log(x) - x - lgamma(a) - log_fraction())
    root = _adjusted_root(_deviance(a, x - a, np.log(x) - np.log(a)), (x - a) / np.sqrt(a), a**-0.5)
    return np.where((a > HUGE_SHAPE) & (x > 0) & (x < np.inf), special("log_ndtr")(side * root), usual)


def log_gamma_lower(a: Any, x: Any) -> Any:
    def numerator(k: int) -> Any:
        return -(a + k // 2) * x if k % 2 else k // 2 * x

    return _log_gamma_tail(a, x, 1, special("gammainc")(a, x), lambda: _log_fraction(numerator, lambda k: a + k))


def log_gamma_upper(shape: Any, x: Any) -> Any:
    a = np.maximum(shape, TINY_SHAPE)
    return np.log(shape / a) + _log_gamma_tail(
        a, x, -1, special("gammaincc")(a, x), lambda: _log_fraction(lambda k: k * (a - k), lambda k: x - a + 2 * k + 1)
    )


def log_beta_lower(first: Any, second: Any, x: Any, y: Any) -> Any:
    """y is 1 - x, with digits of its own. The fraction is DiDonato and Morris's, which uses them."""
    a, b = np.maximum(first, TINY_SHAPE), np.maximum(second, TINY_SHAPE)
    log_factor = np.log(second / b) - np.log((first + second) / (a + b))
    log_x, log_y = np.where(x < y, np.log(x), np.log1p(-y)), np.where(x < y, np.log1p(-x), np.log(y))
    gap, sd = x * b - y * a, np.sqrt(a / (a + b) * b)

    def numerator(m: int) -> Any:
        ratio = x / (a + (2 * m - 1))
        return m * ((b - m) * ratio * (a + (m - 1))) * ((a + b + (m - 1)) * ratio)

    def denominator(m: int) -> Any:
        last = (a + m) / (a + 2 * m + 1) * (1 - gap + m * (1 + y))
        return m + m * ((b - m) * x / (a + (2 * m - 1))) + last if m else last

    def far_out() -> Any:
        return a * log_x + b * log_y + _log_ways(a, b) + np.log(b) - _log_fraction(numerator, denominator)

    p, q = np.minimum(a, 1e100), np.minimum(b, 1e100)  # beyond it, only the products with x and y matter
    from_left = special("betainc")(p, q, np.minimum(x * (b / q), 1))
    usual = _logarithm(np.where(x < y, from_left, special("betaincc")(q, p, np.minimum(y * (a / p), 1))), far_out)
    deviance = _deviance(a, gap, log_x + np.log1p(b / a)) + _deviance(b, -gap, log_y + np.log1p(a / b))
    huge = special("log_ndtr")(_adjusted_root(deviance, gap / sd, (b - a) / (a + b) / sd))
    return np.where(
        x <= 0, -np.inf, np.where(y <= 0, 0, np.where(np.minimum(a, b) > HUGE_SHAPE, huge, usual + log_factor))
    )


def log_t_lower(df: Any, z: Any) -> Any:
    def far_out() -> Any:
        return log_beta_lower(df / 2, 0.5, df / (df + z * z), z * z / (df + z * z)) - np.log(2)

    return _logarithm(special("stdtr")(df, z), far_out)


def _log_beta_binomial_sum(first: float, last: float, n: float, a: float, b: float) -> float:
    first, last = max(first, 0), min(last, n)
    if not 0 <= last - first < _MAX_TERMS:
        return -np.inf if last < first else np.nan
    k = np.arange(first, last + 1)
    return special("logsumexp")(_log_ways(a, k) + _log_ways(b, n - k)) - _log_ways(a + b, n)


log_beta_binomial_sum = np.vectorize(_log_beta_binomial_sum, otypes=[float])
