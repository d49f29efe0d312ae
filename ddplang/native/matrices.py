"""Small symmetric and triangular matrices, packed: the lower triangle, row by row."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import bits_of, helper, shifted
from ddplang.native.special import NAN
from ddplang.native.structs import Floats


@helper
def row_of(packed: Floats, i: int) -> Floats:
    return shifted(packed, i * (i + 1) // 2)


@helper
def dot(a: Floats, b: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@helper
def sum_of(values: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += values[i]
    return total


@helper
def all_equal(values: Floats, size: int) -> bool:
    if size < 2 or values[0] != values[size - 1]:
        return False
    first, differing = bits_of(values[0]), 0
    for i in range(size):
        differing |= bits_of(values[i]) ^ first
    return differing == 0


@helper
def copy(source: np.ndarray, target: np.ndarray, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@helper
def fill(target: Floats, size: int, value: float) -> None:
    for i in range(size):
        target[i] = value


@helper
def cholesky(packed: Floats, size: int) -> None:
    """In place; the factor has NaN unless the matrix is positive definite."""
    for i in range(size):
        row = row_of(packed, i)
        for j in range(i):
            above = row_of(packed, j)
            row[j] = (row[j] - dot(row, above, j)) / above[j]
        pivot = row[i] - dot(row, row, i)
        row[i] = np.sqrt(pivot) if pivot > 0 else NAN


@helper
def solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    for i in range(size):
        row = row_of(factor, i)
        vector[i] = (vector[i] - dot(row, vector, i)) / row[i]


@helper
def solve_square(factor: Floats, vector: Floats, size: int) -> None:
    """For a lower triangle that is not packed, as LAPACK leaves it."""
    for i in range(size):
        row = shifted(factor, i * size)
        vector[i] = (vector[i] - dot(row, vector, i)) / row[i]


@helper
def solve_transposed(factor: Floats, vector: Floats, size: int) -> None:
    for i in range(size - 1, -1, -1):
        row = shifted(factor, i * size)
        vector[i] = value = vector[i] / row[i]
        for j in range(i):
            vector[j] -= row[j] * value
