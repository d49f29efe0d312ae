"""Simulated studies for each starter, from truths that are not the starter's own model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit

Curve = Callable[[np.ndarray], np.ndarray]
Rng = np.random.Generator
_SHARES = (np.arange(4000) + 0.5) / 4000


@dataclass
class Study:
    """`targets` gives, for each kind of number, the call that estimates it and its true values.

    `alike` labels each dose or group so that those with equal labels truly have one distribution.
    """

    table: dict[str, np.ndarray]
    targets: dict[str, tuple[str, dict[str, Any], np.ndarray]]
    alike: dict[float, object] = field(default_factory=dict)
    benchmark: dict[str, Any] = field(default_factory=dict)
    true_dose: float = np.inf


def first_reaching(curve: Curve, level: float) -> float:
    doses = np.geomspace(1e-4, 100, 20_000)
    return float(min(doses[curve(doses) >= level], default=np.inf))


# Each rises from 0 at dose 0 to 1 at dose 100. BMDS has the first three among its shapes.
CURVES: dict[str, Curve] = {
    "hill": lambda d: d**2 / (d**2 + 20**2) * 1.04,
    "linear": lambda d: d / 100,
    "sublinear": lambda d: (d / 100) ** 2,
    "step": lambda d: 1.0 * (d >= 14),
    "supralinear": lambda d: np.log1p(d) / np.log(101),
    "two-phase": lambda d: 0.45 * d / (d + 1) + 0.554 * (d / 100) ** 3,
    "threshold": lambda d: np.maximum(d - 10, 0) / 90,
    "flat": lambda d: 0.0 * d,
}


def _standard(law: Any) -> Callable[[np.ndarray], np.ndarray]:
    return lambda shares: (law.ppf(shares) - law.mean()) / law.std()


def _contaminated(shares: np.ndarray) -> np.ndarray:
    """One value in twenty has five times the spread."""
    grid = np.linspace(-25, 25, 20_001)
    return np.interp(shares, 0.95 * stats.norm.cdf(grid) + 0.05 * stats.norm.cdf(grid / 5), grid) / np.sqrt(2.2)


# Quantile functions, with mean 0 and sd 1.
ERRORS = {"normal": _standard(stats.norm()), "skewed": _standard(stats.gamma(3)), "contaminated": _contaminated}


def _extra_risk(curve: str, doses: np.ndarray) -> np.ndarray:
    return 1 - np.exp(-CURVES[curve](doses))


def quantal(curve: str, rng: Rng) -> Study:
    dose = np.array([0, 10, 30, 100.0])
    risk = 0.05 + 0.95 * _extra_risk(curve, dose)
    table = {"dose": dose, "trials": np.full(4, 50), "events": rng.binomial(50, risk)}
    targets = {"risks": ("mean", {"at": {"dose": dose, "trials": 1}}, risk)}
    return Study(
        table,
        targets,
        dict(zip(dose, risk, strict=True)),
        {"bmr": 0.1},
        first_reaching(partial(_extra_risk, curve), 0.1),
    )


def litters(curve: str, rng: Rng) -> Study:
    """Twenty litters at each dose, whose log odds differ by a normal effect."""
    study, effects = quantal(curve, rng), stats.norm.ppf(_SHARES, 0, 0.8)
    odds = np.linspace(-8, 8, 801)
    centres = np.interp(logit(study.targets["risks"][2]), logit(expit(odds[:, None] + effects).mean(1)), odds)
    trials = 4 + rng.poisson(8, 80)
    events = rng.binomial(trials, expit(np.repeat(centres, 20) + rng.normal(0, 0.8, 80)))
    study.table = {"dose": np.repeat(study.table["dose"], 20), "trials": trials, "events": events}
    return study


def measured(curve: str, errors: str, widening: float, rng: Rng) -> Study:
    """Twenty controls and ten at each of four doses. The mean rises by four control sds."""
    doses = np.array([0, 3, 10, 30, 100.0])
    dose = np.repeat(doses, [20, 10, 10, 10, 10])
    rise = CURVES[curve](dose)
    y = 10 + 4 * rise + (1 + widening * rise) * ERRORS[errors](rng.random(len(dose)))
    targets = {"means": ("mean", {"at": {"dose": doses}}, 10 + 4 * CURVES[curve](doses))}
    alike, question = dict(zip(doses, CURVES[curve](doses), strict=True)), {"bmr": 1, "risk": "sd"}
    return Study({"dose": dose, "y": y}, targets, alike, question, first_reaching(CURVES[curve], 0.25))


def by_dose(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    doses = np.unique(table["dose"])
    groups = [table["y"][table["dose"] == dose] for dose in doses]
    figures = np.array([[len(each), each.mean(), each.std(ddof=1)] for each in groups])
    return {"dose": doses, "n": figures[:, 0].astype(int), "mean": figures[:, 1], "sd": figures[:, 2]}


def summarised(curve: str, errors: str, widening: float, rng: Rng) -> Study:
    study = measured(curve, errors, widening, rng)
    _, options, means = study.targets["means"]
    study.table = by_dose(study.table)
    study.targets = {"means": ("mean", {"at": options["at"] | {"n": 1}, "response": "mean"}, means)}
    return study


def _drawn(quantiles: list[Callable], sizes: list[int], rng: Rng, at: dict[str, Any] | None) -> tuple[np.ndarray, dict]:
    """Values from each quantile function; and as targets each mean, and each risk beyond the first one's 80% point."""
    y = np.concatenate([each(rng.random(size)) for each, size in zip(quantiles, sizes, strict=True)])
    whole, cutoff = np.array([each(_SHARES) for each in quantiles]), float(quantiles[0](np.array([0.8]))[0])
    risks = (whole > cutoff).mean(1)
    return y, {"means": ("mean", {"at": at}, whole.mean(1)), "risks": ("survival", {"y": cutoff, "at": at}, risks)}


