"""Results with their title, table and chart. The commands, the REPL and the report all show these."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ddplang.plots import centres, estimands, forest, profiles
from ddplang.plots.cases import cases_of
from ddplang.plots.marks import Chart
from ddplang.plots.subject import Subject
from ddplang.posterior import partitions
from ddplang.posterior.centres import CentreMasses
from ddplang.posterior.coefficients import Forest
from ddplang.posterior.estimands import effects
from ddplang.posterior.estimands.comparison import Comparison
from ddplang.posterior.estimands.incidence import Competing
from ddplang.posterior.estimands.roc import Discrimination
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.profiles import Profiles
from ddplang.posterior.results import Draws, Table, beside, cell_text

At = Mapping[str, Any] | None


@dataclass(frozen=True)
class Answer:
    """Its `chart` is made only when it is wanted."""

    title: str
    table: Table
    chart: Callable[[], Chart] | None
    notes: Sequence[str] = ()


def _figures(found: Mapping[str, Draws | None], level: float) -> Table:
    return Table(
        beside({"figure": name}, row)
        for name, draws in found.items()
        if draws is not None
        for row in draws.summary(level)
    )


def effect(
    fitted: Fitted,
    column: str,
    a: Any,
    b: Any,
    *,
    of: str | None = None,
    y: object = None,
    q: object = None,
    upper: object = None,
    scale: str = "difference",
    at: At = None,
    among: object = None,
    after: object = None,
    response: str | None = None,
    level: float = 0.95,
) -> Answer:
    """What is left out is as the response suggests: its usual functional, at the quartiles of its data."""
    comparison = Comparison.asked(fitted, column, a, b, response, at, among)
    subject = Subject.of(fitted, comparison.response, 2)
    of = of or ("mean" if upper is not None else "quantile" if q is not None else estimands.usual_functional(subject))
    if y is None and of in effects.FUNCTIONALS and effects.FUNCTIONALS[of][0] == "y":
        y = subject.landmarks()
    contrast = effects.Contrast.asked(of, scale, subject.shown_after(after), y=y, q=q, upper=upper)
    found = effects.effect(comparison, contrast)
    sides = {f"at {comparison.label(a)}": found.under_a, f"at {comparison.label(b)}": found.under_b}
    chart = partial(estimands.found_effect_chart, comparison, contrast, found, level)
    table = _figures(sides | {effects.SCALES[scale].lower(): found}, level)
    return Answer(contrast.title(comparison), table, chart, [comparison.population])


def _direction(area: Draws) -> str:
    return "The cases tend to be the lower; swap the two values to call low responses cases." * int(area.mean() < 0.5)


def auc(
    fitted: Fitted,
    column: str,
    a: Any,
    b: Any,
    *,
    at: At = None,
    among: object = None,
    response: str | None = None,
    level: float = 0.95,
) -> Answer:
    source = Discrimination.asked(fitted, column, a, b, response, at, among)
    area = source.area()
    notes = [source.comparison.population, _direction(area)]
    return Answer(source.title, _figures({"area": area}, level), None, notes)


def roc(
    fitted: Fitted,
    column: str,
    a: Any,
    b: Any,
    *,
    fpr: float = 0.2,
    at: At = None,
    among: object = None,
    response: str | None = None,
    level: float = 0.95,
) -> Answer:
    source = Discrimination.asked(fitted, column, a, b, response, at, among)
    area, best = source.area(), source.youden()
    figures = {
        "area": area,
        f"area up to {fpr:g} false positives": source.area(fpr),
        f"sensitivity at {fpr:g} false positives": source.curve(fpr),
        "Youden's index": best.index,
        **{f"its {name}": getattr(best, name) for name in ("sensitivity", "specificity", "threshold")},
    }
    options: dict[str, Any] = {"at": at, "among": among, "response": response, "level": level}
    chart = partial(estimands.roc_chart, fitted, column=column, a=a, b=b, **options)
    return Answer(source.title, _figures(figures, level), chart, [source.comparison.population, _direction(area)])


def incidence(
    fitted: Fitted,
    *,
    y: object = None,
    response: str | None = None,
    among: Sequence[str] | None = None,
    at: At = None,
    after: object = None,
    level: float = 0.95,
) -> Answer:
    """For each group, averaged over the other columns. By default it is at the quartiles of the times."""
    risks = Competing.asked(fitted, response, among)
    subject = Subject.of(fitted, response or risks.names[0], 2)
    cases, start = cases_of(subject, None, at), subject.shown_after(after)
    points = risks.points({name: [case.values[name] for case in cases] for name in cases[0].values}, True)
    table = risks.incidence(points, subject.landmarks() if y is None else y, start).summary(level)
    options: dict[str, Any] = {"at": at, "among": among, "after": after, "response": response, "level": level}
    title = "Cumulative incidence" + f" of {response}" * bool(response)
    title += "" if start is None else f", given no event by {cell_text(start)}"
    notes = ["The other columns are averaged over the fitted rows."] * (len(points.weights) > 1)
    return Answer(title, table, partial(estimands.incidence_chart, fitted, **options), notes)


def cluster_profiles(fitted: Fitted, *, mixture: str | None = None, loss: str = "vi", level: float = 0.95) -> Answer:
    found = Profiles.of(partitions.Partition.of(fitted, mixture, loss))
    return Answer(
        found.title, found.table(level), partial(profiles.found_profiles_chart, found, level), [found.certainty]
    )


def centre_masses(
    fitted: Fitted, *, by: str | None = None, mixture: str | None = None, loss: str = "vi", level: float = 0.95
) -> Answer:
    found = CentreMasses.asked(fitted, by, mixture, loss)
    return Answer(found.title, found.table(level), partial(centres.found_centres_chart, found, level), [found.note])


def coefficients(
    fitted: Fitted, *, name: str | None = None, per: str = "unit", scale: str = "difference", level: float = 0.95
) -> Answer:
    found = Forest.asked(fitted, name, per, scale)
    title = f"{found.title}, for one {per} of each regressor" + ", as ratios" * (scale == "ratio")
    return Answer(title, found.table(level), partial(forest.found_forest_chart, found, level), found.notes)


ANSWERS: dict[str, Callable[..., Answer]] = {
    "effect": effect,
    "auc": auc,
    "roc": roc,
    "incidence": incidence,
    "profiles": cluster_profiles,
    "centres": centre_masses,
    "forest": coefficients,
}
