"""Families that users give by a formula: their numbers against SciPy, and their proofs."""

import numpy as np
import pytest
from front_models import ORDER, ORDERED, codes, errors, lowered, model
from probing import Probing
from scipy import stats

import ddplang
from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.formulas import shifts
from ddplang.analysis.ranges import Ranges
from ddplang.families.modifiers import truncate
from ddplang.posterior.scaled_priors import scaled_law
from ddplang.symbolic.expr import ARGUMENT, number

LOMAX = "family F(a, b): positive { survival(y) = (1 + y / b) ^ -a }"


# What follows `family F`, its arguments, the same law in SciPy, and the way in which each argument shifts it.
KNOWN = {
    "Lomax": (LOMAX[8:], (2.5, 3), stats.lomax(2.5, scale=3), [-1, 1]),
    "Weibull": ("(k, s): positive { cdf(y) = 1 - exp(-(y / s)^k) }", (0.6, 2), stats.weibull_min(0.6, 0, 2), [None, 1]),
    "Hill": ("(k, s): positive { cdf(y) = y^k / (s^k + y^k) }", (3, 2), stats.fisk(3, 0, 2), [None, 1]),
    "Burr": ("(c, k): positive { survival(y) = (1 + y^c)^-k }", (2, 1.5), stats.burr12(2, 1.5), [None, -1]),
    "Frechet": ("(k): positive { cdf(y) = exp(-y^-k) }", (4,), stats.invweibull(4), [None]),
    "powered": ("(a, r): positive { cdf(y) = (1 - exp(-r * y))^a }", (3, 2), stats.exponweib(3, 1, 0, 0.5), [1, -1]),
    "Gompertz": (
        "(b, r): positive { survival(y) = exp(-r / b * (exp(b * y) - 1)) }",
        (0.5, 0.2),
        stats.gompertz(0.4, scale=2),
        [None, -1],
    ),
    "Erlang": (
        "(r): positive { z = r * y; survival(y) = (1 + z + z^2 / 2) * exp(-z) }",
        (2,),
        stats.gamma(3, scale=0.5),
        [-1],
    ),
    "fatigue": (
        "(a, b): positive { cdf(y) = Phi((sqrt(y / b) - sqrt(b / y)) / a) }",
        (0.5, 2),
        stats.fatiguelife(0.5, scale=2),
        [None, 1],
    ),
    "Wald": (
        "(m, l): positive { r = sqrt(l / y); cdf(y) = Phi(r * (y / m - 1)) + exp(2 * l / m) * Phi(-r * (y / m + 1)) }",
        (2, 4),
        stats.invgauss(0.5, scale=4),
        [1, None],
    ),
    "Pareto": ("(a, m): (m, inf) { survival(y) = (m / y)^a }", (3, 2), stats.pareto(3, scale=2), [-1, 1]),
    "power": ("(a): (0, 1) { cdf(y) = y^a }", (0.4,), stats.powerlaw(0.4), [1]),
    "wedge": ("(b, c): (0, c) { survival(y) = (1 - y / c)^b }", (2.5, 4), stats.beta(1, 2.5, 0, 4), [-1, 1]),
    "Gumbel": ("(m, s): real { cdf(y) = exp(-exp(-(y - m) / s)) }", (1, 2), stats.gumbel_r(1, 2), [1, None]),
    "logistic": ("(m): real { cdf(y) = 1 / (1 + exp(m - y)) }", (100,), stats.logistic(100), [1]),
    "normal": ("(m, s): real { survival(y) = 1 - Phi((y - m) / s) }", (1, 1e-3), stats.norm(1, 1e-3), [1, None]),
    "Laplace": (
        "(m): real { cdf(y) = if y < m then exp(y - m) / 2 else 1 - exp(m - y) / 2 }",
        (1,),
        stats.laplace(1),
        [1],
    ),
    "GEV": (
        "(xi): (if xi > 0 then -1 / xi else -inf, if xi < 0 then -1 / xi else inf) "
        "{ cdf(y) = if xi == 0 then exp(-exp(-y)) else exp(-(1 + xi * y)^(-1 / xi)) }",
        (0.2,),
        stats.genextreme(-0.2),
        [None],
    ),
}
each_family = pytest.mark.parametrize("name", KNOWN)


def program(family, arguments, priors=""):
    return f"data y: real\nfamily F{family}\n{priors}\nx ~ F({', '.join(map(str, arguments))})\nkernel y ~ Normal(x, 1)"


