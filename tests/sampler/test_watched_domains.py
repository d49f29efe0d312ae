"""A domain that the checker could not decide is checked on the draws. One compiled model serves every case."""

import numpy as np
import pytest

import ddplang
from ddplang.check.domains import decided
from ddplang.sampler import watch

# The sd is negative only in a gap, too narrow and too far out for the checker to come upon.
SOURCE = """data y, x: real; const gap = 500; const depth = 0
centre ~ Laplace(0, 300)
kernel y ~ Normal(centre, min(1, abs(centre - gap - x) * 1e4 - depth * sin(centre) ^ 2))"""
MIXTURE = """data y: real; const gap = 500
mixture G { locations { m ~ Cauchy(0, 1) }; masses dirichlet(1) }
kernel y ~ Normal(m, abs(m - gap) - 0.03)"""
TABLE = {"y": 77 + np.random.default_rng(0).normal(size=400), "x": np.zeros(400)}
SHORT = {"chains": 1, "draws": 400, "warmup": 100, "seed": 1}


@pytest.fixture(scope="module")
def model():
    return ddplang.compile(SOURCE)


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(TABLE, constants={"gap": 5000, "depth": 20}, **SHORT)


def test_a_gap_that_the_sampler_steps_around_is_found(model):
    with pytest.raises(ddplang.SamplingError, match=r"in `min\(1, abs\(centre - gap.*` \(line 3\), `sd` of `Normal`"):
        model.sample(TABLE, constants={"gap": 77.1, "depth": 20}, **SHORT)


def test_watching_changes_no_draw(model, fit):
    proved = model.sample(TABLE, constants={"gap": 5000, "depth": 0}, **SHORT)
    assert decided(model.program, fit.fitted.design).undecided
    assert not decided(model.program, proved.fitted.design).undecided
    assert np.array_equal(fit["centre"], proved["centre"])


def test_new_rows_are_watched(fit):
    assert np.isfinite(fit.predict({"x": [1.0]})).all()
    for ask in (fit.predict, lambda rows: fit.mean(at=rows)):
        with pytest.raises(ddplang.SamplingError, match="on row 2 the priors allow"):
            ask({"x": [1.0, 77 - 5000]})


def test_simulation_is_watched(model):
    with pytest.raises(ddplang.SamplingError, match="line 3"):
        model.simulate({"x": [0.0]}, constants={"gap": 77, "depth": 20}, fix={"centre": 77.0001})


def test_a_proved_model_makes_no_trials(model, monkeypatch):
    monkeypatch.setattr(watch, "Trials", None)
    assert np.mean(model.sample(TABLE, **SHORT)["centre"]) == pytest.approx(TABLE["y"].mean(), abs=0.05)


@pytest.mark.slow
def test_components_are_watched():
    model, table = ddplang.compile(MIXTURE), {"y": np.r_[TABLE["y"][:50], TABLE["y"][:50] - 80]}
    assert model.sample(table, constants={"gap": 1e5}, **SHORT)["G.clusters"].min() >= 1
    with pytest.raises(ddplang.SamplingError, match=r"`abs\(m - gap\) - 0.03` \(line 3\)"):
        model.sample(table, constants={"gap": 78}, **SHORT)
