"""Studies in twelve centres of unequal sizes. No truth is a mixture whose centres share their components exactly."""

from collections.abc import Callable
from functools import partial

import numpy as np
from calibration_truths import ERRORS, Rng, Study
from scipy import stats

SIZES = [3, 5, 8, 12, 15, 20, 25, 30, 40, 50, 70, 100]
_SHARES = (np.arange(2000) + 0.5) / 2000
Quantiles = Callable[[np.ndarray], np.ndarray]


def _moved(errors: str, spread: float, widening: float, rng: Rng) -> Quantiles:
    mean, sd = rng.normal(0, spread), np.exp(rng.normal(0, widening))
    return lambda shares: mean + sd * ERRORS[errors](shares)


def _responding(rng: Rng) -> Quantiles:
    grid, share = np.linspace(-6, 12, 2001), rng.beta(1.5, 4)
    below = (1 - share) * stats.t.cdf(grid, 8) + share * stats.norm.cdf(grid, 3.5 + rng.normal(0, 0.2))
    return lambda shares: np.interp(shares, below, grid)


# Each draws one centre's quantile function.
CENTRES: dict[str, Callable[[Rng], Quantiles]] = {
    "alike, skewed": partial(_moved, "skewed", 0, 0),
    "shifted": partial(_moved, "normal", 0.5, 0),
    "shifted and widened, contaminated": partial(_moved, "contaminated", 0.4, 0.25),
    "log-normal": lambda rng: stats.lognorm(0.6, scale=np.exp(rng.normal(0, 0.3))).ppf,
    "some respond": _responding,
}


def centres(truth: str, rng: Rng) -> Study:
    """The risk is that of passing the 80% point of all the centres together."""
    quantiles, at = [CENTRES[truth](rng) for _ in SIZES], {"centre": list(range(len(SIZES)))}
    whole = np.array([each(_SHARES) for each in quantiles])
    cutoff = float(np.quantile(whole, 0.8))
    y = np.concatenate([each(rng.random(size)) for each, size in zip(quantiles, SIZES, strict=True)])
    targets = {
        "means": ("mean", {"at": at}, whole.mean(1)),
        "risks": ("survival", {"y": cutoff, "at": at}, (whole > cutoff).mean(1)),
    }
    return Study({"centre": np.repeat(at["centre"], SIZES), "y": y}, targets)


OF_CENTRES = {"centres": {name: partial(centres, name) for name in CENTRES}}
