"""The rows at which something is asked for."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ddplang.design.bind import check_design, read_columns
from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.diagnostics import DdpWarning, UsageError, suggestion
from ddplang.ir.domains import Levels
from ddplang.ir.model import Column
from ddplang.ir.orders import cell_name
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.results import Axis
from ddplang.posterior.spanning import spanning_rows
from ddplang.run.limits import require_memory


@dataclass(frozen=True)
class Points:
    """Each of `count` points is a run of rows of the design, to be averaged with `weights`."""

    design: Design
    count: int
    weights: np.ndarray
    axis: Axis | None  # None where every value was a scalar


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _given_columns(fitted: Fitted, at: object) -> tuple[Columns, bool]:
    program = fitted.program
    if at is None or (isinstance(at, Mapping) and not at):
        return Columns(1, {}, {}, lambda _: "the one row"), True
    if not isinstance(at, Mapping):
        return read_columns(program, at, (), set(program.columns) - program.responses, fitted.headers), False
    names = {column.name: column for column in program.columns}
    for name in at.keys() - names.keys():
        hint = suggestion(str(name), names) or f"its columns are {', '.join(names)}"
        raise UsageError(f"`at` names `{name}`, which is not a column of the model; {hint}")
    size = max((len(value) for value in at.values() if not _is_scalar(value)), default=None)
    table = {
        name: [np.asarray(value).item()] * (size or 1) if _is_scalar(value) else value for name, value in at.items()
    }
    return read_columns(program, table, [names[name] for name in at], (), {name: name for name in at}), size is None


def axis_of(columns: Columns) -> Axis:
    return {
        name: [columns.text(name, row) for row in range(columns.size)] if name in columns.labels else values
        for name, values in columns.values.items()
    }


def points_at(fitted: Fitted, at: object, needed: Collection[Column], average: bool, most: int | None = None) -> Points:
    """With `average`, what `at` leaves out ranges over the fitted rows, or over `most` that span them."""
    given, is_scalar = _given_columns(fitted, at)
    others = [column for column in fitted.program.columns if column in needed and column.name not in given.values]
    if others and not average:
        example = ", ".join(f'"{column.name}": ...' for column in others)
        raise UsageError(f"this depends on columns that are not given: pass `at={{{example}}}`, or `average=True`")
    columns, weights = given, np.ones(1)
    if others:
        kept, weights = spanning_rows(fitted.design, others, most=most)
        require_memory(given.size * len(kept) * 4 * len(needed), "this average", "ask for fewer points at a time")
        base = fitted.design.columns
        columns = given.take(np.repeat(np.arange(given.size), len(kept)))
        for column in others:
            columns.values[column.name] = np.tile(base.values[column.name][kept], given.size)
        labels = given.labels | {
            column.name: base.labels[column.name] for column in others if column.name in base.labels
        }
        columns = Columns(columns.size, columns.values, labels, columns.describe_rows)
    return Points(new_design(fitted, columns, needed), given.size, weights, None if is_scalar else axis_of(given))


def new_design(fitted: Fitted, columns: Columns, needed: Collection[Column]) -> Design:
    design = fitted.design.at(columns)
    check_design(design, needed)
    for domain in dict.fromkeys(variable.domain for variable in fitted.program.variables):
        if isinstance(domain, Levels) and (unseen := set(design.cells(domain)) - set(fitted.design.cells(domain))):
            listed = ", ".join(f"`{cell_name(cell)}`" for cell in sorted(unseen)[:5]) + ", ..." * (len(unseen) > 5)
            message = f"{cell_name(domain.names)} was never {listed} in the fitted rows"
            warnings.warn(f"{message}, so its effects are drawn from their prior", DdpWarning, stacklevel=2)
    return design


def pinned_units(fitted: Fitted, design: Design) -> list[np.ndarray]:
    """For each mixture and row, the fitted unit that the row names, or -1."""
    found = []
    for plan, units in zip(fitted.problem.plan.mixtures, fitted.problem.units, strict=True):
        per, pinned = plan.mixture.per, np.full(design.size, -1)
        if per and design.has(per.leaf):
            old, new = fitted.design.distinct((per.leaf,)), design.distinct((per.leaf,))
            known = {old.cells[old.positions[units.rows[start]]]: unit for unit, start in enumerate(units.starts[:-1])}
            pinned = np.array([known.get(cell, -1) for cell in new.cells])[new.positions]
        found.append(pinned)
    return found
