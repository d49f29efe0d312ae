"""Every kind of plot by name, and which of them suit a fit."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ddplang.api.results import Results
from ddplang.diagnostics import UsageError, suggestion
from ddplang.ir.likelihood import marginal
from ddplang.ir.unrolling import some_responses
from ddplang.plots import (
    allocations,
    along,
    benchmark,
    centres,
    checks,
    components,
    distributions,
    estimands,
    forest,
    maps,
    ordering,
    profiles,
)
from ddplang.plots.cases import MAX_CASES, By
from ddplang.plots.marks import Chart
from ddplang.plots.subject import Subject
from ddplang.posterior.functionals import response_names

_TRACES, _SUBJECTS, _HEADLINE_DRAWS = 6, 4, 200

Choice = tuple[str, dict[str, Any]]


def _tests(fit: Results, *, name: str | None = None, within: float | None = None, by: str | None = None) -> Chart:
    return ordering.tests_chart(fit.fitted, fit.tests(name=name, within=within, by=by))


def _trace(fit: Results, *, names: str | Sequence[str] | None = None) -> Chart:
    """By default, of the monitored quantities that mixed worst."""
    mixing = fit.convergence.mixing
    worst = sorted(mixing, key=lambda name: -mixing[name].shortfall)[:_TRACES]
    chosen = names or [name for name in mixing if name in worst]
    return checks.trace_chart(
        fit.fitted.scalars() | fit.monitored, chosen if isinstance(chosen, list | tuple) else [str(chosen)]
    )


def _predictive(source: str, fit: Results, *, by: By = (), response: str | None = None, draws: int = 40) -> Chart:
    fitted = fit.fitted
    if fit.settings.prior_only:
        source = "prior"
    elif source == "prior":
        fitted = fitted.prior(len(Subject.of(fitted, response, draws).fitted.samples))
    return checks.predictive_chart(source, fitted, by=by, response=response, draws=draws)


_OF_DRAWS: dict[str, Callable[..., Chart]] = {
    **{kind: partial(distributions.distribution_chart, kind) for kind in ("density", "cdf", "survival", "hazard")},
    "joint": distributions.joint_chart,
    "curve": along.curve_chart,
    "risk": along.risk_chart,
    "benchmark": benchmark.benchmark_chart,
    "map": maps.map_chart,
    "allocations": allocations.allocations_chart,
    "effect": estimands.effect_chart,
    "roc": estimands.roc_chart,
    "incidence": estimands.incidence_chart,
    "forest": forest.forest_chart,
    "profiles": profiles.profiles_chart,
    "centres": centres.centres_chart,
    "classes": components.classes_chart,
    "clusters": components.clusters_chart,
    "similarity": components.similarity_chart,
}
_OF_FIT: dict[str, Callable[..., Chart]] = {
    "tests": _tests,
    "trace": _trace,
    "predictive": partial(_predictive, "posterior"),
    "prior": partial(_predictive, "prior"),
}
KINDS = _OF_DRAWS | _OF_FIT


def options_of(kind: str) -> list[str]:
    return list(inspect.signature(KINDS[kind]).parameters)[1:]


def chart(fit: Results, kind: str | None, options: dict[str, Any]) -> Chart:
    if kind is None:
        kind, usual = headline(fit)
        options = usual | options
    if not isinstance(kind, str) or kind not in KINDS:
        raise UsageError(
            f"there is no plot `{kind}`; {suggestion(str(kind), KINDS) or 'choose from ' + ', '.join(KINDS)}"
        )
    for name in options.keys() - set(options_of(kind)):
        raise UsageError(f"the plot `{kind}` has no option `{name}`; it takes {', '.join(options_of(kind))}")
    return qualified(fit, KINDS[kind](fit if kind in _OF_FIT else fit.fitted, **options))


def qualified(fit: Results, drawn: Chart) -> Chart:
    """With what has to be known of the fit that it shows."""
    if not fit.converged:
        drawn.warning = "The fit has NOT converged, so do not rely on this figure; run it for longer."
    elif not fit.adequate:
        drawn.warning = "The model FAILED a check against its data, so do not rely on what it says here."
    if fit.settings.prior_only:
        drawn.caption = drawn.caption.replace("Posterior", "Prior").replace("posterior", "prior")
    return drawn


def _subjects(fit: Results) -> list[Subject]:
    responses = some_responses(fit.fitted.program, _SUBJECTS)
    return [Subject.of(fit.fitted, name, 2) for kernel, name in responses if marginal(kernel, name)]


def _views(subject: Subject) -> Iterator[Choice]:
    """The most telling one first."""
    if scale := subject.scale:
        for column in [*subject.numeric, *subject.groups][:3]:
            yield "risk" if scale.ranked else "curve", {"x": column.name}
        yield "density", {}
        return
    if subject.kernel.how == "right":
        yield from (("survival", {}), ("hazard", {}))
    for column in subject.numeric[:3]:
        yield "curve", {"x": column.name}
    if subject.is_proportion and subject.groups and not subject.numeric:
        yield "risk", {}
    for column in reversed(subject.centres):
        if len(subject.design.distinct((column.leaf,)).cells) <= MAX_CASES:
            yield "density", {"by": column.name}
    yield "density", {}
    if subject.numeric and not subject.is_proportion:
        yield "density", {"by": subject.numeric[0].name}
        if np.isfinite(subject.recorded[0]).any() and subject.kernel.how != "right" and not subject.is_summary:
            yield "risk", {}
    if subject.groups and subject.kernel.how != "right":
        yield "cdf", {}
    if subject.coordinates:
        yield "map", {}
        units = [mixture.per.name for mixture in subject.fitted.program.mixtures if mixture.per]
        if units:
            yield "map", {"at": {units[0]: subject.design.columns.text(units[0], 0)}}


def headline(fit: Results) -> Choice:
    subject = Subject.of(fit.fitted, None, 2)
    kind, options = next(_views(subject))
    return kind, options | {"response": subject.name}


def headline_chart(fit: Results) -> Chart:
    """One panel from few draws, so that it adds little to a run."""
    kind, options = headline(fit)
    options["draws"] = _HEADLINE_DRAWS // (4 if Subject.of(fit.fitted, None, None).is_costly else 1)
    drawn = chart(fit, kind, options | ({"overlay": True} if kind == "density" else {}))
    return replace(drawn, panels=drawn.panels[:1])


def suited(fit: Results) -> dict[str, list[Choice]]:
    """What a report shows, by section."""
    program, subjects, has_data = fit.fitted.program, _subjects(fit)[:_SUBJECTS], not fit.settings.prior_only
    individuals = [each for each in subjects if each.law.individual()] or subjects
    results = [(kind, options | {"response": each.name}) for each in individuals for kind, options in _views(each)]
    if len(response_names(program)) == len(individuals) == 2 and not any(
        each.is_summary or each.scale for each in subjects
    ):
        results.insert(0, ("joint", {}))
    results += [("classes", {"mixture": each.name}) for each in program.mixtures if each.head and has_data]
    for mixture in (each for each in program.mixtures if each.allocations and has_data):
        assert mixture.per
        first = {mixture.per.name: fit.fitted.problem.visits[mixture.index].labels[0]}
        results += [("allocations", {"mixture": mixture.name, "at": at}) for at in (None, first)]
    results += [("clusters", {})] * bool(program.mixtures)
    kinds = ("predictive", "prior") if has_data else ("prior",)
    return {
        "results": results,
        "checks": [(kind, {"response": each.name}) for each in subjects for kind in kinds],
        "convergence": [("trace", {})] if has_data else [],
    }
