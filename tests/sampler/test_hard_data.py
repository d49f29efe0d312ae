"""Data on which other tools have been reported to fail, each with its right answer."""

import numpy as np
import pytest
from fitting import NORMALS, ORDERED, assert_mean, sample
from numpy.testing import assert_allclose
from scipy import stats

from ddplang.diagnostics import DataError, DdpWarning, SamplingError

pytestmark = pytest.mark.filterwarnings("error::ddplang.diagnostics.DdpWarning")

SCALED = """
data y: real
const shape = 2; const rate = 2; const spread = 1; const centre = 0; const width = 2
M ~ Gamma(shape, rate)
mixture G {
  locations { mu ~ Normal(mean(y) + centre * sd(y), width * sd(y)); sigma ~ HalfNormal(spread * sd(y)) }
  masses dirichlet(M)
}
kernel y ~ Normal(mu, sigma)
"""
BY_UNIT = """
data y: real; data unit: group
mixture G per unit { locations { mu ~ Normal(0, 30) }; masses dirichlet(1) }
kernel y ~ Normal(mu, 1)
"""
CENSORED = """
data y: real; data lost: flag
const sd = 1
mixture G { locations { mu ~ Normal(0, sd) }; masses dirichlet(1) }
kernel y ~ Normal(mu, 1) censored right if lost
"""


def normals(means, seed=0):
    return np.random.default_rng(seed).normal(means)


def assert_integrates_to_one(fit, grid):
    assert_allclose(np.trapezoid(fit.density(grid), grid), fit.cdf(grid[-1]) - fit.cdf(grid[0]), atol=1e-4)
    assert_allclose(fit.cdf(np.inf), 1)


def test_sixty_separate_groups():
    y = normals(np.repeat(np.arange(-30, 30) * 50, 8))
    fit = sample(NORMALS, {"y": y}, draws=20, warmup=3000, constants={"k": 1e-6, "a": 5, "b": 5})
    assert 60 <= np.median(fit["G.clusters"]) <= 62
    assert_integrates_to_one(fit, np.linspace(-1600, 1600, 12_001))


def test_a_large_mass():
    """Components that are all alike leave the partition to its prior."""
    fit = sample(NORMALS, {"y": normals(np.zeros(200))}, draws=500, constants={"M": 50, "k": 1e8, "a": 1e8, "b": 1e8})
    assert_mean(fit["G.clusters"], (50 / (50 + np.arange(200))).sum())
    assert_integrates_to_one(fit, np.linspace(-6, 6, 201))


def test_a_tiny_mass():
    fit = sample(NORMALS, {"y": normals(np.zeros(50))}, constants={"M": 1e-4})
    assert np.mean(fit["G.clusters"]) < 1.05
    assert_integrates_to_one(fit, np.linspace(-6, 6, 401))


def test_a_vague_mass_does_not_stick_at_zero():
    """Given one cluster, the data say next to nothing about how small a small mass is."""
    fit = sample(SCALED, {"y": normals(np.zeros(50))}, draws=5000, constants={"shape": 0.01, "rate": 0.01})
    mass, law = np.asarray(fit["M"]), stats.gamma(0.01, scale=100)
    assert np.isfinite(mass).all() and (mass.max(axis=1) > 0.05).all()
    assert_mean((mass < 1e-40) - law.cdf(1e-40) / law.cdf(1e-5) * (mass < 1e-5), 0)


def test_an_outlier_gets_its_own_cluster():
    fit = sample(NORMALS, {"y": [*normals(np.zeros(100)), 1e6]}, chains=4)
    assert np.isfinite(fit.fitted.log_likelihood).all() and np.min(fit["G.clusters"]) >= 2
    assert_mean(fit.survival(1e3) + fit.cdf(-1e3), 1 / 102, slack=1e-4)


def test_units_of_any_size():
    """The likelihood of the longest underflows in every component."""
    sizes, means = [1, 3, 15, 500], [-40, -15, 10, 40]
    y, units = normals(np.repeat(means, sizes)), np.repeat(list("abcd"), sizes)
    order = np.random.default_rng(0).permutation(len(y))
    fit = sample(BY_UNIT, {"y": y[order], "unit": units[order]}, draws=1000)
    assert np.isfinite(fit.fitted.log_likelihood).all()
    expected = [y[units == unit].sum() / (size + 1 / 900) for unit, size in zip("abcd", sizes, strict=True)]
    assert_mean(fit.mean(at={"unit": list("abcd")}), expected)


WEEKS = np.round(normals(np.full(1000, 39)))


@pytest.mark.parametrize(
    ("source", "y", "constants"),
    [
        (NORMALS, [0] * 500 + [1] * 500, {}),
        (SCALED, [0] * 500 + [1] * 500, {}),
        (NORMALS, [3.5] * 20, {}),
        (NORMALS, WEEKS, {"m": 39, "k": 0.01, "b": 0.1}),
        (SCALED, WEEKS, {}),
        (SCALED, [0] * 30 + [*normals(np.full(100, 5))], {}),
    ],
)
def test_ties_that_collapse_the_scale_stop_the_run(source, y, constants):
    with pytest.raises(SamplingError, match="ties.*`y` exactly.*rounded to"):
        sample(source, {"y": y}, chains=4, draws=None, warmup=None, constants=constants)


def test_rounding_mends_the_ties():
    fit = sample(SCALED.replace("sigma)", "sigma) rounded to 1"), {"y": WEEKS})
    assert_mean(fit.cdf(39.5) - fit.cdf(38.5), np.mean(WEEKS == 39), slack=0.03)


