"""Seeded valid programs, each made of one choice from every list of blocks."""

import random
import re
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import ddplang
from ddplang.api.model import Model
from ddplang.plan.choosing import CARRIED, LINEAR, NEWTON
from ddplang.plan.rules import RULES

SPECIALISED = (*(name for name in RULES if name != "slice"), LINEAR, NEWTON, CARRIED, "urn")

# `t`, `w` and `known` are constant within each unit `u`.
TABLE = {
    "x": [-1.0, 0.4, -0.3, 1.0, 0.1, 0.4, -0.7, 0.8, 0.6, -0.1],
    "g": list("abcdabcdab"),
    "n": [3, 5, 1, 8, 4, 6, 2, 5, 7, 3],
    "total.y": [2, 6, 1, 4, 0, 3, 9, 2, 2, 5],
    "u": list("pqrqsrtsrv"),
    "t": [0.5, -1.0, 0.2, -1.0, 1.0, 0.2, -0.4, 1.0, 0.2, 0.0],
    "w": list("efefeefeef"),
    "site": list("ijkjiklikm"),
    "known": ["First", *[None] * 9],
}
_COLUMNS = "data x, t: real\ndata g, u, w, known: group\ndata n: count"

_TREE, _DAG = "order o on g { a <= b <= c; d <= b }", "order o on g { <edges> }"
_STEPS = ["Spike(0, 0.5, HalfNormal(1))", "Spike(0, 0.4, Exponential(2))", "HalfNormal(0.7)"]
_OTHER_STEPS = ["Spike(0, 0.5, Gamma(2, 3))", "LogNormal(-1, 0.5)", "Spike(0, 0.3, Uniform(0, 1))"]

# What each `<name>` in a block may stand for.
_HOLES = {
    "step": _STEPS * 2 + _OTHER_STEPS,
    "real": ["StudentT(6, 0, 0.6)", "Laplace(0, 0.5)", "Logistic(0, 0.4)", "Uniform(-1, 1.5)"]
    + ["Truncated(Cauchy(0, 1), lower = -2, upper = 2)", "Truncated(Normal(0, 1), lower = -0.5)"],
    "positive": ["Gamma(3, 3)", "InvGamma(5, 4)", "Exponential(2)", "Weibull(2, 1)", "LogNormal(0, 0.4)", "Beta(2, 3)"]
    + ["Truncated(HalfCauchy(1), upper = 3)", "Truncated(Gamma(2, 2), lower = 0.3, upper = 2)"],
    "whole": ["Poisson(1.5)", "Binomial(4, 0.4)", "NegBinomial(1, 5)", "BetaBinomial(4, 2, 3)", "Bernoulli(0.4)"]
    + ["Truncated(Poisson(2), lower = 1, upper = 4)", "Spike(0, 0.3, Poisson(2))"],
    "degree": ["1", "2", "3"],
    "way": ["increasing", "decreasing"],
    "edges": ["a <= b <= d; a <= c <= d", "a <= c; a <= d; b <= c; b <= d"],
    "cells": ["Normal(0, 1)", "MvNormal([0, 1, 0, 0.5], [[1, 0.5, 0, 0], [0.5, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 2]])"],
    "elliptical": ["MvNormal(", "MvStudentT(5, "],
    "cov": ["Matern12", "Matern32", "Matern52", "SquaredExp"],
    "knots": ["3", "[-0.8, 0, 0.5, 0.9]"],
    "coef": ["Normal(0, 0.3)", "Spike(0, 0.5, Normal(0.1, 0.4))", "Laplace(0, 0.2)", "HalfNormal(0.2)", "Gamma(2, 12)"]
    + ["Spike(0, 0.4, StudentT(5, 0, 0.3))", "Uniform(-0.4, 0.5)", "Logistic(0, 0.15)"],
}

