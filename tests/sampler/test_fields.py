"""Gaussian processes against linear algebra, quadrature and importance sampling."""

from itertools import product

import numpy as np
import pytest
from fitting import assert_mean, compiled, prior, sample
from scipy import stats
from scipy.special import expit, softmax
from test_exact import partitions, pitman_yor

from ddplang.analysis.evaluate import Evaluator
from ddplang.api.model import Model
from ddplang.families import SCALAR_FAMILIES
from ddplang.families.covariances import CORRELATIONS
from ddplang.sampler.moves import crossed
from ddplang.sampler.moves.crossed import RegroupCrossed
from ddplang.sampler.moves.gibbs import UpdateLocations
from ddplang.sampler.moves.shifting_regroup import ShiftingRegroup
from ddplang.sampler.moves.tables import ReadOthers, SortUnits
from ddplang.sampler.samples import CLUSTERS, SUMMARY
from ddplang.symbolic.expr import number

CURVE = """
data x, y: real
const reach = 0.5
f(x) ~ GP(Matern52(2, reach))
kernel y ~ Normal(f(x), 0.3)
"""
SURFACES = """
data x, y: real
data day: group
level ~ Normal(0, 1)
sill ~ InvGamma(4, 3)
reach ~ Uniform(0.5, 4)
mixture G per day { locations { f(x) ~ GP(Matern12(var = sill, range = reach)) }; masses dirichlet(1) }
kernel y ~ Normal(level + f(x), 0.5)
"""
# Units of unequal sizes, with sites missing and repeated.
DAYS = {
    "day": [1, 1, 1, 2, 2, 3, 3, 3, 4],
    "x": [0, 1, 2, 0, 2, 1, 1, 2, 0],
    "y": [1, 2, 0.4, 1.2, 0.1, -1, -0.6, 0.3, 0.5],
}


def matern52(a, b, reach=0.5):
    s = np.sqrt(5) * abs(np.subtract.outer(a, b)) / reach
    return 4 * (1 + s + s**2 / 3) * np.exp(-s)


def kriged(x, y, new):
    gain = np.linalg.solve(matern52(x, x) + 0.09 * np.eye(len(x)), matern52(x, new)).T
    return gain @ y, matern52(new, new) - gain @ matern52(x, new)


@pytest.mark.parametrize("size", [12, 900], ids=["exact", "knots"])
def test_a_shared_process_is_kriging_even_across_calls(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=size)
    x[1], x[2] = x[0], x[0] + 1e-13
    y, new = rng.normal(np.sin(5 * x), 0.3), np.array([x[3], 0.41, 1.2, 1.3, 4.0])
    fit = sample(CURVE, {"x": x, "y": y}, draws=2000, thin=1)
    assert ("knots for" in str(fit.plan)) == (size > 12)
    draws = np.stack([fit.evaluate("f", at={"x": each}) for each in new], axis=-1)
    np.testing.assert_allclose(fit.evaluate("f", at={"x": new}), draws, atol=1e-6)
    mean, cov = kriged(x, y, new)
    assert_mean(draws, mean)
    assert_mean((draws - mean)[..., None] * (draws - mean)[..., None, :], cov)


@pytest.mark.parametrize("covariance", ["Matern12(1, [1, 3])", "Periodic(1, [1, 3], 5)"])
def test_new_points_have_the_prior_covariance(covariance):
    source = f"data u, v, y: real; f(u, v) ~ GP({covariance}); kernel y ~ Normal(f(u, v), 1)"
    points = np.array([[0, 0], [0.3, 0.5], [0.32, 0.5], [2, -1], [5.3, 0.5]])
    fit = prior(source, {"u": [0, 1], "v": [0, 1]})
    draws = np.asarray(fit.evaluate("f", at={"u": points[:, 0], "v": points[:, 1]}))
    gaps = points[:, None] - points
    expected = np.exp(-np.linalg.norm(gaps / [1, 3], axis=-1))
    if "Periodic" in covariance:
        expected = np.exp(-2 * ((np.sin(np.pi * gaps / 5) / [1, 3]) ** 2).sum(axis=-1))
    assert_mean(draws[..., None] * draws[..., None, :], expected)
    # A sum of random waves is only nearly normal, also in the small difference between close points.
    close = (draws[..., 2] - draws[..., 1]) / np.sqrt(2 - 2 * expected[1, 2])
    assert_mean(abs(np.dstack([draws, close])) < stats.norm.ppf(0.975), 0.95)
    assert_mean((draws[..., 1] - draws[..., 2]) ** 2, 2 - 2 * expected[1, 2])
    assert stats.kstest(draws[0, :, 3], "norm").pvalue > 1e-4


