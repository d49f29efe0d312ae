"""Whole runs against sums over every partition of a few values, and prior draws against formulas."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from fitting import NORMALS, assert_mean, compiled, prior, sample
from scipy import stats
from scipy.special import betaln, gammaln

from ddplang.api.model import Model
from ddplang.design import ordered
from ddplang.diagnostics import SamplingError
from ddplang.posterior.functionals import Response
from ddplang.sampler.moves.jumps import Jumps
from ddplang.sampler.targets.location_steps import LocationSteps

Y = np.array([-2.1, -1.6, 0.2, 2.4, 3.0])
NEW = np.array([-2.0, 0.5, 6.0])
_WITH_MASSES = """
data y: real; {}
mixture G {{ locations normal_inverse_gamma(0, 0.2, 2, 1); {} }}
kernel y ~ Normal(mu, var = s2)
"""
LEARNT = _WITH_MASSES.format("M ~ Gamma(2, 1)", "masses dirichlet(M)")
FINITE = _WITH_MASSES.format("", "masses finite(0.3, 2)")
CUT = _WITH_MASSES.format("", "masses { V ~ Beta(2, 3) }; components 2; null")


def partitions(size):
    """As labels in order of first appearance."""
    found = [()]
    for _ in range(size):
        found = [(*z, label) for z in found for label in range(max(z, default=-1) + 2)]
    return [np.array(z) for z in found]


@cache
def _jointly_t(values):
    return stats.multivariate_t(np.zeros(len(values)), (np.eye(len(values)) + 1 / 0.2) / 2, df=4).pdf(values)


def evidence(y, z):
    return np.prod([_jointly_t(tuple(y[z == label])) for label in np.unique(z)])


def pitman_yor(z, mass, discount=0.0):
    sizes = np.bincount(z)
    opened = sum(np.log(mass + k * discount) for k in range(1, len(sizes)))
    grown = (gammaln(sizes - discount) - gammaln(1 - discount)).sum()
    return np.exp(opened + grown + gammaln(mass + 1) - gammaln(mass + len(z)))


def sizes_of(z):
    return tuple(sorted(np.bincount(z)))


@cache
def by_sticks(sizes, moment, sticks):
    """The chance of a partition, summed over the sticks that its clusters could have, one stick at a time."""
    chances = {sizes: 1.0}
    for h in range(sticks):
        following = {}
        for left, chance in chances.items():
            options = [(0, left), *((size, left[:k] + left[k + 1 :]) for k, size in enumerate(left))]
            for won, rest in options:
                following[rest] = following.get(rest, 0) + chance * moment(h, won, sum(rest))
        chances = following
    return chances.get((), 0.0)


@cache
def beta_moment(a, b, won, passed):
    return np.exp(betaln(a + won, b + passed) - betaln(a, b))


def assert_exact(fit, chance):
    def weights(y):
        return np.array([chance(z) * evidence(y, z) for z in partitions(len(y))])

    own, counts = weights(Y), np.array([z.max() + 1 for z in partitions(len(Y))])
    clusters = np.asarray(fit["G.clusters"])[..., None] == np.arange(1, 6)
    assert_mean(clusters, np.bincount(counts, own)[1:] / own.sum(), slack=3e-4)
    assert_mean(fit.density(NEW), [weights(np.append(Y, y)).sum() / own.sum() for y in NEW])


@pytest.mark.parametrize(("mass", "discount"), [(1, 0), (0.5, 0.75), (-0.2, 0.4), (8, 0)])
def test_pitman_yor(mass, discount):
    fit = sample(NORMALS, {"y": Y}, draws=10_000, constants={"M": mass, "d": discount})
    assert_exact(fit, lambda z: pitman_yor(z, mass, discount))


@pytest.mark.parametrize("without", [(), ("urn",)])
def test_learnt_mass(without):
    fit = Model(compiled(LEARNT).program, without).sample({"y": Y}, chains=2, draws=10_000, seed=1)
    grid = stats.gamma(2).ppf((np.arange(4000) + 0.5) / 4000)
    assert_exact(fit, lambda z: np.mean(pitman_yor(z, grid)))
    posterior = sum(pitman_yor(z, grid) * evidence(Y, z) for z in partitions(len(Y)))
    assert_mean(fit["M"], posterior @ grid / posterior.sum(), slack=2e-3)


def test_finite_mixture():
    def moment(_, won, passed):
        return 0.3 * (passed == 0) + 0.7 * beta_moment(1, 2, won, passed)

    assert_exact(sample(FINITE, {"y": Y}, draws=10_000), lambda z: by_sticks(sizes_of(z), moment, 25))


def test_null_component():
    def moment(h, won, passed):
        return beta_moment(2, 3, won, passed) if h < 2 else passed == 0

    assert_exact(sample(CUT, {"y": Y}, draws=10_000), lambda z: by_sticks(sizes_of(z), moment, 3))


def test_two_ordered_groups():
    """With a known sd, a cluster's evidence is a normal one, averaged over the step."""
    source = """
    data y: real; data g: group
    order o on g { a <= b }
    mixture G { locations { mu(g) ~ Ordered(o, start = Normal(0, 1), step = Spike(0, 0.6, Exponential(1))) }
                masses dirichlet(1) }
    kernel y ~ Normal(mu(g), 0.5)
    """
    y, second = np.array([-0.5, 1.0, 0.7, 2.2]), np.array([0, 0, 1, 1])
    steps = stats.expon.ppf((np.arange(2000) + 0.5) / 2000)
    total = distance = 0.0
    for z in partitions(4):
        blocks = [z == label for label in np.unique(z)]
        laws = [stats.multivariate_normal(0 * y[b], 0.25 * np.eye(b.sum()) + 1) for b in blocks]
        tied = [0.6 * law.pdf(y[b]) for law, b in zip(laws, blocks, strict=True)]
        apart = [0.4 * law.pdf(y[b] - np.outer(steps, second[b])).mean() for law, b in zip(laws, blocks, strict=True)]
        for pattern in product([0, 1], repeat=len(blocks)):
            weight = pitman_yor(z, 1.0) * np.prod(np.where(pattern, apart, tied))
            total, distance = total + weight, distance + weight * (np.bincount(z) @ pattern + 0.4) / 5
    fit = sample(source, {"y": y, "g": list("aabb")}, draws=10_000)
    assert_mean(fit.distance("mu", "a", "b"), distance / total)