def law_of(family, arguments, priors=""):
    return lowered(program(family, arguments, priors)).own_families[0][0]


class At(Probing):
    def __init__(self, x=np.nan):
        super().__init__()
        self.x = x

    def from_data(self, node):
        return self.x if node is ARGUMENT else super().from_data(node)


@each_family
def test_density_and_tails_keep_their_digits(name):
    family, arguments, reference, _ = KNOWN[name]
    law, levels = law_of(family, arguments), np.array([1e-10, 1e-5, 0.1, 0.5])
    x = np.concatenate([reference.ppf(levels), reference.isf(levels)])
    x = x[(reference.support()[0] < x) & (x < reference.support()[1])]
    for method, expected in (
        (law.log_density, reference.pdf),
        (law.log_cdf, reference.cdf),
        (law.log_survival, reference.sf),
    ):
        np.testing.assert_allclose(np.exp(At(x).evaluate(method(ARGUMENT))), expected(x), rtol=1e-5)


@each_family
def test_quantiles_and_moments(name):
    family, arguments, reference, _ = KNOWN[name]
    law, (low, high) = law_of(family, arguments), reference.ppf([0.2, 0.9])
    found = [
        law.quantile(number(np.log(0.2)), number(np.log(0.8))),
        law.mean(),
        law.variance(),
        truncate(law, number(low), number(high)).mean(),
        law.restricted_mean(number(high)),
    ]
    inside, below = reference.expect(lb=low, ub=high), reference.expect(lb=reference.ppf(1e-13), ub=high)
    expected = [low, reference.mean(), reference.var(), inside / 0.7, below + 0.1 * high]
    np.testing.assert_allclose(
        [At().evaluate(each) for each in found], expected, rtol=1e-4 if name in ("Laplace", "Lomax") else 3e-6
    )


@each_family
def test_each_is_proved_and_shifts_as_it_should(name):
    family, arguments, _, directions = KNOWN[name]
    priors = "\n".join(f"p{k} ~ LogNormal(0, 1)" for k in range(len(arguments)))
    drawn = [f"p{k}" for k in range(len(arguments))]
    assert errors(program(family, arguments)) == errors(program(family, drawn, priors)) == []
    found = shifts(law_of(family, drawn, priors), Ranges(Evaluator()), False)
    assert [each or None for each in found] == directions


def test_far_tails_do_not_underflow():
    weibull, x = law_of(*KNOWN["Weibull"][:2]), np.array([1e-200, 1e10, 1e200])
    for method, expected in ((weibull.log_density, "logpdf"), (weibull.log_survival, "logsf")):
        np.testing.assert_allclose(At(x).evaluate(method(ARGUMENT)), getattr(KNOWN["Weibull"][2], expected)(x))
    nearly_exponential = law_of(LOMAX[8:], (1e30, 1e30))
    assert At(2.0).evaluate(nearly_exponential.log_density(ARGUMENT)) == pytest.approx(-2)


def test_the_density_is_zero_where_the_formula_is_level():
    law = law_of("(k): real { survival(y) = exp(-max(y, 0)^k) }", [0.5])
    assert list(At(np.array([-1.0, 1.0])).evaluate(law.log_density(ARGUMENT))) == pytest.approx(
        [-np.inf, np.log(0.5) - 1]
    )


def test_a_mixed_cdf_keeps_its_upper_tail():
    law = law_of("(w): real { cdf(y) = w * Phi(y) + (1 - w) * logistic(y) }", [0.3])
    assert At(900.0).evaluate(law.log_survival(ARGUMENT)) == pytest.approx(np.log(0.7) - 900)


@pytest.mark.parametrize(
    ("shape", "mean", "variance"), [(0.5, np.inf, np.inf), (1, np.inf, np.inf), (1.05, 20, np.inf)]
)
def test_heavy_tails_have_infinite_moments(shape, mean, variance):
    law = law_of(LOMAX[8:], (shape, 1))
    assert [At().evaluate(law.mean()), At().evaluate(law.variance())] == pytest.approx([mean, variance], rel=1e-5)
    upper = 1e30
    restricted = np.log1p(upper) if shape == 1 else ((1 + upper) ** (1 - shape) - 1) / (1 - shape)
    assert At().evaluate(law.restricted_mean(number(upper))) == pytest.approx(restricted, rel=3e-4)


