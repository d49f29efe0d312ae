"""Moves one unit to another cluster, or to a new one, and draws both clusters' locations afresh.

A unit of many rows shapes its cluster's locations so much that, given them, it never leaves. Where the
locations' updates are exact, this is the move with them integrated out.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, stack
from ddplang.native.special import INF, lgamma
from ddplang.sampler.moves.split_merge import fit, log_joint
from ddplang.sampler.slots import (
    accepted,
    below,
    copy_slot,
    draw_slot,
    gather,
    next_key,
    occupy,
    reserve,
    uniform,
    unit_terms,
    urn_parameters,
    vacate,
)
from ddplang.sampler.state import PROPOSE, SCORE, Mixture, Move

_OPENS = 0.2  # the chance of proposing a new cluster
_TEMPER = 0.5


@helper
def _weigh(mix: Mixture, unit: int, own: int) -> None:
    """Leaves in `log_weight`, which is drawn afresh before its next use, the log chance of proposing each cluster."""
    out, top, total = stack(1), -INF, 0.0
    for position in range(mix.heads, mix.used):
        slot = mix.order[position]
        unit_terms(mix, slot, mix.data, unit, unit + 1, out)
        mix.log_weight[slot] = _TEMPER * out[0] if slot != own and out[0] > -INF else -INF
        top = max(top, mix.log_weight[slot])
    for position in range(mix.heads, mix.used):
        total += np.exp(mix.log_weight[mix.order[position]] - top)
    for position in range(mix.heads, mix.used):
        mix.log_weight[mix.order[position]] += np.log((1 - _OPENS) / total) - top


@helper
def _redraw(mix: Mixture, launch: int, slot: int, first: int, last: int, mode: int, goal: int) -> float:
    """Proposes or scores locations for some gathered units, from a slot's or else from a prior draw."""
    if first == last:
        return 0.0
    if launch < 0:
        draw_slot(mix, slot, 0, next_key(mix.chain))
    else:
        copy_slot(mix, launch, slot)
    return fit(mix, slot, mix.spare, first, last, mode, goal)


@helper
def _joint(mix: Mixture, slot: int, first: int, last: int, discount: float) -> float:
    return log_joint(mix, slot, mix.spare, first, last, discount) if first < last else 0.0


@helper
def _exchange(mix: Mixture, first: int, second: int, spare: int) -> None:
    copy_slot(mix, first, spare)
    copy_slot(mix, second, first)
    copy_slot(mix, spare, second)


@Entry
def transfer_unit(move: Move) -> float:
    mix = move.mixture
    chain, z, unit = mix.chain, mix.z, below(mix.chain, mix.units)
    source = z[unit]
    if source < mix.heads or not reserve(mix, 4):
        return 0.0
    _weigh(mix, unit, source)
    target, left = -1, uniform(chain) - _OPENS
    for position in range(mix.heads, mix.used):
        if left > 0:
            target = mix.order[position]
            left -= np.exp(mix.log_weight[target])
    closes, opens = mix.count[source] == 1, target < 0
    if not left <= 0 or target == source or (closes and opens):
        return 0.0
    log_ratio = -np.log(_OPENS) if opens else -mix.log_weight[target]

    # Gathered as the source's other units, this unit, and the target's units.
    size, stays = mix.count[source], 0
    for other in range(mix.units):
        if z[other] == source and other != unit:
            mix.members[stays], stays = other, stays + 1
        elif z[other] == target:
            mix.members[size], size = other, size + 1
    mix.members[stays] = unit
    gather(mix, mix.data, mix.members, size, mix.spare)
    mass, discount = urn_parameters(mix)
    new_source, new_target, spare = mix.order[mix.used], mix.order[mix.used + 1], mix.order[mix.used + 2]
    adapting, chain.adapting = chain.adapting, 0
    log_ratio -= _redraw(mix, source, new_source, 0, stays, PROPOSE, source)
    log_ratio -= _redraw(mix, target, new_target, stays, size, PROPOSE, source)
    log_ratio += _redraw(mix, -1 if closes else new_source, spare, 0, stays + 1, SCORE, source)
    log_ratio += _redraw(mix, new_target, spare, stays + 1, size, SCORE, max(target, 0))
    chain.adapting = adapting
    log_ratio += _joint(mix, new_source, 0, stays, discount) + _joint(mix, new_target, stays, size, discount)
    log_ratio -= _joint(mix, source, 0, stays + 1, discount) + _joint(mix, target, stays + 1, size, discount)
    if opens or closes:
        log_gain = np.log(mass + (mix.used - mix.heads - closes) * discount) - lgamma(1 - discount)
        log_ratio += log_gain if opens else -log_gain
    if closes:
        log_ratio += np.log(_OPENS)
    else:
        _exchange(mix, source, new_source, spare)
        _weigh(mix, unit, target)
        log_ratio += mix.log_weight[source]
        _exchange(mix, source, new_source, spare)
    if not accepted(chain, log_ratio):
        return 0.0

    if opens:
        target = new_target
        occupy(mix, target)
        mix.count[target] = 0
    copy_slot(mix, new_target, target)
    copy_slot(mix, new_source, source)
    z[unit] = target
    mix.count[source] -= 1
    mix.count[target] += 1
    if closes:
        vacate(mix, source)
    return 1.0
