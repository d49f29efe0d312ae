"""Posteriors that reach extreme shapes, very long tables or no warm-up, against exact answers."""

import warnings

import numpy as np
import pytest
from fitting import NORMALS, assert_mean, compiled, prior, sample
from scipy import special, stats

import ddplang
from ddplang.design.bind import bind
from ddplang.diagnostics import DdpWarning, SamplingError
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves import regroup
from ddplang.sampler.moves.gibbs import UpdateLocations
from ddplang.sampler.moves.move import Move
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import PosteriorSampler
from ddplang.sampler.starting import sort_afresh
from ddplang.sampler.targets.surrogate import Surrogate, weigh_precisely

slow = pytest.mark.slow
LOGS = np.linspace(-60, 60, 4801)


def posterior_mean(values, log_density):
    return values @ special.softmax(log_density)


@slow
def test_a_shape_that_overflows_keeps_its_ratio_to_the_other():
    """Half of this prior lies beyond the largest float, where the counts are binomial."""
    source = """data k, n: count; q ~ Beta(1, 1); c ~ InvGamma(0.001, 1e9)
    kernel k ~ BetaBinomial(n, q * c, (1 - q) * c)"""
    fit = sample(source, {"k": [3, 4, 5, 2], "n": [12] * 4}, draws=20_000)
    assert_mean(fit["q"], 15 / 50)
    assert_mean(np.asarray(fit["c"]) > 1e300, stats.invgamma.sf(1e291, 0.001))
    assert_mean(fit.mean(at={"n": 12}), 12 * 15 / 50)
    assert_mean(fit.cdf(3, at={"n": 12}), stats.betabinom.cdf(3, 12, 15, 35))
    assert_mean(fit.predict({"n": [12]}), 12 * 15 / 50)


@slow
def test_a_truncated_law_that_becomes_uniform():
    y = np.random.default_rng(0).random(30)
    source = "data y: real; ls ~ Normal(0, 30); kernel y ~ Truncated(Normal(0, exp(ls)), lower = 0, upper = 1)"
    logs = np.linspace(-5, 200, 8000)
    kept = np.log(special.erf(np.exp(-logs) / 2**0.5))
    log_density = stats.norm.logpdf(logs, 0, 30) - 30 * (logs + kept) - (y @ y) / 2 * np.exp(-2 * logs)
    fit = sample(source, {"y": y}, draws=4000)
    assert_mean(fit["ls"], posterior_mean(logs, log_density))
    assert_mean(np.asarray(fit.predict(1)) < 0.3, np.mean(fit.cdf(0.3)))


@slow
def test_a_truncated_count_gains_nothing_from_a_vast_rate():
    source = """data y: count; const cut = 5
    mixture G { locations { lr ~ Normal(0, 30) }; masses dirichlet(1e-9) }
    kernel y ~ Truncated(Poisson(exp(lr)), upper = cut)"""
    y, k = np.array([5, 5, 4, 5, 3]), np.arange(6)
    kept = special.logsumexp(np.outer(LOGS, k) - special.gammaln(k + 1), axis=1)
    weights = special.softmax(stats.norm.logpdf(LOGS, 0, 30) + y.sum() * LOGS - 5 * kept)
    assert_mean(sample(source, {"y": y}, draws=4000).density(5), weights @ np.exp(5 * LOGS - np.log(120) - kept))


@slow
@pytest.mark.parametrize("law", ["Gamma(2, 1)", "LogNormal(0, 1)"])
def test_the_rate_of_a_gamma_with_a_vast_shape(law):
    """The first prior is conjugate, and under the second the rows enter through two sums."""
    source = f"data y: positive; const a = 1e17; r ~ {law}; kernel y ~ Gamma(a, a * r)"
    fit = sample(source, {"y": [0.5] * 4}, draws=4000, warmup=3000)
    z = (np.asarray(fit["r"]) / 2 - 1) * (4e17) ** 0.5
    assert_mean(np.dstack([z, z**2]), [0, 1])


@slow
def test_a_tiny_shape_is_not_lost_beside_the_jacobian():
    source = (
        "data y: flag; const a = 1e-20; p ~ Beta(a, 3 * a); q ~ Beta(a, 3 * a); kernel y ~ Bernoulli(0.3 + 0.4 * q)"
    )
    fit = sample(source, {"y": [1]}, draws=4000, warmup=3000)
    assert_mean(np.dstack([fit["p"], fit["q"]]), [0.25, 0.7 / (0.7 + 3 * 0.3)])


def test_counts_that_would_lose_their_digits_are_refused():
    with pytest.raises(ddplang.DataError, match=r"`Poisson` loses its digits beyond 1e\+11"):
        compiled("data y: count; r ~ Gamma(1, 1); kernel y ~ Poisson(r)").sample({"y": [3, 1e13]})


