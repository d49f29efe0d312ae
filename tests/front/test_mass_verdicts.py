"""Each verdict follows from whether the sum of the sticks' means diverges, worked out on paper."""

import pytest
from front_models import codes, model

import ddplang

SHARED = """
z ~ Normal(0, 1); s ~ Gamma(2, 2); p ~ Beta(1, 1); steep ~ Uniform(0.5, 2); on ~ Bernoulli(0.5)
maybe ~ Spike(0, 0.5, Beta(1, 1)); j ~ Poisson(2); const power = 1
"""
OWN = "U ~ Beta(1, 1); W ~ Uniform(0, 1); c ~ Normal(0, 1); b ~ Normal(0, 1); E ~ Exponential(1); B ~ Bernoulli(0.5)"


def verdict(masses, rest=""):
    return codes(model(SHARED, masses=f"{OWN}; {masses}", rest=rest))


EXHAUSTED = [
    "V ~ Uniform(0, 0.01)",
    "V ~ Truncated(Normal(0, 1), lower = 0, upper = 1)",
    "V ~ Bernoulli(p)",
    "V ~ Spike(0, p, Beta(1, 1))",
    "V ~ Spike(1, 0.2, Beta(1, h ^ 2))",
    "V = 0.5",
    "V = p",
    "V = 1 / (h + 1)",
    "V ~ Beta(1 - p, s + h * p)",
    "V ~ Beta(2, s * h)",
    "V ~ Beta(1 / h, 1)",
    "V ~ Beta(h, h ^ 2)",
    "V ~ Beta(1, sqrt(h))",
    "V ~ Beta(1, h * log(h + 1))",
    "V ~ Beta(1, h * log1p(h))",
    "V ~ Beta(1, h ^ p)",
    "V ~ Beta(1, h ^ power)",
    "V ~ Beta(1, 1 + j * h)",
    "V ~ Beta(1, h * E)",
    "V ~ Uniform(0, 1 / h)",
    "V ~ Bernoulli(1 / h)",
    "V ~ Spike(1, 1 / h, Beta(1, h ^ 3))",
    "V = U * W / h",
    "V = U * B",
    "V = (U / h + W / h ^ 2) / 2",
    "V = min(U, 1 / h)",
    "V = max(U / h, 1 / 2 ^ h)",
    "V = 1 - exp(-E / h)",
    "V = 1 - U ^ (1 / h)",
    "V = logistic(c - log(h))",
    "V = logistic(c + h)",
    "V = exp(c) / (1 + exp(c))",
    "V = E / (E + h)",
    "V = if h < 5 then 0 else U",
    "V = if h == 7 then 1 else U / h ^ 2",
    "V = min(1, h / 4)",
    "V = if U < 0.5 then U else 0",
    "V = if B then U / h else 0",
    "V(g) ~ Beta(1, s)",
    "V(x) ~ Beta(1, 0.5 + x)",
    "V(w) ~ Beta(1, w * h)",
    "V = logistic(c + b * x)",
    "V = Phi(c + z * x)",
    "V = U * w / (1 + w)",
    "V = U / (1 + h * x ^ 2)",
    "V = if x > 0 then U else W / h",
    'V = if g == "a" then U else W',
    "V = if h >= n then 1 else U",
    "V = U * exp(-abs(x - c) / s)",
    "V = U * max(0, 1 - abs(x - c))",
    "V = U * max(0, 1 - ((x - c) / s) ^ 2) ^ 2",
    "V = U * (abs(x - c) < s)",
    "V = if sqrt((x - c) ^ 2 + (w - b) ^ 2) < 1 then U else 0",
    "Z(x) ~ GP(Matern32(1, s)); V = Phi(Z(x))",
    "Z(x) ~ GP(Matern32(1, s)); V = if Z(x) > 1 then 1 else 0",
    "Z(x) ~ GP(Matern32(1, s)); V = 1 - Phi(Z(x)) ^ (1 / h)",
    "V = if c > x and b > w then U else 0",
]

