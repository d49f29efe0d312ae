"""Merged rows, surrogates and spare cores change the cost of a run, and not its answer."""

import numpy as np
import pytest
from fitting import NORMALS, ORDERED, assert_mean, compiled, sample
from scipy import stats

import ddplang
from ddplang.fitting import chains
from ddplang.sampler import alike
from ddplang.sampler.targets.surrogate import Surrogate

_COUNTS = """
data y: count; data y2: flag; data x: real; data known: group
b ~ Normal(0, 1); M ~ Gamma(3, 2)
mixture G {{ {} }}
kernel y ~ Poisson(exp(mu + b * x))
kernel y2 ~ Bernoulli(logistic(mu))
"""
_TAIL = "locations { mu ~ Normal(0.5, 1) }; masses "
_HEAD = "head labelled by known { Low { mu ~ Normal(-1, 0.5) }; masses ~ Dirichlet(1, 2) }\n"
MIXTURES = {
    "urn": _TAIL + "dirichlet(M)",
    "head and urn": f"{_HEAD} tail {{ {_TAIL} dirichlet(M) }}",
    "sticks and null": _TAIL + "{ a ~ Normal(0, M); V = logistic(a + x) }; components 3; null",
}
ROWS = {
    "y": [0] * 30 + [1] * 12 + [2] * 5 + [6] * 9 + [15] * 2,
    "y2": [None, 0, 1] + [0] * 39 + [1] * 16,
    "x": [0, 1] * 29,
    "known": [None] * 5 + ["Low"] * 4 + [None] * 49,
}


def merged_or_not(monkeypatch, merged, source, data, **settings):
    monkeypatch.setattr(alike, "LEAST_COPIES", 1 if merged else np.inf)
    monkeypatch.setattr(alike, "LEAST_ROWS", 0)
    fit = sample(source, data, **settings)
    assert fit.record.run.samplers[0].mixtures[0].merged == merged
    return fit


@pytest.mark.parametrize("name", MIXTURES)
def test_merged_rows_give_the_same_posterior(monkeypatch, name):
    def draws(merged):
        fit = merged_or_not(monkeypatch, merged, _COUNTS.format(MIXTURES[name]), ROWS, chains=1, draws=8000, thin=2)
        columns = [fit["G.clusters"], fit["b"], fit["M"], fit.fitted.log_likelihood, np.asarray(fit.imputed())[..., 0]]
        return np.dstack([*columns, fit.cdf([0, 3, 9], at={"x": 1}, response="y")])

    assert_mean(draws(True) - draws(False), 0)


def test_merged_rows_give_the_same_ordered_test(monkeypatch):
    data = {"arm": ["low", "mid", "high"] * 12, "z": [0, 0, 0, 1] * 9, "y": [0, 0, 2, 0, 1, 2, -3, -3, 0] * 4}

    def draws(merged):
        fit = merged_or_not(monkeypatch, merged, ORDERED, data, chains=1, draws=8000, thin=8)
        return np.dstack([fit["G.clusters"], fit["slope"], fit.distance("mu", "low", "mid")])

    assert_mean(draws(True) - draws(False), 0)


def test_rounded_values_cost_their_distinct_values_and_all_starts_agree(tmp_path):
    rng, source = np.random.default_rng(0), NORMALS.replace("var = s2)", "var = s2) rounded to 0.5")
    y = np.round(2 * rng.normal(rng.choice([-3, 2], 200_000, p=[0.3, 0.7]))) / 2
    fit = sample(source, {"y": y}, chains=4, draws=100)
    assert fit.record.run.samplers[0].mixtures[0].units == len(set(y))
    expected = 0.3 * stats.norm.cdf([-3, 0, 2], -3) + 0.7 * stats.norm.cdf([-3, 0, 2], 2)
    np.testing.assert_allclose(np.asarray(fit.cdf([-3, 0, 2])).mean(axis=1), [expected] * 4, atol=0.004)
    assert fit.adequate  # the rows that are checked are not picked by the seed that made them
    longer = ddplang.load(fit.save(tmp_path / "fit.nc")).extend(20)
    assert np.array_equal(longer["G.clusters"], sample(source, {"y": y}, chains=4, draws=120)["G.clusters"])


def test_a_discount_keeps_rows_apart():
    rng, source = np.random.default_rng(0), NORMALS.replace("var = s2)", "var = s2) rounded to 0.5")
    fit = sample(source, {"y": rng.integers(5, size=600)}, constants={"d": 0.5}, draws=2, warmup=2)
    assert fit.record.run.samplers[0].mixtures[0].units == 600


