"""How often an effect's interval covers when 30% of a confounder is missing at random, beside complete cases."""

import argparse
import warnings

import numpy as np
from scipy.special import expit

import ddplang

MODEL = """
data y, x: real
data treated: flag
mixture G {
  locations {
    centre ~ Normal(0, 1); shift ~ Normal(0, 1); v ~ InvGamma(3, 2)
    level ~ Normal(0, 1.5); s2 ~ InvGamma(3, 1.5)
  }
  masses dirichlet(1)
}
slope ~ Normal(0, 3); gain ~ Normal(0, 3)
kernel x ~ Normal(centre + shift * treated, var = v)
kernel y ~ Normal(level + slope * x + gain * treated, var = s2)
"""
EFFECT, ROWS = 1.0, 300


def study(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The errors are skewed. The confounder is most often blank in treated rows with a high response."""
    treated = rng.random(ROWS) < 0.5
    x = rng.normal(treated - 0.5)
    y = x + EFFECT * treated + (rng.gamma(4, size=ROWS) - 4) / 2
    is_blank = rng.random(ROWS) < np.where(treated, expit(1.5 * (y - 1.4)), 0.1)
    return {"y": y, "x": np.where(is_blank, np.nan, x), "treated": treated}


def complete_cases(table: dict[str, np.ndarray]) -> np.ndarray:
    """By least squares."""
    kept = ~np.isnan(table["x"])
    columns = np.column_stack([table["treated"], table["x"], np.ones(ROWS)])[kept]
    estimates, [squares], *_ = np.linalg.lstsq(columns, table["y"][kept])
    error = np.sqrt(squares / (kept.sum() - 3) * np.linalg.inv(columns.T @ columns)[0, 0])
    return estimates[0] + error * np.array([-1.97, 0, 1.97])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    model, found = ddplang.compile(MODEL), []
    tables = [study(np.random.default_rng(seed)) for seed in range(parser.parse_args().studies)]
    for seed, table in enumerate(tables):
        fit = model.sample(table, chains=1, warmup=300, draws=300, thin=2, seed=seed, cores=1, progress=False)
        found.append(np.quantile(np.asarray(fit.effect("treated", 0, 1)), [0.025, 0.5, 0.975]))
    print(f"blank: {np.mean([np.isnan(each['x']) for each in tables]):.0%}")
    for name, intervals in (("joint model", found), ("complete cases", list(map(complete_cases, tables)))):
        low, middle, high = np.array(intervals).T - EFFECT
        covered = np.mean((low <= 0) & (high >= 0))
        print(f"{name}: covers {covered:.0%}, bias {middle.mean():+.2f}, width {np.mean(high - low):.2f}")


if __name__ == "__main__":
    main()