def test_a_finite_mixture_has_a_geometric_number_of_components():
    """So many rows occupy nearly every component."""
    fit = prior(FINITE, {"y": np.zeros(3000)}, draws=3000)
    counts = np.asarray(fit["G.clusters"])[..., None] == np.arange(1, 5)
    assert_mean(counts, stats.geom(0.3).pmf(np.arange(1, 5)), slack=3e-3)


@pytest.mark.parametrize(
    ("source", "means"), [(FINITE, [8 / 15, 8 / 15 * 7 / 15, 8 / 15 * (7 / 15) ** 2]), (CUT, [0.4, 0.24, 0.36])]
)
def test_the_masses_have_their_means(source, means):
    picks = [compiled(source).simulate(40, seed=seed).parameters["G.component"] for seed in range(400)]
    assert_mean((np.array(picks)[None, :, :, None] == [1, 2, 3]).mean(axis=2), means)


@pytest.mark.parametrize(("mass", "discount"), [(2, 0), (50, 0), (0.5, 0.75)])
def test_the_prior_cdf_has_the_mean_and_variance_of_its_process(mass, discount):
    """A huge `a` and tiny `k` make each component a point, beside the spread of their means."""
    constants = {"M": mass, "d": discount, "a": 1e6, "b": 1e-2, "k": 1e-8}
    below = np.asarray(prior(NORMALS, {"y": [0.0]}, 10_000, constants=constants).cdf(0.5))
    p = stats.norm.cdf(0.5)
    assert_mean(below, p)
    assert_mean((below - p) ** 2, p * (1 - p) * (1 - discount) / (1 + mass))