def test_a_surrogate_gives_the_same_posterior_as_the_rows(monkeypatch):
    y = np.random.default_rng(0).standard_t(4, 600)

    def draws(compressed):
        monkeypatch.setattr("ddplang.sampler.targets.surrogate.SHORT_TABLE", 500 if compressed else 601)
        fit = sample(NORMALS, {"y": y}, chains=1, draws=6000, thin=2)
        assert fit.record.run.samplers[0].part(Surrogate, 0).is_whole != compressed
        return np.dstack([fit["G.clusters"], fit.density([-4, 0, 1])])

    assert_mean(draws(True) - draws(False), 0)


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
def test_a_surrogate_keeps_groups_and_outliers_apart():
    rng = np.random.default_rng(0)
    data = {"arm": ["low", "mid", "high"] * 2000, "z": rng.integers(2, size=6000), "y": [1e6, *rng.normal(size=5999)]}
    [sampler] = sample(ORDERED, data, chains=1, draws=1, warmup=0).record.run.samplers
    cell_of = sampler.part(Surrogate, 0).cell_of[sampler.rearranged.cell_of]
    assert cell_of.max() < 1000 and np.count_nonzero(cell_of == cell_of[0]) == 1
    assert len(set(zip(cell_of, data["arm"], strict=True))) == cell_of.max() + 1


def test_spare_cores_change_no_result(monkeypatch):
    monkeypatch.setattr(chains, "core_count", lambda: 3)
    y = np.random.default_rng(0).normal(size=20_000)
    alone, helped = (compiled(NORMALS).sample({"y": y}, 1, 20, 20, seed=1, cores=cores) for cores in (1, 3))
    assert helped.record.run.samplers[0].spare_cores == 2
    assert np.array_equal(alone.fitted.samples.components[0], helped.fitted.samples.components[0])


def test_a_shared_process_finds_its_place_among_many_counts():
    source = """
    data y, n: count; data x: real
    f(x) ~ GP(Matern32(1, 1))
    mixture G { locations { mu ~ Normal(0, 1) }; masses dirichlet(1) }
    kernel y ~ Binomial(n, logistic(mu + f(x)))
    """
    rng, x = np.random.default_rng(0), np.linspace(0, 6, 30)
    y = rng.binomial(200, 1 / (1 + np.exp(-np.sin(np.tile(x, 20)))))
    fit = sample(source, {"x": np.tile(x, 20), "y": y, "n": [200] * 600}, chains=4)
    f = np.asarray(fit["f"]).mean(axis=1)
    np.testing.assert_allclose(f - f.mean(axis=1, keepdims=True), [np.sin(x) - np.sin(x).mean()] * 4, atol=0.15)
    assert np.ptp(f.mean(axis=1)) < 0.4


def test_rows_sorted_by_group_give_the_same_posterior(monkeypatch):
    """Most tiles then read one cell, and take another path through the generated code."""
    rng = np.random.default_rng(0)
    arm = rng.integers(3, size=900)
    y = rng.normal(0.5 * arm, 1)
    data = {"arm": np.array(["low", "mid", "high"])[arm], "z": rng.normal(size=900), "y": y}

    def draws(least_rows):
        monkeypatch.setattr(alike, "LEAST_ROWS", least_rows)
        fit = sample(ORDERED, data, chains=1, draws=3000)
        assert bool(fit.record.run.samplers[0].rearranged) == (least_rows < 900)
        means = [fit.mean(at={"arm": each, "z": 0}) for each in ("low", "high")]
        return np.dstack([fit["slope"], fit.fitted.log_likelihood, *means])

    assert_mean(draws(500) - draws(901), 0)


_NORMALS = """data y: real
mixture G { locations normal_inverse_gamma(0, 0.01, 2, 0.3); masses dirichlet(1) }
kernel y ~ Normal(mu, var = s2)"""


def test_the_cells_of_a_surrogate_keep_means_and_variances():
    y = np.random.default_rng(0).gamma(3, size=20_000)
    [sampler] = sample(_NORMALS, {"y": y}, chains=1, draws=1, warmup=0).record.run.samplers
    surrogate, rows = sampler.part(Surrogate, 0), np.asarray(sampler.mixtures[0].data.table)
    assert surrogate.cell_count < 200
    for power, within in ((1, 1e-9), (2, 1e-4), (3, 3e-4)):
        summed = np.asarray(surrogate.cells.table) ** power @ surrogate.sizes
        assert (abs(summed - (rows**power).sum(axis=1)) < within * (abs(rows) ** power).sum(axis=1)).all()


def test_a_chain_from_fifty_clusters_has_lost_them_before_its_warm_up():
    y = np.random.default_rng(0).normal(np.repeat([-3, 0, 4], 10_000))
    fit = sample(_NORMALS, {"y": y}, chains=2, draws=2, warmup=0)
    assert np.asarray(fit["G.clusters"]).max() < 22
    assert np.allclose(np.asarray(fit.cdf([-3, 0, 4])), [1 / 6, 1 / 2, 5 / 6], atol=0.015)
