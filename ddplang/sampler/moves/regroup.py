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
from ddplang.native.lanes import LANES, load, spread, store, whole_lanes
from ddplang.native.matrices import dot, fill, sum_of
from ddplang.native.special import INF, NAN, exp_single, log
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.collapsed import Collapsed, exact_points
from ddplang.sampler.updates.field import tuned_sd
from ddplang.sampler.updates.terms import statistics_of

MOST_POINTS = 96  # beyond this, diagonalising costs more than the plainer moves
_LEAST_OBSERVED = 0.4  # share of the levelled information; with less, the drawn observations would hold the units still
_SCANS = 3


class Regroup(Collapsed):
    points: int
    forces: Floats  # b, for each unit
    scores: Floats  # first c, and then s
    top: Floats
    variances: Floats
    turn: Floats  # for each point, what its b adds to the scores
    clusters: int
    size_laws: Floats  # once found
    log_openings: Floats  # by the number of other clusters
    sizes: Ints
    sums: Floats
    cluster_laws: Floats  # in lanes of clusters: the log weight, and then each scaled mean and its scale
    log_chances: Floats
    chances: Singles

    title: ClassVar[str] = "Gibbs scans with the Gaussian process integrated out"
    reason: ClassVar[str] = "the likelihood is normal in its only location"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.points, units = self.process.size, self.mix.units
        self.forces, self.scores = np.zeros((2, units * self.points))
        self.top, self.variances = np.zeros((2, self.points))
        self.turn, room = np.zeros(self.points**2), units + LANES
        self.size_laws, self.sums, self.cluster_laws = np.zeros((3, room * (1 + 2 * self.points)))
        self.log_openings, self.log_chances = np.zeros((2, room))
        self.sizes, self.chances = np.zeros(room, int), np.zeros(room, np.float32)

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
        points, variances = self.points, self.variances
        sd, root = tuned_sd(self.process, self.focus), self.process.field.factor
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
                self.turn[k * points + i] = turn[k] = (
                    sd * dot(shifted(vectors, i * points), shifted(root, k * points), k + 1) / np.sqrt(variances[i])
                )
            for unit in range(self.mix.units):
                self.scores[unit * points + i] = dot(turn, shifted(self.forces, unit * points), points)
        return abs(sum_of(self.scores, self.mix.units * points)) < INF

    def law_of(self, size: int) -> Floats:
        """What a cluster's size settles: the log of its predictive law's scale, each r, and each 1 / (sd sqrt 2)."""
        points, law = self.points, shifted(self.size_laws, size * (1 + 2 * self.points))
        if np.isnan(law[0]):
            law[0] = 0.0
            for j in range(points):
                law[1 + j] = shrunk = self.variances[j] / (1 + size * self.variances[j])
                law[1 + points + j] = np.sqrt(0.5 / (1 + shrunk))
                law[0] -= log(1 + shrunk) / 2
            law[0] += np.log(size - self.masses.discount) if size else 0.0
        return law

    def add(self, k: int, scores: Floats, sign: int) -> None:
        """Adds a unit to cluster k or takes it away, and works out the cluster's predictive law."""
        points, sums, size = self.points, shifted(self.sums, k * self.points), self.sizes[k] + sign
        law, column = self.law_of(size), shifted(self.cluster_laws, k // LANES * LANES * (1 + 2 * points) + k % LANES)
        self.sizes[k], column[0] = size, law[0]
        for j in range(points):
            sums[j] = total = sums[j] + sign * scores[j] if size else 0.0
            column[(2 + 2 * j) * LANES] = scale = law[1 + points + j]
            column[(1 + 2 * j) * LANES] = scale * law[1 + j] * total

    def log_chance_without(self, k: int, scores: Floats) -> float:
        """That of a unit in its own cluster."""
        points, law, sums = self.points, self.law_of(self.sizes[k] - 1), shifted(self.sums, k * self.points)
        total = law[0]
        for j in range(points):
            total -= (law[1 + points + j] * (scores[j] - law[1 + j] * (sums[j] - scores[j]))) ** 2
        return total

    def draw_cluster(self, own: int, scores: Floats) -> int:
        """One of the clusters, or the empty one after them. Their chances are relative to that of staying."""
        points, count, logs, chances = self.points, self.clusters, self.log_chances, self.chances
        for first in range(0, count + 1, LANES):
            block = shifted(self.cluster_laws, first * (1 + 2 * points))
            total = load(block, 0)
            for j in range(points):
                gap = load(block, (1 + 2 * j) * LANES) - load(block, (2 + 2 * j) * LANES) * spread(scores[j])
                total = total - gap * gap
            store(logs, first, total)
        is_alone = self.sizes[own] == 1
        staying = self.log_chance_without(own, scores) + (self.log_openings[count - 1] if is_alone else 0.0)
        opening, others = -INF if is_alone else self.log_openings[count], np.float32(0)
        for k in range(whole_lanes(count + 1)):
            gain = logs[k] - staying + choose(k < count, 0.0, opening)
            chances[k] = choose((k <= count) & (k != own), exp_single(np.float32(gain)), np.float32(0))
            others += chances[k]
        k, left = -1, np.float32(self.chain.uniform() * (1 + others) - 1)
        while left > 0 and k < count:
            k += 1
            left -= chances[k]
        return own if k < 0 or left > 0 else k  # rounding may leave some over

    def close(self, k: int) -> None:
        """The last cluster takes the place of an empty one."""
        self.clusters = last = self.clusters - 1
        size, sums = self.sizes[last], shifted(self.sums, last * self.points)
        for unit in range(self.mix.units):
            self.labels[unit] = choose(self.labels[unit] == last, float(k), self.labels[unit])
        if k != last:
            self.sizes[k], self.sizes[last] = size - 1, 0
            self.add(k, sums, 1)
            self.add(last, sums, 0)

    def read_clusters(self) -> bool:
        units, points, self.clusters = self.mix.units, self.points, self.mix.used
        if not (self.level_out() and self.rotate()):
            return False
        self.read_partition()
        for k in range(units + 1):
            self.size_laws[k * (1 + 2 * points)], self.sizes[k] = NAN, 0
            self.log_openings[k] = np.log(self.masses.opening(k)) if k else 0.0
        fill(self.sums, self.clusters * points, 0.0)
        for unit in range(units):
            self.add(int(self.labels[unit]), shifted(self.scores, unit * points), 1)
        self.add(self.clusters, self.scores, 0)
        return True

    def scan(self) -> None:
        for unit in range(self.mix.units):
            own, scores = int(self.labels[unit]), shifted(self.scores, unit * self.points)
            self.labels[unit] = k = self.draw_cluster(own, scores)
            if k == own:
                continue
            self.add(k, scores, 1)
            self.add(own, scores, -1)
            if k == self.clusters:
                self.clusters += 1
                self.add(self.clusters, scores, 0)
            elif self.sizes[own] == 0:
                self.close(own)

    def step(self) -> float:
        if not self.read_clusters():
            return 0.0
        for _ in range(_SCANS):
            self.scan()
        return self.store_partition(self.clusters)
