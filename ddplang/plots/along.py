"""How a response changes along a covariate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.diagnostics import UsageError
from ddplang.families.discrete import Bernoulli
from ddplang.ir.model import Column
from ddplang.plots.cases import By, Case, arranged, averaging_words, cases_of, in_case, levels_of
from ddplang.plots.marks import Chart, Dots, Line, Panel, Series, banded
from ddplang.plots.subject import Subject
from ddplang.posterior.doses import trend
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers
from ddplang.symbolic.expr import ONE

_POINTS, _DRAWS, _AVERAGED_ROWS = 40, 500, 8
_MOST_DOTS, _BINS = 3000, 10


@dataclass(frozen=True)
class _Axis:
    """The `values` of a column at which a curve is found, where they are drawn, and where each fitted row is."""

    column: Column
    values: Any
    places: np.ndarray
    rows: np.ndarray
    ticks: list[str] | None = None

    @staticmethod
    def of(subject: Subject, name: str | None) -> _Axis:
        if not (options := [subject.column(name)] if name else subject.numeric + subject.groups):
            raise UsageError(f"`{subject.name}` depends on no covariate to plot along; plot its density")
        column, seen = options[0], subject.values(options[0])
        if column not in subject.covariates:
            raise UsageError(f"`{subject.name}` does not depend on `{column.name}`")
        if not subject.has_levels(column):
            # Doses are often spaced by ratios, so some of the grid follows the data.
            count = _POINTS // 3 if subject.is_costly else _POINTS
            spread = np.quantile(seen, np.linspace(0, 1, count // 3), method="nearest")
            grid = np.union1d(np.linspace(seen.min(), seen.max(), count), spread)
            grid = np.unique(grid.round()) if column.type == "count" else grid
            return _Axis(column, grid, grid, seen)
        levels, distinct = levels_of(subject, column), subject.design.distinct((column.leaf,))
        if all(map(POINT_NUMBER.fullmatch, levels)):
            levels.sort(key=float)
        rows = np.array([levels.index(cell[0]) for cell in distinct.cells])[distinct.positions]
        return _Axis(column, levels, np.arange(len(levels)), rows, levels)

    @property
    def shape(self) -> type[Series]:
        return Dots if self.ticks else Line

    def draws(self, subject: Subject, case: Case, measure: Callable[[Response], np.ndarray]) -> np.ndarray:
        return in_case(subject, case, measure, _AVERAGED_ROWS, {self.column.name: self.values})


@dataclass(frozen=True)
class _Along:
    """The options of a chart along a covariate."""

    fitted: Fitted
    _: KW_ONLY
    x: str | None = None
    by: By = None
    at: Mapping[str, Any] | None = None
    response: str | None = None
    level: float = 0.95
    draws: int | None = None
    rows: int | None = None

    @cached_property
    def subject(self) -> Subject:
        return Subject.of(self.fitted, self.response, self.draws, _DRAWS, self.rows)

    def panels(
        self, axis: _Axis, y_label: str, marks: Callable[[Case, str, int, bool], list[Series]]
    ) -> tuple[list[Panel], str]:
        """The panels, and what was averaged over. `marks` is told whether its case has a panel to itself."""
        subject, panels = self.subject, []
        cases = cases_of(subject, self.by, self.at, without=[axis.column])
        for title, legend, members in arranged(subject, cases, overlay=True):
            panel = Panel(subject.label(axis.column.name), y_label, [], title, axis.ticks, legend_title=legend)
            for position, (label, colour, case) in enumerate(members):
                dodge = 0.6 * ((position + 0.5) / len(members) - 0.5) * bool(axis.ticks)
                found = marks(case, label, colour, len(members) == 1)
                panel.marks += [replace(mark, x=mark.x + dodge) for mark in found]
            panels.append(panel)
        return panels, averaging_words(subject, cases, [axis.column, *subject.trials])


@dataclass(frozen=True, kw_only=True)
class _Risk(_Along):
    cutoff: float | None = None
    adverse: str | None = None


def _taking(options: type[_Along]) -> Callable[[Callable[..., Chart]], Callable[..., Chart]]:
    """Gives a chart the signature of its options, from which users are told what it takes."""
    return lambda draw: wraps(options, updated=())(lambda fitted, **given: draw(options(fitted, **given)))


def _proportion(curve: Response) -> np.ndarray:
    law = curve.law
    return replace(curve, law=law if isinstance(law, Bernoulli) else type(law)(ONE, *law.arguments[1:])).mean()  # type: ignore[call-arg]


@_taking(_Along)
def curve_chart(options: _Along) -> Chart:
    subject, level = options.subject, options.level
    if subject.is_proportion:
        return risk_chart(**{each.name: getattr(options, each.name) for each in fields(options)})
    axis, (recorded, limits) = _Axis.of(subject, options.x), subject.recorded
    centre = "mean" if subject.law.discrete else "median"  # a median always exists, but a count's moves in jumps

    def marks(case: Case, label: str, colour: int, alone: bool) -> list[Series]:
        rows = case.data_rows[~limits[case.data_rows]]
        rows = rows[:: 1 + len(rows) // _MOST_DOTS]
        jitter = np.random.default_rng(0).uniform(-0.05, 0.05, len(rows)) * bool(axis.ticks)
        found: list[Series] = []
        if np.isfinite(recorded[rows]).any():
            found = [
                Dots(axis.rows[rows] + jitter, recorded[rows], "data" * alone, None if alone else colour, faint=True)
            ]
        if subject.law.discrete:
            values = axis.draws(subject, case, Response.mean)[..., None]
        else:
            shares = [0.5, 0.1, 0.9][: 3 if alone and axis.shape is Line and not subject.is_costly else 1]
            values = axis.draws(subject, case, lambda curve: curve.quantile(shares))
        found.append(banded(axis.places, values[..., 0], level, label or centre, colour, axis.shape))
        for k in range(1, values.shape[-1]):
            found.append(banded(axis.places, values[..., k], level, "10% and 90% quantiles" * (k == 1), 1))
        return found

    panels, averaged = options.panels(axis, subject.label(subject.name), marks)
    censored = " Censored rows are not drawn." * bool(limits.any())
    title = f"{centre.capitalize()} of {panels[0].y_label} along {panels[0].x_label}"
    return Chart(title, f"{subject.band_words(level)}.{averaged}{censored}", panels, alike=True)


def _shares(places: np.ndarray, events: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The observed risk at each value, or in bins of about equal size where there are many values."""
    distinct, bins = np.unique(places, return_inverse=True)
    if len(distinct) > 2 * _BINS:
        edges = np.quantile(places, np.linspace(0, 1, _BINS + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, places), return_inverse=True)[1]
    with np.errstate(all="ignore"):
        return np.bincount(bins, places) / np.bincount(bins), np.bincount(bins, events) / np.bincount(bins, trials)


