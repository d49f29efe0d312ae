"""Data from the prior, and the parameters behind them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ddplang.codegen.module import Module
from ddplang.design.bind import check_design, checked_constants, columns_in, predictors, read_columns, summarised
from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.design.frequency import counted_rows, written_out
from ddplang.design.reading import with_response_axes
from ddplang.diagnostics import UsageError
from ddplang.ir.entry import entering
from ddplang.ir.model import Program, flattened
from ddplang.plan.planner import Plan
from ddplang.posterior.ancestral import Ancestral, in_components
from ddplang.posterior.entry import as_seen
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.fixing import fixed_shared
from ddplang.posterior.functionals import response_names
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.points import axis_of
from ddplang.posterior.predict import as_recorded, require_defined, under_headers
from ddplang.posterior.targets import in_any_kind, unobserved_targets
from ddplang.sampler.limits import require_memory
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.samples import SUMMARY
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.loops import every_entry


class Simulation(NamedTuple):
    """`data` is a mapping of columns under their headers, ready to be fitted."""

    data: dict[str, Any]
    parameters: dict[str, Any]


class _Referenced(Design):
    """A design whose summaries come from a reference table, wherever that has their columns."""

    reference: Design | None = None

    def can_summarise(self, node: Expr) -> bool:
        return self.has(node) or bool(self.reference and self.reference.has(node))

    def from_data(self, node: Expr) -> Any:
        if node.op == "summary" and self.reference and self.reference.has(*node.args):
            return self.reference.evaluate(node)
        return super().from_data(node)


def prior_design(
    program: Program,
    table: object,
    constants: Mapping[str, float] | None,
    reference: object,
    renamed: Mapping[str, str] | None = None,
) -> Design:
    values, needed = checked_constants(program, constants), predictors(program)
    if isinstance(table, int):
        if needed or table < 1:
            lacking = ", ".join(sorted(f"`{column.name}`" for column in needed))
            raise UsageError(f"the design must be a table with {lacking}" if needed else "ask for at least one row")
        require_memory(10 * table, f"{table:,} rows", "ask for fewer")
        columns = Columns(table, {}, {}, str)
    else:
        columns = read_columns(program, table, needed, set(program.columns) - program.responses, renamed, fitting=True)
    if program.frequency:  # each copy gets responses of its own
        copies = columns.values.setdefault(name := program.frequency.name, np.ones(columns.size))
        require_memory(10 * int(copies.sum()), f"{copies.sum():,.0f} rows", f"use smaller values of `{name}`")
        columns, _ = written_out(columns, name, copies)
    sets, referred = {column for column in program.columns if column.patterns}, None
    if reference is not None:
        read = {*summarised(program), *sets, *filter(None, [program.frequency])}
        referred = counted_rows(program, read_columns(program, reference, (), read, renamed))
        columns = replace(columns, members=referred.members | columns.members)
    for each in (reference, table):
        if each is not None and not isinstance(each, int):
            columns = with_response_axes(program, columns, each, renamed)
    design = _Referenced(program, columns, values)
    design.reference = Design(design.program, referred, values) if referred else None
    check_design(design, needed)
    return design


def simulate(plan: Plan, module: Module, design: Design, seed: int | None, fix: Mapping[str, Any]) -> Simulation:
    program, problem = design.program, Problem(plan, module, design, "tracked")
    sampler = Sampler(problem, np.random.SeedSequence(seed))
    sampler.restart.fixed = fixed_shared(plan, design, fix)
    fitted = Fitted(problem, sampler.draw(1, 1), 1, 1)
    names, locations = response_names(program), _by_row(program)
    pinned = [units.tracked_of_rows(design.size) for units in problem.units]
    if entering(program):
        for column in columns_in(each.entry for each in entering(program) if each.entry and not design.has(each.entry)):
            raise UsageError(f"rows are drawn given their entry, so the design must be a table with `{column.name}`")
        fitted, pinned, program = as_seen(fitted, design, 0)
    drawn = Ancestral(program)
    vectors = _vectors_by_row(design, drawn)
    wanted = [*drawn.responses.values(), *map(drawn.resolved, locations.values()), *chain(*vectors.values())]
    [values] = in_components(fitted, design, np.arange(design.size), pinned, wanted)

    require_defined(values[None], names)

    parameters: dict[str, Any] = {}
    for name, draws in fitted.quantities().items():
        value, by_level = np.asarray(draws)[0, 0], any(each.name == name and each.domain for each in program.quantities)
        parameters[name] = (
            dict(zip(draws.labels, value.tolist(), strict=True)) if by_level else value if value.ndim else value.item()
        )
    for mixture in program.mixtures:
        positions = fitted.samples.trace[0, problem.layout.summaries[mixture.index] + SUMMARY :]
        parameters[f"{mixture.name}.component"] = positions[pinned[mixture.index]].astype(int) + 1
        parameters[f"{mixture.name}.clusters"] = len(np.unique(parameters[f"{mixture.name}.component"]))
    parameters |= dict(zip(locations, values[:, len(names) :].T, strict=False))
    ends = np.cumsum([len(names) + len(locations), *map(len, vectors.values())])
    parameters |= dict(zip(vectors, np.split(values, ends, axis=1)[1:], strict=False))
    return Simulation(_recorded(design, dict(zip(names, values.T, strict=False))), parameters)


def _by_row(program: Program) -> dict[str, Expr]:
    """Each row's value of each scalar location, and of each latent draw or entry of one."""
    owners = tuple(f"{mixture.name}." for mixture in program.mixtures)
    targets, found = unobserved_targets(program), {}
    for name in (each for each in program.readable if each.startswith(owners) and "[" not in each):
        short, kinds = name.partition(".")[2], next(m.kind for m in program.mixtures if name.startswith(f"{m.name}."))
        found[short if short in program.readable else name] = in_any_kind(kinds, program.readable[name])
    return found | {name: target.value for name, target in targets.items() if target.value}


def _vectors_by_row(design: Design, drawn: Ancestral) -> dict[str, list[Expr]]:
    """The same for the entries of each location whose length is data."""
    program, found = design.program, {}
    for name, options in program.vectors.items():
        owner, _, short = name.partition(".")
        for mixture in (each for each in program.mixtures if each.name == owner):
            index, count = options[0].index, design.length(options[0].axis)
            value = in_any_kind(mixture.kind, tuple(flattened(option.at(index))[0] for option in options))
            found[short if short in program.vectors else name] = every_entry(drawn.resolved(value), index, count)
    return found


def _recorded(design: Design, responses: dict[str, np.ndarray]) -> dict[str, Any]:
    values: dict[str, Any] = dict(axis_of(design.columns)) | responses
    for name, each in responses.items():
        scale = LevelScale.of(design, name)
        values |= as_recorded(design.program, name, scale.decoded(each) if scale else each)
    return under_headers(design.program, values)
