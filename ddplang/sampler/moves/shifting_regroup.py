"""The scans of `regroup`, with a shift of all the components of a crossed mixture after each one.

Say that days pick surfaces and stations pick seasonal curves. If every curve rose in winter, the winter days could make
up for it by picking lower surfaces. So the data say little about such a shift, and yet the days' partition pins it.
It gets anywhere only by many small steps, between which the days pick again.

Target: given the partition, and with this mixture's process integrated out, the shift d has the log density

    sum_k log prior(f_k + d) - sum_rows precision (residual + slope d)^2 / 2 + sum_clusters sum_j r_j S_j^2 / 2,

where the f_k are the other mixture's occupied components. The sums S of the scores are linear in d, so that is normal.

Step: d is reflected in its mean, which keeps the density and goes further than a fresh draw would (Adler 1981).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ddplang.native.blas import factor_in_place
from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed, sum_of
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.plan.explain import Step
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.regroup import Regroup
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.crossed_rows import (
    OTHER_POINT,
    OTHER_SLOPE,
    OWN_POINT,
    OWN_SLOPE,
    PRECISION,
    RESIDUAL,
    CrossedRows,
    other_is_unfit,
)

_SCANS = 28


class ShiftingRegroup(Regroup):
    """A *run* is some successive rows of a unit, at one point of the other process."""

    rows: CrossedRows
    runs: int
    run_units: Ints
    run_points: Ints
    run_slopes: Floats  # of its unit's scores, in the shift at its point
    sum_slopes: Floats  # for each point, those of every cluster's sums
    shrinking: Floats  # every cluster's r
    weighted: Floats
    precision: Floats  # of the first two terms; its lower triangle
    pull: Floats  # and their slope

    title: ClassVar[str] = "Gibbs scans with the Gaussian process integrated out, between shifts of the other process"
    reason: ClassVar[str] = "the units can make up for a shift by changing their clusters"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.rows, count = CrossedRows(engine, index), len(engine.units[index].rows)
        size = self.rows.other_process.size
        self.run_units, self.run_points = np.zeros((2, count), int)
        self.run_slopes, self.sum_slopes = np.zeros(count * self.points), np.zeros(size * self.mix.units * self.points)
        self.shrinking, self.weighted = np.zeros((2, self.mix.units * self.points))
        self.precision, self.pull = np.zeros(size * size), np.zeros(size)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.crossed)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return super().declines(setting) or other_is_unfit(setting)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        crossed = setting.mixture.crossed
        assert crossed
        return (replace(step, routines=(crossed.routine,)) for step in super().describe(setting))

    def other_values(self, position: int) -> Floats:
        return shifted(self.rows.other.values(self.rows.other.order[position]), self.rows.other_process.places[0])

    def read_prior(self) -> None:
        other, size, precision, occupied = self.rows.other, self.rows.other_process.size, self.precision, 0
        self.rows.prior_precision(other, self.rows.other_process, precision)
        fill(self.pull, size, 0.0)
        for position in range(other.used):
            if other.count[other.order[position]]:
                values, occupied = self.other_values(position), occupied + 1
                for i in range(size):
                    self.pull[i] -= self.times_precision(values, i)
        for k in range(size * size):
            precision[k] *= occupied

    def times_precision(self, vector: Floats, i: int) -> float:
        size, total = self.rows.other_process.size, 0.0
        for j in range(size):
            total += self.precision[max(i, j) * size + min(i, j)] * vector[j]
        return total

    def read_rows(self) -> None:
        starts, size, points, run = self.mix.data.starts, self.rows.other_process.size, self.points, -1
        self.rows.read(False)
        for unit in range(self.mix.units):
            for index in range(starts[unit], starts[unit + 1]):
                row = self.rows.row(index)
                point, weight = int(row[OTHER_POINT]), row[PRECISION] * row[OTHER_SLOPE]
                self.precision[point * (size + 1)] += weight * row[OTHER_SLOPE]
                self.pull[point] -= weight * row[RESIDUAL]
                if index == starts[unit] or point != self.run_points[run]:
                    run += 1
                    self.run_units[run], self.run_points[run] = unit, point
                    fill(shifted(self.run_slopes, run * points), points, 0.0)
                slopes, turn = shifted(self.run_slopes, run * points), shifted(self.turn, int(row[OWN_POINT]) * points)
                for j in range(points):
                    slopes[j] -= weight * row[OWN_SLOPE] * turn[j]
        self.runs = run + 1

    def find_shift(self, shift: Floats) -> bool:
        size, points, width = self.rows.other_process.size, self.points, self.clusters * self.points
        matrix, shrinking, weighted = stack(size * size), self.shrinking, self.weighted
        fill(self.sum_slopes, size * width, 0.0)
        for run in range(self.runs):
            place = self.run_points[run] * width + int(self.labels[self.run_units[run]]) * points
            sums, slopes = shifted(self.sum_slopes, place), shifted(self.run_slopes, run * points)
            for j in range(points):
                sums[j] += slopes[j]
        for k in range(self.clusters):
            copy(shifted(self.law_of(self.sizes[k]), 1), shifted(shrinking, k * points), points)
        for i in range(size):
            slopes = shifted(self.sum_slopes, i * width)
            for k in range(width):
                weighted[k] = shrinking[k] * slopes[k]
            shift[i] = 2 * (self.pull[i] + dot(weighted, self.sums, width))
            for j in range(i + 1):
                absorbed = dot(weighted, shifted(self.sum_slopes, j * width), width)
                matrix[i * size + j] = self.precision[i * size + j] - absorbed
        if factor_in_place(matrix, size):
            return False
        solve_square(matrix, shift, size)
        solve_transposed(matrix, shift, size)
        return abs(sum_of(shift, size)) < INF

    def reflect(self) -> None:
        other, size, points = self.rows.other, self.rows.other_process.size, self.points
        shift = stack(size)
        if not self.find_shift(shift):
            return
        for i in range(size):
            self.pull[i] -= self.times_precision(shift, i)
        for position in range(other.used):
            for i in range(size if other.count[other.order[position]] else 0):
                self.other_values(position)[i] += shift[i]
        for run in range(self.runs):
            scores, slopes = shifted(self.scores, self.run_units[run] * points), shifted(self.run_slopes, run * points)
            step = shift[self.run_points[run]]
            for j in range(points):
                scores[j] += step * slopes[j]
        for i in range(size):
            slopes, step = shifted(self.sum_slopes, i * self.clusters * points), shift[i]
            for k in range(self.clusters * points):
                self.sums[k] += step * slopes[k]
        for k in range(self.clusters):
            self.add(k, self.scores, 0)

    def step(self) -> float:
        if not self.read_clusters():
            return 0.0
        self.read_prior()
        self.read_rows()
        for _ in range(_SCANS):
            self.scan()
            self.reflect()
        return self.store_partition(self.clusters)
