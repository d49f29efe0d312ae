"""Times each functional on a grid of 200 points, and the report, in CPU seconds on one core."""

from __future__ import annotations

import argparse
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import ddplang
from ddplang.api.fit import Fit
from ddplang.plots.distributions import typical_row
from ddplang.plots.subject import Subject
from ddplang.posterior.hypotheses import hypotheses

POINTS, CHAINS, PILOT = 200, 4, 40

Task = Callable[[Fit], object]


def tasks(fit: Fit) -> Iterator[tuple[str, Task]]:
    subject = Subject.of(fit.fitted, None, None)
    row, y, shares = typical_row(subject), np.linspace(*subject.extent, POINTS), (np.arange(POINTS) + 0.5) / POINTS
    y, one = np.unique(np.round(y)) if subject.law.discrete else y, {"response": subject.name}
    for name in ("density", "cdf", "hazard"):
        yield name, lambda fit, name=name: getattr(fit, name)(y, row, **one)
    yield "quantile", lambda fit: fit.quantile(shares, row, **one)
    if columns := subject.coordinates or subject.numeric[:1]:
        rng = np.random.default_rng(0)
        ends = {each.name: np.quantile(subject.values(each), [0, 1]) for each in columns}
        grid = row | {name: rng.permutation(np.linspace(*each, POINTS)) for name, each in ends.items()}
        yield "mean along x", lambda fit: fit.mean(grid, **one)
        yield "cdf along x", lambda fit: fit.cdf(y[len(y) // 2], grid, **one)
        yield "median along x", lambda fit: fit.quantile(0.5, grid, **one)
        table = {name: np.resize(values, POINTS) for name, values in grid.items()}
        yield "predict", lambda fit: fit.predict(table, **one)
    if subject.covariates:
        yield "averaged cdf", lambda fit: fit.cdf(y, average=True, **one)
    yield "log likelihood", lambda fit: fit.log_likelihood()
    for tested in hypotheses(fit.fitted.design)[:1]:
        for by in ("mass", "cdf"):
            yield f"distance by {by}", lambda fit, t=tested, by=by: fit.distance(t.compared.name, *t.pairs[-1], by=by)


def seconds(task: Task, fit: Fit) -> float:
    start = time.process_time()
    task(fit)
    return time.process_time() - start


def part_of(fit: Fit, draws: int) -> Fit:
    return Fit(fit.model, replace(fit.record, fitted=fit.fitted.thinned(draws)))


def timed(task: Task, fit: Fit, limit: float) -> str:
    """What would take over `limit` is scaled up from fewer draws, and marked with `~`."""
    total, tiny, pilot = len(fit.fitted.samples), part_of(fit, 2), part_of(fit, PILOT)
    task(tiny)  # compiles
    setup = seconds(task, tiny)
    each = max(seconds(task, pilot) - setup, 1e-9) / len(pilot.fitted.samples)
    if each * total < limit:
        return f"{seconds(task, fit):.2f}"
    part = part_of(fit, max(PILOT, int(limit / 4 / each)))
    return f"~{setup + (seconds(task, part) - setup) * total / len(part.fitted.samples):.1f}"


def fit_of(path: Path, data: Path, saved: Path, draws: int) -> Fit:
    if not saved.exists():
        [table] = re.findall(r"Data: (\S+)", path.read_text(encoding="utf-8"))
        settings = {"chains": CHAINS, "draws": draws // CHAINS, "warmup": 200, "thin": 1, "seed": 1, "progress": False}
        ddplang.compile(path).sample(data / table, **settings).save(saved)
    fit = ddplang.load(saved)
    return Fit(fit.model, replace(fit.record, fitted=replace(fit.fitted, cores=1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="models to time; by default all")
    parser.add_argument("--models", type=Path, default=Path(__file__).with_name("models"), metavar="DIR")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--fits", type=Path, metavar="DIR", help="keeps the fits and reports, and reuses the fits")
    parser.add_argument("--draws", type=int, default=4000)
    parser.add_argument("--limit", type=float, default=4, metavar="S", help="scale up what would take longer")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the names of what is timed")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.fits or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.names or sorted(path.stem for path in options.models.glob("*.ddp")):
            fit = fit_of(options.models / f"{name}.ddp", options.data, folder / f"{name}.nc", options.draws)
            chosen = [pair for pair in tasks(fit) if re.search(options.only, pair[0])]
            figures = [f"{label} {timed(task, fit, options.limit)}" for label, task in chosen]
            if re.search(options.only, "report"):
                page = folder / f"{name}.html"
                figures.append(f"report {seconds(lambda fit, page=page: fit.report(page), fit):.1f}")
            print(f"{name}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
