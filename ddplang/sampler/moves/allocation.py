"""Draws each unit's component from its full conditional, P(z = k) proportional to w_k f_k(y).

Given the weights, units are independent. The masses list enough components that under 0.001 units, over the whole
table, are expected beyond them. The copies of a merged row are shared out by one multinomial draw.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.jit import choose, helper, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.random import draw_uniform, fold, settle_trials
from ddplang.native.special import exp
from ddplang.native.structs import Floats, Singles
from ddplang.plan.explain import Step
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.group_allocation import GroupAllocation
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.urn_allocation import UrnAllocation
from ddplang.sampler.problem import Assembly
from ddplang.sampler.tiles import FLOOR, draw_uniforms, exponentiate, log_total, pick, raise_tops

_FEW = 8


@helper
def successes(key: int, trials: float, chance: float) -> float:
    """A binomial draw. Settling the trials at their mean leaves few of the rarer outcome, whose gaps are then drawn."""
    count, step = 0.0, 0
    while trials * min(chance, 1 - chance) > _FEW:
        settled, trials, chance = settle_trials(fold(key, step), trials, chance, np.floor(trials * chance))
        count, step = count + settled, step + 1
    rare, left, log_miss = -1.0, trials, np.log1p(-min(chance, 1 - chance))
    while left >= 0:
        left -= 1 + np.floor(abs(np.log(draw_uniform(fold(key, step))) / log_miss))
        rare, step = rare + 1, step + 1
    return count + (rare if chance <= 0.5 else trials - rare)


class Allocation(Move):
    densities: Singles

    title: ClassVar[str] = "allocation"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.mix.provide(self, densities=np.zeros(TILE, np.float32))

    @classmethod
    def built(cls, engine: Assembly, index: int) -> Move:
        """An urn can draw single units without listing its unoccupied components."""
        plan = engine.plan.mixtures[index]
        if not plan.has_urn or engine.mixtures[index].merged:
            return engine.part(cls, index)
        return engine.part(GroupAllocation if plan.mixture.levels else UrnAllocation, index)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(
            setting.likelihood | setting.own(Value.WEIGHTS, Value.GROUPS, Value.UNOCCUPIED), setting.allocations, set()
        )

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        plan, masses, per = setting.mixture, setting.masses, setting.mixture.mixture.per
        target = f"the component of each of the {f'units of {per.name}' if per else 'rows'} in {setting.name}"
        speed = "vectorised" if plan.vectorised else "partly scalar"
        if setting.name:
            yield Step(target, f"{masses.title}, {speed}", masses.reason, (), plan.log_likelihoods)
        else:
            yield Step("the rows", f"their log likelihood, {speed}", "each draw keeps it", (), plan.log_likelihoods)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """A saved chain does not keep where the copies of merged rows were."""
        return 1 if self.mix.merged else min(1, most)

    def share_out(self, unit: int, place: int, count: int) -> float:
        """Given densities in place of the terms. Returns their sum for the unit."""
        mix, listed, total, last = self.mix, self.masses.listed, 0.0, 0
        for k in range(count):
            density = mix.terms[listed[k]][place]
            total, last = total + density, k if density > 0 else last
        left, rest, mix.copies[unit] = mix.data.table[mix.copies_column][unit], total, 0.0
        for k in range(last + 1):
            density = mix.terms[listed[k]][place]
            if left > 0 and (density > 0 or k == last):
                taken = left if k == last or density >= rest else successes(self.chain.next_key(), left, density / rest)
                left, rest = left - taken, rest - density
                if taken > 0:
                    mix.give(unit, listed[k], taken)
        return total

    def draw_copies(self, count: int, tops: Floats, start: int, size: int) -> float:
        """In double precision, as every copy of a row would share its error. Returns the log likelihood."""
        mix, logs = self.mix, stack(TILE)
        for k in range(count):
            terms = mix.terms[self.masses.listed[k]]
            for i in range(size):
                terms[i] = choose(terms[i] - tops[i] > -70, exp(terms[i] - tops[i]), 0.0)
        for i in range(size):
            logs[i] = np.log(self.share_out(start + i, i, count)) + tops[i]
        return mix.sum_over_copies(logs, mix.data, start, size)

    def draw_singly(self, count: int, tops: Floats, start: int, size: int) -> float:
        mix, listed, room = self.mix, self.masses.listed, stack_singles(3 * TILE)
        for k in range(count):
            exponentiate(mix.terms[listed[k]], 0.0, tops, shifted(self.densities, listed[k] * TILE), 0, size)
        draw_uniforms(self.chain.next_key(), room, size)
        pick(self.densities, TILE, listed, count, room, 0, size)
        for i in range(size):
            mix.z[start + i] = listed[int(room[2 * TILE + i])]
        return log_total(shifted(room, TILE), tops, size) if self.chain.recording else 0.0

    def step(self) -> float:
        mix, masses, tops, logs, total = self.mix, self.masses, stack(TILE), stack(TILE), 0.0
        mix.entries = mix.units
        for start in range(0, mix.units, TILE):
            size = min(TILE, mix.units - start)
            count = masses.weigh(start, size)
            if count == 0:
                return 0.0
            fill(tops, size, FLOOR)
            for k in range(count):
                terms = mix.terms[masses.listed[k]]
                mix.unit_terms(masses.listed[k], mix.data, start, start + size, logs)
                for i in range(size):
                    terms[i] += logs[i]
                raise_tops(terms, 0.0, tops, 0, size)
            total += (
                self.draw_copies(count, tops, start, size) if mix.merged else self.draw_singly(count, tops, start, size)
            )
        mix.recount()
        masses.tidy()
        mix.record(total)
        return 1.0
