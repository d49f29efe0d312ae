"""Codes for a blank, and listed levels."""

import numpy as np
import pandas as pd
import pytest
from front_models import ORDERED, codes, errors, lowered, model
from numpy.testing import assert_array_equal

import ddplang
from ddplang.api.batch.split import Split
from ddplang.data.options import Data, Simulated
from ddplang.design.bind import bind
from ddplang.design.reading import read_columns

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=200)
ARMS = 'data arm: group ["placebo", "low", "high"]'


def program(declaration="real"):
    return lowered(f"data y: {declaration}; data x: real; kernel y ~ Normal(x, 1)")


def read(values, declaration="real", missing=None):
    return bind(program(declaration), Data({"y": values, "x": np.zeros(len(values))}, missing=missing)).columns.values[
        "y"
    ]


@pytest.mark.parametrize(
    ("others", "code"),
    [
        (NORMAL, -999),
        (NORMAL, 9999),
        (NORMAL, -99),
        (NORMAL, 99),
        (50 + 10 * NORMAL, 999.9),
        (3000 + 500 * NORMAL, -99),
        (3000 + 500 * NORMAL, 9999),
        (170 + 2 * NORMAL, 99),
        (50 + 10 * NORMAL.clip(-3), -1),
        (np.r_[NORMAL, 5000], 999),
        (np.array([0, 1, 1, 0]), -9),
        (np.array([2.5]), -9999),
    ],
)
def test_a_code_is_refused_until_it_is_declared_a_blank_or_a_value(others, code):
    values = np.r_[code, others]
    with pytest.raises(ddplang.DataError, match=f"on row 1;.*code for a blank.*`missing {code}`"):
        read(values)
    for blanked in (
        read(values, f"real missing {code}"),
        read(values, missing=code),
        read(values, missing={"y": code}),
    ):
        assert_array_equal(blanked, np.r_[np.nan, others])
    assert_array_equal(read(values, "real missing none"), values)
    assert_array_equal(read(values, missing="none"), values)


@pytest.mark.parametrize(
    "values",
    [
        np.r_[600, 1 + NORMAL / 10],
        np.r_[888, NORMAL],
        np.r_[99, 20:62],
        np.r_[99, 95 + NORMAL / 10],
        np.r_[999, np.exp(5 + NORMAL).clip(0, 700)],
        np.r_[-999, 1000 * NORMAL],
        np.r_[-1, 0, 1, 2, 7, 14, 28],
        np.r_[-1, 1, -1, 1],
        np.repeat([0, 11, 33, 99], 10),
        np.arange(2000),
        np.r_[np.round(NORMAL[:100], 1), 100],
    ],
)
def test_wild_values_and_nines_near_the_rest_are_read(values):
    assert_array_equal(read(values), values)


def test_one_code_does_not_hide_another():
    values = np.r_[-999, 9999, 9998, NORMAL]
    with pytest.raises(ddplang.DataError, match="`missing -999, 9998, 9999`"):
        read(values)
    with pytest.raises(ddplang.DataError, match="`missing 9998, 9999`"):
        read(values, "real missing -999")
    assert np.isnan(read(values, "real missing -999", missing=[9998, 9999])).sum() == 3
    assert np.isnan(read(values, "real missing -999, none")).sum() == 1


def test_the_codes_of_a_run_spare_a_column_with_none_unless_they_name_it():
    assert read([1, 9], "real missing none", missing=9)[1] == 9
    assert np.isnan(read([1, 9], "real missing none", missing={"y": 9})[1])
    assert read([1, 9], "real missing 9", missing={"y": "none"})[1] == 9


def test_codes_are_blank_whatever_the_type_and_may_be_text():
    assert_array_equal(read(["2", "-9.0", "nd", "None"], 'positive missing -9, "ND", "none"'), [2] + [np.nan] * 3)


@pytest.mark.parametrize("missing", [object(), True, [[1]], {"z": 1}])
def test_wrong_codes(missing):
    with pytest.raises(ddplang.UsageError):
        read([1, 2], missing=missing)


def test_codes_in_covariates_and_groups():
    table = pd.DataFrame({"y": NORMAL[:6], "x": [-999, *NORMAL[:5]], "g": [0, 0, 10, 10, 50, -999]})
    for kernel, name in (("y ~ Normal(x, 1)", "x"), ("y ~ Normal(g == 0, 1)", "g")):
        [error] = errors(model(kernel=kernel), table)
        assert f"`{name}` has `-999" in error.message
        [error] = ddplang.check(model(kernel=kernel), table, missing=-999)
        assert "a covariate cannot be missing" in error.message


