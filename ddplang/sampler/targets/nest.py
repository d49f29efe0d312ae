"""The likelihood of some rows under a nest of mixtures, with the allocations of the inner ones summed out or drawn.

Given its components in the outer mixtures, a unit of the next has the likelihood

    L = sum_h w_h L_h,

where w are that mixture's masses at those components. L_h is the product of such sums over the units of the next
mixture that lie within it, and in the end that of its rows' kernels. Each mixture is one *tier* of this recursion.
The masses list enough components that under 0.001 units, over the whole table, are expected beyond them.
"""

from __future__ import annotations

import numpy as np

from ddplang.ir.combinations import Nest
from ddplang.native.jit import invoke, shifted, stack, stack_singles
from ddplang.native.matrices import fill, sum_of
from ddplang.native.special import log_single
from ddplang.native.structs import Floats, Ints, Singles, Struct, virtual
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.engine import table_of
from ddplang.sampler.masses.combinations import ANY, Chosen, Combinations
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture, UnitTable
from ddplang.sampler.tiles import FLOOR, draw_uniforms, exponentiate, log_total, pick, raise_tops


class Inner(Struct):
    """All that lies within a tier. Its methods take a run of whole units, whose outer components have been chosen."""

    @virtual
    def summed(self, start: int, stop: int, out: Floats) -> None:
        """Gives the first row of each unit its log likelihood, and its other rows 0."""

    @virtual
    def drawn(self, start: int, stop: int) -> float:
        """Draws the allocations, and returns the sum of those log likelihoods."""
        return 0.0


class Kernels(Inner):
    mix: Mixture  # of the combinations whose routine serves
    chosen: Ints
    table: list[Floats]

    def on_tile(self, start: int, stop: int, out: Floats) -> None:
        memory, at = self.mix.chain.memory, self.mix.offset[self.chosen[self.mix.index]]
        invoke(self.mix.log_likelihoods[int(memory.values[at + KIND])], memory, at, self.table, start, stop, out)

    def summed(self, start: int, stop: int, out: Floats) -> None:
        for first in range(start, stop, TILE):
            self.on_tile(first, min(first + TILE, stop), shifted(out, first - start))

    def drawn(self, start: int, stop: int) -> float:
        logs, total = stack(TILE), 0.0
        for first in range(start, stop, TILE):
            self.on_tile(first, min(first + TILE, stop), logs)
            total += sum_of(logs, min(TILE, stop - first))
        return total


