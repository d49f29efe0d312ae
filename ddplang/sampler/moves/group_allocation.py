"""`urn_allocation`, where each unit has the masses of its group.

A unit joins an occupied component with weight w_gk f_k(y), and each of the m prior draws with weight (r_g / m) f(y),
for the masses w_g and the rest r_g of its group. When a cluster opens or closes, its mass leaves or joins the rest of
every group. Nothing is truncated.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.moves.urn_allocation import UrnAllocation
from ddplang.sampler.problem import Assembly


class GroupAllocation(UrnAllocation):
    masses: Hierarchical  # type: ignore[assignment]
    likelihoods: list[Floats]  # by slot, their logs in the present tile
    start: int  # of that tile

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.mix.provide(self, likelihoods=np.zeros((1, TILE)))

    def read_units(self, slot: int, start: int, first: int, last: int) -> None:
        self.start = start
        self.mix.unit_terms(slot, self.mix.data, start + first, start + last, shifted(self.likelihoods[slot], first))

    def adjust(self, position: int, first: int, last: int) -> None:
        """By each group's log mass, less the top's, which the draw adds."""
        mix, groups, slot = self.mix, self.masses.groups, self.mix.order[position]
        logs = groups.logs[slot] if position < mix.used else groups.log_rests
        of_top = mix.log_weight[slot] if position < mix.used else self.masses.log_rest
        terms, likelihoods, leaves = mix.terms[slot], self.likelihoods[slot], shifted(groups.leaves, self.start)
        of_top = of_top if of_top > -INF else 0.0
        for i in range(first, last):
            terms[i] = likelihoods[i] + logs[leaves[i]] - of_top

    def open_cluster(self, unit: int) -> None:
        self.masses.break_off(self.chain.next_key(), unit)

    def step(self) -> float:
        return self.visit_units()
