import pytest
from front_models import ORDER, ORDERED, codes, model

SHARED = f"{ORDER}\nz ~ Normal(0, 1); s ~ Gamma(2, 2); p ~ Beta(1, 1); e(g) ~ Normal(0, 1); m = mu(g)"
RISING = "Monotone(increasing, knots = 4, start = Normal(0, 1), step = HalfNormal(1))"
FALLING = RISING.replace("increasing", "decreasing")
LINK = "link(_) ~ " + RISING.replace("4", "[-1, 0, 1]")


def verdict(extra="", locations=ORDERED, kernel="y ~ Normal(m, 1)", **parts):
    return codes(model(f"{SHARED}\n{extra}", locations, kernel=kernel, **parts))


@pytest.mark.parametrize(
    "kernel",
    [
        "y ~ Normal(mean(y) + sd(y) * m, s)",
        "y ~ Normal(s * m + z * x, exp(z * x))",
        "y ~ Normal(m ^ 3 + max(m, 0) + (m > 1), 1)",
        "y ~ Normal(w * m - exp(-m), 1)",
        "y ~ Normal(if x > 0 then m else 2 * m, 1)",
        "y ~ Normal(if m > 0 then s else 0, 1)",
        "y ~ Normal(m + mean(g == 1), 1)",
        "y ~ Normal(m, 1) rounded to 1",
        "y ~ Cauchy(m, s)",
        "y ~ Truncated(Normal(m, s), lower = 0)",
        "y ~ Truncated(Logistic(m, s), upper = 0)",
        "y ~ Uniform(m - 1, m + 1)",
        "y ~ Beta(s * logistic(m), s * (1 - logistic(m)))",
        "y ~ Spike(0, logistic(-m), LogNormal(m, s))",
        "w ~ LogNormal(m, s) censored right if f",
        "w ~ Gamma(s, s / exp(m))",
        "w ~ Gamma(s, scale = exp(m))",
        "w ~ Exponential(exp(-m))",
        "w ~ Weibull(s, exp(m))",
        "w ~ HalfNormal(precision = exp(-m))",
        "k ~ Poisson(w * exp(m))",
        "k ~ NegBinomial(exp(m), s)",
        "k ~ Binomial(n, logistic(m))",
        "k ~ Spike(0, p, Poisson(exp(m)))",
        "f ~ Bernoulli(p + (1 - p) * Phi(m))",
        "f ~ Bernoulli(1 - exp(-exp(m)))",
        "f ~ Bernoulli(p + Phi(m) - p * Phi(m))",
        "f ~ Bernoulli(p * (1 - Phi(m)) + Phi(m))",
        "f ~ Bernoulli(p + (Phi(z) - Phi(z) * p) * exp(m) / (s + exp(m)))",
        "f ~ Bernoulli(max(p, min(1, exp(m))))",
        "f ~ Bernoulli(if m > 0 then 1 - exp(-m) else 0)",
        "f ~ Bernoulli(exp(m) / (1 + exp(m)))",
        "(y, x) ~ MvNormal([m, z], diag([s, s]))",
    ],
)
def test_kernels_that_keep_the_order(kernel):
    assert verdict(kernel=kernel) == ""


