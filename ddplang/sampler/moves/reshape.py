"""Births, deaths, splits, merges and shifts of an urn's larger components, with their allocations summed out.

The components above a threshold of mass form a point process whose density is known. A fixed number of
random reversible moves runs on copies of them, and their units are then allocated afresh, with those of the head.

Without a discount, a few draws bring every unoccupied component above the threshold into view, and those take part.
Otherwise a proposal that leaves a component empty is dropped, which keeps the step exact. Merged rows must have had
their remainder broken up, and are allocated by the next move.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack, stack_singles
from ddplang.native.matrices import copy, sum_of
from ddplang.native.special import INF, NAN, lgamma, log_rising
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.proposals import birth_or_death, shift, split_or_join, trade
from ddplang.sampler.moves.steps import MAX_MOVABLE, factor_spread
from ddplang.sampler.moves.summed import (
    APART,
    INSIDE,
    density_of,
    draw_members,
    exchange_walkers,
    fill_density,
    log_likelihood_of,
    mark_role,
    passes_check,
    prepare_sketch,
    relative_densities,
    tally_of,
    weighted_logs,
)
from ddplang.sampler.moves.tiles import whole_vectors
from ddplang.sampler.moves.urn import forget_unoccupied, uncover
from ddplang.sampler.moves.walkers import own_gain, propose_walk, remember_walkers, settle_walk
from ddplang.sampler.slots import accepted, below, next_key, occupy, reserve, uniform, urn_parameters, vacate
from ddplang.sampler.state import Mixture, Move, Team, Workspace

BIRTH, SPLIT, TRADE, SHIFT, WALK, KINDS = range(6)

_HOPELESS = 12.0
_MODEST_MASS = 20.0
_WALK_COST = 6


@helper
def _append_heads(space: Workspace, places: Ints, weights: Floats, count: int) -> None:
    """A head's slot and column have its number, and its density includes its mass."""
    for head in range(space.heads):
        places[count + head], weights[count + head] = head, 1.0


@helper
def _find_large(mix: Mixture, threshold: float) -> int:
    """Counts them; 0 if there are too many."""
    space, count, log_threshold = mix.workspace, 0, np.log(threshold)
    for position in range(mix.used):
        slot = mix.order[position]
        mix.roles[slot] = INSIDE if position < mix.heads or mix.log_weight[slot] > log_threshold else APART
        if mix.roles[slot] == INSIDE and position >= mix.heads:
            if count == space.room - 2:
                return 0
            space.old_weights[count] = space.weights[count] = np.exp(mix.log_weight[slot])
            space.old_slots[count] = slot
            count += 1
    _append_heads(space, space.old_slots, space.old_weights, count)
    return count


@helper
def _mixed(
    densities: Singles, stride: int, columns: Ints, weights: Floats, count: int, size: int, out: Singles
) -> None:
    for k in range(0, count, 3):
        second, third = min(k + 1, count - 1), min(k + 2, count - 1)
        a, f = np.float32(weights[k]), shifted(densities, columns[k] * stride)
        b, g = np.float32(weights[second] * (second > k)), shifted(densities, columns[second] * stride)
        c, h = np.float32(weights[third] * (third > second)), shifted(densities, columns[third] * stride)
        if k == 0:
            for i in range(size):
                out[i] = a * f[i] + b * g[i] + c * h[i]
        else:
            for i in range(size):
                out[i] += a * f[i] + b * g[i] + c * h[i]


@helper
def _log_likelihood(space: Workspace, columns: Ints, weights: Floats, count: int) -> float:
    totals, total = stack_singles(TILE), 0.0
    for start in range(0, space.cell_count, TILE):
        size = whole_vectors(min(TILE, space.cell_count - start))
        _mixed(shifted(space.densities, start), space.stride, columns, weights, count, size, totals)
        for head in range(space.heads):
            density = shifted(density_of(space, head), start)
            for i in range(size):
                totals[i] += density[i]
        total += weighted_logs(totals, shifted(tally_of(space, INSIDE), start), size)
    return total


@helper
def _draw_members(mix: Mixture, densities: Singles, stride: int, columns: Ints, start: int, size: int) -> None:
    """It uses up the densities."""
    space = mix.workspace
    for k in range(space.new_count):
        weight, density = np.float32(space.weights[k]), shifted(densities, columns[k] * stride)
        for i in range(whole_vectors(size)):
            density[i] *= weight
    draw_members(mix, densities, stride, columns, space.trial_slots, start, size)


