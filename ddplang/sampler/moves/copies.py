"""Allocation where equal rows are merged: one multinomial draw shares out each distinct row's copies."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, choose, helper, stack
from ddplang.native.random import draw_uniform, fold, settle_trials
from ddplang.native.special import exp
from ddplang.native.structs import Floats
from ddplang.plan.sites import STICK_TOLERANCE, TILE
from ddplang.sampler.moves.sticks import weigh_by_sticks
from ddplang.sampler.moves.tiles import find_tops
from ddplang.sampler.moves.urn import forget_unoccupied, uncover
from ddplang.sampler.slots import next_key, unit_terms
from ddplang.sampler.state import Mixture, Move
from ddplang.sampler.updates.terms import sticks_in_play

_FEW = 8


@Entry
def break_remainder(move: Move) -> float:
    """Gives an urn unoccupied components until what is left is within the tolerance of explicit sticks."""
    uncover(move.mixture, np.log(STICK_TOLERANCE / move.mixture.total))
    return 1.0


@helper
def _weigh_by_masses(mix: Mixture, start: int, size: int) -> int:
    for position in range(mix.used):
        mix.listed[position] = slot = mix.order[position]
        terms, log_weight = mix.terms[slot], mix.log_weight[slot]
        unit_terms(mix, slot, mix.data, start, start + size, terms)
        for i in range(size):
            terms[i] += log_weight
    return mix.used


@helper
def _to_densities(mix: Mixture, count: int, tops: Floats, size: int) -> None:
    """In place of the terms, and in double precision, as every copy of a row would share its error."""
    find_tops(mix, count, tops, size)
    for k in range(count):
        terms = mix.terms[mix.listed[k]]
        for i in range(size):
            gap = terms[i] - tops[i]
            terms[i] = choose(gap > -70, exp(gap), 0.0)


@helper
def successes(key: int, trials: float, chance: float) -> float:
    """A binomial draw. Settling the trials at their mean leaves few of the rarer outcome, whose gaps are then drawn."""
    count, step = 0.0, 0
    while trials * min(chance, 1 - chance) > _FEW:
        settled, trials, chance = settle_trials(fold(key, step), trials, chance, np.floor(trials * chance))
        count, step = count + settled, step + 1
    rare, left, log_miss = -1.0, trials, np.log1p(-min(chance, 1 - chance))
    while left >= 0:
        left -= 1 + np.floor(abs(np.log(draw_uniform(fold(key, step))) / log_miss))
        rare, step = rare + 1, step + 1
    return count + (rare if chance <= 0.5 else trials - rare)


@helper
def _share_out(mix: Mixture, unit: int, place: int, count: int) -> float:
    """Returns the sum of the unit's densities."""
    total, last = 0.0, 0
    for k in range(count):
        density = mix.terms[mix.listed[k]][place]
        total, last = total + density, k if density > 0 else last
    left, rest, most = mix.data.table[mix.copies_column][unit], total, 0.0
    for k in range(last + 1):
        slot = mix.listed[k]
        density = mix.terms[slot][place]
        if left > 0 and (density > 0 or k == last):
            taken = left if k == last or density >= rest else successes(next_key(mix.chain), left, density / rest)
            left, rest = left - taken, rest - density
            if taken > 0:
                mix.members[mix.entries], mix.sides[mix.entries], mix.amounts[mix.entries] = unit, slot, taken
                mix.entries += 1
                mix.count[slot] += int(taken)
            if taken > most:
                mix.z[unit], most = slot, taken
    return total


@Entry
def allocate_copies(move: Move) -> float:
    """An urn's remainder must have been broken up; what stays unoccupied goes back to it."""
    mix = move.mixture
    chain, tops, has_sticks = mix.chain, stack(TILE), mix.has_tail and not mix.has_urn
    in_play, chain.log_likelihood, mix.entries = sticks_in_play(mix), 0.0, 0
    for position in range(mix.used):
        mix.count[mix.order[position]] = 0
    for start in range(0, mix.units, TILE):
        size = min(TILE, mix.units - start)
        count = weigh_by_sticks(mix, start, size, in_play) if has_sticks else _weigh_by_masses(mix, start, size)
        if count == 0:
            return 0.0
        _to_densities(mix, count, tops, size)
        for i in range(size):
            log_density = np.log(_share_out(mix, start + i, i, count)) + tops[i]
            chain.log_likelihood += mix.data.table[mix.copies_column][start + i] * log_density
    if mix.has_urn:
        forget_unoccupied(mix)
    return 1.0


@Entry
def sort_copies(move: Move) -> float:
    """Gives each slot a run of the distinct rows that it has, with its own numbers of copies."""
    mix, row = move.mixture, 0
    for position in range(mix.used):
        mix.last_row[mix.order[position]] = 0
    for entry in range(mix.entries):
        mix.last_row[mix.sides[entry]] += 1
    for position in range(mix.used):
        slot = mix.order[position]
        mix.first_row[slot], mix.last_row[slot], row = row, row, row + mix.last_row[slot]
    for entry in range(mix.entries):
        row = mix.last_row[mix.sides[entry]]
        mix.last_row[mix.sides[entry]] += 1
        for column in range(mix.columns):
            mix.by_slot.table[column][row] = mix.data.table[column][mix.members[entry]]
        mix.by_slot.table[mix.copies_column][row] = mix.amounts[entry]
    return 1.0
