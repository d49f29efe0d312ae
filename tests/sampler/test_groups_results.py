"""Masses by group: posteriors and results against answers that are worked out here."""

import itertools
import warnings

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from scipy import stats
from scipy.special import gammaln

import ddplang
from ddplang.diagnostics import DataError, DdpWarning, UsageError
from ddplang.posterior.prior_weights import _POWERS, log_weights
from ddplang.posterior.scaled_priors import priors_of

pytestmark = pytest.mark.filterwarnings("ignore:.*than the fit predicts")  # the tables are made for arithmetic

# Two known components, so each row's side of 0 is its component, and a group's mass of `Low` is its cdf at 0.
SIDES = """
data y: real; data region: group; data centre: group ["a", "b", "c", "one", "blank", "none"]
const A = 3; const B = 2
mixture G {
  head { Low { mu = -10 }; High { mu = 10 }; masses ~ Dirichlet(1, 2) }
  masses by region ~ DP(A); masses by centre ~ DP(B)
}
kernel y ~ Normal(mu, 1)
"""
COUNTS = {"a": ("n", 5, 1), "b": ("n", 2, 2), "c": ("s", 0, 4), "one": ("s", 1, 0)}  # the region, lows and highs
ROWS = [
    (y, region, c)
    for c, (region, *own) in COUNTS.items()
    for y, n in zip((-10, 10), own, strict=True)
    for _ in range(n)
]
TABLE = dict(zip(("y", "region", "centre"), zip(*ROWS, (None, "n", "blank"), strict=True), strict=True))


@pytest.fixture(scope="module")
def sides():
    return sample(SIDES, TABLE, draws=3000)


def exact_sides(a=3.0, b=2.0):
    """By the midpoint rule: the posterior of the population's mass of `Low`, and of each region's."""
    top = (np.arange(200) + 0.5) / 200
    levels = (np.arange(400) + 0.5) / 400
    own = stats.beta.ppf(levels, a * top[:, None], a * (1 - top[:, None])).clip(1e-12, 1 - 1e-12)
    regions = {
        name: np.prod(
            [stats.betabinom.pmf(k, k + m, b * own, b * (1 - own)) for r, k, m in COUNTS.values() if r == name], 0
        )
        for name in "ns"
    }
    weights = stats.beta.pdf(top, 1, 2) * regions["n"].mean(1) * regions["s"].mean(1)

    def mean(values, region="n"):
        return np.average((values * regions[region]).mean(1) / regions[region].mean(1), weights=weights)

    return top[:, None], own, mean


def test_each_kind_of_centre_has_its_exact_posterior(sides):
    top, own, mean = exact_sides()

    def low(**at):
        with warnings.catch_warnings(action="ignore"):
            return sides.cdf(0, at=at or None)

    def square(parent, concentration):
        return parent * (concentration * parent + 1) / (concentration + 1)

    assert_mean(low(), mean(top))
    assert_mean(low(region="s"), mean(own, "s"))
    assert_mean(low(centre="a"), mean((2 * own + 5) / 8))
    assert_mean(low(centre="one"), mean((2 * own + 1) / 3, "s"))
    assert_mean(low(centre="blank") ** 2, mean(square(own, 2)))
    assert_mean(low(centre="none", region="s") ** 2, mean(square(own, 2), "s"))
    assert_mean(low(region="new") ** 2, mean(square(top, 3)))
    assert_mean(low(centre="none") ** 2, mean((2 * square(top, 3) + top) / 3))
    assert_mean(np.asarray(sides.imputed()) < 0, mean(own))
    assert_mean(np.asarray(sides.predict({"centre": ["c"]})) < 0, mean(2 * own / 6, "s"))


def test_a_new_group_is_the_same_in_every_call(sides):
    with pytest.warns(DdpWarning, match="never `east`.*masses are drawn"):
        alone, among = (sides.cdf(0, at={"region": each}) for each in ("east", ["west", "n", "east"]))
    assert np.array_equal(alone, among[:, :, 2]) and not np.allclose(among[:, :, 0], among[:, :, 2])


def test_a_fitted_centre_stays_in_its_region(sides):
    assert np.array_equal(sides.cdf(0, at={"centre": "a"}), sides.cdf(0, at={"centre": "a", "region": "n"}))
    with pytest.raises(DataError, match="cannot be both `n` and `s` where `centre` is `a`"):
        sides.cdf(0, at={"centre": "a", "region": "s"})


def test_the_table_of_masses_agrees_with_the_cdfs(sides):
    top, own, mean = exact_sides()
    found = {row["centre"]: row["mean"] for row in sides.centres() if row["cluster"] == "1"}  # the lows are more
    assert list(found) == ["a", "b", "c", "one", "blank", "none", "(population)"]
    assert [found["a"], found["(population)"]] == pytest.approx([mean((2 * own + 5) / 8), mean(top)], abs=0.02)
    assert [row["region"] for row in sides.centres("region")][::3] == ["n", "s", "(population)"]
    with pytest.raises(UsageError, match="they are by region, centre"):
        sides.centres("y")


def test_an_effect_compares_centres(sides):
    ends = np.asarray(sides.cdf(0, at={"centre": ["a", "c"]}))
    assert np.allclose(sides.effect("centre", "a", "c", of="cdf", y=0), ends[..., 1] - ends[..., 0])