# The top-level statements, the statements of a component, and the predictor that they make.
LOCATIONS = {
    "plain": ("", "mu ~ Normal(0, 1)", "mu"),
    "other real": ("", "mu ~ <real>", "mu"),
    "positive": ("", "mu ~ <positive>", "(mu - 1)"),
    "whole": ("", "k ~ <whole>; mu ~ Normal(0, 0.4)", "(mu + k / 2 - 1)"),
    "line": ("c ~ Normal(0, 0.5)", "mu ~ Normal(0, 1); b ~ Normal(mu / 2, 0.5)", "(mu + b * x + c * t)"),
    "by level": ("v ~ InvGamma(5, 2)", "mu ~ Normal(0, 0.7); e(g) ~ Normal(0, var = v)", "(mu + e(g))"),
    "other by level": ("f(w) ~ <real>", "e(g) ~ <real>; k(w) ~ Bernoulli(0.5)", "((e(g) + f(w) + k(w)) / 2)"),
    "hyperpriors": ("m ~ Normal(0, 0.7); r ~ Gamma(5, 3)", "mu ~ Normal(m, precision = r)", "mu"),
    "random bound": ("m ~ Normal(0, 0.5); r ~ <positive>", "mu ~ Truncated(Normal(0, 0.2 + r), lower = m)", "mu"),
    "spikes": (
        "q ~ Beta(2, 2); c ~ Spike(0, 0.5, Normal(0, 0.5))",
        "mu ~ Spike(0.5, q, <real>); b ~ Spike(0, q, Normal(0.2, 1))",
        "(mu + b * x + c * t)",
    ),
    "vector": (
        "S ~ InvWishart(7, [[2, 0.5], [0.5, 1]]); m ~ MvNormal([0, 0], [[0.3, 0.1], [0.1, 0.2]])",
        "b ~ MvNormal(m, S)",
        "(b[1] + b[2] * x)",
    ),
    "vectors by level": (
        "P ~ Wishart(6, diag(2)); R ~ LKJ(2, 2); e(w) ~ MvStudentT(6, 0, covariance([0.3, 0.5], R))",
        "b(g) ~ MvNormal(0, precision = P)",
        "dot(b(g) + e(w), [1, x])",
    ),
    "shares": ("", "b ~ Dirichlet(2, 1, 3)", "(2 * b[1] - b[2] * x)"),
    "tree": (
        f"{_TREE}; c ~ Normal(0, 0.5)",
        "mu(g) ~ Ordered(o, start = Normal(-0.5, 1), step = <step>)",
        "(mu(g) + c * t)",
    ),
    "learnt tree": (
        f"{_TREE}; q ~ Beta(2, 2); r ~ Gamma(6, 8)",
        "mu(g) ~ Ordered(o, start = <real>, step = Spike(0, q, HalfNormal(r)))",
        "mu(g)",
    ),
    "dag": (_DAG, "mu(g) ~ Ordered(o, start = Normal(-0.5, 1), step = <step>)", "mu(g)"),
    "truncated order": (_DAG, "mu(g) ~ Truncated(<cells>, order = o)", "mu(g)"),
    "shared order": (
        f"{_TREE}; f(g) ~ Ordered(o, start = Normal(0, 0.5), step = <step>)",
        "mu ~ Normal(-0.5, 0.7)",
        "(mu + f(g))",
    ),
    "spline": ("", "mu(x) ~ Spline(<knots>, degree = <degree>, coef = Normal(0, 1))", "mu(x)"),
    "monotone": (
        "",
        "mu(x) ~ Monotone(<way>, <knots>, degree = <degree>, start = Normal(0, 0.7), step = <step>)",
        "mu(x)",
    ),
    "free link": (
        "f(_) ~ Monotone(increasing, [-1.5, 0, 1.5], degree = <degree>, start = Normal(-1, 0.5), step = <step>)",
        "mu ~ Normal(0, 1); b ~ Normal(0, 1)",
        "f(mu + b * x)",
    ),
    "gp": (
        "c ~ Normal(0, 0.5); v ~ InvGamma(6, 3); r ~ Uniform(0.3, 2)",
        "mu(x) ~ GP(<cov>(var = v, range = r))",
        "(c + mu(x))",
    ),
    "own gp": ("", "r ~ Gamma(4, 4); mu(x, t) ~ GP(<cov>(0.8, range = [r, 1]))", "mu(x, t)"),
    "shared gp": (
        "r ~ Gamma(5, 8); f(x) ~ GP(Periodic(r, range = 1, period = 1 + r))",
        "mu ~ Normal(0, 0.7)",
        "(mu + f(x))",
    ),
}

