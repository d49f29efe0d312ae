"""The moves of nested mixtures in their order, and their start. They replace all that a mixture alone would have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from ddplang.ir.combinations import Nest
from ddplang.native.jit import Entry
from ddplang.plan.planner import Plan
from ddplang.sampler.masses.combinations import ANY
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateSticks
from ddplang.sampler.moves.hidden_jumps import HiddenJumps
from ddplang.sampler.moves.labels import Reorder, SwapLabels
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.moves.nested_allocation import InnerAllocation, OuterAllocation
from ddplang.sampler.moves.nested_swaps import NestedSwaps
from ddplang.sampler.moves.nested_updates import RedrawCombinations, UpdateCombinations
from ddplang.sampler.moves.outer_split import OuterSplit
from ddplang.sampler.moves.own_component import OwnComponent
from ddplang.sampler.moves.tables import ReadOthers, SortUnits
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.nest import NestRows, rows_of_nest

Turns = Iterator[tuple[type[Move], Setting]]

_SETTLING_SCANS = 3


def allocations(plan: Plan, settings: Sequence[Setting]) -> Turns:
    for nest in plan.program.nests:
        yield from ((kind, settings[nest.mixtures[0]]) for kind in (OuterAllocation, InnerAllocation))


def _updates(nest: Nest, settings: Sequence[Setting]) -> Turns:
    """Any of them may have terms in the rows of the combinations."""
    yield from ((SortUnits, settings[each.index]) for each in nest.combinations)
    for setting in (settings[index] for index in nest.mixtures):
        yield from [(UpdateLocations, setting)] * bool(setting.mixture.updates)
        yield UpdateSticks, setting
    yield from ((UpdateCombinations, settings[each.index]) for each in nest.combinations)


def opening(plan: Plan, settings: Sequence[Setting]) -> Turns:
    """Up to the updates of the shared variables. Units with unobserved values are allocated at the end of the sweep."""
    for nest in plan.program.nests:
        members = [settings[index] for index in nest.mixtures]
        yield from [(OuterAllocation, members[0])] * (not plan.unobserved)
        yield from ((kind, members[0]) for kind in (OwnComponent, OuterSplit))
        yield from ((HiddenJumps, members[-1]), (InnerAllocation, members[0]))
        yield from ((NestedSwaps, setting) for setting in members)
        yield from _updates(nest, settings)
        for setting in (each for each in members if not each.mixture.mixture.masses_given):
            yield from ((kind, setting) for kind in (SwapLabels, Reorder))


def redrawing(plan: Plan, settings: Sequence[Setting]) -> Turns:
    for nest in plan.program.nests:
        yield from ((RedrawMasses, settings[index]) for index in nest.mixtures)
        yield from ((RedrawCombinations, settings[each.index]) for each in nest.combinations)


@Entry
def _draw_components(rows: NestRows, index: int) -> float:
    """For the slots that a member's units have been given. The innermost is last, and then combinations follow."""
    mix = rows.top.chain.mixtures[index]
    for position in range(mix.heads, mix.used):
        slot, count = mix.order[position], mix.count[mix.order[position]]
        mix.draw_slot(slot, position - mix.heads + 1 if position < mix.used - mix.has_null else 0, mix.chain.next_key())
        mix.count[slot] = count
    if index == rows.members[rows.depth - 1]:
        rows.index_all()
        rows.load_all()
        rows.locate(rows.top.rows, ANY)
    return 0.0


def seed_nests(engine: Assembly) -> None:
    """Gives the clusters of a chain's start draws from the prior."""
    for index in (index for nest in engine.plan.program.nests for index in nest.mixtures):
        _draw_components(rows_of_nest(engine, index), index)


def settle_nests(engine: Assembly) -> None:
    """Fits those to their units. A move that the sweep lacks is not built, as a restored chain would not have it."""
    settings = [Setting(engine.plan, mix.index, None) for mix in engine.mixtures]
    for nest in engine.plan.program.nests:
        owners = [setting for setting in settings if setting.index in nest]
        sorting = [(kind, setting) for setting in owners for kind in (ReadOthers, SortUnits)]
        scans = list(_updates(nest, settings)) * _SETTLING_SCANS
        for kind, setting in chain(sorting, scans, redrawing(engine.plan, settings)):
            if (kind, setting.index) in engine.parts:
                engine.part(kind, setting.index).step()
