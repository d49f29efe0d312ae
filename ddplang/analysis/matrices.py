"""Facts about covariance matrices."""

from __future__ import annotations

import numpy as np

from ddplang.ir.model import flattened
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.arrays import Matrix
from ddplang.symbolic.expr import ONE, ZERO, walk


def least_eigenvalues(matrices: np.ndarray) -> np.ndarray:
    """Of the correlations of each matrix of a stack, which have no units. It is -1 unless the matrix is symmetric."""
    with np.errstate(all="ignore"):
        root = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
        scaled = np.where((matrices == 0) & (root[..., None] >= 0), 0, matrices / root[..., None] / root[..., None, :])
    valid = np.isclose(scaled, np.swapaxes(scaled, -1, -2), rtol=1e-9, atol=1e-12) & np.isfinite(scaled)
    least = np.linalg.eigvalsh(np.nan_to_num(scaled, posinf=0, neginf=0))[..., 0]
    return np.where(valid.all(axis=(-2, -1)), least * (abs(least) > 5e-15 * matrices.shape[-1]), -1)


def is_covariance(matrices: np.ndarray) -> np.ndarray:
    """Whether each matrix of a stack is symmetric and positive definite."""
    return least_eigenvalues(matrices) > 0


def schur_parts(matrix: Matrix, base: Matrix) -> tuple[Matrix, Matrix] | None:
    """(C, rest) such that matrix = C * base + rest, entry by entry, with neither involving `base`.

    Where the base has the number 1, as on a correlation's diagonal, all of the entry goes into C.
    """
    unknowns, parts = set(flattened(base)) - {ONE}, []
    for entry, target in zip(flattened(matrix), flattened(base), strict=True):
        terms = slopes(entry, unknowns & set(walk(entry)))
        if terms is None or terms.keys() | {ONE} != {target, ONE}:
            return None
        parts.append((terms.get(target, ZERO), ZERO if target is ONE else terms.get(ONE, ZERO)))
    size = len(matrix)
    multiples, rest = (tuple(each[i * size : (i + 1) * size] for i in range(size)) for each in zip(*parts, strict=True))
    return multiples, rest
