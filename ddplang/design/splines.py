"""Knots and B-spline bases."""

from __future__ import annotations

import numpy as np

from ddplang.diagnostics import DataError


def place_knots(values: np.ndarray, count: int, name: str) -> np.ndarray:
    knots = np.unique(np.nanquantile(values, np.linspace(0, 1, count)))
    if len(knots) < 2:
        raise DataError(f"`{name}` has only one value, so knots cannot be placed along it", "list them instead")
    return knots


def basis_rows(values: np.ndarray, knots: np.ndarray, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """For each value, the first B-spline that is not zero there, and the values of it and the next `degree`."""
    from scipy.interpolate import BSpline  # slow to import, and few models need it

    inside = np.clip(values, knots[0], knots[-1])
    matrix = BSpline.design_matrix(inside, np.pad(knots, degree, mode="edge"), degree)
    return matrix.indices[:: degree + 1].astype(int), matrix.data.reshape(-1, degree + 1)
