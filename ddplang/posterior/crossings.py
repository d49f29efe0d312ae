"""Where each of many curves first reaches 0, to 0.1%, found from grids that the curves share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_WIDEST_STEP = 1e-3
_CHORD_ERROR = 2e-4  # less, as it is only an estimate
_PARTS = 16
_ROUGHNESS = 3  # a path that is nowhere smooth strays further than its bends suggest

# Takes some curves, the row of a table of places that each is wanted at, and that table.
Values = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _slack(logs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How far a curve may stray from each chord. It is enough for a corner or a jump, and ample for a smooth bend."""
    widths = np.diff(logs)
    bends = np.pad(abs(np.diff(np.diff(values) / widths)), ((0, 0), (2, 2)))
    pairs = np.maximum(bends[:, 1:], bends[:, :-1])
    return widths * np.maximum(pairs[:, 2:], pairs[:, :-2])


def first_crossings(places: np.ndarray, values: np.ndarray, values_at: Values) -> np.ndarray:
    """`values` has a row for each curve, at rising positive `places`. The answer is 0 before them, and infinite after.

    The step in which a curve crosses is divided until a chord is close enough. So is each earlier one in which it
    bends enough to have crossed and come back.
    """
    found = np.where(values[:, 0] >= 0, 0, np.inf)
    curves, latest = np.flatnonzero(found), np.full(len(found), np.inf)
    logs, values = np.broadcast_to(np.log(places), (len(curves), len(places))), values[curves]
    while True:
        with np.errstate(all="ignore"):
            slack, lows, highs = _slack(logs, values), values[:, :-1], values[:, 1:]
            clear = np.maximum(lows, highs) + _ROUGHNESS * slack < 0
            row, step = np.nonzero(~clear & (np.maximum.accumulate(lows, axis=1) < 0))
            curves, ends = curves[row], np.column_stack([logs[row, step], logs[row, step + 1]])
            low, high, width = lows[row, step], highs[row, step], ends[:, 1] - ends[:, 0]
            crosses = high >= 0
            settled = (width <= _WIDEST_STEP) | crosses & (width * slack[row, step] / (high - low) <= _CHORD_ERROR)
            roots = np.exp(ends[:, 0] + width * np.nan_to_num(low / (low - high), nan=1))
        np.minimum.at(found, curves[crosses & settled], roots[crosses & settled])
        np.minimum.at(latest, curves[crosses], ends[crosses, 1])
        if not (pending := ~settled & (ends[:, 0] < latest[curves])).any():
            return found
        curves, ends = curves[pending], ends[pending]
        _, examples, which = np.unique(ends[:, 0], return_index=True, return_inverse=True)
        table = np.linspace(ends[examples, 0], ends[examples, 1], _PARTS + 1, axis=1)
        inner = values_at(curves, which, np.exp(table[:, 1:-1]))
        logs, values = table[which], np.column_stack([low[pending], inner, high[pending]])
