"""Births, deaths, splits, merges and shifts of an urn's larger components, with their allocations summed out.

The components above a threshold of mass form a point process whose density is known. A fixed number of
random reversible moves runs on copies of them, and their units are then allocated afresh.

Without a discount, a few draws bring every unoccupied component above the threshold into view, and those take part.
Otherwise a proposal that leaves a component empty is dropped, which keeps the step exact. Merged rows must have had
their remainder broken up, and are allocated by the next move.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import Entry, helper, shifted, stack, stack_singles
from ddplang.runtime.moves.gibbs import MAX_MOVABLE
from ddplang.runtime.moves.summed import (
    APART,
    INSIDE,
    displace,
    draw_members,
    draw_step,
    factor_spread,
    fill_density,
    gap_between,
    log_likelihood_of,
    log_step_density,
    mark_role,
    passes_check,
    prepare_sketch,
    relative_densities,
    split_scale,
    tally_of,
    weighted_logs,
)
from ddplang.runtime.moves.tiles import whole_vectors
from ddplang.runtime.moves.urn import forget_unoccupied, uncover
from ddplang.runtime.slots import (
    accepted,
    below,
    copy_slot,
    draw_slot,
    evaluate,
    log_prior_of,
    next_key,
    normal,
    occupy,
    reserve,
    swap,
    uniform,
    urn_parameters,
    vacate,
)
from ddplang.runtime.special import INF, NAN, lgamma
from ddplang.runtime.state import Mixture, Move, Team, Workspace
from ddplang.runtime.structs import Floats, Ints, Singles

BIRTH, SPLIT, TRADE, SHIFT, KINDS = 0, 1, 2, 3, 4

_HOPELESS = 12.0
_MODEST_MASS = 20.0


@helper
def _find_large(mix: Mixture, threshold: float) -> int:
    """Counts them; 0 if there are too many."""
    space, count, log_threshold = mix.workspace, 0, np.log(threshold)
    for position in range(mix.used):
        slot = mix.order[position]
        mix.roles[slot] = INSIDE if position >= mix.heads and mix.log_weight[slot] > log_threshold else APART
        if mix.roles[slot] == INSIDE:
            if count == space.room - 2:
                return 0
            space.old_weights[count] = space.weights[count] = np.exp(mix.log_weight[slot])
            space.old_slots[count] = slot
            count += 1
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
        total += weighted_logs(totals, shifted(tally_of(space, INSIDE), start), size)
    return total


@helper
def _replace(mix: Mixture, k: int, spare: int) -> int:
    """In the trial state, component k becomes a copy that may be changed. Returns the copy's slot."""
    space = mix.workspace
    original = space.slots[space.trial_columns[k]]
    swap(space.trial_columns, k, spare)
    slot = space.slots[space.trial_columns[k]]
    copy_slot(mix, original, slot)
    return slot


@helper
def _log_prior(mix: Mixture, columns: Ints, k: int) -> float:
    return evaluate(mix, mix.log_prior, mix.workspace.slots[columns[k]])


@helper
def _remove(space: Workspace, k: int, count: int) -> None:
    swap(space.trial_columns, k, count - 1)
    space.trial_weights[k] = space.trial_weights[count - 1]


@helper
def _birth_or_death(mix: Mixture, count: int, birth: bool, total: float, threshold: float) -> tuple[int, float]:
    """A prior draw takes a share from all the others.

    Masses are log-uniform up to about what the data would notice, and fade beyond it; deaths favour the same.
    """
    space, weights = mix.workspace, mix.workspace.trial_weights
    noticed = 1 / np.sqrt(mix.total)
    span = np.log(total / (total + noticed) * (threshold + noticed) / threshold)
    k, favour = count, 0.0
    if birth:
        weights[k] = noticed / ((1 + noticed / total) * np.exp(span * uniform(mix.chain)) - 1)
        draw_slot(mix, space.slots[space.trial_columns[k]], 0, next_key(mix.chain))
    others = count if birth else count - 1
    for j in range(count):
        weights[j] *= 1 - weights[k] / total if birth else 1.0
    for j in range(others + 1):
        favour += noticed / (noticed + weights[j])
    if not birth:
        k, left = 0, uniform(mix.chain) * favour - noticed / (noticed + weights[0])
        while left > 0 and k < others:
            k += 1
            left -= noticed / (noticed + weights[k])
    share = weights[k] / total
    log_ratio = (others - 1) * np.log1p(-share) + np.log(weights[k] * span / favour)
    if birth:
        return count + 1, log_ratio
    _remove(space, k, count)
    for j in range(others):
        weights[j] /= 1 - share
    return count - 1, -log_ratio


