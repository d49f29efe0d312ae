"""Times one fit from Python and from R, each in fresh processes. It needs `Rscript` and the R package installed."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

MODEL = Path(__file__).parents[1] / "examples" / "flippers.ddp"
# Each prints the seconds of a fit to a frame that is already in memory, with its summary. An earlier, short fit has
# loaded the sampler. With no table it only starts, and compiles the model.
PYTHON = """
import pathlib, sys, time, ddplang
model = ddplang.compile(pathlib.Path(sys.argv[1]))
if sys.argv[3:]:
    import pandas
    table, clock = pandas.read_csv(sys.argv[3]), getattr(time, sys.argv[2])
    model.sample(table[:100], draws=10, warmup=10, seed=1, cores=1)
    began = clock()
    model.sample(table, draws=1000, seed=1, cores=1, progress=False).summary()
    print(clock() - began)
"""
R = """
library(ddplang); given <- commandArgs(TRUE)
model <- ddp_compile(file = given[1])
if (length(given) > 2) {
  table <- read.csv(given[3])
  ddp_sample(model, head(table, 100), draws = 10, warmup = 10, seed = 1, cores = 1) -> first
  spent <- system.time(summary(ddp_sample(model, table, draws = 1000, seed = 1, cores = 1, progress = TRUE)))
  cat(if (given[2] == "process_time") sum(spent[1:2]) else spent[3])
}
"""


def seconds(command: list[str], clock: str, table: Path | None) -> float:
    def now() -> float:
        times = os.times()
        return times.children_user + times.children_system if clock == "process_time" else times.elapsed

    began, arguments = now(), [str(each) for each in (MODEL, clock, table) if each]
    environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
    done = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True, check=True)
    return float(done.stdout) if table else now() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, which suits a busy machine")
    options = parser.parse_args()
    clock, rng = "process_time" if options.cpu else "perf_counter", np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "fit.R")).write_text(R)
        commands = [sys.executable, "-c", PYTHON], ["Rscript", str(script)]
        for rows in [0, *options.rows]:
            table = Path(folder, "table.csv") if rows else None
            if table:
                lengths = rng.normal(rng.choice([190, 215], rows), 6)
                np.savetxt(table, lengths, "%.4f", header="flipper_length_mm", comments="")
            runs = [[seconds(command, clock, table) for command in commands] for _ in range(options.repeats)]
            python, r = map(statistics.median, zip(*runs, strict=True))
            what = f"a fit to {rows:,} rows" if rows else "starting"
            print(f"{what}: Python {python:.2f} s, R {r:.2f} s, which adds {r - python:+.2f} s ({r / python - 1:+.0%})")


if __name__ == "__main__":
    main()
