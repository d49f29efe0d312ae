"""The walk on a spread that takes its effects along: on its own, with a planted error, and against an exact answer."""

import numpy as np
import pytest
from fitting import assert_mean, compiled, sample
from joint import failures, joint_test
from programs import TABLE
from scipy import stats

from ddplang.fitting.convergence import Mixing
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.rescale import Rescale, Rescaling
from ddplang.sampler.moves.tables import SortUnits

STUDIES = "data y: real; data u: group; s ~ HalfNormal(1); b(u) ~ Normal(0.5, s); kernel y ~ Normal(b(u), 1)"
FRAILTIES = """
data y: count; data u, w: group
s ~ Gamma(6, 10); c ~ Normal(0, 0.5); b(u) ~ Laplace(c, s); f(w) ~ Gamma(2 / s, 2 / s)
mixture G { locations { a ~ Normal(0, s) }; masses dirichlet(2 * s) }
kernel y ~ Poisson(f(w) * exp(a + b(u)))
"""


def _without_the_priors(part):
    part.density.terms, part.density.count = part.density.terms[1:], part.density.count - 1


@pytest.mark.parametrize(
    ("source", "plant"),
    [(STUDIES, None), (STUDIES, _without_the_priors), pytest.param(FRAILTIES, None, marks=pytest.mark.slow)],
    ids=["studies", "planted", "frailties"],
)
def test_the_walk_alone_keeps_the_joint_distribution(source, plant):
    def tamper(sampler):
        for (kind, _), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
            move.rate = float(kind in (SortUnits, Rescale, RedrawMasses))
        if plant:
            plant(sampler.parts[Rescaling, 0])

    scores, sampler = joint_test(compiled(source), TABLE, 2000, tamper=tamper)
    assert bool(failures(scores)) == bool(plant) and sampler.part(Rescale, 0).share > 0.2


def test_a_spread_near_zero_mixes_and_has_its_exact_posterior():
    y, grid = np.random.default_rng(0).normal(0.5, 1.02, 300), np.linspace(0, 2, 2001)
    weights = np.exp(stats.norm.logpdf(y[:, None], 0.5, np.hypot(1, grid)).sum(axis=0) - grid**2 / 2)
    spread = np.asarray(sample(STUDIES, {"y": y, "u": np.arange(300)}, chains=2, draws=1000, thin=1)["s"])
    assert Mixing.of(spread).ess_bulk > 300
    assert_mean(spread, weights @ grid / weights.sum())
