"""Charts of effects, ROC curves and cumulative incidences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ddplang.design.entry import entries
from ddplang.diagnostics import UsageError
from ddplang.plots.cases import By, case_title, cases_of, levels_of
from ddplang.plots.marks import PROBABILITY, Bars, Chart, Dots, Guide, Line, Panel, Series, banded
from ddplang.plots.subject import Subject
from ddplang.posterior.estimands.comparison import Comparison, column_named, rows_with
from ddplang.posterior.estimands.effects import FUNCTIONALS, SCALES, Contrast, Effect, effect
from ddplang.posterior.estimands.incidence import Competing, rivals
from ddplang.posterior.estimands.roc import Discrimination, Roc
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.product_limit import aalen_johansen
from ddplang.posterior.results import Draws, cell_text

_DRAWS, _POINTS, _MOST_DOTS, _BINS = 500, 40, 8, 40
_EFFECT_ROWS, _INCIDENCE_ROWS = 648, 72


def usual_functional(subject: Subject) -> str:
    """What an effect on this response is mostly reported for."""
    if any(subject.name in names for names in rivals(subject.fitted)):
        return "incidence"
    if scale := LevelScale.of(subject.design, subject.name):
        return "cdf" if scale.ranked else "density"
    return "survival" if subject.kernel.how == "right" else "mean"


def _pair(fitted: Fitted, column: str | None, a: Any, b: Any, response: str | None) -> tuple[str, Any, Any]:
    """What is left out is the first column that has two levels, and those."""
    if column is not None and a is not None and b is not None:
        return column, a, b
    subject = Subject.of(fitted, response, 2)
    for each in subject.groups if column is None else [column_named(fitted, column)]:
        if len(levels := levels_of(subject, each)) == 2 and a is None and b is None:
            return each.name, levels[0], levels[1]
    raise UsageError("say what to compare: a `column`, its reference value `a`, and the other value `b`")


def _flat(draws: Draws) -> np.ndarray:
    return np.asarray(draws, float).reshape(draws.shape[0] * draws.shape[1], -1)


def _names(positions: Sequence[Mapping[str, Any]]) -> list[str]:
    return [", ".join(f"{name} = {cell_text(value)}" for name, value in each.items()) for each in positions]


def _curves(draws: Draws, level: float, label: str = "", colour: int = 0) -> list[Series]:
    """Along the last axis, one for each point of `at`."""
    [x] = map(np.asarray, draws.axes[-1].values())
    values, order = _flat(draws).reshape(-1, int(np.prod(draws.shape[2:-1])), len(x)), np.argsort(x)
    points = _names(Draws.of(draws[..., 0], draws.axes[:-1]).positions())
    return [
        banded(x[order], values[:, k, order], level, ", ".join(filter(None, [label, point])), colour * len(points) + k)
        for k, point in enumerate(points)
    ]


def _histogram(values: np.ndarray) -> Bars:
    finite = values[np.isfinite(values)]
    counts, edges = np.histogram(finite, _BINS, tuple(np.quantile(finite, [0.001, 0.999])))
    return Bars(edges, counts / len(values) / np.diff(edges))


def found_effect_chart(comparison: Comparison, contrast: Contrast, found: Effect, level: float) -> Chart:
    """The two standardised values, beside their contrast."""
    scale, none = SCALES[contrast.scale].lower(), 0.0 if contrast.scale == "difference" else 1.0
    sides = {comparison.label(comparison.a): found.under_a, comparison.label(comparison.b): found.under_b}
    subject = Subject.of(comparison.fitted, comparison.response, 2)
    both, apart = Panel("", contrast.name, legend_title=subject.label(comparison.column.name)), Panel("", scale)
    if np.ndim(contrast.argument) == 1 and len(contrast.argument) > _MOST_DOTS and not subject.scale:
        both.x_label = apart.x_label = "level" if contrast.of == "quantile" else subject.label(subject.name)
        both.marks = [mark for k, side in enumerate(sides) for mark in _curves(sides[side], level, side, k)]
        curves = _curves(found, level, scale, 2)
        apart.marks = [*curves, Guide(curves[0].x[[0, -1]], np.full(2, none), "", None)]
    elif found.ndim > 2 and found[0, 0].size > 1:
        both.x_ticks = apart.x_ticks = _names(found.positions())
        x = np.arange(len(both.x_ticks))
        both.marks = [banded(x + k / 5 - 0.1, _flat(sides[side]), level, side, k, Dots) for k, side in enumerate(sides)]
        apart.marks = [banded(x, _flat(found), level, scale, 2, Dots), Guide(x[[0, -1]], np.full(2, none), "", None)]
    else:
        both.x_label, both.x_ticks, bars = both.legend_title, list(sides), _histogram(_flat(found))
        both.marks = [banded(np.arange(2), np.hstack(list(map(_flat, sides.values()))), level, kind=Dots)]
        line = Guide(np.full(2, none), np.array([0, bars.y.max()]), "", None)
        apart = Panel(scale, "posterior density", [bars, line], y_limits=(0, None))
    caption = f"Posterior means and {100 * level:g}% intervals. {comparison.population}"
    return Chart(contrast.title(comparison), caption, [both, apart])


def effect_chart(
    fitted: Fitted,
    *,
    column: str | None = None,
    a: Any = None,
    b: Any = None,
    of: str | None = None,
    y: object = None,
    q: object = None,
    upper: object = None,
    scale: str = "difference",
    at: Mapping[str, Any] | None = None,
    among: object = None,
    after: object = None,
    response: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
) -> Chart:
    """Where the functional's argument is left out, it is drawn along a grid of that."""
    name = Comparison.asked(fitted, *(pair := _pair(fitted, column, a, b, response)), response, at, among).response
    subject = Subject.of(fitted, name, draws, _DRAWS)
    of, after = of or ("mean" if upper is not None else usual_functional(subject)), subject.shown_after(after)
    takes, most = FUNCTIONALS[of][0] if isinstance(of, str) and of in FUNCTIONALS else "", None
    if takes == "y" and y is None:
        y, most = subject.landmarks() if subject.scale else subject.grid_after(after, _POINTS)[1:], _EFFECT_ROWS
    elif takes == "q" and q is None:
        q, most = np.linspace(0.05, 0.95, 19), _EFFECT_ROWS
    comparison = Comparison.asked(subject.fitted, *pair, name, at, among)
    contrast = Contrast.asked(of, scale, after, y=y, q=q, upper=upper)
    most = most and (_INCIDENCE_ROWS if of == "incidence" else most)
    return found_effect_chart(comparison, contrast, effect(comparison, contrast, most), level)


