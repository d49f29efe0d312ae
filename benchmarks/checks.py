"""How often the checks fail a right model, and how often they find a wrong one, over simulated studies."""

from __future__ import annotations

import argparse
import time
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit

import ddplang
from ddplang.posterior.checks.verdict import Adequacy

Data = dict[str, Any]

MODELS = {
    "groups": """
        data y, z: real; data arm: group
        order rising on arm { increasing }
        slope ~ Normal(0, 3)
        mixture G {
          locations {
            mu(arm) ~ Ordered(rising, start = Normal(0, 3), step = Spike(0, 0.5, HalfNormal(2)))
            s2 ~ InvGamma(2, 1)
          }
          masses dirichlet(1)
        }
        kernel y ~ Normal(mu(arm) + slope * z, var = s2)""",
    "line": """
        data y, x: real; data site: group
        a ~ Normal(0, 5); b ~ Normal(0, 5); s ~ HalfNormal(3); t ~ HalfNormal(2)
        u(site) ~ Normal(0, t)
        kernel y ~ Normal(a + b * x + u(site), s)""",
    "counts": """
        data y: count; data x: real
        a ~ Normal(0, 3); b ~ Normal(0, 3)
        kernel y ~ Poisson(exp(a + b * x))""",
    "quantal": """
        data events, trials: count; data dose: real; data litter: group
        const spread = 0.001
        f(dose) ~ Monotone(increasing, 5, degree = 1, start = Normal(-2, 2), step = Spike(0, 0.3, HalfNormal(2)))
        u(litter) ~ Normal(0, spread)
        kernel events ~ Binomial(trials, logistic(f(dose) + u(litter)))""",
    "survival": """
        data lo, hi: real; data arm: group
        order longer on arm { increasing }
        m(arm) ~ Ordered(longer, start = Normal(0, 3), step = Spike(0, 0.5, HalfNormal(1)))
        shape ~ LogNormal(0, 1)
        kernel t ~ Weibull(shape, exp(m(arm))) censored between lo and hi""",
    "units": """
        data y: real; data subject, arm: group
        order rising on arm { increasing }
        shift(arm) ~ Ordered(rising, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(2)))
        s ~ HalfNormal(2)
        mixture G per subject { locations { mu ~ Normal(0, 3) }; masses dirichlet(2) }
        kernel y ~ Normal(mu + shift(arm), s)""",
    "field": """
        data y, x: real
        s ~ HalfNormal(1)
        f(x) ~ GP(Matern32(sd = 1, range = 0.2))
        kernel y ~ Normal(f(x), s)""",
    "spiked": """
        data y: real; data arm: group
        p ~ Beta(1, 1); m(arm) ~ Normal(0, 2); s ~ HalfNormal(1)
        kernel y ~ Spike(0, p, LogNormal(m(arm), s)) rounded to 0.5""",
    "vector": """
        data a, b: real; data kind: group
        mixture G {
          head labelled by kind {
            Well { mu ~ MvNormal([0, 0], diag([1, 1])) }
            Ill { mu ~ MvNormal([3, 3], diag([1, 1])) }
            masses ~ Dirichlet(2, 2)
          }
        }
        Sigma ~ InvWishart(4, diag([1, 1]))
        kernel (a, b) ~ MvNormal(mu, Sigma)""",
    "shares": """
        data a, b, c: real
        k ~ Gamma(2, 1)
        kernel (a, b, c) ~ Dirichlet(k, 1.5 * k, 2 * k)""",
    "risks": """
        data first, second: positive; data cause: count
        mixture G { locations { r ~ LogNormal(0, 2); q ~ LogNormal(0, 2) }; masses dirichlet(1) }
        kernel first ~ Exponential(r) censored right if cause != 1
        kernel second ~ Exponential(q) censored right if cause != 2""",
}


