"""Metropolis moves on the leading sticks and their locations, with the allocations among them summed out.

At stick k a unit's likelihood is before + left (V f + (1 - V) after), so a scan from the first stick to the
last costs a few passes over the units for each. It must be followed by a fresh allocation of all units.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import INDEX, TILE
from ddplang.runtime.jit import Entry, helper, invoke, shifted, stack
from ddplang.runtime.moves.gibbs import MAX_MOVABLE
from ddplang.runtime.moves.sticks import exchange, redraw_part, stick_count
from ddplang.runtime.moves.summed import displace, draw_step, factor_spread, fill_density, log_product
from ddplang.runtime.moves.tiles import FLOOR, exponentiate, raise_tops
from ddplang.runtime.special import INF
from ddplang.runtime.state import (
    Mixture,
    Move,
    accepted,
    copy_slot,
    evaluate,
    normal,
    reserve,
    slot_values,
    uniform,
    unit_terms,
)
from ddplang.runtime.structs import Singles

_WINS, _PASSES, _AFTER, ARRAYS_A_STICK = 0, 1, 2, 3
_FEW = 60


@helper
def _array(mix: Mixture, k: int, which: int) -> Singles:
    return mix.workspace.chances[ARRAYS_A_STICK * k + which]


@helper
def _fill_stick(mix: Mixture, slot: int, k: int) -> None:
    values = stack(TILE)
    for start in range(0, mix.units, TILE):
        size = min(TILE, mix.units - start)
        invoke(mix.sticks, mix.chain.memory, mix.offset[slot], mix.data.table, start, start + size, values)
        wins, passes = shifted(_array(mix, k, _WINS), start), shifted(_array(mix, k, _PASSES), start)
        for i in range(size):
            wins[i], passes[i] = values[i], 1 - values[i]


@helper
def _combine(mix: Mixture, stick: int, density: Singles, after: Singles, out: Singles) -> None:
    wins, passes = _array(mix, stick, _WINS), _array(mix, stick, _PASSES)
    for i in range(mix.units):
        out[i] = wins[i] * density[i] + passes[i] * after[i]


@helper
def _log_likelihood(mix: Mixture, stick: int, density: Singles, after: Singles) -> float:
    space = mix.workspace
    totals, before, left = space.totals, space.outside, space.densities[space.room - 1]
    _combine(mix, stick, density, after, totals)
    for i in range(mix.units):
        totals[i] = before[i] + left[i] * totals[i]
    return log_product(totals, mix.units)


@helper
def _prepare(mix: Mixture, count: int) -> None:
    space = mix.workspace
    before, left, beyond = space.outside, space.densities[space.room - 1], _array(mix, count - 1, _AFTER)
    for start in range(0, mix.units, TILE):
        size, tops = min(TILE, mix.units - start), shifted(space.tops, start)
        for i in range(size):
            slot = mix.z[start + i]
            in_head, inside = slot < mix.heads, 0 < slot_values(mix, slot)[INDEX] <= count
            before[start + i], left[start + i], beyond[start + i] = in_head, not in_head, not inside
            tops[i] = FLOOR if inside else INF
        for k in range(count):
            unit_terms(mix, mix.order[mix.heads + k], mix.data, start, start + size, mix.terms[k])
            raise_tops(mix.terms[k], 0.0, tops, 0, size)
        for k in range(count):
            exponentiate(mix.terms[k], 0.0, tops, shifted(space.densities[k], start), 0, size)
    for k in range(count - 1, -1, -1):
        _fill_stick(mix, mix.order[mix.heads + k], k)
        if k:
            _combine(mix, k, space.densities[k], _array(mix, k, _AFTER), _array(mix, k - 1, _AFTER))


@helper
def _trade_arrays(mix: Mixture, a: int, b: int) -> None:
    chances = mix.workspace.chances
    for which in (_WINS, _PASSES):
        first, second = ARRAYS_A_STICK * a + which, ARRAYS_A_STICK * b + which
        chances[first], chances[second] = chances[second], chances[first]


@helper
def _move_stick(mix: Mixture, k: int, coordinate: int, current: float) -> float:
    """A random walk in one coordinate, or with -1 a fresh prior draw. Returns the log likelihood."""
    space, chain = mix.workspace, mix.chain
    slot, trial, spare = mix.order[mix.heads + k], mix.order[mix.used], space.room - 2
    copy_slot(mix, slot, trial)
    log_ratio, scale = 0.0, shifted(space.stick_scales, k * space.stick_place_count + max(coordinate, 0))
    if coordinate < 0:
        redraw_part(mix, trial, True)
    else:
        slot_values(mix, trial)[space.stick_places[coordinate]] += scale[0] * normal(chain)
        log_ratio = evaluate(mix, mix.log_stick_prior, trial) - evaluate(mix, mix.log_stick_prior, slot)
    _fill_stick(mix, trial, spare)
    proposed = _log_likelihood(mix, spare, space.densities[k], _array(mix, k, _AFTER))
    success = accepted(chain, log_ratio + proposed - current)
    if chain.adapting and coordinate >= 0:
        scale[0] *= 1.12 if success else 0.93
    if success:
        copy_slot(mix, trial, slot)
        _trade_arrays(mix, k, spare)
    return proposed if success else current


@helper
def _move_atom(mix: Mixture, k: int, scale: float, current: float) -> float:
    """A random walk, or with a scale of 0 a fresh prior draw."""
    space, step = mix.workspace, stack(MAX_MOVABLE)
    slot, trial, spare = mix.order[mix.heads + k], mix.order[mix.used], space.room - 2
    copy_slot(mix, slot, trial)
    log_ratio = 0.0
    if scale == 0:
        redraw_part(mix, trial, False)
    else:
        draw_step(mix, scale, step)
        displace(mix, trial, step, 1.0)
        log_ratio = evaluate(mix, mix.log_prior, trial) - evaluate(mix, mix.log_prior, slot)
    fill_density(mix, trial, space.densities[spare])
    proposed = _log_likelihood(mix, k, space.densities[spare], _array(mix, k, _AFTER))
    if not accepted(mix.chain, log_ratio + proposed - current):
        return current
    copy_slot(mix, trial, slot)
    space.densities[k], space.densities[spare] = space.densities[spare], space.densities[k]
    return proposed


@helper
def _swap_with_next(mix: Mixture, k: int, current: float) -> float:
    space = mix.workspace
    rest = _array(mix, space.room - 2, _AFTER)
    _combine(mix, k, space.densities[k], _array(mix, k + 1, _AFTER), rest)
    proposed = _log_likelihood(mix, k + 1, space.densities[k + 1], rest)
    if not accepted(mix.chain, proposed - current):
        return current
    exchange(mix, mix.heads + k, False)
    _trade_arrays(mix, k, k + 1)
    space.densities[k], space.densities[k + 1] = space.densities[k + 1], space.densities[k]
    _combine(mix, k + 1, space.densities[k + 1], _array(mix, k + 1, _AFTER), _array(mix, k, _AFTER))
    return proposed


@helper
def _total(mix: Mixture, first: Singles, second: Singles) -> float:
    total = np.float32(0)
    for i in range(mix.units):
        total += first[i] * second[i]
    return float(total)


@Entry
def reshape_sticks(move: Move) -> float:
    mix = move.mixture
    chain, space = mix.chain, mix.workspace
    count = min(mix.leading, stick_count(mix), space.room - 2)
    if count == 0 or not reserve(mix, 1):
        return 0.0
    _prepare(mix, count)
    before, left, can_move = space.outside, space.densities[space.room - 1], factor_spread(space)
    current = _log_likelihood(mix, 0, space.densities[0], _array(mix, 0, _AFTER))
    for k in range(count if current > -INF else 0):
        if k + 1 < count and not mix.sticks_indexed:
            current = _swap_with_next(mix, k, current)
        # A prior draw is only worth trying on what few units depend on.
        for coordinate in range(
            -1 if _total(mix, left, left) < _FEW or not space.stick_place_count else 0, space.stick_place_count
        ):
            current = _move_stick(mix, k, coordinate, current)
        wins, passes = _array(mix, k, _WINS), _array(mix, k, _PASSES)
        expected = 1 + _total(mix, left, wins)
        if expected < _FEW:
            current = _move_atom(mix, k, 0.0, current)
        for _ in range(space.repeats if can_move else 0):
            scale = np.exp(1.5 * uniform(chain)) * 2 / np.sqrt(space.movable_count * expected)
            current = _move_atom(mix, k, scale, current)
        density = space.densities[k]
        for i in range(mix.units):
            before[i] += left[i] * wins[i] * density[i]
            left[i] *= passes[i]
    return 1.0
