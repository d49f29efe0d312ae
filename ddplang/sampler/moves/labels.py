"""Moves that change the order of explicit sticks, given the allocations."""

from __future__ import annotations

from ddplang.native.jit import Entry, helper, stack
from ddplang.plan.sites import INDEX
from ddplang.sampler.moves.sticks import MANY_UNITS, sticks_to_move
from ddplang.sampler.slots import accepted, apply_updates, below, copy_slot, evaluate, reserve, slot_values, swap
from ddplang.sampler.state import PROPOSE, SCORE, Mixture, Move
from ddplang.sampler.updates.terms import over_later, over_own, over_rows


@helper
def _exchange(mix: Mixture, position: int, sticks_stay: bool) -> None:
    """Swaps a slot with the next. Its own inverse."""
    first, second = slot_values(mix, mix.order[position]), slot_values(mix, mix.order[position + 1])
    swap(mix.order, position, position + 1)
    for place in range(mix.width):
        if place == INDEX or (sticks_stay and mix.in_stick[place]):
            first[place], second[place] = second[place], first[place]


@helper
def _pair_evidence(mix: Mixture, position: int, sticks_stay: bool) -> float:
    """The part of the log posterior that `_exchange` can change."""
    out, table = stack(1), mix.by_slot.table
    first, second = mix.order[position], mix.order[position + 1]
    out[0] = 0.0
    over_rows(mix.log_lost, mix, mix.offset[first], table, mix.first_row[second], mix.last_row[second], out, 1)
    for slot in (first, second):
        if sticks_stay or mix.sticks_indexed:
            over_own(mix.log_won, mix, slot, out, 1)
        if mix.sticks_indexed and not sticks_stay:
            over_later(mix.log_lost, mix, mix.offset[slot], position + 1, out, 1)
            out[0] += evaluate(mix, mix.log_stick_prior, slot)
    return out[0]


@Entry
def swap_labels(move: Move) -> float:
    """Neighbours change places, with their sticks or without, which frees the order that clusters formed in."""
    mix = move.mixture
    sticks_stay, successes = mix.chain.sweeps % 3 == 0, 0
    for position in range(mix.heads + sticks_to_move(mix, False) - 2, mix.heads - 1, -1):
        before = _pair_evidence(mix, position, sticks_stay)
        _exchange(mix, position, sticks_stay)
        if accepted(mix.chain, _pair_evidence(mix, position, sticks_stay) - before):
            successes += 1
        else:
            _exchange(mix, position, sticks_stay)
    return successes / mix.window


@helper
def _refit_pair(mix: Mixture, position: int, mode: int, goals: int) -> float:
    """Proposes two neighbouring sticks given their rows, or scores those of the slots from position `goals`."""
    focus, log_density = mix.chain.focus, 0.0
    for k in range(2):
        slot, focus.position = mix.order[position + k], position + k
        start, stop, focus.goal = mix.first_row[slot], mix.last_row[slot], slot_values(mix, mix.order[goals + k])
        for scan in range(2):
            focus.mode = mode if scan else PROPOSE
            found = apply_updates(mix, mix.stick_updates, mix.stick_update_count, slot, mix.by_slot.table, start, stop)
        log_density += found
    return log_density


@helper
def _stick_evidence(mix: Mixture, position: int) -> float:
    out = stack(1)
    out[0] = 0.0
    for k in range(position, position + 2):
        slot = mix.order[k]
        over_own(mix.log_won, mix, slot, out, 1)
        over_later(mix.log_lost, mix, mix.offset[slot], k, out, 1)
        out[0] += evaluate(mix, mix.log_stick_prior, slot)
    return out[0]


@helper
def _copy_pair(mix: Mixture, source: int, target: int) -> None:
    for k in range(2):
        copy_slot(mix, mix.order[source + k], mix.order[target + k])


@Entry
def reorder(move: Move) -> float:
    """Two neighbours change places and get sticks that suit their new ones, so that large clusters can too."""
    mix = move.mixture
    count = sticks_to_move(mix, True)
    if count < 2 or not reserve(mix, 4):
        return 0.0
    position, old, new = mix.heads + below(mix.chain, count - 1), mix.used, mix.used + 2
    facing = 0  # the same after the move, so it may decide how often the cost is paid
    for later in range(position, mix.used):
        facing += mix.count[mix.order[later]]
    if facing == 0 or below(mix.chain, facing) >= mix.total / 15 + MANY_UNITS:
        return 0.0
    _copy_pair(mix, position, old)
    log_ratio = -_stick_evidence(mix, position)
    _exchange(mix, position, False)
    log_ratio -= _refit_pair(mix, position, PROPOSE, old)
    log_ratio += _stick_evidence(mix, position)
    _copy_pair(mix, position, new)
    _exchange(mix, position, False)
    log_ratio += _refit_pair(mix, position, SCORE, old)
    success = accepted(mix.chain, log_ratio)
    if success:
        swap(mix.order, position, position + 1)
    _copy_pair(mix, new if success else old, position)
    return success
