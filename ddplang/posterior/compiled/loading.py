"""Loads a stored draw, and weighs its components in each row.

A stored draw holds the components that the data touched. The rest are drawn from the draw's own key, so
every call sees the same random distribution.
"""

from __future__ import annotations

import numpy as np

from ddplang.ir.blocks import MAX_COMPONENTS
from ddplang.native.jit import choose, helper, invoke, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.random import draw_log_odds, fold
from ddplang.native.special import INF, NAN, exp, softplus
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.driver import LOG_REST, SLOTS, SUMMARY
from ddplang.sampler.moves.sticks import append_stick, stick_count, unit_sticks
from ddplang.sampler.slots import draw_slot, fill_blanks, reserve, slot_values, unit_terms, urn_parameters
from ddplang.sampler.state import Chain, Mixture

LOG_MEAN, MEAN, UNMIXED, ALLOCATION = 0, 1, 2, 3

_LOG_NEGLIGIBLE = np.log(1e-6)
_MAX_BROKEN, _USUAL_SPREAD, _EXCESS_VARIANCE = 64, 128, 0.01
_NULL_REACH = 64
# What a slot lacks, kept in its count. An urn's masses do not need its locations, so those wait until they are read.
_NOTHING, _BLANKS, _EVERYTHING = 0, 1, 2


class Stored(Struct):
    """One mixture's part of the draws."""

    components: Floats  # each is a log mass, then a slot
    width: int
    firsts: Ints  # each draw's first component
    summary: int  # where its numbers start in a row of the trace
    sources: Ints  # for each place of a slot, the place in a stored one; -1 for what the fit never saw
    pinned: Ints  # for each row, which tracked unit it belongs to, or -1
    unit_keys: Ints  # rows with equal keys share a new unit's component
    key: int
    positions: Floats
    sticks: int  # how many the present draw stored
    reach: int  # and how many it may have in all


class Request(Struct):
    chain: Chain
    routine: int
    mode: int
    stored: list[Stored]
    trace: Floats
    trace_width: int
    shared_start: int
    shared_sources: Ints
    keys: Ints
    salt: int
    rows: int
    columns: int
    group: int
    row_weights: Floats
    argument: Floats  # the column of the table that `arguments` are written to
    arguments: Floats  # for each output
    argument_stride: int  # between draws; 0 where all draws have the same
    points: Ints  # outputs at one point have the same rows
    whole: int
    channels: int
    target: int  # the mixture whose units are weighed
    units: int
    unit_starts: Ints
    by_kind: int  # whether a row counts only the target's components of the kind that is its argument
    outputs: int  # of an average, which has one point
    predictor: int  # its second routine
    predictors: Floats  # the column of the table in which the first reads that
    nodes: int  # rows in a run, which share one sum of the weights that the second routine gives
    results: Floats
    work: Floats
    work_size: int


@helper
def _unpack(stored: Floats, sources: Ints, values: Floats, size: int) -> bool:
    """Returns whether anything is left to draw."""
    blanks = False
    for place in range(size):
        values[place] = stored[sources[place]] if sources[place] >= 0 else NAN
        blanks |= sources[place] < 0
    return blanks


@helper
def draw_lacking(mix: Mixture, stored: Stored, slot: int) -> None:
    if mix.count[slot] == _EVERYTHING:
        draw_slot(mix, slot, 0, fold(stored.key, slot))
    elif mix.count[slot] == _BLANKS:
        fill_blanks(mix, slot, fold(stored.key, slot))
    mix.count[slot] = _NOTHING


@helper
def _add_component(mix: Mixture, log_weight: float) -> None:
    if reserve(mix, 1):
        slot_values(mix, mix.used)[KIND] = mix.heads
        mix.log_weight[mix.used], mix.count[mix.used] = log_weight, _EVERYTHING
        mix.used += 1


@helper
def _complete_urn(mix: Mixture, key: int, log_rest: float) -> None:
    """Breaks up the remainder; what then is left is spread over as many atoms as give it the right variance."""
    mass, discount = urn_parameters(mix)
    for _ in range(_MAX_BROKEN):
        if log_rest < _LOG_NEGLIGIBLE:
            break
        log_odds = draw_log_odds(
            fold(fold(key, mix.used), 1 << 20), 1 - discount, mass + (mix.used - mix.heads + 1) * discount
        )
        _add_component(mix, log_rest - softplus(-log_odds))
        log_rest -= softplus(log_odds)
    matched = (mass + (mix.used - mix.heads) * discount + 1) / (1 - discount)
    squares = 0.0  # of the masses so far, in units of the remainder; a variance goes by the sum of them all
    for slot in range(mix.heads, mix.used):
        squares += np.exp(2 * (mix.log_weight[slot] - log_rest))
    enough = max(1 / (1 / matched + _EXCESS_VARIANCE * (squares + 1 / matched)), _USUAL_SPREAD)
    count = 1 if log_rest < _LOG_NEGLIGIBLE else int(min(matched + 0.5, enough, MAX_COMPONENTS))
    for _ in range(count):
        _add_component(mix, log_rest - np.log(count))


