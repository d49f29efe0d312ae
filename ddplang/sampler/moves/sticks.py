"""Masses of any kind, as explicit sticks.

Slots stand in the order of their sticks, with the null component last. Sticks after the last occupied one
are prior draws, made as they are needed, until the mass beyond them is within the tolerance.
"""

from __future__ import annotations

from ddplang.ir.blocks import MAX_COMPONENTS
from ddplang.native.jit import Entry, choose, helper, invoke, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import NAN, exp, log
from ddplang.native.structs import Floats
from ddplang.plan.sites import SLOT_HEADER, STICK_TOLERANCE, TILE
from ddplang.sampler.moves.tiles import draw_uniforms, fill_densities, log_total, pick
from ddplang.sampler.slots import (
    apply_updates,
    begin_record,
    draw_slot,
    fill_blanks,
    next_key,
    reserve,
    row_at,
    slot_values,
    swap,
    unit_terms,
)
from ddplang.sampler.state import FEW_STICKS, SAMPLE, SLOW_STICKS, Mixture, Move
from ddplang.sampler.updates.terms import sticks_in_play

MANY_UNITS = 20
_LOOKS, _MOST_BEYOND = 2, 5 * STICK_TOLERANCE


@helper
def stick_count(mix: Mixture) -> int:
    return mix.used - mix.heads - mix.has_null


@helper
def sticks_to_move(mix: Mixture, is_costly: int) -> int:
    """How many take part in a move. Every sweep leaves a window's worth, so only a chain's start can have fewer.

    The number of sticks beyond the window follows the allocations, and a move that went by it would be biased.
    """
    return min(mix.leading + 2 if is_costly else mix.window, mix.window, stick_count(mix))


@helper
def append_stick(mix: Mixture, key: int) -> bool:
    if stick_count(mix) >= MAX_COMPONENTS:
        mix.chain.halted = SLOW_STICKS
    if not reserve(mix, 1):
        return False
    draw_slot(mix, mix.order[mix.used], stick_count(mix) + 1, key)
    swap(mix.order, mix.used - mix.has_null, mix.used)
    mix.used += 1
    return True


@helper
def unit_sticks(mix: Mixture, slot: int, first: int, last: int, out: Floats) -> None:
    """For each of at most TILE units, log V; and TILE places on, log(1 - V)."""
    memory, at, one = mix.chain.memory, mix.offset[slot], stack(TILE + 1)
    if mix.sticks_vary and not mix.grouped:
        invoke(mix.log_sticks, memory, at, mix.data.table, first, last, out)
        return
    for unit in range(first, last if mix.sticks_vary else first + 1):
        row = row_at(mix, mix.data, unit)
        invoke(mix.log_sticks, memory, at, mix.data.table, row, row + 1, one)
        size = 1 if mix.sticks_vary else last - first
        fill(shifted(out, unit - first), size, one[0])
        fill(shifted(out, TILE + unit - first), size, one[TILE])


@helper
def _expected(mix: Mixture, log_chances: Floats, start: int, size: int) -> float:
    """How many units of a tile, counting every copy."""
    copies, total = shifted(mix.data.table[mix.copies_column], start), 0.0
    for i in range(size):
        total += copies[i] * exp(log_chances[i])
    return total


@helper
def weigh_by_sticks(mix: Mixture, start: int, size: int, in_play: int) -> int:
    """Lists the slots that a tile's units may take, with their terms. Returns their number, or 0 if halted."""
    left, logs, count = stack(TILE), stack(2 * TILE), 0
    fill(left, size, 0.0)
    allowed = STICK_TOLERANCE * size / mix.units
    while count - mix.heads < mix.limit and (
        count < max(in_play, mix.heads + 1) or _expected(mix, left, start, size) > allowed
    ):
        if count == mix.used - mix.has_null and not append_stick(mix, next_key(mix.chain)):
            return 0
        mix.listed[count] = slot = mix.order[count]
        terms = mix.terms[slot]
        unit_terms(mix, slot, mix.data, start, start + size, terms)
        if count >= mix.heads:
            unit_sticks(mix, slot, start, start + size, logs)
            for i in range(size):
                terms[i] += left[i] + logs[i]
                left[i] += logs[TILE + i]
        count += 1
    if mix.has_null:
        mix.listed[count] = slot = mix.order[mix.used - 1]
        terms = mix.terms[slot]
        unit_terms(mix, slot, mix.data, start, start + size, terms)
        for i in range(size):
            terms[i] += left[i]
    return count + mix.has_null