# Further locations, where `x` and `t` are longitude and latitude.
MAPS = {
    "globe": (
        "c ~ Normal(0, 0.5); v ~ InvGamma(6, 3); r ~ Uniform(30, 250)",
        'mu(x, t) ~ GP(<cov>(var = v, range = r, distance = "km"))',
        "(c + mu(x, t))",
    ),
    "own globe": ("", 'r ~ Gamma(4, 0.04); mu(x, t) ~ GP(<cov>(0.8, r, distance = "km"))', "mu(x, t)"),
    "shared globe": (
        'v ~ Gamma(5, 8); r ~ LogNormal(4.5, 0.5); f(x, t) ~ GP(<cov>(v, r, distance = "km"))',
        "mu ~ Normal(0, 0.7)",
        "(mu + f(x, t))",
    ),
}

_SLOPES = ["x", "t", "x * t", "n / 5", "x ^ 2"]
# Further locations, with many coefficients.
REGRESSIONS = {
    "shared linear": ("eta ~ Linear(x, g, x:w, coef = <coef>)", "mu ~ Normal(0, 1)", "(mu + eta)"),
    "own linear": (
        "q ~ Gamma(6, 20)",
        "mu ~ Normal(0, 1); eta ~ Linear(x, t, n, g, x:g, coef = <coef>)",
        "(mu + q * eta)",
    ),
    "linear and levels": (
        "eta ~ Linear(t, n, coef = <coef>); e(g) ~ Normal(0, 0.4)",
        "mu(w) ~ Normal(0, 0.7); own ~ Linear(x, coef = Normal(0, 0.3))",
        "(eta + e(g) + mu(w) + own)",
    ),
    "linear in a covariate": (
        "data c1: real; eta ~ Linear(x, t, coef = <coef>); kernel c1 ~ Normal(eta, 1)",
        "mu ~ Normal(0, 1)",
        "(mu + c1 / 2)",
    ),
    "written out": (
        "",
        "mu ~ Normal(0, 1); " + "; ".join(f"b{k} ~ <coef>" for k in range(len(_SLOPES))),
        "(mu + " + " + ".join(f"b{k} * ({term})" for k, term in enumerate(_SLOPES)) + ")",
    ),
}

# The top-level statements, and those of the tail.
MASSES = {
    "dirichlet": ("", "masses dirichlet(1.5)"),
    "learnt dirichlet": ("M ~ Gamma(3, 2)", "masses dirichlet(M)"),
    "pitman-yor": ("", "masses pitman_yor(0.6, 0.3)"),
    "learnt pitman-yor": ("M ~ Gamma(3, 3); d ~ Uniform(0, 0.7)", "masses pitman_yor(d, M)"),
    "any sticks": ("A ~ Uniform(1, 3)", "masses { V ~ Beta(A, 2) }"),
    "uniform sticks": ("", "masses { V ~ Uniform(0.1, 0.8) }"),
    "by group": ("M ~ Gamma(4, 3)", "masses { V(w) ~ Beta(1, M) }"),
    "logit": ("B ~ Normal(0, 0.5)", "masses { a0 ~ Normal(B, 1); a1 ~ Normal(0, 1); V = logistic(a0 + a1 * t) }"),
    "probit": ("B ~ Normal(0, 0.3)", "masses { Z(w) ~ Normal(0, 1); V = Phi(Z(w) + B) }"),
    "gp sticks": ("reach ~ Gamma(4, 4)", "masses probit_sticks(t, reach)"),
    "dependent dirichlet": ("M ~ Gamma(4, 3)", "masses dependent_dirichlet(t, M * exp(t / 2), 1)"),
    "kernel sticks": ("", "masses kernel_sticks(t, 1.5)"),
    "finite": ("stop ~ Beta(3, 6)", "masses finite(stop, 2)"),
    "three components": ("A ~ Gamma(3, 3)", "masses ~ Dirichlet(A); components 3"),
    "random components": ("more ~ <whole>", "masses ~ Dirichlet(3 / (2 + more)); components 1 + more"),
    "changing": ("", "masses { V ~ Beta(1 + h / 2, 3) }"),
    "changing value": ("", "masses { U ~ Beta(2, 3); V = U * (2 - 1 / h) / 2 }"),
    "cut with null": ("M ~ Gamma(4, 2)", "masses { V ~ Beta(1, M) }; components 3; null"),
    "endless with null": ("", "masses { U ~ Beta(2, 1); V = U * 0.5 ^ h }; null"),
}

