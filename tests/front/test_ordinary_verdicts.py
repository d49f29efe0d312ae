"""Forms that toxicologists, pharmacologists and biostatisticians write are proved, with and without their data."""

import pytest

from ddplang.api.model import examine

SHARED = """
data y, u, v, x: real; data t, w, dose: positive; data k, n: count; data f: flag; data arm: group
data level: real; data share: real
g ~ Beta(1, 9); p ~ Beta(1, 1); q ~ Uniform(0, 1); se ~ Beta(8, 2); sp ~ Beta(8, 2); r ~ Uniform(-1, 1)
a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1); s ~ HalfNormal(1); s2 ~ Gamma(2, 2); s3 ~ LogNormal(0, 1)
ka ~ LogNormal(0, 1); ke ~ LogNormal(-2, 1); vol ~ LogNormal(3, 1); cl ~ LogNormal(1, 1); hill ~ Gamma(2, 1)
fast ~ Truncated(LogNormal(0, 1), lower = ke); top ~ Uniform(g, 1); lag ~ Uniform(0, min(t))
parts ~ Dirichlet(1, 1, 1); S ~ InvWishart(4, diag([1, 1])); steep ~ Truncated(Gamma(2, 1), lower = 1)
"""
TABLE = {
    **dict.fromkeys("yuvx", [-1.5, 0.0, 2.0, 7.0]),
    **{"t": [0.25, 1, 6, 48], "w": [0.1, 0.5, 0.2, 0.9], "dose": [4, 4, 320, 320], "level": [0, 0.07, 10, 1000]},
    **{"k": [0, 1, 2, 2], "n": [2, 5, 50, 3], "f": [0, 1, 0, 1], "arm": list("abca"), "share": [0, 0.3, 1, 0.5]},
}

