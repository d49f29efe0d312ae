"""Turnbull's estimate of a distribution from intervals. Under censoring on one side it is Kaplan and Meier's."""

from __future__ import annotations

import numpy as np


def self_consistent(low: np.ndarray, high: np.ndarray, masses: np.ndarray, steps: int, tolerance: float) -> np.ndarray:
    """The masses of some cells, where row i lies in cells `low[i]` to `high[i] - 1`.

    Cells that no row tells apart keep the proportions of the `masses` that it starts from.
    """
    edges = len(masses) + 1
    pairs, counts = np.unique(low * edges + high, return_counts=True)
    low, high, shares = pairs // edges, pairs % edges, counts / counts.sum()
    cdf = np.append(0, masses.cumsum())
    for _ in range(steps):
        weights = shares / np.maximum(cdf[high] - cdf[low], 1e-12)
        covering = (np.bincount(low, weights, edges) - np.bincount(high, weights, edges)).cumsum()[:-1]
        masses = masses * np.maximum(covering, 0)
        before, cdf = cdf, np.append(0, masses.cumsum())
        if abs(cdf - before).max() < tolerance:
            break
    return masses
