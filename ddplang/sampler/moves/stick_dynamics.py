"""Trajectories of the leading sticks and their locations, among the steps of `moves.stick_walks`.

Target: that of `targets.summed_sticks`, with the priors. In its terms, and for a cell of n units inside with the
likelihood L and of b units beyond, the slopes at one position are

    n reach V f / L  in log f,    and    n reach (f - after) / L - b / (1 - V)  in V.

The scale of a stick's steps goes by the units that face it, which only earlier sticks settle. That of the locations
goes by the units that their stick takes. So a drift moves the positions in turn, each with its scales as they then are.

The proposal and its acceptance are those of `moves.trajectories`.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, shifted, stack
from ddplang.native.matrices import copy, fill
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Singles
from ddplang.sampler.moves.trajectories import Trajectories
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.targets.summed_out import MOST_ROOM
from ddplang.sampler.targets.summed_sticks import AFTER, PASSES, REACH, WINS, SummedSticks
from ddplang.sampler.targets.surrogate import BEYOND, INSIDE
from ddplang.sampler.tiles import aligned_singles, whole_lines

_EFFORT = 1.0
_USEFUL_STEP = 0.4  # where no one metric suits all the sticks, steps are shorter and trajectories are made less often
_PASSES_A_POSITION = 12  # of a scan down the sticks and back


class StickDynamics(Trajectories):
    """A component's last numbers are its stick's, which have the other metric."""

    on: SummedSticks
    of_sticks: int  # routines for the gradient
    of_stick_prior: int
    facing: Floats  # by position, in units
    taken: Floats
    inverses: Singles  # n / L

    def __init__(self, engine: Assembly, on: SummedSticks) -> None:
        assert (gradients := engine.plan.mixtures[on.mix.index].gradients) and gradients.of_stick
        stick = Metric(engine, gradients.stick, gradients.indicators)
        super().__init__(engine, on, gradients, stick, stick.size)
        self.of_sticks, self.of_stick_prior = map(engine.address, gradients.of_stick)
        (self.facing, self.taken), self.effort = np.zeros((2, MOST_ROOM + 1)), _EFFORT
        self.inverses = aligned_singles(whole_lines(on.mix.units))

    def stick_part(self, vector: Floats, k: int) -> Floats:
        return shifted(vector, (k + 1) * self.size - self.other.size)

    def pass_by(self, k: int) -> None:
        """Works out what position k takes, and what it leaves to the next."""
        on, taken, facing = self.on, np.float32(0), np.float32(0)
        wins, passes = on.array(WINS, on.columns[k]), on.array(PASSES, on.columns[k])
        reach, next_reach, inside = on.array(REACH, k), on.array(REACH, k + 1), on.surrogate.tally(INSIDE)
        for i in range(on.surrogate.stride):
            next_reach[i] = left = reach[i] * passes[i]
            taken += inside[i] * reach[i] * wins[i]
            facing += inside[i] * left
        self.taken[k], self.facing[k + 1] = taken, facing

    def fill_stick(self, k: int) -> None:
        self.on.fill_stick(self.on.columns[k])
        self.pass_by(k)

    def fill_densities(self) -> None:
        for k in range(self.count - 1, -1, -1):
            self.on.fill_density(self.on.columns[k])
            self.on.step_up(k)

    def log_factor(self) -> float:
        """All of the target but the likelihood of the units inside."""
        on, total = self.on, 0.0
        for k in range(self.count):
            total += on.log_stick_factor(on.columns[k]) + on.mix.log_prior_of(on.slots[on.columns[k]])
        return total

    def share_stick(self, k: int) -> None:
        """The weight of each cell is the slope in what the stick's routine gives, which is V or its log odds."""
        on, column, shares, tiny = self.on, self.on.columns[k], self.shares(0), np.float32(1e-25)
        wins, passes, density = on.array(WINS, column), on.array(PASSES, column), on.density(column)
        reach, after, beyond, inverses = (
            on.array(REACH, k),
            on.array(AFTER, k),
            on.surrogate.tally(BEYOND),
            self.inverses,
        )
        for i in range(on.surrogate.stride):
            shares[i] = inverses[i] * reach[i] * (density[i] - after[i])
        if on.masses.as_log_odds:
            for i in range(on.surrogate.stride):
                shares[i] = wins[i] * (passes[i] * shares[i] - beyond[i])
        elif on.surrogate.has_beyond:
            for i in range(on.surrogate.stride):
                shares[i] -= beyond[i] / (passes[i] + tiny)

    def find_gradient(self) -> None:
        on, shares, inverses, slopes = self.on, self.shares(0), self.inverses, self.own.size + self.climbed
        width = slopes + self.frames.statistics
        sums, inside, cells = stack(width + self.other.size), on.surrogate.tally(INSIDE), on.surrogate.cell_count
        on.combine(on.columns[0], on.columns[0], on.array(AFTER, 0), inverses)
        for i in range(on.surrogate.stride):
            inverses[i] = inside[i] / (inverses[i] + np.float32(1e-25))
        for k in range(self.count):
            column = on.columns[k]
            reach, wins, density = on.array(REACH, k), on.array(WINS, column), on.density(column)
            fill(sums, width + self.other.size, 0.0)
            for i in range(on.surrogate.stride):
                shares[i] = inverses[i] * reach[i] * wins[i] * density[i]
            self.add_rows(self.of_rows[on.mix.heads], column, 0, cells, sums)
            self.find_forces(k, sums, shifted(sums, slopes))
            self.share_stick(k)
            self.add_rows(self.of_sticks, column, 0, cells, shifted(sums, width))
            self.add_prior(self.of_stick_prior, k, shifted(sums, width))
            copy(shifted(sums, width), self.stick_part(self.gradient, k), self.other.size)

    def kick(self, time: float) -> None:
        for k in range(self.count):
            forces, momenta = self.stick_part(self.gradient, k), self.stick_part(self.momenta, k)
            self.other.kick(self.values(k), np.log(2 + self.facing[k]), forces, momenta, time)
            self.kick_locations(k, 1 + self.taken[k], time)

    def drift(self, time: float, backwards: bool) -> float:
        total = 0.0
        for k in range(self.count):  # no later stick bears on its scales, so going backwards they may all be the old
            momenta = self.stick_part(self.momenta, k)
            total += self.other.drift(self.values(k), np.log(2 + self.facing[k]), momenta, time, backwards)
            if not backwards:
                self.fill_stick(k)
            total += self.drift_locations(k, 1 + self.taken[k], time, backwards)
        for k in range(self.count if backwards else 0):
            self.fill_stick(k)
        self.fill_densities()
        return total

    def learn(self) -> None:
        for k in range(self.count):
            self.own.learn(self.values(k), np.log(2 + self.taken[k]), self.part(self.gradient, k))
            self.other.learn(self.values(k), np.log(2 + self.facing[k]), self.stick_part(self.gradient, k))


