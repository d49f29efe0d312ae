"""How likely a normal vector is to obey an order. A move that adds a component needs its prior's true density."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ddplang.ir import graph
from ddplang.symbolic.tails import special
from ddplang.threads import one_thread

_MOST_STEPS = 500_000
_LEAST_BATCHES, _MOST_BATCHES, _PARTICLES, _LARGEST_ERROR = 10, 60, 40_000, 0.002


@one_thread()
def precision_and_root(cov: np.ndarray) -> np.ndarray:
    return np.concatenate([np.linalg.inv(cov).ravel(), np.linalg.cholesky(cov).ravel()])


def _by_counting(size: int, edges: Sequence[graph.Edge]) -> float:
    """Exchangeable cells are in each ranking equally often. Rankings are counted by the sets of lowest cells."""
    below = [sum(1 << low for low, high in edges if high == cell) for cell in range(size)]
    ways, steps = Counter({0: 1}), 0
    for _ in range(size):
        if (steps := steps + size * len(ways)) > _MOST_STEPS:
            return math.nan
        ways, earlier = Counter(), ways
        for placed, count in earlier.items():
            for cell in range(size):
                if not placed >> cell & 1 and below[cell] & placed == below[cell]:
                    ways[placed | 1 << cell] += count
    return math.log(ways.total()) - math.lgamma(size + 1)


def _batches_needed(estimates: Sequence[float]) -> float:
    return float(np.var(estimates, ddof=1)) / _LARGEST_ERROR**2


def _by_sampling(mean: np.ndarray, cov: np.ndarray, edges: Sequence[graph.Edge]) -> float:
    """Cells are drawn upwards, each above those under it; the weight of a draw is the chance of that."""
    upwards, rng = graph.sorted_upwards(len(mean), edges), np.random.default_rng(0)
    root, estimates = np.linalg.cholesky(cov[np.ix_(upwards, upwards)]), list[float]()
    while len(estimates) < _LEAST_BATCHES or len(estimates) < _batches_needed(estimates) <= _MOST_BATCHES:
        (noise, values), weights = np.zeros((2, len(mean), _PARTICLES)), np.zeros(_PARTICLES)
        for k, cell in enumerate(upwards):
            centre = mean[cell] + root[k] @ noise
            floor = np.max([centre - np.inf, *(values[low] for low, high in edges if high == cell)], axis=0)
            log_above = special("log_ndtr")((centre - floor) / root[k, k])
            noise[k] = -special("ndtri_exp")(log_above - rng.exponential(size=_PARTICLES))
            values[cell], weights = centre + root[k, k] * noise[k], weights + log_above
        estimates.append(special("logsumexp")(weights) - math.log(_PARTICLES))
    is_precise = _batches_needed(estimates) <= len(estimates)
    return float(special("logsumexp")(estimates) - math.log(len(estimates))) if is_precise else math.nan


@one_thread()
def log_normaliser(mean: np.ndarray, cov: np.ndarray, edges: Sequence[graph.Edge]) -> float:
    """The log integral of exp(-(x - mean)' cov^-1 (x - mean) / 2) over the order; NaN if not known to 0.2%."""
    size = len(mean)
    is_exchangeable = np.ptp(mean) == 0 and np.array_equal(cov, cov[0, 0] * np.eye(size))
    log_chance = _by_counting(size, edges) if is_exchangeable else _by_sampling(mean, cov, edges)
    return log_chance + np.linalg.slogdet(2 * np.pi * cov)[1] / 2
