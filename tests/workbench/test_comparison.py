from itertools import product

import arviz_stats
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, special, stats
from workbench_tables import SHORT, table

import ddplang
from ddplang.posterior.comparison import pointwise_loo
from ddplang.posterior.partitions import least_variation

NORMAL = "data y: real\nm ~ Normal(1000, 200)\nkernel y ~ Normal(m, 100)"


@pytest.fixture(scope="module")
def normal():
    return ddplang.compile(NORMAL).sample({"y": table("density")["Mass (g)"]}, **SHORT | {"draws": 1000})


def test_loo_matches_the_exact_leave_one_out_densities(normal):
    y = table("density")["Mass (g)"]
    precision = 1 / 200**2 + (len(y) - 1) / 100**2
    means = (1000 / 200**2 + (y.sum() - y) / 100**2) / precision
    exact = stats.norm.logpdf(y, means, np.sqrt(100**2 + 1 / precision))
    np.testing.assert_allclose(normal.loo().pointwise["elpd"], exact, atol=0.02)
    assert normal.loo().unreliable == 0
    assert "one row at a time" in repr(normal.loo())


def test_arviz_agrees_with_loo(normal):
    theirs, ours = arviz_stats.loo(normal.to_arviz()), normal.loo()
    assert (theirs.elpd, theirs.se, theirs.p) == pytest.approx((ours.elpd, ours.se, ours.p_loo), abs=0.02)


@pytest.mark.parametrize(("chains", "draws"), [(1, 100), (12, 9), (3, 333), (4, 1000)])
def test_each_term_is_smoothed_as_arviz_does(chains, draws):
    """Rows run from alternating draws to chains that never meet, and from light tails to very heavy ones."""
    rng, rows = np.random.default_rng(0), []
    for memory, size, apart in product([-0.7, 0, 0.6, 0.995], [1e-6, 0.1, 1, 8], [0, 0.2, 2]):
        path = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(chains, draws)))
        rows.append(-900 - size * (path + apart * rng.normal(size=(chains, 1))) ** 2)
    rows += rows[:20]
    shares = [min(array_stats.ess(np.exp(row - row.max()), method="mean", relative=True), 1) for row in rows]
    expected = [array_stats.loo(row, r_eff=share) for row, share in zip(rows, shares, strict=True)]
    np.testing.assert_allclose(pointwise_loo(np.stack(rows, axis=-1), 2), expected, rtol=0, atol=1e-7)


def test_terms_with_no_tail_to_fit_are_not_smoothed():
    logs = np.random.default_rng(0).normal(size=(2, 100, 5))
    logs[..., 0], logs[0, 0, 1], logs[1, 5, 2], logs[0, :, 3], logs[0, 0, 4] = -3, -np.inf, np.nan, -9, -2000
    elpd, k, _ = pointwise_loo(logs, 1).T
    harmonic = np.log(200) - special.logsumexp(-logs[..., 3:], axis=(0, 1))
    np.testing.assert_allclose(elpd, [-3, -np.inf, -np.inf, *harmonic])
    np.testing.assert_array_equal(k, [np.nan, np.inf, np.inf, np.nan, np.inf])


def test_a_model_with_units_leaves_out_whole_units(fit_of):
    fit = fit_of("spatial")
    assert fit.log_likelihood().shape == (2, 60, 10)
    assert (
        list(fit.loo().pointwise["replicate"]) == list(fit.clusters()["replicate"]) == [f"day {k}" for k in range(10)]
    )


def test_compare_prefers_the_mixture_for_two_modes(normal, fit_of):
    best, worst = ddplang.compare(normal=normal, mixture=fit_of("density"))
    assert (best["model"], best["elpd_diff"]) == ("mixture", 0)
    assert best["weight"] > 0.95
    assert worst["elpd_diff"] < -4 * worst["se_diff"] < 0


def test_compare_refuses_what_cannot_be_compared(normal, fit_of, sample):
    with pytest.raises(ddplang.UsageError, match="different responses"):
        ddplang.compare(normal, fit_of("head-tail"))
    with pytest.raises(ddplang.UsageError, match="two or more"):
        ddplang.compare([normal])
    with pytest.raises(ddplang.UsageError, match="100 draws"):
        sample("density", draws=10).loo()


def test_clusters_and_similarity_find_two_modes(fit_of):
    fit, truth = fit_of("density"), np.repeat([1, 2], [60, 30])
    assert np.array_equal(fit.clusters()["cluster"], truth)
    together = fit.similarity()
    assert np.array_equal(together > 0.5, truth[:, None] == truth)
    assert np.array_equal(together, together.T)
    assert (np.diag(together) == 1).all()


def variation(a, b):
    def entropy(labels):
        return stats.entropy(np.unique(labels, return_counts=True)[1])

    return 2 * entropy(a * 10 + b) - entropy(a) - entropy(b)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_partitions(seed):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((8, 5)) < 0.6, [0, 0, 0, 1, 1], rng.integers(4, size=(8, 5)))
    every = [np.array(each) for each in product(range(1), range(2), range(3), range(4), range(5))]
    losses = [sum(variation(each, draw) for draw in draws) for each in (least_variation(draws), *every)]
    assert losses[0] == pytest.approx(min(losses))
