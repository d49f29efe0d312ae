"""A short table that stands in for a long one, and the check that makes up for it (Christen and Fox 2005).

Units that are nearly alike become one *cell*. A reversible run of moves on the cells leads from x to x'.
As a proposal on all the units, it has the acceptance ratio

    (L(x') / L(x)) / (L*(x') / L*(x)),

for their likelihood L and the cells' L*. So a poor surrogate costs time and never accuracy. On a long table L* is
*rough*, which means that all of its arithmetic is in single precision, unless warm-up finds that too crude.

In L only the sum over the components is in single precision. That errs by about 1e-7 in a row's log likelihood, and
equal rows err alike. Where their sum could matter, all of L is in double precision.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.design.generator import row_generator
from ddplang.design.groups import equal_groups
from ddplang.native.jit import Entry, choose, helper, invoke, shifted, stack, stack_singles, word_of
from ddplang.native.matrices import copy, fill
from ddplang.native.random import fold
from ddplang.native.special import INF, exp, log, scaled
from ddplang.native.structs import Floats, Ints, Singles, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import SHORT_TABLE
from ddplang.sampler.alike import RowGroups
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture, UnitTable
from ddplang.sampler.targets.cells import cells_of
from ddplang.sampler.targets.predictors import cells_by_sums, shared_predictors
from ddplang.sampler.tiles import (
    FLOOR,
    aligned_singles,
    draw_uniforms,
    exponentiate,
    pick,
    raise_tops,
    weighted_logs,
    whole_lines,
    whole_vectors,
)

# A slot's role. The allocations of the units inside are summed out. Those beyond have passed by all that are inside.
APART, INSIDE, BEYOND = 0, 1, 2
COARSEST, FINEST = -6, 12  # each level has about half as many cells again
_TOLERANCE = 0.02  # of the cells at level 0
_ROWS_A_CELL = 2.5  # with fewer, the table itself is used
# In a row's log likelihood, in the part of that which distinct rows share, and in all.
_ROW_ERROR, _COMMON_ERROR, MOST_ERROR = 2e-7, 1.4e-8, 0.02
_SAMPLED_ROWS = 10_000
LEAST_ROUGH_ROWS = SHORT_TABLE
_MOST_ROUGH_ERROR = 0.2  # of the whole log likelihood; it then fails about one check in ten
_LEAST_DRIFT = 0.02  # of the coefficients of a `Linear`, for which the cells are cut afresh


def single_precision_error(mix: Mixture) -> float:
    """Of a change in the summed-out log likelihood. The errors of equal rows add up; most of the others' cancel."""
    if mix.merged:
        return _ROW_ERROR * float(np.linalg.norm(mix.data.table[mix.copies_column]))
    if mix.grouped or mix.total < _SAMPLED_ROWS or _ROW_ERROR * mix.total < MOST_ERROR:
        return _ROW_ERROR * mix.total
    rows = row_generator().choice(mix.total, _SAMPLED_ROWS, replace=False)
    copies = np.bincount(equal_groups((column[rows] for column in mix.data.table), len(rows)))
    return mix.total * (_ROW_ERROR * float(np.sqrt(copies @ (copies - 1))) / len(rows) + _COMMON_ERROR)


@helper
def relative_densities(
    mix: Mixture,
    slots: Ints,
    count: int,
    units: UnitTable,
    start: int,
    size: int,
    tops: Floats,
    out: Singles,
    stride: int,
) -> None:
    """Of a tile under each slot, `stride` apart, and relative to each unit's largest."""
    terms, whole = stack(count * TILE), whole_vectors(size)
    fill(tops, whole, FLOOR)
    for k in range(count):
        mix.unit_terms(slots[k], units, start, start + size, shifted(terms, k * TILE))
        fill(shifted(terms, k * TILE + size), whole - size, 0.0)
        raise_tops(shifted(terms, k * TILE), 0.0, tops, 0, whole)
    for k in range(count):
        exponentiate(shifted(terms, k * TILE), 0.0, tops, shifted(out, k * stride), 0, whole)


