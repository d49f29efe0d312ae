"""The ordinary updates, for those sticks under `allocations` that few visits take or few pass.

Such a stick is far less certain than its fields' distances from it suggest, so `shifted_sticks` moves it only in small
steps. Yet it decides how many small components there are. Which sticks these are follows from the components of the
visits, which the updates leave alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from ddplang.plan.explain import Step
from ddplang.sampler.moves.gibbs import UpdateSticks
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.shifted_sticks import ShiftSticks
from ddplang.sampler.updates.update import SAMPLE

_FEW_VISITS = 100


class UpdateLopsidedSticks(UpdateSticks):
    title: ClassVar[str] = "their own updates, in every sweep"
    reason: ClassVar[str] = "a shift of the fields moves them too little"

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return ShiftSticks.is_needed(setting) and not ShiftSticks.declines(setting)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        yield Step(f"the sticks of {setting.name} that few places take or pass", cls.title, cls.reason)

    def step(self) -> float:
        mix, passed = self.mix, self.mix.units
        for position in range(mix.in_play()):
            taken = mix.count[mix.order[position]]
            passed -= taken
            if position >= mix.heads and min(taken, passed) < _FEW_VISITS:
                self.scan.apply_in_place(position, SAMPLE)
        return 1.0