def groups(rng: Generator, means: Any, size: int, sds: Any = 1.0, confounding: float = 0.0, gap: float = 0.0) -> Data:
    arm = np.repeat(np.arange(len(means)), size)
    z = rng.normal(confounding * arm)
    noise = rng.normal(gap * (rng.random(len(arm)) < 0.3))
    return {"y": np.take(means, arm) + z + np.broadcast_to(sds, len(means))[arm] * noise, "z": z, "arm": arm}


def line(rng: Generator, size: int, sites: int = 2, error: Callable[..., np.ndarray] | None = None) -> Data:
    x, site = rng.uniform(-1, 1, size), np.arange(size) % sites
    noise = error(rng, x, site) if error else rng.normal(size=size)
    return {"y": x + rng.normal(size=sites)[site] + noise, "x": x, "site": site}


def counts(rng: Generator, size: int, mean: float, shape: float = 1e6, zeros: float = 0.0) -> Data:
    x = rng.uniform(-1, 1, size)
    return {
        "y": rng.poisson(mean * np.exp(x / 2) * rng.gamma(shape, 1 / shape, size)) * (rng.random(size) > zeros),
        "x": x,
    }


def quantal(rng: Generator, risks: Any, trials: int, rows: int = 1, spread: float = 0.0) -> Data:
    dose, risk = np.repeat(np.arange(len(risks)), rows), np.repeat(risks, rows)
    events = rng.binomial(trials, expit(rng.normal(np.log(risk / (1 - risk)), spread)))
    return {"events": events, "trials": [trials] * len(dose), "dose": dose, "litter": np.arange(len(dose))}


def survival(
    rng: Generator, size: int, scales: Any, ends: Any, shapes: Any = (1.5, 1.5), cured: float = 0.0, visits: float = 0.0
) -> Data:
    """Each arm has its own length of follow-up. With `visits`, an event is seen only at the next one."""
    arm = np.repeat([0, 1], size)
    time = np.where(rng.random(2 * size) < cured, 1e9, np.take(scales, arm) * rng.weibull(np.take(shapes, arm)))
    end, low, high = np.take(ends, arm) * rng.uniform(0.2, 1, 2 * size), time, time
    if visits:
        gap = visits * rng.uniform(0.5, 1.5, 2 * size)
        low, end = time // gap * gap, np.ceil(end / gap) * gap
        high = low + gap
    return {"lo": np.where(time < end, low, end), "hi": np.where(time < end, high, np.nan), "arm": arm}


def units(rng: Generator, shift: float, subjects: int = 30, sd: float = 1.0) -> Data:
    subject = np.repeat(np.arange(subjects), 6)
    return {
        "y": rng.normal(rng.normal(0, sd, subjects)[subject] + shift * (subject % 2)),
        "subject": subject,
        "arm": subject % 2,
    }


def field(rng: Generator, growth: float = 0.0) -> Data:
    x = np.linspace(0, 1, 120)
    scaled = abs(x - x[:, None]) * 3**0.5 / 0.2
    curve = np.linalg.cholesky((1 + scaled) * np.exp(-scaled) + 1e-9 * np.eye(len(x))) @ rng.normal(size=len(x))
    return {"y": rng.normal(curve, 0.3 * np.exp(growth * (x - 0.5))), "x": x}


def spiked(rng: Generator, zeros: Any) -> Data:
    arm = np.repeat([0, 1], 100)
    return {"y": np.round(2 * rng.lognormal(arm, 0.6) * (rng.random(200) > np.take(zeros, arm))) / 2, "arm": arm}


def vector(rng: Generator, bend: float = 0.0) -> Data:
    """`b` is mostly blank where `a` is high, and a third of the rows are labelled."""
    ill, (first, second) = rng.random(200) < 0.4, rng.normal(size=(2, 200))
    a, b = 3 * ill + first, 3 * ill + 0.7 * first + 0.7 * second + bend * (first**2 - 1)
    kind = np.where(rng.random(200) < 1 / 3, np.where(ill, "Ill", "Well"), "")
    return {"a": a, "b": np.where(rng.random(200) < expit(2 * (a - 2.5)), np.nan, b), "kind": kind}


