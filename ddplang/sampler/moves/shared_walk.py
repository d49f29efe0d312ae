"""Random-walk steps of the shared numbers that enter the rows, among an urn's jumps.

Given the allocations they are pinned down, above all a head's mass where the tail has a component like it.

Proposal: a normal step in one of them. Where that changes how many units the head leaves to the tail, by a factor
1 / s, half of the steps also multiply all of the m weights but one by s, which has the Jacobian s^(m - 1).

Acceptance: the ratio of its prior, of the weights' density and of the summed-out likelihood. Of the units in small
components it counts only the chance that the head left them; the rest of their likelihood is part of the final check.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import choose, invoke, shifted, stack
from ddplang.native.special import exp
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import adapted
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.surrogate import APART, INSIDE, Surrogate


class SharedWalk(Struct):
    mix: Mixture
    surrogate: Surrogate
    places: Ints
    count: int
    scales: Floats  # two for each: alone, and with the weights making up for it
    saved: Floats  # their values before the run
    choice: int  # of the last step: its scale,
    before: float  # and the value that it changed
    log_prior: int
    log_tail_share: int

    kept: ClassVar[str] = "scales"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan, mix = engine.plan.mixtures[index], engine.mixtures[index]
        places = np.array([place for each in plan.walkers for place in engine.places.of(each)], int)
        super().__init__(mix=mix, surrogate=engine.part(Surrogate, index), places=places, count=len(places))
        self.scales, self.saved = np.full(2 * self.count, 2 / np.sqrt(mix.total)), np.zeros(self.count)
        if plan.walkers:
            self.log_prior = engine.address(plan.routines["log_walker_prior"])
            self.log_tail_share = engine.address(plan.log_shares[-1]) if mix.heads else 0

    def save(self, restores: bool) -> None:
        values = self.mix.chain.memory.values
        for j in range(self.count):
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

    def propose(self, weights: Floats, count: int) -> tuple[float, float]:
        """Returns the log of the ratio of priors and the Jacobian, and what the units apart gain."""
        mix, chain = self.mix, self.mix.chain
        self.choice = 2 * chain.below(self.count) + chain.below(2 if mix.heads else 1)
        value = shifted(chain.memory.values, self.places[self.choice // 2])
        self.before, log_ratio = value[0], -mix.evaluate(self.log_prior, 0)
        old_units, old_chance = self.tail_shares()
        value[0] += self.scales[self.choice] * np.exp(2 * chain.uniform() - 1) * chain.normal()
        new_units, new_chance = self.tail_shares()
        if self.choice % 2:
            taker, stretch = chain.below(count), old_units / new_units
            for k in range(count):
                if k != taker:
                    weights[taker] -= (stretch - 1) * weights[k]
                    weights[k] *= stretch
            log_ratio += (count - 1) * np.log(stretch)
        return log_ratio + mix.evaluate(self.log_prior, 0), new_chance - old_chance

    def settle(self, success: bool) -> None:
        self.scales[self.choice] = adapted(self.mix.chain, self.scales[self.choice], success)
        if not success:
            self.mix.chain.memory.values[self.places[self.choice // 2]] = self.before

    def log_likelihood_apart(self) -> float:
        """Of the units apart, each in its own component. Only these steps can change it."""
        mix, out, total = self.mix, stack(1), 0.0
        for entry in range(mix.entries if self.count else 0):
            if self.surrogate.roles[mix.z[entry]] == APART:
                mix.unit_terms(mix.z[entry], mix.data, mix.unit_of[entry], mix.unit_of[entry] + 1, out)
                total += out[0] * mix.copies[entry]
        return total
