"""Dirichlet and Pitman-Yor masses: the urn of endless sticks Beta(1 - d, M + h d), with d from 0 to under 1."""

from __future__ import annotations

from typing import ClassVar

from ddplang.design.design import Design
from ddplang.native.structs import Floats
from ddplang.plan.planner import MixturePlan
from ddplang.sampler.masses.exchangeable import Exchangeable

# Without a discount, it takes about M log(1 / r) components to leave a rest r. With one, it takes a power of 1 / r.
_CHEAP_CONCENTRATION, _MOST_CONCENTRATION = 20.0, 200.0


class PitmanYor(Exchangeable):
    title: ClassVar[str] = "urn"
    reason: ClassVar[str] = "the sticks are Beta(1 - d, M + h d), so they are integrated out and nothing is truncated"

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return plan.has_urn

    @classmethod
    def can_be_listed(cls, plan: MixturePlan, design: Design) -> bool:
        concentration, discount = (design.evaluate(each) if each.known else float("nan") for each in plan.urn or ())
        return discount == 0 and not concentration > _MOST_CONCENTRATION

    def reveal(self, log_threshold: float) -> bool:
        self.read()
        is_cheap = self.discount == 0 and (self.concentration < _CHEAP_CONCENTRATION or self.mix.merged != 0)
        if is_cheap:
            self.uncover(log_threshold)
        return is_cheap

    def weight_law(self, more: int, log_threshold: float, out: Floats) -> None:
        """Without a discount it does not depend on how many components have slots, so it holds after `reveal` too."""
        self.hidden_law(more, out)
