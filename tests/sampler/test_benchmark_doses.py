"""Each draw's benchmark dose is its first root, to 0.1%."""

import pickle

import numpy as np
import pytest
from fitting import prior
from numpy.testing import assert_allclose
from scipy import optimize, stats

from ddplang.diagnostics import UsageError
from ddplang.posterior.benchmark_results import BenchmarkDose, Question
from ddplang.posterior.crossings import first_crossings

DOSES = np.array([0, 1, 3, 10, 30, 100.0])
TABLE = {"dose": np.repeat(DOSES, 2), "z": np.tile([0.0, 2], 6)}

# One model for every shape. Draws from its prior need no sampler.
CURVES = """
data y, u, dose, z: real; data k, n: count
const sign = 1
p ~ LogNormal(-1, 0.7); b ~ Gamma(2, 4); s ~ Gamma(4, 4); m ~ Gamma(20, 2)
x = log1p(dose)
f(x) ~ Spline(9, degree = 1, coef = Normal(0, 1))
kernel k ~ Binomial(n, 1 - 0.9 * exp(-b * abs(dose) ^ p))
kernel y ~ Normal(m + sign * (if dose > 0 then b * dose ^ p else 0), s)
kernel u ~ Normal(f(x) + z, s)
"""


def curves(table=TABLE, **settings):
    return prior(CURVES, table | {"n": np.full(len(table["z"]), 10)}, draws=300, **settings)


@pytest.fixture(scope="module")
def fit():
    return curves()


def power_root(fit, change, control=0.0, highest=100):
    p = np.asarray(fit["p"])
    root = (change / np.asarray(fit["b"]) + control**p) ** (1 / p)
    return np.where(root > highest, np.inf, root)


def first_root(doses, gaps):
    """By brute force, from a fine grid."""
    after, draw = (gaps >= 0).argmax(axis=1), np.arange(len(gaps))
    low, high = gaps[draw, after - 1], gaps[draw, after]
    return np.where(after > 0, doses[after - 1] + np.diff(doses)[after - 1] * low / (low - high), np.inf)


@pytest.mark.parametrize(
    ("curve", "root"),
    [
        (lambda x, c: (x / c) ** 0.05 - 1, lambda c: c),
        (lambda x, c: np.tanh(200 * np.log(x / c)), lambda c: c),
        (lambda x, c: np.where(x > c, 1.0, -1.0), lambda c: c),
        (lambda x, c: np.maximum(x / c - 1, 0) - 0.01, lambda c: 1.01 * c),
        (lambda x, c: 1e-3 - np.log(x / c) ** 2 + 1e3 * (x > 90), lambda c: c * np.exp(-(1e-3**0.5))),
    ],
    ids=["shallow", "steep", "jump", "corner", "a peak that barely crosses"],
)
def test_the_first_crossing_of_any_shape(curve, root):
    centres, grid = np.geomspace(1e-5, 50, 500)[:, None], np.geomspace(1e-6, 100, 45)
    found = first_crossings(grid, curve(grid, centres), lambda draws, which, at: curve(at[which], centres[draws]))
    assert_allclose(found, root(centres[:, 0]), rtol=1e-3)


def test_a_root_far_under_the_lowest_dose(fit):
    found, right = fit.benchmark(response="k"), power_root(fit, -np.log(0.9))
    assert right.min() < 1e-9
    assert_allclose(found, right, rtol=1e-3)
    assert "10% extra risk of k" in str(found) and "far under the lowest dose" in str(found)
    assert_allclose(fit.benchmark("dose", 0.2, "added", response="k"), power_root(fit, -np.log(0.7 / 0.9)), rtol=1e-3)


