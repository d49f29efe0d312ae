"""What each operator computes on arrays. `ddplang.runtime` has a compiled function of the same name."""

from __future__ import annotations

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np


def _special(name: str) -> Callable[..., Any]:
    """Imported on first use, which keeps SciPy off the path of `ddplang check`."""
    return lambda *args: getattr(import_module("scipy.special"), name)(*args)


def _logarithm_of(name: str) -> Callable[..., Any]:
    return lambda *args: np.log(_special(name)(*args))


def _lgamma(x: Any) -> Any:
    return math.lgamma(x) if np.ndim(x) == 0 and 0 < x < 1e300 else _special("gammaln")(x)


def _even_odds(eps: Any, mass: Any, steps: Any) -> Any:
    """Bisects for the p at which Beta(mass (1 - p), mass p) has median eps."""
    low, high = 0.0, 1.0
    for _ in range(55):
        p = (low + high) / 2
        below = _special("betainc")(mass * (1 - p), mass * p, eps) < 0.5
        low, high = np.where(below, p, low), np.where(below, high, p)
    return low ** (1 / steps)


def _beta_binomial_sum(first: Any, last: Any, n: Any, a: Any, b: Any) -> Any:
    cdf = import_module("scipy.stats").betabinom(n, a, b).cdf
    return np.log(cdf(last) - cdf(first - 1))


NUMPY: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "power": np.power,
    "scaled": lambda factor, logarithm: np.where(factor == 0, 0.0, factor * logarithm),
    "less": lambda a, b: 1.0 * (a < b),
    "at_most": lambda a, b: 1.0 * (a <= b),
    "equal": lambda a, b: 1.0 * (a == b),
    "missing": lambda x: 1.0 * np.isnan(x),
    "where": np.where,
    "min": np.minimum,
    "max": np.maximum,
    "abs": np.abs,
    "floor": np.floor,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "log1m": lambda x: np.log1p(-x),
    "log1mexp": lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(np.minimum(x, 0)))),
    "logaddexp": np.logaddexp,
    "softplus": lambda x: np.logaddexp(0, x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "cos": np.cos,
    "atan2": np.arctan2,
    "lgamma": _lgamma,
    "Phi": _special("ndtr"),
    "log_Phi": _special("log_ndtr"),
    "log_gamma_lower": _logarithm_of("gammainc"),
    "log_gamma_upper": _logarithm_of("gammaincc"),
    "log_beta_lower": _logarithm_of("betainc"),
    "log_t_lower": _logarithm_of("stdtr"),
    "log_beta_binomial_sum": _beta_binomial_sum,
    "even_odds": _even_odds,
}
