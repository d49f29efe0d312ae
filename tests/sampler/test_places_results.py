"""`allocations` beside other blocks, against importance sampling from a prior that is written out in NumPy."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pytest
from fitting import assert_mean, compiled
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, norm, poisson

pytestmark = pytest.mark.slow

SIZE, LEVELS = 100_000, 24
# The sites lie about the date line. The units are mixed up, p is twice at the first site, and q has a blank.
LONGITUDE, LATITUDE = np.array([179.0, -179.5, 179.8, -178.0]), np.array([60.0, 60.5, 61.0, 59.0])
UNITS, SITES = np.array([0, 1, 0, 1, 0, 1]), np.array([0, 2, 1, 0, 0, 1])
Y, T = np.array([3, 0, 1, 2, 4, np.nan]), np.array([1, 0, 0, 1, 0, 1])
# Then come rows that are only asked for: of each unit and a new one, at each site, with t = 1.
ASKED_SITES, ASKED_UNITS = np.array(list(product(range(4), range(3)))).T
ALL_UNITS, ALL_SITES, ALL_T = np.r_[UNITS, ASKED_UNITS], np.r_[SITES, ASKED_SITES], np.r_[T, 1 + 0 * ASKED_SITES]
X = np.array([0, 1, 0.4, 2])
GAPS = abs(X[:, None] - X)


def table(units, sites, t):
    return {"u": np.array(list("pqr"))[units], "lon": LONGITUDE[sites], "lat": LATITUDE[sites], "x": X[sites], "t": t}


def normals(rng, correlations, *shape):
    """With shape (draw, *shape, site)."""
    roots = np.linalg.cholesky(np.broadcast_to(correlations + 1e-9 * np.eye(4), (SIZE, 4, 4)))
    return (rng.standard_normal((SIZE, np.prod(shape), 4)) @ roots.transpose(0, 2, 1)).reshape(SIZE, *shape, 4)


def picked(rng, correlations, sticks):
    """Each row's component. The sticks go by draw, level and row; a row that passes all takes the next."""
    fields = normals(rng, correlations, 3, sticks.shape[1])[:, ALL_UNITS, :, ALL_SITES].transpose(1, 2, 0)
    takes = fields < norm.ppf(sticks)
    return np.where(takes.any(axis=1), takes.argmax(axis=1), sticks.shape[1])


def of_rows(by_level, levels):
    return np.take_along_axis(by_level, levels[:, None], axis=1)[:, 0]


@dataclass
class Prior:
    levels: np.ndarray
    means: np.ndarray
    logs: np.ndarray  # of the likelihood of each recorded row
    shared: dict


def head_on_the_globe(rng):
    """
    data y: count; data lon, lat: real; data u: group
    reach ~ Gamma(4, 0.03); M ~ Gamma(4, 4)
    mixture G per u {
      head { A { rate ~ Gamma(2, 2) }; B { rate ~ Gamma(8, 2) }; masses ~ Dirichlet(2, 1, 3) }
      tail { locations { rate ~ Gamma(2, 1) }; masses dirichlet(M) }
      allocations(lon, lat) ~ GP(Matern12(1, reach, distance = "km"))
    }
    kernel y ~ Poisson(rate)"""
    lon, lat = np.radians([LONGITUDE, LATITUDE])
    points = 6371 * np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]).T
    reach, concentration = rng.gamma(4, 1 / 0.03, SIZE), rng.gamma(4, 1 / 4, SIZE)
    masses = rng.dirichlet([2, 1, 3], SIZE)
    tail = rng.beta(1, concentration[:, None], (SIZE, LEVELS - 2))
    sticks = np.column_stack([masses[:, 0], masses[:, 1] / (1 - masses[:, 0]), tail])
    correlations = np.exp(-np.linalg.norm(points[:, None] - points, axis=2) / reach[:, None, None])
    levels = picked(rng, correlations, sticks[..., None])
    rates = rng.gamma([2, 8] + [2] * (LEVELS - 1), [0.5, 0.5] + [1] * (LEVELS - 1), (SIZE, LEVELS + 1))
    means = of_rows(rates[..., None], levels)
    return Prior(levels, means, poisson.logpmf(Y[:5], means[:, :5]), {"reach": reach, "M": concentration})


def three_components_in_an_order(rng):
    """
    data y, x: real; data u, t: group
    order rising on t { increasing }
    mixture G per u {
      locations { mu(t) ~ Ordered(rising, start = Normal(1, 1.5), step = Spike(0, 0.4, HalfNormal(1))) }
      masses ~ Dirichlet(0.7); components 3
      allocations(x) ~ GP(SquaredExp(1, 1.2))
    }
    kernel y ~ Normal(mu, 1.2)"""
    masses = rng.dirichlet([0.7] * 3, SIZE)
    sticks = np.column_stack([masses[:, 0], masses[:, 1] / masses[:, 1:].sum(axis=1)])
    levels = picked(rng, np.exp(-((GAPS / 1.2) ** 2) / 2), sticks[..., None])
    steps = abs(rng.standard_normal((SIZE, 3, 1))) * (rng.random((SIZE, 3, 1)) > 0.4)
    means = of_rows(rng.normal(1, 1.5, (SIZE, 3, 1)) + steps * ALL_T, levels)
    return Prior(levels, means, norm.logpdf(Y[:5], means[:, :5], 1.2), {})


def sticks_by_row_before_a_null(rng):
    """
    data y, x, t: real; data u: group
    mixture G per u {
      locations { mu ~ Normal(2, 1.5) }
      masses logit_sticks(t, 1); components 2; null
      allocations(x) ~ GP(Matern12(1, 2))
    }
    kernel y ~ Normal(mu, 1.2)"""
    levels = picked(rng, np.exp(-GAPS / 2), expit(rng.standard_normal((SIZE, 2, 2)) @ [1 + 0 * ALL_T, ALL_T]))
    means = of_rows(rng.normal(2, 1.5, (SIZE, 3, 1)), levels)
    return Prior(levels, means, norm.logpdf(Y[:5], means[:, :5], 1.2), {})


