"""Masses of any kind, as explicit sticks: component h has the weight V_h prod_{j<h} (1 - V_j) in each unit.

Slots stand in the order of their sticks, with any null component last. The sticks after the last occupied one are prior
draws, made as they are needed, until the mass beyond them is within a tolerance.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ddplang.ir.model import MAX_COMPONENTS
from ddplang.native.jit import helper, invoke, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import INF, NAN, exp, exp_single
from ddplang.native.structs import Floats, Singles, virtual
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import STICK_TOLERANCE, TILE
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.interface import LOG_NEGLIGIBLE, Masses
from ddplang.sampler.state import SLOW_STICKS, UnitTable, swap
from ddplang.sampler.tiles import whole_vectors

MANY_UNITS = 20
_NULL_REACH = 64


@helper
def from_log_odds(wins: Singles, passes: Singles, size: int) -> None:
    """`wins` has the log odds of V, and is left with V."""
    for i in range(whole_vectors(size)):
        odds = exp_single(-wins[i])
        wins[i] = won = np.float32(1) / (np.float32(1) + odds)
        passes[i] = odds * won


class HeadOnly(Masses):
    title: ClassVar[str] = "finite mixture"
    reason: ClassVar[str] = "the head has no tail"

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return not plan.mixture.tail

    def weigh(self, start: int, size: int) -> int:
        for slot in range(self.mix.heads):
            self.listed[slot] = slot
            fill(self.mix.terms[slot], size, 0.0)
        return self.mix.heads


class OrderedMasses(Masses):
    @virtual
    def stick_offset(self, slot: int) -> int:  # type: ignore[empty-body]
        """Where the routines of a slot's stick are run."""


