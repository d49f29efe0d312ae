"""The steps of `moves.group_jumps`. Each changes one component or two; `moves.group_shares` weighs it in the groups.

- A *split* gives a share of one component's weight w to a new one, and a *join* undoes it. The share is log-uniform
  from the threshold to a half. Each group draws its own from its prior, or by `moves.fitted_shares` where many groups
  would use the new component. The Jacobian is w. The new locations lie near the old ones, and a join picks its pair by
  `moves.close_pairs`.
- A *birth* is a split whose new locations are a prior draw. The join that undoes it picks any pair.
- A *tilt* and a *pour* take a normal step in the log odds of two close components' weights. In a tilt every group takes
  that step too. In a pour the weight that moves is divided off the one and joined to the other. The gap between their
  locations is stretched so as to keep their mean and second moment, which has the Jacobian stretch^dimensions.
- A *stretch* takes a normal step in the log of that gap alone.
- A *stir* proposes two components' shares in each innermost group. Each group accepts or refuses on its own.
- A *shift* is a symmetric step of one component's locations.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.matrices import copy, sum_of
from ddplang.native.special import INF, exp, logistic
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.moves.close_pairs import ClosePairs
from ddplang.sampler.moves.fitted_shares import FittedShares
from ddplang.sampler.moves.group_shares import GroupShares
from ddplang.sampler.state import Chain, Mixture, swap
from ddplang.sampler.targets.location_steps import MOST_MOVABLE, LocationSteps
from ddplang.sampler.targets.summed_groups import SummedGroups

BIRTH, SPLIT, TILT, POUR, STRETCH, STIR, SHIFT, KINDS = range(8)
SPARE = 2  # columns, for what a step proposes
_WIDESPREAD = 30.0
_FAR = 20.0  # a split's log ratio, beyond which its parts lie too far apart for fitted shares to help their join


class GroupSteps(Struct):
    chain: Chain
    mix: Mixture
    masses: Hierarchical
    groups: Groups
    on: SummedGroups
    shares: GroupShares
    fitted: FittedShares
    widespread: float  # in thresholds, the least weight of a part whose shares are fitted
    steps: LocationSteps
    pairs: ClosePairs
    can_move: bool  # the locations
    threshold: float
    first_count: int  # of the components that take part, with the head's
    count: int
    columns: Ints  # of each component, and then the spare ones
    trial_columns: Ints  # in a proposal
    trial_densities: Ints  # the same, but for a component that keeps its locations
    present: Floats  # by node, its log likelihood
    proposed: Floats
    log_ratios: Floats

    def __init__(self, masses: Hierarchical, steps: LocationSteps) -> None:
        mix, groups, on = masses.mix, masses.groups, SummedGroups(masses)
        super().__init__(chain=mix.chain, mix=mix, masses=masses, groups=groups, on=on, steps=steps)
        self.shares = GroupShares(
            chain=mix.chain, groups=groups, first_leaf=on.first_leaf, poured=np.zeros(groups.nodes)
        )
        self.pairs, self.fitted, self.widespread = ClosePairs(steps, on.slots), FittedShares(on), _WIDESPREAD
        self.columns, self.trial_columns, self.trial_densities = np.zeros((3, on.room), int)
        self.present, self.proposed, self.log_ratios = np.zeros((3, groups.nodes))

    def begin(self, slots: Ints, count: int, threshold: float) -> float:
        """Returns the log likelihood."""
        self.first_count, self.count, self.threshold, self.can_move = count, count, threshold, self.steps.prepare()
        self.pairs.size = self.steps.size * self.can_move
        self.on.begin(slots, count)
        for k in range(self.on.room):
            self.columns[k] = k
        self.on.weigh(self.columns, self.columns, count, self.present)
        return self.log_likelihood()

    def log_likelihood(self) -> float:
        return sum_of(self.present, self.groups.nodes)

    def slot(self, k: int) -> int:
        return self.on.slots[self.columns[k]]

    def weight(self, k: int) -> float:
        return exp(self.masses.log_top_weight(self.slot(k)))

    def spare(self, k: int, which: int) -> int:
        """A spare column becomes a copy of component k, and stands for it in the trial state. Returns its slot."""
        self.on.copy_component(self.slot(k), self.slot(self.count + which))
        self.trial_densities[k] = self.trial_columns[k] = self.columns[self.count + which]
        return self.slot(self.count + which)

    def log_prior_ratio(self, k: int, slot: int) -> float:
        return self.mix.log_prior_of(slot) - self.mix.log_prior_of(self.slot(k))

    def any_two(self, first: int) -> tuple[int, int]:
        """Of the components that follow `first` others. They are the same if there is only one."""
        count = self.count - first
        a = self.chain.below(count)
        return first + a, first + (a + 1 + self.chain.below(count - 1)) % count

    def log_growth(self, count: int, whole: float, share: float, a: int, b: int) -> float:
        """The log ratio of the weights' density for a split of one of `count` weights. The others are not a or b."""
        before, after, log_others, more = stack(2), stack(2), 0.0, self.mix.heads + count - self.first_count
        self.masses.urn.weight_law(more, np.log(self.threshold), before)
        self.masses.urn.weight_law(more + 1, np.log(self.threshold), after)
        for k in range(self.mix.heads, self.count if after[1] != before[1] else 0):
            log_others += np.log(self.weight(k)) if k != a and k != b else 0.0
        log_parts = np.log(whole * share * whole * (1 - share))
        return before[0] + after[1] * log_parts - before[1] * np.log(whole) + (after[1] - before[1]) * log_others

    def split_or_join(self, splits: bool, is_near: bool) -> bool:
        mix, logs, last = self.mix, self.groups.logs, self.count - 1
        a, b = self.pairs.pick(self.columns, self.count) if is_near and not splits else self.any_two(mix.heads)
        a, b = (a, self.count) if splits else (a, b) if self.weight(a) > self.weight(b) else (b, a)
        whole = self.weight(a) + (0.0 if splits else self.weight(b))
        span, fewer = np.log(0.5 * whole / self.threshold), self.count - mix.heads - (not splits)
        if a == b or span <= 0 or self.count + splits + SPARE > self.on.room:
            return False
        share = 0.5 * np.exp(-span * self.chain.uniform()) if splits else self.weight(b) / whole
        part, kept = self.spare(a if splits else b, 0), self.spare(a, 1)
        self.trial_densities[b] = self.trial_columns[b] = self.columns[self.count]
        log_split, log_ratio = self.log_growth(fewer, whole, share, a, b) + np.log(whole * share * span * fewer), 0.0
        if is_near:
            log_split += self.steps.split_or_join(kept, part, mix.total * whole, share, splits)
            log_split += self.pairs.log_chance(
                self.trial_columns if splits else self.columns, mix.heads + fewer + 1, a, b
            )
            log_ratio = self.log_prior_ratio(a, kept)
        else:
            log_split, self.trial_densities[a] = log_split + np.log(2 / (fewer * (fewer + 1))), self.columns[a]
        if splits and not is_near:
            mix.draw_slot(part, 0, self.chain.next_key())
        log_ratio += log_split if splits else -log_split
        if not log_ratio > -INF:
            return False
        mix.log_weight[kept], mix.log_weight[part] = np.log(whole - splits * share * whole), np.log(share * whole)
        if splits:
            self.shares.divide(logs[kept], logs[part], np.log(share / (1 - share)))
        else:
            self.shares.join(logs[kept], logs[part])
            self.trial_densities[b], self.trial_columns[b] = self.trial_densities[last], self.trial_columns[last]
        self.fill_trial(self.count + 2 * splits - 1)
        if is_near and share * whole > self.widespread * self.threshold and log_split < _FAR:
            apart = self.trial_columns if splits else self.columns
            log_shares = self.fitted.log_ratio(apart, self.count + splits, apart[a], apart[b], splits)
            log_ratio += log_shares if splits else -log_shares
        return self.judge(self.count + 2 * splits - 1, log_ratio)

    def reweigh(self, kind: int, a: int, b: int, old: float, new: float) -> float:
        """In the trial state, b's share of the two weights changes. Returns the log ratio of the masses' priors."""
        on, law, first, second = self.on, stack(2), self.slot(self.count), self.slot(self.count + 1)
        logs, whole, step = self.groups.logs, self.weight(a) + self.weight(b), np.log(new / (1 - new) * (1 - old) / old)
        self.mix.log_weight[first], self.mix.log_weight[second] = np.log((1 - new) * whole), np.log(new * whole)
        self.masses.urn.weight_law(self.count - self.first_count, np.log(self.threshold), law)
        log_ratio = (1 + law[1]) * np.log(new * (1 - new) / (old * (1 - old)))  # with the Jacobian of the log odds
        if kind == TILT:
            old_a, old_b = on.logs(self.columns[a]), on.logs(self.columns[b])
            return log_ratio + self.shares.tilt(logs[first], logs[second], old_a, old_b, step)
        if step > 0:
            self.shares.pour(logs[first], logs[second], np.log((new - old) / (1 - new)))
        else:
            self.shares.pour(logs[second], logs[first], np.log((old - new) / new))
        return log_ratio

    def trade(self, kind: int) -> bool:
        """A tilt, a pour or a stretch."""
        gap, (a, b) = stack(MOST_MOVABLE), self.pairs.pick(self.columns, self.count)
        whole, step = self.weight(a) + self.weight(b), 1.5 * np.exp(-3.5 * self.chain.uniform()) * self.chain.normal()
        old = self.weight(b) / whole
        new = old if kind == STRETCH else logistic(np.log(self.weight(b) / self.weight(a)) + step)
        if a == b or min(new, 1 - new) * whole <= self.threshold:
            return False
        first, second = self.spare(a, 0), self.spare(b, 1)
        stretch = np.exp(step) if kind == STRETCH else np.sqrt(old * (1 - old) / (new * (1 - new)))
        log_ratio = 0.0 if kind == STRETCH else self.reweigh(kind, a, b, old, new)
        if self.can_move:
            self.steps.gap(first, second, gap)
            self.steps.displace(first, gap, old - new * stretch)
            self.steps.displace(second, gap, (1 - new) * stretch - (1 - old))
        for j in range(self.pairs.size):
            log_ratio += np.log(stretch) if gap[j] else 0.0
        log_ratio += self.pairs.log_chance(self.trial_columns, self.count, a, b)
        log_ratio -= self.pairs.log_chance(self.columns, self.count, a, b)
        return self.decide(self.count, log_ratio + self.log_prior_ratio(a, first) + self.log_prior_ratio(b, second))

    def shift(self) -> bool:
        k, step = self.mix.heads + self.chain.below(self.count - self.mix.heads), stack(MOST_MOVABLE)
        scale = np.exp(2 * self.chain.uniform()) * 2 / np.sqrt(self.steps.size * (1 + self.mix.total * self.weight(k)))
        slot = self.spare(k, 0)
        self.steps.draw(slot, scale, step)
        self.steps.displace(slot, step, 1.0)
        return self.decide(self.count, self.log_prior_ratio(k, slot))

    def stir(self) -> float:
        """Returns the share of the groups that moved."""
        on, groups, moved, is_close = (
            self.on,
            self.groups,
            0,
            self.chain.below(3) > 0 and self.count > self.mix.heads + 1,
        )
        a, b = self.pairs.pick(self.columns, self.count) if is_close else self.any_two(groups.first)
        if a == b:
            return 0.0
        first, second = groups.logs[self.spare(a, 0)], groups.logs[self.spare(b, 1)]
        scale = 0.0 if self.chain.below(3) else 3 * np.exp(-2 * self.chain.uniform())
        self.shares.stir(first, second, scale, self.log_ratios)
        on.fill_masses(self.trial_columns[a])
        on.fill_masses(self.trial_columns[b])
        on.weigh(self.columns, self.trial_columns, self.count, self.proposed)
        for node in range(on.first_leaf, groups.nodes):
            if self.chain.accepted(self.log_ratios[node] + self.proposed[node] - self.present[node]):
                on.logs(self.columns[a])[node], on.logs(self.columns[b])[node] = first[node], second[node]
                self.present[node], moved = self.proposed[node], moved + 1
        on.fill_masses(self.columns[a])
        on.fill_masses(self.columns[b])
        return moved / (groups.nodes - on.first_leaf)

    def fill_trial(self, count: int) -> None:
        """A trial state has so many components, and the changed ones have the spare columns."""
        for k in range(count):
            column = self.trial_columns[k]
            if column == self.columns[self.count] or column == self.columns[self.count + 1]:
                self.on.fill_masses(column)
                if self.trial_densities[k] == column:
                    self.on.fill_density(column)

    def decide(self, count: int, log_ratio: float) -> bool:
        if not log_ratio > -INF:
            return False
        self.fill_trial(count)
        return self.judge(count, log_ratio)

    def judge(self, count: int, log_ratio: float) -> bool:
        on, nodes = self.on, self.groups.nodes
        on.weigh(self.trial_densities, self.trial_columns, count, self.proposed)
        if not self.chain.accepted(log_ratio + sum_of(self.proposed, nodes) - self.log_likelihood()):
            return False
        for k in range(count):
            column, place = self.trial_columns[k], k
            if self.trial_densities[k] != column:
                copy(on.density(self.trial_densities[k]), on.density(column), on.stride)
            while self.columns[place] != column:
                place += 1
            swap(self.columns, k, place)
        copy(self.proposed, self.present, nodes)
        self.count = count
        return True

    def take(self, kind: int, grows: bool) -> float:
        """One step. Returns how well it went."""
        copy(self.columns, self.trial_densities, self.count)
        copy(self.columns, self.trial_columns, self.count)
        if kind == STIR:
            return self.stir() if self.count > self.groups.first else 0.0
        if self.count == self.mix.heads or not (self.can_move or kind <= POUR):
            return 0.0
        if kind <= SPLIT:
            return 1.0 * self.split_or_join(grows, kind == SPLIT and self.can_move != 0)
        return 1.0 * (self.shift() if kind == SHIFT else self.trade(kind))
