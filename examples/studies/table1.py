"""Table 1 of Pati's slides on the restricted DDP: 600 fits from one compile."""

from itertools import product

import numpy as np
from truths import two_arms

import ddplang

# The slides give no priors. These act on the standardised response.
MODEL = """
data response: real
data arm: group
order benefit on arm { control <= treated }
chance_of_tie ~ Beta(0.792, 0.208)
concentration ~ Exponential(1)
mixture G {
  locations {
    level(arm) ~ Ordered(benefit, start = Normal(0, 1), step = Spike(0, chance_of_tie, HalfNormal(1)))
    precision ~ Gamma(2, 0.5)
  }
  masses dirichlet(concentration)
}
kernel response ~ Normal(mean(response) + sd(response) * level(arm), var = var(response) / precision)
"""
TOLERANCES = (0.01, 0.05, 0.1)
REPLICATES = 100
# For each case and size: the mean of d, and of the probability that it is below each tolerance.
PUBLISHED = {
    (1, 10): (0.140, 0.67, 0.72, 0.75),
    (1, 25): (0.085, 0.72, 0.78, 0.81),
    (1, 100): (0.044, 0.79, 0.85, 0.89),
    (2, 10): (0.233, 0.55, 0.60, 0.63),
    (2, 25): (0.278, 0.46, 0.51, 0.54),
    (2, 100): (0.560, 0.13, 0.15, 0.18),
}


def simulated() -> dict[str, np.ndarray]:
    """All the data sets, one below the other."""
    tables = []
    for (case, size), replicate in product(PUBLISHED, range(REPLICATES)):
        labels = {"case": case, "size": size, "replicate": replicate}
        data = two_arms(np.random.default_rng(replicate), size, shifted=case == 2)
        tables.append(data | {name: np.full(2 * size, value) for name, value in labels.items()})
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def main() -> None:
    model = ddplang.compile(MODEL + "".join(f"test level within {tolerance}\n" for tolerance in TOLERANCES))
    # Each fit runs until it has converged. Tables this short would by default get several times the sweeps for that.
    fits = model.sample_each(simulated(), ["case", "size", "replicate"], thin=4, warmup=1000, seed=1)
    # Where no draw fell on one side, the table has a bound in place of the share of draws.
    shares = np.select([fits["p_bound"] == "<", fits["p_bound"] == ">"], [0, 1], fits["p_null"])
    rows, gap = ddplang.Table(), 0.0
    for (case, size), published in PUBLISHED.items():
        own = (fits["case"] == str(case)) & (fits["size"] == str(size))
        found = [fits["mean"][own].mean(), *(shares[own & (fits["within"] == each)].mean() for each in TOLERANCES)]
        gap = max(gap, abs(np.array(found) - published).max())
        cells = [f"{ours:.3f} ({theirs:.2f})" for ours, theirs in zip(found, published, strict=True)]
        names = ["d", *(f"P(d < {tolerance})" for tolerance in TOLERANCES)]
        rows.append({"case": case, "size": size} | dict(zip(names, cells, strict=True)))
    print(f"{rows}\nThe slides' figures are in brackets. The largest gap is {gap:.3f}.\n{fits.status}")


if __name__ == "__main__":
    main()
