"""Finds where to end sticks that are endless and yet leave mass to a null component.

The limit is raised until the later sticks could take next to nothing from that component. Those sticks are sampled at
doubling indices, and each sample stands for all the sticks up to the next. After a posterior's warm-up the limit stays,
and the chain halts if it has proved too low on average.
"""

from __future__ import annotations

from typing import ClassVar

from ddplang.ir.model import MAX_COMPONENTS
from ddplang.native.jit import choose, stack
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import exp, log
from ddplang.plan.sites import STICK_TOLERANCE, TILE
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.kinds import top_masses_of
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import FEW_STICKS

_LOOKS, _MOST_BEYOND = 2, 5 * STICK_TOLERANCE


class LookAhead(Move):
    masses: Sticks
    has_data: bool
    beyond: float  # the units found beyond the limit, since it was fixed

    title: ClassVar[str] = "a look at later sticks"
    target: ClassVar[str] = "the number of sticks of {}"
    reason: ClassVar[str] = "they must end where the later ones could take nothing from `null`"
    kept: ClassVar[str] = Move.kept + " beyond"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, has_data=engine.has_data)
        self.assign(masses=top_masses_of(engine, index))
        self.masses.limit = 1

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.looks_ahead

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.WEIGHTS), set(), set())

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.05

    def beyond_limit(self, key: int, start: int, size: int) -> float:
        """How many units of a tile the sticks after the limit could take."""
        mix, sticks, logs, left, later, index = self.mix, self.masses, stack(2 * TILE), stack(TILE), stack(TILE), 0
        fill(left, size, 0.0)
        fill(later, size, 0.0)
        while index < 1 << 40:
            exists, is_before = index < sticks.stick_count(), index < sticks.limit
            slot = mix.order[mix.heads + index if exists else mix.used]
            if not exists:
                mix.draw_slot(slot, index + 1, fold(key, index))
            sticks.by_unit(sticks.log_sticks, 2, slot, mix.data, start, size, logs)
            for i in range(size):
                left[i] += choose(is_before, logs[TILE + i], 0.0)
                later[i] += choose(is_before, 0.0, index * exp(logs[i]))
            index += 1 if is_before else index
        for i in range(size):
            left[i] += min(log(later[i]), 0.0)
        return sticks.expected(left, start, size)

    def step(self) -> float:
        mix, sticks, is_fixed = self.mix, self.masses, self.has_data != 0 and not self.chain.adapting
        looks_left = 1 if is_fixed else _LOOKS
        while looks_left and sticks.limit <= MAX_COMPONENTS and mix.reserve(1):
            key, expected = self.chain.next_key(), 0.0
            for start in range(0, mix.units, TILE):
                expected += self.beyond_limit(key, start, min(TILE, mix.units - start))
            if is_fixed:
                self.beyond += expected
                self.chain.halted = FEW_STICKS if self.beyond > _MOST_BEYOND * (self.attempts + 100) else 0
            if expected <= STICK_TOLERANCE or is_fixed:
                looks_left -= 1
            else:
                sticks.limit += 1 + sticks.limit // 4
        return 1.0
