"""The moves that integrate conjugate locations out: each on its own, and with a planted error."""

import numpy as np
import pytest
from fitting import compiled, sample
from joint import failures, joint_test
from programs import TABLE
from scipy import special

import ddplang
from ddplang.sampler.moves.collapsed_allocation import CollapsedAllocation
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.sequential_split import SequentialSplit
from ddplang.sampler.targets.predictive import Predictive
from ddplang.sampler.targets.scatters import Scatters
from ddplang.sampler.targets.shares import Shares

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
    # So many clusters fill more than one block of lanes.
    "answers": """
        data f[]: flag from "f1", "f2"; data items[]: group [0, 1, 2] from "i1", "i2", "i3"
        mixture G { locations { chance[f] ~ Beta(0.5, 1); p[items] ~ Dirichlet(0.3) }; masses pitman_yor(0.3, 6) }
        kernel f ~ Bernoulli(chance); kernel items ~ Categorical(p)""",
    "a written vector": """
        data a, b, c: real; data v: flag
        k ~ Gamma(8, 12)
        mixture G {
          locations { C ~ InvWishart(7, diag([1, 2, 3])); mu ~ MvNormal([0, 1, 2], C / k); chance ~ Beta(1, 1) }
          masses dirichlet(1.5)
        }
        kernel (a, b, c) ~ MvNormal(mu, C); kernel v ~ Bernoulli(chance)""",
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
    if name not in ("on sticks", "a written vector") or move is SequentialSplit  # the test blanks part of any vector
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
    assert move.share > (0.005 if move.predictive.is_quick else 0.03)  # there a small split is only part of a success
    assert not failed


def _without_opening(move):
    move.masses.log_opening_address = 0


def _without_the_gains(move):
    move.predictive.families[0].weigh_address = 0


@pytest.mark.parametrize(
    ("kind", "plant"), [(SequentialSplit, _without_opening), (CollapsedAllocation, _without_the_gains)]
)
def test_a_planted_error_is_caught(kind, plant):
    assert run_only("normal-gamma", kind, plant)[0]


def _log_ratios(family, clusters, statistics, unit, own):
    """Of one more unit in each cluster of units, by the family's own record and lanes."""
    record, logs, factors = np.zeros(family.longest), np.zeros(16), np.ones(16)
    for lane, cluster in enumerate(clusters):
        family.empty(lane)
        for k, member in enumerate(cluster):
            family.note(statistics(member), record)
            if k % 3:  # so that some are added by changes of rank one
                family.weigh(record, lane, lane + 1, -1, np.zeros(16), np.ones(16))
            family.add(lane, record, 1.0)
    family.note(statistics(unit), record)
    family.weigh(record, 0, len(clusters), own, logs, factors)
    return (logs + np.log(factors))[: len(clusters)]


def _assert_gains(family, units, statistics, log_normaliser, tolerance):
    family.begin(-30.0)
    clusters = [list(units[start : start + size]) for start, size in enumerate([5, 0, 1, 2, 9, 3, 4, 2, 6, 2])]
    for own in (-1, 0, 3, 9):
        unit = units[-1] if own < 0 else clusters[own][-1]
        others = [each[:-1] if lane == own else each for lane, each in enumerate(clusters)]
        expected = [log_normaliser([*each, unit]) - log_normaliser(each) for each in others]
        assert _log_ratios(family, clusters, statistics, unit, own) == pytest.approx(expected, abs=tolerance)


def _family(name, data, kind):
    [sampler] = sample(SOURCES[name], data, chains=1, draws=1, warmup=1).record.run.samplers
    return next(each for each in sampler.part(Predictive, 0).families if type(each) is kind)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "spread"), [(1, 1), (1, 1e4), (3, 1)])
def test_gains_under_a_mean_and_covariance_are_ratios_of_marginal_likelihoods(rows, spread):
    """Rows that lie far outside the prior's scale leave a change of rank one with no digits."""
    rng, lower = np.random.default_rng(0), np.tril_indices(3)
    table = dict(zip("abc", rng.normal(size=(3, 40)), strict=True)) | {"v": np.arange(40) % 2}
    family = _family("a written vector", table, Scatters)
    family.prior[:] = [8, 0.5, 0, 0, 0, *np.eye(3)[lower]]

    def log_normaliser(units):
        y = np.reshape(units, (-1, 3))
        df, weight, total = 7 + len(y), 0.5 + len(y), y.sum(axis=0)
        log_determinant = np.linalg.slogdet(np.eye(3) + y.T @ y - np.outer(total, total) / weight)[1]
        return special.multigammaln(df / 2, 3) - df / 2 * log_determinant - 1.5 * np.log(weight)

    def statistics(y):
        return np.array([len(y), len(y), *y.sum(axis=0), *(y.T @ y)[lower]])

    _assert_gains(family, spread * rng.normal(size=(14, rows, 3)), statistics, log_normaliser, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("trials", "concentration"), [(1, 0.3), (1, 1e-30), (4, 0.3)])
def test_gains_under_shares_are_ratios_of_marginal_likelihoods(trials, concentration):
    rng = np.random.default_rng(0)
    table = {name: rng.integers(2 + name.startswith("i"), size=40) for name in ("f1", "f2", "i1", "i2", "i3")}
    family = _family("answers", table, Shares)
    family.prior[1::3] = concentration

    def log_normaliser(units):
        counts = concentration + np.reshape(units, (-1, 3, 3)).sum(axis=0)
        return special.gammaln(counts).sum() - special.gammaln(counts.sum(axis=1)).sum()

    def statistics(counts):
        return np.kron(counts.ravel(), [1.0, 0, 0])

    _assert_gains(family, rng.multinomial(trials, [0.6, 0.3, 0.1], (14, 3)), statistics, log_normaliser, 1e-9)


@pytest.mark.parametrize(("count", "is_collapsed"), [(5, False), (6, True)])
def test_many_written_locations_are_collapsed_too(count, is_collapsed):
    locations = "; ".join(f"p{k} ~ Beta(1, 1)" for k in range(count))
    kernels = "\n".join(f"data y{k}: flag; kernel y{k} ~ Bernoulli(p{k})" for k in range(count))
    plan = ddplang.compile(f"mixture G {{ locations {{ {locations} }}; masses dirichlet(1) }}\n{kernels}").sampler_plan
    assert (plan.mixtures[0].collapsible is not None) == is_collapsed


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
