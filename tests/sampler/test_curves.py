"""A monotone curve that follows a shape between its knots, under a kernel that is censored and rounded."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, prior, sample
from joint import failures, joint_test
from programs import TABLE
from scipy import stats

FOLLOWING = """
data y, x: real; data seen: flag
p ~ Gamma(4, 2)
mu(x) ~ Monotone(
  decreasing, [-1, -0.5, 0.5, 1], along = exp(p * x),
  start = Normal(1, 0.5), step = Spike(0, 0.3, Truncated(Normal(2 * share, 0.2), lower = 0)),
)
mixture G { locations { s ~ InvGamma(5, 2) }; masses dirichlet(1) }
kernel y ~ BentNormal(mu(x), var = s, knee = 0.8) censored right if not seen rounded to 0.3
"""

SUMMARIES = """
data n: count; data mean: real; data sd: positive
s2 ~ InvGamma(3, 2); mu ~ Normal(0, var = 4 * s2)
kernel mean ~ SampleMean(n, mu, var = s2)
kernel sd ~ SampleSD(n, var = s2)
"""


def test_it_keeps_the_joint_distribution():
    assert not failures(joint_test(compiled(FOLLOWING), TABLE, 1000)[0])


def test_it_has_the_shape_between_its_knots_and_the_shares_in_its_steps():
    fit = prior(FOLLOWING, {"x": TABLE["x"]})
    p, knots = np.asarray(fit["p"])[0, :, None], np.asarray(fit["mu"])[0]
    shape = np.exp(p * [-1, -0.5, 0.1, 0.5, 1])
    weight = (shape[:, 2] - shape[:, 1]) / (shape[:, 3] - shape[:, 1])
    expected = np.column_stack(
        [knots[:, 0], knots[:, 1], knots[:, 1] + weight * (knots[:, 2] - knots[:, 1]), knots[:, 3]]
    )
    np.testing.assert_allclose(fit.evaluate("mu", at={"x": [-7, -0.5, 0.1, 9]})[0], expected, atol=1e-12)
    centres = 2 * np.diff(shape[:, [0, 1, 3, 4]]) / (shape[:, 4:] - shape[:, :1])
    steps = 0.7 * stats.truncnorm(-centres / 0.2, np.inf, centres, 0.2).mean()
    assert_mean((-np.diff(knots) - steps)[None], 0)


@pytest.mark.slow
def test_summaries_give_the_posterior_of_the_values_behind_them():
    groups = np.split(values := np.random.default_rng(0).normal(3, 2, 16), [1, 4])
    table = {
        "n": [1, 3, 12],
        "mean": [each.mean() for each in groups],
        "sd": [None, *(g.std(ddof=1) for g in groups[1:])],
    }
    fit, weight = sample(SUMMARIES, table, draws=4000), 16 / 16.25
    scale = 2 + (16 * values.var() + 0.25 * weight * values.mean() ** 2) / 2
    assert_mean(fit["mu"], weight * values.mean())
    assert_mean(fit["s2"], scale / (3 + 8 - 1))
    assert not np.isnan(fit.predict()).any()
