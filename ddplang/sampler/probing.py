"""Looks at the state that a chain is in, without moving it."""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.moves.gibbs import read_other_mixtures
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.state import Move


def slots_of_rows(sampler: Sampler, index: int) -> np.ndarray:
    """In the order of that mixture's table, before any rows were merged or sorted."""
    if sampler.rearranged:
        return sampler.mixtures[index].z[sampler.rearranged.cell_of]
    return np.repeat(sampler.mixtures[index].z, np.diff(sampler.problem.units[index].starts))


def log_likelihoods(sampler: Sampler, index: int, rows: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
    """Of some rows of a mixture's table, or of a changed copy of it, each under its own component."""
    mix, memory, others = sampler.mixtures[index], sampler.chain.memory, len(sampler.mixtures) > 1
    if others:
        read_other_mixtures(Move(mixture=mix))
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
