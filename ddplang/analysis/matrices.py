"""Facts about covariance matrices."""

from __future__ import annotations

import numpy as np

from ddplang.families.multivariate import Matrix
from ddplang.ir.model import flattened
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import ONE, ZERO, Expr


def is_covariance(matrices: np.ndarray) -> np.ndarray:
    """Whether each matrix of a stack is symmetric and positive definite, whatever its units."""
    with np.errstate(all="ignore"):
        root = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
        scaled = matrices / root[..., None] / root[..., None, :]
    valid = np.isclose(scaled, np.swapaxes(scaled, -1, -2), rtol=1e-9, atol=1e-12).all(axis=(-2, -1))
    return valid & (np.linalg.eigvalsh(np.nan_to_num(scaled, posinf=0, neginf=0))[..., 0] > 1e-14)


def multiple_of(matrix: Matrix, base: Matrix) -> tuple[Expr, Matrix] | None:
    """(c, rest) such that matrix = c * base + rest, with neither involving `base`."""
    if len(matrix) != len(base):
        return None
    unknowns, factors, rest = flattened(base), set(), []
    for entry, target in zip(flattened(matrix), unknowns, strict=True):
        terms = slopes(entry, unknowns)
        if terms is None or terms.keys() - {ONE} != {target}:
            return None
        factors.add(terms[target])
        rest.append(terms.get(ONE, ZERO))
    size = len(matrix)
    rows = tuple(tuple(rest[i * size : (i + 1) * size]) for i in range(size))
    return (factors.pop(), rows) if len(factors) == 1 else None
