"""Looks at the state that a chain is in, without moving it."""

from __future__ import annotations

import numpy as np

from ddplang.ir.model import Variable
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.moves.tables import ReadOthers
from ddplang.sampler.problem import Assembly


def slots_of_rows(sampler: Assembly, index: int) -> np.ndarray:
    """In the order of that mixture's table, before any rows were merged or sorted."""
    if sampler.rearranged:
        return sampler.mixtures[index].allocations[sampler.rearranged.cell_of]
    return np.repeat(sampler.mixtures[index].allocations, np.diff(sampler.problem.units[index].starts))


def log_likelihoods(sampler: Assembly, index: int, rows: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
    """Of some rows of a mixture's table, or of a changed copy of it, each under its own component."""
    mix, memory, others = sampler.mixtures[index], sampler.chain.memory, len(sampler.mixtures) > 1
    if others:
        sampler.part(ReadOthers, index).step()
    own = sampler.problem.tables[index] if sampler.rearranged else np.asarray(mix.data.table)
    chosen = (own if table is None else table)[:, rows]
    chosen[: others * len(sampler.mixtures)] = own[: others * len(sampler.mixtures), rows]
    slots, found, out = slots_of_rows(sampler, index)[rows], np.empty(len(rows)), np.zeros(TILE)
    for slot in np.unique(slots):
        at, members = int(mix.offset[slot]), np.flatnonzero(slots == slot)
        routine = sampler.module.entry(sampler.plan.mixtures[index].log_likelihoods[int(memory.values[at + KIND])])
        for first in range(0, len(members), TILE):
            tile = members[first : first + TILE]
            routine(memory, at, np.ascontiguousarray(chosen[:, tile]), 0, len(tile), out)
            found[tile] = out[: len(tile)]
    return found


def field_parameters(sampler: Assembly, variable: Variable) -> np.ndarray:
    """A Gaussian process's present sd, ranges and period; in its largest component if each has its own."""
    [update] = [each for each in sampler.updates if variable in each.variables and not each.partner]
    built = sampler.updates[update]
    [term], mix, found = update.extras, sampler.mixtures[variable.mixture or 0], np.zeros(built.field.columns + 2)
    at = mix.offset[mix.heads + mix.count[mix.heads :].argmax()]
    sampler.module.entry(term.routine)(sampler.chain.memory, int(at), mix.data.table, 0, 0, found)
    return found
