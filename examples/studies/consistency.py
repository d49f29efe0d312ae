"""Five logistic models on litters whose risk has two peaks. Only the DDP's predictive approaches the truth."""

import warnings

import numpy as np
from scipy.stats import binom
from truths import EXAMPLES, LITTER_DOSES, PUPS, SUSCEPTIBLE, litter_risks, litters

import ddplang

MODELS = ("plain", "free_link", "random_effect", "beta_binomial", "ddp")
REPLICATES = (20, 200, 2000)
COUNTS = np.arange(PUPS + 1)


def distance_from_truth(model: ddplang.Model, replicates: int) -> float:
    """The total variation between the predictive and the true law of a new litter, averaged over the doses."""
    data = litters(np.random.default_rng(1), replicates)
    fit = model.sample(data, chains=2, draws=500, thin=2, warmup=500, seed=1, progress=False)
    with warnings.catch_warnings(action="ignore"):  # a new litter's effect is meant to be a fresh draw
        at = {"dose": LITTER_DOSES, "pups": PUPS} | ({"litter": "new"} if "data litter" in model.source else {})
        predictive = np.mean(fit.density(COUNTS, at=at), axis=(0, 1))
    resistant, susceptible = (binom.pmf(COUNTS, PUPS, risk[:, None]) for risk in litter_risks(LITTER_DOSES))
    truth = (1 - SUSCEPTIBLE) * resistant + SUSCEPTIBLE * susceptible
    return float(abs(predictive - truth).sum(axis=1).mean() / 2)


def main() -> None:
    rows = ddplang.Table()
    for name in MODELS:
        model = ddplang.compile(EXAMPLES / "logistic" / f"{name}.ddp")
        rows.append({"model": name} | {f"{n} litters": round(distance_from_truth(model, n), 3) for n in REPLICATES})
    print(rows)


if __name__ == "__main__":
    main()
