"""The standard figure of a benchmark dose."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ddplang.plots.cases import cases_of
from ddplang.plots.grids import grid_along, log_scale_for, refined
from ddplang.plots.marks import Chart, Dots, Guide, Line, LogScale, Panel, Series
from ddplang.plots.observed import observed
from ddplang.plots.subject import Subject
from ddplang.posterior.benchmark import Solution, posed, solve
from ddplang.posterior.benchmark_results import BenchmarkDose
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.results import band_levels, quantiles

_POINTS, _DRAWS = 60, 1000
_CROWDED, _MOST_REACH = 40, 1000


def _scale(dose: BenchmarkDose) -> LogScale | None:
    """In logs too where the BMDL would be lost against the edge, and down to it unless it is absurdly low."""
    tested = np.array(dose.question.tested)
    scale, bmdl = log_scale_for(tested), dose.bmdl or dose.bmd
    if tested[0] < 0 or not (scale or 0 < bmdl < tested[-1] / _CROWDED):
        return None
    least = scale.least if scale else tested[tested > 0][0]
    return LogScale.reaching(np.clip(bmdl, least / _MOST_REACH, least), has_zero=tested[0] == 0)


def _guides(solution: Solution, marks: list[Series]) -> list[Series]:
    dose, tested = solution.dose, solution.dose.question.tested
    target = float(np.nanmedian(solution.targets))
    target = 1 - target if dose.question.low and not dose.question.of_mean else target
    bottom = np.nanmin([target, *(np.nanmin(each) for mark in marks for each in (mark.y, *(mark.band or ())))])
    guides: list[Series] = [Guide(np.array([tested[0], tested[-1]]), np.full(2, target), "benchmark response", None)]
    for name, value, colour in (("BMD", dose.bmd, 1), ("BMDL", dose.bmdl, 2)):
        heights = np.array([bottom, target] if np.isfinite(value) else [])
        guides.append(Guide(np.full(len(heights), value), heights, f"{name} {dose.text(value)}", colour))
    return guides


def solution_chart(solution: Solution, level: float = 0.95, draws: int | None = None) -> Chart:
    dose, question, curve = solution.dose, solution.dose.question, solution.followed.curve
    subject, scale = Subject.of(curve.fitted, curve.name, draws, _DRAWS), _scale(dose)
    followed = solution.followed.thinned(len(subject.fitted.samples))
    flipped = question.low and not question.of_mean
    if curve.has_gaps:
        grid, values = curve.tested, followed.at(followed.curve.at(curve.tested))
    else:
        grid = grid_along(curve.tested, _POINTS, scale)
        grid, values = refined(grid, lambda doses: followed.at(followed.curve.along(doses)), scale, False)
    lower, median, upper = quantiles(1 - values if flipped else values, band_levels(level))
    marks: list[Series] = [Line(grid, median, "model", 0, (lower, upper))]
    marks += [Dots(grid, median)] * curve.has_gaps

    [case] = cases_of(subject, (), curve.others)
    beyond = None if followed.limits is None else (float(np.median(followed.limits)), question.low)
    for dots in observed(subject, curve.by_row, case.rows, level, beyond):
        assert dots.band
        other_side = replace(dots, y=1 - dots.y, band=(1 - dots.band[1], 1 - dots.band[0]))
        marks.append(other_side if flipped and not beyond else dots)

    y_label = question.mean if question.of_mean else f"risk of {question.adverse_event}"
    panel = Panel(question.dose, y_label, [*marks, *_guides(solution, marks)], x_log=scale)
    seen = f", with the observed values and their {100 * level:g}% intervals" * (len(marks) > 1 + curve.has_gaps)
    others = [subject.label(each.name) for each in subject.covariates if each not in {curve.column, *subject.trials}]
    caption = (
        f"Posterior median and pointwise {100 * level:g}% band{seen}. The BMDL is the one-sided 95% lower bound."
        + f" The curve allows for {', '.join(others)}, and the observed values do not." * bool(others and seen)
    )
    return Chart(f"Benchmark dose for {question}", caption, [panel], notes=dose.notes)


def benchmark_chart(
    fitted: Fitted,
    *,
    x: str | None = None,
    bmr: float | None = None,
    risk: str | None = None,
    cutoff: float | str | None = None,
    p0: float | None = None,
    adverse: str | None = None,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
    level: float = 0.95,
    draws: int | None = None,
) -> Chart:
    return solution_chart(solve(*posed(fitted, x, bmr, risk, cutoff, p0, adverse, at, response)), level, draws)
