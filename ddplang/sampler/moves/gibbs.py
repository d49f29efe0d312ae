"""The steps that update variables given the allocations."""

from __future__ import annotations

from ddplang.native.jit import Entry, helper, invoke, stack
from ddplang.native.matrices import copy
from ddplang.sampler.moves.steps import learn_spread
from ddplang.sampler.slots import apply_updates, below, gather, row_at, slot_values, swap
from ddplang.sampler.state import COMPANIONS, SAMPLE, Mixture, Move


@helper
def _set_bounds(mix: Mixture) -> None:
    unit = 0
    for position in range(mix.used):
        slot = mix.order[position]
        mix.first_row[slot], mix.last_row[slot] = unit, unit + mix.count[slot]
        unit += mix.count[slot]


@Entry
def sort_units(move: Move) -> float:
    """Copies the table in order of slot, so that each component's rows are one run."""
    mix = move.mixture
    members, z = mix.members, mix.z
    # An urn's slots may stand in any order, and neighbours of one size can share a factorisation.
    for last in range(mix.heads + 1, mix.used if mix.grouped and mix.has_urn else 0):
        position = last
        while position > mix.heads and mix.count[mix.order[position]] > mix.count[mix.order[position - 1]]:
            swap(mix.order, position, position - 1)
            position -= 1
    _set_bounds(mix)
    front, back, last = mix.first_row, mix.last_row, mix.units - 1
    # Each place waits for the one before it, so working from both ends at once is twice as fast.
    for unit in range(mix.units // 2):
        early, late = z[unit], z[last - unit]
        ahead, behind = front[early], back[late] - 1
        front[early], back[late] = ahead + 1, behind
        members[ahead], members[behind] = unit, last - unit
    if mix.units % 2:
        members[front[z[last // 2]]] = last // 2
    _set_bounds(mix)
    gather(mix, mix.data, members, mix.units, mix.by_slot)
    for k in range(mix.units if mix.grouped and mix.chain.adapting else 0):
        slot = z[members[k]]
        if mix.count[slot] > 1 and below(mix.chain, 8) == 0:
            companion = members[mix.first_row[slot] + below(mix.chain, mix.count[slot])]
            mix.companions[members[k] * COMPANIONS + below(mix.chain, COMPANIONS)] = companion
    for position in range(mix.used if mix.grouped else 0):
        slot = mix.order[position]
        mix.first_row[slot] = mix.by_slot.starts[mix.first_row[slot]]
        mix.last_row[slot] = mix.by_slot.starts[mix.last_row[slot]]
    return 1.0


@Entry
def read_other_mixtures(move: Move) -> float:
    """With several mixtures, column m of a table holds the offset of each row's slot in mixture m."""
    mix = move.mixture
    for index in range(mix.chain.mixture_count):
        other = mix.chain.mixtures[index]
        for unit in range(other.units if index != mix.index else 0):
            for row in range(row_at(other, other.data, unit), row_at(other, other.data, unit + 1)):
                other.row_offsets[other.source_rows[row]] = other.offset[other.z[unit]]
        for row in range(mix.rows if index != mix.index else 0):
            mix.data.table[index][row] = other.row_offsets[mix.source_rows[row]]
    return 1.0


@Entry
def update_atoms(move: Move) -> float:
    mix = move.mixture
    learns = mix.chain.adapting and mix.workspace.movable_count > 0
    before = stack(mix.width if learns else 0)
    mix.chain.focus.mode = SAMPLE
    for position in range(mix.heads, mix.used):
        slot = mix.order[position]
        if mix.count[slot]:
            copy(slot_values(mix, slot), before, mix.width if learns else 0)
            mix.chain.focus.position = position
            start, stop = mix.first_row[slot], mix.last_row[slot]
            apply_updates(mix, mix.updates, mix.update_count, slot, mix.by_slot.table, start, stop)
            if learns:
                learn_spread(mix, slot, before)
    return 1.0


@Entry
def update_shared(move: Move) -> float:
    chain = move.mixture.chain
    focus = chain.focus
    focus.mode, focus.position, focus.at, focus.start, focus.stop, focus.rows = SAMPLE, -1, 0, 0, 0, 0
    for k in range(chain.update_count):
        if chain.sweeps % chain.updates[k].period == 0:
            invoke(chain.updates[k].apply, chain.updates[k], focus)
    return 1.0