@helper
def _gap(mix: Mixture, a: int, b: int, step: Floats) -> bool:
    space = mix.workspace
    return gap_between(mix, space.slots[space.columns[a]], space.slots[space.columns[b]], step)


@helper
def _split_or_merge(mix: Mixture, count: int, split: bool, threshold: float, step: Floats) -> tuple[int, float]:
    """The two parts keep the mean location of the whole, so the mixture is unchanged to first order."""
    space, weights, chain = mix.workspace, mix.workspace.trial_weights, mix.chain
    a = below(chain, count)
    b = count if split else (a + 1 + below(chain, count - 1)) % count
    if not split:
        a, b = (a, b) if weights[a] > weights[b] else (b, a)
        if a == b or not _gap(mix, a, b, step):
            return count, -INF
    whole = weights[a] if split else weights[a] + weights[b]
    span = np.log(0.5 * whole / threshold)
    if span <= 0:
        return count, -INF
    share = 0.5 * np.exp(-span * uniform(chain)) if split else weights[b] / whole
    scale = split_scale(mix, mix.total * whole, share)
    log_ratio = -_log_prior(mix, space.columns, a)
    slot = _replace(mix, a, count + split)
    if split:
        draw_step(mix, scale, step)
        part = space.slots[space.trial_columns[b]]
        copy_slot(mix, slot, part)
        displace(mix, part, step, 1 - share)
        weights[b] = share * whole
    displace(mix, slot, step, -share if split else share)
    weights[a] = whole - weights[b] if split else whole
    log_ratio += _log_prior(mix, space.trial_columns, a)
    log_proposal = np.log(2 * whole * share * span / (count + split)) - log_step_density(space, scale, step)
    if split:
        return count + 1, log_ratio + log_prior_of(mix, space.slots[space.trial_columns[b]]) + log_proposal
    _remove(space, b, count)
    return count - 1, log_ratio - log_prior_of(mix, space.slots[space.columns[b]]) - log_proposal


@helper
def _trade(mix: Mixture, count: int, step: Floats) -> float:
    """Two components exchange mass and move apart or together, keeping their mean location."""
    space, weights, chain = mix.workspace, mix.workspace.trial_weights, mix.chain
    a = below(chain, count)
    b = (a + 1 + below(chain, count - 1)) % count
    if a == b:
        return -INF
    _gap(mix, a, b, step)
    whole = weights[a] + weights[b]
    old = weights[b] / whole
    size = np.exp(-2.5 * uniform(chain))
    new = 1 / (1 + (1 / old - 1) * np.exp(1.5 * size * normal(chain)))
    log_ratio = np.log(new * (1 - new) / (old * (1 - old)))
    log_ratio -= _log_prior(mix, space.columns, a) + _log_prior(mix, space.columns, b)
    first, second = _replace(mix, a, count), _replace(mix, b, count + 1)
    # The gap shrinks as the shares even out, which keeps the second moment too.
    stretch = np.sqrt(old * (1 - old) / (new * (1 - new)))
    displace(mix, first, step, old - new * stretch)
    displace(mix, second, step, (1 - new) * stretch - (1 - old))
    weights[a], weights[b] = (1 - new) * whole, new * whole
    log_ratio += space.movable_count * np.log(stretch)
    return log_ratio + _log_prior(mix, space.trial_columns, a) + _log_prior(mix, space.trial_columns, b)


@helper
def _shift(mix: Mixture, count: int, step: Floats) -> float:
    space, k = mix.workspace, below(mix.chain, count)
    scale = np.exp(2 * uniform(mix.chain)) * 2 / np.sqrt(space.movable_count * mix.total * space.weights[k])
    draw_step(mix, scale, step)
    displace(mix, _replace(mix, k, count), step, 1.0)
    return _log_prior(mix, space.trial_columns, k) - _log_prior(mix, space.columns, k)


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
    """What the proposal gains on these units. They are allocated under it on the way."""
    mix = team.mixture
    space, tops, totals, inside = mix.workspace, stack(TILE), stack_singles(TILE), stack_singles(TILE)
    densities = stack_singles(max(space.count, space.new_count) * TILE)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        mark_role(mix, INSIDE, start, size, inside)
        for sign in range(-1, 2, 2):
            slots, weights = (space.old_slots, space.old_weights) if sign < 0 else (space.trial_slots, space.weights)
            count = space.count if sign < 0 else space.new_count
            relative_densities(mix, slots, count, mix.data, start, size, tops, densities, TILE)
            _mixed(densities, TILE, space.trial_columns, weights, count, size, totals)
            out[0] += sign * log_likelihood_of(totals, tops, inside, size)
        _draw_members(mix, densities, TILE, space.trial_columns, start, size)
    return 0.0


