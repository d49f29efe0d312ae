"""The steps that update variables given the allocations. Each variable has the rule that the planner chose for it.

Shared variables are updated with an urn's weights, and all that no unit has touched, integrated out. Those are drawn
afresh straight afterwards, which makes the two steps one draw from their joint conditional.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from ddplang.native.jit import invoke, stack
from ddplang.native.matrices import copy
from ddplang.plan.explain import Step, update_step
from ddplang.plan.fields import suits
from ddplang.plan.planner import Plan
from ddplang.plan.update import Update
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import SAMPLE, Scan


def _described(setting: Setting, updates: Sequence[Update], owner: str) -> Iterator[Step]:
    design = setting.problem.design if setting.problem else None
    return (update_step(each, owner) for each in updates if suits(each, design))


class UpdateLocations(Move):
    scan: Scan
    steps: LocationSteps  # which learn from it how far to go

    def __init__(self, engine: Assembly, index: int) -> None:
        scan = scan_of(engine, engine.plan.mixtures[index].updates, index)
        super().__init__(engine, index, scan=scan, steps=engine.part(LocationSteps, index))

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        redraws = setting.own(Value.PROCESS) if setting.mixture.exact_process else set()
        return Effects(setting.own(Value.SORTED) | setting.likelihood - redraws, set(), redraws)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        return _described(setting, setting.mixture.updates, f"each component of {setting.name}")

    def step(self) -> float:
        mix, learns = self.mix, self.chain.adapting != 0 and self.steps.size > 0
        before = stack(mix.width if learns else 0)
        for position in range(mix.heads, mix.used):
            slot = mix.order[position]
            if mix.count[slot]:
                copy(mix.values(slot), before, mix.width if learns else 0)
                self.scan.apply_in_place(position, SAMPLE)
                if learns:
                    self.steps.learn(slot, before)
        return 1.0


class UpdateSticks(Move):
    scan: Scan

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, scan=scan_of(engine, engine.plan.mixtures[index].stick_updates, index))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.stick_updates)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.SORTED, Value.WEIGHTS), set(), set())

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        return _described(setting, setting.mixture.stick_updates, f"each stick of {setting.name}")

    def step(self) -> float:
        for position in range(self.mix.heads, self.mix.in_play()):
            self.scan.apply_in_place(position, SAMPLE)
        return 1.0


class UpdateShared(Move):
    scan: Scan

    owner: ClassVar[str] = "shared"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, scan=scan_of(engine, self.planned(engine.plan), index))

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[Update]:
        return plan.updates

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(cls.planned(setting.plan))

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        tails = {
            (value, k)
            for value, k in setting.every(Value.WEIGHTS, Value.UNOCCUPIED)
            if setting.plan.mixtures[k].mixture.tail
        }
        return Effects(setting.every(Value.SORTED, Value.PROCESS), tails, set())

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        return _described(setting, cls.planned(setting.plan), cls.owner)

    def step(self) -> float:
        updates, focus = self.scan.updates, self.scan.focus
        focus.mode, focus.position = SAMPLE, -1
        for k in range(self.scan.count):
            if self.chain.sweeps % updates[k].period == 0:
                invoke(updates[k].apply, updates[k], focus)
        return 1.0


class RedrawMasses(Move):
    title: ClassVar[str] = "drawn afresh"
    target: ClassVar[str] = "the unoccupied components of {}, and the weights if it is an urn"
    reason: ClassVar[str] = "the steps before have integrated them out"

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return super().is_needed(setting) or bool(setting.mixture.mixture.levels)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        yield from super().describe(setting) if setting.mixture.mixture.tail else ()
        for level in setting.mixture.mixture.levels:
            yield Step(f"the masses of each {level.column.name} in {setting.name}", "Dirichlet draw", cls.reason)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), setting.own(Value.WEIGHTS, Value.GROUPS, Value.UNOCCUPIED))

    def step(self) -> float:
        self.masses.redraw()
        return 1.0
