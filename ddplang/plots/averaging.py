"""Averages each curve of a chart over the columns that it does not fix.

All the curves use the same rows. Each group's own rows would show a confounder as a difference between the groups.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ddplang.data.cells import level_label
from ddplang.design.bind import columns_in
from ddplang.design.design import Design
from ddplang.families.base import Distribution
from ddplang.ir.domains import Cells, Levels
from ddplang.ir.model import Column
from ddplang.plots.cases import MAX_CASES, Case
from ddplang.plots.subject import Subject
from ddplang.posterior.after import conditioned
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response
from ddplang.posterior.points import Points, axis_of, points_at
from ddplang.posterior.results import cell_text
from ddplang.posterior.spanning import spanning_rows

_FIRST_ROWS, _MORE_ROWS, _MOST_ROWS, _MOST_COSTLY_ROWS = 8, 3, 648, 72
_TRIAL_DRAWS, _TRIAL_POINTS = 10, 12
_OF_HEIGHT, _OF_SD = 0.01, 0.2
_KOLMOGOROV = 1.63  # passed by chance once in a hundred times

# Draws with shape (chain, draw, point, ...) from a response and a grid.
Measure = Callable[[Response, Any], np.ndarray]


@dataclass(frozen=True)
class Averaging:
    """The grid of a curve is of the column `along`, or else of the response."""

    subject: Subject
    law: Distribution
    cases: Sequence[Case]
    along: Column | None = None
    after: object = None

    @cached_property
    def start(self) -> float | None:
        """The value that every curve is conditioned on passing."""
        subject, after = self.subject, self.subject.shown_after(self.after)
        return subject.scale.code(after) if subject.scale and after is not None else after

    @cached_property
    def needed(self) -> list[Column]:
        unread = self.subject.trials - columns_in(self.law.arguments)
        return [column for column in self.subject.covariates if column not in unread]

    @cached_property
    def columns(self) -> list[Column]:
        """A response that is not fixed is integrated out instead."""
        settled = {self.along, *self.subject.fitted.program.responses}
        return [each for each in self.needed if each.name not in self.cases[0].values and each not in settled]

    @cached_property
    def _common(self) -> tuple[np.ndarray, list[Column]]:
        """The rows whose levels occur with every case's; and the columns that have none, being nested in the cases."""
        design, nested = self.subject.design, list[Column]()
        usable = np.ones(design.size, bool)
        for domain in dict.fromkeys(process.domain for process in self.subject.fitted.program.processes):
            inputs = columns_in(domain.inputs) if isinstance(domain, Levels | Cells) else set()
            fixed, free = (
                [c for c in inputs if c.name in self.cases[0].values],
                [c for c in self.columns if c in inputs],
            )
            if fixed and free:
                theirs, others = (design.distinct(tuple(c.leaf for c in each)) for each in (fixed, free))
                wanted = {tuple(level_label(case.values[c.name]) for c in fixed) for case in self.cases}
                shared = usable.copy()
                for position in (k for k, cell in enumerate(theirs.cells) if cell in wanted):
                    shared &= np.isin(others.positions, others.positions[theirs.positions == position])
                usable, nested = (shared, nested) if shared.any() else (usable, nested + free)
        return np.flatnonzero(usable), nested

    def _population(self, case: Case) -> Design:
        rows, nested = self._common
        if len(rows) == self.subject.design.size and not nested:
            return self.subject.design
        columns = self.subject.design.columns.take(rows)
        for column in nested:
            columns.values[column.name] = self.subject.values(column)[np.resize(case.rows, len(rows))]
        return self.subject.design.at(columns)

    def _draws(self, case: Case, measure: Measure, grid: Any, fitted: Fitted, rows: tuple[Any, Any]) -> np.ndarray:
        (examples, weights), count = rows, len(grid) if self.along else 1
        at: dict[str, Any] = {name: np.tile(values, count) for name, values in examples.items()}
        at |= {name: [value] * (count * len(weights)) for name, value in case.values.items()}
        at |= {self.along.name: np.repeat(grid, len(weights))} if self.along else {}
        points = Points(points_at(fitted, at, self.needed, False).design, count, weights, {"point": range(count)})
        response = conditioned(Response(fitted, self.subject.name, self.law, points), self.start)
        found = np.asarray(measure(response, grid))[0]
        return found if self.along else found[:, 0]

    def _rows(self, population: Design, most: int) -> tuple[Mapping[str, Any], np.ndarray]:
        rows, weights = spanning_rows(population, self.columns, most=most)
        examples = axis_of(population.columns.take(rows))
        return {column.name: examples[column.name] for column in self.columns}, weights

    def curve(self, case: Case, measure: Measure, grid: Any) -> Callable[[Any], np.ndarray]:
        """Gives draws at any grid, from as few rows as agree at this one, in a few draws, with very many."""
        subject, population, most = self.subject, self._population(case), self.subject.rows or _FIRST_ROWS
        rows, limit = self._rows(population, most), _MOST_COSTLY_ROWS if subject.is_costly else _MOST_ROWS
        if subject.rows is None and len(rows[1]) == most:
            few, trial = subject.fitted.thinned(_TRIAL_DRAWS), grid[:: -(-len(grid) // _TRIAL_POINTS)]
            right = self._draws(case, measure, trial, few, self._rows(population, limit))
            with np.errstate(all="ignore"):
                allowed = np.maximum(_OF_HEIGHT * np.ptp(right.mean(axis=0)), _OF_SD * right.std(axis=0))
                while len(rows[1]) == most < limit:
                    if (abs(np.mean(self._draws(case, measure, trial, few, rows) - right, axis=0)) <= allowed).all():
                        break
                    most *= _MORE_ROWS
                    rows = self._rows(population, most)
        return lambda points: self._draws(case, measure, points, subject.fitted, rows)

    @cached_property
    def unlike(self) -> list[Column]:
        """The columns in which some case's own rows differ from those averaged over, by more than chance."""
        (common, nested), subject, found = self._common, self.subject, []
        for column in (each for each in self.columns if each not in nested):
            levels, codes = np.unique(subject.values(column), return_inverse=True)
            if subject.has_levels(column) and len(levels) > MAX_CASES:
                continue  # subjects or litters, which are alike in law
            for own in (case.rows for case in self.cases if case.has_data):
                ours, theirs = (
                    np.bincount(codes[each], subject.design.copies[each], len(levels)).cumsum()
                    for each in (own, common)
                )
                gap = abs(ours / ours[-1] - theirs / theirs[-1]).max()
                if gap > 0.01 + _KOLMOGOROV * abs(1 / ours[-1] - 1 / theirs[-1]) ** 0.5:
                    found.append(column)
                    break
        return found

    @property
    def notes(self) -> list[str]:
        """For the figure itself, as the curves may not follow the data."""
        names = [self.subject.label(column.name) for column in self.columns if column not in self._common[1]]
        compared = bool(names) and (self.along is not None or len(self.cases) > 1)
        notes = [f"The model's values are adjusted for {', '.join(names)}; any data are as observed."] * compared
        if (after := self.subject.shown_after(self.after)) is not None:
            notes.append(f"Given that {self.subject.label(self.subject.name)} exceeds {cell_text(after)}.")
        return notes

    @property
    def words(self) -> str:
        subject, (common, nested) = self.subject, self._common

        def listed(columns: Sequence[Column]) -> str:
            return ", ".join(subject.label(column.name) for column in columns)

        rows = "the fitted rows" if len(common) == subject.design.size else "the rows whose levels every curve has"
        averaged = listed([column for column in self.columns if column not in nested])
        units = [each.per for each in subject.fitted.program.mixtures if each.per]
        new = listed([each for each in units if each.name not in self.cases[0].values])
        return (
            f" Averaged over {averaged} in {rows}{', the same for each curve' * (len(self.cases) > 1)}."
            * bool(averaged)
            + f" Each curve is averaged over its own {listed(nested)}." * bool(nested)
            + f" For a new {new}." * bool(new)
        )
