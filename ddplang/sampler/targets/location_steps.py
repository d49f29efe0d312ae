"""Normal steps in a component's continuous locations, shaped like their posterior given one unit.

Warm-up learns that shape from how far the Gibbs updates move. The slab of a spike that is off takes no part.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.matrices import cholesky, copy, dot, row_of
from ddplang.native.special import LOG_ROOT_2PI, NAN
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import SLOT_HEADER
from ddplang.sampler.engine import Engine
from ddplang.sampler.state import Mixture, swap

MOST_MOVABLE = 40  # in more dimensions a random step seldom passes


class LocationSteps(Struct):
    mix: Mixture
    places: Ints
    size: int
    switches: Ints  # the place of each one's indicator, or -1
    spread: Floats  # the packed covariance of a location, given one unit
    spread_weight: float
    root: Floats
    log_prior_in_use: int  # a routine, which leaves out the slabs that are off

    kept: ClassVar[str] = "spread spread_weight"

    def __init__(self, engine: Engine, index: int) -> None:
        plan, places = engine.plan.mixtures[index], engine.places_of(index, False, continuous=True)
        places = places[: len(places) * (len(places) <= MOST_MOVABLE)]
        super().__init__(mix=engine.mixtures[index], places=places, size=len(places))
        switches = np.full(self.mix.width, -1)
        for slab, indicator in plan.indicators.items():
            switches[engine.places.of(slab)] = engine.places.of(indicator)
        self.spread, self.root = np.zeros((2, self.size * (self.size + 1) // 2))
        self.switches, self.log_prior_in_use = switches[places], engine.address(plan.routines["log_prior_in_use"])

    def is_in_use(self, values: Floats, j: int) -> bool:
        return self.switches[j] < 0 or values[self.switches[j]] != 0

    def learn(self, slot: int, before: Floats) -> None:
        """Averages how far an update has moved a slot's values, scaled to one unit; larger clusters say more."""
        count, values, moved = self.mix.count[slot], self.mix.values(slot), stack(MOST_MOVABLE)
        for j in range(self.size):
            units = count if self.is_in_use(before, j) and self.is_in_use(values, j) else 1
            moved[j] = (values[self.places[j]] - before[self.places[j]]) * (units / 2) ** 0.5
            if not abs(moved[j]) < 1e150:
                return
        self.spread_weight = self.spread_weight * (1 - 0.02 * count / self.mix.total) + count
        for i in range(self.size):
            row = row_of(self.spread, i)
            for j in range(i + 1):
                row[j] += (moved[i] * moved[j] - row[j]) * count / self.spread_weight

    def prepare(self) -> bool:
        """False where there is nothing to move, or no scale for it yet."""
        copy(self.spread, self.root, self.size * (self.size + 1) // 2)
        for i in range(self.size):
            row_of(self.root, i)[i] *= 1.001
        cholesky(self.root, self.size)
        return self.size > 0 and row_of(self.root, self.size - 1)[self.size - 1] > 0

    def draw(self, slot: int, scale: float, step: Floats) -> None:
        for j in range(self.size):
            step[j] = scale * self.mix.chain.normal() if self.is_in_use(self.mix.values(slot), j) else 0.0
        for j in range(self.size - 1, -1, -1):
            step[j] = dot(row_of(self.root, j), step, j + 1) if step[j] else 0.0

    def displace(self, slot: int, step: Floats, times: float) -> None:
        for j in range(self.size):
            self.mix.values(slot)[self.places[j]] += times * step[j]

    def exchange(self, a: int, b: int, first: int, last: int) -> None:
        values, one, other = self.mix.chain.memory.values, self.mix.offset[a], self.mix.offset[b]
        for j in range(first, last):
            swap(values, one + self.places[j], other + self.places[j])
            if self.switches[j] >= 0:
                swap(values, one + self.switches[j], other + self.switches[j])

    def gap(self, a: int, b: int, step: Floats) -> bool:
        """The difference of the locations that two slots both use. True if they agree in all that is not continuous."""
        mix, first, second, differing = self.mix, self.mix.values(a), self.mix.values(b), 0
        for place in range(SLOT_HEADER, mix.width):
            differing += (first[place] != second[place]) & (mix.in_stick[place] == 0)
        for j in range(self.size):
            gap = second[self.places[j]] - first[self.places[j]]
            step[j] = gap if self.is_in_use(first, j) and self.is_in_use(second, j) else 0.0
            differing -= gap != 0
        return differing == 0

    def split_or_join(self, whole: int, part: int, units: float, share: float, splits: bool) -> float:
        """Splits the locations in `whole`, with the new part going to the other slot; or takes that part back.

        The parts lie a normal step u apart, which the units would hardly notice, at -share u and (1 - share) u from the
        whole. That keeps their mean, and has Jacobian 1. Returns the log of the new part's prior density over the
        density of u, and NaN if no split leads to these parts.
        """
        mix, step, white, total = self.mix, stack(MOST_MOVABLE), stack(MOST_MOVABLE), 0.0
        scale = min((units * (share * (1 - share)) ** 2) ** -0.25, 1.5) * np.exp(1.2 * mix.chain.uniform() - 0.3)
        if splits:
            self.draw(whole, scale, step)
            mix.copy_part(whole, part, 0)
            self.displace(part, step, 1 - share)
            for j in range(self.size):  # idle slabs are drawn from the prior, and cancel
                mix.values(part)[self.places[j]] += 0.0 if self.is_in_use(mix.values(part), j) else NAN
            mix.fill_blanks(part, mix.chain.next_key())
        elif not self.gap(whole, part, step):
            return np.nan
        self.displace(whole, step, -share if splits else share)
        for j in range(self.size):
            row, white[j] = row_of(self.root, j), 0.0
            if self.is_in_use(mix.values(part), j):
                white[j] = (step[j] - dot(row, white, j)) / row[j]
                total += (white[j] / scale) ** 2 / 2 + np.log(scale * row[j]) + LOG_ROOT_2PI
        return total + mix.evaluate(self.log_prior_in_use, part) - mix.log_normaliser
