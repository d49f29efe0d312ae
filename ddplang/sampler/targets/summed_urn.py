"""The posterior of an urn's larger components, with their allocations summed out.

The m components whose weights lie above a threshold form a point process, whose density the masses give as
G(m) prod w^e(m). That is multiplied by their priors and by the likelihood of `targets.summed_out`, which takes in the
head too. The smaller components and the total weight W of the larger ones stay as they are.

A proposal fills the *trial* state, and gives the log of its ratio of priors and proposal densities, with its Jacobian.
`decide` adds the ratio of the rest of the target.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted, stack_singles
from ddplang.native.matrices import copy
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.summed_out import MOST_ROOM, SummedOut
from ddplang.sampler.targets.surrogate import APART, INSIDE
from ddplang.sampler.tiles import weighted_logs, whole_vectors

_HOPELESS = 12.0  # a log ratio beyond which a proposal is screened before any unit is looked at


class SummedUrn(SummedOut):
    masses: Exchangeable
    threshold: float
    weights: Floats
    trial_weights: Floats
    trial_count: int
    log_likelihood: float
    laws: Floats  # for each m, what `weight_law` gave, or NaN
    tallied: Ints  # by slot

    kept: ClassVar[str] = SummedOut.kept + " threshold"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.threshold, self.laws = 1.4 / self.mix.total, np.zeros(2 * MOST_ROOM)
        self.weights, self.trial_weights = np.zeros((2, MOST_ROOM))
        self.mix.provide(self, tallied=0)

    def law_at(self, count: int) -> Floats:
        law = shifted(self.laws, 2 * count)
        if np.isnan(law[1]):
            self.masses.weight_law(count - self.count, np.log(self.threshold), law)
        return law

    def log_weight_ratio(self, count: int) -> float:
        """Of the trial weights' density to that of the `count` present ones. NaN if one is under the threshold."""
        new_count, ratio, exponent = self.trial_count, 1.0, self.law_at(self.trial_count)[1]
        for k in range(max(count, new_count)):  # pair by pair, as the product of a hundred weights underflows
            old, new = self.weights[k] if k < count else 1.0, self.trial_weights[k] if k < new_count else 1.0
            ratio *= new / old if new > self.threshold or k >= new_count else NAN
        total = exponent * np.log(ratio)
        for k in range(count if exponent != self.law_at(count)[1] else 0):
            total += (exponent - self.law_at(count)[1]) * np.log(self.weights[k])
        return total if new_count == count else total + (new_count - count) * self.law_at(min(count, new_count))[0]

    def add_up(self, start: int, size: int, totals: Singles) -> None:
        """The trial state's density in a tile of cells. Taking three components at a time saves passes over it."""
        count, weights, columns, least = (
            self.trial_count,
            self.trial_weights,
            self.trial_columns,
            self.surrogate.least(),
        )
        for i in range(size):
            totals[i] = least
        for head in range(self.heads):  # its density includes its mass
            f = shifted(self.density(head), start)
            for i in range(size):
                totals[i] += f[i]
        for k in range(0, count, 3):
            second, third = min(k + 1, count - 1), min(k + 2, count - 1)
            a, f = np.float32(weights[k]), shifted(self.density(columns[k]), start)
            b, g = np.float32(weights[second] * (second > k)), shifted(self.density(columns[second]), start)
            c, h = np.float32(weights[third] * (third > second)), shifted(self.density(columns[third]), start)
            for i in range(size):
                totals[i] += a * f[i] + b * g[i] + c * h[i]

    def trial_log_likelihood(self) -> float:
        totals, total = stack_singles(TILE), 0.0
        for start in range(0, self.surrogate.cell_count, TILE):
            size = whole_vectors(min(TILE, self.surrogate.cell_count - start))
            self.add_up(start, size, totals)
            total += weighted_logs(totals, shifted(self.surrogate.tally(INSIDE), start), size)
        return total

    def fill_columns(self, count: int, fills_all: bool) -> None:
        """Those of the trial state that were spare beside the `count` present ones."""
        first, second = self.columns[count], self.columns[count + 1]
        for k in range(-self.heads * fills_all, self.trial_count):
            column = self.trial_columns[k] if k >= 0 else -1 - k
            if fills_all | (column == first) | (column == second):
                self.fill_density(column)

    def decide(self, count: int, log_ratio: float, walks: bool) -> bool:
        """By delayed acceptance: the part of the ratio that lies beyond `_HOPELESS` is tested first."""
        if not 0 < self.trial_count <= self.room - 2:
            return False
        log_ratio += self.log_weight_ratio(count)
        early = log_ratio - min(max(log_ratio, -_HOPELESS), _HOPELESS)
        if early != 0 and not self.chain.accepted(early):
            return False
        self.fill_columns(count, walks)
        trial = self.trial_log_likelihood()
        if not self.chain.accepted(log_ratio - early + trial - self.log_likelihood):
            return False
        for k in range(count + 2):
            self.columns[k], self.weights[k] = self.trial_columns[k], self.trial_weights[k]
        self.log_likelihood = trial
        return True

    def reset_trial(self, count: int) -> None:
        for k in range(count + 2):
            self.trial_columns[k], self.trial_weights[k] = self.columns[k], self.weights[k]
        self.trial_count = count

    def find_large(self) -> bool:
        mix, log_threshold, self.count = self.mix, np.log(self.threshold), 0
        for position in range(mix.used):
            slot = mix.order[position]
            is_large = position >= mix.heads and mix.log_weight[slot] > log_threshold
            self.surrogate.roles[slot] = INSIDE if is_large or position < mix.heads else APART
            if is_large and self.count == self.room - 2:
                return False
            if is_large:
                self.weights[self.count], self.old_slots[self.heads + self.count] = np.exp(mix.log_weight[slot]), slot
                self.count += 1
        return self.count > 0

    def allocate(self, count: int, may_empty: bool) -> bool:
        """Takes over the allocations that the check drew. Where there was none, it draws them from the columns."""
        mix, surrogate, slots = self.mix, self.surrogate, self.heads + count
        for k in range(slots):
            self.trial_columns[k] = k if k < self.heads else self.columns[k - self.heads]
            self.tallied[self.new_slots[k]] = 0
            weight, density = np.float32(np.exp(mix.log_weight[self.new_slots[k]])), self.density(self.trial_columns[k])
            for i in range(surrogate.stride * surrogate.is_exact()):
                density[i] *= weight
        for start in range(0, mix.units if surrogate.is_exact() else 0, TILE):
            size = min(TILE, mix.units - start)
            surrogate.draw_among(shifted(self.densities, start), surrogate.stride, self.trial_columns, start, size)
        for unit in range(mix.units):
            self.tallied[surrogate.drawn[unit]] += 1
        for k in range(self.heads, 0 if may_empty else slots):
            if self.tallied[self.new_slots[k]] == 0:
                return False
        for k in range(slots):
            mix.count[self.new_slots[k]] = self.tallied[self.new_slots[k]]
        copy(surrogate.drawn, mix.z, mix.units)
        return True
