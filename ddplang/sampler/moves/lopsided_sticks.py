"""The ordinary updates, for those sticks under `allocations` that few visits take or few pass.

Such a stick decides how many small components there are, so it is updated more often than the others. It is also far
less certain than its fields' distances from it suggest, so `shifted_sticks` moves it only in small steps. Which sticks
these are follows from the components of the visits, which the updates leave alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from ddplang.native.jit import invoke
from ddplang.plan.explain import Step
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.gibbs import UpdateSticks
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.updates.update import SAMPLE

FEW_VISITS = 100


class UpdateLopsidedSticks(UpdateSticks):
    title: ClassVar[str] = "their own updates, in every sweep"
    reason: ClassVar[str] = "they decide how many small components there are"

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        yield Step(f"the sticks of {setting.name} that few places take or pass", cls.title, cls.reason)

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {UpdateSticks: 0.15 if phase is Phase.SETTLED else 0.25}

    def update(self, position: int, few: int) -> None:
        """Its spread goes by the few, however many rows its component has, and so must the width of a slice."""
        mix, focus, slot = self.mix, self.scan.focus, self.mix.order[position]
        focus.position, focus.at, focus.mode, focus.rows = position, mix.offset[slot], SAMPLE, few
        focus.table, focus.start, focus.stop = mix.by_slot.table, mix.first_row[slot], mix.last_row[slot]
        for k in range(self.scan.count):
            invoke(self.scan.updates[k].apply, self.scan.updates[k], focus)

    def step(self) -> float:
        mix, passed = self.mix, self.mix.units
        for position in range(mix.in_play()):
            taken = mix.count[mix.order[position]]
            passed -= taken
            if position >= mix.heads and min(taken, passed) < FEW_VISITS:
                self.update(position, min(taken, passed))
        return 1.0
