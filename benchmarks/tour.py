"""Times a whole analysis of each model, in CPU seconds, on data simulated from its prior."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from functionals import tasks

import ddplang


def design(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    site, places = rng.integers(40, size=rows), rng.uniform(0, 3, (2, 40))
    return {
        "x": rng.normal(size=rows),
        "n": rng.integers(5, 40, rows),
        "arm": rng.choice(list("abcd"), rows),
        "hidden": rng.binomial(1, 0.2, rows),
        "subject": np.arange(rows) // 5,
        "site": site,
        "east": places[0, site],
        "north": places[1, site],
    }


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    def clock() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    began, result = clock(), work()
    return clock() - began, result


def command(*words: object) -> None:
    done = subprocess.run([sys.executable, "-m", "ddplang", *map(str, words)], capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr)


def tour(path: Path, rows: int, budget: float, folder: Path) -> dict[str, object]:
    model, table, saved, few = ddplang.compile(path), folder / "data.csv", folder / "fit.nc", folder / "few.csv"
    frame = pl.DataFrame(design(rows) | dict(model.simulate(design(rows), seed=1).data))
    frame.write_csv(table)
    frame.head(200).write_csv(few)
    found: dict[str, object] = {"compile": timed(lambda: model.sample(table, 1, 2, 0, progress=False))[0]}
    found["sample"], fit = timed(lambda: model.sample(table, seed=1, budget=budget, progress=False))
    found["converged"] = fit.converged or fit.convergence.worst()
    found |= {name: timed(lambda task=task: task(fit))[0] for name, task in tasks(fit) if name in WANTED}
    steps = {
        "tests": fit.tests,
        "loo": fit.loo,
        "save": lambda: fit.save(saved),
        "report": lambda: fit.report(folder / "fit.html"),
        "`run --draws 10`": lambda: command("run", path, table, "--draws", 10, "--warmup", 10),
        "`predict`": lambda: command("predict", saved, few),
    }
    return found | {name: timed(step)[0] for name, step in steps.items() if name != "tests" or model.program.tests}


WANTED = ("density", "quantile", "mean along x", "predict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", default=sorted(Path(__file__).parent.glob("untuned/*.ddp")))
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 10_000])
    parser.add_argument("--budget", type=float, default=60, metavar="S", help="for sampling (default: 60)")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    for path in options.models:
        for rows in options.rows:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    found = tour(path, rows, options.budget, Path(folder))
                except ddplang.SamplingError as error:
                    found = {"stopped:": error}
            figures = (
                f"{name} {each:.1f}" if isinstance(each, float) else f"{name} {each}" for name, each in found.items()
            )
            print(f"{path.stem}, {rows:,} rows: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
