"""Where a curve is worked out, and whether its axis is in logs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ddplang.plots.marks import LogScale

_ROUNDS, _PARTS, _MOST_STEPS = 5, 4, 12
_STRAY = 0.005  # of the curve's height
_LEAST_RATIO, _SEEDS = 16, 51


def log_scale_for(values: np.ndarray) -> LogScale | None:
    """Where a plain axis would crowd most of the distinct values into its first quarter."""
    positive = np.unique(values[values > 0])
    if len(positive) < 3 or values.min() < 0:
        return None
    least, middle, most = np.quantile(positive, [0.02, 0.5, 1], method="lower")
    if most < _LEAST_RATIO * least or most < 4 * middle:
        return None
    return LogScale.reaching(least, has_zero=values.min() == 0)


def grid_along(values: np.ndarray, count: int, scale: LogScale | None) -> np.ndarray:
    """Even on the axis, with some of the values themselves, at which a curve may have corners."""
    low, high = values.min(), values.max()
    even = (
        scale.value(np.linspace(scale.place(low), scale.place(high), count)) if scale else np.linspace(low, high, count)
    )
    return np.union1d(even[1:-1], np.quantile(np.unique(values), np.linspace(0, 1, count // 3), method="nearest"))


def with_crowds(grid: np.ndarray, values: np.ndarray, whole: bool) -> np.ndarray:
    """With more points wherever the values crowd into less than one step, as a peak there could be missed."""
    if not (values := values[np.isfinite(values)]).size or len(grid) < 2:
        return grid
    step, seeds = np.diff(grid).max(), np.quantile(values, np.linspace(0, 1, _SEEDS), method="nearest")
    seeds = seeds[1:-1][seeds[2:] - seeds[:-2] < step]
    seeds = seeds + 1e-6 * step * (not whole)  # on a spike itself, a density is a probability
    return np.union1d(grid, seeds[(seeds > grid[0]) & (seeds < grid[-1])])


def refined(
    grid: np.ndarray, draws_at: Callable[[np.ndarray], np.ndarray], scale: LogScale | None, whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Divides the steps in which straight lines would stray from the curve. Draws have shape (draw, point, ...)."""
    draws = draws_at(grid)
    for _ in range(_ROUNDS if len(grid) > 2 else 0):
        places = scale.place(grid) if scale else grid
        with np.errstate(all="ignore"):
            curves = draws.mean(axis=0).reshape(len(grid), -1).T
            bends = np.pad(abs(np.diff(np.diff(curves) / np.diff(places))).max(axis=0), 1)
            heights = np.nan_to_num(np.diff(places) * np.maximum(bends[1:], bends[:-1]) / 8 / np.ptp(curves))
        steps = np.argsort(-heights)[: min(_MOST_STEPS, (heights > _STRAY).sum())]
        new = np.linspace(places[steps], places[steps + 1], _PARTS + 1)[1:-1].ravel()
        new = scale.value(new) if scale else new
        if not (new := np.setdiff1d(new.round() if whole else new, grid)).size:
            break
        grid, draws = np.append(grid, new), np.concatenate([draws, draws_at(new)], axis=1)
        grid, draws = np.sort(grid), draws[:, np.argsort(grid)]
    return grid, draws
