"""Draws of responses: at new rows, and where they are missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, cast

import numpy as np

from ddplang.design.bind import columns_in, columns_read, covariates, predictors, read_columns
from ddplang.design.columns import Columns
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.ir.dependence import modelled_covariates, place_columns, through_latents, unit_columns
from ddplang.ir.entry import entering
from ddplang.ir.likelihood import presence
from ddplang.ir.model import Column, Kernel, Program
from ddplang.ir.units import ROW, is_sampled, units_of
from ddplang.ir.unobserved import filled_values
from ddplang.ir.unrolling import responses_in
from ddplang.posterior.after import warn_if_before_entry
from ddplang.posterior.ancestral import Ancestral, fitted_latents, in_components
from ddplang.posterior.channels import along_sets
from ddplang.posterior.copies import singled_out
from ddplang.posterior.entry import as_seen
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import kernel_of, names_of, response_names
from ddplang.posterior.given_rows import allocated, draws_given
from ddplang.posterior.likelihood import row_likelihood
from ddplang.posterior.points import axis_of, new_design, pinned_units
from ddplang.posterior.results import Axis, Draws, Table, beside
from ddplang.posterior.targets import target_named
from ddplang.sampler.limits import require_memory
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import Expr


def response_draws(program: Program) -> list[Expr]:
    """One draw of each response."""
    return list(Ancestral(program).responses.values())


def _predicted(program: Program, names: Sequence[str], noise: bool, drawn: Ancestral) -> list[Expr]:
    def mean_of(kernel: Kernel) -> Expr:
        return drawn.resolved(cast(Distribution, kernel.law).finite.mean())

    values, means = [], {} if noise else along_sets(program, mean_of)
    for name in names:
        if noise and name in drawn.responses:
            values.append(drawn.responses[name])
        elif name in means:
            values.append(means[name])
        elif (target := target_named(program, name)) is None:
            raise UsageError(f"the mean of `{name}` is not available; predict it with noise")
        else:
            values.append(drawn.resolved(target.value if noise and target.value else target.law.finite.mean()))
    return values


def require_defined(found: np.ndarray, names: Sequence[str]) -> None:
    """Of responses with shape (draw, row, response). The families keep their own arithmetic from giving NaN."""
    for name, share in zip(names, np.isnan(found).mean(axis=(0, 1)) if found.size else (), strict=False):
        if share:
            raise UsageError(
                f"`{name}` has no value in {share:.2%} of these draws: there its kernel has no mean, or an argument "
                "is undefined, as `exp(a) - exp(b)` is when both overflow. Draw it with noise, or give vague priors "
                "the scale of the data."
            )


def _given(program: Program, name: str | None, given: object) -> tuple[set[Column], bool]:
    """The responses to condition on, and whether the rows must hold them."""
    own = {
        column
        for kernel in program.kernels
        if kernel.how == "between" and name in kernel.names
        for column in kernel.columns
    }
    predicted = {name, *responses_in(program, name)}
    others = {column for column in program.responses - own if column.name not in predicted}
    if given is None:
        target = target_named(program, name) if name else None
        read = (
            columns_read(through_latents(program, target.law.arguments), program)
            if target
            else modelled_covariates(program)
        )
        return program.plain(read) & others, False
    if isinstance(given, bool):
        if given and name is None:
            raise UsageError(
                "`given=True` conditions on all the other responses, so say which is predicted: `response=`"
            )
        return others if given else set(), False
    named = {
        each: set(kernel.columns) if kernel.how == "between" else {column}
        for kernel in program.kernels
        for each, column in zip(kernel.names, kernel.columns, strict=False)
        if each != name
    }
    listed: Any = given if isinstance(given, list | tuple | set) else [given]
    asked = [each for one in listed for each in [e for e in responses_in(program, one) if e != name] or [one]]
    for each in (each for each in asked if not isinstance(each, str) or each not in named):
        hint = suggestion(str(each), named) or f"it can name {', '.join(named) or 'none'}"
        raise UsageError(f"`given` names `{each}`, which is not another response of the model; {hint}")
    return {column for each in asked for column in named[each]}, True


def predict(
    fitted: Fitted,
    data: object,
    noise: bool,
    response: str | None,
    seed: int,
    given: object = None,
    entry: Expr | None = None,
) -> Draws:
    """Rows that hold their entries are drawn given that they pass those, or else that they pass `entry`."""
    program, responses = fitted.program, response_names(fitted.program)
    names = names_of(program, response)
    needed = covariates(program) - program.responses | place_columns(program)
    held, is_required = _given(program, response, given)
    recording = columns_in(
        e for k in program.kernels if k.observation and held & set(k.columns) for e in k.observation.arguments
    )
    entries = [kernel.entry for kernel in program.kernels if kernel.entry]
    if data is None:
        design = fitted.design
    elif isinstance(data, int) and not needed and data > 0:
        design = fitted.design.at(Columns(data, {}, {}, str))
    else:
        optional = unit_columns(program) | held | recording | columns_in(entries)
        wanted = needed | held if is_required else needed
        design = new_design(
            fitted, read_columns(program, data, wanted, optional, fitted.headers, fitted=fitted.design.columns), needed
        )
    if is_required and not design.has(*(column.leaf for column in held)):
        raise UsageError("these rows do not hold the responses in `given`")
    if not (has_entries := bool(entries) and design.has(*entries)):
        for name in names:
            warn_if_before_entry(fitted, name, -np.inf)
    elif any(design.has(column.leaf) for column in held):
        raise UsageError("under delayed entry, predicting one response from others is not built; use `mean(at=...)`")
    if held := {column for column in held if design.has(column.leaf)}:
        if not noise and any(
            held & set(each.columns) for each in program.kernels if len(each.names) > 1 and {*names} & {*each.names}
        ):
            raise UsageError(
                "without `noise`, an entry of a vector cannot be predicted from another; use `mean(at=...)`"
            )
        blanks = {column.name: np.full(design.size, np.nan) for column in program.responses - held}
        labels = {
            column.name: design.levels_of(column) for column in program.responses - held if column.type == "group"
        }
        rows = replace(design.columns, values=design.columns.values | blanks, labels=design.columns.labels | labels)
        found = draws_given(fitted, fitted.design.at(rows), held, partial(_predicted, program, names, noise), seed)
    else:
        some, pinned = fitted, pinned_units(fitted, design)
        if has_entries:
            some, pinned, program = as_seen(fitted, design, seed, entry)
        kept = fitted_latents(design) if fitted.has_responses else None
        drawn = _predicted(program, names, noise, Ancestral(program, design, kept))
        found = in_components(some, design, np.arange(design.size), pinned, drawn, seed)
    require_defined(found, names)
    shown = {name: labels for name, labels in axis_of(design.columns).items() if name not in responses}
    numbers = {"row": design.columns.row_numbers.tolist()}
    axis = numbers | beside(shown, numbers)
    if len(names) > 1:
        return Draws.of(fitted.by_chain(found), [axis, {"response": names}], True)
    return Draws.of(fitted.by_chain(found[:, :, 0]), [axis], True)


def _blanks(fitted: Fitted) -> np.ndarray:
    """With shape (row, response)."""
    if not fitted.has_responses:
        raise UsageError("this fit has no responses, so none is missing; use `predict`")
    return np.array(
        [fitted.design.by_row(each) == 0 for kernel in fitted.program.kernels for each in presence(kernel)]
    ).T


def _own_components(fitted: Fitted) -> list[np.ndarray]:
    """Those that the chains gave the rows with blanks, and all units."""
    tracked = [each.tracked_of_rows(fitted.design.size) for each in fitted.problem.units]
    return [np.maximum(*pair) for pair in zip(pinned_units(fitted, fitted.design), tracked, strict=True)]


def _each_copy(fitted: Fitted) -> tuple[Fitted, list[np.ndarray]]:
    """With a row and a component of its own for each copy that has blanks. The chains follow only one of them."""
    counts = fitted.design.copies * _blanks(fitted).any(axis=1)
    if counts.max() <= 1:
        return fitted, _own_components(fitted)
    numbers = (len(fitted.samples) + 1) * int(counts.sum()) * len(fitted.design.columns.values)
    require_memory(4 * numbers, f"{counts.sum():,.0f} rows with blanks", "`imputed` follows one copy of each")
    fitted, rows = singled_out(fitted, counts)
    pinned, units = pinned_units(fitted, fitted.design), Units(rows, np.arange(len(rows) + 1), rows[:0])
    if all(each.per for each in fitted.program.mixtures):
        return fitted, pinned
    return allocated(fitted, fitted.design, row_likelihood(fitted), 0, units, pinned)


def _draws_of_blanks(fitted: Fitted, missing: np.ndarray, pinned: Sequence[np.ndarray]) -> np.ndarray:
    """With shape (draw, blank). One that another kernel reads was drawn with the fit."""
    program, design, kept = fitted.program, fitted.design, fitted_latents(fitted.design, of_rows=True)
    if entering(program) and not np.isin(np.flatnonzero(missing.any(axis=1)), design.sampled_rows).all():
        raise UsageError("under delayed entry, a row with no response is not filled in; `predict` draws it")
    for kernel in program.kernels:
        kept |= {
            each.leaf: (present, each.leaf) for each, present in zip(kernel.columns, presence(kernel), strict=False)
        }
    kept |= {
        read: (is_sampled(units_of(ROW)), value) for read, value in filled_values(fitted.problem.plan.completed).items()
    }
    rows = np.flatnonzero(missing.any(axis=1))
    found = in_components(fitted, design, rows, pinned, list(Ancestral(program, design, kept).responses.values()))
    require_defined(np.where(missing[rows], found, 0), response_names(program))
    return found[:, missing[rows]]


def imputed(fitted: Fitted, response: str | None) -> Draws:
    names, missing = response_names(fitted.program), _blanks(fitted)
    if response is not None:
        missing &= np.isin(names, responses_in(fitted.program, response) or kernel_of(fitted.program, response)[1])
    row, which = np.nonzero(missing)
    axis: Axis = {"row": fitted.design.columns.row_numbers[row], "response": [names[k] for k in which]}
    return Draws.of(fitted.by_chain(_draws_of_blanks(fitted, missing, _own_components(fitted))), [axis])


def completed_tables(fitted: Fitted, count: object) -> list[Table]:
    """The fitted columns with their blank responses filled in, from draws that are spread evenly over the fit."""
    draws, program = len(fitted.samples), fitted.program
    if not (isinstance(count, Integral) and 1 <= int(count) <= draws):
        raise UsageError(
            f"the number of tables must be a whole number from 1 to the fit's {draws:,} draws, not {count!r}"
        )
    fitted, pinned = _each_copy(fitted.select(((np.arange(int(count)) + 0.5) / int(count) * draws).astype(int)))
    design, missing, tables = fitted.design, _blanks(fitted), []
    for values in _draws_of_blanks(fitted, missing, pinned):
        drawn = np.zeros(missing.shape)
        drawn[missing] = values
        filled = {name: each.copy() for name, each in design.columns.values.items()}
        for name, blank, each in zip(response_names(program), missing.T, drawn.T, strict=True):
            for column, value in as_recorded(program, name, each).items():
                filled[column] = np.where(blank, value, filled[column])
        columns = under_headers(program, dict(axis_of(replace(design.columns, values=filled))))
        headers = {column.header: fitted.headers.get(column.name, column.header) for column in program.columns}
        tables.append(Table.from_columns({headers.get(header, header): each for header, each in columns.items()}))
    return tables


def as_recorded(program: Program, name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """The columns that hold a response's true values, marked as exact wherever the model has a column for that."""
    kernel = kernel_of(program, name)[0]
    if kernel.how == "between":
        return {column.name: values for column in kernel.columns}
    found = {name: values}
    if kernel.observation and kernel.how in ("left", "right"):
        condition = kernel.observation.arguments[0]
        for column in columns_in([condition]) - predictors(program):
            if condition in (column.leaf, 1 - column.leaf):
                found[column.name] = np.full(len(values), float(condition is not column.leaf))
    return found


def under_headers(program: Program, values: dict[str, Any]) -> dict[str, Any]:
    """With counts and flags as integers."""
    columns = {column.name: column for column in program.columns}
    for name in values.keys() & columns.keys():
        if columns[name].type in ("count", "flag") and np.all((values[name] % 1 == 0) & (values[name] < 2.0**62)):
            values[name] = values[name].astype(int)
    return {columns[name].header if name in columns else name: each for name, each in values.items()}
