"""Each refusal names the row, the column and the value."""

import pickle

import pytest
from front_models import ORDER, ORDERED, codes, errors, model

import ddplang
from ddplang.api.model import examine

RIGHT = "y ~ Normal(mu, 1) censored right if f"
BETWEEN = "z ~ Normal(mu, 1) censored between y and x"
TIME = "y ~ Gamma(1, 1) censored right if f"
INTERVAL = "z ~ Gamma(1, 1) censored between y and x"
SHARE = "Beta(exp(mu), 1)"


@pytest.mark.parametrize(
    ("kernel", "data", "shown", "reason"),
    [
        ("y ~ Normal(mu * x, 1)", {"y": [1, 2], "x": [1, None]}, "`x` is blank", "cannot be missing"),
        ('y ~ Normal(g == "a", 1)', {"y": [1, 2], "g": ["a", ""]}, "`g` is blank", "cannot be missing"),
        ("y ~ Normal(log(x), 1)", {"y": [1, 2], "x": [1, 0]}, "`x` is 0", "must be positive"),
        ("y ~ Normal(mu, 0.5 + x)", {"y": [1, None], "x": [1, -2]}, "`x` is -2", "must be positive"),
        ("y ~ Normal(mu / x, 1)", {"y": [1, 2], "x": [1, 0]}, "`x` is 0", "not be zero"),
        ("y ~ Normal(k ^ mu, 1)", {"y": [1, 2], "k": [1, 0]}, "`k` is 0", "not be zero"),
        ("y ~ Normal([1, 2][k], 1)", {"y": [1, 2], "k": [2, 3]}, "`k` is 3", "in [1, 2]"),
        (RIGHT, {"y": [1, None], "f": [0, 1]}, "`f` is 1, `y` is blank", "needs the limit"),
        (RIGHT, {"y": [1, 2], "f": [0, None]}, "`f` is blank, `y` is 2", "how the value was recorded"),
        (BETWEEN, {"y": [1, 3], "x": [2, 2]}, "`x` is 2, `y` is 3", "lower bound is above"),
        (BETWEEN, {"y": [1, "inf"], "x": [2, None]}, "`y` is inf", "cannot give"),
        ("z ~ Poisson(1) censored between y and x", {"y": [1, 1.2], "x": [2, 1.8]}, "`y` is 1.2", "cannot give"),
        ("z ~ Gamma(1, 1) censored between y and x", {"y": [1, None], "x": [2, 0]}, "`x` is 0", "cannot give"),
        (TIME, {"y": [1, -3], "f": [0, 1]}, "`y` is -3", "does not reach"),
        (f"{TIME} rounded to 1", {"y": [1, -0.2], "f": [0, 1]}, "`y` is -0.2", "does not reach"),
        ("y ~ Gamma(1, 1) rounded to 1", {"y": [1, -0.2]}, "`y` is -0.2", "does not reach"),
        (INTERVAL, {"y": [1, -3], "x": [2, 10]}, "`y` is -3", "does not reach"),
        (f"y ~ {SHARE} censored left if f", {"y": [0.5, 5], "f": [0, 1]}, "`y` is 5", "does not reach"),
        ("k ~ Binomial(n, 0.5) censored left if f", {"k": [1, 5], "n": [4, 4], "f": [0, 1]}, "`k` is 5", "not reach"),
        ("y ~ Normal(mu, 1) rounded to x", {"y": [1, 2], "x": [1, 0]}, "`x` is 0", "must be positive"),
        (f"y ~ {SHARE}", {"y": [0.5, 0]}, "`y` is 0", "`rounded to`"),
        (f"y ~ {SHARE}", {"y": [0.5, 1]}, "`y` is 1", "`Spike`"),
        (f"y ~ {SHARE}", {"y": [0.5, 1.5]}, "`y` is 1.5", "cannot give"),
        (f"y ~ Spike(0, 0.1, {SHARE})", {"y": [0, 1]}, "`y` is 1", "never gives exactly"),
        (f"y ~ {SHARE} censored right if f", {"y": [0.5, 1], "f": [1, 1]}, "`y` is 1", "cannot give"),
        ("y ~ Spike(-1, 0.1, Uniform(1, 2))", {"y": [-1, 0]}, "`y` is 0", "cannot give"),
        ("y ~ Uniform(0, logistic(mu))", {"y": [0.5, 7]}, "`y` is 7", "cannot give"),
        ("y ~ Truncated(Normal(mu, 1), lower = x)", {"y": [1, 2], "x": [0, 3]}, "`x` is 3, `y` is 2", "cannot give"),
        ("k ~ Binomial(n, logistic(mu))", {"k": [3, 5], "n": [3, 4]}, "`k` is 5, `n` is 4", "cannot give"),
        ("k ~ Spike(0, 0.5, Binomial(n, 0.5))", {"k": [3, 5], "n": [3, 4]}, "`k` is 5, `n` is 4", "cannot give"),
        ("k ~ Bernoulli(logistic(mu))", {"k": [1, 2]}, "`k` is 2", "cannot give"),
        ("k ~ Truncated(Poisson(1), lower = 1)", {"k": [1, 0]}, "`k` is 0", "cannot give"),
        ("(w, t) ~ Dirichlet(1, 1)", {"w": [0.5, 0.5], "t": [0.5, 0.6]}, "`t` is 0.6, `w` is 0.5", "sum to 1"),
        ("(w, t) ~ Dirichlet(1, 1)", {"w": [0.5, 0.5], "t": [0.5, None]}, "`t` is blank", "all of its responses"),
        (
            "(w, x, t) ~ InvWishart(3, diag([1, 1]))",
            {"w": [1, 1], "x": [0, 2], "t": [1, 1]},
            "`x` is 2",
            "positive definite",
        ),
    ],
)
def test_a_bad_second_row(kernel, data, shown, reason):
    [error] = errors(model(kernel=kernel), data)
    assert error.code == "data"
    assert all(part in str(error) for part in ("row 2", shown, reason, "\nnote: ", "\nhelp: ")), str(error)