def test_a_prior_is_made_stronger_by_raising_its_odds():
    x, law = np.array([0.1, 1, 30]), scaled_law(law_of(*KNOWN["Hill"][:2]), number(4))
    np.testing.assert_allclose(At(x).evaluate(law.log_density(ARGUMENT)), stats.fisk(6, 0, 2).logpdf(x))


REAL, POSITIVE, UNIT = "p ~ Normal(0, 1)", "p ~ LogNormal(0, 1)", "p ~ Beta(1, 1)"


@pytest.mark.parametrize(
    ("family", "prior", "reason"),
    [
        ("(a): positive { survival(y) = (1 + y)^-a }", REAL, "never rises"),
        ("(b): positive { survival(y) = (1 + y / b)^-2 }", "p ~ Uniform(-2, -1)", "base"),
        ("(a): positive { cdf(y) = exp(-a * y) }", POSITIVE, "never falls"),
        ("(a): positive { survival(y) = a + (1 - a) * exp(-y) }", UNIT, "tends to 0 at the upper end"),
        ("(a): positive { cdf(y) = logistic(a * y) }", POSITIVE, "tends to 0 at the lower end"),
        ("(a): real { cdf(y) = 1 - exp(-a * y) }", POSITIVE, "tends to 0 at the lower end"),
        ("(a): positive { cdf(y) = 2 * y / (a + y) }", POSITIVE, "tends to 1 at the upper end"),
        ("(a): (0, 2) { cdf(y) = y^a }", POSITIVE, "tends to 1 at the upper end"),
        ("(a): positive { survival(y) = (1 + a * y) * exp(-y) }", POSITIVE, "never rises"),
        ("(a): positive { survival(y) = exp(-y) * (2 + cos(a * y)) / 3 }", POSITIVE, "never rises"),
        ("(a): positive { survival(y) = exp(-(exp(a * y) - 1) / a) }", "p ~ Uniform(-2, -1)", "tends to 0"),
        ("(a): real { cdf(y) = if y < a then exp(y - a) / 3 else 1 - exp(a - y) / 3 }", REAL, "no jumps"),
        ("(a): real { cdf(y) = y > a }", REAL, "no jumps"),
        ("(a): positive { survival(y) = exp(-a * floor(y)) }", POSITIVE, "no jumps"),
        ("(a): real { cdf(y) = logistic(y - a / y) }", POSITIVE, "divisor"),
        ("(a): real { cdf(y) = Phi(a * log(y)) }", POSITIVE, "`log`"),
        ("(a): (a, 1) { cdf(y) = y }", POSITIVE, "lower bound is below"),
        ("(a): positive { survival(y) = exp(-a * y) }", "p ~ Spike(0, 0.5, Exponential(1))", "tends to 0"),
        ("(a): positive { survival(y) = exp(-a * y) }", "const p = 0", "tends to 0"),
    ],
)
def test_what_is_no_distribution_is_refused(family, prior, reason):
    [error] = errors(program(family, ["p"], prior))
    assert error.code == "family-invalid" and reason in error.message and error.span.text == "F(p)"


@pytest.mark.parametrize(
    ("family", "arguments", "priors"),
    [
        ("(a): positive { survival(y) = (1 + a * y) * exp(-y) }", ["p"], UNIT),
        ("(t): positive { survival(y) = (1 + t * y / (1 + t)) * exp(-t * y) }", ["p"], POSITIVE),
        ("(a, b): (0, 1) { cdf(y) = 1 - (1 - y^a)^b }", ["p", 2], POSITIVE),
        ("(a, b): (a, b) { cdf(y) = ((y - a) / (b - a))^2 }", ["q", "q + p"], f"{POSITIVE}\nq ~ Normal(0, 1)"),
        ("(w, r): positive { cdf(y) = w * (1 - exp(-y)) + (1 - w) * (1 - exp(-r * y)) }", ["p", 3], UNIT),
        ("(a, b): positive { survival(y) = exp(-a * y - b * y^2) }", ["p", "p"], POSITIVE),
        ("(a, k): positive { survival(y) = exp(-a * y - y^k) }", ["p", "p"], POSITIVE),
        ("(a, c): positive { survival(y) = if y < c then exp(-y) else exp(-c - a * (y - c)) }", ["p", "p"], POSITIVE),
        ("(a, c): positive { survival(y) = exp(-min(y, c) - a * max(y - c, 0)) }", ["p", 2], POSITIVE),
        ("(m, s): positive { cdf(y) = Phi((log(y) - m) / s) }", ["p", 2], REAL),
        ("(m): real { z = y - m; cdf(y) = (1 + z / sqrt(2 + z^2)) / 2 }", ["p"], REAL),
        ("(m): real { cdf(y) = (1 + (y - m) / (1 + abs(y - m))) / 2 }", ["p"], REAL),
        ("(m): (-inf, m) { cdf(y) = exp(y - m) }", ["p"], REAL),
        ("(x): (0, if x < 0 then -1 / x else inf) { survival(y) = (1 + x * y)^(-1 / x) }", ["p"], REAL),
        ("(b): positive { survival(y) = b / (b + y) }", ["sd(y)"], ""),
        ("(): positive { cdf(y) = y / (1 + y) }", [], ""),
    ],
)
def test_further_forms_are_proved(family, arguments, priors):
    assert errors(program(family, arguments, priors)) == []


