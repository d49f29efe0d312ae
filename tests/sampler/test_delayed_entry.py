"""`entered at`. The joint test has it for every kind of masses; here are its exact answers and what follows a fit."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test
from programs import TABLE
from scipy.special import ndtr
from scipy.stats import norm

import ddplang
from ddplang import DataError, DdpError

pytestmark = pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")

ENTERED = """
data t, entry: real
data died: flag
mixture G {
  locations { mu ~ Normal(1, 0.7) }
  masses dirichlet(1)
}
kernel t ~ LogNormal(mu, 0.6) censored right if not died entered at entry
"""
FIVE = {"t": [1.2, 2.5, 4, 6, 7], "entry": [0, 2, 3, 3, 5], "died": [1, 1, 1, 0, 1]}


def late_entries(rows, earliest, latest, seed=0):
    """Those that are seen, of two equal groups whose median times are 1 and e^2."""
    rng = np.random.default_rng(seed)
    t, entry = np.exp(rng.normal(rng.choice([0, 2], 200 * rows), 0.6)), rng.uniform(earliest, latest, 200 * rows)
    t, entry = t[t > entry][:rows], entry[t > entry][:rows]
    return {"t": np.minimum(t, entry + 10), "entry": entry, "died": t < entry + 10}


def true_survival(t):
    return (ndtr(-np.log(t) / 0.6) + ndtr((2 - np.log(t)) / 0.6)) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"entry": [0, 2.6, 3, 3, 5]}, "`t` must come after the entry"),
        ({"entry": [0, 2, 3, 6.5, 5]}, "`t` must come after the entry"),
        ({"entry": [0, None, 3, 3, 5]}, "entry"),
    ],
)
def test_a_row_that_could_not_have_been_seen_is_refused(change, message):
    with pytest.raises(DataError, match=message):
        sample(ENTERED, FIVE | change)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mixture G", "data id: group\nmixture G per id", "a mixture with `per`"),
        ("kernel t ~ LogNormal(mu,", "latent u ~ Normal(mu, 1)\nkernel t ~ LogNormal(u,", "`latent` draws"),
        ("at entry", "at entry + mu", "data|column"),
    ],
)
def test_what_it_is_not_built_for_is_refused(old, new, message):
    with pytest.raises(DdpError, match=message):
        ddplang.compile(ENTERED.replace(old, new))


@pytest.mark.slow
def test_shared_slopes_walk_with_the_unseen_rows_summed_out():
    source = """data y: positive; data entry, x, t: real
        eta ~ Linear(x, t, coef = Normal(0, 0.3))
        mixture G { locations { a ~ Normal(0, 0.5) }; masses dirichlet(1) }
        kernel y ~ LogNormal(a + eta, 0.7) entered at entry"""
    scores, sampler = joint_test(compiled(source), TABLE, 2000, forced=["warm-up"])
    assert not failures(scores) and sampler.sweep.moves[-1].shared_size == 2


def test_the_plan_names_the_unseen_rows():
    assert "the rows that ended before their entry" in str(compiled(ENTERED).plan)


@pytest.mark.slow
def test_the_posterior_agrees_with_weighted_draws_from_the_prior():
    rng, (t, entry, died) = np.random.default_rng(0), np.array(list(FIVE.values()), float)[:, :, None, None]
    sticks, mu = rng.beta(1, 1, (100_000, 25)), rng.normal(1, 0.7, (100_000, 25))
    weights = sticks * np.cumprod(1 - sticks, axis=1) / (1 - sticks)

    def mixed(values):
        return (weights * values).sum(axis=-1)

    def beyond(time):
        return mixed(ndtr((mu - np.log(np.maximum(time, 1e-300))) / 0.6))

    rows = np.where(died[..., 0] > 0, mixed(norm.pdf(np.log(t), mu, 0.6) / t), beyond(t)) / beyond(entry)
    fit = sample(ENTERED, FIVE, draws=10_000)
    assert_mean(fit.survival([3.0]), np.average(beyond(3.0), weights=rows.prod(axis=0)), slack=0.003)
    logs = np.asarray(fit.log_likelihood()).reshape(-1, 5)
    assert np.allclose(logs.mean(axis=0), np.average(np.log(rows), axis=1, weights=rows.prod(axis=0)), atol=0.02)


@pytest.mark.slow
def test_most_rows_may_be_unseen():
    """Fewer than one in ten is seen."""
    fit = compiled(ENTERED).sample(late_entries(300, 4, 40), seed=1, cores=1)
    found = np.asarray(fit.survival([8.0, 16.0], after=5))
    assert fit.converged
    assert_mean(found, true_survival(np.array([8, 16])) / true_survival(5), slack=3 * found.std(axis=(0, 1)))


@pytest.mark.slow
def test_what_follows_a_fit_knows_of_the_entries(tmp_path):
    table = late_entries(200, 0, 6)
    fit = sample(ENTERED, table)
    assert abs(np.mean(fit.survival([3.0])) - true_survival(3.0)) < 0.2 < np.mean(table["t"] > 3) - true_survival(3.0)
    assert fit.adequate
    assert (np.asarray(fit.predict()) > table["entry"]).all()
    assert np.isfinite(fit.loo().elpd)
    simulated = compiled(ENTERED).simulate({"entry": table["entry"]}, seed=1).data
    assert (np.asarray(simulated["t"]) > table["entry"]).all()
    fit.save(tmp_path / "fit.ddpfit")
    assert np.isfinite(ddplang.load(tmp_path / "fit.ddpfit").extend(20).survival([3.0])).all()
    fit.report(tmp_path / "report.html")


@pytest.mark.slow
def test_a_frequency_counts_as_so_many_rows():
    counted = sample(ENTERED + "data n: count\nfrequency n", FIVE | {"n": [1, 3, 1, 2, 1]}, draws=4000)
    listed = sample(ENTERED, {name: np.repeat(each, [1, 3, 1, 2, 1]) for name, each in FIVE.items()}, draws=4000)
    assert_mean(np.asarray(counted.survival([3.0])) - np.asarray(listed.survival([3.0])), 0)
