"""Densities, cdfs, survival and hazards, by group."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.plots.averaging import Averaging
from ddplang.plots.cases import By, arranged, cases_of, varying_columns
from ddplang.plots.grids import refined, with_crowds
from ddplang.plots.marks import PROBABILITY, Chart, Dots, Field, Line, Panel, banded
from ddplang.plots.subject import Subject
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import joint_density, response_names
from ddplang.posterior.points import axis_of

_NAMES = {"density": "Density", "cdf": "Distribution function", "survival": "Survival", "hazard": "Hazard"}
_Y_LABELS = {"cdf": "cumulative probability", "survival": "probability of survival"}
_MOST_DOTS = 40


def distribution_chart(
    kind: str,
    fitted: Fitted,
    *,
    by: By = None,
    at: Mapping[str, Any] | None = None,
    y: object = None,
    overlay: bool | None = None,
    response: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
    rows: int | None = None,
    after: object = None,
) -> Chart:
    subject = Subject.of(fitted, response, draws, rows=rows)
    if subject.scale and kind != "density":
        subject.scale.require_ranks(_NAMES[kind].lower())
    cases, grid = cases_of(subject, by, at), subject.grid(y, padding=0.1 * (kind in ("density", "cdf")))
    if kind == "hazard" and y is None and subject.design.copies[np.isfinite(subject.recorded[0])].sum() >= 20:
        grid = np.union1d(grid[grid <= subject.quantile(subject.recorded[0], 0.95)], grid[:2])  # few are at risk beyond
    averaging = Averaging(subject, subject.individual if subject.is_summary else subject.law, cases, after=after)
    if (start := averaging.start) is not None and y is None:
        grid = np.union1d(grid[grid > start], subject.grid_after(start, 1)[: 0 if subject.law.discrete else 1])
    has_data, whole = not (averaging.unlike or subject.is_summary), subject.law.discrete
    if overlay is None:
        has_histograms = kind == "density" and has_data and cases[0].has_data and not subject.recorded[1].any()
        overlay = len(cases) <= 2 or not has_histograms
    shape = Dots if subject.law.discrete and len(grid) <= _MOST_DOTS else Line
    y_label = "probability" if kind == "density" and subject.law.discrete else _Y_LABELS.get(kind, kind)
    limits = PROBABILITY if kind in _Y_LABELS else (0, None)
    panels = []
    for title, legend, members in arranged(subject, cases, overlay):
        panel = Panel(subject.label(subject.name), y_label, [], title, subject.ticks, limits, whole)
        for position, (label, colour, case) in enumerate(members):
            tint, shown = colour if label else None, case.data_rows[: None if has_data else 0]
            if kind == "density":
                panel.marks += subject.histogram(shown, grid, tint) if start is None else []
            elif kind != "hazard":
                panel.marks += subject.empirical(shown, tint, kind == "survival", start)
            x = grid if y is not None else with_crowds(grid, subject.recorded[0][case.rows], whole)
            draws_at = averaging.curve(case, lambda curve, points: getattr(curve, kind)(points), x)
            x, values = (x, draws_at(x)) if y is not None else refined(x, draws_at, None, whole)
            dodge = 0.5 * ((position + 0.5) / len(members) - 0.5) * (shape is Dots)
            panel.marks.append(banded(x + dodge, values, level, label or "model", colour, shape))
        panel.legend_title = legend
        panels.append(panel)
    shows_data = any(len(panel.marks) > len(cases) / len(panels) for panel in panels)
    is_partial = subject.recorded[1].any() or subject.kernel.entry is not None
    drawn_as = "histograms" if kind == "density" else "Kaplan-Meier steps" if is_partial else "steps"
    caption = subject.band_words(level) + f", over the data as {drawn_as}" * shows_data + "." + averaging.words
    if averaging.unlike and kind != "hazard":
        unlike = ", ".join(subject.label(column.name) for column in averaging.unlike)
        caption += f" The groups differ in {unlike}, so their data are not drawn; the predictive plot compares those."
    caption += " It is the law of one individual, and not of a row's mean." * subject.is_summary
    varying = list(map(subject.label, varying_columns(cases)))
    title = f"{_NAMES[kind]} of {subject.label(subject.name)}" + f" by {' and '.join(varying)}" * bool(varying)
    return Chart(title, caption, panels, alike=True, notes=averaging.notes)


def joint_chart(fitted: Fitted, *, at: Mapping[str, Any] | None = None, draws: int = 200) -> Chart:
    names = response_names(fitted.program)
    if len(names) != 2:
        raise UsageError(f"a joint density is drawn for two responses, and the model has {len(names)}")
    first, second = (Subject.of(fitted, name, draws) for name in names)
    if with_levels := [each.name for each in (first, second) if each.scale]:
        raise UsageError(f"a joint density is drawn for two numbers, and `{with_levels[0]}` has levels")
    x, y = (
        with_crowds(grid[:: 1 + len(grid) // 60], each.recorded[0], each.law.discrete)
        for each in (first, second)
        for grid in [each.grid()]
    )
    given = dict(at or {})
    held = {name: value for name, value in typical_row(first, second).items() if name not in given}
    pairs = np.column_stack([each.ravel() for each in np.meshgrid(x, y)])
    density = np.asarray(joint_density(first.fitted, pairs, held | given, False)).reshape(-1, len(y), len(x))
    panel = Panel(
        first.label(names[0]), first.label(names[1]), [Field(x, y, density.mean(axis=0), "density", pale=True)]
    )
    if not held and not given:
        panel.marks.append(Dots(first.recorded[0], second.recorded[0], "data", None))
    caption = "Posterior mean density" + (f" at {held | given}." if held or given else ", under the data.")
    return Chart(f"Joint density of {panel.x_label} and {panel.y_label}", caption, [panel], panel_height=4.8)


def typical_row(*subjects: Subject) -> dict[str, Any]:
    """The median of each numeric covariate, and the commonest level of the others."""
    found = {}
    for subject in subjects:
        for column in (each for each in subject.covariates if each not in subject.fitted.program.responses):
            values = subject.values(column)
            distinct, places = np.unique(values, return_inverse=True)
            commonest = distinct[np.bincount(places, subject.design.copies).argmax()]
            row = np.argmax(values == (commonest if subject.has_levels(column) else subject.typical(column, 0.5)))
            [value] = axis_of(subject.design.columns.take(np.array([row])))[column.name]
            found[column.name] = np.asarray(value).item()
    return found
