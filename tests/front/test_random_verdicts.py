"""Verdicts on random expressions, against NumPy's values of the same text at draws from the priors."""

import random

import numpy as np
import pytest
from scipy.special import expit

import ddplang

PRIORS = """data y, u, v: real; data f: flag; data x: real; data w: positive; data g: group
p ~ Beta(1, 1); q ~ Uniform(p, 1); r ~ Uniform(-1, 1); s ~ Exponential(1); t ~ Exponential(1); z ~ Normal(0, 1)
j ~ Poisson(1); maybe ~ Spike(0, 0.5, Beta(1, 1)); parts ~ Dirichlet(1, 1, 1); A = parts[1]; B = parts[2]
order o on g { a <= b }; mu(g) ~ Ordered(o, start = Normal(0, 1), step = HalfNormal(1)); m = mu(g)
"""
TABLE = {"y": [0, 0, 0], "u": [0] * 3, "v": [0] * 3, "x": [0, 0.25, 1], "w": [2, 0.5, 1], "f": [0, 1, 0], "g": [*"aba"]}
FUNCTIONS = {"exp": np.exp, "logistic": expit, "sqrt": np.sqrt, "abs": abs, "min": np.minimum, "max": np.maximum}
FORMS = [
    *["(@ + @)", "(@ - @)", "(@ * @)", "(1 - @)"] * 2,
    *["(@ / @)", "(@ ^ 2)", "(# + (1 - #) * @)", "(# / (# + @))", "(# * @ + (1 - #) * @)", "(# * # - # * @ + @)"],
    *["exp(-@)", "logistic(@)", "sqrt(@)", "abs(@)", "min(@, @)", "max(@, @)", "(exp(# * @) - exp(# * @))"],
    *["(sqrt(# * # + @) - #)", "pick(# > @, # - @, @)", "((exp(#) - exp(z)) / (# - z))"],
]
MATRICES = [
    "[[D, A, B], [A, D, C], [B, C, D]]",
    "[[1, A, A * B], [A, 1, B], [A * B, B, 1]]",
    "[[D + A * A, A * B, A * C], [A * B, B * B + E, B * C], [A * C, B * C, C * C + 1]]",
]
COUNTS = [20, pytest.param(400, marks=pytest.mark.slow)]


def _draws(size=6000):
    rng = np.random.default_rng(0)
    p, rows, parts = rng.random(size), rng.integers(3, size=size), rng.dirichlet([1, 1, 1], size)
    values = {name: np.array(TABLE[name], float)[rows] for name in "xwf"}
    values |= {"p": p, "q": rng.uniform(p, 1), "r": rng.uniform(-1, 1, size), "j": 1.0 * rng.poisson(1, size)}
    values |= {"s": rng.exponential(size=size), "t": rng.exponential(size=size), "z": rng.normal(size=size)}
    return values | {"maybe": rng.random(size) * (rng.random(size) < 0.5), "A": parts[:, 0], "B": parts[:, 1]}


DRAWS = _draws()


def _expression(rng, names, depth):
    """Its text in ddp, and in Python."""
    if not depth or rng.random() < 0.15:
        return (rng.choice([*names, *names, "1", "2", "0.5"]),) * 2
    form, repeated = rng.choice(FORMS), _expression(rng, names, depth // 2)
    parts = [_expression(rng, names, depth - 1) for _ in range(form.count("@"))]
    own = "(if # > @ then # - @ else @)" if form.startswith("pick") else form
    forms = enumerate([own, form.replace("^", "**")])
    return tuple(
        each.replace("@", "{}").format(*(part[k] for part in parts)).replace("#", repeated[k]) for k, each in forms
    )


def _values(python, **more):
    with np.errstate(all="ignore"):
        return eval(python, FUNCTIONS | DRAWS | more | {"pick": np.where}) + 0 * DRAWS["p"]


def _verdict(kernel):
    return {finding.code for finding in ddplang.check(f"{PRIORS}kernel {kernel}", TABLE)}


@pytest.mark.parametrize("count", COUNTS)
def test_a_proved_probability_is_one(count):
    rng, proved = random.Random(1), 0
    for _ in range(count):
        text, python = _expression(rng, rng.sample(sorted(DRAWS), 3), 3)
        if not _verdict(f"y ~ Spike(0, {text}, Normal(0, 1))"):
            values, proved = _values(python), proved + 1
            assert (abs(values - 0.5) < 0.5 + 1e-6).mean() > 0.998, text  # rounding may spoil a few
    assert proved > count / 10


@pytest.mark.parametrize("count", COUNTS)
def test_a_proved_scale_is_positive_and_an_identity_is_never_refuted(count):
    rng, proved = random.Random(2), 0
    for _ in range(count):
        text, python = _expression(rng, rng.sample(sorted(DRAWS), 3), 3)
        if not _verdict(f"y ~ Normal(0, {text})"):
            proved += 1
            assert (_values(python) > 0).mean() > 0.97, text  # and a few underflow
            # This is positive too, though it overflows and loses its digits, and the checker cannot prove it.
            assert _verdict(f"y ~ Normal(0, exp({text}) - 1 - {text})") <= {"support-unproven"}, text
    assert proved > count / 10


@pytest.mark.parametrize("count", COUNTS)
def test_a_proved_order_holds(count):
    rng, proved = random.Random(3), 0
    low = np.random.default_rng(1).normal(0, 1.5, len(DRAWS["p"]))
    for _ in range(count):
        moving = rng.choice(["m", "logistic(m)", "exp(m)"])
        text, python = _expression(rng, [moving, moving, *rng.sample(sorted(DRAWS), 2)], 2)
        if moving in text and not _verdict(f"y ~ Normal({text}, 1)"):
            before, after, proved = _values(python, m=low), _values(python, m=low + 0.7), proved + 1
            assert not (after < before - 1e-6 * (1 + abs(before))).any(), text
    assert proved > count / 10


@pytest.mark.parametrize("count", COUNTS)
def test_a_proved_covariance_is_one(count):
    rng, proved = random.Random(4), 0
    for _ in range(count):
        a, b, c, d, e = (_expression(rng, rng.sample("prqsAj", 2), rng.choice([0, 0, 1])) for _ in range(5))
        form = rng.choice(MATRICES)
        text, python = (
            form.translate(dict(zip(b"ABCDE", (x[k] for x in (a, b, c, d, e)), strict=True))) for k in (0, 1)
        )
        if not _verdict(f"(y, u, v) ~ MvNormal([0, 0, 0], {text})"):
            with np.errstate(all="ignore"):
                entries = sum(eval(python, FUNCTIONS | DRAWS | {"pick": np.where}), [])
            matrices, proved = (
                np.stack(np.broadcast_arrays(*entries, DRAWS["p"])[:-1], -1).reshape(-1, 3, 3),
                proved + 1,
            )
            assert (np.linalg.eigvalsh(matrices)[:, 0] > 0).mean() > 0.998, text
    assert proved
