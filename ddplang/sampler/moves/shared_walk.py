"""Random-walk steps of the shared numbers that enter the rows, among an urn's jumps.

Given the allocations they are pinned down, above all a head's mass where the tail has a component like it.

Proposal: a normal step in one of them. Where that changes how many units the head leaves to the tail, by a factor
1 / s, half of the steps also multiply all of the m weights but one by s, which has the Jacobian s^(m - 1).

A head component and one of the tail may also be able to play each other's parts. A *swap* exchanges their locations,
and their shares of all that those m + 1 components have. With the head's stick V and the tail's total weight W, it sets
V' = (1 - V) w_k / W, and has the Jacobian V (1 - V)^m / (V' (1 - V')^m) in the stick's log odds and the weights.

Acceptance: the ratio of its prior, of the weights' density and of the summed-out likelihood. Of the units in small
components it counts only the chance that the head left them; the rest of their likelihood is part of the final check.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from ddplang.native.jit import choose, invoke, shifted, stack
from ddplang.native.matrices import sum_of
from ddplang.native.special import exp, logistic
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import adapted
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture, swap
from ddplang.sampler.targets.surrogate import APART, INSIDE, Surrogate


class SharedWalk(Struct):
    mix: Mixture
    surrogate: Surrogate
    places: Ints
    count: int
    changed: int  # of the places, with those after the `count`, which only trajectories change
    scales: Floats  # two for each: alone, and with the weights making up for it
    saved: Floats  # their values before the run
    choice: int  # of the last step: its scale, or -1 for a swap,
    before: Floats  # and the values that it found
    twins: Ints  # in pairs, the places of the head's locations and of the tail's
    twin_count: int
    head_stick: int
    log_prior: int
    log_tail_share: int

    kept: ClassVar[str] = "scales"

    def __init__(self, engine: Assembly, index: int, further: Iterable[int]) -> None:
        plan, mix = engine.plan.mixtures[index], engine.mixtures[index]
        own = [place for each in plan.walkers for place in engine.places.of(each)]
        places = np.array(list(dict.fromkeys([*own, *further])), int)
        super().__init__(mix=mix, surrogate=engine.part(Surrogate, index), places=places)
        self.count, self.changed = len(own), len(places)
        self.scales, self.saved = np.full(2 * self.count, 2 / np.sqrt(mix.total)), np.zeros(self.changed)
        self.before = np.zeros(self.count)
        if plan.twins:
            self.twins = np.hstack([[*map(engine.places.of, pair)] for pair in plan.twins.pairs]).T.ravel()
            self.twin_count, self.head_stick = len(self.twins) // 2, engine.places.offset[plan.twins.stick]
        if self.changed:
            self.log_prior = engine.address(plan.routines["log_walker_prior"])
            self.log_tail_share = engine.address(plan.log_shares[-1]) if mix.heads else 0

    def save(self, restores: bool) -> None:
        values = self.mix.chain.memory.values
        for j in range(self.changed):
            self.saved[j] = values[self.places[j]] = self.saved[j] if restores else values[self.places[j]]

    def tail_shares(self) -> tuple[float, float]:
        """How many units the head would leave to the tail; and the log chance that it left those which are apart."""
        surrogate, logs, units, log_chance = self.surrogate, stack(TILE), 0.0, 0.0
        for start in range(0, surrogate.cell_count if self.mix.heads else 0, TILE):
            size = min(TILE, surrogate.cell_count - start)
            invoke(self.log_tail_share, self.mix.chain.memory, 0, surrogate.cells.table, start, start + size, logs)
            inside, apart = shifted(surrogate.tally(INSIDE), start), shifted(surrogate.tally(APART), start)
            for i in range(size):
                units += (inside[i] + apart[i]) * exp(logs[i])
                log_chance += choose(apart[i] > 0, apart[i] * logs[i], 0.0)
        return units, log_chance

    def set_out(self) -> float:
        """Notes the values that a step starts from, and returns their log prior."""
        for j in range(self.count):
            self.before[j] = self.mix.chain.memory.values[self.places[j]]
        return self.mix.evaluate(self.log_prior, 0)

    def propose(self, weights: Floats, count: int) -> tuple[float, float]:
        """Returns the log of the ratio of priors and the Jacobian, and what the units apart gain."""
        mix, chain = self.mix, self.mix.chain
        self.choice = 2 * chain.below(self.count) + chain.below(2 if mix.heads else 1)
        log_ratio, (old_units, old_chance) = -self.set_out(), self.tail_shares()
        step = self.scales[self.choice] * np.exp(2 * chain.uniform() - 1) * chain.normal()
        chain.memory.values[self.places[self.choice // 2]] += step
        new_units, new_chance = self.tail_shares()
        if self.choice % 2:
            taker, stretch = chain.below(count), old_units / new_units
            for k in range(count):
                if k != taker:
                    weights[taker] -= (stretch - 1) * weights[k]
                    weights[k] *= stretch
            log_ratio += (count - 1) * np.log(stretch)
        return log_ratio + mix.evaluate(self.log_prior, 0), new_chance - old_chance

    def swap_head(self, weights: Floats, count: int, k: int, slot: int) -> tuple[float, float]:
        """With component k, whose copy is in the slot. It returns the same, but for the prior of those locations."""
        mix, values, total, self.choice = self.mix, self.mix.chain.memory.values, sum_of(weights, count), -1
        log_ratio, old_chance = -self.set_out(), self.tail_shares()[1]
        old, old_left = logistic(values[self.head_stick]), logistic(-values[self.head_stick])
        new = old_left * weights[k] / total
        values[self.head_stick] = np.log(new / (1 - new))
        for j in range(count):
            weights[j] = (old * total if j == k else old_left * weights[j]) / (1 - new)
        for j in range(self.twin_count):
            swap(values, self.twins[2 * j], mix.offset[slot] + self.twins[2 * j + 1])
        log_ratio += np.log(old / new) + count * np.log(old_left / (1 - new))
        return log_ratio + mix.evaluate(self.log_prior, 0), self.tail_shares()[1] - old_chance

    def settle(self, success: bool) -> None:
        if self.choice >= 0:
            self.scales[self.choice] = adapted(self.mix.chain, self.scales[self.choice], success)
        for j in range(0 if success else self.count):
            self.mix.chain.memory.values[self.places[j]] = self.before[j]

    def log_likelihood_apart(self) -> float:
        """Of the units apart, each in its own component. Only these steps can change it."""
        mix, out, total = self.mix, stack(1), 0.0
        for entry in range(mix.entries if self.changed else 0):
            if self.surrogate.roles[mix.z[entry]] == APART:
                mix.unit_terms(mix.z[entry], mix.data, mix.unit_of[entry], mix.unit_of[entry] + 1, out)
                total += out[0] * mix.copies[entry]
        return total
