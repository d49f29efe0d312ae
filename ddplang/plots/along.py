"""How a response changes along a covariate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.design.generator import row_generator
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.ir.model import Column
from ddplang.plots.averaging import Averaging
from ddplang.plots.cases import By, Case, arranged, cases_of, levels_of
from ddplang.plots.grids import grid_along, log_scale_for, refined
from ddplang.plots.marks import PALETTE, PROBABILITY, Chart, Dots, Line, LogScale, Panel, Series, banded
from ddplang.plots.observed import observed, observed_share
from ddplang.plots.subject import Subject
from ddplang.posterior.copies import sample_of
from ddplang.posterior.doses import trend
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers
from ddplang.posterior.levels import LevelScale

_POINTS, _DRAWS, _MOST_DOTS = 40, 500, 3000

_Measure = Callable[[Response], np.ndarray]


@dataclass(frozen=True)
class _Axis:
    """The `values` of a column at which a curve is first found, and where each fitted row is drawn."""

    column: Column
    values: Any
    rows: np.ndarray
    ticks: list[str] | None = None
    scale: LogScale | None = None

    @staticmethod
    def of(subject: Subject, name: str | None) -> _Axis:
        if not (options := [subject.column(name)] if name else subject.numeric + subject.groups):
            raise UsageError(f"`{subject.name}` depends on no covariate to plot along; plot its density")
        column, seen = options[0], subject.values(options[0])
        if column not in subject.covariates:
            raise UsageError(f"`{subject.name}` does not depend on `{column.name}`")
        if not subject.has_levels(column):
            scale = log_scale_for(recorded := seen[~np.isnan(seen)])
            grid = grid_along(recorded, _POINTS // 3 if subject.is_costly else _POINTS, scale)
            return _Axis(column, np.unique(grid.round()) if column.type == "count" else grid, seen, scale=scale)
        levels, distinct = levels_of(subject, column), subject.design.distinct((column.leaf,))
        if not column.levels and all(map(POINT_NUMBER.fullmatch, levels)):
            levels.sort(key=float)
        rows = np.array([levels.index(cell[0]) if cell[0] else np.nan for cell in distinct.cells])[distinct.positions]
        return _Axis(column, levels, rows, levels)

    @property
    def shape(self) -> type[Series]:
        return Dots if self.ticks else Line

    def draws(self, averaging: Averaging, case: Case, measure: _Measure) -> tuple[np.ndarray, np.ndarray]:
        """Where they are drawn, and the draws there."""
        draws_at = averaging.curve(case, lambda curve, _: measure(curve), self.values)
        if self.ticks:
            return np.arange(len(self.ticks)), draws_at(self.values)
        return refined(self.values, draws_at, self.scale, self.column.type == "count")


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
        self,
        axis: _Axis,
        law: Distribution,
        y_label: str,
        marks: Callable[[Averaging, Case, str, int, bool], list[Series]],
        overlay: bool = True,
    ) -> tuple[list[Panel], Averaging]:
        """The panels, and what was averaged over. `marks` is told whether its case has a panel to itself."""
        subject, panels = self.subject, []
        cases = cases_of(subject, self.by, self.at, without=[axis.column])
        averaging = Averaging(subject, law, cases, axis.column)
        for title, legend, members in arranged(subject, cases, overlay):
            panel = Panel(
                subject.label(axis.column.name), y_label, [], title, axis.ticks, legend_title=legend, x_log=axis.scale
            )
            for position, (label, colour, case) in enumerate(members):
                dodge = 0.6 * ((position + 0.5) / len(members) - 0.5) * bool(axis.ticks)
                found = marks(averaging, case, label, colour, len(members) == 1)
                panel.marks += [replace(mark, x=mark.x + dodge) for mark in found]
            panels.append(panel)
        return panels, averaging

    def observed(self, axis: _Axis, case: Case, colour: int | None, beyond: tuple[float, bool] | None) -> list[Series]:
        """Beside other cases they take a colour, and there is no room for their intervals."""
        found = observed(self.subject, axis.rows + 0.08 * bool(axis.ticks), case.data_rows, self.level, beyond)
        return [each if colour is None else Dots(each.x, each.y, "", colour, faint=True) for each in found]


@dataclass(frozen=True, kw_only=True)
class _Risk(_Along):
    cutoff: float | str | None = None
    adverse: str | None = None


def _taking(options: type[_Along]) -> Callable[[Callable[..., Chart]], Callable[..., Chart]]:
    """Gives a chart the signature of its options, from which users are told what it takes."""
    return lambda draw: wraps(options, updated=())(lambda fitted, **given: draw(options(fitted, **given)))


@_taking(_Along)
def curve_chart(options: _Along) -> Chart:
    subject, level = options.subject, options.level
    if subject.scale:
        return _levels_chart(options, subject.scale, cumulative=False)
    if subject.is_proportion:
        return risk_chart(**{each.name: getattr(options, each.name) for each in fields(options)})
    axis, (recorded, limits) = _Axis.of(subject, options.x), subject.recorded
    # A median always exists, but a count's moves in jumps, and a table of means is compared with a mean.
    centre = "mean" if subject.law.discrete or subject.is_summary else "median"

    def marks(averaging: Averaging, case: Case, label: str, colour: int, alone: bool) -> list[Series]:
        rows, random = case.data_rows[~limits[case.data_rows]], row_generator()
        copies = subject.design.copies[rows]  # a stride through them could keep step with the design
        rows = np.repeat(rows, sample_of(copies, _MOST_DOTS / max(copies.sum(), 1)).astype(int))
        jitter = random.uniform(-0.05, 0.05, len(rows)) * bool(axis.ticks)
        found: list[Series] = []
        if subject.is_summary:
            found = options.observed(axis, case, None if alone else colour, None)
        elif np.isfinite(recorded[rows]).any():
            found = [
                Dots(axis.rows[rows] + jitter, recorded[rows], "data" * alone, None if alone else colour, faint=True)
            ]
        if centre == "mean":
            x, values = axis.draws(averaging, case, lambda curve: np.asarray(curve.mean())[..., None])
        else:
            shares = [0.5, 0.1, 0.9][: 3 if alone and axis.shape is Line and not subject.is_costly else 1]
            x, values = axis.draws(averaging, case, lambda curve: curve.quantile(shares))
        found.append(banded(x, values[..., 0], level, label or centre, colour, axis.shape))
        for k in range(1, values.shape[-1]):
            found.append(banded(x, values[..., k], level, "10% and 90% quantiles" * (k == 1), 1))
        return found

    panels, averaged = options.panels(axis, subject.individual, subject.label(subject.name), marks)
    censored = " Censored rows are not drawn." * bool(limits.any())
    measured = centre if panels[0].y_label.lower() == centre else f"{centre} of {panels[0].y_label}"
    title = f"{measured[0].upper()}{measured[1:]} along {panels[0].x_label}"
    return Chart(
        title, f"{subject.band_words(level)}.{averaged.words}{censored}", panels, alike=True, notes=averaged.notes
    )


def _levels_chart(options: _Along, scale: LevelScale, cumulative: bool, low: bool = False) -> Chart:
    """A curve for each level: its own chance or, if `cumulative`, that of passing it, or with `low` of not doing so."""
    subject, level = options.subject, options.level
    axis, name, count = _Axis.of(subject, options.x), subject.label(subject.name), len(scale.labels) - cumulative
    codes = np.unique(np.linspace(0, count - 1, min(count, len(PALETTE))).round().astype(int))
    kind, sign = (("cdf", "≤ ") if low else ("survival", "> ")) if cumulative else ("density", "")

    def marks(averaging: Averaging, case: Case, *_: object) -> list[Series]:
        x, values = axis.draws(averaging, case, lambda curve: getattr(curve, kind)(codes))
        found: list[Series] = []
        for colour, code in enumerate(codes):
            dodge = 0.6 * ((colour + 0.5) / len(codes) - 0.5) * bool(axis.ticks)
            found.append(banded(x + dodge, values[..., colour], level, sign + scale.labels[code], colour, axis.shape))
            where = subject, axis.rows + dodge + 0.06 * bool(axis.ticks), case.data_rows, level
            seen = observed(*where, (code, low)) if cumulative else observed_share(*where, code)
            found += [Dots(each.x, each.y, "", colour, faint=True) for each in seen]
        return found

    panels, averaged = options.panels(axis, subject.law, "probability", marks, overlay=False)
    panels = [replace(panel, legend_title=name, y_limits=PROBABILITY) for panel in panels]
    seen = ", with the observed shares as faint dots" * any(len(panel.marks) > len(codes) for panel in panels)
    some = f" It shows {len(codes)} of the {len(scale.labels)} levels." * (len(codes) < count)
    title = f"{'Risk' if cumulative else 'Probability'} of each level of {name} along {panels[0].x_label}"
    caption = f"{subject.band_words(level)}{seen}.{some}{averaged.words}"
    return Chart(title, caption, panels, alike=True, notes=averaged.notes)


def _adverse_limit(
    subject: Subject, axis: _Axis, cutoff: float | str | None, adverse: str | None
) -> tuple[float, bool]:
    """By default the data's extreme tenth, on the side towards which an order moves them."""
    if adverse not in (None, "high", "low"):
        raise UsageError('`adverse` is "high" or "low"')
    low = adverse == "low"
    if adverse is None and all(map(POINT_NUMBER.fullmatch, axis.ticks or [])):
        low = trend(subject.fitted, subject.law, axis.column, np.array(axis.values, float)) < 0
    if subject.scale:
        return 0 if cutoff is None else subject.scale.code(cutoff), low
    if cutoff is not None:
        return float(numbers(cutoff, "cutoff").ravel()[0]), low
    if not np.isfinite(subject.recorded[0]).any():
        raise UsageError("give a `cutoff`: the fit has no responses to take one from")
    return float(f"{subject.quantile(subject.recorded[0], 0.1 if low else 0.9):.3g}"), low


