"""Moves one unit to another cluster, or to a new one, and draws both clusters' locations afresh.

A unit of many rows shapes its cluster's locations so much that, given them, it never leaves. Where the locations'
updates are exact, this is the Metropolis step with them integrated out.

Target: that of `targets.cluster_pair`.

Proposal: a random unit goes to a vacancy with the chance `_OPENS`, and otherwise to another cluster, picked in
proportion to the square root of its likelihood there. Each cluster's locations are then proposed by one scan.

Acceptance: the ratio of the factors and of the densities of those scans, times the chance of picking the source for
the way back over that of picking the destination, with `log_opening` for a cluster that opens or closes.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.matrices import copy
from ddplang.native.special import INF, logaddexp
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.cluster_pair import LEFT, PairMove

_OPENS, _TEMPER = 0.2, 0.5


class Transfer(PairMove):
    log_chances: Floats  # by slot, of picking it
    proposed: Floats

    title: ClassVar[str] = "transfer, with both clusters' locations redrawn"
    target: ClassVar[str] = "single units of {}"
    reason: ClassVar[str] = "a unit shapes its cluster's locations, so given them it would never leave"
    scans: ClassVar[int] = 4

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.proposed = np.zeros(len(self.mix.z))
        self.mix.provide(self, log_chances=0.0)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return None if setting.mixture.mixture.per else "a single row does not pin its cluster's locations"

    def wanted_rate(self, phase: Phase, most: float) -> float:
        wanted = (
            3 if phase is Phase.SEARCH else 0.4 * self.clusters * (self.usefulness if phase is Phase.SETTLED else 1)
        )
        return self.affordable(min(wanted, most))

    def weigh(self, unit: int, own: int, changed: int, trial: int) -> None:
        """For a unit in its `own` slot, where the `changed` one has the locations of a trial slot."""
        mix, out, log_sum = self.mix, stack(1), -INF
        for position in range(mix.heads, mix.used):
            slot = mix.order[position]
            mix.unit_terms(trial if slot == changed else slot, mix.data, unit, unit + 1, out)
            self.log_chances[slot] = _TEMPER * out[0] if slot != own and mix.count[slot] and out[0] > -INF else -INF
            log_sum = logaddexp(log_sum, self.log_chances[slot])
        for position in range(mix.heads, mix.used):
            self.log_chances[mix.order[position]] += np.log(1 - _OPENS) - log_sum

    def step(self) -> float:
        mix, pair, chain = self.mix, self.pair, self.chain
        entry = mix.entry_of_copy(chain.below(mix.total))
        source, left, destination = mix.z[entry], chain.uniform() - _OPENS, -1
        opens, closes = left <= 0, mix.count[source] == 1
        if source < mix.heads or (opens and closes) or not mix.reserve(1):
            return 0.0
        self.weigh(mix.unit_of[entry], source, -1, -1)
        for position in range(mix.heads, mix.used):
            if left > 0:
                destination = mix.order[position]
                left -= np.exp(self.log_chances[destination])
        destination = self.masses.vacancy() if opens else destination
        if not (left <= 0 and pair.pool(source, destination)):
            return 0.0
        log_ratio = self.masses.log_opening(destination) - np.log(_OPENS) if opens else -self.log_chances[destination]
        copy(pair.shares[LEFT], self.proposed, pair.size)
        self.proposed[pair.member_of(entry)] -= 1
        log_ratio += pair.log_ratio_of_refitting(self.proposed, 0)
        if closes:
            log_ratio += np.log(_OPENS) - self.masses.log_opening(source)
        else:
            self.weigh(mix.unit_of[entry], destination, source, pair.trial(LEFT))
            log_ratio += self.log_chances[source]
        if not chain.accepted(log_ratio):
            return 0.0
        pair.adopt()
        return 1.0
