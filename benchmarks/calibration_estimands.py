"""Simulated studies for the starters whose results are incidences and areas under ROC curves."""

from collections.abc import Callable
from functools import partial

import numpy as np
from calibration_truths import LANDMARKS, Rng, Study
from scipy import stats
from scipy.special import ndtr

# In each arm, the chance that the event of interest is the one that comes; then the law of each kind's time.
RIVALS = {
    "early and late": ([0.5, 0.3], stats.lognorm(0.7, scale=200), stats.gamma(3, scale=300)),
    "rare": ([0.1, 0.15], stats.expon(scale=500), stats.fisk(1.5, scale=600)),
}


def competing(truth: str, rng: Rng) -> Study:
    """A hundred patients in each arm."""
    (chances, own, other), group = RIVALS[truth], np.repeat([0, 1], 100)
    is_own, end = rng.random(200) < np.take(chances, group), rng.uniform(600, 1500, 200)
    time = np.where(is_own, own.rvs(200, random_state=rng), other.rvs(200, random_state=rng))
    table = {"time": np.round(np.minimum(time, end)), "cause": (time <= end) * (2 - is_own), "group": group}
    options = {"y": LANDMARKS, "response": "time", "at": {"group": [0, 1]}}
    return Study(table, {"risks": ("incidence", options, np.outer(chances, own.cdf(LANDMARKS)))})


# The share of cases whose marker is raised, by how many sds at each x, and how the marker is then transformed.
MARKERS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray], np.ndarray]]] = {
    "log-normal, fading": (1.0, lambda x: 1.3 - 0.7 * x, lambda z: np.exp(0.6 * z)),
    "half are raised": (0.5, lambda x: 3 + 0 * x, lambda z: z),
}


def marker(truth: str, rng: Rng) -> Study:
    """There are 120 controls and 80 cases, whose x is higher."""
    (share, rise, transformed), diseased, at = MARKERS[truth], np.arange(200) < 80, np.array([-0.5, 0.0, 0.7])
    x = rng.uniform(-1, 1, 200) + 0.3 * diseased
    y = transformed(rng.normal(x + diseased * (rng.random(200) < share) * rise(x)))
    areas = share * ndtr(rise(at) / np.sqrt(2)) + (1 - share) / 2
    options = {"column": "diseased", "a": 0, "b": 1, "at": {"x": at}}
    return Study({"y": y, "diseased": diseased, "x": x}, {"areas": ("auc", options, areas)})


ESTIMANDS: dict[str, dict[str, Callable[[Rng], Study]]] = {
    "competing-risks": {name: partial(competing, name) for name in RIVALS},
    "roc": {name: partial(marker, name) for name in MARKERS},
}
