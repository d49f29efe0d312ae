"""Laws of vectors and matrices, spelt out entry by entry."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.symmetric import LOG_ROOT_2PI
from ddplang.symbolic.expr import ZERO, Expr, call, exp, fold, item, lgamma, log, total, walk, where

Vector = tuple[Expr, ...]
Matrix = tuple[Vector, ...]


def lower_triangle(matrix: Matrix) -> Vector:
    return tuple(entry for i, row in enumerate(matrix) for entry in row[: i + 1])


def _triangular(array: Expr, size: int) -> Matrix:
    return tuple(tuple(item(array, i * (i + 1) // 2 + j) if j <= i else ZERO for j in range(size)) for i in range(size))


def symmetric(packed: Expr, size: int) -> Matrix:
    """The matrix whose lower triangle an array holds, row by row."""
    lower = _triangular(packed, size)
    return tuple(tuple(lower[max(i, j)][min(i, j)] for j in range(size)) for i in range(size))


def cholesky(matrix: Matrix) -> Matrix:
    return _triangular(Expr("cholesky", *lower_triangle(matrix)), len(matrix))


def whitener(matrix: Matrix) -> Matrix:
    """The inverse of the Cholesky factor; NaN unless the matrix is positive definite."""
    return _triangular(Expr("whitener", *lower_triangle(matrix)), len(matrix))


def _times(matrix: Matrix, vector: Vector) -> Vector:
    return tuple(total(a * b for a, b in zip(row, vector, strict=True)) for row in matrix)


def _log_diagonal(matrix: Matrix) -> Expr:
    return total(log(row[i]) for i, row in enumerate(matrix))


@dataclass(frozen=True)
class MvNormal:
    mean: Vector
    cov: Matrix
    name = "MvNormal"

    @property
    def arguments(self) -> Vector:
        return self.mean + lower_triangle(self.cov)

    def log_density(self, x: Vector) -> Expr:
        white = whitener(self.cov)
        residuals = _times(white, tuple(a - b for a, b in zip(x, self.mean, strict=True)))
        return _log_diagonal(white) - len(x) * LOG_ROOT_2PI - 0.5 * total(each**2 for each in residuals)

    def restricted(self, present: Vector) -> Matrix:
        """The covariance with each absent coordinate made an independent standard normal."""
        return tuple(
            tuple(where(present[i] * present[j], entry, float(i == j)) for j, entry in enumerate(row))
            for i, row in enumerate(self.cov)
        )

    def log_marginal(self, x: Vector, present: Vector) -> Expr:
        """The log density of the coordinates that are present."""
        filled = tuple(map(where, present, x, self.mean))
        absent = len(x) - total(present)
        return MvNormal(self.mean, self.restricted(present)).log_density(filled) + absent * LOG_ROOT_2PI

    def draw(self, key: Expr) -> Vector:
        noise = tuple(call("draw_normal", fold(key, i)) for i in range(len(self.mean)))
        return tuple(a + b for a, b in zip(self.mean, _times(cholesky(self.cov), noise), strict=True))

    def draw_given(self, key: Expr, x: Vector, present: Vector) -> Vector:
        """Fills the absent coordinates, by correcting a free draw with its errors at the present ones."""
        free = self.draw(key)
        white = whitener(self.restricted(present))
        errors = tuple(where(seen, a - b, 0) for seen, a, b in zip(present, x, free, strict=True))
        weights = _times(tuple(zip(*white, strict=True)), _times(white, errors))
        shifts = _times(self.cov, weights)
        return tuple(where(seen, a, b + c) for seen, a, b, c in zip(present, x, free, shifts, strict=True))


@dataclass(frozen=True)
class InvWishart:
    """Its draws are packed: the lower triangle, row by row."""

    df: Expr
    scale: Matrix
    name = "InvWishart"

    @property
    def arguments(self) -> Vector:
        return (self.df, *lower_triangle(self.scale))

    def log_density(self, packed: Vector) -> Expr:
        size = len(self.scale)
        white, root = _triangular(Expr("whitener", *packed), size), cholesky(self.scale)
        trace = total(each**2 for column in zip(*root, strict=True) for each in _times(white, column))
        normaliser = total(lgamma((self.df - i) / 2) + i / 2 * math.log(math.pi) for i in range(size))
        constant = self.df * (_log_diagonal(root) - size / 2 * math.log(2)) - normaliser
        return constant + (self.df + size + 1) * _log_diagonal(white) - trace / 2

    def draw(self, key: Expr) -> Vector:
        drawn = Expr("draw_inverse_wishart", key, *self.arguments)
        return lower_triangle(_triangular(drawn, len(self.scale)))


@dataclass(frozen=True)
class Dirichlet:
    """A variable with this law is kept as independent gamma draws, and read as their shares."""

    concentrations: Vector
    name = "Dirichlet"

    @property
    def arguments(self) -> Vector:
        return self.concentrations

    def log_density(self, x: Vector) -> Expr:
        parts = zip(self.concentrations, x, strict=True)
        return lgamma(total(self.concentrations)) + total((a - 1) * log(p) - lgamma(a) for a, p in parts)

    def draw(self, key: Expr) -> Vector:
        return shares(tuple(call("draw_log_gamma", fold(key, i), a) for i, a in enumerate(self.arguments)))


def shares(logs: Vector) -> Vector:
    """Each of exp(logs) as a share of their sum."""
    log_sum = logs[0]
    for each in logs[1:]:
        log_sum = call("logaddexp", log_sum, each)
    return tuple(exp(call("min", each - log_sum, 0)) for each in logs)


def shares_beside(node: Expr) -> Vector:
    """All of the `shares` that the node is one of; empty if it is none."""
    sums = [each for each in walk(node, stop=lambda each: each.op == "logaddexp") if each.op == "logaddexp"]
    parts = walk(*sums[:1], stop=lambda each: each.op != "logaddexp")
    logs = tuple(each for each in parts if each.op != "logaddexp")
    return shares(logs) if logs and node in shares(logs) else ()
