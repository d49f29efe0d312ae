"""Takes one visit across a threshold that lies far out in the tail of its field, and the field with it.

A visit that fits its component badly may do better in a small one. But the field feels nothing of that until it meets
the threshold, which a Hamiltonian path does once in thousands of tries. So chains would differ on each outlier.

Target: that of `field_dynamics`. Of the two sides of such a threshold, one is *rare*.

Proposal: with equal chances, pick any visit that is on its rare side, or one that is not, in inverse proportion to its
likelihood. Draw W_j from its prior on the other side, and change the other entries in proportion to the column R_j.
That holds the part of W which is independent of W_j. The components of all the visits follow.

Acceptance: the ratio of the likelihoods, times the prior odds of the new side, times the chance of picking that visit
on the way back over that on the way there.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, shifted, stack, stack_integers
from ddplang.native.matrices import copy, sum_of
from ddplang.native.special import INF, exp, log_Phi, ndtri_exp
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.moves.replicates import ByReplicate
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.field_guide import correlations_of
from ddplang.sampler.targets.field_particles import picked_by_weight

_FAR_OUT = 2.0


class Leaping(ByReplicate):
    correlations: list[Floats]  # R, by pattern
    versions: Ints  # of the factors that those were made from
    far_out: float  # the least size of a threshold that gets leaps

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        patterns, self.far_out = self.latent.patterns, _FAR_OUT
        self.correlations, self.versions = [np.zeros(each.knots**2) for each in patterns], np.full(len(patterns), -1)

    def correlation(self) -> Floats:
        pattern = self.latent.pattern_of[self.replicate]
        if self.versions[pattern] != self.field.version:
            self.versions[pattern] = self.field.version
            correlations_of(self.field, self.correlations[pattern])
        return self.correlations[pattern]

    def weigh_visits(self, level: int, levels: Ints, thresholds: Floats, are_rare: bool, weights: Floats) -> float:
        """For picking one on the rare side, or on the other. Returns their sum, which is 0 if there is none."""
        top = -INF
        for j in range(self.size):
            is_rare = (levels[j] > level) == (thresholds[j] > 0)
            weights[j] = -INF
            if (levels[j] >= level) & (abs(thresholds[j]) > self.far_out) & (is_rare == are_rare):
                weights[j] = 0.0 if are_rare else -self.score(j, levels[j])
                top = max(top, weights[j])
        if top == -INF:
            return 0.0
        for j in range(self.size):
            weights[j] = exp(weights[j] - top)
        return sum_of(weights, self.size)

    def leap(self, level: int, thresholds: Floats) -> None:
        chain, size, levels = self.chain, self.size, shifted(self.latent.levels, self.first)
        weights, field, new_levels, is_rare = stack(size), stack(size), stack_integers(size), chain.uniform() < 0.5
        total = self.weigh_visits(level, levels, thresholds, is_rare, weights)
        if total == 0:
            return
        j = picked_by_weight(weights, size, chain.next_key())
        column, values = shifted(self.correlation(), j * size), self.values(level)
        scale = choose(levels[j] > level, 1.0, -1.0) * np.sqrt(column[j])  # whose sign makes the new side the lower
        log_other = log_Phi(thresholds[j] / scale)
        log_ratio = log_other - log_Phi(-thresholds[j] / scale) - np.log(weights[j] / total)
        change = (scale * ndtri_exp(log_other + np.log(chain.uniform())) - values[j]) / column[j]
        for k in range(size):
            field[k], new_levels[k] = values[k] + change * column[k], levels[k]
        for k in range(size):
            if levels[k] >= level and (field[k] < thresholds[k]) != (levels[k] == level):
                new_levels[k] = level if levels[k] > level else self.taker(k, level + 1)
                log_ratio += self.score(k, new_levels[k]) - self.score(k, levels[k])
        total = self.weigh_visits(level, new_levels, thresholds, not is_rare, weights)
        if total > 0 and not chain.halted and chain.accepted(log_ratio + np.log(weights[j] / total)):
            copy(field, self.values(level), size)
            copy(new_levels, levels, size)
