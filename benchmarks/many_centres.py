"""Fits masses by centre to a simulated table of many centres, and checks the result against its truth."""

import argparse
import resource
import time

import numpy as np
from scipy.stats import norm

import ddplang

MODEL = """
data y: real
data centre: group
alike ~ Gamma(2, 0.4)
mixture G {
  locations normal_inverse_gamma(0, 0.1, 2, 1)
  masses dirichlet(1)
  masses by centre ~ DP(alike)
}
kernel y ~ Normal(mu, var = s2)
"""
# The middle two components overlap.
MEANS, SDS, MASSES, ALIKE = (
    np.array([-3, -0.5, 1, 4]),
    np.array([0.7, 0.6, 0.9, 1]),
    np.array([0.2, 0.35, 0.3, 0.15]),
    5,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--centres", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    masses, centre = rng.dirichlet(ALIKE * MASSES, options.centres), rng.integers(options.centres, size=options.rows)
    picked = (rng.random((options.rows, 1)) > masses.cumsum(axis=1)[centre, :-1]).sum(axis=1)
    table = {"y": rng.normal(MEANS[picked], SDS[picked]), "centre": centre}

    began, cpu = time.perf_counter(), time.process_time()
    fit = ddplang.compile(MODEL).sample(table, seed=options.seed, cores=options.cores, progress=False)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{fit.status} {time.perf_counter() - began:.0f} s, {time.process_time() - cpu:.0f} CPU s, {peak:.2f} GiB")
    print(fit.summary())
    seen = np.unique(centre)
    low, high = np.quantile(fit.cdf(0, at={"centre": seen}), [0.025, 0.975], axis=(0, 1))
    true = masses[seen] @ norm.cdf(0, MEANS, SDS)
    print(
        f"The 95% intervals of P(y <= 0) cover the truth in {np.mean((low <= true) & (true <= high)):.1%} of centres."
    )


if __name__ == "__main__":
    main()
