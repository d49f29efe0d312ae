"""Random walks on the spread of a process by level, which take its effects along.

Given many effects, their spread is known closely, however little the rows say of each. So updates of one and then the
other would creep, and would stick where the spread is small.

Target: the posterior given the allocations, with the unoccupied components integrated out.

Each effect u has a *site* (h, J), the mean over warm-up of the normal approximation h u - J u^2 / 2 to its log
likelihood. With the centre c and the spread s of its prior, it is then nearly normal with the precision P = J + 1 / s^2
and the mean m = (h + c / s^2) / P.

Proposal: a normal step in the number that sets s, which holds each (u - m) sqrt(P). Where the rows say nothing, that
is the non-centred form, and where they say much it is the centred one (Papaspiliopoulos, Roberts and Sköld 2007).

Acceptance: the ratio of the target, times the Jacobian prod sqrt(P / P').
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.matrices import copy
from ddplang.native.special import INF, log
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.explain import Step
from ddplang.plan.spreads import Spread
from ddplang.sampler.adapt import adapted
from ddplang.sampler.moves.gibbs import UpdateShared
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.standard import RowSums
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Chain

_TRIES = 3
_NUDGE = 1e-5  # of the differences that give J
_LEAST_GAIN = 0.005  # so a site is the mean of the last two hundred sweeps or so


class Rescaling(Struct):
    chain: Chain
    place: int  # of the number that walks
    places: Ints  # of the effects
    size: int
    density: RowSums
    laws: RowSums
    slopes: RowSums
    sites: Floats
    length: float  # of a step
    saved: Floats
    held: Floats

    kept: ClassVar[str] = "sites length"

    def __init__(self, engine: Assembly, spread: Spread) -> None:
        places = np.concatenate([engine.places.of(each) for each in spread.processes])
        super().__init__(chain=engine.chain, place=engine.places.offset[spread.variable], places=places, length=0.3)
        self.size, self.density = len(places), RowSums(engine, spread.density, 1)
        self.laws, self.slopes = RowSums(engine, spread.laws, 2 * self.size), RowSums(engine, spread.slopes, self.size)
        self.sites, (self.saved, self.held) = np.zeros(2 * self.size), np.zeros((2, self.size))

    def save(self, restores: bool) -> None:
        values = self.chain.memory.values
        for j in range(self.size):
            self.saved[j] = values[self.places[j]] = self.saved[j] if restores else values[self.places[j]]

    def learn(self) -> None:
        values, gain = self.chain.memory.values, min(max(3 / (2 + self.chain.sweeps), _LEAST_GAIN), 1.0)
        self.save(False)
        copy(self.slopes.found(), self.held, self.size)
        for j in range(self.size):
            values[self.places[j]] += _NUDGE * (abs(self.saved[j]) + 1e-3)
        further = self.slopes.found()
        for j in range(self.size):
            precision = (self.held[j] - further[j]) / (values[self.places[j]] - self.saved[j])
            if abs(precision) < INF:
                self.sites[2 * j] += gain * (self.held[j] + precision * self.saved[j] - self.sites[2 * j])
                self.sites[2 * j + 1] += gain * (precision - self.sites[2 * j + 1])
        self.save(True)

    def change_form(self, holds: bool) -> float:
        """Finds what is held from the effects, or else the effects from that. Returns the log of prod sqrt(P)."""
        values, laws, total = self.chain.memory.values, self.laws.found(), 0.0
        for j in range(self.size):
            weight = 1 / (laws[2 * j + 1] * laws[2 * j + 1])
            precision = max(self.sites[2 * j + 1], 0.0) + weight
            mean, root = (self.sites[2 * j] + weight * laws[2 * j]) / precision, np.sqrt(precision)
            if holds:
                self.held[j] = (values[self.places[j]] - mean) * root
            else:
                values[self.places[j]] = mean + self.held[j] / root
            total += log(root)
        return total

    def step(self) -> float:
        chain, values, passed = self.chain, self.chain.memory.values, 0.0
        present = self.density.found()[0] - self.change_form(True)
        for _ in range(_TRIES):
            before = values[self.place]
            self.save(False)
            values[self.place] += self.length * np.exp(chain.uniform() - 0.5) * chain.normal()
            log_stretch = self.change_form(False)
            trial = self.density.found()[0] - log_stretch
            success = abs(trial) < INF and chain.accepted(trial - present)
            if not success:
                values[self.place] = before
                self.save(True)
            present, passed = trial if success else present, passed + success
            self.length = adapted(chain, self.length, success)
        return passed / _TRIES


class Rescale(Move):
    parts: list[Rescaling]
    count: int

    title: ClassVar[str] = "random walk that takes the effects along"
    reason: ClassVar[str] = "given many effects, their spread can hardly move"

    def __init__(self, engine: Assembly, index: int) -> None:
        parts = [Rescaling(engine, each) for each in engine.plan.spreads]
        engine.parts.update({(Rescaling, k): part for k, part in enumerate(parts)})
        super().__init__(engine, index, parts=parts, count=len(parts))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.plan.spreads)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return UpdateShared.effects(setting)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        for each in setting.plan.spreads:
            routines = tuple(term.routine for term in each.terms if term.routine)
            yield Step(f"{each.variable.name} (shared)", cls.title, cls.reason, (), routines)

    def step(self) -> float:
        passed = 0.0
        for k in range(self.count):
            if self.chain.adapting:
                self.parts[k].learn()
            passed += self.parts[k].step()
        return passed / self.count
