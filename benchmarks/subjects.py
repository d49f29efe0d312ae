"""Times a logistic model with a latent intercept and slope for thousands of subjects, with default settings."""

import argparse
import resource
import time

import numpy as np
from scipy.special import expit

import ddplang

MODEL = """
data event, treated: flag
data visit: real
data subject: group

arm ~ Normal(0, 2.5)
latent u per subject ~ MvNormal(mu, Sigma)
kernel event ~ Bernoulli(logistic(u[1] + u[2] * visit + arm * treated))
"""
LAWS = {
    "normal": "mu ~ MvNormal([0, 0], diag([4, 4])); Sigma ~ InvWishart(4, diag([1, 1]))",
    "mixture": """
        mixture G per subject {
          locations normal_inverse_wishart([0, 0], 0.25, 5, diag([1, 1]))
          masses dirichlet(1)
        }""",
}


def study(subjects: int, visits: int = 8) -> dict[str, np.ndarray]:
    """Three subjects in ten start higher and get worse. The treatment adds 0.5 to the log odds."""
    rng = np.random.default_rng(1)
    lines = rng.normal(np.where(rng.random((subjects, 1)) < 0.3, [1.5, 1], [-1, 0]), [1, 0.5])
    subject, visit = np.repeat(range(subjects), visits), np.tile(np.linspace(-1, 1, visits), subjects)
    odds = lines[subject, 0] + lines[subject, 1] * visit + 0.5 * (subject % 2)
    return {"subject": subject, "visit": visit, "treated": subject % 2, "event": rng.random(len(odds)) < expit(odds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("law", choices=LAWS, help="of the subjects' intercepts and slopes")
    parser.add_argument("--subjects", type=int, default=5000)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--budget", type=float, help="the most seconds of sampling")
    options = parser.parse_args()
    model, table, began = ddplang.compile(MODEL + LAWS[options.law]), study(options.subjects), time.perf_counter()
    fit = model.sample(table, seed=1, cores=options.cores, budget=options.budget, progress=False)
    print(fit)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{seconds:.0f} seconds, {time.process_time():.0f} of CPU in all, and {peak:.0f} MiB")


if __name__ == "__main__":
    main()