# Statements of the head: of each of two components, and then of both.
HEADS = {
    "none": None,
    "joint": ("", "", "masses ~ Dirichlet(2, 1, 3)"),
    "labelled": ("", "", "masses ~ Dirichlet(2, 1, 3)"),
    "sticks": ("V ~ Beta(1, 3)", "a ~ Normal(-1, 1); V = logistic(a + t)", ""),
    "no tail": ("", "", "masses ~ Dirichlet(2, 1.5)"),
}

# The statement that declares a scale, and the scale.
SCALES = {
    "variance": ("s ~ InvGamma(5, 2)", "sqrt(s)"),
    "precision": ("s ~ Gamma(5, 2)", "(1 / sqrt(s))"),
    "sd": ("s ~ Truncated(HalfNormal(0.7), lower = 0.2)", "s"),
    "log-normal": ("s ~ LogNormal(-0.5, 0.3)", "s"),
}

# The response's type and its law, in the predictor {m} and the scale {s}.
KERNELS = {
    "Normal": ("real", "Normal({m}, {s})"),
    "LogNormal": ("positive", "LogNormal({m}, {s})"),
    "StudentT": ("real", "StudentT(3 + {s}, {m}, {s})"),
    "Cauchy": ("real", "Cauchy({m}, {s})"),
    "Laplace": ("real", "Laplace({m}, {s})"),
    "Logistic": ("real", "Logistic({m}, {s})"),
    "HalfNormal": ("positive", "HalfNormal({s} * exp({m}))"),
    "HalfCauchy": ("positive", "HalfCauchy({s} * exp({m}))"),
    "Gamma": ("positive", "Gamma(2 / {s}, scale = exp({m}))"),
    "InvGamma": ("positive", "InvGamma(2 / {s}, exp({m}))"),
    "Exponential": ("positive", "Exponential({s} * exp(-{m}))"),
    "Weibull": ("positive", "Weibull(1 / {s}, exp({m}))"),
    "Beta": ("positive", "Beta(1 + exp({m}), 1 + {s})"),
    "Uniform": ("real", "Uniform({m} - 1 - {s}, {m} + 1)"),
    "Bernoulli": ("count", "Bernoulli(Phi({m} + {s} - 0.6))"),
    "Binomial": ("count", "Binomial(n, logistic({m}))"),
    "BetaBinomial": ("count", "BetaBinomial(n, exp({m}), 2 * {s})"),
    "Poisson": ("count", "Poisson(4 * {s} * exp({m}))"),
    "NegBinomial": ("count", "NegBinomial(3 * exp({m}), 2 / {s})"),
    "Truncated": ("real", "Truncated(Normal({m}, {s}), lower = -1, upper = 2)"),
    "Truncated count": ("count", "Truncated(Poisson(2 * exp({m})), lower = 1)"),
    "Spike": ("real", "Spike(0, logistic(-2 * {s}), LogNormal({m}, {s}))"),
    "Spike count": ("count", "Spike(0, logistic(-2 * {s}), Poisson(3 * exp({m})))"),
}
# Families whose draws or means have no closed form compile slowly, so they have cases of their own.
FURTHER_KERNELS = {
    "own survival": ("positive", "OwnLomax(2 + 1 / {s}, 2 * exp({m}))"),
    "Gumbel": ("real", "Gumbel({m}, {s})"),
    "own bounds": ("real", "OwnWedge({m} - 1, 1 + {s})"),
    "SkewNormal": ("real", "SkewNormal({m}, {s}, 2 * {m})"),
    "LogLogistic": ("positive", "LogLogistic(2 / {s}, exp({m}))"),
    "own truncated": ("positive", "Truncated(OwnLomax(1 / {s}, exp({m})), lower = 0.2, upper = 4)"),
    "Gompertz": ("positive", "Gompertz({s}, exp(-{m}))"),
}
_FURTHER_PRIORS = {
    "real": ["Gumbel(-0.3, 0.5)", "OwnWedge(-1, 2)", "SkewNormal(-0.5, 0.8, 3)"],
    "positive": ["Truncated(OwnLomax(2, 2), upper = 3)", "Gompertz(1, 0.5)", "OwnUnit(2, 3)"],
}
_FAMILIES = """family OwnLomax(a, b): positive { survival(y) = (1 + y / b) ^ -a }
family OwnWedge(m, k): (m, m + 3) { survival(y) = (1 - (y - m) / 3) ^ k }
family OwnUnit(a, b): (0, 1) { cdf(y) = 1 - (1 - y^a)^b }
"""
CENSORING = {
    "none": "",
    "right": "censored right if not seen",
    "left": "censored left if hidden",
    "between": "censored between lo and hi",
    "rounded": "rounded to {width}",
}
# Further kernels: their columns, their locations and their statement.
OTHERS = {
    "none": ("", "", ""),
    "counts": ("data y2: count", "rate ~ Gamma(3, 1)", "kernel y2 ~ Poisson(rate)"),
    "flags": ("data y2: flag", "chance ~ Beta(1, 2)", "kernel y2 ~ Bernoulli(chance)"),
    "vector": (
        "data y2, y3: real",
        "C ~ InvWishart(6, [[2, 1], [1, 2]]); centre ~ MvNormal([0, 1], C / 0.5)",
        "kernel (y2, y3) ~ MvNormal(centre, C)",
    ),
    "vector of a set": (
        'data ys[]: real from "y2", "y3", "y4"',
        "C ~ InvWishart(7, 2 * diag(size(ys))); centre ~ MvNormal(1, C / 0.5)",
        "kernel ys ~ <elliptical>centre, C)",
    ),
}
# Values that a row or unit does not record: the locations of their laws, their statements, and the new predictor.
_CENTRE = "lm ~ Normal(0, 0.5); ls ~ Gamma(6, 10)"
_PAIR = "LS ~ InvWishart(8, [[2, 0.5], [0.5, 1]]); lv ~ MvNormal([0, 0], LS)"
UNOBSERVED = {
    "measured": ("ls ~ Gamma(6, 10)", "latent v0 ~ Normal({m}, ls)", "v0"),
    "intercept": (_CENTRE, "latent v0{per} ~ Normal(lm + t / 2, ls)", "({m} + v0)"),
    "intercept and slope": (_PAIR, "latent v0{per} ~ MvNormal(lv, LS)", "({m} + v0[1] + v0[2] * x)"),
    "frailty": (_CENTRE, "latent v0{per} ~ Gamma(2 / ls, 3 * exp(lm))", "({m} + log(v0))"),
    "bounded": (_CENTRE, "latent v0{per} ~ Uniform(lm - ls, lm + 1)", "({m} + v0)"),
    "spike": (
        _CENTRE,
        "latent v0{per} ~ Spike(0, logistic(lm), Truncated(Laplace(0, ls), lower = -0.5))",
        "({m} + v0)",
    ),
    "count": (_CENTRE, "latent v0{per} ~ Poisson(ls * exp(lm))", "({m} + v0 / 2)"),
    "nested": (_CENTRE, "latent v0{per} ~ Normal(lm, 0.5); latent v1 ~ StudentT(5, v0, ls)", "({m} + v1 / 2)"),
    "blank": (_CENTRE, "data c1: real; kernel c1 ~ Normal(lm, ls)", "({m} + c1 * ls)"),
    "blank positive": (_CENTRE, "data c1: positive; kernel c1 ~ Weibull(1 / ls, exp(lm))", "({m} + log(c1) / 2)"),
    "blank flag": (
        "lm ~ Normal(0, 1)",
        "data c1: flag; f1(c1) ~ Normal(0, 0.7); kernel c1 ~ Bernoulli(logistic(lm))",
        "({m} + f1(c1))",
    ),
    "blank entries": (_PAIR, "data c1, c2: real; kernel (c1, c2) ~ MvNormal(lv, LS)", "({m} + c1 * c2)"),
    "rounded covariate": (_CENTRE, "data c1: real; kernel c1 ~ Normal(lm, ls) rounded to 0.8", "({m} + c1)"),
}
# Responses with levels, whose labels are their codes: the declaration of {y}, shared statements, locations and law.
_GRADE, _ITEMS = "{y}: ordinal [0, 1, 2, 3]", 'y[]: {} [0, 1, 2] from "ya", "yb"'
_COUNTS, _BY_SHARES = 'y[]: count from "ya", "yb", "yc"', "p[y] ~ Dirichlet(0.8); e0[y] ~ Normal(0, 1)"
LEVELS = {
    "shared cuts": (_GRADE, "k0[{y}] ~ Sorted(Normal(0, 1.5))", "", "OrderedLogistic(2 * {m}, k0)"),
    "own cuts": (_GRADE, "", "k0[{y}] ~ Sorted(<real>)", "OrderedProbit({m}, k0 / {s})"),
    "learnt cuts": (_GRADE, "r0 ~ Gamma(6, 4); k0[{y}] ~ Sorted(Gamma(2, r0))", "", "OrderedProbit({m} + 1, k0)"),
    "written cuts": (_GRADE, "", "", "OrderedLogistic({m}, [-1, 0, 2 * {s}])"),
    "ordinals": (
        _ITEMS.format("ordinal"),
        "k0[y] ~ Sorted(Normal(0, 1))",
        "e0[y] ~ Normal(0, 1)",
        "OrderedLogistic({m} + e0, k0)",
    ),
    "own ordinals": (_ITEMS.format("ordinal"), "", "k0[y] ~ Sorted(Normal(0, 1))", "OrderedProbit({m}, k0)"),
    "shares": ("y: group [0, 1, 2]", "a0 ~ Gamma(4, 4)", "p[y] ~ Dirichlet(a0)", "Categorical(p)"),
    "logits": ("y: group [0, 1, 2]", "", _BY_SHARES, "Categorical((p + softmax(e0 * {m})) / 2)"),
    "items": (_ITEMS.format("group"), "p0[y] ~ Dirichlet(3)", "p[y] ~ Dirichlet(4 * p0)", "Categorical(p)"),
    "counts": (_COUNTS, "", "p[y] ~ Dirichlet([0.5, 1, 2])", "Multinomial(p)"),
    "counts by logits": (_COUNTS, "e0[y] ~ Normal(0, 1)", "", "Multinomial(softmax(e0 * {m}))"),
}
# Masses by group: the top-level statements, and the levels. `w` is constant within `site`, and `site` within `u`.
GROUPS = {
    "one level": ("", "masses by w ~ DP(1.5)"),
    "learnt": ("G1 ~ Gamma(3, 2)", "masses by u ~ DP(G1)"),
    "two levels": ("G1 ~ Gamma(4, 2)", "masses by w ~ DP(2); masses by u ~ DP(1 + G1 ^ 2)"),
    "three levels": (
        "data site: group; G1 ~ <positive>",
        "masses by w ~ DP(4 * G1); masses by site ~ DP(3); masses by u ~ DP(G1)",
    ),
}
UNITS = ("rows", "per", "two mixtures", "no mixture")

