"""Hamiltonian steps of an urn's larger components, their weights and the shared numbers, among its jumps.

Components that overlap can only change together. Gibbs steps get a distance d along such a ridge in d^2 sweeps, and a
trajectory gets there in about d steps.

Target: that of `targets.summed_urn`, for the m components above a *floor*, given the others. Small ones would cost as
much as large ones, and mix well without it. The weights are written as

    w = floor + free g / T,    T = sum g,    g = softplus(x)^2 / 4,

where `free` is all that they have above the floor. The total T is drawn afresh, with log T normal about the log of
their expected number of units. Each g is then about a component's size, and a step of 1 in x is what its units would
just notice. In x the target has the further factor  prod g'(x)  Normal(log T) / T^m.

Proposal: standard normal momenta, and an even number of leapfrog steps (Neal 2011) in the dynamics of `targets.metric`
and `targets.frames`. Every other drift takes the numbers in the reverse order, so the whole is undone by reversing the
momenta.

Acceptance: the ratio of the target and of the momenta's density, times the drifts' Jacobians. The gradient only shapes
the path, so it need not be exact.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ddplang.native.jit import Entry, invoke, shifted, stack, stack_singles
from ddplang.native.matrices import copy, dot, fill, sum_of
from ddplang.native.special import INF, logistic, softplus
from ddplang.native.structs import Floats, Ints, Singles, Struct
from ddplang.plan.gradients import MOST_NUMBERS
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import SHORT_TABLE, adapted
from ddplang.sampler.engine import places_for
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.shared_walk import SharedWalk
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.frames import Frames, frames_of
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.targets.summed_out import MOST_ROOM
from ddplang.sampler.targets.surrogate import INSIDE
from ddplang.sampler.tiles import whole_vectors

if TYPE_CHECKING:  # the methods of its base would be compiled a second time
    from ddplang.sampler.moves.jumps import Jumps

LEAST_UNITS = SHORT_TABLE
_MOST_STEPS = 200
CHANCES = 2  # in a run, to make a trajectory
_LEAST_SIZE = 14.0  # in units, of the floor on average
_REACH = 0.35  # of a trajectory, over the root of the number of units
# What trajectories cost on average, as a multiple of the other steps of a run. Long runs need less, or they would
# go on after they have forgotten their start.
_EFFORT, _LONG_RUN = 3.0, 100


def declines_trajectories(setting: Setting) -> str | None:
    if not (gradients := setting.mixture.gradients):
        return "its locations have no gradient, or are too many"
    if problem := setting.problem:
        places, units = places_for(problem.plan, problem.design), problem.units[setting.index]
        moved = [*gradients.locations, *(gradients.frame.variables if gradients.frame else ())]
        if sum(places.length[each] for each in moved) > MOST_NUMBERS:
            return f"a component has over {MOST_NUMBERS} numbers"
        if (units.count if setting.mixture.mixture.per else problem.design.copies[units.rows].sum()) < LEAST_UNITS:
            return "on a short table, Gibbs steps go far enough"
    return None


class Hamiltonian(Struct):
    on: Jumps
    walk: SharedWalk
    own: Metric  # of a component
    frames: Frames
    shared: Metric
    of_rows: Ints  # routines for the gradient
    of_locations: int
    of_shared: int
    count: int  # m; they come first among the components of the run
    floor: float
    least_units: float  # about what the floor stands for
    # The momenta and the gradient have the m numbers x, then `size` for each component, and then the shared numbers.
    size: int
    momenta: Floats
    gradient: Floats
    roots: Floats  # x
    sizes: Floats  # g
    saved: Floats
    units: float  # that are expected in the tail
    centre: float  # of log T
    free: float
    leapfrog: float  # the length of a step
    passes_a_step: float  # over the cells, for each component: what a gradient costs
    effort: float
    tries: float
    passes: float

    kept: ClassVar[str] = "units leapfrog"

    def __init__(self, engine: Assembly, on: Jumps, walk: SharedWalk) -> None:
        plan, index = engine.plan.mixtures[on.mix.index], on.mix.index
        assert (gradients := plan.gradients)
        own, shared = Metric(engine, gradients.locations, gradients.indicators), Metric(engine, gradients.shared, {})
        engine.parts[Metric, 2 * index], engine.parts[Metric, 2 * index + 1] = own, shared
        super().__init__(on=on, walk=walk, own=own, shared=shared, frames=frames_of(engine, gradients.frame))
        self.of_rows, self.size = engine.addresses(gradients.of_rows), own.size + self.frames.size
        self.of_locations, self.of_shared = map(engine.address, (gradients.of_locations, gradients.of_shared))
        self.momenta, self.gradient = np.zeros((2, MOST_ROOM * (1 + self.size) + shared.size))
        self.saved = np.zeros(MOST_ROOM * on.mix.width + shared.size)
        (self.roots, self.sizes), self.units, self.leapfrog = np.zeros((2, MOST_ROOM)), on.mix.total, 0.3
        self.effort, self.least_units = _EFFORT, _LEAST_SIZE * (shared.size == 0)
        self.passes_a_step = 2 + (self.size + shared.size) * (1.5 if gradients.is_one_by_one else 0.2)

    def end_stage(self) -> None:
        self.own.fit()
        self.shared.fit()

    def values(self, k: int) -> Floats:
        return self.on.mix.values(self.on.slots[self.on.columns[k]])

    def part(self, vector: Floats, k: int) -> Floats:
        """Of component k; after the last, of the shared numbers."""
        return shifted(vector, self.count + k * self.size)

    def choose_components(self) -> None:
        """Those above a random floor. A shared number would change the others' densities, so with one all take part."""
        on, self.count = self.on, 0
        self.floor = max(on.threshold, self.least_units * np.exp(2 * on.chain.uniform() - 1) / self.units)
        for k in range(on.trial_count):
            if on.weights[k] > self.floor:
                swap(on.columns, k, self.count)
                swap(on.weights, k, self.count)
                self.count += 1
        on.reset_trial(on.trial_count)

    def fill_columns(self) -> None:
        on = self.on
        for k in range(-on.heads * (self.shared.size > 0), self.count):
            on.fill_density(on.columns[k] if k >= 0 else -1 - k)

    # The weights

    def set_weights(self) -> float:
        """From x. Returns T."""
        for k in range(self.count):
            self.sizes[k] = softplus(self.roots[k]) ** 2 / 4
        total = sum_of(self.sizes, self.count)
        for k in range(self.count):
            self.on.trial_weights[k] = self.floor + self.free * self.sizes[k] / total
        return total

    def draw_roots(self) -> None:
        on, count = self.on, self.count
        self.free = sum_of(on.weights, count) - count * self.floor
        self.centre = np.log(1 + self.units * self.free)
        total = np.exp(self.centre + 1.5 * np.exp(-self.centre / 2) * on.chain.normal())
        for k in range(count):
            root = 2 * np.sqrt(total * (on.weights[k] - self.floor) / self.free)
            self.roots[k] = root + np.log(-np.expm1(-root))

    def log_factor(self) -> float:
        """All of the target that `decide` does not work out."""
        on, mix, count = self.on, self.on.mix, self.count
        log_total = np.log(self.set_weights())
        total = -count * log_total - (log_total - self.centre) ** 2 * np.exp(self.centre) / 4.5
        for k in range(count):
            total += np.log(softplus(self.roots[k])) - softplus(-self.roots[k])
            total += mix.log_prior_of(on.slots[on.columns[k]])
        return total + (mix.evaluate(self.walk.log_prior, 0) if self.shared.size else 0.0)

    # The gradient

    def add_rows(self, column: int, weight: float, inverses: Singles, start: int, size: int, out: Floats) -> float:
        """Adds the gradient from a component's share of a tile of cells, and returns their number."""
        on, mix, cells, shares = self.on, self.on.mix, self.on.surrogate.cells, stack_singles(TILE)
        density, copies = shifted(on.density(column), start), on.surrogate.weighed[mix.copies_column]
        shares, factor, total = shares if mix.grouped else shifted(copies, start), np.float32(weight), np.float32(0)
        for i in range(size):
            shares[i] = share = factor * density[i] * inverses[i]
            total += share
        for i in range(size if mix.grouped else 0):
            for row in range(cells.starts[start + i], cells.starts[start + i + 1]):
                copies[row] = shares[i] * cells.table[mix.copies_column][row]
        routine, at = self.of_rows[min(column, mix.heads)], mix.offset[on.slots[column]]
        first, last = mix.row_at(cells, start), mix.row_at(cells, start + size)
        for row in range(first, last, TILE):
            invoke(routine, mix.chain.memory, at, on.surrogate.weighed, row, min(row + TILE, last), out)
        return np.float64(total)

    def find_gradient(self) -> None:
        """The columns must be up to date."""
        on, mix, count, size = self.on, self.on.mix, self.count, self.own.size
        width, inverses = size + self.shared.size + self.frames.statistics, stack_singles(TILE)
        sums, memory, total = stack((count + 1) * width), mix.chain.memory, sum_of(self.sizes, count)
        fill(sums, (count + 1) * width, 0.0)
        fill(self.gradient, count, on.law_at(on.trial_count)[1])
        for start in range(0, on.surrogate.cell_count, TILE):
            cells, inside = min(TILE, on.surrogate.cell_count - start), shifted(on.surrogate.tally(INSIDE), start)
            on.add_up(start, whole_vectors(cells), inverses)
            for i in range(cells):
                inverses[i] = inside[i] / (inverses[i] + np.float32(1e-25))
            for k in range(-on.heads * (self.shared.size > 0), count):
                column, weight = (on.columns[k], on.trial_weights[k]) if k >= 0 else (-1 - k, 1.0)
                out = shifted(sums, (k if k >= 0 else count) * width)
                self.gradient[max(k, 0)] += self.add_rows(column, weight, inverses, start, cells, out) * (k >= 0)
        shared = shifted(sums, count * width + size)
        invoke(self.of_shared, memory, 0, mix.data.table, 0, 0, shifted(sums, count * width))
        for k in range(count):
            own = shifted(sums, k * width)
            invoke(self.of_locations, memory, mix.offset[on.slots[on.columns[k]]], mix.data.table, 0, 0, own)
            copy(own, self.part(self.gradient, k), size)
            for j in range(self.shared.size):
                shared[j] += own[size + j]
            forces = shifted(self.part(self.gradient, k), size)
            self.frames.find_forces(self.values(k), shifted(own, size + self.shared.size), forces)
            self.gradient[k] *= self.free / on.trial_weights[k]
        copy(shared, self.part(self.gradient, count), self.shared.size)
        common = dot(self.gradient, self.sizes, count) / total + count
        common += (np.log(total) - self.centre) * np.exp(self.centre) / 2.25
        for k in range(count):
            root, rise = 2 * np.sqrt(self.sizes[k]), logistic(self.roots[k])
            self.gradient[k] = (self.gradient[k] - common) / total * root * rise / 2 + rise / root + 1 - rise

    # The dynamics

    def log_size(self, k: int) -> float:
        return np.log(1 + self.floor * self.units + self.sizes[k])

    def kick(self, time: float) -> None:
        count, momenta, gradient = self.count, self.momenta, self.gradient
        for k in range(count):
            momenta[k] += time * gradient[k]
            forces, own, log_size = self.part(gradient, k), self.part(momenta, k), self.log_size(k)
            self.own.kick(self.values(k), log_size, forces, own, time)
            for j in range(self.own.size, self.size):
                own[j] += time * self.frame_scale(k) * forces[j]
        self.shared.kick(self.on.chain.memory.values, 0.0, self.part(gradient, count), self.part(momenta, count), time)

    def frame_scale(self, k: int) -> float:
        return 1 / np.sqrt(self.frames.least_units + self.floor * self.units + self.sizes[k])

    def drift(self, time: float, backwards: bool) -> float:
        count, momenta, total = self.count, self.momenta, 0.0
        for turn in range(2):
            if turn == backwards:
                for k in range(count):
                    self.roots[k] += time * momenta[k]
                self.set_weights()
                continue
            for k in range(count):
                own = self.part(momenta, k)
                total += self.own.drift(self.values(k), self.log_size(k), own, time, backwards)
                total += self.frames.drift(self.values(k), shifted(own, self.own.size), time * self.frame_scale(k))
        return total + self.shared.drift(self.on.chain.memory.values, 0.0, self.part(momenta, count), time, backwards)

    def travel(self, steps: int, time: float) -> float:
        """Returns the log ratio of the momenta's density, with the Jacobian. A path that diverges is given up."""
        momenta, size = self.momenta, self.count * (1 + self.size) + self.shared.size
        for j in range(size):
            momenta[j] = self.on.chain.normal()
        log_ratio = dot(momenta, momenta, size) / 2
        for step in range(steps):
            self.kick(time if step else time / 2)
            if not dot(momenta, momenta, size) < size + 12 * size**0.5 + 100:
                return -INF
            log_ratio += self.drift(time, step % 2 == 1)
            self.fill_columns()
            self.find_gradient()
        self.kick(time / 2)
        return log_ratio - dot(momenta, momenta, size) / 2

    def save(self, restores: bool) -> None:
        width, values = self.on.mix.width, self.on.chain.memory.values
        for k in range(self.count):
            saved = shifted(self.saved, k * width)
            copy(saved if restores else self.values(k), self.values(k) if restores else saved, width)
        saved, places = shifted(self.saved, self.count * width), self.shared.places
        for j in range(self.shared.size):
            saved[j] = values[places[j]] = saved[j] if restores else values[places[j]]

    def learn(self) -> None:
        for k in range(self.count):
            self.own.learn(self.values(k), self.log_size(k), self.part(self.gradient, k))
        self.shared.learn(self.on.chain.memory.values, 0.0, self.part(self.gradient, self.count))


