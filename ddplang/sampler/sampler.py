"""What all chains have in common, and the chain that draws from the prior."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.native.jit import Entry
from ddplang.native.random import fold
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.sites import TILE
from ddplang.sampler.alike import Cells, rearranged
from ddplang.sampler.driver import advance
from ddplang.sampler.engine import Engine, table_of
from ddplang.sampler.moves import copies, start, sticks, urn
from ddplang.sampler.samples import Samples, TraceLayout
from ddplang.sampler.state import Batch, Mixture, Move
from ddplang.sampler.team import helped, new_team
from ddplang.sampler.units import Units, arrange
from ddplang.sampler.watch import watch

_FRESH_FOR_UNITS = 3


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

    @cached_property
    def rearranged(self) -> Cells | None:
        return rearranged(self.plan, self.design, self.units[0], self.tables[0], self.module.inputs)

    @cached_property
    def sketches(self) -> dict[int, Cells | None]:
        """By level, those that some chain has asked for."""
        return {}


def move_of(entry: Entry, mix: Mixture, rate: float = 1.0) -> Move:
    return Move(apply=entry.address, mixture=mix, rate=rate)


def allocation_moves(mix: Mixture, plan: MixturePlan) -> list[Move]:
    """The last of them allocates."""
    moves = [move_of(sticks.look_ahead, mix, 0.05)] if plan.looks_ahead else []
    if mix.merged and plan.has_urn:
        moves.append(move_of(copies.break_remainder, mix))
    one_by_one = sticks.allocate_by_sticks if plan.has_sticks else urn.allocate_by_urn
    return [*moves, move_of(copies.allocate_copies if mix.merged else one_by_one, mix)]


class Sampler(Engine):
    """Draws from the prior, independently; `PosteriorSampler` adds the data."""

    has_data = False

    def __init__(self, problem: Problem, seed: np.random.SeedSequence, fixed: np.ndarray | None = None) -> None:
        self.rearranged = cells = problem.rearranged if self.has_data else None
        self.units, tables, merged = problem.units, problem.tables, bool(cells and cells.are_fewer)
        if cells:
            self.units, tables = [problem.units[0].merged(cells.cell_of)], [cells.table]
        several = len(tables) > 1  # then a chain writes its own allocations into its tables
        pairs = zip(tables, self.units, strict=True)
        batches = [Batch(table=table.copy() if several else table, starts=units.starts) for table, units in pairs]
        super().__init__(problem.plan, problem.module, problem.module.inputs, problem.design, batches)
        self.problem, self.rng, chain = problem, np.random.default_rng(seed), self.chain
        chain.seed, self.draw_seed = self.rng.integers(2**63, size=2).tolist()
        chain.fixed_shared = np.full(chain.shared_size, np.nan) if fixed is None else fixed
        chain.report, chain.report_size = self.address(self.plan.report), problem.layout.shared.start - 1
        chain.memory.merged, self.spare_cores = merged, 0
        chain.team = new_team(len(self.units[0].rows) if self.has_data else 0)
        for mix, units, plan in zip(self.mixtures, self.units, self.plan.mixtures, strict=True):
            mix.total, mix.merged = problem.units[mix.index].count, merged
            mix.units, mix.rows, mix.grouped = units.count, len(units.rows), bool(plan.mixture.per)
            mix.z, mix.tracked, mix.tracked_count = np.zeros(units.count, np.int64), units.tracked, len(units.tracked)
            mix.tile, mix.window, mix.leading = TILE, 2, 2
            mix.fresh = 0 if not mix.has_urn else 1 if not plan.mixture.per else _FRESH_FOR_UNITS
            mix.log_fresh = np.log(max(mix.fresh, 1))
            if plan.looks_ahead:
                mix.limit = 1
        self._prepare()

    def _prepare(self) -> None:
        moves = [move_of(start.restart, self.mixtures[0])]
        for mix, plan in zip(self.mixtures, self.plan.mixtures, strict=True):
            mix.log_likelihoods = self.addresses(plan.labelled_log_shares)
            moves += allocation_moves(mix, plan)
        self._schedule(moves)

    def _schedule(self, moves: Sequence[Move]) -> None:
        self.chain.moves, self.chain.move_count = list(moves), len(moves)
        assert advance.address

    def start(self, number: int) -> None:
        """Independent draws need no starting point."""

    def warm_up(self, sweeps: int, total: int) -> None:
        """Nor any warm-up."""

    def _advance(self, count: int, thin: int, trace: np.ndarray) -> None:
        with helped(self.chain.team, self.spare_cores):
            advance(self.chain, count, thin, trace.ravel(), trace.shape[1])
        self.raise_if_halted()

    def draw(self, count: int, thin: int) -> Samples:
        layout, chain = self.problem.layout, self.chain
        trace, first = np.empty((count, layout.width)), chain.sweeps
        self._advance(count, thin, trace)
        components = tuple(mix.kept[: mix.kept_size].reshape(-1, 1 + mix.width).copy() for mix in self.mixtures)
        for mix in self.mixtures:
            mix.kept_size = 0
        keys = fold(self.draw_seed, first + thin * np.arange(1, count + 1))
        samples = Samples(layout, trace, keys, components)
        watch(self.plan, self.design, samples, self.design)
        return samples

    def state(self) -> dict[str, np.ndarray]:
        """Copies of all that the next sweep depends on."""
        return {name: np.array(getattr(owner, field)) for name, owner, field in self._state_fields()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for mix in self.mixtures:
            self.add_slots(mix, max(0, len(state[f"mixture{mix.index}.order"]) - mix.capacity))
        for name, owner, field in self._state_fields():
            setattr(owner, field, np.array(state[name]) if np.ndim(state[name]) else state[name].item())

    def _state_fields(self) -> Iterator[tuple[str, object, str]]:
        parts = [("sampler", self, "draw_seed"), ("chain", self.chain, "seed counter sweeps adapting log_likelihood")]
        parts.append(("memory", self.chain.memory, "values"))
        parts += [(f"move{k}", move, "rate attempts successes screened") for k, move in enumerate(self.chain.moves)]
        for mix in self.mixtures:
            fields = "used order offset count log_weight log_rest z tile window leading limit"
            parts.append((f"mixture{mix.index}", mix, fields))
        for name, owner, fields in [*parts, *self._tuned_parts()]:
            yield from ((f"{name}.{field}", owner, field) for field in fields.split())

    def _tuned_parts(self) -> list[tuple[str, object, str]]:
        return []
