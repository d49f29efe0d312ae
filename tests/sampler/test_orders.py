"""Orders hold in every draw; distances, tests and benchmark doses have their known values."""

from itertools import combinations

import numpy as np
import pytest
from fitting import ORDERED, assert_mean, prior, sample
from numpy.testing import assert_allclose
from scipy import stats

from ddplang.diagnostics import DdpWarning
from ddplang.posterior import hypotheses

ARMS = ["low", "mid", "high"]
DOSES = """
data y, dose: real
x = dose - mean(dose)
f(dose) ~ Monotone(increasing, 3, degree = 1, start = Normal(0, 1), step = Spike(0, 0.3, HalfNormal(2)))
s ~ Gamma(4, 4); trend = f(dose) + x
kernel y ~ Normal(f(dose), s)
test f within 0.05
"""


def arms(means, size=30, z=(0, 0, 0), seed=0):
    rng = np.random.default_rng(seed)
    confounder = np.repeat(z, size) + rng.normal(size=3 * size)
    y = np.repeat(means, size) + confounder + rng.normal(size=3 * size)
    return {"y": y, "z": confounder, "arm": np.repeat(ARMS, size)}


@pytest.mark.filterwarnings("ignore::ddplang.api.checking.Inadequate")
@pytest.mark.parametrize("seed", range(3))
def test_every_draw_obeys_a_random_order(seed):
    rng = np.random.default_rng(seed)
    cells = rng.permutation(list("abcdef"))
    edges = [(cells[i], cells[j]) for j in range(6) for i in range(j) if rng.random() < 0.45]
    process = [
        "Ordered(o, start = Normal(0, 2), step = Spike(0, 0.5, HalfNormal(1)))",
        "Ordered(o, start = Laplace(0, 2), step = Gamma(0.5, 1))",
        "Truncated(Normal(0, 2), order = o)",
    ][seed]
    source = f"""
    data y: real; data g: group
    order o on g {{ {"; ".join(f"{low} <= {high}" for low, high in edges)} }}
    mixture G {{ locations {{ mu(g) ~ {process}; s2 ~ InvGamma(2, 1) }}; masses dirichlet(2) }}
    kernel y ~ Normal(mu(g), var = s2)
    """
    fit = sample(source, {"y": rng.normal(0, 3, 40), "g": rng.choice(np.unique(edges), 40)})
    low, high = (np.asarray(fit.cdf(np.linspace(-12, 12, 25), at={"g": side})) for side in zip(*edges, strict=True))
    assert (high <= low + 1e-12).all() and (high < low - 0.01).any()


def test_the_prior_distance_is_beta():
    fit = prior(ORDERED, arms([0, 0, 0]), constants={"M": 2, "tie": 0.7})
    for other, tie in (("mid", 0.7), ("high", 0.49)):
        levels = stats.beta(2 * (1 - tie), 2 * tie).cdf(fit.distance("mu", "low", other)[0])
        assert stats.kstest(levels, "uniform").pvalue > 1e-6
    assert not np.asarray(fit.distance("mu", "mid", "mid")).any()


@pytest.fixture(scope="module")
def fit():
    return sample(ORDERED, arms([0, 0, 3]), draws=1000)


def test_the_table_of_tests(fit):
    tie, step, both = fit.tests()
    chance, d = stats.beta(0.3, 0.7).cdf(0.1), np.asarray(fit.distance("mu", "low", "mid"))
    assert [tie["prior_null"], step["prior_null"]] == pytest.approx([chance] * 2, abs=0.02)
    assert (tie["a"], tie["b"], tie["mean"], tie["p_null"]) == (
        "low",
        "mid",
        pytest.approx(d.mean()),
        (d <= 0.1).mean(),
    )
    odds = [(1 - tie[name]) / tie[name] for name in ("p_null", "prior_null")]
    assert tie["bayes_factor"] == pytest.approx(odds[0] / odds[1]) and tie["bayes_factor"] < 1
    assert (step["p_bound"], step["factor_bound"]) == ("<", ">") and 0 < step["p_null"] < 0.05
    assert both["a"] == "all" and both["prior_null"] < chance and both["mean"] >= step["mean"]


