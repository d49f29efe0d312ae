"""Changes to an urn's larger components. Each fills the trial state, and gives its log ratio but for the likelihood."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.moves.steps import displace, draw_step, gap_between, log_part_ratio, redraw_unused, split_scale
from ddplang.sampler.slots import below, copy_slot, draw_slot, evaluate, next_key, normal, swap, uniform
from ddplang.sampler.state import Mixture, Workspace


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
def birth_or_death(mix: Mixture, count: int, birth: bool, total: float, threshold: float) -> tuple[int, float]:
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
def split_or_join(mix: Mixture, count: int, split: bool, threshold: float, step: Floats) -> tuple[int, float]:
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
    slot, part = _replace(mix, a, count + split), space.slots[space.columns[b]]
    if split:
        draw_step(mix, slot, scale, step)
        copy_slot(mix, slot, part)
        displace(mix, part, step, 1 - share)
        redraw_unused(mix, part)
        weights[b] = share * whole
    displace(mix, slot, step, -share if split else share)
    weights[a] = whole - weights[b] if split else whole
    log_ratio += _log_prior(mix, space.trial_columns, a)
    log_split = np.log(2 * whole * share * span / (count + split)) + log_part_ratio(mix, part, scale, step)
    if split:
        return count + 1, log_ratio + log_split
    _remove(space, b, count)
    return count - 1, log_ratio - log_split


@helper
def trade(mix: Mixture, count: int, step: Floats) -> float:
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
    log_stretch = np.log(stretch)
    for j in range(space.movable_count):
        log_ratio += log_stretch if step[j] else 0.0
    return log_ratio + _log_prior(mix, space.trial_columns, a) + _log_prior(mix, space.trial_columns, b)


@helper
def shift(mix: Mixture, count: int, step: Floats) -> float:
    space, k = mix.workspace, below(mix.chain, count)
    scale = np.exp(2 * uniform(mix.chain)) * 2 / np.sqrt(space.movable_count * mix.total * space.weights[k])
    slot = _replace(mix, k, count)
    draw_step(mix, slot, scale, step)
    displace(mix, slot, step, 1.0)
    return _log_prior(mix, space.trial_columns, k) - _log_prior(mix, space.columns, k)
