"""Summaries, ranks and observed knots, against values worked out by hand or by other libraries."""

import numpy as np
import pytest
from front_models import codes, errors, lowered
from scipy import stats

from ddplang.design.bind import bind

RNG = np.random.default_rng(0)


def value(expression, **data):
    types = {name: {"g": "group", "f": "flag"}.get(name, "real") for name in data}
    source = "".join(f"data {name}: {kind}\n" for name, kind in types.items())
    program = lowered(f"{source}s = {expression}\nm ~ Normal(0, 1)\nkernel y ~ Normal(m + mean(s + y), 1)")
    return bind(program, data).evaluate(program.readable["s"][0])


def test_mad_and_quantiles_are_the_usual_ones():
    y = RNG.standard_t(2, 101)
    assert value("mad(y)", y=y) == pytest.approx(stats.median_abs_deviation(y, scale="normal"))
    assert value("quantile(y, 0.9)", y=y) == pytest.approx(np.quantile(y, 0.9))


def test_mad_is_not_zero_where_most_values_are_equal():
    assert value("mad(y)", y=[5, 5, 5, 5, 7]) == pytest.approx(0.4 * np.sqrt(np.pi / 2))


def test_where_picks_the_rows_and_guards_the_expression():
    data = {"y": [0, 1, 100, 7], "f": [0, 1, 1, 0]}
    assert value("mean(log(y), where = y > 0 and f)", **data) == pytest.approx(np.log(10))
    assert value("max(y, where = not f)", **data) == 7


def test_sd_within_groups_is_the_pooled_one():
    groups = [RNG.normal(mean, 2, size) for mean, size in ((0, 5), (50, 9), (-7, 1))]
    pooled = sum(((each - each.mean()) ** 2).sum() for each in groups) / 12
    assert value("var(y, within = g)", y=np.concatenate(groups), g=np.repeat(list("abc"), [5, 9, 1])) == pytest.approx(
        pooled
    )


@pytest.mark.parametrize("size", [2, 3, 4, 10, 500])
def test_mad_within_groups_estimates_their_sd_whatever_their_size(size):
    g = np.arange(12_000) // size
    y = RNG.normal(100 * g, 2) + 1e6 * (RNG.random(len(g)) < 0.002)
    assert value("mad(y, within = g)", y=y, g=g) == pytest.approx(2, rel=0.07)


def test_mad_along_a_column_with_no_replicates_leaves_out_the_trend_and_ignores_the_order_of_rows():
    x = RNG.uniform(0, 10, 3000)
    y, order = RNG.normal(20 * np.sin(x), 2), np.argsort(x)
    assert value("mad(y, within = x)", y=y, x=x) == pytest.approx(2, rel=0.08)
    assert value("mad(y, within = x)", y=y, x=x) == value("mad(y, within = x)", y=y[order], x=x[order])


def test_the_knee_takes_logarithms_only_where_they_help():
    g = np.arange(600) % 3
    additive, multiplied = RNG.normal(5 + 20 * g), RNG.lognormal(g, 0.3)
    assert value("knee(y, within = g)", y=additive, g=g) == additive.min() / 2
    assert value("knee(y, within = g)", y=multiplied, g=g) == multiplied.max()
    assert value("knee(y)", y=multiplied - 1) == 0
    assert value("bend(y, 2)", y=[2 / np.e, 2, 9]) == pytest.approx([0, 2, 9])


@pytest.mark.parametrize(
    ("times", "step"),
    [([0, 3, 7, 365], 1), ([6, 18, 24], 6), ([0.25, 1.5, 4], 0.25), (np.array([0, 3, 4, 9]) / 365.25, 1 / 365.25)],
)
def test_resolution(times, step):
    assert value("resolution(y)", y=times) == pytest.approx(step)


def test_ranks_count_each_distinct_value_once():
    assert value("rank(x)", x=[0, 0, 0, 1, 10, 1000, 3], y=np.arange(7)) == pytest.approx([0, 0, 0, 0.25, 0.75, 1, 0.5])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("sd(y, where = f)", "needs more recorded values that meet its `where` than 1"),
        ("sd(y, within = g)", "needs a group of two or more rows"),
        ("quantile(y, 90)", "the level of a quantile"),
        ("median(y, within = g)", "has no argument `within`"),
        ("mad(y, g)", "too many arguments"),
        ("mad(y, where = y)", "a condition"),
        ("resolution(0 * f * y + y - y)", "is 0 in every row"),
    ],
)
def test_a_summary_that_cannot_be_had_is_refused(expression, message):
    source = f"data y: real; data f: flag; data g: group; m ~ Normal({expression}, 1); kernel y ~ Normal(m, 1)"
    assert message in errors(source, {"y": [1, 2, 3], "f": [1, 0, 0], "g": list("abc")})[0].message


def curve(options, kernel="Normal(mu(x), 1)", extra=""):
    return f"""data y: positive; data x: real; p ~ Gamma(2, 2); {extra}
        mu(x) ~ Monotone(increasing, {options}, start = Normal(0, 1), step = HalfNormal(1))
        kernel y ~ {kernel}"""


def knots(x, y=None):
    program = lowered(curve("knots = observed"))
    return bind(program, {"x": x, "y": np.ones(len(x)) if y is None else y}).knots(program.processes[0].domain)


def test_observed_knots_are_the_values_that_have_responses():
    assert knots([0] * 500 + [1, 3, 1000]).tolist() == [0, 1, 3, 1000]
    assert knots([0, 1, 2, 9], [1, 1, np.nan, 1]).tolist() == [0, 1, 9]
    assert knots([0] * 500 + list(range(81))).tolist() == list(range(0, 81, 10))


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (curve("observed, along = exp(p * x)"), ""),
        (curve("observed, along = sin(p * x)"), "order-support"),
        (curve("observed, along = p"), "order-support"),
        (curve("observed, degree = 2, along = x"), "type"),
        (curve("observed, along = x + w", extra="data w: real"), "type"),
        (curve("observed, of = mean", "Normal(mu(x), exp(p * x + mu(x)))"), ""),
        (curve("observed", "Normal(mu(x), exp(p * x))"), "order-leak"),
        (curve("observed, of = mean", "Normal(mu(x) - p * x, 1)"), "order-leak"),
        (curve("observed, of = mean", "Normal(-mu(x), 1)"), "order-kernel"),
        (curve("observed, of = mean", "Cauchy(mu(x), 1)"), "order-kernel"),
        (curve("observed, of = mean", "BentNormal(mu(x), exp(p * x), 1)"), "order-leak"),
        (curve("observed, of = mean", "Beta(exp(p * x) * Phi(mu(x)), (1 - Phi(mu(x))) * exp(p * x))"), ""),
        (curve("observed, of = mean", "Beta(exp(p * x) * Phi(mu(x)), 1 - Phi(mu(x)))"), "order-leak"),
        (curve("observed, of = median"), "type"),
    ],
)
def test_what_along_and_an_order_of_the_mean_need(source, code):
    assert codes(source) == code
