"""Measures the false discovery rate of `q_value`. Pools of genes are fitted once, and screens are drawn from them."""

import argparse
import csv
import warnings
from pathlib import Path

import numpy as np
from scipy.stats import norm

import ddplang
from ddplang.posterior.discoveries import Family, q_values

MODEL = """data y: real; data dose: group; order trend on dose { increasing }; s2 ~ InvGamma(3, 2)
    mu(dose) ~ Ordered(trend, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(1.5)))
    kernel y ~ Normal(mu(dose), var = s2); test mu within 0.05"""
DOSE = np.repeat([0, 1], 10)
# For each pool, its size as a share of `--pool` and how to draw one gene.
POOLS = {
    "normal": (1, lambda rng: rng.normal(size=20)),
    "skewed": (0.4, lambda rng: rng.exponential(size=20) - 1),
    "as the prior": (0.1, lambda rng: rng.normal(abs(rng.normal(0, 1.5)) * DOSE)),
    "1 sd": (0.1, lambda rng: rng.normal(DOSE)),
    "2 sd": (0.1, lambda rng: rng.normal(2 * DOSE)),
    "4 sd": (0.025, lambda rng: rng.normal(4 * DOSE)),
}
SHARES = (0, 0.01, 0.03, 0.1, 0.25, 0.5)


def fit_pools(size: int, path: Path, cores: int | None) -> None:
    rng = np.random.default_rng(0)
    genes = [(pool, k, draw(rng)) for pool, (share, draw) in POOLS.items() for k in range(int(share * size))]
    pools, numbers, values = zip(*genes, strict=True)
    table = {"pool": np.repeat(pools, 20), "gene": np.repeat(numbers, 20), "y": np.concatenate(values)}
    table["dose"] = np.tile(DOSE, len(genes))
    with warnings.catch_warnings(action="ignore"):
        ddplang.compile(MODEL).sample_each(table, by=["pool", "gene"], seed=1, cores=cores, output=path)


def read_pools(path: Path) -> dict[str, Family]:
    with path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    rows = [row | {name: float(row[name] or "nan") for name in ("p_null", "mcse", "bayes_factor")} for row in rows]
    pools = {name: [row for row in rows if row["pool"] == name] for name in POOLS}
    return {name: Family.of(pool, [row["status"] == "converged" for row in pool]) for name, pool in pools.items()}


def closed_form(shifts: np.ndarray, rng: np.random.Generator, draws: int = 4000) -> Family:
    """The same study with its sd known, and with Monte Carlo error. It gives pools large enough to have rare nulls."""
    error, both = 0.2**0.5, np.hypot(0.2**0.5, 1.5)
    gaps = rng.normal(shifts, error)
    exact = 2 * norm.pdf(gaps, 0, both) * norm.cdf(gaps * 1.5 / (error * both)) / norm.pdf(gaps, 0, error)
    in_null = rng.binomial(draws, 1 / (1 + exact))
    return Family((draws - in_null) / (in_null + 1), in_null == 0)


def measured(nulls: Family, effects: Family, fits: int, share: float, level: float, screens: int) -> str:
    """The mean share of the discoveries that are false, and of the effects that are found."""
    rng, true, results = np.random.default_rng(1), round(share * fits), []
    factors, are_bounds = np.append(effects.factors, nulls.factors), np.append(effects.are_bounds, nulls.are_bounds)
    for _ in range(screens):
        first_null = len(effects.factors)
        genes = np.append(rng.integers(first_null, size=true), rng.integers(first_null, len(factors), fits - true))
        found = q_values([Family(factors[genes], are_bounds[genes])])[0] <= level
        results.append([found[true:].sum() / max(found.sum(), 1), found[:true].sum() / max(true, 1)])
    false, power = np.mean(results, axis=0)
    return "" if share and not true else f"{false:.1%}" + f" ({power:.0%})" * bool(true)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the CSV file of the fitted pools, which is made if it is absent")
    parser.add_argument("--pool", type=int, default=1500, help="the number of normal null genes")
    parser.add_argument("--screens", type=int, default=200)
    parser.add_argument("--level", type=float, default=0.1)
    parser.add_argument("--cores", type=int)
    options = parser.parse_args()
    if not options.table.exists():
        fit_pools(options.pool, options.table, options.cores)
    pools = read_pools(options.table)
    rng = np.random.default_rng(2)
    pools["closed form"] = closed_form(np.zeros(10**6), rng)
    pools["as the prior, closed form"] = closed_form(abs(rng.normal(0, 1.5, 10**5)), rng)
    pools["4 sd, closed form"] = closed_form(np.full(10**5, 4), rng)
    cases = [(1000, "normal", effects) for effects in list(POOLS)[2:]]
    cases += [(1000, "skewed", "2 sd"), (100, "normal", "2 sd"), (10, "normal", "2 sd")]
    cases += [(1000, "closed form", effects) for effects in list(pools)[-2:]]
    print("| Fits | Nulls | Effects |", " | ".join(f"{share:.0%}" for share in SHARES), "|")
    print("| --- " * (3 + len(SHARES)) + "|")
    for fits, nulls, effects in cases:
        cells = [measured(pools[nulls], pools[effects], fits, each, options.level, options.screens) for each in SHARES]
        print("|", " | ".join([f"{fits:,}", nulls, effects.removesuffix(", closed form"), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