RISKS = [
    "if x > 0 then g + (1 - g) * logistic(s * log(x)) else g",
    "g + (if level > 0 then (1 - g) * Phi(a + s * log(level)) else 0)",
    "if f then g + p - g * p else g",
    "g + (1 - g) * (1 - exp(-s * level ^ steep))",
    "g + (1 - g) * (1 - exp(-s * level - s2 * level ^ 2 - s3 * level ^ 3))",
    "1 - (1 - g) * exp(-s * level)",
    "g + (top - g) * level ^ hill / (s ^ hill + level ^ hill)",
    "g + (p - p * g) / (1 + exp(-a - s * log(dose)))",
    "p * g + (p - p * g) * logistic(a + b * x)",
    "q + (p - q) / (1 + (dose / s) ^ hill)",
    "(q * s + p * level) / (s + level)",
    "(g + s * level) / (1 + s * level)",
    "1 - (1 + s * level / s2) ^ -s2",
    "1 - (1 - (g + (1 - g) * logistic(a + b * x))) ^ n",
    "p * se + (1 - p) * (1 - sp)",
    "1 - sp + p * (se + sp - 1)",
    "p * se / (p * se + (1 - p) * (1 - sp))",
    "(1 - p) * sp / ((1 - p) * sp + p * (1 - se))",
    "se - (se + sp - 1) * (1 - p) ^ n",
    "p * (se * q + g * (min(se, q) - se * q)) + (1 - p) * (1 - sp) ^ 2",
    "p * s / (1 - p + p * s)",
    "exp(a) / (1 + exp(a) + exp(b))",
    "(top - g) / (1 - g)",
    "p + (1 - p) * exp(-(t / s) ^ hill)",
    "p * exp(-s * t) + (1 - p) * exp(-s2 * t)",
    "(1 - p) * (exp(-s * t) - exp(-s * (t + w)))",
    "Phi(a + s - b * x) - Phi(a - b * x)",
    "s / (s + s2) * (1 - exp(-(s + s2) * t))",
    "p ^ 2 + 2 * p * (1 - p) * q",
    "p * share + q * (1 - share)",
    "p * f + q * (1 - f)",
    "parts[1] * se + parts[2] * p * q + parts[3] * (1 - sp)",
    "parts[1] / (1 - parts[3])",
    "1 - p ^ (1 - exp(-s * t))",
]
CURVES = [
    "dose * ka / (vol * (ka - ke)) * (exp(-ke * t) - exp(-ka * t))",
    "dose * ka * (exp(-ka * t) - exp(-ke * t)) / vol / (ke - ka)",
    "p * level / vol * ka / (ka - cl / vol) * (exp(-cl / vol * t) - exp(-t * ka)) + s",
    "dose * ka / (vol * ka - cl) * (exp(-(cl * t) / vol) - exp(-ka * t))",
    "dose * exp(a + b - c) * (exp(-exp(a) * t) - exp(-exp(b) * t)) / (exp(b) - exp(a))",
    "dose / vol / (1 - ke / ka) * exp(-ke * t) * (1 - exp(-(ka - ke) * t))",
    "dose * ka / (ka - ke) * exp(-ke * t) - dose * ka / (ka - ke) * exp(-ka * t)",
    "dose * ka / (vol * (ka - ke)) * (exp(-ke * (t - lag)) - exp(-ka * (t - lag)))",
    "if t > s then ka / (ka - ke) * (exp(-ke * (t - s)) - exp(-ka * (t - s))) else s2",
    "(exp(-ke * t) - exp(-(if f then ka else s) * t)) / ((if f then ka else s) - ke)",
    "exp(-ke * t) - exp(-fast * t)",
    "exp(-ke * t) - exp(-(ke + s) * t)",
    "dose / cl * (1 - exp(-ke * min(t, w))) * exp(-ke * max(t - w, 0))",
    "dose / vol * exp(-ke * t) / (1 - exp(-24 * ke))",
    "ka + ke + cl - sqrt((ka + ke + cl) ^ 2 - 4 * ka * ke)",
    "s + (s2 - s) * level / (s3 + level)",
    "s * (s2 - (s2 - 1) * exp(-(s3 * level) ^ hill))",
    "s * (1 - p * level / (s3 + level))",
    "s * (s3 ^ hill + q * dose ^ hill) / (s3 ^ hill + dose ^ hill)",
    "(t + w) ^ hill - t ^ hill",
    "(exp(a * t) - 1) / a",
    "s * f + s2 * (1 - f)",
    's * (arm == "a") + s2 * (arm != "a")',
    "if f then s * (n - 2) else s",
    "sqrt(s ^ 2 + s2 ^ 2 + 2 * r * s * s2)",
    "sqrt(s ^ 2 / n + (s2 * (a + b * x)) ^ 2)",
    "1 + (n - 1) * p",
    "a ^ 2 - a * b + b ^ 2",
]
KERNELS = [
    "w ~ Gamma((n - 1) / 2, (n - 1) / (2 * s ^ 2))",
    "w ~ Gamma(n / 2 - 0.5, scale = 2 * s2 / (n - 1))",
    "y ~ Normal(a, s / sqrt(n))",
    "y ~ Normal(a, var = s2 * level + s)",
    "w ~ Beta(p * s, s - p * s)",
    "w ~ Beta(p * (1 / q - 1), (1 - p) * (1 / q - 1))",
    "w ~ Beta(p * (p * (1 - p) / (q * p * (1 - p)) - 1), 1)",
    "k ~ BetaBinomial(n, (g + (1 - g) * p) * (1 - q) / q, (1 - (g + (1 - g) * p)) * (1 - q) / q)",
    "k ~ Poisson(s * level * exp(a))",
    "k ~ NegBinomial(s, s / (steep - 1))",
    "y ~ Normal(logit(g + (1 - g) * p), 1)",
    "y ~ Normal(log(-log(p + (1 - p) * exp(-s * t))), 1)",
    "y ~ Normal(log(dose / vol) + log(ka) + log((exp(-ke * t) - exp(-ka * t)) / (ka - ke)), s)",
    "y ~ Normal(log(s2 ^ 2 / sqrt(s ^ 2 + s2 ^ 2)), sqrt(log(1 + s ^ 2 / s2 ^ 2)))",
    "t ~ Weibull(hill, (s * exp(a * f)) ^ (-1 / hill)) censored right if f",
    "(y, u) ~ MvNormal([a, b], [[s, r * sqrt(s * s2)], [r * sqrt(s) * sqrt(s2), s2]])",
    "(y, u) ~ MvNormal([a, b], [[exp(2 * a), r * exp(a) * exp(b)], [r * exp(a) * exp(b), exp(2 * b)]])",
    "(y, u) ~ MvNormal([a, b], [[s ^ 2 + t, r * s * s2], [r * s * s2, s2 ^ 2 + w]])",
    "(y, u) ~ MvNormal([a, b], S + [[t, 0.5 * sqrt(t * w)], [0.5 * sqrt(t * w), w]])",
    "(y, u) ~ MvNormal([a, b], S / n + s * [[1, 1], [1, 1]])",
    "(y, u) ~ MvNormal([a, b], [[s, a * s], [a * s, a ^ 2 * s + s2]])",
    "(y, u) ~ MvNormal([a, b], if f then [[1, r], [r, 1]] else [[s, p * s], [p * s, s]])",
    "(y, u) ~ MvNormal([a, b], [[1, r ^ n], [r ^ n, 1]] / w)",
    "(y, u, v) ~ MvNormal([a, b, c], [[1, p, q], [p, 1, p * q + r * sqrt((1 - p ^ 2) * (1 - q ^ 2))], "
    "[q, p * q + r * sqrt((1 - p ^ 2) * (1 - q ^ 2)), 1]])",
]
# The priors, the entry in row i and column j at lag d, and the diagonal.
MATRICES = {
    "AR(1)": ("r ~ Uniform(-1, 1)", "r ^ {d}", "1"),
    "stationary AR(1)": ("r ~ Uniform(-1, 1); s ~ Gamma(1, 1)", "s / (1 - r ^ 2) * r ^ {d}", "s / (1 - r ^ 2)"),
    "scaled AR(1)": ("u ~ Beta(2, 2); r = 2 * u - 1", "r ^ {d} * s{i} * s{j}", "s{i} ^ 2"),
    "AR(1) in time": ("range ~ Gamma(2, 2)", "exp(-{d} / range)", "1"),
    "AR(1) with a nugget": ("r ~ Uniform(-1, 1)", "s0 ^ 2 + s1 ^ 2 * r ^ {d}", "s0 ^ 2 + s1 ^ 2 + s2 ^ 2"),
    "equal correlations": ("r ~ Uniform(-1 / ({size} - 1), 1)", "r", "1"),
    "scaled equal correlations": ("r ~ Uniform(-1 / ({size} - 1), 1)", "s{i} * r * s{j}", "s{i} * s{i}"),
    "variances": ("r ~ Beta(1, 1)", "r * sqrt(s{i} * s{j})", "s{i}"),
    "variance components": ("", "s0 + s1 * ({i} < 2 and {j} < 2)", "s0 + s1 * ({i} < 2) + s2"),
    "one factor": ("", "a{i} * a{j}", "a{i} ^ 2 + s{i}"),
    "two factors": ("", "a{i} * a{j} + b{i} * b{j}", "a{i} ^ 2 + b{i} ^ 2 + s{i} ^ 2"),
    "random slopes": (
        "r ~ Uniform(-1, 1)",
        "s0 ^ 2 + r * s0 * s1 * ({i} + {j}) + s1 ^ 2 * {i} * {j}",
        "s0 ^ 2 + 2 * r * s0 * s1 * {i} + s1 ^ 2 * {i} ^ 2 + s2 ^ 2",
    ),
}