CHOICES = {
    "locations": list(LOCATIONS),
    "masses": list(MASSES),
    "head": list(HEADS),
    "scale": [*SCALES, *(f"shared {name}" for name in SCALES)],
    "kernel": list(KERNELS),
    "censoring": list(CENSORING),
    "other": list(OTHERS),
    "units": list(UNITS),
}
# Drawn more often: the choices under which the specialised rules and moves apply.
_FAVOURED = {
    "masses": ["dirichlet", "learnt dirichlet", "learnt pitman-yor"],
    "head": ["none"] * 4,
    "kernel": ["Normal"] * 10,
    "censoring": ["none"] * 4,
    "other": ["none"] * 6,
    "units": ["rows"] * 5 + ["per"],
}


@dataclass(frozen=True)
class Case:
    number: int
    choices: dict

    def __str__(self):
        return "-".join([str(self.number), *self.choices.values()]).replace(" ", "_")

    @property
    def source(self):
        text, rng = _program(**self.choices), random.Random(self.number)
        is_further = self.choices["kernel"] in FURTHER_KERNELS
        text = _FAMILIES * is_further + text
        for hole, options in (_HOLES | _FURTHER_PRIORS if is_further else _HOLES).items():
            text = text.replace(f"<{hole}>", rng.choice(options))
        return text

    def model(self, specialised=True):
        """Explicit sticks cannot follow a large discount, so that keeps its urn."""
        off = [name for name in SPECIALISED if name != "urn" or "pitman-yor" not in self.choices["masses"]]
        return Model(ddplang.compile(self.source).program, () if specialised else off)


