"""Dirichlet masses on a fixed or random number of components, against sums over partitions and over that number."""

import numpy as np
import pytest
from fitting import assert_mean, prior, sample
from scipy import stats
from scipy.special import gammaln
from test_exact import NEW, Y, evidence, partitions

import ddplang

# With `power` 1 the total concentration is fixed, and with `rate` near 0 so is the number of components.
SOURCE = """
data y: real
const least = 1; const rate = 2; const a = 1; const power = 0
extra ~ Poisson(rate)
mixture G {
  locations normal_inverse_gamma(0, 0.2, 2, 1)
  masses ~ Dirichlet(a / (least + extra) ^ power)
  components least + extra
}
kernel y ~ Normal(mu, var = s2)
"""
FIXED = SOURCE.replace("extra ~ Poisson(rate)", "const extra = 0")
EXTRA = np.arange(60)


def chances(z, least=1, rate=2, a=1, power=0):
    """Of a partition together with each value of `extra`: the Dirichlet-multinomial law, times the labellings."""
    count, sizes = least + EXTRA, np.bincount(z)
    each = a / count**power
    labellings = np.prod([np.maximum(count - k, 0) for k in range(len(sizes))], axis=0)
    logs = (
        gammaln(count * each) - gammaln(count * each + len(z)) + sum(gammaln(each + n) - gammaln(each) for n in sizes)
    )
    return stats.poisson.pmf(EXTRA, rate) * labellings * np.exp(logs)


def joint(y, **constants):
    return np.array([chances(z, **constants) * evidence(y, z) for z in partitions(len(y))])


def assert_exact(fit, **constants):
    weights = joint(Y, **constants)
    clusters = np.array([z.max() + 1 for z in partitions(len(Y))])
    assert_mean(fit["G.clusters"], clusters @ weights.sum(axis=1) / weights.sum())
    assert_mean(fit["G.components"], (constants.get("least", 1) + EXTRA) @ weights.sum(axis=0) / weights.sum(), 1e-9)
    assert_mean(fit.density(NEW), [joint(np.append(Y, new), **constants).sum() / weights.sum() for new in NEW])


@pytest.mark.parametrize("constants", [{}, {"a": 0.5, "power": 1, "rate": 6}, {"a": 4, "least": 2}])
def test_a_random_number_of_components(constants):
    assert_exact(sample(SOURCE, {"y": Y}, draws=6000, constants=constants), **constants)


@pytest.mark.parametrize(("count", "a"), [(1, 1), (2, 3), (3, 0.5), (200, 0.01)])
def test_a_fixed_number_of_components(count, a):
    fit = sample(FIXED, {"y": Y}, draws=6000, constants={"least": count, "a": a})
    assert_exact(fit, least=count, a=a, rate=0)


@pytest.mark.parametrize("count", [2, 30, 500])
def test_a_prior_draw_has_the_variance_of_its_masses(count):
    """A cdf is a weighted mean of the components' own, so its variance goes by the sum of the squared masses."""
    one, many = (np.asarray(prior(FIXED, {"y": [0.0]}, constants={"least": k}).cdf(0)) - 0.5 for k in (1, count))
    assert_mean(many**2 - one**2 * 2 / (count + 1), 0)


@pytest.mark.filterwarnings("ignore::ddplang.DdpWarning")
def test_the_fit_is_stored_and_left_out_like_any_other(tmp_path):
    fit = sample(SOURCE, {"y": Y}, draws=4000)
    again = ddplang.load(fit.save(tmp_path / "fit.nc"))
    assert np.array_equal(again["G.components"], fit["G.components"]) and np.array_equal(again.cdf(0), fit.cdf(0))
    exact = sum(np.log(joint(Y).sum() / joint(np.delete(Y, k)).sum()) for k in range(len(Y)))
    assert again.loo().elpd == pytest.approx(exact, abs=0.15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("components least + extra", "", "does not say how many components"),
        ("least + extra\n", "extra\n", "`components`"),
        ("least + extra\n", "1 + extra / 2\n", "`components`"),
        ("least + extra\n", "1 + floor(abs(y))\n", "must not depend on a column"),
        ("Dirichlet(a /", "Dirichlet(mu /", "mu"),
        ("Dirichlet(a /", "Dirichlet(-a /", "the argument of `Dirichlet`"),
        ("Dirichlet(a /", "Dirichlet(1, a /", "of one number"),
    ],
)
def test_what_is_not_such_a_mixture_is_refused(old, new, message):
    assert message in next(each.message for each in ddplang.check(SOURCE.replace(old, new)) if each.severity == "error")
