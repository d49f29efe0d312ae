"""Births, deaths, splits, merges and shifts of an urn's larger components, with their allocations summed out.

The components above a threshold of mass form a point process whose density is known. A fixed number of
random reversible moves runs on copies of them. Their units are then allocated afresh, and if one
is left empty the whole proposal is dropped, which keeps the step exact.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import SLOT_HEADER, TILE
from ddplang.runtime.jit import Entry, helper, shifted, stack
from ddplang.runtime.matrices import fill
from ddplang.runtime.moves.gibbs import MAX_MOVABLE
from ddplang.runtime.moves.split_merge import vacate
from ddplang.runtime.moves.summed import displace, draw_step, factor_spread, fill_density, log_product, log_step_density
from ddplang.runtime.moves.tiles import FLOOR, draw_uniforms, exponentiate, raise_tops
from ddplang.runtime.special import INF, NAN, lgamma
from ddplang.runtime.state import (
    Mixture,
    Move,
    Workspace,
    accepted,
    below,
    copy_slot,
    draw_slot,
    evaluate,
    next_key,
    normal,
    position_of,
    reserve,
    slot_values,
    swap,
    uniform,
    unit_terms,
    urn_parameters,
)
from ddplang.runtime.structs import Floats, Ints

BIRTH, SPLIT, TRADE, SHIFT, KINDS = 0, 1, 2, 3, 4

_BLOCK = 2048
_HOPELESS = 12.0


@helper
def _copy_large(mix: Mixture, threshold: float) -> int:
    """Copies the large components to free slots, and fills their densities; 0 if there are too many."""
    space, count, log_threshold = mix.workspace, 0, np.log(threshold)
    for position in range(mix.heads, mix.used):
        slot = mix.order[position]
        if mix.log_weight[slot] > log_threshold:
            if count == space.room - 2:
                return 0
            space.weights[count], space.trial_slots[count] = np.exp(mix.log_weight[slot]), slot
            count += 1
    for k in range(space.room):
        space.slots[k], space.columns[k] = mix.order[mix.used + k], k
    for k in range(count):
        copy_slot(mix, space.trial_slots[k], space.slots[k])
    for start in range(0, mix.units, TILE):
        size, tops = min(TILE, mix.units - start), shifted(space.tops, start)
        for i in range(size):
            slot = mix.z[start + i]
            outside = (slot < mix.heads) | (mix.log_weight[slot] <= log_threshold)
            space.outside[start + i], tops[i] = outside, INF if outside else FLOOR
        for k in range(count):
            unit_terms(mix, space.slots[k], mix.data, start, start + size, mix.terms[k])
            raise_tops(mix.terms[k], 0.0, tops, 0, size)
        for k in range(count):
            exponentiate(mix.terms[k], 0.0, tops, shifted(space.densities[k], start), 0, size)
    return count


@helper
def _log_likelihood(mix: Mixture, columns: Ints, weights: Floats, count: int) -> float:
    space, totals, total = mix.workspace, mix.workspace.totals, 0.0
    for start in range(0, mix.units, _BLOCK):
        size, base = min(_BLOCK, mix.units - start), shifted(space.outside, start)
        for k in range(0, count, 3):
            second, third = min(k + 1, count - 1), min(k + 2, count - 1)
            a, f = np.float32(weights[k]), shifted(space.densities[columns[k]], start)
            b, g = np.float32(weights[second] * (second > k)), shifted(space.densities[columns[second]], start)
            c, h = np.float32(weights[third] * (third > second)), shifted(space.densities[columns[third]], start)
            if k == 0:
                for i in range(size):
                    totals[i] = base[i] + a * f[i] + b * g[i] + c * h[i]
            else:
                for i in range(size):
                    totals[i] += a * f[i] + b * g[i] + c * h[i]
        total += log_product(totals, size)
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
    noticed = 1 / np.sqrt(mix.units)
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
    """The difference of two components, if they agree in all that is not continuous."""
    space = mix.workspace
    first, second = slot_values(mix, space.slots[space.columns[a]]), slot_values(mix, space.slots[space.columns[b]])
    differing = 0
    for place in range(SLOT_HEADER, mix.width):
        differing += first[place] != second[place]
    for j in range(space.movable_count):
        step[j] = second[space.movable[j]] - first[space.movable[j]]
        differing -= step[j] != 0
    return differing == 0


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
    scale = min((mix.units * whole * (share * (1 - share)) ** 2) ** -0.25, 1.5) * np.exp(1.2 * uniform(chain) - 0.3)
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
        return count + 1, log_ratio + _log_prior(mix, space.trial_columns, b) + log_proposal
    _remove(space, b, count)
    return count - 1, log_ratio - _log_prior(mix, space.columns, b) - log_proposal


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
    scale = np.exp(2 * uniform(mix.chain)) * 2 / np.sqrt(space.movable_count * mix.units * space.weights[k])
    draw_step(mix, scale, step)
    displace(mix, _replace(mix, k, count), step, 1.0)
    return _log_prior(mix, space.trial_columns, k) - _log_prior(mix, space.columns, k)


@helper
def _reallocate(mix: Mixture, count: int, threshold: float) -> bool:
    space, chain = mix.workspace, mix.chain
    left, picks = stack(TILE), stack(TILE)
    for k in range(count):
        mix.count[space.slots[space.columns[k]]] = 0
    for start in range(0, mix.units, TILE):
        size = min(TILE, mix.units - start)
        draw_uniforms(chain, left, size)
        fill(picks, size, 0.0)
        for k in range(count):
            weight, density = space.weights[k], shifted(space.densities[space.columns[k]], start)
            for i in range(size):
                picks[i] += weight * density[i]
        for i in range(size):
            left[i], picks[i] = left[i] * picks[i], 0.0
        for k in range(count - 1):
            weight, density = space.weights[k], shifted(space.densities[space.columns[k]], start)
            for i in range(size):
                left[i] -= weight * density[i]
                picks[i] += 1.0 if left[i] > 0 else 0.0
        for i in range(size):
            slot = space.slots[space.columns[int(picks[i])]]
            mix.members[start + i] = mix.z[start + i] if space.outside[start + i] else slot
            mix.count[slot] += space.outside[start + i] == 0
    for k in range(count):
        if mix.count[space.slots[space.columns[k]]] == 0:
            return False
    for unit in range(mix.units):
        mix.z[unit] = mix.members[unit]
    for position in range(mix.used - 1, mix.heads - 1, -1):
        if mix.log_weight[mix.order[position]] > np.log(threshold):
            vacate(mix, mix.order[position])
    for k in range(count):
        slot = space.slots[space.columns[k]]
        mix.log_weight[slot] = np.log(space.weights[k])
        swap(mix.order, position_of(mix, slot), mix.used)
        mix.used += 1
    return True


@helper
def _choose_kind(space: Workspace, left: float, can_move: bool) -> int:
    kind = BIRTH
    while can_move and kind < KINDS - 1 and left > space.shares[kind]:
        kind, left = kind + 1, left - space.shares[kind]
    return kind


@Entry
def reshape_urn(move: Move) -> float:
    mix = move.mixture
    chain, space, step = mix.chain, mix.workspace, stack(MAX_MOVABLE)
    if not reserve(mix, space.room):
        return 0.0
    mass, discount = urn_parameters(mix)
    in_tail = mix.units
    for slot in range(mix.heads):
        in_tail -= mix.count[slot]
    threshold = (0.7 + np.log1p(abs(mass) + discount * in_tail**discount)) / max(in_tail, 1)
    count = _copy_large(mix, threshold)
    if count == 0:
        return 0.0
    small, total, can_move = mix.used - mix.heads - count, 0.0, factor_spread(space)
    for k in range(count):
        total += space.weights[k]
    log_likelihood, successes = _log_likelihood(mix, space.columns, space.weights, count), 0

    for _ in range(space.repeats):
        for k in range(count + 2):
            space.trial_columns[k], space.trial_weights[k] = space.columns[k], space.weights[k]
        kind, grows, new_count = _choose_kind(space, uniform(chain), can_move), uniform(chain) < 0.5, count
        if kind == BIRTH:
            new_count, log_ratio = _birth_or_death(mix, count, grows, total, threshold)
        elif kind == SPLIT:
            new_count, log_ratio = _split_or_merge(mix, count, grows, threshold, step)
        else:
            log_ratio = _trade(mix, count, step) if kind == TRADE else _shift(mix, count, step)
        space.attempts[kind] += 1
        if new_count != count:
            base = mass + (small + min(count, new_count)) * discount
            log_gain = np.log(base)
            if discount > 0:
                log_gain += lgamma(base) - lgamma(base + discount) - lgamma(1 - discount) + discount * mix.log_rest
            log_ratio += (new_count - count) * log_gain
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
                fill_density(mix, space.slots[column], space.densities[column])
        trial = _log_likelihood(mix, space.trial_columns, space.trial_weights, new_count)
        if accepted(chain, log_ratio - early + trial - log_likelihood):
            space.successes[kind] += 1
            for k in range(count + 2):
                space.columns[k], space.weights[k] = space.trial_columns[k], space.trial_weights[k]
            count, log_likelihood, successes = new_count, trial, successes + 1
    return successes / space.repeats if _reallocate(mix, count, threshold) else 0.0