LEFT_OVER = [
    "V = 0",
    "V = 1 / (h + 1) ^ 2",
    "V ~ Beta(1, h ^ 1.01)",
    "V ~ Beta(1, h * log(h + 1) ^ 2)",
    "V ~ Beta(1 / h, h)",
    "V ~ Beta(1, exp(h))",
    "V ~ Beta(1, h ^ steep)",
    "V ~ Beta(1, h ^ s)",
    "V ~ Beta(1, 1 + on * h ^ 2)",
    "V ~ Beta(1, 1 + j * h ^ 2)",
    "V ~ Uniform(0, 1 / h ^ 2)",
    "V ~ Bernoulli(1 / h ^ 2)",
    "V ~ Bernoulli(maybe)",
    "V ~ Spike(0, 1, Beta(1, 1))",
    "V ~ Spike(0, 1 - 1 / h, Beta(1, h))",
    "V ~ Spike(1, 1 / (h + 1) ^ 2, Beta(1, h ^ 2))",
    "V = U * p ^ h",
    "V = U * exp(-s * h)",
    "V = U * exp(-sqrt(h))",
    "V = U * on",
    "V = U * maybe",
    "V = U * (z > 0)",
    "V = min(U, 1 / h ^ 2)",
    "V = logistic(c - h)",
    "V = logistic(c - 2 * log(h))",
    "V = logistic(c + z * h)",
    "V = Phi(c - h)",
    "V = if h < 5 then U else 0",
    "V = if B then U / h ^ 2 else 0",
    "V = U * f",
    "V = U * k / (1 + k)",
    "V = U * min(1, abs(x))",
    "V = U / (1 + h ^ 2 * x ^ 2)",
    "V = U / (1 + h ^ 2 * f)",
    "V = U / (if x > 0 then h ^ 2 else h)",
    "V = U * exp(-h * x ^ 2)",
    "V = U * exp(-h * maybe)",
    "V = U / h ^ w",
    "V = logistic(c + x * h)",
    "V(f) ~ Beta(1, 1 + f * h ^ 2)",
    'V = if g == "a" then U else 0',
    "V = if x == 3 then 0 else U",
    "V = U * max(0, 1 - abs(x - W))",
    "V = if abs(x - W) < 1 then U else 0",
    "V = U * max(0, 1 - abs(x - z))",
]

# These leave mass over for reasons that the analysis need not find.
NEVER_PROVED = [
    "V = B * (1 - B)",
    "V = U * exp(if f then -inf else 0)",
    "V = U / (1 + E + (if f then inf else 0))",
    "V = U * logistic(E * (if f then -inf else 1))",
    "V = (U < 0.3) * (U > 0.7)",
    "V = min(max(0, U - 0.7), max(0, 0.3 - U))",
    "V = if U < 0.3 then (if U > 0.7 then 1 else 0) else 0",
    "V = if B then 1 - B else 0",
    "V = if U < 1 / h then U else 0",
    "V = if U < 1 / h ^ 2 then 0.5 else 0",
    "V = if c > h then U else 0",
    "V = if c - c > 0 then U else 0",
    "V = if U > s then U else 0",
    "V = U * min(1, abs(x - z))",
    "V = U * sin(x) ^ 2",
    "V = U * min(1, abs(j - 2))",
    "V = U * min(1, abs(z - z))",
    "V = min(1, abs((h + 0.5 / h ^ 2) - h))",
    "V = U * exp(-h ^ 50 / h ^ 40)",
    "V = U * exp(-log(h + 1) ^ 2)",
    "V = Phi(c - log(h))",
    "V = U / h / log(h + 2) / log(log(h + 20)) ^ 2",
    "V = if h < 1e12 then U else 0",
    "R ~ Bernoulli(1 / h); V = R * (1 - R)",
    "R ~ Beta(1 / h, 1); V = R / h",
    "R ~ Beta(1, h); V = R * R",
    "R ~ Beta(1, h); V = R ^ 2",
    "R ~ Normal(-h, 1); V = logistic(R)",
    "R ~ Gamma(h, 1); V = exp(-R)",
    "R ~ Poisson(h); V = 0.5 ^ (R + 1)",
    "R ~ Uniform(0, U); V = if R > U then 1 else 0",
    "Z(x) ~ GP(Matern32(1 / h, 1)); V = if Z(x) > 1 then U else 0",
    "R(g) ~ Normal(0, 1); V = if R(g) > R(g) then 1 else 0",
]

