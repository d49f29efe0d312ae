"""What the data settle of the levels of groups: their labels, their runs along an axis, and their numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.data.levels import label_among
from ddplang.design.columns import Columns
from ddplang.diagnostics import DataError, suggestion
from ddplang.ir.categories import Cuts, Runs
from ddplang.ir.model import Column, Program

LEVEL_ARRAYS = ("run_starts", "run_owners", "level_values")


def levels_of(columns: Columns, column: Column, member: str | None = None) -> list[str]:
    """Of a group, or of one member of a set."""
    name = member or column.name
    if labels := columns.labels.get(name, column.levels):
        return list(labels)
    if name in columns.labels:
        raise DataError(f"`{name}` is blank in every row, so it has no levels", "leave it out, or list its levels")
    raise DataError(f"the levels of `{name}` are not known", "give a table that has them, or list them in the model")


def _members(columns: Columns, column: Column) -> list[str]:
    return columns.members.get(column.name) or [column.name]


def labelled_runs(columns: Columns, axis: Runs) -> list[list[str]]:
    """`mild|severe` is the cut between those two levels. In a set, `q1=yes` is a level of one column."""
    runs = []
    for name in _members(columns, axis.column):
        labels = levels_of(columns, axis.column, name)
        if isinstance(axis, Cuts):
            if len(labels) < 2:
                problem = f"`{name}` has the one level `{labels[0]}`, so there is nothing to cut"
                raise DataError(problem, 'list all of its levels, as in `ordinal ["none", "mild", "severe"]`')
            labels = list(map("|".join, pairwise(labels)))
        runs.append([f"{name}={label}" for label in labels] if axis.column.patterns else labels)
    return runs


def level_numbers(labels: Sequence[str], ranked: bool) -> np.ndarray:
    """What the levels stand for; NaN unless they are numbers that rise with the ranks of an ordinal."""
    numbers = np.array([float(label) if POINT_NUMBER.fullmatch(label) else np.nan for label in labels])
    return numbers if ranked and (np.diff(numbers) > 0).all() else numbers * np.nan


def level_array(kind: str, axis: Runs, columns: Columns) -> np.ndarray:
    column = axis.column
    if kind == "level_values":
        runs = [level_numbers(levels_of(columns, column, name), column.ranked) for name in _members(columns, column)]
        # A vector is worked out along its whole axis, wherever the run that it is read in starts.
        return np.concatenate([*runs, np.zeros(sum(map(len, runs)) + 1)])
    sizes = list(map(len, labelled_runs(columns, axis)))
    return (np.cumsum([0, *sizes]) if kind == "run_starts" else np.repeat(range(len(sizes)), sizes)).astype(float)


def with_fitted_levels(program: Program, columns: Columns, fitted: Columns) -> Columns:
    """New rows, whose responses number their levels as the fitted ones do."""
    values, labels = dict(columns.values), dict(columns.labels)
    for name in (column.name for column in program.columns if column in program.responses):
        if name not in values or (own := labels.get(name)) is None or (known := fitted.labels.get(name, own)) == own:
            continue
        spelt = [label_among(known, label) for label in own]
        codes = np.array([known.index(label) if label in known else -1 for label in spelt] + [np.nan])
        positions = np.nan_to_num(values[name], nan=len(own)).astype(int)
        values[name], labels[name] = codes[positions], known
        if (new := values[name] == -1).any():
            level = own[positions[new.argmax()]]
            mend = suggestion(level, known) or f"its levels are {', '.join(known[:30])}; list any others in the model"
            raise DataError(f"`{name}` is `{level}` on {columns.describe_rows(new)}, but it never was in the fit", mend)
    return replace(columns, values=values, labels=labels)
