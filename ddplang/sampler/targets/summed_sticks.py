"""The summed-out likelihood of the leading sticks, on the cells of a surrogate.

With the stick V and the density f at position k, a cell's likelihood is

    before + reach (V f + (1 - V) after),

where `before` is what the earlier positions add, `reach` the chance of passing them by, and `after` the likelihood
given that k is passed by too. So a change at one position costs one pass. The units beyond have each factor 1 - V.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted, stack_singles
from ddplang.native.matrices import copy
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.sticks import Sticks, from_log_odds
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.summed_out import MOST_ROOM, SummedOut
from ddplang.sampler.targets.surrogate import BEYOND, INSIDE
from ddplang.sampler.tiles import weighted_logs, whole_vectors

# The first three go with a column, and the rest with a position.
DENSITY, WINS, PASSES, BEFORE, REACH, AFTER = range(6)
MOST_PLACES = 6  # of a stick, for it to take random steps
_LEAST_PASSING = 1e-9  # where single precision has rounded V to 1


class SummedSticks(SummedOut):
    masses: Sticks
    log_passed: Floats  # by column, the log chance that the units beyond passed it by
    places: Ints  # of a stick's continuous numbers
    size: int
    scales: Floats  # for each position and place
    log_stick_prior: int
    rough_sticks: int

    arrays: ClassVar[int] = AFTER + 1
    kept: ClassVar[str] = SummedOut.kept + " scales"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        places, prior = (
            engine.places_of(index, True, continuous=True),
            engine.plan.mixtures[index].routines["log_stick_prior"],
        )
        self.assign(
            places=places, size=len(places) * (len(places) <= MOST_PLACES), log_stick_prior=engine.address(prior)
        )
        if self.surrogate.may_be_rough:
            self.rough_sticks = engine.address(engine.plan.mixtures[index].routines["rough_sticks"])
        self.log_passed, self.scales = np.zeros(MOST_ROOM), np.full(MOST_ROOM * self.size + 1, 0.3)

    def array(self, which: int, k: int) -> Singles:
        return self.density(which * self.room + k)

    def run_roughly(self, routine: int, channels: int, column: int, start: int, size: int, out: Singles) -> None:
        """A routine of a column's stick, on a tile of cells."""
        cells, table, room = self.surrogate.cells, self.surrogate.rough_table, stack_singles(channels * TILE)
        self.masses.on_table(routine, channels, self.slots[column], cells, table, start, size, room, out)

    def rough_chances(self, column: int, start: int, size: int, wins: Singles, passes: Singles) -> None:
        self.run_roughly(self.rough_sticks, 1, column, start, size, wins)
        if self.masses.as_log_odds:
            from_log_odds(wins, passes, size)
            return
        for i in range(size):
            passes[i] = np.float32(1) - wins[i] + np.float32(_LEAST_PASSING)

    def fill_stick(self, column: int) -> None:
        surrogate, self.log_passed[column] = self.surrogate, 0.0
        for start in range(0, surrogate.cell_count, TILE):
            size = min(TILE, surrogate.cell_count - start)
            wins, passes = shifted(self.array(WINS, column), start), shifted(self.array(PASSES, column), start)
            if surrogate.is_rough:
                self.rough_chances(column, start, size, wins, passes)
            else:
                self.masses.chances(self.slots[column], surrogate.cells, start, size, wins, passes)
            if surrogate.has_beyond:
                beyond = shifted(surrogate.tally(BEYOND), start)
                self.log_passed[column] += weighted_logs(passes, beyond, whole_vectors(size))

    def log_stick_factor(self, column: int) -> float:
        """Its prior, and what the units beyond say of it."""
        return self.mix.evaluate(self.log_stick_prior, self.slots[column]) + self.log_passed[column]

    def combine(self, stick: int, atom: int, after: Singles, out: Singles) -> None:
        wins, passes, density = self.array(WINS, stick), self.array(PASSES, stick), self.density(atom)
        for i in range(self.surrogate.stride):
            out[i] = wins[i] * density[i] + passes[i] * after[i]

    def log_likelihood_with(self, k: int, stick: int, atom: int, after: Singles) -> float:
        """Of the units inside, if position k had the stick of one column and the locations of another."""
        totals, total = stack_singles(TILE), 0.0
        for start in range(0, self.surrogate.stride, TILE):
            size, density, rest = (
                min(TILE, self.surrogate.stride - start),
                shifted(self.density(atom), start),
                shifted(after, start),
            )
            wins, passes = shifted(self.array(WINS, stick), start), shifted(self.array(PASSES, stick), start)
            before, reach = shifted(self.array(BEFORE, k), start), shifted(self.array(REACH, k), start)
            for i in range(size):
                totals[i] = before[i] + reach[i] * (wins[i] * density[i] + passes[i] * rest[i])
            total += weighted_logs(totals, shifted(self.surrogate.tally(INSIDE), start), size)
        return total

    def expected_units(self, k: int, chances: Singles) -> float:
        """How many units would reach position k, and then meet with these chances."""
        reach, inside, total = self.array(REACH, k), self.surrogate.tally(INSIDE), np.float32(0)
        for i in range(self.surrogate.stride):
            total += inside[i] * reach[i] * chances[i]
        return float(total)

    def step_down(self, k: int) -> None:
        column, before, reach = self.columns[k], self.array(BEFORE, k), self.array(REACH, k)
        wins, passes, density = self.array(WINS, column), self.array(PASSES, column), self.density(column)
        next_before, next_reach = self.array(BEFORE, k + 1), self.array(REACH, k + 1)
        for i in range(self.surrogate.stride):
            next_before[i] = before[i] + reach[i] * wins[i] * density[i]
        for i in range(self.surrogate.stride):
            next_reach[i] = reach[i] * passes[i]

    def step_up(self, k: int) -> None:
        if k:
            self.combine(self.columns[k], self.columns[k], self.array(AFTER, k), self.array(AFTER, k - 1))

    def take_part(self, source: int, column: int, stick: int) -> None:
        """A column gets a spare one's stick, or with 0 its locations, and the arrays that go with them."""
        self.mix.copy_part(self.slots[source], self.slots[column], stick)
        self.log_passed[column] = self.log_passed[source if stick else column]
        for which in range(WINS if stick else DENSITY, PASSES + 1 if stick else WINS):
            copy(self.array(which, source), self.array(which, column), self.surrogate.stride)
