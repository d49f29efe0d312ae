"""Times nested models of twelve hospitals with default settings, and counts how often hospitals change cluster."""

import argparse
import time
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np

import ddplang
from ddplang.posterior.likelihood import allocations

MODEL = """
data y: real from "{response}"
data hospital: group

mixture Kind per hospital {{ masses dirichlet(1) }}
mixture G {{
  locations {{
    s2{by} ~ InvGamma(2, var(y) / 8)
    mu{by} ~ Normal(mean(y), var = s2 / 0.1)
  }}
  {masses}
}}
kernel y ~ Normal(mu, var = s2)
"""
_STICKS = "masses { V(Kind) ~ Beta(1, 1) }"
PROCESSES = {
    "common-atoms": {"by": "", "masses": _STICKS},
    "nested": {"by": "(Kind)", "masses": _STICKS},
    "hidden-hierarchical": {"by": "", "masses": "masses dirichlet(1); masses by Kind ~ DP(5)"},
}


def describe_changes(fit: ddplang.Fit) -> None:
    """A hospital has changed cluster if its set of fellows has."""
    fitted = fit.fitted
    labels = fitted.by_chain(allocations(fitted, 0, np.arange(len(fitted.samples))))
    together = labels[..., None] == labels[..., None, :]
    changed = (together[:, 1:] != together[:, :-1]).any(axis=(2, 3)).mean(axis=1)
    counts = np.asarray(fit["Kind.clusters"])
    print("share of kept draws with a new partition, by chain:", changed.round(2))
    print("share with a new number of kinds:", (np.diff(counts) != 0).mean(axis=1).round(2))
    print("mean number of kinds:", counts.mean(axis=1).round(2))
    gap = max(abs(a - b).max() for a, b in combinations(together.mean(axis=1), 2))
    print(f"the chains' chances that two hospitals are together differ by at most {gap:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process", choices=PROCESSES)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the folder with dde.csv")
    parser.add_argument("--response", default="dde", choices=["dde", "days", "weight"])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--budget", type=float, help="the most seconds of sampling")
    options = parser.parse_args()
    model = ddplang.compile(MODEL.format(response=options.response, **PROCESSES[options.process]))
    table, settings = options.data / "dde.csv", {"seed": options.seed, "cores": options.cores, "progress": False}
    with warnings.catch_warnings(action="ignore"):  # this compiles the model too
        starts = model.sample(table, draws=1, warmup=0, thin=1, **settings)
    began, used = time.perf_counter(), time.process_time()
    fit = model.sample(table, budget=options.budget, **settings)
    seconds, used = time.perf_counter() - began, time.process_time() - used
    print(fit, f"{seconds:.0f} seconds, and {used:.0f} of CPU", sep="\n")
    print("number of kinds after the first sweep, by chain:", np.ravel(starts["Kind.clusters"]).astype(int))
    describe_changes(fit)


if __name__ == "__main__":
    main()
