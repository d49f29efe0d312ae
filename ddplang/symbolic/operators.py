"""What each operator computes on arrays. `ddplang.native` has a compiled function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ddplang.symbolic import tails
from ddplang.symbolic.tails import special


def _even_odds(eps: Any, mass: Any, steps: Any) -> Any:
    """Bisects for the p at which Beta(mass (1 - p), mass p) has median eps."""
    low, high = np.zeros(()), np.ones(())
    for _ in range(55):
        p = (low + high) / 2
        below = special("betainc")(mass * (1 - p), mass * p, eps) < 0.5
        low, high = np.where(below, p, low), np.where(below, high, p)
    return low ** (1 / steps)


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
    "lgamma": tails.lgamma,
    "log_ways": tails.log_ways,
    "Phi": special("ndtr"),
    "log_Phi": special("log_ndtr"),
    "log_gamma_lower": tails.log_gamma_lower,
    "log_gamma_upper": tails.log_gamma_upper,
    "log_beta_lower": tails.log_beta_lower,
    "log_beta_upper": lambda a, b, x, y: tails.log_beta_lower(b, a, y, x),
    "log_t_lower": tails.log_t_lower,
    "log_beta_binomial_sum": tails.log_beta_binomial_sum,
    "even_odds": _even_odds,
}
