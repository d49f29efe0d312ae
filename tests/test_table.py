"""Columns given in memory: their numbers, levels and errors."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ddplang.data.cells import level_label
from ddplang.data.levels import listed_labels
from ddplang.data.table import read_table
from ddplang.diagnostics import DataError

pytestmark = pytest.mark.filterwarnings("error")
nan, inf = np.nan, np.inf
BIG = 2**53


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([1, 2.5, None], "real", [1, 2.5, nan]),
        ((0.1, nan, 1e-300), "positive", [0.1, nan, 1e-300]),
        (range(3), "count", [0, 1, 2]),
        ([np.float64(0.1), np.int8(2), Decimal("0.25"), pd.NA], "real", [0.1, 2, 0.25, nan]),
        (np.ma.array([1, 2], mask=[0, 1]), "real", [1, nan]),
        (np.array([" 1e3 ", "−2", "+.5", "\xa07"]), "real", [1000, -2, 0.5, 7]),
        (["", " ", "NA", "n/a", "#N/A", ".", "-", "null", "NaN", "1"], "real", [nan] * 9 + [1]),
        (["1,5", "1,234", "2"], "real", [1.5, 1.234, 2]),
        (["1,234.5", "2,000", "7"], "real", [1234.5, 2000, 7]),
        (["1.234.567", "1.234", "2,5"], "real", [1234567, 1234, 2.5]),
        (["1 234,5", "2\u202f000", "-3'000"], "real", [1234.5, 2000, -3000]),
        (["1.125", "2", "0"], "real", [1.125, 2, 0]),
        (["-", "3", "0"], "count", [nan, 3, 0]),
        (["3.0", "1e2"], "count", [3, 100]),
        (["Yes", "no", "TRUE", "F", "1.0", 0, True, None], "flag", [1, 0, 1, 0, 1, 0, 1, nan]),
        (np.array([True, False]), "flag", [1, 0]),
        (["-inf", "Inf", "", 2], "bound", [-inf, inf, nan, 2]),
        (pd.Series([1, None], dtype="Int64", index=[9, 3]), "count", [1, nan]),
        (pd.Series([1.5, None], dtype="Float64"), "real", [1.5, nan]),
        (pd.Series([20, 10], dtype="category"), "real", [20, 10]),
        (pl.Series([True, None]), "flag", [1, nan]),
    ],
)
def test_numbers(values, kind, expected):
    found = read_table({"y": values}).numbers("y", kind)
    assert found.dtype == np.float64
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        ([1, "<0.5"], "real", "`y` has `<0.5` on row 2.*censored left if"),
        ([">10"], "real", "censored right if"),
        (["1_000"], "real", "`1_000`"),
        (["5%"], "real", "`5%`"),
        (["1,234", "987"], "count", "decimals or thousands"),
        (["1,234.5", "1.234,5"], "real", "without thousands separators"),
        (["none", "3"], "count", "`none` on row 1.*zero or a blank.*write 0"),
        (["-", "3"], "count", "`-` on row 1.*zero or a blank"),
        (["1.234", "987"], "real", "decimals or thousands, as there is also `987` on row 2"),
        (["1,5", "2.5"], "real", "`1,5` on row 1.*`2.5` on row 2"),
        (np.array([1, inf]), "real", "`inf` on row 2"),
        ([1, 0, -1], "positive", r"`0` on row 2 \(see also row 3\)"),
        ([1.5], "count", "`1.5`.*whole"),
        ([-1], "count", "`-1`"),
        ([1, 2], "flag", "`2` on row 2.*yes/no"),
        (["dead"], "flag", "`dead`"),
        (np.array([1 + 2j]), "real", "not a number"),
        (pl.Series([[1, 2]], dtype=pl.Array(pl.Int64, 2)), "real", "not a number"),
    ],
)
def test_bad_numbers(values, kind, message):
    with pytest.raises(DataError, match=message):
        read_table({"y": values}).numbers("y", kind)


def test_numbers_are_a_copy():
    y = np.ones(2)
    assert not np.shares_memory(read_table({"y": y}).numbers("y", "real"), y)


@pytest.mark.parametrize(
    ("label", "values"),
    [
        ("1", [1, 1.0, "1.0", " +1 ", "01", "1e0", np.int8(1), Decimal("1.00")]),
        ("0.1", [0.1, "0.10", ".1", np.float32(0.1)]),
        ("0", [-0.0, "0.00"]),
        ("100", [100, "1E2"]),
        ("0.0000001", [1e-7, "1e-7"]),
        (str(10**40 + 1), [10**40 + 1, f"{10**40 + 1}.0"]),
        ("é b", [" é b\t", "e\u0301 b"]),
        ("1_0", ["1_0"]),
        ("2020-01-02", [datetime.date(2020, 1, 2), pd.Timestamp("2020-01-02"), np.datetime64("2020-01-02")]),
    ],
)
def test_level_label(label, values):
    assert {level_label(value) for value in [*values, label]} == {label}


@pytest.mark.parametrize(
    ("values", "codes", "labels"),
    [
        (["b", "10", "a ", 2, "2.0", "-1"], [4, 2, 3, 1, 1, 0], ["-1", "2", "10", "a", "b"]),
        (["None", "NA", None, nan, " ", "low"], [0, -1, -1, -1, -1, 1], ["None", "low"]),
        (["+", "-"], [0, 1], ["+", "-"]),
        (np.array([0.1, nan, 0.1], np.float32), [0, -1, 0], ["0.1"]),
        ([BIG + 1, None, BIG], [1, -1, 0], [str(BIG), str(BIG + 1)]),
        (pd.Series([BIG + 1, None, BIG], dtype="Int64"), [1, -1, 0], [str(BIG), str(BIG + 1)]),
        (pl.Series([BIG + 1, None, BIG]), [1, -1, 0], [str(BIG), str(BIG + 1)]),
        (pd.Categorical(["b", None, "a"], ["b", "unused", "a"]), [0, -1, 1], ["b", "a"]),
        (pd.Series(pd.to_datetime(["2020-01-02", None])), [0, -1], ["2020-01-02"]),
        ([None], [-1], []),
    ],
)
def test_levels(values, codes, labels):
    found, names = read_table({"g": values}).levels("g")
    assert (found.dtype, found.tolist(), names) == (np.int64, codes, labels)
    assert read_table({"g": values[::-1]}).levels("g")[1] == labels


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["aa", "Aa"], "`Aa` on row 2; it has `aa` on row 1, and they differ only in case"),
        (["a b", "a  b"], "differ only"),
        (["OJ", "OJ."], "differ only"),
        (["1.1", "1.10"], "`1.10` on row 2; it has `1.1` on row 1, and they are the same number"),
        (["7", "007"], "the same number"),
        (["wild", "null"], "`null` on row 2; that looks like a blank"),
        (["a", "#REF!"], "looks like a blank"),
    ],
)
def test_doubtful_levels_are_refused_until_they_are_listed(values, message):
    table = read_table({"g": values})
    with pytest.raises(DataError, match=message):
        table.levels("g")
    codes, labels = table.levels("g", listed_labels(values[::-1]))
    assert (codes.tolist(), labels) == ([1, 0], values[::-1])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    table = read_table(frame({" Y ": [1.5, None], "g": ["b", "a"]}))
    assert (table.size, table.headers, table.has("y"), table.has("x")) == (2, [" Y ", "g"], True, False)
    assert_array_equal(table.numbers("y", "real"), [1.5, nan])
    assert table.levels("g")[0].tolist() == [1, 0]
    assert read_table(table) is table


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([1, 2], "not list"),
        (pl.LazyFrame({"y": [1]}), "not LazyFrame"),
        ({}, "no columns"),
        ({"y": []}, "no rows"),
        ({"y": 1}, "not int"),
        ({"y": "abc"}, "not str"),
        ({"y": {1, 2}}, "not set"),
        ({"y": np.ones((2, 2))}, "one dimension"),
        ({"y": [1, 2], "x": [1]}, "`y` has 2 values and `x` has 1"),
        ({"Y": [1], "y ": [1]}, "more than one header"),
        (pd.DataFrame([[1, 2]], columns=["y", "y"]), "more than one header"),
        ({"yy": [1], "x": [1]}, "no column `y`; it has `yy`, `x`; did you mean `yy`"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(DataError, match=message):
        read_table(source).numbers("y", "real")


def test_one_column_does_not_serve_two_names():
    assert not read_table({"n": [1]}, ["n", "N"]).has("N")
    assert read_table({"n": [1], "N": [2]}).numbers("N", "count") == 2


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ([3], "row 4"),
        (np.arange(9) < 2, "rows 1 and 2"),
        (range(9), "rows 1, 2, 3, 4, 5 and 4 more"),
    ],
)
def test_describe_rows(rows, text):
    assert read_table({"y": range(9)}).describe_rows(rows) == text


def test_heavy_readers_load_lazily():
    code = "import sys, ddplang.data.table; print({'pandas', 'polars', 'python_calamine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("column", [np.float32([0.1, nan]), pl.Series([0.1, None], dtype=pl.Float32)])
def test_single_precision_is_read_as_it_prints(column):
    assert_array_equal(read_table({"dose": column}).numbers("dose", "real"), [0.1, nan])


def test_integers_that_numpy_lacks():
    table = read_table({"id": pl.Series([2**70 + 1, 3], dtype=pl.Int128)})
    assert table.levels("id")[1] == ["3", str(2**70 + 1)]


def test_differences_that_cannot_be_seen():
    table = read_table({"cell\xa0type": ["a b", "a\xa0b", "c\xa0d"], "g": ["low", "low\u200b", "high"]})
    assert table.levels("cell type")[1] == ["a b", "c\xa0d"]
    with pytest.raises(DataError, match=r"'low\\u200b' on row 2; it has `low`"):
        table.levels("g")
