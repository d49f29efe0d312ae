"""Dahl and Newcomb's (2022) sequentially allocated split-merge move.

Target: that of `targets.cluster_pair`.

Proposal: with even chances, one of the k clusters is picked to be split, or an ordered pair of them to be merged. Two
of their n units are anchors: any two for a split, and one of each cluster for a merge. Each anchor starts a side. The
other units follow in a random order, and each joins a side of m units with weight m exp(g), where g is its gain in
`targets.predictive`. But in a share `_BLIND` of the splits the weight is just m, as in Wang and Russell (2015): two
halves of one true cluster are a division that the gains would never make, and so could never be merged. Over both ways,
a division has the chance q; for a merge, the present division is only scored.
Locations that are not conjugate are held meanwhile at values that were fitted to all n units from a prior draw, which
is the same for a split and for the merge that undoes it. Scans of the usual updates then propose each side's locations.

Acceptance: a split into sides of n_1 and n_2 units has the ratio

    opening x refitting x n (n - 1) / ((k + 1) n_1 n_2 q),

and a merge its inverse. `refitting` is the ratio of the clusters' factors, each over the density of its proposed
locations. Where all of those are conjugate, it is exactly the ratio of the marginal likelihoods.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.matrices import copy, fill
from ddplang.native.special import logaddexp, logistic, softplus
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import WIDE, Phase
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.cluster_pair import LEFT, RIGHT, PairMove
from ddplang.sampler.targets.predictive import Predictive, has_drawn_statistics
from ddplang.sampler.updates.update import SAMPLE

_LAUNCH_SCANS = 2
_BLIND = 0.05
_SPARE = 2  # the trial slot that is neither side's
_SEARCH_RATE, _USUAL_RATE = 1.0, 0.2


class SequentialSplit(PairMove):
    predictive: Predictive
    launches: int  # scans before the one that proposes
    totals: list[Floats]  # T, by side
    turns: Ints  # the members in their order, with the anchors first
    lefts: Floats  # for each member, whether it is on the left

    title: ClassVar[str] = "split-merge by sequential allocation"
    target: ClassVar[str] = "the clusters of {}"
    reason: ClassVar[str] = "among many locations, restricted Gibbs scans could seldom undo a merge"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        assert (collapsible := engine.plan.mixtures[index].collapsible)
        self.predictive = Predictive(engine, index, collapsible.updates)
        self.launches = _LAUNCH_SCANS * bool(
            collapsible.others or has_drawn_statistics(engine.design, collapsible.updates)
        )
        self.totals, units = list(np.zeros((2, self.predictive.size))), self.mix.units
        self.turns, self.lefts = np.zeros(units, int), np.zeros(units)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.collapsible is not None

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return Predictive.declines(setting)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return (
            _SEARCH_RATE if phase is Phase.SEARCH else _USUAL_RATE * (self.usefulness if phase is Phase.SETTLED else 1)
        )

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """With nothing conjugate this move can only merge. Reversible jumps draw their components from the prior."""
        spared: dict[type[Move], float] = {SplitMerge: 0.01} if self.predictive.count else {}
        return spared | ({Jumps: 0.05} if self.mix.width > WIDE else {})

    def cluster(self, number: int) -> int:
        """The slot of an occupied component of the tail, counting from 0; or past the last, minus their number."""
        mix, seen = self.mix, 0
        for position in range(mix.heads, mix.used):
            if mix.count[mix.order[position]]:
                if seen == number:
                    return mix.order[position]
                seen += 1
        return -seen

    def shuffle(self, splits: bool) -> None:
        """For a merge, the first anchor is on the right, which keeps its slot as the left does in a split."""
        pair, turns = self.pair, self.turns
        for i in range(pair.size):
            turns[i] = i
            swap(turns, i, self.chain.below(i + 1))
        if splits:
            return
        for anchor in range(2):
            i = anchor
            while pair.shares[RIGHT if anchor == 0 else LEFT][turns[i]] == 0:
                i += 1
            swap(turns, anchor, i)
        for i in range(3, pair.size):  # where the anchors were found says something of the rest
            swap(turns, i, 2 + self.chain.below(i - 1))

    def launch(self) -> int:
        """A slot whose locations suit all the units of the pair."""
        mix, pair = self.mix, self.pair
        mix.draw_slot(pair.trial(_SPARE), 0, self.chain.next_key())
        mix.gather(pair.members, pair.size, mix.by_slot)
        for _ in range(max(self.launches, 1)):
            pair.fit(_SPARE, mix.by_slot, 0, pair.size, SAMPLE, pair.homes[LEFT])
        return pair.trial(_SPARE)

    def allocate(self, splits: bool) -> float:
        """Sets `lefts` for the first anchor's side, and returns log(n (n - 1) / (n_1 n_2 q))."""
        pair, predictive, slot, log_q = self.pair, self.predictive, self.launch(), 0.0
        predictive.start(slot, self.totals[0])
        copy(self.totals[0], self.totals[1], predictive.size)
        firsts, log_blind_q, is_blind = 0.0, 0.0, self.chain.uniform() < _BLIND
        for turn in range(pair.size):
            member, is_first = self.turns[turn], turn == 0
            predictive.read(slot, pair.members[member])
            if turn >= 2:
                gap = predictive.log_gain(self.totals[0]) - predictive.log_gain(self.totals[1])
                blind_odds = np.log(firsts / (turn - firsts))
                log_odds = blind_odds + (gap if gap == gap else 0.0)
                chance = logistic(blind_odds if is_blind else log_odds)
                is_first = self.chain.uniform() < chance if splits else pair.shares[RIGHT][member] > 0
                log_q -= softplus(-log_odds if is_first else log_odds)
                log_blind_q -= softplus(-blind_odds if is_first else blind_odds)
            predictive.add_to(self.totals[0 if is_first else 1], 1.0)
            self.lefts[member], firsts = 1.0 * is_first, firsts + is_first
        log_q = logaddexp(np.log(1 - _BLIND) + log_q, np.log(_BLIND) + log_blind_q)
        return np.log(pair.size * (pair.size - 1.0) / (firsts * (pair.size - firsts))) - log_q

    def step(self) -> float:
        mix, pair, chain = self.mix, self.pair, self.chain
        clusters, splits = -self.cluster(-1), chain.below(2) == 0
        if clusters < (1 if splits else 2) or not mix.reserve(1):
            return 0.0
        first = chain.below(clusters)
        left = self.cluster(first)
        right = self.masses.vacancy() if splits else self.cluster((first + 1 + chain.below(clusters - 1)) % clusters)
        if not pair.pool(left, right) or pair.size < 2:
            return 0.0
        self.shuffle(splits)
        log_ratio = self.allocate(splits) + self.masses.log_opening(right if splits else left)
        log_ratio -= np.log(clusters + 1.0 if splits else clusters)
        fill(self.lefts, 0 if splits else pair.size, 0.0)
        refitting = pair.log_ratio_of_refitting(self.lefts, self.launches)
        if not chain.accepted(refitting + (log_ratio if splits else -log_ratio)):
            return 0.0
        pair.adopt()
        return 1.0
