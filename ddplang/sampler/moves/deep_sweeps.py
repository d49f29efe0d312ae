"""Further sweeps of the deep levels under `allocations`, where the small components are.

A small component gains and loses its visits a few at a time, so the number of clusters is the slowest thing to mix. Yet
nearly all the cost of a sweep lies in the levels that part the large components. So these sweeps mostly skip those.

Each step is one of the ordinary moves. The dynamics start at a level that is fixed when warm-up ends. A small
component can also trade visits with an earlier large one, but only where the field of that level is on its rare side.
So in the few replicates that have such a place, the earlier fields move too. They cannot change which replicates those
are, so the choice is exact.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.field_dynamics import FieldDynamics
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations
from ddplang.sampler.moves.lopsided_sticks import FEW_VISITS, UpdateLopsidedSticks
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly

_RATE, _WARMING_RATE = 2, 0.25


class DeepSweeps(Move):
    dynamics: FieldDynamics
    moves: list[Move]
    move_count: int
    level: int

    title: ClassVar[str] = "further sweeps, which skip most fields of the large ones"
    target: ClassVar[str] = "the small components of {}"
    reason: ClassVar[str] = "they gain and lose their places a few at a time"
    kept: ClassVar[str] = Move.kept + " level"

    def __init__(self, engine: Assembly, index: int) -> None:
        setting = Setting(engine.plan, index, engine.problem)
        kinds = (FieldDynamics, SortUnits, UpdateLocations, UpdateLopsidedSticks, RedrawMasses)
        moves = [engine.part(kind, index) for kind in kinds if kind.is_needed(setting)]
        super().__init__(engine, index, dynamics=moves[0], moves=moves, move_count=len(moves), level=1)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return "its places are allocated together with their unobserved values" if setting.plan.unobserved else None

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Allocation.effects(setting)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return _RATE if phase is Phase.SETTLED and self.mix.units >= SHORT_TABLE else _WARMING_RATE

    def end_stage(self, is_late: bool) -> None:
        """The deep levels start at the last one that many visits reach."""
        counts = self.mix.count[self.mix.order[: self.mix.used]]
        self.level = max(int(np.sum(np.cumsum(counts[::-1]) >= FEW_VISITS)) - 1, 0)

    def is_sound(self) -> bool:
        return self.level >= 0

    def step(self) -> float:
        self.dynamics.shallowest = self.level
        for k in range(self.move_count):
            if not self.chain.halted:
                self.moves[k].step()
        self.dynamics.shallowest = 0
        return 1.0
