"""Allocation under Dirichlet and Pitman-Yor masses, with no truncation.

The state holds the occupied components with their masses, and the mass that is left. A few prior draws
share that remainder, as in Neal's eighth algorithm with Favaro and Teh's reuse of them. Units are
visited in turn; but as long as no cluster opens or closes their probabilities do not depend on each
other, so a whole tile is drawn at once, and only its remainder is drawn again after such an event.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.random import draw_log_gamma, draw_log_odds
from ddplang.native.special import logaddexp, softplus
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.tiles import FLOOR, draw_uniforms, exponentiate, log_total, pick, raise_tops, whole_vectors
from ddplang.sampler.slots import (
    begin_record,
    below,
    draw_slot,
    next_key,
    reserve,
    swap,
    unit_terms,
    urn_parameters,
    vacate,
)
from ddplang.sampler.state import Mixture, Move


@helper
def _redraw(mix: Mixture, changed: int, tops: Floats, scratch: Singles, first: int, last: int) -> None:
    """Draws units first to last of the tile, after the slots from position `changed` on have changed."""
    uniforms, totals, picks = scratch, shifted(scratch, TILE), shifted(scratch, 2 * TILE)
    count, wanted_first, wanted_last = mix.used + mix.fresh, first, last
    first, last = first & -8, whole_vectors(last)
    for position in range(mix.used, count):
        mix.log_weight[mix.order[position]] = mix.log_rest - mix.log_fresh
    for _ in range(2):
        if changed == 0:
            fill(shifted(tops, first), last - first, FLOOR)
            for position in range(count):
                slot = mix.order[position]
                raise_tops(mix.terms[slot], mix.log_weight[slot], tops, first, last)
        for position in range(changed, count):
            slot = mix.order[position]
            exponentiate(mix.terms[slot], mix.log_weight[slot], tops, shifted(mix.densities, slot * TILE), first, last)
        pick(mix.densities, TILE, mix.order, count, uniforms, totals, picks, first, last)
        out_of_range = 0
        for i in range(wanted_first, wanted_last if changed else 0):
            out_of_range += (totals[i] < 1e-20) | (totals[i] > 1e20)
        if out_of_range == 0:
            return
        changed = 0


@helper
def _close(mix: Mixture, slot: int) -> None:
    """An emptied component gives back its mass, and takes the place of one of the prior draws."""
    mix.log_rest = logaddexp(mix.log_rest, mix.log_weight[slot])
    vacate(mix, slot)
    swap(mix.order, mix.used + 1 + below(mix.chain, mix.fresh), mix.used + mix.fresh)


@helper
def _break_off(mix: Mixture, mass: float, discount: float) -> None:
    """The first free slot comes into use, with a size-biased share of the remainder."""
    slot = mix.order[mix.used]
    mix.used += 1
    log_odds = draw_log_odds(next_key(mix.chain), 1 - discount, mass + (mix.used - mix.heads) * discount)
    mix.log_weight[slot] = mix.log_rest - softplus(-log_odds)
    mix.log_rest -= softplus(log_odds)


@helper
def uncover(mix: Mixture, log_floor: float) -> None:
    """Draws unoccupied components until the mass that is left is under a floor."""
    mass, discount = urn_parameters(mix)
    while mix.log_rest > log_floor and reserve(mix, 1):
        draw_slot(mix, mix.order[mix.used], 0, next_key(mix.chain))
        _break_off(mix, mass, discount)


@helper
def forget_unoccupied(mix: Mixture) -> None:
    for position in range(mix.used - 1, mix.heads - 1, -1):
        slot = mix.order[position]
        if mix.count[slot] == 0:
            mix.log_rest = logaddexp(mix.log_rest, mix.log_weight[slot])
            vacate(mix, slot)


@helper
def _open(mix: Mixture, position: int, mass: float, discount: float) -> None:
    """A prior draw becomes occupied, and another replaces it."""
    swap(mix.order, position, mix.used)
    _break_off(mix, mass, discount)
    draw_slot(mix, mix.order[mix.used + mix.fresh - 1], 0, next_key(mix.chain))


@helper
def _take_plain_picks(mix: Mixture, z: Ints, picks: Singles, first: int, last: int) -> int:
    """Moves units until one might open or close a cluster, and returns its place."""
    counts, order, used = mix.count, mix.order, mix.used
    for i in range(first, last):
        old, position = z[i], int(picks[i])
        if old < 0 or position >= used or counts[old] == 1:
            return i
        z[i] = new = order[position]
        counts[old] -= 1
        counts[new] += 1
    return last


@Entry
def allocate_by_urn(move: Move) -> float:
    """Also serves a head with no tail, which has no prior draws. Units whose slot is -1 join afresh."""
    mix = move.mixture
    chain, z, tops, scratch = mix.chain, mix.z, stack(TILE), stack_singles(3 * TILE)
    picks = shifted(scratch, 2 * TILE)
    mass, discount = urn_parameters(mix) if mix.has_tail else (0.0, 0.0)
    records = begin_record(mix)
    for start in range(0, mix.units, mix.tile):
        size = min(mix.tile, mix.units - start)
        if not reserve(mix, mix.fresh):
            return 0.0
        for position in range(mix.used + mix.fresh):
            slot = mix.order[position]
            if position >= mix.used:
                draw_slot(mix, slot, 0, next_key(chain))
            unit_terms(mix, slot, mix.data, start, start + size, mix.terms[slot])
        draw_uniforms(next_key(chain), scratch, size)
        _redraw(mix, 0, tops, scratch, 0, size)
        if records:
            chain.log_likelihood += log_total(shifted(scratch, TILE), tops, size)
        i = _take_plain_picks(mix, shifted(z, start), picks, 0, size)
        while i < size:
            old, changed = z[start + i], -1
            if old >= 0:
                mix.count[old] -= 1
                if mix.count[old] == 0 and old >= mix.heads:
                    _close(mix, old)
                    changed = mix.used
                    _redraw(mix, changed, tops, scratch, i, i + 1)
            position = int(picks[i])
            new = mix.order[position]
            if position >= mix.used:
                if not reserve(mix, mix.fresh + 1):
                    return 0.0
                changed = mix.used
                _open(mix, position, mass, discount)
                slot = mix.order[mix.used + mix.fresh - 1]
                unit_terms(mix, slot, mix.data, start + i + 1, start + size, shifted(mix.terms[slot], i + 1))
            z[start + i] = new
            mix.count[new] += 1
            if changed >= 0:
                _redraw(mix, changed, tops, scratch, i + 1, size)
            i = _take_plain_picks(mix, shifted(z, start), picks, i + 1, size)
    return 1.0


@Entry
def draw_urn_masses(move: Move) -> float:
    """Given the partition, the occupied masses and the remainder are Dirichlet."""
    mix = move.mixture
    mass, discount = urn_parameters(mix)
    clusters = mix.used - mix.heads
    mix.log_rest = draw_log_gamma(next_key(mix.chain), mass + clusters * discount) if clusters else 0.0
    top = mix.log_rest
    for position in range(mix.heads, mix.used):
        slot = mix.order[position]
        mix.log_weight[slot] = draw_log_gamma(next_key(mix.chain), mix.count[slot] - discount)
        top = max(top, mix.log_weight[slot])
    total = np.exp(mix.log_rest - top)
    for position in range(mix.heads, mix.used):
        total += np.exp(mix.log_weight[mix.order[position]] - top)
    log_sum = top + np.log(total)
    mix.log_rest -= log_sum
    for position in range(mix.heads, mix.used):
        mix.log_weight[mix.order[position]] -= log_sum
    return 1.0