def found(source, data=None):
    return [finding.code for finding in examine(source, data).findings]


def matrix_model(priors, entry, diagonal, size):
    cells = [[(diagonal if i == j else entry).format(i=i, j=j, d=abs(i - j)) for j in range(size)] for i in range(size)]
    names = ", ".join(f"y{i}" for i in range(size))
    draws = [f"s{i} ~ HalfNormal(1); a{i} ~ Normal(0, 1); b{i} ~ Normal(0, 1)" for i in range(max(size, 3))]
    kernel = f"kernel ({names}) ~ MvNormal({[0] * size}, {str(cells).replace(chr(39), '')})"
    return "\n".join([f"data {names}: real", priors.format(size=size), *draws, kernel])


ALL = [*(f"k ~ Binomial(n, {risk})" for risk in RISKS), *(f"y ~ Normal(log({each}), 1)" for each in CURVES), *KERNELS]


@pytest.mark.parametrize("kernel", ALL)
def test_ordinary_kernels(kernel):
    assert found(f"{SHARED}kernel {kernel}", TABLE) == []


@pytest.mark.parametrize("size", [2, 5, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", MATRICES)
def test_structured_covariances(name, size):
    assert found(matrix_model(*MATRICES[name], size)) == []


@pytest.mark.parametrize("size", [3, 7, 12])
@pytest.mark.parametrize(
    ("priors", "entry"), [("r ~ Uniform(-1.05 / ({size} - 1), 1)", "r"), ("r ~ Uniform(-1, 1.05)", "r ^ {d}")]
)
def test_correlations_that_reach_a_little_too_far(priors, entry, size):
    assert found(matrix_model(priors, entry, "1", size)) == ["support"]
