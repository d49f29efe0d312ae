"""Turnbull's estimate of a distribution from intervals. Under censoring on one side it is Kaplan and Meier's."""

from __future__ import annotations

import numpy as np

_MOST_POINTS, _MOST_STEPS, _TOLERANCE = 1000, 2000, 1e-6


def self_consistent(
    low: np.ndarray,
    high: np.ndarray,
    masses: np.ndarray,
    steps: int,
    tolerance: float,
    copies: np.ndarray | None = None,
) -> np.ndarray:
    """The masses of some cells, where row i lies in cells `low[i]` to `high[i] - 1`.

    Cells that no row tells apart keep the proportions of the `masses` that it starts from.
    """
    edges = len(masses) + 1
    pairs, places = np.unique(low * edges + high, return_inverse=True)
    counts = np.bincount(places, copies)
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


def turnbull_cdf(low: np.ndarray, high: np.ndarray, copies: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the cdf of values in (low, high], or at both where they are equal.

    The data do not say how it rises between two neighbouring ends, so those are joined by a straight line.
    """
    ends = np.concatenate([low, high])
    points = np.unique(ends[np.isfinite(ends)])
    points = points[np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))]
    # Point k is cell 2k + 1, and the gap before it is cell 2k.
    last = np.searchsorted(points, high, "left") + np.searchsorted(points, high, "right") + 1
    first = np.searchsorted(points, low, "left") + np.searchsorted(points, low, "right")
    first = np.minimum(first + first % 2, last - 1)
    # Only the stretches from a start to the very next end can hold mass, and within one a gap is given it all.
    cells = np.arange(2 * len(points) + 1)
    starts, stops = np.isin(cells, first), np.isin(cells + 1, last)
    latest_start, latest_stop = (np.maximum.accumulate(np.where(each, cells, -1)) for each in (starts, stops))
    innermost = stops & (latest_start > np.append(-1, latest_stop[:-1]))
    masses = np.bincount(latest_start[innermost], minlength=len(cells)) / innermost.sum()
    return np.repeat(points, 2), self_consistent(first, last, masses, _MOST_STEPS, _TOLERANCE, copies).cumsum()[:-1]
