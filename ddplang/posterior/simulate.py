"""Data from the prior, and the parameters behind them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ddplang.analysis.matrices import is_covariance
from ddplang.analysis.ranges import Ranges, variable_read
from ddplang.codegen.module import Module
from ddplang.data.cells import level_label
from ddplang.design.bind import check_design, checked_constants, columns_in, predictors, read_columns, summarised
from ddplang.design.design import Columns, Design
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.multivariate import InvWishart
from ddplang.ir.model import Process, Program, Quantity, Variable, flattened, shape_of
from ddplang.plan.planner import Plan
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import numbers, response_names
from ddplang.posterior.points import axis_of
from ddplang.posterior.predict import in_components, response_draws
from ddplang.run.engine import places_for
from ddplang.run.limits import require_memory
from ddplang.run.sampler import Problem, Sampler
from ddplang.runtime.driver import SUMMARY
from ddplang.symbolic.expr import Expr, equal, number, where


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
    design = _Referenced(program, columns, values)
    if reference is not None:
        design.reference = Design(program, read_columns(program, reference, (), summarised(program), renamed), values)
    check_design(design, needed)
    return design


def simulate(plan: Plan, module: Module, design: Design, seed: int | None, fix: Mapping[str, Any]) -> Simulation:
    program, problem = plan.program, Problem(plan, module, design, "tracked")
    sampler = Sampler(problem, np.random.SeedSequence(seed), _fixed_shared(plan, design, fix))
    fitted = Fitted(problem, sampler.draw(1, 1), 1, 1)
    names, locations = response_names(program), _locations(program)
    pinned = [units.tracked_of_rows(design.size) for units in problem.units]
    [values] = in_components(
        fitted, design, np.arange(design.size), pinned, [*response_draws(program), *locations.values()]
    )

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
            [condition] = kernel.observation.arguments
            for column in columns_in([condition]) - predictors(program):
                if condition in (column.leaf, 1 - column.leaf):
                    values[column.name] = np.full(design.size, float(condition is not column.leaf))
    columns = {column.name: column for column in program.columns}
    for name in values.keys() & columns.keys():
        if columns[name].type in ("count", "flag") and np.all((values[name] % 1 == 0) & (values[name] < 2.0**62)):
            values[name] = values[name].astype(int)
    return {columns[name].header if name in columns else name: each for name, each in values.items()}


def _fixed_shared(plan: Plan, design: Design, fix: Mapping[str, Any]) -> np.ndarray:
    places, program = places_for(plan, design), plan.program
    shared = np.full(places.width[None], np.nan)
    quantities = {quantity.name: quantity for quantity in program.quantities if quantity.declared}
    for name, given in fix.items():
        if name not in quantities:
            hint = suggestion(str(name), quantities) or f"the model has {', '.join(quantities) or 'none'}"
            raise UsageError(f"`fix` names `{name}`, which is not a shared parameter; {hint}")
        for variable, stored in _stored_values(quantities[name], _fix_values(quantities[name], given, design), design):
            shared[places.of(variable)] = stored
    return shared


def _fix_values(quantity: Quantity, given: Any, design: Design) -> np.ndarray:
    """With a mapping of levels, NaN for those that it leaves to the prior."""
    if quantity.domain and isinstance(given, Mapping):
        cells = design.cells(quantity.domain)
        values = {
            tuple(map(level_label, key if isinstance(key, tuple) else [key])): value for key, value in given.items()
        }
        for cell in values.keys() - set(cells):
            raise UsageError(f"`fix` gives `{quantity.name}` at {', '.join(cell)}, which the design lacks")
        return np.array([numbers(values[cell], quantity.name) if cell in values else np.nan for cell in cells])
    shape = (design.size_of(quantity.domain),) if quantity.domain else shape_of(quantity.value)
    values_given = numbers(given, quantity.name)
    if values_given.shape != shape and (values_given.ndim or not quantity.domain):
        raise UsageError(f"`fix` must give `{quantity.name}` the shape {shape}")
    return np.broadcast_to(values_given, shape).ravel()


def _stored_values(quantity: Quantity, values: np.ndarray, design: Design) -> list[tuple[Variable, np.ndarray]]:
    name, entries, ranges = quantity.name, flattened(quantity.value), Ranges(design)
    variables = [variable for variable in design.program.variables if variable.name == name]
    if not variables and len(entries) > 1:  # shares, kept as the logs of their parts
        if (values <= 0).any() or abs(values.sum() - 1) > 1e-9:
            raise UsageError(f"`fix` must give `{name}` positive values that sum to 1")
        parts = [variable for variable in design.program.variables if variable.name.startswith(f"{name}[")]
        return list(zip(parts, np.log(values)[:, None], strict=True))
    if not variables or not (isinstance(variables[0].law, Distribution) or variables[0].domain is None):
        raise UsageError(f"`{name}` is a whole process, which `fix` cannot set; fix its hyperparameters instead")
    [variable] = variables
    if isinstance(variable.law, InvWishart):
        matrix = values.reshape(shape_of(quantity.value))
        if not is_covariance(matrix):
            raise UsageError(f"`fix` must give `{name}` a symmetric positive definite matrix")
        return [(variable, matrix[np.tril_indices(len(matrix))])]
    if not isinstance(variable.law, Distribution):
        return [(variable, values)]
    found, value, in_slab = [], entries[0], ~np.isnan(values)
    while value.op == "where":
        indicator, at = variable_read(value.args[0]), design.number(value.args[2])
        assert indicator
        found.append((indicator, np.where(in_slab, values != at, np.nan)))
        value, in_slab = value.args[1], in_slab & (values != at)
    support = ranges.support(variable.law)
    if not support.holds(values[in_slab]).all():
        raise UsageError(f"`fix` gives `{name}` a value that its prior rules out; it must be {support}")
    stored = [
        variable.to_stored(number(each)).data if used else np.nan for each, used in zip(values, in_slab, strict=True)
    ]
    return [*found, (variable, np.array(stored))]