@Entry
def check_urn(team: Team, first: int, last: int, out: Floats) -> float:
    """The log likelihood of these units, before the proposal or under it. Under it they are also allocated."""
    mix = team.mixture
    space, tops, totals, inside = mix.workspace, stack(TILE), stack_singles(TILE), stack_singles(TILE)
    slots, weights = (space.trial_slots, space.weights) if space.side else (space.old_slots, space.old_weights)
    count = space.new_count if space.side else space.count + space.heads
    densities = stack_singles(count * TILE)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        mark_role(mix, INSIDE, start, size, inside)
        relative_densities(mix, slots, count, mix.data, start, size, tops, densities, TILE)
        _mixed(densities, TILE, space.trial_columns, weights, count, size, totals)
        out[0] += log_likelihood_of(totals, tops, inside, size)
        if space.side:
            _draw_members(mix, densities, TILE, space.trial_columns, start, size)
    return 0.0


@helper
def _allocate(mix: Mixture, count: int, may_empty: bool) -> bool:
    """Takes over the allocations that the check drew, or where there was none draws them."""
    space, z, members, counts = mix.workspace, mix.z, mix.members, mix.count
    for start in range(0, mix.units if space.exact else 0, TILE):
        size = min(TILE, mix.units - start)
        _draw_members(mix, shifted(space.densities, start), space.stride, space.columns, start, size)
    # The bounds of rows are set afresh before their next use, so they can hold the counts until these stand.
    drawn = mix.first_row
    for k in range(space.new_count):
        drawn[space.trial_slots[k]] = 0
    for unit in range(mix.units):
        drawn[members[unit]] += 1
    for k in range(0 if may_empty else count):
        if drawn[space.trial_slots[k]] == 0:
            return False
    for k in range(space.new_count):
        counts[space.trial_slots[k]] = drawn[space.trial_slots[k]]
    for unit in range(mix.units):
        z[unit] = members[unit]
    return True


@helper
def _adopt(mix: Mixture, count: int, gain: float, counted: float, may_empty: bool) -> bool:
    """The units apart have been `counted` to gain so much, and the others to `gain` so much on the sketch."""
    space = mix.workspace
    space.new_count, space.key = count + space.heads, next_key(mix.chain)
    _append_heads(space, space.columns, space.weights, count)
    for k in range(max(count, space.count) + space.heads):
        space.trial_slots[k], space.trial_columns[k] = space.slots[space.columns[k]], k
    uncounted = own_gain(mix) - counted
    is_settled = space.exact and not space.precise
    stands = accepted(mix.chain, uncounted) if is_settled else passes_check(mix, gain - uncounted)
    if not (stands and (mix.merged or _allocate(mix, count, may_empty))):
        exchange_walkers(mix)
        return False
    for k in range(space.count):
        vacate(mix, space.old_slots[k])
    for k in range(count):
        mix.log_weight[space.trial_slots[k]] = np.log(space.weights[k])
        occupy(mix, space.trial_slots[k])
    return True


@helper
def _choose_kind(space: Workspace, left: float, can_move: bool) -> int:
    kind = BIRTH
    while kind < KINDS - 1 and left > space.shares[kind]:
        kind, left = kind + 1, left - space.shares[kind]
    is_possible = space.walker_count > 0 if kind == WALK else can_move
    return kind if is_possible else BIRTH


@helper
def _log_mass_ratio(space: Workspace, count: int, new_count: int, threshold: float, discount: float) -> float:
    """Of the trial masses' density to the present ones'. NaN if one is under the threshold."""
    ratio = 1.0  # pair by pair, as the product of a hundred masses underflows
    for k in range(max(count, new_count)):
        old, new = space.weights[k] if k < count else 1.0, space.trial_weights[k] if k < new_count else 1.0
        ratio *= old / new if new > threshold or k >= new_count else NAN
    return (1 + discount) * np.log(ratio)


@helper
def _fill_all(mix: Mixture, count: int) -> None:
    space = mix.workspace
    for k in range(-space.heads, count):
        fill_density(mix, space.columns[k] if k >= 0 else -1 - k)


