"""Which kind of masses serves a mixture."""

from __future__ import annotations

from ddplang.plan.planner import MixturePlan
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.finite import Finite
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.pitman_yor import PitmanYor
from ddplang.sampler.masses.sticks import HeadOnly, Sticks

# The first that suits is taken.
_KINDS: tuple[type[Masses], ...] = (HeadOnly, Finite, PitmanYor, Sticks)


def kind_of(plan: MixturePlan) -> type[Masses]:
    return next(kind for kind in _KINDS if kind.suits(plan))


def masses_of(engine: Engine, index: int) -> Masses:
    assert not engine.plan.mixtures[index].mixture.levels, "no sampler serves `masses by` yet"
    return engine.part(kind_of(engine.plan.mixtures[index]), index)
