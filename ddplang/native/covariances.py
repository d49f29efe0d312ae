"""Covariance matrices and their laws. Each is packed: the lower triangle, row by row.

A correlation matrix is stored without its diagonal. No result may share its room with an operand.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.heap import borrow, release
from ddplang.native.jit import helper, inline, shifted
from ddplang.native.matrices import cholesky, copy, dot, fill, row_of
from ddplang.native.random import draw_log_gamma, draw_normal, fold
from ddplang.native.special import INF, LOG_2, log_gamma_density, log_rising
from ddplang.native.structs import Floats

# With a smaller chi-squared draw, a covariance would be too nearly singular to factor.
_LOG_LEAST_SQUARE = np.log(1e-12)


@inline
def packed(i: float, j: float) -> int:
    """The place of an entry. That of (size, 0) is the number of entries."""
    row = int(max(i, j))
    return row * (row + 1) // 2 + int(min(i, j))


@inline
def off_diagonal(i: float, j: float) -> int:
    """The place of an entry of a correlation matrix."""
    return 0 if i == j else packed(max(i, j) - 1, min(i, j))


@helper
def add_multiple(target: Floats, source: Floats, size: int, times: float) -> None:
    for i in range(size):
        target[i] += times * source[i]


@helper
def log_diagonal(triangle: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += np.log(row_of(triangle, i)[i])
    return total


@helper
def solve_upper(factor: Floats, vector: Floats, size: int) -> None:
    """For the transpose of a lower triangle."""
    for i in range(size - 1, -1, -1):
        vector[i] /= row_of(factor, i)[i]
        add_multiple(vector, row_of(factor, i), i, -vector[i])


@helper
def cholesky_factor(out: Floats, size: int, matrix: Floats) -> None:
    copy(matrix, out, packed(size, 0))
    cholesky(out, size)


@helper
def whitener(out: Floats, size: int, matrix: Floats) -> None:
    """The inverse W of the Cholesky factor; it has NaN unless the matrix is positive definite."""
    cholesky_factor(out, size, matrix)
    for i in range(size):
        row = row_of(out, i)
        row[i] = 1 / row[i]
        for k in range(i):
            times, row[k] = -row[k] * row[i], 0.0
            add_multiple(row, row_of(out, k), k + 1, times)


@helper
def to_precision(white: Floats, size: int) -> None:
    """Replaces W by W'W."""
    for i in range(size):
        row, times = row_of(white, i), row_of(white, i)[i]
        for j in range(i + 1):
            row[j] *= times
        for k in range(i + 1, size):
            add_multiple(row, row_of(white, k), i + 1, row_of(white, k)[i])


@helper
def inverse(out: Floats, size: int, matrix: Floats) -> None:
    whitener(out, size, matrix)
    to_precision(out, size)


@helper
def to_square(root: Floats, size: int) -> None:
    """Replaces L by LL'."""
    for i in range(size - 1, -1, -1):
        for j in range(i, -1, -1):
            row_of(root, i)[j] = dot(row_of(root, i), row_of(root, j), j + 1)


@helper
def _bartlett(size: int, key: int, first_df: float, step: float) -> Floats:
    """A triangle of normal draws, whose squared diagonal entries are chi-squared. The caller releases it."""
    triangle = borrow(packed(size, 0))
    for i in range(size):
        row = row_of(triangle, i)
        for j in range(i):
            row[j] = draw_normal(fold(key, i * size + j))
        log_square = LOG_2 + draw_log_gamma(fold(key, i * size + i), (first_df + step * i) / 2)
        row[i] = np.exp(max(log_square, _LOG_LEAST_SQUARE) / 2)
    return triangle


@helper
def draw_inverse_wishart(out: Floats, size: int, scale: Floats, df: float, key: int) -> None:
    """With Bartlett's factor B in reverse order, its root is chol(scale) B^-1."""
    bartlett = _bartlett(size, key, df - size + 1, 1.0)
    cholesky_factor(out, size, scale)
    for i in range(size):
        solve_upper(bartlett, row_of(out, i), i + 1)
    to_square(out, size)
    release(bartlett)


@helper
def draw_wishart(out: Floats, size: int, scale: Floats, df: float, key: int) -> None:
    """Its root is chol(scale) B."""
    bartlett = _bartlett(size, key, df, -1.0)
    cholesky_factor(out, size, scale)
    for i in range(size):
        row = row_of(out, i)
        for k in range(i + 1):
            times, row[k] = row[k], 0.0
            add_multiple(row, row_of(bartlett, k), k + 1, times)
    to_square(out, size)
    release(bartlett)


@helper
def draw_correlations(out: Floats, size: int, shape: float, key: int) -> None:
    """An LKJ draw is the correlation matrix of a Wishart draw with 2 shape + size - 1 degrees of freedom."""
    square = _bartlett(size, key, 2 * shape + size - 1, -1.0)
    to_square(square, size)
    for i in range(size):
        for j in range(i):
            sds = np.sqrt(row_of(square, i)[i]) * np.sqrt(row_of(square, j)[j])
            out[off_diagonal(i, j)] = row_of(square, i)[j] / sds
    release(square)


@helper
def _bartlett_log_density(top: Floats, bottom: Floats, size: int, df: float) -> tuple[float, float, float]:
    """Of what the two Wishart laws share, a function of top bottom^-1; then half the log determinant of each.

    It is written by Bartlett's factor, so that it keeps its digits at any `df`.
    """
    white = borrow(2 * packed(size, 0) + size)
    root, product, total = shifted(white, packed(size, 0)), shifted(white, 2 * packed(size, 0)), 0.0
    whitener(white, size, bottom)
    cholesky_factor(root, size, top)
    for i in range(size):
        log_half_square = 2 * (np.log(row_of(white, i)[i]) + np.log(row_of(root, i)[i])) - LOG_2
        total += log_gamma_density((df - i) / 2, log_half_square) + i / 2 * (log_half_square - np.log(np.pi))
        fill(product, i + 1, 0.0)
        for k in range(i + 1):
            add_multiple(product, row_of(root, k), k + 1, row_of(white, i)[k])
        total -= dot(product, product, i) / 2
    halves = log_diagonal(root, size), -log_diagonal(white, size)
    release(white)
    return total, halves[0], halves[1]


@helper
def inverse_wishart_log_density(size: int, value: Floats, scale: Floats, df: float) -> float:
    shared, _, half_log_determinant = _bartlett_log_density(scale, value, size, df)
    return shared - (size + 1) * half_log_determinant


@helper
def wishart_log_density(size: int, value: Floats, scale: Floats, df: float) -> float:
    shared, half_log_determinant, _ = _bartlett_log_density(value, scale, size, df)
    return shared - (size + 1) * half_log_determinant


@helper
def correlations_log_density(size: int, value: Floats, shape: float) -> float:
    """The LKJ law (Lewandowski, Kurowicka and Joe 2009) is proportional to the determinant to the power shape - 1."""
    root, total = borrow(packed(size, 0)), 0.0
    for i in range(size):
        copy(row_of(value, i - 1), row_of(root, i), i)
        row_of(root, i)[i] = 1.0
        total += log_rising(shape + (size - 1 - i) / 2, i / 2) - i / 2 * np.log(np.pi)
    cholesky(root, size)
    half_log_determinant = log_diagonal(root, size)
    release(root)
    return total + 2 * (shape - 1) * half_log_determinant if half_log_determinant > -INF else -INF
