"""Metropolis moves on the leading sticks and their locations, with the allocations among them summed out.

Each scan down the sticks is followed by its mirror image, which makes the whole reversible. The units are allocated
afresh with it, except merged rows, which the next move must allocate.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack, stack_singles
from ddplang.native.matrices import sum_of
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.plan.sites import INDEX, TILE
from ddplang.sampler.moves.chances import (
    AFTER,
    BEFORE,
    LEFT,
    WINS,
    array_of,
    combine,
    copy_array,
    expected_units,
    fill_stick,
    log_likelihood_with,
    step_down,
    step_up,
    stick_chances,
    take_locations,
    take_stick,
)
from ddplang.sampler.moves.refit import SPARE_COLUMNS, split_or_merge_sticks, swap_keeping_masses
from ddplang.sampler.moves.steps import MAX_MOVABLE, displace, draw_step, factor_spread
from ddplang.sampler.moves.sticks import redraw_part, sticks_to_move
from ddplang.sampler.moves.summed import (
    APART,
    BEYOND,
    INSIDE,
    draw_members,
    fill_density,
    log_likelihood_of,
    mark_role,
    passes_check,
    prepare_sketch,
    relative_densities,
    weighted_logs,
)
from ddplang.sampler.slots import accepted, copy_slot, evaluate, next_key, normal, reserve, slot_values, swap, uniform
from ddplang.sampler.state import Mixture, Move, Team

# A prior draw is only worth trying on what few units depend on, and where next to none do it is enough.
_FEW, _NEXT_TO_NONE = 60, 4


@helper
def _move_stick(mix: Mixture, k: int, coordinate: int, current: float) -> float:
    """A random walk in one coordinate, or with -1 a fresh prior draw. Returns the log likelihood."""
    space, chain = mix.workspace, mix.chain
    column, spare = space.columns[k], space.count
    slot, trial = space.slots[column], space.slots[spare]
    copy_slot(mix, slot, trial)
    log_ratio, scale = 0.0, shifted(space.stick_scales, k * space.stick_place_count + max(coordinate, 0))
    if coordinate < 0:
        redraw_part(mix, trial, True)
    else:
        slot_values(mix, trial)[space.stick_places[coordinate]] += scale[0] * normal(chain)
        log_ratio = evaluate(mix, mix.log_stick_prior, trial) - evaluate(mix, mix.log_stick_prior, slot)
    fill_stick(mix, spare)
    proposed = log_likelihood_with(space, k, spare, column, array_of(space, k, AFTER))
    success = accepted(chain, log_ratio + space.weights[spare] - space.weights[column] + proposed - current)
    if chain.adapting and coordinate >= 0:
        scale[0] *= 1.04 if success else 0.975
    if not success:
        return current
    take_stick(mix, spare, column)
    return proposed


@helper
def _move_atom(mix: Mixture, k: int, scale: float, current: float) -> float:
    """A random walk, or with a scale of 0 a fresh prior draw."""
    space, step = mix.workspace, stack(MAX_MOVABLE)
    column, spare = space.columns[k], space.count
    slot, trial = space.slots[column], space.slots[spare]
    copy_slot(mix, slot, trial)
    log_ratio = 0.0
    if scale == 0:
        redraw_part(mix, trial, False)
    else:
        draw_step(mix, trial, scale, step)
        displace(mix, trial, step, 1.0)
        log_ratio = evaluate(mix, mix.log_prior, trial) - evaluate(mix, mix.log_prior, slot)
    fill_density(mix, spare)
    proposed = log_likelihood_with(space, k, column, spare, array_of(space, k, AFTER))
    if not accepted(mix.chain, log_ratio + proposed - current):
        return current
    take_locations(mix, spare, column)
    return proposed


@helper
def _swap_with_next(mix: Mixture, k: int, current: float) -> float:
    space = mix.workspace
    rest, later = array_of(space, space.count, AFTER), space.columns[k + 1]
    combine(space, space.columns[k], space.columns[k], array_of(space, k + 1, AFTER), rest)
    proposed = log_likelihood_with(space, k, later, later, rest)
    if not accepted(mix.chain, proposed - current):
        return current
    swap(space.columns, k, k + 1)
    copy_array(space, rest, array_of(space, k, AFTER))
    return proposed


@helper
def _rearrange(mix: Mixture, k: int, can_move: bool, current: float) -> float:
    space, choice = mix.workspace, uniform(mix.chain)
    if (
        choice < 0.2
        or not space.stick_place_count
        or expected_units(space, k, array_of(space, k, LEFT)) < mix.total / 40
    ):
        return _swap_with_next(mix, k, current)
    if choice < 0.5 or not can_move:
        return swap_keeping_masses(mix, k, current)
    return split_or_merge_sticks(mix, k, current)


@helper
def _visit(mix: Mixture, k: int, downwards: bool, can_move: bool, current: float) -> float:
    """A change of order, a prior draw and a walk for each coordinate of the stick, then the same for the locations."""
    space = mix.workspace
    places = space.stick_place_count
    for turn in range(places + 5):
        step = turn if downwards else places + 4 - turn
        if step == 0:
            if k + 1 < space.count and not mix.sticks_indexed:
                current = _rearrange(mix, k, can_move, current)
        elif step < places + 2:
            facing = expected_units(space, k, array_of(space, k, LEFT))
            if (facing < _FEW or places == 0) if step == 1 else facing > _NEXT_TO_NONE:
                current = _move_stick(mix, k, step - 2, current)
        else:
            taken = expected_units(space, k, array_of(space, space.columns[k], WINS))
            afresh, scale = step == places + 2, 2 / np.sqrt(space.movable_count * (1 + taken))
            if (taken < _FEW or not can_move) if afresh else (can_move and taken > _NEXT_TO_NONE):
                current = _move_atom(mix, k, 0.0 if afresh else np.exp(1.5 * uniform(mix.chain)) * scale, current)
    return current


@Entry
def check_sticks(team: Team, first: int, last: int, out: Floats) -> float:
    """The log likelihood of these units, before the proposal or under it. Under it they are also allocated."""
    mix = team.mixture
    space, tops, densities = mix.workspace, stack(TILE), stack_singles(mix.workspace.count * TILE)
    inside, beyond, totals = stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    wins, passes, left = stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    slots = space.trial_slots if space.side else space.old_slots
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        mark_role(mix, INSIDE, start, size, inside)
        mark_role(mix, BEYOND, start, size, beyond)
        relative_densities(mix, slots, space.count, mix.data, start, size, tops, densities, TILE)
        for i in range(size):
            totals[i], left[i] = 0, 1
        for k in range(space.count):
            stick_chances(mix, slots[k], mix.data, start, size, wins, passes)
            density = shifted(densities, k * TILE)
            for i in range(size):
                density[i] *= left[i] * wins[i]
                totals[i] += density[i]
                left[i] *= passes[i]
        out[0] += log_likelihood_of(totals, tops, inside, size) + weighted_logs(left, beyond, size)
        if space.side:
            draw_members(mix, densities, TILE, space.trial_columns, space.old_slots, start, size)
    return 0.0


@Entry
def reshape_sticks(move: Move) -> float:
    mix = move.mixture
    space = mix.workspace
    space.count = count = min(sticks_to_move(mix, space.exact), space.room - SPARE_COLUMNS)
    if count == 0 or not reserve(mix, space.room):
        return 0.0
    for position in range(mix.used):
        mix.roles[mix.order[position]] = (
            APART if position < mix.heads else INSIDE if position - mix.heads < count else BEYOND
        )
    for k in range(count):
        space.old_slots[k] = mix.order[mix.heads + k]
    prepare_sketch(mix)
    for i in range(space.stride):
        array_of(space, 0, BEFORE)[i], array_of(space, 0, LEFT)[i], array_of(space, count - 1, AFTER)[i] = 0, 1, 0
    for k in range(count - 1, -1, -1):
        fill_stick(mix, k)
        step_up(space, k)
    current, can_move = log_likelihood_with(space, 0, 0, 0, array_of(space, 0, AFTER)), factor_spread(space)
    at_start = current + sum_of(space.weights, count)
    if not at_start > -INF:
        return 0.0
    for turn in range(2 * count * space.repeats):
        downwards = turn // count % 2 == 0
        k = turn % count if downwards else count - 1 - turn % count
        current = _visit(mix, k, downwards, can_move, current)
        if downwards:
            step_down(space, k)
        else:
            step_up(space, k)
    space.new_count, space.key = count, next_key(mix.chain)
    for k in range(count):
        space.trial_slots[k], space.trial_columns[k] = space.slots[space.columns[k]], k
        slot_values(mix, space.trial_slots[k])[INDEX] = k + 1
    if space.check and not passes_check(mix, current + sum_of(space.weights, count) - at_start):
        return 0.0
    for k in range(count):
        copy_slot(mix, space.trial_slots[k], space.old_slots[k])
    for unit in range(0 if mix.merged else mix.units):
        mix.count[mix.z[unit]] -= 1
        mix.z[unit] = mix.members[unit]
        mix.count[mix.z[unit]] += 1
    return 1.0
