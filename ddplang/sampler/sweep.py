"""Runs the moves of a sweep, and keeps draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.native.jit import Callback, Entry, invoke, shifted
from ddplang.native.matrices import copy, fill
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.limits import may_double
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.move import Move
from ddplang.sampler.problem import Assembly
from ddplang.sampler.samples import CLUSTERS, LOG_REST, SLOTS, SUMMARY
from ddplang.sampler.state import OUT_OF_ROOM, Chain


class Store(Struct):
    """The components of one mixture's draws: for each, its log mass, its slot and what its masses keep."""

    masses: Masses
    tracked: Ints  # the units whose allocations are kept
    tracked_count: int
    keeps_all: bool  # under delayed entry, the data also tell of components that have no rows
    width: int  # of a component's numbers
    numbers: Floats
    size: int
    capacity: int
    grow: int

    def __init__(self, engine: Assembly, index: int) -> None:
        self._callback, tracked = Callback(self._double), engine.units[index].tracked
        super().__init__(masses=masses_of(engine, index), tracked=tracked, tracked_count=len(tracked))
        self.keeps_all = engine.has_unseen or index in engine.plan.links
        self.width = 1 + self.masses.mix.width + self.masses.kept_size
        self.numbers, self.grow = np.zeros(0), self._callback.address

    def _double(self, _: int) -> float:
        if has_room := may_double(8 * self.capacity):
            self.numbers = np.append(self.numbers, np.zeros(self.capacity + 4096))
            self.capacity = len(self.numbers)
        return has_room

    def emptied(self) -> np.ndarray:
        size, self.size = self.size, 0
        return self.numbers[:size].reshape(-1, self.width).copy()

    def keep(self, out: Floats) -> None:
        mix = self.masses.mix
        slots = mix.used if mix.has_null or self.keeps_all else mix.in_play()
        while self.size + slots * self.width > self.capacity:
            if invoke(self.grow, 0) == 0:
                mix.chain.halted = OUT_OF_ROOM
                return
        out[CLUSTERS], out[SLOTS], out[LOG_REST] = 0, slots, self.masses.log_rest
        for position in range(slots):
            slot = mix.order[position]
            out[CLUSTERS] += mix.count[slot] > 0
            self.numbers[self.size] = mix.log_weight[slot]
            copy(mix.values(slot), shifted(self.numbers, self.size + 1), mix.width)
            self.masses.as_stored(shifted(self.numbers, self.size + 1))
            self.masses.keep(slot, shifted(self.numbers, self.size + 1 + mix.width))
            self.size += self.width
        for k in range(self.tracked_count):
            out[SUMMARY + k] = mix.position_of(mix.z[self.tracked[k]])


class Sweep(Struct):
    chain: Chain
    moves: list[Move]
    move_count: int
    stores: list[Store]
    keepers: list[Move]  # whose steps keep what else a draw needs
    keeper_count: int
    report: int
    report_size: int

    def __init__(self, engine: Assembly, moves: Sequence[Move], keepers: Sequence[Move]) -> None:
        super().__init__(chain=engine.chain, moves=list(moves), move_count=len(moves))
        self.assign(keepers=list(keepers), keeper_count=len(keepers))
        self.stores = [Store(engine, mix.index) for mix in engine.mixtures]
        self.report, self.report_size = engine.address(engine.plan.report), engine.problem.layout.shared.start - 1
        _ = advance.address  # asked for now, so that it is compiled with whatever is first called

    def run(self) -> bool:
        """A move with a rate r is made in a share r of the sweeps, evenly spaced. False if the chain halted."""
        self.chain.sweeps = sweeps = self.chain.sweeps + 1
        for k in range(self.move_count):
            move = self.moves[k]
            if self.chain.waiting and not move.resumes:
                continue
            self.chain.waiting = False
            for _ in range(int(np.ceil(sweeps * move.rate) - np.ceil((sweeps - 1) * move.rate))):
                move.attempts += 1
                move.successes += move.step()
                if self.chain.halted:
                    return False
        return True

    def keep(self, out: Floats) -> None:
        chain = self.chain
        out[0], out = chain.log_likelihood, shifted(out, 1)
        fill(out, self.report_size, 0.0)
        invoke(self.report, chain.memory, 0, chain.mixtures[0].data.table, 0, 0, out)
        copy(chain.memory.values, shifted(out, self.report_size), chain.shared_size)
        out = shifted(out, self.report_size + chain.shared_size)
        for index in range(chain.mixture_count):
            self.stores[index].keep(out)
            out = shifted(out, SUMMARY + self.stores[index].tracked_count)
        for k in range(self.keeper_count):
            self.keepers[k].step()


@Entry
def advance(sweep: Sweep, draws: int, thin: int, trace: Floats, width: int) -> None:
    """A row of the trace is laid out as `samples.TraceLayout` says. With a `width` of 0 nothing is kept."""
    for draw in range(draws):
        for turn in range(thin):
            sweep.chain.recording = turn >= thin - 3  # units may be allocated only every third sweep
            if not sweep.run():
                return
        if width:
            sweep.keep(shifted(trace, draw * width))