def test_a_column_counts_by_its_type_and_a_constant_by_its_value():
    assert codes(model(LOMAX, kernel="t ~ F(exp(mu), w)")) == ""
    assert codes(model(LOMAX, kernel="t ~ F(exp(mu), x)"), {"t": [1.0], "x": [2.0]}) == "family-invalid"
    compiled = ddplang.compile(model(f"{LOMAX}\nconst c = 1", kernel="t ~ F(c, exp(mu))"))
    with pytest.raises(ddplang.ModelError, match="family-invalid"):
        compiled.sample({"t": [1.0, 2.0]}, constants={"c": -1})


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("F(2, exp(mu(g)))", ""),
        ("F(exp(-mu(g)), 2)", ""),
        ("F(exp(mu(g)), 2)", "order-kernel"),
        ("Truncated(F(exp(-mu(g)), 2), upper = 9)", ""),
        ("Truncated(Heavy(mu(g)), lower = 0)", "order-kernel"),
    ],
)
def test_an_order_passes_through_the_arguments_that_shift_it(kernel, expected):
    heavy = "family Heavy(m): real { cdf(y) = (1 + (y - m) / sqrt(2 + (y - m)^2)) / 2 }"
    assert codes(model(f"{LOMAX}\n{heavy}\n{ORDER}", ORDERED, kernel=f"t ~ {kernel}")) == expected


def test_an_order_of_means_passes_where_the_whole_law_shifts():
    of_mean = ORDERED.replace("Ordered(o,", "Ordered(o, of = mean,")
    assert codes(model(f"{LOMAX}\n{ORDER}", of_mean, kernel="t ~ F(2, exp(mu(g)))")) == ""
    assert codes(model(f"{LOMAX}\n{ORDER}", of_mean, kernel="t ~ F(2, exp(-mu(g)))")) == "order-kernel"


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("family F(a): positive { density(y) = a }", "type"),
        ("family F(a): positive { cdf(y) = y; survival(y) = y }", "type"),
        ("family F(a): positive { b = a }", "type"),
        ("family F(a): positive { b ~ Normal(0, 1); cdf(y) = y }", "type"),
        ("family F(a): positive { cdf(y) = [y, a] }", "type"),
        ("family F(a): positive { cdf(y) = y / mean(y) }", "type"),
        ("family F(a): count { cdf(y) = y }", "unknown-name"),
        ("family F(a): positive { cdf(y) = y * w }", "unknown-name"),
        ("family F(a): (0, y) { cdf(y) = y }", "unknown-name"),
        ("family F(a): positive { cdf(a) = a }", "duplicate-name"),
        ("family F(a): positive { b = b; cdf(y) = y }", "circular"),
        ("family Spike(a): positive { cdf(y) = y }", "duplicate-name"),
        (f"{LOMAX}\n{LOMAX}", "duplicate-name"),
        (f"{LOMAX}\nv ~ F(1)", "type"),
        (f"{LOMAX}\nv = F(1, 1)", "type"),
        (f"{LOMAX}\nv ~ F(b = 1, a = 2)", ""),
        ("family ~ Normal(0, 1)\ncdf = family\nsurvival(g) ~ Normal(cdf, 1)", ""),
    ],
)
def test_faults_in_a_definition(definition, expected):
    assert codes(model(definition)) == expected


def test_it_takes_the_place_of_a_built_in_family_but_not_in_the_standard_library():
    source = "family Beta(a): (0, 1) { cdf(y) = y^a }\n" + model(kernel="t ~ Beta(exp(mu))")
    assert codes(source.replace("masses { V ~ Beta(1, 1) }", "masses dirichlet(1)")) == ""
    assert codes(source.replace("Beta(1, 1)", "Beta(2)")) == ""
