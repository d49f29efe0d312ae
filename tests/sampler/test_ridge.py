"""The steps along a ridge of coefficients and effects: on their own, with a planted error, and how well they mix."""

import numpy as np
import pytest
from fitting import compiled, sample
from joint import failures, joint_test
from programs import TABLE
from scipy.special import expit
from test_unobserved import LOGISTIC

import ddplang
from ddplang.fitting.convergence import Mixing
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.ridge import RidgeSteps
from ddplang.sampler.moves.tables import SortUnits

VECTORS = """
data y: count; data x, t: real; data u, w: group
eta ~ Linear(x, t, coef = Laplace(0, 0.3)); c ~ Normal(0, 0.5); e(w) ~ Normal(c, 0.5)
mixture G per u {
  head { Null { m = [0, 0]; V ~ Beta(1, 3) } }
  tail { locations { m ~ MvNormal([c, 0], [[0.5, 0.2], [0.2, 0.3]]) }; masses { V ~ Beta(2, 2) } }
}
latent v per u ~ MvNormal(m, [[0.3, 0.1], [0.1, 0.2]])
kernel y ~ Poisson(exp(v[1] + v[2] * t + eta + e(w)))
"""
WRITTEN_OUT = f"""
data y: count; data x: real; data u: group
{"; ".join(f"b{k} ~ Normal(0, 0.4)" for k in range(5))}
latent v per u ~ Normal(0, 0.7)
kernel y ~ Poisson(exp(v + {" + ".join(f"b{k} * Phi(x - {k / 4})" for k in range(5))}))
"""


def _without_the_first_priors(move):
    move.density.terms, move.density.count = move.density.terms[1:], move.density.count - 1


@pytest.mark.parametrize(
    ("source", "plant"),
    [
        (LOGISTIC, None),
        (LOGISTIC, _without_the_first_priors),
        *(pytest.param(each, None, marks=pytest.mark.slow) for each in (VECTORS, WRITTEN_OUT)),
    ],
    ids=["logistic", "planted", "vectors", "rolled"],
)
def test_the_steps_alone_keep_the_joint_distribution(source, plant):
    def tamper(sampler):
        for (kind, _), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
            move.rate = float(kind in (SortUnits, RidgeSteps, RedrawMasses))
        if plant:
            plant(sampler.part(RidgeSteps, 0))

    scores, sampler = joint_test(compiled(source), TABLE, 2000, tamper=tamper)
    assert bool(failures(scores)) == bool(plant) and sampler.part(RidgeSteps, 0).share > 0.1


@pytest.mark.parametrize(
    ("effects", "kernel", "levels", "is_made"),
    [
        ("latent v per u ~ Normal(0, 1)", "Poisson(exp(v + b * x))", 5, True),
        ("latent v per u ~ Normal(0, 1)", "Normal(v + b * x, 1)", 5, False),
        ("v(u) ~ Normal(0, 1)", "Poisson(exp(v(u) + b * x))", 5, False),
        ("v(u) ~ Normal(0, 1)", "Poisson(exp(v(u) + b * x))", 100, True),
    ],
)
def test_they_are_made_only_where_no_block_has_both(effects, kernel, levels, is_made):
    kind = "count" if "Poisson" in kernel else "real"
    model = ddplang.compile(
        f"data y: {kind}; data x: real; data u: group; b ~ Normal(0, 1); {effects}; kernel y ~ {kernel}"
    )
    table = {"y": np.arange(200) % 7, "x": np.linspace(0, 1, 200), "u": np.arange(200) % levels}
    assert (RidgeSteps.title in str(model.explain(table))) == is_made


@pytest.mark.slow
def test_a_coefficient_of_whole_units_mixes_although_each_unit_has_much_data():
    rng, u = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    x = 3.0 + u % 2
    source = """data y: count; data x: real; data u: group
        a ~ Normal(0, 10); eta ~ Linear(x, coef = Normal(0, 2)); s ~ HalfNormal(2); v(u) ~ Normal(a, s)
        kernel y ~ Poisson(exp(v(u) + eta))"""
    table = {"y": rng.poisson(np.exp(x + rng.normal(size=200)[u])), "x": x, "u": u}
    assert Mixing.of(np.asarray(sample(source, table, chains=2, draws=500, thin=1)["eta"])[..., 0]).ess_bulk > 300


@pytest.mark.slow
def test_the_level_of_a_rasch_model_has_the_law_that_its_priors_give_it():
    """The data fix only the mean trait less the mean difficulty, whose priors have the variances 1 and 4 / 16."""
    rng, (u, w) = np.random.default_rng(0), np.indices((400, 16)).reshape(2, -1)
    source = """data y: flag; data u, w: group
        hard(w) ~ Normal(0, 2); m ~ Normal(0, 1); latent trait per u ~ Normal(m, 1)
        kernel y ~ Bernoulli(logistic(trait - hard(w)))"""
    table = {"y": rng.random(len(u)) < expit(rng.normal(size=400)[u] - np.linspace(-1, 1, 16)[w]), "u": u, "w": w}
    level = np.asarray(sample(source, table, chains=2, draws=500, thin=1)["m"])
    assert Mixing.of(level).ess_bulk > 200 and level.std() == pytest.approx(5**-0.5, rel=0.15)
