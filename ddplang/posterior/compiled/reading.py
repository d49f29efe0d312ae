"""Evaluates functions of stored draws at new rows.

Rows come in groups of equal size, each giving one output: their weighted average.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, choose, helper, invoke, larger, shifted, stack
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.random import draw_uniform, fold
from ddplang.native.special import INF, exp, log, scaled
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import (
    ALLOCATION,
    LOG_MEAN,
    MEAN,
    MEMBERSHIP,
    UNMIXED,
    Request,
    Stored,
    draw_lacking,
    exponentiate,
    load_draw,
    weigh,
    weigh_all,
)
from ddplang.sampler.state import Mixture


@helper
def mix_tile(request: Request, first: int, last: int, only: int, out: Floats) -> None:
    """Sums over every choice of one component from each mixture; with `only`, that slot of the target's."""
    if request.is_nested:
        request.nesting.mix_tile(request, first, last, out)
        return
    chain, size, plain = request.chain, last - first, request.mode == MEAN
    joint, values, tops = stack(TILE), stack(TILE), stack(TILE)
    table, combinations, at, nothing = chain.mixtures[0].data.table, 1, 0, 0.0 if plain else -INF
    for index in range(chain.mixture_count):
        combinations *= 1 if only >= 0 and index == request.target else chain.mixtures[index].used
    fill(out, size, 0.0)
    fill(tops, size, -1e308)
    for combination in range(combinations):
        rest, live, weights = combination, 0, joint
        for index in range(chain.mixture_count):
            mix = chain.mixtures[index]
            slot, rest = (only, rest) if only >= 0 and index == request.target else (rest % mix.used, rest // mix.used)
            at, terms, live = mix.offset[slot], mix.terms[slot], 0
            for i in range(size if index else 0):
                joint[i] = choose(plain, weights[i] * terms[i], weights[i] + terms[i])
            weights = joint if index else terms
            while live < size and weights[live] == nothing:
                live += 1
            if live == size:
                break
            draw_lacking(mix, request.stored[index], slot)
            if chain.mixture_count > 1:
                fill(shifted(table[index], first), size, at)
        if live == size:
            continue
        invoke(request.routine, chain.memory, at, table, first, last, values)
        if plain:
            for i in range(size):
                out[i] += scaled(weights[i], values[i])
            continue
        if combinations == 1:
            for i in range(size):
                term = weights[i] + values[i]
                out[i] = choose(term == term, min(term, 1e308), -INF)
            return
        for i in range(size):
            term = weights[i] + values[i]
            gap = choose(term == term, min(term, 1e308), -INF) - tops[i]
            ratio = exp(-abs(gap))
            out[i] = choose(gap > 0, out[i] * ratio + 1, out[i] + ratio)
            tops[i] = choose(gap > 0, min(term, 1e308), tops[i])
    for i in range(0 if plain else size):
        out[i] = log(out[i]) + tops[i]


@helper
def _sum_weights(request: Request, start: int, stop: int) -> None:
    """Gives each row the log of the sum of the second routine's weights, over the components and its run of nodes."""
    routine, mode = request.routine, request.mode
    request.routine, request.mode = request.predictor, LOG_MEAN
    for first in range(start, stop, TILE):
        weigh_all(request, first, min(first + TILE, stop))
        mix_tile(request, first, min(first + TILE, stop), -1, shifted(request.predictors, first))
    request.routine, request.mode = routine, mode
    for first in range(start, stop, request.nodes):
        logs = shifted(request.predictors, first)
        fill(logs, request.nodes, _finish_unit(logs, request.nodes, 0, LOG_MEAN))


@helper
def evaluate_outputs(request: Request, start: int, stop: int, arguments: Floats, out: Floats, weighed: bool) -> None:
    """Some outputs, for the draw that is loaded. Where they are one tile, its masses may be `weighed` already."""
    group, results = request.group, request.results if request.group > 1 else out
    for output in range(start, stop):
        for row in range(output * group, (output + 1) * group):
            request.argument[row] = arguments[output]
    if request.predictor and not weighed:
        _sum_weights(request, start * group, stop * group)
    for first in range(start * group, stop * group, TILE):
        last, table = min(first + TILE, stop * group), request.chain.mixtures[0].data.table
        if request.mode == UNMIXED:
            invoke(request.routine, request.chain.memory, 0, table, first, last, shifted(results, first))
            continue
        if not weighed:
            weigh_all(request, first, last)
        mix_tile(request, first, last, -1, shifted(results, first))
    for output in range(start, stop if group > 1 else 0):
        rows, top = shifted(results, output * group), -1e308
        if request.mode == LOG_MEAN:
            for i in range(group):
                top = max(top, rows[i])
            for i in range(group):
                rows[i] = exp(rows[i] - top)
        total = dot(request.row_weights, rows, group)
        out[output] = np.log(total) + top if request.mode == LOG_MEAN else total


@Entry
def evaluate_draws(request: Request, first: int, last: int, out: Floats) -> float:
    outputs = request.rows // request.group
    for draw in range(first, last):
        load_draw(request, draw)
        arguments = shifted(request.arguments, draw * request.argument_stride)
        evaluate_outputs(request, 0, outputs, arguments, shifted(out, (draw - first) * outputs), False)
        if request.chain.halted:
            return 0.0
    return 1.0


@helper
def _finish_unit(sums: Floats, count: int, key: int, mode: int) -> float:
    top, total = -1e308, 0.0
    for slot in range(count):
        top = max(top, sums[slot])
    for slot in range(count):
        total += exp(sums[slot] - top)
    left, slot = draw_uniform(key) * total, -1
    while mode == ALLOCATION and left > 0 and slot < count - 1:
        slot += 1
        left -= exp(sums[slot] - top)
    return slot if mode == ALLOCATION else top + np.log(total)


@helper
def _share_out(request: Request, draw: int, count: int, out: Floats) -> None:
    """A unit's chance of each group of slots. The draw's arguments give a slot's group; later slots are in the last."""
    sums, known, groups = request.work, request.argument_stride, request.channels
    log_total = _finish_unit(sums, count, 0, LOG_MEAN)
    fill(out, groups, 0.0)
    for slot in range(count if log_total > -1e308 else 0):
        out[int(request.arguments[draw * known + slot]) if slot < known else groups - 1] += exp(sums[slot] - log_total)


@helper
def _mix_by_slot(request: Request, start: int, size: int, unit: int) -> None:
    """Into the terms of the target's slots. The tile starts within that unit."""
    mix, starts, logs = request.chain.mixtures[request.target], request.unit_starts, stack(TILE)
    if request.is_nested:
        request.nesting.by_slot(request, start, start + size, unit)
        return
    for i in range(size):  # a unit's mass counts in its first row
        unit += start + i == starts[unit + 1]
        for slot in range(mix.used if start + i > starts[unit] else 0):
            mix.terms[slot][i] = 0.0
    for slot in range(mix.used):
        mix_tile(request, start, start + size, slot, logs)
        copy(logs, mix.terms[slot], size)


@helper
def _allocate_tile(mix: Mixture, size: int, key: int, unit: int, slots: Floats) -> None:
    """What `_finish_unit` draws, for a tile of units that are one row each."""
    tops, left = stack(TILE), stack(TILE)
    for i in range(size):
        tops[i], left[i], slots[i] = -1e308, 0.0, 0.0
    for slot in range(mix.used):
        terms = mix.terms[slot]
        for i in range(size):
            tops[i] = larger(tops[i], terms[i])
    for slot in range(mix.used):
        terms = mix.terms[slot]
        for i in range(size):
            terms[i] = exp(terms[i] - tops[i])
            left[i] += terms[i]
    for i in range(size):
        left[i] *= draw_uniform(fold(key, unit + i))
    for slot in range(mix.used - 1):
        terms = mix.terms[slot]
        for i in range(size):
            left[i] -= terms[i]
            slots[i] += left[i] > 0


@Entry
def weigh_units(request: Request, first: int, last: int, out: Floats) -> float:
    """Each unit's log likelihood summed over the target's components, a draw of its component, or their chances."""
    mix, starts, sums, done = request.chain.mixtures[request.target], request.unit_starts, request.work, 0
    units_are_rows = starts[request.units] == request.units
    for draw in range(first, last):
        load_draw(request, draw)
        unit, count, key = 0, 0, fold(fold(request.keys[draw], 1 << 21), request.salt)
        for start in range(0, request.rows, TILE):
            size = min(TILE, request.rows - start)
            weigh_all(request, start, start + size)
            if request.mode == LOG_MEAN and units_are_rows:
                mix_tile(request, start, start + size, -1, shifted(out, done))
                done += size
                continue
            _mix_by_slot(request, start, size, unit)
            if request.mode == ALLOCATION and units_are_rows:
                _allocate_tile(mix, size, key, unit, shifted(out, done))
                unit, done = unit + size, done + size
                continue
            for i in range(size):
                opens = start + i == starts[unit]
                count = mix.used if opens else count
                for slot in range(count):
                    sums[slot] = mix.terms[slot][i] + (0.0 if opens else sums[slot])
                if start + i + 1 == starts[unit + 1] and request.mode == MEMBERSHIP:
                    _share_out(request, draw, count, shifted(out, done * request.channels))
                    unit, done = unit + 1, done + 1
                elif start + i + 1 == starts[unit + 1]:
                    out[done] = _finish_unit(sums, count, fold(key, unit), request.mode)
                    unit, done = unit + 1, done + 1
        if request.chain.halted:
            return 0.0
    return 1.0


@helper
def pick_slots(mix: Mixture, stored: Stored, first: int, size: int, key: int, slots: Floats) -> None:
    """Draws a slot for each row of a tile. Rounding may leave a row over, which takes the last that has any mass."""
    left, keys = stack(TILE), shifted(stored.unit_keys, first)
    weigh(mix, stored, first, first + size)
    for i in range(size):
        left[i], slots[i] = draw_uniform(fold(key, keys[i])), 0.0
    for position in range(mix.used):
        slot, waiting = mix.order[position], 0
        weights = mix.terms[slot]
        exponentiate(weights, size)
        for i in range(size):
            slots[i] = choose(left[i] <= 0, slots[i], choose(weights[i] > 0, float(slot), slots[i]))
            left[i] = choose(left[i] <= 0, 0.0, left[i] - weights[i])
            waiting += left[i] != 0
        if not waiting:
            break


@Entry
def predict_draws(request: Request, first: int, last: int, out: Floats) -> float:
    """Picks a component for each unit, and runs the routine there."""
    chain, values, chosen = request.chain, request.work, stack(TILE)
    table = chain.mixtures[0].data.table
    for draw in range(first, last):
        load_draw(request, draw)
        key = fold(fold(request.keys[draw], 1), request.salt)
        for start in range(0, request.rows, TILE):
            size = min(TILE, request.rows - start)
            if request.is_nested:
                request.nesting.pick(request, start, start + size, key)
                copy(shifted(table[chain.mixture_count - 1], start), chosen, size)
            for index in range(0 if request.is_nested else chain.mixture_count):
                mix, stored = chain.mixtures[index], request.stored[index]
                pick_slots(mix, stored, start, size, fold(key, 1 + index), chosen)
                for i in range(size):
                    draw_lacking(mix, stored, int(chosen[i]))
                    chosen[i] = mix.offset[int(chosen[i])]
                    if chain.mixture_count > 1:
                        table[index][start + i] = chosen[i]
            chain.memory.key = fold(key, 0)
            for i in range(size):
                invoke(request.routine, chain.memory, int(chosen[i]), table, start + i, start + i + 1, values)
                for channel in range(request.channels):
                    out[((draw - first) * request.rows + start + i) * request.channels + channel] = values[
                        channel * TILE
                    ]
        if chain.halted:
            return 0.0
    return 1.0