def test_sticks_that_decay_too_slowly_are_refused():
    model = Model(compiled(NORMALS).program, ["urn"])
    with pytest.raises(SamplingError, match="decay too slowly"):
        model.sample({"y": Y}, chains=1, draws=5, warmup=5, seed=1, constants={"d": 0.75})


def test_a_null_component_gets_only_what_all_the_sticks_leave():
    source = _WITH_MASSES.format("", "masses { V ~ Beta(1, 50) }; components 150; null")
    # These draws store no sticks. The variance of the cdf is that of one component times the squared masses.
    fitted = prior(source, {"y": [0.0]}, draws=10).fitted.prior(4000)
    kept = 50 / 52
    squares = 2 / (51 * 52) * (1 - kept**150) / (1 - kept) + kept**150
    assert_mean(np.asarray(Response.of(fitted, None, None, False).cdf(0) - 0.5) ** 2, squares * _cdf_variance())


def _cdf_variance():
    """Of one component's cdf at 0, where mu / sd is Normal(0, var = 5)."""
    return np.arcsin(5 / 6) / (2 * np.pi)


@pytest.mark.parametrize(
    ("prior", "mean", "cov"),
    [("Normal(1, 3)", [1, 1], [[9, 0], [0, 9]]), ("MvNormal([1, 0], [[4, 1], [1, 2]])", [1, 0], [[4, 1], [1, 2]])],
)
@pytest.mark.parametrize("known", [True, False], ids=["with splits", "without"])
def test_a_normal_restricted_to_an_order(monkeypatch, prior, mean, cov, known):
    source = f"""
    data y: real; data g: group
    order o on g {{ a <= b }}
    mixture G {{ locations {{ mu(g) ~ Truncated({prior}, order = o) }}; masses dirichlet(1) }}
    kernel y ~ Normal(mu(g), 1)
    """
    if not known:
        monkeypatch.setattr(ordered, "log_normaliser", lambda *_: np.nan)
    y, cell = np.array([-1.0, 0.5, 1.5, 3.0]), np.array([0, 1, 0, 1])
    atoms = np.random.default_rng(0).multivariate_normal(mean, cov, 1_000_000)
    densities = stats.norm.pdf(y, atoms[atoms[:, 0] <= atoms[:, 1]][:, cell])
    weights = [
        pitman_yor(z, 1) * np.prod([densities[:, z == k].prod(axis=1).mean() for k in set(z)]) for z in partitions(4)
    ]
    fit = sample(source, {"y": y, "g": list("abab")}, draws=1, warmup=0)
    sampler = fit.record.run.samplers[0]
    sampler.part(Jumps, 0).mixing[:] = 0.2
    sampler.part(LocationSteps, 0).spread[:] = 1, 0, 1
    for move in sampler.sweep.moves:
        move.rate = 1
    clusters = np.diff(sampler.draw(20_000, 1).firsts[0])[None]
    assert_mean(clusters, np.average([z.max() + 1 for z in partitions(4)], weights=weights), slack=0.005)


def test_the_chance_of_obeying_an_order():
    diamond, unit = [(0, 1), (0, 2), (1, 3), (2, 3)], 2 * np.log(2 * np.pi)
    assert ordered.log_normaliser(np.zeros(4), np.eye(4), diamond) == pytest.approx(unit + np.log(2 / 24))
    assert ordered.log_normaliser(1e-9 * np.arange(4), np.eye(4), diamond) == pytest.approx(
        unit + np.log(2 / 24), abs=0.01
    )
    star = [(0, cell) for cell in range(1, 40)]
    assert np.isnan(ordered.log_normaliser(np.zeros(40), np.eye(40), star))