def test_a_lopsided_prior_is_pointed_out(fit):
    with pytest.warns(DdpWarning, match="prior probability outside"):
        [row] = fit.tests(pairs=[("low", "high")], within=0.001)
    assert row["prior_null"] == pytest.approx(stats.beta(0.51, 0.49).cdf(0.001), abs=0.006)


def test_the_distance_by_cdf_is_the_largest_gap():
    fit = sample(ORDERED, arms([0, 1, 3]), draws=50)
    cdf = np.asarray(fit.cdf(np.linspace(-70, 70, 7001), at={"arm": ["low", "high"], "z": 0}))
    found = np.asarray(fit.distance("mu", "low", "high", by="cdf", at={"z": 0}))
    assert_allclose(found, (cdf[:, :, 0] - cdf[:, :, 1]).max(axis=-1), atol=1e-3)
    assert (found <= np.asarray(fit.distance("mu", "low", "high")) + 1e-9).all()


@pytest.mark.parametrize(("rows", "tolerance"), [(60, 0), (1000, 0.01)])
def test_the_distance_by_cdf_is_averaged_over_every_fitted_row(rows, tolerance):
    """The gap changes fivefold with a rare level, and with each of two numbers."""
    source = """
    data y, u, v: real; data arm: group; data rare: flag
    order rising on arm { low <= high }
    mu(arm) ~ Ordered(rising, start = Normal(0, 1), step = HalfNormal(1))
    kernel y ~ Normal(mu(arm), exp(u - v) * (5 - 4 * rare))
    """
    u, v = np.random.default_rng(0).normal(0, 0.5, (2, rows))
    rare = np.arange(rows) % 50 == 0
    fit = prior(source, {"u": u, "v": v, "rare": rare, "arm": ["low", "high"] * (rows // 2)}, draws=100)
    step = np.diff(np.asarray(fit["mu"]))
    by_row = [fit.distance("mu", "low", "high", "cdf", {"u": u[k], "v": v[k], "rare": rare[k]}) for k in (0, 1)]
    expected = 2 * stats.norm.cdf(step / 2 / np.exp(u - v) / (5 - 4 * rare)) - 1
    assert_allclose(np.stack(by_row, axis=-1), expected[..., :2], atol=1e-4)
    assert_allclose(
        fit.distance("mu", "low", "high", by="cdf"), expected.mean(axis=-1), rtol=tolerance, atol=1e-4 + tolerance / 10
    )


def test_data_far_against_the_order_give_finite_draws_and_a_conflict():
    with pytest.warns(DdpWarning) as caught:
        fit = sample(ORDERED, arms([20, 20, -20], size=12))
    assert "is mid than where it is high" in str(caught[0].message) and "--decreasing" in fit.cautions[0]
    assert fit.tests()["conflict"].tolist() == [False, True, True]
    assert np.isfinite(fit.fitted.log_likelihood).all()
    assert np.isfinite(fit.quantile(0.5, at={"arm": ARMS, "z": 0})).all()


@pytest.mark.filterwarnings("error::ddplang.diagnostics.DdpWarning")
@pytest.mark.parametrize(
    "data", [*(arms([0, 0, 0], seed=seed) for seed in range(5)), arms([0, 1, 2], size=100, z=(4, 0, -4))]
)
def test_ties_and_confounders_are_no_conflict(data):
    assert_mean(sample(ORDERED, data)["slope"], 1, slack=0.5)


DOSE = np.repeat([0, 1, 2, 5, 10.0], 12)


@pytest.fixture(scope="module")
def doses():
    return sample(DOSES, {"dose": DOSE, "y": 0.15 * DOSE + np.random.default_rng(0).normal(size=60)})


@pytest.mark.filterwarnings("ignore::ddplang.diagnostics.DdpWarning")
@pytest.mark.parametrize("dose", [DOSE, np.linspace(0, 4, 120) ** 2 / 1.6])
def test_a_downturn_conflicts_only_where_it_is(dose):
    y = np.random.default_rng(0).normal(np.interp(dose, [0, 3, 5, 10], [0, 6, 6, 0]))
    fit = sample(DOSES, {"dose": dose, "y": y})
    assert fit.tests()["conflict"].tolist() == [False, True, True, True]
    assert fit.tests(pairs=[(0, 1), (6, 9)])["conflict"].tolist() == [False, True, True]
    assert "turns back" in fit.cautions[0]


def test_new_rows_reuse_the_fitted_knots_and_summaries(doses):
    new = np.array([-3, 0, 1, 2, 7, 10, 50.0])
    seven, knots = np.asarray(doses.evaluate("f", at={"dose": new})), doses.evaluate("f", at={"dose": [0, 2, 10]})
    assert_allclose(seven, np.apply_along_axis(lambda values: np.interp(new, [0, 2, 10], values), 2, knots), atol=1e-12)
    assert_allclose(doses.predict({"dose": [7]}, noise=False)[..., 0], seven[..., 4])
    assert_allclose(doses.predict({"dose": new}, noise=False), seven)
    assert_allclose(doses.evaluate("trend", at={"dose": 7}), seven[..., 4] + 7 - DOSE.mean())


def test_a_shared_curve_is_tied_or_not(doses):
    low, high = np.moveaxis(np.asarray(doses.evaluate("f", at={"dose": [0, 2]})), 2, 0)
    assert_allclose(doses.distance("f", 0, 2), high > low)
    gap = 2 * stats.norm.cdf((high - low) / 2 / np.asarray(doses["s"])) - 1
    assert_allclose(doses.distance("f", 0, 2, by="cdf"), gap, atol=1e-4)


def test_ties_are_found_in_any_graph_and_between_any_two_points():
    source = """
    data y, x: real; data g: group
    order o on g { a <= b <= d; a <= c <= d; e <= c }
    m(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.6, HalfNormal(1)))
    f(x) ~ Monotone(decreasing, [0, 1, 2, 3], degree = 3, start = Normal(0, 1), step = Spike(0, 0.7, Exponential(1)))
    kernel y ~ Normal(m(g) + f(x), 1)
    """
    fit = prior(source, {"x": [0, 1, 2, 3, 3], "g": list("abcde")}, draws=300)
    for name, column, cells in (("m", "g", list("abcde")), ("f", "x", [-1, 0, 0.4, 1, 1.3, 1.6, 3])):
        values = np.asarray(fit.evaluate(name, at={column: cells}))
        for i, j in combinations(range(len(cells)), 2):
            assert_allclose(fit.distance(name, cells[i], cells[j]), abs(values[..., i] - values[..., j]) > 1e-13)


def test_the_benchmark_dose_of_a_proportion():
    source = """
    data y, n: count; data dose: real
    b ~ Gamma(2, 4)
    kernel y ~ Binomial(n, 1 - 0.9 * exp(-b * abs(dose)))
    """
    fit = sample(source, {"y": [1, 4, 7], "n": [10, 10, 10], "dose": [0, 1, 2]})
    assert_allclose(fit.benchmark("dose", 0.1), -np.log(0.9) / fit["b"], rtol=1e-3)


@pytest.mark.parametrize("risk", ["extra", "added"])
@pytest.mark.parametrize("adverse", [{"p0": 0.05}, {"cutoff": 1.0}])
def test_the_benchmark_dose(doses, risk, adverse):
    knots, s = np.asarray(doses.evaluate("f", at={"dose": [0, 2, 10]})).reshape(-1, 3), np.ravel(doses["s"])
    base = adverse.get("p0") or stats.norm.sf(1, knots[:, 0], s)
    target = base + 0.3 * (1 - base if risk == "extra" else 1)
    needed = knots[:, 0] + s * (stats.norm.isf(base) - stats.norm.isf(target))
    expected = np.array([np.interp(*pair, [0, 2, 10], right=np.inf) for pair in zip(needed, knots, strict=True)])
    found = doses.benchmark("dose", 0.3, risk, **adverse)
    assert_allclose(np.ravel(found), expected, atol=5e-3)
    assert found.share_infinite == np.isinf(expected).mean() and found.bmdl <= found.bmd <= found.bmdu


def test_a_few_draws_of_a_slow_chain_do_not_pass_for_a_precise_probability():
    fit = sample(ORDERED, {"arm": ["low", "mid", "high"], "z": [0, 0, 0], "y": [0.0, 1, 2]}, draws=500)
    [tested] = hypotheses.hypotheses(fit.fitted.design, pairs=[("low", "mid")])
    drifting = np.linspace(0.0999, 1, 1000)[:, None]
    [row] = hypotheses.test_table(fit.fitted, tested, drifting, drifting - 0.5)
    assert row["p_null"] == 0.001 and row["mcse"] > 0.01