# These use all of the mass, through rare large sticks.
NEVER_REFUTED = [
    "V = exp(-h * W)",
    "V = W ^ h",
    "R ~ Cauchy(0, 1); V = logistic(R - h)",
    "V = U / (1 + h ^ 2 * B)",
    "V = U * exp(-h * B)",
    "V = logistic(c * h)",
    "V = if U < 1 / h then 1 else 0",
    "V = if sin(h) > 0 then U else 0",
]


@pytest.mark.parametrize("masses", EXHAUSTED)
def test_sticks_that_use_all_of_the_mass(masses):
    assert verdict(masses) == ""


@pytest.mark.parametrize("masses", LEFT_OVER)
def test_sticks_that_leave_mass_over_need_null(masses):
    assert verdict(masses) == "mass-not-exhausted"
    assert verdict(masses, "null") == ""


@pytest.mark.parametrize("masses", NEVER_PROVED)
def test_no_false_proof(masses):
    assert verdict(masses) in ("mass-not-exhausted", "mass-unproven")


@pytest.mark.parametrize("masses", NEVER_REFUTED)
def test_no_false_refutation(masses):
    assert verdict(masses) in ("", "mass-unproven")


@pytest.mark.parametrize(
    ("masses", "rest", "code"),
    [
        ("V = U", "components 3", "mass-not-exhausted"),
        ("V ~ Spike(1, 0.9, Beta(1, 1))", "components 3", "mass-not-exhausted"),
        ("V = if h == 4 then 1 else U", "components 3", "mass-not-exhausted"),
        ("V = if h == 3 and x > 0 then 1 else U", "components 3", "mass-not-exhausted"),
        ("V = if h == 3 then 1 else U", "components 3", ""),
        ("V = if h < 2 * power then U else 1", "components 3", ""),
        ("V ~ Spike(1, h == 3, Beta(1, 1))", "components 3", ""),
        ("V = U", "components 3; null", ""),
        ("V = U", "components 0; null", "support"),
        ("V = U", "components 2.5; null", "support"),
        ("V = U", "components j; null", "type"),
    ],
)
def test_a_limited_number_of_sticks(masses, rest, code):
    assert verdict(masses, rest) == code


def test_the_proof_is_made_again_with_a_runs_constants():
    from ddplang.api.model import examine

    source = model("const power = 1", masses="V ~ Beta(1, h ^ power)")
    assert [error.code for error in examine(source, {"y": [1.0]}, {"power": 2}).errors] == ["mass-not-exhausted"]


def test_the_proof_is_made_again_with_the_summaries():
    source = model(masses="V ~ Beta(1, h ^ mean(w))")
    assert [codes(source, {"y": [1.0], "w": [w]}) for w in (0.5, 2)] == ["", "mass-not-exhausted"]


TAIL = "tail { locations { mu ~ Normal(0, 5) }; masses dirichlet(1) }"


