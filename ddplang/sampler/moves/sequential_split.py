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

Most proposals fail, so there a guess at it is tested first, and the rest of the ratio afterwards (Christen and Fox
2005). The guess is the product of the units' gains on their sides over those in one cluster, with the factors that a
Dirichlet process gives to the sizes. Under other masses than an urn, only its part beyond `_DOUBT` is tested first.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.lanes import LANES
from ddplang.native.matrices import fill
from ddplang.native.special import INF, exp, log, log_beta, logaddexp
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import WIDE, Phase
from ddplang.sampler.masses.exchangeable import Exchangeable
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
_DOUBT, _WIDEST = 8.0, 300.0  # both are logs; the second bounds the odds of a side
_WHOLE = 2  # the lane that has both sides' units
_SPARE = 2  # the trial slot that is neither side's
_SIZEABLE = 5  # units; a smaller cluster comes and goes by single moves too, so it counts as less of a success
_ENOUGH = 0.12  # successes in a sweep; beyond that, something else limits the mixing
_CHEAP = 500  # units that splits may weigh in a sweep, however often they succeed
_SEARCH_RATE, _USUAL_RATE = 1.0, 0.2


class SequentialSplit(PairMove):
    predictive: Predictive
    launches: int  # scans before the one that proposes
    is_quick: bool
    doubt: float  # how far the log of the guess may be out
    turns: Ints  # the members in their order, with the anchors first
    lefts: Floats  # for each member, whether it is on the left

    title: ClassVar[str] = "split-merge by sequential allocation"
    target: ClassVar[str] = "the clusters of {}"
    reason: ClassVar[str] = "among many locations, restricted Gibbs scans could seldom undo a merge"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        assert (collapsible := engine.plan.mixtures[index].collapsible)
        self.predictive = engine.part(Predictive, index)
        self.launches = _LAUNCH_SCANS * bool(
            collapsible.others or has_drawn_statistics(engine.design, collapsible.updates)
        )
        self.doubt = np.inf if self.launches else 0.0 if isinstance(self.masses, Exchangeable) else _DOUBT
        self.is_quick = self.predictive.is_quick and self.doubt == 0
        self.turns, self.lefts = np.zeros(self.mix.units, int), np.zeros(self.mix.units)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.mixture.collapsible is not None

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return Predictive.declines(setting)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """Where it is quick, an attempt for each cluster costs about as much as a scan."""
        if phase is Phase.SEARCH:
            return _SEARCH_RATE * (2 if self.is_quick else 1)
        if self.is_quick and phase is Phase.MEASURE:
            return 0.5 * self.clusters
        if self.is_quick:
            enough = max(_ENOUGH / (self.share + 1e-9), _CHEAP / self.mix.units * self.clusters)
            return min(self.clusters * float(np.clip(self.share / 0.005, 0.01, 1.5)), enough)
        return _USUAL_RATE * (self.usefulness if phase is Phase.SETTLED else 1)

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
        """A slot whose locations suit all the units of the pair. If all are conjugate, they are only an origin."""
        mix, pair = self.mix, self.pair
        if self.launches == 0:
            return pair.homes[LEFT]
        mix.draw_slot(pair.trial(_SPARE), 0, self.chain.next_key())
        mix.gather(pair.members, pair.size, mix.by_slot)
        for _ in range(self.launches):
            pair.fit(_SPARE, mix.by_slot, 0, pair.size, SAMPLE, pair.homes[LEFT])
        return pair.trial(_SPARE)

    def allocate(self, splits: bool) -> tuple[float, float]:
        """Sets `lefts` for the first anchor's side. Returns log(n (n - 1) / (n_1 n_2 q)), and the log of the guess."""
        pair, predictive, slot, log_q, log_guess = self.pair, self.predictive, self.launch(), 0.0, 0.0
        firsts, is_blind, lanes = 0.0, self.chain.uniform() < _BLIND, 2 if self.launches else 3
        predictive.begin(slot)
        for lane in range(lanes):
            predictive.empty(lane)
        for turn in range(pair.size):
            member, is_first = self.turns[turn], turn == 0
            predictive.read(slot, pair.members[member])
            predictive.weigh(0, lanes, -1)
            first_gain, second_gain = predictive.log_gain(0), predictive.log_gain(1)
            if turn >= 2:
                gap = first_gain - second_gain
                odds = firsts / (turn - firsts) * exp(min(max(gap, -_WIDEST), _WIDEST) if gap == gap else 0.0)
                chance = firsts / turn if is_blind else odds / (1 + odds)
                is_first = self.chain.uniform() < chance if splits else pair.shares[RIGHT][member] > 0
                log_q += log((odds if is_first else 1.0) / (1 + odds))
            predictive.add(0 if is_first else 1, 1.0)
            if lanes > _WHOLE:
                log_guess += (first_gain if is_first else second_gain) - predictive.log_gain(_WHOLE)
                predictive.add(_WHOLE, 1.0)
            self.lefts[member], firsts = 1.0 * is_first, firsts + is_first
        log_blind_q = log_beta(firsts, pair.size - firsts)
        log_q = logaddexp(np.log(1 - _BLIND) + log_q, np.log(_BLIND) + log_blind_q)
        return np.log(pair.size * (pair.size - 1.0) / (firsts * (pair.size - firsts))) - log_q, log_guess + log_blind_q

    def step(self) -> float:
        mix, pair, chain = self.mix, self.pair, self.chain
        clusters, splits = -self.cluster(-1), chain.below(2) == 0
        if clusters < (1 if splits else 2) or not mix.reserve(LANES):
            return 0.0
        first = chain.below(clusters)
        left = self.cluster(first)
        right = self.masses.vacancy() if splits else self.cluster((first + 1 + chain.below(clusters - 1)) % clusters)
        if not pair.pool(left, right) or pair.size < 2:
            return 0.0
        self.shuffle(splits)
        (log_ratio, log_guess), sign = self.allocate(splits), 1.0 if splits else -1.0
        log_ratio += self.masses.log_opening(right if splits else left) - np.log(clusters + 1.0 if splits else clusters)
        guessed = sign * (log_ratio + log_guess)
        early = guessed - min(max(guessed, -self.doubt), self.doubt) if abs(guessed) < INF else 0.0
        if not chain.accepted(early):
            return 0.0
        fill(self.lefts, 0 if splits else pair.size, 0.0)
        if not chain.accepted(pair.log_ratio_of_refitting(self.lefts, self.launches) + sign * log_ratio - early):
            return 0.0
        smaller = min(mix.count[left], mix.count[right])
        pair.adopt()
        smaller = min(mix.count[left], mix.count[right]) if splits else smaller
        return min(smaller / _SIZEABLE, 1.0) ** 2 if self.is_quick else 1.0
