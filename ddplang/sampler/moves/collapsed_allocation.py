"""A Gibbs scan over the units of an urn's tail, with conjugate locations integrated out.

In many dimensions no draw from the prior suits a unit, so none starts a cluster; and a unit shapes a small cluster's
locations so much that, given them, it never leaves.

Target: the partition of the tail's units with any other locations, given the shared variables and the head's units.

Each unit in turn leaves its cluster. With the predictive densities p of `targets.predictive`, it then joins a cluster
of n others with weight (n - d) p, or starts one beside k clusters with weight (M + k d) p. That is Neal's (2000) third
algorithm. Where there are other locations, a new cluster has those of one prior draw, which is kept until a unit takes
it or a cluster that closes replaces it (Favaro and Teh 2013). Every draw is accepted. At the end, the locations that
were integrated out are drawn from their exact conditional.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.predictive import Predictive, has_drawn_statistics
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import SAMPLE, Scan

# A scan costs about as much as ten sweeps.
_USUAL_RATE, _LEAST_RATE = 0.1, 0.01
_MANY_NUMBERS = 60  # in a slot; then even a long table has such clusters among its small ones
_CANCELLING = -1e7  # a log likelihood from which a gain would take too many digits


class CollapsedAllocation(Move):
    masses: Exchangeable
    predictive: Predictive
    sort: Move
    scan: Scan
    holds_others: bool  # then each slot has statistics of its own; otherwise all are taken at one
    reference: int
    totals: list[Floats]  # T, by slot. The first free slot stands for a new cluster.
    chances: Floats  # by position

    title: ClassVar[str] = "Gibbs scan with the locations integrated out"
    target: ClassVar[str] = "the partition of {}"
    reason: ClassVar[str] = "they are conjugate, and so many that no prior draw would start a cluster"

    def __init__(self, engine: Assembly, index: int) -> None:
        assert (collapsible := engine.plan.mixtures[index].collapsible)
        super().__init__(engine, index, sort=engine.part(SortUnits, index), holds_others=bool(collapsible.others))
        self.predictive = Predictive(engine, index, collapsible.in_scans)
        self.scan = scan_of(engine, collapsible.in_scans, index)
        self.mix.provide(self, totals=np.zeros((1, self.predictive.size)), chances=0.0)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.collapsible is not None

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        assert (collapsible := setting.mixture.collapsible)
        if not collapsible.in_scans:
            return f"`{collapsible.others[0].name}` cannot be integrated out, and no normal mean can either"
        if setting.problem and has_drawn_statistics(setting.problem.design, collapsible.in_scans):
            return "blanks or Student t weights would have to be integrated out too"
        return Predictive.declines(setting) if issubclass(setting.masses, Exchangeable) else "the masses are no urn"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.likelihood, setting.allocations | setting.own(Value.WEIGHTS, Value.UNOCCUPIED), set())

    @property
    def stands_alone(self) -> bool:
        """A cluster with more numbers than units holds on to each of them, so no other move changes it."""
        mix = self.mix
        return mix.width > _MANY_NUMBERS or mix.width * (mix.used - mix.heads) > mix.units

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        is_usual = phase is Phase.SETTLED and self.share > 0.5 and self.mix.width > _MANY_NUMBERS
        return {Allocation: 1 / 3, Jumps: 0.05} if is_usual else {}

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """A success is a scan in which a cluster opened or closed."""
        if phase is Phase.SETTLED and self.stands_alone:
            return float(np.clip(4 * self.share**2, _LEAST_RATE, 1))
        return max(_USUAL_RATE * (self.share if phase is Phase.SETTLED else 0.5), _LEAST_RATE)

    def read(self, slot: int, unit: int) -> None:
        self.predictive.read(slot if self.holds_others else self.reference, unit)

    def empty(self, slot: int) -> None:
        self.predictive.start(slot if self.holds_others else self.reference, self.totals[slot])

    def ready_new_cluster(self) -> None:
        mix = self.mix
        if mix.reserve(1):
            if self.holds_others:
                mix.draw_slot(mix.order[mix.used], 0, self.chain.next_key())
            else:
                mix.copy_slot(self.reference, mix.order[mix.used])
            mix.count[mix.order[mix.used]] = 0
            self.empty(mix.order[mix.used])

    def log_predictive(self, position: int, unit: int) -> float:
        mix, slot, log_h = self.mix, self.mix.order[position], stack(1)
        if not self.holds_others:
            return self.predictive.log_gain(self.totals[slot])
        mix.unit_terms(slot, mix.data, unit, unit + 1, log_h)
        if position == mix.used and log_h[0] < _CANCELLING:  # the means serve only as an origin, so any will do
            self.scan.apply(
                position, mix.data.table, mix.row_at(mix.data, unit), mix.row_at(mix.data, unit + 1), SAMPLE
            )
            self.empty(slot)
            mix.unit_terms(slot, mix.data, unit, unit + 1, log_h)
        self.read(slot, unit)
        total = log_h[0] + self.predictive.log_gain(self.totals[slot])
        return total if total < INF else -INF

    def draw_position(self, unit: int) -> int:
        """Of a cluster, or with `used` of a new one. It is -1 if none has any chance."""
        mix, chances, clusters, top, total = self.mix, self.chances, self.mix.used - self.mix.heads, -INF, 0.0
        for position in range(mix.heads, mix.used + 1):
            weight = mix.count[mix.order[position]] - self.masses.discount
            if position == mix.used:
                weight = self.masses.opening(clusters) if clusters else 1.0
            chances[position] = np.log(weight) + self.log_predictive(position, unit)
            top = max(top, chances[position])
        for position in range(mix.heads, mix.used + 1):
            total += np.exp(chances[position] - top)
            chances[position] = total
        position, drawn = mix.heads, self.chain.uniform() * total
        while position < mix.used and chances[position] < drawn:
            position += 1
        return position if top > -INF else -1

    def reallocate(self, unit: int) -> bool:
        """Says whether the number of clusters changed."""
        mix, old, before = self.mix, self.mix.z[unit], self.mix.used
        self.read(old, unit)
        self.predictive.add_to(self.totals[old], -1.0)
        mix.count[old] -= 1
        if mix.count[old] == 0:
            mix.vacate(old)
            self.empty(old)
        position = self.draw_position(unit)
        mix.z[unit] = new = mix.order[position] if position >= 0 else old
        if self.holds_others:
            self.read(new, unit)
        self.predictive.add_to(self.totals[new], 1.0)
        mix.count[new] += 1
        if mix.count[new] == 1:
            mix.occupy(new)
            self.ready_new_cluster()
        return mix.used != before

    def step(self) -> float:
        mix, changed = self.mix, False
        self.masses.tidy()
        if mix.used == mix.heads:
            return 0.0
        self.masses.read()
        self.reference = mix.order[mix.heads]
        for position in range(mix.heads, mix.used):
            self.empty(mix.order[position])
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads:
                self.read(mix.z[unit], unit)
                self.predictive.add_to(self.totals[mix.z[unit]], 1.0)
        self.ready_new_cluster()
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads and not self.chain.halted:
                changed |= self.reallocate(unit)
        self.sort.step()
        for position in range(mix.heads, mix.used):
            self.scan.apply_in_place(position, SAMPLE)
        return 1.0 if changed else 0.0
