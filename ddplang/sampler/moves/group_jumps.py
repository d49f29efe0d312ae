"""Metropolis steps on the larger components under masses by group, with their allocations summed out.

Target: the likelihood of `targets.summed_groups`, times the priors of the locations, of each group's masses and of the
top's. For an urn that is the density G(m) prod w^e(m) of `moves.jumps`, for the m weights above a threshold. The
weights of explicit sticks and of a head stay as they are.

Proposals: each changes one component or two, and `moves.group_shares` says how it is weighed in the groups.

- A *split* gives a share of one component's weight w to a new one, and a *join* undoes it. The share is log-uniform
  from the threshold to a half, and each group draws its own from its prior. The new locations lie near the old ones, or
  for a *birth* are a prior draw. A split picks one of m components, and a join one of m (m + 1) / 2 pairs. The Jacobian
  is w.
- A *trade* takes a normal step in the log odds of two weights. The gap between their locations is stretched so as to
  keep their mean and second moment, and the Jacobian has the stretch once for each coordinate. The groups follow in one
  of two ways: a *tilt* gives them all that step, and a *pour* divides off the weight that moves and joins it to the
  other.
- A *stir* proposes two components' shares in each innermost group. Each group accepts or refuses on its own.
- A *shift* is a symmetric step of one component's locations.

The steps are picked at random, so a run of them is reversible. It ends by allocating the units afresh. Unless
unoccupied components could take part too, a run that leaves a component without units is dropped.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.matrices import copy, sum_of
from ddplang.native.special import INF, exp, logistic
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.group_shares import GroupShares
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets import summed_out, surrogate
from ddplang.sampler.targets.location_steps import MOST_MOVABLE, LocationSteps
from ddplang.sampler.targets.summed_groups import SummedGroups

BIRTH, SPLIT, TILT, POUR, STIR, SHIFT, KINDS = range(7)
_SPARE = 2  # columns, for what a step proposes


class GroupJumps(Move):
    masses: Hierarchical
    target_of: SummedGroups
    shares: GroupShares
    steps: LocationSteps
    allocation: Move  # for merged rows
    is_checked: bool  # whether single precision could err enough to matter
    threshold: float
    repeats: int
    mixing: Floats  # the share of each kind of step
    tried: Floats
    passed: Floats
    slots: Ints  # those that take part, the head's first
    first_count: int  # of them
    count: int
    columns: Ints  # of each component, and then the spare ones
    trial_densities: Ints  # the columns that a proposal takes them from
    trial_masses: Ints
    present: Floats  # by node, its log likelihood
    proposed: Floats
    log_ratios: Floats
    drawn: Ints  # by unit
    sizes: Ints  # by component

    title: ClassVar[str] = "jumps and steps of each group's masses, with the allocations summed out"
    target: ClassVar[str] = "the larger components of {}"
    reason: ClassVar[str] = "given the allocations, a large cluster can only change slowly"
    kept: ClassVar[str] = Move.kept + " threshold mixing tried passed"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, steps=engine.part(LocationSteps, index))
        groups, self.target_of = self.masses.groups, SummedGroups(self.masses)
        self.shares = GroupShares(
            chain=self.chain, groups=groups, first_leaf=self.target_of.first_leaf, poured=np.zeros(groups.nodes)
        )
        self.allocation, self.threshold, self.repeats = Allocation.built(engine, index), 0.1, 24
        self.is_checked = surrogate.single_precision_error(self.mix) > surrogate.MOST_ERROR
        by_component = np.zeros((5, self.target_of.room), int)
        self.slots, self.columns, self.trial_densities, self.trial_masses, self.sizes = by_component
        self.present, self.proposed, self.log_ratios = np.zeros((3, groups.nodes))
        self.drawn, (self.tried, self.passed) = np.zeros(self.mix.units, int), np.zeros((2, KINDS))
        mixing = np.array([*np.array([0.3, 0.2, 0.1, 0.1]) * self.masses.has_urn, 0.2, 0.15])
        self.mixing = mixing / mixing.sum()

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.mixture.levels)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return summed_out.declines_units(setting)

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return summed_out.SummedOut.condition(setting)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Allocation.effects(setting)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return min(1, most)

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {SplitMerge: 0.05} if phase is Phase.SETTLED else {}

    # The proposals

    def weight(self, k: int) -> float:
        """In the urn; sticks are known by their masses at the first root."""
        slot = self.target_of.slots[self.columns[k]]
        return exp(self.mix.log_weight[slot] if self.masses.has_urn else self.masses.groups.logs[slot][0])

    def spare(self, k: int, which: int) -> int:
        """A spare column becomes a copy of component k, and stands for it in the trial state. Returns its slot."""
        on, column = self.target_of, self.columns[self.count + which]
        on.copy_component(on.slots[self.columns[k]], on.slots[column])
        self.trial_densities[k] = self.trial_masses[k] = column
        return on.slots[column]

    def log_prior_ratio(self, k: int, slot: int) -> float:
        return self.mix.log_prior_of(slot) - self.mix.log_prior_of(self.target_of.slots[self.columns[k]])

    def pick_two(self, first: int) -> tuple[int, int]:
        """From the components that follow `first` others. They are the same if there is only one."""
        count = self.count - first
        a = self.chain.below(count)
        return first + a, first + (a + 1 + self.chain.below(count - 1)) % count

    def log_growth(self, count: int, whole: float, share: float, a: int, b: int) -> float:
        """The log ratio of the weights' density for a split of one of `count` weights. The others are not a or b."""
        before, after, log_others = stack(2), stack(2), 0.0
        more = self.mix.heads + count - self.first_count
        self.masses.urn.weight_law(more, np.log(self.threshold), before)
        self.masses.urn.weight_law(more + 1, np.log(self.threshold), after)
        for k in range(self.mix.heads, self.count if after[1] != before[1] else 0):
            log_others += np.log(self.weight(k)) if k != a and k != b else 0.0
        log_parts = np.log(whole * share * whole * (1 - share))
        return before[0] + after[1] * log_parts - before[1] * np.log(whole) + (after[1] - before[1]) * log_others

    def split_or_join(self, splits: bool, is_near: bool) -> bool:
        mix, logs, (a, b) = self.mix, self.masses.groups.logs, self.pick_two(self.mix.heads)
        a, b = (a, self.count) if splits else (a, b) if self.weight(a) > self.weight(b) else (b, a)
        whole = self.weight(a) + (0.0 if splits else self.weight(b))
        span, fewer = np.log(0.5 * whole / self.threshold), self.count - mix.heads - (not splits)
        if a == b or span <= 0 or self.count + splits + _SPARE > self.target_of.room:
            return False
        share = 0.5 * np.exp(-span * self.chain.uniform()) if splits else self.weight(b) / whole
        kept, part = self.spare(a, 1), self.spare(a if splits else b, 0)
        self.trial_densities[a] = self.columns[self.count + 1] if is_near else self.columns[a]
        self.trial_masses[a] = self.columns[self.count + 1]
        log_split = self.log_growth(fewer, whole, share, a, b) + np.log(2 * whole * share * span / (fewer + 1))
        if is_near:
            log_split += self.steps.split_or_join(kept, part, mix.total * whole, share, splits)
        elif splits:
            mix.draw_slot(part, 0, self.chain.next_key())
        log_ratio = (log_split if splits else -log_split) + (self.log_prior_ratio(a, kept) if is_near else 0.0)
        if not log_ratio > -INF:
            return False
        mix.log_weight[kept], mix.log_weight[part] = np.log(whole - splits * share * whole), np.log(share * whole)
        if splits:
            self.shares.divide(logs[kept], logs[part], np.log(share / (1 - share)))
            self.trial_densities[b] = self.trial_masses[b] = self.columns[b]
        else:
            self.shares.join(logs[kept], logs[part])
            last = self.count - 1
            self.trial_densities[b], self.trial_masses[b] = self.trial_densities[last], self.trial_masses[last]
        return self.decide(self.count + 2 * splits - 1, log_ratio)

    def trade(self, pours: bool, can_move: bool) -> bool:
        mix, on, gap, law, (a, b) = (
            self.mix,
            self.target_of,
            stack(MOST_MOVABLE),
            stack(2),
            self.pick_two(self.mix.heads),
        )
        whole, step = self.weight(a) + self.weight(b), 1.5 * np.exp(-4 * self.chain.uniform()) * self.chain.normal()
        old = self.weight(b) / whole
        new = logistic(np.log(self.weight(b) / self.weight(a)) + step)
        if a == b or min(new, 1 - new) * whole <= self.threshold:
            return False
        first, second, stretch = self.spare(a, 0), self.spare(b, 1), np.sqrt(old * (1 - old) / (new * (1 - new)))
        mix.log_weight[first], mix.log_weight[second] = np.log((1 - new) * whole), np.log(new * whole)
        self.masses.urn.weight_law(self.count - self.first_count, np.log(self.threshold), law)
        power = -2 * (1 + law[1])  # of the stretch, from the weights' density and their own Jacobian
        self.steps.gap(first, second, gap)
        for j in range(self.steps.size):
            gap[j] *= can_move
            power += gap[j] != 0
        self.steps.displace(first, gap, old - new * stretch)
        self.steps.displace(second, gap, (1 - new) * stretch - (1 - old))
        logs, old_a, old_b = self.masses.groups.logs, on.logs(self.columns[a]), on.logs(self.columns[b])
        log_ratio = power * np.log(stretch) + self.log_prior_ratio(a, first) + self.log_prior_ratio(b, second)
        if not pours:
            log_ratio += self.shares.tilt(logs[first], logs[second], old_a, old_b, step)
        elif step > 0:
            self.shares.pour(logs[first], logs[second], np.log((new - old) / (1 - new)))
        else:
            self.shares.pour(logs[second], logs[first], np.log((old - new) / new))
        return self.decide(self.count, log_ratio)

    def shift(self) -> bool:
        k, step = self.mix.heads + self.chain.below(self.count - self.mix.heads), stack(MOST_MOVABLE)
        scale = np.exp(2 * self.chain.uniform()) * 2 / np.sqrt(self.steps.size * (1 + self.mix.total * self.weight(k)))
        slot = self.spare(k, 0)
        self.steps.draw(slot, scale, step)
        self.steps.displace(slot, step, 1.0)
        return self.decide(self.count, self.log_prior_ratio(k, slot))

    def stir(self) -> float:
        """Returns the share of the groups that moved."""
        on, groups, (a, b), moved = self.target_of, self.masses.groups, self.pick_two(self.masses.groups.first), 0
        if a == b:
            return 0.0
        first, second = self.spare(a, 0), self.spare(b, 1)
        scale = 0.0 if self.chain.below(2) else 3 * np.exp(-2.5 * self.chain.uniform())
        self.shares.stir(groups.logs[first], groups.logs[second], scale, self.log_ratios)
        on.fill_masses(self.trial_masses[a])
        on.fill_masses(self.trial_masses[b])
        on.weigh(self.columns, self.trial_masses, self.count, self.proposed)
        for node in range(on.first_leaf, groups.nodes):
            if self.chain.accepted(self.log_ratios[node] + self.proposed[node] - self.present[node]):
                on.logs(self.columns[a])[node], on.logs(self.columns[b])[node] = (
                    groups.logs[first][node],
                    groups.logs[second][node],
                )
                self.present[node], moved = self.proposed[node], moved + 1
        on.fill_masses(self.columns[a])
        on.fill_masses(self.columns[b])
        return moved / (groups.nodes - on.first_leaf)

    def decide(self, count: int, log_ratio: float) -> bool:
        """On a trial state of so many components, whose changed ones have the spare columns for their masses."""
        on, nodes, first, second = (
            self.target_of,
            self.masses.groups.nodes,
            self.columns[self.count],
            self.columns[self.count + 1],
        )
        if not log_ratio > -INF:
            return False
        for k in range(count):
            if self.trial_masses[k] == first or self.trial_masses[k] == second:
                on.fill_masses(self.trial_masses[k])
            if self.trial_densities[k] == first or self.trial_densities[k] == second:
                on.fill_density(self.trial_densities[k])
        on.weigh(self.trial_densities, self.trial_masses, count, self.proposed)
        if not self.chain.accepted(log_ratio + sum_of(self.proposed, nodes) - sum_of(self.present, nodes)):
            return False
        for k in range(count):
            column, place = self.trial_masses[k], k
            copy(
                on.density(self.trial_densities[k]), on.density(column), on.stride * (self.trial_densities[k] != column)
            )
            while self.columns[place] != column:
                place += 1
            swap(self.columns, k, place)
        copy(self.proposed, self.present, nodes)
        self.count = count
        return True

    # The run

    def find_large(self) -> bool:
        mix, on, self.count = self.mix, self.target_of, 0
        for position in range(mix.used):
            slot = mix.order[position]
            log_weight = mix.log_weight[slot] if self.masses.has_urn else self.masses.groups.logs[slot][0]
            on.is_inside[slot] = position < mix.heads or log_weight > np.log(self.threshold)
            if on.is_inside[slot] and self.count + _SPARE == on.room:
                return False
            self.slots[self.count] = slot
            self.count += on.is_inside[slot]
        self.first_count = self.count
        return self.count > 0

    def run(self) -> None:
        chain, can_move, grows = self.chain, self.steps.prepare(), self.chain.below(2) == 0
        for _ in range(self.repeats):
            kind, left, success = BIRTH, chain.uniform(), 0.0
            while kind < KINDS - 1 and left >= self.mixing[kind]:
                kind, left = kind + 1, left - self.mixing[kind]
            copy(self.columns, self.trial_densities, self.count)
            copy(self.columns, self.trial_masses, self.count)
            if kind == STIR:
                success = self.stir() if self.count > self.masses.groups.first else 0.0
            elif self.count == self.mix.heads:
                continue
            elif kind == SHIFT:
                success = can_move and self.shift()
            elif kind >= TILT:
                success = self.trade(kind == POUR, can_move)
            else:  # the run keeps growing, or shrinking, until a jump fails
                success = self.split_or_join(grows, kind == SPLIT and can_move)
                grows ^= not success
            self.tried[kind] += 1
            self.passed[kind] += success

    def allocate(self, may_empty: bool) -> bool:
        self.target_of.draw(self.columns, self.count, self.drawn)
        for k in range(self.count):
            self.sizes[k] = 0
        for unit in range(self.mix.units):
            self.sizes[max(self.drawn[unit], 0)] += self.drawn[unit] >= 0
        empty = 0
        for k in range(self.mix.heads, self.count):
            empty += self.sizes[k] == 0
        return may_empty or empty == 0

    def adopt(self) -> None:
        """The old slots take the components in turn, so explicit sticks keep their places."""
        mix, on = self.mix, self.target_of
        for k in range(self.count):
            own = on.slots[self.columns[k]]
            if k < self.first_count:
                on.copy_component(own, self.slots[k])
            else:
                self.slots[k] = own
                mix.occupy(own)
            mix.count[self.slots[k]] = self.sizes[k]
        for k in range(self.count, self.first_count):
            mix.vacate(self.slots[k])
        for unit in range(0 if mix.merged else mix.units):
            mix.z[unit] = self.slots[self.drawn[unit]] if self.drawn[unit] >= 0 else mix.z[unit]
        if self.masses.has_urn:
            self.masses.urn.recount(self.count - self.first_count)
        if mix.merged:
            self.allocation.step()

    def jump(self, may_empty: bool) -> bool:
        on, nodes = self.target_of, self.masses.groups.nodes
        on.begin(self.slots, self.count)
        for k in range(on.room):
            self.columns[k] = k
        on.weigh(self.columns, self.columns, self.count, self.present)
        at_start = sum_of(self.present, nodes)
        if not at_start > -INF:
            return False
        self.run()
        if self.is_checked:  # single precision is then a surrogate, as in `targets.surrogate`
            for k in range(self.count):
                self.trial_masses[k] = on.slots[self.columns[k]]
            gain = on.weigh_precisely(self.trial_masses, self.count) - on.weigh_precisely(self.slots, self.first_count)
            if not self.chain.accepted(gain - (sum_of(self.present, nodes) - at_start)):
                return False
        return self.mix.merged != 0 or self.allocate(may_empty)

    def step(self) -> float:
        mix, masses = self.mix, self.masses
        if self.chain.adapting:  # afterwards it stays, as it must not depend on what the jumps change
            tables = sum_of(masses.franchise.all_customers, masses.groups.roots)
            self.threshold *= (0.7 / (1 + tables) / self.threshold) ** 0.1
        may_empty = masses.reveal(np.log(self.threshold)) if masses.has_urn else True
        stands = mix.reserve(self.target_of.room) and self.find_large() and self.jump(may_empty)
        if stands:
            self.adopt()
        masses.tidy()
        return 1.0 * stands
