"""Splits a cluster of the outermost mixture of a nest, or merges two.

Two halves of the centres may differ too little for any one centre to earn a component of its own. No run of single
moves then leads between one cluster and two.

Target: that of `own_component`.
Proposal: two units are picked as anchors, and `targets.histograms` divides the units of their cluster, or scores the
division of their two. The side A with more rows has the pooled cluster's slot. In a split, a component is annealed
forwards from the prior to the rows of the other side B, with the weight W_B. The pooled component is annealed backwards
from the rows of both to those of A, with the weight W_(B|A). A merge takes each path the other way.
Acceptance: with the chance q of the division, a split has the ratio

    R = opening x m(A) x m(B) x W_B / (m(A and B) x q x W_(B|A)),

where m is the masses' `log_membership`. Paths are costly, so acceptance is delayed (Christen and Fox 2005). Let r be R
with the histograms' likelihoods in place of the weights. A split goes ahead with the chance s = min(1, a r), and a
merge with t = min(1, b / r). The split then has the ratio R t / s, and the merge its inverse.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.special import INF
from ddplang.native.structs import Ints
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.annealed import AnnealedMove
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.annealing import path_cost
from ddplang.sampler.targets.histograms import Histograms

# The logs of a and b. A component has more to fit than a histogram has, so r overrates a split.
_SPLIT_SLACK, _MERGE_SLACK = 2.0, 15.0
_MOST_RATE, _FIRST_TRIES = 0.25, 4.0


class OuterSplit(AnnealedMove):
    histograms: Histograms
    pooled: Ints  # the units, with the anchors first
    present: Ints  # the side that each of those is on
    by_side: Ints  # the same units, with those of A first
    tries: float  # in warm-up
    cost: float  # of those

    title: ClassVar[str] = "split-merge, with the components annealed to their rows"
    target: ClassVar[str] = "the clusters of {}"
    reason: ClassVar[str] = "several units can earn a component that none of them would alone"
    kept: ClassVar[str] = AnnealedMove.kept + " tries cost"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.histograms = Histograms(engine, index)
        self.pooled, self.present, self.by_side = np.zeros((3, self.mix.units), np.int64)
        self.assign(tries=_FIRST_TRIES, cost=path_cost(0, self.mix.rows) * 2)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return min(self.affordable(phase, self.cost / self.tries), _MOST_RATE, most)

    def is_in_tail(self, unit: int) -> bool:
        """And not in the null component."""
        return self.mix.heads <= self.mix.position_of(self.mix.z[unit]) < self.mix.used - self.mix.has_null

    def pool(self, first: int, second: int) -> int:
        """Returns the number of units."""
        z, count = self.mix.z, 2
        self.pooled[0], self.pooled[1] = first, second
        for unit in range(self.mix.units):
            if (z[unit] == z[first] or z[unit] == z[second]) and unit != first and unit != second:
                self.pooled[count], self.present[count], count = unit, z[unit] == z[second], count + 1
        return count

    def sort(self, count: int) -> int:
        """Lists the units by side. Returns the number on A."""
        sides, starts, excess, place = self.histograms.sides, self.mix.data.starts, 0, 0
        for k in range(count):
            excess += (2 * sides[k] - 1) * (starts[self.pooled[k] + 1] - starts[self.pooled[k]])
        for k in range(2 * count):
            if (sides[k % count] == (excess > 0)) == (k < count):
                self.by_side[place], place = self.pooled[k % count], place + 1
        return int(self.histograms.sizes[int(excess > 0)])

    def log_prior(self, kept: int, own: int, staying: int, count: int) -> float:
        masses, data = self.masses, self.mix.data
        total = masses.log_opening(own)
        if not self.is_ordered:
            total += masses.log_membership(own, data, 0, count - staying) - masses.log_membership(kept, data, 0, count)
            return total + masses.log_membership(kept, data, 0, staying)
        for k in range(staying, count):
            unit = self.by_side[k]
            total += masses.log_membership(own, data, unit, unit + 1) - masses.log_membership(
                kept, data, unit, unit + 1
            )
        return total

    def log_weights(self, kept: int, own: int, staying: int, count: int, splits: bool) -> float:
        """Of W_B / W_(B|A). The paths end in the second and third free slots."""
        annealing, order, used = self.annealing, self.mix.order, self.mix.used
        larger, smaller, spare = order[used + 1], order[used + 2], order[used + 3]
        self.rows.index_all()
        annealing.copy_component(kept, larger)
        if not splits:
            annealing.copy_component(own, smaller)
        base = annealing.list_rows(self.by_side, 0, staying, 0)
        size = annealing.load(self.by_side, staying, count, base)
        total = -annealing.log_weight(larger, spare, base, not splits)
        annealing.load(self.by_side, staying, count, 0)
        self.cost += self.chain.adapting * (path_cost(base, size) + path_cost(0, size - base))
        return total + annealing.log_weight(smaller, spare, 0, splits)

    def step(self) -> float:
        mix, chain = self.mix, self.chain
        first = chain.below(mix.units)
        second = (first + 1 + chain.below(mix.units - 1)) % mix.units
        self.tries += chain.adapting
        if first == second or not (self.is_in_tail(first) and self.is_in_tail(second) and mix.reserve(4)):
            return 0.0
        splits, count = mix.z[first] == mix.z[second], self.pool(first, second)
        log_ratio = -self.histograms.divide(self.pooled, count, self.present, not splits)
        staying, sign = self.sort(count), 1 if splits else -1
        kept, own = mix.z[self.by_side[0]], self.masses.vacancy() if splits else mix.z[self.by_side[staying]]
        log_ratio += self.log_prior(kept, own, staying, count) if own >= 0 else INF
        rough = log_ratio + self.histograms.log_gain()
        to_split, to_merge = min(rough + _SPLIT_SLACK, 0.0), min(_MERGE_SLACK - rough, 0.0)
        if not (abs(rough) < INF and chain.accepted(to_split if splits else to_merge)):
            return 0.0
        larger, smaller = mix.order[mix.used + 1], mix.order[mix.used + 2]
        log_ratio += self.log_weights(kept, own, staying, count, splits) + to_merge - to_split
        success = chain.accepted(sign * log_ratio)
        if success:
            self.annealing.copy_component(larger, kept)
            if splits:
                self.annealing.copy_component(smaller, own)
                mix.occupy(own)
            for k in range(staying, count):
                mix.z[self.by_side[k]] = own if splits else kept
            mix.recount()
            self.masses.tidy()
        self.rows.forget(larger)
        self.rows.forget(smaller)
        return success
