"""Data from the prior, and the parameters behind them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ddplang.codegen.module import Module
from ddplang.design.bind import check_design, checked_constants, columns_in, predictors, read_columns, summarised
from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.design.frequency import counted_rows, written_out
from ddplang.diagnostics import UsageError
from ddplang.ir.model import Process, Program
from ddplang.plan.planner import Plan
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.fixing import fixed_shared
from ddplang.posterior.functionals import response_names
from ddplang.posterior.points import axis_of
from ddplang.posterior.predict import in_components, require_defined, response_draws
from ddplang.sampler.driver import SUMMARY
from ddplang.sampler.limits import require_memory
from ddplang.sampler.sampler import Problem, Sampler
from ddplang.symbolic.expr import Expr, equal, where


class Simulation(NamedTuple):
    """`data` is a mapping of columns under their headers, ready to be fitted."""

    data: dict[str, Any]
    parameters: dict[str, Any]


class _Referenced(Design):
    """A design whose summaries come from a reference table, wherever that has their columns."""

    reference: Design | None = None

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
    design = _Referenced(program, columns, values)
    if reference is not None:
        read = {*summarised(program), *filter(None, [program.frequency])}
        design.reference = Design(
            program, counted_rows(program, read_columns(program, reference, (), read, renamed)), values
        )
    check_design(design, needed)
    return design


def simulate(plan: Plan, module: Module, design: Design, seed: int | None, fix: Mapping[str, Any]) -> Simulation:
    program, problem = plan.program, Problem(plan, module, design, "tracked")
    sampler = Sampler(problem, np.random.SeedSequence(seed), fixed_shared(plan, design, fix))
    fitted = Fitted(problem, sampler.draw(1, 1), 1, 1)
    names, locations = response_names(program), _locations(program)
    pinned = [units.tracked_of_rows(design.size) for units in problem.units]
    [values] = in_components(
        fitted, design, np.arange(design.size), pinned, [*response_draws(program), *locations.values()]
    )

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
    parameters |= dict(zip(locations, values[:, len(names) :].T, strict=True))
    return Simulation(_recorded(design, dict(zip(names, values.T, strict=False))), parameters)


def _locations(program: Program) -> dict[str, Expr]:
    """Each row's value of each scalar location."""
    found = {}
    for mixture in program.mixtures:
        for name, options in program.readable.items():
            if name.startswith(f"{mixture.name}."):
                values = [option.value if isinstance(option, Process) else option for option in options]
                for kind in reversed(range(len(values) - 1)):
                    values[-1] = where(equal(mixture.kind, kind), values[kind], values[-1])
                short = name.partition(".")[2]
                found[short if short in program.readable else name] = values[-1]
    return found


def _recorded(design: Design, responses: dict[str, np.ndarray]) -> dict[str, Any]:
    """The design's columns and the true responses, marked as exact wherever the model has a column for that."""
    program = design.program
    values: dict[str, Any] = dict(axis_of(design.columns)) | responses
    for kernel in program.kernels:
        if kernel.how == "between":
            values |= {column.name: responses[kernel.names[0]] for column in kernel.columns}
        elif kernel.observation and kernel.how in ("left", "right"):
            condition = kernel.observation.arguments[0]
            for column in columns_in([condition]) - predictors(program):
                if condition in (column.leaf, 1 - column.leaf):
                    values[column.name] = np.full(design.size, float(condition is not column.leaf))
    columns = {column.name: column for column in program.columns}
    for name in values.keys() & columns.keys():
        if columns[name].type in ("count", "flag") and np.all((values[name] % 1 == 0) & (values[name] < 2.0**62)):
            values[name] = values[name].astype(int)
    return {columns[name].header if name in columns else name: each for name, each in values.items()}
