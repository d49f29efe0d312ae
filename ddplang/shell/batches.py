"""`ddplang run` with `--by` or `--responses`."""

from __future__ import annotations

import logging
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

import ddplang
from ddplang.api.batch.job import CONVERGED, FAILED, Job
from ddplang.api.batch.split import Split
from ddplang.api.batch.table import Batch, Row, is_inadequate
from ddplang.api.batch.workers import ExecutorLost
from ddplang.api.fit import Fit
from ddplang.api.model import Model
from ddplang.api.tables import readable_test, short, tests_title
from ddplang.data.parts import NoSuchColumn
from ddplang.diagnostics import UsageError
from ddplang.fitting.run import Settings
from ddplang.posterior.results import Table
from ddplang.shell.display import Display, json_text

_MOST_WHEN_SAVED = 40
_MOST_QUANTITIES = 4


def fit_only(model: Model, options: Namespace, settings: dict[str, Any]) -> Fit:
    if options.seed is None:
        raise UsageError("`--only` repeats a fit of a batch, so give that batch's `--seed`")
    job = Job.of(model, Settings(**settings), dict(options.set), level=0.95)
    split = Split.of(model.program, options.data, options.by, options.responses, dict(options.column))
    try:
        return job.fit(split.piece(split.number_of(options.only)), output=options.output)
    except NoSuchColumn as missing:
        raise split.lacks(str(missing)) from None


def fit_each(model: Model, options: Namespace, settings: dict[str, Any]) -> Batch:
    if options.report or options.figure:
        raise UsageError("a report or a figure shows one fit; choose it with `--only LABEL`")
    given: dict[str, Any] = settings | {"constants": dict(options.set), "columns": dict(options.column)}
    with _dask_client(options.scheduler) if options.scheduler else nullcontext() as client:
        return model.sample_each(options.data, options.by, options.responses, client, **given, output=options.output)


def _dask_client(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise UsageError("`--scheduler` needs Dask; install it with `pip install 'ddplang[dask]'`") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs a traceback for what the batch reports
    try:
        resolve_address(address)  # a client with a malformed address cannot even be closed
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ExecutorLost(f"cannot reach a Dask scheduler at {address}: {error}") from None


def print_json(batch: Batch, model: Model) -> None:
    about = {"version": ddplang.__version__, "model": model.program.source.file_name, "seed": batch.seed}
    print(json_text(about | {"counts": batch.counts, "table": batch}))


def show_batch(batch: Batch, display: Display, is_saved: bool) -> None:
    """All of it, unless a file has the rest."""
    rows, title = list(batch), ""
    if is_saved and len(rows) > _MOST_WHEN_SAVED:
        title = f"The first {_MOST_WHEN_SAVED} of {len(rows):,} rows"
        if ranked := [row for row in rows if row.get("q_value", 2) <= 1]:
            rows, title = sorted(ranked, key=lambda row: row["q_value"]), f"{title}, by q-value"
        rows = rows[:_MOST_WHEN_SAVED]
    statements = set(map(tests_title, batch.tested()))
    if len(statements) == 1:
        display.line(min(statements), "italic")
    shown = [_readable(batch, row, len(statements) > 1) for row in rows]
    names = max(shown, key=len)
    display.table(Table(dict.fromkeys(names, "") | row for row in shown), title)
    for label, reason in {batch.label_of(row): row["reason"] for row in rows if row["status"] == FAILED}.items():
        display.line(f"{label} failed: {reason}", "red")
    display.line(batch.status, "green" if batch.counts[CONVERGED] == sum(batch.counts.values()) else "bold red")
    display.line(f"Seed {batch.seed}." + " `-o FILE.csv` and `--json` give every column." * (not is_saved), "dim")


def _readable(batch: Batch, row: Row, names_statement: bool) -> Row:
    shown = {name: row[name] for name in (*batch.label_columns, "status")}
    shown["adequate"] = "NO" if is_inadequate(row) else "yes" * row["adequate"]
    if "q_value" not in row:
        means = [f"{name}.mean" for name in batch.quantities[:_MOST_QUANTITIES]]
        return shown | {name: row[name] for name in (*means, "r_hat", "ess_bulk")}
    if not row["process"]:
        return shown
    statement = {name: row[name] for name in ("process", "by", "within") if names_statement}
    return shown | statement | readable_test(row) | {"q": short(row["q_value"]) if row["status"] == CONVERGED else ""}
