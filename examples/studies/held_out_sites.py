"""The spatial DDP against a single Gaussian process, on fields that are not Gaussian.

A fifth of the readings are held out, and so are all those of a sixth of the sites.
"""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm
from truths import EXAMPLES, rainfall

import ddplang

SITES, DAYS, UNSEEN_SITES, FIELDS = 36, 40, 6, 6
MIXTURE = (EXAMPLES / "rainfall.ddp").read_text()
# With so large a concentration every day has a surface of its own: independent draws of one process.
SINGLE_PROCESS = MIXTURE.replace("concentration ~ Gamma(2, 0.5)", "const concentration = 1e100")


def scores(model: ddplang.Model, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    data = rainfall(rng, SITES, DAYS)
    unseen = np.tile(np.arange(SITES) < UNSEEN_SITES, DAYS)
    held = unseen | (rng.uniform(size=len(unseen)) < 0.2)
    fit = model.sample(
        {name: each[~held] for name, each in data.items()},
        chains=2,
        draws=200,
        thin=2,
        warmup=300,
        seed=1,
        progress=False,
    )
    surface = np.asarray(fit.predict({name: each[held] for name, each in data.items()}, noise=False))
    law = norm(surface, np.sqrt(np.asarray(fit["noise"]))[..., None])
    log_scores = logsumexp(law.logpdf(data["rain"][held]), axis=(0, 1)) - np.log(fit.chains * fit.draws)
    covered = abs(law.cdf(data["rain"][held]).mean(axis=(0, 1)) - 0.5) < 0.45
    return [each[where].mean() for where in (~unseen[held], unseen[held]) for each in (log_scores, covered)]


def main() -> None:
    names = ("log score", "90% covers", "log score, new sites", "90% covers, new sites")
    rows = ddplang.Table()
    for name, source in (("spatial DDP", MIXTURE), ("single process", SINGLE_PROCESS)):
        model = ddplang.compile(source)
        figures = np.mean([scores(model, seed) for seed in range(FIELDS)], axis=0).round(3)
        rows.append({"model": name} | dict(zip(names, figures.tolist(), strict=True)))
    print(rows)


if __name__ == "__main__":
    main()
