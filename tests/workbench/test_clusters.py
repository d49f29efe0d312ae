"""The estimate of a partition, how sure it is, its profiles, and the clusters of new rows."""

import csv
import io
import json
import sys
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from workbench_tables import table, write_csv

import ddplang
from ddplang.plots.profiles import found_profiles_chart
from ddplang.posterior.partition_search import least_loss, loss_named
from ddplang.posterior.partitions import Partition


def variation(a, b):
    def entropy(labels):
        return stats.entropy(np.unique(labels, return_counts=True)[1])

    return 2 * entropy(a * 10 + b) - entropy(a) - entropy(b)


def disputed_pairs(a, b):
    return sum((a[i] == a[j]) != (b[i] == b[j]) for i, j in combinations(range(len(a)), 2))


@pytest.mark.parametrize(("loss", "between"), [("vi", variation), ("binder", disputed_pairs)])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_partitions(seed, loss, between):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((8, 5)) < 0.6, [0, 0, 0, 1, 1], rng.integers(4, size=(8, 5)))
    every = [np.array(each) for each in product(range(1), range(2), range(3), range(4), range(5))]
    losses = [sum(between(each, draw) for draw in draws) for each in (least_loss(draws, loss_named(loss)), *every)]
    assert losses[0] == pytest.approx(min(losses))


def test_a_probability_counts_the_draws_in_which_most_fellows_are_of_the_cluster():
    slots = np.array([[0, 0, 0, 1, 1, 2], [5, 5, 3, 3, 3, 3], [0, 1, 1, 2, 2, 4], [0, 0, 1, 0, 1, 2]])
    partition = Partition(None, None, slots, np.arange(6), np.ones(6), {}, np.array([0, 0, 0, 1, 1, 2]))
    by_hand = [[1, 1, 1, 1, 1, 1], [1, 1, 0, 0.5, 0.5, 0], [0, 1, 1, 1, 1, 1], [0.5, 0.5, 0, 0, 0, 1]]
    np.testing.assert_allclose(partition.probabilities, np.mean(by_hand, axis=0))


@pytest.fixture(scope="module")
def two_modes(sample):
    return sample("density", constants={"M": 0.01}, warmup=500, draws=200)


def test_two_modes_are_profiled_and_new_rows_join_them(two_modes):
    y = table("density")["Mass (g)"]
    for loss in ("vi", "binder"):
        found = two_modes.clusters(loss=loss)
        assert found.columns == ["row", "cluster", "probability"]
        assert list(found["cluster"]) == [1] * 60 + [2] * 30 and found["probability"].min() > 0.9
    shares = [row for row in two_modes.profiles() if row["name"] == "share"]
    assert [(row["size"], round(row["mean"], 2)) for row in shares] == [(60, 0.67), (30, 0.33)]
    for row, own in zip([row for row in two_modes.profiles() if row["name"] == "mu"], (y[:60], y[60:]), strict=True):
        assert row["mean"] == pytest.approx(own.mean(), abs=1)
        assert 0.7 < row["sd"] / stats.sem(own) < 2
    new = two_modes.assign({"Mass (g)": [1005, 1190, None, 1100]})
    assert list(new["cluster"][:3]) == [1, 2, 1] and new["probability"][:2].min() > 0.99
    assert new[2]["p_2"] == pytest.approx(1 / 3, abs=0.02)  # with no response, the masses decide
    np.testing.assert_allclose(new["p_1"] + new["p_2"] + new["p_new"], 1)


def test_a_unit_is_assigned_by_all_its_rows(fit_of):
    fit = fit_of("spatial")
    own, again = fit.clusters(), fit.assign(table("spatial"))
    assert list(again["replicate"]) == list(own["replicate"])
    sure = own["probability"] > 0.9
    assert sure.any() and np.array_equal(again["cluster"][sure], own["cluster"][sure])


def test_what_cannot_be_assigned_is_refused(two_modes, fit_of):
    with pytest.raises(ddplang.UsageError, match="`loss` is `vi`"):
        two_modes.clusters(loss="rand")
    with pytest.raises(ddplang.DataError, match="no response"):
        fit_of("survival").assign({"Arm": ["drug"]})
    with pytest.raises(ddplang.DataError, match="lack `event`"):
        fit_of("survival").assign({"Arm": ["drug"], "Days": [3]})


def test_the_commands(two_modes, ddp, monkeypatch):
    two_modes.save("fit.nc")
    write_csv("new.csv", {"Mass (g)": [1190, 1005]})
    assert len(list(csv.DictReader(io.StringIO(ddp("clusters", "fit.nc", "--loss", "binder").out)))) == 90
    assert [row["cluster"] for row in json.loads(ddp("assign", "fit.nc", "new.csv", "--json").out)] == [2, 1]
    assert json.loads(ddp("profiles", "fit.nc", "--json").out)["table"][0]["size"] == 60
    monkeypatch.setattr(sys, "stdin", io.StringIO(":load fit.nc\n:clusters\n:profiles\n:assign new.csv out.csv\n"))
    done = ddp("repl")
    assert done.status == 0 and "The 2 clusters of G" in done.out and "wrote out.csv" in done.out


@pytest.mark.slow
def test_known_components_give_the_chances_and_profiles_of_bayes_rule():
    """A head with nothing to learn, so each row's class is drawn independently by Bayes' rule."""
    source = """
    data y: real
    mixture G { head { low { mu = 0; V = 0.7 }; high { mu = 3 } } }
    kernel y ~ Normal(mu, 1)
    """
    y, new = np.append(np.linspace(-2, 1.4, 40), np.linspace(2.2, 5, 20)), np.array([0.5, 1.8, 2.5])
    fit = ddplang.compile(source).sample({"y": y}, chains=1, draws=2000, seed=1)

    def high(y):
        return 0.3 * stats.norm.pdf(y, 3) / (0.3 * stats.norm.pdf(y, 3) + 0.7 * stats.norm.pdf(y))

    np.testing.assert_allclose(fit.clusters()["probability"], np.where(y > 2, high(y), 1 - high(y)), atol=0.04)
    np.testing.assert_allclose(fit.assign({"y": new})["p_2"], high(new), atol=1e-6)
    means = [row["mean"] for row in fit.profiles() if row["name"] == "mu"]
    np.testing.assert_allclose(means, [3 * high(y[:40]).mean(), 3 * high(y[40:]).mean()], atol=0.02)


@pytest.mark.parametrize(
    ("units", "expected"),
    [([1, 2], ["mu"]), ([1, 1000], ["mu[c0]", "mu[c1]"]), ([1, 1000] * 4, ["mu, standardised"])],
)
def test_profiles_in_unlike_units_do_not_share_an_axis(units, expected):
    values = np.random.default_rng(0).normal([[5], [8]], 0.1, (1, 200, 2, len(units))) * units
    clusters, columns = {"cluster": [1, 2]}, {"v": [f"c{k}" for k in range(len(units))]}
    shares, mu = ddplang.Draws.of(np.full((1, 200, 2), 0.5), [clusters]), ddplang.Draws.of(values, [clusters, columns])
    partition = SimpleNamespace(sizes=np.array([10, 10]))
    found = SimpleNamespace(partition=partition, shares=shares, locations={"mu": mu}, title="", certainty="")
    panels = found_profiles_chart(found, 0.95).panels[1:]
    assert [panel.y_label for panel in panels] == expected
    second = np.concatenate([panel.marks[1].y for panel in panels])
    np.testing.assert_allclose(second, 1 if len(units) > 2 else 8 * np.array(units), rtol=0.01)
