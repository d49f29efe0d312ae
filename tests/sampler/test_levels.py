"""Responses with levels, against answers that are known exactly."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, prior, sample
from scipy import stats
from scipy.special import expit

import ddplang

ITEMS = """
data items[]: group from "q*"
p[items] ~ Dirichlet(0.5)
kernel items ~ Categorical(p)
"""
ANSWERS = {"q1": ["a", "a", "b", "c", "a", None], "q2": ["no", "yes", "yes", None, "yes", "yes"]}

GRADED = """
data grade: ordinal ["none", "mild", "severe"]
data dose: real
f(dose) ~ Monotone(increasing, knots = [0, 2], degree = 1, start = Normal(0, 0.1), step = HalfNormal(3))
cuts[grade] ~ Sorted(Normal(0, 2))
kernel grade ~ OrderedLogistic(f(dose), cuts)
"""
FINDINGS = {
    "dose": np.repeat([0, 1, 2, 2], [20, 20, 20, 1]),
    "grade": [*np.repeat(["none", "mild", "severe"] * 3, [15, 4, 1, 8, 8, 4, 2, 7, 11]).tolist(), None],
}


@pytest.fixture(scope="module")
def graded():
    return sample(GRADED, FINDINGS)


def test_each_item_has_its_own_dirichlet_posterior():
    fit = sample(ITEMS, ANSWERS, draws=1000)
    assert_mean(fit["p"], [3.5 / 6.5, 1.5 / 6.5, 1.5 / 6.5, 1.5 / 6, 4.5 / 6])
    assert np.allclose(fit.density("yes", response="q2"), np.asarray(fit["p"])[..., 4])
    for refused in (fit.cdf, fit.survival):
        with pytest.raises(ddplang.UsageError, match="no order"):
            refused("a", response="q1")
    with pytest.raises(ddplang.UsageError, match="only labels"):
        fit.mean(response="q1")


def test_functionals_take_levels(graded):
    under = expit(np.asarray(graded["cuts"]) - np.asarray(graded["f"])[..., :1])
    assert np.allclose(graded.cdf(["none", "mild"], at={"dose": 0}), under)
    assert np.allclose(graded.density("mild", at={"dose": 0}), under[..., 1] - under[..., 0])
    assert graded.quantile(0.5, at={"dose": 0}).summary()[0]["mode"] == "none"
    with pytest.raises(ddplang.UsageError, match="no level `mold`"):
        graded.density("mold", at={"dose": 0})


def test_the_benchmark_dose_is_for_a_level_over_the_cutoff(graded):
    assert graded.benchmark("dose", 0.1, cutoff="none").bmd < graded.benchmark("dose", 0.1, cutoff="mild").bmd
    for options in ({}, {"cutoff": "severe"}, {"p0": 0.05}):
        with pytest.raises(ddplang.UsageError):
            graded.benchmark("dose", 0.1, **options)


def test_predictions_are_labels_and_survive_storage(graded, tmp_path):
    loaded = ddplang.load(graded.save(tmp_path / "fit.nc"))
    assert set(np.asarray(loaded.predict({"dose": [1]})).flat) == {"none", "mild", "severe"}
    assert loaded.adequate


@pytest.mark.slow
def test_sorted_draws_are_order_statistics():
    assert_mean(prior(GRADED, FINDINGS)["cuts"], np.array([-2, 2]) / np.sqrt(np.pi))


@pytest.mark.slow
def test_the_posterior_of_cuts_matches_quadrature():
    source = "data s: ordinal\ncuts[s] ~ Sorted(Normal(0, 1))\nkernel s ~ OrderedProbit(0.5, cuts)"
    fit = sample(source, {"s": [1, 1, 1, 5, 10, 10]}, draws=2000)
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 500)] * 2), axis=-1)
    chances = np.diff(stats.norm.cdf(grid - 0.5), prepend=0, append=1).clip(0)
    weights = stats.norm.pdf(grid).prod(axis=-1) * (chances ** [3, 1, 2]).prod(axis=-1)
    assert_mean(fit["cuts"], np.tensordot(weights, grid) / weights.sum())
    assert np.allclose(fit.mean(), np.asarray(fit.density([1, 5, 10])) @ [1, 5, 10])


@pytest.mark.slow
def test_multinomial_counts_keep_their_totals():
    source = 'data reads[]: count from "a", "b", "c"\np[reads] ~ Dirichlet(1)\nkernel reads ~ Multinomial(p)'
    data = {"a": [3, 0], "b": [1, 4], "c": [0, 2]}
    fit = sample(source, data, draws=1000)
    assert_mean(fit["p"], np.array([4, 6, 3]) / 13)
    assert np.all(np.asarray(fit.predict({"total.reads": [9]})).sum(axis=-1) == 9)
    with pytest.raises(ddplang.DdpError):
        compiled(source).sample(data | {"a": [3, None]})


@pytest.mark.slow
def test_a_test_by_cdf_of_a_set_takes_the_largest_gap_in_any_column():
    source = """
    data grade[]: ordinal ["none", "mild", "severe"] from "g1", "g2"
    data dose: group
    order o on dose { increasing }
    cuts[grade] ~ Sorted(Normal(0, 2))
    mixture G {
      locations { mu(dose) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.5, HalfNormal(2))) }
      masses dirichlet(1)
    }
    kernel grade ~ OrderedLogistic(mu, cuts)
    test mu within 0.1 by cdf
    """
    fit = sample(source, {"dose": FINDINGS["dose"], "g1": FINDINGS["grade"], "g2": FINDINGS["grade"][::-1]})
    cdfs = np.array([fit.cdf(["none", "mild"], at={"dose": [0, 1]}, response=name) for name in ("g1", "g2")])
    gaps = np.ptp(cdfs, axis=-2).max(axis=(0, -1))
    np.testing.assert_allclose(fit.distance("mu", 0, 1, by="cdf"), gaps, atol=1e-4)
    assert fit.tests()[0]["mean"] == pytest.approx(gaps.mean(), abs=1e-4)
    assert "P(g1 <= mild | dose = 1)" in fit.monitored
