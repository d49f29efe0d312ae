"""Draws the allocations of a nest of mixtures from their joint conditional, the outermost first.

A unit of the outermost mixture takes the component k with a chance in proportion to w_k L_k. Here L_k is the likelihood
of all its rows with their inner allocations summed out (`targets.nest`), so a whole centre can move although its rows
would have other components there. Under an urn that is `urn_allocation` with this likelihood, and a new component's
combinations are prior draws like its locations. The inner allocations are then drawn given the outermost.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.ir.combinations import Nest
from ddplang.native.jit import shifted
from ddplang.plan.explain import Step
from ddplang.plan.sites import LINK, SLOT_HEADER
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.masses.combinations import ANY
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.urn_allocation import UrnAllocation
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.nest import NestRows, rows_of_nest

# Each component of the outermost mixture costs it as much as the whole of the inner allocation.
_RATE_FOR_LARGE_UNITS, _LARGE_UNIT = 0.5, 20


def nest_of(setting: Setting) -> Nest:
    nest = setting.plan.program.nest_of(setting.index)
    assert nest
    return nest


class NestMove(Move):
    rows: NestRows

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, rows=rows_of_nest(engine, index))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        """Of a move that sums the inner allocations out."""
        nest = nest_of(setting)
        owners = [index for index in range(len(setting.plan.mixtures)) if index in nest]
        inner = {(value, k) for value in (Value.WEIGHTS, Value.UNOCCUPIED) for k in owners if k != nest.mixtures[0]}
        others = setting.likelihood if len(owners) < len(setting.plan.mixtures) else setting.every(Value.PROCESS)
        return Effects(
            inner | others, setting.every(Value.SORTED, Value.OTHERS) | {(Value.INNER, nest.mixtures[0])}, set()
        )


def _rate_of(mix: Mixture, has_data: bool) -> float:
    is_costly = has_data and mix.rows >= max(SHORT_TABLE, _LARGE_UNIT * mix.units)
    return _RATE_FOR_LARGE_UNITS if is_costly else 1.0


class OuterAllocation(NestMove):
    usual_rate: float
    title: ClassVar[str] = "allocation with the inner ones summed out"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.usual_rate = _rate_of(self.mix, engine.has_data)

    @classmethod
    def built(cls, engine: Assembly, index: int) -> Move:
        return engine.part(OuterUrnAllocation if isinstance(masses_of(engine, index), Exchangeable) else cls, index)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        effects = super().effects(setting)
        return effects._replace(reads=effects.reads | setting.own(Value.WEIGHTS, Value.UNOCCUPIED))

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        [step] = Allocation.describe(setting)
        yield Step(step.target, f"{setting.masses.title}, with the inner allocations summed out", step.reason)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return self.usual_rate

    def step(self) -> float:
        self.rows.index_all()
        self.rows.load_all()
        self.rows.outermost.drawn(0, self.mix.rows)
        self.mix.recount()
        return 1.0


class OuterUrnAllocation(UrnAllocation):
    rows: NestRows
    usual_rate: float

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.assign(rows=rows_of_nest(engine, index), usual_rate=_rate_of(self.mix, engine.has_data))
        self.assign(fresh=1, log_fresh=0.0)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return self.usual_rate

    def draw_fresh(self, position: int, start: int, first: int, last: int) -> None:
        mix, slot = self.mix, self.mix.order[position]
        if position >= mix.used:
            self.rows.forget(slot)
            mix.draw_slot(slot, 0, self.chain.next_key())
        self.rows.outermost.unit_terms(slot, start + first, start + last, shifted(mix.terms[slot], first))

    def step(self) -> float:
        self.rows.index_all()
        self.rows.load_all()
        return self.visit_units()


class InnerAllocation(NestMove):
    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return super().effects(setting)._replace(redraws=setting.own(Value.INNER))

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        nest, plans = nest_of(setting), setting.plan.mixtures
        routines = plans[nest.completed_by(nest.mixtures[-1])[-1].index].log_likelihoods
        for index in nest.mixtures[1:]:
            [step] = Allocation.describe(Setting(setting.plan, index, setting.problem))
            yield Step(step.target, step.update, step.reason, (), routines)

    def is_sound(self) -> bool:
        for own in self.rows.combinations:
            values, starts = self.chain.memory.values, own.mix.offset[own.mix.order[: own.mix.used]]
            for j, index in enumerate(own.links):
                if not np.isin(
                    values[starts + SLOT_HEADER + LINK * j], np.arange(self.chain.mixtures[index].capacity)
                ).all():
                    return False
        return True

    def step(self) -> float:
        rows, top, start, total = self.rows, self.mix, 0, 0.0
        rows.index_all()
        rows.load_by_slot()
        for position in range(top.used):
            slot = top.order[position]
            if rows.ends[slot] > start:
                rows.outermost.choose(slot, start, rows.ends[slot])
                total, start = total + rows.outermost.inner.drawn(start, rows.ends[slot]), rows.ends[slot]
        if self.chain.halted:
            return 0.0
        rows.locate(top.rows, ANY)
        for k in range(1, rows.depth):
            rows.tiers[rows.members[k]].mix.recount()
            rows.tiers[rows.members[k]].masses.tidy()
        for k in range(rows.combination_count):
            rows.combinations[k].mix.record(total)
        return 1.0