class Surrogate(Struct):
    mix: Mixture
    masses: Masses
    cells: UnitTable
    rough_table: list[Singles]  # theirs
    weighed: list[Singles]  # the same, with other numbers in place of their copies
    cell_count: int
    stride: int  # of an array over the cells
    cell_of: Ints  # by unit
    sizes: Singles
    is_whole: bool  # whether the cells are the units themselves
    may_be_rough: bool
    is_rough: bool
    rough_log_likelihoods: Ints
    squared_error: float  # of the rough log likelihood, as warm-up has lately found it
    roles: Ints  # by slot
    tallies: Singles  # for each role, its units in each cell
    has_beyond: bool
    # The check. It weighs the `slots`, and with a `key` also draws among them for each unit inside.
    is_ordered: bool  # the masses; then it makes every such draw, and there may be units beyond
    drawing_task: int  # or 0 if there is no need
    precise_task: int
    slots: Ints
    count: int
    in_order: Ints
    key: int
    drawn: Ints
    checks: float
    passes: float

    kept: ClassVar[str] = "checks passes slopes squared_error"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(mix=(mix := engine.mixtures[index]), masses=masses_of(engine, index))
        self.problem, self.drawn, self.is_ordered = engine.problem, np.zeros(mix.units, int), self.masses.is_ordered
        # With several mixtures, the table changes with the others' allocations.
        self.may_compress = mix.units >= SHORT_TABLE and not (mix.merged or mix.grouped) and len(engine.mixtures) == 1
        self.may_be_rough = len(mix.data.table[0]) >= LEAST_ROUGH_ROWS and not mix.merged
        if self.may_be_rough:
            self.rough_log_likelihoods = engine.addresses(engine.plan.mixtures[index].rough_log_likelihoods)
        if self.may_be_rough or self.may_compress or (self.is_ordered and not mix.merged):
            self.drawing_task = weigh_units.address
        if single_precision_error(mix) > MOST_ERROR:
            self.precise_task = weigh_precisely.address
        self.predictors = list(shared_predictors(engine)) if self.may_compress else []
        self.slopes = np.zeros(len(mix.data.table))
        mix.provide(self, roles=0)

    @property
    def slopes(self) -> np.ndarray:
        """By column, the coefficients that the cells are cut for. Without any, all chains share their cells."""
        return self._slopes

    @slopes.setter
    def slopes(self, slopes: np.ndarray) -> None:
        self._slopes, self._by_level = slopes, {} if slopes.any() else self.problem.surrogates

    def follow_coefficients(self) -> bool:
        """Says whether the cells are now out of date."""
        slopes = np.zeros_like(self.slopes)
        for each in self.predictors:
            slopes[each.columns] = each.slopes(self.mix.chain.memory.values)
        if has_drifted := bool(np.linalg.norm(slopes - self.slopes) > _LEAST_DRIFT * np.linalg.norm(slopes)):
            self.slopes = slopes
        return has_drifted

    def groups_at(self, level: int) -> RowGroups | None:
        if self.may_compress and level not in self._by_level:
            design, table = self.problem.design, np.asarray(self.mix.data.table)
            nodes = design.spread(self.problem.module.inputs.columns["rows"])
            limits = _TOLERANCE * 4.0**-level, self.mix.units / _ROWS_A_CELL
            sums = [(each.columns, own) for each in self.predictors if (own := self.slopes[each.columns]).any()]
            self._by_level[level] = (
                cells_by_sums(design, nodes, table, sums, *limits) if sums else cells_of(design, nodes, table, *limits)
            )
        return self._by_level.get(level)

    def use(self, groups: RowGroups | None) -> None:
        self.is_whole, self.cells = groups is None, UnitTable(table=groups.table) if groups else self.mix.data
        self.cell_of = groups.cell_of if groups else np.arange(self.mix.units)
        self.sizes = np.bincount(self.cell_of).astype(np.float32)
        self.cell_count, self.stride = len(self.sizes), whole_lines(len(self.sizes))
        self.tallies = aligned_singles(3 * self.stride)
        self.round_cells()

    def round_cells(self) -> None:
        table = self.cells.table
        *columns, shares = aligned_singles((len(table) + 1) * whole_lines(len(table[0]))).reshape(len(table) + 1, -1)
        with np.errstate(over="ignore"):
            for rounded, column in zip(columns, table, strict=True):
                rounded[: len(column)] = column
        self.rough_table = columns
        self.weighed = [shares if k == self.mix.copies_column else each for k, each in enumerate(columns)]

    def suits_roughness(self) -> bool:
        return bool(self.may_be_rough) and self.squared_error < _MOST_ROUGH_ERROR**2

    def is_exact(self) -> bool:
        return self.is_whole != 0 and self.is_rough == 0

    def least(self) -> np.float32:
        """Of a cell's relative density. A cell is no real row, and one that no component allows must not stop a run."""
        return np.float32(0 if self.is_exact() else 1e-35)

    def tally(self, role: int) -> Singles:
        return shifted(self.tallies, role * self.stride)

    def count_roles(self) -> None:
        """Nearly all units are inside, so where they are single only the others are counted."""
        mix, roles, z, tallies, stride = self.mix, self.roles, self.mix.z, self.tallies, self.stride
        for column in range(mix.copies_column):  # the slots of other mixtures
            copy(self.cells.table[column], self.rough_table[column], mix.rows)
        for i in range(3 * stride):
            tallies[i] = 0
        self.has_beyond = False
        for entry in range(mix.entries):
            if roles[z[entry]] != INSIDE or mix.merged:
                tallies[roles[z[entry]] * stride + self.cell_of[mix.unit_of[entry]]] += mix.copies[entry]
                self.has_beyond |= roles[z[entry]] == BEYOND
        inside, apart, beyond = self.tally(INSIDE), self.tally(APART), self.tally(BEYOND)
        for i in range(0 if mix.merged else self.cell_count):
            inside[i] = self.sizes[i] - apart[i] - beyond[i]

    def copies_with(self, role: int, start: int, size: int, out: Singles) -> None:
        """For a tile of units, not of cells."""
        roles, z, tally = self.roles, shifted(self.mix.z, start), shifted(self.tally(role), start * self.is_whole)
        for i in range(size):
            out[i] = tally[i] if self.is_whole else np.float32(roles[z[i]] == role)

    def draw_among(self, shares: Singles, stride: int, columns: Ints, start: int, size: int) -> None:
        """The slot that each unit of a tile would have, if the proposal stood."""
        room, roles, z, drawn = (
            stack_singles(3 * TILE),
            self.roles,
            shifted(self.mix.z, start),
            shifted(self.drawn, start),
        )
        draw_uniforms(fold(self.key, start), room, whole_vectors(size))
        pick(shares, stride, columns, self.count, room, 0, whole_vectors(size))
        for i in range(size):
            drawn[i] = self.slots[int(room[2 * TILE + i])] if roles[z[i]] == INSIDE else z[i]

    def needs_check(self) -> bool:
        return self.precise_task != 0 or not self.is_exact()

    def log_likelihood(self, slots: Ints, count: int, key: int) -> float:
        """L, or 0 if there is no need. With a key that is not 0, the units inside are also drawn among the slots."""
        out, self.slots, self.count, self.key = stack(1), slots, count, key
        out[0] = 0.0
        task = self.precise_task if self.precise_task else self.drawing_task
        if self.needs_check() or (task and key and self.is_ordered):
            self.mix.chain.team.share(task, word_of(self), 0, self.mix.units, out, 1)
        return out[0] if self.needs_check() else 0.0

    def accepts(self, log_ratio: float) -> bool:
        log_ratio = log_ratio if abs(log_ratio) < INF else -INF
        self.checks += 1
        self.passes += np.exp(min(log_ratio, 0.0))
        return self.mix.chain.accepted(log_ratio)


