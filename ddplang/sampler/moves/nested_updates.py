"""Updates the variables of combinations of components given the allocations, each by the rule that the planner chose.

Like those of `gibbs`, the updates integrate out all that no unit has touched, and that is drawn afresh afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from ddplang.native.jit import stack
from ddplang.native.matrices import copy
from ddplang.plan.explain import Step, update_step
from ddplang.plan.sites import KIND
from ddplang.sampler.masses.combinations import ANY, Combinations
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import SAMPLE, Scan


class UpdateCombinations(Move):
    masses: Combinations
    locations: Scan
    sticks: Scan
    steps: LocationSteps  # which learn from it how far to go

    def __init__(self, engine: Assembly, index: int) -> None:
        plan = engine.plan.mixtures[index]
        super().__init__(engine, index, steps=engine.part(LocationSteps, index))
        self.locations, self.sticks = scan_of(engine, plan.updates, index), scan_of(engine, plan.stick_updates, index)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.updates or setting.mixture.stick_updates)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.SORTED) | setting.likelihood, setting.own(Value.UNOCCUPIED), set())

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        updates = setting.mixture.updates + setting.mixture.stick_updates
        return (update_step(each, f"each combination of {setting.name}") for each in updates)

    def step(self) -> float:
        mix, learns = self.mix, self.chain.adapting != 0 and self.steps.size > 0
        before = stack(mix.width if learns else 0)
        for position in range(mix.used):
            slot = mix.order[position]
            if mix.count[slot] and mix.values(slot)[KIND] == self.masses.tail_kind:
                copy(mix.values(slot), before, mix.width if learns else 0)
                self.locations.apply_in_place(position, SAMPLE)
                if learns:
                    self.steps.learn(slot, before)
            if self.masses.in_play[slot]:
                self.sticks.apply_in_place(position, SAMPLE)
        return 1.0


class RedrawCombinations(Move):
    masses: Combinations
    title: ClassVar[str] = "drawn afresh"
    target: ClassVar[str] = "the unoccupied combinations of {}"
    reason: ClassVar[str] = "the steps before have integrated them out"

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), setting.own(Value.WEIGHTS, Value.UNOCCUPIED))

    def step(self) -> float:
        self.masses.redraw_idle(0, ANY)
        return 1.0
