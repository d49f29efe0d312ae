"""Adds up the terms that belong to combinations of components, for an update of anything that they read."""

from __future__ import annotations

from ddplang.native.jit import Entry, invoke
from ddplang.native.structs import Floats
from ddplang.plan.sites import KIND, LOST, ROWS, STICKS, WON
from ddplang.sampler.masses.combinations import Combinations
from ddplang.sampler.updates.terms import over_own
from ddplang.sampler.updates.update import Focus, Term


class CombinedTerm(Term):
    combinations: Combinations


@Entry
def add_combined(term: CombinedTerm, focus: Focus, out: Floats, size: int) -> float:
    """Over all the combinations, or those of the component in focus. Gives 0 where the term is a plain one of that."""
    combinations, mix, site, link = term.combinations, term.mixture, term.site, 0
    if focus.position >= 0 and focus.mixture.index == mix.index:
        if site == LOST:
            combinations.over_later(term.routine, mix.order[focus.position], out, size)
        return 1.0 * (site == LOST)
    if focus.position >= 0:
        link = combinations.link_to(focus.mixture.index)
    for position in range(mix.used):
        slot = mix.order[position]
        values, counts = (
            mix.values(slot),
            mix.count[slot] if site not in (STICKS, LOST) else combinations.in_play[slot],
        )
        if not counts or values[KIND] != term.kind or (link and values[link + 1] != focus.at):
            continue
        if site == LOST:
            combinations.over_later(term.routine, slot, out, size)
        elif site in (ROWS, WON):
            over_own(term.routine, mix, mix.offset[slot], slot, out, size)
        else:
            invoke(term.routine, mix.chain.memory, mix.offset[slot], mix.by_slot.table, 0, 0, out)
    return 1.0
