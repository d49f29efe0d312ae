"""How often the local test rejects along x, over 200 data sets that change only between 0.3 and 0.7."""

import numpy as np
from truths import flat_then_rising

import ddplang

MODEL = """
data x, y: real
mixture G {
  locations {
    curve(x) ~ Monotone(
      increasing,
      knots = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1],
      degree = 1,
      start = Normal(0, 2),
      step = Spike(0, even_odds(0.05, 1), HalfNormal(1)),
    )
    variance ~ InvGamma(2, 0.5)
  }
  masses dirichlet(1)
}
kernel y ~ Normal(curve(x), var = variance)
"""
KNOTS = np.arange(11) / 10
DATA_SETS, TOLERANCE, REJECT_BELOW = 200, 0.05, 0.05


def main() -> None:
    model, rejected = ddplang.compile(MODEL), []
    for seed in range(DATA_SETS):
        data = flat_then_rising(np.random.default_rng(seed))
        fit = model.sample(data, chains=2, draws=250, thin=4, warmup=300, seed=seed, progress=False)
        pairs = [[(a, b), (0, b)] for a, b in zip(KNOTS, KNOTS[1:], strict=False)]
        nulls = [[(fit.distance("curve", *pair) <= TOLERANCE).mean() for pair in each] for each in pairs]
        rejected.append(np.array(nulls) < REJECT_BELOW)
    local, from_zero = np.mean(rejected, axis=0).T
    print(ddplang.Table.from_columns({"from": KNOTS[:-1], "to": KNOTS[1:], "rejects": local, "from 0": from_zero}))


if __name__ == "__main__":
    main()