def _shifted(errors: str, mean: float, sd: float = 1) -> Callable:
    return lambda shares: mean + sd * ERRORS[errors](shares)


def _responding(share: float) -> Callable:
    grid = np.linspace(4, 20, 4001)
    return lambda u: np.interp(u, (1 - share) * stats.norm.cdf(grid, 10) + share * stats.norm.cdf(grid, 13), grid)


GROUPS = {
    "shift": [_shifted("normal", mean) for mean in (10, 10.3, 11, 12)],
    "step, contaminated": [_shifted("contaminated", mean) for mean in (0, 0, 2, 2)],
    "log-normal, widening": [stats.lognorm(0.5, scale=median).ppf for median in (1, 1.2, 2, 3)],
    "some respond": [_responding(share) for share in (0, 0.1, 0.3, 0.6)],
    "flat": [_shifted("normal", 10)] * 4,
    "flat, skewed": [_shifted("skewed", 0)] * 4,
}


def groups(truth: str, rng: Rng) -> Study:
    sizes = [30, 15, 15, 12]
    y, targets = _drawn(GROUPS[truth], sizes, rng, {"group": [0, 1, 2, 3]})
    return Study({"group": np.repeat(range(4), sizes), "y": y}, targets, dict(enumerate(targets["means"][2])))


SAMPLES = {
    "skewed": _shifted("skewed", 0),
    "log-normal": stats.lognorm(0.8).ppf,
    "contaminated": _shifted("contaminated", 20),
    "two peaks": _responding(0.3),
}


def sample(truth: str, rng: Rng) -> Study:
    y, targets = _drawn([SAMPLES[truth]], [150], rng, None)
    return Study({"y": y}, targets)


def scatter(curve: str, errors: str, widening: float, rng: Rng) -> Study:
    x, at = rng.uniform(0, 100, 150), np.array([10, 30, 60, 90.0])
    y = 10 + 4 * CURVES[curve](x) + (1 + widening * CURVES[curve](x)) * ERRORS[errors](rng.random(150))
    return Study({"x": x, "y": y}, {"means": ("mean", {"at": {"x": at}}, 10 + 4 * CURVES[curve](at))})


def _cured(share: float, law: Any) -> Curve:
    return lambda t: share + (1 - share) * law.sf(t)


# Each arm's survival curve, the rows in each arm, and the times between which follow-up ends.
TRIALS: dict[str, tuple[list[Curve], int, tuple[float, float]]] = {
    "crossing hazards": ([stats.fisk(1.2, scale=500).sf, stats.gamma(4, scale=150).sf], 100, (600, 1500)),
    "cure": (
        [_cured(0.3, stats.lognorm(0.8, scale=150)), _cured(0.5, stats.lognorm(0.8, scale=200))],
        100,
        (700, 1500),
    ),
    "rare events": ([lambda t: 1 - 0.06 * t / 1000, lambda t: 1 - 0.02 * t / 1000], 300, (1000, 1000)),
    "heavy censoring": ([stats.gompertz(0.3, scale=700).sf, stats.gompertz(0.15, scale=700).sf], 150, (0, 1100)),
    "deaths on day 0": ([stats.gamma(0.4, scale=1500).sf, stats.gamma(0.5, scale=1500).sf], 60, (500, 1500)),
}
HORIZON, LANDMARKS = 800.0, np.array([200.0, 500.0, 800.0])


