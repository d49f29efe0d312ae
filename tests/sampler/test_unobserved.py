"""Latent draws and blank covariates: results against closed forms, draw by draw, and the moves with planted errors."""

from functools import cache

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test
from programs import TABLE
from scipy import stats
from scipy.special import expit

import ddplang
from ddplang.sampler.moves.hamiltonian import CHANCES, Hamiltonian
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.moves.standard import Restore, Standardise

REGRESSION = """
data x, y: real
m ~ Normal(0, 2); s ~ HalfNormal(2); a ~ Normal(0, 2); b ~ Normal(0, 2); t ~ HalfNormal(2)
kernel x ~ Normal(m, s)
kernel y ~ Normal(a + b * x, t)
"""
LOGISTIC = """
data y: flag; data x: real; data u: group
b ~ Normal(0, 1); s ~ Gamma(6, 4)
mixture G per u { locations { m ~ Normal(0, 2) }; masses dirichlet(1) }
latent v per u ~ Normal(m, s)
kernel y ~ Bernoulli(logistic(v + b * x))
"""
ONE_COMPONENT = LOGISTIC.replace(LOGISTIC.splitlines()[3], "m ~ Normal(0, 2)")
BLANK = [3, 11, 12]
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)


def draws_of(fit, names):
    return (np.asarray(fit[name])[..., None] for name in names)


@cache
def regression():
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1.5, 40)
    table = {"y": rng.normal(0.5 - x, 0.7), "x": np.where(np.isin(range(40), BLANK), np.nan, x)}
    return sample(REGRESSION, table, draws=500), table


def x_given(y, fit):
    m, s, a, b, t = draws_of(fit, "msabt")
    precision = s**-2 + (b / t) ** 2
    return stats.norm((m / s**2 + b * (y - a) / t**2) / precision, precision**-0.5)


def test_a_covariate_is_conditioned_on_or_integrated_out():
    fit, _ = regression()
    m, s, a, b, t = draws_of(fit, "msabt")
    y, margin = [-3, 0.5], stats.norm(a + b * m, np.hypot(b * s, t))
    assert np.allclose(fit.cdf(y, at={"x": 2}, response="y"), stats.norm.cdf(y, a + 2 * b, t))
    assert np.allclose(fit.density(y, response="y"), margin.pdf(y))
    assert np.allclose(fit.quantile([0.1, 0.9], response="y"), margin.ppf([0.1, 0.9]), atol=1e-4)
    assert np.allclose(fit.cdf(y, at={"y": -1}, response="x"), x_given(-1, fit).cdf(y), atol=1e-5)


def test_blanks_are_drawn_given_their_rows():
    fit, table = regression()
    law = x_given(table["y"][BLANK], fit)
    asked = fit.predict({"y": table["y"][BLANK]}, response="x", given=True)
    for draws in (fit.imputed("x"), asked):
        standard = (np.asarray(draws) - law.mean()) / law.std()
        assert_mean(standard, 0)
        assert_mean(standard**2, 1)
    first, second = (np.array([row["x"] for row in each]) for each in fit.completed(2))
    assert np.flatnonzero(first != second).tolist() == BLANK
    assert np.array_equal(np.delete(first, BLANK), np.delete(table["x"], BLANK))


@pytest.mark.filterwarnings("error:the fit holds no sampler state")
def test_a_stored_fit_goes_on(tmp_path):
    fit, _ = regression()
    fit.save(tmp_path / "fit.nc")
    opened = ddplang.load(tmp_path / "fit.nc")
    assert np.array_equal(opened.imputed("x"), fit.imputed("x"))
    assert np.array_equal(opened.extend(draws=20)["b"], fit.extend(draws=20)["b"])


def _never_restored(sampler):
    sampler.part(Restore, 0).numbers.size = 0


def _reallocated_by_the_centred_likelihood(sampler):
    sampler.part(Standardise, 0).routines = sampler.part(Restore, 0).routines


@pytest.mark.parametrize("plant", [None, _never_restored, _reallocated_by_the_centred_likelihood])
def test_the_standard_form_keeps_the_joint_distribution(plant):
    scores, _ = joint_test(compiled(LOGISTIC), TABLE, 2000, tamper=plant)
    assert bool(failures(scores)) == bool(plant)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["Normal(a + b * x + v, 0.5)", "StudentT(4, a + b * x + v, 0.5)"])
def test_a_draw_that_makes_way_for_its_locations_keeps_the_joint_distribution(kernel):
    source = f"""data y, x: real; data u: group; s ~ Gamma(6, 6)
        mixture G per u {{ locations {{ a ~ Normal(0, 1); b ~ Normal(0, 1) }}; masses dirichlet(1) }}
        latent v per u ~ Normal(0, s); kernel y ~ {kernel}"""
    assert not failures(joint_test(compiled(source), TABLE, 2000)[0])


