"""Gibbs scans over the units, with a Gaussian process f that is the only location integrated out.

A unit's log likelihood is b . f - c . f^2 / 2, point by point. Drawn observations first top every unit's c up to the
largest, `top`, which is an exact Gibbs step. In the basis that diagonalises `top` and the prior at once, each unit then
has scores s_j ~ N(m_j, 1) around its cluster's means m_j ~ N(0, v_j).

So a unit joins a cluster of n others, whose scores sum to S, with the urn's weight times

    prod_j N(s_j; r_j S_j, 1 + r_j),  where r_j = v_j / (1 + n v_j).

That is Neal's (2000) third algorithm, and every step is accepted.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.blas import diagonalise
from ddplang.native.jit import choose, shifted, stack
from ddplang.native.matrices import copy, dot, fill, sum_of
from ddplang.native.special import INF, NAN, exp
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.collapsed import Collapsed, exact_points
from ddplang.sampler.updates.field import tuned_sd
from ddplang.sampler.updates.terms import statistics_of

MOST_POINTS = 96  # beyond this, diagonalising costs more than the plainer moves
_LEAST_OBSERVED = 0.4  # share of the levelled information; with less, the drawn observations would hold the units still
_SCANS = 3
# The rows of `clusters`: the size n, the log of the predictive law's scale, and then three for each direction:
# the sum S, the mean r S, and half the precision.
_SIZE, _LOG_SCALE, _SUM, _MEAN, _HALF = range(5)


class Regroup(Collapsed):
    points: int
    forces: Floats  # b, for each unit
    scores: Floats  # first c, and then s
    top: Floats
    variances: Floats
    clusters: Floats
    log_scales: Floats  # by size, once found
    chances: Floats

    title: ClassVar[str] = "Gibbs scans with the Gaussian process integrated out"
    reason: ClassVar[str] = "the likelihood is normal in its only location"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.points, units = self.process.size, self.mix.units
        (self.forces, self.scores), (self.top, self.variances) = (
            np.zeros((2, units * self.points)),
            np.zeros((2, self.points)),
        )
        self.log_scales, self.chances = np.zeros((2, units + 1))
        self.clusters = np.zeros((2 + 3 * self.points) * (units + 1))

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        if setting.mixture.mixture.levels:
            return "each group has masses of its own, so transfers stand in for it"
        is_large = setting.problem and exact_points(setting.problem, setting.mixture.exact_process) > MOST_POINTS
        return f"the process has over {MOST_POINTS} points" if is_large else None

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {SplitMerge: 2, Transfer: 0, Allocation: 1 / 3} if self.share > 0.5 else {}

    def level_out(self) -> bool:
        mix, focus, points, top, curvatures = self.mix, self.focus, self.points, self.top, self.scores
        fill(top, points, 0.0)
        focus.mixture, focus.table = mix, mix.data.table
        for unit in range(mix.units):
            focus.at, focus.start, focus.stop = (
                mix.offset[mix.z[unit]],
                mix.data.starts[unit],
                mix.data.starts[unit + 1],
            )
            statistics = statistics_of(self.process, focus, 2 * points)
            for j in range(points):
                self.forces[unit * points + j], curvatures[unit * points + j] = statistics[2 * j], statistics[2 * j + 1]
                top[j] = max(top[j], statistics[2 * j + 1])
        if not _LEAST_OBSERVED * mix.units * sum_of(top, points) < sum_of(curvatures, mix.units * points) < INF:
            return False
        for unit in range(mix.units):
            for j in range(points):
                gap, value = top[j] - curvatures[unit * points + j], mix.values(mix.z[unit])[self.process.places[j]]
                self.forces[unit * points + j] += top[j] * value + (
                    np.sqrt(gap) * self.chain.normal() if gap > 0 else 0.0
                )
        return True

    def rotate(self) -> bool:
        points, sd, root, variances = (
            self.points,
            tuned_sd(self.process, self.focus),
            self.process.field.factor,
            self.variances,
        )
        vectors, turn = stack(points * points), stack(points * (points + 3))
        fill(vectors, points * points, 0.0)
        for k in range(points):
            for i in range(k + 1):
                for j in range(i + 1):
                    vectors[i * points + j] += sd * sd * self.top[k] * root[k * points + i] * root[k * points + j]
        if not sum_of(vectors, points**2) < INF or diagonalise(vectors, points, variances, turn, points * (points + 3)):
            return False
        for i in range(points):
            variances[i] = max(variances[i], 1e-14 * variances[points - 1])
            for k in range(points):
                turn[k] = (
                    sd * dot(shifted(vectors, i * points), shifted(root, k * points), k + 1) / np.sqrt(variances[i])
                )
            for unit in range(self.mix.units):
                self.scores[unit * points + i] = dot(turn, shifted(self.forces, unit * points), points)
        return abs(sum_of(self.scores, self.mix.units * points)) < INF

    def row(self, which: int) -> Floats:
        return shifted(self.clusters, which * (self.mix.units + 1))

    def add(self, k: int, unit: int, sign: float) -> None:
        """Adds a unit to cluster k or takes it away, and works out the cluster's predictive law."""
        room, variances, scores = self.mix.units + 1, self.variances, shifted(self.scores, unit * self.points)
        self.row(_SIZE)[k] = size = self.row(_SIZE)[k] + sign
        sums, means, halves = shifted(self.row(_SUM), k), shifted(self.row(_MEAN), k), shifted(self.row(_HALF), k)
        for j in range(self.points):
            shrunk, at = variances[j] / (1 + size * variances[j]), 3 * j * room
            sums[at] = total = sums[at] + sign * scores[j] if size else 0.0
            means[at], halves[at] = shrunk * total, 0.5 / (1 + shrunk)
        if np.isnan(self.log_scales[int(size)]):
            self.log_scales[int(size)] = 0.0
            for j in range(self.points):
                self.log_scales[int(size)] += np.log(2 * halves[3 * j * room]) / 2
        self.row(_LOG_SCALE)[k] = self.log_scales[int(size)]

    def draw_cluster(self, unit: int, count: int) -> int:
        """One of the clusters, or the empty one after them."""
        chances, sizes, discount, top = self.chances, self.row(_SIZE), self.masses.discount, -INF
        copy(self.row(_LOG_SCALE), chances, count + 1)
        chances[count] += np.log(self.masses.opening(count)) if count else 0.0
        for j in range(self.points):
            means, halves = self.row(_MEAN + 3 * j), self.row(_HALF + 3 * j)
            score = self.scores[unit * self.points + j]
            for k in range(count + 1):
                chances[k] -= halves[k] * (score - means[k]) ** 2
        for k in range(count + 1):
            top = max(top, chances[k])
        for k in range(count + 1):
            chances[k] = exp(chances[k] - top) * choose(k < count, sizes[k] - discount, 1.0)
        k, left = 0, self.chain.uniform() * sum_of(chances, count + 1) - chances[0]
        while left > 0 and k < count:
            k += 1
            left -= chances[k]
        return k

    def step(self) -> float:
        units, labels, count = self.mix.units, self.labels, self.mix.used
        if not (self.level_out() and self.rotate()):
            return 0.0
        self.read_partition()
        fill(self.log_scales, units + 1, NAN)
        fill(self.clusters, (2 + 3 * self.points) * (units + 1), 0.0)
        for unit in range(units):
            self.add(int(labels[unit]), unit, 1.0)
        self.add(count, 0, 0.0)
        for turn in range(_SCANS * units):
            unit, k = turn % units, int(labels[turn % units])
            self.add(k, unit, -1.0)
            if self.row(_SIZE)[k] == 0:  # the last cluster takes its place
                count -= 1
                for row in range(2 + 3 * self.points):
                    swap(self.row(row), k, count)
                for other in range(units):
                    labels[other] = choose(labels[other] == count, float(k), labels[other])
            labels[unit] = k = self.draw_cluster(unit, count)
            self.add(k, unit, 1.0)
            if k == count:
                count += 1
                self.add(count, unit, 0.0)
        return self.store_partition(count)
