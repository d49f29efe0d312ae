"""A Newton proposal for all the numbers of a stick, which takes the fields of its level along.

Write t(theta) for the thresholds. If they change by d and every field W of the level changes by d too, each visit stays
on its side, and the Jacobian is 1. That is Albert and Chib's (1993) form of a probit model, with correlated errors.

Target: prior(theta) exp(-b'd - d'A d / 2), where A sums the precision matrices Q of the replicates that have this
level, and b sums their Q W; both are gathered by cell.

Proposal: normal, with the precision P = J'A J + P0 and the mean theta + P^-1 g. Here J is the slope of t, g that of the
log target, and P0 the curvature of the prior: exact for a Gaussian process, and otherwise its diagonal. Where t is
linear in theta and the prior is normal, as for V = Phi(a + Z), this is a draw from the target.

Acceptance: the ratio of the targets, times the density of the proposal back over that of the one forward.
"""

from __future__ import annotations

from itertools import pairwise
from typing import ClassVar

import numpy as np

from ddplang.design.visits import stick_columns
from ddplang.ir.model import Variable
from ddplang.native.covariances import add_multiple, log_diagonal, packed, solve_upper
from ddplang.native.fields import inverse_of
from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import cholesky, copy, dot, fill, row_of, solve_lower
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.plan.planner import Plan
from ddplang.sampler.adapt import Phase
from ddplang.sampler.engine import places_for
from ddplang.sampler.moves.gibbs import UpdateSticks
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.latent_fields import LatentFields
from ddplang.sampler.updates.building import build_updates
from ddplang.sampler.updates.field import FieldUpdate, tuned_sd
from ddplang.sampler.updates.update import Focus

_MOST_CELLS, _MOST_NUMBERS = 1000, 300
_NUDGE, _LEAST_CURVATURE = 1e-3, 0.1


def stick_variables(plan: Plan, index: int) -> list[Variable]:
    """Those of a stick's own that are continuous."""
    tail = plan.mixtures[index].mixture.tail
    read = tail.stick.sources("variable") if tail else ()
    return [each for each in plan.variables if each in read and each.in_masses and not each.is_whole]


