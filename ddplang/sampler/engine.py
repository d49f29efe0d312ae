"""The memory and the slots that compiled code works in. Samplers and readers of draws both start from this."""

from __future__ import annotations

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np

from ddplang.codegen.layout import COPIES, Inputs, Places, place
from ddplang.codegen.module import Module
from ddplang.design.design import Design
from ddplang.diagnostics import SamplingError
from ddplang.families.base import Distribution
from ddplang.families.multivariate import Elliptical
from ddplang.ir.model import MAX_COMPONENTS, Variable
from ddplang.native.memory import Memory
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.plan.routines import Routine
from ddplang.plan.sites import KIND, STICK_TOLERANCE
from ddplang.sampler.ordered_draws import array_for
from ddplang.sampler.state import FEW_STICKS, OUT_OF_ROOM, SLOW_STICKS, Chain, Mixture, UnitTable
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import Expr

_FIRST_CAPACITY = 16
DEEP_STICKS = -1  # one more reason to halt
_HALTS = {
    DEEP_STICKS: "the sticks decay too slowly for `allocations`, which needs a field for each stick that a row passes: "
    "rows pass thousands of them, and stopping there would bias the result. Use larger sticks or a smaller discount; "
    "or make a finite model with `components` and `null`.",
    OUT_OF_ROOM: "the components no longer fit in memory; keep fewer draws, or use fewer chains",
    SLOW_STICKS: f"the sticks decay too slowly: after {MAX_COMPONENTS:,} of them, more than {STICK_TOLERANCE:g} rows "
    "are still expected further on, and stopping there would bias the result. Use larger sticks, or `pitman_yor`, "
    "which without `allocations` needs no cut-off; or make a finite model with `components` and `null`. When "
    "predicting, keep to covariates at which the sticks are not all tiny.",
    FEW_STICKS: "the sticks before `null` reach further than they did during warm-up, which fixed their number, and "
    "leaving the later ones out would bias the result. Use a longer `warmup`, or write their number into the model "
    "with `components`.",
}
Part = TypeVar("Part")


def places_for(plan: Plan, design: Design) -> Places:
    return place(plan.placed, len(plan.mixtures), design.size_of, plan.rolling, plan.links)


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
        tiled=np.array([resolve_name(f"ddplang.native.{name}").address for name in inputs.tiled], np.int64),
        values=np.zeros(max(places.width[None], 1)),
        fixed=np.array([known_value(design, node) for node in inputs.fixed], float),
        offsets=np.array([places.offset[variable] for variable in inputs.variables], np.int64),
        sizes=np.array([design.size_of(domain) for domain in inputs.domains], np.int64),
        tables=tables,
        arrays=[array_for(design, node) for node in inputs.arrays],
    )


class Engine:
    """`inputs` may extend those of the module."""

    units: Sequence[Units]  # of each mixture; only a sampler has them

    def __init__(self, plan: Plan, module: Module, inputs: Inputs, design: Design, tables: Sequence[Any]) -> None:
        self.plan, self.module, self.design, self.places = plan, module, design, places_for(plan, design)
        self.parts: dict[tuple[type, int], Any] = {}
        self.chain = Chain(memory=_memory(inputs, design, self.places), shared_size=self.places.width[None])
        self.chain.mixtures = self.mixtures = [self._mixture(*pair) for pair in zip(plan.mixtures, tables, strict=True)]
        self.chain.assign(mixture_count=len(self.mixtures), draw_shared=self.address(plan.draw_shared))

    def address(self, routine: Routine) -> int:
        return self.module.entry(routine).address

    def addresses(self, routines: Sequence[Routine]) -> np.ndarray:
        return np.array([self.address(routine) for routine in routines], np.int64)

    def part(self, kind: type[Part], index: int, *others: Any) -> Part:
        """The one struct of a kind that serves a mixture, such as its masses or a move. It is built on first use."""
        if (kind, index) not in self.parts:
            self.parts[kind, index] = kind(self, index, *others)  # type: ignore[call-arg]
        return self.parts[kind, index]

    def places_of(self, index: int, in_masses: bool, continuous: bool = False) -> np.ndarray:
        """In a slot, those of the stick or of the locations."""
        owned = (each for each in self.plan.variables if (each.mixture, each.in_masses) == (index, in_masses))
        return np.array(
            [at for each in owned if not (continuous and each.is_whole) for at in self.places.of(each)], int
        )

    def bounds_of(self, variable: Variable) -> np.ndarray:
        """Of each of its stored numbers. NaN where the data do not settle one."""
        if not isinstance(variable.law, Distribution):
            return np.array([-np.inf, np.inf]) * (1 if isinstance(variable.law, Elliptical) else np.nan)
        values = (known_value(self.design, each) for each in variable.law.bounds)
        bounds = np.array([value if value.ndim == 0 else np.nan for value in values])
        with np.errstate(all="ignore"):
            return {"identity": bounds, "log": np.log(bounds), "logit": np.log(bounds / (1 - bounds))}[variable.scale]

    def _mixture(self, plan: MixturePlan, table: Any) -> Mixture:
        index, heads = plan.mixture.index, len(plan.mixture.head)
        mix = Mixture(chain=self.chain, index=index, heads=heads, used=heads, width=self.places.width[index])
        mix.assign(data=UnitTable(table=table), columns=len(table), copies_column=self.module.inputs.copies_column)
        mix.assign(has_null=plan.has_null, draw=self.address(plan.routines["draw"]))
        mix.in_stick = np.bincount(self.places_of(index, True), minlength=mix.width)
        mix.add_slots(heads + _FIRST_CAPACITY)
        self.chain.memory.values[mix.offset[:heads] + KIND] = np.arange(heads)
        return mix

    def raise_if_halted(self) -> None:
        if self.chain.halted:
            raise SamplingError(_HALTS[self.chain.halted])
