"""The rows at which something is asked for."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ddplang.data.levels import skeleton
from ddplang.design.bind import check_design, columns_behind, columns_in, read_columns
from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.design.group_tree import with_outer_values
from ddplang.design.totals import with_one_trial
from ddplang.design.visits import unit_keys
from ddplang.diagnostics import DataError, DdpWarning, UsageError, suggestion
from ddplang.ir.dependence import level_columns, modelled_covariates, outer_columns, unit_columns
from ddplang.ir.domains import Cell, Cells, Levels
from ddplang.ir.model import Column, Program
from ddplang.ir.orders import cell_name
from ddplang.ir.units import ROW
from ddplang.ir.unobserved import filled_values
from ddplang.posterior.bootstrap import Bootstrap
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.quadrature import Integral
from ddplang.posterior.results import Axis
from ddplang.posterior.spanning import spanning_rows
from ddplang.sampler.limits import require_memory
from ddplang.sampler.watch import watch
from ddplang.symbolic.expr import Expr, walk

# Under `allocations`, pins a row to whatever its unit's fields give at a place where that unit has no fitted row.
ELSEWHERE = 1 << 40


@dataclass(frozen=True)
class Points:
    """Each of `count` points is a run of rows of the design, to be averaged with `weights`."""

    design: Design
    count: int
    weights: np.ndarray
    axis: Axis | None  # None where every value was a scalar
    integral: Integral | None = None  # over what the points do not give, and weighed by the responses that they do
    bootstrap: Bootstrap | None = None  # then each draw has weights of its own, whose means are `weights`

    def singly(self) -> Points:
        """Each row as a point of its own."""
        return replace(self, count=self.design.size, weights=np.ones(1), axis={}, bootstrap=None)


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def by_member(program: Program, at: Mapping[str, object]) -> dict[str, object]:
    """With each set that is named split into its columns. It has one value for all, one for each, or rows of those."""
    found = dict(at)
    for owner in (each for each in program.written.columns if each.patterns and each.name in at):
        names, given = [each.name for each in program.columns if each.owner is owner], found.pop(owner.name)
        values = np.asarray(given, object)
        if values.ndim > 2 or values.shape[-1:] not in ((), (len(names),)):
            raise UsageError(f"`at` must give `{owner.name}` 1 value, {len(names)} values, or rows of {len(names)}")
        columns = np.broadcast_to(values, (*values.shape[:-1], len(names))).T.tolist()
        found = dict(zip(names, columns, strict=True)) | found
    return found


def named_columns(program: Program, at: Mapping[str, object]) -> list[Column]:
    names, at = {column.name: column for column in program.columns}, by_member(program, at)
    for name in at.keys() - names.keys():
        hint = suggestion(str(name), names) or f"its columns are {', '.join(names)}"
        raise UsageError(f"`at` names `{name}`, which is not a column of the model; {hint}")
    return [names[name] for name in at]


def given_columns(fitted: Fitted, at: object) -> tuple[Columns, bool]:
    program = fitted.program
    if at is None or (isinstance(at, Mapping) and not at):
        return Columns(1, {}, {}, lambda _: "the one row"), True
    if not isinstance(at, Mapping):
        columns = set(program.columns) - (program.responses - modelled_covariates(program))
        return read_columns(program, at, (), columns, fitted.headers, fitted=fitted.design.columns), False
    given: Mapping[str, Any] = by_member(program, at)
    size = max((len(value) for value in given.values() if not _is_scalar(value)), default=None)
    table = {
        name: [np.asarray(value).item()] * (size or 1) if _is_scalar(value) else value for name, value in given.items()
    }
    return read_columns(program, table, named_columns(program, given), (), {name: name for name in given}), size is None


def axis_of(columns: Columns) -> Axis:
    return {
        name: [columns.text(name, row) for row in range(columns.size)] if name in columns.labels else values
        for name, values in columns.values.items()
    }


def _with_responses(program: Program, needed: Collection[Column], given: Columns, as_recorded: bool) -> set[Column]:
    """A response is needed only if it is given. So is what its kernel reads, as it then weighs the components."""
    responses = [each for each in program.responses if each in needed or each.name in given.values]
    behind = columns_behind(program, (each.leaf for each in responses)) if responses else set()
    kept = {each for each in responses if as_recorded or each.name in given.values}
    return {*needed, *behind} - program.responses - {ROW} | kept


def levels_of_rows(program: Program, given: Collection[str]) -> set[Column]:
    """Fitted rows keep their groups' masses, unless something that decides those is given."""
    found: set[Column] = set()
    for mixture in program.mixtures:
        levels = {level.column for level in mixture.levels}
        if all(each.name not in given for each in levels | columns_in(mixture.sticks_above_levels)):
            found |= levels
    for nest in program.nests:
        outer = [program.mixtures[index] for index in nest.mixtures[:-1]]
        units = {each.per for each in outer if each.per}
        deciding = {program.mixtures[nest.mixtures[-1]].per, *columns_in(v for each in outer for v in each.sticks)}
        if all(each.name not in given for each in units | deciding if each):
            found |= units
    return found


