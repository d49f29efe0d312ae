"""The moves that integrate conjugate locations out: each on its own, and with a planted error."""

import numpy as np
import pytest
from fitting import compiled
from joint import failures, joint_test
from programs import TABLE

import ddplang
from ddplang.sampler.moves.collapsed_allocation import CollapsedAllocation
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.sequential_split import SequentialSplit

_HEAD = """
  head { Null { mu[y] = 0; v[y] = 1; V ~ Beta(1, 3) } }
  tail {
    locations { v[y] ~ InvGamma([3, 4, 5], 2); mu[y] ~ Normal([0, 1, 2], sqrt(2 * v)) }
    masses pitman_yor(0.3, 1)
  }
"""
SOURCES = {
    # The blanks fall in the last kernel, and so in one column of the set.
    "normal-gamma": f"""
        data y[]: real from "a", "b", "c"
        mixture G {{ {_HEAD} }}
        kernel y ~ Normal(mu, var = v)""",
    "every family": """
        data y[]: real from "a", "b"; data k[]: count from "k1", "k2"; data f[]: flag from "f1", "f2"
        data items[]: group [0, 1, 2] from "i1", "i2"; data z: count; data x: real; data u: group
        extra ~ Poisson(3)
        mixture G per u {
          locations {
            mu[y] ~ Normal(0, 0.7); rate[k] ~ Gamma(4, 3); chance[f] ~ Beta(1.5, 2); p[items] ~ Dirichlet(1.5)
            r ~ Gamma(5, 5)
          }
          masses ~ Dirichlet(0.7); components 1 + extra
        }
        kernel y ~ Normal(mu * (1 + x) + x, 1); kernel k ~ Poisson(rate * exp(x)); kernel f ~ Binomial(1, chance)
        kernel z ~ Poisson(r); kernel items ~ Categorical(p)""",
    "partly conjugate": """
        data y[]: real from "a", "b"
        mixture G { locations { mu[y] ~ Normal(0, 1.5); s[y] ~ LogNormal(-0.3, 0.5) }; masses pitman_yor(0.2, 1) }
        kernel y ~ Normal(mu, s)""",
    "on sticks": """
        data y[]: real from "a", "b"; data t: real
        mixture G {
          locations { mu[y] ~ Normal(0, 1.5); s[y] ~ LogNormal(-0.3, 0.3) }
          masses { a ~ Normal(0, 1); V = logistic(a + t) }
        }
        kernel y ~ Normal(mu, s)""",
}
CASES = [
    pytest.param(name, move, marks=() if name == "normal-gamma" else pytest.mark.slow)
    for name in SOURCES
    for move in (SequentialSplit, CollapsedAllocation)
    if "sticks" not in name or move is SequentialSplit
]


def run_only(name, kind, plant=None):
    def tamper(sampler):
        for (other, _), each in zip(sampler.turns, sampler.sweep.moves, strict=True):
            each.rate = float(other in (kind, RedrawMasses))
        if plant:
            plant(sampler.part(kind, 0))

    sweeps = 12 if kind is SequentialSplit else 3
    scores, sampler = joint_test(compiled(SOURCES[name]), TABLE, 3000, sweeps, tamper=tamper)
    return failures(scores), sampler.part(kind, 0)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_the_move_alone_keeps_the_joint_distribution(name, kind):
    failed, move = run_only(name, kind)
    assert move.share > 0.03
    assert not failed


def _without_opening(move):
    move.masses.log_opening_address = 0


def _without_the_gains(move):
    move.predictive.families[0].log_gain_address = 0


@pytest.mark.parametrize(
    ("kind", "plant"), [(SequentialSplit, _without_opening), (CollapsedAllocation, _without_the_gains)]
)
def test_a_planted_error_is_caught(kind, plant):
    assert run_only("normal-gamma", kind, plant)[0]


@pytest.mark.parametrize(
    ("locations", "collapsed", "left"),
    [
        ("s[y] ~ InvGamma(3, 2); mu[y] ~ Normal(0, sqrt(s / 3))", ["normal_gamma"], []),
        ("s[y] ~ InvGamma(3, 2); mu[y] ~ Normal(0, 1)", ["independent_normals"], ["s"]),
        ("s[y] ~ InvGamma(3, 2); mu[y] ~ Normal(0, s)", ["independent_normals"], ["s"]),
        ("s[y] ~ InvGamma(3, 2); mu[y] ~ Laplace(0, 1)", ["gamma"], ["mu"]),
        ("s = 1; m ~ Normal(0, 1); mu[y] ~ Normal(m, 1)", ["independent_normals"], ["m"]),
        ("s ~ InvGamma(3, 2); mu ~ Normal(0, sqrt(s))", None, None),
    ],
)
def test_what_is_found_conjugate(locations, collapsed, left):
    source = f"data y[]: real\nmixture G {{ locations {{ {locations} }}; masses dirichlet(1) }}\n"
    found = ddplang.compile(source + "kernel y ~ Normal(mu, var = s)").sampler_plan.mixtures[0].collapsible
    assert (found and [each.kernel for each in found.updates]) == collapsed
    assert (found and [each.name for each in found.others]) == left


@pytest.mark.slow
def test_chains_from_any_start_find_the_clusters_of_many_columns():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=100)
    fit = ddplang.compile("""
        data y[]: real
        mixture G { locations { mu[y] ~ Normal(0, 1.5); v[y] ~ InvGamma(3, 2) }; masses dirichlet(1) }
        kernel y ~ Normal(mu, var = v)""").sample(
        {"y": rng.normal(size=(4, 150))[truth] + rng.normal(size=(100, 150))}, draws=20, warmup=800, seed=1
    )
    assert (fit.similarity() == (truth[:, None] == truth)).all()
