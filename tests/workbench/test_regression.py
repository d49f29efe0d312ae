"""The results of a `Linear`, against closed forms and against other results of the same draws."""

import json
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import ddplang
from ddplang.fitting.prior_scale import _State
from ddplang.sampler.engine import places_for

SELECTION = """
data y: real; data x[]: real; data arm: group
eta ~ Linear(x, arm, coef = Spike(0, 0.6, Normal(0, 1)))
kernel y ~ Normal(eta, 1)
"""
MIXTURE = """
data y, x: real; data arm: group
mixture G {
  locations { a ~ Normal(0, 1); eta ~ Linear(x, arm, coef = Spike(0, 0.5, Normal(0, 1))) }
  masses MASSES
}
kernel y ~ Normal(a + eta, 1)
"""


@pytest.fixture(scope="module")
def table():
    """`x2` is `x1` in other units."""
    rng = np.random.default_rng(0)
    x, arm = rng.normal(50, 10, 30), np.tile(["low", "=high", "mid"], 10)
    y = (x - 50) / 12 + (arm == "mid") * 0.6 + rng.normal(size=30)
    return {"y": y, "x1": x, "x2": 3 - x / 100, "x3": rng.normal(size=30), "arm": arm}


@pytest.fixture(scope="module")
def selected(table):
    return ddplang.compile(SELECTION).sample(table, chains=2, draws=5000, warmup=100, thin=1, seed=1)


def regressors(table):
    return np.column_stack([*(table[f"x{k}"] for k in (1, 2, 3)), table["arm"] == "low", table["arm"] == "mid"])


def test_selection_agrees_with_a_sum_over_all_the_models(selected, table):
    x = regressors(table)
    z, models = stats.zscore(x, ddof=1), np.array(list(product([0, 1], repeat=5)))
    covariances = [np.eye(30) + z * used @ z.T for used in models]
    weights = np.array([stats.multivariate_normal.pdf(table["y"], cov=each) for each in covariances])
    weights *= np.where(models, 0.4, 0.6).prod(axis=1)
    means = np.array(
        [used * (z.T @ np.linalg.solve(cov, table["y"])) for used, cov in zip(models, covariances, strict=True)]
    )
    found = selected.coefficients()
    assert list(found["term"]) == selected["eta"].labels == ["x1", "x2", "x3", "arm=low", "arm=mid"]
    assert found["included"] == pytest.approx(np.average(models, 0, weights), abs=0.03)
    assert found["mean"] * x.std(axis=0, ddof=1) == pytest.approx(np.average(means, 0, weights), abs=0.04)
    assert selected.coefficients(per="sd")["mean"] == pytest.approx(found["mean"] * x.std(axis=0, ddof=1))
    assert selected.coefficients(scale="ratio")["upper"] == pytest.approx(np.exp(found["upper"]), rel=1e-3)


def test_a_saved_fit_shows_its_forest(selected, ddp):
    selected.save("fit.nc")
    assert np.array_equal(ddplang.load("fit.nc")["eta.included"], selected["eta.included"])
    shown = ddp("forest", "fit.nc", "--per", "sd", "--figure", "forest.svg")
    assert shown.status == 0 and shown.out.count("arm=mid") == 2 and "included" in shown.out
    assert json.loads(ddp("forest", "fit.nc", "--json").out)["table"] == selected.coefficients()
    assert "`beta` is not a `Linear`" in ddp("forest", "fit.nc", "--name", "beta").err
    [axes] = selected.plot_forest(scale="ratio").axes
    assert [each.get_text() for each in axes.get_yticklabels()] == selected["eta"].labels
    assert axes.lines[1].get_xdata() == pytest.approx(selected.coefficients(scale="ratio")["median"])


@pytest.mark.slow
def test_a_simulation_takes_coefficients_in_the_same_units(selected, table):
    design, slopes = {name: np.tile(each, 300) for name, each in table.items() if name != "y"}, [0.2, 0, -1, 0, 2]
    simulated, _ = selected.model.simulate(design, fix={"eta": slopes}, seed=1)
    y = np.asarray(simulated["y"])
    x = regressors(design)
    assert np.std(y - (x - x.mean(axis=0)) @ slopes) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    "masses", ["dirichlet(1)", pytest.param("{ V ~ Beta(2, 2) }", marks=pytest.mark.slow)], ids=["urn", "sticks"]
)
def test_coefficients_in_locations_are_weighted_by_mass(table, masses):
    """A mixture's mean is linear in x with the mean slope. Its variance is quadratic, with the slopes' variance."""
    model = ddplang.compile(MIXTURE.replace("MASSES", masses))
    fit = model.sample(table, columns={"x": "x1"}, chains=1, draws=50, warmup=50, seed=1)
    at = {"x": [40, 50, 60], "arm": "low"}
    assert np.diff(fit.mean(at=at))[..., 0] / 10 == pytest.approx(np.asarray(fit["eta"]["x"]), abs=1e-5)
    assert np.diff(fit.variance(at=at), 2)[..., 0] / 200 == pytest.approx(np.asarray(fit["eta.sd"]["x"]) ** 2, abs=1e-5)
    assert {"eta[x]", "eta.sd[arm=mid]", "eta.included[x]"} <= set(fit.summary()["name"]) & fit.monitored.keys()
    slots = fit.fitted.samples.components[0][: fit.fitted.samples.firsts[0][1]]  # of the first draw
    [indicator] = (each for each in fit.model.program.variables if each.name == "eta.on")
    place = 1 + places_for(model.sampler_plan, fit.fitted.design).offset[indicator]
    masses, used = np.exp(slots[:, 0]), slots[:, place]
    if fit.model.sampler_plan.mixtures[0].has_urn:
        assert masses @ used - 1e-9 <= fit["eta.included"]["x"][0, 0] <= 1 - masses @ (1 - used) + 1e-9


@pytest.mark.slow
def test_masses_that_depend_on_columns_are_averaged_over_the_rows(table):
    model = ddplang.compile(MIXTURE.replace("MASSES", "{ V(site) ~ Beta(1, 1) }") + "data site: group")
    rows = table | {"site": np.arange(30) < 10}
    fit = model.sample(rows, columns={"x": "x1"}, chains=1, draws=50, warmup=50, seed=1)
    means = fit.mean(at={"x": [40, 50], "arm": "low"}, average=True)
    assert np.diff(means)[..., 0] / 10 == pytest.approx(np.asarray(fit["eta"]["x"]), abs=1e-5)


def test_the_check_of_a_prior_does_not_repeat_each_level_for_each_unit():
    state = SimpleNamespace(evaluate=lambda _: np.array([[1.0, 2], [3, 4]]), counts=np.array([10**12, 2 * 10**12]))
    assert _State.typical(state, None) == 3


def test_a_simulated_regressor_is_standardised_by_the_reference():
    model = ddplang.compile("""
    data y, age: real; data arm: group ["low", "mid", "high"]
    eta ~ Linear(age, arm, coef = Normal(0, 3)); p[arm] ~ Dirichlet(5)
    kernel age ~ Normal(50, 10)
    kernel arm ~ Categorical(p)
    kernel y ~ Normal(eta, 1e-6)
    """)
    data, truth = model.simulate(20, seed=1, reference={"age": [30, 40, 50], "arm": ["low", "mid", "high"]})
    eta = truth["eta"]
    by_arm = sum(eta[f"arm={level}"] * ((np.asarray(data["arm"]) == level) - 1 / 3) for level in ("mid", "high"))
    np.testing.assert_allclose(data["y"], eta["age"] * (data["age"] - 40) + by_arm, atol=1e-4)