@pytest.mark.parametrize(("units", "width"), [("per u", 3), ("per w", 2), ("", 2)])
def test_a_draw_follows_locations_only_if_its_rows_share_them(units, width):
    source = f"""data y: real; data u, w: group
        mixture G {units} {{ locations {{ a ~ Normal(0, 1) }}; masses dirichlet(1) }}
        latent v per u ~ Normal(0, 1); kernel y ~ Normal(a + v, 1)"""
    assert ddplang.compile(source).sampler_plan.unobserved.blocks[0].width == width


def test_short_trajectories_keep_their_energy_in_the_standard_form():
    def tamper(sampler):
        sampler.part(Jumps, 0).repeats = CHANCES
        sampler.parts[Hamiltonian, 0].assign(effort=1e4, leapfrog=0.02)

    _, sampler = joint_test(compiled(LOGISTIC), TABLE, 100, tamper=tamper, forced=["trajectories"])
    part = sampler.parts[Hamiltonian, 0]
    assert part.tries > 100 and part.passes / part.tries > 0.98


@pytest.mark.slow
def test_the_log_likelihood_is_summed_over_the_components_that_a_kernel_reads():
    source = """data y: real; data u: group; p ~ Beta(2, 2)
        mixture G { head { Narrow { s = 0.3; V = p }; Wide { s = 2; V = 1 } } }
        latent v per u ~ Normal(0, 1); kernel y ~ Normal(v, s)"""
    y, u = np.random.default_rng(0).normal(size=30), np.arange(30) // 5
    fit = sample(source, {"y": y, "u": u}, draws=20)
    v, p = np.asarray(fit["v"])[..., u], np.asarray(fit["p"])[..., None]
    expected = np.log(p * stats.norm.pdf(y, v, 0.3) + (1 - p) * stats.norm.pdf(y, v, 2)).sum(axis=2)
    assert fit.monitored["log likelihood"] == pytest.approx(expected)


@pytest.mark.slow
def test_a_set_of_items_reads_one_draw():
    source = """
        data y[]: flag from "f1", "f2", "f3"
        hard[y] ~ Normal(0, 1); level ~ Normal(0, 1)
        mixture G { locations { mu ~ Normal(0, 1) }; masses dirichlet(1) }
        latent ability ~ Normal(mu, 1)
        kernel y ~ Bernoulli(logistic(level + ability - hard))"""
    assert not failures(joint_test(compiled(source), TABLE, 2000)[0])


@cache
def logistic():
    rng = np.random.default_rng(1)
    u, x = np.repeat(range(12), range(1, 24, 2)), rng.normal(size=144)
    table = {"u": u, "x": x, "y": rng.random(144) < expit(rng.normal(0, 1.5, 12)[u] + x)}
    return sample(ONE_COMPONENT, table, draws=1000), table


@pytest.mark.slow
def test_functionals_of_a_new_and_of_a_fitted_unit():
    fit, _ = logistic()
    m, s, b = draws_of(fit, "msb")
    risk = expit(m + s * NODES + b) @ WEIGHTS / WEIGHTS.sum()
    assert np.sqrt(np.mean((np.asarray(fit.mean(at={"x": 1})) - risk) ** 2)) < 0.005 * risk.std()
    assert np.allclose(fit.mean(at={"x": 1, "u": 4}), expit(np.asarray(fit["v"])[..., 4] + b[..., 0]))
    assert np.allclose(fit.cdf([0, 1], response="v"), stats.norm.cdf([0, 1], m, s))


@pytest.mark.slow
def test_a_unit_is_left_out_with_its_draw_integrated():
    fit, table = logistic()
    m, s, b = (each.reshape(-1, 1, 1) for each in draws_of(fit, "msb"))
    grid, expected = np.linspace(-7, 7, 201), []
    for rows in (table["u"] == unit for unit in range(12)):
        chances = expit((2 * table["y"][rows, None] - 1) * (m + s * grid + b * table["x"][rows, None]))
        expected.append(-np.log(np.mean(1 / (chances.prod(axis=1) @ stats.norm.pdf(grid) * 0.07))))
    assert [row["elpd"] for row in fit.loo().pointwise] == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_an_entry_of_a_vector_weighs_the_components():
    source = """
        data x, y: real
        mixture G { locations normal_inverse_wishart([0, 0], 0.1, 4, diag([1, 1])); masses dirichlet(1) }
        kernel (x, y) ~ MvNormal(mu, Sigma)"""
    x = np.linspace(-2, 2, 60)
    fit = sample(source, {"x": x, "y": np.random.default_rng(0).normal(x**2, 0.3)})
    joint, margin = np.asarray(fit.density([[1, 0.5], [1, 2]])), np.asarray(fit.density([1], response="x"))
    assert np.allclose(fit.density([0.5, 2], at={"x": 1}, response="y"), joint / margin)
