"""The numbers that summarise a column, from which priors take their scale.

Each value comes with its number of `copies`, and each result is that of the values written out so many times.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_MAD_OF_A_NORMAL = 0.6744897501960817
_LEAST_RUN = 3  # rows that share a centre, where a numeric column has no replicates
_LOG_MUST_GAIN = 0.95  # near a tie, the plain scale is kept
_FINEST_STEP = 1e-7  # of the largest value; the probability of a narrower interval would lose its digits


def _at_ranks(ordered: np.ndarray, copies: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Places count from 0, among all the copies."""
    return ordered[np.searchsorted(np.cumsum(copies), places, side="right")]


def quantile(values: np.ndarray, copies: np.ndarray, level: Any) -> Any:
    if (copies == 1).all():  # NumPy then needs no sort
        return np.quantile(values, level)
    order, place = np.argsort(values), (copies.sum() - 1) * np.asarray(level)
    low, high = (_at_ranks(values[order], copies[order], end(place)) for end in (np.floor, np.ceil))
    return low + (high - low) * (place % 1)


def _median(values: np.ndarray, copies: np.ndarray) -> float:
    return quantile(values, copies, 0.5)


def _mean(values: np.ndarray, copies: np.ndarray) -> float:
    return np.average(values, weights=copies)


def runs_of(along: np.ndarray, copies: np.ndarray, are_labels: bool) -> np.ndarray:
    """Numbers the rows' groups: the levels, or runs of neighbouring values that are long enough to have a spread."""
    level = np.unique(along, return_inverse=True)[1]
    counts = np.bincount(level, copies)
    if are_labels or counts[counts > 1].sum() >= counts.sum() / 2:
        return level
    return np.unique((np.cumsum(counts) - counts) // _LEAST_RUN, return_inverse=True)[1][level]


def _deviations(values: np.ndarray, copies: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the median of the other rows of the group, rescaled so that small groups do not look tight; with copies."""
    order = np.lexsort((values, groups))
    ordered, copies, groups = values[order], copies[order], groups[order]
    counts = np.bincount(groups, copies)
    first, size = (np.cumsum(counts) - counts)[groups], counts[groups]
    own, others = np.cumsum(copies) - copies - first, np.maximum(size - 1, 1)
    middles = [np.minimum(place + (place >= own), size - 1) for place in ((others - 1) // 2, others // 2)]
    centre = sum(_at_ranks(ordered, copies, first + middle) for middle in middles) / 2
    return (np.abs(ordered - centre) / np.sqrt(1 + 1 / others))[size > 1], copies[size > 1]


def _mad(values: np.ndarray, copies: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Estimates the sd of normal values. Where most values are equal, it rests on the mean deviation instead."""
    gaps = (np.abs(values - _median(values, copies)), copies) if groups is None else _deviations(values, copies, groups)
    return float(_median(*gaps) / _MAD_OF_A_NORMAL or _mean(*gaps) * np.sqrt(np.pi / 2))


def _var(values: np.ndarray, copies: np.ndarray, groups: np.ndarray | None = None) -> float:
    groups = np.zeros(len(values), int) if groups is None else groups
    means = np.bincount(groups, copies * values) / np.bincount(groups, copies)
    return float(np.sum(copies * (values - means[groups]) ** 2) / (copies.sum() - len(means)))


def _knee(values: np.ndarray, copies: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The largest value where logarithms fit better, by Box and Cox's criterion with absolute deviations.

    Other positive values get a knee below them all, which only rules out negative ones.
    """
    if values.min() <= 0:
        return 0.0
    groups, logs = np.zeros(len(values), int) if groups is None else groups, np.log(values)
    plain, logged = (_mean(*_deviations(each, copies, groups)) for each in (values, logs))
    return float(values.max() if logged * np.exp(_mean(logs, copies)) < _LOG_MUST_GAIN * plain else values.min() / 2)


def _resolution(values: np.ndarray, _: np.ndarray) -> float:
    """The largest decimal step of which every value is a multiple, or failing that the least gap between values."""
    distinct = np.unique(np.append(values, 0.0))
    finest = _FINEST_STEP * np.abs(distinct).max()
    for step in 10.0 ** np.arange(np.ceil(np.log10(finest or 1)), 1)[::-1]:
        if np.allclose(distinct / step, whole := np.round(distinct / step), rtol=0, atol=1e-6):
            return float(np.gcd.reduce(whole.astype(np.int64)) * step)
    gaps = np.diff(distinct)
    return float(gaps[gaps > finest].min())


SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "median": _median,
    "min": lambda values, _: values.min(),
    "max": lambda values, _: values.max(),
    "quantile": quantile,
    "sd": lambda *arguments: np.sqrt(_var(*arguments)),
    "var": _var,
    "mad": _mad,
    "knee": _knee,
    "resolution": _resolution,
}


def ranks(values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """From 0 at the least distinct fitted value to 1 at the largest, in equal steps, and straight in between."""
    distinct = np.unique(fitted[np.isfinite(fitted)])
    return np.interp(values, distinct, np.linspace(0, 1, len(distinct)))
