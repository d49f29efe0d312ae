"""Metropolis moves on the leading sticks and their locations, with the allocations among them summed out.

At stick k a unit's likelihood is before + left (V f + (1 - V) after), so a move costs one pass over the cells.
Each scan down the sticks is followed by its mirror image, which makes the whole reversible. A fresh allocation
of all units must follow.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import INDEX, TILE
from ddplang.runtime.jit import Entry, helper, invoke, shifted, stack, stack_singles
from ddplang.runtime.matrices import sum_of
from ddplang.runtime.moves.gibbs import MAX_MOVABLE
from ddplang.runtime.moves.sticks import redraw_part, stick_count
from ddplang.runtime.moves.summed import (
    APART,
    BEYOND,
    INSIDE,
    density_of,
    displace,
    draw_step,
    factor_spread,
    fill_density,
    log_likelihood_of,
    mark_role,
    passes_check,
    prepare_sketch,
    relative_densities,
    tally_of,
    weighted_logs,
)
from ddplang.runtime.moves.tiles import whole_vectors
from ddplang.runtime.special import INF, exp_single
from ddplang.runtime.state import (
    Batch,
    Mixture,
    Move,
    Team,
    Workspace,
    accepted,
    copy_slot,
    evaluate,
    normal,
    reserve,
    slot_values,
    swap,
    uniform,
)
from ddplang.runtime.structs import Floats, Singles

# The first two go with a column, and the rest with a position among the sticks.
_WINS, _PASSES, _BEFORE, _LEFT, _AFTER, ARRAYS_A_STICK = 0, 1, 2, 3, 4, 5
# A prior draw is only worth trying on what few units depend on, and where next to none do it is enough.
_FEW, _NEXT_TO_NONE = 60, 4


@helper
def _array(space: Workspace, k: int, which: int) -> Singles:
    return shifted(space.chances, (ARRAYS_A_STICK * k + which) * space.stride)


@helper
def _chances(mix: Mixture, slot: int, batch: Batch, start: int, size: int, wins: Singles, passes: Singles) -> None:
    values = stack(TILE)
    invoke(mix.sticks, mix.chain.memory, mix.offset[slot], batch.table, start, start + size, values)
    if not mix.sticks_as_log_odds:
        for i in range(size):
            wins[i], passes[i] = values[i], 1 - values[i]
        return
    for i in range(size):
        passes[i] = -values[i]
    for i in range(whole_vectors(size)):
        odds = exp_single(passes[i])
        wins[i] = np.float32(1) / (np.float32(1) + odds)
        passes[i] = odds * wins[i]


@helper
def _fill_stick(mix: Mixture, column: int) -> None:
    """Leaves in `weights` the log chance that the units beyond passed it by."""
    space = mix.workspace
    space.weights[column] = 0.0
    for start in range(0, space.cell_count, TILE):
        size = min(TILE, space.cell_count - start)
        wins, passes = shifted(_array(space, column, _WINS), start), shifted(_array(space, column, _PASSES), start)
        _chances(mix, space.slots[column], space.sketch, start, size, wins, passes)
        space.weights[column] += weighted_logs(passes, shifted(tally_of(space, BEYOND), start), whole_vectors(size))


@helper
def _combine(space: Workspace, column: int, after: Singles, out: Singles) -> None:
    wins, passes, density = _array(space, column, _WINS), _array(space, column, _PASSES), density_of(space, column)
    for i in range(space.stride):
        out[i] = wins[i] * density[i] + passes[i] * after[i]


@helper
def _log_likelihood(space: Workspace, k: int, stick: int, atom: int, after: Singles) -> float:
    """Of the units inside, if position k had the stick of one column and the locations of another."""
    totals, total = stack_singles(TILE), 0.0
    for start in range(0, space.stride, TILE):
        size, density, rest = (
            min(TILE, space.stride - start),
            shifted(density_of(space, atom), start),
            shifted(after, start),
        )
        wins, passes = shifted(_array(space, stick, _WINS), start), shifted(_array(space, stick, _PASSES), start)
        before, left = shifted(_array(space, k, _BEFORE), start), shifted(_array(space, k, _LEFT), start)
        for i in range(size):
            totals[i] = before[i] + left[i] * (wins[i] * density[i] + passes[i] * rest[i])
        total += weighted_logs(totals, shifted(tally_of(space, INSIDE), start), size)
    return total


@helper
def _copy_array(space: Workspace, source: Singles, target: Singles) -> None:
    for i in range(space.stride):
        target[i] = source[i]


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
    _fill_stick(mix, spare)
    proposed = _log_likelihood(space, k, spare, column, _array(space, k, _AFTER))
    success = accepted(chain, log_ratio + space.weights[spare] - space.weights[column] + proposed - current)
    if chain.adapting and coordinate >= 0:
        scale[0] *= 1.04 if success else 0.975
    if not success:
        return current
    copy_slot(mix, trial, slot)
    space.weights[column] = space.weights[spare]
    _copy_array(space, _array(space, spare, _WINS), _array(space, column, _WINS))
    _copy_array(space, _array(space, spare, _PASSES), _array(space, column, _PASSES))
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
        draw_step(mix, scale, step)
        displace(mix, trial, step, 1.0)
        log_ratio = evaluate(mix, mix.log_prior, trial) - evaluate(mix, mix.log_prior, slot)
    fill_density(mix, spare)
    proposed = _log_likelihood(space, k, column, spare, _array(space, k, _AFTER))
    if not accepted(mix.chain, log_ratio + proposed - current):
        return current
    copy_slot(mix, trial, slot)
    _copy_array(space, density_of(space, spare), density_of(space, column))
    return proposed


@helper
def _swap_with_next(mix: Mixture, k: int, current: float) -> float:
    space = mix.workspace
    rest, later = _array(space, space.count, _AFTER), space.columns[k + 1]
    _combine(space, space.columns[k], _array(space, k + 1, _AFTER), rest)
    proposed = _log_likelihood(space, k, later, later, rest)
    if not accepted(mix.chain, proposed - current):
        return current
    swap(space.columns, k, k + 1)
    _copy_array(space, rest, _array(space, k, _AFTER))
    return proposed


@helper
def _expected(space: Workspace, k: int, chances: Singles) -> float:
    """How many units would reach position k, and then meet with these chances."""
    left, inside, total = _array(space, k, _LEFT), tally_of(space, INSIDE), np.float32(0)
    for i in range(space.stride):
        total += inside[i] * left[i] * chances[i]
    return float(total)


@helper
def _visit(mix: Mixture, k: int, downwards: bool, can_move: bool, current: float) -> float:
    """A swap, a prior draw and a walk for each coordinate of the stick, then the same for the locations."""
    space = mix.workspace
    places = space.stick_place_count
    for turn in range(places + 5):
        step = turn if downwards else places + 4 - turn
        if step == 0:
            if k + 1 < space.count and not mix.sticks_indexed:
                current = _swap_with_next(mix, k, current)
        elif step < places + 2:
            facing = _expected(space, k, _array(space, k, _LEFT))
            if (facing < _FEW or places == 0) if step == 1 else facing > _NEXT_TO_NONE:
                current = _move_stick(mix, k, step - 2, current)
        else:
            taken = _expected(space, k, _array(space, space.columns[k], _WINS))
            afresh, scale = step == places + 2, 2 / np.sqrt(space.movable_count * (1 + taken))
            if (taken < _FEW or not can_move) if afresh else (can_move and taken > _NEXT_TO_NONE):
                current = _move_atom(mix, k, 0.0 if afresh else np.exp(1.5 * uniform(mix.chain)) * scale, current)
    return current


@helper
def _step_down(space: Workspace, k: int) -> None:
    column, before, left = space.columns[k], _array(space, k, _BEFORE), _array(space, k, _LEFT)
    wins, passes, density = _array(space, column, _WINS), _array(space, column, _PASSES), density_of(space, column)
    next_before, next_left = _array(space, k + 1, _BEFORE), _array(space, k + 1, _LEFT)
    for i in range(space.stride):
        next_before[i] = before[i] + left[i] * wins[i] * density[i]
    for i in range(space.stride):
        next_left[i] = left[i] * passes[i]


@helper
def _step_up(space: Workspace, k: int) -> None:
    if k:
        _combine(space, space.columns[k], _array(space, k, _AFTER), _array(space, k - 1, _AFTER))


@Entry
def check_sticks(team: Team, first: int, last: int, out: Floats) -> float:
    """What the proposal gains on these units."""
    mix = team.mixture
    space, tops, densities = mix.workspace, stack(TILE), stack_singles(mix.workspace.count * TILE)
    inside, beyond, after = stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    wins, passes, left = stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        mark_role(mix, INSIDE, start, size, inside)
        mark_role(mix, BEYOND, start, size, beyond)
        for sign in range(-1, 2, 2):
            slots = space.old_slots if sign < 0 else space.trial_slots
            relative_densities(mix, slots, space.count, mix.data, start, size, tops, densities, TILE)
            for i in range(size):
                after[i], left[i] = 0, 1
            for k in range(space.count - 1, -1, -1):
                _chances(mix, slots[k], mix.data, start, size, wins, passes)
                for i in range(size):
                    after[i] = wins[i] * densities[k * TILE + i] + passes[i] * after[i]
                    left[i] *= passes[i]
            out[0] += sign * (log_likelihood_of(after, tops, inside, size) + weighted_logs(left, beyond, size))
    return 0.0


@Entry
def reshape_sticks(move: Move) -> float:
    mix = move.mixture
    space = mix.workspace
    space.count = count = min(mix.leading + 2 if space.exact else mix.window, stick_count(mix), space.room - 2)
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
        _array(space, 0, _BEFORE)[i], _array(space, 0, _LEFT)[i], _array(space, count - 1, _AFTER)[i] = 0, 1, 0
    for k in range(count - 1, -1, -1):
        _fill_stick(mix, k)
        _step_up(space, k)
    current, can_move = _log_likelihood(space, 0, 0, 0, _array(space, 0, _AFTER)), factor_spread(space)
    at_start = current + sum_of(space.weights, count)
    if not at_start > -INF:
        return 0.0
    for turn in range(2 * count * space.repeats):
        downwards = turn // count % 2 == 0
        k = turn % count if downwards else count - 1 - turn % count
        current = _visit(mix, k, downwards, can_move, current)
        if downwards:
            _step_down(space, k)
        else:
            _step_up(space, k)
    for k in range(count):
        space.trial_slots[k] = space.slots[space.columns[k]]
        slot_values(mix, space.trial_slots[k])[INDEX] = k + 1
    if not passes_check(mix, current + sum_of(space.weights, count) - at_start):
        return 0.0
    for k in range(count):
        copy_slot(mix, space.trial_slots[k], space.old_slots[k])
    return 1.0
