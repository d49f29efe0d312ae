"""Small symmetric and triangular matrices, packed: the lower triangle, row by row."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import bits_of, helper, shifted, stack
from ddplang.native.random import draw_log_gamma, draw_normal, fold
from ddplang.native.special import LOG_2, NAN, log_gamma_density
from ddplang.native.structs import Floats

# With a smaller chi-squared draw, a covariance would be too nearly singular to factor.
_LOG_LEAST_SQUARE = np.log(1e-12)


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


@helper
def whitener(packed: Floats, size: int) -> None:
    """The inverse of the Cholesky factor, in place."""
    cholesky(packed, size)
    for i in range(size):
        row = row_of(packed, i)
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += row[k] * row_of(packed, k)[j]
            row[j] = -total / row[i]
        row[i] = 1 / row[i]


@helper
def draw_inverse_wishart(packed: Floats, size: int, key: int, df: float) -> None:
    """Replaces the scale by a draw. With Bartlett's factor B in reverse order, its root is chol(scale) B^-1."""
    bartlett = stack(size * (size + 1) // 2)
    cholesky(packed, size)
    for i in range(size):
        row = row_of(bartlett, i)
        for j in range(i):
            row[j] = draw_normal(fold(key, i * size + j))
        log_square = LOG_2 + draw_log_gamma(fold(key, i * size + i), (df - size + 1 + i) / 2)
        row[i] = np.exp(max(log_square, _LOG_LEAST_SQUARE) / 2)
    for i in range(size):
        row = row_of(packed, i)
        for j in range(i, -1, -1):
            for k in range(j + 1, i + 1):
                row[j] -= row[k] * row_of(bartlett, k)[j]
            row[j] /= row_of(bartlett, j)[j]
    for i in range(size - 1, -1, -1):
        for j in range(i, -1, -1):
            row_of(packed, i)[j] = dot(row_of(packed, i), row_of(packed, j), j + 1)


@helper
def inverse_wishart_log_density(value: Floats, scale: Floats, size: int, df: float) -> float:
    count = size * (size + 1) // 2
    white, root = stack(count), stack(count)
    copy(value, white, count)
    copy(scale, root, count)
    whitener(white, size)
    cholesky(root, size)
    total = 0.0
    for i in range(size):
        log_white = np.log(row_of(white, i)[i])
        log_half_square = 2 * (log_white + np.log(row_of(root, i)[i])) - LOG_2  # of Bartlett's diagonal entry
        total += log_gamma_density((df - i) / 2, log_half_square) + (size + 1) * log_white
        total += i / 2 * (log_half_square - np.log(np.pi))
        for j in range(i):
            entry = 0.0
            for k in range(j, i + 1):
                entry += row_of(white, i)[k] * row_of(root, k)[j]
            total -= entry * entry / 2
    return total
