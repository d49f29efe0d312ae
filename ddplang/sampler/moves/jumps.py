"""Reversible jumps among an urn's larger components, with their allocations summed out (Green 1995).

Target: that of `targets.summed_urn`.

Proposals: births and deaths, splits and joins, trades, shifts and crossings, and those of `moves.shared_walk` and
`moves.hamiltonian`. Each step of a run picks one at random. The run keeps growing, or shrinking, until a jump fails;
from a random direction it is still reversible.

If the masses can give a slot to every unoccupied component above the threshold, those take part. Otherwise the target
is that of the occupied ones, and a run that leaves a component without units is dropped.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.jit import invoke, stack
from ddplang.native.matrices import fill, sum_of
from ddplang.native.special import INF, NAN
from ddplang.native.structs import Floats
from ddplang.plan.explain import Step
from ddplang.sampler.adapt import LONG_TABLE, SHORT_TABLE, Phase
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.gibbs import UpdateShared
from ddplang.sampler.moves.hamiltonian import CHANCES, Hamiltonian, trajectory
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.shared_walk import SharedWalk
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.trajectories import declines_trajectories, gradients_in, with_trajectories
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.location_steps import MOST_MOVABLE
from ddplang.sampler.targets.summed_urn import SummedUrn

BIRTH, SPLIT, TRADE, SHIFT, CROSS, WALK, KINDS = range(7)
_FEW_NUMBERS = 2  # in a component; with more, some proposals change only a part of them
_WALK_COST = 6  # a walk changes every density, so it is skipped often enough to cost at most this many
_WALKS_A_SWAP = 4
_USEFUL_SHARE = 0.03  # of steps that must pass, for the plainer moves to be made less often


class Jumps(SummedUrn):
    walk: SharedWalk
    hamiltonian: Hamiltonian
    trajectory: int  # an address, or 0 if none is made
    mixing: Floats  # the share of each kind of proposal
    tried: Floats
    passed: Floats

    title: ClassVar[str] = "reversible jumps with the allocations summed out"
    target: ClassVar[str] = "the larger components of {}"
    kept: ClassVar[str] = SummedUrn.kept + " mixing tried passed"

    def __init__(self, engine: Assembly, index: int) -> None:
        self._counter = engine.plan.mixtures[index].counter
        self._does_all_shared = {v for each in engine.plan.updates for v in each.variables} == {self._counter}
        super().__init__(engine, index)
        if not declines_trajectories(setting := Setting(engine.plan, index, engine.problem)):
            self.hamiltonian = engine.parts[Hamiltonian, index] = Hamiltonian(engine, self, gradients_in(setting))
            self.trajectory = trajectory.address
        self.walk, (self.tried, self.passed) = engine.part(SharedWalk, index, ()), np.zeros((2, KINDS))
        # On a short table, births and deaths do nearly all the good.
        local = np.array(
            [
                0.3,
                0.15,
                0.05,
                0.15 * (self.steps.size > _FEW_NUMBERS),
                (0.2 if self.heads else 0.05) * bool(self.walk.count),
            ]
        )
        local *= min(1, self.mix.total / SHORT_TABLE) ** 1.5
        self.mixing = np.array([1 - local.sum(), *local])

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        is_urn = setting.mixture.has_urn
        return super().declines(setting) if is_urn else "the weights of explicit sticks have no simple density"

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        [step] = super().describe(setting)
        shared = (*setting.mixture.walkers, *(() if declines_trajectories(setting) else gradients_in(setting).shared))
        target = ", ".join([step.target, *dict.fromkeys(each.name for each in shared)])
        yield with_trajectories(Step(target, step.update, step.reason), setting)

    def repeats_for(self, passes: float) -> int:
        each = 3.0 if self._counter else 1.6  # with a counter, births and deaths also move that
        return int(min(each * self.mix.total**0.38, 60) + min(7 * passes, 1000 + 1.2 * passes)) + 2

    def wanted_rate(self, phase: Phase, most: float) -> float:
        if most < 1:
            return most
        if phase is not Phase.SETTLED:
            return 1 if self.mix.merged else 0.5
        if self.share <= _USEFUL_SHARE:
            return 0.05
        useful = np.minimum(1, 0.05 + (self.passed + 1) / (self.tried + 10) / 0.08)
        self.mixing = self.mixing * useful / (self.mixing @ useful)
        return 1 if self.mix.units < SHORT_TABLE or self.mix.merged else 0.5

    def end_stage(self, is_late: bool) -> None:
        super().end_stage(is_late)
        if self.trajectory:
            self.hamiltonian.end_stage()

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        if phase is Phase.MEASURE and self.mix.total >= LONG_TABLE:
            return {Allocation: 0.5, SplitMerge: 0.05}
        if phase is not Phase.SETTLED or self.share <= _USEFUL_SHARE or self.rate < 0.5:
            return {}
        is_short, clusters = self.mix.units < SHORT_TABLE, self.mix.used - self.mix.heads
        return {
            Allocation: 1 / 3 if is_short else 0.5,
            SplitMerge: 0.02 if is_short else 0.03,
            Transfer: 0.2 * clusters,
            UpdateShared: 0.1 if self._does_all_shared else 1,
        }

    # The proposals

    def replace(self, k: int, spare: int) -> int:
        """In the trial state, component k becomes a copy that may be changed. Returns the copy's slot."""
        swap(self.trial_columns, k, spare)
        self.mix.copy_slot(self.slots[self.trial_columns[spare]], self.slots[self.trial_columns[k]])
        return self.slots[self.trial_columns[k]]

    def remove(self, k: int) -> None:
        self.trial_count -= 1
        swap(self.trial_columns, k, self.trial_count)
        self.trial_weights[k] = self.trial_weights[self.trial_count]

    def log_prior_ratio(self, k: int) -> float:
        return self.mix.log_prior_of(self.slots[self.trial_columns[k]]) - self.mix.log_prior_of(
            self.slots[self.columns[k]]
        )

    def birth_or_death(self, births: bool) -> float:
        """A prior draw gets a weight w, and the m others shrink by 1 - w / W, with the Jacobian (1 - w / W)^(m - 1).

        For the weight c that the data would just notice, w has the density c / (w (w + c) span) from the threshold to
        W. A death picks a component in proportion to c / (w + c), and `favour` is the sum of those.
        """
        chain, weights, count, noticed = self.chain, self.trial_weights, self.trial_count, 1 / np.sqrt(self.mix.total)
        total, k, favour, others = sum_of(weights, count), count, 0.0, count if births else count - 1
        span = np.log(total / (total + noticed) * (self.threshold + noticed) / self.threshold)
        if births:
            weights[k] = noticed / ((1 + noticed / total) * np.exp(span * chain.uniform()) - 1)
            self.mix.draw_slot(self.slots[self.trial_columns[k]], 0, chain.next_key())
            self.trial_count += 1
        for j in range(others + 1):
            weights[j] *= 1 - weights[count] / total if births and j < count else 1.0
            favour += noticed / (noticed + weights[j])
        if not births:
            k, left = 0, chain.uniform() * favour - noticed / (noticed + weights[0])
            while left > 0 and k < others:
                k += 1
                left -= noticed / (noticed + weights[k])
        share = weights[k] / total
        log_ratio = (others - 1) * np.log1p(-share) + np.log(weights[k] * span / favour)
        if not births:
            self.remove(k)
            for j in range(others):
                weights[j] /= 1 - share
        return log_ratio if births else -log_ratio

    def split_or_join(self, splits: bool) -> float:
        """A component of weight `whole` gives up a `share` of it, which is log-uniform from the threshold to a half.

        A split picks one of m components, and a join one of the m (m + 1) / 2 pairs. The Jacobian is `whole`.
        """
        chain, weights, count = self.chain, self.trial_weights, self.trial_count
        a = chain.below(count)
        b = count if splits else (a + 1 + chain.below(count - 1)) % count
        a, b = (a, b) if splits or weights[a] > weights[b] else (b, a)
        whole = weights[a] if splits else weights[a] + weights[b]
        span = np.log(0.5 * whole / self.threshold)
        if a == b or span <= 0:
            return -INF
        share = 0.5 * np.exp(-span * chain.uniform()) if splits else weights[b] / whole
        slot, part = self.replace(a, count + splits), self.slots[self.columns[b]]
        log_split = self.steps.split_or_join(slot, part, self.mix.total * whole, share, splits)
        log_split += np.log(2 * whole * share * span / (count + splits))
        log_ratio, weights[a], weights[b] = self.log_prior_ratio(a), whole - splits * share * whole, share * whole
        self.trial_count += splits
        if not splits:
            self.remove(b)
        return log_ratio + (log_split if splits else -log_split)

    def trade(self) -> float:
        """The log odds of two components' weights take a normal step. The gap between their locations is stretched so
        as to keep their mean and their second moment. The Jacobian has the stretch once for each coordinate.
        """
        chain, weights, count, gap = self.chain, self.trial_weights, self.trial_count, stack(MOST_MOVABLE)
        a = chain.below(count)
        b = (a + 1 + chain.below(count - 1)) % count
        if b == a:
            return -INF
        self.steps.gap(self.slots[self.columns[a]], self.slots[self.columns[b]], gap)
        whole, old = weights[a] + weights[b], weights[b] / (weights[a] + weights[b])
        new = 1 / (1 + (1 / old - 1) * np.exp(1.5 * np.exp(-2.5 * chain.uniform()) * chain.normal()))
        stretch, dimensions = np.sqrt(old * (1 - old) / (new * (1 - new))), -2  # the weights' own Jacobian
        self.steps.displace(self.replace(a, count), gap, old - new * stretch)
        self.steps.displace(self.replace(b, count + 1), gap, (1 - new) * stretch - (1 - old))
        weights[a], weights[b] = (1 - new) * whole, new * whole
        for j in range(self.steps.size):
            dimensions += gap[j] != 0
        return dimensions * np.log(stretch) + self.log_prior_ratio(a) + self.log_prior_ratio(b)

    def shift(self) -> float:
        """A symmetric step of one component's locations in proportion to their spread, or a long one in just one."""
        k, step = self.chain.below(self.trial_count), stack(MOST_MOVABLE)
        scale = np.exp(2 * self.chain.uniform()) * 2 / np.sqrt(self.steps.size * self.mix.total * self.weights[k])
        slot = self.replace(k, self.trial_count)
        self.steps.draw(slot, scale, step)
        if self.steps.size > _FEW_NUMBERS and self.chain.below(3):
            only, wider = self.chain.below(self.steps.size), np.exp(1 + 2 * self.chain.uniform())
            for j in range(self.steps.size):
                step[j] *= wider * (j == only)
        self.steps.displace(slot, step, 1.0)
        return self.log_prior_ratio(k)

    def cross(self) -> float:
        """Two components exchange a run of their numbers, which rejoins curves where few rows lie. It is symmetric."""
        chain, steps, count = self.chain, self.steps, self.trial_count
        a = chain.below(count)
        b, first = (a + 1 + chain.below(count - 1)) % count, chain.below(steps.size)
        if b == a:
            return -INF
        last = min(first + 1 + chain.below(2) * chain.below(steps.size), steps.size)
        steps.exchange(self.replace(a, count), self.replace(b, count + 1), first, last)
        return self.log_prior_ratio(a) + self.log_prior_ratio(b)

    def walk_or_swap(self) -> tuple[float, float]:
        """The second number is what the units apart gain."""
        count = self.trial_count
        if self.walk.twin_count == 0 or self.chain.below(_WALKS_A_SWAP):
            return self.walk.propose(self.trial_weights, count)
        k = self.chain.below(count)
        log_ratio, gain = self.walk.swap_head(self.trial_weights, count, k, self.replace(k, count))
        return log_ratio + self.log_prior_ratio(k), gain

    # The run

    def run(self) -> tuple[int, float]:
        """Returns the number of components that it ends with, and what the units apart have gained."""
        chain, count, can_move, grows, gain_apart = (
            self.chain,
            self.count,
            self.steps.prepare(),
            self.chain.below(2) == 0,
            0.0,
        )
        fill(self.laws, 2 * self.room, NAN)
        for _ in range(self.repeats):
            if self.trajectory and chain.below(self.repeats) < CHANCES:
                self.reset_trial(count)
                gain_apart += invoke(self.trajectory, self.hamiltonian)
                continue
            kind, left, gain = BIRTH, chain.uniform(), 0.0
            while kind < KINDS - 1 and left > self.mixing[kind]:
                kind, left = kind + 1, left - self.mixing[kind]
            kind = kind if (self.walk.count > 0 if kind == WALK else can_move) else BIRTH
            self.reset_trial(count)
            self.tried[kind] += 1
            if kind == WALK and chain.below(count + self.heads) >= _WALK_COST:
                continue
            if kind == WALK:
                log_ratio, gain = self.walk_or_swap()
            elif kind <= SPLIT:
                log_ratio = self.birth_or_death(grows) if kind == BIRTH else self.split_or_join(grows)
            else:
                log_ratio = self.trade() if kind == TRADE else self.shift() if kind == SHIFT else self.cross()
            success = log_ratio > -INF and self.decide(count, log_ratio + gain, kind == WALK)
            self.passed[kind] += success
            grows ^= kind <= SPLIT and not success
            if kind == WALK:
                self.walk.settle(success)
                if not success:
                    self.fill_columns(count, True)
            if success:
                count, gain_apart = self.trial_count, gain_apart + gain
        return count, gain_apart

    def jump(self, may_empty: bool) -> float:
        mix, surrogate, earlier = self.mix, self.surrogate, sum_of(self.passed, KINDS)
        self.begin()
        self.reset_trial(self.count)
        self.log_likelihood = at_start = self.trial_log_likelihood()
        if at_start == -INF:
            return 0.0
        self.walk.save(False)
        before = surrogate.log_likelihood(self.old_slots, self.heads + self.count, 0) + self.walk.log_likelihood_apart()
        count, gain_apart = self.run()
        self.list_new_slots(count)
        for k in range(count):
            mix.log_weight[self.new_slots[self.heads + k]] = np.log(self.weights[k])
        after = surrogate.log_likelihood(self.new_slots, self.heads + count, self.chain.next_key() | 1)
        log_ratio = after + self.walk.log_likelihood_apart() - before - gain_apart
        log_ratio -= self.log_likelihood - at_start if surrogate.needs_check() else 0.0
        if not (surrogate.accepts(log_ratio) and (mix.merged or self.allocate(count, may_empty))):
            self.walk.save(True)
            return 0.0
        self.masses.recount(count - self.count)
        for k in range(self.count):
            mix.vacate(self.old_slots[self.heads + k])
        for k in range(count):
            mix.occupy(self.new_slots[self.heads + k])
        if mix.merged:
            self.allocation.step()
        return (sum_of(self.passed, KINDS) - earlier) / self.repeats

    def step(self) -> float:
        mix, masses = self.mix, self.masses
        if self.chain.adapting:  # afterwards it stays, as it must not depend on what the jumps change
            in_tail = mix.total - sum_of(mix.count, mix.heads)
            masses.read()
            wanted = (0.7 + np.log1p(abs(masses.opening(mix.used - mix.heads)))) / max(in_tail, 1.0)
            self.threshold *= (wanted / self.threshold) ** 0.05
        may_empty = masses.reveal(np.log(self.threshold))
        share = self.jump(may_empty != 0) if mix.reserve(self.room) and self.find_large() else 0.0
        masses.tidy()
        return share
