"""Copies of the table that follow from the allocations. The schedule puts these steps in wherever they are needed."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.structs import Floats, Ints
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import COMPANIONS, swap


class ReadOthers(Move):
    """With several mixtures, column m of a table holds the offset of each row's slot in mixture m."""

    source_rows: list[Ints]  # for each mixture, the row of the design behind each row of its table
    offsets: Floats  # by row of the design

    title: ClassVar[str] = "told their components in the other mixtures"
    target: ClassVar[str] = "the rows of {}"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, source_rows=[each.rows for each in engine.units])
        self.offsets = np.zeros(engine.design.size)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return len(setting.plan.mixtures) > 1

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), setting.own(Value.OTHERS))

    def step(self) -> float:
        mix = self.mix
        for index in range(self.chain.mixture_count):
            other = self.chain.mixtures[index]
            for unit in range(other.units if index != mix.index else 0):
                for row in range(other.row_at(other.data, unit), other.row_at(other.data, unit + 1)):
                    self.offsets[self.source_rows[index][row]] = other.offset[other.z[unit]]
            for row in range(mix.rows if index != mix.index else 0):
                mix.data.table[index][row] = self.offsets[self.source_rows[mix.index][row]]
        return 1.0


class SortUnits(Move):
    """A counting sort of the entries into `by_slot`, so that each component's rows are one run."""

    members: Ints
    by_size: bool  # whether to order the slots too: neighbours of one size can share a factorisation

    title: ClassVar[str] = "sorted by component"
    target: ClassVar[str] = "the rows of {}"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.members, self.by_size = np.zeros(len(self.mix.z), int), self.mix.grouped and not self.masses.is_ordered

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.OTHERS, Value.UNSEEN), set(), setting.own(Value.SORTED))

    def set_bounds(self) -> None:
        mix, entry = self.mix, 0
        for position in range(mix.used):
            mix.last_row[mix.order[position]] = 0 if mix.merged else mix.count[mix.order[position]]
        for k in range(mix.entries if mix.merged else 0):
            mix.last_row[mix.z[k]] += 1
        for position in range(mix.used):
            slot = mix.order[position]
            mix.first_row[slot], entry = entry, entry + mix.last_row[slot]
            mix.last_row[slot] = entry

    def step(self) -> float:
        mix, chain, members, z = self.mix, self.chain, self.members, self.mix.z
        for position in range(mix.heads + 1, mix.used if self.by_size else 0):
            while position > mix.heads and mix.count[mix.order[position]] > mix.count[mix.order[position - 1]]:
                swap(mix.order, position, position - 1)
                position -= 1
        self.set_bounds()
        front, back, last = mix.first_row, mix.last_row, mix.entries - 1
        # Each place waits for the one before it, so working from both ends at once is twice as fast.
        for entry in range(mix.entries // 2):
            early, late = z[entry], z[last - entry]
            ahead, behind = front[early], back[late] - 1
            front[early], back[late] = ahead + 1, behind
            members[ahead], members[behind] = entry, last - entry
        if mix.entries % 2:
            members[front[z[last // 2]]] = last // 2
        self.set_bounds()
        mix.gather(members, mix.entries, mix.by_slot)
        for unit in range(mix.units if mix.grouped and chain.adapting else 0):
            if mix.count[z[unit]] > 1 and chain.below(8) == 0:
                companion = members[front[z[unit]] + chain.below(mix.count[z[unit]])]
                mix.companions[unit * COMPANIONS + chain.below(COMPANIONS)] = companion
        for position in range(mix.used if mix.grouped else 0):
            slot = mix.order[position]
            front[slot], back[slot] = mix.by_slot.starts[front[slot]], mix.by_slot.starts[back[slot]]
        return 1.0
