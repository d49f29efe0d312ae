"""What Hamiltonian steps with the allocations summed out have in common, whatever the masses (Neal 2011).

Components that overlap can only change together. Gibbs steps get a distance d along such a ridge in d^2 sweeps, and a
trajectory gets there in about d steps.

Proposal: standard normal momenta, and an even number of leapfrog steps in the dynamics of `targets.metric` and
`targets.frames`. Every other drift takes the numbers in the reverse order, so the whole is undone by reversing the
momenta.

Acceptance: the ratio of the target and of the momenta's density, times the drifts' Jacobians. The gradient only shapes
the path, so it need not be exact, and is worked out in single precision.
"""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

import numpy as np

from ddplang.native.jit import invoke, shifted
from ddplang.native.matrices import copy, dot
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints, Singles, Struct
from ddplang.plan.explain import Step
from ddplang.plan.gradients import MOST_NUMBERS, Gradients
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import SHORT_TABLE, adapted
from ddplang.sampler.engine import places_for
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.frames import Frames, frames_of
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.targets.summed_out import MOST_ROOM, SummedOut

LEAST_UNITS = SHORT_TABLE
_MOST_STEPS = 200
_MOST_SHARED = 24  # numbers; each one of many says little of the components
_REACH = 0.35  # of a trajectory, over the root of the number of units


def declines_trajectories(setting: Setting) -> str | None:
    if not (gradients := setting.mixture.gradients):
        return "its components have no gradient, or too many numbers"
    if (tail := setting.mixture.mixture.tail) and setting.mixture.has_sticks:
        if setting.mixture.mixture.per:
            return "its sticks are faced by units of several rows"
        if all(column.type in ("group", "flag") for column in tail.stick.sources("column")):
            return "its sticks follow no numeric covariate, and then single steps do as well"
    if problem := setting.problem:
        places, units = places_for(problem.plan, problem.design), problem.units[setting.index]
        moved = [*gradients.locations, *(gradients.frame.variables if gradients.frame else ())]
        if max(sum(places.length[each] for each in part) for part in (moved, gradients.stick)) > MOST_NUMBERS:
            return f"a component has over {MOST_NUMBERS} numbers"
        if (units.count if setting.mixture.mixture.per else problem.design.copies[units.rows].sum()) < LEAST_UNITS:
            return "on a short table, Gibbs steps go far enough"
    return None


def gradients_in(setting: Setting) -> Gradients:
    """With the riders, unless the data give those too many numbers."""
    assert (plain := setting.mixture.gradients)
    if not (plain.with_riders and (problem := setting.problem)):
        return plain.with_riders or plain
    lengths = places_for(problem.plan, problem.design).length
    return plain.with_riders if sum(lengths[each] for each in plain.with_riders.shared) <= _MOST_SHARED else plain


def with_trajectories(step: Step, setting: Setting) -> Step:
    """The description of a run that may have them among its steps."""
    if reason := declines_trajectories(setting):
        return replace(step, declined=(("Hamiltonian steps among them", reason),))
    provided = "" if setting.problem else " on a long table"
    return replace(step, update=f"{step.update}, and Hamiltonian steps among them{provided}")


