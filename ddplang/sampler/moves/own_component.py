"""Gives a unit of the outermost mixture of a nest a component of its own, or takes that away.

No prior draw suits a centre of many rows, and one that has a component to itself has shaped it so much that it would
never leave. So the new component's locations and sticks are fitted to the unit's rows by `targets.annealing`.

Target: the posterior with the inner allocations summed out, and an urn's weights integrated out.
Proposal: a birth picks one of the N units and anneals forwards. A death picks one of the S units that are alone,
anneals a copy of its component backwards, and sends it to a cluster b in proportion to g_b L_b. Here L_b is its
likelihood there, and g_b the factor by which it raises the masses' `log_membership`. Let Z be the sum of those.
Acceptance: with the weight W of the path (Karagiannis and Andrieu 2013), a birth has the ratio

    opening x m(unit) x W x N / (Z x S),

where S counts the units that are alone after it. A death has the inverse.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack_integers
from ddplang.native.special import INF, logaddexp
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.annealed import AnnealedMove
from ddplang.sampler.moves.move import Move
from ddplang.sampler.moves.outer_split import OuterSplit
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.annealing import path_cost

_LARGE_UNIT, _RATE_FOR_SMALL_UNITS = 5, 0.05
_USEFUL_SHARE = 0.03


class OwnComponent(AnnealedMove):
    log_chances: Floats  # by slot, log(g L)
    title: ClassVar[str] = "births and deaths, with the new component annealed to the unit's rows"
    target: ClassVar[str] = "the units that are alone in {}"
    reason: ClassVar[str] = "no prior draw suits a unit of many rows"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.mix.provide(self, log_chances=0.0)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """Prior draws suit small units."""
        size = self.mix.rows // self.mix.units
        return _RATE_FOR_SMALL_UNITS if size < _LARGE_UNIT else self.affordable(phase, path_cost(0, size))

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """Where a single unit often earns a component, others can follow it there."""
        return {OuterSplit: 0.005} if phase is Phase.SETTLED and self.share > _USEFUL_SHARE else {}

    def is_alone(self, unit: int) -> bool:
        slot = self.mix.z[unit]
        return slot >= self.mix.heads and self.mix.count[slot] == 1

    def log_gain(self, slot: int, unit: int) -> float:
        masses, data, others = self.masses, self.mix.data, self.mix.count[slot] - (self.mix.z[unit] == slot)
        if self.is_ordered:
            return masses.log_membership(slot, data, unit, unit + 1)
        return masses.log_membership(slot, data, 0, others + 1) - masses.log_membership(slot, data, 0, others)

    def weigh(self, unit: int) -> float:
        """Returns log Z."""
        mix, log_sum = self.mix, -INF
        for position in range(mix.used):
            slot, log_chance = mix.order[position], -INF
            if mix.heads <= position < mix.used - mix.has_null and mix.count[slot] > (mix.z[unit] == slot):
                log_chance = self.log_gain(slot, unit) + self.annealing.log_likelihood(slot, 0, self.annealing.size)
            self.log_chances[slot], log_sum = log_chance, logaddexp(log_sum, log_chance)
        return log_sum

    def destination(self, log_sum: float) -> int:
        mix, left, found = self.mix, self.chain.uniform(), -1
        for position in range(mix.used):
            if left > 0 and self.log_chances[mix.order[position]] > -INF:
                found = mix.order[position]
                left -= np.exp(self.log_chances[found] - log_sum)
        return found

    def log_opening(self, slot: int, unit: int, alone: int, log_sum: float) -> float:
        """All of a birth's ratio but W."""
        log_prior = self.masses.log_opening(slot) + self.masses.log_membership(slot, self.mix.data, unit, unit + 1)
        return log_prior + np.log(self.mix.units / alone) - log_sum

    def step(self) -> float:
        mix, chain, annealing, alone = self.mix, self.chain, self.annealing, 0
        births, unit, units = chain.below(2) == 0, chain.below(mix.units), stack_integers(1)
        for other in range(mix.units):
            alone += self.is_alone(other)
            unit = other if not births and self.is_alone(other) and chain.below(alone) == 0 else unit
        source = mix.z[unit]
        if self.is_alone(unit) == births or not mix.reserve(3):
            return 0.0
        own, trial = self.masses.vacancy() if births else source, mix.order[mix.used + 1]
        self.rows.index_all()
        units[0] = unit
        annealing.load(units, 0, 1, 0)
        log_sum = self.weigh(unit)
        if own < 0 or not (self.log_chances[source] if births else log_sum) > -INF:
            return 0.0
        log_ratio = self.log_opening(own, unit, alone + births * (1 + (mix.count[source] == 2)), log_sum)
        if not abs(log_ratio) < INF:
            return 0.0
        if not births:
            annealing.copy_component(source, trial)
        log_ratio += annealing.log_weight(trial, mix.order[mix.used + 2], 0, births)
        success = chain.accepted(log_ratio if births else -log_ratio)
        if success:
            mix.z[unit] = slot = own if births else self.destination(log_sum)
            if births:
                annealing.copy_component(trial, own)
                mix.occupy(own)
            mix.count[source] -= 1
            mix.count[slot] = 1 if births else mix.count[slot] + 1
            self.masses.tidy()
        self.rows.forget(trial)
        return success
