"""Simulated tables whose truth is known. Run it to write the simulated files of examples/data."""

from pathlib import Path

import numpy as np
from scipy.special import expit

import ddplang

EXAMPLES = Path(__file__).resolve().parents[1]
Columns = dict[str, np.ndarray]

PUPS = 12
LITTER_DOSES = np.array([0, 0.5, 1])
SUSCEPTIBLE = 0.4


def two_arms(rng: np.random.Generator, size: int = 100, shifted: bool = True) -> Columns:
    """Three normals in each arm: the simulation of Dunson and Peddada's restricted DDP, as Pati's slides give it."""
    treated = np.repeat([0, 1], size)
    component = rng.choice(3, 2 * size, p=[0.2, 0.7, 0.1])
    means = np.array([[-2.5, 0, 1.5], [-2.4, 0.4, 2.2]])[treated * shifted, component]
    return {"arm": np.array(["control", "treated"])[treated], "response": rng.normal(means, 1 / np.sqrt(3))}


def dna_repair(rng: np.random.Generator) -> Columns:
    """Damage levels off at 50; repair is complete by 60 minutes at 5 and 20, and goes on to 90 above that."""
    harm = {0: (0, 0, 0), 5: (0.8, 0.2, 0.2), 20: (1.6, 0.6, 0.6), 50: (2.4, 1.4, 0.7), 100: (2.4, 1.4, 0.7)}
    cells = [(dose, minutes, harm[dose][k]) for dose in harm for k, minutes in enumerate((0, 60, 90))]
    peroxide, minutes, level = np.repeat(cells, 80, axis=0).T
    fragile = rng.uniform(size=len(level)) < 0.3
    breaks = np.where(fragile, rng.normal(2 + 1.4 * level, 0.6), rng.normal(0.6 + 0.8 * level, 0.3))
    return {"peroxide": peroxide, "minutes": minutes, "breaks": breaks}


def exposure(rng: np.random.Generator, size: int = 600) -> Columns:
    """No effect up to a dose of 4. Beyond it a third of the births lose weight quickly, and the rest slowly."""
    smoker = rng.uniform(size=size) < 0.35
    dose, sensitive = 10 * rng.beta(1 + smoker, 1.5), rng.uniform(size=size) < 1 / 3
    loss = np.maximum(dose - 4, 0) * np.where(sensitive, 0.22, 0.05)
    return {"dose": dose, "smoker": 1 * smoker, "weight": rng.normal(3.5 - 0.3 * sensitive - loss - 0.2 * smoker, 0.3)}


def flat_then_rising(rng: np.random.Generator, size: int = 500) -> Columns:
    """Two normals whose means are flat up to 0.3, follow different polynomials to 0.7, and are flat after."""
    x = rng.uniform(size=size)
    progress, lower = np.interp(x, [0.3, 0.7], [0, 1]), rng.uniform(size=size) < 0.5
    return {"x": x, "y": rng.normal(np.where(lower, 1.5 * progress**2 - 1, 1 + 2 * progress - progress**3 / 2), 0.45)}


def relapse(rng: np.random.Generator, size: int = 160) -> Columns:
    treated, age = np.arange(size) % 2, rng.integers(40, 80, size)
    durable = rng.uniform(size=size) < 0.4
    months = rng.lognormal(np.where(durable, 3.2 + 0.6 * treated, 1.6) - 0.01 * (age - 60), 0.45)
    followed = rng.uniform(24, 48, size)
    arm = np.array(["standard", "new"])[treated]
    return {"arm": arm, "age": age, "months": np.minimum(months, followed), "relapsed": 1 * (months <= followed)}


def litter_risks(dose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of resistant and of susceptible litters."""
    return expit(-3 + 1.5 * dose), expit(-0.3 + 1.5 * dose)


def litters(rng: np.random.Generator, replicates: int = 50) -> Columns:
    dose = np.repeat(LITTER_DOSES, replicates)
    resistant, susceptible = litter_risks(dose)
    risk = np.where(rng.uniform(size=len(dose)) < SUSCEPTIBLE, susceptible, resistant)
    pups = np.full(len(dose), PUPS)
    return {"litter": np.arange(len(dose)) + 1, "dose": dose, "pups": pups, "malformed": rng.binomial(pups, risk)}


def rainfall(rng: np.random.Generator, sites: int = 30, days: int = 60) -> Columns:
    """Each day is one of five smooth patterns, some far more common than others, plus noise."""
    where = rng.uniform(0, 100, (sites, 2))
    distances = np.sqrt(3) * np.linalg.norm(where[:, None] - where, axis=-1) / 30
    patterns = rng.multivariate_normal(np.zeros(sites), (1 + distances) * np.exp(-distances), 5, method="cholesky")
    rain = rng.normal(5 + patterns[rng.choice(5, days, p=[0.4, 0.25, 0.15, 0.1, 0.1])], 0.3)
    east, north = np.tile(where.T.round(1), days)
    return {"day": np.repeat(np.arange(days) + 1, sites), "east": east, "north": north, "rain": rain.ravel()}


if __name__ == "__main__":
    for table in (two_arms, dna_repair, exposure, relapse, litters, rainfall):
        columns = table(np.random.default_rng(2))
        rounded = {name: each.round(3) if each.dtype.kind == "f" else each for name, each in columns.items()}
        ddplang.Table.from_columns(rounded).to_csv(EXAMPLES / "data" / f"{table.__name__}.csv")
