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

from ddplang.native.jit import choose, larger, stack
from ddplang.native.lanes import LANES, whole_lanes
from ddplang.native.special import INF, exp
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.gibbs import UpdateLocations
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.predictive import Predictive, has_drawn_statistics
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import SAMPLE, Scan

# Unless it is quick, a scan costs about as much as ten sweeps.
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
    lanes: int  # in use, though some may have lost their clusters
    fresh: int  # the lane of the first free slot, which stands for a new cluster
    lane_of: Ints
    # By lane:
    slot_in: Ints
    weights: Floats
    chances: Floats

    title: ClassVar[str] = "Gibbs scan with the locations integrated out"
    target: ClassVar[str] = "the partition of {}"
    reason: ClassVar[str] = "they are conjugate, and so many that no prior draw would start a cluster"

    def __init__(self, engine: Assembly, index: int) -> None:
        assert (collapsible := engine.plan.mixtures[index].collapsible)
        super().__init__(engine, index, sort=engine.part(SortUnits, index), holds_others=bool(collapsible.others))
        has_all = collapsible.in_scans == collapsible.updates
        self.predictive = engine.part(Predictive, index) if has_all else Predictive(engine, index, collapsible.in_scans)
        self.scan = scan_of(engine, collapsible.in_scans, index)
        self.mix.provide(self, lane_of=0, slot_in=0, weights=0.0, chances=0.0)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.collapsible is not None

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        assert (collapsible := setting.mixture.collapsible)
        if setting.mixture.mixture.levels:
            return "each group has masses of its own, so sequential splits stand in for it"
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
        if self.wanted_rate(phase, 1) < 1 or self.mix.width <= _MANY_NUMBERS:
            return {}
        return {Allocation: 1 / 3, Jumps: 0.02} | ({} if self.holds_others else {UpdateLocations: 0.1})

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """A success is a scan in which a cluster opened or closed."""
        share = self.share if phase is Phase.SETTLED else 0.5
        if self.predictive.is_quick:
            return float(np.clip(share * (4 if self.stands_alone else 0.5), _USUAL_RATE, 1))
        if phase is Phase.SETTLED and self.stands_alone:
            return float(np.clip(4 * share**2, _LEAST_RATE, 1))
        return max(_USUAL_RATE * share, _LEAST_RATE)

    def end_stage(self, is_late: bool) -> None:
        self.predictive.forget()

    def seat(self, slot: int, lane: int) -> None:
        """Gives a slot an empty lane."""
        self.slot_in[lane], self.lane_of[slot] = slot, lane
        if self.holds_others:
            self.predictive.begin(slot)
        self.predictive.empty(lane)

    def read(self, slot: int, unit: int) -> None:
        self.predictive.read(slot if self.holds_others else self.reference, unit)

    def ready_new_cluster(self) -> None:
        mix, lane = self.mix, 0
        if not mix.reserve(self.lanes - mix.used + mix.heads + LANES + 1):
            return
        if self.holds_others:
            mix.draw_slot(mix.order[mix.used], 0, self.chain.next_key())
        else:
            mix.copy_slot(self.reference, mix.order[mix.used])
        while lane < self.lanes and self.weights[lane] > 0:
            lane += 1
        mix.count[mix.order[mix.used]], self.fresh, self.lanes = 0, lane, max(self.lanes, lane + 1)
        self.seat(mix.order[mix.used], lane)
        self.weights[lane] = self.masses.opening(mix.used - mix.heads)

    def close(self, slot: int) -> None:
        """It becomes the new cluster, with the other locations that it has."""
        mix = self.mix
        mix.vacate(slot)
        self.weights[self.fresh], self.fresh = 0.0, self.lane_of[slot]
        self.seat(slot, self.fresh)
        self.weights[self.fresh] = self.masses.opening(mix.used - mix.heads) if mix.used > mix.heads else 1.0

    def log_predictive(self, lane: int, unit: int, own: int) -> float:
        """Where there are other locations."""
        mix, slot, log_h = self.mix, self.slot_in[lane], stack(1)
        mix.unit_terms(slot, mix.data, unit, unit + 1, log_h)
        if lane == self.fresh and log_h[0] < _CANCELLING:  # the means serve only as an origin, so any will do
            start, stop = mix.row_at(mix.data, unit), mix.row_at(mix.data, unit + 1)
            self.scan.apply(mix.used, mix.data.table, start, stop, SAMPLE)
            self.seat(slot, lane)
            mix.unit_terms(slot, mix.data, unit, unit + 1, log_h)
        self.read(slot, unit)
        self.predictive.weigh(lane, lane + 1, own)
        return log_h[0] + self.predictive.log_gain(lane)

    def draw_lane(self, unit: int, own: int) -> int:
        """It is -1 if none has any chance."""
        predictive, lanes, weights, chances = self.predictive, self.lanes, self.weights, self.chances
        logs, top, total, has_logs = chances if self.holds_others else predictive.logs, -INF, 0.0, True
        for lane in range(lanes if self.holds_others else 0):
            logs[lane] = self.log_predictive(lane, unit, own) if weights[lane] > 0 else -INF
        if not self.holds_others:
            has_logs = predictive.weigh(0, lanes, own)
        for lane in range(lanes if has_logs else 0):
            logs[lane] = choose((weights[lane] > 0) & (logs[lane] < INF), logs[lane], -INF)
            top = larger(top, logs[lane])
        for lane in range(whole_lanes(lanes) if has_logs else 0):
            logs[lane] = exp(logs[lane] - top)
        for lane in range(lanes):
            factor = 1.0 if self.holds_others else predictive.factors[lane]
            chances[lane] = total = total + weights[lane] * factor * (logs[lane] if has_logs else 1.0)
        drawn, found = self.chain.uniform() * total, 0
        for lane in range(lanes - 1):
            found += chances[lane] < drawn
        return found if drawn > 0 else -1

    def reallocate(self, unit: int) -> bool:
        """Says whether the number of clusters changed."""
        mix, old, before, own = self.mix, self.mix.z[unit], self.mix.used, self.lane_of[self.mix.z[unit]]
        mix.count[old] -= 1
        self.weights[own] = mix.count[old] - self.masses.discount
        if mix.count[old] == 0:
            self.close(old)
            own = -1
        if not self.holds_others:
            self.read(old, unit)
        lane = self.draw_lane(unit, own)
        lane = lane if lane >= 0 else self.lane_of[old]
        mix.z[unit] = new = self.slot_in[lane]
        for side in range(int(own < 0), 0 if lane == own else 2):
            if self.holds_others:
                self.read(new if side else old, unit)
            self.predictive.add(lane if side else own, 1.0 if side else -1.0)
        mix.count[new] += 1
        self.weights[lane] = mix.count[new] - self.masses.discount
        if mix.count[new] == 1:
            mix.occupy(new)
            self.ready_new_cluster()
        return mix.used != before

    def step(self) -> float:
        mix, changed = self.mix, False
        self.masses.tidy()
        if mix.used == mix.heads or not mix.reserve(LANES + 1):
            return 0.0
        self.masses.read()
        self.reference, self.lanes = mix.order[mix.heads], mix.used - mix.heads
        self.predictive.begin(self.reference)
        for lane in range(self.lanes):
            self.seat(mix.order[mix.heads + lane], lane)
            self.weights[lane] = mix.count[self.slot_in[lane]] - self.masses.discount
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads:
                self.read(mix.z[unit], unit)
                self.predictive.add(self.lane_of[mix.z[unit]], 1.0)
        self.ready_new_cluster()
        for unit in range(mix.units):
            if mix.z[unit] >= mix.heads and not self.chain.halted:
                changed |= self.reallocate(unit)
        self.sort.step()
        for position in range(mix.heads, mix.used):
            self.scan.apply_in_place(position, SAMPLE)
        return 1.0 if changed else 0.0
