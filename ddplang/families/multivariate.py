"""Laws of vectors and matrices, spelt out entry by entry."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.extremes import LOG_ROOT_2PI, finite_shape, log_gamma_density, saturated, saturations
from ddplang.symbolic.expr import ZERO, Expr, call, exp, fold, item, log, substitute, total, walk, where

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

    @property
    def finite(self) -> MvNormal:
        return self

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
        cov = tuple(tuple(map(saturated, row)) for row in self.cov)
        return tuple(a + b for a, b in zip(self.mean, _times(cholesky(cov), noise), strict=True))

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

    @property
    def finite(self) -> InvWishart:
        limits = saturations([self.df])
        scale = tuple(tuple(substitute(each, limits) for each in row) for row in self.scale)
        return InvWishart(substitute(self.df, limits), scale)

    def log_density(self, packed: Vector) -> Expr:
        """By Bartlett's factor, whose squared diagonal entries are chi-squared and whose others are normal."""
        size = len(self.scale)
        white, root = _triangular(Expr("whitener", *packed), size), cholesky(self.scale)
        value = (size + 1) * _log_diagonal(white)
        for i, column in enumerate(zip(*root, strict=True)):
            diagonal, *below = _times(white, column)[i:]
            log_half_square = 2 * (log(white[i][i]) + log(root[i][i])) - math.log(2)
            value += log_gamma_density((self.df - i) / 2, diagonal**2 / 2, log_half_square)
            value += i / 2 * (log_half_square - math.log(math.pi)) - total(each**2 for each in below) / 2
        return value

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

    @property
    def finite(self) -> Dirichlet:
        return Dirichlet(tuple(finite_shape(saturated(each)) for each in self.concentrations))

    def log_density(self, x: Vector) -> Expr:
        """As that of the gamma draws given their sum."""
        whole, parts = total(self.concentrations), zip(self.concentrations, x, strict=True)
        gammas = total(log_gamma_density(a, whole * p, log(whole) + log(p)) - log(p) for a, p in parts)
        return gammas - log_gamma_density(whole, whole, log(whole))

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
