"""Starts, continues and checkpoints runs."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ddplang.api.compiled import CompiledModel
from ddplang.api.progress import progress_display
from ddplang.data.options import Data
from ddplang.design.bind import bind, data_findings
from ddplang.design.design import Design
from ddplang.diagnostics import DdpError, DdpWarning, FileError, NotSaved
from ddplang.fitting.chains import Progress
from ddplang.fitting.prior_scale import distant_priors
from ddplang.fitting.run import Position, Run, Settings, run
from ddplang.ir.library import without_paths
from ddplang.posterior import hypotheses, monitors
from ddplang.posterior.coefficients import mixed_coefficients
from ddplang.posterior.compiled.reading import evaluate_draws
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.results import entries_of
from ddplang.sampler.copies import as_sampled
from ddplang.sampler.limits import core_count
from ddplang.sampler.problem import Problem
from ddplang.sampler.samples import Samples
from ddplang.storage.record import Record, current_versions, data_hash
from ddplang.writing import FilePath, as_path, require_writable

CHECKPOINT_SECONDS = 15.0
_MOST_TIME_SAVING = 0.05


def monitored(fitted: Fitted, distances: hypotheses.Distances | None = None) -> dict[str, np.ndarray]:
    """Only quantities that do not depend on the labels of components."""
    found = fitted.scalars(declared_only=True) | {"log likelihood": fitted.log_likelihood}
    distances = distances or hypotheses.Distances(fitted)
    for tested in hypotheses.hypotheses(fitted.design):
        for (a, b), draws in zip(tested.labels, distances.posterior(tested).T, strict=True):
            found[f"distance({tested.compared.name}, {a}, {b}) by {tested.by}"] = fitted.by_chain(draws.copy())
    return found | entries_of(mixed_coefficients(fitted)) | monitors.functionals(fitted)


def sampled(
    model: CompiledModel,
    data: Data,
    settings: Settings,
    constants: Mapping[str, float] | None,
    headers: Mapping[str, str] | None,
    progress: bool | Progress | None,
    output: FilePath | None,
) -> Record:
    design = bind(model.program, data, constants, headers, needs_responses=not settings.prior_only)
    for finding in [*(each for each in model.diagnostics if each.severity == "warning"), *data_findings(design)]:
        warnings.warn(f"{finding.message}: {finding.note}", DdpWarning, stacklevel=3)
    hypotheses.hypotheses(design)  # a test that cannot be made should fail before the wait
    design = as_sampled(model.sampler_plan, design)
    earlier = None if output is None else _unfinished(output, model, design, settings)
    return _recorded_run(model.problem(design), settings, (settings,), dict(headers or {}), earlier, progress, output)


def continued(record: Record, asked: Settings, progress: bool | Progress | None, output: FilePath | None) -> Record:
    """With no number of draws, an unfinished run goes on to the end that it was given."""
    fitted, earlier, requests, total = record.fitted, record.run, record.requests, record.settings.draws
    max_draws = asked.max_draws or record.settings.max_draws
    if asked.draws or not record.is_unfinished:
        total, max_draws = asked.draws and asked.draws + len(fitted.samples) // fitted.chains, asked.max_draws
        earlier, requests = replace(earlier, position=Position(earlier.position.warmed)), (*requests, asked)
    settings = replace(record.settings, draws=total, cores=asked.cores, max_draws=max_draws, budget=asked.budget)
    return _recorded_run(fitted.problem, settings, requests, fitted.headers, earlier, progress, output)


def _recorded_run(
    problem: Problem,
    settings: Settings,
    requests: tuple[Settings, ...],
    headers: dict[str, str],
    earlier: Run | None,
    progress: bool | Progress | None,
    output: FilePath | None,
) -> Record:
    def fitted(samples: Samples) -> Fitted:
        return Fitted(problem, samples, settings.chains, settings.cores or core_count(), headers)

    def record(made: Run) -> Record:
        return Record(fitted(made.samples), made, settings, requests, dict(current_versions()))

    assert evaluate_draws.address  # results need it, and it is compiled sooner among the moves than after them
    saver = None if output is None else _Saver(output, record)
    with progress_display(progress, [f"chain {number + 1}" for number in range(settings.chains)]) as report:
        made = run(problem, settings, lambda samples: monitored(fitted(samples)), report, earlier, saver)
    finished = record(made)
    if not settings.prior_only:
        finished = replace(finished, cautions=distant_priors(made.samplers))
    if saver:
        saver.save(finished)
    return finished


class _Saver:
    """A file that cannot be written must not cost the run, so a failure is only a warning."""

    def __init__(self, path: FilePath, record: Callable[[Run], Record]) -> None:
        require_writable(path)
        self.path, self.record, self.due = path, record, time.monotonic() + CHECKPOINT_SECONDS

    def __call__(self, so_far: Callable[[], Run]) -> None:
        if (began := time.monotonic()) >= self.due:
            self.save(self.record(so_far()))
            spent = time.monotonic() - began
            self.due = time.monotonic() + (CHECKPOINT_SECONDS and max(CHECKPOINT_SECONDS, spent / _MOST_TIME_SAVING))

    def save(self, record: Record) -> None:
        from ddplang.storage.netcdf import save

        try:
            save(record, self.path)
        except FileError as error:
            what, kind = ("checkpoint", DdpWarning) if record.run.stopped_by == "checkpoint" else ("fit", NotSaved)
            warnings.warn(f"the {what} was NOT saved: {error}", kind, stacklevel=2)


def _unfinished(path: FilePath, model: CompiledModel, design: Design, settings: Settings) -> Run | None:
    """The run to resume, if the file holds one. Another model's is never overwritten."""
    if not as_path(path).is_file():
        return None
    from ddplang.storage.netcdf import load

    try:
        _, stored = load(path, type(model))
    except DdpError:
        return None
    if not stored.is_unfinished:
        return None

    def identity(design: Design, settings: Settings) -> dict[str, object]:
        program = design.program
        return {
            "model": [source.text for source in without_paths(program.source, program.imports)],
            "data": data_hash(design.columns),
            "constants": dict(design.constants),
            **{name: getattr(settings, name) for name in ("chains", "draws", "warmup", "thin", "prior_only")},
            "seed": stored.run.seed if settings.seed is None else settings.seed,
        }

    then, now = identity(stored.fitted.design, stored.settings), identity(design, settings)
    if changed := [name for name in now if now[name] != then[name]]:
        raise FileError(
            f"{path} holds an unfinished run, which differs from this one in its {' and '.join(changed)}; "
            "finish that run first, or delete the file, or choose another name"
        )
    kept = len(stored.fitted.samples) // settings.chains
    warnings.warn(
        f"resuming the unfinished run in {path}, which has {kept:,} draws in each chain", DdpWarning, stacklevel=4
    )
    return stored.run
