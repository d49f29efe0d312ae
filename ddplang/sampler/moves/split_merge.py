"""Jain and Neal's split-merge move, for any kernel and prior.

Two units are picked. A few restricted Gibbs scans from the prior give a launch state for keeping them
apart and another for keeping them together; one more scan from each is the proposal.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, stack, stack_singles
from ddplang.native.special import lgamma, logistic, softplus
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.tiles import draw_uniforms
from ddplang.sampler.slots import (
    accepted,
    apply_updates,
    below,
    draw_slot,
    gather,
    log_prior_of,
    next_key,
    occupy,
    reserve,
    row_at,
    slot_values,
    unit_terms,
    urn_parameters,
    vacate,
)
from ddplang.sampler.state import COMPANIONS, PROPOSE, SAMPLE, SCORE, Batch, Mixture, Move

_LAUNCH_SCANS = 3


@helper
def fit(mix: Mixture, slot: int, batch: Batch, first: int, last: int, mode: int, goal: int) -> float:
    focus = mix.chain.focus
    focus.mode, focus.goal, focus.position, focus.launching = mode, slot_values(mix, goal), 0, True
    start, stop = row_at(mix, batch, first), row_at(mix, batch, last)
    log_density = apply_updates(mix, mix.updates, mix.update_count, slot, batch.table, start, stop)
    focus.launching = False
    return log_density


@helper
def log_joint(mix: Mixture, slot: int, batch: Batch, first: int, last: int, discount: float) -> float:
    terms, total = stack(TILE), log_prior_of(mix, slot) + lgamma(last - first - discount)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        unit_terms(mix, slot, batch, start, start + size, terms)
        for i in range(size):
            total += terms[i]
    return total


@helper
def _divide(mix: Mixture, left: int, right: int, size: int, on_left: int, kept: int) -> tuple[int, float]:
    """Draws a side for each unit after the two anchors, or with a slot to be `kept` reads their present sides.

    Leaves the left units first in `by_slot`, and returns their number and the log probability of the sides.
    """
    log_odds, others, uniforms = stack(TILE), stack(TILE), stack_singles(TILE)
    prior_odds = np.log(on_left / (size - on_left))
    front, back, log_probability = 1, size - 1, 0.0
    mix.sides[0], mix.sides[back] = 0, 1
    for start in range(2, size, TILE):
        count = min(TILE, size - start)
        unit_terms(mix, left, mix.spare, start, start + count, log_odds)
        unit_terms(mix, right, mix.spare, start, start + count, others)
        draw_uniforms(next_key(mix.chain), uniforms, count)
        for i in range(count):
            gap = log_odds[i] - others[i] + prior_odds
            log_odds[i] = gap if gap == gap else 0.0
            others[i] = 1.0 if uniforms[i] < logistic(log_odds[i]) else -1.0
        for i in range(count if kept >= 0 else 0):
            others[i] = 1.0 if mix.z[mix.members[start + i]] == kept else -1.0
        for i in range(count):
            log_probability -= softplus(-others[i] * log_odds[i])
        for i in range(count):
            goes_left = others[i] > 0
            mix.sides[front if goes_left else back - 1] = start + i
            front, back = front + goes_left, back - 1 + goes_left
    gather(mix, mix.spare, mix.sides, size, mix.by_slot)
    return front, log_probability


@helper
def _occupy(mix: Mixture, slot: int, first: int, last: int) -> None:
    occupy(mix, slot)
    mix.count[slot] = last - first
    for i in range(first, last):
        mix.z[mix.members[mix.sides[i]]] = slot


@Entry
def split_or_merge(move: Move) -> float:
    mix = move.mixture
    chain, z, members = mix.chain, mix.z, mix.members
    if mix.units < 2 or not reserve(mix, 3):
        return 0.0
    members[0] = below(chain, mix.units)
    members[1] = (members[0] + 1 + below(chain, mix.units - 1)) % mix.units
    if mix.grouped and below(chain, 5):  # among many clusters, two random units are seldom worth merging
        companion = mix.companions[members[0] * COMPANIONS + below(chain, COMPANIONS)]
        members[1] = members[1] if companion == members[0] else companion
    first, second, size = z[members[0]], z[members[1]], 2
    if min(first, second) < mix.heads:
        return 0.0
    for unit in range(mix.units):
        members[size] = unit
        size += ((z[unit] == first) | (z[unit] == second)) & (unit != members[0]) & (unit != members[1])
    gather(mix, mix.data, members, size, mix.spare)
    splitting = first == second
    left, right, whole = mix.order[mix.used], mix.order[mix.used + 1], mix.order[mix.used + 2]
    for position in range(mix.used, mix.used + 3):
        draw_slot(mix, mix.order[position], 0, next_key(chain))
    adapting, chain.adapting = chain.adapting, 0

    log_ratio, on_left = 0.0, size // 2  # of the split state to the merged one
    fit(mix, left, mix.spare, 0, 1, SAMPLE, left)
    fit(mix, right, mix.spare, 1, 2, SAMPLE, right)
    for scan in range(_LAUNCH_SCANS + 1):
        last = scan == _LAUNCH_SCANS
        mode = SAMPLE if not last else PROPOSE if splitting else SCORE
        on_left, log_sides = _divide(mix, left, right, size, on_left, first if mode == SCORE else -1)
        log_split = fit(mix, left, mix.by_slot, 0, on_left, mode, first)
        log_split += fit(mix, right, mix.by_slot, on_left, size, mode, second)
        mode = SAMPLE if not last else SCORE if splitting else PROPOSE
        log_ratio = fit(mix, whole, mix.spare, 0, size, mode, first) - log_split - log_sides
    chain.adapting = adapting

    mass, discount = urn_parameters(mix)
    clusters = mix.used - mix.heads - (not splitting)
    log_ratio += np.log(mass + clusters * discount) - lgamma(1 - discount)
    log_ratio += log_joint(mix, left, mix.by_slot, 0, on_left, discount)
    log_ratio += log_joint(mix, right, mix.by_slot, on_left, size, discount)
    log_ratio -= log_joint(mix, whole, mix.spare, 0, size, discount)
    if not accepted(chain, log_ratio if splitting else -log_ratio):
        return 0.0
    vacate(mix, first)
    if splitting:
        _occupy(mix, left, 0, on_left)
        _occupy(mix, right, on_left, size)
    else:
        vacate(mix, second)
        _occupy(mix, whole, 0, size)
    return 1.0