class Sticks(OrderedMasses):
    """Moves use the first `window` sticks, which always exist. How many follow depends on the allocations, so a move
    that went by that number would be biased. Many units face the first `leading`, which get the costlier moves.
    """

    limit: int  # on their number
    vary: bool  # with columns
    log_sticks: int  # a routine that gives log V and log(1 - V) by row
    sticks: int  # and one that gives V, or its log odds
    as_log_odds: bool
    window: int
    leading: int
    stored: int  # how many sticks a stored draw has; -1 in a chain
    key: int  # of that draw

    title: ClassVar[str] = "explicit sticks"
    reason: ClassVar[str] = f"no urn fits them; sticks are added until under {STICK_TOLERANCE:g} units lie beyond"
    is_ordered: ClassVar[bool] = True
    kept: ClassVar[str] = "log_rest limit window leading"

    def __init__(self, engine: Engine, index: int) -> None:
        plan = engine.plan.mixtures[index]
        tail = plan.mixture.tail
        assert tail
        routines = {name: engine.address(plan.routines[name]) for name in ("log_sticks", "sticks")}
        super().__init__(engine, index, window=2, leading=2, stored=-1, as_log_odds=plan.sticks_as_log_odds, **routines)
        self.limit = int(engine.design.evaluate(tail.limit)) if tail.limit else MAX_COMPONENTS + 1
        self.vary = bool(tail.stick.sources("column"))

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return True

    def most_clusters(self) -> float:
        return self.limit

    def stick_offset(self, slot: int) -> int:
        return self.mix.offset[slot]

    def stick_count(self) -> int:
        return self.mix.used - self.mix.heads - self.mix.has_null

    def to_move(self, is_costly: bool) -> int:
        """Only a chain's start can have fewer sticks than the window."""
        return min(self.leading + 2 if is_costly else self.window, self.window, self.stick_count())

    def append(self, key: int) -> bool:
        mix = self.mix
        if self.stick_count() >= MAX_COMPONENTS:
            mix.chain.halted = SLOW_STICKS
        if not mix.reserve(1):
            return False
        mix.draw_slot(mix.order[mix.used], self.stick_count() + 1, key)
        swap(mix.order, mix.used - mix.has_null, mix.used)
        mix.used += 1
        return True

    def by_unit(
        self, routine: int, channels: int, slot: int, units: UnitTable, start: int, size: int, out: Floats
    ) -> None:
        """Runs a routine of a stick on a tile of units, each of which its first row stands for."""
        self.on_table(routine, channels, slot, units, units.table, start, size, stack(channels * TILE), out)

    def on_table(
        self,
        routine: int,
        channels: int,
        slot: int,
        units: UnitTable,
        table: Any,
        start: int,
        size: int,
        one: Any,
        out: Any,
    ) -> None:
        """The same in either precision. `one` has as much room as `out`."""
        mix, at = self.mix, self.stick_offset(slot)
        if self.vary and not mix.grouped:
            invoke(routine, mix.chain.memory, at, table, start, start + size, out)
            return
        for i in range(size if self.vary else 1):
            row = mix.row_at(units, start + i)
            invoke(routine, mix.chain.memory, at, table, row, row + 1, one)
            for channel in range(channels):
                fill(shifted(out, channel * TILE + i), 1 if self.vary else size, one[channel * TILE])

    def meet(self, slot: int, units: UnitTable, start: int, size: int, log_reach: Floats, terms: Floats) -> None:
        logs = stack(2 * TILE)
        self.by_unit(self.log_sticks, 2, slot, units, start, size, logs)
        for i in range(size):
            terms[i] += log_reach[i] + logs[i]
            log_reach[i] += logs[TILE + i]

    def chances(self, slot: int, units: UnitTable, start: int, size: int, wins: Singles, passes: Singles) -> None:
        """V and 1 - V in single precision."""
        values = stack(TILE)
        self.by_unit(self.sticks, 1, slot, units, start, size, values)
        if not self.as_log_odds:
            for i in range(size):
                wins[i], passes[i] = values[i], 1 - values[i]
            return
        for i in range(size):
            wins[i] = values[i]
        from_log_odds(wins, passes, size)

    def expected(self, log_chances: Floats, start: int, size: int) -> float:
        """How many units of a tile, counting every copy."""
        copies, total = shifted(self.mix.data.table[self.mix.copies_column], start), 0.0
        for i in range(size):
            total += copies[i] * exp(log_chances[i])
        return total

    def is_unfinished(self, sticks: int, log_reach: Floats, last_terms: Floats, start: int, size: int) -> bool:
        """Whether a tile needs more than so many sticks.

        In a stored draw each row ends at its own tolerance, and its last stick takes all that is left. So its masses do
        not depend on which other rows are asked for.
        """
        mix, unfinished = self.mix, False
        if self.stored < 0:
            needed = sticks < max(mix.in_play() - mix.heads, 1)
            return needed or self.expected(log_reach, start, size) > STICK_TOLERANCE * size / mix.units
        for i in range(size if sticks >= max(self.stored, 1) else 0):
            if -INF < log_reach[i] < LOG_NEGLIGIBLE:
                last_terms[i], log_reach[i] = np.log(np.exp(last_terms[i]) + np.exp(log_reach[i])), -INF
            unfinished |= log_reach[i] > -INF
        return unfinished or sticks < max(self.stored, 1)

    # The interface

    def weigh(self, start: int, size: int) -> int:
        mix, log_reach, count, limit = self.mix, stack(TILE), 0, self.limit
        fill(log_reach, size, 0.0)
        if self.stored >= 0 and mix.has_null and limit > MAX_COMPONENTS:  # the fit showed that the later are negligible
            limit = 4 * self.stored + _NULL_REACH
        while count < mix.heads + limit and (
            count <= mix.heads
            or self.is_unfinished(count - mix.heads, log_reach, mix.terms[self.listed[count - 1]], start, size)
        ):
            if count == mix.used - mix.has_null:
                key = fold(self.key, mix.used) if self.stored >= 0 else mix.chain.next_key()
                if not self.append(key):
                    return 0
            self.listed[count] = slot = mix.order[count]
            fill(mix.terms[slot], size, 0.0)
            if count >= mix.heads:
                self.meet(slot, mix.data, start, size, log_reach, mix.terms[slot])
            count += 1
        if mix.has_null:
            self.listed[count] = slot = mix.order[mix.used - 1]
            for i in range(size):
                mix.terms[slot][i] = log_reach[i]
        return count + mix.has_null

    def log_take(self, slot: int, start: int, size: int, log_reach: Floats, terms: Floats) -> None:
        self.meet(slot, self.mix.data, start, size, log_reach, terms)

    def take(self, slot: int, start: int, size: int, reach: Singles, densities: Singles) -> None:
        wins, passes = stack_singles(TILE), stack_singles(TILE)
        self.chances(slot, self.mix.data, start, size, wins, passes)
        for i in range(size):
            densities[i] *= reach[i] * wins[i]
            reach[i] *= passes[i]

    def redraw(self) -> None:
        mix, chain, in_play = self.mix, self.mix.chain, self.mix.in_play()
        if mix.has_null:
            swap(mix.order, in_play, mix.used - 1)
        mix.used, later, position = in_play + mix.has_null, 0, in_play + mix.has_null
        for k in range(mix.heads, mix.used):
            if mix.count[mix.order[k]] == 0:
                mix.redraw_part(mix.order[k], 0)
        while chain.adapting and position > mix.heads and later < MANY_UNITS:
            position -= 1
            later += mix.count[mix.order[position]]
        if chain.adapting:  # both rise at once, and fall slowly
            fall = int(chain.sweeps % 100 == 0)
            self.window = max(in_play - mix.heads + 1, 2, self.window - fall)
            self.leading = min(self.window, max(position - mix.heads + 1, 2, self.leading - fall))
        while self.stick_count() < min(self.window, self.limit) and self.append(chain.next_key()):
            pass

    def log_membership(self, slot: int, units: UnitTable, first: int, last: int) -> float:
        mix, log_reach, terms, total = self.mix, stack(TILE), stack(TILE), 0.0
        position = mix.position_of(slot)
        if position >= mix.used - mix.has_null:
            return NAN  # the null component takes no part in moves
        for start in range(first, last, TILE):
            size = min(TILE, last - start)
            fill(log_reach, size, 0.0)
            for k in range(mix.heads, position + 1):
                fill(terms, size, 0.0)
                self.meet(mix.order[k], units, start, size, log_reach, terms)
            total += mix.sum_over_copies(terms, units, start, size)
        return total

    def vacancy(self) -> int:
        """Any stick of the window that has no units."""
        mix, slot, seen = self.mix, -1, 0
        for position in range(mix.heads, mix.heads + self.to_move(False)):
            if mix.count[mix.order[position]] == 0:
                seen += 1
                slot = mix.order[position] if mix.chain.below(seen) == 0 else slot
        return slot

    def log_opening(self, slot: int) -> float:
        mix, vacancies, end = self.mix, 0, self.mix.heads + self.to_move(False)
        for position in range(mix.heads, end):
            vacancies += mix.count[mix.order[position]] == 0 or mix.order[position] == slot
        return np.log(vacancies) if mix.position_of(slot) < end else INF

    def complete(self, key: int) -> None:
        self.stored, self.key = self.stick_count(), key