@Entry
def trajectory(self: Hamiltonian) -> float:
    """One step of a run, from a trial state that equals the present one. Returns what the units apart gain."""
    on, chain = self.on, self.on.chain
    if chain.adapting:
        self.units += 0.05 * (1 + on.mix.total - sum_of(on.mix.count, on.mix.heads) - self.units)
    self.choose_components()
    time, budget = (
        self.leapfrog * np.exp(0.3 - chain.uniform()),
        self.effort * (on.repeats + 2 * min(on.repeats, _LONG_RUN)) / CHANCES,
    )
    affordable = budget / (self.passes_a_step * (self.count + 1))
    wanted = min(_REACH * np.sqrt(self.units) * (0.5 + chain.uniform()) / self.leapfrog, _MOST_STEPS)
    # Warm-up needs many trajectories, and the time of a sweep must not vary too much.
    steps = 2 * int(1 + min(wanted, max(affordable, 4) if chain.adapting else 30 * affordable) / 2)
    is_made = chain.uniform() * steps < affordable
    if not (is_made or chain.adapting) or self.count == 0:
        return 0.0
    self.draw_roots()
    chain.memory.key = chain.next_key()  # the statistics of a frame draw any blanks from it
    log_ratio, gain = -self.log_factor(), -self.walk.tail_shares()[1] if self.shared.size else 0.0
    self.find_gradient()
    if chain.adapting:
        self.learn()
    if not (is_made and self.own.is_fitted and self.shared.is_fitted):
        return 0.0
    self.save(False)
    log_ratio += self.travel(steps, time)
    log_ratio += self.log_factor()
    gain += self.walk.tail_shares()[1] if self.shared.size else 0.0
    success = log_ratio > -INF and on.decide(on.trial_count, log_ratio + gain, False)
    self.leapfrog = adapted(chain, self.leapfrog, success and chain.below(2) == 0)
    self.tries, self.passes = self.tries + 1, self.passes + success
    if success:
        return gain
    self.save(True)
    self.fill_columns()
    return 0.0