def points_at(
    fitted: Fitted,
    at: object,
    needed: Collection[Column],
    average: bool,
    most: int | None = None,
    population: np.ndarray | None = None,
) -> Points:
    """With `average`, what `at` leaves out ranges over the fitted rows, or over `most` that span them.

    A response that it leaves out is integrated out. But where some fitted rows stand for a `population`, they get
    bootstrap weights, and a needed response ranges over them too, with each draw's own value where it is blank.
    """
    given, is_scalar = given_columns(fitted, at)
    needed = _with_responses(fitted.program, fitted.program.plain(needed), given, population is not None)
    for each in fitted.program.mixtures:
        if each.allocations and each.per and (each.per in needed or each.per.name in given.values):
            needed |= each.allocations.columns
    axis = None if is_scalar else axis_of(given)
    given = with_outer_values(fitted.design, given, needed)
    needed |= levels_of_rows(fitted.program, given.values) if population is not None else set()
    given = given if average else with_one_trial(given, fitted.program, needed)
    others = [column for column in fitted.program.columns if column in needed and column.name not in given.values]
    if others and not average:
        example = ", ".join(f'"{column.name}": ...' for column in dict.fromkeys(each.owner or each for each in others))
        raise UsageError(f"this depends on columns that are not given: pass `at={{{example}}}`, or `average=True`")
    columns, weights, bootstrap, rows = given, np.ones(1), None, population
    if others:
        if rows is not None and any(column.leaf in filled_values(fitted.problem.plan.completed) for column in others):
            others.append(ROW)
            needed = needed - set(others)
            rows = _with_draws(fitted.design, rows)
        kept, weights = spanning_rows(fitted.design, others, rows, most=None if ROW in others else most)
        bootstrap = None if rows is None else Bootstrap.of(fitted.design, rows, weights)
        require_memory(given.size * len(kept) * 4 * len(needed), "this average", "ask for fewer points at a time")
        base = fitted.design.numbered()
        columns = given.take(np.repeat(np.arange(given.size), len(kept)))
        for column in others:
            columns.values[column.name] = np.tile(base.values[column.name][kept], given.size)
        labels = given.labels | {
            column.name: base.labels[column.name] for column in others if column.name in base.labels
        }
        columns = Columns(columns.size, columns.values, labels, columns.describe_rows)
    return Points(new_design(fitted, columns, needed), given.size, weights, axis, bootstrap=bootstrap)


def _with_draws(design: Design, rows: np.ndarray) -> np.ndarray:
    """A row that has no response at all was not sampled, so nothing was drawn for its blanks."""
    if not (sampled := np.intersect1d(rows, design.sampled_rows)).size:
        raise UsageError("none of these rows has a response, so their blank covariates were never drawn")
    return sampled


def check_levels(fitted: Fitted, columns: Columns, needed: Collection[Column]) -> None:
    """A new level is a new unit, or has effects of its own. Any other is a slip, as is one much like a fitted one."""
    program = fitted.program
    domains = [process.domain for process in program.processes if isinstance(process.domain, Levels | Cells)]
    inputs = {each for domain in domains for each in domain.inputs}
    units = unit_columns(program)
    laws = [
        *(giver.law for giver in program.with_laws),
        *(variable.law for variable in program.variables),
    ]
    sticks = [stick for mixture in program.mixtures for stick in mixture.sticks]
    nodes = walk(*sticks, *(each for law in laws for each in law.arguments))
    compared = [node for node in nodes if node.op == "is_level"]
    for column in program.columns:
        if column.name not in columns.labels or not (column in needed or column in units):
            continue
        known = dict.fromkeys(fitted.design.columns.labels.get(column.name, ()))
        known |= dict.fromkeys(node.data for node in compared if node.args[0] is column.leaf)
        new = [label for label in columns.labels[column.name] if label not in known]
        alike = {skeleton(label): label for label in known} if new else {}
        for label in new:
            problem = f"`{column.name}` was never `{label}` in the fitted rows"
            if (meant := alike.get(skeleton(label))) is not None:
                raise DataError(f"{problem}, but it was `{meant}`", "spell it so, or give a new level a distinct name")
            if column not in units and column.leaf not in inputs:
                mend = suggestion(label, known) or f"its levels are {', '.join(list(known)[:30])}"
                raise DataError(f"{problem}, and the model has no effects for a new level of it", mend)


