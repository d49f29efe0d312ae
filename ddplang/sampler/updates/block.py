"""The state of a block of variables in which the log posterior is quadratic, and how its statistics are gathered.

With g the gradient and H the negative Hessian at the present values, a change d has the log density g'd - d'Hd / 2.

The first `levels` coordinates are those of a process whose levels never meet in a row, so their part of H is diagonal,
in squares of `width` rows where each level has a vector. They are integrated out first, which takes memory and time in
proportion to their number. Of the `dense` coordinates that remain, the first `free` are Gaussian, and the rest are
*restricted*: they have bounds, or a spike at 0.

The terms give g, then half of that diagonal, then each coordinate's row of H in the dense columns. Among the dense
coordinates they give only half of H, to be added to its transpose. Where they are in the values of an order's cells,
`basis` turns them into the starts and steps behind those. The extras give the priors that are not among the terms.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.matrices import copy, fill
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.updates.terms import current, sum_terms
from ddplang.sampler.updates.update import Focus, Term, Update

# A prior's log density is SLOPE x - CURVATURE x^2 / 2 from LOW to HIGH, and has probability exp(LOG_ON).
SLOPE, CURVATURE, LOW, HIGH, LOG_ON, LOG_OFF, PRIOR = 0, 1, 2, 3, 4, 5, 6


class Block(Update):
    levels: int
    dense: int
    free: int
    window_start: int  # its first coefficient, where it is only a window of a long vector
    dense_places: Ints
    switches: Ints  # the place of each dense coordinate's indicator, or -1
    basis: Floats
    has_basis: bool
    draw_restricted: int  # an entry, if any coordinate is restricted
    backwards: bool  # whether indicators are visited from last to first
    # Where the rows' part of H is a multiple of a matrix that never changes, these terms give that `gram`.
    constant: list[Term]
    constant_count: int
    gram: Floats
    # Parts of `work`, which ends with the number of rows and the sum of their weights:
    end: int
    gradient: Floats  # of the dense coordinates
    diagonal: Floats
    border: Floats  # for each level, its row of H
    matrix: Floats
    # For each dense coordinate:
    priors: Floats
    effective: Floats  # its value, which is 0 while its spike is in use
    change: Floats
    spare: Floats

    kept: ClassVar[str] = ""

    def make_room(self) -> None:
        levels, dense = self.levels, self.dense
        lengths = [levels, dense, levels * self.width, levels * dense, dense * dense]
        self.end = sum(lengths)
        self.work = np.zeros(self.end + 2)
        self.gram = np.zeros((self.end + 1) * bool(self.constant_count))
        _, self.gradient, self.diagonal, self.border, self.matrix, _ = np.split(self.work, np.cumsum(lengths))
        self.priors, self.spare = np.zeros(PRIOR * dense), np.zeros(dense * (1 + dense * self.has_basis))
        self.effective, self.change = np.zeros((2, dense))

    def prior(self, j: int) -> Floats:
        return shifted(self.priors, PRIOR * j)

    def row(self, j: int) -> Floats:
        return shifted(self.matrix, j * self.dense)

    def gather(self, focus: Focus) -> bool:
        """Leaves g and H of the dense coordinates, with the priors of the free ones; False if they are of no use."""
        memory, values, dense = focus.chain.memory, current(focus), self.dense
        memory.window_start, memory.window_size, memory.key = self.window_start, dense, focus.chain.next_key()
        sum_terms(self.terms, self.term_count, focus, self.work, self.end + 2)
        sum_terms(self.extras, self.extra_count, focus, self.priors, PRIOR * dense)
        if self.constant_count and self.work[self.end] > 0:
            self._add_gram(focus)
        if not self._integrate_levels():
            return False
        for i in range(dense):
            row = self.row(i)
            for j in range(i + 1):
                row[j] = self.matrix[j * dense + i] = row[j] + self.matrix[j * dense + i]
        if self.has_basis:
            self._change_basis()
        for j in range(dense):
            on, prior = self.switches[j] < 0 or values[self.switches[j]] != 0, self.prior(j)
            self.effective[j] = values[self.dense_places[j]] if on else 0.0
            if j < self.free:
                self.gradient[j] += prior[SLOPE] - prior[CURVATURE] * self.effective[j]
                self.matrix[j * dense + j] += prior[CURVATURE]
        return True

    def _add_gram(self, focus: Focus) -> None:
        work, gram, rows = self.work, self.gram, self.work[self.end]
        if gram[self.end] != rows:
            sum_terms(self.constant, self.constant_count, focus, gram, self.end + 1)
        weight = work[self.end + 1] / rows
        for k in range(self.size, self.end):
            work[k] += weight * gram[k]

    def _integrate_within(self, coordinate: int, entry: int) -> bool:
        """Takes one entry of a level's vector out of the later ones. Their square of H is still to be doubled."""
        width, dense = self.width, self.dense
        own, border = shifted(self.diagonal, coordinate * width), shifted(self.border, coordinate * dense)
        if not (0 < own[entry] < INF and abs(self.work[coordinate]) < INF):
            return False
        own[entry] = root = np.sqrt(2 * own[entry])
        self.work[coordinate] /= root
        for j in range(dense):
            border[j] /= root
        for k in range(entry + 1, width):
            own[k] = (own[k] + own[(k - entry) * width + entry]) / root
        for k in range(entry + 1, width):
            self.work[coordinate + k - entry] -= own[k] * self.work[coordinate]
            for j in range(dense):
                border[(k - entry) * dense + j] -= own[k] * border[j]
            for j in range(entry + 1, width):
                own[(k - entry) * width + j] -= own[k] * own[j] / 2
        return True

    def _integrate_levels(self) -> bool:
        """Leaves each level's row of the Cholesky factor, as `ddplang.sampler.updates.linear` does for the rest."""
        dense, entry = self.dense, 0
        for level in range(self.levels):
            if not self._integrate_within(level, entry):
                return False
            border, entry = shifted(self.border, level * dense), entry + 1 if entry + 1 < self.width else 0
            for j in range(dense):
                if border[j] != 0:
                    self.gradient[j] -= border[j] * self.work[level]
                    row, half = self.row(j), border[j] / 2
                    for k in range(dense):
                        row[k] -= half * border[k]
        return True

    def _change_basis(self) -> None:
        """basis' H basis and basis' g, skipping the zeros that both are full of."""
        size, matrix, basis, spare = self.dense, self.matrix, self.basis, self.spare
        fill(spare, size * size + size, 0.0)
        for i in range(size):
            for k in range(size):
                entry = matrix[i * size + k]
                if entry != 0:
                    for j in range(size):
                        spare[i * size + j] += entry * basis[k * size + j]
        fill(matrix, size * size, 0.0)
        for k in range(size):
            for i in range(size):
                entry = basis[k * size + i]
                if entry != 0:
                    spare[size * size + i] += entry * self.gradient[k]
                    for j in range(size):
                        matrix[i * size + j] += entry * spare[k * size + j]
        copy(shifted(spare, size * size), self.gradient, size)