def shares(rng: Generator) -> Data:
    return dict(zip("abc", rng.dirichlet([2, 3, 4], 100).T, strict=True))


def risks(rng: Generator, shape: float = 1.0) -> Data:
    """A shared frailty makes each cause's censoring of the other informative."""
    times = rng.weibull([[shape], [1]], (2, 200)) * rng.choice([0.2, 3], 200)
    return {"first": times.min(axis=0), "second": times.min(axis=0), "cause": times.argmin(axis=0) + 1}


def normal_errors(mean: Callable[..., Any] = lambda *_: 0, sd: Callable[..., Any] = lambda *_: 1) -> Callable[..., Any]:
    return lambda rng, x, site: rng.normal(mean(x, site), sd(x, site), len(x))


def study(model: str, make: Callable[..., Data], constants: Data | None = None, **given: Any) -> tuple[str, Any, Any]:
    return model, partial(make, **given), constants


RISING, FLAT = [0.03, 0.05, 0.15, 0.4, 0.8], [0.1] * 5
RIGHT = {
    "2 tied groups of 200": study("groups", groups, means=[0, 0], size=200),
    "5 tied groups of 5": study("groups", groups, means=[0] * 5, size=5),
    "20 groups of 10, with two modes": study("groups", groups, means=[0] * 10 + [1] * 10, size=10, gap=4),
    "3 rising groups, reversed by a confounder": study("groups", groups, means=[0, 0.5, 0.5], size=50, confounding=-2),
    "a line, 20 rows": study("line", line, size=20),
    "a line, 100 sites of 5 rows": study("line", line, size=500, sites=100),
    "a line, an effect for each of 100 rows": study("line", line, size=100, sites=100),
    "rare counts, 300 rows": study("counts", counts, size=300, mean=0.1),
    "large counts, 30 rows": study("counts", counts, size=30, mean=50),
    "5 rising doses, one row of 50 each": study("quantal", quantal, risks=RISING, trials=50),
    "5 flat doses, one row of 10 each": study("quantal", quantal, risks=FLAT, trials=10),
    "5 flat doses, 8 litters each": study("quantal", quantal, {"spread": 1}, risks=FLAT, trials=12, rows=8, spread=1),
    "survival, unequal follow-up": study("survival", survival, size=100, scales=(1, 1), ends=(0.7, 3)),
    "survival, 2% with events": study("survival", survival, size=300, scales=(9, 9), ends=(1, 1)),
    "survival, seen at visits": study("survival", survival, size=60, scales=(1, 1), ends=(2, 3), visits=0.5),
    "30 subjects in tied arms": study("units", units, shift=0),
    "a Gaussian process": study("field", field),
    "rounded values with a spike": study("spiked", spiked, zeros=(0.3, 0.3)),
    "a labelled vector, blank where high": study("vector", vector),
    "shares of a whole": study("shares", shares),
    "dependent competing risks": study("risks", risks),
}
WRONG = {
    "a lower and wider group, 200 each": study("groups", groups, means=[0, -0.3], size=200, sds=[1, 3]),
    "a lower and wider group, 50 each": study("groups", groups, means=[0, -0.3], size=50, sds=[1, 3]),
    "a group 1 sd lower, 30 each": study("groups", groups, means=[0, -1], size=30),
    "a downturn of 2 sd, 5 groups of 10": study("groups", groups, means=[0, 1, 2, 3, 1], size=10),
    "a line through a curve, 100 rows": study("line", line, size=100, error=normal_errors(lambda x, _: 2.5 * x**2)),
    "a missing interaction, 200 rows": study("line", line, size=200, error=normal_errors(lambda x, s: 2 * x * s)),
    "one site twice as wide, 200 rows": study("line", line, size=200, error=normal_errors(sd=lambda _, s: 1 + s)),
    "lognormal errors, 50 rows": study("line", line, size=50, error=lambda rng, x, _: rng.lognormal(0 * x)),
    "t(3) errors, 200 rows": study("line", line, size=200, error=lambda rng, x, _: rng.standard_t(3, len(x))),
    "counts with twice the variance, 100 rows": study("counts", counts, size=100, mean=4, shape=4),
    "counts with 15% extra zeros, 100 rows": study("counts", counts, size=100, mean=4, zeros=0.15),
    "a risk that falls from 60% to 20%, rows of 50": study(
        "quantal", quantal, risks=[0.05, 0.1, 0.3, 0.6, 0.2], trials=50
    ),
    "litter effects left out, 8 litters a dose": study("quantal", quantal, risks=RISING, trials=12, rows=8, spread=1),
    "crossing survival, 100 each": study("survival", survival, size=100, scales=(1, 1), ends=(3, 3), shapes=(2, 0.8)),
    "40% cured, 100 each": study("survival", survival, size=100, scales=(1, 1), ends=(6, 6), cured=0.4),
    "40% cured, seen at visits": study(
        "survival", survival, size=100, scales=(1, 1), ends=(6, 6), cured=0.4, visits=0.5
    ),
    "5 against 25 events, in the wrong order": study("survival", survival, size=500, scales=(13, 4.5), ends=(1, 1)),
    "an arm of 15 subjects 2 sd lower": study("units", units, shift=-2),
    "a Gaussian process with growing noise": study("field", field, growth=2.5),
    "a spike of 10% against 45%": study("spiked", spiked, zeros=(0.1, 0.45)),
    "a vector with a curved dependence": study("vector", vector, bend=1),
    "a competing risk with a rising hazard": study("risks", risks, shape=4),
}
SLIGHT = {
    "a group 1 sd higher and 30% wider, 100 each": study("groups", groups, means=[0, 1], size=100, sds=[1, 1.3]),
    "40% cured in tied arms, unequal follow-up": study(
        "survival", survival, size=100, scales=(1, 1), ends=(1.5, 8), cured=0.4
    ),
    "t(30) errors, 50,000 rows": study("line", line, size=50_000, error=lambda rng, x, _: rng.standard_t(30, len(x))),
}
TABLES = {"a right model": RIGHT, "a wrong model": WRONG, "what should be no conflict": SLIGHT}

