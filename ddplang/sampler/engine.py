"""The memory and the slots that compiled code works in. Samplers and readers of draws both start from this."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ddplang.codegen.layout import COPIES, Inputs, Places, place
from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.diagnostics import SamplingError
from ddplang.ir.blocks import MAX_COMPONENTS
from ddplang.native import tails
from ddplang.native.jit import Callback
from ddplang.native.memory import Memory
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.routines import Routine
from ddplang.plan.sites import INDEX, KIND, STICK_TOLERANCE, TILE
from ddplang.sampler.limits import available_bytes
from ddplang.sampler.ordered_draws import array_for
from ddplang.sampler.state import SLOW_STICKS, Batch, Chain, Focus, Mixture
from ddplang.symbolic.expr import Expr

_FIRST_CAPACITY = 16
_BY_SLOT = ("count", "first_row", "last_row", "listed", "roles")


def places_for(plan: Plan, design: Design) -> Places:
    return place(plan.variables, len(plan.mixtures), design.size_of)


def known_value(design: Design, node: Expr) -> np.ndarray:
    """NaN where it takes a column that this design lacks, or is filled in later."""
    return np.asarray(design.evaluate(node) if node.known and design.has(node) else np.nan, float)


def table_of(design: Design, nodes: Sequence[Expr], rows: np.ndarray) -> np.ndarray:
    nodes = design.spread(nodes)
    table = np.empty((len(nodes), len(rows)))
    for column, node in zip(table, nodes, strict=True):
        value = np.ones(()) if node is COPIES else known_value(design, node)
        column[:] = value[rows] if value.ndim else value
    return table


def _memory(inputs: Inputs, design: Design, places: Places) -> Memory:
    tables: list[Any] = []
    for domain in inputs.domains:
        rows = design.element_rows(domain)
        tables.append([] if rows is None else table_of(design, inputs.columns.get(domain, []), rows))
    fields = []
    if inputs.fields:
        from ddplang.sampler.fields import field_for  # it brings in LAPACK

        fields = [field_for(design, domain) for domain in inputs.fields]
    return Memory(
        fields=fields,
        tiled=np.array([getattr(tails, name).address for name in inputs.tiled], np.int64),
        values=np.zeros(max(places.width[None], 1)),
        fixed=np.array([known_value(design, node) for node in inputs.fixed], float),
        offsets=np.array([places.offset[variable] for variable in inputs.variables], np.int64),
        sizes=np.array([design.size_of(domain) for domain in inputs.domains], np.int64),
        tables=tables,
        arrays=[array_for(design, node) for node in inputs.arrays],
    )


class Engine:
    """`inputs` may extend those of the module."""

    def __init__(self, plan: Plan, module: Module, inputs: Inputs, design: Design, batches: Sequence[Batch]) -> None:
        self.plan, self.module, self.design = plan, module, design
        self.places = places_for(plan, design)
        self._grow_callback = Callback(self._grow)
        self.chain = chain = Chain(
            memory=_memory(inputs, design, self.places),
            shared_size=self.places.width[None],
            draw_shared=self.address(plan.draw_shared),
            grow=self._grow_callback.address,
            mixture_count=len(plan.mixtures),
        )
        chain.mixtures = self.mixtures = [self._mixture(*pair) for pair in zip(plan.mixtures, batches, strict=True)]
        chain.focus = Focus(chain=chain, mixture=self.mixtures[0], table=batches[0].table, goal=np.zeros(0))

    def address(self, routine: Routine) -> int:
        return self.module.entry(routine).address

    def addresses(self, routines: Sequence[Routine]) -> np.ndarray:
        return np.array([self.address(routine) for routine in routines], np.int64)

    def _mixture(self, plan: MixturePlan, batch: Batch) -> Mixture:
        mixture, tail = plan.mixture, plan.mixture.tail
        width = self.places.width[mixture.index]
        mix = Mixture(
            chain=self.chain,
            index=mixture.index,
            data=batch,
            copies_column=self.module.inputs.copies_column,
            heads=len(mixture.head),
            has_tail=bool(tail),
            has_urn=plan.has_urn,
            has_null=plan.has_null,
            limit=int(self.design.evaluate(tail.limit)) if tail and tail.limit else MAX_COMPONENTS + 1,
            sticks_vary=bool(tail and tail.stick.sources("column")),
            sticks_indexed=plan.sticks_indexed,
            width=width,
            in_stick=np.zeros(width, np.int64),
            **{name: np.zeros(0, np.int64) for name in ("order", "offset", *_BY_SLOT)},
            log_weight=np.zeros(0),
            terms=np.zeros((0, TILE)),
            densities=np.zeros(0, np.float32),
            kept=np.zeros(0),
            **{
                name: self.address(plan.routines[name]) for name in plan.routines.keys() & {"draw", "urn", "log_sticks"}
            },
        )
        for variable in self.plan.variables:
            if variable.mixture == mixture.index and variable.in_masses:
                mix.in_stick[self.places.of(variable)] = 1
        self.add_slots(mix, mix.heads + _FIRST_CAPACITY)
        for kind in range(mix.heads):
            self.chain.memory.values[mix.offset[kind] + np.array([KIND, INDEX])] = kind, 0
        mix.used = mix.heads
        return mix

    def add_slots(self, mix: Mixture, count: int) -> None:
        memory = self.chain.memory
        mix.offset = np.append(mix.offset, len(memory.values) + mix.width * np.arange(count))
        mix.order = np.append(mix.order, mix.capacity + np.arange(count))
        memory.values = np.append(memory.values, np.zeros(count * mix.width))
        for name in (*_BY_SLOT, "log_weight", "terms"):
            old = getattr(mix, name)
            setattr(mix, name, np.concatenate([old, np.zeros((count, *old.shape[1:]), old.dtype)]))
        mix.densities = np.append(mix.densities, np.zeros(count * TILE, np.float32))
        mix.capacity += count

    def _grow(self, what: int) -> float:
        mix = self.mixtures[what // 2]
        needed = 8 * mix.kept_capacity if what % 2 else mix.capacity * (8 * mix.width + 12 * TILE)
        if needed > 1 << 24 and 4 * needed > available_bytes():
            return 0.0
        if what % 2:
            mix.kept = np.append(mix.kept, np.zeros(mix.kept_capacity + 4096))
            mix.kept_capacity = len(mix.kept)
        else:
            self.add_slots(mix, mix.capacity)
        return 1.0

    def raise_if_halted(self) -> None:
        if self.chain.halted == SLOW_STICKS:
            raise SamplingError(
                f"the sticks decay too slowly: after {MAX_COMPONENTS:,} of them, more than {STICK_TOLERANCE:g} rows "
                "are still expected further on, and stopping there would bias the result. Use larger sticks, or "
                "`pitman_yor`, which needs no cut-off; or make a finite model with `components` and `null`. "
                "When predicting, keep to covariates at which the sticks are not all tiny."
            )
        if self.chain.halted:
            raise SamplingError("the components no longer fit in memory; keep fewer draws, or use fewer chains")
