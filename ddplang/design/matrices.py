"""Matrices that the data settle, and the labels of a block's numbers."""

from __future__ import annotations

import numpy as np

from ddplang.analysis.matrices import least_eigenvalues
from ddplang.families.matrices import LKJ, Covariance
from ddplang.families.multivariate import ArrayLaw


def covariances(values: np.ndarray, copies: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Of columns with shape (column, row), each from its own mean in each group.

    A blank adds nothing to a correlation, which keeps the matrix positive semidefinite. The variances skip blanks.
    """
    weights = copies * ~np.isnan(values)
    counts, sums = (
        np.array([np.bincount(groups, row) for row in each]) for each in (weights, weights * np.nan_to_num(values))
    )
    gaps = np.nan_to_num(values - (sums / np.maximum(counts, 1))[:, groups]) * np.sqrt(weights)
    gaps /= np.sqrt(counts.sum(axis=1) - np.count_nonzero(counts, axis=1))[:, None]
    return gaps @ gaps.T


def least_eigenvalue(entries: np.ndarray) -> np.float64:
    size = round(len(entries) ** 0.5)
    return np.float64(least_eigenvalues(entries.reshape(size, size)))


def block_labels(law: ArrayLaw, entries: list[str]) -> list[str]:
    """Given those of a vector's entries, or of a matrix's rows."""
    if not isinstance(law, Covariance | LKJ):
        return entries
    rows, columns = np.tril_indices(len(entries), -isinstance(law, LKJ))
    return [f"{entries[i]},{entries[j]}" for i, j in zip(rows, columns, strict=True)]
