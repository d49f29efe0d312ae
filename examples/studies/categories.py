"""The two examples with levels, against proportional odds and against latent classes fitted by EM."""

from pathlib import Path

import numpy as np
from scipy import optimize
from scipy.special import expit, softmax

import ddplang

EXAMPLES = Path(__file__).parents[1]
GRADES = ["none", "some", "marked"]


def fitted(model: str, table: str) -> tuple[ddplang.Fit, np.ndarray]:
    path = EXAMPLES / "data" / table
    fit = ddplang.compile(EXAMPLES / model).sample(path, seed=1, cores=1)
    print(f"{model}: {fit.status}")
    return fit, np.loadtxt(path, str, delimiter=",", skiprows=1)


def compare(label: str, draws: np.ndarray, classical: float) -> None:
    lower, upper = np.quantile(draws, [0.025, 0.975])
    print(f"  {label}: {float(np.mean(draws)):.3f} ({lower:.3f} to {upper:.3f}) against {classical:.3f}")


def proportional_odds() -> None:
    fit, cells = fitted("arthritis.ddp", "arthritis.csv")
    treated, male, age = cells[:, 0] == "treated", cells[:, 1] == "male", cells[:, 2].astype(float)
    seen = cells[:, 3:] == GRADES

    def chances(theta: np.ndarray, treated: np.ndarray | bool) -> np.ndarray:
        location = theta[2] * treated + theta[3] * male + theta[4] * (age - age.mean()) / 10
        return np.diff(expit(np.cumsum([theta[0], np.exp(theta[1])]) - location[:, None]), prepend=0, append=1)

    best = optimize.minimize(lambda theta: -np.log(chances(theta, treated)[seen]).sum(), np.zeros(5)).x
    print(f"  proportional odds has a log odds ratio of {best[2]:.3f}")
    for arm in ("placebo", "treated"):
        for grade, chance in zip(GRADES, chances(best, arm == "treated").mean(axis=0), strict=True):
            compare(f"{grade} under {arm}", fit.density(grade, at={"treatment": arm}, average=True), chance)
    print(fit.tests())


def by_em(yes: np.ndarray, classes: int, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The log likelihood, and each row's chance of being in each class."""
    members = rng.dirichlet(np.ones(classes), len(yes))
    for _ in range(300):
        p = np.clip(members.T @ yes / members.sum(axis=0)[:, None], 1e-12, 1 - 1e-12)
        joint = np.log(members.mean(axis=0)) + yes @ np.log(p).T + ~yes @ np.log1p(-p).T
        members = softmax(joint, axis=1)
    return np.logaddexp.reduce(joint, axis=1).sum(), members


def latent_classes() -> None:
    fit, cells = fitted("pathologists.ddp", "carcinoma.csv")
    yes, rng = cells == "carcinoma", np.random.default_rng(1)
    best = {k: max((by_em(yes, k, rng) for _ in range(5)), key=lambda found: found[0]) for k in (2, 3, 4)}
    for k, (likelihood, _) in best.items():
        bic = np.log(len(yes)) * (k * (yes.shape[1] + 1) - 1) - 2 * likelihood
        print(f"  EM with {k} classes: log likelihood {likelihood:.2f}, BIC {bic:.1f}")
    clusters, classes = np.asarray(fit.clusters()["cluster"]), best[3][1].argmax(axis=1)
    for cluster in np.unique(clusters):
        own = clusters == cluster
        counts = np.bincount(classes[own], minlength=3)
        print(f"  cluster {cluster}: {yes[own].mean():.0%} of ratings are carcinoma; slides in EM's classes: {counts}")


if __name__ == "__main__":
    proportional_odds()
    latent_classes()
