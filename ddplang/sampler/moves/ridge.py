"""Hamiltonian steps of the coefficients, in which the effects of the units make way for them.

Given each subject's intercept, the effect of its sex is known far too well, and so is the common level of a test's
items given each person's trait. Updates of one and then the other would creep along the ridge between them.

Target: the posterior given the allocations, with the unoccupied components integrated out.

Let c be the coefficients, together with a shift of each location that is the same in every component. Let u be the
effects of the units, and H the negative Hessian of the log posterior, averaged over warm-up. A change d in c is joined
by the change -H_uu^-1 H_uc d in u. Along those directions the curvature is H_cc - H_cu H_uu^-1 H_uc, by which they are
scaled to give the rows of a fixed matrix R.

Proposal: the state moves by R'x. From x = 0 and standard normal momenta, x takes a few leapfrog steps (Neal 2011).

Acceptance: the ratio of the target and of the momenta's density. The map is linear, so it has no Jacobian.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.ir.model import Variable
from ddplang.native.covariances import add_multiple
from ddplang.native.jit import Entry, shifted, stack
from ddplang.native.matrices import dot, fill
from ddplang.native.structs import Floats, Ints
from ddplang.plan.explain import Step
from ddplang.plan.ridges import Ridge
from ddplang.sampler.adapt import Phase, adapted
from ddplang.sampler.moves.gibbs import UpdateShared
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.standard import RowSums
from ddplang.sampler.moves.tables import SortUnits
from ddplang.sampler.problem import Assembly
from ddplang.sampler.updates.building import MAX_PROPOSED

_MOST_COEFFICIENTS, _MOST_NUMBERS = 150, 3_000_000  # the second, in R
_DURATION, _MOST_STEPS = 1.5, 8  # a quarter turn would give an independent draw from a normal law
_NUDGE = 1e-5  # of the differences that give H
_LEAST_GAIN = 0.25  # so H is the mean of the last few stages


def _ridge(setting: Setting | Assembly) -> Ridge:
    assert setting.plan.ridge
    return setting.plan.ridge


def _divided(engine: Assembly) -> tuple[np.ndarray, np.ndarray]:
    """Among the numbers of the gradient, those of c; and with a row for each unit, those of u."""
    ridge, design = _ridge(engine), engine.design
    ends = np.cumsum([engine.places.length[each] for each in ridge.variables])
    numbers = dict(zip(ridge.variables, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    units = max((each.levels for each in ridge.shared if each.levels), key=design.size_of, default=None)
    effects: list[Variable] = [each for each in ridge.shared if units and each.levels == units]
    by_unit = [numbers.pop(each).reshape(design.size_of(units), -1) for each in effects if units]
    rest, most = sorted(numbers.values(), key=len), min(_MOST_COEFFICIENTS, _MOST_NUMBERS // ends[-1])
    taken = [each for each, total in zip(rest, np.cumsum([len(each) for each in rest]), strict=True) if total <= most]
    return np.concatenate([np.zeros(0, int), *taken]), np.hstack(by_unit) if by_unit else np.zeros((0, 0), int)


class RidgeSteps(Move):
    density: RowSums
    gradient: RowSums
    places: Ints  # of the gradient's numbers, in a slot and then among the shared values
    in_slots: int
    size: int
    count: int  # of c
    directions: Floats  # R
    is_fitted: bool
    leapfrog: float  # the length of a step
    shift: Floats
    saved: Floats
    saved_slots: list[Floats]
    stages: int

    title: ClassVar[str] = "Hamiltonian steps along their ridge"
    reason: ClassVar[str] = "given the effects of the units, the coefficients can hardly move"
    kept: ClassVar[str] = Move.kept + " directions is_fitted leapfrog stages border squares"

    def __init__(self, engine: Assembly, index: int) -> None:
        ridge, places = _ridge(engine), engine.places
        super().__init__(engine, index, places=np.concatenate([places.of(each) for each in ridge.variables]))
        self.size, self.in_slots = len(self.places), sum(places.length[each] for each in ridge.locations)
        self.density, self.gradient = RowSums(engine, ridge.density, 1), RowSums(engine, ridge.gradient, self.size)
        self._sort, (self._coefficients, self._effects) = engine.part(SortUnits, index), _divided(engine)
        self.count, self.leapfrog = len(self._coefficients), 1.0
        self.border = np.zeros((self.count, self.size))  # the rows of H for c
        self.squares = np.zeros((*self._effects.shape, self._effects.shape[1]))  # and each unit's part of H_uu
        self.directions, (self.shift, self.saved) = np.zeros(self.count * self.size), np.zeros((2, self.size))
        self.mix.provide(self, saved_slots=np.zeros((1, self.in_slots + 1)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        """A process of few levels is in one block with the coefficients."""
        if not (ridge := setting.plan.ridge):
            return False
        design = setting.problem and setting.problem.design
        levels = [design.size_of(each.levels) for each in ridge.shared if design and each.levels]
        return ridge.has_units or max(levels, default=0) > MAX_PROPOSED

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return UpdateShared.effects(setting)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        names = ", ".join(each.name for each in _ridge(setting).variables)
        yield Step(names, cls.title, cls.reason, (), tuple(_ridge(setting).routines()))

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.05 if phase is Phase.SETTLED and self.share < 0.2 else 1.0

    def _curvature(self, numbers: np.ndarray, slopes: np.ndarray | float) -> np.ndarray:
        """H times the direction in which these numbers all rise, given the gradient where they are."""
        self.shift[:] = 0
        self.shift[numbers] = _NUDGE
        _take_gradient(self)
        return (slopes - self.gradient.sums) / _NUDGE

    def end_stage(self, is_late: bool) -> None:
        self._sort.step()
        slopes, effects, own = -_NUDGE * self._curvature(np.zeros(0, int), 0.0), self._effects, self._coefficients
        border, squares = np.zeros_like(self.border), np.zeros_like(self.squares)
        with np.errstate(all="ignore"):
            for row, number in zip(border, own, strict=True):
                row[:] = self._curvature(number, slopes)
            for entry, numbers in enumerate(effects.T):
                squares[:, entry] = self._curvature(numbers, slopes)[effects]
        if not (self.count and np.isfinite(border).all() and np.isfinite(squares).all()):
            return
        self.stages += 1
        self.border += max(1 / self.stages, _LEAST_GAIN) * (border - self.border)
        self.squares += max(1 / self.stages, _LEAST_GAIN) * (squares - self.squares)
        directions = np.zeros_like(border)
        directions[np.arange(self.count), own] = 1
        directions[:, effects] = -np.einsum("ukl,cul->cuk", np.linalg.pinv(self.squares), self.border[:, effects])
        curvature = directions @ self.border.T
        scales = 1 / np.sqrt(np.maximum(abs(np.diag(curvature)), 1e-200))
        sizes, axes = np.linalg.eigh(scales[:, None] * (curvature + curvature.T) / 2 * scales)
        self.directions[:] = ((scales[:, None] * axes / np.sqrt(np.maximum(abs(sizes), 1e-10))).T @ directions).ravel()
        self.is_fitted = True

    def save(self) -> None:
        mix, places = self.mix, self.places
        for j in range(self.in_slots, self.size):
            self.saved[j] = self.chain.memory.values[places[j]]
        for position in range(mix.heads, mix.used):
            for j in range(self.in_slots):
                self.saved_slots[position][j] = mix.values(mix.order[position])[places[j]]

    def displace(self, is_shifted: bool) -> None:
        """To the saved state, with or without the shift."""
        mix, places, values, shift, saved = self.mix, self.places, self.chain.memory.values, self.shift, self.saved
        for j in range(self.in_slots, self.size):
            values[places[j]] = saved[j] + (shift[j] if is_shifted else 0.0)
        for position in range(mix.heads, mix.used):
            for j in range(self.in_slots if mix.count[mix.order[position]] else 0):
                mix.values(mix.order[position])[places[j]] = self.saved_slots[position][j] + (
                    shift[j] if is_shifted else 0.0
                )

    def kick(self, momenta: Floats, length: float) -> None:
        slopes = self.gradient.found()
        for k in range(self.count):
            momenta[k] += length * dot(shifted(self.directions, k * self.size), slopes, self.size)

    def step(self) -> float:
        chain, momenta = self.chain, stack(self.count)
        if not self.is_fitted:
            return 0.0
        length = self.leapfrog * (0.6 + 0.4 * chain.uniform())
        steps = min(int(np.ceil(_DURATION / self.leapfrog)), _MOST_STEPS)
        for k in range(self.count):
            momenta[k] = chain.normal()
        log_ratio = dot(momenta, momenta, self.count) / 2 - self.density.found()[0]
        self.save()
        fill(self.shift, self.size, 0.0)
        for turn in range(steps + 1):
            self.kick(momenta, length if 0 < turn < steps else length / 2)
            for k in range(self.count if turn < steps else 0):
                add_multiple(self.shift, shifted(self.directions, k * self.size), self.size, length * momenta[k])
            self.displace(True)
        success = chain.accepted(log_ratio + self.density.found()[0] - dot(momenta, momenta, self.count) / 2)
        self.displace(success)
        self.leapfrog = min(adapted(chain, self.leapfrog, success and chain.below(2) == 0), _DURATION)
        return 1.0 if success else 0.0


@Entry
def _take_gradient(move: RidgeSteps) -> float:
    """At the shift from the present state, which it leaves as it is."""
    move.save()
    move.displace(True)
    move.gradient.found()
    move.displace(False)
    return 0.0
