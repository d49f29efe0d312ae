"""Laws of vectors and matrices, against SciPy, closed forms and the joint-distribution test."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import assert_mean, compiled, prior, sample
from joint import failures, joint_test
from programs import TABLE
from scipy import special, stats

from ddplang.sampler.moves.collapsed_allocation import CollapsedAllocation
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.sequential_split import SequentialSplit

NORMAL = """
data v[]: real
Sigma ~ InvWishart(size(v) + 4, diag(var(v)))
mu ~ MvNormal(mean(v), Sigma / 0.5)
kernel v ~ MvNormal(mu, Sigma)
"""
STUDENT = NORMAL.replace("kernel v ~ MvNormal(", "kernel v ~ MvStudentT(4, ")


def correlated(rows, columns, blanks=0.0):
    rng = np.random.default_rng(columns)
    values = rng.normal(np.arange(columns), size=(rows, columns)) + rng.normal(size=(rows, 1))
    return np.where(rng.random(values.shape) < blanks, np.nan, values)


def table(values):
    return {f"v{k + 1}": column for k, column in enumerate(values.T)}


def given_others(mean, cov, row, target):
    """The normal mean and variance of one entry, and the distance of those that are known."""
    seen = ~np.isnan(row)
    weights, errors = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen, target]), (row - mean)[seen]
    distance = errors @ np.linalg.solve(cov[np.ix_(seen, seen)], errors)
    return mean[target] + weights @ errors, cov[target, target] - weights @ cov[seen, target], distance


def test_the_posterior_of_a_set_is_normal_inverse_wishart():
    y = correlated(30, 5)
    fit, (rows, size) = sample(NORMAL, table(y), draws=2000), y.shape
    scale = np.diag(y.var(axis=0, ddof=1)) + (rows - 1) * np.cov(y.T)
    assert_mean(fit["Sigma"], scale / (size + 4 + rows - size - 1))
    assert_mean(fit["mu"], y.mean(axis=0))
    assert_mean((fit["mu"] - y.mean(axis=0)) ** 2, np.diag(scale) / (rows + 3) / (rows + 0.5))
    assert "Sigma[v2, v1]" in fit.summary()["name"]


@pytest.mark.parametrize("columns", [1, 3, 14])
@pytest.mark.parametrize("source", [NORMAL, pytest.param(STUDENT, marks=pytest.mark.slow)], ids=["normal", "student"])
def test_each_row_has_the_density_of_what_it_recorded(source, columns):
    y = correlated(300, columns, blanks=0.2)
    y = y[~np.isnan(y).all(axis=1)]
    fit = sample(source, table(y), chains=1, draws=1, warmup=5)
    mean, cov, expected = np.asarray(fit["mu"])[0, 0], np.asarray(fit["Sigma"])[0, 0], []
    for row, seen in zip(y, ~np.isnan(y), strict=True):
        arguments = mean[seen], cov[np.ix_(seen, seen)]
        law = stats.multivariate_normal(*arguments) if source is NORMAL else stats.multivariate_t(*arguments, df=4)
        expected.append(law.logpdf(row[seen]))
    assert np.asarray(fit.log_likelihood())[0, 0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("source", [NORMAL, STUDENT], ids=["normal", "student"])
def test_an_entry_given_others_and_its_draws(source):
    y = correlated(40, 4)
    y[0, [1, 3]] = np.nan
    fit = sample(source, table(y), chains=1, draws=3000)
    pairs = zip(np.asarray(fit["mu"])[0], np.asarray(fit["Sigma"])[0], strict=True)
    centre, variance, distance = np.transpose([given_others(mean, cov, y[0], 1) for mean, cov in pairs])
    law = (
        stats.norm(centre, variance**0.5)
        if source is NORMAL
        else stats.t(6, centre, (variance * (4 + distance) / 6) ** 0.5)
    )
    found = fit.cdf(0.7, at={"v1": y[0, 0], "v3": y[0, 2]}, response="v2")
    assert np.asarray(found)[0] == pytest.approx(law.cdf(0.7), abs=1e-7)
    assert stats.kstest(law.cdf(np.asarray(fit.imputed("v2"))[0, :, 0]), "uniform").pvalue > 1e-5
    sd = np.asarray(fit["Sigma"])[0, :, 2, 2] ** 0.5
    margin = (stats.norm if source is NORMAL else stats.t(4)).cdf((1.5 - np.asarray(fit["mu"])[0, :, 2]) / sd)
    assert np.asarray(fit.cdf(1.5, response="v3"))[0] == pytest.approx(margin, abs=1e-7)
    assert_mean((np.asarray(fit.predict(1))[0, :, 0, 2] <= 1.5)[None] - margin, 0)


SCALE = np.array([[2, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1.5]])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "law"), [("Wishart", stats.wishart), ("InvWishart", stats.invwishart)])
def test_the_wishart_laws(name, law):
    source = f"data a, b, c, d, e, f: real; kernel (a, b, c, d, e, f) ~ {name}(7.5, {SCALE.tolist()})"
    value, lower = SCALE @ SCALE, np.tril_indices(3)
    fit = prior(source, dict(zip("abcdef", value[lower][:, None], strict=True)))
    assert np.log(np.asarray(fit.density(value[lower]))[0, 0]) == pytest.approx(law(7.5, SCALE).logpdf(value))
    assert_mean(np.asarray(fit.predict(1))[:, :, 0], law(7.5, SCALE).mean()[lower])


@pytest.mark.slow
def test_each_lkj_correlation_is_beta():
    source = "data v[]: real; R ~ LKJ(size(v), 1.5); kernel v ~ MvNormal(0, R)"
    draws = np.asarray(prior(source, table(correlated(5, 4)))["R"])[0]
    for i, j in zip(*np.tril_indices(4, -1), strict=True):
        assert stats.kstest((draws[:, i, j] + 1) / 2, stats.beta(2.5, 2.5).cdf).pvalue > 1e-5


def mixture(locations):
    return f"mixture G {{ locations {{ {locations} }}; masses dirichlet(1) }}"


NINE = ", ".join(f"y{k}" for k in range(9))
IDENTITY = f"diag({[1] * 9})"
PROGRAMS = {
    "long normal": f"""data {NINE}: real
        {mixture(f"S ~ InvWishart(25, 15 * {IDENTITY}); mu ~ MvNormal({list(range(9))}, S / 4)")}
        kernel ({NINE}) ~ MvNormal(mu, S)""",
    "five student": f"""data y1, y2, y3, y4, y5: real; k ~ Gamma(4, 4)
        {mixture(f"S ~ InvWishart(12, diag({[4] * 5})); mu ~ MvNormal(1, S / k)")}
        kernel (y1, y2, y3, y4, y5) ~ MvStudentT(4, mu * (1 + x) + t, S * exp(t))""",
    "slopes on a set": """data y: real; data s[]: real from "x", "t"; S ~ InvWishart(8, 4 * diag(size(s)))
        b[s] ~ MvNormal(1, cov(s)); f(g) ~ MvNormal(0, S)
        kernel y ~ Normal(dot(b + f, s) + f[2] * x, 1)""",
    "long student by level": f"""data {NINE}: real; nu ~ Gamma(12, 2)
        P ~ Wishart(14, {IDENTITY} / 10); m(g) ~ MvNormal(0, precision = 2 * P); b ~ MvStudentT(5, 0, {IDENTITY} / 5)
        S(w) ~ InvWishart(16, 6 * {IDENTITY})
        kernel ({NINE}) ~ MvStudentT(nu, m + b * x, S * exp(t))""",
    "short student": f"""data y1, y2, y3: real; Psi ~ Wishart(8, {SCALE.tolist()})
        {mixture("S ~ InvWishart(8, Psi / 2); mu ~ MvStudentT(6, [0, 1, 0], S)")}
        kernel (y1, y2, y3) ~ MvStudentT(3, mu, S)""",
    "correlations": f"""data y1, y2, y3: real
        {mixture("R ~ LKJ(3, 2.5); s ~ Gamma(9, 9); P ~ Wishart(6, diag([1, 1, 2])); mu ~ MvNormal(0, precision = P)")}
        kernel (y1, y2, y3) ~ MvNormal(mu, covariance([s, 1, 2 * s], R))""",
    "random slopes": f"""data y1: real; data y2: flag; S ~ InvWishart(6, diag([3, 3])); R(w) ~ LKJ(2, 2)
        e(g, w) ~ MvStudentT(5, 0, R); {mixture("f(g) ~ MvNormal([0, 1], S)")}
        kernel y1 ~ Normal(f[1] + f[2] * x, 1); kernel y2 ~ Bernoulli(logistic(dot(e, [1, 2 * x])))""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "forced"), [*((name, ()) for name in PROGRAMS), ("random slopes", ("large blocks",))], ids=str
)
def test_the_updates_keep_the_joint_distribution(name, forced):
    model = compiled("data x, t: real; data g, w: group\n" + PROGRAMS[name])
    scores, _ = joint_test(model, {column: TABLE[column] for column in "xtgw"}, 1000, 4, forced=forced)
    assert not failures(scores)


