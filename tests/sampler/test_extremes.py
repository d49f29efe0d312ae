"""The families at extreme arguments against mpmath, as NumPy works them out and as generated code does."""

import itertools
from functools import cache
from pkgutil import resolve_name

import mpmath as mp
import numpy as np
import pytest
from exact_laws import EXACT
from probing import Probing
from scipy import stats

from ddplang.codegen.layout import COPIES, Inputs
from ddplang.codegen.module import Module
from ddplang.families import SCALAR_FAMILIES
from ddplang.families.matrices import InvWishart
from ddplang.families.modifiers import truncate
from ddplang.families.multivariate import Dirichlet
from ddplang.native.memory import Memory
from ddplang.plan.routines import Put, Routine
from ddplang.plan.sites import TILE
from ddplang.posterior.probability import probability
from ddplang.symbolic.expr import ARGUMENT, KEY, Expr, call, exp, fold, number

X, END, *GIVEN = LEAVES = (ARGUMENT, *(Expr("argument", data=k) for k in range(5)))


class Given(Probing):
    def __init__(self, columns):
        super().__init__()
        self.columns = columns

    def from_data(self, node):
        return self.columns[node] if node in self.columns else super().from_data(node)


def by_numpy(values, columns):
    return np.array(np.broadcast_arrays(*map(Given(columns).evaluate, values), columns[X])[:-1])