@pytest.mark.parametrize("name", [name for name in CORRELATIONS if name != "Periodic"])
def test_correlations_and_their_spectra(name):
    d = np.array([0.1, 0.7, 2.0])
    expected = {
        "Matern12": np.exp(-d),
        "Matern32": (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
        "Matern52": (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
        "SquaredExp": np.exp(-(d**2) / 2),
    }[name]
    np.testing.assert_allclose(CORRELATIONS[name].at(d), expected)
    frequencies = CORRELATIONS[name].frequency((np.arange(100_000) + 0.5) / 100_000, 1)
    np.testing.assert_allclose(np.cos(np.outer(d, frequencies)).mean(axis=1), expected, atol=3e-3)


def surfaces_by_quadrature():
    """The posterior means of the cluster count, the level, the sill and the reach."""
    x, y, day = (np.array(DAYS[name], float) for name in ("x", "y", "day"))
    shares = (np.arange(60) + 0.5) / 60
    sill, reach = (each.ravel() for each in np.meshgrid(stats.invgamma(4, scale=3).ppf(shares), 0.5 + 3.5 * shares))
    weights, values = [], []
    for z in partitions(4):
        labels = z[day.astype(int) - 1]
        within = sill[:, None, None] * np.exp(-abs(x[:, None] - x) / reach[:, None, None]) * (labels[:, None] == labels)
        cov = 1 + within + 0.25 * np.eye(len(y))
        solved = np.linalg.solve(cov, np.tile(y, (len(sill), 1))[..., None])[..., 0]
        weights.append(np.log(pitman_yor(z, 1)) - np.linalg.slogdet(cov)[1] / 2 - solved @ y / 2)
        values.append([np.full(len(sill), z.max() + 1), solved.sum(axis=1), sill, reach])
    return np.einsum("zg,zkg->k", softmax(weights), values)


@pytest.mark.parametrize("without", [(), ("normal block",)], ids=["integrated out", "elliptical"])
def test_units_and_hyperparameters_against_a_sum_over_partitions(without):
    fit = Model(compiled(SURFACES).program, without).sample(DAYS, chains=2, draws=6000, thin=3, seed=1)
    draws = np.stack([fit[name] for name in ("G.clusters", "level", "sill", "reach")], axis=-1)
    assert_mean(draws, surfaces_by_quadrature(), slack=0.01)


def test_kriged_and_new_units_and_their_covariance():
    fit = sample(SURFACES, DAYS, draws=3000)
    sites = [0.0, 0.5, 2.0]
    own = fit.predict({"day": [1, 1, 1], "x": sites}, noise=False)
    np.testing.assert_allclose(own, fit.mean(at={"day": 1, "x": sites}), atol=1e-6)
    errors = np.asarray(fit.predict({"day": [9, 9, 9], "x": sites}) - fit.mean(at={"x": sites}))
    covariance = np.asarray(fit.covariance({"x": sites}))
    assert_mean(errors[..., None] * errors[..., None, :] - covariance, 0)
    np.testing.assert_allclose(np.diagonal(covariance, axis1=2, axis2=3), fit.variance(at={"x": sites}), rtol=1e-6)


def test_a_binomial_process_against_importance_sampling():
    source = """
    data x: real; data y, n: count
    level ~ Normal(0, 1); sd ~ HalfNormal(1)
    f(x) ~ GP(SquaredExp(sd, 1))
    kernel y ~ Binomial(n, logistic(level + f(x)))
    """
    x, y, rng, size = np.array([0, 0.7, 2.0]), np.array([1, 4, 8]), np.random.default_rng(0), 400_000
    level, sd = rng.normal(size=size), abs(rng.normal(size=size))
    f = sd[:, None] * rng.multivariate_normal(np.zeros(3), np.exp(-((x[:, None] - x) ** 2) / 2), size)
    weights = softmax(stats.binom.logpmf(y, 10, expit(level[:, None] + f)).sum(axis=1))
    fit = sample(source, {"x": x, "y": y, "n": [10] * 3}, draws=5000, thin=3)
    draws = np.concatenate([np.stack([fit["level"], fit["sd"]], axis=-1), fit["f"]], axis=-1)
    assert_mean(draws, weights @ np.column_stack([level, sd, f]), slack=0.015)


@pytest.mark.slow
def test_the_sticks_of_a_general_ddp_are_beta_at_each_x():
    model = compiled("""
    data x, y: real
    mixture G { locations { mu ~ Normal(0, 1) }; masses dependent_dirichlet(x, exp(x), 0.5) }
    kernel y ~ Normal(mu, 1)
    """)
    x, each = np.array([-1.0, 0.2, 1.5]), 30
    design = {"x": np.repeat(x, each)}
    taken = np.array([model.simulate(design, seed).parameters["G.component"] == 1 for seed in range(500)])
    for counts, mass in zip(taken.reshape(-1, 3, each).sum(axis=2).T, np.exp(x), strict=True):
        law = stats.betabinom(each, 1, mass)
        smoothed = law.cdf(counts - 1) + np.random.default_rng(0).uniform(size=len(counts)) * law.pmf(counts)
        assert stats.kstest(smoothed, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("Normal", (1, 2), stats.norm(1, 2)),
        ("StudentT", (5, 1, 2), stats.t(5, 1, 2)),
        ("Laplace", (1, 2), stats.laplace(1, 2)),
        ("Logistic", (1, 2), stats.logistic(1, 2)),
        ("LogNormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("HalfNormal", (2,), stats.halfnorm(scale=2)),
        ("Gamma", (3, 2), stats.gamma(3, scale=0.5)),
        ("InvGamma", (4, 2), stats.invgamma(4, scale=2)),
        ("Exponential", (2,), stats.expon(scale=0.5)),
        ("Weibull", (3, 2), stats.weibull_min(3, scale=2)),
        ("Beta", (3, 2), stats.beta(3, 2)),
        ("Uniform", (1, 3), stats.uniform(1, 2)),
        ("Bernoulli", (0.3,), stats.bernoulli(0.3)),
        ("Binomial", (7, 0.3), stats.binom(7, 0.3)),
        ("BetaBinomial", (7, 3, 2), stats.betabinom(7, 3, 2)),
        ("Poisson", (3,), stats.poisson(3)),
        ("NegBinomial", (3, 2), stats.nbinom(2, 0.4)),
    ],
)
def test_variances(name, arguments, law):
    assert Evaluator().evaluate(SCALAR_FAMILIES[name](*map(number, arguments)).variance()) == pytest.approx(law.var())


@pytest.mark.parametrize("alone", [True, False], ids=["that move alone", "a whole sweep"])
@pytest.mark.parametrize("kind", [RegroupCrossed, ShiftingRegroup])
def test_crossed_mixtures_against_a_sum_over_pairs_of_partitions(kind, alone, monkeypatch):
    source = """
    data x, t, y: real; data day, site: group
    mixture Days per day { locations { f(x) ~ GP(Matern12(0.7, 2)) }; masses dirichlet(1) }
    mixture Sites per site { locations { g(t) ~ GP(Matern12(0.5, 3)) }; masses pitman_yor(0.2, 1) }
    kernel y ~ Normal(f(x) + 2 * g(t), 0.4)
    """
    monkeypatch.setattr(crossed, "_MOST_UNITS", 30 * (kind is RegroupCrossed))
    day, site = np.divmod([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 11], 4)  # one reading is missing, and one is repeated
    y = np.array([0.1, 0.4, 1.5, -0.9, 0.7, 0.6, 2.1, -0.2, 1.2, 1.9, 0.8, 0.3])
    weights, values = [], []
    for days, sites in product(partitions(3), partitions(4)):
        of_f = 0.49 * np.exp(-abs(site[:, None] - site) / 2) * (days[day][:, None] == days[day])
        of_g = np.exp(-abs(day[:, None] - day) / 3) * (sites[site][:, None] == sites[site])
        cov = of_f + of_g + 0.16 * np.eye(len(y))
        weights.append(stats.multivariate_normal(cov=cov).pdf(y) * pitman_yor(days, 1) * pitman_yor(sites, 1, 0.2))
        gains = np.linalg.solve(cov, np.column_stack([of_f[2], of_g[2] / 2])).T
        means, variances = gains @ y, [0.49 - gains[0] @ of_f[2], 0.25 - gains[1] @ of_g[2] / 2]
        values.append([days.max() + 1, sites.max() + 1, *means, *(variances + means**2)])
    fit = sample(source, {"x": site, "t": day, "y": y, "day": day, "site": site}, chains=1, draws=1)
    [sampler] = fit.record.run.samplers
    assert [type(move) for move in sampler.sweep.moves].count(kind) == 2
    for move in sampler.sweep.moves:
        move.rate *= not alone or isinstance(move, kind | ReadOthers | SortUnits | UpdateLocations)
    samples, draws = sampler.draw(20_000, 1), []
    for index, (variable, unit, point) in enumerate(zip(sampler.plan.variables, (0, 2), (2, 0), strict=True)):
        summary = samples.trace[:, samples.layout.summaries[index] :].astype(int)
        rows = samples.components[index][samples.firsts[index][:-1] + summary[:, SUMMARY + unit]]
        draws += [summary[:, CLUSTERS], value := rows[:, 1 + sampler.places.offset[variable] + point], value**2]
    assert_mean(np.stack(draws, axis=-1)[None, :, [0, 3, 1, 4, 2, 5]], np.array(weights) @ values / sum(weights))
