"""Each component's density in the cells of a surrogate: in single precision, and relative to the cell's largest.

The largest is that among the components with which a run begins, and stays the unit until the next one does.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, invoke, larger, shifted, stack, stack_singles
from ddplang.native.matrices import dot, fill
from ddplang.native.special import exp_single
from ddplang.native.structs import Floats, Ints, Singles, Struct, virtual
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.targets.surrogate import INSIDE, Surrogate, relative_densities
from ddplang.sampler.tiles import FLOOR, aligned_singles, exponentiate, whole_vectors

_ROUGH_FLOOR = -1e30


class Densities(Struct):
    on: Surrogate

    @virtual
    def begin(self, slots: Ints, count: int, out: Singles) -> None:
        """Of the first slots, a stride apart."""

    @virtual
    def fill(self, slot: int, out: Singles) -> None:
        """Of one more."""

    @virtual
    def measure(self, slots: Ints, count: int) -> None:
        """Tells the surrogate how far its log likelihood errs under these slots."""


class PreciseDensities(Densities):
    tops: Floats

    def __init__(self, on: Surrogate) -> None:
        super().__init__(on=on, tops=np.zeros(on.stride))

    def begin(self, slots: Ints, count: int, out: Singles) -> None:
        on = self.on
        for start in range(0, on.cell_count, TILE):
            size, tops = min(TILE, on.cell_count - start), shifted(self.tops, start)
            relative_densities(on.mix, slots, count, on.cells, start, size, tops, shifted(out, start), on.stride)

    def fill(self, slot: int, out: Singles) -> None:
        on, terms = self.on, stack(TILE)
        for start in range(0, on.cell_count, TILE):
            size = min(TILE, on.cell_count - start)
            on.mix.unit_terms(slot, on.cells, start, start + size, terms)
            fill(shifted(terms, size), whole_vectors(size) - size, 0.0)
            exponentiate(terms, 0.0, shifted(self.tops, start), shifted(out, start), 0, whole_vectors(size))


class RoughDensities(Densities):
    tops: Singles

    def __init__(self, on: Surrogate) -> None:
        super().__init__(on=on, tops=aligned_singles(on.stride))

    def find_terms(self, slot: int, start: int, size: int, out: Singles) -> None:
        """The log densities of a tile of cells, in whole vectors."""
        on, mix, room = self.on, self.on.mix, stack_singles(TILE)
        routine = on.rough_log_likelihoods[int(mix.values(slot)[KIND])]
        if mix.grouped:
            mix.sum_by_unit(routine, slot, on.rough_table, on.cells.starts, start, start + size, room, out)
        else:
            invoke(routine, mix.chain.memory, mix.offset[slot], on.rough_table, start, start + size, out)
        fill(shifted(out, size), whole_vectors(size) - size, 0.0)

    def exponentiate(self, terms: Singles, start: int, size: int, out: Singles) -> None:
        tops, tile = shifted(self.tops, start), shifted(out, start)
        for i in range(whole_vectors(size)):
            tile[i] = exp_single(terms[i] - tops[i])

    def begin(self, slots: Ints, count: int, out: Singles) -> None:
        terms = stack_singles(count * TILE)
        for start in range(0, self.on.cell_count, TILE):
            size, tops = min(TILE, self.on.cell_count - start), shifted(self.tops, start)
            fill(tops, size, _ROUGH_FLOOR)
            for k in range(count):
                self.find_terms(slots[k], start, size, shifted(terms, k * TILE))
                for i in range(size):
                    tops[i] = larger(tops[i], terms[k * TILE + i])
            for k in range(count):
                self.exponentiate(shifted(terms, k * TILE), start, size, shifted(out, k * self.on.stride))

    def fill(self, slot: int, out: Singles) -> None:
        terms = stack_singles(TILE)
        for start in range(0, self.on.cell_count, TILE):
            size = min(TILE, self.on.cell_count - start)
            self.find_terms(slot, start, size, terms)
            self.exponentiate(terms, start, size, out)

    def measure(self, slots: Ints, count: int) -> None:
        """Each cell is weighed under the slot that suits it best."""
        on, terms, tops, errors, rough, total = self.on, stack(TILE), stack(TILE), stack(TILE), stack_singles(TILE), 0.0
        for start in range(0, on.cell_count, TILE):
            size = min(TILE, on.cell_count - start)
            fill(tops, size, FLOOR)
            fill(errors, size, 0.0)
            for k in range(count):
                on.mix.unit_terms(slots[k], on.cells, start, start + size, terms)
                self.find_terms(slots[k], start, size, rough)
                for i in range(size):
                    errors[i] = choose(terms[i] > tops[i], rough[i] - terms[i], errors[i])
                    tops[i] = larger(tops[i], terms[i])
            total += dot(errors, shifted(on.tally(INSIDE), start), size)
        on.squared_error += 0.25 * ((total**2 if abs(total) < 1 else 1.0) - on.squared_error)