def by_generated_code(values, columns, tiled=True):
    """A sine keeps a loop from vectorising, and so calls the functions of single numbers."""
    puts = [Put(k, value) if tiled else Put(k, value + call("sin", X - X), X >= X) for k, value in enumerate(values)]
    routine, inputs, size = Routine("tried", "", None, tuple(puts)), Inputs([], 1), len(columns[X])
    entry = Module([routine], inputs).entry(routine)
    addresses = [resolve_name(f"ddplang.native.{name}").address for name in inputs.tiled]
    memory = Memory(tiled=np.array(addresses, np.int64), key=5)
    table = np.array([(columns | {COPIES: np.ones(size)})[node] for node in inputs.columns["rows"]])
    found = np.zeros((size // TILE + 1, len(values), TILE))
    for out, start in zip(found, range(0, size, TILE), strict=False):
        entry(memory, 0, table, start, min(start + TILE, size), out.ravel())
    return np.concatenate(found, axis=1)[:, :size]


PATHS = {"numpy": by_numpy, "tiles": by_generated_code, "scalars": lambda *args: by_generated_code(*args, False)}


def law_of(name):
    family = SCALAR_FAMILIES[name]
    return family(*GIVEN[: len(family.parameters())]).finite


@cache
def exact_values(name, stride):
    """The columns; and the log density, both log tails, and the log probability from the value to a little beyond."""
    exact, is_count, rows, expected = EXACT[name], law_of(name).discrete, [], []
    for position, (x, *arguments) in enumerate(exact.cases[::stride]):
        with mp.workdps(50 + int(sum(abs(np.log10(abs(each))) for each in (x, *arguments) if each))):
            end = x + is_count * (position % 2) + (not is_count) * abs(x) * (1e-8, 1e-5, 0.002)[position % 3]
            numbers = list(map(mp.mpf, arguments))
            density, (lower, upper) = exact.log_density(mp.mpf(x), *numbers), exact.tails(mp.mpf(x), *numbers)
            if is_count:
                end = x if name == "Bernoulli" or (name.endswith("Binomial") and x == arguments[0]) else end
                mass = mp.exp(density) + (end > x) * mp.exp(exact.log_density(mp.mpf(end), *numbers))
            else:
                later = exact.tails(mp.mpf(end), *numbers)
                mass = later[0] - lower if lower < 0.5 else upper - later[1]
            rows.append([x, end, *arguments])
            expected.append([float(density), *(float(mp.log(max(each, 0))) for each in (lower, upper, mass))])
    return dict(zip(LEAVES, np.array(rows).T, strict=False)), np.array(expected).T


def assert_logs_close(found, expected, columns, tolerance):
    """Below -1e18, one impossibility is as good as another."""
    with np.errstate(invalid="ignore"):
        close = (abs(found - expected) < tolerance + 1e-7 * abs(expected)) | (np.maximum(found, expected) < -1e18)
    inputs = np.array(list(columns.values())).T.tolist()
    wrong = [f"{k} at {inputs[row]}: {found[k, row]}, not {expected[k, row]}" for k, row in np.argwhere(~close)]
    assert not wrong, "\n".join([f"{len(wrong)} of {close.size}", *wrong[:: 1 + len(wrong) // 12]])


def check_family(name, path, stride):
    law, (columns, expected) = law_of(name), exact_values(name, stride)
    values = [law.log_density(X), law.log_cdf(X), law.log_survival(X), law.log_mass(X, END)]
    tolerance = np.full(expected.shape, 1e-6)
    tolerance[3] = 2e-5 + 2e-17 * columns[X] * law.discrete  # near 1e15, a float has no fraction of a count left
    assert_logs_close(PATHS[path](values, columns), expected, columns, tolerance)
    if path == "tiles":  # functionals take their tails without the logs
        found = by_generated_code([probability(each) for each in values[1:3]], columns)
        np.testing.assert_allclose(found, np.exp(expected[1:3]), rtol=1e-5, atol=1e-250)


@pytest.mark.parametrize(("name", "stride"), [("NegBinomial", 17), ("BetaBinomial", 31), ("StudentT", 7), ("Gamma", 7)])
def test_shapes_from_tiny_to_huge(name, stride):
    check_family(name, "numpy", stride)
    check_family(name, "tiles", stride)


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", EXACT)
def test_the_whole_range_of_each_argument(name, path):
    check_family(name, path, 1)


def columns_of(*rows):
    return dict(zip(LEAVES, np.array(rows, float).T, strict=False))


def numpy_value(value, *row):
    return by_numpy([value], columns_of(row)).item()


def integral(function, low, high, is_count):
    return sum(map(function, range(int(low), int(high) + 1))) if is_count else mp.quad(function, [low, high])


# Each with bounds between which it keeps very little, or is nearly flat.
TRUNCATIONS = [
    ("Normal", (0.3, 1e20), 0, 1),
    ("Normal", (5e3, 1e4), -1, 1),
    ("Normal", (-1e6, 1e3), 0, 4),
    ("StudentT", (1e17, 0, 1e15), -1, 2),
    ("Cauchy", (1e30, 1), 0, 1),
    ("Laplace", (0, 1e25), 1, 2),
    ("Logistic", (-1e3, 1), 0, 5),
    ("HalfNormal", (1e20,), 0, 1),
    ("HalfCauchy", (1e20,), 0, 1),
    ("LogNormal", (0, 1e20), 1, 9),
    ("LogNormal", (0, 1e3), 1, 9),
    ("Gamma", (1e-200, 1e-200), 1, 9),
    ("Gamma", (2, 1e-200), 0, 1),
    ("Gamma", (1e4, 9e3), 0.99, 1),
    ("InvGamma", (1e-100, 1e-100), 1, 9),
    ("InvGamma", (3, 1e-20), 1, 9),
    ("Exponential", (1e-200,), 0, 1),
    ("Weibull", (3, 1e200), 0, 1),
    ("Weibull", (1e-12, 1), 1, 9),
    ("LogLogistic", (3, 1e100), 0, 1),
    ("Gompertz", (1e-100, 1e-200), 0, 1),
    ("Gumbel", (-1e3, 1), 0, 5),
    ("SkewNormal", (10, 1, 3), -1, 0),
    ("Beta", (1e-20, 1e-20), 0.1, 0.7),
    ("Beta", (2, 1e-100), 0, 0.5),
    ("Poisson", (1e-200,), 1, 9),
    ("Poisson", (1e7,), 0, 5),
    ("Poisson", (1e20,), 0, 5),
    ("Binomial", (12, 1e-100), 1, 12),
    ("BetaBinomial", (12, 1e-30, 1e-30), 1, 11),
    ("NegBinomial", (3, 1e-100), 1, 9),
    ("NegBinomial", (3, 1e100), 1, 9),
]
slow = pytest.mark.slow


@pytest.mark.parametrize("path", ["numpy", pytest.param("tiles", marks=slow)])
@pytest.mark.parametrize(("name", "arguments", "low", "high"), TRUNCATIONS, ids=str)
def test_truncation_that_keeps_next_to_nothing(name, arguments, low, high, path):
    base = SCALAR_FAMILIES[name](*GIVEN[: len(arguments)])
    law, x = truncate(base, GIVEN[3], END).finite, low + 1 if base.discrete else 0.3 * low + 0.7 * high
    columns = columns_of([x, high, *arguments, *[low] * (4 - len(arguments))])
    with mp.workdps(150 if base.discrete else 40):

        def log_density(y):
            return EXACT[name].log_density(mp.mpf(y), *map(mp.mpf, arguments))

        def density(y):
            return mp.exp(log_density(y) - log_density(x))

        kept = integral(density, low, high, base.discrete)
        mean = integral(lambda y: y * density(y), low, high, base.discrete) / kept
        expected = np.array([1 / kept, integral(density, low, x, base.discrete) / kept, mean], float)
    found = PATHS[path]([exp(law.log_density(X)), exp(law.log_cdf(X)), law.mean()], columns)
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-5, atol=1e-30)
    if path == "tiles":
        many = {leaf: np.repeat(each, 2000) for leaf, each in columns.items()}
        [drawn] = by_generated_code([law.draw(fold(KEY, Expr("row")))], many)
        assert stats.binomtest(int((drawn <= x).sum()), 2000, min(expected[1], 1)).pvalue > 1e-6
        assert drawn.mean() == pytest.approx(expected[2], abs=5 * drawn.std() / 2000**0.5 + 1e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("Poisson", (1e20,), 1e20),
        ("Binomial", (1e20, 0.5), 2.5e19),
        ("BetaBinomial", (12, 3e299, 7e299), 12 * 0.21),
        ("BetaBinomial", (12, 3e-200, 7e-200), 144 * 0.21),
        ("NegBinomial", (1e20, 1e40), 1e20 + 1),
        ("Beta", (1e20, 1), 1e-40),
        ("Gamma", (1e300, 1e300), 1e-300),
        ("StudentT", (1e300, 0, 1e10), 1e20),
        ("LogNormal", (0, 1e-20), 1e-40),
        ("Weibull", (1e12, 1), np.pi**2 / 6e24),
        ("Weibull", (1001, 1), float(mp.gamma(1 + mp.mpf(2) / 1001) - mp.gamma(1 + mp.mpf(1) / 1001) ** 2)),
    ],
)
@pytest.mark.parametrize("path", ["numpy", pytest.param("tiles", marks=slow)])
def test_variances(name, arguments, expected, path):
    [[found]] = PATHS[path]([law_of(name).variance()], columns_of([0, 0, *arguments]))
    assert found == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("LogNormal", (0, 1e12), 1),
        ("LogNormal", (0, 1e200), 1),
        ("Weibull", (1e-20, 1), 2 / np.e),
        ("Weibull", (1e20, 1), 1),
        ("Gamma", (1e20, 1e20), 1),
        ("Gamma", (1e-200, 1e-200), 0),
        ("InvGamma", (1e20, 1e20), 1),
        ("InvGamma", (1e-200, 1), 2),
        ("NegBinomial", (1, 1e200), 2 - 3 / np.e),
    ],
)
@pytest.mark.parametrize("path", ["numpy", pytest.param("tiles", marks=slow)])
def test_the_mean_of_the_lesser_of_a_draw_and_two(name, arguments, expected, path):
    [[found]] = PATHS[path]([law_of(name).restricted_mean(X)], columns_of([2, 0, *arguments]))
    assert found == pytest.approx(expected, abs=1e-6)


@slow
@pytest.mark.parametrize("name", EXACT)
def test_draws_follow_the_cdf_and_are_never_nan(name):
    """Positive arguments are exponentials, as draws of them are, and so may overflow or underflow."""
    family, size = SCALAR_FAMILIES[name], 1000
    kinds = list(family.parameters().values())
    in_logs = [kind.domain.low == 0 and kind.domain.high == np.inf and not kind.domain.whole for kind in kinds]
    law = family(*(exp(leaf) if is_log else leaf for leaf, is_log in zip(GIVEN, in_logs, strict=False))).finite
    ordinary = dict.fromkeys(case[1:] for case in EXACT[name].cases)
    rows = [[np.log(a) if is_log else a for a, is_log in zip(each, in_logs, strict=True)] for each in ordinary]
    beyond = itertools.product(
        *((-1e4, 0, 1e4) if is_log else (a,) for a, is_log in zip(rows[0], in_logs, strict=True))
    )
    columns = columns_of(*np.repeat([[0, 0, *row] for row in [*rows, *beyond]], size, axis=0))
    [drawn] = by_generated_code([law.draw(fold(KEY, Expr("row")))], columns)
    assert not np.isnan(drawn).any()
    # A draw stands for all the numbers that round to it, and one beyond 1e145 for all of those.
    drawn = np.clip(drawn, -1e145, 1e145)
    slack = abs(drawn) * 1e-12 + (0.5 if law.discrete else 1e-140)
    ends = np.where(drawn == -1e145, -np.inf, drawn - slack), np.where(drawn == 1e145, np.inf, drawn + slack)
    below, above = (np.exp(by_generated_code([law.log_cdf(X)], columns | {X: each})[0]) for each in ends)
    levels = (below + (above - below) * np.random.default_rng(0).random(len(drawn))).reshape(-1, size)
    wrong = [row for row, each in zip(rows, levels, strict=False) if not stats.kstest(each, "uniform").pvalue > 1e-7]
    assert not wrong


@pytest.mark.parametrize("size", [1e-3, 3.0, 1e6, 1e15])
def test_dirichlet_and_inverse_wishart_near_their_means(size):
    shares, step = np.array([0.25, 0.5, 0.25]), 2.0 ** -np.ceil(4 + abs(np.log2(size)) / 2)
    x = shares + step * np.array([1, 1, -2])
    with mp.workdps(60):
        parts = [(mp.mpf(size * share), mp.mpf(each)) for share, each in zip(shares, x, strict=True)]
        expected = mp.loggamma(size) + sum((a - 1) * mp.log(p) - mp.loggamma(a) for a, p in parts)
        law = Dirichlet(tuple(X * share for share in shares)).finite
        assert numpy_value(law.log_density(tuple(map(number, x))), size) == pytest.approx(float(expected), abs=1e-6)

        df, value = size + 2, mp.matrix([[2 + step, 0.5], [0.5, 1 - step]])
        scale = mp.matrix([[2, 0.5], [0.5, 1]]) * df
        product, gammas = scale * value**-1, mp.loggamma(mp.mpf(df) / 2) + mp.loggamma((mp.mpf(df) - 1) / 2)
        expected = df * mp.log(mp.det(product) / 4) / 2 - 1.5 * mp.log(mp.det(value)) - gammas - mp.log(mp.pi) / 2
        expected -= (product[0, 0] + product[1, 1]) / 2
    law = InvWishart(X, ((2 * X, 0.5 * X), (0.5 * X, X))).finite
    matrix = (GIVEN[0], GIVEN[1]), (GIVEN[1], GIVEN[2])
    [[found]] = by_generated_code([law.log_density(matrix)], columns_of([df, 0, 2 + step, 0.5, 1 - step]))
    assert found == pytest.approx(float(expected), abs=1e-6)
