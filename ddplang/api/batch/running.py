"""A whole batch: checks before the wait, the fits, and the files."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ddplang.api.batch.job import FAILED, NOT_RUN, Job, Outcome
from ddplang.api.batch.journal import Journal
from ddplang.api.batch.split import Piece, Split
from ddplang.api.batch.table import Batch
from ddplang.api.batch.workers import ExecutorLost, Workers
from ddplang.api.progress import progress_display
from ddplang.data.parts import NoSuchColumn
from ddplang.design.bind import bind
from ddplang.diagnostics import DdpWarning, FileError, NotSaved, UsageError
from ddplang.writing import FilePath, as_path, require_writable

# Called with how many of how many fits are done.
BatchProgress = Callable[[int, int], None]


def run_batch(
    job: Job, split: Split, executor: object, progress: bool | BatchProgress | None, output: FilePath | None
) -> Batch:
    total, path = len(split.labels), None if output is None else as_path(output)
    journal = Journal(path) if path and (path.is_file() or not path.exists()) else None
    seed, outcomes = journal.read(job, split) if journal else (job.settings.seed, {})
    job = job.changed(seed=secrets.randbits(32) if seed is None else int(seed))
    waiting = [number for number in range(total) if number not in outcomes]
    first = _first_that_binds(job, split, waiting)
    if journal and outcomes:
        message = f"resuming the batch in {journal.path}, which has {len(outcomes):,} of {total:,} fits"
        warnings.warn(message, DdpWarning, stacklevel=3)

    stopped = ""
    try:
        with Workers(executor, job.settings.cores, len(waiting)) as workers, _shown(progress, total) as report:
            if journal and not outcomes:
                journal.start(job, split)
            if first and len(waiting) > 1:
                # A token fit compiles the model once, and the other workers then find it in the cache.
                workers.attempt(partial(job.changed(chains=1, warmup=2, draws=8, thin=1, cores=1).outcome, first))
            report(len(outcomes))
            each = job.changed(cores=workers.cores_for_a_fit)
            for number, outcome in workers.outcomes(waiting, lambda k: partial(each.outcome, split.piece(k))):
                outcomes[number] = outcome
                if journal and outcome.status != FAILED:  # its cause may have passed by the next try
                    journal.add(number, outcome)
                report(len(outcomes))
    except (KeyboardInterrupt, ExecutorLost) as stop:
        if not outcomes:
            if journal:
                journal.remove()
            raise
        stopped = f"the executor stopped: {stop}" if isinstance(stop, ExecutorLost) else "interrupted"

    batch = Batch(job, split, [outcomes.get(number) or Outcome(NOT_RUN, stopped) for number in range(total)])
    if len(outcomes) < total:
        way_on = f"{path} is not written yet; repeat this to go on" if journal else "only one with an output resumes"
        message = f"the batch is unfinished, with {len(outcomes):,} of {total:,} fits ({stopped}); {way_on}"
        warnings.warn(message, DdpWarning, stacklevel=3)
    elif path:
        _save(batch, path, journal)
    batch.warn()
    return batch


def check_output(output: FilePath, data: object) -> None:
    path = as_path(output)
    if path.suffix.lower() not in (".csv", ".txt", ""):
        raise UsageError(f"many fits give a table and not a stored fit, so name a .csv file in place of {path}")
    source = as_path(data) if isinstance(data, str | os.PathLike) else None
    if source and source.exists() and path.exists() and path.samefile(source):
        raise UsageError(f"writing {path} would overwrite the data; choose another name")
    require_writable(path)


def _first_that_binds(job: Job, split: Split, numbers: Sequence[int]) -> Piece | None:
    """A mistake that every fit would fail on is raised now."""
    for piece in map(split.piece, numbers):
        with warnings.catch_warnings(action="ignore"):  # its fit will give them
            try:
                bind(job.model.program, piece.data, job.constants, piece.columns, not job.settings.prior_only)
            except NoSuchColumn as missing:
                raise split.lacks(str(missing)) from None
            except UsageError:
                raise
            except Exception:
                continue
        return piece
    return None


@contextmanager
def _shown(progress: bool | BatchProgress | None, total: int) -> Iterator[Callable[[int], None]]:
    if callable(progress):
        yield lambda done: progress(done, total)
        return
    with progress_display(progress, ["fits"], with_forecast=True) as report:
        yield lambda done: report(0, "sample", done, total)


def _save(batch: Batch, path: Path, journal: Journal | None) -> None:
    try:
        batch.to_csv(path)
    except FileError as error:
        warnings.warn(f"the table was NOT saved: {error}", NotSaved, stacklevel=4)
        return
    if journal:
        journal.remove()
