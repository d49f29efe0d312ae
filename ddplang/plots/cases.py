"""The groups, or values of covariates, that a chart has a curve for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddplang.design.group_tree import with_outer_values
from ddplang.diagnostics import UsageError
from ddplang.ir.domains import Cells
from ddplang.ir.model import Column
from ddplang.plots.subject import Subject
from ddplang.posterior.conditions import require_effect_on
from ddplang.posterior.points import axis_of, given_columns, points_at

MAX_CASES = 30

By = str | Sequence[str] | None


@dataclass(frozen=True)
class Case:
    """`rows` are its own fitted rows; `has_data` is whether they can be compared with it."""

    values: dict[str, Any]
    rows: np.ndarray
    has_data: bool

    @property
    def data_rows(self) -> np.ndarray:
        return self.rows[: None if self.has_data else 0]


def value_text(subject: Subject, name: str, value: Any) -> str:
    if subject.column(name).type == "flag":
        return "yes" if float(value) else "no"
    return value if isinstance(value, str) else f"{value:.6g}"


def case_title(subject: Subject, values: Mapping[str, Any]) -> str:
    return ", ".join(f"{subject.label(name)} = {value_text(subject, name, each)}" for name, each in values.items())


def _levels(subject: Subject, columns: Sequence[Column]) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Each combination of levels with its rows. Those that an order lists come as it lists them."""
    design = subject.design
    if not columns:
        return [({}, np.arange(design.size))]
    distinct = design.distinct(tuple(column.leaf for column in columns))
    listed: dict[tuple[Any, str], int] = {}
    for domain in (process.domain for process in subject.fitted.program.processes):
        for cell in design.cells(domain) if isinstance(domain, Cells) else ():
            for pair in zip(domain.inputs, cell, strict=True):  # type: ignore[union-attr]
                listed.setdefault(pair, len(listed))

    def rank(k: int) -> list[tuple[float, float]]:
        pairs = zip(columns, distinct.cells[k], strict=True)
        return [(listed.get((c.leaf, level), math.inf), subject.values(c)[distinct.examples[k]]) for c, level in pairs]

    names = [column.name for column in columns]
    return [
        (dict(zip(names, distinct.cells[k], strict=True)), np.flatnonzero(distinct.positions == k))
        for k in sorted(range(len(distinct.cells)), key=rank)
        if all(distinct.cells[k])
    ]


def levels_of(subject: Subject, column: Column) -> list[str]:
    return [values[column.name] for values, _ in _levels(subject, [column])]


def _fixed_rows(subject: Subject, at: Mapping[str, Any] | None, along: Sequence[Column]) -> list[dict[str, Any]]:
    if at is not None and not isinstance(at, Mapping):
        raise UsageError('`at` maps columns to values, as in {"dose": [0, 10]}')
    given = axis_of(points_at(subject.fitted, at, (), False).design.columns)
    rows = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)] or [{}]
    for column in along:
        spread = np.unique(subject.typical(column, [0.05, 0.5, 0.95]))
        rows = [row | {column.name: value} for row in rows for value in spread]
    return rows


def _with_outer_values(subject: Subject, values: dict[str, Any]) -> dict[str, Any]:
    """What a fitted centre settles is not averaged over."""
    if not any(column.name in values for column in subject.centres):
        return values
    columns = with_outer_values(subject.design, given_columns(subject.fitted, values)[0], subject.covariates)
    return values | {name: next(iter(own)) for name, own in axis_of(columns).items() if name not in values}


def cases_of(subject: Subject, by: By, at: Mapping[str, Any] | None, without: Sequence[Column] = ()) -> list[Case]:
    """By default, one for each group that the response depends on. A numeric column gives three spread values."""
    if by is None:
        fixed = at if isinstance(at, Mapping) else {}
        columns = [each for each in subject.groups if each.name not in fixed and each not in without]
        while columns and len(subject.design.distinct(tuple(each.leaf for each in columns)).cells) > MAX_CASES:
            columns.pop()
    else:
        columns = [subject.column(name) for name in (by if isinstance(by, list | tuple) else [by])]
    require_effect_on(subject.fitted, at, [subject.name], [column.name for column in (*columns, *without)])
    along = [column for column in columns if not subject.has_levels(column)]
    cases = []
    for given in _fixed_rows(subject, at, along):
        matching = np.ones(subject.design.size, bool)
        for name, value in given.items():
            labels = subject.design.columns.labels.get(name)
            code = value if labels is None else labels.index(value) if value in labels else np.nan
            matching &= subject.has_levels(subject.column(name)) & (subject.values(subject.column(name)) == code)
        for levels, rows in _levels(subject, [column for column in columns if column not in along]):
            own = rows[matching[rows]]
            cases.append(Case(_with_outer_values(subject, given | levels), own if own.size else rows, bool(own.size)))
    if len(cases) > MAX_CASES:
        raise UsageError(f"that makes {len(cases)} curves, and a chart takes {MAX_CASES}; choose some with `at`")
    return cases


def varying_columns(cases: Sequence[Case]) -> list[str]:
    return [name for name in cases[0].values if len({case.values[name] for case in cases}) > 1]


def arranged(subject: Subject, cases: list[Case], overlay: bool) -> list[tuple[str, str, list[tuple[str, int, Case]]]]:
    """For each panel its title, its legend's title, and the label and colour of each case in it."""
    if not overlay or len(cases) == 1:
        return [(case_title(subject, case.values), "", [("", 0, case)]) for case in cases]
    varying = varying_columns(cases)
    inner = varying[:1] if len(cases) > 4 else varying
    panels: dict[str, list[tuple[str, int, Case]]] = {}
    colours: dict[str, int] = {}
    for case in cases:
        label = ", ".join(value_text(subject, name, case.values[name]) for name in inner)
        title = case_title(subject, {name: value for name, value in case.values.items() if name not in inner})
        panels.setdefault(title, []).append((label, colours.setdefault(label, len(colours)), case))
    return [(title, ", ".join(map(subject.label, inner)), members) for title, members in panels.items()]
