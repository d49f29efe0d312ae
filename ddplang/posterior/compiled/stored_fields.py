"""Reads the fields of `allocations` from stored draws: which component they give at a place, and a unit's likelihood.

A draw keeps each replicate's fields at its fitted places, down to its depth. All else is drawn from the draw's own key.
A stick is found from the masses, as the share that its component has of those that are left.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.heap import release
from ddplang.native.jit import Entry, invoke, shifted, stack
from ddplang.native.matrices import copy, fill, sum_of
from ddplang.native.memory import Field
from ddplang.native.probits import FAR
from ddplang.native.processes import draw_field, tune
from ddplang.native.random import fold
from ddplang.native.special import INF, NAN, Phi, exp, ndtri
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import Request, load_draw, weigh, weigh_all
from ddplang.posterior.compiled.reading import mix_tile
from ddplang.sampler.samples import FIELD_STEP
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.field_particles import Particles

_FIELDS_TAG = 1 << 30
_MOST_BEYOND = 1e-4  # visits of a replicate that may be expected beyond the levels of its likelihood


class StoredFields(Struct):
    """The request's rows come in groups, each of one replicate. Its places are the knots of the group's field."""

    request: Request
    mix: Mixture
    ranges: int  # a routine
    range_count: int
    records: Floats  # of the draws that are left, end to end
    fitted_count: int
    fitted_starts: Ints  # of the fitted replicates' visits
    depths: Floats
    offsets: Ints  # of each fitted replicate's values, in this draw's record
    groups: int
    starts: Ints
    replicates: Ints  # each group's, or -1 if it was not fitted
    fields: list[Field]
    knot_visits: list[Ints]  # which of the replicate's visits each knot is
    point_of: Ints  # for each row, among its field's points
    by_slot: list[Floats]  # two runs of numbers for the points of a group

    def load(self, draw: int) -> None:
        load_draw(self.request, draw)
        self.depths, size = self.records, self.fitted_count
        for replicate in range(self.fitted_count):
            self.offsets[replicate] = size
            size += int(self.depths[replicate]) * (self.fitted_starts[replicate + 1] - self.fitted_starts[replicate])
        self.records = shifted(self.records, size)

    def tuned(self, group: int) -> Field:
        parameters = stack(self.range_count)
        fill(parameters, self.range_count, 0.0)
        invoke(self.ranges, self.mix.chain.memory, 0, self.mix.data.table, 0, 0, parameters)
        return tune(self.fields[group], parameters)

    def key_of(self, group: int) -> int:
        """A fitted replicate has the same fields in every call."""
        key = fold(self.request.stored[self.mix.index].key, _FIELDS_TAG)
        if self.replicates[group] >= 0:
            return fold(key, self.replicates[group])
        return fold(fold(fold(key, self.fitted_count), self.request.salt), group)

    def find_values(self, group: int, level: int, out: Floats) -> None:
        field, replicate = self.fields[group], self.replicates[group]
        out[0] = NAN
        if replicate >= 0 and level < self.depths[replicate]:
            visits = self.fitted_starts[replicate + 1] - self.fitted_starts[replicate]
            kept = shifted(self.depths, self.offsets[replicate] + level * visits)
            for knot in range(field.knots):
                out[knot] = FIELD_STEP * kept[self.knot_visits[group][knot]]
        draw_field(out, field, fold(self.key_of(group), level), 1.0, self.mix.chain.memory.draw_key)

    def follow(self, group: int, out: Floats) -> None:
        """Rounding may leave a row over, which takes the last component that has any mass there."""
        mix, reach, found = self.mix, stack(TILE), 0
        self.tuned(group)
        for start in range(self.starts[group], self.starts[group + 1], TILE):
            size = waiting = min(TILE, self.starts[group + 1] - start)
            weigh(mix, self.request.stored[mix.index], start, start + size)
            fill(reach, size, 1.0)
            for level in range(mix.used):
                slot, is_null = mix.order[level], level >= mix.used - mix.has_null
                if waiting and found == level and not is_null:
                    self.find_values(group, level, self.by_slot[slot])
                    found += 1
                for i in range(size if waiting else 0):
                    mass = exp(mix.terms[slot][i])
                    if reach[i] > 0 and mass > 0:
                        takes = is_null or Phi(self.by_slot[slot][self.point_of[start + i]]) * reach[i] < mass
                        out[start + i], reach[i] = slot, 0.0 if takes else reach[i] - mass
                        waiting -= reach[i] <= 0

    def tabulate(self, group: int) -> None:
        """Leaves each slot's masses at the group's visits, and after them its log likelihoods."""
        mix, points, logs = self.mix, self.fields[group].knots, stack(TILE)
        for slot in range(mix.used):
            fill(self.by_slot[slot], 2 * points, 0.0)
        for start in range(self.starts[group], self.starts[group + 1], TILE):
            size = min(TILE, self.starts[group + 1] - start)
            weigh_all(self.request, start, start + size)
            for slot in range(mix.used):
                for i in range(size):
                    self.by_slot[slot][self.point_of[start + i]] = exp(mix.terms[slot][i])
                fill(mix.terms[slot], size, 0.0)
                mix_tile(self.request, start, start + size, slot, logs)
                for i in range(size):
                    self.by_slot[slot][points + self.point_of[start + i]] += max(logs[i], -1e100)

    def levels_needed(self, group: int) -> int:
        """The visits that pass so many go to the null component if there is one, and otherwise to the next."""
        mix, depth, beyond = self.mix, self.mix.used - 1, 0.0
        while depth > 0:
            beyond += sum_of(self.by_slot[mix.order[depth - mix.has_null]], self.fields[group].knots)
            if beyond > _MOST_BEYOND:
                break
            depth -= 1
        return depth

    def log_likelihood(self, group: int, particles: Particles, run: int) -> float:
        mix, size = self.mix, self.tuned(group).knots
        self.tabulate(group)
        depth, reach = self.levels_needed(group), stack(size)
        room = particles.lay_out(self.fields[group], depth, self.key_of(group))
        fill(reach, size, 1.0)
        for level in range(depth + 1):
            masses = self.by_slot[mix.order[mix.used - 1 if mix.has_null and level == depth else level]]
            copy(shifted(masses, size), shifted(particles.scores, level * size), size)
            for j in range(size):
                stick = masses[j] / reach[j] if masses[j] < reach[j] else 1.0
                particles.thresholds[level * size + j] = min(max(ndtri(stick), -FAR), FAR)
                reach[j] -= masses[j]
        found = invoke(run, particles)
        release(room)
        return found if found > -1e99 or np.isnan(found) else -INF


@Entry
def follow_fields(stored: StoredFields, first: int, last: int, out: Floats) -> float:
    """The slot of each row."""
    for draw in range(first, last):
        stored.load(draw)
        for group in range(0 if stored.mix.chain.halted else stored.groups):
            stored.follow(group, shifted(out, (draw - first) * stored.request.rows))
    return 0.0


@Entry
def weigh_replicates(stored: StoredFields, first: int, last: int, out: Floats, particles: Particles, run: int) -> float:
    """An estimate of each group's log likelihood, with its fields integrated out."""
    request = stored.request
    for draw in range(first, last):
        stored.load(draw)
        for start in range(0, request.rows, TILE):  # so that every stick which a row needs is there
            weigh_all(request, start, min(start + TILE, request.rows))
        for group in range(0 if request.chain.halted else stored.groups):
            out[(draw - first) * stored.groups + group] = stored.log_likelihood(group, particles, run)
    return 0.0
