"""Effects, ROC curves, incidences and the profiles of clusters, in a terminal and as JSON."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from ddplang.api.answers import ANSWERS
from ddplang.api.charts import qualified
from ddplang.api.fit import Fit
from ddplang.diagnostics import UsageError
from ddplang.shell.display import Display, json_text
from ddplang.shell.sketch import sketch
from ddplang.writing import FilePath

_COMPARED = "a column and two of its values, the reference first"


def options_of(question: str) -> list[str]:
    parameters = inspect.signature(ANSWERS[question]).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def show_answer(
    fit: Fit,
    question: str,
    values: Sequence[str],
    options: Mapping[str, Any],
    figure: FilePath | None,
    display: Display,
    as_json: bool = False,
    with_plot: bool = True,
) -> None:
    try:
        inspect.signature(ANSWERS[question]).bind(fit.fitted, *values)
    except TypeError:
        wanted = "only options, as name=value" if question not in ("effect", "auc", "roc") else _COMPARED
        raise UsageError(f"`{question}` takes {wanted}") from None
    answer = ANSWERS[question](fit.fitted, *values, **options)
    notes, with_plot = list(filter(None, answer.notes)), with_plot and not as_json
    drawn = qualified(fit, answer.chart()) if answer.chart and (figure or with_plot) else None
    if as_json:
        about = {"title": answer.title, "notes": notes, "converged": fit.converged, "adequate": fit.adequate}
        print(json_text(about | {"table": answer.table}))
    else:
        if drawn and with_plot:
            display.out.print(sketch(drawn.panels[-1], display.out), end="\n\n")
        display.line(answer.title, "bold")
        display.table(answer.table)
        for note in notes:
            display.line(note, "dim")
    if figure:
        from ddplang.plots.figures import figure_of, save_figure

        if drawn is None:
            raise UsageError(f"`{question}` has no figure; `roc` has")
        save_figure(figure_of(drawn), figure)
