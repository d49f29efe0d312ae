"""Grids of a response for integrals over it, and how fine they must be.

An integral is summed over the cells of a grid, and again over their halves. Each sum errs by the square of its step,
so Richardson's extrapolation of the two errs by the fourth power. The grid follows the quantiles of a few trial draws,
and is as coarse as agrees, in those draws, with a very fine one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from ddplang.posterior.functionals import Response

TRIAL_DRAWS = 16
CELLS = (16, 32, 64, 128, 256, 768)
TOLERANCE = 2e-4  # of a probability

_LEVELS = ndtr(np.linspace(-4, 4, 49))


def least_that_agrees(result: Callable[[int], np.ndarray], sizes: Sequence[int], tolerance: float = TOLERANCE) -> int:
    """The first of the sizes whose result is that of the last."""
    best = result(sizes[-1])
    return next((size for size in sizes[:-1] if abs(result(size) - best).max() <= tolerance), sizes[-1])


def landmarks(responses: Sequence[Response]) -> np.ndarray:
    """For each point, sorted quantiles of these responses in half of the trial draws. The rest put them to the test."""
    some = (replace(each, fitted=each.fitted.thinned(TRIAL_DRAWS).thinned(TRIAL_DRAWS // 2)) for each in responses)
    found = np.concatenate([each.inverse_cdf(_LEVELS[None, None]) for each in some])
    return np.sort(np.clip(found, -1e300, 1e300).swapaxes(0, 1).reshape(found.shape[1], -1))


def spread_over(marks: np.ndarray, cells: int) -> np.ndarray:
    """Evenly spaced ranks along the last axis, from the first to the last."""
    return marks[..., np.linspace(0, marks.shape[-1] - 1, cells + 1).round().astype(int)]


def extrapolated(coarse: Any, fine: Any) -> Any:
    return (4 * fine - coarse) / 3