def test_doses_over_many_decades_with_no_zero():
    fit = curves({"dose": [1e-6, 1e-2, 1e6], "z": [0, 0, 0]})
    assert_allclose(fit.benchmark(response="k"), power_root(fit, -np.log(0.9), 1e-6, 1e6), rtol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_change_in_the_mean_follows_the_curve(sign):
    fit = curves(constants={"sign": sign})
    s, m = np.asarray(fit["s"]), np.asarray(fit["m"])
    assert_allclose(fit.benchmark(response="y"), power_root(fit, s), rtol=1e-3)
    assert_allclose(fit.benchmark("dose", 2, "sd", response="y"), power_root(fit, 2 * s), rtol=1e-3)
    assert_allclose(fit.benchmark("dose", 0.05, "relative", response="y"), power_root(fit, 0.05 * m), rtol=1e-3)
    shift = stats.norm.isf(0.01) - stats.norm.isf(0.01 + 0.1 * 0.99)
    assert_allclose(fit.benchmark("dose", p0=0.01, response="y"), power_root(fit, shift * s), rtol=1e-3)
    against = fit.benchmark(response="y", adverse="low" if sign > 0 else "high")
    assert against.share_infinite == 1 and "BMD > 100" in str(against) and "beyond the highest dose" in str(against)


@pytest.mark.parametrize("at", [None, {"z": 1}])
def test_the_first_of_many_roots_with_a_covariate(fit, at):
    doses = np.append(0, np.geomspace(1e-4, 100, 8000))
    f, s = np.asarray(fit.evaluate("f", at={"dose": doses}))[0], np.asarray(fit["s"]).T
    risks = np.mean([stats.norm.sf(2, f + z, s) for z in ([1] if at else [0, 2])], axis=0)
    gaps = risks - risks[:, :1] - 0.1
    assert (np.diff(gaps >= 0).sum(axis=1) > 2).mean() > 0.1
    found = fit.benchmark("dose", 0.1, "added", cutoff=2, adverse="high", at=at, response="u")
    assert_allclose(found[0], first_root(doses, gaps), rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mixture",
    [
        "locations { f(x) ~ GP(Matern52(sd = 1, range = 1)); mu = f(x) }; masses dirichlet(0.5)",
        "locations { mu ~ Normal(0, 2) }; masses logit_sticks(x - 2, 1)",
    ],
)
def test_a_mixture_whose_locations_or_masses_follow_the_dose(mixture):
    source = f"data y, dose: real; x = log1p(dose); mixture G {{ {mixture} }}; kernel y ~ Normal(mu, 0.3)"
    fit, doses = prior(source, TABLE, draws=100), np.append(0, np.geomspace(1e-3, 100, 5000))
    means, sd = np.asarray(fit.mean(at={"dose": doses}))[0], np.sqrt(np.asarray(fit.variance(at={"dose": 0}))).T
    found = fit.benchmark("dose", 0.5, "sd", adverse="low")
    assert_allclose(found[0], first_root(doses, (means[:, :1] - means) / sd - 0.5), rtol=1e-3)


def test_between_levels_the_bounds_are_tested_doses():
    question = Question("arm", "y", 1, "sd", None, None, False, (0, 5, 50, 500), has_gaps=True)
    found = BenchmarkDose.answering(question, np.linspace(10, 60, 1001)[None])
    assert (found.bmdl, found.bmd, found.bmdu) == (5, 35, 500)
    assert found.summary()[0]["lower"] == 5 and "only at the tested doses" in str(found)
    assert str(pickle.loads(pickle.dumps(found))) == str(found.copy()) == str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "which response"),
        ({"response": "y", "bmr": 0.1}, "say what is adverse"),
        ({"response": "y", "risk": "sd", "p0": 0.05}, "no `cutoff` or `p0`"),
        ({"response": "y", "risk": "relative", "bmr": -1}, "positive `bmr`"),
        ({"response": "k", "bmr": 10}, "between 0 and 1"),
        ({"response": "k", "bmr": [0.1, 0.2]}, "one finite number"),
        ({"response": "k", "column": "z"}, "not an individual's response to `z`"),
        ({"response": "k", "column": "n"}, "that a response depends on"),
        ({"response": "u", "at": {"dose": 1}}, "itself varies"),
        ({"response": "u", "at": {"z": [0, 1]}}, "one value"),
    ],
)
def test_a_question_with_no_answer_is_refused(fit, options, message):
    with pytest.raises(UsageError, match=message):
        fit.benchmark(**options)


@pytest.mark.slow
def test_a_table_of_means_gives_the_dose_for_one_individual():
    source = """
    data dose, m: real; data s: positive; data n: count
    b ~ Gamma(2, 4); sigma ~ Gamma(4, 4)
    kernel m ~ SampleMean(n, 10 - b * dose, sigma); kernel s ~ SampleSD(n, sigma)
    """
    fit = prior(source, {"dose": DOSES, "n": [20] * 6}, draws=100)
    assert_allclose(fit.benchmark(), np.asarray(fit["sigma"] / fit["b"]), rtol=1e-3)


def test_a_cutoff_for_a_binomial_is_of_the_count_in_a_row(fit):
    start = stats.binom.sf(2, 10, 0.1)
    risk = optimize.brentq(lambda p: stats.binom.sf(2, 10, p) - start - 0.1 * (1 - start), 0, 1)
    assert_allclose(fit.benchmark(cutoff=2, response="k"), power_root(fit, -np.log((1 - risk) / 0.9)), rtol=1e-3)
