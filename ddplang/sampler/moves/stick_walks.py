"""Metropolis steps on the leading sticks and their locations, with the allocations among them summed out.

Target: that of `targets.summed_sticks`, with the priors.

Proposals, at each position: a change of order, which is a plain swap with the next or one of `moves.stick_jumps`; a
prior draw of the stick, and a normal step in each of its numbers; and the same two for the locations. Plain swaps and
normal steps are symmetric, so their acceptance ratio is that of the target. For a prior draw the prior cancels. Which
of them are tried goes by how many units would face or take the position, which that step does not change.

Each scan down the sticks is followed by its mirror image, which makes the whole run reversible. Before and after each
such pair there may be a trajectory of `moves.stick_dynamics`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.jit import invoke, shifted, stack
from ddplang.native.matrices import copy, sum_of
from ddplang.native.special import INF
from ddplang.plan.explain import Step
from ddplang.plan.sites import INDEX
from ddplang.sampler.adapt import SHORT_TABLE, Phase, adapted
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.gibbs import UpdateSticks
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.stick_dynamics import StickDynamics, stick_trajectory
from ddplang.sampler.moves.stick_jumps import StickJumps
from ddplang.sampler.moves.trajectories import declines_trajectories, with_trajectories
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.location_steps import MOST_MOVABLE
from ddplang.sampler.targets.summed_sticks import AFTER, BEFORE, REACH, WINS, SummedSticks
from ddplang.sampler.targets.surrogate import APART, BEYOND, INSIDE

# A prior draw is only worth trying on what few units depend on, and where next to none do it is enough.
_FEW, _NEXT_TO_NONE = 60, 4
_SPARE_COLUMNS = 2


class StickWalks(SummedSticks):
    jumps: StickJumps
    dynamics: StickDynamics
    trajectory: int  # an address, or 0 if none is made
    may_reorder: bool  # the sticks do not depend on h

    title: ClassVar[str] = "Metropolis steps with the allocations summed out"
    target: ClassVar[str] = "the leading sticks of {} and their locations"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.jumps, self.may_reorder = StickJumps(engine, self), not engine.plan.mixtures[index].sticks_indexed
        if not declines_trajectories(Setting(engine.plan, index, engine.problem)):
            self.dynamics = engine.parts[StickDynamics, index] = StickDynamics(engine, self)
            self.trajectory = stick_trajectory.address

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.masses.is_ordered

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        return (with_trajectories(step, setting) for step in super().describe(setting))

    def end_stage(self, is_late: bool) -> None:
        super().end_stage(is_late)
        if self.trajectory:
            self.dynamics.end_stage()

    def repeats_for(self, passes: float) -> int:
        return int(np.clip(0.5 * passes + 0.5, 1, 16))

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.25 if self.mix.total < SHORT_TABLE else 1

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """On a long table these steps take the sticks further than their own updates do. They allocate the tail too."""
        rates: dict[type[Move], float] = {SplitMerge: 0.02 if phase is Phase.SETTLED else 0.1}
        if self.mix.total >= SHORT_TABLE:
            rates |= {
                UpdateSticks: 0.25 if self.size else 1,
                Allocation: 1 if self.mix.heads or self.mix.has_null else 1 / 3,
            }
        return rates

    def move_stick(self, k: int, coordinate: int, current: float) -> float:
        """A step in one number, or with -1 a prior draw. Like the next two, it takes and returns the log likelihood."""
        column, spare, scale = self.columns[k], self.count, k * self.size + max(coordinate, 0)
        self.mix.copy_slot(self.slots[column], self.slots[spare])
        if coordinate < 0:
            self.mix.redraw_part(self.slots[spare], 1)
        else:
            self.mix.values(self.slots[spare])[self.places[coordinate]] += self.scales[scale] * self.chain.normal()
        self.fill_stick(spare)
        log_ratio = (
            self.log_passed[spare] - self.log_passed[column]
            if coordinate < 0
            else self.log_stick_factor(spare) - self.log_stick_factor(column)
        )
        proposed = self.log_likelihood_with(k, spare, column, self.array(AFTER, k))
        success = self.chain.accepted(log_ratio + proposed - current)
        if success:
            self.take_part(spare, column, 1)
        if coordinate >= 0:
            self.scales[scale] = adapted(self.chain, self.scales[scale], success)
        return proposed if success else current

    def move_locations(self, k: int, scale: float, current: float) -> float:
        """A step, or with a scale of 0 a prior draw."""
        mix, column, trial, step, log_ratio = (
            self.mix,
            self.columns[k],
            self.slots[self.count],
            stack(MOST_MOVABLE),
            0.0,
        )
        mix.copy_slot(self.slots[column], trial)
        if scale == 0:
            mix.redraw_part(trial, 0)
        else:
            self.steps.draw(trial, scale, step)
            self.steps.displace(trial, step, 1.0)
            log_ratio = mix.log_prior_of(trial) - mix.log_prior_of(self.slots[column])
        self.fill_density(self.count)
        proposed = self.log_likelihood_with(k, column, self.count, self.array(AFTER, k))
        success = self.chain.accepted(log_ratio + proposed - current)
        if success:
            self.take_part(self.count, column, 0)
        return proposed if success else current

    def rearrange(self, k: int, can_move: bool, current: float) -> float:
        choice, rest, later = self.chain.uniform(), self.array(AFTER, self.count), self.columns[k + 1]
        if choice >= 0.2 and self.size and self.expected_units(k, self.array(REACH, k)) >= self.mix.total / 40:
            return (
                self.jumps.split_or_merge(k, current)
                if choice >= 0.5 and can_move
                else self.jumps.swap_keeping_weights(k, current)
            )
        self.combine(self.columns[k], self.columns[k], self.array(AFTER, k + 1), rest)
        proposed = self.log_likelihood_with(k, later, later, rest)
        success = self.chain.accepted(proposed - current)
        if success:
            swap(self.columns, k, k + 1)
            copy(rest, self.array(AFTER, k), self.surrogate.stride)
        return proposed if success else current

    def visit(self, k: int, downwards: bool, can_move: bool, current: float) -> float:
        for turn in range(self.size + 5):
            step = turn if downwards else self.size + 4 - turn
            if step == 0:
                current = self.rearrange(k, can_move, current) if k + 1 < self.count and self.may_reorder else current
            elif step < self.size + 2:
                facing = self.expected_units(k, self.array(REACH, k))
                if (facing < _FEW or self.size == 0) if step == 1 else facing > _NEXT_TO_NONE:
                    current = self.move_stick(k, step - 2, current)
            else:
                taken = self.expected_units(k, self.array(WINS, self.columns[k]))
                afresh, scale = step == self.size + 2, 2 / np.sqrt(self.steps.size * (1 + taken))
                if (taken < _FEW or not can_move) if afresh else (can_move and taken > _NEXT_TO_NONE):
                    current = self.move_locations(
                        k, 0.0 if afresh else np.exp(1.5 * self.chain.uniform()) * scale, current
                    )
        return current

    def run(self) -> float:
        """Returns what the log likelihood has gained."""
        count, can_move = self.count, self.steps.prepare()
        for i in range(self.surrogate.stride):
            self.array(BEFORE, 0)[i], self.array(REACH, 0)[i] = self.surrogate.least(), 1
            self.array(AFTER, count - 1)[i] = 0
        for k in range(count - 1, -1, -1):
            self.fill_stick(k)
            self.step_up(k)
        current = self.log_likelihood_with(0, 0, 0, self.array(AFTER, 0))
        at_start = current + sum_of(self.log_passed, count)
        for scan in range(self.repeats + 1 if at_start > -INF else 0):
            if self.trajectory:
                current = invoke(self.trajectory, self.dynamics, current)
            for turn in range(2 * count if scan < self.repeats else 0):
                k = turn if turn < count else 2 * count - 1 - turn
                current = self.visit(k, turn < count, can_move, current)
                if turn < count:
                    self.step_down(k)
                else:
                    self.step_up(k)
        return current + sum_of(self.log_passed, count) - at_start

    def step(self) -> float:
        mix, surrogate = self.mix, self.surrogate
        self.count = count = min(self.masses.to_move(surrogate.is_whole != 0), self.room - _SPARE_COLUMNS)
        if count == 0 or not mix.reserve(self.room):
            return 0.0
        for position in range(mix.used):
            surrogate.roles[mix.order[position]] = (
                APART if position < mix.heads else INSIDE if position - mix.heads < count else BEYOND
            )
        copy(shifted(mix.order, mix.heads), self.old_slots, count)
        self.begin()
        gain = self.run()
        self.list_new_slots(count)
        for k in range(count):
            mix.values(self.new_slots[k])[INDEX] = k + 1
        before = surrogate.log_likelihood(self.old_slots, count, 0)
        after = surrogate.log_likelihood(self.new_slots, count, self.chain.next_key() | 1)
        if not surrogate.accepts(after - before - gain * surrogate.needs_check()):
            return 0.0
        for k in range(count):  # the copies take the places of the old slots
            swap(mix.order, mix.heads + k, mix.position_of(self.new_slots[k]))
            mix.count[self.new_slots[k]] = 0
        for unit in range(0 if mix.merged else mix.units):
            mix.count[mix.z[unit]] -= 1
            mix.z[unit] = surrogate.drawn[unit]
            mix.count[mix.z[unit]] += 1
        if mix.merged:
            self.allocation.step()
        return 1.0
