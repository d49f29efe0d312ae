"""One individual's response along a dose: which columns those are, the doses tested, and which way it moves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ddplang.analysis.direction import direction
from ddplang.analysis.ranges import Ranges
from ddplang.data.cells import POINT_NUMBER
from ddplang.design.bind import columns_behind, columns_in
from ddplang.design.columns import Columns
from ddplang.diagnostics import UsageError, suggestion
from ddplang.families.base import Distribution
from ddplang.families.discrete import Bernoulli, BetaBinomial, Binomial
from ddplang.families.modifiers import family_of
from ddplang.ir.dependence import mixtures_in, with_ancestors, with_outer
from ddplang.ir.domains import Cells, Knots, Levels
from ddplang.ir.likelihood import marginal, presence
from ddplang.ir.model import Column, Process, Program, flattened
from ddplang.posterior.conditions import require_effect_on
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, kernel_of, response_names
from ddplang.posterior.own_points import moved
from ddplang.posterior.points import points_at
from ddplang.symbolic.expr import Expr, walk

_DOSE_WORDS = {"dose", "doses", "dosage", "conc", "concentration"}
_LANDMARKS, _EVEN_STEPS, _RATIO, _KNOT_SEARCH = 33, 24, 1.5, 2000


def individual_law(program: Program, response: str) -> Distribution | None:
    law = marginal(kernel_of(program, response)[0], response)
    return law.individual() if law else None


def is_quantal(law: Distribution) -> bool:
    """Whether it is the law of one yes or no."""
    family = family_of(law)
    return isinstance(family, Bernoulli) or (isinstance(family, Binomial | BetaBinomial) and family.n.value == 1)


def _expressions(program: Program, law: Distribution) -> list[Expr]:
    """What a law is made of, with the sticks of the mixtures that it reads."""
    read = with_outer(program, mixtures_in(nodes := with_ancestors(program, law.arguments)))
    return [*nodes, *(stick for each in program.mixtures if each.index in read for stick in each.sticks)]


def _processes(program: Program, nodes: Iterable[Expr], column: Column) -> list[Process]:
    used = set(walk(*nodes))
    return [each for each in program.processes if each.value in used and column in each.value.sources("column")]


def moved_by(program: Program, column: Column) -> list[str]:
    laws = {name: individual_law(program, name) for name in response_names(program)}
    return [
        name for name, law in laws.items() if law and column in program.plain(columns_in(_expressions(program, law)))
    ]


def _numbers(fitted: Fitted, column: Column) -> np.ndarray | None:
    """The column's value in each row, unless some of its levels are words."""
    values, labels = fitted.design.columns.values[column.name], fitted.design.columns.labels.get(column.name)
    if labels is None:
        return values
    return np.array(labels, float)[values.astype(int)] if all(map(POINT_NUMBER.fullmatch, labels)) else None


def header_of(fitted: Fitted, name: str) -> str:
    """In the user's own table."""
    return ({column.name: column.header for column in fitted.program.columns} | fitted.headers).get(name, name)


def is_called_a_dose(fitted: Fitted, column: Column) -> bool:
    return not _DOSE_WORDS.isdisjoint(re.findall("[a-z]+", f"{column.name} {header_of(fitted, column.name)}".lower()))


def dose_columns(fitted: Fitted) -> list[Column]:
    """Those that could be the dose: the ones that are called that, or else the ordered ones, or else all of numbers."""
    program = fitted.program
    found = [column for column in program.columns if column.type != "flag" and moved_by(program, column)]
    found = [each for each in found if (values := _numbers(fitted, each)) is not None and np.ptp(values) > 0]
    ordered = columns_in(process.value for process in program.processes if process.ordered)
    return [each for each in found if is_called_a_dose(fitted, each)] or [e for e in found if e in ordered] or found


def _dose_column(fitted: Fitted, name: str | None) -> Column:
    columns = {column.name: column for column in fitted.program.columns}
    if name is None:
        if len(found := dose_columns(fitted)) == 1:
            return found[0]
        if not found:
            raise UsageError("a benchmark dose needs a column of numbers that a response depends on; there is none")
        raise UsageError(f"say which column is the dose: one of {', '.join(each.name for each in found)}")
    name = name if name in columns else {header_of(fitted, each): each for each in columns}.get(name, name)
    if name not in columns:
        raise UsageError(f"the model has no column `{name}`; {suggestion(str(name), columns)}".strip("; "))
    if not moved_by(fitted.program, columns[name]) or _numbers(fitted, columns[name]) is None:
        raise UsageError(f"a benchmark dose needs `{name}` to be a column of numbers that a response depends on")
    return columns[name]


def trend(fitted: Fitted, law: Distribution, column: Column, doses: np.ndarray) -> int:
    """1 or -1 where the model itself says that the response rises or falls over these rising doses, and else 0."""
    design = fitted.design.at(Columns(2, {column.name: doses[[0, -1]]}, {}, str))
    for process in _processes(fitted.program, law.arguments, column):
        domain = process.domain
        if process.ordered and isinstance(domain, Knots) and design.has(*domain.inputs):
            return int(domain.direction * np.sign(np.diff(design.by_row(domain.inputs[0]))[0]))
        if process.ordered and isinstance(domain, Cells) and column.leaf in domain.inputs:
            levels = [float(cell[domain.inputs.index(column.leaf)]) for cell in fitted.design.cells(domain)]
            return int(np.sign(sum(np.sign(levels[high] - levels[low]) for low, high in fitted.design.edges(domain))))
    if column.type == "group" or column in columns_in(each for m in fitted.program.mixtures for each in m.sticks):
        return 0
    return direction(law.mean(), {column.leaf}, Ranges(fitted.design)) or 0


