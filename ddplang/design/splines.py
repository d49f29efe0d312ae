"""Knots and B-spline bases."""

from __future__ import annotations

import numpy as np

from ddplang.design.summaries import quantile
from ddplang.diagnostics import DataError

_MOST_OBSERVED, _KNOTS_AMONG_MANY = 16, 9


def observed_knots(values: np.ndarray, name: str) -> np.ndarray:
    """A knot at each distinct value, however few rows it has; or among many, at evenly spaced ones."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) > _MOST_OBSERVED:
        return distinct[np.linspace(0, len(distinct) - 1, _KNOTS_AMONG_MANY).round().astype(int)]
    return _two_or_more(distinct, name)


def place_knots(values: np.ndarray, copies: np.ndarray, count: int, name: str) -> np.ndarray:
    seen = ~np.isnan(values)
    return _two_or_more(np.unique(quantile(values[seen], copies[seen], np.linspace(0, 1, count))), name)


def _two_or_more(knots: np.ndarray, name: str) -> np.ndarray:
    if len(knots) < 2:
        raise DataError(f"`{name}` has only one value, so knots cannot be placed along it", "list them instead")
    return knots


def basis_rows(values: np.ndarray, knots: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """For each value, the first B-spline that is not zero there, and the values of it and the next `degree`."""
    from scipy.interpolate import BSpline  # slow to import, and few models need it

    inside = np.clip(values, knots[0], knots[-1])
    matrix = BSpline.design_matrix(inside, np.pad(knots, degree, mode="edge"), degree)
    return matrix.indices[:: degree + 1].astype(int), matrix.data.reshape(-1, degree + 1)
