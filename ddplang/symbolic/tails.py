"""Logarithms of tail probabilities on arrays. SciPy gives the probabilities, until they underflow."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

_TINY = 1e-280
_DEPTH = 100  # so far out in a tail, the continued fractions converge in a few terms
_MAX_TERMS = 10_000_000


def special(name: str) -> Callable[..., Any]:
    """Imported on first use, which keeps SciPy off the path of `ddplang check`."""
    return lambda *args: getattr(import_module("scipy.special"), name)(*args)


def _logarithm(probability: Any, far_out: Callable[[], Any]) -> Any:
    underflows = probability < _TINY
    if not np.any(underflows):
        return np.log(probability)
    tail = far_out()
    return np.where(underflows & ~np.isnan(tail), tail, np.log(probability))


def _log_fraction(numerator: Callable[[int], Any], denominator: Callable[[int], Any]) -> Any:
    """The log of d(0) + n(1) / (d(1) + n(2) / (d(2) + ...))."""
    value = denominator(_DEPTH)
    for k in range(_DEPTH, 0, -1):
        value = denominator(k - 1) + numerator(k) / value
    return np.log(value)


def _log_gamma_front(a: Any, x: Any) -> Any:
    return a * np.log(x) - x - special("gammaln")(a)


def log_gamma_lower(a: Any, x: Any) -> Any:
    def numerator(k: int) -> Any:
        return -(a + k // 2) * x if k % 2 else k // 2 * x

    return _logarithm(
        special("gammainc")(a, x), lambda: _log_gamma_front(a, x) - _log_fraction(numerator, lambda k: a + k)
    )


def log_gamma_upper(a: Any, x: Any) -> Any:
    return _logarithm(
        special("gammaincc")(a, x),
        lambda: _log_gamma_front(a, x) - _log_fraction(lambda k: k * (a - k), lambda k: x - a + 2 * k + 1),
    )


def log_beta_lower(a: Any, b: Any, x: Any) -> Any:
    def numerator(k: int) -> Any:
        m = k // 2
        return (-(a + m) * (a + b + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k))

    def far_out() -> Any:
        front = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special("betaln")(a, b)
        return front - _log_fraction(numerator, lambda _: 1.0)

    return _logarithm(special("betainc")(a, b, x), far_out)


def log_t_lower(df: Any, z: Any) -> Any:
    return _logarithm(special("stdtr")(df, z), lambda: log_beta_lower(df / 2, 0.5, df / (df + z * z)) - np.log(2))


def _log_beta_binomial_sum(first: float, last: float, n: float, a: float, b: float) -> float:
    first, last = max(first, 0), min(last, n)
    if not 0 <= last - first < _MAX_TERMS:
        return -np.inf if last < first else np.nan
    k, log_beta = np.arange(first, last + 1), special("betaln")
    terms = log_beta(k + a, n - k + b) - log_beta(k + 1, n - k + 1)
    return special("logsumexp")(terms) - log_beta(a, b) - np.log(n + 1)


log_beta_binomial_sum = np.vectorize(_log_beta_binomial_sum, otypes=[float])