def empirical_roc(values: np.ndarray, controls: np.ndarray, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rates of false and of true positives at each threshold. The last two count each row's copies."""
    places = np.unique(-values, return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(places, each).cumsum()) / each.sum() for each in (controls, cases))
    return false, true


def _observed_roc(source: Discrimination) -> list[Series]:
    """Nothing where the rows that the curve is for have none of their own."""
    comparison = source.comparison
    fitted, column = comparison.fitted, comparison.column
    values, limits = Subject.of(fitted, comparison.response, 2).recorded
    if comparison.at or limits.any() or not (seen := ~np.isnan(values)).any():
        return []
    counts = [(rows_with(fitted, column, each) * fitted.design.copies)[seen] for each in (comparison.a, comparison.b)]
    label = "data, not adjusted" if source.is_adjusted else "data"
    return [Line(*empirical_roc(values[seen], *counts), label, None)] if all(map(np.any, counts)) else []


def found_roc_chart(found: Roc, level: float) -> Chart:
    source, comparison = found.source, found.source.comparison
    chance = Guide(np.array([0, 1]), np.array([0, 1]), "", None)
    marks = [chance, *_observed_roc(source), *_curves(found, level, "model" * (found.ndim == 3))]
    panel = Panel("1 - specificity", "sensitivity", [*marks], y_limits=PROBABILITY, to_scale=True)
    areas = [f"{row['mean']:.3f} ({row['lower']:.3f} to {row['upper']:.3f})" for row in found.auc.summary(level)]
    caption = f"Posterior mean and pointwise {100 * level:g}% band. The area under it is {', '.join(areas)}."
    return Chart(source.title, f"{caption} {comparison.population}".strip(), [panel], panel_height=4.6)


def roc_chart(
    fitted: Fitted,
    *,
    column: str | None = None,
    a: Any = None,
    b: Any = None,
    at: Mapping[str, Any] | None = None,
    among: object = None,
    response: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
) -> Chart:
    few = Subject.of(fitted, response, draws, _DRAWS).fitted
    source = Discrimination.asked(few, *_pair(fitted, column, a, b, response), response, at, among)
    return found_roc_chart(Roc.drawn(source, None), level)


def _observed_incidences(subjects: Sequence[Subject], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """None unless the rows have times, which are exact or censored on the right."""
    values, limits = (np.array([each.recorded[k][rows] for each in subjects]) for k in range(2))
    seen, design = ~np.isnan(values).any(axis=0), subjects[0].design
    if not seen.any() or any(each.kernel.how in ("left", "between") for each in subjects):
        return None
    times, entered = values.min(axis=0), np.max([entries(design, each.kernel)[rows] for each in subjects], axis=0)
    events = (values == times) & ~limits
    shares = events / np.maximum(events.sum(axis=0), 1)
    return aalen_johansen(times[seen], shares[:, seen], design.copies[rows][seen], entered[seen])


def incidence_chart(
    fitted: Fitted,
    *,
    by: By = None,
    at: Mapping[str, Any] | None = None,
    y: object = None,
    among: Sequence[str] | None = None,
    after: object = None,
    response: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
) -> Chart:
    names = Competing.asked(fitted, response, among).names
    subjects = [Subject.of(fitted, name, draws, _DRAWS) for name in names]
    first = subjects[names.index(response or names[0])]
    risks, start = Competing(first.fitted, names, None), first.shown_after(after)
    grid = first.grid_after(start, _POINTS) if y is None else first.grid(y)
    panels, has_data, is_averaged = [], False, False
    for case in cases_of(first, by, at):
        points = risks.points(case.values, True, _INCIDENCE_ROWS)
        found = np.asarray(risks.incidence(points, grid, start))[0]
        steps = _observed_incidences(subjects, case.data_rows) if after is None else None
        panel = Panel(first.label(first.name), "cumulative incidence", [], case_title(first, case.values))
        for k in (k for k, name in enumerate(names) if response in (None, name)):
            if steps:
                x, reached = np.append(grid[0], steps[0]), np.append(0, steps[1][k])
                panel.marks.append(Line(x[x <= grid[-1]], reached[x <= grid[-1]], "", k, faint=True, steps=True))
            panel.marks.append(banded(grid, found[..., k], level, names[k], k))
        panel.y_limits = (0, None)
        panels.append(panel)
        has_data, is_averaged = has_data or bool(steps), is_averaged or len(points.weights) > 1
    caption = first.band_words(level) + ", over the Aalen-Johansen estimates" * has_data + "."
    notes = ["The model's values are averaged over the other columns in all rows; the data are as observed."]
    title = "Cumulative incidence" + ("" if start is None else f", given no event by {cell_text(start)}")
    return Chart(title, caption, panels, alike=True, notes=notes * (is_averaged and has_data and len(panels) > 1))