def log_marginal_likelihood(y, k=0.5, df=9):
    """Of the rows of one cluster, under the prior below."""
    rows, size = y.shape
    scale = np.eye(size) + y.T @ y - np.outer(y.sum(axis=0), y.sum(axis=0)) / (k + rows)
    gammas = special.multigammaln((df + rows) / 2, size) - special.multigammaln(df / 2, size)
    return gammas - (df + rows) / 2 * np.linalg.slogdet(scale)[1] + size / 2 * np.log(k / (k + rows))


def partitions(units):
    if not units:
        yield []
        return
    for rest in partitions(units[1:]):
        for k in range(len(rest) + 1):
            yield [*rest[:k], [units[0], *(rest[k] if k < len(rest) else [])], *rest[k + 1 :]]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [CollapsedAllocation, SequentialSplit])
def test_a_collapsed_move_alone_finds_the_exact_number_of_clusters(kind):
    y, ids = 0.35 * np.random.default_rng(1).normal(size=(8, 5)), np.array([0, 1, 2, 3, 4, 4, 5, 5])
    source = """data v[]: real; data id: group
        mixture G per id { locations normal_inverse_wishart(0, 0.5, 9, diag(size(v))); masses dirichlet(1) }
        kernel v ~ MvNormal(mu, Sigma)"""
    chances = np.zeros(7)
    for clusters in partitions(list(range(6))):
        logs = (special.gammaln(len(each)) + log_marginal_likelihood(y[np.isin(ids, each)]) for each in clusters)
        chances[len(clusters)] += np.exp(sum(logs))
    fit = sample(source, table(y) | {"id": ids}, chains=1, draws=4, warmup=20)
    [sampler] = fit.record.run.samplers
    for (other, _), move in zip(sampler.turns, sampler.sweep.moves, strict=True):
        move.rate = float(other in (kind, RedrawMasses))
    found = replace(fit.record.fitted, samples=sampler.draw(20_000, 2)).scalars()["G.clusters"]
    assert sampler.part(kind, 0).share > 0.02  # small clusters count as only part of a success
    assert_mean(np.asarray(found)[..., None] == np.arange(1, 7), chances[1:] / chances.sum(), slack=0.002)


