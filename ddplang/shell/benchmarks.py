"""Benchmark doses in a terminal, and as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ddplang.api.charts import qualified
from ddplang.api.conventional import CONVENTION, conventional_doses
from ddplang.api.fit import Fit
from ddplang.plots.benchmark import solution_chart
from ddplang.posterior.benchmark import posed, solve
from ddplang.posterior.benchmark_results import BenchmarkDose
from ddplang.shell.display import Display, json_text
from ddplang.shell.sketch import show_footnotes, sketch
from ddplang.writing import FilePath


def dose_fields(dose: BenchmarkDose) -> dict[str, Any]:
    """JSON has no infinity, so a figure beyond the highest dose is null."""
    question = dose.question
    return {
        **{name: getattr(question, name) for name in ("dose", "response", "bmr", "risk", "cutoff", "p0")},
        "adverse": "low" if question.low else "high",
        "definition": str(question),
        **{name: getattr(dose, name) for name in ("bmd", "bmdl", "bmdu", "share_infinite")},
        "tested": {"lowest": question.tested[0], "next": question.tested[1], "highest": question.tested[-1]},
        "notes": dose.notes,
    }


def conventional_fields(fit: Fit) -> list[dict[str, Any]]:
    return [dose_fields(each.dose) for each in conventional_doses(fit)[0]]


def _show_figures(dose: BenchmarkDose, display: Display) -> None:
    display.line(f"Benchmark dose ({dose.question.dose}) for {dose.question}:")
    display.line(dose.figures, "bold")


def show_conventional(fit: Fit, display: Display) -> None:
    solutions, reasons = conventional_doses(fit)
    for solution in solutions:
        _show_figures(solution.dose, display)
        for note in solution.dose.notes:
            display.line(note, "yellow")
    for line in [CONVENTION] * bool(solutions) + reasons:
        display.line(line, "dim")
    if solutions or reasons:
        display.line()


def show_benchmark(
    fit: Fit,
    choices: Mapping[str, Any],
    figure: FilePath | None,
    display: Display,
    as_json: bool = False,
    with_plot: bool = True,
) -> None:
    solution = solve(*posed(fit.fitted, **choices))
    drawn = qualified(fit, solution_chart(solution))
    if as_json:
        print(json_text(dose_fields(solution.dose) | {"converged": fit.converged, "adequate": fit.adequate}))
    else:
        if with_plot:
            display.out.print(sketch(drawn.panels[0], display.out), end="\n\n")
        _show_figures(solution.dose, display)
        show_footnotes(drawn, display)
    if figure:
        from ddplang.plots.figures import figure_of, save_figure

        save_figure(figure_of(drawn), figure)
