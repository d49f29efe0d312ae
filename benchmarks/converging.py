"""Times `ddplang run` by the wall clock. Each model names its table in a comment, as `Data: FILE`."""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

STATUSES = {0: "", 3: " (not converged)"}


def run(model: Path, table: Path, *options: str) -> str:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "ddplang", "run", model, table, *options], capture_output=True, text=True
    )
    if done.returncode not in STATUSES:
        sys.exit(done.stderr)
    return f"{time.perf_counter() - began:.1f}{STATUSES[done.returncode]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--start-only", action="store_true", help="do not run until converged")
    options = parser.parse_args()
    for model in options.models:
        table = options.data / re.findall(r"Data: (\S+)", model.read_text(encoding="utf-8"))[0]
        first, cached = (run(model, table, "--draws", "10", "--warmup", "10") for _ in range(2))
        whole = "" if options.start_only else f", converged {run(model, table, '--seed', options.seed)}"
        print(f"{model.stem}: first {first}, cached {cached}{whole}", flush=True)


if __name__ == "__main__":
    main()