@Entry
def stick_trajectory(self: StickDynamics, current: float) -> float:
    """Between scans, where all that follows each position is up to date. It takes and returns the log likelihood."""
    on, chain = self.on, self.on.chain
    self.count = min(on.masses.leading, on.count)
    worth = min(max((self.leapfrog / _USEFUL_STEP) ** 2, 0.3 * chain.adapting), 1)
    steps = self.steps_to_take(worth * _PASSES_A_POSITION * on.count * max(on.repeats, 1) / (on.repeats + 1))
    if not (steps or chain.adapting) or self.count == 0:
        return current
    self.facing[0] = on.expected_units(0, on.array(REACH, 0))
    for k in range(self.count):
        self.pass_by(k)
    self.find_gradient()
    if chain.adapting:
        self.learn()
    if steps == 0:
        return current
    self.save_slots(False)
    log_ratio = -self.log_factor()
    log_ratio += self.travel(steps, self.count * self.size)
    proposed = on.log_likelihood_with(0, on.columns[0], on.columns[0], on.array(AFTER, 0))
    success = log_ratio > -INF and chain.accepted(log_ratio + self.log_factor() + proposed - current)
    self.record(success)
    if success:
        return proposed
    self.save_slots(True)
    for k in range(self.count):
        self.fill_stick(k)
    self.fill_densities()
    return current
