"""A live bar for each chain, on standard error."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ddplang.run.chains import Progress

_PHASES = {"warmup": "warming up", "sample": "sampling"}


@contextmanager
def progress_display(
    wanted: bool | Progress | None, tasks: list[str], with_forecast: bool = False
) -> Iterator[Progress]:
    """By default it shows on a terminal and in a notebook."""
    if callable(wanted):
        yield wanted
        return
    if wanted is False or (wanted is None and not sys.stderr.isatty() and "ipykernel" not in sys.modules):
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[phase]}"),
        progress.TimeElapsedColumn(),
        *[progress.TimeRemainingColumn()] * with_forecast,
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False) as bars:
        ids = [bars.add_task(task, total=None, phase="compiling") for task in tasks]
        yield lambda task, phase, done, total: bars.update(
            ids[task], completed=done, total=total, phase=_PHASES.get(phase, phase)
        )