class Tier(Inner):
    mix: Mixture
    masses: Masses
    inner: Inner
    descends: bool  # whether drawing its allocations draws those of the tiers within it too
    varies: bool  # whether its masses differ between units
    chosen: Ints
    completed: list[Combinations]  # those of which it is the innermost member
    completed_count: int
    fills_columns: bool  # whether the kernels look any slot up by row
    log_shares: Ints  # for each kind of component, a routine for its part of a head and for any labels
    units: UnitTable  # of the loaded rows
    unit_at: Ints  # by loaded row, its place among those units
    unit_of: Ints  # by loaded row, its unit in the mixture
    all_units: Ints  # the same by row of the outermost mixture's table
    logs: Floats  # by loaded row
    log_weights: Floats
    densities: Singles

    def index_units(self, sources: Ints, size: int) -> None:
        for row in range(size):
            self.unit_of[row] = self.all_units[sources[row]]
        count = 0
        for row in range(size + 1 if self.mix.grouped else 0):
            if row == 0 or row == size or self.unit_of[row] != self.unit_of[row - 1]:
                self.units.starts[count], count = row, count + 1
            self.unit_at[row] = count - 1

    def choose(self, slot: int, start: int, stop: int) -> None:
        """For these rows."""
        self.chosen[self.mix.index], size = slot, (stop - start) * self.fills_columns
        fill(shifted(self.units.table[self.mix.index], start), size, self.mix.offset[slot])
        for k in range(self.completed_count):
            own, mix = self.completed[k].find(), self.completed[k].mix
            fill(shifted(self.units.table[mix.index], start), size, mix.offset[own])

    def unit_terms(self, slot: int, first: int, last: int, out: Floats) -> None:
        """The log likelihood of at most TILE loaded units under one slot."""
        mix, shares = self.mix, stack(TILE)
        start, stop = mix.row_at(self.units, first), mix.row_at(self.units, last)
        logs = self.logs if mix.grouped else out
        self.choose(slot, start, stop)
        self.inner.summed(start, stop, logs)
        for row in range(start, stop if mix.heads else 0, TILE):
            routine, size = self.log_shares[int(mix.values(slot)[KIND])], min(TILE, stop - row)
            invoke(routine, mix.chain.memory, mix.offset[slot], self.units.table, row, row + size, shares)
            for i in range(size):
                logs[row - start + i] += shares[i]
        for unit in range(first, last if mix.grouped else 0):
            row = self.units.starts[unit]
            out[unit - first] = sum_of(shifted(logs, row - start), self.units.starts[unit + 1] - row)

    def weigh(self, first: int, size: int) -> int:
        """Lists the slots. Where all units have the same weights, those go to `log_weights`, and else to the terms."""
        mix, own = self.mix, self.mix.data
        mix.data = self.units
        count = self.masses.weigh(first, size if self.varies else 1)
        mix.data = own
        for k in range(count):
            slot = self.masses.listed[k]
            self.log_weights[slot] = 0.0 if self.varies else mix.terms[slot][0]
        return count

    def fill_densities(self, count: int, first: int, size: int, tops: Floats) -> None:
        mix, listed, logs = self.mix, self.masses.listed, stack(TILE)
        fill(tops, size, FLOOR)
        for k in range(count):
            terms = mix.terms[listed[k]]
            self.unit_terms(listed[k], first, first + size, logs if self.varies else terms)
            for i in range(size if self.varies else 0):
                terms[i] += logs[i]
            raise_tops(terms, self.log_weights[listed[k]], tops, 0, size)
        for k in range(count):
            slot = listed[k]
            exponentiate(mix.terms[slot], self.log_weights[slot], tops, shifted(self.densities, slot * TILE), 0, size)

    def summed(self, start: int, stop: int, out: Floats) -> None:
        tops, totals, count = stack(TILE), stack_singles(TILE), 0
        fill(out, (stop - start) * self.mix.grouped, 0.0)
        for first in range(self.unit_at[start], self.unit_at[stop], TILE):
            size = min(TILE, self.unit_at[stop] - first)
            count = self.weigh(first, size) if self.varies or not count else count
            self.fill_densities(count, first, size, tops)
            for i in range(size):
                totals[i] = 0
            for k in range(count - 1, -1, -1):
                density = shifted(self.densities, self.masses.listed[k] * TILE)
                for i in range(size):
                    totals[i] += density[i]
            for i in range(size):
                tops[i] += np.float64(log_single(totals[i]))
            for i in range(size):
                out[self.mix.row_at(self.units, first + i) - start] = tops[i]

    def drawn(self, start: int, stop: int) -> float:
        mix, tops, room, count, total = self.mix, stack(TILE), stack_singles(3 * TILE), 0, 0.0
        picks = shifted(room, 2 * TILE)
        for first in range(self.unit_at[start], self.unit_at[stop], TILE):
            size, run = min(TILE, self.unit_at[stop] - first), 0
            count = self.weigh(first, size) if self.varies or not count else count
            if count == 0:
                return 0.0
            self.fill_densities(count, first, size, tops)
            draw_uniforms(mix.chain.next_key(), room, size)
            pick(self.densities, TILE, self.masses.listed, count, room, 0, size)
            total += log_total(shifted(room, TILE), tops, size)
            for i in range(size):
                mix.z[self.unit_of[mix.row_at(self.units, first + i)]] = self.masses.listed[int(picks[i])]
            for i in range(1, size + 1 if self.descends else 0):
                if i == size or picks[i] != picks[run]:
                    low, high = mix.row_at(self.units, first + run), mix.row_at(self.units, first + i)
                    self.choose(self.masses.listed[int(picks[run])], low, high)
                    self.inner.drawn(low, high)
                    run = i
        return total


