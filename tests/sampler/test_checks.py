"""The checks of a fit against its data: their arithmetic, what they find, and what they let pass."""

import sys
from pathlib import Path

import numpy as np
import pytest
from fitting import ORDERED, prior, sample
from numpy.testing import assert_allclose
from scipy import optimize, stats

from ddplang.posterior.checks import verdict
from ddplang.posterior.checks.grouping import bands, checked_copies
from ddplang.posterior.checks.placing import Recorded, View
from ddplang.posterior.checks.tilts import CELLS, NORMAL, Placed, Tilts, below
from ddplang.posterior.turnbull import turnbull_cdf

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

import checks as studies  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::ddplang.diagnostics.DdpWarning")

COUNTS = studies.MODELS["counts"]


def log_ratio(score, low, high):
    tilts, placed = Tilts({"only": score}), Placed.between(np.atleast_2d(low), np.atleast_2d(high))
    return [each.item() for each in tilts.best(tilts.summed(placed, tilts.logs(placed), np.zeros(len(low), int), 1))]


def test_the_ratio_for_a_level_is_that_of_a_z_test():
    z = np.random.default_rng(0).normal(0.4, 1, 80)
    assert log_ratio(NORMAL, *[stats.norm.cdf(z)] * 2) == pytest.approx([40 * z.mean() ** 2, z.mean()], rel=0.02)


def test_the_ratio_for_a_tail_is_that_of_a_binomial():
    chances = np.repeat([0.1, 0.7], [30, 20])
    expected = stats.binom.logpmf(30, 50, 0.6) - stats.binom.logpmf(30, 50, 0.5)
    assert log_ratio(below(0.5), chances, chances) == pytest.approx([expected, 0.2], rel=0.01)


def test_the_ratio_for_censored_rows_is_that_of_a_tobit():
    z = np.random.default_rng(0).normal(-0.5, 1, 400)
    seen, limit = z < -1.5, -1.5

    def loss(mean):
        return -stats.norm.logpdf(z[seen], mean).sum() - (~seen).sum() * stats.norm.logsf(limit, mean)

    best = optimize.minimize_scalar(loss)
    found = log_ratio(NORMAL, stats.norm.cdf(np.minimum(z, limit)), np.where(seen, stats.norm.cdf(z), 1))
    assert found == pytest.approx([loss(0) - best.fun, best.x], rel=0.02)


def test_what_a_draw_rules_out_is_placed_in_an_end_cell():
    placed = Placed.between(np.array([[0.0, 1, 0]]), np.array([[0.0, 1, 1]]))
    assert placed.low.tolist() == [[0, CELLS - 1, 0]] and placed.high.tolist() == [[1, CELLS, CELLS]]


def test_turnbull_is_kaplan_meier_under_right_censoring():
    rng = np.random.default_rng(0)
    time, lost = rng.integers(1, 30, 200) * 1.0, rng.random(200) < 0.4
    x, cdf = turnbull_cdf(time, np.where(lost, np.inf, time))
    assert_allclose(
        cdf[1::2], stats.ecdf(stats.CensoredData.right_censored(time, lost)).cdf.evaluate(x[1::2]), atol=1e-4
    )


def test_turnbull_is_isotonic_regression_for_one_visit_each():
    rng = np.random.default_rng(0)
    visit = np.sort(rng.uniform(0, 2, 60))
    before = rng.exponential(size=60) < visit
    _, cdf = turnbull_cdf(np.where(before, -np.inf, visit), np.where(before, visit, np.inf))
    assert_allclose(cdf[1::2], optimize.isotonic_regression(before).x, atol=2e-3)


def test_a_value_that_most_rows_have_is_a_band_of_its_own():
    values = np.concatenate([np.zeros(200), np.arange(1, 101), [np.nan]])
    groups = bands(values)
    assert groups[-1] == -1 and (groups == 0).sum() == 200 and groups.max() == 4


def arms(means, sds, size, seed=0):
    rng, arm = np.random.default_rng(seed), np.repeat([0, 1, 2], size)
    y = rng.normal(np.take(means, arm), np.take(sds, arm))
    return {"y": y, "z": rng.normal(size=len(y)), "arm": np.take(["low", "mid", "high"], arm)}


def failed(fit):
    return {(row["check"], row["where"]) for row in fit.checks() if not row["passed"]}


def test_a_lower_and_wider_group_is_a_conflict_and_no_evidence():
    fit = sample(ORDERED, arms([0, 3, 2.7], [1, 1, 3], 150))
    rise, crossing, both = tests = fit.tests()
    assert (rise["conflict"], crossing["conflict"], both["conflict"], fit.adequate) == (False, True, True, False)
    assert rise["bayes_factor"] > 10 and np.isnan([crossing["bayes_factor"], both["bayes_factor"]]).all()
    assert "cross, as high has more low values" in fit.cautions[0]
    assert all(text.count("conflict") == 5 for text in (str(tests), repr(tests), tests._repr_html_()))
    assert fit.tests(pairs=[("mid", "low"), ("high", "low")])["conflict"].tolist() == [False, True, True]


