"""Times a sweep as the levels of a vector process grow, and as the copies of a `frequency` do."""

import warnings
from typing import Any

import numpy as np

import ddplang

SLOPES = """
data y, t: real; data subject: group
m ~ MvNormal(0, 100 * diag(2)); Sigma ~ InvWishart(4, diag(2)); sigma ~ HalfNormal(2)
u(subject) ~ MvNormal(m, Sigma)
kernel y ~ Normal(dot(u(subject), [1, t]), sigma)
"""
COUNTS = """
data y, n: count; frequency n
mixture G { locations { rate ~ Gamma(1, 0.5) }; masses dirichlet(1) }
kernel y ~ Poisson(rate)
"""
VISITS, SWEEPS = 5, 200


def milliseconds_a_sweep(source: str, table: dict[str, Any]) -> float:
    settings: dict[str, Any] = {"chains": 1, "draws": SWEEPS, "warmup": SWEEPS, "thin": 1, "cores": 1, "seed": 1}
    return 1e3 * ddplang.compile(source).sample(table, progress=False, **settings).timings["sample"] / SWEEPS


def main() -> None:
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    rng = np.random.default_rng(0)
    for levels in (100, 1000, 10_000):
        subject, t = np.repeat(np.arange(levels), VISITS), np.tile(np.arange(VISITS), levels)
        lines = rng.normal(size=(levels, 2))[subject]
        table = {"y": rng.normal(lines[:, 0] + lines[:, 1] * t), "t": t, "subject": subject}
        print(f"{levels:,} levels: {milliseconds_a_sweep(SLOPES, table):.3g} ms a sweep")
    shares = np.bincount(rng.poisson(rng.choice([1, 6], 100_000))) / 100_000
    for copies in (10**3, 10**6, 10**9):
        table = {"y": np.arange(len(shares)), "n": rng.multinomial(copies, shares)}
        print(f"{copies:,} copies of {len(shares)} rows: {milliseconds_a_sweep(COUNTS, table):.3g} ms a sweep")


if __name__ == "__main__":
    main()
