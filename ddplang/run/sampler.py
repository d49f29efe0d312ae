"""One chain: its moves, its starting point, and the draws that it hands over."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.diagnostics import SamplingError
from ddplang.ir.likelihood import record
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.sites import KIND, TILE
from ddplang.run.engine import Engine, table_of
from ddplang.run.samples import Samples, TraceLayout
from ddplang.run.units import Units, arrange
from ddplang.run.updates import build_updates
from ddplang.runtime.driver import advance
from ddplang.runtime.jit import Entry
from ddplang.runtime.moves import gibbs, start, sticks, urn
from ddplang.runtime.moves.reshape import reshape_urn
from ddplang.runtime.moves.reshape_sticks import ARRAYS_A_STICK, reshape_sticks
from ddplang.runtime.moves.split_merge import split_or_merge
from ddplang.runtime.random import fold
from ddplang.runtime.state import Batch, Mixture, Move, Workspace


def knob(name, default):
    return float(os.environ.get("K_" + name, default))


_STARTING_CLUSTERS = (1, 50, 3, 10)
_SHARED_STARTS = 4
_ROOM = 34
_WORKSPACE_BYTES = 100e6


@dataclass(frozen=True)
class Problem:
    """What the chains of one fit have in common."""

    plan: Plan
    module: Module
    design: Design
    rows: Literal["observed", "tracked", "none"] = "observed"

    @cached_property
    def units(self) -> list[Units]:
        return [arrange(self.design, each.mixture, self.rows) for each in self.plan.mixtures]

    @cached_property
    def layout(self) -> TraceLayout:
        return TraceLayout.of(self.plan, self.design, self.units)

    @cached_property
    def tables(self) -> list[np.ndarray]:
        return [table_of(self.design, self.module.inputs.columns["rows"], each.rows) for each in self.units]


class Sampler(Engine):
    """Draws from the prior, independently; `PosteriorSampler` adds the data."""

    def __init__(self, problem: Problem, seed: np.random.SeedSequence, fixed: np.ndarray | None = None) -> None:
        several = len(problem.units) > 1  # then a chain writes its own allocations into its tables
        pairs = zip(problem.tables, problem.units, strict=True)
        batches = [Batch(table=table.copy() if several else table, starts=units.starts) for table, units in pairs]
        super().__init__(problem.plan, problem.module, problem.module.inputs, problem.design, batches)
        self.problem, self.rng, chain = problem, np.random.default_rng(seed), self.chain
        chain.seed, self.draw_seed = self.rng.integers(2**63, size=2).tolist()
        chain.fixed_shared = np.full(chain.shared_size, np.nan) if fixed is None else fixed
        chain.report, chain.report_size = self.address(self.plan.report), problem.layout.shared.start - 1
        for mix, units, plan in zip(self.mixtures, problem.units, self.plan.mixtures, strict=True):
            mix.units, mix.rows, mix.grouped = units.count, len(units.rows), bool(plan.mixture.per)
            mix.z, mix.tracked, mix.tracked_count = np.zeros(units.count, np.int64), units.tracked, len(units.tracked)
            mix.tile, mix.window = TILE, 2
            mix.fresh = 0 if not mix.has_urn else int(knob("fresh", 3 if units.count < 1000 else 1))
            mix.log_fresh = np.log(max(mix.fresh, 1))
            if self._looks_ahead(plan):
                mix.limit = 1
        self._prepare()

    def _prepare(self) -> None:
        moves = [self._move(start.restart, self.mixtures[0])]
        for mix, plan in zip(self.mixtures, self.plan.mixtures, strict=True):
            mix.log_likelihoods = self.addresses(plan.labelled_log_shares)
            moves += self._allocation(mix, plan)
        self._schedule(moves)

    @staticmethod
    def _looks_ahead(plan: MixturePlan) -> bool:
        tail = plan.mixture.tail
        return plan.has_null and bool(tail and tail.limit is None)

    def _allocation(self, mix: Mixture, plan: MixturePlan) -> list[Move]:
        moves = []
        if self._looks_ahead(plan):
            moves.append(self._move(sticks.look_ahead, mix, 0.05))
        return [*moves, self._move(sticks.allocate_by_sticks if plan.has_sticks else urn.allocate_by_urn, mix)]

    @staticmethod
    def _move(entry: Entry, mix: Mixture, rate: float = 1.0) -> Move:
        return Move(apply=entry.address, mixture=mix, rate=rate)

    def _schedule(self, moves: Sequence[Move]) -> None:
        self.chain.moves, self.chain.move_count = list(moves), len(moves)
        assert advance.address

    def start(self, number: int) -> None:
        """Independent draws need no starting point."""

    def warm_up(self, sweeps: int, remaining: int) -> None:
        """Nor any warm-up."""

    def draw(self, count: int, thin: int) -> Samples:
        layout, chain = self.problem.layout, self.chain
        trace, first = np.empty((count, layout.width)), chain.sweeps
        advance(chain, count, thin, trace.ravel(), layout.width)
        self.raise_if_halted()
        components = tuple(mix.kept[: mix.kept_size].reshape(-1, 1 + mix.width).copy() for mix in self.mixtures)
        for mix in self.mixtures:
            mix.kept_size = 0
        keys = fold(self.draw_seed, first + thin * np.arange(1, count + 1))
        return Samples(layout, trace, keys, components)


class PosteriorSampler(Sampler):
    def _prepare(self) -> None:
        chain, several = self.chain, len(self.mixtures) > 1
        chain.updates = build_updates(self, self.plan.updates)
        chain.update_count = len(chain.updates)
        self.split_moves: list[Move] = []
        before: list[Move] = []
        after: list[Move] = []
        for mix, plan, units in zip(self.mixtures, self.plan.mixtures, self.problem.units, strict=True):
            self._equip(mix, plan, units)
            refresh = [self._move(gibbs.read_other_mixtures, mix)] if several else []
            room = mix.workspace.room
            before += refresh
            if plan.has_sticks and room:
                before.append(self._move(reshape_sticks, mix, knob("rs", 0.25)))
            before += self._allocation(mix, plan)
            if mix.has_urn:
                self.split_moves.append(self._move(split_or_merge, mix, 1.0))
                before.append(self.split_moves[-1])
                after.append(self._move(urn.draw_urn_masses, mix))
                if room:
                    after += [*refresh, self._move(reshape_urn, mix, knob("rs", 0.25))]
            before += [self._move(gibbs.sort_units, mix), self._move(gibbs.update_atoms, mix)]
            if plan.has_sticks:
                before += [self._move(sticks.update_sticks, mix), self._move(sticks.swap_labels, mix)]
                after.append(self._move(sticks.redraw_unoccupied, mix))
        self._schedule([*before, self._move(gibbs.update_shared, self.mixtures[0]), *after])
        assert start.restart.address and start.seed_atoms.address

    def _equip(self, mix: Mixture, plan: MixturePlan, units: Units) -> None:
        mix.log_likelihoods = self.addresses(plan.log_likelihoods)
        for name, routine in plan.routines.items():
            setattr(mix, name, self.address(routine))
        mix.updates, mix.stick_updates = build_updates(self, plan.updates), build_updates(self, plan.stick_updates)
        mix.update_count, mix.stick_update_count = len(mix.updates), len(mix.stick_updates)
        mix.columns, mix.source_rows = len(mix.data.table), units.rows
        mix.row_offsets = np.zeros(self.design.size * (len(self.mixtures) > 1))
        mix.by_slot, mix.spare = (
            Batch(table=np.empty_like(mix.data.table), starts=np.zeros(mix.grouped * units.count + 1, np.int64))
            for _ in range(2)
        )
        mix.members, mix.sides = np.zeros((2, units.count + 1), np.int64)
        mix.workspace = self._workspace(mix, plan)

    def _workspace(self, mix: Mixture, plan: MixturePlan) -> Workspace:
        continuous = [v for v in self.plan.variables if v.mixture == mix.index and not v.is_whole]
        movable, in_stick = (
            np.array([each for v in continuous if v.in_masses == side for each in self.places.of(v)], np.int64)
            for side in (False, True)
        )
        movable, in_stick = (
            movable[: len(movable) * (len(movable) <= gibbs.MAX_MOVABLE)],
            in_stick[: len(in_stick) * (len(in_stick) <= 6)],
        )
        arrays = 1 + ARRAYS_A_STICK * plan.has_sticks
        room = min(_ROOM, int(_WORKSPACE_BYTES / (4 * arrays * mix.units)))
        # A unit of many rows is sure of its component, and nothing is gained by summing over it.
        room *= room >= 8 and not mix.grouped and bool(mix.has_tail)
        size = (mix.units + 8) * bool(room)
        packed = len(movable) * (len(movable) + 1) // 2
        return Workspace(
            room=room,
            densities=list(np.zeros((room, size), np.float32)),
            chances=list(np.zeros(((arrays - 1) * room, size), np.float32)),
            outside=np.zeros(size, np.float32),
            totals=np.zeros(size, np.float32),
            tops=np.zeros(size),
            **{name: np.zeros(room, np.int64) for name in ("slots", "trial_slots", "columns", "trial_columns")},
            **{name: np.zeros(room) for name in ("weights", "trial_weights")},
            spread=np.zeros(packed),
            root=np.zeros(packed),
            movable=movable,
            movable_count=len(movable),
            stick_places=in_stick,
            stick_place_count=len(in_stick),
            stick_scales=np.full(room * len(in_stick) + 1, 0.3),
            repeats=int(knob("rep", 1 if plan.has_sticks else 40)),
            mixture=np.array([*np.cumsum([knob("bd", 0.4), knob("sm", 0.4), knob("tr", 0.15)]), *[0] * 9]),
        )

    def start(self, number: int) -> None:
        """Chains start from different partitions, from one cluster to fifty, so that R-hat can tell."""
        chain, clusters = self.chain, _STARTING_CLUSTERS[number % len(_STARTING_CLUSTERS)]
        labels = [
            self._partition(mix, units, clusters) for mix, units in zip(self.mixtures, self.problem.units, strict=True)
        ]
        best: tuple[float, int] = (-np.inf, 0)
        for attempt in range(100 if chain.shared_size else 0):
            counter = chain.counter
            best = max(best, (self._seed(labels), counter))
            if attempt >= _SHARED_STARTS and best[0] > -1e99:
                break
        chain.counter = best[1]
        self._seed(labels)
        chain.adapting = 1
        for _ in range(3):
            for mix in self.mixtures:
                self._sort(mix)
                gibbs.update_atoms(Move(mixture=mix))
        for mix in self.mixtures:
            if mix.has_urn:
                urn.draw_urn_masses(Move(mixture=mix))
        self.raise_if_halted()

    def _partition(self, mix: Mixture, units: Units, clusters: int) -> np.ndarray:
        """Each unit joins the nearest of some random units, by its mean responses."""
        if not mix.has_tail:
            return self.rng.integers(mix.heads, size=units.count)
        responses = [
            record(k).value if len(k.names) == 1 else column.leaf
            for k in self.plan.program.kernels
            for column in k.columns
        ]
        values = np.nan_to_num(table_of(self.design, responses, units.rows), posinf=0, neginf=0)
        means = np.add.reduceat(values, units.starts[:-1], axis=1) / np.diff(units.starts)
        means /= np.maximum(np.ptp(means, axis=1, keepdims=True), 1e-300)
        nearest, labels = np.full(units.count, np.inf), np.zeros(units.count, np.int64)
        for label in range(min(clusters, mix.limit, units.count) if mix.has_urn else min(clusters, mix.limit, 10)):
            distances = ((means - means[:, [self.rng.integers(units.count)]]) ** 2).sum(axis=0)
            labels[distances < nearest], nearest = label, np.minimum(nearest, distances)
        sizes = np.bincount(labels)
        return mix.heads + np.argsort(np.argsort(-sizes, kind="stable"))[labels]

    def _sort(self, mix: Mixture) -> None:
        if len(self.mixtures) > 1:
            gibbs.read_other_mixtures(Move(mixture=mix))
        gibbs.sort_units(Move(mixture=mix))

    def _seed(self, labels: Sequence[np.ndarray]) -> float:
        start.restart(Move(mixture=self.mixtures[0]))
        for mix, z in zip(self.mixtures, labels, strict=True):
            mix.used = max(mix.heads, int(z.max()) + 1) + mix.has_null
            if mix.used >= mix.capacity:
                self.add_slots(mix, mix.used)
            mix.z[:], mix.order[:], mix.count[:] = z, np.arange(mix.capacity), np.bincount(z, minlength=mix.capacity)
        total = 0.0
        for mix in self.mixtures:
            self._sort(mix)
            total = start.seed_atoms(Move(mixture=mix))
        return total

    def warm_up(self, sweeps: int, remaining: int) -> None:
        advance(self.chain, sweeps, 1, np.zeros(0), 0)
        self.raise_if_halted()
        if remaining == 0:
            self._settle()

    def _settle(self) -> None:
        """Fixes everything that was tuned, as a chain that went on adapting would not be exact."""
        self.chain.adapting = 0
        for move in self.split_moves:
            mix = move.mixture
            move.rate = knob("split", 0.1)
            singletons = np.count_nonzero(mix.count[mix.order[mix.heads : mix.used]] == 1)
            mix.tile = int(np.clip(4 * mix.units // (singletons + 1), 32, TILE))

    def draw(self, count: int, thin: int) -> Samples:
        samples = super().draw(count, thin)
        if not (samples.trace[-1:, 0] > -1e99).all():
            self._check_possible()
        return samples

    def _check_possible(self) -> None:
        mix, memory, out = self.mixtures[-1], self.chain.memory, np.zeros(TILE)
        routines, units = self.plan.mixtures[-1].log_likelihoods, self.problem.units[-1]
        slots, wrong = np.repeat(mix.z, np.diff(units.starts)), np.zeros(mix.rows, bool)
        for slot in np.unique(slots):
            at = int(mix.offset[slot])
            for first in range(0, mix.rows, TILE):
                last = min(first + TILE, mix.rows)
                self.module.entry(routines[int(memory.values[at + KIND])])(memory, at, mix.data.table, first, last, out)
                wrong[first:last] |= (slots[first:last] == slot) & ~np.isfinite(out[: last - first])
        if wrong.any():
            raise SamplingError(
                f"the model gives no probability to {self.design.columns.describe_rows(np.sort(units.rows[wrong]))} under any "
                "values that the sampler could find; check those rows against the kernel's support and the priors' bounds"
            )
