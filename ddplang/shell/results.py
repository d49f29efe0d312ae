"""What `ddplang run` shows of a fit."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import ddplang
from ddplang.api.fit import Fit
from ddplang.posterior.hypotheses import GLOBAL
from ddplang.posterior.results import Table, cell_text
from ddplang.shell.display import Display, for_json


def as_json(fit: Fit) -> dict[str, Any]:
    return for_json(
        {
            "version": ddplang.__version__,
            "model": fit.model.program.source.name,
            **{
                name: getattr(fit, name)
                for name in (
                    "converged",
                    "stopped_by",
                    "status",
                    "chains",
                    "draws",
                    "warmup",
                    "thin",
                    "seed",
                    "timings",
                )
            },
            "summary": fit.summary(),
            "tests": fit.tests(),
        }
    )


def show_fit(fit: Fit, display: Display) -> None:
    display.table(fit.summary())
    show_tests(fit.tests(), display)
    display.line(fit.status, "green" if fit.converged else "bold red")
    times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in fit.timings.items())
    display.line(
        f"Seed {fit.seed}; {fit.warmup:,} sweeps of warm-up, then one draw kept in {fit.thin}; {times}.", "dim"
    )


def show_tests(tests: Table, display: Display) -> None:
    for (name, by, within), group in groupby(tests, key=lambda row: (row["process"], row["by"], row["within"])):
        rows = list(group)
        shown = Table(
            {
                **{key: row[key] for key in ("a", "b")},
                "d": _short(row["mean"]),
                "95% band": f"{_short(row['lower'])} to {_short(row['upper'])}",
                "prior H0": row["prior_bound"] + _short(row["prior_null"]),
                "P(H0)": row["p_bound"] + _short(row["p_null"]),
                "mcse": _short(row["mcse"]),
                "BF10": row["factor_bound"] + cell_text(float(f"{row['bayes_factor']:.3g}")),
            }
            for row in rows
        )
        display.table(shown, f"Tests of {name}. H0: the distance d, by {by}, is at most {within:g}")
        display.line("Each edge, with the probability that its ends differ:", "italic")
        for line in graph_lines([row for row in rows if (row["a"], row["b"]) != (GLOBAL, GLOBAL)]):
            display.line(line)
        display.line()


def _short(probability: float) -> str:
    return f"{probability:.4f}" if min(probability, 1 - probability) < 0.01 else f"{probability:.3f}"


def graph_lines(edges: list[dict[str, Any]]) -> Iterator[str]:
    """A tree of arrows from each smaller cell to the larger; a cell that was already drawn is only named."""
    pending = list(edges)

    def branches(cell: str, indent: str) -> Iterator[str]:
        own = [edge for edge in pending if cell in (edge["a"], edge["b"])]
        pending[:] = [edge for edge in pending if edge not in own]
        for edge in own:
            rising, last = edge["a"] == cell, edge is own[-1]
            other = edge["b"] if rising else edge["a"]
            chance = f"{1 - edge['p_null']:.2f}"
            yield f"{indent}{'└' if last else '├'}{f'──{chance}─▶' if rising else f'◀─{chance}──'} {other}"
            yield from branches(other, indent + ("  " if last else "│ "))

    while pending:
        yield pending[0]["a"]
        yield from branches(pending[0]["a"], "")