@slow
def test_a_prediction_that_has_no_value_is_refused():
    source = "data y: real; a ~ Normal(0, 1e4); b ~ Normal(0, 1e4); kernel y ~ Normal(exp(a) - exp(b), 1)"
    fit = prior(source, {"y": [0.0]})
    with pytest.raises(ddplang.UsageError, match="`y` has no value in 2"):
        fit.predict(1)
    with pytest.raises(ddplang.UsageError, match="overflow"):
        fit.cdf(0)


FLAGS = """data y: flag; const a = 1
mixture G {{ locations {{ p ~ Beta(1, 1) }}; masses {} }}
kernel y ~ Bernoulli(p)"""


@slow
@pytest.mark.parametrize("masses", ["dirichlet(a)", "{ V ~ Beta(2, a) }"])
def test_millions_of_copies_of_a_row(masses):
    """Flags fix the mixture's mean and nothing else. In single precision their log likelihood errs by about 0.3."""
    rows = 4_000_000
    fit = sample(FLAGS.format(masses), {"y": np.arange(rows) % 10 < 3}, chains=1, draws=3000)
    z = (np.asarray(fit.mean()) - 0.3) / (0.21 / rows) ** 0.5
    assert_mean(np.dstack([z, z**2]), [0, 1])

    [sampler] = fit.record.run.samplers
    [mix], surrogate, found = sampler.mixtures, sampler.part(Surrogate, 0), np.zeros(1)
    assert surrogate.precise_task and 0.5 < surrogate.passes / surrogate.checks < 0.999
    move = sampler.sweep.moves[-1]
    move.allocation = Move(sampler, 0)  # which does nothing, and so leaves the slots that were last weighed
    move.step()
    weigh_precisely(surrogate, 0, mix.units, found)
    slots, places = move.new_slots[: surrogate.count], {v.name: at for v, at in sampler.places.offset.items()}
    p, sticks = (special.expit(sampler.chain.memory.values[mix.offset[slots] + places.get(name, 0)]) for name in "pV")
    weights = sticks * np.cumprod([1, *1 - sticks[:-1]]) if surrogate.is_ordered else np.exp(mix.log_weight[slots])
    _, inside, beyond = surrogate.tallies.reshape(3, -1)[:, : mix.units].astype(float)
    y = mix.data.table[sampler.module.inputs.columns["rows"].index(next(iter(sampler.plan.program.responses)).leaf)]
    expected = (
        inside @ np.log(np.where(y, weights @ p, weights @ (1 - p))) + special.xlog1py(beyond.sum(), -sticks).sum()
    )
    assert found[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("copies", "precise"), [(1000, False), (200_000, True)])
def test_many_equal_rows_are_checked_in_double_precision(copies, precise):
    """Under a discount they are not merged, and err alike all the same."""
    y = np.r_[np.zeros(copies), np.random.default_rng(0).normal(size=60_000)]
    with warnings.catch_warnings(action="ignore", category=DdpWarning):
        model = compiled(NORMALS)
        problem = Problem(model.sampler_plan, model.module, bind(model.program, {"y": y}, {"d": 0.1}))
    sampler = PosteriorSampler(problem, np.random.SeedSequence(0))
    assert bool(sampler.part(Surrogate, 0).precise_task) == precise


NULL = """data y: real; const centre = 0.5; const spread = 1e-9
r ~ Truncated(Normal(centre, spread), lower = 0, upper = 0.95)
mixture G { locations { mu ~ Normal(0, 1e-9) }; masses { U ~ Beta(1, 1); V = U * r ^ h }; null }
kernel y ~ Normal(mu, 1)"""


@slow
@pytest.mark.parametrize(("centre", "spread"), [(0.5, 1e-9), (0.7, 1e-9), (0.5, 0.2)])
def test_sticks_before_a_null_are_fixed_even_without_warm_up(centre, spread):
    """The data say nothing, so two rows share a component as often as the prior has it."""
    fit = sample(NULL, {"y": [0.0, 1.0]}, warmup=0, chains=1, draws=10, constants={"centre": centre, "spread": spread})
    limit, longer = masses_of(fit.record.run.samplers[0], 0).limit, fit.extend(draws=40_000)
    rng = np.random.default_rng(0)
    r = stats.truncnorm.rvs(-centre / spread, (0.95 - centre) / spread, centre, spread, (50_000, 1), random_state=rng)
    sticks = rng.random((50_000, 100)) * r ** np.arange(1, 101)
    left = np.cumprod(1 - sticks, axis=1)
    together = ((sticks * left / (1 - sticks)) ** 2).sum(axis=1) + left[:, -1] ** 2
    assert_mean(longer["G.clusters"], 2 - together.mean(), 0.003)
    assert masses_of(longer.record.run.samplers[0], 0).limit == limit


@slow
def test_too_few_sticks_before_a_null_stop_the_run():
    fit = sample(NULL, {"y": [0.0, 1.0]}, chains=1, draws=10)
    [sampler] = fit.record.run.samplers
    sampler.mixtures[0].limit = 2
    with pytest.raises(SamplingError, match="longer `warmup`"):
        sampler.draw(5000, 1)