def trial(truth: str, rng: Rng) -> Study:
    """Times are recorded in whole days."""
    curves, size, follow_up = TRIALS[truth]
    days = np.linspace(0, 1600, 32_001)
    failure = np.concatenate([np.interp(rng.random(size), 1 - each(days), days, right=np.inf) for each in curves])
    end, at = rng.uniform(*follow_up, 2 * size), {"group": [0, 1]}
    table = {"time": np.round(np.minimum(failure, end)), "event": failure <= end, "group": np.repeat([0, 1], size)}
    restricted = np.array([HORIZON * each(HORIZON * _SHARES).mean() for each in curves])
    risks = np.array([1 - each(LANDMARKS) for each in curves])
    return Study(
        table,
        {
            "risks": ("cdf", {"y": LANDMARKS, "at": at}, risks),
            "means": ("mean", {"upper": HORIZON, "at": at}, restricted),
        },
    )


def fields(errors: str, rng: Rng) -> Study:
    """Thirty days at ten stations. A smooth field, unlike the starter's, is added to errors of the given kind."""
    sites = rng.uniform(0, 100, (10, 2))
    nearness = np.exp(-((sites[:, None] - sites) ** 2).sum(2) / (2 * 30**2)) + 1e-9 * np.eye(10)
    y = 20 + rng.multivariate_normal(np.zeros(10), nearness, 30).ravel() + 0.5 * ERRORS[errors](rng.random(300))
    east, north = np.tile(sites.T, 30)
    at = {"east": sites[:3, 0], "north": sites[:3, 1]}
    table = {"y": y, "east": east, "north": north, "replicate": np.repeat(range(30), 10)}
    return Study(table, {"means": ("mean", {"at": at}, np.full(3, 20.0))})


def surveys(errors: str, rng: Rng) -> Study:
    """One reading at each of 80 sites, of the same field and errors. The means are at three further sites."""
    sites = rng.uniform(0, 100, (83, 2))
    nearness = np.exp(-((sites[:, None] - sites) ** 2).sum(2) / (2 * 30**2)) + 1e-9 * np.eye(83)
    surface = 20 + rng.multivariate_normal(np.zeros(83), nearness)
    table = {"y": surface[3:] + 0.5 * ERRORS[errors](rng.random(80)), "east": sites[3:, 0], "north": sites[3:, 1]}
    return Study(table, {"means": ("mean", {"at": {"east": sites[:3, 0], "north": sites[:3, 1]}}, surface[:3])})


_BACKGROUND = np.array([0.2, 0.06, 0.015])  # among the controls, the share over each of the three lower grades


def _shifted_probit(curve: str, doses: np.ndarray) -> np.ndarray:
    return stats.norm.cdf(stats.norm.ppf(_BACKGROUND) + 2 * CURVES[curve](doses)[:, None])


def _hits(curve: str, rates: list[float], doses: np.ndarray) -> np.ndarray:
    """Each grade is passed at a rate of its own, so the odds are far from proportional."""
    return 1 - (1 - _BACKGROUND) * np.exp(-CURVES[curve](doses)[:, None] * rates)


# The chance of passing each of the three lower grades at each dose, and the cutoff of the benchmark dose.
GRADES: dict[str, tuple[Curve, int]] = {
    "hill, probit": (partial(_shifted_probit, "hill"), 1),
    "step, probit": (partial(_shifted_probit, "step"), 1),
    "linear, by grade": (partial(_hits, "linear", [2, 1, 0.4]), 1),
    "hill, only mild": (partial(_hits, "hill", [1.5, 0, 0]), 0),
    "supralinear, only severe": (partial(_hits, "supralinear", [0.6, 0.6, 0.6]), 2),
    "flat": (partial(_shifted_probit, "flat"), 1),
}


def graded(truth: str, rng: Rng) -> Study:
    """Fifty subjects at each dose."""
    (over, cutoff), doses = GRADES[truth], np.array([0, 10, 30, 100.0])
    dose = np.repeat(doses, 50)
    table = {"dose": dose, "grade": (rng.random((len(dose), 1)) < over(dose)).sum(axis=1)}
    targets = {"risks": ("survival", {"y": [0, 1, 2], "at": {"dose": doses}}, over(doses))}
    reached = first_reaching(lambda d: over(d)[:, cutoff], 0.1 + 0.9 * _BACKGROUND[cutoff])
    return Study(table, targets, dict(zip(doses, over(doses)[:, 0], strict=True)), {"cutoff": cutoff}, reached)


# A trait on which people differ, at equally likely values.
TRAITS = {
    "three classes": np.repeat([-1.5, 0, 2], [5, 4, 1]),
    "a normal trait": 1.2 * stats.norm.ppf(_SHARES),
    "no classes": np.zeros(1),
}


