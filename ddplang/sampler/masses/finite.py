"""Symmetric Dirichlet(a) masses on K components. With a random K that is a mixture of finite mixtures.

Given K they are the urn with M = K a and d = -a (Miller and Harrison 2018), and K is updated like any shared variable,
given the partition. But it is then never less than the number of clusters and seldom much more, so each holds the other
back. Where K rises by 1 with a whole variable, its *counter*, births and deaths of components therefore change it too,
as in Richardson and Green (1997). The K weights, taken in no order, then have the density

    p(K) K! Gamma(K a) / Gamma(a)^K  prod w^(a - 1),

in which a may depend on K.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.special import INF, NAN, lgamma
from ddplang.native.structs import Floats
from ddplang.plan.planner import MixturePlan
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.exchangeable import Exchangeable

# Up to this K, every component is given a slot for those moves. They never take K across it.
_MOST_LISTED = 500


class Finite(Exchangeable):
    counter: int  # its place among the shared values
    log_counter_prior: int  # a routine, or 0 if there is no counter
    is_counted: bool  # whether this run of moves may change K
    is_revealed: bool

    title: ClassVar[str] = "urn of finitely many components"
    reason: ClassVar[str] = "symmetric Dirichlet masses can be integrated out"

    def __init__(self, engine: Engine, index: int) -> None:
        super().__init__(engine, index)
        plan = engine.plan.mixtures[index]
        if plan.counter:
            self.counter = engine.places.offset[plan.counter]
            self.log_counter_prior = engine.address(plan.routines["log_counter_prior"])

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return bool(plan.has_urn and plan.mixture.tail and plan.mixture.tail.components)

    def recount(self, more: int) -> None:
        if self.is_counted:
            self.mix.chain.memory.values[self.counter] += more

    def reveal(self, log_threshold: float) -> bool:
        self.read()
        self.is_counted = self.log_counter_prior != 0 and self.most <= _MOST_LISTED
        self.is_revealed = self.is_counted | self.mix.merged
        if self.is_revealed:
            self.uncover(-INF if self.is_counted else log_threshold)
        return self.is_revealed

    def log_constant(self, more: int, log_small: float) -> float:
        """log G with so many more components. It leaves the parameters as they would then be."""
        value, mix = self.mix.chain.memory.values, self.mix
        value[self.counter] += more
        self.read()
        k, a, log_prior = self.most, -self.discount, mix.evaluate(self.log_counter_prior, 0)
        value[self.counter] -= more
        total = log_prior + lgamma(k + 1) + lgamma(k * a) - k * lgamma(a) + (a - 1) * log_small
        return total if k <= _MOST_LISTED and log_prior > -INF else NAN

    def weight_law(self, more: int, log_threshold: float, out: Floats) -> None:
        mix, log_small = self.mix, 0.0
        if not self.is_counted:
            self.hidden_law(more, out)
            out[0] = np.nan if self.is_revealed else out[0]  # each of the K has a slot, or is too small for one
            return
        for position in range(mix.heads, mix.used):
            log_weight = mix.log_weight[mix.order[position]]
            log_small += log_weight if log_weight <= log_threshold else 0.0
        out[0] = self.log_constant(more + 1, log_small)
        out[0] -= self.log_constant(more, log_small)
        out[1] = -1 - self.discount
