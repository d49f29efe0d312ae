"""The likelihood of some components with the allocations among them summed out: prod_i sum_k w_k f_k(y_i).

Given its allocations, a cluster of n units changes size by about sqrt(n) in a sweep, so on long tables Gibbs steps
crawl. Moves on this likelihood are free of that. Each makes a reversible run of steps on copies of the components,
which `targets.surrogate` then weighs as one proposal, and ends by allocating the units afresh.

A copy has a *column*, which holds what `targets.densities` gives for it.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.structs import Ints, Singles
from ddplang.sampler.engine import places_for
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.densities import Densities, PreciseDensities, RoughDensities
from ddplang.sampler.targets.location_steps import MOST_MOVABLE, LocationSteps
from ddplang.sampler.targets.surrogate import COARSEST, FINEST, Surrogate
from ddplang.sampler.tiles import aligned_singles

# For so many columns. Merged rows and surrogates are short, so they can afford the most.
_LEAST_ROOM, _USUAL_ROOM, MOST_ROOM = 10, 34, 130
_MOST_BYTES = 100e6
_ROUGH_STEPS = 1.8  # for the cost of one that is not rough
# With `per`: a unit of many rows is sure of its component, and nothing is gained by summing over it.
LEAST_UNITS, MOST_ROWS_A_UNIT = 50, 25


def declines_units(setting: Setting) -> str | None:
    if not setting.mixture.mixture.per:
        return None
    if setting.mixture.has_lone_field:
        return "its Gaussian process is integrated out instead"
    if problem := setting.problem:
        units, width = problem.units[setting.index], places_for(problem.plan, problem.design).width[setting.index]
        if units.count < max(LEAST_UNITS, len(units.rows) / MOST_ROWS_A_UNIT) or width > 2 * MOST_MOVABLE:
            return "its units are too few or too large to be in doubt about their components"
    return None


class SummedOut(Move):
    surrogate: Surrogate
    steps: LocationSteps
    allocation: Move  # for merged rows
    room: int
    repeats: int
    heads: int  # how many take part, in the first columns
    count: int  # of the other components that do
    old_slots: Ints  # theirs, after those of the heads
    new_slots: Ints
    slots: Ints  # of each column
    columns: Ints  # of each component, and then the spare ones
    trial_columns: Ints
    source: Densities
    rough_source: Densities
    densities: Singles

    reason: ClassVar[str] = "given the allocations, a large cluster can only change slowly"
    arrays: ClassVar[int] = 1  # over the cells, for each column
    kept: ClassVar[str] = Move.kept + " goes_rough level"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(
            engine, index, surrogate=engine.part(Surrogate, index), steps=engine.part(LocationSteps, index)
        )
        self.allocation, self.heads = Allocation.built(engine, index), self.mix.heads * (not self.masses.is_ordered)
        self.old_slots, self.new_slots, self.slots, self.columns, self.trial_columns, self.surrogate.in_order = np.tile(
            np.arange(MOST_ROOM + self.heads), (6, 1)
        )
        self.goes_rough = self.surrogate.suits_roughness()
        self.level = self._first_level()

    def _first_level(self) -> int:
        return next((level for level in range(0, -5, -1) if self.surrogate.groups_at(level)), 0)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        if setting.mixture.mixture.levels:
            return "each group has masses of its own, which move in a step of their own"
        if setting.has_entry:
            return "under delayed entry the unseen rows must be summed out too"
        return declines_units(setting)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.likelihood | setting.own(Value.WEIGHTS, Value.UNOCCUPIED), setting.allocations, set())

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return "its units are many and small" if setting.mixture.mixture.per else ""

    @property
    def level(self) -> int:
        return self._level

    @level.setter
    def level(self, level: int) -> None:
        """Where the columns would take too much memory, a coarser level is taken."""
        for tried in range(min(max(level, COARSEST), FINEST), COARSEST - 1, -1):
            self._level = tried
            self.surrogate.use(groups := self.surrogate.groups_at(tried))
            if (affordable := int(_MOST_BYTES / (4 * self.arrays * self.surrogate.stride))) >= _LEAST_ROOM:
                break
        wanted = MOST_ROOM if self.mix.merged or (groups and self.arrays == 1) else _USUAL_ROOM
        self.room, stride = max(min(wanted, affordable), _LEAST_ROOM), self.surrogate.stride
        self.surrogate.is_rough = self.goes_rough
        if self.surrogate.may_be_rough:
            self.rough_source = RoughDensities(self.surrogate)
        self.source = self.rough_source if self.goes_rough else PreciseDensities(self.surrogate)
        self.densities = aligned_singles((self.heads + self.room) * stride * self.arrays)
        # A run should cost about as much as what goes with it: the check, or the allocation of merged rows.
        mix = self.mix
        checked = _ROUGH_STEPS if self.goes_rough else float(bool(groups))
        rows = mix.units * (min(6 * (mix.total / mix.units) ** 0.5, 400) if mix.merged else checked)
        self.repeats = self.repeats_for(rows / (self.surrogate.cell_count + 200))

    def repeats_for(self, passes: float) -> int:
        """Given the cost of what goes with a run, in passes over the cells."""
        raise NotImplementedError

    def end_stage(self, is_late: bool) -> None:
        """Refines the surrogate until about 60% of the runs stand up on all the rows."""
        surrogate, change, had_slopes = self.surrogate, 0, self.surrogate.slopes.any()
        self.goes_rough = surrogate.suits_roughness()
        if surrogate.checks >= 10 and not surrogate.is_whole:
            share, surrogate.checks, surrogate.passes = surrogate.passes / surrogate.checks, 0, 0
            change = (share < 0.55) + (share < 0.2) - (share > 0.88 and not is_late)
        if (is_stale := surrogate.follow_coefficients()) and not had_slopes:
            self.level, surrogate.checks, surrogate.passes = self._first_level(), 0, 0
        elif change or is_stale or surrogate.is_rough != self.goes_rough:
            self.level += change

    def density(self, column: int) -> Singles:
        return shifted(self.densities, column * self.surrogate.stride)

    def fill_density(self, column: int) -> None:
        self.source.fill(self.slots[column], self.density(column))

    def begin(self) -> None:
        """Given the roles and the old slots, copies those into columns."""
        mix, surrogate, count = self.mix, self.surrogate, self.heads + self.count
        surrogate.count_roles()
        for k in range(self.room):
            self.slots[self.heads + k], self.columns[k] = mix.order[mix.used + k], self.heads + k
        for k in range(self.heads, count):
            mix.copy_slot(self.old_slots[k], self.slots[k])
        if self.chain.adapting and surrogate.may_be_rough and self.chain.below(8) == 0:
            self.rough_source.measure(self.slots, count)
        self.source.begin(self.slots, count, self.densities)

    def list_new_slots(self, count: int) -> None:
        for k in range(count):
            self.new_slots[self.heads + k] = self.slots[self.columns[k]]