@pytest.mark.parametrize(
    ("kernel", "data"),
    [
        (RIGHT, {"y": [1, None, None], "f": [1, 0, None]}),
        ('y ~ Normal(mu, 1) censored right if g != "dead"', {"y": [1, None], "g": ["dead", None]}),
        ("y ~ Normal(mu, 1) censored right if y >= 5", {"y": [5, None]}),
        (BETWEEN, {"y": [1, None, 2, None], "x": [1, 3, None, None]}),
        (TIME, {"y": [0, 2], "f": [1, 0]}),
        (f"{TIME} rounded to 1", {"y": [0, 0], "f": [1, 0]}),
        (INTERVAL, {"y": [0, -0.5, None, "-inf"], "x": [1, 0.5, 1, 1]}),
        ("y ~ Uniform(0.3, 5) rounded to 1", {"y": [0, 5]}),
        (f"y ~ {SHARE} rounded to 0.01", {"y": [0, 1]}),
        (f"y ~ Spike(0, 0.1, Spike(1, 0.1, {SHARE}))", {"y": [0, 0.5, 1]}),
        ("y ~ Truncated(Normal(mu, 1), lower = x)", {"y": [0, 2], "x": [-1, 1]}),
        ("k ~ Binomial(n, 0.5) censored right if f", {"k": [0, 4], "n": [0, 4], "f": [0, 1]}),
        ("y ~ Normal(if x > 0 then log(x) else 0, 1)", {"y": [1, 2], "x": [1, 0]}),
        ("y ~ Normal(if x > 0 and mu > 0 then log(x) else 0, 1)", {"y": [1, 2], "x": [1, 0]}),
        ("y ~ Normal(k ^ exp(mu), 1)", {"y": [1, 2], "k": [1, 0]}),
        ("(y, x) ~ MvNormal([mu, mu], diag([1, 1]))", {"y": [1, None], "x": [None, 2]}),
    ],
)
def test_rows_that_are_allowed(kernel, data):
    assert codes(model(kernel=kernel), data) == ""


