"""Two clusters exchange their rows over a range of a covariate, and both get new locations.

Locations that vary with a covariate can be joined up wrongly, each following one true curve here and the other there.
Single rows cannot undo that, and neither can a split or a merge.

Target: that of `targets.cluster_pair`.

Proposal: the clusters are those of two random units, and the range does not depend on the state. The sizes go from
`old` and `size - old` to `new` and `size - new`. The exchange is pursued with a chance c(gain), where the gain is what
a Dirichlet process would see in those sizes; among rows that are joined up wrongly, the smaller cluster has the larger
share. Each cluster's locations are then proposed by the last of three scans that start from its present ones.

Acceptance: the ratio of the factors and of the densities of those scans, times

    new (size - new) c(-gain) / (old (size - old) c(gain)).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.jit import helper
from ddplang.native.special import INF, lgamma, logistic
from ddplang.native.structs import Floats, Ints
from ddplang.plan.explain import Step
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.cluster_pair import LEFT, RIGHT, PairMove

_LAUNCH_SCANS = 2
_LEAST_INTEREST = 0.03


@helper
def _log_interest(gain: float) -> float:
    return np.log(_LEAST_INTEREST + (1 - _LEAST_INTEREST) * logistic(gain - 3))


class Exchange(PairMove):
    columns: Ints  # of the table
    column_count: int
    proposed: Floats
    refits: float  # the attempts that were pursued

    title: ClassVar[str] = "exchange of rows"
    scans: ClassVar[int] = 12
    kept: ClassVar[str] = Move.kept + " refits"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        read = (set(node.sources("column")) for node in engine.design.spread(engine.module.inputs.columns["rows"]))
        self.columns = np.flatnonzero([bool(each) and each <= engine.plan.mixtures[index].covariates for each in read])
        self.column_count, self.proposed = len(self.columns), np.zeros(len(self.mix.z))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.covariates)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return "a unit's rows must stay together" if setting.mixture.mixture.per else None

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        along = " or ".join(sorted(column.name for column in setting.mixture.covariates))
        why = "two clusters' locations can be joined up wrongly"
        yield Step(f"pairs of clusters of {setting.name}", f"exchange of their rows at some values of {along}", why)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        pursued, self.refits = max((self.refits + 1) / (self.attempts + 30), _LEAST_INTEREST), 0
        return min(self.affordable(0.02 if phase is Phase.SETTLED else 0.12) / pursued, most) * bool(self.column_count)

    def draw_range(self, values: Floats) -> tuple[float, float]:
        """From one unit's value to the nearest above it among some others, which favours short ranges."""
        low, high, others = values[self.chain.below(self.mix.units)], INF, 1 << self.chain.below(7) >> 1
        for _ in range(others):
            value = values[self.chain.below(self.mix.units)]
            high = value if low < value < high else high
        return (low, low) if others == 0 else (low, INF) if others == 1 else (low, high)

    def step(self) -> float:
        mix, pair, chain, z, change = self.mix, self.pair, self.chain, self.mix.z, 0.0
        left, right = z[mix.entry_of_copy(chain.below(mix.total))], z[mix.entry_of_copy(chain.below(mix.total))]
        if left == right or min(left, right) < mix.heads:
            return 0.0
        values, copies = mix.data.table[self.columns[chain.below(self.column_count)]], mix.copies
        low, high = self.draw_range(values)
        for entry in range(mix.units):
            is_within = (values[entry] >= low) & (values[entry] <= high)
            change += copies[entry] * (is_within & (z[entry] == right)) - copies[entry] * (
                is_within & (z[entry] == left)
            )
        for entry in range(mix.units, mix.entries):
            change += (
                copies[entry]
                * (low <= values[mix.unit_of[entry]] <= high)
                * ((z[entry] == right) * 1 - (z[entry] == left))
            )
        size, old, new = float(mix.count[left] + mix.count[right]), float(mix.count[left]), mix.count[left] + change
        gain = lgamma(new) + lgamma(size - new) - lgamma(old) - lgamma(size - old)
        if not (0 < new < size and chain.accepted(_log_interest(gain)) and pair.pool(left, right)):
            return 0.0
        self.refits += 1
        for i in range(pair.size):
            self.proposed[i] = pair.shares[RIGHT if low <= values[mix.unit_of[pair.members[i]]] <= high else LEFT][i]
        log_ratio = np.log(new * (size - new) / (old * (size - old))) + _log_interest(-gain) - _log_interest(gain)
        if not chain.accepted(log_ratio + pair.log_ratio_of_refitting(self.proposed, _LAUNCH_SCANS)):
            return 0.0
        pair.adopt()
        return 1.0
