"""The largest gap between two random cdfs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.posterior.functionals import Response
from ddplang.symbolic.expr import ARGUMENT

_MIDDLE = (np.arange(31) + 0.5) / 31
_TAIL = _MIDDLE[0] / 2.5 ** np.arange(4, 0, -1)
_LEVELS = np.concatenate([_TAIL, _MIDDLE, 1 - _TAIL[::-1]])
_STEPS, _SPLITS, _ROUNDS = 6, np.array([0.25, 0.5, 0.75]), 10
_ABSOLUTE_ERROR, _RELATIVE_ERROR = 1e-3, 5e-3


def _reach(y: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How large the gap might be in each step. Only where the density is uneven can a narrow component hide."""
    gaps, rises = first - second, (np.diff(first), np.diff(second))
    with np.errstate(all="ignore"):
        densities = np.maximum(*rises) / np.diff(y)
        ratios = np.nan_to_num(densities[..., 1:] / densities[..., :-1])
        uneven = np.pad(1 - np.minimum(ratios, 1 / abs(ratios)), ((0, 0), (0, 0), (1, 1)))
    uneven = np.clip(np.maximum(uneven[..., 1:], uneven[..., :-1]), 0, 1)
    hidden = uneven * (uneven * np.minimum(*rises) + 0.3 * abs(np.diff(gaps)))
    return np.maximum(abs(gaps[..., 1:]), abs(gaps[..., :-1])) + hidden


def _summit(y: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The top of the parabola through the largest gap so far and its neighbours."""
    gaps = abs(first - second)
    around = np.clip(gaps.argmax(axis=-1), 1, y.shape[-1] - 2)[..., None] + np.arange(-1, 2)
    y, gaps = np.take_along_axis(y, around, -1), np.take_along_axis(gaps, around, -1)
    with np.errstate(all="ignore"):
        slopes = np.diff(gaps) / np.diff(y)
        share = np.clip(np.nan_to_num(-slopes[..., :1] / np.diff(slopes)), 0, 1)
    return (y[..., :1] + y[..., 1:2] + share * (y[..., 2:] - y[..., :1])) / 2


def largest_gaps(first: Response, second: Response) -> np.ndarray:
    """With shape (draw, point). From each draw's own quantiles, it divides the steps that could hold a larger gap."""
    log_cdf, whole = first.law.log_cdf(ARGUMENT), first.law.discrete
    y = np.clip(first.probabilities(log_cdf, _LEVELS[None, None], inverse=True), -1e300, 1e300)

    def before(values: np.ndarray) -> np.ndarray:
        return values - 1 if whole else np.nextafter(values, -np.inf)

    # Equal quantiles mark a jump, and the gap may be largest just under it.
    y[..., :-1] = np.where(y[..., :-1] == y[..., 1:], before(y[..., :-1]), y[..., :-1])
    y[..., 0] = before(y[..., 0])
    found, pending, known = np.zeros(y.shape[:2]), np.arange(len(y)), np.zeros((3, *y.shape[:2], 0))
    for attempt in range(_ROUNDS):
        fitted = first.fitted.select(pending)
        cdfs = [replace(each, fitted=fitted).probabilities(log_cdf, y) for each in (first, second)]
        known = np.concatenate([known, [y, *cdfs]], axis=-1)
        known = np.take_along_axis(known, known[:1].argsort(kind="stable"), -1)
        found[pending] = abs(known[1] - known[2]).max(axis=-1)
        reach = _reach(*known) * (known[0, ..., :-1] < before(known[0, ..., 1:]))
        enough = (1 + _RELATIVE_ERROR) * found[pending] * bool(attempt) + _ABSOLUTE_ERROR
        unsure = (reach.max(axis=-1) > enough).any(axis=1)
        if not unsure.any():
            break
        pending, known = pending[unsure], known[:, unsure]
        steps = np.argpartition(-reach[unsure], _STEPS)[..., :_STEPS]
        low, high = (np.take_along_axis(known[0], steps + side, -1)[..., None] for side in (0, 1))
        y = np.concatenate([(low + (high - low) * _SPLITS).reshape(*steps.shape[:2], -1), _summit(*known)], axis=-1)
        y = np.round(y) if whole else y
    return found
