import pytest
from front_models import codes, errors, model

from ddplang.api.model import examine

SHARED = """
z ~ Normal(0, 1); s ~ Gamma(2, 2); r ~ HalfNormal(1); p ~ Beta(1, 1); rho ~ Uniform(-1, 1); j ~ Poisson(2)
maybe ~ Spike(0, 0.5, HalfNormal(1)); above ~ Truncated(Normal(0, 1), lower = z); shares ~ Dirichlet(1, 1, 1)
S ~ InvWishart(4, diag([1, 1])); const wide = inf
curve(x) ~ Spline(4, coef = Gamma(1, 1))
"""

VALID = [
    "y ~ Normal(z, exp(z * x))",
    "y ~ Normal(0, var = s + r ^ 2)",
    "y ~ Normal(0, sqrt(s * w))",
    "y ~ Normal(0, 0.5 + x)",
    "y ~ Normal(0, s * sd(y))",
    "y ~ Normal(0, s * (max(x) - min(x)))",
    "y ~ Normal(0, s + maybe)",
    "y ~ Normal(0, 1 - rho ^ 2)",
    "y ~ Normal(0, if z > 0 then z else 1)",
    "y ~ Normal(0, if x > 0 then s * (2 * x) else s)",
    "y ~ Normal(0, if z > r then z - r else 1)",
    "y ~ Normal(0, if maybe == 0 then 1 else maybe)",
    "y ~ Normal(0, max(z, 0.1))",
    "y ~ Normal(0, curve(x))",
    "y ~ Normal(0, [s, r][f + 1])",
    "y ~ Normal(1 / z + s * x / (s + x), 1)",
    "y ~ Normal(1 / (1 + j), 1)",
    "y ~ Normal(if j > 0 then log(j) else 0, 1)",
    "y ~ Normal(z ^ 3 + k ^ s, 1)",
    "y ~ Normal(log(x), 1)",
    "y ~ Normal(logit(shares[1]) + (if j > 0 then sqrt(j - 1) else 0), 1)",
    "y ~ Normal(0, abs(z))",
    "y ~ Normal(0, var = z * z)",
    "y ~ Normal(0, var = (z - x) ^ 2 + k)",
    "y ~ Normal(log(abs(z - above)), abs(w * z + j))",
    "y ~ Normal(0, abs(curve(x) - 1))",
    "y ~ Normal(0, abs(if f then z else rho))",
    "y ~ Normal(1 / (z * z - 1) + 1 / (z + s * z ^ 3 + x) + 1 / (S[1][1] - S[2][2]), 1)",
    "y ~ Normal(1 / (exp(z * w) - 1), 1)",
    "y ~ Normal(0, 2 * above - 2 * z + maybe)",
    "y ~ Normal(0, 1 - shares[1] - shares[2])",
    "f ~ Bernoulli(shares[1] + shares[2])",
    "f ~ Bernoulli(shares[1] * p + shares[2] * logistic(z) + shares[3] / 2)",
    "y ~ Uniform(z - s, z + s)",
    "y ~ Uniform(z, above)",
    "y ~ Truncated(Normal(0, 1), lower = z, upper = above)",
    "y ~ Truncated(Normal(z, 1), lower = 0, upper = wide)",
    "y ~ Truncated(Normal(0, 1), lower = z, upper = wide)",
    "y ~ Normal(j * log(k) + p / k, 1)",
    "y ~ Spike(0, p, LogNormal(z, s))",
    "y ~ Beta(p * s, (1 - p) * s)",
    "w ~ Gamma(s, scale = exp(z) / s)",
    "w ~ Normal(z, s)",
    "k ~ Poisson(maybe * n)",
    "k ~ Binomial(n, shares[2])",
    "k ~ Binomial(j + 1, p * p)",
    "k ~ Normal(z, s) rounded to 1",
    "k ~ Truncated(Poisson(s), lower = 1)",
    "f ~ Bernoulli(s / (s + r))",
    "f ~ Bernoulli(exp(z) / (1 + exp(z)))",
    "f ~ Bernoulli(1 / (1 + exp(-z)))",
    "f ~ Bernoulli(1 - exp(-s * w))",
    "f ~ Bernoulli(p + (1 - p) * logistic(z * x))",
    "f ~ Bernoulli(p + (shares[1] - p) * logistic(z))",
    "f ~ Bernoulli(p * k / (s + k))",
    "f ~ Bernoulli(0.25 + 0.75 * Phi(z))",
    "(y, x) ~ MvNormal([z, z], S / s)",
    "(y, x) ~ MvNormal([z, z], if f then S else if z > 0 then 2 * S else diag([s, r]))",
    "(y, x) ~ MvNormal([z, z], S + diag([s, r]))",
    "(y, x) ~ MvNormal([z, z], [[s ^ 2, rho * s * r], [rho * s * r, r ^ 2]])",
    "(y, x) ~ MvNormal([z, z], s * [[1, rho], [rho, 1]])",
    "(y, x, w, t) ~ MvNormal([0, 0, 0, 0], s * [[2, 1, 0, 0], [1, 2, 1, 0], [0, 1, 2, 1], [0, 0, 1, 2]])",
]

