"""Table 1 of Pati's slides on the restricted DDP: 600 fits from one compile."""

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
# For each case and size: the mean of d, and of the probability that it is below each tolerance.
PUBLISHED = {
    (1, 10): (0.140, 0.67, 0.72, 0.75),
    (1, 25): (0.085, 0.72, 0.78, 0.81),
    (1, 100): (0.044, 0.79, 0.85, 0.89),
    (2, 10): (0.233, 0.55, 0.60, 0.63),
    (2, 25): (0.278, 0.46, 0.51, 0.54),
    (2, 100): (0.560, 0.13, 0.15, 0.18),
}


def main() -> None:
    model, rows, gap = ddplang.compile(MODEL), ddplang.Table(), 0.0
    for (case, size), published in PUBLISHED.items():
        figures = []
        for seed in range(100):
            data = two_arms(np.random.default_rng(seed), size, shifted=case == 2)
            fit = model.sample(data, chains=2, draws=500, thin=4, warmup=400, seed=seed, progress=False)
            d = np.asarray(fit.distance("level", "control", "treated"))
            figures.append([d.mean(), *((d < tolerance).mean() for tolerance in TOLERANCES)])
        found = np.mean(figures, axis=0)
        gap = max(gap, abs(found - published).max())
        cells = [f"{ours:.3f} ({theirs:.2f})" for ours, theirs in zip(found, published, strict=True)]
        names = ["d", *(f"P(d < {tolerance})" for tolerance in TOLERANCES)]
        rows.append({"case": case, "size": size} | dict(zip(names, cells, strict=True)))
    print(f"{rows}\nThe slides' figures are in brackets. The largest gap is {gap:.3f}.")


if __name__ == "__main__":
    main()
