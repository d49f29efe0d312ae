"""Adds up an update's statistics over everything that its variable touches."""

from __future__ import annotations

from ddplang.native.jit import helper, invoke, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.memory import Memory
from ddplang.native.structs import Floats
from ddplang.plan.sites import ATOMS, KIND, LOST, PARTITION, ROWS, SHARED, STICKS, WON
from ddplang.sampler.state import Mixture
from ddplang.sampler.updates.update import Focus, Term, Update


@helper
def _is_either(site: int, one: int, other: int) -> bool:
    """For `in`, Numba would compile a function of its own."""
    return (site == one) | (site == other)


@helper
def over_own(routine: int, mix: Mixture, at: int, slot: int, out: Floats, size: int) -> None:
    """Adds up a routine of the values at one offset over the rows of a slot."""
    mix.chain.team.over_rows(routine, at, mix.by_slot.table, mix.first_row[slot], mix.last_row[slot], out, size)


@helper
def over_later(routine: int, mix: Mixture, at: int, position: int, out: Floats, size: int) -> None:
    """The rows of later slots, in as few runs as their places allow."""
    start, stop = 0, 0
    for later in range(position + 1, mix.used):
        slot = mix.order[later]
        if mix.count[slot] and mix.first_row[slot] != stop:
            mix.chain.team.over_rows(routine, at, mix.by_slot.table, start, stop, out, size)
            start = mix.first_row[slot]
        stop = mix.last_row[slot] if mix.count[slot] else stop
    mix.chain.team.over_rows(routine, at, mix.by_slot.table, start, stop, out, size)


@helper
def _everywhere(term: Term, memory: Memory, out: Floats, size: int) -> None:
    mix, site = term.mixture, term.site
    table = mix.by_slot.table
    if site == PARTITION:
        out[0] += term.masses.log_partition()
        return
    for position in range(mix.used if _is_either(site, ATOMS, ROWS) else mix.in_play()):
        slot = mix.order[position]
        at = mix.offset[slot]
        if memory.values[at + KIND] != term.kind:
            continue
        if site == LOST:
            over_later(term.routine, mix, at, position, out, size)
        elif _is_either(site, ROWS, WON):
            over_own(term.routine, mix, at, slot, out, size)
        elif site == STICKS or mix.count[slot]:
            invoke(term.routine, memory, at, table, 0, 0, out)


@helper
def sum_terms(terms: list[Term], count: int, focus: Focus, out: Floats, size: int) -> None:
    memory = focus.chain.memory
    fill(out, size, 0.0)
    for k in range(count):
        term = terms[k]
        if term.elsewhere and invoke(term.elsewhere, term, focus, out, size):
            continue
        if term.site == PARTITION or (focus.position < 0 and term.site != SHARED):
            _everywhere(term, memory, out, size)
        elif term.site == LOST:
            over_later(term.routine, term.mixture, focus.at, focus.position, out, size)
        elif _is_either(term.site, ROWS, WON):
            focus.chain.team.over_rows(term.routine, focus.at, focus.table, focus.start, focus.stop, out, size)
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