def _program(
    locations,
    masses,
    head,
    scale,
    kernel,
    censoring,
    other,
    units,
    unobserved=None,
    entry=None,
    groups=None,
    covers=None,
):
    top, own, predictor = (LOCATIONS | MAPS | REGRESSIONS)[locations]
    (declared, sd), (kind, law) = (
        SCALES[scale.removeprefix("shared ")],
        (KERNELS | FURTHER_KERNELS).get(kernel, ("", "")),
    )
    columns, further, further_kernel = OTHERS[other]
    lines, own = [_COLUMNS, columns, top], [own, further]
    names = "lo, hi" if censoring == "between" else "y"
    if kernel in LEVELS:
        response, shared, located, law = LEVELS[kernel]
        lines.append(shared.format(y=names[:2]))
        own.append(located.format(y=names[:2]))
    if unobserved:
        parameters, statements, changed = UNOBSERVED[unobserved]
        own.append(parameters)
        lines.append(statements.format(m=predictor, per=" per u" * (units in ("per", "no mixture"))))
        predictor = changed.format(m=predictor)
    (lines if scale.startswith("shared") else own).append(declared if "{s}" in law else "")
    block = "; ".join(filter(None, own))
    lines += [block] if units == "no mixture" else _mixture(block, masses, head, " per u" * (units == "per"))
    if groups:  # inside the tail, or else as the mixture's last lines
        lines[-1] = (
            f"{lines[-1][: -3 if covers == 'tail' else -1]}\n{GROUPS[groups][1]}\n{'}}' if covers == 'tail' else '}'}"
        )
        lines.append(GROUPS[groups][0])
    if units == "two mixtures":
        lines.append("mixture H per u { locations { shift ~ Normal(0, 0.6) }; masses dirichlet(1) }")
        predictor = f"({predictor} + shift)"
    recording = {"right": "data seen: flag", "left": "data hidden: flag"}.get(censoring, "")
    # Rounding can turn a positive value into 0.
    kind = "real" if censoring == "rounded" and kind == "positive" else kind
    lines += [f"data {response.format(y=names)}" if kernel in LEVELS else f"data {names}: {kind}", recording]
    ending = CENSORING[censoring].format(width=3 if kind == "count" else 0.3)
    if entry:
        lines, ending = [*lines, "data entry: real"], f"{ending} entered at entry"
    lines += [f"kernel y ~ {law.format(m=predictor, s=sd)} {ending}", further_kernel]
    return "\n".join(filter(None, lines))