HEAD = (
    "data y: real; data g, site: group\n"
    "mixture G per site { head labelled by g { A { mu = 0; V = 0.5 }; B { mu = 1 } } }\nkernel y ~ Normal(mu, 1)"
)


@pytest.mark.parametrize(
    ("source", "data", "parts"),
    [
        (HEAD, {"y": [1, 2], "g": ["A", "C"], "site": [1, 2]}, ["row 2", "`g` is C", "one of A, B"]),
        (HEAD, {"y": [1, 2], "g": ["B", "A"], "site": [1, 1]}, ["row 2", "`g` is A", "within `site`"]),
        (model(per="per site"), {"y": [1, 2], "site": [1, None]}, ["row 2", "`site` is blank"]),
        (
            model(masses="V(x) ~ Beta(1, 1)", per="per site"),
            {"y": [1, 2], "x": [5, 4], "site": [1, 1]},
            ["row 2", "`x` is 4", "within `site`"],
        ),
        (model(ORDER, ORDERED), {"y": [1, 2], "g": ["a", "d"]}, ["row 2", "`d`", "no such cell"]),
        (model(), {"y": [None, None]}, ["every response is missing"]),
        (model(kernel="y ~ Normal(mu, sd(y))"), {"y": [1]}, ["`sd(...)` of `y`", "more recorded values"]),
    ],
    ids=range(7),
)
def test_labels_units_cells_and_summaries(source, data, parts):
    source = source.replace("Normal(mu, 1)", "Normal(mu(g), 1)") if ORDERED in source else source
    [error] = errors(source, data)
    assert all(part in error.message for part in parts), error.message


def test_one_labelled_row_labels_its_unit():
    assert codes(HEAD, {"y": [1, 2, 3], "g": ["A", None, None], "site": [1, 1, 2]}) == ""


def test_further_rows_are_listed():
    [error] = errors(model(kernel="y ~ Normal(log(x), 1)"), {"y": [1, 2, 3], "x": [0, 1, -1]})
    assert "row 1" in error.message and "see also row 3" in error.message


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (
            {"y": ["<1", 2], "x": [1, 2], "n": [3, 0.5], "w": [1, 1]},
            ["censored left", "no column `k`", "whole numbers"],
        ),
        ({"y": [1, 2], "x": [0, 2], "k": [1, 1], "n": [3, None], "w": [1, 1]}, ["be missing", "must be positive"]),
        ({"y": [9, 1], "x": [1, 2], "k": [1, 5], "n": [3, 4], "w": [1, 1]}, ["`y` is 9", "`k` is 5"]),
    ],
)
def test_independent_faults_are_all_reported(data, expected):
    source = model(kernel="y ~ Truncated(Normal(mu + log(x), 1), upper = 5)\nkernel k ~ Binomial(n, 0.5)")
    found = errors(source, data)
    assert all(part in str(error) for part, error in zip(expected, found, strict=True))
    with pytest.raises(ddplang.DataError) as raised:
        ddplang.compile(source).sample(data)
    assert all(part in str(raised.value) for part in expected)
    assert pickle.loads(pickle.dumps(raised.value)).diagnostics == found


def test_a_monotone_function_in_the_masses_is_checked_with_data():
    masses = "a(x) ~ Monotone(increasing, 3, start = Normal(0, 1), step = HalfNormal(1)); V = logistic(a(x) - log(h))"
    assert codes(model(masses=masses), {"y": [1, 2, 3], "x": [1, 2, 3]}) == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constants": {"m": 1}}, "did you mean `M`"),
        ({"constants": {"M": "2"}}, "must be a number"),
        ({"constants": {"M": float("nan")}}, "must be a number"),
        ({"columns": {"Y": "weight"}}, "did you mean `y`"),
    ],
)
def test_wrong_overrides(arguments, message):
    with pytest.raises(ddplang.UsageError, match=message):
        examine(model("const M = 1"), {"y": [1]}, **arguments)