@Entry
def allocate_by_sticks(move: Move) -> float:
    mix = move.mixture
    chain, z, tops = mix.chain, mix.z, stack(TILE)
    uniforms, totals, picks = stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    in_play, records = sticks_in_play(mix), begin_record(mix)
    for position in range(mix.used):
        mix.count[mix.order[position]] = 0
    for start in range(0, mix.units, TILE):
        size = min(TILE, mix.units - start)
        count = weigh_by_sticks(mix, start, size, in_play)
        if count == 0:
            return 0.0
        fill_densities(mix, count, tops, size)
        draw_uniforms(next_key(chain), uniforms, size)
        pick(mix.densities, TILE, mix.listed, count, uniforms, totals, picks, 0, size)
        for i in range(size):
            z[start + i] = mix.listed[int(picks[i])]
            mix.count[z[start + i]] += 1
        if records:
            chain.log_likelihood += log_total(totals, tops, size)
    return 1.0


@Entry
def update_sticks(move: Move) -> float:
    mix = move.mixture
    mix.chain.focus.mode = SAMPLE
    for position in range(mix.heads, sticks_in_play(mix)):
        slot, mix.chain.focus.position = mix.order[position], position
        start, stop = mix.first_row[slot], mix.last_row[slot]
        apply_updates(mix, mix.stick_updates, mix.stick_update_count, slot, mix.by_slot.table, start, stop)
    return 1.0


@helper
def redraw_part(mix: Mixture, slot: int, stick: bool) -> None:
    """Draws a slot's stick, or its locations, from the prior."""
    values = slot_values(mix, slot)
    for place in range(SLOT_HEADER, mix.width):
        values[place] = NAN if (mix.in_stick[place] != 0) == stick else values[place]
    fill_blanks(mix, slot, next_key(mix.chain))


@Entry
def redraw_unoccupied(move: Move) -> float:
    """Shared parameters were updated without what no unit has touched, so that is drawn afresh."""
    mix = move.mixture
    in_play = sticks_in_play(mix)
    if mix.has_null:
        swap(mix.order, in_play, mix.used - 1)
    mix.used = in_play + mix.has_null
    for position in range(mix.heads, mix.used):
        if mix.count[mix.order[position]] == 0:
            redraw_part(mix, mix.order[position], False)
    if mix.chain.adapting:
        mix.window = max(in_play - mix.heads + 1, 2, mix.window - int(mix.chain.sweeps % 100 == 0))
        later, position = 0, mix.used
        while position > mix.heads and later < MANY_UNITS:
            position -= 1
            later += mix.count[mix.order[position]]
        mix.leading = min(mix.window, max(position - mix.heads + 1, 2, mix.leading - int(mix.chain.sweeps % 100 == 0)))
    while stick_count(mix) < min(mix.window, mix.limit) and append_stick(mix, next_key(mix.chain)):
        pass
    return 1.0


@helper
def _beyond_limit(mix: Mixture, key: int, start: int, size: int) -> float:
    """How many units of a tile the sticks after the limit could take.

    Those sticks are sampled at doubling indices; each sample stands for all the sticks up to the next.
    """
    logs, left, later, probe = stack(2 * TILE), stack(TILE), stack(TILE), mix.order[mix.used]
    fill(left, size, 0.0)
    fill(later, size, 0.0)
    index = 0
    while index < 1 << 40:
        slot, is_before = mix.order[mix.heads + index] if index < stick_count(mix) else probe, index < mix.limit
        if slot == probe:
            draw_slot(mix, probe, index + 1, fold(key, index))
        unit_sticks(mix, slot, start, start + size, logs)
        for i in range(size):
            left[i] += choose(is_before, logs[TILE + i], 0.0)
            later[i] += choose(is_before, 0.0, index * exp(logs[i]))
        index += 1 if is_before else index
    for i in range(size):
        left[i] += min(log(later[i]), 0.0)
    return _expected(mix, left, start, size)


@Entry
def look_ahead(move: Move) -> float:
    """With a null component, raises the limit until the later sticks could take next to nothing from it.

    After a posterior's warm-up the limit stays, and the chain halts if it has proved too low on average.
    """
    mix = move.mixture
    is_fixed = mix.chain.has_data and not mix.chain.adapting
    looks_left = 1 if is_fixed else _LOOKS
    while looks_left and mix.limit <= MAX_COMPONENTS and reserve(mix, 1):
        key, expected = next_key(mix.chain), 0.0
        for start in range(0, mix.units, TILE):
            expected += _beyond_limit(mix, key, start, min(TILE, mix.units - start))
        if is_fixed:
            move.screened += expected
            mix.chain.halted = FEW_STICKS if move.screened > _MOST_BEYOND * (move.attempts + 100) else 0
        if expected <= STICK_TOLERANCE or is_fixed:
            looks_left -= 1
        else:
            mix.limit += 1 + mix.limit // 4
    return 1.0
