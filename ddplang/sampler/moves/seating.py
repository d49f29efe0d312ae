"""Replaces the groups' masses by tables, and tells the rows of those.

Target: the joint law of the allocations, the groups' masses and the tables of `masses.franchise`.

Draw: from the innermost groups outwards, a group's masses are integrated out, and its tables are drawn given its
customers and its parent's masses. All the masses are drawn afresh before anything reads them.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.matrices import fill
from ddplang.native.structs import Floats, Ints
from ddplang.plan.factors import TABLES
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly


class SeatTables(Move):
    masses: Hierarchical

    title: ClassVar[str] = "counts from their conditional"
    target: ClassVar[str] = "the tables of each group in {}"
    reason: ClassVar[str] = "given them, the groups' masses can be integrated out of the steps that follow"

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.mixture.levels)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.WEIGHTS, Value.GROUPS), setting.own(Value.GROUPS, Value.SORTED), set())

    def step(self) -> float:
        self.masses.franchise.seat(True)
        self.masses.is_seated = True
        return 1.0


class MarkTables(Move):
    """Sticks, and the shares of a head, count once for each customer of a root.

    All the units under a root agree in what those depend on. So each unit of a component can stand for an equal part of
    its tables there, and that part is a column of the sorted rows.
    """

    masses: Hierarchical
    sort: SortUnits
    column: int
    roots_of: Ints  # by unit
    units: list[Floats]  # by slot and root

    title: ClassVar[str] = "told their shares of the tables"
    target: ClassVar[str] = "the rows of {}"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, sort=engine.part(SortUnits, index))
        self.column = engine.design.spread(engine.module.inputs.columns["rows"]).index(TABLES)
        self.roots_of = self.masses.roots_of
        self.mix.provide(self, units=np.zeros((1, self.masses.groups.roots)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        if setting.problem and TABLES not in setting.problem.module.inputs.columns["rows"]:
            return False
        plan = setting.mixture
        return bool(plan.mixture.levels) and (plan.has_sticks or plan.mixture.levels_cover_head)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), setting.own(Value.SORTED))

    def step(self) -> float:
        mix, customers, marks = self.mix, self.masses.franchise.customers, self.mix.by_slot.table[self.column]
        for position in range(mix.used):
            fill(self.units[mix.order[position]], self.masses.groups.roots, 0.0)
        for entry in range(mix.entries):
            self.units[mix.z[entry]][self.roots_of[mix.unit_of[entry]]] += mix.copies[entry]
        for k in range(mix.entries):
            entry = self.sort.members[k]
            slot, root = mix.z[entry], self.roots_of[mix.unit_of[entry]]
            for row in range(mix.row_at(mix.by_slot, k), mix.row_at(mix.by_slot, k + 1)):
                marks[row] = customers[slot][root] / self.units[slot][root]
        return 1.0
