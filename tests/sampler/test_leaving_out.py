"""Leave-one-out terms that importance sampling alone gets wrong, against closed forms and refits."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest
from fitting import NORMALS, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from test_functionals import BY_UNIT

import ddplang
from ddplang.posterior import comparison
from ddplang.posterior.leaving.refits import bridged

LONG = {"draws": 2000, "thin": 4}
EFFECTS = """
data y: real; data id: group; const noise = 0.3
m ~ Normal(0, 3); u(id) ~ Normal(m, 2)
kernel y ~ Normal(u(id), noise)
"""


def urn_loo(count, marginal, mass=1.0, discount=0.0):
    """Sums over every partition. `marginal` is the density of some units that share a component."""
    marginal = cache(marginal)

    @cache
    def joint(units, clusters=0):
        if not units:
            return 1.0
        first, *rest = units
        blocks = (block for size in range(len(units)) for block in combinations(rest, size))
        return (mass + clusters * discount) * sum(
            special.poch(1 - discount, len(block))
            * marginal((first, *block))
            * joint(tuple(each for each in rest if each not in block), clusters + 1)
            for block in blocks
        )

    units = tuple(range(count))
    return np.log([joint(units) / joint(units[:i] + units[i + 1 :]) / (mass + count - 1) for i in units])


def normal_loo(y, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)


@pytest.mark.parametrize("constants", [{"M": 1.0, "d": 0.0}, {"M": 0.05, "d": 0.0}, {"M": 1.0, "d": 0.6}])
def test_outliers_that_sit_alone(constants):
    """Hardly one prior draw in a million suits the last."""
    y = np.array([-0.5, -0.2, 0.1, 0.3, 0.4, 0.9, 5.0, -40.0])

    def marginal(rows):
        shape = 2 / 8 * (np.eye(len(rows)) + 1 / 0.2)
        return stats.multivariate_t(shape=shape, df=16).pdf(y[list(rows)])

    found = sample(NORMALS, {"y": y}, constants=constants | {"a": 8, "b": 2}, **LONG).loo()
    assert_allclose(found.pointwise["elpd"], urn_loo(len(y), marginal, *constants.values()), atol=0.15)
    assert set(found.pointwise["method"][-2:]) <= {"integrated", "refit"} and not found.unreliable


@pytest.mark.parametrize("integrate", [True, False])
def test_units_of_many_rows(monkeypatch, integrate):
    site, kind = np.repeat(range(7), 6), np.tile(range(3), 14)
    centres = np.array([[0, 1, 2]] * 4 + [[-4, -3, -6]] * 2 + [[9, 6, 7]])
    y = centres[site, kind] + np.random.default_rng(0).normal(0, 0.3, 42)

    def marginal(units):
        rows = np.isin(site, units)
        covariance = 100 + 4 * np.equal.outer(kind[rows], kind[rows]) + 0.09 * np.eye(rows.sum())
        return stats.multivariate_normal(cov=covariance).pdf(y[rows])

    if not integrate:
        monkeypatch.setattr(comparison._Terms, "integrate", lambda *_: None)
    found = sample(BY_UNIT, {"y": y, "site": site, "kind": kind}, **LONG).loo()
    assert_allclose(found.pointwise["elpd"], urn_loo(7, marginal, 2), atol=0.3)
    assert found.pointwise["method"][6] == ("integrated" if integrate else "refit")


@pytest.mark.parametrize("noise", [0.3, 0.02])
def test_rows_with_effects_of_their_own(noise):
    y = np.append(np.random.default_rng(0).normal(1, 2, 29), 9)
    found = sample(EFFECTS, {"y": y, "id": range(30)}, constants={"noise": noise}, **LONG).loo()
    assert_allclose(found.pointwise["elpd"], normal_loo(y, 9 + (4 + noise**2) * np.eye(30)), atol=0.15)
    assert found.methods == {"integrated": 30}


@pytest.mark.filterwarnings("ignore:`y` varies more")
def test_pairs_are_refitted_in_folds_alike_after_loading(tmp_path):
    rng, ids = np.random.default_rng(0), np.tile(range(20), 2)
    y = rng.normal(1, 2, 20)[ids] + np.repeat([-0.45, 0.45], 20)
    fit = sample(EFFECTS, {"y": y, "id": ids}, draws=1000)
    exact = normal_loo(y, 9 + 4 * np.equal.outer(ids, ids) + 0.09 * np.eye(40))
    assert_allclose(fit.loo().pointwise["elpd"], exact, atol=0.5)
    assert fit.loo().methods["refit in folds"] > 4 and abs(fit.loo().elpd - exact.sum()) < 1
    assert_array_equal(ddplang.load(fit.save(tmp_path / "fit.nc")).loo().pointwise["elpd"], fit.loo().pointwise["elpd"])


def test_rows_with_points_of_their_own():
    source = "data y, x: real; f(x) ~ GP(Matern32(1.5, 0.7)); kernel y ~ Normal(f(x), 0.3)"
    x = np.random.default_rng(0).uniform(0, 25, 25)
    gaps = abs(np.subtract.outer(x, x)) * np.sqrt(3) / 0.7
    covariance = 1.5**2 * (1 + gaps) * np.exp(-gaps) + 0.09 * np.eye(25)
    y = np.random.default_rng(1).multivariate_normal(0 * x, covariance)
    found = sample(source, {"x": x, "y": y}, **LONG).loo()
    assert_allclose(found.pointwise["elpd"], normal_loo(y, covariance), atol=0.2)
    assert found.methods["integrated"] > 12


def test_the_bridge_spans_posteriors_that_hardly_overlap():
    rng, y = np.random.default_rng(0), 6.0
    given, without = rng.normal(y / 2, 0.5**0.5, (4000, 1)), rng.normal(size=(2000, 1))
    elpd, overlap = bridged(stats.norm.logpdf(y, given), stats.norm.logpdf(y, without))
    assert elpd == pytest.approx(stats.norm.logpdf(y, 0, 2**0.5), abs=0.25) and overlap > 20


@pytest.mark.slow
def test_a_head_and_learnt_hyperparameters_against_refits():
    source = """
    data y: real
    M ~ Gamma(2, 2); centre ~ Normal(0, 3)
    mixture G {
      head { Usual { mu ~ Normal(0, 1); s = 0.5 }; masses ~ Dirichlet(3, 1) }
      tail { locations { mu ~ Spike(0, 0.2, Normal(centre, 4)); s ~ Gamma(4, 12) }; masses dirichlet(M) }
    }
    kernel y ~ Normal(mu, s)
    """
    y = np.append(np.random.default_rng(0).normal(0, 0.5, 12), [4, 4.3, -6, 13])
    found = sample(source, {"y": y}, **LONG).loo()
    refits = [sample(source, {"y": np.delete(y, i)}, draws=40_000, thin=1).density(y[i]).mean() for i in range(13, 16)]
    assert_allclose(found.pointwise["elpd"][13:], np.log(refits), atol=0.4)