INVALID = [
    "y ~ Normal(0, z)",
    "y ~ Normal(0, 0)",
    "y ~ Normal(0, inf)",
    "y ~ Normal(z + wide, 1)",
    "y ~ Normal(inf - inf, 1)",
    "y ~ Normal(0, s - r)",
    "y ~ Normal(0, maybe)",
    "y ~ Normal(0, j)",
    "y ~ Normal(0, max(z, 0))",
    "y ~ Normal(0, log(s))",
    "y ~ Normal(0, -sd(y) * s)",
    "y ~ Normal(0, if z > 0 then 1 else z)",
    "y ~ Normal(0, curve(x) - 1)",
    "y ~ Normal(0, -1 + curve(x))",
    "y ~ Normal(0, abs(z * j))",
    "y ~ Normal(0, abs(z - z))",
    "y ~ Normal(0, abs(z) - z)",
    "y ~ Normal(0, abs(abs(z) - z))",
    "y ~ Normal(0, abs(max(z, 0)))",
    "y ~ Normal(0, abs(min(z, rho) - z))",
    "y ~ Normal(0, abs(maybe))",
    "y ~ Normal(0, (j - 1) ^ 2)",
    "y ~ Normal(0, above - 2 * z)",
    "y ~ Normal(0, 1 - shares[1] - shares[2] - shares[3])",
    "y ~ Normal(1 / (abs(z) + z), 1)",
    "y ~ Normal(1 / (S[1][2] - S[2][1]), 1)",
    "f ~ Bernoulli(shares[1] + 2 * shares[2])",
    "f ~ Bernoulli(shares[1] + shares[1])",
    "f ~ Bernoulli(shares[1] - shares[2])",
    "f ~ Bernoulli(shares[1] + p)",
    "y ~ Normal(log(z), 1)",
    "y ~ Normal(sqrt(z), 1)",
    "y ~ Normal(z ^ 0.5, 1)",
    "y ~ Normal(logit(s), 1)",
    "y ~ Normal(1 / j, 1)",
    "y ~ Normal(j ^ -1, 1)",
    "y ~ Normal(1 / maybe, 1)",
    "y ~ Normal(1 / max(z, 0), 1)",
    "y ~ Normal(1 / (z > 0), 1)",
    "y ~ Normal([1, 2][3], 1)",
    "y ~ Normal([1, 2][j], 1)",
    "y ~ Uniform(z, s)",
    "y ~ Uniform(above, z)",
    "y ~ Truncated(Normal(0, 1), lower = 1, upper = 1)",
    "y ~ Spike(0, s, Normal(0, 1))",
    "y ~ Normal(0, 1) rounded to 0",
    "y ~ Gamma(s, s)",
    "y ~ Poisson(s)",
    "w ~ Truncated(Gamma(1, 1), upper = z)",
    "k ~ Normal(z, s)",
    "k ~ Poisson(z)",
    "k ~ Binomial(s, p)",
    "k ~ Spike(0.5, p, Poisson(s))",
    "k ~ Truncated(Poisson(s), lower = 0.2, upper = 0.8)",
    "f ~ Bernoulli(p + p)",
    "f ~ Bernoulli(s / (s + z))",
    "f ~ Bernoulli(2 * s / (s + r))",
    "(y, x) ~ MvNormal([z, z], [[1, 2], [2, 1]])",
    "(y, x) ~ MvNormal([z, z], [[1, 0.5], [0, 1]])",
    "(y, x) ~ MvNormal([z, z], [[s, rho], [rho, r]])",
    "(y, x) ~ MvNormal([z, z], z * S)",
    "(y, x) ~ MvNormal([z, z], if f then S else -S)",
    "(y, x) ~ MvNormal([z, z], S - diag([1, 1]))",
    "(y, x) ~ MvNormal([z, z], S + 1 - 2)",
    "(y, x, w) ~ MvNormal([0, 0, 0], [[1, rho, rho], [rho, 1, rho], [rho, rho, 1]])",
    "(y, x) ~ MvNormal([z, z], [[s ^ 2, s * r], [s * r, r ^ 2]])",
    "(y, x) ~ MvNormal([z, z], [[1, min(maybe, 1)], [min(maybe, 1), 1]])",
    "y ~ Normal(0, s + z * x + rho * t + above * k)",
    "y ~ Normal(0, if x > 0 then z else 1)",
    "y ~ Normal(0, s * f)",
    "y ~ Normal(1 / (exp(-s) - exp(-(s + maybe))), 1)",
    "y ~ Normal(log(exp(-s * t) - exp(-r * t)), 1)",
    "y ~ Normal(1 / (exp(j / 2) - exp(1)), 1)",
    "f ~ Bernoulli(p + s * t)",
    "f ~ Bernoulli(p + (s - p) * logistic(z * x))",
]


