"""Allocation under an urn, with no truncation: Neal's (2000) eighth algorithm, with Favaro and Teh's (2013) reuse.

A unit joins an occupied component with weight w_k f_k(y). The rest r of the mass is shared by m prior draws, each of
which it joins with weight (r / m) f(y). A component that loses its last unit becomes one of those draws.

Units are visited in turn. But as long as no cluster opens or closes, their probabilities do not depend on each other.
So a whole tile is drawn at once, and only its remainder is drawn again after such an event.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.structs import Floats, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.moves.move import Move
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.tiles import FLOOR, draw_uniforms, exponentiate, log_total, pick, raise_tops, whole_vectors

_FRESH_FOR_UNITS = 3  # a unit of many rows is seldom suited by one prior draw


class UrnAllocation(Move):
    masses: Exchangeable
    fresh: int  # m; the prior draws have the first free slots
    log_fresh: float
    tile: int  # shorter where clusters often open and close
    densities: Singles

    kept: ClassVar[str] = Move.kept + " tile"

    def __init__(self, engine: Assembly, index: int) -> None:
        fresh = _FRESH_FOR_UNITS if engine.mixtures[index].grouped else 1
        super().__init__(engine, index, fresh=fresh, log_fresh=np.log(fresh), tile=TILE)
        self.mix.provide(self, densities=np.zeros(TILE, np.float32))

    def end_stage(self, is_late: bool) -> None:
        if is_late:
            singletons = np.count_nonzero(self.mix.count[self.mix.order[self.mix.heads : self.mix.used]] == 1)
            self.tile = int(np.clip(4 * self.mix.units // (singletons + 1), 32, TILE))

    def is_sound(self) -> bool:
        return 0 < self.tile <= TILE

    # Masses that differ among the units change these three.

    def read_units(self, slot: int, start: int, first: int, last: int) -> None:
        self.mix.unit_terms(slot, self.mix.data, start + first, start + last, shifted(self.mix.terms[slot], first))

    def adjust(self, position: int, first: int, last: int) -> None:
        """Readies the terms of a slot that is new to the tile, or whose weight has changed."""

    def open_cluster(self, unit: int) -> None:
        self.masses.break_off(self.chain.next_key())

    def draw(self, changed: int, tops: Floats, room: Singles, first: int, last: int) -> None:
        """Units first to last of the tile, after the slots from position `changed` on have changed."""
        mix, count, low, high = self.mix, self.mix.used + self.fresh, first & -8, whole_vectors(last)
        for position in range(mix.used, count):
            mix.log_weight[mix.order[position]] = self.masses.log_rest - self.log_fresh
        for position in range(changed, count):
            self.adjust(position, low, high)
        for _ in range(2):
            fill(shifted(tops, low), 0 if changed else high - low, FLOOR)
            for position in range(0 if changed else count):
                raise_tops(mix.terms[mix.order[position]], mix.log_weight[mix.order[position]], tops, low, high)
            for position in range(changed, count):
                slot = mix.order[position]
                exponentiate(
                    mix.terms[slot], mix.log_weight[slot], tops, shifted(self.densities, slot * TILE), low, high
                )
            pick(self.densities, TILE, mix.order, count, room, low, high)
            out_of_range = 0
            for i in range(first, last if changed else 0):
                out_of_range += (room[TILE + i] < 1e-20) | (room[TILE + i] > 1e20)
            if out_of_range == 0:
                return
            changed = 0

    def take_plain_picks(self, start: int, picks: Singles, first: int, last: int) -> int:
        """Moves units until one might open or close a cluster, and returns its place."""
        z, counts, order, used = shifted(self.mix.z, start), self.mix.count, self.mix.order, self.mix.used
        for i in range(first, last):
            old, position = z[i], int(picks[i])
            if old < 0 or position >= used or counts[old] == 1:
                return i
            z[i] = new = order[position]
            counts[old] -= 1
            counts[new] += 1
        return last

    def draw_fresh(self, position: int, start: int, first: int, last: int) -> None:
        mix, slot = self.mix, self.mix.order[position]
        if position >= mix.used:
            mix.draw_slot(slot, 0, self.chain.next_key())
        self.read_units(slot, start, first, last)

    def step(self) -> float:
        return self.visit_units()

    def visit_units(self) -> float:
        """Units whose slot is -1 join afresh."""
        mix, chain, z, tops, room, total = self.mix, self.chain, self.mix.z, stack(TILE), stack_singles(3 * TILE), 0.0
        picks = shifted(room, 2 * TILE)
        self.masses.read()
        for start in range(0, mix.units if mix.reserve(self.fresh) else 0, self.tile):
            size = min(self.tile, mix.units - start)
            for position in range(mix.used + self.fresh):
                self.draw_fresh(position, start, 0, size)
            draw_uniforms(chain.next_key(), room, size)
            self.draw(0, tops, room, 0, size)
            total += log_total(shifted(room, TILE), tops, size) if chain.recording else 0.0
            i = self.take_plain_picks(start, picks, 0, size)
            while i < size:
                old, changed = z[start + i], -1
                if old >= 0:
                    mix.count[old] -= 1
                if old >= mix.heads and mix.count[old] == 0:  # it takes the place of one of the prior draws
                    self.masses.give_back(old)
                    swap(mix.order, mix.used + 1 + chain.below(self.fresh), mix.used + self.fresh)
                    changed = mix.used
                    self.draw(changed, tops, room, i, i + 1)
                position = int(picks[i])
                z[start + i] = new = mix.order[position]
                if position >= mix.used:
                    if not mix.reserve(self.fresh + 1):
                        return 0.0
                    changed = mix.used
                    swap(mix.order, position, mix.used)
                    self.open_cluster(start + i)
                    self.draw_fresh(mix.used + self.fresh - 1, start, i + 1, size)
                mix.count[new] += 1
                if changed >= 0:
                    self.draw(changed, tops, room, i + 1, size)
                i = self.take_plain_picks(start, picks, i + 1, size)
        mix.record(total)
        return 1.0
