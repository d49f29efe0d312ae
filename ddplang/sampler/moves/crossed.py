"""Redraws the partition of a few large units with two mixtures' Gaussian processes integrated out.

Where a unit's rows cross the other mixture's units, as stations cross days, all of the other's components absorb
whatever the unit's own leaves over, and given them it can never change cluster.

Target: with the other's process integrated out, the log likelihood is a quadratic g . f - f' Q f / 2 in the values f of
all the units. A partition ties some of those together, and the normal integral over them is its evidence. That is
multiplied by the urn's law of the partition.

Proposals: one unit moves to another cluster or a new one, which is symmetric. Or two anchors split or merge their
clusters, each other unit siding with the anchor that it kept more company with during warm-up; the acceptance ratio
then has the chance of those sides. At the end the process is drawn, still with the other's integrated out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ddplang.native.blas import factor_in_place, invert_from_factor
from ddplang.native.fields import inverse_of
from ddplang.native.jit import invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.plan.explain import Step
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.move import Effects, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import COMPANIONS, Mixture
from ddplang.sampler.targets.collapsed import Collapsed, exact_points, integrated_process
from ddplang.sampler.updates.field import FieldUpdate, tuned_sd

# What the routine gives for each row. Its log likelihood is -precision residual^2 / 2.
_PRECISION, _RESIDUAL, _OWN_SLOPE, _OTHER_SLOPE, _OWN_POINT, _OTHER_POINT, _CHANNELS = range(7)
# Each proposal factors a matrix of up to so many values.
_MOST_OWN_VALUES, _MOST_OTHER_POINTS, _MOST_UNITS = 300, 50, 30
_PROPOSALS_A_UNIT = 2


class RegroupCrossed(Collapsed):
    other: Mixture
    other_process: FieldUpdate
    other_rows: Ints  # the row of this mixture's table for each of the other's
    members: Ints
    routine: int
    by_row: Floats
    quadratic: Floats  # each row of Q, followed by its entry of g
    white: Floats  # the whitened mean of the clusters' values, and then the factor of their precision

    title: ClassVar[str] = "Metropolis steps with two Gaussian processes integrated out"
    reason: ClassVar[str] = "the other process absorbs what a unit's own component leaves over"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        crossed = engine.plan.mixtures[index].crossed
        assert crossed
        self.other, self.routine = engine.mixtures[crossed.other.mixture or 0], engine.address(crossed.routine)
        self.other_process, own_rows = integrated_process(engine, self.other.index), engine.units[index].rows
        ascending, values = np.argsort(own_rows), self.mix.units * self.process.size
        self.other_rows = ascending[np.searchsorted(own_rows[ascending], engine.units[self.other.index].rows)]
        self.members, self.by_row = np.zeros(len(own_rows), int), np.zeros(_CHANNELS * len(own_rows))
        self.quadratic, self.white = np.zeros((2, (values + self.other_process.size) * (values + 1)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.crossed)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        if setting.mixture.mixture.levels:
            return "each group has masses of its own, so transfers stand in for it"
        crossed = setting.mixture.crossed
        assert crossed
        if setting.plan.mixtures[crossed.other.mixture or 0].exact_process is not crossed.other:
            return f"{crossed.other.name} could not be redrawn before anything reads it"
        if problem := setting.problem:
            units = problem.units[setting.index].count
            values, other_points = units * exact_points(problem, crossed.own), exact_points(problem, crossed.other)
            if units > _MOST_UNITS or values > _MOST_OWN_VALUES or other_points > _MOST_OTHER_POINTS:
                return "there are too many units or points"
        return None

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

    def prior_precision(self, mix: Mixture, update: FieldUpdate, out: Floats) -> float:
        """The lower triangle for a mixture's process. Returns half its log determinant."""
        self.focus.mixture, self.focus.at = mix, mix.offset[mix.order[0]]
        sd = tuned_sd(update, self.focus)
        inverse = inverse_of(update.field)
        for k in range(update.size * update.size):
            out[k] = inverse[k] / (sd * sd)
        return -update.field.log_determinant - update.size * np.log(sd)

    def read_rows(self) -> None:
        """With residuals as if both processes were 0, and own points numbered through all the units."""
        mix, out, values = self.mix, stack(_CHANNELS * TILE), self.chain.memory.values
        for unit in range(mix.units):
            at = mix.offset[mix.z[unit]]
            for start in range(mix.data.starts[unit], mix.data.starts[unit + 1], TILE):
                stop = min(start + TILE, mix.data.starts[unit + 1])
                invoke(self.routine, self.chain.memory, at, mix.data.table, start, stop, out)
                for i in range(stop - start):
                    row, other_at = (
                        shifted(self.by_row, _CHANNELS * (start + i)),
                        int(mix.data.table[self.other.index][start + i]),
                    )
                    for channel in range(_CHANNELS):
                        row[channel] = out[channel * TILE + i]
                    row[_RESIDUAL] -= row[_OWN_SLOPE] * values[at + self.process.places[int(row[_OWN_POINT])]]
                    row[_RESIDUAL] -= (
                        row[_OTHER_SLOPE] * values[other_at + self.other_process.places[int(row[_OTHER_POINT])]]
                    )
                    row[_OWN_POINT] += unit * self.process.size

    def integrate_other(self) -> bool:
        """Works out Q and g."""
        other, solved, points, width = (
            self.other,
            self.white,
            self.other_process.size,
            self.mix.units * self.process.size + 1,
        )
        prior, covariance = stack(points * points), stack(points * points)
        self.prior_precision(other, self.other_process, prior)
        fill(self.quadratic, (width - 1) * width, 0.0)
        for position in range(other.used):
            count = 0
            copy(prior, covariance, points * points)
            for unit in range(other.units):
                if other.z[unit] == other.order[position]:
                    for k in range(other.row_at(other.data, unit), other.row_at(other.data, unit + 1)):
                        self.members[count], count = self.other_rows[k], count + 1
                        row = shifted(self.by_row, _CHANNELS * self.other_rows[k])
                        covariance[int(row[_OTHER_POINT]) * (points + 1)] += row[_PRECISION] * row[_OTHER_SLOPE] ** 2
            if factor_in_place(covariance, points) or invert_from_factor(covariance, points):
                return False
            fill(solved, points * width, 0.0)
            for k in range(count):
                row = shifted(self.by_row, _CHANNELS * self.members[k])
                mine, theirs = int(row[_OWN_POINT]), int(row[_OTHER_POINT])
                for j in range(points):
                    weight = covariance[max(j, theirs) * points + min(j, theirs)] * row[_PRECISION] * row[_OTHER_SLOPE]
                    solved[j * width + mine] += weight * row[_OWN_SLOPE]
                    solved[j * width + width - 1] -= weight * row[_RESIDUAL]
            for k in range(count):
                row = shifted(self.by_row, _CHANNELS * self.members[k])
                mine, weight = int(row[_OWN_POINT]), row[_PRECISION] * row[_OWN_SLOPE]
                target, source = shifted(self.quadratic, mine * width), shifted(solved, int(row[_OTHER_POINT]) * width)
                target[mine] += weight * row[_OWN_SLOPE]
                target[width - 1] -= weight * row[_RESIDUAL]
                weight *= row[_OTHER_SLOPE]
                for j in range(width):
                    target[j] -= weight * source[j]
        return True

    def log_evidence(self, labels: Floats, clusters: int, prior: Floats) -> float:
        """Without the priors' determinants. It fills `white`."""
        units, points, out = self.mix.units, self.process.size, self.white
        size, width = clusters * points, units * points + 1
        matrix, summed = shifted(out, size), stack(width)
        fill(out, size * (size + 1), 0.0)
        for index in range(size):
            cluster, j = divmod(index, points)
            fill(summed, width, 0.0)
            for unit in range(units):
                source = shifted(self.quadratic, (unit * points + j) * width)
                for k in range(width if labels[unit] == cluster else 0):
                    summed[k] += source[k]
            out[index], row = summed[width - 1], shifted(matrix, index * size)
            copy(shifted(prior, j * points), shifted(row, cluster * points), j + 1)
            for unit in range(units):
                target, source = shifted(row, int(labels[unit]) * points), shifted(summed, unit * points)
                for k in range(points if labels[unit] <= cluster else 0):
                    target[k] += source[k]
        if factor_in_place(matrix, size):
            return -INF
        solve_square(matrix, out, size)
        total = dot(out, out, size) / 2
        for index in range(size):
            total -= np.log(matrix[index * (size + 1)])
        return total

    def renumber(self, labels: Floats) -> tuple[int, float]:
        """Numbers the clusters from 0. Returns how many they are, and the partition's log prior up to a constant."""
        units, sizes, clusters, total = self.mix.units, stack(self.mix.units + 1), 0, 0.0
        fill(sizes, units + 1, 0.0)
        for unit in range(units):
            sizes[int(labels[unit])] += 1
        for label in range(units + 1):
            if sizes[label]:
                total += self.masses.log_joining(clusters, sizes[label])
                sizes[label], clusters = clusters, clusters + 1
        for unit in range(units):
            labels[unit] = sizes[int(labels[unit])]
        return clusters, total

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

    def step(self) -> float:
        mix, chain, units, points = self.mix, self.chain, self.mix.units, self.process.size
        trial, prior = stack(units), stack(points**2)
        self.read_rows()
        if not self.integrate_other():
            return 0.0
        self.read_partition()
        each_cluster, clusters, current, log_ratio = self.prior_precision(mix, self.process, prior), mix.used, -INF, 0.0
        for attempt in range(_PROPOSALS_A_UNIT * units + 1 if units > 1 else 1):
            copy(self.labels, trial, units)
            if attempt:
                log_ratio = self.split_or_merge(trial, clusters) if chain.below(2) else self.move_one(trial, clusters)
            count, proposed = self.renumber(trial)
            proposed += count * each_cluster + self.log_evidence(trial, count, prior)
            if attempt == 0 and not abs(proposed) < INF:  # only at an absurd start
                return 0.0
            if chain.accepted(log_ratio + proposed - current):
                copy(trial, self.labels, units)
                clusters, current = count, proposed
        self.log_evidence(self.labels, clusters, prior)
        for index in range(clusters * points):
            self.white[index] += chain.normal()
        solve_transposed(shifted(self.white, clusters * points), self.white, clusters * points)
        for k in range(clusters if self.store_partition(clusters) else 0):
            copy(shifted(self.white, k * points), shifted(mix.values(mix.order[k]), self.process.places[0]), points)
        return 1.0
