"""Results rounded and headed for reading. The terminal, the notebook and the report share them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from ddplang.fitting.convergence import Convergence
from ddplang.plots.ordering import by_test
from ddplang.posterior.checks.finding import percent
from ddplang.posterior.hypotheses import CONFLICT
from ddplang.posterior.results import Table, cell_text


def short(probability: float) -> str:
    return f"{probability:.4f}" if min(probability, 1 - probability) < 0.01 else f"{probability:.3f}"


def readable_test(row: dict[str, Any]) -> dict[str, Any]:
    shown = {
        **{key: row[key] for key in ("a", "b")},
        "d": short(row["mean"]),
        "95% band": f"{short(row['lower'])} to {short(row['upper'])}",
        "prior H0": row["prior_bound"] + short(row["prior_null"]),
        "P(H0)": row["p_bound"] + short(row["p_null"]),
        "mcse": short(row["mcse"]),
        "BF10": row["factor_bound"] + cell_text(float(f"{row['bayes_factor']:.3g}")),
    }
    return shown | (
        {"d": "", "95% band": "", "P(H0)": CONFLICT, "mcse": "", "BF10": CONFLICT} if row["conflict"] else {}
    )


def tests_title(row: dict[str, Any]) -> str:
    return "Tests of {process}. H0: the distance d, by {by}, is at most {within:g}".format(**row)


def readable_tests(tests: Table) -> Iterator[tuple[str, Table]]:
    """A title and a table for each `test` statement."""
    for rows in by_test(tests):
        yield tests_title(rows[0]), Table(map(readable_test, rows))


def readable_checks(checks: Table) -> Table:
    def readable(row: dict[str, Any]) -> dict[str, Any]:
        return {
            "passed": "yes" if row["passed"] else "NO",
            **{key: row[key] for key in ("check", "response")},
            "where": row["where"].replace("`", "") or "all rows" * bool(row["response"]),
            "rows": row["rows"],
            "share": row["measure"],
            **{key: percent(row[key]) if row["measure"] else "" for key in ("observed", "expected")},
            "p": "<0.0001" if row["p_value"] < 1e-4 else float(f"{row['p_value']:.2g}"),
        }

    return Table(map(readable, checks))


def checks_status(checks: Table) -> str:
    if failed := sum(not row["passed"] for row in checks):
        return f"The fit FAILED {failed} check{'s' * (failed > 1)} against its data."
    return "The fit passed every check against its data." if checks else "There are no data to check this fit against."


def convergence_table(convergence: Convergence) -> Table:
    return Table(
        {"monitored": name, **asdict(mixing), "enough": "yes" if mixing.shortfall <= 1 else "NO"}
        for name, mixing in convergence.mixing.items()
    )
