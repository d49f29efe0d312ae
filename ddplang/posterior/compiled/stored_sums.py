"""Runs a routine of no row at each draw's shared values, for some components of that draw."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, invoke, shifted
from ddplang.native.matrices import copy
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.state import Mixture


class Visits(Struct):
    mix: Mixture
    routine: int
    shared: Floats
    slots: Floats
    firsts: Ints
    lasts: Ints


def add_over_slots(
    mix: Mixture, routine: Entry, shared: np.ndarray, slots: np.ndarray, spans: np.ndarray, out: np.ndarray
) -> None:
    """To each draw's row of `out`, for the rows of `slots` from the first of its `spans` up to the second."""
    shared, slots, (firsts, lasts) = map(np.ascontiguousarray, (shared, slots, spans))
    visits = Visits(mix=mix, routine=routine.address, shared=shared.ravel(), slots=slots.ravel())
    visits.assign(firsts=firsts, lasts=lasts)
    _visit(visits, len(out), out.shape[1], out.ravel())


@Entry
def _visit(visits: Visits, draws: int, channels: int, out: Floats) -> None:
    mix = visits.mix
    memory, size, slot = mix.chain.memory, mix.chain.shared_size, mix.heads
    for draw in range(draws):
        copy(shifted(visits.shared, draw * size), memory.values, size)
        for k in range(visits.firsts[draw], visits.lasts[draw]):
            copy(shifted(visits.slots, k * mix.width), mix.values(slot), mix.width)
            invoke(visits.routine, memory, mix.offset[slot], mix.data.table, 0, 0, shifted(out, draw * channels))
