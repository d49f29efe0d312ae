"""Runs sweeps, and keeps draws."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, invoke, shifted
from ddplang.native.matrices import copy, fill
from ddplang.native.memory import Memory
from ddplang.native.structs import Floats
from ddplang.sampler.slots import position_of, slot_values
from ddplang.sampler.state import OUT_OF_ROOM, Chain, Mixture

# For each mixture a draw keeps these three numbers, then the positions of its tracked units.
CLUSTERS, SLOTS, LOG_REST, SUMMARY = 0, 1, 2, 3


@helper
def _keep_mixture(mix: Mixture, out: Floats) -> None:
    """Appends each slot's log mass and values to the mixture's store."""
    slots = mix.used
    while not mix.has_null and slots > mix.heads and mix.count[mix.order[slots - 1]] == 0:
        slots -= 1
    while mix.kept_size + slots * (1 + mix.width) > mix.kept_capacity:
        if invoke(mix.chain.grow, 2 * mix.index + 1) == 0:
            mix.chain.halted = OUT_OF_ROOM
            return
    out[CLUSTERS], out[SLOTS], out[LOG_REST] = 0, slots, mix.log_rest
    for position in range(slots):
        slot = mix.order[position]
        out[CLUSTERS] += mix.count[slot] > 0
        mix.kept[mix.kept_size] = mix.log_weight[slot]
        copy(slot_values(mix, slot), shifted(mix.kept, mix.kept_size + 1), mix.width)
        mix.kept_size += 1 + mix.width
    for k in range(mix.tracked_count):
        out[SUMMARY + k] = position_of(mix, mix.z[mix.tracked[k]])


@Entry
def advance(chain: Chain, draws: int, thin: int, trace: Floats, width: int) -> float:
    """A row of the trace holds the log likelihood, the reported values, the shared block, then each mixture.

    With a `width` of 0 nothing is kept.
    """
    for draw in range(draws):
        for sweep in range(thin):
            chain.recording = sweep >= thin - 3  # an urn may allocate only every third sweep
            chain.sweeps += 1
            for k in range(chain.move_count):
                move = chain.moves[k]
                for _ in range(int(np.ceil(chain.sweeps * move.rate) - np.ceil((chain.sweeps - 1) * move.rate))):
                    move.attempts += 1
                    move.successes += invoke(move.apply, move)
                    if chain.halted:
                        return draw
        if width:
            out = shifted(trace, draw * width)
            out[0], out = chain.log_likelihood, shifted(out, 1)
            fill(out, chain.report_size, 0.0)
            invoke(chain.report, chain.memory, 0, chain.focus.table, 0, 0, out)
            copy(chain.memory.values, shifted(out, chain.report_size), chain.shared_size)
            out = shifted(out, chain.report_size + chain.shared_size)
            for index in range(chain.mixture_count):
                _keep_mixture(chain.mixtures[index], out)
                out = shifted(out, SUMMARY + chain.mixtures[index].tracked_count)
    return draws


@Entry
def call_routine(routine: int, memory: Memory, at: int, table: list[Floats], out: Floats) -> float:
    return invoke(routine, memory, at, table, 0, 0, out)