class Trajectories(Struct):
    """The momenta and the gradient have `size` numbers for each of `count` components, and then any others.

    Those of a component start with its plain locations, which its frame follows.
    """

    on: SummedOut
    own: Metric  # of the plain locations
    other: Metric  # of a stick, or of the shared numbers
    frames: Frames
    of_rows: Ints  # routines for the gradient
    of_locations: int
    count: int
    size: int
    climbed: int  # the cells of the orders, whose slopes a routine of the gradient also adds up
    momenta: Floats
    gradient: Floats
    saved: Floats
    units: float  # that are expected in the tail
    leapfrog: float  # the length of a step
    passes_a_step: float  # over the cells, for each component: what a gradient costs
    effort: float  # what trajectories cost on average, as a multiple of the other steps of a run
    tries: float
    passes: float

    kept: ClassVar[str] = "units leapfrog"

    def __init__(self, engine: Assembly, on: SummedOut, gradients: Gradients, other: Metric, more: int) -> None:
        """A component has `more` numbers after its locations."""
        own, frames = Metric(engine, gradients.locations, gradients.indicators), frames_of(engine, gradients.frame)
        engine.parts[Metric, 2 * on.mix.index], engine.parts[Metric, 2 * on.mix.index + 1] = own, other
        super().__init__(on=on, own=own, other=other, frames=frames, size=own.size + frames.size + more)
        self.of_rows, self.of_locations = engine.addresses(gradients.of_rows), engine.address(gradients.of_locations)
        self.climbed = sum(map(engine.design.size_of, gradients.climbed))
        self.momenta, self.gradient = np.zeros((2, MOST_ROOM * self.size + other.size))
        self.saved, self.units, self.leapfrog = np.zeros(MOST_ROOM * on.mix.width + other.size), on.mix.total, 0.3
        passes_a_number = 1.5 if gradients.is_one_by_one else 1.2 if self.climbed else 0.2
        self.passes_a_step = 2 + (own.size + frames.size + other.size) * passes_a_number

    def end_stage(self) -> None:
        self.own.fit()
        self.other.fit()

    def values(self, k: int) -> Floats:
        return self.on.mix.values(self.on.slots[self.on.columns[k]])

    def part(self, vector: Floats, k: int) -> Floats:
        return shifted(vector, k * self.size)

    # The locations

    def shares(self, start: int) -> Singles:
        """Where a routine of the gradient finds the weight of each row."""
        return shifted(self.on.surrogate.weighed[self.on.mix.copies_column], start)

    def add_rows(self, routine: int, column: int, first: int, last: int, out: Floats) -> None:
        on, mix = self.on, self.on.mix
        for row in range(first, last, TILE):
            invoke(
                routine,
                mix.chain.memory,
                mix.offset[on.slots[column]],
                on.surrogate.weighed,
                row,
                min(row + TILE, last),
                out,
            )

    def add_prior(self, routine: int, k: int, out: Floats) -> None:
        on, mix = self.on, self.on.mix
        invoke(routine, mix.chain.memory, mix.offset[on.slots[on.columns[k]]], mix.data.table, 0, 0, out)

    def find_forces(self, k: int, sums: Floats, statistics: Floats) -> None:
        """From the sums over the rows, of which the frame's `statistics` are a part."""
        self.add_prior(self.of_locations, k, sums)
        copy(sums, self.part(self.gradient, k), self.own.size)
        self.frames.find_forces(self.values(k), statistics, shifted(self.part(self.gradient, k), self.own.size))

    def kick_locations(self, k: int, units: float, time: float) -> None:
        forces, momenta = self.part(self.gradient, k), self.part(self.momenta, k)
        self.own.kick(self.values(k), np.log(1 + units), forces, momenta, time)
        for j in range(self.own.size, self.own.size + self.frames.size):
            momenta[j] += time / np.sqrt(self.frames.least_units + units) * forces[j]

    def drift_locations(self, k: int, units: float, time: float, backwards: bool) -> float:
        values, momenta = self.values(k), self.part(self.momenta, k)
        in_frame = time / np.sqrt(self.frames.least_units + units)
        log_jacobian = self.own.drift(values, np.log(1 + units), momenta, time, backwards)
        return log_jacobian + self.frames.drift(values, shifted(momenta, self.own.size), in_frame)

    def save_slots(self, restores: bool) -> None:
        width = self.on.mix.width
        for k in range(self.count):
            saved = shifted(self.saved, k * width)
            copy(saved if restores else self.values(k), self.values(k) if restores else saved, width)

    # The path

    def kick(self, time: float) -> None:
        raise NotImplementedError

    def drift(self, time: float, backwards: bool) -> float:
        """Returns the log Jacobian, and leaves the columns up to date."""
        raise NotImplementedError

    def find_gradient(self) -> None:
        raise NotImplementedError

    def steps_to_take(self, budget: float) -> int:
        """For so many passes over the cells on average. Long trajectories are made seldom, so this is often 0."""
        chain, affordable = self.on.chain, self.effort * budget / (self.passes_a_step * (self.count + 1))
        wanted = min(_REACH * np.sqrt(self.units) * (0.5 + chain.uniform()) / self.leapfrog, _MOST_STEPS)
        # Warm-up needs many trajectories, and the time of a sweep must not vary too much.
        steps = 2 * int(1 + min(wanted, max(affordable, 4) if chain.adapting else 30 * affordable) / 2)
        chain.memory.key = chain.next_key()  # the statistics of a frame draw any blanks from it
        return steps if chain.uniform() * steps < affordable and self.own.is_fitted and self.other.is_fitted else 0

    def travel(self, steps: int, size: int) -> float:
        """With so many momenta. Returns the log ratio of their density, with the Jacobian, or gives up on a path that
        diverges.
        """
        momenta, time = self.momenta, self.leapfrog * np.exp(0.3 - self.on.chain.uniform())
        for j in range(size):
            momenta[j] = self.on.chain.normal()
        log_ratio = dot(momenta, momenta, size) / 2
        for step in range(steps):
            self.kick(time if step else time / 2)
            if not dot(momenta, momenta, size) < size + 12 * size**0.5 + 100:
                return -INF
            log_ratio += self.drift(time, step % 2 == 1)
            self.find_gradient()
        self.kick(time / 2)
        return log_ratio - dot(momenta, momenta, size) / 2

    def record(self, success: bool) -> None:
        self.leapfrog = adapted(self.on.chain, self.leapfrog, success and self.on.chain.below(2) == 0)
        self.tries, self.passes = self.tries + 1, self.passes + success