def source_of(kernel):
    shared = SHARED if "curve" in kernel else SHARED[: SHARED.index("curve")]
    return model(shared, kernel=kernel)


@pytest.mark.parametrize("kernel", VALID)
def test_arguments_that_stay_in_their_domain(kernel):
    assert codes(source_of(kernel)) == ""


@pytest.mark.parametrize("kernel", INVALID)
def test_arguments_that_can_leave_it(kernel):
    assert codes(source_of(kernel)) == "support"


def test_a_condition_that_guards_a_value_still_does_so_with_data():
    source = source_of("y ~ Normal(0, if x > 0 then s * (2 * x) else s)")
    assert codes(source, {"y": [1, 2], "x": [-1, 1]}) == ""


def test_what_was_hoped_of_a_summary_is_checked_on_the_data():
    source = source_of("y ~ Normal(0, s * mean(x))")
    assert [codes(source, {"y": [1], "x": [x]}) for x in (3, -3)] == ["", "support"]


@pytest.mark.parametrize(
    ("shared", "masses", "rest", "found"),
    [
        ("const K = 5", "V ~ Beta(1, K - h + 1)", "components K; null", ""),
        ("", "V ~ Beta(1, 6 - h)", "components 5; null", ""),
        ("const K = 5", "V = 1 / (K - h + 1)", "components K", ""),
        ("const K = 5", "V ~ Uniform(0, h / K)", "components K; null", ""),
        ("const K = 5", "V ~ Beta(1, K - h)", "components K; null", "support"),
        ("const K = 5", "V ~ Beta(1, K - h + 1)", "components K + 1; null", "support"),
        ("const K = 5", "V ~ Beta(1, K - h + 1)", "null", "support"),
        ("d ~ Beta(1, 2); M ~ Truncated(Normal(0, 1), lower = -d)", "V ~ Beta(1 - d, M + h * d)", "", ""),
        ("d ~ Beta(1, 2); M ~ Uniform(-d, 3)", "V ~ Beta(1 - d, M + h * d)", "", ""),
        ("d ~ Beta(1, 2); M ~ Uniform(-2 * d, 3)", "V ~ Beta(1 - d, M + h * d)", "", "support"),
        ("d ~ Beta(1, 2); M ~ Uniform(-d, 3)", "V ~ Beta(1, M)", "", "support"),
        ("d ~ Beta(1, 2); M ~ Truncated(Normal(0, 1), upper = -d)", "V ~ Beta(1 - d, M + h * d)", "null", "support"),
    ],
)
def test_sticks_whose_arguments_are_bounded_by_each_other(shared, masses, rest, found):
    assert codes(model(shared, masses=masses, rest=rest)) == found


def test_the_last_stick_is_that_of_the_runs_constants():
    source = model("const K = 5", masses="V ~ Beta(1, 6 - h)", rest="components K; null")
    found = [examine(source, {"y": [1]}, {"K": count}).errors for count in (5, 6)]
    assert [[error.code for error in errors] for errors in found] == [[], ["support"]]


@pytest.mark.parametrize(
    ("kernel", "column", "good", "bad"),
    [
        ("y ~ Normal(0, s * x)", "x", 1, -1),
        ("y ~ Normal(0, s * k)", "k", 1, 0),
        ("y ~ Normal(0, s * (n - 1) / r)", "n", 2, 1),
        ("y ~ Normal(0, s + r * x)", "x", 0, -1e-3),
        ("y ~ Normal(0, abs(z * x))", "x", -1, 0),
        ("y ~ Normal(0, abs(z * x + z * k))", "x", 1, -2),
        ("y ~ Normal(0, abs(s ^ x - 1))", "x", 1, 0),
        ("y ~ Normal(0, abs(w ^ z - 1))", "w", 2, 1),
        ("y ~ Normal(1 / (exp(z * x) - 1), 1)", "x", 1, 0),
        ("y ~ Normal(1 / sin(z * k), 1)", "k", 1, 0),
        ("y ~ Normal(log((exp(-s * x) - exp(-r * x)) / (r - s)), 1)", "x", 1, 0),
        ("y ~ Spike(0, exp(s * x), Normal(0, 1))", "x", -1, 0.1),
        ("y ~ Normal(0, if z > 0 or x > 0 then z else 1)", "x", -1, 1),
    ],
)
def test_what_rests_on_the_data_is_settled_on_the_rows(kernel, column, good, bad):
    source, table = source_of(kernel), {"y": [0] * 3, "k": [2] * 3}
    assert codes(source) == codes(source, table | {column: [good] * 3}) == ""
    [error] = errors(source, table | {column: [good, bad, good]})
    assert error.code == "data" and "row 2" in error.message and f"`{column}` is {bad:g}" in error.message