def surfaces_beside_a_second_mixture(rng):
    """
    data y, x: real; data u: group
    mixture G per u {
      locations { f(x) ~ GP(Matern12(1.5, 3)) }
      masses pitman_yor(0.15, 0.5)
      allocations(x) ~ GP(Matern12(1, 2))
    }
    mixture H { head { Near { s = 1; V = 0.7 }; Far { s = 2 } } }
    kernel y ~ Normal(2 + f, s)"""
    sticks = rng.beta(0.85, 0.5 + 0.15 * np.arange(1, LEVELS + 1), (SIZE, LEVELS))
    levels = picked(rng, np.exp(-GAPS / 2), sticks[..., None])
    means = 2 + 1.5 * of_rows(normals(rng, np.exp(-GAPS / 3), LEVELS + 1)[..., ALL_SITES], levels)
    densities = 0.7 * norm.pdf(Y[:5], means[:, :5], 1) + 0.3 * norm.pdf(Y[:5], means[:, :5], 2)
    return Prior(levels, means, np.log(densities), {})


def assert_posterior_mean(draws, values, logs):
    weights = np.exp(logs - logs.max())
    mean = np.average(values, weights=weights, axis=0)
    assert_mean(draws, mean, slack=3 * np.sqrt(weights**2 @ (values - mean) ** 2) / weights.sum())


@pytest.mark.parametrize(
    "case",
    [head_on_the_globe, three_components_in_an_order, sticks_by_row_before_a_null, surfaces_beside_a_second_mixture],
)
def test_results_agree_with_importance_sampling(case):
    model, prior = compiled(case.__doc__), case(np.random.default_rng(0))
    fit = model.sample(table(UNITS, SITES, T) | {"y": Y}, chains=2, draws=3000, warmup=300, thin=3, seed=1)
    logs, means = prior.logs.sum(axis=1), prior.means[:, len(Y) :]
    for name, values in prior.shared.items():
        assert_posterior_mean(fit[name], values, logs)
    clusters = 1 + (np.diff(np.sort(prior.levels[:, :5])) > 0).sum(axis=1)
    assert_posterior_mean(fit["G.clusters"], clusters, logs)
    assert_posterior_mean(fit.imputed()[..., 0], prior.means[:, len(Y) - 1], logs)
    if head := model.program.mixtures[0].head:
        chances = np.average(prior.levels[:, : len(Y)] == 1, weights=np.exp(logs), axis=0)
        assert fit.classes("G")[head[1].name] == pytest.approx(chances, abs=0.04)

    read = {column.name for column in model.program.columns}
    asked = {name: each for name, each in table(ASKED_UNITS, ASKED_SITES, 1 + 0 * ASKED_SITES).items() if name in read}
    assert_posterior_mean(fit.mean(at=asked), means, logs)
    drawn = np.asarray(fit.predict(asked, noise=False))
    assert_posterior_mean(abs(drawn[..., 3:] - drawn[..., :-3]), abs(means[:, 3:] - means[:, :-3]), logs)

    exact = [logsumexp(logs) - logsumexp(prior.logs[:, UNITS[:5] != unit].sum(axis=1)) for unit in range(2)]
    assert fit.loo().pointwise["elpd"] == pytest.approx(exact, abs=0.15)


@cache
def fixed_head():
    return compiled("""
    data y, x: real; data u: group
    noise ~ Uniform(0.599, 0.601)
    mixture G per u {
      head { A { mu = 0; V = 0.3 }; B { mu = 1; V = 0.6 }; C { mu = 2.5 } }
      allocations(x) ~ GP(Matern32(1, 2))
    }
    kernel y ~ Normal(mu, noise)""")


def matern(x):
    distances = 3**0.5 * abs(x[:, None] - x) / 2
    return (1 + distances) * np.exp(-distances)


def test_a_units_likelihood_is_a_sum_of_orthant_probabilities():
    x, y, thresholds = np.array([0, 0.3, 0.7, 1.5]), np.array([0.1, 2.4, 2.9, 0.8]), norm.ppf([0.3, 0.6])

    def log_chance(levels, level):
        signs, reach = np.where(levels == level, 1, -1)[levels >= level], x[levels >= level]
        law = multivariate_normal(cov=matern(reach) * np.outer(signs, signs), seed=0) if len(reach) else None
        return law.logcdf(signs * thresholds[level]) if law else 0

    terms = [
        log_chance(levels, 0) + log_chance(levels, 1) + norm.logpdf(y, np.array([0, 1, 2.5])[levels], 0.6).sum()
        for levels in np.array(list(product(range(3), repeat=4)))
    ]
    fit = fixed_head().sample({"u": [1] * 4 + [2], "x": [*x, 0], "y": [*y, 1]}, chains=2, draws=1000, seed=1)
    assert_mean(np.exp(np.asarray(fit.log_likelihood())[..., 0] - logsumexp(terms)), 1, slack=0.005)


def test_simulated_neighbours_agree_as_often_as_a_bivariate_normal_says():
    design = {"u": np.repeat(range(4000), 2), "x": [0, 1] * 4000}
    first = fixed_head().simulate(design, seed=1).parameters["G.component"].reshape(-1, 2) == 1
    both = multivariate_normal(cov=matern(np.arange(2))).cdf([norm.ppf(0.3)] * 2)
    assert [*first.mean(axis=0), first.all(axis=1).mean()] == pytest.approx([0.3, 0.3, both], abs=0.025)