class NestRows(Struct):
    """A working copy of some rows of a nest, in which each unit is one run. Annealing interleaves the outermost."""

    top: Mixture
    tiers: list[Tier]  # by mixture; that of a combination is its innermost member's
    outermost: Tier
    members: Ints
    depth: int
    combinations: list[Combinations]
    combination_count: int
    chosen: Ints
    table: list[Floats]
    in_order: Ints  # the rows of the outermost mixture's table, by the units of each tier and then by response
    sources: Ints  # those that are loaded
    ends: Ints  # by slot of the outermost mixture, where its rows end once they are loaded by slot

    def __init__(self, engine: Assembly, index: int) -> None:
        nest, top = engine.plan.program.nest_of(index), engine.mixtures[index]
        assert nest
        super().__init__(top=top, members=np.array(nest.mixtures), depth=len(nest.mixtures))
        self.combinations = [engine.part(Combinations, each.index) for each in nest.combinations]
        self.combination_count, self.chosen = len(nest.combinations), engine.part(Chosen, 0).slots
        self.table, self.sources = list(np.ones((top.columns, top.rows + 1))), np.zeros(top.rows, np.int64)
        tiers = self._tiers(engine, nest)
        tiers |= {each.index: tiers[nest.innermost(each)] for each in nest.combinations}
        self.outermost, self.tiers = tiers[index], [tiers.get(mix.index, tiers[index]) for mix in engine.mixtures]
        [first, *_] = engine.plan.program.kernels[0].leaves
        responses = table_of(engine.design, [first], engine.units[index].rows)[0]
        grouping = [tiers[each].all_units for each in nest.mixtures if each == index or tiers[each].mix.grouped]
        self.in_order = np.lexsort([responses, *grouping[::-1]])
        top.provide(self, ends=0)

    def _tiers(self, engine: Assembly, nest: Nest) -> dict[int, Tier]:
        last, rows, tiers = nest.completed_by(nest.mixtures[-1])[-1].index, engine.units[self.top.index].rows, {}
        inner: Inner = Kernels(mix=engine.mixtures[last], chosen=self.chosen, table=self.table)
        for index in reversed(nest.mixtures):
            mix, plan, completed = engine.mixtures[index], engine.plan.mixtures[index], nest.completed_by(index)
            tiers[index] = inner = Tier(
                mix=mix,
                masses=masses_of(engine, index),
                inner=inner,
                descends=index not in (nest.mixtures[0], nest.mixtures[-1]),
                varies=bool(plan.mixture.tail and plan.mixture.tail.stick.sources("column")),
                chosen=self.chosen,
                completed=[engine.part(Combinations, each.index) for each in completed],
                completed_count=len(completed),
                fills_columns=len(engine.plan.links[last]) + 1 < len(nest.mixtures) + len(nest.combinations),
                log_shares=engine.addresses(plan.labelled_log_shares if mix.heads else ()),
                units=UnitTable(table=self.table, starts=np.zeros(len(rows) + 1, np.int64)),
                unit_at=np.arange(len(rows) + 1),
                unit_of=np.zeros(len(rows), np.int64),
                all_units=engine.units[index].unit_of_rows(engine.design.size)[rows],
                logs=np.zeros(len(rows) * mix.grouped),
            )
            mix.provide(inner, log_weights=0.0, densities=np.zeros(TILE, np.float32))
        return tiers

    def index_all(self) -> None:
        """Moves start with this, as the slots may have been emptied or restored since the last."""
        for k in range(self.combination_count):
            self.combinations[k].index_all()

    def forget(self, slot: int) -> None:
        """The combinations of a slot of the outermost mixture, before it is used afresh."""
        for k in range(self.combination_count):
            self.combinations[k].drop(self.top.index, slot, True)

    def put(self, unit: int, place: int) -> int:
        """Lists the rows of an outermost unit among the sources. Returns the place after them."""
        first, last = self.top.row_at(self.top.data, unit), self.top.row_at(self.top.data, unit + 1)
        for row in range(first, last):
            self.sources[place + row - first] = self.in_order[row]
        return place + last - first

    def load(self, size: int) -> None:
        """The rows that the sources list."""
        for column in range(self.top.columns):
            old, new = self.top.data.table[column], self.table[column]
            for row in range(size):
                new[row] = old[self.sources[row]]
        for k in range(self.depth):
            self.tiers[self.members[k]].index_units(self.sources, size)

    def load_all(self) -> None:
        for row in range(self.top.rows):
            self.sources[row] = self.in_order[row]
        self.load(self.top.rows)

    def load_by_slot(self) -> None:
        top, place = self.top, 0
        for position in range(top.used):
            self.ends[top.order[position]] = 0
        for unit in range(top.units):
            self.ends[top.z[unit]] += top.row_at(top.data, unit + 1) - top.row_at(top.data, unit)
        for position in range(top.used):
            slot = top.order[position]
            self.ends[slot], place = place, place + self.ends[slot]
        for unit in range(top.units):
            self.ends[top.z[unit]] = self.put(unit, self.ends[top.z[unit]])
        self.load(top.rows)

    def slot_of(self, index: int, row: int) -> int:
        """A loaded row's, in a member or among some combinations."""
        return self.top.chain.mixtures[index].z[self.tiers[index].unit_of[row]]

    def locate(self, size: int, outermost: int) -> None:
        """Gives the loaded units their combinations.

        Unless it is ANY, all the rows have that `outermost` slot, and only its combinations change.
        """
        top = self.top.index
        for k in range(self.combination_count):
            own = self.combinations[k]
            mix, tier = own.mix, self.tiers[own.mix.index]
            own.clear(mix.count, top, outermost)
            for unit in range(tier.unit_at[size - 1] + 1 if size else 0):  # the last may be cut short
                row = mix.row_at(tier.units, unit)
                for j in range(own.member_count):
                    is_given = own.links[j] == top and outermost != ANY
                    self.chosen[own.links[j]] = outermost if is_given else self.slot_of(own.links[j], row)
                mix.z[tier.unit_of[row]] = slot = own.find()
                mix.count[slot] += 1
        self.prune(outermost)

    def prune(self, outermost: int) -> None:
        """Drops the combinations that the state need not keep."""
        top = self.top.index
        for k in range(self.combination_count):
            self.combinations[k].clear(self.combinations[k].in_play, top, outermost)
        for k in range(self.combination_count):
            self.combinations[k].mark_sticks(top, outermost)
        for k in range(self.combination_count):
            self.combinations[k].drop(top, outermost, False)


def rows_of_nest(engine: Assembly, index: int) -> NestRows:
    """Of the nest that has this mixture."""
    nest = engine.plan.program.nest_of(index)
    assert nest
    return engine.part(NestRows, nest.mixtures[0])