def questionnaire(truth: str, rng: Rng) -> Study:
    """Three hundred people answer six items of three levels, and leave one answer in twenty blank."""
    odds = TRAITS[truth][:, None, None] * np.linspace(0.6, 1.6, 6)[:, None] + np.linspace(-1, 1, 6)[:, None] + [1, -1]
    over = expit(odds)
    chances = -np.diff(over, axis=2, prepend=1, append=0)
    answers = (rng.random((300, 6, 1)) < over[rng.integers(len(over), size=300)]).sum(axis=2)
    answers = np.where(rng.random(answers.shape) < 0.05, np.nan, answers)
    patterns = np.array([[0] * 6, [1] * 6, [2] * 6, [0, 0, 1, 1, 2, 2]])
    targets = {
        "risks": ("density", {"y": [0, 1, 2], "response": "items1"}, chances[:, 0].mean(axis=0)),
        "patterns": ("density", {"y": patterns}, chances[:, range(6), patterns].prod(axis=2).mean(axis=0)),
    }
    return Study({f"items{k}": each for k, each in enumerate(answers.T, 1)}, targets)


def visits(truth: str, rng: Rng) -> Study:
    """Forty subjects have up to six visits. Their levels and their slopes differ, both by a law of the given kind."""
    level, slope = (SUBJECTS[truth](rng.random(40)) for _ in range(2))
    subject, time = np.nonzero(rng.random((40, 6)) < 0.85)
    y = 50 + 4 * level[subject] + (1 + 0.6 * slope[subject] + 0.3 * level[subject]) * time + rng.normal(0, 2, len(time))
    at, offset = np.array([0, 5.0]), SUBJECTS[truth](_SHARES).mean()
    means = 50 + 4 * offset + (1 + 0.9 * offset) * at
    return Study({"y": y, "time": time, "subject": subject}, {"means": ("mean", {"at": {"time": at}}, means)})


SUBJECTS = ERRORS | {"two peaks": lambda shares: (_responding(0.3)(shares) - 11) / 1.7}
EFFECTS = {"no spread": lambda shares: 0 * shares} | SUBJECTS


def studies(truth: str, rng: Rng) -> Study:
    """Fifteen studies of unequal sizes. The risk is the share of true effects that are harmful."""
    se, whole = rng.uniform(0.08, 0.4, 15), 0.3 + 0.3 * EFFECTS[truth](_SHARES)
    targets = {"means": ("mean", {"response": "effect"}, whole.mean(keepdims=True))}
    if whole.std() > 0.01:
        targets["risks"] = ("cdf", {"y": 0, "response": "effect"}, np.mean(whole < 0, keepdims=True))
    return Study({"estimate": rng.normal(rng.choice(whole, 15), se), "se": se}, targets)


_MEASURED = {
    "hill": ("hill", "normal", 0),
    "linear, widening": ("linear", "normal", 1),
    "step, contaminated": ("step", "contaminated", 0),
    "supralinear, skewed, widening": ("supralinear", "skewed", 0.5),
    "two-phase": ("two-phase", "normal", 0),
    "threshold": ("threshold", "normal", 0),
    "flat, skewed": ("flat", "skewed", 0),
}
_SCATTERED = ("hill", "linear, widening", "supralinear, skewed, widening", "step, contaminated")

TRUTHS: dict[str, dict[str, Callable[[Rng], Study]]] = {
    "quantal": {name: partial(quantal, name) for name in CURVES},
    "binomial": {name: partial(litters, name) for name in ("hill", "step", "supralinear", "flat")},
    "dose-response": {name: partial(measured, *parts) for name, parts in _MEASURED.items()},
    "summaries": {name: partial(summarised, *parts) for name, parts in _MEASURED.items()},
    "ordered-groups": {name: partial(groups, name) for name in GROUPS},
    "ordinal": {name: partial(graded, name) for name in GRADES},
    "latent-classes": {name: partial(questionnaire, name) for name in TRAITS},
    "survival": {name: partial(trial, name) for name in TRIALS},
    "density": {name: partial(sample, name) for name in SAMPLES},
    "head-tail": {name: partial(sample, name) for name in ("skewed", "contaminated", "two peaks")},
    "regression": {name: partial(scatter, *_MEASURED[name]) for name in _SCATTERED},
    "mixed": {name: partial(visits, name) for name in SUBJECTS},
    "meta-analysis": {name: partial(studies, name) for name in EFFECTS},
    "spatial": {name: partial(fields, name) for name in ("skewed", "contaminated")},
    "survey": {name: partial(surveys, name) for name in ("skewed", "contaminated")},
}
LEVELS = {"ordinal": "0,1,2,3"}  # a study may lack a grade
