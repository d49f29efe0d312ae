"""Live bars, on standard error or in a notebook's cell."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ddplang.fitting.chains import Progress

if TYPE_CHECKING:
    from rich.progress import Progress as Bars

_PHASES = {"warmup": "warming up", "sample": "sampling"}
_NOTEBOOK_REDRAW_SECONDS = 0.25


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
    bars = progress.Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False)
    ids = [bars.add_task(task, total=None, phase="compiling") for task in tasks]
    with _in_notebook(bars) if console.is_jupyter else _in_terminal(bars) as redraw:

        def report(task: int, phase: str, done: int, total: int) -> None:
            bars.update(ids[task], completed=done, total=total, phase=_PHASES.get(phase, phase))
            redraw()

        yield report


@contextmanager
def _in_terminal(bars: Bars) -> Iterator[Callable[[], None]]:
    with bars:  # which redraws them on a thread of its own
        yield lambda: None


@contextmanager
def _in_notebook(bars: Bars) -> Iterator[Callable[[], None]]:
    """Rich's own live display needs ipywidgets there, and without it shows a warning in place of each frame."""
    from IPython.display import display

    shown, due = display(bars.make_tasks_table(bars.tasks), display_id=True), 0.0

    def redraw(even_if_early: bool = False) -> None:
        nonlocal due
        if even_if_early or time.monotonic() >= due:
            due = time.monotonic() + _NOTEBOOK_REDRAW_SECONDS
            shown.update(bars.make_tasks_table(bars.tasks))

    try:
        yield redraw
    finally:
        redraw(even_if_early=True)
