"""The runtime's special functions, draws and matrices against SciPy, as compiled."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from ddplang.native import covariances, random, tails
from ddplang.native import special as own
from ddplang.native.jit import FAST, stack
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.allocation import successes

SIZES = np.concatenate([10.0 ** np.linspace(-300, 300, 121), np.linspace(0.01, 40, 400), [700.0]])
REALS = np.concatenate([-SIZES, [0.0], SIZES])


def apply(function, *columns):
    """With the flags of generated code."""
    call = numba.njit(**FAST)(lambda arguments: function(*arguments))
    return np.array([call(row) for row in zip(*np.broadcast_arrays(*columns), strict=True)])


def log1mexp(x):
    return np.where(x > -1, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (own.exp, np.exp, [*REALS, -np.inf, np.inf, np.nan]),
        (own.log, np.log, [*REALS, 5e-324, 1.0, np.inf, np.nan]),
        (own.log1p, np.log1p, [*REALS, -1.0, np.inf]),
        (own.log1mexp, log1mexp, [*-SIZES, 0.0, -np.inf]),
        (own.softplus, lambda x: np.logaddexp(0, x), [*REALS, -np.inf, np.inf]),
        (own.logistic, special.expit, [*REALS, -np.inf, np.inf]),
        (own.Phi, special.ndtr, [*REALS, -np.inf, np.inf]),
        (own.log_Phi, special.log_ndtr, [*REALS, -np.inf, np.inf]),
    ],
)
def test_functions_keep_their_relative_precision(function, reference, x):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(apply(function, x), reference(np.array(x)), rtol=1e-9, atol=1e-300)


def test_lgamma():
    np.testing.assert_allclose(apply(own.lgamma, SIZES), special.gammaln(SIZES), rtol=1e-12, atol=1e-13)


def test_functions_of_two_numbers():
    a, b = (each.ravel() for each in np.meshgrid([-np.inf, -800, -2, -0.5, 0, 0.3, 3.0], [-np.inf, -3, 0, 0.5, 2.0]))
    np.testing.assert_allclose(apply(own.logaddexp, a, b), np.logaddexp(a, b), rtol=1e-12)
    finite = np.isfinite(a + b)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(apply(own.power, a[finite], b[finite]), a[finite] ** b[finite], rtol=1e-12)


def test_tails_stay_finite_beyond_underflow():
    """With whole shapes they are sums of Poisson or binomial terms."""
    k, x = np.arange(5000), np.array([0.5, 30, 900, 3000.0])[:, None]
    terms = stats.poisson.logpmf(k, x)
    np.testing.assert_allclose(apply(own.log_gamma_upper, 7.0, x[1:, 0]), special.logsumexp(terms[1:, :7], 1), 1e-6)
    np.testing.assert_allclose(apply(own.log_gamma_lower, 600.0, x[:2, 0]), special.logsumexp(terms[:2, 600:], 1), 1e-6)
    p = np.array([1e-3, 0.1, 0.6])
    expected = special.logsumexp(stats.binom.logpmf(k[500:540], 539, p[:, None]), 1)
    np.testing.assert_allclose(apply(own.log_beta_lower, 500.0, 40.0, p, 1 - p), expected, 1e-6)
    t = np.array([-1e150, -40, -1, 2.0])
    expected = np.where(t < -1e9, np.log(2 * np.sqrt(3) / np.pi) - 3 * np.log(abs(t)), stats.t.logcdf(t, 3))
    np.testing.assert_allclose(apply(own.log_t_lower, 3.0, t), expected, 1e-6)
    last = np.array([3.0, 10, 900])
    expected = [special.logsumexp(stats.betabinom.logpmf(k[3 : int(each) + 1], 1000, 400, 2)) for each in last]
    np.testing.assert_allclose(apply(own.log_beta_binomial_sum, 3.0, last, 1000.0, 400.0, 2.0), expected, 1e-9)


def test_angles_and_single_precision_logs():
    x = np.array([*REALS, -np.inf, np.inf])
    np.testing.assert_allclose(apply(own.atan2, 1.0, x), np.arctan2(1, x), rtol=1e-13)
    x = np.geomspace(1e-36, 1e36, 2000).astype(np.float32)
    np.testing.assert_allclose(apply(own.log_single, x), np.log(x.astype(float)), rtol=2e-7, atol=1e-7)
    assert (apply(own.log_single, np.array([0, np.nan], np.float32)) == -np.inf).all()


def test_single_precision_exponentials():
    x = np.linspace(-69.9, 80, 3000, dtype=np.float32)
    errors = apply(own.exp_single, x) / np.exp(x.astype(float)) - 1
    assert (abs(errors) < 3e-7 + 8e-8 * abs(x)).all()  # rounding x alone costs 6e-8 of it
    assert not apply(own.exp_single, np.array([-71, -1e30, -np.inf, np.nan], np.float32)).any()


def on_tiles(entry, *columns):
    """Every row is there twice, and is wanted the second time."""
    table, found = np.repeat(np.broadcast_arrays(1.0, *columns), 2, axis=1), []
    table[0, ::2] = 0
    for part in np.array_split(table, table.shape[1] // TILE + 1, axis=1):
        arguments, out = np.zeros((len(table), TILE)), np.zeros(TILE)
        arguments[:, : part.shape[1]] = part
        entry(arguments.ravel(), part.shape[1], out)
        found += list(out[: part.shape[1]])
    return np.array(found[1::2])


@pytest.mark.parametrize(("entry", "to_log"), [(tails.tail_log_odds, np.asarray), (tails.tail_odds, np.log)])
def test_odds_of_a_whole_tile(entry, to_log):
    shapes, levels = [1e-6, 0.03, 0.5, 1, 2, 7.3, 60, 4000, 3e5], special.expit(np.linspace(-34, 34, 35))
    a, level = (each.ravel() for each in np.meshgrid(shapes, [0, *levels, 1]))
    x = special.gammaincinv(a, level)
    with np.errstate(divide="ignore"):
        expected = np.log(special.gammainc(a, x)) - np.log(special.gammaincc(a, x))
        found = to_log(on_tiles(entry, a, np.inf, x, 1.0, special.gammaln(a)))
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)
        a, b, level = (each.ravel() for each in np.meshgrid(shapes[1:], shapes[1:], [0, *levels[10:25], 1]))
        y = 1 - special.betaincinv(a, b, level)
        expected = np.log(special.betainc(a, b, 1 - y)) - np.log(special.betainc(b, a, y))
        found = to_log(on_tiles(entry, a, b, 1 - y, y, special.betaln(a, b)))
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def test_far_tails_and_sums_of_a_whole_tile():
    far = on_tiles(tails.tail_log_odds, 7.0, np.inf, [3000.0], 1.0, special.gammaln(7))
    assert far == pytest.approx(-special.logsumexp(stats.poisson.logpmf(range(7), 3000)))
    last = np.array([2.0, 3, 10, 900])
    expected = [special.logsumexp(stats.betabinom.logpmf(np.arange(3, each + 1), 1000, 400, 2)) for each in last]
    np.testing.assert_allclose(on_tiles(tails.beta_binomial_sums, 3.0, last, 1000.0, 400.0, 2.0), expected, 1e-9)
    assert on_tiles(tails.beta_binomial_sums, 3.0, [8.0], 8.0, 1.0, 1e-30) == pytest.approx(0, abs=1e-9)


KEYS = random.fold(12345, np.arange(20_000))


@pytest.mark.parametrize(
    ("function", "cases"),
    [
        (random.draw_uniform, {(): stats.uniform}),
        (random.draw_normal, {(): stats.norm}),
        (random.draw_log_gamma, {(a,): stats.loggamma(a) for a in (1e-4, 0.3, 1.0, 7.0, 1e6)}),
        (random.draw_log_odds, {(1.0, 1.0): stats.logistic}),
        (
            random.draw_normal_between,
            {ends: stats.truncnorm(*ends) for ends in [(-1.0, 2.0), (40.0, np.inf), (-301.0, -300.0), (0.0, 1e-6)]},
        ),
        (random.draw_binomial, {(n, p): stats.binom(int(n), p) for n, p in [(5.0, 0.3), (17.0, 0.9), (1e6, 1e-4)]}),
        (successes, {(n, p): stats.binom(int(n), p) for n, p in [(1.0, 0.5), (9.0, 0.8), (40.0, 0.3), (1e6, 0.999)]}),
        (random.draw_poisson, {(rate,): stats.poisson(rate) for rate in (0.2, 15.0, 17.0, 300.0, 1e9)}),
    ],
)
def test_draws_have_their_law(function, cases):
    call = numba.njit(**FAST)(lambda keys, arguments: [function(key, *arguments) for key in keys])
    for arguments, law in cases.items():
        x = np.array(call(KEYS, arguments))
        levels = law.cdf(x) - (law.pmf(x) * np.random.default_rng(0).random(len(x)) if hasattr(law, "pmf") else 0)
        assert stats.kstest(levels, "uniform").pvalue > 1e-6, arguments
        assert abs(np.corrcoef(levels[1:], levels[:-1])[0, 1]) < 5.5 / np.sqrt(len(x))


def test_many_normals_at_once_are_those_drawn_one_by_one():
    drawn = np.empty(len(KEYS))
    numba.njit(**FAST)(lambda out: random.draw_normals(out, len(out), 12345, 2.0))(drawn)
    np.testing.assert_allclose(drawn, 2 * special.ndtri(((KEYS >> 11) + 0.5) * 2.0**-52), rtol=1e-11)


def test_inverse_wishart_draws_and_density():
    scale, lower = np.array([[2, 0.8, -0.3], [0.8, 1, 0.2], [-0.3, 0.2, 3]]), np.tril_indices(3)

    @numba.njit(**FAST)
    def draw(key, given):
        packed, value = stack(6), stack(6)
        for i in range(6):
            packed[i] = value[i] = given[i]
        covariances.draw_inverse_wishart(value, 3, packed, 5.5, key)
        return [value[i] for i in range(6)], covariances.inverse_wishart_log_density(3, value, packed, 5.5)

    values, densities = map(np.array, zip(*(draw(key, scale[lower]) for key in KEYS[:5000]), strict=True))
    law, first = stats.invwishart(5.5, scale), np.zeros((3, 3))
    for ours, theirs in zip(values.T, law.rvs(5000, random_state=0)[:, *lower].T, strict=True):
        assert stats.ks_2samp(ours, theirs).pvalue > 1e-6
    first[lower] = first.T[lower] = values[0]
    assert densities[0] == pytest.approx(law.logpdf(first))