@pytest.mark.parametrize(
    ("head", "tail", "code"),
    [
        ("A { mu = 0 }; B { mu ~ Normal(A.mu, 1) }; masses ~ Dirichlet(1, 1, 1)", TAIL, ""),
        ("A { mu = 0 }; B { mu = 1 }; masses ~ Dirichlet([1, 1])", "", ""),
        ("A { mu = 0; V ~ Beta(1, 1) }; B { mu = 1; V = A.V / 2 }", TAIL, ""),
        ("A { mu = 0; b ~ Normal(0, 1); V = logistic(b * x) }; B { mu = 1 }", "", ""),
        ("A { mu = 0; V ~ Beta(1, 1) }; B { mu = 1; V = 1 }", "", ""),
        ("A { mu = 0; V ~ Beta(1, 1) }; B { mu = 1; V ~ Beta(1, 1) }", "", "mass-not-exhausted"),
        ("A { mu = 0; V = 0.5 }", TAIL.replace("dirichlet(1)", "dirichlet(h ^ 2)"), "mass-not-exhausted"),
        ("A { mu = 0 }; B { mu = 1 }; masses ~ Dirichlet(1, 1)", TAIL, "head-mismatch"),
        ("A { mu = 0 }; B { mu = 1 }; masses ~ Dirichlet(1, 1, 1)", "", "head-mismatch"),
        ("A { mu = 0 }; masses ~ Beta(1, 1)", TAIL, "head-mismatch"),
        ("A { nu = 0 }; masses ~ Dirichlet(1, 1)", TAIL, "head-mismatch"),
        ("A { mu = 0 }; masses ~ Dirichlet(1, 1)", TAIL.replace("mu", "nu"), "head-mismatch"),
        ("A { mu = 0 }; B { mu = 1 }", TAIL, "head-mismatch"),
        ("A { mu = 0; V = 0.5 }; B { mu = 1 }", TAIL, "head-mismatch"),
        ("A { mu = 0; V = 0.5 }; masses ~ Dirichlet(1, 1)", TAIL, "head-mismatch"),
        ("", TAIL, "head-mismatch"),
        ("A { mu = 0; V ~ Gamma(1, 1) }", TAIL, "support"),
        ("A { mu = 0; V = logistic(G.mu) }; B { mu = 1 }", "", "type"),
        ("A { mu = 0; V = 0.5 }; A { mu = 1 }", "", "duplicate-name"),
    ],
)
def test_heads(head, tail, code):
    assert codes(f"data y, x: real\nmixture G {{ head {{ {head} }}\n{tail} }}\nkernel y ~ Normal(mu, 1)") == code


@pytest.mark.parametrize(
    ("noted", "parts"),
    [
        (False, {}),
        (False, {"masses": "V ~ Spike(1, 0.2, Beta(1, 1))"}),
        (False, {"locations": "mu(g) ~ Normal(0, 1)", "kernel": "y ~ Normal(mu(g), 1)"}),
        (False, {"kernel": "y ~ Normal(mu * sd(y), 1)"}),
        (False, {"kernel": "k ~ Binomial(n, logistic(mu))"}),
        (False, {"kernel": "k ~ Spike(0, 0.1, Binomial(n, logistic(mu)))"}),
        (True, {"rest": "components 4; null"}),
        (True, {"masses": "U ~ Beta(1, 1); V = if h == 4 then 1 else U"}),
        (True, {"kernel": "y ~ Normal(mu + x, 1)"}),
        (True, {"extra": "a(g) ~ Normal(0, 1)", "kernel": "y ~ Normal(mu + a(g), 1)"}),
    ],
    ids=str,
)
def test_the_note_on_full_support(noted, parts):
    found = [(finding.code, finding.severity) for finding in ddplang.check(model(**parts))]
    assert found == [("not-full-support", "note")] * noted


def test_the_mend_for_a_group_outside_the_mixture_is_valid():
    [note] = ddplang.check(model(kernel='y ~ Normal(mu + (g == "a"), 1)'))
    location = note.help.split("`")[1].replace("f(", "e(")
    assert ddplang.check(model(locations=location, kernel='y ~ Normal(e(g) + (g == "a"), 1)')) == []