@dataclass(frozen=True)
class DoseResponse:
    """`law` is that of one individual. Columns that `others` does not set are averaged over the fitted rows."""

    fitted: Fitted
    column: Column
    name: str
    law: Distribution
    others: Mapping[str, Any]

    @staticmethod
    def of(fitted: Fitted, dose: str | None, response: str | None, at: Mapping[str, Any] | None) -> DoseResponse:
        program, column = fitted.program, _dose_column(fitted, dose)
        names = moved_by(program, column)
        if response is None and len(names) > 1:
            raise UsageError(f"say which response is meant: `response=` one of {', '.join(map(repr, names))}")
        name = kernel_of(program, response or names[0])[1]
        if name not in names or (law := individual_law(program, name)) is None:
            raise UsageError(f"`{name}` is not an individual's response to `{column.name}`; use `{names[0]}`")
        if at is not None and (not isinstance(at, Mapping) or any(map(np.ndim, at.values()))):
            raise UsageError("here `at` gives one value for each of the other columns")
        require_effect_on(fitted, at, [name], [column.name])
        return DoseResponse(fitted, column, name, law, dict(at or {}))

    @cached_property
    def by_row(self) -> np.ndarray:
        values = _numbers(self.fitted, self.column)
        assert values is not None
        return values

    @cached_property
    def tested(self) -> np.ndarray:
        """The doses of the rows that have the response, from the lowest."""
        design, kernel = self.fitted.design, kernel_of(self.fitted.program, self.name)[0]
        present = presence(kernel)[kernel.names.index(self.name)]
        doses = np.unique(self.by_row[design.by_row(present) > 0] if design.has(present) else self.by_row)
        if len(doses) < 2:
            raise UsageError(f"a benchmark dose needs `{self.name}` at two or more values of `{self.column.name}`")
        return doses

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The tested doses, or evenly spaced ranks of them where they are many."""
        return np.unique(np.quantile(self.tested, np.linspace(0, 1, _LANDMARKS), method="nearest"))

    @cached_property
    def _processes(self) -> list[Process]:
        return _processes(self.fitted.program, _expressions(self.fitted.program, self.law), self.column)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether the model says nothing between the tested doses."""
        program = self.fitted.program
        # A count may be an index, or a number of trials. A condition is whole too, but at any dose.
        whole = [each for each in program.requirements if each.domain and each.domain.whole and each.domain.high > 1]
        return (
            self.column.type in ("group", "flag")
            or any(isinstance(process.domain, Levels | Cells) for process in self._processes)
            or any(mixture.per is self.column for mixture in program.mixtures)
            or (
                self.column.type == "count"
                and any(self.column in columns_in(flattened(each.subject)) for each in whole)
            )
        )

    def at(self, doses: object, most: int | None = None) -> Response:
        fitted, program = self.fitted, self.fitted.program
        needed = columns_behind(program, self.law.arguments)
        points = points_at(fitted, {**self.others, self.column.name: doses}, needed, True, most)
        return Response(fitted, self.name, self.law, points)

    @cached_property
    def control(self) -> Response:
        return self.at(self.tested[0])

    def steps_above_control(self) -> np.ndarray:
        """A grid that follows the doses and any knots, has no wide step, and reaches far under the first dose."""
        control = self.tested[0]
        marks = self.landmarks[1:] - control
        least = min(marks[0], abs(control) or np.inf) / 10
        marks = np.concatenate([[least], marks, self._knots(least, marks[-1])])
        marks = np.unique(marks)
        marks = marks[np.append(marks[1:] > 1.01 * marks[:-1], True)]
        parts = [marks[:1]]
        for low, high in zip(marks[:-1], marks[1:], strict=True):
            ends = np.geomspace(low, high, 1 + int(np.ceil(np.log(high / low) / np.log(_RATIO))))
            counts = np.ceil(np.diff(ends) / marks[-1] * _EVEN_STEPS).astype(int)
            parts += [np.linspace(ends[k], ends[k + 1], count + 1)[1:] for k, count in enumerate(counts)]
        deep = marks[0] * 10.0 ** -(2.0 ** np.arange(7, -3, -1))
        return np.concatenate([deep[deep > 1e-9 * abs(control)], *parts])

    def _knots(self, low: float, high: float) -> np.ndarray:
        """About where a spline changes from one piece to the next, whatever function of the dose it takes."""
        domains = [process.domain for process in self._processes if isinstance(process.domain, Knots)]
        steps = np.union1d(np.geomspace(low, high, _KNOT_SEARCH), np.linspace(low, high, _KNOT_SEARCH))
        first = self.control.points.design.columns.take(np.zeros(len(steps), int))
        first.values[self.column.name] = self.tested[0] + steps
        design = self.fitted.design.at(first)
        changes = [np.diff(design.by_row(domain.position)) != 0 for domain in domains if domain.inputs]
        return steps[:-1][np.any(changes, axis=0)] if changes else np.zeros(0)

    def along(self, doses: np.ndarray) -> Response:
        """At doses between the tested ones."""
        return Response(self.fitted, self.name, self.law, moved(self.control.points, self.column, doses))