def _adverse_limit(subject: Subject, axis: _Axis, cutoff: float | None, adverse: str | None) -> tuple[float, bool]:
    """By default the data's extreme tenth, on the side towards which an order moves them."""
    if adverse not in (None, "high", "low"):
        raise UsageError('`adverse` is "high" or "low"')
    low = adverse == "low"
    if adverse is None and all(map(POINT_NUMBER.fullmatch, axis.ticks or [])):
        low = trend(subject.fitted, subject.law, axis.column, np.array(axis.values, float)) < 0
    if cutoff is not None:
        return float(numbers(cutoff, "cutoff").ravel()[0]), low
    if not np.isfinite(subject.recorded[0]).any():
        raise UsageError("give a `cutoff`: the fit has no responses to take one from")
    return float(f"{np.nanquantile(subject.recorded[0], 0.1 if low else 0.9):.3g}"), low


@_taking(_Risk)
def risk_chart(options: _Risk) -> Chart:
    subject, level, cutoff = options.subject, options.level, options.cutoff
    axis, (events, limits), name = _Axis.of(subject, options.x), subject.recorded, subject.label(subject.name)
    trials, seen = np.ones(subject.design.size), ~np.isnan(events) & ~limits.any()
    measure: Callable[[Response], np.ndarray] = _proportion
    if subject.is_proportion and cutoff is None:
        y_label, size = f"risk of {name}", ONE if isinstance(subject.law, Bernoulli) else subject.law.arguments[0]
        trials, seen = (subject.design.by_row(size), seen) if size.known else (trials, seen & False)
    else:
        limit, low = _adverse_limit(subject, axis, cutoff, options.adverse)
        y_label, events = f"P({name} {'≤' if low else '>'} {limit:g})", 1.0 * ((events <= limit) == low)
        measure = (lambda curve: curve.cdf(limit)) if low else (lambda curve: curve.survival(limit))

    def marks(case: Case, label: str, colour: int, alone: bool) -> list[Series]:
        values = axis.draws(subject, case, measure)
        found = [banded(axis.places, values, level, label or "model", colour, axis.shape)]
        if (rows := case.data_rows[seen[case.data_rows]]).size:
            places, shares = _shares(axis.rows[rows], events[rows], trials[rows])
            beside = places + 0.08 * bool(axis.ticks)
            found.append(Dots(beside, shares, "observed" * alone, None if alone else colour, faint=not alone))
        return found

    panels, averaged = options.panels(axis, y_label, marks)
    observed = ", with the observed shares as dots" * bool(seen.any())
    return Chart(
        f"Risk along {panels[0].x_label}", f"{subject.band_words(level)}{observed}.{averaged}", panels, alike=True
    )
