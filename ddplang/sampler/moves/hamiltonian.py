"""Trajectories of an urn's larger components, their weights and the shared numbers, among its jumps.

Target: that of `targets.summed_urn`, for the m components above a *floor*, given the others. Small ones would cost as
much as large ones, and mix well without it. The weights are written as

    w = floor + free g / T,    T = sum g,    g = softplus(x)^2 / 4,

where `free` is all that they have above the floor. The total T is drawn afresh, with log T normal about the log of
their expected number of units. Each g is then about a component's size, and a step of 1 in x is what its units would
just notice. In x the target has the further factor  prod g'(x)  Normal(log T) / T^m.

The proposal and its acceptance are those of `moves.trajectories`.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, invoke, shifted, stack, stack_singles
from ddplang.native.matrices import copy, fill, sum_of
from ddplang.native.special import INF, logistic, softplus
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.gradients import Gradients
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.shared_walk import SharedWalk
from ddplang.sampler.moves.trajectories import Trajectories
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.targets.summed_out import MOST_ROOM
from ddplang.sampler.targets.summed_urn import SummedUrn
from ddplang.sampler.targets.surrogate import APART, INSIDE
from ddplang.sampler.tiles import whole_vectors

CHANCES = 2  # in a run, to make a trajectory
_LEAST_SIZE = 14.0  # in units, of the floor on average
_EFFORT = 3.0
_CELLS_A_NUMBER = 1e5
_LONG_RUN = 100  # steps, up to which a run spends three times that; longer ones would soon have forgotten their start


class Hamiltonian(Trajectories):
    """A component's last number is x. The other metric is that of the shared numbers."""

    on: SummedUrn
    walk: SharedWalk
    of_shared: int
    of_tail_share: int  # or 0 if no shared number can change it
    unit_of_row: Ints  # with `per`
    floor: float
    least_units: float  # about what the floor stands for
    roots: Floats  # x
    sizes: Floats  # g
    centre: float  # of log T
    free: float

    def __init__(self, engine: Assembly, on: SummedUrn, gradients: Gradients) -> None:
        super().__init__(engine, on, gradients, Metric(engine, gradients.shared, gradients.indicators), 1)
        self.walk = engine.part(SharedWalk, on.mix.index, self.other.places)
        self.of_shared, self.effort = engine.address(gradients.of_shared), _EFFORT
        if on.mix.grouped:
            self.unit_of_row = np.repeat(np.arange(on.mix.units), np.diff(on.mix.data.starts))
        if on.heads and self.other.size:
            self.of_tail_share = engine.address(gradients.of_tail_share)
        (self.roots, self.sizes), self.least_units = np.zeros((2, MOST_ROOM)), _LEAST_SIZE * (self.other.size == 0)

    def budget(self) -> float:
        """Of a run, in passes over the cells. Several shared numbers have ridges of their own with the components."""
        on, several = self.on, min(max(self.other.size - 1, 0), 3)
        return on.repeats + 2 * min(on.repeats, _LONG_RUN) + several * _CELLS_A_NUMBER / (on.surrogate.cell_count + 100)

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
        for k in range(-on.heads * (self.other.size > 0), self.count):
            on.fill_density(on.columns[k] if k >= 0 else -1 - k)

    def units_of(self, k: int) -> float:
        return self.floor * self.units + self.sizes[k]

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
        return total + (mix.evaluate(self.walk.log_prior, 0) if self.other.size else 0.0)

    # The gradient

    def add_tile(self, column: int, weight: float, inverses: Singles, start: int, size: int, out: Floats) -> float:
        """Adds the gradient from a component's share of a tile of cells, and returns their number."""
        on, mix, cells, room = self.on, self.on.mix, self.on.surrogate.cells, stack_singles(TILE)
        density, shares = shifted(on.density(column), start), room if mix.grouped else self.shares(start)
        factor, total = np.float32(weight), np.float32(0)
        for i in range(size):
            shares[i] = share = factor * density[i] * inverses[i]
            total += share
        first, last = mix.row_at(cells, start), mix.row_at(cells, start + size)
        by_row, copies, units = self.shares(0), on.surrogate.rough_table[mix.copies_column], self.unit_of_row
        for row in range(first, last if mix.grouped else 0):
            by_row[row] = shares[units[row] - start] * copies[row]
        self.add_rows(self.of_rows[min(column, mix.heads)], column, first, last, out)
        return np.float64(total)

    def find_gradient(self) -> None:
        on, mix, count, size = self.on, self.on.mix, self.count, self.own.size
        slopes = size + self.other.size + self.climbed
        width, inverses = slopes + self.frames.statistics, stack_singles(TILE)
        sums, pulls, total = stack((count + 1) * width), stack(count + 1), sum_of(self.sizes, count)
        fill(sums, (count + 1) * width, 0.0)
        fill(pulls, count + 1, on.law_at(on.trial_count)[1])
        for start in range(0, on.surrogate.cell_count, TILE):
            cells, inside = min(TILE, on.surrogate.cell_count - start), shifted(on.surrogate.tally(INSIDE), start)
            on.add_up(start, whole_vectors(cells), inverses)
            for i in range(cells):
                inverses[i] = inside[i] / (inverses[i] + np.float32(1e-25))
            for k in range(-on.heads * (self.other.size > 0), count):
                column, weight, place = (on.columns[k], on.trial_weights[k], k) if k >= 0 else (-1 - k, 1.0, count)
                pulls[place] += self.add_tile(column, weight, inverses, start, cells, shifted(sums, place * width))
        if self.of_tail_share:  # the units apart were left by the head too
            copy(on.surrogate.tally(APART), self.shares(0), on.surrogate.cell_count)
            self.add_rows(self.of_tail_share, 0, 0, on.surrogate.cell_count, shifted(sums, count * width))
        shared, common = shifted(sums, count * width + size), count + 0.0
        invoke(self.of_shared, mix.chain.memory, 0, mix.data.table, 0, 0, shifted(sums, count * width))
        for k in range(count):
            own = shifted(sums, k * width)
            self.find_forces(k, own, shifted(own, slopes))
            for j in range(self.other.size):
                shared[j] += own[size + j]
            pulls[k] *= self.free / on.trial_weights[k]
            common += pulls[k] * self.sizes[k] / total
        copy(shared, self.part(self.gradient, count), self.other.size)
        common += (np.log(total) - self.centre) * np.exp(self.centre) / 2.25
        for k in range(count):
            root, rise = 2 * np.sqrt(self.sizes[k]), logistic(self.roots[k])
            force = (pulls[k] - common) / total * root * rise / 2 + rise / root + 1 - rise
            self.part(self.gradient, k)[self.size - 1] = force

    # The dynamics

    def kick(self, time: float) -> None:
        count, momenta, gradient = self.count, self.momenta, self.gradient
        for k in range(count):
            self.part(momenta, k)[self.size - 1] += time * self.part(gradient, k)[self.size - 1]
            self.kick_locations(k, self.units_of(k), time)
        self.other.kick(self.on.chain.memory.values, 0.0, self.part(gradient, count), self.part(momenta, count), time)

    def drift(self, time: float, backwards: bool) -> float:
        count, momenta = self.count, self.momenta
        total = self.other.drift(self.on.chain.memory.values, 0.0, self.part(momenta, count), time, backwards)
        for turn in range(2):
            for k in range(count):
                if turn == backwards:
                    self.roots[k] += time * self.part(momenta, k)[self.size - 1]
                else:
                    total += self.drift_locations(k, self.units_of(k), time, backwards)
            if turn == backwards:
                self.set_weights()
        self.fill_columns()
        return total

    def save(self, restores: bool) -> None:
        self.save_slots(restores)
        values, saved = self.on.chain.memory.values, shifted(self.saved, self.count * self.on.mix.width)
        for j in range(self.other.size):
            saved[j] = values[self.other.places[j]] = saved[j] if restores else values[self.other.places[j]]

    def learn(self) -> None:
        for k in range(self.count):
            self.own.learn(self.values(k), np.log(1 + self.units_of(k)), self.part(self.gradient, k))
        self.other.learn(self.on.chain.memory.values, 0.0, self.part(self.gradient, self.count))


@Entry
def trajectory(self: Hamiltonian) -> float:
    """One step of a run, from a trial state that equals the present one. Returns what the units apart gain."""
    on, chain = self.on, self.on.chain
    if chain.adapting:
        self.units += 0.05 * (1 + on.mix.total - sum_of(on.mix.count, on.mix.heads) - self.units)
    self.choose_components()
    steps = self.steps_to_take(self.budget() / CHANCES)
    if not (steps or chain.adapting) or self.count == 0:
        return 0.0
    self.draw_roots()
    log_ratio, gain = -self.log_factor(), -self.walk.tail_shares()[1] if self.other.size else 0.0
    self.find_gradient()
    if chain.adapting:
        self.learn()
    if steps == 0:
        return 0.0
    self.save(False)
    log_ratio += self.travel(steps, self.count * self.size + self.other.size)
    log_ratio += self.log_factor()
    gain += self.walk.tail_shares()[1] if self.other.size else 0.0
    success = log_ratio > -INF and on.decide(on.trial_count, log_ratio + gain, False)
    self.record(success)
    if success:
        return gain
    self.save(True)
    self.fill_columns()
    return 0.0