@pytest.mark.parametrize("seed", range(3))
def test_a_higher_and_somewhat_wider_group_is_no_conflict(seed):
    assert not sample(ORDERED, arms([0, 1, 2], [1, 1.25, 1.5], 60, seed)).tests()["conflict"].any()


def test_extra_zeros_are_counted_as_they_are():
    data = studies.counts(np.random.default_rng(0), 300, 4, zeros=0.2)
    fit = sample(COUNTS, data)
    [row] = [row for row in fit.checks() if (row["check"], row["where"]) == ("zeros", "")]
    rates = np.exp(fit["a"].mean() + fit["b"].mean() * data["x"])
    assert (row["rows"], row["observed"]) == (300, pytest.approx(np.mean(data["y"] == 0)))
    assert row["expected"] == pytest.approx(np.exp(-rates).mean(), rel=0.05)
    assert not row["passed"] and "is 0 more often" in row["message"] and "`Spike`" in row["message"]


def test_a_missing_bend_and_extra_dispersion_are_told_apart():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 200)
    bent, wide = (
        sample(COUNTS, {"x": x, "y": rng.poisson(np.exp(1 + x**2))}),
        sample(COUNTS, studies.counts(rng, 200, 20, 8)),
    )
    assert bent.checks()[0]["check"] == "level" and "more freely on `x`" in bent.cautions[0]
    assert wide.checks()[0]["check"] == "dispersion" and "`NegBinomial`" in wide.cautions[0]


def test_few_fits_of_a_right_model_fail():
    tables = (studies.counts(np.random.default_rng(seed), 60, 2) for seed in range(60))
    assert sum(not sample(COUNTS, data, chains=1, draws=100, warmup=100).adequate for data in tables) <= 3


def test_a_difference_too_small_to_matter_passes_on_a_long_table():
    fit = sample(COUNTS, studies.counts(np.random.default_rng(0), 30_000, 4, shape=35), chains=1, draws=30, warmup=60)
    assert fit.adequate and fit.checks()["p_value"].min() < 1e-3


def test_a_small_group_of_a_long_table_is_checked_whole():
    arm = np.repeat(["low", "mid", "high"], [100_000, 100_000, 40])
    design = prior(ORDERED, {"y": np.zeros(len(arm)), "z": np.zeros(len(arm)), "arm": arm}, draws=2).fitted.design
    rows = np.flatnonzero(checked_copies(design, 1))
    assert len(rows) < len(arm) / 2 and (arm[rows] == "high").sum() == 40


def test_blank_rows_are_left_out_and_a_prior_has_no_checks():
    data = arms([0, 1, 2], [1, 1, 1], 20)
    data["y"][::4] = np.nan
    fit, unfitted = sample(ORDERED, data), prior(ORDERED, data, draws=10)
    assert fit.adequate and {row["rows"] for row in fit.checks() if not row["where"]} == {45}
    assert unfitted.adequate and not unfitted.checks() and not unfitted.tests()["conflict"].any()


def test_a_prior_far_from_the_data_fails():
    fit = sample(ORDERED, arms([500, 500, 500], [1, 1, 1], 20))
    assert not fit.adequate and fit.checks()[0]["check"] == "prior" and "the prior of" in fit.cautions[0]


def test_a_fault_in_the_checks_keeps_the_draws_and_passes_nothing(monkeypatch):
    monkeypatch.setattr(verdict, "misfits", lambda *_: 1 / 0)
    fit = sample(ORDERED, arms([0, 1, 2], [1, 1, 1], 20))
    assert fit.draws == 200 and not fit.adequate and "could not be checked" in fit.cautions[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", studies.RIGHT)
def test_a_right_model_passes(name):
    assert sum(bool(studies.outcome(*studies.RIGHT[name], seed)[0]) for seed in range(2, 42)) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("name", studies.WRONG)
def test_a_wrong_model_fails(name):
    outcomes = [studies.outcome(*studies.WRONG[name], seed)[0] for seed in range(2, 12)]
    assert sum(map(bool, outcomes)) >= 5 and verdict.UNCHECKED not in set().union(*outcomes)


@pytest.mark.slow
def test_an_entry_of_a_vector_is_placed_given_the_other():
    data = studies.vector(np.random.default_rng(0))
    fit, rows = sample(studies.MODELS["vector"], data, chains=1, draws=1), np.flatnonzero(data["kind"] == "Ill")
    first, second = Recorded.all_of(fit.fitted.design)
    view = View.of(fit.fitted, len(rows)).allocated(rows)
    found = View(view.fitted, view.pinned, [first]).cdf(second, rows, np.full(len(rows), 3.0))
    (a, b), [(va, cov), (_, vb)] = fit["Ill.mu"][0, 0], fit["Sigma"][0, 0]
    assert_allclose(
        found[0], stats.norm.cdf(3, b + cov / va * (data["a"][rows] - a), (vb - cov**2 / va) ** 0.5), atol=1e-6
    )
