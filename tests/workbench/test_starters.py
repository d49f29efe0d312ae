"""Each starter, unedited, on the hard tables that its name invites, against what those tables plainly say."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import ddplang
from ddplang.shell.templates import purposes, starter

SHORT = {"seed": 1, "chains": 2, "warmup": 500, "draws": 600, "thin": 2}
DOSES = np.array([0, 0.01, 1, 3, 100, 1000])


@cache
def model(name, decreasing):
    return ddplang.compile(starter(name, {}, None, decreasing))


def fitted(name, decreasing=False, **table):
    fit = model(name, decreasing).sample(table, **SHORT)
    assert fit.adequate, fit.cautions
    return fit


def middle(draws):
    return np.median(np.asarray(draws), axis=(0, 1))


def average(draws):
    return np.asarray(draws).mean(axis=(0, 1))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", purposes())
def test_a_starter_is_proved_in_each_of_its_directions(name):
    for decreasing in {False, "increasing" in starter(name, {})}:
        source = starter(name, {}, None, decreasing)
        assert {each.code for each in ddplang.check(source)} <= {"not-full-support"}
        assert "#<" not in source and len(source.splitlines()) < 45


@pytest.mark.parametrize("wild", [-1e4, 5e4])
def test_density_leaves_a_wild_value_to_itself(rng, wild):
    y = np.append(rng.normal(50, 2, 150), wild)
    assert average(fitted("density", y=y).quantile([0.1, 0.9])) == pytest.approx(np.quantile(y, [0.1, 0.9]), abs=0.6)


def test_density_keeps_skewed_values_positive_and_their_mean_steady(rng):
    fit = fitted("density", y=(y := rng.lognormal(0, 2, 400)))
    assert not np.asarray(fit.cdf(0)).any()
    assert average(fit.quantile([0.05, 0.5])) == pytest.approx(np.quantile(y, [0.05, 0.5]), rel=0.3)
    assert average(fit.mean()) == pytest.approx(y.mean(), rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("centres", [[0], [0, 5], [-6, 0, 5, 12]])
def test_clusters_finds_the_number_of_groups(rng, centres):
    fit = fitted("clusters", y=rng.normal(rng.choice(centres, 600)))
    assert np.bincount(np.ravel(fit["G.components"]).astype(int)).argmax() == len(centres)


def test_ordered_groups_follow_steps_of_many_sds_in_unequal_groups(rng):
    group, means = np.repeat([0, 1, 2], [150, 8, 12]), np.array([-5, -5, 35])
    fit = fitted("ordered-groups", group=group, y=rng.normal(means[group]))
    assert middle(fit.mean(at={"group": [0, 1, 2]})) == pytest.approx(means, abs=0.7)
    assert middle(fit.variance(at={"group": 0})) == pytest.approx(1, abs=0.25)
    assert [row["bayes_factor"] > 10 for row in fit.tests()[:2]] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dose-response", "summaries"])
def test_a_spread_in_proportion_to_a_mean_that_rises_a_hundredfold(rng, name):
    y = np.array([1, 1, 2, 5, 40, 100])[:, None] * rng.lognormal(0, 0.15, (6, 8))
    if name == "summaries":
        fit, at = fitted(name, dose=DOSES, n=[8] * 6, mean=y.mean(1), sd=y.std(1, ddof=1)), {"n": 1}
    else:
        fit, at = fitted(name, dose=np.repeat(DOSES, 8), y=y.ravel()), {}
    response = "mean" if at else "y"
    assert middle(fit.mean(at=at | {"dose": DOSES}, response=response)) == pytest.approx(y.mean(1), rel=0.15)
    assert np.sqrt(middle(fit.variance(at=at | {"dose": 0}, response=response))) == pytest.approx(0.15, rel=0.5)
    assert fit.benchmark("dose", 1, risk="sd").bmd < 1


@pytest.mark.slow
def test_dose_response_with_no_replicates_a_fall_and_a_wild_value(rng):
    dose = rng.lognormal(0, 1.5, 200)
    y = rng.normal(10 - 4 * dose / (dose + 1), 0.5) + 300 * (np.arange(200) == 0)
    at = np.array([0.1, 1, 10])
    fit = fitted("dose-response", True, dose=dose, y=y)
    assert middle(fit.quantile(0.5, at={"dose": at})) == pytest.approx(10 - 4 * at / (at + 1), abs=0.35)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("events", "trials", "decreasing"),
    [
        ([0, 0, 0, 0, 0, 0], 50, False),
        ([0, 0, 50, 50, 50, 50], 50, False),
        ([30, 28, 41, 90, 2000, 2050], 20_000, False),
        ([49, 50, 45, 30, 2, 0], 50, True),
    ],
    ids=["no events", "all or none", "rare events in large groups", "survivors"],
)
def test_quantal_risks_agree_with_the_proportions(events, trials, decreasing):
    fit = fitted("quantal", decreasing, dose=DOSES, events=events, trials=[trials] * 6)
    for risk, count in zip(middle(fit.mean(at={"dose": DOSES, "trials": 1})), events, strict=True):
        low, high = stats.binomtest(count, trials).proportion_ci()
        assert low <= risk <= high


@pytest.mark.slow
def test_binomial_with_whole_litters_lost(rng):
    dose, lost = np.repeat([0, 1, 100], 40), rng.random(120) < np.repeat([0.05, 0.1, 0.4], 40)
    events = np.where(lost, 10, rng.binomial(10, 0.05, 120))
    with pytest.warns(ddplang.DdpWarning, match="`events`"):  # the risks are right, though not the litters' shape
        fit = model("binomial", False).sample({"dose": dose, "events": events, "trials": [10] * 120}, **SHORT)
    low, high = np.quantile(np.asarray(fit.mean(at={"dose": [0, 1, 100], "trials": 1})), [0.01, 0.99], axis=(0, 1))
    observed = events.reshape(3, 40).mean(1) / 10
    assert (low < observed).all() and (observed < high).all() and (high - low < 0.35).all()


@pytest.mark.slow
def test_ordinal_with_odds_that_are_not_proportional():
    counts = np.array([[90, 5, 5], [55, 40, 5], [15, 80, 5]])
    fit = fitted("ordinal", dose=np.repeat([0, 1, 100], 100), grade=np.repeat([0, 1, 2] * 3, counts.ravel()))
    for dose, row in zip([0, 1, 100], counts, strict=True):
        assert np.allclose(average(fit.density([0, 1, 2], at={"dose": dose})), row / 100, atol=0.08)


@pytest.mark.slow
def test_latent_classes_with_blank_answers(rng):
    kind = np.arange(200) % 2
    answers = np.where(rng.random((200, 10)) < 0.1, np.nan, rng.random((200, 10)) < 0.1 + 0.8 * kind[:, None])
    found = np.asarray(fitted("latent-classes", items=answers).clusters()["cluster"])
    assert np.mean((found == found[1]) == kind) > 0.95


def kaplan_meier(time, event, at):
    return stats.ecdf(stats.CensoredData.right_censored(time, ~event)).sf.evaluate(at)


def _trial(rng, failure, end):
    return {"time": np.floor(np.minimum(failure, end)), "event": failure < end, "group": np.arange(len(failure)) % 2}


@pytest.mark.parametrize(
    ("make", "times"),
    [
        (lambda r: _trial(r, r.exponential(3, 200), np.where(np.arange(200) < 10, 0, 12)), [0.5, 2.5, 5.5]),
        (lambda r: _trial(r, r.exponential(20, 200) + 1e9 * (r.random(200) < 0.6), 3000), [30.5, 2500]),
        (lambda r: _trial(r, np.where(np.arange(200) % 2, 1e9, r.exponential(900, 200)), 365), [200.5, 364.5]),
        (lambda r: _trial(r, r.normal(85, 6, 200), r.uniform(70, 110, 200)), [78.5, 85.5, 90.5]),
        (lambda r: _trial(r, np.where(np.arange(200) == 3, 40, 1e9), 365), [100, 360]),
        (lambda r: _trial(r, np.where(np.arange(200) < 9, 7, 1e9), 28), [3, 27]),
    ],
    ids=["day 0", "a long plateau", "an arm with no events", "ages", "one event", "all events on one day"],
)
def test_survival_agrees_with_kaplan_meier(rng, make, times):
    table = make(rng)
    found = average(fitted("survival", **table).survival(times, at={"group": [0, 1]}))
    expected = [kaplan_meier(table["time"][arm::2], table["event"][arm::2], times) for arm in (0, 1)]
    assert found == pytest.approx(np.array(expected), abs=0.055)


@pytest.mark.slow
def test_regression_with_a_wild_x_and_a_wild_y(rng):
    x = np.append(rng.uniform(0, 10, 148), [5, 1e4])
    y = rng.normal(2 * np.minimum(x, 10), 1) + 500 * (np.arange(150) == 148)
    assert middle(fitted("regression", x=x, y=y).quantile(0.5, at={"x": [1, 5, 9]})) == pytest.approx(
        [2, 10, 18], abs=0.6
    )


@pytest.mark.slow
def test_spatial_with_skewed_values_and_a_wild_one(rng):
    east, north = np.tile(rng.uniform(0, 100, (2, 12)), 25)
    y = rng.lognormal(east / 50 + np.repeat(rng.normal(0, 0.5, 25), 12), 0.2) * np.append(1000, np.ones(299))
    fit = fitted("spatial", y=y, east=east, north=north, replicate=np.repeat(range(25), 12))
    medians = middle(fit.quantile(0.5, at={"east": east[:12], "north": north[:12]}))
    assert medians == pytest.approx(np.median(y.reshape(25, 12), axis=0), rel=0.3)


@pytest.mark.parametrize("replicate", [{}, {"replicate": "day"}])
@pytest.mark.parametrize(("east", "north"), [("x", "y_m"), ("Longitude", "lat")])
def test_spatial_suits_the_columns_that_are_named(east, north, replicate):
    source = starter("spatial", {"east": east, "north": north} | replicate)
    assert ("per replicate" in source, '"km"' in source) == (bool(replicate), north == "lat")
    table = {"y": [1, 2, 4, 3], east: [179, -179, 178, 179], north: [50, 51, 52, 53], "day": [1, 1, 2, 2]}
    assert {each.code for each in ddplang.check(source, table)} <= {"not-full-support"}
