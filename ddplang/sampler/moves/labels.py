"""Moves that change the order of explicit sticks, given the allocations (Papaspiliopoulos and Roberts 2008).

Sticks favour early labels, and clusters keep the order that they formed in unless something changes it.

Target: each stick V has its prior, a factor V for each unit that it took, and 1 - V for each unit of a later slot.
"""

from __future__ import annotations

from typing import ClassVar

from ddplang.native.jit import stack
from ddplang.plan.sites import INDEX
from ddplang.sampler.masses.kinds import top_masses_of
from ddplang.sampler.masses.sticks import MANY_UNITS, Sticks
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.terms import over_later, over_own
from ddplang.sampler.updates.update import PROPOSE, SCORE, Scan


class SwapLabels(Move):
    """Proposal: each two neighbours in turn change places, with their sticks or, every third sweep, without them.
    That is its own inverse, so the acceptance ratio is that of the target.
    """

    masses: Sticks
    log_stick_prior: int
    log_won: int
    log_lost: int
    is_indexed: bool  # whether the sticks depend on h

    title: ClassVar[str] = "label swaps"
    target: ClassVar[str] = "the order of the components of {}"
    reason: ClassVar[str] = "sticks favour early labels"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan = engine.plan.mixtures[index]
        routines = {name: engine.address(plan.routines[name]) for name in ("log_stick_prior", "log_won", "log_lost")}
        super().__init__(engine, index, is_indexed=plan.sticks_indexed, **routines)
        self.assign(masses=top_masses_of(engine, index))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.masses.is_ordered

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.SORTED, Value.WEIGHTS), set(), set())

    def exchange(self, position: int, sticks_stay: bool) -> None:
        mix = self.mix
        first, second = mix.values(mix.order[position]), mix.values(mix.order[position + 1])
        swap(mix.order, position, position + 1)
        for place in range(mix.width):
            if place == INDEX or (sticks_stay and mix.in_stick[place]):
                first[place], second[place] = second[place], first[place]

    def log_target(self, position: int, with_won: bool, with_all: bool) -> float:
        """Of the sticks at a position and the next. What a swap cannot change may be left out."""
        mix, out = self.mix, stack(1)
        out[0] = 0.0
        over_own(self.log_lost, mix, mix.offset[mix.order[position]], mix.order[position + 1], out, 1)
        for k in range(position, position + 2):
            if with_won:
                over_own(self.log_won, mix, mix.offset[mix.order[k]], mix.order[k], out, 1)
            if with_all:
                over_later(self.log_lost, mix, mix.offset[mix.order[k]], position + 1, out, 1)
                out[0] += mix.evaluate(self.log_stick_prior, mix.order[k])
        return out[0]

    def step(self) -> float:
        sticks_stay, successes = self.chain.sweeps % 3 == 0, 0
        with_won, with_all = sticks_stay or self.is_indexed != 0, self.is_indexed != 0 and not sticks_stay
        for position in range(self.mix.heads + self.masses.to_move(False) - 2, self.mix.heads - 1, -1):
            before = self.log_target(position, with_won, with_all)
            self.exchange(position, sticks_stay)
            if self.chain.accepted(self.log_target(position, with_won, with_all) - before):
                successes += 1
            else:
                self.exchange(position, sticks_stay)
        return successes / self.masses.window


class Reorder(SwapLabels):
    """Proposal: two neighbours change places, and two scans of their updates give them sticks that suit the new ones.
    The acceptance ratio is that of the target, times the density of the last scan back over that of the last forward.
    """

    scan: Scan

    title: ClassVar[str] = "swaps with new sticks"
    reason: ClassVar[str] = "large clusters cannot pass each other with the sticks that they have"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.scan = scan_of(engine, engine.plan.mixtures[index].stick_updates, index)

    def refit(self, position: int, mode: int, goals: int) -> float:
        """Proposes the two sticks, or scores those of the slots from position `goals`."""
        log_density = 0.0
        for k in range(2):
            self.scan.focus.goal = self.mix.values(self.mix.order[goals + k])
            self.scan.apply_in_place(position + k, PROPOSE)
            log_density += self.scan.apply_in_place(position + k, mode)
        return log_density

    def copy_pair(self, source: int, target: int) -> None:
        for k in range(2):
            self.mix.copy_slot(self.mix.order[source + k], self.mix.order[target + k])

    def step(self) -> float:
        mix, count, facing = self.mix, self.masses.to_move(True), 0
        if count < 2 or not mix.reserve(4):
            return 0.0
        position, old, new = mix.heads + self.chain.below(count - 1), mix.used, mix.used + 2
        for later in range(position, mix.used):  # the same after the move, so it may decide how often the cost is paid
            facing += mix.count[mix.order[later]]
        if facing == 0 or self.chain.below(facing) >= mix.total / 15 + MANY_UNITS:
            return 0.0
        self.copy_pair(position, old)
        log_ratio = -self.log_target(position, True, True)
        self.exchange(position, False)
        log_ratio -= self.refit(position, PROPOSE, old)
        log_ratio += self.log_target(position, True, True)
        self.copy_pair(position, new)
        self.exchange(position, False)
        success = self.chain.accepted(log_ratio + self.refit(position, SCORE, old))
        if success:
            swap(mix.order, position, position + 1)
        self.copy_pair(new if success else old, position)
        return success