@slow
def test_a_process_that_was_integrated_out_is_redrawn_from_scratch(monkeypatch):
    """At this many points its update would otherwise draw observations around the stale values."""
    monkeypatch.setattr(regroup, "MOST_POINTS", 200)
    source = """data x, y: real; data u: group
    mixture G per u { locations { f(x) ~ GP(Matern12(1, 0.1)) }; masses dirichlet(1) }; kernel y ~ Normal(f(x), 0.5)"""
    data = {"x": np.tile(np.linspace(0, 1, 100), 2)[5:], "u": np.repeat([0, 1], 100)[5:], "y": np.zeros(195)}
    [sampler] = sample(source, data, chains=1, draws=2, warmup=2).record.run.samplers
    [mix], state, redrawn = sampler.mixtures, sampler.state(), []
    for stale in (0.0, 3.0):
        sampler.restore(state)
        places = mix.offset[mix.order[: mix.used], None] + sampler.part(UpdateLocations, 0).scan.updates[0].places
        sampler.chain.memory.values[places] = stale
        sort_afresh(sampler, 0)
        sampler.part(UpdateLocations, 0).step()
        redrawn.append(sampler.chain.memory.values[places])
    np.testing.assert_allclose(*redrawn, atol=1e-9)


def test_a_vast_mass_leaves_a_random_distribution_its_right_variance():
    """Components that are nearly points make the cdf at their centre Beta(M / 2, M / 2)."""
    fit = prior(NORMALS, {"y": [0.0]}, draws=1500, constants={"M": 2000, "k": 1e-8})
    assert_mean((np.asarray(fit.cdf(0)) - 0.5) ** 2 * 4 * 2001, 1)


SMOOTH = """data y: real; data g: group; const nugget = 1e-4
order o on g { a <= b <= c <= d <= e <= f }
mixture G {
  locations { mu(g) ~ Truncated(MvNormal([0, -0.1, -0.2, -0.3, -0.4, -0.5], COV), order = o) }
  masses dirichlet(1)
}
kernel y ~ Normal(mu(g), 1)"""


@slow
def test_prior_draws_of_an_order_whose_cells_are_nearly_collinear():
    """Rejection nearly always fails here, and the usual number of Gibbs sweeps would be far too few."""
    cov, mean = np.exp(-(np.subtract.outer(range(6), range(6)) ** 2) / 200), -np.arange(6) / 10
    rows = (", ".join(f"{float(cov[i, j])!r} + {int(i == j)} * nugget" for j in range(6)) for i in range(6))
    source = SMOOTH.replace("COV", "[[" + "], [".join(rows) + "]]")
    free = np.random.default_rng(0).multivariate_normal(mean, cov + 1e-5 * np.eye(6), 1_000_000)
    kept, data = free[(np.diff(free) > 0).all(axis=1)], {"y": [0.0] * 6, "g": list("abcdef")}
    drawn = prior(source, data, draws=1000, constants={"nugget": 1e-5}).predict({"g": ["a"]}, noise=False)
    assert_mean(drawn, kept[:, 0].mean())
    with pytest.raises(SamplingError, match=r"no accurate draw can be made from `Truncated\(..., order = o\)`"):
        prior(source, data, constants={"nugget": 1e-11})


VAGUE = """data a, b, c, d, u, v: positive; data k, j: count; data p: real
mixture G {
  locations {
    s ~ Gamma(0.001, 0.001); r ~ Gamma(0.001, 0.001); w ~ InvGamma(0.001, 0.001); mu ~ Normal(0, var = w)
    S ~ InvWishart(1.001, [[1, 0], [0, 1]]); m ~ MvNormal([0, 0], S)
  }
  masses dirichlet(1)
}
kernel a ~ Gamma(s, r); kernel b ~ Weibull(s, w); kernel c ~ LogNormal(mu, precision = r)
kernel d ~ StudentT(w, mu, precision = s); kernel k ~ NegBinomial(r, w); kernel j ~ BetaBinomial(9, s, w)
kernel p ~ Truncated(Normal(mu, precision = r), lower = 0, upper = 1); kernel (u, v) ~ MvNormal(m, S)"""


@slow
@pytest.mark.parametrize("response", "abcdkjpu")
def test_the_vaguest_priors_give_predictions_that_agree_with_their_cdfs(response):
    fit = prior(VAGUE, {name: [1] for name in "abcdkjuv"} | {"p": [0.5]}, draws=3000)
    y = np.array([0.3, 2.0])
    drawn = np.asarray(fit.predict(1, response=response))
    with warnings.catch_warnings(action="error", category=DdpWarning):
        cdf, survival = np.asarray(fit.cdf(y, response=response)), np.asarray(fit.survival(y, response=response))
    np.testing.assert_allclose(cdf + survival, 1, atol=1e-5)
    assert_mean((drawn <= y) - cdf, 0, 1e-9)
    assert not np.isnan(fit.mean(response=response, upper=2)).any()
    assert response != "j" or np.isfinite(fit.variance(response=response)).all()