class ShiftSticks(Move):
    latent: LatentFields
    log_stick_prior: int
    places: Ints
    size: int
    processes: list[FieldUpdate]
    process_count: int
    process_starts: Ints  # among the places
    is_in_process: Ints
    is_like_next: Ints  # whether a replicate has the places and cells of the one after it
    focus: Focus
    matrix: Floats  # A
    pull: Floats  # b
    gaps: Floats  # d
    force: Floats  # b + A d
    slopes: Floats  # J, with a row for each number
    factor: Floats  # of P
    lean: Floats  # g, solved for that factor
    before: Floats
    change: Floats

    title: ClassVar[str] = "Newton proposals that shift the fields too"
    target: ClassVar[str] = "the leading sticks of {}"
    reason: ClassVar[str] = "given each field's distance from its threshold, the thresholds have a normal likelihood"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan, variables = engine.plan.mixtures[index], stick_variables(engine.plan, index)
        places = [place for each in variables for place in engine.places.of(each)]
        planned = [each for each in plan.stick_updates if each.kernel == "gaussian_field"]
        processes = build_updates(engine, [each for each in planned if each.variables[0] in variables])
        super().__init__(engine, index, places=np.array(places), size=len(places), processes=processes)
        self.assign(process_count=len(processes), log_stick_prior=engine.address(plan.routines["log_stick_prior"]))
        self.process_starts = np.array([places.index(each.places[0]) for each in processes], int)
        self.is_in_process = np.isin(places, [place for each in processes for place in each.places]).astype(int)
        self.latent = engine.part(LatentFields, index)
        layouts = zip(
            self.latent.pattern_of, map(list, np.split(self.latent.cell_of, self.latent.starts[1:-1])), strict=False
        )
        self.is_like_next = np.array([one == other for one, other in pairwise([*layouts, None])], int)
        self.focus = Focus(chain=engine.chain, mixture=self.mix, table=self.mix.data.table)
        cells, size = self.latent.cell_count, self.size
        self.matrix, self.slopes, self.factor = np.zeros(cells**2), np.zeros(size * cells), np.zeros(size**2)
        self.pull, self.gaps, self.force = np.zeros((3, cells))
        self.lean, self.before, self.change = np.zeros((3, size))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        tail = setting.mixture.mixture.tail
        return bool(tail and tail.stick.sources("column") and stick_variables(setting.plan, setting.index))

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        if not (problem := setting.problem):
            return None
        cells = len(problem.design.distinct(stick_columns(problem.design, setting.mixture.mixture)).cells)
        lengths = places_for(problem.plan, problem.design).length
        size = sum(lengths[each] for each in stick_variables(problem.plan, setting.index))
        if cells > _MOST_CELLS or size > _MOST_NUMBERS:
            return f"a stick has {size:,} numbers and {cells:,} values, which make its matrices too large"
        return None

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return f"a stick has at most {_MOST_NUMBERS} numbers and {_MOST_CELLS:,} values"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.WEIGHTS), set(), set())

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.5 if phase is Phase.SETTLED else 1

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        return {UpdateSticks: 0.06 if phase is Phase.SETTLED and self.share > 0.5 else 0.25}

    def add_alike(self, replicate: int, count: int, sums: Floats) -> None:
        """So many replicates like this one, whose values have these sums, to b and to one triangle of A."""
        latent, cells = self.latent, self.latent.cell_count
        field, cell_of = (
            latent.patterns[latent.pattern_of[replicate]],
            shifted(latent.cell_of, latent.starts[replicate]),
        )
        for i in range(field.knots):
            row, total = shifted(inverse_of(field), i * field.knots), 0.0
            for j in range(i + 1):
                entry = row[j] if j < i else row[j] / 2
                self.matrix[cell_of[i] * cells + cell_of[j]] += count * entry
                self.pull[cell_of[j]] += entry * sums[i]
                total += entry * sums[j]
            self.pull[cell_of[i]] += total

    def gather(self, level: int) -> None:
        latent, cells, count, sums = self.latent, self.latent.cell_count, 0, stack(self.latent.longest)
        fill(self.matrix, cells * cells, 0.0)
        fill(self.pull, cells, 0.0)
        fill(sums, latent.longest, 0.0)
        for replicate in range(latent.replicates):
            first, last = latent.starts[replicate], latent.starts[replicate + 1]
            if latent.depths[replicate] > level:
                add_multiple(sums, shifted(latent.values[latent.slot_of(level)], first), last - first, 1.0)
                count += 1
            if count and not self.is_like_next[replicate]:
                self.add_alike(replicate, count, sums)
                fill(sums, last - first, 0.0)
                count = 0
        for i in range(cells):
            for j in range(i + 1):
                both = self.matrix[i * cells + j] + self.matrix[j * cells + i]
                self.matrix[i * cells + j] = self.matrix[j * cells + i] = both

    def add_prior(self, slot: int, log_prior: float) -> None:
        """To P and g."""
        mix, values = self.mix, self.mix.values(slot)
        for k in range(self.size):
            if not self.is_in_process[k]:
                value = values[self.places[k]]
                values[self.places[k]] = value + _NUDGE
                rise = mix.evaluate(self.log_stick_prior, slot) - log_prior
                values[self.places[k]] = value - _NUDGE
                fall = mix.evaluate(self.log_stick_prior, slot) - log_prior
                values[self.places[k]], is_inside = value, abs(rise + fall) < INF
                self.lean[k] += (rise - fall) / (2 * _NUDGE) if is_inside else 0.0
                row_of(self.factor, k)[k] += max(-(rise + fall) / _NUDGE**2 if is_inside else 0.0, _LEAST_CURVATURE)
        for k in range(self.process_count):
            process, first = self.processes[k], self.process_starts[k]
            precision, own, knots = (
                tuned_sd(process, self.focus) ** -2,
                shifted(values, process.places[0]),
                process.size,
            )
            for i in range(knots):
                row = shifted(inverse_of(process.field), i * knots)
                add_multiple(shifted(row_of(self.factor, first + i), first), row, i + 1, precision)
                add_multiple(shifted(self.lean, first), row, i, -precision * own[i])
                self.lean[first + i] -= precision * dot(row, own, i + 1)

    def expand(self, level: int) -> float:
        """About the stick's present numbers. Returns the log target, plus the log determinant of the factor."""
        latent, cells, slot = self.latent, self.latent.cell_count, self.latent.slot_of(level)
        values, thresholds, product = self.mix.values(slot), latent.trial, latent.noise
        latent.find_thresholds(level, thresholds)
        for cell in range(cells):
            self.gaps[cell] = thresholds[cell] - latent.thresholds[slot][cell]
        for cell in range(cells):
            self.force[cell] = self.pull[cell] + dot(shifted(self.matrix, cell * cells), self.gaps, cells)
        for k in range(self.size):
            slopes, value = shifted(self.slopes, k * cells), values[self.places[k]]
            values[self.places[k]] = value + _NUDGE
            latent.find_thresholds(level, slopes)
            values[self.places[k]] = value
            fill(product, cells, 0.0)
            for cell in range(cells):
                slope = (slopes[cell] - thresholds[cell]) / _NUDGE
                slopes[cell] = slope if abs(slope) < INF else 0.0
                if slopes[cell] != 0:
                    add_multiple(product, shifted(self.matrix, cell * cells), cells, slopes[cell])
            self.lean[k] = -dot(slopes, self.force, cells)
            for other in range(k + 1):
                self.factor[packed(k, other)] = dot(product, shifted(self.slopes, other * cells), cells)
        log_prior = self.mix.evaluate(self.log_stick_prior, slot)
        self.add_prior(slot, log_prior)
        cholesky(self.factor, self.size)
        solve_lower(self.factor, self.lean, self.size)
        log_likelihood = -(dot(self.gaps, self.pull, cells) + dot(self.gaps, self.force, cells)) / 2
        return log_prior + log_likelihood + log_diagonal(self.factor, self.size)

    def shift(self, level: int) -> bool:
        latent, size, slot, change = self.latent, self.size, self.latent.slot_of(level), self.change
        values, self.focus.position, self.focus.at = self.mix.values(slot), level, self.mix.offset[slot]
        self.gather(level)
        log_ratio = -self.expand(level)
        for k in range(size):
            noise = self.chain.normal()
            change[k], log_ratio = self.lean[k] + noise, log_ratio + noise**2 / 2
        solve_upper(self.factor, change, size)
        for k in range(size):
            self.before[k] = values[self.places[k]]
            values[self.places[k]] += change[k]
        if abs(dot(change, change, size)) < INF and self.mix.evaluate(self.log_stick_prior, slot) > -INF:
            log_ratio += self.expand(level)
            for k in range(size):  # which leaves minus the noise that would lead back
                add_multiple(self.lean, row_of(self.factor, k), k + 1, change[k])
            if self.chain.accepted(log_ratio - dot(self.lean, self.lean, size) / 2):
                for i in range(self.mix.units):
                    latent.values[slot][i] += self.gaps[latent.cell_of[i]]
                copy(latent.trial, latent.thresholds[slot], latent.cell_count)
                latent.walk(level, True)
                return True
        for k in range(size):
            values[self.places[k]] = self.before[k]
        return False

    def step(self) -> float:
        latent, heads, successes = self.latent, self.mix.heads, 0
        latent.log_partition()  # which brings the values up to date
        count = min(latent.sticks.leading, latent.depth() - heads)
        for level in range(heads, heads + count):
            successes += self.shift(level)
        return successes / max(count, 1)
