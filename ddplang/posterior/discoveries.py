"""The Bayesian false discovery rate of many tests."""

from __future__ import annotations

import numpy as np

_STANDARD_ERRORS = 3


def q_values(p_null: np.ndarray) -> np.ndarray:
    """For each test, the expected share of true nulls among those whose null is at most as probable as its own."""
    ascending = np.sort(p_null)
    counts = np.searchsorted(ascending, p_null, side="right")
    return np.cumsum(ascending)[counts - 1] / counts


def prior_expects_too_few_nulls(p_null: np.ndarray, prior_null: np.ndarray) -> bool:
    """Under the prior, a posterior probability has the prior one as its mean, and varies no more than a coin."""
    return bool((p_null - prior_null).sum() > _STANDARD_ERRORS * np.sqrt((prior_null * (1 - prior_null)).sum()))
