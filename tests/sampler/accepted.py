"""Random masses and kernels, many of them invalid. Those that the checker accepts are tried on prior draws."""

import random
import warnings

import numpy as np
import polars

import ddplang
from ddplang.diagnostics import DataError

SOURCE = """
data y, x: real; data f: flag; data g: group
order o on g {{ a <= b <= d; a <= c <= d }}
s ~ Uniform(0.6, 0.9); z ~ Normal(0, 1); p ~ Dirichlet(9, 9, 9)
mixture G {{
  locations {{ mu(g) ~ Ordered(o, start = Normal(0, 1), step = {step}); e ~ Normal(0, 1); r ~ Uniform(0.5, 2) }}
  masses {{ U ~ Beta(2, 1); W ~ Normal(0, 1); V = {stick} }}
  {rest}
}}
kernel y ~ {law}
"""
PLAIN = {"step": "HalfNormal(1)", "stick": "U", "rest": "", "law": "Normal(mu(g), 1)"}
# A valid stick must also use up the mass within the sticks that a run allows, so none falls as 1 / h.
SHARES = [
    *("U", "U", "s", "1", "2 * U", "W", "abs(W)", "min(1, abs(W))", "logistic(W + x)", "Phi(z / 9)", "p[1] + p[2]"),
    *("p[1] + s", "h ^ -0.1", "h ^ -2", "exp(-h)", "s ^ h", "f", "W > 0", "x > 0", "abs(sin(x))", "1 / (4 - h)"),
    '(g == "a") / 2 + 0.5',
]
JOINS = ["({}) * ({})", "max({}, {})", "(({}) + ({})) / 2", "if f then {} else {}", "if h == 3 then {} else {}"]
JOINS += ["1 - (1 - ({})) * (1 - ({}))"]
RESTS = ["", "", "", "components 3", "components 3; null"]
STEPS = ["HalfNormal(1)", "Spike(0, 0.5, Gamma(2, 2))", "Uniform(0, s)", "Uniform(-s, 1)", "Spike(z, 0.5, Gamma(2, 2))"]
LINKS = [
    *("{}", "{}", "-({})", "-({})", "({}) * r", "({}) * e", "({}) * x", "({}) * abs(z)", "({}) + e * x", "({}) ^ 2"),
    *("({}) ^ 3 / 9", "abs({})", "max({}, e)", "logistic({})", "1 / (1 + exp({}))", "sin({})", "({}) - mu(g) / 2"),
    *('({}) - 3 * (g == "b")', "if {} > 0 then 1 else 0", "if {} > e then z else 0", "({}) * (1 - 2 * f)"),
]
LAWS = [
    *("Normal({}, r)", "Normal(0, exp({}))", "Normal({0}, exp({0}))", "Laplace({}, s)", "Uniform(-99, exp({}))"),
    *("Truncated(Normal({}, r), lower = 0)", "Truncated(Cauchy({}, s), -1, 1)", "Truncated(Normal(0, 1), lower = {})"),
    *("Spike(0, s, Normal({}, 1))", "Spike({}, s, Normal(0, 1))", "Spike(0, logistic({}), Normal(0, 1))"),
    *("Spike(0, logistic({}), HalfNormal(1))", "Spike(0, s, Gamma(exp({}), r))", "Spike(0, s, Gamma(r, exp({})))"),
    *("Spike(0, s, Weibull(exp({}), 1))", "Spike(0, s, InvGamma(2, exp({})))", "Beta(r, exp({}))"),
]
CELLS = {"g": list("abcd") * 2, "x": [-1.0] * 4 + [0.0] * 4, "f": [0] * 4 + [1] * 4}
GRID = np.array([-1e300, -3, -1, -0.5, 0, 0.2, 0.5, 0.9, 2, 5, 1e300])


def masses(rng):
    return {"stick": rng.choice(JOINS).format(*rng.choices(SHARES, k=2)), "rest": rng.choice(RESTS)}


def kernel(rng):
    link = rng.choice(LINKS).format(rng.choice(LINKS).format("mu(g)"))
    return {"step": rng.choice(STEPS), "law": rng.choice(LAWS).format(link)}


def accepted(rng, part):
    while True:
        parts = part(rng)
        if all(each.severity != "error" for each in ddplang.check(SOURCE.format(**PLAIN | parts))):
            return parts


def faults(parts, seed):
    fit = ddplang.compile(SOURCE.format(**parts)).sample(CELLS, chains=1, draws=4, seed=seed, prior_only=True)
    cells = polars.DataFrame(CELLS)  # a table may hold columns that the law does not read
    cdf = np.asarray(fit.cdf(GRID, at=cells)).reshape(-1, 4, len(GRID))
    # Survival shows what the cdf's cap at 1 would hide.
    whole = cdf + np.asarray(fit.survival(GRID, at=cells)).reshape(cdf.shape)
    checks = {
        "the masses do not sum to 1": np.allclose(whole, 1, rtol=0, atol=1e-9),
        "a mass is negative": (np.diff(cdf) > -1e-9).all(),
        "the order is broken": (cdf[:, [0, 0, 1, 2]] >= cdf[:, [1, 2, 3, 3]] - 1e-9).all(),
    }
    return [name for name, holds in checks.items() if not holds]


def main(first, last):
    warnings.simplefilter("ignore")
    for seed in range(first, last):
        rng = random.Random(seed)
        parts = accepted(rng, masses) | accepted(rng, kernel)
        try:
            print(faults(parts, seed) or "holds", parts, flush=True)
        except DataError:  # a stick that is valid for some rows only is checked against the table
            print("refused", parts, flush=True)
