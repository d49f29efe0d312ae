"""The gap of two cdfs is found anywhere, and averaged over every kind of row; rare prior draws give a bound."""

import numpy as np
from fitting import ORDERED, prior
from numpy.testing import assert_allclose
from scipy import stats

import ddplang
from ddplang.design.bind import bind
from ddplang.posterior import hypotheses
from ddplang.posterior.spanning import misses_a_level


def test_a_gap_in_a_rare_or_narrow_component_is_found():
    fit = prior(ORDERED, {"y": [0.0, 1, 2], "z": [0, 0, 0], "arm": ["low", "mid", "high"]}, 300, constants={"M": 3})
    cdf = np.asarray(fit.cdf(np.linspace(-90, 90, 3000), at={"arm": ["low", "mid"], "z": 0}))
    right = (cdf[:, :, 0] - cdf[:, :, 1]).max(axis=-1)
    assert_allclose(fit.distance("mu", "low", "mid", by="cdf"), right, atol=3e-3, rtol=5e-3)


def test_rows_that_lack_a_rare_level_do_not_stand_for_all():
    model = ddplang.compile(
        "data y, x: real; data rare: flag; m ~ Normal(0, 1); kernel y ~ Normal(m * (x > 2), 1 + rare)"
    )
    design = bind(model.program, {"y": [0, 0, 0], "x": [0, 3, 0], "rare": [0, 0, 1]})
    nodes = model.program.kernels[0].law.arguments
    found = [
        misses_a_level(design.at(design.columns.take(np.array(rows))), nodes, ()) for rows in ([0, 1], [0, 2], [1, 2])
    ]
    assert found == [True, True, False]


def test_a_handful_of_prior_draws_gives_a_bound():
    fit = prior(ORDERED, {"y": [0.0, 1, 2], "z": [0, 0, 0], "arm": ["low", "mid", "high"]}, 300)
    [tested] = hypotheses.hypotheses(fit.fitted.design, pairs=[("low", "mid")])
    after, before = np.random.default_rng(0).random((300, 1)), 1.0 * (np.arange(20_000) >= 2)[:, None]
    [row] = hypotheses.test_table(fit.fitted, tested, after, before)
    assert (row["prior_bound"], row["factor_bound"]) == ("<", "<")
    assert_allclose(stats.poisson.cdf(2, 20_000 * row["prior_null"]), 0.05)