@pytest.mark.slow
def test_common_effects_are_drawn_exactly_with_the_vectors_of_many_levels():
    rng, ids = np.random.default_rng(0), np.repeat(np.arange(80), 4)
    t, y = rng.normal(1, 1, 320), rng.normal(size=320)
    source = f"""data y, t: real; data id: group; a ~ Normal(0, 3); b ~ Normal(0, 3)
        u(id) ~ MvNormal([0, b, 0], {SCALE.tolist()}); kernel y ~ Normal(a + dot(u(id), [1, t, t^2]), 0.5)"""
    fit = sample(source, {"y": y, "t": t, "id": ids}, chains=1, draws=3000, thin=1)
    own = np.vander(t, 3, increasing=True)
    cov = (ids[:, None] == ids) * (own @ SCALE @ own.T) + 0.25 * np.eye(320)
    weights = np.linalg.solve(cov, own[:, :2])
    spread = np.linalg.inv(own[:, :2].T @ weights + np.eye(2) / 9)
    draws = np.stack([fit["a"], fit["b"]], axis=-1) - spread @ weights.T @ y
    assert_mean(draws, 0)
    assert_mean(draws[..., None] * draws[..., None, :], spread)
    assert abs(np.corrcoef(draws[0, 1:, 0], draws[0, :-1, 0])[0, 1]) < 0.1
