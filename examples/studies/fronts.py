"""`allocations` against one surface a day, at sites that were held out, on simulated weather with fronts.

With `--write`, it writes the table examples/data/fronts.csv in place of that.
"""

import argparse
import re

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm
from truths import EXAMPLES, Columns

import ddplang

BY_PLACE = (EXAMPLES / "fronts.ddp").read_text()
SINGLE_P = re.sub(r"masses \{.*extent\)\)", "masses dirichlet(concentration)", BY_PLACE, flags=re.DOTALL).replace(
    "extent ~ Gamma(3, 2 / sd(east))", "concentration ~ Gamma(2, 0.1)"
)
EXTENT, NOISE = 50, 0.5


def _matern(rng: np.random.Generator, sites: np.ndarray, reach: float, *shape: int) -> np.ndarray:
    distances = np.sqrt(3) * np.linalg.norm(sites[:, None] - sites, axis=-1) / reach
    correlations = (1 + distances) * np.exp(-distances) + 1e-12 * np.eye(len(sites))  # two sites may coincide
    return rng.multivariate_normal(np.zeros(len(sites)), correlations, shape, method="cholesky")


def fronts(rng: np.random.Generator, sites: int = 30, days: int = 60, tilt: float = 1) -> Columns:
    """Three air masses. The mild one is commonest in the west; where it is not, the cold one rules the north.

    With a `tilt` of 0, the masses are the same everywhere.
    """
    where = rng.uniform(0, 100, (sites, 2)).round(1)
    surfaces = np.array([[12], [8], [15]]) + 1.5 * _matern(rng, where, 50, 3)
    thresholds = tilt * np.array([(40 - where[:, 0]) / 50, (where[:, 1] - 50) / 50])
    takes = _matern(rng, where, EXTENT, days, 2) < thresholds
    air = np.where(takes.any(axis=1), takes.argmax(axis=1), 2)
    temperature = rng.normal(surfaces[air, np.arange(sites)], NOISE).round(2)
    east, north = np.tile(where.T, days)
    return {
        "day": np.repeat(range(1, days + 1), sites),
        "east": east,
        "north": north,
        "temperature": temperature.ravel(),
    }


def scores(source: str, table: Columns, held: np.ndarray) -> dict[str, float]:
    fitted, left = ({name: each[rows] for name, each in table.items()} for rows in (~held, held))
    fit = ddplang.compile(source).sample(fitted, chains=2, draws=300, warmup=400, thin=1, seed=1, progress=False)
    surface, seen = np.asarray(fit.predict(left, noise=False)), left["temperature"]
    law = norm(surface, np.sqrt(np.asarray(fit["noise"]))[..., None])
    return {
        "log score": (logsumexp(law.logpdf(seen), axis=(0, 1)) - np.log(fit.chains * fit.draws)).mean(),
        "mean absolute error": abs(np.median(surface, axis=(0, 1)) - seen).mean(),
        "90% covers": (abs(law.cdf(seen).mean(axis=(0, 1)) - 0.5) < 0.45).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    if parser.parse_args().write:
        ddplang.Table.from_columns(fronts(np.random.default_rng(2))).to_csv(EXAMPLES / "data" / "fronts.csv")
        return
    sites, days, rows = 36, 60, ddplang.Table()
    tables, held = [fronts(np.random.default_rng(seed), sites, days) for seed in range(2)], np.arange(sites * days)
    for name, source in (("allocations", BY_PLACE), ("single p", SINGLE_P)):
        found = [scores(source, table, held % sites < 6) for table in tables]
        rows.append({"model": name} | {key: round(np.mean([each[key] for each in found]), 2) for key in found[0]})
    print(rows)


if __name__ == "__main__":
    main()