def test_scaling_a_level_gives_the_posterior_under_that_concentration(sides):
    priors = [each for each in priors_of(sides.fitted.problem.plan) if "masses by" in each.name]
    low, k = np.ravel(sides.cdf(0, at={"centre": "a"})), 6
    for logs, (a, b) in zip(
        log_weights(sides.fitted, priors)[:, k], [(3 * _POWERS[k], 2), (3, 2 * _POWERS[k])], strict=True
    ):
        _, own, mean = exact_sides(a, b)
        _, usual, usually = exact_sides()
        shift = mean((b * own + 5) / (b + 6)) - usually((2 * usual + 5) / 8)
        assert np.average(low, weights=np.exp(logs)) - low.mean() == pytest.approx(shift, abs=0.004)


def test_a_saved_fit_has_the_same_centres_and_goes_on_as_one_run(sides, tmp_path):
    opened, at = ddplang.load(sides.save(tmp_path / "fit.nc")), {"centre": ["a", "blank", "none"]}
    assert np.array_equal(opened.cdf(0, at=at), sides.cdf(0, at=at))
    longer = sample(SIDES, TABLE, draws=3050)
    assert np.array_equal(opened.extend(50).cdf(0, at=at), longer.cdf(0, at=at))


@pytest.mark.slow
def test_simulated_centres_differ_as_their_prior_says():
    design = {"region": ["n"] * 4 + ["s"], "centre": ["a", "a", "b", "b", "c"]}
    lows = np.array([compiled(SIDES).simulate(design, seed=seed).data["y"] < 0 for seed in range(600)])
    # The chance that two rows are both low, in one centre, in one region, and in neither.
    apart = 1 / 6
    in_region = (3 * apart + 1 / 3) / 4
    for (first, second), chance in {(0, 1): (2 * in_region + 1 / 3) / 3, (1, 2): in_region, (0, 4): apart}.items():
        assert np.mean(lows[:, first] & lows[:, second]) == pytest.approx(chance, abs=0.06)


NORMALS = """
data y: real; data centre, arm: group
frequency n; data n: count
const d = 0
b ~ Normal(0, 1e-6)
mixture G {
  locations { mu ~ Normal(0, 2) }
  masses pitman_yor(d, 1); masses by centre ~ DP(2)
}
kernel y ~ Normal(mu + b * (arm == "x"), 0.5)
"""


def _partitions(items):
    if not items:
        yield []
    for rest in _partitions(items[1:]) if items else ():
        yield [[items[0]], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], [items[0], *rest[k]], *rest[k + 1 :]]


def _log_partition(sizes, mass, discount):
    sizes = np.array(sizes)
    opened = np.log(mass + discount * np.arange(1, len(sizes))).sum()
    return (
        opened
        + (gammaln(sizes - discount) - gammaln(1 - discount)).sum()
        + gammaln(mass + 1)
        - gammaln(mass + sizes.sum())
    )


def franchise(y, centres, discount):
    """The evidence, and the mean number of clusters: a sum over all seatings at tables, and all their dishes."""
    rows, total, clusters = [[i for i, c in enumerate(centres) if c == each] for each in set(centres)], 0.0, 0.0
    for seating in itertools.product(*map(_partitions, rows)):
        log_seated = sum(_log_partition([*map(len, own)], 2, 0) for own in seating)
        for dishes in _partitions([table for own in seating for table in own]):
            served = [np.array(y)[[i for table in dish for i in table]] for dish in dishes]
            fits = [stats.multivariate_normal.logpdf(each, cov=4 + 0.25 * np.eye(len(each))) for each in served]
            weight = np.exp(log_seated + _log_partition([*map(len, dishes)], 1, discount) + sum(fits))
            total, clusters = total + weight, clusters + weight * len(dishes)
    return total, clusters / total


Y, CENTRES = [-1.4, -1.0, 0.9, 1.3, 6.0], list("aabbc")


@pytest.mark.slow
@pytest.mark.parametrize("discount", [0, 0.4])
def test_clusters_and_left_out_rows_agree_with_a_sum_over_the_franchise(discount):
    table = {"y": Y, "centre": CENTRES, "arm": list("xyxyx"), "n": [1] * 5}
    fit, (evidence, clusters) = (
        sample(NORMALS, table, draws=4000, constants={"d": discount}),
        franchise(Y, CENTRES, discount),
    )
    assert_mean(fit["G.clusters"], clusters)
    without = [franchise(Y[:i] + Y[i + 1 :], CENTRES[:i] + CENTRES[i + 1 :], discount)[0] for i in range(5)]
    found = fit.loo()
    assert "integrated" in str(found)
    assert np.ravel(found.pointwise["elpd"]) == pytest.approx(np.log(evidence / np.array(without)), abs=0.12)


@pytest.mark.slow
def test_a_standardised_effect_keeps_each_rows_centre():
    table = {"y": [-3, 3, -3, 3], "centre": list("aabb"), "arm": list("xyxy"), "n": [900, 100, 10, 90]}
    fit = sample(NORMALS, table, draws=500)
    assert fit.record.run.samplers[0].mixtures[0].merged
    assert fit.effect("arm", "x", "y", of="cdf", y=0).under_a.mean() == pytest.approx(910 / 1100, abs=0.01)
    within = fit.effect("arm", "x", "y", of="cdf", y=0, among={"centre": "b"}).under_a
    assert np.allclose(within, fit.cdf(0, at={"centre": "b", "arm": "x"}))
    assert 0.25 < fit.cdf(0, at={"arm": "x"}).mean() < 0.7