compiled = cache(lambda name: ddplang.compile(MODELS[name]))


def outcome(model: str, make: Callable[[Generator], Data], constants: Data | None, seed: int) -> tuple[set[str], float]:
    """The kinds of check that failed, and the CPU seconds of all the checks."""
    settings = {"chains": 1, "draws": 240, "warmup": 200, "thin": 1, "seed": seed, "cores": 1, "progress": False}
    fit = compiled(model).sample(make(np.random.default_rng(seed)), constants=constants, **settings)
    failed, began = {row["check"] for row in fit.checks() if not row["passed"]}, time.process_time()
    if seed == 1:
        Adequacy.of(fit.fitted, ())
    return failed, time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the studies whose table, model or name holds one of these")
    parser.add_argument("--studies", type=int, default=200, help="for a right model; the others get half as many")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ddplang.DdpWarning)
    for title, table in TABLES.items():
        print(f"\n| {title} | inadequate | conflict | most often | ms |\n| --- | --- | --- | --- | --- |")
        for name, (model, *rest) in table.items():
            if not options.words or any(word in f"{title} {model} {name}" for word in options.words):
                count = options.studies // (1 if table is RIGHT else 2)
                failures, seconds = zip(*(outcome(model, *rest, seed + 1) for seed in range(count)), strict=True)
                kinds = Counter(kind for failed in failures for kind in sorted(failed))
                rates = f"{np.mean(list(map(bool, failures))):.1%} | {kinds['order'] / count:.1%}"
                usual = ", ".join(kind for kind, _ in kinds.most_common(2))
                print(f"| {name} | {rates} | {usual} | {1000 * seconds[0]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
