"""What the chains of one fit have in common, and one chain's working copy of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.design.visits import Visits
from ddplang.ir.entry import entering
from ddplang.ir.joint import OrderedNormal
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.sampler.alike import Rearranged, RowGroups, rearranged
from ddplang.sampler.engine import Engine, table_of
from ddplang.sampler.samples import TraceLayout
from ddplang.sampler.state import COMPANIONS, Mixture
from ddplang.sampler.team import Team
from ddplang.sampler.units import Units, arrange

_MOST_ENTRIES_A_ROW, _MOST_UNSEEN_ENTRIES = 2048, 2_000_000


@dataclass(frozen=True)
class Problem:
    plan: Plan
    module: Module
    design: Design
    rows: Literal["observed", "tracked", "none"] = "observed"
    subsample: np.ndarray | None = None  # the only units to take, in order

    @cached_property
    def units(self) -> list[Units]:
        found = [arrange(self.design, each.mixture, self.rows) for each in self.plan.mixtures]
        return found if self.subsample is None else [each.some(self.subsample) for each in found]

    @cached_property
    def visits(self) -> dict[int, Visits]:
        """The units of each mixture that has `allocations`."""
        found = {}
        for mixture in (each for each in self.plan.program.mixtures if each.allocations):
            units = self.units[mixture.index]
            found[mixture.index] = Visits.of(self.design, mixture, units.rows[units.starts[:-1]])
            found[mixture.index].require_few(mixture)
        return found

    @cached_property
    def layout(self) -> TraceLayout:
        return TraceLayout.of(self.plan, self.design, self.units)

    @cached_property
    def tables(self) -> list[np.ndarray]:
        tables = [table_of(self.design, self.module.inputs.columns["rows"], each.rows) for each in self.units]
        for table, units in zip(tables, self.units, strict=True):
            table[self.module.inputs.copies_column] = self.design.copies[units.rows]
        return tables

    @cached_property
    def rearranged(self) -> Rearranged | None:
        return rearranged(self.plan, self.design, self.units[0], self.tables[0], self.module.inputs)

    @cached_property
    def rearranged_units(self) -> list[Units]:
        assert (groups := self.rearranged)
        return [self.units[0].taken(groups.source, groups.cell_of)]

    @cached_property
    def surrogates(self) -> dict[int, RowGroups | None]:
        """By level, those that some chain has asked for."""
        return {}


class Assembly(Engine):
    """An engine whose mixtures have units. Moves are built on it. Without `has_data` it leaves the kernels out."""

    def __init__(self, problem: Problem, has_data: bool) -> None:
        self.problem, self.has_data = problem, has_data
        self.rearranged = groups = problem.rearranged if has_data or problem.design.has_copies else None
        self.units = problem.rearranged_units if groups else problem.units
        tables = [groups.table] if groups else problem.tables
        if len(tables) > 1:  # then a chain writes its own allocations into them
            tables = [table.copy() for table in tables]
        self.has_unseen = has_data and bool(entering(problem.plan.program))
        if self.has_unseen:  # each row is followed, `units` rows on, by one like it that was not seen
            unseen = table_of(problem.design.unseen(), problem.module.inputs.columns["rows"], self.units[0].rows)
            tables = [np.hstack([tables[0], unseen])]
        super().__init__(problem.plan, problem.module, problem.module.inputs, problem.design, tables)
        has_weights = problem.design.has_copies and bool(self.plan.mixtures[0].mixture.per)
        self.chain.memory.merged = self.has_unseen or (groups.is_merged if groups else has_weights)
        self.chain.team = Team(self.chain.memory, len(self.units[0].rows) * has_data)
        self.updates: dict[Any, Any] = {}  # each planned update that has been built
        for mix, plan, units in zip(self.mixtures, self.plan.mixtures, self.units, strict=True):
            self._seat(mix, plan, units)

    def _seat(self, mix: Mixture, plan: MixturePlan, units: Units) -> None:
        mix.assign(rows=len(units.rows), grouped=bool(plan.mixture.per))
        mix.merged = bool(self.chain.memory.merged and not mix.grouped)  # within a unit, copies are plain weights
        total = mix.data.table[mix.copies_column][: units.count].sum() if mix.merged else units.count
        mix.assign(units=units.count, entries=units.count, total=int(total))
        mix.data.starts, mix.most_entries = units.starts, min(mix.total, _MOST_ENTRIES_A_ROW * mix.units)
        room = min(mix.total, 2 * mix.most_entries) + 2  # a proposal may divide every entry
        if self.has_unseen:
            mix.most_entries += min(_MOST_ENTRIES_A_ROW * 16 * mix.units, max(_MOST_UNSEEN_ENTRIES, 16 * mix.units))
            room = 2 * mix.most_entries + 2
        mix.assign(z=np.zeros(room, int), copies=np.zeros(room), unit_of=units.starts)
        if mix.merged or mix.grouped:  # otherwise each entry is always its own row, and the chains share the list
            mix.unit_of = np.zeros(room, int)
            mix.unit_of[: mix.units] = np.arange(mix.units)
        mix.copies[: mix.units] = mix.data.table[mix.copies_column][: mix.units] if mix.merged else 1
        mix.companions = np.repeat(np.arange(mix.units * mix.grouped), COMPANIONS)
        mix.log_likelihoods = self.addresses(plan.log_likelihoods if self.has_data else plan.labelled_log_shares)
        if self.has_data:
            laws = [each.law for each in self.plan.variables if (each.mixture, each.in_masses) == (mix.index, False)]
            mix.log_normaliser = sum(self.design.log_normaliser(law) for law in laws if isinstance(law, OrderedNormal))
            mix.log_prior = self.address(plan.routines["log_prior"]) if "log_prior" in plan.routines else 0
            mix.by_slot = mix.spare_table()
            mix.provide(mix, first_row=0, last_row=0)
