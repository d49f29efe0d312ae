"""Single precision shapes the proposals on long tables. It is nearly right, and never changes the answer."""

from __future__ import annotations

import numpy as np
import pytest
from fitting import NORMALS, assert_mean, sample
from joint import joint_test
from programs import (
    FURTHER_KERNELS,
    LEVELS,
    REGRESSIONS,
    TABLE,
    UNOBSERVED,
    family_case,
    level_case,
    pairwise_cases,
    regression_case,
    unobserved_case,
)
from scipy import special, stats

from ddplang.native import further
from ddplang.native import special as own
from ddplang.native.jit import RoughEntry
from ddplang.native.structs import Floats, Singles
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.targets.surrogate import Surrogate


@RoughEntry
def _functions(x: Singles, out: Floats) -> None:
    out[0], out[1], out[2], out[3] = own.exp(x[0]), own.softplus(x[0]), own.logistic(x[0]), own.Phi(x[0])
    out[4], out[5], out[6] = own.log_Phi(x[0]), further.expm1(x[0]), own.logaddexp(x[0], 1.0)
    size = abs(x[0])
    out[7], out[8], out[9], out[10] = own.log(size), own.log1p(size), own.log1mexp(-size), own.lgamma(size)
    out[11], out[12] = further.digamma(size), 1.0 + 1e-9 * size


@pytest.mark.parametrize("x", np.float32([-9.5, -2.25, -0.4, -1e-4, 0.03, 0.7, 3.1, 9.5]))
def test_special_functions_keep_about_six_digits(x):
    _functions(np.array([x]), found := np.zeros(13))
    x, size = float(x), abs(float(x))
    expected = [np.exp(x), np.logaddexp(0, x), special.expit(x), special.ndtr(x), special.log_ndtr(x), np.expm1(x)]
    expected += [np.logaddexp(x, 1), np.log(size), np.log1p(size), np.log1p(-np.exp(-size))]
    np.testing.assert_allclose(found[:10], expected, rtol=2e-5)
    np.testing.assert_allclose(found[10:12], [special.gammaln(size), special.digamma(size)], rtol=1e-5, atol=1e-5)
    assert abs(found[12] - 1) < 1e-7
    assert np.float64(1e-300) * 1e-20 > 0  # the processor is left as it was


_CASES = [
    *pairwise_cases(29),
    *map(family_case, range(2 * len(FURTHER_KERNELS))),
    *map(level_case, range(len(LEVELS))),
    *map(regression_case, range(2 * len(REGRESSIONS))),
    *map(unobserved_case, range(len(UNOBSERVED))),
]


@pytest.mark.slow
@pytest.mark.parametrize("case", _CASES, ids=str)
def test_rough_likelihoods_are_close_to_the_others(case):
    _, sampler = joint_test(case.model(), TABLE, replicates=3, sweeps=1, forced=["rough", "trajectories"])
    for mix, plan in zip(sampler.mixtures, sampler.plan.mixtures, strict=True):
        table, rows = np.asarray(mix.data.table), len(mix.data.table[0])
        unobserved = sampler.plan.unobserved
        in_use = unobserved.log_likelihoods[mix.index] if unobserved else plan.log_likelihoods
        for slot in mix.order[: mix.used] if plan.rough_log_likelihoods else ():
            memory, at, (precise, rough) = mix.chain.memory, mix.offset[slot], (np.zeros(TILE, t) for t in "df")
            kind = int(memory.values[at + KIND])
            sampler.module.entry(in_use[kind])(memory, at, table, 0, rows, precise)
            sampler.module.entry(plan.rough_log_likelihoods[kind])(memory, at, table.astype("f"), 0, rows, rough)
            np.testing.assert_allclose(rough[precise > -25], precise[precise > -25], atol=2e-3)


def test_a_rough_surrogate_gives_the_same_posterior(monkeypatch):
    rng, source = np.random.default_rng(0), NORMALS.replace("var = s2)", "var = s2) rounded to 0.001")
    y = rng.standard_t(4, 600).round(3)

    def draws(is_rough):
        monkeypatch.setattr("ddplang.sampler.targets.surrogate.LEAST_ROUGH_ROWS", 500 if is_rough else 601)
        fit = sample(source, {"y": y}, chains=1, draws=3000)
        assert fit.record.run.samplers[0].part(Surrogate, 0).is_rough == is_rough
        return np.dstack([fit["G.clusters"], fit.cdf([-4, 0, 1])])

    assert_mean(draws(True) - draws(False), 0)


def test_it_serves_latent_draws_in_their_standard_form():
    source = """data y: count; data u: group
    mixture G per u { locations { mu ~ Normal(1, 1) }; masses dirichlet(1) }
    latent level per u ~ Normal(mu, 0.5)
    kernel y ~ Poisson(exp(level))"""
    data = {"y": np.random.default_rng(0).poisson(np.repeat([1, 9], 300)), "u": np.arange(600) // 3}
    [sampler] = sample(source, data, chains=1, draws=1, warmup=300).record.run.samplers
    assert (surrogate := sampler.part(Surrogate, 0)).is_rough and 0 < surrogate.squared_error < 1e-3


def test_values_that_single_precision_cannot_tell_apart_are_not_left_to_it():
    y = 1e9 + np.random.default_rng(0).normal(np.repeat([-3, 3], [200, 600]))
    fit = sample(NORMALS, {"y": y}, constants={"m": 1e9})
    for surrogate in (each.part(Surrogate, 0) for each in fit.record.run.samplers):
        assert not surrogate.is_rough and surrogate.passes > 0.4 * surrogate.checks
    expected = 0.25 * stats.norm.cdf([-3, 0, 3], -3) + 0.75 * stats.norm.cdf([-3, 0, 3], 3)
    np.testing.assert_allclose(np.asarray(fit.cdf(1e9 + np.array([-3, 0, 3]))).mean(axis=(0, 1)), expected, atol=0.03)