@Entry
def weigh_units(of: Surrogate, first: int, last: int, out: Floats) -> float:
    tops, totals, reach, copies = stack(TILE), stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    densities = stack_singles(of.count * TILE)
    for start in range(first, last, TILE):
        size, total = min(TILE, last - start), 0.0
        relative_densities(of.mix, of.slots, of.count, of.mix.data, start, size, tops, densities, TILE)
        for i in range(size):
            totals[i], reach[i] = 0, 1
        for k in range(of.count):
            density = shifted(densities, k * TILE)
            of.masses.take(of.slots[k], start, size, reach, density)
            for i in range(size):
                totals[i] += density[i]
        of.copies_with(INSIDE, start, size, copies)
        for i in range(size):
            total += choose(copies[i] > 0, tops[i], 0.0)
        out[0] += total + weighted_logs(totals, copies, size)
        if of.has_beyond:
            of.copies_with(BEYOND, start, size, copies)
            out[0] += weighted_logs(reach, copies, size)
        if of.key:
            of.draw_among(densities, TILE, of.in_order, start, size)
    return 0.0


@Entry
def weigh_precisely(of: Surrogate, first: int, last: int, out: Floats) -> float:
    terms, tops, totals, log_reach = stack(of.count * TILE), stack(TILE), stack(TILE), stack(TILE)
    inside, beyond = stack_singles(TILE), stack_singles(TILE)
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        for i in range(size):
            tops[i], totals[i], log_reach[i] = FLOOR, 0.0, 0.0
        for k in range(of.count):
            of.mix.unit_terms(of.slots[k], of.mix.data, start, start + size, shifted(terms, k * TILE))
            of.masses.log_take(of.slots[k], start, size, log_reach, shifted(terms, k * TILE))
            raise_tops(shifted(terms, k * TILE), 0.0, tops, 0, size)
        for k in range(of.count):
            for i in range(size):
                totals[i] += choose(terms[k * TILE + i] > -INF, exp(terms[k * TILE + i] - tops[i]), 0.0)
        of.copies_with(INSIDE, start, size, inside)
        of.copies_with(BEYOND, start, size, beyond)
        for i in range(size):
            out[0] += scaled(np.float64(inside[i]), log(totals[i]) + tops[i]) + scaled(
                np.float64(beyond[i]), log_reach[i]
            )
    if of.key and of.drawing_task:
        invoke(of.drawing_task, of, first, last, totals)
    return 0.0