def _mixture(block, masses, head, per):
    top, sticks = MASSES.get(masses, ("", ""))
    tail = f"locations {{ {block} }}\n  {sticks}"
    if HEADS[head] is None:
        return [top, f"mixture G{per} {{\n  {tail}\n}}"]
    first, second, both = HEADS[head]
    named = f"First {{ {block}; {first} }}\n    Second {{ {block}; {second} }}\n    {both}"
    opening = f"mixture G{per} {{\n  head {'labelled by known ' * (head == 'labelled')}{{\n    {named}\n  }}"
    return [opening, "}"] if head == "no tail" else [top, opening, f"  tail {{ {tail} }}\n}}"]


def _drawn(rng):
    choices = {name: rng.choice(options + _FAVOURED.get(name, [])) for name, options in CHOICES.items()}
    if choices["units"] == "no mixture":
        choices["head"] = "none"
    if choices["units"] == "no mixture" or choices["head"] == "no tail":
        choices["masses"] = "none"
    return choices


def random_case(number):
    return Case(number, _drawn(random.Random(number)))


def unobserved_case(number):
    """Consecutive numbers take the kinds of unobserved value in turn."""
    rng, kind = random.Random(number), list(UNOBSERVED)[number % len(UNOBSERVED)]
    units = ("per", "no mixture") if "{per}" in UNOBSERVED[kind][1] and rng.random() < 0.7 else UNITS
    while (choices := _drawn(rng))["units"] not in units:
        pass
    return Case(number, choices | {"unobserved": kind})