def test_harmless_ties_do_not_stop_the_run():
    days = np.round(12 * normals(np.zeros(1000)))
    assert_mean(sample(NORMALS, {"y": days}, constants={"b": 100}).cdf(0.5), np.mean(days <= 0), slack=0.03)
    with pytest.warns(DdpWarning, match="varies less than the fit predicts"):
        known_sd = sample(CENSORED, {"y": [0] * 50, "lost": [0] * 50})
    assert_mean(known_sd.quantile(0.5), 0)


def test_a_spike_may_hold_any_number_of_ties():
    source = "data y: real; p ~ Beta(1, 1); s ~ HalfNormal(2); kernel y ~ Spike(0, p, Normal(0, s))"
    assert_mean(sample(source, {"y": [0] * 60 + [*normals(np.zeros(38))]}, draws=1000)["p"], 0.61)


def test_chains_from_one_cluster_and_from_fifty_agree():
    y = normals(np.where(np.arange(5000) < 1500, -3, 3))
    fit = sample(NORMALS, {"y": y}, chains=4, draws=400, warmup=None)
    clusters, dip = np.asarray(fit["G.clusters"]), np.asarray(fit.density(0))
    assert abs(clusters[3].mean() - clusters[1].mean()) < 2.5
    assert_allclose(np.asarray(fit.cdf(0)).mean(axis=1), 0.3, atol=0.005)
    assert_allclose(dip.mean(axis=1), stats.norm.pdf(3), rtol=0.4)


def test_one_row():
    fit = sample(CENSORED, {"y": [2.0], "lost": [0]}, draws=4000)
    assert_mean(fit.mean(), 0.5)


def test_a_group_of_one_row_and_a_group_of_none():
    with pytest.warns(DdpWarning, match="no row is in mid"):
        fit = sample(
            ORDERED, {"y": [*normals(np.zeros(20)), 4], "z": [0] * 21, "arm": ["low"] * 20 + ["high"]}, draws=4000
        )
    # The two steps have the same prior, and only their sum meets the data.
    assert_mean(fit.distance("mu", "low", "mid") - fit.distance("mu", "mid", "high"), 0)


def test_every_row_censored():
    fit = sample(CENSORED, {"y": [0.5, 0.5], "lost": [1, 1]}, draws=4000)
    mu = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    one, two, three = (np.mean(stats.norm.sf(0.5 - mu) ** k) for k in (1, 2, 3))
    assert_mean(fit.survival(0.5), (2 * three + 3 * two * one + one**3) / 3 / (two + one**2))


def test_a_value_censored_forty_sd_out():
    with pytest.warns(DdpWarning, match="prior of `mu`"):
        fit = sample(CENSORED, {"y": [40 * np.sqrt(2)], "lost": [1]}, draws=4000)
    assert np.isfinite(fit.fitted.log_likelihood).all()
    assert_mean(fit.mean(), stats.truncnorm(40, np.inf).mean() * np.sqrt(2) / 4)


@pytest.mark.parametrize(
    ("kernel", "data", "message"),
    [
        ("data y: real; kernel y ~ Beta(1, 1 + p)", {"y": [0.3, 0]}, "row 2.*rounded to"),
        ("data y: real; kernel y ~ Beta(1, 1 + p)", {"y": [1, 0.3]}, "row 1.*rounded to"),
        ("data y, n: count; kernel y ~ Binomial(n, p)", {"y": [1, 5], "n": [4, 4]}, "row 2.*cannot give"),
    ],
)
def test_impossible_responses_are_named(kernel, data, message):
    with pytest.raises(DataError, match=message):
        sample(f"p ~ Beta(1, 1); {kernel}", data)


TWO_MODES = normals(np.repeat([-3, 3], 25))


@pytest.mark.parametrize(("units", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_units_do_not_matter(units, origin):
    plain, other = (sample(SCALED, {"y": y}, draws=2000) for y in (TWO_MODES, origin + units * TWO_MODES))
    assert_mean(other["G.clusters"] - plain["G.clusters"], 0, slack=1e-9)
    assert_mean((other.quantile(0.25) - origin) / units - plain.quantile(0.25), 0, slack=1e-5)
    assert_mean(other.density(origin + 3 * units) * units - plain.density(3), 0, slack=1e-5)


@pytest.mark.parametrize(
    ("source", "y", "constants", "name"),
    [
        (NORMALS, 1000 * TWO_MODES, {}, "s2"),
        (NORMALS, TWO_MODES / 1000, {}, "s2"),
        (SCALED, TWO_MODES, {"centre": 100}, "mu|sigma"),
        (SCALED, TWO_MODES, {"width": 1e6}, "mu"),
        (SCALED, TWO_MODES, {"spread": 1e6}, "sigma"),
    ],
)
def test_a_prior_far_from_the_data_is_named(source, y, constants, name):
    with pytest.warns(DdpWarning, match="far from the data's scale") as caught:
        sample(source, {"y": y}, constants=constants)
    assert any(f"prior of `{each}` (line" in str(warning.message) for warning in caught for each in name.split("|"))


def test_a_null_is_left_where_some_rows_use_up_their_mass_and_others_never_do():
    source = """
    data x, y: real
    mixture G { locations { mu ~ Normal(0, 1) }; masses { U ~ Beta(1, 1); V = if x > 0 then U else 0 }; null }
    kernel y ~ Normal(mu, 1)
    """
    fit = sample(source, {"x": [-1, -2, 1], "y": [1.0, 2.0, -3.0]}, draws=2000)
    assert_mean(fit.mean(at={"x": -1}), 1.0)
    assert_mean(fit["G.clusters"], 2)
