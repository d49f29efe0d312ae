"""The Gaussian processes behind `allocations`, and the law that they give the components of the visits.

The sticks of a mixture are its *levels* 0, 1, ..., with the head's first. At level h a replicate has a field W = L x,
where L L' is the correlation matrix of its places and x is standard normal. A visit that reaches the level takes it if
W < t there, where the *threshold* t is the normal quantile of the stick. So given the components, W is below t at some
visits, above it at others, and free at the rest.

Given W, the sticks and the range could hardly move. So the chain keeps other numbers, which are those of the simulator
of Geweke, Hajivassiliou and Keane. Visit by visit, x_j has a normal law that is cut to the side on which W_j must lie.
Let p_j be the chance of that side given the earlier x, and z_j the standard normal with the quantile that x_j has in
the cut law. In terms of these *normals*, the prior of the components is the product of all the p_j. That is
`log_partition`. An update of a stick or of the range holds them, so the fields bend and no visit changes its component.

A replicate's fields exist down to its *depth*. The deeper ones follow their prior, and are drawn when they are needed.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.design.groups import equal_groups
from ddplang.design.visits import stick_columns
from ddplang.ir.model import MAX_COMPONENTS
from ddplang.native.covariances import add_multiple
from ddplang.native.jit import choose, helper, invoke, shifted, stack, stack_integers
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.memory import Field
from ddplang.native.probits import FAR, probits_of_logs
from ddplang.native.processes import tune
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Ints
from ddplang.plan.sites import STICK_TOLERANCE, TILE
from ddplang.sampler.engine import DEEP_STICKS
from ddplang.sampler.fields import exact_field
from ddplang.sampler.limits import require_memory
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.cut_normals import SLACK, pair_off
from ddplang.sampler.tiles import whole_vectors

_MOST_VALUES = 20_000_000  # of the fields of all levels
_SWEEPS_OF_GRACE = 3000


@helper
def _combine_rows(rows: Floats, weights: Floats, count: int, width: int, out: Floats) -> None:
    """Four at a time, since a pass over `out` costs more than the products."""
    fill(out, width, 0.0)
    for i in range(0, count - 3, 4):
        row, a, b, c, d = shifted(rows, i * width), weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        second, third, fourth = shifted(row, width), shifted(row, 2 * width), shifted(row, 3 * width)
        for k in range(width):
            out[k] += a * row[k] + b * second[k] + c * third[k] + d * fourth[k]
    for i in range(count - count % 4, count):
        add_multiple(out, shifted(rows, i * width), width, weights[i])


class LatentFields(Masses):
    """Arrays by visit are in the order of each replicate's pattern of places; `visit_of` gives the mixture's unit.

    Visits whose sticks must be equal share a *cell*, and thresholds are worked out once for each.
    """

    sticks: Sticks
    has_tail: bool
    replicates: int
    starts: Ints
    longest: int
    visit_of: Ints
    patterns: list[Field]
    pattern_count: int
    pattern_of: Ints
    ranges: int  # a routine
    range_count: int
    cells: list[Floats]
    cell_count: int
    cell_of: Ints
    log_sticks: Ints  # a routine for each kind of component
    deepest: int  # the level at which even endless sticks must stop
    overruns: int  # how often a move has looked that far

    # These follow from the allocations, and are read afresh in each sweep.
    sweep: int
    last: int  # the level that takes every visit which reaches it, and so needs no field
    levels: Ints
    depths: Ints

    # By slot:
    normals: list[Floats]
    values: list[Floats]
    thresholds: list[Floats]
    log_chances: Floats  # the sum of log p; NaN where it and the values no longer follow from the normals
    level_of: Ints

    noise: Floats  # the x of a walk: by visit, or if there is one pattern, in a row for each place
    trial: Floats  # thresholds

    kept: ClassVar[str] = "normals overruns"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan, visits = engine.plan.mixtures[index], engine.problem.visits[index]
        assert plan.mixture.allocations
        points, size = plan.mixture.allocations.points, len(visits.rows)
        patterns, pattern_of, order = visits.patterns()
        what = f"the covariances of {len(patterns):,} units that are seen at different places"
        require_memory(2 * sum(len(each) ** 2 for each in patterns), what, "round the coordinates more coarsely")
        super().__init__(engine, index, has_tail=bool(plan.mixture.tail), sweep=-1, visit_of=order)
        self.assign(**{"sticks": masses_of(engine, index)} if self.has_tail else {})
        self.assign(replicates=len(visits.labels), starts=visits.starts, longest=visits.sizes.max(initial=0))
        self.patterns = [exact_field(points, each, len(each), 0) for each in patterns]
        self.assign(pattern_count=len(patterns), pattern_of=pattern_of)
        self.assign(ranges=engine.address(plan.routines["ranges"]), range_count=len(points.parameters))
        self.log_sticks = engine.addresses([plan.routines[f"log_sticks_{kind}"] for kind in plan.mixture.kinds])

        keys = (engine.design.by_row(each)[visits.rows[order]] for each in stick_columns(engine.design, plan.mixture))
        self.cell_of = equal_groups(keys, size)
        examples = engine.units[index].starts[order[np.unique(self.cell_of, return_index=True)[1]]]
        self.assign(cells=np.array(np.asarray(self.mix.data.table)[:, examples], order="C"), cell_count=len(examples))

        self.deepest = self.mix.heads + min(MAX_COMPONENTS - 1, _MOST_VALUES // max(size, 1))
        self.assign(levels=np.zeros(size, int), depths=np.zeros(self.replicates, int))
        room = self.longest * whole_vectors(self.replicates) if len(patterns) == 1 else size
        self.assign(noise=np.zeros(room), trial=np.zeros(self.cell_count))
        self.mix.provide(self, normals=np.zeros((1, size)), values=np.zeros((1, size)), level_of=0)
        self.mix.provide(self, thresholds=np.zeros((1, self.cell_count)), log_chances=np.nan)

    # Levels

    def natural_last(self) -> int:
        return self.mix.heads - 1 + (self.sticks.limit + self.mix.has_null if self.has_tail else 0)

    def slot_of(self, level: int) -> int:
        mix = self.mix
        return mix.order[mix.used - 1 if mix.has_null and level == self.last else level]

    def extend_to(self, level: int) -> bool:
        """Draws any sticks that are lacking, which may move the arrays by slot. False if the chain halted."""
        mix, chain = self.mix, self.mix.chain
        if level == self.deepest < self.natural_last():
            self.overruns += 1
            if self.overruns > STICK_TOLERANCE * (chain.sweeps + _SWEEPS_OF_GRACE):
                chain.halted = DEEP_STICKS
        while mix.used - mix.has_null <= min(level, self.last - mix.has_null) and not chain.halted:
            self.sticks.append(chain.next_key())
            self.log_chances[mix.order[mix.used - 1 - mix.has_null]] = NAN
        return not chain.halted

    def settle_depth(self, replicate: int) -> int:
        depth = 0
        for i in range(self.starts[replicate], self.starts[replicate + 1]):
            depth = max(depth, self.levels[i] + 1)
        self.depths[replicate] = min(depth, self.last)
        return self.depths[replicate]

    def depth(self) -> int:
        depth = 0
        for replicate in range(self.replicates):
            depth = max(depth, self.depths[replicate])
        return depth

    def forget(self) -> None:
        for position in range(self.mix.used):
            self.log_chances[self.mix.order[position]] = NAN

    def read_levels(self) -> None:
        mix = self.mix
        for position in range(mix.used):
            self.level_of[mix.order[position]] = self.last if position >= mix.used - mix.has_null else position
        for i in range(mix.units):
            self.levels[i] = self.level_of[mix.z[self.visit_of[i]]] if mix.z[self.visit_of[i]] >= 0 else -1
        for replicate in range(self.replicates):
            self.settle_depth(replicate)

    def refresh(self) -> None:
        """Brings the levels and the factors up to date."""
        mix, last, parameters = self.mix, min(self.natural_last(), self.deepest), stack(self.range_count)
        if self.sweep != mix.chain.sweeps or self.last != last:
            self.sweep, self.last = mix.chain.sweeps, last
            self.read_levels()
            self.forget()
        fill(parameters, self.range_count, 0.0)
        invoke(self.ranges, mix.chain.memory, 0, self.cells, 0, 0, parameters)
        for pattern in range(self.pattern_count):
            version = self.patterns[pattern].version
            if tune(self.patterns[pattern], parameters).version != version and pattern == 0:
                self.forget()

    def find_thresholds(self, level: int, out: Floats) -> None:
        """Of each cell. The smaller of V and 1 - V keeps the more digits."""
        mix, logs, smaller = self.mix, stack(2 * TILE), stack(TILE)
        routine, at = self.log_sticks[min(level, mix.heads)], mix.offset[self.slot_of(level)]
        for start in range(0, self.cell_count, TILE):
            size, found = min(TILE, self.cell_count - start), shifted(out, start)
            invoke(routine, mix.chain.memory, at, self.cells, start, start + size, logs)
            for i in range(size):
                smaller[i] = choose(logs[i] < logs[TILE + i], logs[i], logs[TILE + i])
            probits_of_logs(smaller, found, size)
            for i in range(size):
                found[i] = choose(logs[i] < logs[TILE + i], 1.0, -1.0) * choose(found[i] < -FAR, -FAR, found[i])

    # The two forms of a level's fields

    def find_laws(self, members: Ints, count: int, j: int, means: Floats, sds: Floats) -> None:
        """Of W at the j-th visit of some replicates, given the earlier ones."""
        if self.pattern_count == 1:
            row = shifted(self.patterns[0].factor, j * self.longest)
            _combine_rows(self.noise, row, j, whole_vectors(count), means)
            fill(sds, count, row[j])
            return
        for k in range(count):
            field = self.patterns[self.pattern_of[members[k]]]
            row = shifted(field.factor, j * field.knots)
            means[k], sds[k] = dot(row, shifted(self.noise, self.starts[members[k]]), j), row[j]

    def walk_tile(self, level: int, members: Ints, count: int, j: int, from_values: bool) -> float:
        """Takes the j-th visit of some replicates. One that passes has its signs reversed, so all bounds are tops."""
        slot, means, sds, noises, held = self.slot_of(level), stack(TILE), stack(TILE), stack(TILE), 0
        bounds, signs, given, found = stack(TILE), stack(TILE), stack(TILE), stack(TILE)
        visits, which = stack_integers(TILE), stack_integers(TILE)
        normals, values, thresholds = self.normals[slot], self.values[slot], self.thresholds[slot]
        starts, levels, cell_of, source = self.starts, self.levels, self.cell_of, values if from_values else normals
        self.find_laws(members, count, j, means, sds)
        for k in range(count):
            i = visits[k] = starts[members[k]] + j
            signs[k], scale = choose(levels[i] > level, -1.0, 1.0), 1 / sds[k]
            bounds[k] = choose(levels[i] < level, FAR, signs[k] * (thresholds[cell_of[i]] - means[k]) * scale)
            noises[k] = choose(from_values, (source[i] - means[k]) * scale, source[i])
        for k in range(count):  # most visits are far from their bounds, and only the rest need any work
            which[held] = k
            held += 1 - (bounds[k] > SLACK)
        for k in range(held):
            bounds[k], given[k] = bounds[which[k]], signs[which[k]] * noises[which[k]]
        total = pair_off(bounds, given, found, held, from_values)
        if from_values:
            for k in range(count):
                normals[visits[k]] = noises[k]
            for k in range(held):
                normals[visits[which[k]]] = signs[which[k]] * found[k]
        else:
            for k in range(held):
                noises[which[k]] = signs[which[k]] * found[k]
            for k in range(count):
                values[visits[k]] = means[k] + sds[k] * noises[k]
        if self.pattern_count == 1:
            copy(noises, shifted(self.noise, j * whole_vectors(count)), count)
        else:
            for k in range(count):
                self.noise[visits[k]] = noises[k]
        return total

    def walk(self, level: int, from_values: bool) -> None:
        """Works out a level's values from its normals, or the reverse. Replicates go side by side, to vectorise."""
        members, total = stack_integers(TILE), 0.0
        for first in range(0, self.replicates, TILE):
            count = 0
            for replicate in range(first, min(first + TILE, self.replicates)):
                members[count] = replicate
                count += self.depths[replicate] > level
            for j in range(self.longest):
                count = self.drop_shorter(members, count, j) if self.pattern_count > 1 else count
                total += self.walk_tile(level, members, count, j, from_values) if count else 0.0
        self.log_chances[self.slot_of(level)] = total

    def drop_shorter(self, members: Ints, count: int, j: int) -> int:
        left = 0
        for k in range(count):
            members[left] = members[k]
            left += self.starts[members[k]] + j < self.starts[members[k] + 1]
        return left

    def log_chance(self, level: int) -> float:
        """The sum of log p at one level, whose thresholds and values it brings up to date."""
        slot = self.slot_of(level)
        thresholds, is_stale = self.thresholds[slot], np.isnan(self.log_chances[slot])
        self.find_thresholds(level, self.trial)
        for cell in range(self.cell_count):
            is_stale |= thresholds[cell] != self.trial[cell]
            thresholds[cell] = self.trial[cell]
        if is_stale:
            self.walk(level, False)
        return self.log_chances[slot]

    def log_partition(self) -> float:
        self.refresh()
        total, depth = 0.0, self.depth()
        for pattern in range(self.pattern_count):
            total += 0 * self.patterns[pattern].log_determinant  # which is NaN if the factor failed
        for level in range(depth if depth and self.extend_to(depth - 1) else 0):
            total += self.log_chance(level)
        return total