@helper
def _adopt(mix: Mixture, count: int, gain: float, may_empty: bool) -> bool:
    space = mix.workspace
    space.new_count, space.key = count, next_key(mix.chain)
    for k in range(space.room):
        space.trial_slots[k], space.trial_columns[k] = space.slots[space.columns[k]], k
    if not (space.exact or passes_check(mix, gain)):
        return False
    if not mix.merged:
        for start in range(0, mix.units if space.exact else 0, TILE):
            size = min(TILE, mix.units - start)
            _draw_members(mix, shifted(space.densities, start), space.stride, space.columns, start, size)
        for k in range(count):
            mix.count[space.trial_slots[k]] = 0
        for unit in range(mix.units):
            mix.count[mix.members[unit]] += mix.members[unit] != mix.z[unit]
        for k in range(count):
            if mix.count[space.trial_slots[k]] == 0 and not may_empty:
                return False
        for unit in range(mix.units):
            mix.z[unit] = mix.members[unit]
    for k in range(space.count):
        vacate(mix, space.old_slots[k])
    for k in range(count):
        mix.log_weight[space.trial_slots[k]] = np.log(space.weights[k])
        occupy(mix, space.trial_slots[k])
    return True


@helper
def _choose_kind(space: Workspace, left: float, can_move: bool) -> int:
    kind = BIRTH
    while can_move and kind < KINDS - 1 and left > space.shares[kind]:
        kind, left = kind + 1, left - space.shares[kind]
    return kind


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
    successes, grows, log_mass = 0, uniform(chain) < 0.5, np.log(mass)
    if at_start == -INF:
        return 0.0

    for _ in range(space.repeats):
        for k in range(count + 2):
            space.trial_columns[k], space.trial_weights[k] = space.columns[k], space.weights[k]
        kind, new_count = _choose_kind(space, uniform(chain), can_move), count
        if kind == BIRTH:
            new_count, log_ratio = _birth_or_death(mix, count, grows, total, threshold)
        elif kind == SPLIT:
            new_count, log_ratio = _split_or_merge(mix, count, grows, threshold, step)
        else:
            log_ratio = _trade(mix, count, step) if kind == TRADE else _shift(mix, count, step)
        space.attempts[kind] += 1
        grows ^= kind <= SPLIT
        log_gain = log_mass
        if new_count != count and discount > 0:
            base = mass + (small + min(count, new_count)) * discount
            log_gain = lgamma(base + 1) - lgamma(base + discount) - lgamma(1 - discount) + discount * mix.log_rest
        log_ratio += (new_count - count) * log_gain if new_count != count else 0.0
        old_product, new_product = 1.0, 1.0
        for k in range(count):
            old_product *= space.weights[k]
        for k in range(new_count):
            new_product *= space.trial_weights[k] if space.trial_weights[k] > threshold else NAN
        log_ratio += (1 + discount) * np.log(old_product / new_product)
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
            count, log_likelihood, successes = new_count, trial, successes + 1
    return successes / space.repeats if _adopt(mix, count, log_likelihood - at_start, may_empty) else 0.0


@Entry
def reshape_urn(move: Move) -> float:
    mix = move.mixture
    mass, discount = urn_parameters(mix)
    in_tail, may_empty = mix.total, discount == 0 and mass < _MODEST_MASS
    for slot in range(mix.heads):
        in_tail -= mix.count[slot]
    threshold = (0.7 + np.log1p(abs(mass) + discount * in_tail**discount)) / max(in_tail, 1)
    if may_empty:
        uncover(mix, np.log(threshold))
    share = _reshape(mix, mass, discount, threshold, may_empty) if reserve(mix, mix.workspace.room) else 0.0
    if may_empty and not mix.merged:
        forget_unoccupied(mix)
    return share