def test_values_that_were_asked_for_drawn_or_fitted_are_not_suspected():
    declared, table = program("real missing 9999"), {"y": np.r_[999, NORMAL], "x": np.r_[999, NORMAL]}
    assert read_columns(declared, {"y": [0, 1, 2, 999, 9999]}, declared.responses).values["y"][-1] == 9999
    fitted = bind(declared, drawn := Simulated(table)).columns
    x = declared.columns[1:]
    assert read_columns(declared, Data({"x": [999]}), x, fitted=fitted).values["x"] == 999
    with pytest.raises(ddplang.DataError, match="code for a blank"):
        read_columns(declared, Data({"x": [-99]}), x, fitted=fitted)
    drawn["y"][1] = -999
    with pytest.raises(ddplang.DataError, match="code for a blank"):
        bind(declared, drawn)


def test_listed_levels_keep_their_order_and_may_have_no_rows():
    declared = lowered(f'{ARMS} from "Arm"; data y: real; u(arm) ~ Normal(0, 1); kernel y ~ Normal(u(arm), 1)')
    design = bind(declared, {"y": [1, 2, 4], "Arm": ["high", " placebo", "high"]})
    domain = declared.processes[0].domain
    assert design.cells(domain) == [("placebo",), ("low",), ("high",)]
    assert design.by_row(domain.position).tolist() == [2, 0, 2]
    with pytest.raises(ddplang.DataError, match="`High` on row 2; its levels are.*did you mean `high`"):
        bind(declared, {"y": [1, 2], "Arm": ["low", "High"]})


@pytest.mark.parametrize(("trend", "edges"), [("increasing", {(0, 1), (1, 2)}), ("decreasing", {(1, 0), (2, 1)})])
def test_a_trend_follows_the_list(trend, edges):
    extra, locations = f"{ARMS}; order o on arm {{ {trend} }}", ORDERED.replace("(g)", "(arm)")
    declared = lowered(model(extra, locations, kernel="y ~ Normal(mu(arm), 1)"))
    design, domain = bind(declared, {"y": [1, 2], "arm": ["high", "placebo"]}), declared.processes[0].domain
    assert (design.cells(domain), set(design.edges(domain))) == ([("placebo",), ("low",), ("high",)], edges)


def test_listed_numbers_match_by_value_unless_two_share_one():
    declared = lowered('data a: group [2.0, "1.1", "1.10", "NA"]; data y: real; kernel y ~ Normal(a == "1.10", 1)')
    design = bind(declared, {"y": [1, 2, 4, 3], "a": ["1.10", "2", "1.1", "NA"]})
    assert design.columns.values["a"].tolist() == [2, 0, 1, 3]
    assert design.by_row(declared.kernels[0].law.arguments[0]).tolist() == [1, 0, 0, 0]


def test_many_fits_follow_the_list_and_the_codes():
    declared = lowered(f"{ARMS}; data y: real; kernel y ~ Normal(0, 1)")
    split = Split.of(
        declared, Data({"arm": ["high", "placebo", "high"], "y": [1, 2, -9]}, missing=-9), "arm", None, None
    )
    assert split.labels == [("placebo",), ("high",)]
    assert_array_equal(bind(declared, split.piece(1).data).columns.values["y"], [1, np.nan])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("data a: real [1, 2]", "cannot list levels"),
        ('data a: group ["b", b]', "listed twice"),
        ('data a: group [""]', "cannot be a level"),
        ("data a: group [1, 9] missing 9", "cannot be a level"),
        ("data a: real missing NA", "not a code"),
        ("data a: real missing 1 missing 2", "already has"),
        (f"{ARMS}; order o on arm {{ placebo <= hgih }}", "no level `hgih`"),
        (f'{ARMS}; treated = arm == "Low"', "no level `Low`"),
    ],
)
def test_wrong_declarations(extra, message):
    [error] = errors(model(extra))
    assert message in error.message


def test_no_word_is_reserved():
    source = "data missing, none: real missing none\nmissing_too = missing\nkernel none ~ Normal(missing_too, 1)"
    assert codes(source) == codes("data y: real\nmissing ~ Beta(1, 1)\nkernel y ~ Normal(missing, 1)") == ""
