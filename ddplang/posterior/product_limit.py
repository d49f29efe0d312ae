"""The classical estimates from right-censored times, which plots draw under the model's."""

from __future__ import annotations

import numpy as np


def aalen_johansen(
    times: np.ndarray, events: np.ndarray, copies: np.ndarray, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times, and each cause's cumulative incidence just after each. `events` has a row for each cause.

    A row is at risk after its entry, up to and including its time. With one cause this is 1 less Kaplan and Meier's
    estimate.
    """
    distinct, places = np.unique(times, return_inverse=True)
    joined = np.bincount(np.searchsorted(distinct, entries, "right"), copies, len(distinct) + 1).cumsum()[:-1]
    left = np.bincount(places, copies)
    at_risk = np.maximum(joined - left.cumsum() + left, 1)
    hazards = np.array([np.bincount(places, copies * each) for each in events]) / at_risk
    before = np.append(1, np.cumprod(1 - hazards.sum(axis=0))[:-1])
    return distinct, np.cumsum(before * hazards, axis=1)
