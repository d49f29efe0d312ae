"""Race ddplang against AntMAN, BNPmix, DPpackage, NIMBLE, JAGS and NumPyro, one chain at a time on one core."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scoring import OURS, Race, Run, against_best, disagreements, read_chain, report
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "antman": "AntMAN",
    "bnpmix": "BNPmix",
    "dppackage": "DPpackage",
    "nimble": "nimble",
    "jags": "rjags",
    "numpyro": "numpyro",
}
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


@cache
def missing(package: str) -> str | None:
    """Why a package cannot be used, if it cannot."""
    if package == "numpyro":
        return None if find_spec(package) else "NumPyro is not installed"
    if not shutil.which("Rscript"):
        return "Rscript is not on the PATH"
    probe = subprocess.run(["Rscript", "-e", f"loadNamespace('{package}')"], capture_output=True)
    return f"the R package {package} is not installed" if probe.returncode else None


def choose_peers(workload: str, wanted: list[str] | None) -> tuple[list[str], dict[str, str]]:
    """The peers to run, and the reason for each that was wanted but is skipped."""
    known = WORKLOADS[workload].peers
    names = known if wanted is None else [known[0] if p == "best" else p for p in wanted if p != "none"]
    reasons = {
        name: missing(PACKAGES[name.split("_")[0]]) if name in known else "not a peer of this workload"
        for name in names
    }
    skipped = {name: f"skipped, {reason}" for name, reason in reasons.items() if reason}
    return [name for name in reasons if name not in skipped], skipped


def run_contender(workload: str, name: str, data: Path, seconds: float, seed: int) -> Run:
    """Every contender gets a fresh process with one thread."""
    if name == OURS:
        command = [sys.executable, HERE / "run_ddplang.py", workload]
    elif name == "numpyro":
        command = [sys.executable, HERE / "peers" / "summed_out.py", workload]
    else:
        command = ["Rscript", HERE / "peers" / "run.R", workload, name]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "chain"
        command += [data / WORKLOADS[workload].data, str(seconds), str(seed), out]
        subprocess.run(command, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=True)
        return read_chain(out, list(WORKLOADS[workload].quantities), seed)


def run_race(workload: str, names: list[str], options: argparse.Namespace) -> tuple[Race, dict[str, str]]:
    """The runs of those that finished every seed, and what went wrong for the others."""
    race: Race = {name: [] for name in names}
    failed = {}
    # Taking turns within each seed spreads any drift in the machine's speed over all contenders.
    for seed in options.seeds:
        for name in list(race):
            print(f"{workload}, seed {seed}: {name}", file=sys.stderr, flush=True)
            try:
                race[name].append(run_contender(workload, name, options.data, options.seconds, seed))
            except subprocess.CalledProcessError as error:
                print(error.stderr, file=sys.stderr)
                failed[name] = f"FAILED at seed {seed} with exit status {error.returncode}"
            except ValueError as error:
                failed[name] = f"FAILED at seed {seed}: {error}"
            if name in failed:
                del race[name]
    return race, failed


def as_json(race: Race, absent: dict[str, str]) -> dict[str, Any]:
    best, ratios = against_best(race) or (None, [])
    return {
        "runs": {name: [asdict(run) | {"score": run.score} for run in runs] for name, runs in race.items()},
        "absent": absent,
        "best_peer": best,
        "ratios": ratios,
        "disagreements": {
            name: disagreements(race[OURS], race[name]) for name in race if OURS in race and name != OURS
        },
    }


def parse(argv: list[str] | None) -> argparse.Namespace:
    peers = sorted({peer for workload in WORKLOADS.values() for peer in workload.peers})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help="%(choices)s")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds the CSV files")
    parser.add_argument("--seconds", type=float, default=60, help="sampling time of a chain (default: 60)")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="(default: 1 2 3)")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=["none", "best", *peers],
        metavar="NAME",
        help="%(choices)s (default: all of the workload's)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's figures here")
    options = parser.parse_args(argv)
    if not options.seconds > 0:
        parser.error("--seconds must be positive")
    for workload in options.workloads:
        if not (path := options.data / WORKLOADS[workload].data).is_file():
            parser.error(f"{workload} needs {path}; benchmarks/README.md describes it")
    return options


def main(argv: list[str] | None = None) -> int:
    options = parse(argv)
    results = {}
    status = 0
    for workload in options.workloads:
        peers, skipped = choose_peers(workload, options.peers)
        race, failed = run_race(workload, [OURS, *peers], options)
        print(report(workload, race, skipped | failed), end="\n\n", flush=True)
        results[workload] = as_json(race, skipped | failed)
        if options.json:
            # After each workload, so that an interrupted race keeps what it has.
            options.json.write_text(json.dumps(results, indent=2) + "\n")
        if failed:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
