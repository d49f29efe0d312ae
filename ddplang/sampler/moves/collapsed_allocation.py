"""A Gibbs scan over the units of an urn's tail, with all the locations integrated out: Neal's (2000) third algorithm.

In many dimensions no draw from the prior suits a unit, so none starts a cluster; and a unit shapes a small cluster's
locations so much that, given them, it never leaves.

Target: the partition of the tail's units, given the shared variables and the units of the head.

Each unit in turn leaves its cluster. With the gains g of `targets.predictive`, it then joins a cluster of n others with
weight (n - d) exp(g), or starts one beside k clusters with weight (M + k d) exp(g). Every such draw is accepted. At the
end the locations are drawn from their exact conditional.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.predictive import Predictive
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import SAMPLE, Scan

# A scan costs about as much as ten sweeps.
_USUAL_RATE, _LEAST_RATE = 0.1, 0.01


class CollapsedAllocation(Move):
    masses: Exchangeable
    predictive: Predictive
    sort: Move
    scan: Scan
    totals: list[Floats]  # T, by slot
    prior: Floats  # T_0
    chances: Floats  # by position

    title: ClassVar[str] = "Gibbs scan with the locations integrated out"
    target: ClassVar[str] = "the partition of {}"
    reason: ClassVar[str] = "they are conjugate, and so many that no prior draw would start a cluster"

    def __init__(self, engine: Assembly, index: int) -> None:
        assert (collapsible := engine.plan.mixtures[index].collapsible)
        super().__init__(engine, index, predictive=engine.part(Predictive, index), sort=engine.part(SortUnits, index))
        self.scan, self.prior = scan_of(engine, collapsible.updates, index), np.zeros(self.predictive.size)
        self.mix.provide(self, totals=self.prior[None], chances=0.0)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.collapsible is not None

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        assert (collapsible := setting.mixture.collapsible)
        if collapsible.others:
            return f"`{collapsible.others[0].name}` is not conjugate together with the other locations"
        return Predictive.declines(setting) if issubclass(setting.masses, Exchangeable) else "the masses are no urn"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.likelihood, setting.allocations | setting.own(Value.WEIGHTS, Value.UNOCCUPIED), set())

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """A success is a scan in which a cluster opened or closed."""
        return max(_USUAL_RATE * (self.share if phase is Phase.SETTLED else 0.5), _LEAST_RATE)

    def draw_position(self) -> int:
        """Of a cluster, or with `used` of a new one, for the unit that was read. It is -1 if none has any chance."""
        mix, chances, top, total = self.mix, self.chances, -INF, 0.0
        for position in range(mix.heads, mix.used):
            slot = mix.order[position]
            weight = mix.count[slot] - self.masses.discount
            chances[position] = np.log(weight) + self.predictive.log_gain(self.totals[slot])
        clusters = mix.used - mix.heads
        chances[mix.used] = np.log(self.masses.opening(clusters)) if clusters else 0.0
        chances[mix.used] += self.predictive.log_gain(self.prior)
        for position in range(mix.heads, mix.used + 1):
            top = max(top, chances[position])
        for position in range(mix.heads, mix.used + 1):
            total += np.exp(chances[position] - top)
            chances[position] = total
        position, drawn = mix.heads, self.chain.uniform() * total
        while position < mix.used and chances[position] < drawn:
            position += 1
        return position if top > -INF else -1

    def reallocate(self, unit: int, reference: int) -> bool:
        """Says whether the number of clusters changed."""
        mix, predictive, old, before = self.mix, self.predictive, self.mix.z[unit], self.mix.used
        predictive.read(reference, unit)
        predictive.add_to(self.totals[old], -1.0)
        mix.count[old] -= 1
        if mix.count[old] == 0:
            mix.vacate(old)
        position = self.draw_position()
        mix.z[unit] = new = mix.order[position] if position >= 0 else old
        if mix.count[new] == 0:
            mix.occupy(new)
            mix.copy_slot(reference, new)
            copy(self.prior, self.totals[new], predictive.size)
        mix.count[new] += 1
        predictive.add_to(self.totals[new], 1.0)
        return mix.used != before

    def step(self) -> float:
        mix, predictive, changed = self.mix, self.predictive, False
        self.masses.tidy()
        if mix.used == mix.heads:
            return 0.0
        # Normal statistics are taken about the values of one slot, which stay as they are until the scan ends.
        reference = mix.order[mix.heads]
        self.masses.read()
        predictive.start(reference, self.prior)
        for position in range(mix.heads, mix.used):
            copy(self.prior, self.totals[mix.order[position]], predictive.size)
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads:
                predictive.read(reference, unit)
                predictive.add_to(self.totals[mix.z[unit]], 1.0)
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads and mix.reserve(1):
                changed |= self.reallocate(unit, reference)
        self.sort.step()
        for position in range(mix.heads, mix.used):
            self.scan.apply_in_place(position, SAMPLE)
        return 1.0 if changed else 0.0
