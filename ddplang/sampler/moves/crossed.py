"""Redraws the partition of a few large units with two mixtures' Gaussian processes integrated out.

Where a unit's rows cross the other mixture's units, as stations cross days, all of the other's components absorb
whatever the unit's own leaves over, and given them it can never change cluster.

Target: with the other's process integrated out, the log likelihood is a quadratic g . f - f' Q f / 2 in the values f of
all the units. A partition ties some of those together, and the normal integral over them is its evidence. That is
multiplied by the urn's law of the partition.

Proposals: one unit moves to another cluster or a new one, which is symmetric. Or two anchors split or merge their
clusters, each other unit siding with the anchor that it kept more company with during warm-up; the acceptance ratio
then has the chance of those sides. At the end the process is drawn, still with the other's integrated out.

Most proposals are hopeless, and each costs a factorisation. So one that joins or parts two units is seldom weighed,
unless warm-up saw such a proposal come near to passing. That chance is the same in both directions, so it cancels.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ddplang.native.blas import factor_in_place, invert_from_factor
from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed
from ddplang.native.random import fold
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.plan.explain import Step
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import COMPANIONS
from ddplang.sampler.targets.collapsed import Collapsed, exact_points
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

_MOST_UNITS, _MOST_OWN_VALUES = 30, 300  # each proposal factors a matrix of up to so many values
_PROPOSALS_A_UNIT, _SELDOM, _KEPT = 8, 0.06, 256
_NEAR, _FIRST_SWEEPS = -4, 40  # a log ratio, and how long a chain is too far out for that to tell


class RegroupCrossed(Collapsed):
    rows: CrossedRows
    other_rows: Ints  # the row of this mixture's table for each of the other's
    members: Ints
    openness: Floats  # for each pair of units, the chance that a proposal to join or part them is weighed
    prior: Floats  # the precision of a component's values
    log_determinant: float  # of its factor
    codes: Ints
    log_targets: Floats
    summed: Floats  # the rows of `quadratic` for one cluster
    quadratic: Floats  # each row of Q, followed by its entry of g
    white: Floats  # the whitened mean of the clusters' values, and then the factor of their precision

    title: ClassVar[str] = "Metropolis steps with two Gaussian processes integrated out"
    reason: ClassVar[str] = "the other process absorbs what a unit's own component leaves over"
    kept: ClassVar[str] = Collapsed.kept + " openness"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.rows, own_rows = CrossedRows(engine, index), engine.units[index].rows
        ascending, values = np.argsort(own_rows), self.mix.units * self.process.size
        self.other_rows = ascending[np.searchsorted(own_rows[ascending], engine.units[self.rows.other.index].rows)]
        self.members, self.openness = np.zeros(len(own_rows), int), np.full(self.mix.units**2, _SELDOM)
        self.prior, self.summed = np.zeros(self.process.size**2), np.zeros(self.process.size * (values + 1))
        self.codes, self.log_targets = np.zeros(_KEPT, int), np.zeros(_KEPT)
        self.quadratic, self.white = np.zeros((2, (values + self.rows.other_process.size) * (values + 1)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.crossed)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        if setting.mixture.mixture.levels:
            return "each group has masses of its own, so transfers stand in for it"
        if problem := setting.problem:
            units = problem.units[setting.index].count
            if units > _MOST_UNITS or units * exact_points(problem, setting.mixture.exact_process) > _MOST_OWN_VALUES:
                return "there are too many units or points"
        return other_is_unfit(setting)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        crossed = setting.mixture.crossed
        assert crossed
        reads, stale, _ = super().effects(setting)
        return Effects(reads, stale - setting.own(Value.PROCESS) | {(Value.PROCESS, crossed.other.mixture or 0)}, set())

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        crossed = setting.mixture.crossed
        assert crossed
        return (replace(step, routines=(crossed.routine,)) for step in super().describe(setting))

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {SplitMerge: 0, Transfer: 0} if self.share > 0.5 else {}

    def integrate_other(self) -> bool:
        """Works out Q and g."""
        rows, other, solved = self.rows, self.rows.other, self.white
        points, width = rows.other_process.size, self.mix.units * self.process.size + 1
        prior, covariance = stack(points * points), stack(points * points)
        rows.read(True)
        for unit in range(self.mix.units):  # own points are numbered through all the units
            for index in range(self.mix.data.starts[unit], self.mix.data.starts[unit + 1]):
                rows.row(index)[OWN_POINT] += unit * self.process.size
        rows.prior_precision(other, rows.other_process, prior)
        fill(self.quadratic, (width - 1) * width, 0.0)
        for position in range(other.used):
            count = 0
            copy(prior, covariance, points * points)
            for unit in range(other.units):
                if other.z[unit] == other.order[position]:
                    for k in range(other.row_at(other.data, unit), other.row_at(other.data, unit + 1)):
                        self.members[count], count = self.other_rows[k], count + 1
                        row = rows.row(self.other_rows[k])
                        covariance[int(row[OTHER_POINT]) * (points + 1)] += row[PRECISION] * row[OTHER_SLOPE] ** 2
            if factor_in_place(covariance, points) or invert_from_factor(covariance, points):
                return False
            fill(solved, points * width, 0.0)
            for k in range(count):
                row = rows.row(self.members[k])
                mine, theirs = int(row[OWN_POINT]), int(row[OTHER_POINT])
                for j in range(points):
                    weight = covariance[max(j, theirs) * points + min(j, theirs)] * row[PRECISION] * row[OTHER_SLOPE]
                    solved[j * width + mine] += weight * row[OWN_SLOPE]
                    solved[j * width + width - 1] -= weight * row[RESIDUAL]
            for k in range(count):
                row = rows.row(self.members[k])
                mine, weight = int(row[OWN_POINT]), row[PRECISION] * row[OWN_SLOPE]
                target, source = shifted(self.quadratic, mine * width), shifted(solved, int(row[OTHER_POINT]) * width)
                target[mine] += weight * row[OWN_SLOPE]
                target[width - 1] -= weight * row[RESIDUAL]
                weight *= row[OTHER_SLOPE]
                for j in range(width):
                    target[j] -= weight * source[j]
        return True

    def log_evidence(self, labels: Floats, clusters: int) -> float:
        """Without the priors' determinants. It fills `white`."""
        units, points, out = self.mix.units, self.process.size, self.white
        size, width = clusters * points, units * points + 1
        matrix, summed = shifted(out, size), self.summed
        fill(out, size * (size + 1), 0.0)
        for cluster in range(clusters):
            fill(summed, points * width, 0.0)
            for unit in range(units):
                source = shifted(self.quadratic, unit * points * width)
                for k in range(points * width if labels[unit] == cluster else 0):
                    summed[k] += source[k]
            for j in range(points):
                out[cluster * points + j] = summed[(j + 1) * width - 1]
                row = shifted(matrix, (cluster * points + j) * size)
                copy(shifted(self.prior, j * points), shifted(row, cluster * points), j + 1)
            for unit in range(units):
                for j in range(points if labels[unit] <= cluster else 0):
                    target = shifted(matrix, (cluster * points + j) * size + int(labels[unit]) * points)
                    source = shifted(summed, j * width + unit * points)
                    for k in range(points):
                        target[k] += source[k]
        if factor_in_place(matrix, size):
            return -INF
        solve_square(matrix, out, size)
        total = dot(out, out, size) / 2
        for index in range(size):
            total -= np.log(matrix[index * (size + 1)])
        return total

    def renumber(self, labels: Floats) -> tuple[int, int]:
        """Numbers the clusters from 0, as they first appear. Returns how many they are, and a hash of the partition."""
        numbers, clusters, code = stack(self.mix.units + 1), 0, 0
        fill(numbers, self.mix.units + 1, -1.0)
        for unit in range(self.mix.units):
            if numbers[int(labels[unit])] < 0:
                numbers[int(labels[unit])], clusters = clusters, clusters + 1
            labels[unit] = numbers[int(labels[unit])]
            code = fold(code, int(labels[unit]))
        return clusters, code

    def weigh(self, labels: Floats) -> tuple[int, float]:
        """The number of clusters and the log target. Partitions are often proposed again, so a step keeps those."""
        clusters, code = self.renumber(labels)
        place = code % _KEPT
        if self.codes[place] != code:
            total = clusters * self.log_determinant + self.log_evidence(labels, clusters)
            for cluster in range(clusters):
                size = 0.0
                for unit in range(self.mix.units):
                    size += labels[unit] == cluster
                total += self.masses.log_joining(cluster, size)
            self.codes[place], self.log_targets[place] = code, total
        return clusters, self.log_targets[place]

    def affinity(self, a: int, b: int) -> float:
        companions, total = self.mix.companions, 0.5
        for k in range(COMPANIONS):
            total += (companions[a * COMPANIONS + k] == b) + (companions[b * COMPANIONS + k] == a)
        return total

    def split_or_merge(self, labels: Floats, clusters: int) -> float:
        """Returns the log ratio of the proposals."""
        units, first = self.mix.units, self.chain.below(self.mix.units)
        second = (first + 1 + self.chain.below(units - 1)) % units
        kept, other, log_split = labels[first], labels[second], 0.0
        for unit in range(units):
            if (labels[unit] == kept or labels[unit] == other) and unit != first and unit != second:
                stays = 1 / (1 + self.affinity(unit, second) / self.affinity(unit, first))
                leaves = self.chain.uniform() > stays if kept == other else labels[unit] == other
                log_split += np.log(1 - stays if leaves else stays)
                labels[unit] = clusters if leaves and kept == other else kept
        labels[second] = clusters if kept == other else kept
        return -log_split if kept == other else log_split

    def move_one(self, labels: Floats, clusters: int) -> float:
        """There are as many choices on the way back."""
        unit, size = self.chain.below(self.mix.units), 0
        for other in range(self.mix.units):
            size += labels[other] == labels[unit]
        choices = clusters + (size > 1)
        labels[unit] = (labels[unit] + 1 + self.chain.below(choices - 1)) % choices
        return 0.0

    def raise_openness(self, trial: Floats, floor: float) -> float:
        """To a floor, for the pairs that a proposal joins or parts. Returns the least among them."""
        units, labels, least = self.mix.units, self.labels, 1.0
        for a in range(units):
            row = shifted(self.openness, a * units)
            for b in range(a):
                if (labels[a] == labels[b]) != (trial[a] == trial[b]):
                    row[b] = max(row[b], floor)
                    least = min(least, row[b])
        return least

    def walk(self, clusters: int, current: float) -> int:
        chain, units, trial = self.chain, self.mix.units, stack(self.mix.units)
        for _ in range(_PROPOSALS_A_UNIT * units if units > 1 else 0):
            copy(self.labels, trial, units)
            log_ratio = self.split_or_merge(trial, clusters) if chain.below(2) else self.move_one(trial, clusters)
            if chain.uniform() > self.raise_openness(trial, 0.0):
                continue
            count, proposed = self.weigh(trial)
            if chain.adapting and chain.sweeps > _FIRST_SWEEPS and proposed - current > _NEAR:
                self.raise_openness(trial, 1.0)
            if chain.accepted(log_ratio + proposed - current):
                copy(trial, self.labels, units)
                clusters, current = count, proposed
        return clusters

    def step(self) -> float:
        mix, chain, points = self.mix, self.chain, self.process.size
        if not self.integrate_other():
            return 0.0
        self.read_partition()
        self.log_determinant = self.rows.prior_precision(mix, self.process, self.prior)
        for place in range(_KEPT):
            self.codes[place] = -1
        clusters, current = self.weigh(self.labels)
        if not abs(current) < INF:  # only at an absurd start
            return 0.0
        clusters = self.walk(clusters, current)
        self.log_evidence(self.labels, clusters)
        for index in range(clusters * points):
            self.white[index] += chain.normal()
        solve_transposed(shifted(self.white, clusters * points), self.white, clusters * points)
        for k in range(clusters if self.store_partition(clusters) else 0):
            copy(shifted(self.white, k * points), shifted(mix.values(mix.order[k]), self.process.places[0]), points)
        return 1.0
