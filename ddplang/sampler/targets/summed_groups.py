"""The likelihood of some components under masses by group, with the allocations among them summed out.

It is prod_i sum_k w_gk f_k(y_i), where g is the group of unit i. The units are sorted by group, so a group's masses are
constants of its own short loops. As in `summed_out`, each component has a *column* of densities, which are in single
precision and relative to each unit's largest. Here a column is also a spare slot, with its locations and its masses.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, shifted, stack, stack_integers, stack_singles
from ddplang.native.matrices import copy, fill
from ddplang.native.special import INF, exp, log, log_single, scaled
from ddplang.native.structs import Floats, Ints, Singles, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.masses.hierarchical import Hierarchical
from ddplang.sampler.state import Mixture, UnitTable
from ddplang.sampler.tiles import FLOOR, draw_uniforms, exponentiate, pick, raise_tops, whole_vectors

_LEAST_ROOM, _MOST_ROOM, _MOST_BYTES = 10, 64, 100e6  # of the columns
_LEAST_LOG_MASS = -60.0  # smaller masses would slow single precision down, and count for nothing


class SummedGroups(Struct):
    mix: Mixture
    groups: Groups
    first_leaf: int
    room: int
    stride: int
    cells: UnitTable  # the units, by group
    units: Ints  # that each cell is
    ends: Ints  # by node, of its cells
    copies: Singles  # by cell, of those that are summed over
    tops: Floats
    totals: Singles
    slots: Ints  # by column
    densities: Singles
    masses: Singles  # by column and node
    is_inside: Ints  # by slot

    def __init__(self, masses: Hierarchical) -> None:
        mix, groups = masses.mix, masses.groups
        super().__init__(mix=mix, groups=groups, first_leaf=masses.franchise.first_leaf, cells=mix.spare_table())
        self.stride = whole_vectors(mix.units) + 8  # a group's last vector may reach past it
        self.room = mix.heads + int(np.clip(_MOST_BYTES / (4 * self.stride), _LEAST_ROOM, _MOST_ROOM))
        self.units, self.ends, self.slots = (np.zeros(size, int) for size in (mix.units, groups.nodes, self.room))
        self.copies, self.totals = np.zeros((2, self.stride), np.float32)
        self.densities, self.masses = (np.zeros(self.room * size, np.float32) for size in (self.stride, groups.nodes))
        self.tops = np.zeros(self.stride)
        mix.provide(self, is_inside=0)

    def logs(self, column: int) -> Floats:
        return self.groups.logs[self.slots[column]]

    def density(self, column: int) -> Singles:
        return shifted(self.densities, column * self.stride)

    def mass(self, column: int) -> Singles:
        return shifted(self.masses, column * self.groups.nodes)

    def sort_units(self) -> None:
        """Only the copies that are now in a slot inside are summed over."""
        mix, leaves, ends, start, by_unit = self.mix, self.groups.leaves, self.ends, 0, self.totals
        for node in range(self.groups.nodes):
            ends[node] = 0
        for unit in range(mix.units):
            ends[leaves[unit]] += 1
            by_unit[unit] = 0
        for node in range(self.groups.nodes):
            ends[node], start = start, start + ends[node]
        for entry in range(mix.entries):
            by_unit[mix.unit_of[entry]] += self.is_inside[mix.z[entry]] * mix.copies[entry]
        for unit in range(mix.units):
            cell = ends[leaves[unit]]
            self.units[cell], self.copies[cell], ends[leaves[unit]] = unit, by_unit[unit], cell + 1
        mix.gather(self.units, mix.units, self.cells)

    def begin(self, slots: Ints, count: int) -> None:
        """The first columns become copies of these slots."""
        mix, terms = self.mix, stack(count * TILE)
        self.sort_units()
        copy(shifted(mix.order, mix.used), self.slots, self.room)
        for k in range(count):
            self.copy_component(slots[k], self.slots[k])
            self.fill_masses(k)
        for start in range(0, mix.units, TILE):
            size, tops = min(TILE, mix.units - start), shifted(self.tops, start)
            self.read_tile(self.slots, count, start, size, terms, tops)
            for k in range(count):
                exponentiate(shifted(terms, k * TILE), 0.0, tops, shifted(self.density(k), start), 0, size)

    def read_tile(self, slots: Ints, count: int, start: int, size: int, terms: Floats, tops: Floats) -> None:
        fill(tops, size, FLOOR)
        for k in range(count):
            self.mix.unit_terms(slots[k], self.cells, start, start + size, shifted(terms, k * TILE))
            raise_tops(shifted(terms, k * TILE), 0.0, tops, 0, size)

    def copy_component(self, source: int, target: int) -> None:
        self.mix.copy_slot(source, target)
        self.mix.log_weight[target] = self.mix.log_weight[source]
        copy(self.groups.logs[source], self.groups.logs[target], self.groups.nodes)

    def fill_masses(self, column: int) -> None:
        logs, masses = self.logs(column), self.mass(column)
        for node in range(self.first_leaf, self.groups.nodes):
            masses[node] = choose(logs[node] > _LEAST_LOG_MASS, exp(logs[node]), 0.0)

    def fill_density(self, column: int) -> None:
        terms = stack(TILE)
        for start in range(0, self.mix.units, TILE):
            size = min(TILE, self.mix.units - start)
            self.mix.unit_terms(self.slots[column], self.cells, start, start + size, terms)
            exponentiate(terms, 0.0, shifted(self.tops, start), shifted(self.density(column), start), 0, size)

    def weigh(self, densities: Ints, masses: Ints, count: int, out: Floats) -> None:
        """The log likelihood of each innermost group, with the densities of some columns and the masses of others."""
        totals, copies, none = self.totals, self.copies, np.float32(0)
        columns, weights = stack_integers(count + 2), stack_singles(count + 2)
        for node in range(self.first_leaf, self.groups.nodes):
            start, live = self.ends[node - 1], 0
            size, own = whole_vectors(self.ends[node] - start), shifted(totals, start)
            for k in range(count):  # most groups have no mass on a small component
                columns[live], weights[live] = densities[k], self.mass(masses[k])[node]
                live += weights[live] != none
            for k in range(live, live + 2):
                columns[k], weights[k] = columns[0], none
            for i in range(size):
                own[i] = 0
            for k in range(0, live, 3):  # three at a time, which saves passes over the totals
                a, u = weights[k], shifted(self.density(columns[k]), start)
                b, v = weights[k + 1], shifted(self.density(columns[k + 1]), start)
                c, w = weights[k + 2], shifted(self.density(columns[k + 2]), start)
                for i in range(size):
                    own[i] += a * u[i] + b * v[i] + c * w[i]
        for i in range(whole_vectors(self.mix.units)):
            totals[i] = choose(copies[i] > none, copies[i] * log_single(totals[i]), none)
        for node in range(self.first_leaf, self.groups.nodes):
            own, total = shifted(totals, self.ends[node - 1]), 0.0
            for i in range(self.ends[node] - self.ends[node - 1]):
                total += np.float64(own[i])
            out[node] = total

    def weigh_precisely(self, slots: Ints, count: int) -> float:
        """The log likelihood of all the groups in double precision, but for a constant."""
        mix, terms, tops, totals, total = self.mix, stack(count * TILE), stack(TILE), stack(TILE), 0.0
        for start in range(0, mix.units, TILE):
            size = min(TILE, mix.units - start)
            self.read_tile(slots, count, start, size, terms, tops)
            fill(totals, size, 0.0)
            for k in range(count):
                logs = self.groups.logs[slots[k]]
                for i in range(size):
                    term = terms[k * TILE + i] - tops[i] + logs[self.groups.leaves[self.units[start + i]]]
                    totals[i] += choose(term > -INF, exp(term), 0.0)
            for i in range(size):
                total += scaled(np.float64(self.copies[start + i]), log(totals[i]) + tops[i])
        return total

    def draw(self, columns: Ints, count: int, out: Ints) -> None:
        """For each unit that is summed over, the number of its component among these. It spoils the densities."""
        mix, room = self.mix, stack_singles(3 * TILE)
        for k in range(count):
            density, masses = self.density(columns[k]), self.mass(columns[k])
            for node in range(self.first_leaf, self.groups.nodes):
                own, mass = shifted(density, self.ends[node - 1]), masses[node]
                for i in range(self.ends[node] - self.ends[node - 1]):
                    own[i] *= mass
        for start in range(0, mix.units, TILE):
            size = min(TILE, mix.units - start)
            draw_uniforms(mix.chain.next_key(), room, size)
            pick(shifted(self.densities, start), self.stride, columns, count, room, 0, size)
            for i in range(size):
                out[self.units[start + i]] = int(room[2 * TILE + i]) if self.copies[start + i] > 0 else -1
