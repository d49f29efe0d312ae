"""What `ddplang run` shows of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import ddplang
from ddplang.api.charts import headline_chart
from ddplang.api.fit import Fit
from ddplang.api.tables import checks_status, readable_checks, readable_tests
from ddplang.diagnostics import DdpError
from ddplang.plots.marks import Chart, Edge, Network
from ddplang.plots.ordering import by_test, edges_of
from ddplang.posterior.results import Table
from ddplang.shell.benchmarks import conventional_fields, show_conventional
from ddplang.shell.display import Display
from ddplang.shell.sketch import show_footnotes, sketch

_ASCII = str.maketrans("─▶◀└├│", "-><`||")


def fit_fields(fit: Fit) -> dict[str, Any]:
    """What `--json` prints."""
    attributes = ("converged", "stopped_by", "status", "chains", "draws", "warmup", "thin", "seed", "timings")
    return {
        "version": ddplang.__version__,
        "model": fit.model.program.source.file_name,
        "adequate": fit.adequate,
        "cautions": fit.cautions,
        **{name: getattr(fit, name) for name in attributes},
        "data_sha256": fit.data_hash,
        "summary": fit.summary(),
        "tests": fit.tests(),
        "checks": fit.checks(),
        "benchmarks": conventional_fields(fit),
    }


def check_fields(fit: Fit) -> dict[str, Any]:
    return {"adequate": fit.adequate, "cautions": fit.cautions, "checks": fit.checks()}


def show_failures(fit: Fit, display: Display) -> None:
    for position, line in enumerate(fit.failures):
        display.line(f"- {line}" if position else line, "red" if position else "bold red")
    if not fit.adequate:
        display.line()


def show_checks(fit: Fit, display: Display) -> None:
    show_failures(fit, display)
    display.table(readable_checks(fit.checks()))
    display.line(checks_status(fit.checks()), "green" if fit.adequate else "bold red")


def show_fit(fit: Fit, display: Display, with_plot: bool = True) -> None:
    show_failures(fit, display)
    if with_plot:
        try:
            show_chart(headline_chart(fit), display)
        except DdpError as error:
            display.problem("note", f"there is no plot: {error}")
    display.table(fit.summary(brief=True))
    for line in fit.unprinted:
        display.line(line)
    show_tests(fit.tests(), display)
    show_conventional(fit, display)
    show_status(fit, display)


def show_status(fit: Fit, display: Display) -> None:
    display.line(fit.status, "bold red" if not fit.converged else "green" if fit.adequate else "")
    if not fit.settings.prior_only:  # a failure may have scrolled out of sight
        display.line(checks_status(fit.checks()), "green" if fit.adequate else "bold red")
    times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in fit.timings.items())
    display.line(
        f"Seed {fit.seed}; {fit.warmup:,} sweeps of warm-up, then one draw kept in {fit.thin}; {times}.", "dim"
    )


def show_tests(tests: Table, display: Display) -> None:
    for (title, shown), rows in zip(readable_tests(tests), by_test(tests), strict=True):
        display.table(shown, title)
        _show_edges(edges_of(rows), display)


def _show_edges(edges: list[Edge], display: Display) -> None:
    display.line("Each edge, with the probability that its ends differ:", "italic")
    for line in graph_lines(edges):
        display.line(line.translate(_ASCII) if display.out.options.ascii_only else line)
    display.line()


def show_chart(chart: Chart, display: Display) -> None:
    display.line(chart.title, "bold")
    for panel in chart.panels:
        if graphs := [mark for mark in panel.marks if isinstance(mark, Network)]:
            _show_edges(graphs[0].edges, display)
        else:
            display.out.print(sketch(panel, display.out))
            display.line()
    show_footnotes(chart, display)


def graph_lines(edges: list[Edge]) -> Iterator[str]:
    """A tree of arrows from each smaller cell to the larger; a cell that was already drawn is only named."""
    pending = list(edges)

    def branches(cell: str, indent: str) -> Iterator[str]:
        own = [edge for edge in pending if cell in edge[:2]]
        pending[:] = [edge for edge in pending if edge not in own]
        for position, (low, high, _, chance) in enumerate(own, 1):
            last, (other, arrow) = position == len(own), (high, "──{}─▶") if low == cell else (low, "◀─{}──")
            yield f"{indent}{'└' if last else '├'}{arrow.format(chance)} {other}"
            yield from branches(other, indent + ("  " if last else "│ "))

    while pending:
        yield pending[0][0]
        yield from branches(pending[0][0], "")