@pytest.mark.parametrize(
    ("shared", "kernel"),
    [
        ("b ~ Uniform(-sd(y), sd(y))", "y ~ Normal(0, b)"),
        ("b ~ Normal(1000, 1)", "y ~ Normal(0, b)"),
        ("b(g) ~ Normal(1, 1)", "y ~ Normal(0, b(g))"),
        ("b(x) ~ GP(Matern32(1, 1))", "y ~ Normal(0, 5 + b(x))"),
        ("b(x) ~ Monotone(increasing, 4, start = Beta(1, 1), step = HalfNormal(1))", "f ~ Bernoulli(b(x))"),
        ("order o on g { A <= B }; b(g) ~ Ordered(o, start = Beta(1, 1), step = Beta(1, 1))", "f ~ Bernoulli(b(g))"),
        ("b(_) ~ Monotone(increasing, [0, 1], start = Beta(1, 1), step = Beta(1, 1))", "f ~ Bernoulli(b(mu * x))"),
    ],
)
def test_any_kind_of_draw_can_be_shown_to_leave_a_domain(shared, kernel):
    assert codes(model(shared, kernel=kernel)) == "support"


@pytest.mark.parametrize(
    "kernel",
    [
        "y ~ Normal(mu / (exp(z) - z), 1)",
        "y ~ Normal(mu / (exp(z) + z), 1)",
        "y ~ Normal(0, exp(z * x) - z * x)",
        "y ~ Normal(0, exp(s) - 1 - s - s ^ 2 / 2)",
        "y ~ Normal(0, s - log1p(s))",
        "y ~ Normal(0, s - sin(s))",
        "y ~ Normal(0, (exp(z) - z) * (1 - Phi(z + j)))",
        "f ~ Bernoulli((1 - exp(-s * t)) / (s * t))",
        "f ~ Bernoulli(sin(z) ^ 2 + cos(z) ^ 2)",
    ],
)
def test_what_is_true_but_unproved_is_a_note_even_where_rounding_spoils_it(kernel):
    for data in (None, {"y": [0, 0], "f": [0, 1], "x": [-900, 1e-9], "t": [1e-12, 1e6]}):
        findings = examine(source_of(kernel), data).findings
        assert {each.code for each in findings} - {"not-full-support"} == {"support-unproven"}


def test_bounded_steps_that_stay_in_the_domain_are_not_refused():
    steps = "order o on g { A <= B <= C }; b(g) ~ Ordered(o, start = Uniform(0, 0.3), step = Uniform(0, 0.3))"
    assert codes(model(steps, kernel="f ~ Bernoulli(b(g))"), {"f": [0, 1, 1], "g": [*"ABC"]}) == ""


def test_a_divisor_that_is_zero():
    [finding] = errors(model(kernel="y ~ Normal(mu / (2 - 2), 1)"))
    assert (finding.message, finding.note) == ("a divisor must not be zero", "it is 0")


@pytest.mark.parametrize(
    ("law", "said"),
    [
        ("Truncated(LogNormal(mu, 1), lower = t)", ["delayed entry"]),
        ("Truncated(LogNormal(mu, 1), lower = t / 12, upper = exp(x))", ["delayed entry", "right truncation"]),
        ("Truncated(Spike(1, 0.5, LogNormal(mu, 1)), upper = t)", ["right truncation"]),
        ("Truncated(LogNormal(mu, 1), lower = min(t), upper = 100)", []),
        ("Truncated(LogNormal(0, 1), lower = t)", []),
    ],
)
def test_truncating_components_at_a_column_is_not_delayed_entry(law, said):
    findings = examine(model(kernel=f"w ~ {law} censored right if f")).findings
    assert [each.message.partition("is not ")[2] for each in findings if each.severity == "warning"] == said


def test_without_a_mixture_it_is():
    source = "data w, t: positive; m ~ Normal(0, 1); kernel w ~ Truncated(LogNormal(m, 1), lower = t)"
    assert examine(source).findings == []
