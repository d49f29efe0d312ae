from contextlib import nullcontext
from itertools import product

import arviz_stats
import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, special, stats
from workbench_tables import SHORT, table

import ddplang
from ddplang.design.bind import bind
from ddplang.posterior.comparable import require_comparable
from ddplang.posterior.comparison import pointwise_loo, stacking_weights
from ddplang.posterior.fitted import Fitted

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


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
def test_a_term_that_no_refit_comes_near_is_refused(normal):
    with pytest.raises(ddplang.UsageError, match="cannot be found for row"):
        normal.model.sample({"y": [1000, 1100, 900, 1e5]}, **SHORT).loo()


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


def test_compare_ranks_only_converged_runs(normal, sample):
    short = sample("density")
    with pytest.warns(ddplang.DdpWarning, match="`short` has not converged, so a longer run"):
        best, _ = ddplang.compare(normal=normal, short=short)
    assert best["elpd"] == short.extend().loo().elpd
    with pytest.warns(ddplang.DdpWarning, match="NOT converged"):
        stopped = sample("density", draws=None, max_draws=60)
    with pytest.raises(ddplang.UsageError, match="`stopped` cannot be ranked until it converges"):
        ddplang.compare(normal=normal, stopped=stopped)


def unsampled(kernel):
    model = ddplang.compile(
        "data y, low, high: real; data k: count; data c: flag; data id, pair, known: group\n"
        "m ~ Gamma(1, 1); p ~ Beta(1, 1)\n" + kernel.replace("@", "locations { u ~ Normal(0, 1) }; masses dirichlet(1)")
    )
    data = {"y": [0, 3, 5, 2], "low": [0, 3, 5, 2], "high": [0, 3, None, 2], "c": [0, 0, 1, 0], "id": [4, 3, 2, 1]}
    design = bind(model.program, data | {"k": data["y"], "pair": [1, 1, 2, 2], "known": ["A", None, None, None]})
    return Fitted(model.problem(design), None, 1)


PLAIN = "kernel y ~ Normal(m, 1)"


@pytest.mark.parametrize(
    ("first", "second", "problem"),
    [
        (PLAIN, PLAIN + " rounded to 1", "density at 0 and the second the probability of -0.5 to 0.5"),
        (PLAIN + " rounded to 0.5", PLAIN + " rounded to 1", "-0.25 to 0.25"),
        (PLAIN, PLAIN + " censored right if c", "probability of 5 to inf"),
        (PLAIN + " censored left if c", PLAIN + " censored right if c", "-inf to 5"),
        (PLAIN + " censored right if c", PLAIN + " censored right if c rounded to 1", "density at 0"),
        (PLAIN, "kernel k ~ Poisson(m)", "density at 0"),
        (PLAIN, "kernel y ~ Spike(0, p, Normal(m, 1))", "probability of exactly 0"),
        (PLAIN, "mixture G per pair { @ }; kernel y ~ Normal(u, 1)", "one row, and a whole `pair`"),
        (PLAIN, "mixture G { head labelled by known { A { u = 0; V = p }; B { u = m; V = 1 } } }; " + PLAIN, "labels"),
        (PLAIN, "mixture G per id { @ }; kernel y ~ Normal(u, 1)", None),
        (PLAIN + " rounded to 1", "kernel k ~ Poisson(m)", None),
        (PLAIN + " censored right if c", "kernel t ~ Normal(m, 1) censored between low and high", None),
        (PLAIN + " censored left if y == 0", "kernel y ~ Spike(0, p, LogNormal(m, 1))", None),
    ],
)
def test_only_like_is_ranked_against_like(first, second, problem):
    fits = {"a": unsampled(first), "b": unsampled(second)}
    with pytest.raises(ddplang.UsageError, match=problem) if problem else nullcontext():
        require_comparable(fits)


def test_stacking_weights_are_the_best_on_a_grid():
    densities = np.random.default_rng(0).gamma(0.5, size=(3, 200)) * [[1], [1.3], [0.01]]
    grid = np.linspace(0, 1, 10_001)
    best = grid[np.log(np.column_stack([grid, 1 - grid]) @ densities[:2]).sum(axis=1).argmax()]
    np.testing.assert_allclose(stacking_weights(np.log(densities) - 2000), [best, 1 - best, 0], atol=1e-4)


def test_clusters_and_similarity_find_two_modes(sample):
    fit, truth = sample("density", constants={"M": 0.01}, warmup=500), np.repeat([1, 2], [60, 30])
    assert np.array_equal(fit.clusters()["cluster"], truth)
    together = fit.similarity()
    assert np.array_equal(together > 0.5, truth[:, None] == truth)
    assert np.array_equal(together, together.T)
    assert (np.diag(together) == 1).all()