@_taking(_Risk)
def risk_chart(options: _Risk) -> Chart:
    subject, level, cutoff = options.subject, options.level, options.cutoff
    axis, name = _Axis.of(subject, options.x), subject.label(subject.name)
    law, beyond, y_label = subject.individual, None, f"risk of {name}"
    measure: _Measure = Response.mean
    if not subject.is_proportion or cutoff is not None:
        limit, low = beyond = _adverse_limit(subject, axis, cutoff, options.adverse)
        if scale := subject.scale:
            scale.require_ranks("risk beyond a level")
            if cutoff is None:
                return _levels_chart(options, scale, cumulative=True, low=low)
        shown = scale.labels[int(limit)] if scale else f"{limit:g}"
        law, y_label = law if subject.is_summary else subject.law, f"P({name} {'≤' if low else '>'} {shown})"
        measure = (lambda curve: curve.cdf(limit)) if low else (lambda curve: curve.survival(limit))

    def marks(averaging: Averaging, case: Case, label: str, colour: int, alone: bool) -> list[Series]:
        curve = banded(*axis.draws(averaging, case, measure), level, label or "model", colour, axis.shape)
        return [curve, *options.observed(axis, case, None if alone else colour, beyond)]

    panels, averaged = options.panels(axis, law, y_label, marks)
    seen = ", with the observed shares as dots" * bool(
        observed(subject, axis.rows, np.arange(len(axis.rows)), level, beyond)
    )
    caption = f"{subject.band_words(level)}{seen}.{averaged.words}"
    return Chart(f"Risk along {panels[0].x_label}", caption, panels, alike=True, notes=averaged.notes)