def entry_case(number):
    """Consecutive numbers take the kinds of masses in turn."""
    rng, masses = random.Random(number), [*MASSES, "none"][number % (len(MASSES) + 1)]
    choices = _drawn(rng) | {"masses": masses, "units": "rows", "entry": "entered"}
    heads = [name for name in HEADS if name not in ("labelled", "no tail")] + ["none"] * 3
    if masses == "none":
        return Case(number, choices | rng.choice([{"head": "no tail"}, {"head": "none", "units": "no mixture"}]))
    return Case(number, choices | {"head": rng.choice(heads)})


def group_case(number):
    """Consecutive numbers take the kinds of masses in turn. Those that vary need groups within which they do not."""
    rng, masses = random.Random(number), [*MASSES, "none"][number % (len(MASSES) + 1)]
    head = "no tail" if masses == "none" else rng.choice([name for name in HEADS if name != "no tail"] + ["none"] * 2)
    covers = rng.choice(["all", "tail"]) if head not in ("none", "no tail") else "all"
    varies = re.search(r"\bt\b", MASSES.get(masses, ("", ""))[1]) or (head, covers) == ("sticks", "all")
    choices = _drawn(rng) | {"masses": masses, "head": head, "units": rng.choice([*UNITS[:3], "rows", "rows"])}
    choices |= {"unobserved": rng.choice(list(UNOBSERVED)[:1] + list(UNOBSERVED)[8:])} if rng.random() < 0.15 else {}
    return Case(number, choices | {"groups": "learnt" if varies else rng.choice(list(GROUPS)), "covers": covers})


def family_case(number):
    """Consecutive numbers take the further families in turn, with such families as priors too."""
    rng, kernel = random.Random(number), list(FURTHER_KERNELS)[number % len(FURTHER_KERNELS)]
    locations = rng.choice(
        [name for name, parts in LOCATIONS.items() if "<real>" in parts[1] or "<positive>" in parts[1]]
    )
    return Case(number, _drawn(rng) | {"kernel": kernel, "locations": locations})


def level_case(number):
    """Consecutive numbers take the kernels of levels in turn. Only a single ordinal is censored."""
    rng, kernel = random.Random(number), list(LEVELS)[number % len(LEVELS)]
    censoring = rng.choice(["none", "right", "left", "between"]) if LEVELS[kernel][0] == _GRADE else "none"
    choices = _drawn(rng)
    while "softmax" in LEVELS[kernel][3] and re.search("order|Monotone", "".join(LOCATIONS[choices["locations"]])):
        choices = _drawn(rng)  # unranked levels cannot follow an order
    return Case(number, choices | {"kernel": kernel, "censoring": censoring})


def regression_case(number):
    """Consecutive numbers take the regressions in turn."""
    return Case(number, _drawn(random.Random(number)) | {"locations": list(REGRESSIONS)[number % len(REGRESSIONS)]})


def map_case(number):
    """Consecutive numbers take the maps in turn."""
    return Case(number, _drawn(random.Random(number)) | {"locations": list(MAPS)[number % len(MAPS)]})


@cache
def pairwise_cases(count):
    """Greedy: each is the candidate with the most choices, and then pairs of choices, not yet seen."""
    rng, seen, cases = random.Random(0), set(), []
    for number in range(count):
        candidates = [_drawn(rng) for _ in range(30)]
        best = max(candidates, key=lambda each: sum(100 if len(part) == 1 else 1 for part in _parts(each) - seen))
        seen |= _parts(best)
        cases.append(Case(1000 + number, best))
    return cases


def _parts(choices):
    return {*combinations(choices.items(), 1), *combinations(choices.items(), 2)}