@helper
def load_draw(request: Request, draw: int) -> None:
    """Here a stored component's slot is its stored position."""
    chain, row = request.chain, shifted(request.trace, draw * request.trace_width)
    chain.memory.draw_key = fold(request.keys[draw], 1 << 20)
    if _unpack(shifted(row, request.shared_start), request.shared_sources, chain.memory.values, chain.shared_size):
        chain.memory.key = fold(request.keys[draw], 0)
        invoke(chain.draw_shared, chain.memory, 0, chain.mixtures[0].data.table, 0, 0, row)
    for index in range(chain.mixture_count):
        mix, stored = chain.mixtures[index], request.stored[index]
        summary = shifted(row, stored.summary)
        stored.key, stored.positions = fold(request.keys[draw], 2 + index), shifted(summary, SUMMARY)
        for position in range(mix.used):
            mix.order[position] = position
        mix.used = 0
        if not reserve(mix, int(summary[SLOTS])):
            return
        mix.used = int(summary[SLOTS])
        for slot in range(mix.used):
            component = shifted(stored.components, (stored.firsts[draw] + slot) * (1 + stored.width))
            mix.log_weight[slot] = component[0]
            blanks = _unpack(shifted(component, 1), stored.sources, slot_values(mix, slot), mix.width)
            mix.count[slot] = _BLANKS if blanks and slot >= mix.heads else _NOTHING
            if not mix.has_urn:
                draw_lacking(mix, stored, slot)
        stored.sticks = stick_count(mix)
        # Sticks that never use up the mass must end somewhere; the fit showed that the later ones are negligible.
        stored.reach = 4 * stored.sticks + _NULL_REACH if mix.has_null and mix.limit > MAX_COMPONENTS else mix.limit
        if mix.has_urn:
            _complete_urn(mix, stored.key, summary[LOG_REST])


@helper
def _weigh_sticks(mix: Mixture, stored: Stored, first: int, last: int) -> None:
    """Each row stops at its own tolerance, so its masses do not depend on which other rows are asked for."""
    left, logs, size = stack(TILE), stack(2 * TILE), last - first
    known = stored.sticks
    fill(left, size, 0.0)
    position, unfinished = mix.heads, True
    while position < mix.used - mix.has_null or (unfinished and stick_count(mix) < stored.reach):
        if position == mix.used - mix.has_null and not append_stick(mix, fold(stored.key, mix.used)):
            return
        slot, unfinished = mix.order[position], False
        unit_sticks(mix, slot, first, last, logs)
        for i in range(size):
            rest = left[i] + logs[TILE + i]
            closes = (rest < _LOG_NEGLIGIBLE) & (position - mix.heads + 1 >= known) & (mix.has_null == 0)
            skips = (left[i] < _LOG_NEGLIGIBLE) & (position - mix.heads >= known)
            mix.terms[slot][i] = -INF if skips else left[i] + (0.0 if closes else logs[i])
            left[i] = -INF if closes else left[i] if skips else rest
            unfinished |= left[i] >= _LOG_NEGLIGIBLE
        position += 1
    for i in range(size if mix.has_null else 0):
        mix.terms[mix.order[mix.used - 1]][i] = left[i]


@helper
def weigh(mix: Mixture, stored: Stored, first: int, last: int) -> None:
    """Each slot's log mass in each row of a tile."""
    shares, size = stack(TILE), last - first
    if mix.has_tail and not mix.has_urn:
        _weigh_sticks(mix, stored, first, last)
    for slot in range(mix.used):
        terms = mix.terms[slot]
        if mix.has_urn or slot < mix.heads:
            fill(terms, size, mix.log_weight[slot])
        if mix.heads and slot <= mix.heads:
            unit_terms(mix, slot, mix.data, first, last, shares)
        for i in range(size if mix.heads else 0):
            terms[i] += shares[i]
    own, pins = shares, 0
    for i in range(size):
        unit = stored.pinned[first + i]
        own[i], pins = stored.positions[unit] if unit >= 0 else -1.0, pins + (unit >= 0)
    for slot in range(mix.used if pins else 0):
        terms = mix.terms[slot]
        for i in range(size):
            terms[i] = choose(own[i] < 0, terms[i], choose(own[i] == slot, 0.0, -INF))


@helper
def exponentiate(terms: Floats, size: int) -> None:
    first, unlike = terms[0], 0
    for i in range(size):
        unlike += terms[i] != first
    if not unlike:
        fill(terms, size, exp(first))
    for i in range(size if unlike else 0):
        terms[i] = exp(terms[i])


@helper
def weigh_all(request: Request, first: int, last: int) -> None:
    """A plain mean gets the masses themselves, and the other modes their logs."""
    for index in range(request.chain.mixture_count):
        mix = request.chain.mixtures[index]
        weigh(mix, request.stored[index], first, last)
        for slot in range(mix.used if request.by_kind and index == request.target else 0):
            terms, kinds, kind = mix.terms[slot], shifted(request.argument, first), slot_values(mix, slot)[KIND]
            for i in range(last - first):
                terms[i] = choose(kinds[i] == kind, terms[i], -INF)
        for slot in range(mix.used if request.mode == MEAN else 0):
            exponentiate(mix.terms[slot], last - first)