def new_design(fitted: Fitted, columns: Columns, needed: Collection[Column], assigned: Column | None = None) -> Design:
    """The groups of an `assigned` column are meant to be new."""
    check_levels(fitted, columns, needed)
    design = fitted.design.at(columns)
    check_design(design, needed)
    watch(fitted.problem.plan, fitted.design, fitted.samples, design)
    for domain in filter(None, dict.fromkeys(variable.levels for variable in fitted.program.variables)):
        _warn_of(set(design.cells(domain)) - set(fitted.design.cells(domain)), domain.names, "effects")
    for column in level_columns(fitted.program) + [each for each in outer_columns(fitted.program) if each != assigned]:
        known = {*fitted.design.distinct((column.leaf,)).cells, *((each,) for each in ("", *column.levels))}
        _warn_of(set(design.distinct((column.leaf,)).cells) - known, (column.name,), "masses")
    return design


def _warn_of(unseen: Collection[Cell], names: tuple[str, ...], drawn: str) -> None:
    if unseen:
        listed = ", ".join(f"`{cell_name(cell)}`" for cell in sorted(unseen)[:5]) + ", ..." * (len(unseen) > 5)
        message = f"{cell_name(names)} was never {listed} in the fitted rows"
        warnings.warn(f"{message}, so its {drawn} are drawn from their prior", DdpWarning, stacklevel=3)


def pinned_units(fitted: Fitted, design: Design) -> list[np.ndarray]:
    """For each mixture and row, the fitted unit that the row names, or -1.

    A new unit of a mixture that others lie within gets a key below that, by which it draws a component of its own.
    """
    found = []
    for plan, units in zip(fitted.problem.plan.mixtures, fitted.problem.units, strict=True):
        per, pinned = plan.mixture.per, np.full(design.size, -1)
        if per and design.has(per.leaf):
            firsts, keys = units.rows[units.starts[:-1]], unit_keys(fitted.design, plan.mixture)
            if plan.mixture.allocations:
                pinned[_matches(fitted.design, firsts, design, (per.leaf,)) >= 0] = ELSEWHERE
            if design.has(*keys):
                own = _matches(fitted.design, firsts, design, keys)
                pinned = np.where(own >= 0, own, pinned)
            if (nest := fitted.program.nest_of(plan.mixture.index)) and plan.mixture.index in nest.mixtures[:-1]:
                pinned = np.where(pinned < 0, -2 - design.by_row(Expr("level_key", per.leaf)).astype(np.int64), pinned)
        found.append(pinned)
    for outer, inner in (pair for nest in fitted.program.nests for pair in reversed(list(pairwise(nest.mixtures)))):
        inside = fitted.problem.units[inner]  # a fitted unit lies within one of the outer mixture's, named or not
        around = fitted.problem.units[outer].unit_of_rows(fitted.design.size)[inside.rows[inside.starts[:-1]]]
        found[outer] = np.where(found[outer] == -1, np.append(around, -1)[np.maximum(found[inner], -1)], found[outer])
    return found


def require_fitted_places(pinned: Iterable[np.ndarray], are_joint: bool = False) -> None:
    """Where given responses weigh the components. A new unit has plain masses, unless its rows are drawn jointly."""
    if any(((each == ELSEWHERE) | (each < 0) & are_joint).any() for each in pinned):
        raise UsageError(
            "under `allocations`, conditioning on a response is not built for a unit at places where it was not "
            "fitted; add those rows to the table with the other responses blank, or use `at` and name no unit"
        )


def _matches(fitted: Design, rows: np.ndarray, design: Design, keys: tuple[Expr, ...]) -> np.ndarray:
    """For each row of the design, which of these fitted rows has the same keys, or -1."""
    old, new = fitted.distinct(keys), design.distinct(keys)
    known = {old.cells[position]: k for k, position in enumerate(old.positions[rows])}
    return np.array([known.get(cell, -1) for cell in new.cells])[new.positions]
