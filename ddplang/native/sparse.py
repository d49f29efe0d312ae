"""Sparse lower triangles with the same few entries in each row, and the normal laws whose precisions they factor."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, shifted
from ddplang.native.matrices import fill
from ddplang.native.special import log
from ddplang.native.structs import Floats, Ints, Struct


class Triangle(Struct):
    """Row i has its `diagonal`, and `width` entries in the columns that `parents` lists. Spare entries are 0."""

    size: int
    width: int
    parents: Ints
    diagonal: Floats
    entries: Floats

    def __init__(self, parents: np.ndarray) -> None:
        size, width = parents.shape
        super().__init__(size=size, width=width, parents=parents.ravel())
        self.diagonal, self.entries = np.zeros(size), np.zeros(size * width)

    def gathered(self, row: int, vector: Floats) -> float:
        parents, entries = shifted(self.parents, row * self.width), shifted(self.entries, row * self.width)
        total, k = 0.0, 0
        while k < self.width:
            total += entries[k] * vector[parents[k]]
            k += 1
        return total

    def scatter(self, row: int, times: float, vector: Floats) -> None:
        parents, entries = shifted(self.parents, row * self.width), shifted(self.entries, row * self.width)
        for k in range(self.width):
            vector[parents[k]] += times * entries[k]

    def multiply(self, vector: Floats) -> None:
        for i in range(self.size - 1, -1, -1):
            vector[i] = self.diagonal[i] * vector[i] + self.gathered(i, vector)

    def solve(self, vector: Floats) -> None:
        for i in range(self.size):
            vector[i] = (vector[i] - self.gathered(i, vector)) / self.diagonal[i]

    def solve_transposed(self, vector: Floats) -> None:
        for i in range(self.size - 1, -1, -1):
            vector[i] /= self.diagonal[i]
            self.scatter(i, -vector[i], vector)

    def multiply_transposed(self, vector: Floats) -> None:
        for i in range(self.size):
            self.scatter(i, vector[i], vector)
            vector[i] *= self.diagonal[i]

    def multiply_twice(self, vector: Floats, times: float, out: Floats) -> None:
        """By the triangle and then by its transpose."""
        out[0] = 0.0
        for i in range(self.size):
            product = times * (self.diagonal[i] * vector[i] + self.gathered(i, vector))
            self.scatter(i, product, out)
            out[i] = self.diagonal[i] * product

    def log_determinant(self) -> float:
        diagonal, total = self.diagonal, 0.0
        for i in range(self.size):
            total += log(diagonal[i])
        return total


@helper
def factor_incompletely(prior: Triangle, scale: float, added: Floats, out: Triangle, work: Floats) -> None:
    """For U = scale * prior and a diagonal D, finds V with U's pattern such that V'V is nearly U'U + D.

    This is Cholesky's method from the last row up, dropping what falls outside the pattern (Schäfer, Katzfuss and
    Owhadi 2021). It carries only what D adds, so it is exact where D is 0. `work` has room for two vectors.
    """
    size, width, diagonal = prior.size, prior.width, out.diagonal
    fill(out.entries, size * width, 0.0)
    fill(work, 2 * size, 0.0)
    for i in range(size):
        diagonal[i] = added[i]
    for i in range(size - 1, -1, -1):
        parents, count = shifted(prior.parents, i * width), min(i, width)
        before, after = shifted(prior.entries, i * width), shifted(out.entries, i * width)
        own = scale * prior.diagonal[i]
        diagonal[i] = pivot = np.sqrt(own * own + max(diagonal[i], 0.0))
        for k in range(count):
            after[k] = (after[k] + own * scale * before[k]) / pivot
            work[2 * parents[k]], work[2 * parents[k] + 1] = scale * before[k], after[k]
        for k in range(count):
            parent, u, v = parents[k], scale * before[k], after[k]
            diagonal[parent] += u * u - v * v
            columns, row = shifted(prior.parents, parent * width), shifted(out.entries, parent * width)
            for j in range(min(parent, width)):
                row[j] += u * work[2 * columns[j]] - v * work[2 * columns[j] + 1]
        for k in range(count):
            work[2 * parents[k]], work[2 * parents[k] + 1] = 0.0, 0.0