@helper
def _walk(mix: Mixture, count: int, threshold: float, discount: float, current: float) -> tuple[float, float]:
    """A step of a shared variable. Returns the log likelihood of the units inside, and the gain of those apart."""
    space = mix.workspace
    if below(mix.chain, count + space.heads) >= _WALK_COST:  # it changes every density
        return current, 0.0
    choice, before, log_ratio, gain = propose_walk(mix, count)
    log_ratio += gain + _log_mass_ratio(space, count, count, threshold, discount)
    is_possible, trial = log_ratio > -INF, NAN
    if is_possible:
        _fill_all(mix, count)
        trial = _log_likelihood(space, space.columns, space.trial_weights, count)
    success = accepted(mix.chain, log_ratio + trial - current)
    settle_walk(mix, choice, before, success)
    space.successes[WALK] += success
    if success:
        copy(space.trial_weights, space.weights, count)
        return trial, gain
    if is_possible:
        _fill_all(mix, count)
    return current, 0.0


@helper
def _reshape(mix: Mixture, mass: float, discount: float, threshold: float, may_empty: bool) -> float:
    chain, space, step = mix.chain, mix.workspace, stack(MAX_MOVABLE)
    space.count = count = _find_large(mix, threshold)
    if count == 0:
        return 0.0
    prepare_sketch(mix)
    small, total, can_move = mix.used - mix.heads - count, 0.0, factor_spread(space)
    for k in range(count):
        total += space.weights[k]
    log_likelihood = at_start = _log_likelihood(space, space.columns, space.weights, count)
    # The count goes on growing, or shrinking, until a move fails. From a random start the run is still reversible.
    earlier, grows, log_mass = sum_of(space.successes, KINDS), uniform(chain) < 0.5, np.log(mass)
    if at_start == -INF:
        return 0.0
    remember_walkers(mix)
    counted = 0.0

    for _ in range(space.repeats):
        for k in range(count + 2):
            space.trial_columns[k], space.trial_weights[k] = space.columns[k], space.weights[k]
        kind, new_count = _choose_kind(space, uniform(chain), can_move), count
        space.attempts[kind] += 1
        if kind == WALK:
            log_likelihood, gain = _walk(mix, count, threshold, discount, log_likelihood)
            counted += gain
            continue
        if kind == BIRTH:
            new_count, log_ratio = birth_or_death(mix, count, grows, total, threshold)
        elif kind == SPLIT:
            new_count, log_ratio = split_or_join(mix, count, grows, threshold, step)
        else:
            log_ratio = trade(mix, count, step) if kind == TRADE else shift(mix, count, step)
        grows ^= kind <= SPLIT
        log_gain = log_mass
        if new_count != count and discount > 0:
            base = mass + (small + min(count, new_count)) * discount
            log_gain = log_rising(base + discount, 1 - discount) - lgamma(1 - discount) + discount * mix.log_rest
        log_ratio += (new_count - count) * log_gain if new_count != count else 0.0
        log_ratio += _log_mass_ratio(space, count, new_count, threshold, discount)
        # Delayed acceptance: what the prior alone makes hopeless is dropped before any unit is looked at.
        early = log_ratio - min(max(log_ratio, -_HOPELESS), _HOPELESS)
        if not 0 < new_count <= space.room - 2 or (early != 0 and not accepted(chain, early)):
            continue
        for k in range(new_count):
            column, is_new = space.trial_columns[k], True
            for j in range(count):
                is_new &= space.columns[j] != column
            if is_new:
                fill_density(mix, column)
        trial = _log_likelihood(space, space.trial_columns, space.trial_weights, new_count)
        if accepted(chain, log_ratio - early + trial - log_likelihood):
            space.successes[kind] += 1
            grows ^= kind <= SPLIT
            for k in range(count + 2):
                space.columns[k], space.weights[k] = space.trial_columns[k], space.trial_weights[k]
            count, log_likelihood = new_count, trial
    successes = sum_of(space.successes, KINDS) - earlier
    return successes / space.repeats if _adopt(mix, count, log_likelihood - at_start, counted, may_empty) else 0.0


@Entry
def reshape_urn(move: Move) -> float:
    mix = move.mixture
    mass, discount = urn_parameters(mix)
    space, may_empty = mix.workspace, discount == 0 and mass < _MODEST_MASS
    # The threshold must not depend on what the moves change.
    if mix.chain.adapting:
        in_tail = mix.total
        for slot in range(mix.heads):
            in_tail -= mix.count[slot]
        space.tail_units += (max(in_tail, 1) - space.tail_units) / 20
    threshold = (0.7 + np.log1p(abs(mass) + discount * space.tail_units**discount)) / space.tail_units
    if may_empty:
        uncover(mix, np.log(threshold))
    share = _reshape(mix, mass, discount, threshold, may_empty) if reserve(mix, space.room) else 0.0
    if may_empty and not mix.merged:
        forget_unoccupied(mix)
    return share
