"""The state of a chain: its components, and which units each of them has.

Shared variables start at position 0 of `Memory.values`. Each component has a *slot* there, at its own offset.
A *unit* is what picks a component: one row, or with `per` a run of rows.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ddplang.native.jit import Callback, helper, invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill, sum_of
from ddplang.native.memory import Memory
from ddplang.native.random import draw_normal, draw_uniform, fold
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import INDEX, KIND, SLOT_HEADER, TILE
from ddplang.sampler.limits import may_double
from ddplang.sampler.team import Team

# Why a chain has halted.
OUT_OF_ROOM, SLOW_STICKS, FEW_STICKS = 1, 2, 3
COMPANIONS = 16


@helper
def swap(array: Ints | Floats, a: int, b: int) -> None:
    array[a], array[b] = array[b], array[a]


class Chain(Struct):
    memory: Memory
    team: Team
    mixtures: list[Mixture]
    mixture_count: int
    shared_size: int
    draw_shared: int
    seed: int
    counter: int
    sweeps: int
    adapting: bool
    recording: bool  # whether an allocation is to work out the log likelihood on its way
    log_likelihood: float
    halted: int
    waiting: bool  # whether this sweep leaves out its moves up to one that `resumes`

    kept: ClassVar[str] = "seed counter sweeps adapting log_likelihood"

    def next_key(self) -> int:
        self.counter += 1
        return fold(self.seed, self.counter)

    def uniform(self) -> float:
        return draw_uniform(self.next_key())

    def normal(self) -> float:
        return draw_normal(self.next_key())

    def below(self, count: int) -> int:
        return int(self.uniform() * count)

    def accepted(self, log_ratio: float) -> bool:
        """The Metropolis test. A ratio that is NaN fails it."""
        if log_ratio >= 0:
            return True
        level = self.uniform()  # as exp(r) lies between 1 + r and 1 / (1 - r), the log is seldom needed
        return level < 1 + log_ratio or (level * (1 - log_ratio) < 1 and np.log(level) < log_ratio)


class UnitTable(Struct):
    """Units in some order, by column. With `per`, unit u is rows starts[u] to starts[u + 1]."""

    table: list[Floats]
    starts: Ints


class Slots(Struct):
    """The components of one mixture. A slot's *position* is its place in `order`."""

    chain: Chain
    data: UnitTable
    width: int
    in_stick: Ints  # for each place of a slot, whether it belongs to the stick and not to the locations
    draw: int  # the routine that draws from the prior whatever is NaN in a slot
    log_prior: int  # and the one that gives the density of its locations,
    log_normaliser: float  # but for this; NaN if it is unknown, which rules out splits and merges
    heads: int
    has_null: bool
    capacity: int
    used: int
    order: Ints  # the heads, the rest of those in use with any null component last, and then the free slots
    offset: Ints
    count: Ints
    log_weight: Floats  # within the tail, where that is the same for all units
    terms: list[Floats]  # room for a tile of numbers for each slot
    grow: int

    def __init__(self, **values: Any) -> None:
        self._growing: list[tuple[Struct, str, np.ndarray]] = []
        self._callback = Callback(self._double)
        super().__init__(grow=self._callback.address, order=np.zeros(0, int), offset=np.zeros(0, int), **values)
        self.provide(self, count=0, log_weight=0.0, terms=np.zeros((1, TILE)))

    def provide(self, owner: Struct, **blanks: Any) -> None:
        """Gives a struct arrays that have such a blank for each slot, and grow with the slots."""
        for name, blank in blanks.items():
            self._growing.append((owner, name, np.atleast_1d(blank)))
            setattr(owner, name, np.repeat(np.atleast_1d(blank), self.capacity, axis=0))

    def add_slots(self, count: int) -> None:
        memory = self.chain.memory
        self.offset = np.append(self.offset, len(memory.values) + self.width * np.arange(count))
        self.order = np.append(self.order, self.capacity + np.arange(count))
        memory.values = np.append(memory.values, np.zeros(count * self.width))
        for owner, name, blank in self._growing:
            setattr(owner, name, np.concatenate([getattr(owner, name), np.repeat(blank, count, axis=0)]))
        self.capacity += count

    def _double(self, _: int) -> float:
        if has_room := may_double(self.capacity * (8 * self.width + 12 * TILE)):
            self.add_slots(self.capacity)
        return has_room

    def reserve(self, free: int) -> bool:
        """Makes room for more slots. Growing moves `values` and the arrays by slot, so fetch those afterwards."""
        while self.used + free > self.capacity and not self.chain.halted:
            self.chain.halted = 0 if invoke(self.grow, 0) else OUT_OF_ROOM
        return not self.chain.halted

    def values(self, slot: int) -> Floats:
        return shifted(self.chain.memory.values, self.offset[slot])

    def evaluate(self, routine: int, slot: int) -> float:
        """The one number that a routine of a slot, and of no row, gives."""
        out = stack(1)
        out[0] = 0.0
        invoke(routine, self.chain.memory, self.offset[slot], self.data.table, 0, 0, out)
        return out[0]

    def log_prior_of(self, slot: int) -> float:
        return self.evaluate(self.log_prior, slot)

    def fill_blanks(self, slot: int, key: int) -> None:
        self.chain.memory.key = key
        self.evaluate(self.draw, slot)

    def draw_slot(self, slot: int, stick_index: int, key: int) -> None:
        values = self.values(slot)
        values[KIND], values[INDEX], self.count[slot] = self.heads, stick_index, 0
        fill(shifted(values, SLOT_HEADER), self.width - SLOT_HEADER, NAN)
        self.fill_blanks(slot, key)

    def redraw_part(self, slot: int, stick: int) -> None:
        """Draws a slot's stick, or with 0 its locations, from the prior."""
        values = self.values(slot)
        for place in range(SLOT_HEADER, self.width):
            values[place] = NAN if self.in_stick[place] == stick else values[place]
        self.fill_blanks(slot, self.chain.next_key())

    def copy_slot(self, source: int, target: int) -> None:
        copy(self.values(source), self.values(target), self.width)

    def copy_part(self, source: int, target: int, stick: int) -> None:
        """Copies a slot's stick, or with 0 its locations."""
        old, new = self.values(source), self.values(target)
        new[KIND] = self.heads
        for place in range(SLOT_HEADER, self.width):
            new[place] = old[place] if self.in_stick[place] == stick else new[place]

    def position_of(self, slot: int) -> int:
        position = 0
        while self.order[position] != slot:
            position += 1
        return position

    def occupy(self, slot: int) -> None:
        position = self.position_of(slot)
        if position >= self.used:
            swap(self.order, position, self.used)
            self.used += 1

    def vacate(self, slot: int) -> None:
        self.used -= 1
        self.count[slot] = 0
        swap(self.order, self.position_of(slot), self.used)

    def in_play(self) -> int:
        """The position after the last stick that any unit has faced."""
        position = self.used
        while position > self.heads and self.count[self.order[position - 1]] == 0:
            position -= 1
        return min(position, self.used - self.has_null)


