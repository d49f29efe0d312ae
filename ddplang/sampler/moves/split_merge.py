"""Jain and Neal's (2007) split-merge move, for any kernel and prior.

Target: that of `targets.cluster_pair`.

Proposal: two units are picked as anchors. If they share a cluster it is to be split, and otherwise their clusters are
to be merged. From prior draws, a few restricted Gibbs scans give one launch state that keeps the anchors apart, and
another that has all the units together. One more scan from each is the proposal, with the density q_split or q_whole.
Of the two, the one that leads to the present state is only scored.

Acceptance: a split has the ratio

    opening x factor(left) x factor(right) x q_whole / (factor(whole) x q_split),

and a merge its inverse. The first anchor keeps its slot.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack, stack_singles
from ddplang.native.matrices import fill, sum_of
from ddplang.native.special import logistic, scaled, softplus
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.allocation import successes
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import COMPANIONS, UnitTable
from ddplang.sampler.targets.cluster_pair import LEFT, RIGHT, PairMove
from ddplang.sampler.tiles import draw_uniforms
from ddplang.sampler.updates.update import PROPOSE, SAMPLE, SCORE

_LAUNCH_SCANS = 3
_WHOLE = 2


class SplitMerge(PairMove):
    pooled: UnitTable  # the rows of the pair's members

    title: ClassVar[str] = "split-merge"
    target: ClassVar[str] = "the clusters of {}"
    reason: ClassVar[str] = "single reallocations cannot move a whole cluster"
    scans: ClassVar[int] = 10

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.pooled = self.mix.spare_table()

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """Each attempt costs a cluster or two, so many clusters of units afford many."""
        by_clusters, grouped = 0.7 * self.clusters, self.mix.grouped
        if phase is Phase.SEARCH:
            return max(self.affordable(min(3 if grouped else 1, most)), 0.5)
        if phase is Phase.MEASURE:
            return self.affordable(min(by_clusters if grouped else 0.2, most))
        return self.affordable(min(self.usefulness * (by_clusters if grouped else 1), most))

    def anchors(self) -> tuple[int, int]:
        """The entries of two different copies. Among many clusters, two random units are seldom worth merging."""
        mix, chain = self.mix, self.chain
        first = chain.below(mix.total)
        second = (first + 1 + chain.below(mix.total - 1)) % mix.total
        if mix.grouped and chain.below(5):
            companion = mix.companions[first * COMPANIONS + chain.below(COMPANIONS)]
            second = second if companion == first else companion
        return mix.entry_of_copy(first), mix.entry_of_copy(second)

    def divide(self, first: int, second: int, prior_odds: float, is_scored: bool) -> float:
        """Draws a side for each copy but the anchors, or takes its present one. Returns the log probability."""
        mix, pair, total = self.mix, self.pair, 0.0
        log_odds, others, free, lefts, uniforms = (
            stack(TILE),
            stack(TILE),
            stack(TILE),
            stack(TILE),
            stack_singles(TILE),
        )
        pair.divide_as_now()
        for start in range(0, pair.size, TILE):
            size = min(TILE, pair.size - start)
            mix.unit_terms(pair.trial(LEFT), self.pooled, start, start + size, log_odds)
            mix.unit_terms(pair.trial(RIGHT), self.pooled, start, start + size, others)
            draw_uniforms(self.chain.next_key(), uniforms, size)
            left, right = pair.shares[LEFT], pair.shares[RIGHT]
            for i in range(size):
                gap = log_odds[i] - others[i] + prior_odds
                log_odds[i] = gap if gap == gap else 0.0
                free[i] = left[start + i] + right[start + i] - (start + i == first) - (start + i == second)
                drawn = free[i] * (uniforms[i] < logistic(log_odds[i]))
                lefts[i] = left[start + i] - (start + i == first) if is_scored else drawn
            for i in range(size if mix.merged and not is_scored else 0):
                lefts[i] = successes(self.chain.next_key(), free[i], logistic(log_odds[i])) if free[i] > 1 else lefts[i]
            for i in range(size):
                total -= scaled(lefts[i], softplus(-log_odds[i])) + scaled(free[i] - lefts[i], softplus(log_odds[i]))
                left[start + i] = lefts[i] + (start + i == first)
                right[start + i] = free[i] - lefts[i] + (start + i == second)
        return total

    def step(self) -> float:
        mix, pair, chain = self.mix, self.pair, self.chain
        if mix.total < 2 or not mix.reserve(1):
            return 0.0
        first, second = self.anchors()
        splits, left = mix.z[first] == mix.z[second], mix.z[first]
        right = self.masses.vacancy() if splits else mix.z[second]
        if not pair.pool(left, right):
            return 0.0
        first, second, units = pair.member_of(first), pair.member_of(second), mix.count[left] + mix.count[right]
        mix.gather(pair.members, pair.size, self.pooled)
        for which in range(3):
            mix.draw_slot(pair.trial(which), 0, chain.next_key())
        fill(pair.shares[LEFT], pair.size, 0.0)
        fill(pair.shares[RIGHT], pair.size, 0.0)
        pair.shares[LEFT][first], pair.shares[RIGHT][second], log_ratio, on_left = 1.0, 1.0, 0.0, units / 2
        for scan in range(-1, _LAUNCH_SCANS + 1):  # the first fits the anchors alone
            is_last = scan == _LAUNCH_SCANS
            if scan >= 0:
                log_ratio = -self.divide(first, second, np.log(on_left / (units - on_left)), is_last and not splits)
                mode = SAMPLE if not is_last else SCORE if splits else PROPOSE
                log_ratio += pair.fit(_WHOLE, self.pooled, 0, pair.size, mode, left)
                on_left = sum_of(pair.shares[LEFT], pair.size)
            pair.arrange()
            for side in range(2):
                mode = SAMPLE if not is_last else PROPOSE if splits else SCORE
                log_ratio -= pair.fit(
                    side, mix.by_slot, pair.bounds[side], pair.bounds[side + 1], mode, pair.homes[side]
                )
        log_ratio += self.masses.log_opening(right) - pair.log_factor(
            left, pair.trial(_WHOLE), self.pooled, 0, pair.size
        )
        for side in range(2):
            log_ratio += pair.log_factor(
                pair.homes[side], pair.trial(side), mix.by_slot, pair.bounds[side], pair.bounds[side + 1]
            )
        for i in range(0 if splits else pair.size):
            pair.shares[LEFT][i], pair.shares[RIGHT][i] = pair.shares[LEFT][i] + pair.shares[RIGHT][i], 0.0
        if not chain.accepted((log_ratio if splits else -log_ratio) + pair.log_redivision()):
            return 0.0
        mix.copy_slot(pair.trial(LEFT if splits else _WHOLE), pair.trial(LEFT))
        pair.adopt()
        return 1.0
