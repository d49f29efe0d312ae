"""Metropolis steps on the larger components under masses by group, with their allocations summed out.

Target: the likelihood of `targets.summed_groups`, times the priors of the locations, of each group's masses and of the
top's. For an urn that is the density G(m) prod w^e(m) of `moves.jumps`, for the m weights above a threshold. The
weights of explicit sticks and of a head stay as they are.

Proposals: those of `moves.group_steps`, picked at random. The run keeps growing, or shrinking, until a jump fails; from
a random direction it is still reversible. It ends by allocating the units afresh. Unless unoccupied components could
take part too, a run that leaves a component without units is dropped.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.matrices import sum_of
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.group_steps import BIRTH, KINDS, SPARE, SPLIT, GroupSteps
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets import summed_out, surrogate
from ddplang.sampler.targets.location_steps import LocationSteps

# The share of each kind of step under an urn, and where the top's weights stay.
_IN_URN, _OTHERWISE = (0.15, 0.5, 0.07, 0.1, 0.06, 0.07, 0.05), (0, 0, 0, 0, 0.3, 0.4, 0.3)
_REPEATS = 32


class GroupJumps(Move):
    masses: Hierarchical
    steps: GroupSteps
    allocation: Move  # for merged rows
    is_checked: bool  # whether single precision could err enough to matter
    threshold: float
    repeats: int
    mixing: Floats
    tried: Floats  # by kind of step
    passed: Floats
    slots: Ints  # those that take part, the head's first
    new_slots: Ints
    sizes: Ints  # by component, of the units that it is drawn for
    drawn: Ints  # by unit

    title: ClassVar[str] = "jumps and steps of each group's masses, with the allocations summed out"
    target: ClassVar[str] = "the larger components of {}"
    reason: ClassVar[str] = summed_out.SummedOut.reason
    kept: ClassVar[str] = Move.kept + " threshold"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, allocation=Allocation.built(engine, index), threshold=0.1, repeats=_REPEATS)
        self.steps = GroupSteps(self.masses, engine.part(LocationSteps, index))
        self.is_checked = surrogate.single_precision_error(self.mix) > surrogate.MOST_ERROR
        self.slots, self.new_slots, self.sizes = np.zeros((3, self.steps.on.room), int)
        self.drawn, (self.tried, self.passed) = np.zeros(self.mix.units, int), np.zeros((2, KINDS))
        self.mixing = np.array(_IN_URN if self.masses.has_urn else _OTHERWISE, float)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.mixture.levels)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return summed_out.declines_units(setting)

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return summed_out.SummedOut.condition(setting)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Allocation.effects(setting)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """A run costs a few plain sweeps. It pays where clusters are large, and most where each group's part is."""
        units_a_group = self.mix.total / (self.masses.groups.nodes - self.masses.groups.roots)
        return min(float(np.clip(units_a_group / 200, 0.15, 1)), most)

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {SplitMerge: 0.05} if phase is Phase.SETTLED and self.share > 0.5 else {}

    def find_large(self) -> int:
        """Returns their number, or 0 if there is no room for them."""
        mix, on, count = self.mix, self.steps.on, 0
        for position in range(mix.used):
            slot = mix.order[position]
            on.is_inside[slot] = position < mix.heads or self.masses.log_top_weight(slot) > np.log(self.threshold)
            if on.is_inside[slot] and count + SPARE == on.room:
                return 0
            self.slots[count] = slot
            count += on.is_inside[slot]
        return count

    def run(self) -> None:
        grows = self.chain.below(2) == 0
        for _ in range(self.repeats):
            kind, left = BIRTH, self.chain.uniform()
            while kind < KINDS - 1 and left >= self.mixing[kind]:
                kind, left = kind + 1, left - self.mixing[kind]
            success = self.steps.take(kind, grows)
            grows ^= kind <= SPLIT and success == 0
            self.tried[kind] += 1
            self.passed[kind] += success

    def allocate(self, may_empty: bool) -> bool:
        steps, empty = self.steps, 0
        steps.on.draw(steps.columns, steps.count, self.drawn)
        for k in range(steps.count):
            self.sizes[k] = 0
        for unit in range(self.mix.units):
            self.sizes[max(self.drawn[unit], 0)] += self.drawn[unit] >= 0
        for k in range(self.mix.heads, steps.count):
            empty += self.sizes[k] == 0
        return may_empty or empty == 0

    def jump(self, count: int, may_empty: bool) -> bool:
        steps = self.steps
        at_start = steps.begin(self.slots, count, self.threshold)
        if not at_start > -INF:
            return False
        self.run()
        for k in range(steps.count):
            self.new_slots[k] = steps.slot(k)
        if self.is_checked:  # single precision is then a surrogate, as in `targets.surrogate`
            gain = steps.on.weigh_precisely(self.new_slots, steps.count) - steps.on.weigh_precisely(self.slots, count)
            if not self.chain.accepted(gain - (steps.log_likelihood() - at_start)):
                return False
        return self.mix.merged != 0 or self.allocate(may_empty)

    def adopt(self, old_count: int, count: int) -> None:
        """The old slots take the components in turn, so explicit sticks keep their places."""
        mix = self.mix
        for k in range(count):
            if k < old_count:
                self.steps.on.copy_component(self.new_slots[k], self.slots[k])
            else:
                self.slots[k] = self.new_slots[k]
                mix.occupy(self.slots[k])
            mix.count[self.slots[k]] = self.sizes[k]
        for k in range(count, old_count):
            mix.vacate(self.slots[k])
        for unit in range(0 if mix.merged else mix.units):
            mix.z[unit] = self.slots[self.drawn[unit]] if self.drawn[unit] >= 0 else mix.z[unit]
        if self.masses.has_urn:
            self.masses.urn.recount(count - old_count)
        if mix.merged:
            self.allocation.step()

    def step(self) -> float:
        mix, masses = self.mix, self.masses
        if self.chain.adapting:  # afterwards it stays, as it must not depend on what the jumps change
            tables = sum_of(masses.franchise.all_customers, masses.groups.roots)
            self.threshold *= (0.7 / (1 + tables) / self.threshold) ** 0.2
        may_empty = masses.reveal(np.log(self.threshold)) if masses.has_urn else True
        count = self.find_large() if mix.reserve(self.steps.on.room) else 0
        stands = count > 0 and self.jump(count, may_empty)
        if stands:
            self.adopt(count, self.steps.count)
        masses.tidy()
        return 1.0 * stands