class Mixture(Slots):
    """Components with their units.

    An *entry* says that a slot has some copies of a unit. Entry u is of unit u. Where equal rows are merged, `data`
    has each distinct row once, and further entries follow for those whose copies lie in several slots.
    """

    index: int
    units: int
    total: int  # of units, counting every copy
    rows: int
    grouped: bool
    merged: bool
    columns: int
    copies_column: int
    log_likelihoods: Ints  # a routine for each kind of component
    entries: int
    most_entries: int
    z: Ints  # each entry's slot, or -1
    unit_of: Ints
    copies: Floats
    by_slot: UnitTable  # the entries' rows, sorted
    first_row: Ints
    last_row: Ints
    companions: Ints  # with `per`, for each unit some that shared a cluster with it during warm-up

    kept: ClassVar[str] = "used order offset count log_weight allocations companions"

    @property
    def allocations(self) -> np.ndarray:
        """Each unit's slot; for a merged row, the one that has most of its copies."""
        return self.z[: self.units]

    @allocations.setter
    def allocations(self, slots: np.ndarray) -> None:
        self.z[: self.units] = slots

    def spare_table(self) -> UnitTable:
        """With room for every entry. Pages that are never written cost no memory."""
        table = [np.zeros(max(self.rows, len(self.z))) for _ in self.data.table]
        if not self.chain.memory.merged:
            table[self.copies_column] = self.data.table[self.copies_column]
        return UnitTable(table=table, starts=np.zeros(self.grouped * self.units + 1, np.int64))

    def row_at(self, units: UnitTable, unit: int) -> int:
        return units.starts[unit] if self.grouped else unit

    def copies_in(self, table: list[Floats], start: int, stop: int) -> int:
        return int(sum_of(shifted(table[self.copies_column], start), stop - start)) if self.merged else stop - start

    def sum_over_copies(self, terms: Floats, units: UnitTable, start: int, size: int) -> float:
        """Of a number for each unit of a tile."""
        return dot(terms, shifted(units.table[self.copies_column], start), size) if self.merged else sum_of(terms, size)

    def entry_of_copy(self, number: int) -> int:
        """Counts through all the copies of all the units."""
        entry, left = 0, float(number)
        while self.merged and left >= self.copies[entry]:
            entry, left = entry + 1, left - self.copies[entry]
        return entry if self.merged else number

    def give(self, entry: int, slot: int, copies: float) -> None:
        """A slot gets copies of an entry's unit. They go into that entry if it is empty, and else into a new one."""
        self.count[slot] += int(copies)
        if self.copies[entry] > 0 and self.entries == self.most_entries:
            self.chain.halted = OUT_OF_ROOM
        elif self.copies[entry] > 0:
            new, self.entries = self.entries, self.entries + 1
            self.unit_of[new], self.z[new], self.copies[new] = self.unit_of[entry], slot, copies
            if copies > self.copies[entry]:
                swap(self.z, entry, new)
                swap(self.copies, entry, new)
        else:
            self.z[entry], self.copies[entry] = slot, copies

    def recount(self) -> None:
        for position in range(self.used):
            self.count[self.order[position]] = 0
        for entry in range(self.entries):
            self.count[self.z[entry]] += int(self.copies[entry]) if self.merged else 1

    def record(self, log_likelihood: float) -> None:
        """Each mixture's allocation would give a different sum, so a draw has that of the last."""
        if self.chain.recording and self.index == self.chain.mixture_count - 1:
            self.chain.log_likelihood = log_likelihood

    def unit_terms(self, slot: int, units: UnitTable, first: int, last: int, out: Floats) -> None:
        """The log likelihood of at most TILE units under one slot."""
        routine = self.log_likelihoods[int(self.values(slot)[KIND])]
        if self.grouped:
            self.sum_by_unit(routine, slot, units.table, units.starts, first, last, stack(TILE), out)
        else:
            invoke(routine, self.chain.memory, self.offset[slot], units.table, first, last, out)

    def sum_by_unit(
        self, routine: int, slot: int, table: Any, starts: Ints, first: int, last: int, rows: Any, out: Any
    ) -> None:
        """With `per`, of a routine in either precision. `rows` is room for a tile."""
        unit = first
        fill(out, last - first, 0.0)
        for start in range(starts[first], starts[last], TILE):
            stop = min(start + TILE, starts[last])
            invoke(routine, self.chain.memory, self.offset[slot], table, start, stop, rows)
            while unit < last and starts[unit] < stop:
                begin = max(starts[unit], start)
                out[unit - first] += sum_of(shifted(rows, begin - start), min(starts[unit + 1], stop) - begin)
                if starts[unit + 1] > stop:
                    break
                unit += 1

    def gather(self, entries: Ints, count: int, target: UnitTable) -> None:
        """Copies the rows of the listed entries, in that order."""
        for column in range(self.columns):
            old, new, starts, row = self.data.table[column], target.table[column], self.data.starts, 0
            if column == self.copies_column and not self.chain.memory.merged:
                continue
            if self.merged:
                for i in range(count):
                    new[i] = self.copies[entries[i]] if column == self.copies_column else old[self.unit_of[entries[i]]]
            elif self.grouped:
                for i in range(count):
                    size = starts[entries[i] + 1] - starts[entries[i]]
                    copy(shifted(old, starts[entries[i]]), shifted(new, row), size)
                    target.starts[i + 1] = row = row + size
            else:
                for i in range(count):
                    new[i] = old[entries[i]]
