"""One response with a column set to each of two values, in a population of fitted rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError, suggestion
from ddplang.ir.dependence import modelled_covariates, unit_columns
from ddplang.ir.model import Column
from ddplang.posterior.conditions import read_by, require_effect_on
from ddplang.posterior.doses import header_of
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, name_of, response_names
from ddplang.posterior.points import Points, axis_of, given_columns, levels_of_rows

_MOST_NAMED = 8


def column_named(fitted: Fitted, name: object) -> Column:
    """By its name in the model, or else by its header in the table."""
    columns = {column.name: column for column in fitted.program.columns}
    known = {header_of(fitted, each): column for each, column in columns.items()} | columns
    if not isinstance(name, str) or name not in known:
        hint = suggestion(str(name), known) or f"it has {', '.join(columns)}"
        raise UsageError(f"the model has no column `{name}`; {hint}")
    return known[name]


def rows_with(fitted: Fitted, column: Column, values: object) -> np.ndarray:
    """Marks the fitted rows in which a column has this value, or one of these."""
    columns = fitted.design.columns
    if column.name not in columns.values:
        raise UsageError(f"the fit did not read `{column.name}`, so it cannot pick rows; pass a list of yes or no")
    wanted = axis_of(given_columns(fitted, {column.name: values})[0])[column.name]
    if (labels := columns.labels.get(column.name)) is not None:
        for label in set(wanted) - set(labels):
            hint = suggestion(label, labels) or f"its levels are {', '.join(labels[:30])}"
            raise UsageError(f"`{column.name}` was never `{label}` in the fitted rows; {hint}")
        wanted = [labels.index(label) for label in wanted]
    return np.isin(columns.values[column.name], list(wanted))


def picked_rows(fitted: Fitted, among: object) -> np.ndarray:
    """`among` maps columns to the values that they must have, or marks each row of the fitted table."""
    design, chosen = fitted.design, np.ones(fitted.design.size, bool)
    if isinstance(among, Mapping):
        for name, values in among.items():
            chosen &= rows_with(fitted, column_named(fitted, name), values)
    elif among is not None:
        marks, numbers = np.asarray(among), design.columns.row_numbers
        is_marks = marks.ndim == 1 and marks.dtype.kind in "biuf" and np.isin(marks, (0, 1)).all()
        # Rows with a frequency of 0 were dropped, and may have come last.
        if not is_marks or len(marks) < numbers.max() or (len(marks) > design.size and not fitted.program.frequency):
            raise UsageError(
                '`among` maps columns to values, as in {"treated": 1}, or holds a yes or no for each of the '
                f"{numbers.max():,} fitted rows"
            )
        chosen = marks[numbers - 1] > 0
    if not chosen.any():
        raise UsageError("`among` picks none of the fitted rows")
    return np.flatnonzero(chosen)


def _require_held(fitted: Fitted, response: str, among: object, named: Collection[str]) -> None:
    """Rows bring only what the response reads, so picking them by another response would not condition on that."""
    program = fitted.program
    for column in (column_named(fitted, name) for name in among) if isinstance(among, Mapping) else ():
        if column in read_by(program, [response], [*named, column.name]) - read_by(program, [response], named):
            raise UsageError(
                f"`among` cannot pick rows by `{column.name}`: it is a response that tells of `{response}` but that "
                f"its kernel does not read, so the result would not be for those rows. Condition on it with `at`"
            )


@dataclass(frozen=True)
class Comparison:
    """`at` fixes further columns. The rest keep the values that they have in the fitted `rows`."""

    fitted: Fitted
    column: Column
    a: Any
    b: Any
    response: str
    at: Mapping[str, Any]
    rows: np.ndarray

    @staticmethod
    def asked(
        fitted: Fitted, name: object, a: Any, b: Any, response: str | None, at: object, among: object
    ) -> Comparison:
        program, column = fitted.program, column_named(fitted, name)
        if np.ndim(a) or np.ndim(b) or a is None or b is None:
            raise UsageError(f"give two single values of `{column.name}` to compare, the reference first")
        if at is not None and not isinstance(at, Mapping):
            raise UsageError('here `at` maps other columns to values, as in {"age": [50, 70]}')
        names = [each for each in response_names(program) if column in read_by(program, [each], [column.name])]
        covariates = {each.name for each in modelled_covariates(program)}
        if response is None and len(outcomes := [each for each in names if each not in covariates]) == 1:
            [response] = outcomes
        if response is None and len(names) > 1:
            raise UsageError(f"say which response is meant: `response=` one of {', '.join(map(repr, names))}")
        response = name_of(program, response or names[0]) if response or names else None
        if response is None or column not in read_by(program, [response], [column.name]):
            what = f"`{response}` does not depend" if response else "no response depends"
            raise UsageError(f"{what} on `{column.name}` in this model, so there is nothing to compare")
        if at and column.name in at:
            raise UsageError(f"`at` cannot fix `{column.name}`, which this call itself varies")
        require_effect_on(fitted, {**(at or {}), column.name: a}, [response])
        _require_held(fitted, response, among, [*(at or {}), column.name])
        return Comparison(fitted, column, a, b, response, dict(at or {}), picked_rows(fitted, among))

    @property
    def settings(self) -> list[dict[str, Any]]:
        return [{**self.at, self.column.name: value} for value in (self.a, self.b)]

    def relabelled(self, points: Points) -> Points:
        """Without the compared column among their labels."""
        axis = points.axis and {name: each for name, each in points.axis.items() if name != self.column.name}
        return replace(points, axis=axis)

    def sides(self, most: int | None = None) -> list[Response]:
        """Under `a` and under `b`, with the same rows and weights. At `most`, so many span the population."""
        found = [Response.of(self.fitted, self.response, each, True, most, self.rows) for each in self.settings]
        return [replace(each, points=self.relabelled(each.points)) for each in found]

    def label(self, value: Any) -> str:
        given = given_columns(self.fitted, {self.column.name: value})[0]
        text = given.text(self.column.name, 0)
        return {"0": "no", "1": "yes"}[text] if self.column.type == "flag" else text

    @property
    def population(self) -> str:
        """A sentence on what is averaged over, if anything is."""
        program = self.fitted.program
        read = program.plain(read_by(program, [self.response])) - unit_columns(program) - {self.column}
        read |= levels_of_rows(program, [*self.at, self.column.name])
        others = [each.name for each in program.columns if each in read]
        if not (names := [header_of(self.fitted, name) for name in others if name not in self.at]):
            return ""
        listed = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        rows = "the fitted rows" if len(self.rows) == self.fitted.design.size else f"{len(self.rows):,} of the rows"
        return f"It is adjusted for {listed}, and averaged over {rows}."

    def __str__(self) -> str:
        return f"{header_of(self.fitted, self.column.name)} = {self.label(self.b)} against {self.label(self.a)}"
