"""Counts the chains that have not reached the posterior when their warm-up ends, among many of each workload."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

import ddplang

DRAWS = 40
FAR = 5  # posterior sds of the log likelihood


def stragglers(workload: str, data: Path, chains: int) -> str:
    model = ddplang.compile(Path(__file__).with_name("models") / f"{workload}.ddp")
    fit = model.sample(data / WORKLOADS[workload].data, chains, DRAWS, seed=1, progress=False)
    draws = np.asarray(fit.fitted.log_likelihood)
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84])
    gaps = (middle - draws.mean(axis=1)) / ((high - low) / 2)
    return f"{workload}: {(gaps > FAR).sum()} of {chains} trapped; the lowest is {gaps.max():.1f} sds under the median"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds the CSV files")
    parser.add_argument("--chains", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    for workload in options.workloads:
        print(stragglers(workload, options.data, options.chains), flush=True)


if __name__ == "__main__":
    main()