@pytest.mark.parametrize(
    "kernel",
    [
        "y ~ Normal(z * m, 1)",
        "y ~ Normal(x * m, 1)",
        "y ~ Normal(-sd(y) * m, 1)",
        "y ~ Normal(abs(m), 1)",
        "y ~ Normal(sin(m), 1)",
        "y ~ Normal(-1 / m, 1)",
        "y ~ Normal((z - m) / (m - z) ^ 2, 1)",
        "y ~ Normal(m / (1 + m), 1)",
        "y ~ Normal(if m > -1 then m else 0, 1)",
        "f ~ Bernoulli(p + (Phi(z) - p) * Phi(m))",
        "y ~ Normal(m - 2 * m, 1)",
        "y ~ Normal(m * m, 1)",
        "y ~ Normal(s ^ m, 1)",
        "y ~ Normal(m == 1, 1)",
        "y ~ Normal(if m > 0 then z else 0, 1)",
        "y ~ Normal(if m > 0 then m else m + 1, 1)",
        "y ~ Normal(if x > 0 then m else -m, 1)",
        "y ~ Normal(exp(m) / (1 + exp(m) + exp(2 * m)), 1)",
        "y ~ Normal(exp(-m) / (1 + exp(-m)), 1)",
        "y ~ Normal(m, exp(m))",
        "y ~ StudentT(exp(m), 0, 1)",
        "y ~ Truncated(Cauchy(m, 1), lower = 0)",
        "y ~ Truncated(Spike(0, 0.5, Normal(m, 1)), lower = -1, upper = 1)",
        "y ~ Spike(0, logistic(m), LogNormal(0, 1))",
        "y ~ Spike(0, logistic(-m), Normal(0, 1))",
        "y ~ Beta(exp(m), exp(m))",
        "w ~ Exponential(exp(m))",
        "w ~ Weibull(exp(m), 1)",
        "w ~ InvGamma(exp(m), 1)",
        "k ~ NegBinomial(1, exp(m))",
        "k ~ Truncated(BetaBinomial(5 + (m > 0), 0.5, 0.5), upper = 5)",
        "(y, x) ~ MvNormal([m, -m], diag([1, 1]))",
        "(y, x) ~ MvNormal([0, 0], diag([exp(m), 1]))",
    ],
)
def test_kernels_that_can_break_it(kernel):
    assert verdict(kernel=kernel) == "order-kernel"


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("order-leak", {"kernel": "y ~ Normal(m + e(g), 1)"}),
        ("order-leak", {"kernel": "y ~ Normal(m, exp(e(g)))"}),
        ("order-leak", {"kernel": 'y ~ Normal(m - (g == "c"), 1)'}),
        ("order-leak", {"extra": "u(site, g) ~ Normal(0, 1)", "kernel": "y ~ Normal(m + u(site, g), 1)"}),
        ("order-leak", {"kernel": "y ~ Truncated(Normal(m, 1), lower = e(g))"}),
        ("", {"extra": "kernel x ~ Normal(e(g), 1)"}),
        ("", {"locations": f"{ORDERED}; {ORDERED.replace('mu', 'nu')}", "kernel": "y ~ Normal(m + nu(g), 1)"}),
        ("", {"extra": LINK, "kernel": "y ~ Normal(link(m), 1)"}),
        ("order-kernel", {"extra": LINK.replace("increasing", "decreasing"), "kernel": "y ~ Normal(link(m), 1)"}),
        ("order-masses", {"masses": "V(g) ~ Beta(1, 1)"}),
        ("order-masses", {"masses": "a ~ Normal(0, 1); V = logistic(a + e(g))"}),
        ("order-masses", {"masses": 'U ~ Beta(1, 1); V = if g == "a" then U else U / 2'}),
        ("order-masses", {"per": "per g"}),
        ("", {"per": "per site", "masses": "V(site) ~ Beta(1, 1)"}),
        ("order-support", {"locations": ORDERED.replace("HalfNormal(1)", "Uniform(-0.1, 1)")}),
        ("order-support", {"locations": ORDERED.replace("Spike(0", "Spike(-1")}),
        ("order-support", {"locations": ORDERED.replace("HalfNormal(1)", "Truncated(Normal(0, 1), lower = z)")}),
        ("", {"locations": ORDERED.replace("HalfNormal(1)", "Truncated(Normal(z, s), lower = 0)")}),
        ("", {"extra": "test mu within 0.05"}),
        ("", {"extra": "test G.mu within 0 by cdf"}),
        ("", {"extra": "test mu within 0.1", "locations": "mu(g) ~ Ordered(o, Normal(0, 1), Poisson(1))"}),
        ("", {"extra": "test mu within 0.1 by cdf", "locations": "mu(g) ~ Truncated(Normal(0, 1), order = o)"}),
        ("test-no-ties", {"extra": "test mu within 0.1", "locations": "mu(g) ~ Truncated(Normal(0, 1), order = o)"}),
        ("test-no-ties", {"extra": "test mu within 0.1", "locations": ORDERED.replace("Spike(0,", "Spike(1,")}),
        ("test-no-ties", {"extra": "test mu within 0.1", "locations": ORDERED.replace("0.5", "0")}),
        ("support", {"extra": "test mu within 1"}),
        ("type", {"extra": "test e within 0.1"}),
        ("unknown-name", {"extra": "test mu within 0.1 by pdf"}),
    ],
    ids=str,
)
def test_other_paths_and_tests(code, parts):
    assert verdict(**parts) == code


@pytest.mark.parametrize(
    ("code", "extra", "kernel"),
    [
        ("", f"a(n) ~ {RISING}", "y ~ Normal(a(n) + mu * x, 1)"),
        ("", f"a(n) ~ {FALLING}", "y ~ Normal(a(n), 1)"),
        ("", f"a(n) ~ {RISING}; b(x) ~ {FALLING}", "y ~ Normal(a(n) + b(x), 1)"),
        ("", f"d = log1p(n); a(d) ~ {RISING}", "y ~ Normal(a(d), 1)"),
        ("", LINK, "y ~ Normal(link(mu * x) - x, 1)"),
        ("order-kernel", f"a(n) ~ {FALLING}", "y ~ Normal(-a(n), 1)"),
        ("order-kernel", f"a(n) ~ {RISING}; b(x) ~ {RISING}", "y ~ Normal(a(n) * b(x), 1)"),
        ("order-leak", f"a(n) ~ {RISING}; b(n) ~ {FALLING}", "y ~ Normal(a(n) + b(n), 1)"),
        ("order-leak", f"d = log1p(n); a(d) ~ {RISING}", "y ~ Normal(a(d) + mu * n, 1)"),
        ("order-leak", f"a(n) ~ {RISING}; b(n) ~ Spline(4, coef = Normal(0, 1))", "y ~ Normal(a(n) + b(n), 1)"),
        ("order-leak", f"a(n) ~ {FALLING}", "k ~ Binomial(n, logistic(a(n)))"),
    ],
)
def test_monotone_functions(code, extra, kernel):
    assert codes(model(extra, kernel=kernel)) == code


@pytest.mark.parametrize(
    ("code", "opening", "component"),
    [
        ("", "head", f"{ORDERED}; V = 0.5"),
        ("", "head labelled by site", "mu ~ Normal(0, 1); V = 0.5"),
        ("order-leak", "head", "mu(g) ~ Normal(0, 1); V = 0.5"),
        ("order-masses", "head", "mu = 0; V(g) ~ Beta(1, 1)"),
        ("order-masses", "head labelled by g", "mu = 0; V = 0.5"),
    ],
)
def test_heads_beside_an_ordered_tail(code, opening, component):
    tail = f"tail {{ locations {{ {ORDERED} }}; masses dirichlet(1) }}"
    mixture = f"mixture G {{ {opening} {{ A {{ {component} }} }}; {tail} }}"
    assert codes(f"data y: real; data g, site: group\n{ORDER}\n{mixture}\nkernel y ~ Normal(mu(g), 1)") == code
