"""HTML: the report, and how models and fits show in a notebook. The templates escape all that they are given."""

from __future__ import annotations

import base64
import shlex
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter

from ddplang.design.bind import data_findings
from ddplang.diagnostics import DdpError, caught_warnings
from ddplang.highlight import DdpLexer
from ddplang.ir.library import without_paths

if TYPE_CHECKING:
    from ddplang.api.answers import Answer
    from ddplang.api.compiled import CompiledModel
    from ddplang.api.results import Results
    from ddplang.plots.marks import Chart


def _highlighted(source: str) -> Markup:
    return Markup(highlight(source, DdpLexer(), HtmlFormatter(noclasses=True, nobackground=True, style="tango")))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("ddplang.api", "html"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters["highlighted"] = _highlighted
    templates.globals["without_paths"] = without_paths
    return templates


def model_card(model: CompiledModel) -> str:
    return _templates().get_template("model.html").render(model=model)


def fit_card(fit: Results) -> str:
    from ddplang.api.tables import checks_status, readable_tests

    card = _templates().get_template("fit.html")
    return card.render(fit=fit, tests=list(readable_tests(fit.tests())), checked=checks_status(fit.checks()))


def _figure(fit: Results, make: Callable[[], Chart], what: str) -> dict[str, Any]:
    """A plot that cannot be made is replaced by the reason, and the rest of the report stands."""
    from ddplang.api.charts import qualified
    from ddplang.plots.figures import figure_of, rendered

    try:
        chart = qualified(fit, make())
    except DdpError as error:
        return {"problem": f"The {what} plot could not be made: {error}"}
    figure = figure_of(chart)
    image = base64.b64encode(rendered(figure, "png", 125)).decode()
    return {"title": chart.title, "caption": chart.caption, "image": image, "width": int(96 * figure.get_figwidth())}


def _answered(fit: Results, question: Callable[[], Answer]) -> dict[str, Any]:
    try:
        answer = question()
    except DdpError as error:
        return {"problem": f"This could not be worked out: {error}."}
    figures = [_figure(fit, answer.chart, "matching")] if answer.chart else []
    return {"answer": answer, "figures": figures}


def _sensitivity(fit: Results) -> dict[str, Any]:
    try:
        with caught_warnings():  # the page already says if the fit has not converged
            found = fit.sensitivity()
    except DdpError as error:
        return {"status": f"The priors could not be scaled: {error}", "table": ([],)}
    return {"status": found.status, "table": found.readable()}


def _flags(settings: Mapping[str, Any]) -> list[str]:
    given = {name: value for name, value in settings.items() if value is not None and value is not False}
    return [
        word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", str(value)) if word != "True"
    ]


def _commands(fit: Results) -> list[str]:
    first, *later = fit.record.requests
    words = ["ddplang", "run", "model.ddp", "DATA", *_flags(asdict(first) | {"seed": fit.seed, "cores": None})]
    for flag, pairs in (("--set", fit.fitted.design.constants), ("--column", fit.fitted.headers)):
        words += [word for name, value in pairs.items() for word in (flag, f"{name}={value}")]
    limits = [{name: getattr(each, name) for name in ("draws", "max_draws", "budget")} for each in later]
    extensions = [["ddplang", "extend", "fit.nc", *_flags(each)] for each in limits]
    return list(map(shlex.join, [[*words, "-o", "fit.nc"], *extensions]))


def report_page(fit: Results) -> str:
    from ddplang.api import charts
    from ddplang.api.conventional import CONVENTION, conventional_doses
    from ddplang.api.reported import questions
    from ddplang.api.tables import checks_status, convergence_table, readable_checks, readable_tests
    from ddplang.plots.benchmark import solution_chart
    from ddplang.plots.ordering import by_test, tests_chart
    from ddplang.posterior.results import Table

    with caught_warnings() as said:
        tests = fit.tests()
        figures = {
            section: [_figure(fit, partial(charts.chart, fit, kind, options), kind) for kind, options in choices]
            for section, choices in charts.suited(fit).items()
        }
        asked = {} if fit.settings.prior_only else questions(fit.fitted)
        answers = {section: [_answered(fit, each) for each in own] for section, own in asked.items() if own}
        solutions, reasons = conventional_doses(fit)
        for section, makers in (
            ("tests", [partial(tests_chart, fit.fitted, Table(rows)) for rows in by_test(tests)]),
            ("benchmark", [partial(solution_chart, each) for each in solutions]),
        ):
            figures[section] = [_figure(fit, make, section) for make in makers]
    page = _templates().get_template("report.html")
    return page.render(
        fit=fit,
        model=fit.model,
        design=fit.fitted.design,
        tests=list(readable_tests(tests)),
        figures=figures,
        answers=answers,
        doses=[each.dose for each in solutions],
        dose_asides=[CONVENTION] * bool(solutions) + reasons,
        findings=list(data_findings(fit.fitted.design)),
        cautions=said(),
        checks=readable_checks(fit.checks()),
        checked=checks_status(fit.checks()),
        convergence=convergence_table(fit.convergence) if not fit.settings.prior_only else None,
        sensitivity=None if fit.settings.prior_only else _sensitivity(fit),
        commands=_commands(fit),
    )
