"""Which kind of masses serves a mixture."""

from __future__ import annotations

from ddplang.plan.planner import MixturePlan
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.combinations import Combinations, NestedSticks
from ddplang.sampler.masses.finite import Finite
from ddplang.sampler.masses.hidden_hierarchy import HiddenHierarchy
from ddplang.sampler.masses.hierarchical import Hierarchical, HierarchicalSticks
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.pitman_yor import PitmanYor
from ddplang.sampler.masses.sticks import HeadOnly, Sticks

# The first that suits is taken.
_KINDS: tuple[type[Masses], ...] = (Combinations, NestedSticks, HeadOnly, Finite, PitmanYor, Sticks)
_WRAPPERS: tuple[type[Masses], ...] = (HiddenHierarchy, HierarchicalSticks, Hierarchical)


def top_kind_of(plan: MixturePlan) -> type[Masses]:
    """Of the mixture's own masses, whether or not its groups have others around them."""
    return next(kind for kind in _KINDS if kind.suits(plan))


def kind_of(plan: MixturePlan) -> type[Masses]:
    return next(kind for kind in (*_WRAPPERS, *_KINDS) if kind.suits(plan))


def top_masses_of(engine: Engine, index: int) -> Masses:
    return engine.part(top_kind_of(engine.plan.mixtures[index]), index)


def masses_of(engine: Engine, index: int) -> Masses:
    kind, top = kind_of(engine.plan.mixtures[index]), top_masses_of(engine, index)
    return engine.part(kind, index, top) if kind in _WRAPPERS else top
