"""Functions of the posterior against the same worked out from the parameters, and against each other."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from fitting import NORMALS, assert_mean, compiled, prior, sample
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.moment_orders import moment_order
from ddplang.api.fit import Fit
from ddplang.diagnostics import DataError, DdpWarning, UsageError
from ddplang.families.bounded import Beta
from ddplang.families.discrete import Binomial, Poisson
from ddplang.families.modifiers import Spike
from ddplang.families.positive import Gamma, LogNormal, Weibull
from ddplang.families.symmetric import StudentT
from ddplang.posterior import averages
from ddplang.posterior.functionals import Response
from ddplang.sampler import limits
from ddplang.symbolic.expr import number

TWO_CLASSES = """
data y, x: real; data known: group
s ~ Gamma(4, 4); b ~ Normal(0, 1)
mixture G {
  head labelled by known {
    Low { mu ~ Normal(-2, 1); V ~ Beta(2, 2) }
    High { mu ~ Normal(2, 1); V = 1 }
  }
}
kernel y ~ Normal(mu + b * x, s)
"""
BY_UNIT = """
data y: real; data site, kind: group
mixture G per site {
  locations { mu ~ Normal(0, 10); e(kind) ~ Normal(0, 2) }
  masses dirichlet(2)
}
kernel y ~ Normal(mu + e(kind), 0.3)
"""
X = np.linspace(-1, 1, 30)
Y = np.where(np.arange(30) % 3, 2.0, -2.0) + X + np.random.default_rng(0).normal(size=30)
Y[4] = np.nan
GRID, AT = np.array([-30, -2.0, 0.3, 4, 30]), np.array([-0.5, 0.0, 2.0])


@pytest.fixture(scope="module")
def fit():
    return sample(TWO_CLASSES, {"y": Y, "x": X, "known": ["High", *[None] * 29]}, draws=1000)


def classes_of(fit, x):
    """Masses and laws with shape (class, chain, draw, x, 1)."""
    low, high, b, s, v = (np.asarray(fit[name])[..., None, None] for name in ("Low.mu", "High.mu", "b", "s", "Low.V"))
    return np.array([v, 1 - v]), stats.norm(np.array([low, high]) + b * x[:, None], s)


def mixed(fit, method, y, x=AT):
    masses, laws = classes_of(fit, x)
    return (masses * getattr(laws, method)(y)).sum(axis=0)


@pytest.mark.parametrize(("name", "method"), [("density", "pdf"), ("cdf", "cdf"), ("survival", "sf")])
def test_curves(fit, name, method):
    assert_allclose(getattr(fit, name)(GRID, at={"x": AT}), mixed(fit, method, GRID), rtol=1e-8, atol=1e-300)
    averaged = mixed(fit, method, GRID, X).mean(axis=2)
    assert_allclose(getattr(fit, name)(GRID, average=True), averaged, rtol=1e-8, atol=1e-300)


def with_rows(fit, x):
    """Two points, of which the second has x doubled, each averaged unevenly."""
    response, weights = Response.of(fit.fitted.thinned(20), None, {"x": [*x, *2 * x]}, False), np.arange(len(x)) % 7
    points = replace(response.points, count=2, weights=weights / weights.sum(), axis={"point": [0, 1]})
    return replace(response, points=points)


@pytest.mark.parametrize("reach", [0, 1e-9, 1, 30, 1e4])
@pytest.mark.parametrize(("name", "method"), [("density", "pdf"), ("cdf", "cdf"), ("survival", "sf")])
def test_an_average_over_many_rows_keeps_six_digits(fit, name, method, reach):
    """At the longest reach, a kernel is far narrower than the gaps between the points that interpolate it."""
    x, y = reach * np.random.default_rng(0).standard_t(5, 600), np.append(np.linspace(-6, 6, 9), [-25, 40])
    response = with_rows(fit, x)
    masses, laws = classes_of(Fit(fit.model, replace(fit.record, fitted=response.fitted)), np.append(x, 2 * x))
    by_row = (masses * getattr(laws, method)(y)).sum(axis=0).reshape(1, 20, 2, 600, -1)
    assert_allclose(getattr(response, name)(y), response.points.weights @ by_row, rtol=1e-6, atol=1e-300)


@pytest.mark.parametrize(("reach", "reach_sds"), [(1, 4.5), (1, 1.6), (0, 4.5), (1e4, 4.5)])
def test_quantiles_of_an_average_over_many_rows_have_their_levels(fit, reach, reach_sds, monkeypatch):
    """Draws that lie beyond a short grid, or whose cdf is too uneven along it, are searched."""
    x, levels = reach * np.random.default_rng(0).standard_t(5, 1000), np.array([0.01, 0.5, 0.9])
    monkeypatch.setattr(averages, "_REACH_SDS", reach_sds)
    monkeypatch.setattr(averages, "_MOST_FAILURES", 1)
    response = replace(with_rows(fit, x), fitted=fit.fitted.thinned(100))
    found = response.quantile(levels)
    assert_allclose(response.cdf(found), np.broadcast_to(levels, found.shape), rtol=2e-6)


def test_a_cdf_on_a_grid_is_inverted_only_where_it_is_smooth_and_reaches_the_level():
    nodes = averages._NODES
    smooth, stepped = stats.norm.cdf(0.3 * (nodes - 0.4)), stats.norm.cdf(0.3 * nodes) + 1e-4 * (nodes > 0.9)
    found = averages._inverse(np.array([smooth, stepped, smooth + 0.2, 0.5 + 0 * nodes]), np.array([0.5]))
    assert_allclose(found, [0.4, np.nan, np.nan, np.nan], atol=1e-8)


def test_hazard_holds_where_survival_underflows(fit):
    hazard = np.asarray(fit.hazard([0.3, 200], at={"x": AT}))
    assert_allclose(hazard[..., :1], mixed(fit, "pdf", 0.3) / mixed(fit, "sf", 0.3), rtol=1e-8)
    _, laws = classes_of(fit, AT)
    assert_allclose(hazard[..., 1:], (200 - laws.mean().max(axis=0)) / laws.var()[0], rtol=1e-3)


def test_quantiles(fit):
    levels = np.array([1e-9, 0.3, 0.5, 0.999])
    found = np.asarray(fit.quantile(levels, at={"x": AT}))
    assert_allclose(mixed(fit, "cdf", found), np.broadcast_to(levels, found.shape), rtol=1e-6)
    assert_allclose(fit.cdf(fit.quantile(0.3, average=True), average=True), 0.3, rtol=1e-6)


def test_many_quantiles_in_any_order(fit):
    levels = np.random.default_rng(0).permutation([1e-9, 0.5, 0.5, *np.linspace(0.001, 0.999, 150)])
    found = np.asarray(fit.quantile(levels, at={"x": AT[:2]}))
    assert_allclose(mixed(fit, "cdf", found, AT[:2]), np.broadcast_to(levels, found.shape), rtol=1e-7)


@pytest.mark.parametrize("spread", [1e-7, 1e-3, 0.05])
def test_quantiles_miss_no_light_and_narrow_component(spread):
    source = """
    data y: real; const spread = 1
    m ~ Normal(0, 1); t ~ Uniform(-16, -5)
    mixture G { head { Narrow { mu = m; s = spread; V = exp(t) }; Wide { mu = 0; s = 1; V = 1 } } }
    kernel y ~ Normal(mu, s)
    """
    fit, levels = sample(source, {"y": [0.3]}, constants={"spread": spread}), np.linspace(0.001, 0.999, 400)
    y, m, mass = np.asarray(fit.quantile(levels)), np.asarray(fit["m"])[..., None], np.exp(fit["t"][..., None])
    reached = mass * stats.norm.cdf(y, m, spread) + (1 - mass) * stats.norm.cdf(y)
    assert_allclose(reached, np.broadcast_to(levels, y.shape), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("law", "reference"),
    [
        (Gamma(number(2.5), number(3)), stats.gamma(2.5, scale=1 / 3)),
        (Weibull(number(3), number(2)), stats.weibull_min(3, scale=2)),
        (Beta(number(0.7), number(30)), stats.beta(0.7, 30)),
        (StudentT(number(4), number(1), number(2)), stats.t(4, 1, 2)),
        (Poisson(number(7)), stats.poisson(7)),
        (Binomial(number(40), number(0.2)), stats.binom(40, 0.2)),
    ],
)
def test_tails_without_logs_keep_their_digits(fit, law, reference):
    y = np.concatenate([[-1, 0, 1e60], reference.ppf([1e-40, 1e-9, 9e-4, 0.2, 0.6]), reference.isf([0.01, 1e-14])])
    response = replace(Response.of(fit.fitted, None, {"x": 0}, False), law=law)
    assert_allclose(response.cdf(y)[0, 0], reference.cdf(y), rtol=1e-9, atol=1e-300)
    assert_allclose(response.survival(y)[0, 0], reference.sf(y), rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize(("centre", "sd"), [(0, 0.8), (8, 0.1)])
def test_a_quantile_just_above_a_jump(fit, centre, sd):
    """There a lognormal slab is almost flat, and then rises quickly."""
    law, gaps = Spike(number(0), number(0.4), LogNormal(number(centre), number(sd))), np.geomspace(1e-12, 1e-3, 60)
    response = replace(Response.of(fit.fitted.thinned(4), None, {"x": 0}, False), law=law)
    for some in (gaps, *gaps.reshape(6, 10)):
        found = np.asarray(response.quantile(0.4 + some))
        reached = 0.6 * stats.lognorm(sd, scale=np.exp(centre)).cdf(found)
        assert_allclose(reached, np.broadcast_to(some, found.shape), rtol=0, atol=1e-6)


def test_means(fit):
    masses, laws = classes_of(fit, AT)
    assert_allclose(fit.mean(at={"x": AT}), (masses * laws.mean()).sum(axis=0)[..., 0], atol=1e-10)
    capped = 1 + (laws.mean() - 1) * laws.cdf(1) - laws.var() * laws.pdf(1)
    assert_allclose(fit.mean(at={"x": AT}, upper=1), (masses * capped).sum(axis=0)[..., 0], atol=1e-8)


def test_a_scalar_adds_no_axis(fit):
    assert fit.cdf(0, at={"x": 0}).shape == (2, 1000)
    assert fit.cdf([0], at={"x": 0}).shape == fit.cdf(0, at={"x": [0]}).shape == (2, 1000, 1)
    assert fit.cdf(GRID, at={"x": AT}).shape == (2, 1000, 3, 5)


def test_draws_serve_as_y(fit):
    assert_allclose(fit.cdf(fit.quantile(0.2, at={"x": AT}), at={"x": AT}), 0.2, rtol=1e-6)
    median = fit.quantile(0.5, at={"x": 0})
    assert_allclose(fit.cdf(median, at={"x": AT}), mixed(fit, "cdf", np.asarray(median)[..., None, None])[..., 0])


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.cdf(0),
        lambda fit: fit.cdf(np.nan, at={"x": 0}),
        lambda fit: fit.quantile(1, at={"x": 0}),
        lambda fit: fit.mean(at={"z": 0}),
    ],
)
def test_impossible_requests_are_refused(fit, call):
    with pytest.raises(UsageError):
        call(fit)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit.density(np.zeros(10**6), at={"x": np.zeros(10**4)}),
        lambda fit: fit.quantile(np.full(10**4, 0.5), at={"x": AT}),
        lambda fit: fit.predict({"x": np.zeros(10**5)}),
        lambda fit: compiled(NORMALS).simulate(10**12),
        lambda fit: fit.extend(10**10),
    ],
)
def test_what_cannot_fit_in_memory_is_refused_with_its_size_and_the_way_out(fit, call, monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda: 2**29)
    with pytest.raises(UsageError, match=r"would need [\d,.]+ GiB, and 0.5 GiB is free; .*fewer"):
        call(fit)


def test_predictions_follow_each_draws_cdf(fit):
    levels = mixed(fit, "cdf", np.asarray(fit.predict({"x": AT}))[..., None])
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 1e-6
    means = np.asarray(fit.predict({"x": AT}, noise=False))
    assert np.isclose(classes_of(fit, AT)[1].mean()[..., 0], means).any(axis=0).all()


def test_a_missing_response_is_imputed(fit):
    imputed = fit.imputed()
    assert imputed.labels == [(5, "y")]
    assert stats.kstest(mixed(fit, "cdf", np.asarray(imputed)[..., None], X[4:5]).ravel(), "uniform").pvalue > 1e-6


def test_classes(fit):
    masses, laws = classes_of(fit, X)
    joint = masses * np.nan_to_num(laws.pdf(Y[:, None]), nan=1.0)
    expected = (joint[0] / joint.sum(axis=0)).mean(axis=(0, 1, 3))
    assert_allclose(fit.classes()["Low"], [0, *expected[1:]], atol=1e-9)


@pytest.mark.parametrize("constants", [{}, {"M": 50}, {"d": 0.75}])
def test_an_endless_mixture_is_one_distribution_in_every_call(constants):
    fit = sample(NORMALS, {"y": Y}, draws=20, constants=constants)
    grid = np.sinh(np.linspace(-6, 6, 6001))
    density, cdf = np.asarray(fit.density(grid)), np.asarray(fit.cdf(grid))
    assert_allclose(np.trapezoid(density, grid), 1, atol=1e-4)
    assert_allclose(np.trapezoid(density[..., :3001], grid[:3001]), cdf[..., 3000], atol=1e-4)
    assert_allclose(np.trapezoid(density * grid, grid), fit.mean(), atol=1e-3)
    assert_allclose(fit.survival(grid[::600]), 1 - cdf[..., ::600], atol=1e-10)
    assert_allclose(fit.density(grid[2500]), density[..., 2500], rtol=1e-12)


@pytest.fixture(scope="module")
def sticks():
    source = """
    data y, x: real
    mixture G { locations { mu ~ Normal(0, 3) }; masses logit_sticks(x, 1) }
    kernel y ~ Normal(mu, 1)
    """
    return sample(source, {"y": Y, "x": X})


def test_masses_that_change_with_a_covariate_sum_to_one_anywhere(sticks):
    fit = sticks
    together = np.asarray(fit.cdf([0, np.inf], at={"x": [-6, 0, 9]}))
    assert_allclose(together[..., 1], 1, atol=1e-9)
    assert_allclose(fit.cdf(0, at={"x": 0}), together[:, :, 1, 0], rtol=1e-12)
    # Searches end at different steps and fill several tiles, and each must keep its own row's masses.
    for at, average in (({"x": np.linspace(-3, 3, 99)}, False), (None, True)):
        levels = np.linspace(0.01, 0.99, 3 if at else 20)
        reached = fit.cdf(fit.quantile(levels, at, average), at, average)
        assert_allclose(reached, np.broadcast_to(levels, reached.shape), rtol=1e-6)


@pytest.mark.parametrize(("room", "rows"), [(1 << 20, 300), (3000, 300), (1 << 20, 130)])
def test_masses_are_averaged_over_many_rows(sticks, room, rows, monkeypatch):
    """Later rows need sticks that earlier ones did not, and with little room for those the rows are used instead."""
    monkeypatch.setattr(averages, "_MOST_MASSES", room)
    x, y = np.linspace(0, 3, rows), np.linspace(-5, 5, 260)
    response = with_rows(sticks, x)
    by_row = Response.of(response.fitted, None, {"x": [*x, *2 * x]}, False).cdf(y[::37])
    expected = response.points.weights @ np.asarray(by_row).reshape(1, 20, 2, rows, -1)
    assert_allclose(response.cdf(y)[..., ::37], expected, rtol=1e-10)


def test_empty_components_that_overflow_lose_no_mass():
    """Half of the draws of InvGamma(0.001, 0.001) are beyond the largest float."""
    with warnings.catch_warnings(action="ignore", category=DdpWarning):
        fit = sample(NORMALS, {"y": Y}, constants={"a": 0.001, "b": 0.001})
    with warnings.catch_warnings(action="error", category=DdpWarning):
        assert_allclose(fit.cdf(GRID) + fit.survival(GRID), 1)
        assert_allclose(fit.cdf(fit.quantile(0.5)), 0.5, rtol=1e-6)
    assert np.isfinite(fit.density(GRID)).all() and np.isfinite(fit.predict(50)).all()


def test_quantiles_of_counts_are_the_least_that_reach_the_level():
    source = "data y: count; mixture G { locations { r ~ Gamma(1, 0.1) }; masses dirichlet(1) }; kernel y ~ Poisson(r)"
    fit, levels = sample(source, {"y": [0, 0, 1, 2, 30, 34, 41]}), np.linspace(0.01, 0.9999, 40)
    cdf, chances = np.asarray(fit.cdf(np.arange(300))), np.asarray(fit.density(np.arange(300)))
    for some in (levels, levels[::13]):
        assert_array_equal(fit.quantile(some), (cdf[..., None] < some).sum(axis=2))
    assert_allclose(chances.cumsum(axis=2), cdf, atol=1e-9)
    assert_allclose(fit.hazard(2), chances[..., 2] / (1 - cdf[..., 1]), rtol=1e-7)
    assert_allclose(fit.mean(upper=5), chances @ np.minimum(np.arange(300), 5), atol=1e-6)
    assert not np.asarray(fit.density([-1, 0.5])).any()


@pytest.mark.parametrize("count", [3, 200])
def test_a_spike_is_a_jump_in_the_cdf(count):
    source = "data y: real; p ~ Beta(2, 2); m ~ Normal(0, 1); kernel y ~ Spike(1, p, Normal(m, 1))"
    fit, levels = sample(source, {"y": [1] * 12 + [0.2, -1, 2.5, 1.4, 0.6]}), np.linspace(0.02, 0.97, count)
    p, m = (np.asarray(fit[name])[..., None] for name in "pm")
    below, above = (stats.norm.ppf(np.clip(each / (1 - p), 0, 1), m) for each in (levels, levels - p))
    expected = np.where(below < 1, below, np.maximum(above, 1))
    found = np.asarray(fit.quantile(levels))
    assert_allclose(found, expected, atol=1e-6)
    assert (found[expected == 1] == 1).all() and (expected == 1).any()
    assert_allclose(fit.mean(), (p + (1 - p) * m)[..., 0])
    assert_allclose(fit.hazard([1]), p / (p + (1 - p) * stats.norm.sf(1, m)))


def test_a_moment_is_refused_only_where_it_is_infinite():
    source = """
    data y: positive
    mixture G { locations normal_inverse_gamma(0, 0.5, 2, 1); masses dirichlet(1) }
    kernel y ~ LogNormal(mu, var = s2)
    """
    fit = sample(source, {"y": np.exp(Y / 3)})
    for moment in (fit.mean, fit.variance):
        with pytest.raises(UsageError, match="infinite"):
            moment()
    heavy = sample(NORMALS, {"y": Y}, constants={"a": 0.9})
    assert np.isfinite(heavy.mean()).all()
    with pytest.raises(UsageError, match="variance of `y` is infinite"):
        heavy.variance()
    with warnings.catch_warnings():
        warnings.simplefilter("error", DdpWarning)
        grid = np.linspace(0, 3, 601)
        assert_allclose(fit.mean(upper=3), np.trapezoid(fit.survival(grid), grid), atol=1e-3)
        assert np.isfinite(sample(NORMALS, {"y": Y}).variance()).all()


@pytest.mark.parametrize(
    ("rate", "order"),
    [
        ("exp(a + b * x + f(x))", np.inf),
        ("g * g * exp(shared * a) + logistic(wild)", np.inf),
        ("if wild > 0 then sqrt(s2) else abs(a)", 4),
        ("inner ^ 2 + s2", 2),
        ("s2 * s2", 1),
        ("1 / (g * exp(a))", 3),
        ("1 / s2 + abs(t)", 5),
        *((each, 0) for each in ("exp(a * b)", "exp(a ^ 2)", "exp(g)", "exp(inner)", "abs(wild)", "1 / abs(a)")),
    ],
)
def test_only_moments_that_exist_are_proved(rate, order):
    program = compiled(f"""
    data y: count; data x: real; shared ~ Cauchy(0, 1)
    mixture G {{
      locations {{
        a ~ Normal(shared, 3); b ~ Normal(a, 1); g ~ Gamma(3, 1); s2 ~ InvGamma(2, 1); wild ~ Cauchy(0, 1)
        inner ~ Normal(a, var = s2); t ~ StudentT(5, 0, 1); f(x) ~ GP(Matern12(1, 1))
      }}
      masses dirichlet(1)
    }}
    kernel y ~ Poisson({rate})""").program
    assert moment_order(program.kernels[0].law.mean(), Evaluator()) == order


@pytest.mark.slow
def test_components_without_a_variance_are_found_however_rare():
    source = """
    data y: real; const least = 0
    mixture G { locations { mu ~ Normal(0, 3); extra ~ Gamma(12, 1) }; masses dirichlet(1) }
    kernel y ~ StudentT(least + extra, mu, 1)
    """
    assert np.isfinite(sample(source, {"y": Y}, constants={"least": 2}).variance()).all()
    with pytest.raises(UsageError, match="variance of `y` is infinite"):
        sample(source, {"y": Y}, constants={"least": 1}).variance()


def test_a_vector_response():
    source = """
    data u, v: real
    S ~ InvWishart(5, [[2, 1], [1, 2]]); m ~ MvNormal([0, 0], [[4, 1], [1, 4]])
    kernel (u, v) ~ MvNormal(m, S)
    """
    fit = sample(source, {"u": Y, "v": np.nan_to_num(Y) + np.cos(9 * X)}, draws=1000)
    m, cov, v = np.asarray(fit["m"]), np.asarray(fit["S"]), np.cos(9 * X[4])
    assert fit.density([1, 2])[0, 0] == pytest.approx(stats.multivariate_normal(m[0, 0], cov[0, 0]).pdf([1, 2]))
    assert_allclose(fit.cdf(1, response="v"), stats.norm.cdf(1, m[..., 1], cov[..., 1, 1] ** 0.5))
    slope = cov[..., 0, 1] / cov[..., 1, 1]
    errors = fit.imputed()[..., 0] - m[..., 0] - slope * (v - m[..., 1])
    assert stats.kstest((errors / np.sqrt(cov[..., 0, 0] - slope * cov[..., 0, 1])).ravel(), "norm").pvalue > 1e-6


@pytest.fixture(scope="module")
def sites():
    data = {"y": [-8.1, -7.9, -8, 6, 6.2, 5.9], "site": list("aaabbb"), "kind": ["old"] * 6}
    return sample(BY_UNIT, data, draws=1000)


def test_a_fitted_unit_keeps_its_component_and_a_new_one_shares_its_own(sites):
    drawn = np.asarray(sites.predict({"site": list("abccd"), "kind": ["old"] * 5}, noise=False))
    assert_mean(drawn[..., :2], [-8, 6.03], slack=0.02)
    assert_allclose(sites.mean(at={"site": "a", "kind": "old"}), drawn[..., 0])
    assert_array_equal(drawn[..., 2], drawn[..., 3])
    assert_mean(drawn[..., 2] == drawn[..., 0], 1 / 4)
    assert_mean(drawn[..., 2] == drawn[..., 4], 2 / 4 * 2 / 5 + 2 / 4 * 1 / 5)


@pytest.mark.filterwarnings("ignore::ddplang.diagnostics.DdpWarning")
def test_an_unseen_level_is_a_prior_draw_that_every_call_repeats(sites):
    with pytest.warns(DdpWarning, match="never `new`"):
        means = np.asarray(sites.mean(at={"site": "a", "kind": ["new", "old", "other"]}))
    assert_mean((means[..., 0] - means[..., 2]) ** 2, 8)
    assert_allclose(sites.mean(at={"site": "a", "kind": "other"}), means[..., 2])


def test_a_gaussian_process_is_kriged_at_new_points():
    source = "data y, x: real; f(x) ~ GP(Matern32(1.5, 0.7)); kernel y ~ Normal(f(x), 0.3)"
    x, y, new = np.array([-1, 0, 0.4]), np.array([1, -0.5, 0.2]), np.array([-0.6, 0, 0.41, 1.0, 1.3])
    gaps = abs(np.subtract.outer(*[np.append(x, new)] * 2)) * np.sqrt(3) / 0.7
    cov = 1.5**2 * (1 + gaps) * np.exp(-gaps)
    weights = np.linalg.solve(cov[:3, :3] + 0.3**2 * np.eye(3), cov[:3, 3:])
    fit = sample(source, {"x": x, "y": y}, draws=4000)
    errors = np.asarray(fit.evaluate("f", at={"x": new})) - y @ weights
    assert_mean(errors, 0)
    assert_mean(errors[..., None] * errors[..., None, :], cov[3:, 3:] - cov[3:, :3] @ weights)
    assert_allclose(fit.evaluate("f", at={"x": 1.0}) - y @ weights[:, 3], errors[..., 3], atol=1e-8)


def test_prior_only_ignores_the_responses():
    fit = prior(TWO_CLASSES, {"x": X, "y": Y})
    assert stats.kstest(fit["s"][0], stats.gamma(4, scale=1 / 4).cdf).pvalue > 1e-6
    assert_mean(fit.mean(at={"x": 1}), 0)


def test_simulate_takes_fixed_values():
    fix = {"s": 0.5, "b": 3, "Low.mu": -4, "Low.V": 0.2}
    x = np.linspace(-1, 1, 4000)
    data, parameters = compiled(TWO_CLASSES).simulate({"x": x}, seed=1, fix=fix)
    assert {name: parameters[name] for name in fix} == pytest.approx(fix)
    assert stats.kstest((data["y"] - parameters["mu"] - 3 * x) / 0.5, "norm").pvalue > 1e-6
    assert_mean([parameters["mu"] == -4], 0.2)
    assert_array_equal(compiled(TWO_CLASSES).simulate({"x": x}, seed=1, fix=fix).data["y"], data["y"])
    for wrong in ({"s": -1}, {"mu": 0}, {"b": [1, 2]}):
        with pytest.raises(UsageError):
            compiled(TWO_CLASSES).simulate({"x": x}, fix=wrong)


def test_simulate_takes_summaries_from_the_reference():
    model = compiled("data y: real; m ~ Normal(mean(y), sd(y) / 1000); kernel y ~ Normal(m, sd(y))")
    y = model.simulate(4000, seed=1, reference={"y": [90, 100, 110]}).data["y"]
    assert stats.kstest((y - 100) / 10, "norm").pvalue > 1e-6
    with pytest.raises(DataError, match="reference"):
        model.simulate(10)
