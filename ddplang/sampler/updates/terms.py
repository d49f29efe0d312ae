"""Adds up an update's statistics over everything that its variable touches."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, invoke, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.memory import Memory
from ddplang.native.special import lgamma, log_rising
from ddplang.native.structs import Floats
from ddplang.plan.sites import ATOMS, KIND, LOST, PARTITION, ROWS, SHARED, STICKS, TILE, WON
from ddplang.sampler.slots import urn_parameters
from ddplang.sampler.state import Focus, Mixture, Term, Update
from ddplang.sampler.team import LEAST_BLOCK, MOST_RESULTS


@helper
def over_rows(
    routine: int, mix: Mixture, at: int, table: list[Floats], start: int, stop: int, out: Floats, size: int
) -> None:
    """Adds the routine's `size` numbers to `out`."""
    team = mix.chain.team
    if stop - start > 2 * LEAST_BLOCK and size <= MOST_RESULTS and team.sum_rows:
        team.routine, team.mixture, team.at, team.table = routine, mix, at, table
        invoke(team.sum_rows, team, start, stop, out, size)
        return
    for first in range(start, stop, TILE):
        invoke(routine, mix.chain.memory, at, table, first, min(first + TILE, stop), out)


@helper
def over_own(routine: int, mix: Mixture, slot: int, out: Floats, size: int) -> None:
    over_rows(routine, mix, mix.offset[slot], mix.by_slot.table, mix.first_row[slot], mix.last_row[slot], out, size)


@helper
def log_partition(mix: Mixture) -> float:
    """The log probability of the tail's partition."""
    mass, discount = urn_parameters(mix)
    clusters, units, total = mix.used - mix.heads, 0, 0.0
    for k in range(clusters):
        count = mix.count[mix.order[mix.heads + k]]
        units += count
        if discount > 0:
            total += (np.log(mass + k * discount) if k else 0.0) + lgamma(count - discount) - lgamma(1 - discount)
        else:
            total += lgamma(count + 0.0)
    if clusters > 1 and discount == 0:
        total += (clusters - 1) * np.log(mass)
    return total - log_rising(mass + 1, units - 1.0) if units else 0.0


@helper
def sticks_in_play(mix: Mixture) -> int:
    """The position after the last stick that any unit has faced."""
    position = mix.used
    while position > mix.heads and mix.count[mix.order[position - 1]] == 0:
        position -= 1
    return min(position, mix.used - mix.has_null)


@helper
def over_later(routine: int, mix: Mixture, at: int, position: int, out: Floats, size: int) -> None:
    """The rows of later slots, in as few runs as their places allow."""
    start, stop = 0, 0
    for later in range(position + 1, mix.used):
        slot = mix.order[later]
        if mix.count[slot] and mix.first_row[slot] != stop:
            over_rows(routine, mix, at, mix.by_slot.table, start, stop, out, size)
            start = mix.first_row[slot]
        stop = mix.last_row[slot] if mix.count[slot] else stop
    over_rows(routine, mix, at, mix.by_slot.table, start, stop, out, size)


@helper
def _everywhere(term: Term, memory: Memory, out: Floats, size: int) -> None:
    mix, site = term.mixture, term.site
    table = mix.by_slot.table
    if site == PARTITION:
        out[0] += log_partition(mix)
        return
    for position in range(mix.used if site in (ATOMS, ROWS) else sticks_in_play(mix)):
        slot = mix.order[position]
        at = mix.offset[slot]
        if memory.values[at + KIND] != term.kind:
            continue
        if site == LOST:
            over_later(term.routine, mix, at, position, out, size)
        elif site in (ROWS, WON):
            over_own(term.routine, mix, slot, out, size)
        elif site == STICKS or mix.count[slot]:
            invoke(term.routine, memory, at, table, 0, 0, out)


@helper
def sum_terms(terms: list[Term], count: int, focus: Focus, out: Floats, size: int) -> None:
    memory = focus.chain.memory
    fill(out, size, 0.0)
    for k in range(count):
        term = terms[k]
        if focus.position < 0 and term.site != SHARED:
            _everywhere(term, memory, out, size)
        elif term.site == LOST:
            over_later(term.routine, term.mixture, focus.at, focus.position, out, size)
        elif term.site in (ROWS, WON):
            over_rows(term.routine, term.mixture, focus.at, focus.table, focus.start, focus.stop, out, size)
        else:
            invoke(term.routine, memory, focus.at, focus.table, 0, 0, out)


@helper
def statistics_of(update: Update, focus: Focus, size: int) -> Floats:
    sum_terms(update.terms, update.term_count, focus, update.work, size)
    return update.work


@helper
def current(focus: Focus) -> Floats:
    return shifted(focus.chain.memory.values, focus.at)


@helper
def log_target(update: Update, focus: Focus) -> float:
    out = stack(1)
    sum_terms(update.terms, update.term_count, focus, out, 1)
    return out[0]
