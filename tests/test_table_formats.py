"""The files of other programs, encodings, dates, and columns that bring their own levels."""

import bz2
import datetime
import gzip
import io
import lzma
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pyreadstat
import pytest
from xopen import xopen

import ddplang
from ddplang.data.options import Missing
from ddplang.data.parts import Part, Whole
from ddplang.data.table import read_table
from ddplang.design.bind import bind
from ddplang.design.reading import read_columns
from ddplang.shell.cli import main

FILES = Path(__file__).parent / "formats"
TEXT = "y,site\n1.5,Zürich\n2,Oslo\n"
MARCH_2020 = 18322  # as.numeric(as.Date("2020-03-01")) in R
NAN = np.nan
BY_SITE = "m(site) ~ Normal(0, 1); kernel y ~ Normal(m(site), 1)"
RISING = ddplang.compile("""
data y: real
data arm: group
order o on arm { increasing }
mixture G { locations { mu(arm) ~ Normal(0, 1) }; masses dirichlet(1) }
kernel y ~ Normal(mu(arm), 1)
""")


def numbers(source, header="x", kind="real", **options):
    return read_table(ddplang.Data(source, **options)).numbers(header, kind)


def cells_and_levels(source, header="x", **options):
    codes, labels = read_table(source).levels(header, **options)
    return [labels[code] if code >= 0 else None for code in codes], labels


def stata(folder, codes, labels):
    pyreadstat.write_dta(pd.DataFrame({"x": codes}), path := folder / "t.dta", variable_value_labels={"x": labels})
    return path


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("weight", [1.5, NAN, 3.25]),
        ("count", [1, NAN, 3]),
        ("visit", [10, NAN, MARCH_2020]),
        ("moment", [1.5, NAN, -0.25]),
        ("stay", [1.5, NAN, 0.25]),
        ("pain", [2, NAN, 0]),
    ],
)
def test_numbers_saved_by_r(header, expected):
    np.testing.assert_array_equal(numbers(FILES / "trial.rds", header), expected)


def test_flags_and_levels_saved_by_r():
    path = FILES / "trial.rds"
    np.testing.assert_array_equal(numbers(path, "died", "flag"), [1, NAN, 0])
    np.testing.assert_array_equal(numbers(path, "died"), [1, NAN, 0])
    assert [list(numbers(path, header)) for header in ("scaled", "pair.b")] == [[-1, 0, 1], [4, 5, 6]]
    assert cells_and_levels(path, "site") == (["Zürich", None, "Oslo"], ["Oslo", "Zürich"])
    assert cells_and_levels(path, "arm") == (["placebo", None, "high"], ["placebo", "high"])
    assert cells_and_levels(path, "grade", ranked=True) == (["severe", None, "none"], ["none", "mild", "severe"])
    assert cells_and_levels(path, "pain") == (["bad", None, "none"], ["none", "bad"])
    assert cells_and_levels(path, "id")[0] == ["9007199254740993", None, "7"]


def test_a_sas_data_set():
    path = FILES / "trial.sas7bdat"
    for header in ("weight", "visit", "moment"):
        np.testing.assert_array_equal(numbers(path, header), numbers(FILES / "trial.rds", header))
    assert cells_and_levels(path, "site")[0] == ["Zürich", None, "Oslo"]


@pytest.mark.parametrize(
    ("name", "write", "stored", "display", "days"),
    [
        ("t.xpt", pyreadstat.write_xport, 3653 + 10, "DATE9.", 10),
        ("t.xpt", pyreadstat.write_xport, 3653 + 10, "MONYY7.", 10),
        ("t.xpt", pyreadstat.write_xport, 36 * 3600, "TIME8.", 1.5),
        ("t.xpt", pyreadstat.write_xport, 12.5, "BEST12.", 12.5),
        ("t.dta", pyreadstat.write_dta, 3653 + 10, "%tdDD/NN/CCYY", 10),
        ("t.dta", pyreadstat.write_dta, 3653.5 * 86_400_000, "%tc", 0.5),
        ("t.sav", pyreadstat.write_sav, (141_428 + 10) * 86_400, "EDATE10", 10),
        ("t.sav", pyreadstat.write_sav, 36 * 3600, "DTIME11", 1.5),
    ],
)
def test_every_display_of_a_time_gives_days(tmp_path, name, write, stored, display, days):
    write(pd.DataFrame({"x": [stored, NAN]}), tmp_path / name, variable_format={"x": display})
    np.testing.assert_array_equal(numbers(tmp_path / name), [days, NAN])


def test_what_spss_and_stata_declare_missing_is_blank(tmp_path):
    labels = {"x": {0: "none", 1: "mild", 9: "refused"}}
    frame = pd.DataFrame({"x": [1, 9, 0, 5], "y": [1, 2, -8, -3]})
    ranges = {"x": [9], "y": [{"lo": -9, "hi": -5}]}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=ranges)
    assert cells_and_levels(tmp_path / "t.sav") == (["mild", None, "none", "5"], ["none", "mild", "5"])
    np.testing.assert_array_equal(numbers(tmp_path / "t.sav", "y"), [1, 2, NAN, -3])
    pyreadstat.write_dta(pd.DataFrame({"x": [1.0, "a"]}), tmp_path / "t.dta", missing_user_values={"x": ["a"]})
    np.testing.assert_array_equal(numbers(tmp_path / "t.dta"), [1, NAN])


def test_a_model_may_name_labels_or_codes(tmp_path):
    path = stata(tmp_path, [2, 1, 9], {1: "placebo", 2: "drug", 9: "lost"})
    blank = Missing.of([9], complete=False)
    assert cells_and_levels(path, missing=blank) == (["drug", "placebo", None], ["placebo", "drug"])
    assert cells_and_levels(path, missing=Missing.of(["lost"], False))[0] == ["drug", "placebo", None]
    assert cells_and_levels(path, listed=["drug", "placebo"], missing=blank)[0] == ["drug", "placebo", None]
    assert cells_and_levels(path, listed=["1", "2"], missing=blank)[0] == ["2", "1", None]
    assert list(numbers(path)) == [2, 1, 9]


def test_labels_are_never_misread(tmp_path):
    assert cells_and_levels(stata(tmp_path, [1, 2], {1: "other", 2: "other"}))[1] == ["other (1)", "other (2)"]
    assert list(numbers(stata(tmp_path, [0, 1], {0: "Yes", 1: "No"}), kind="flag")) == [1, 0]
    doses = stata(tmp_path, [1, 2, 3], {1: "0", 2: "10", 3: "5"})
    with pytest.raises(ddplang.DataError, match="the code 1 with the label `0`"):
        numbers(doses)
    assert cells_and_levels(doses, ranked=True) == (["0", "10", "5"], ["0", "5", "10"])
    with pytest.raises(ddplang.DataError, match="must be ranked"):
        cells_and_levels(stata(tmp_path, [1, 2, 3], {1: "high", 2: "low", 3: "medium"}), ranked=True)


ARMS = ["placebo", "low", "high"]


def arms(ordered):
    return pd.Series(pd.Categorical(["high", "placebo", "low"], ARMS, ordered=ordered))


@pytest.mark.parametrize("column", [arms(True), pl.Series(["high", "placebo", "low"], dtype=pl.Enum(ARMS))])
def test_an_order_follows_ranked_categories(column):
    design = bind(RISING.program, {"y": [3.0, 1.0, 2.0], "arm": column})
    assert design.cells(RISING.program.processes[0].domain) == [(arm,) for arm in ARMS]
    asked = read_columns(RISING.program, {"arm": ["low"]}, RISING.program.columns[1:])  # as for `at`
    assert asked.labels == {"arm": ["low"]}


def test_categories_that_are_not_ranked_keep_their_order_but_rank_nothing():
    assert cells_and_levels({"x": arms(False)})[1] == ARMS
    with pytest.raises(ddplang.DataError, match="must be ranked"):
        bind(RISING.program, {"y": [3.0, 1.0, 2.0], "arm": arms(False)})
    design = bind(RISING.program, {"y": [3.0, 1.0, 2.0], "arm": pd.Categorical(["10", "0", "5"])})
    assert design.cells(RISING.program.processes[0].domain) == [("0",), ("5",), ("10",)]


def test_a_part_keeps_the_categories_of_the_whole(tmp_path):
    table = read_table(stata(tmp_path, [2, 1, 0], dict(enumerate(ARMS))))
    (whole := Whole(table)).keep(table, "x")
    part = pickle.loads(pickle.dumps(Part(whole, ["x"], np.array([0, 2]), ["x"])))
    assert cells_and_levels(part) == (["high", "placebo"], ["placebo", "high"])


@pytest.mark.parametrize(
    "cells",
    [
        ["2020-03-01", "NA", "1970-01-14 12:00"],
        ["2020/3/1", "", "1970/1/14 12:00:00"],
        ["01/03/2020", "", "14/01/1970 12:00"],
        ["3/1/2020", "", "1/14/1970 12:00"],
        ["01.03.2020", "", "14.01.1970 12:00"],
        ["01MAR2020", ".", "14JAN1970:12:00:00"],
        ["March 1, 2020", "", "Jan 14, 1970 12:00"],
        ["2020-03-01T01:00:00+01:00", "", "1970-01-14T12:00:00Z"],
        [datetime.date(2020, 3, 1), None, datetime.datetime(1970, 1, 14, 12)],
        pd.Series(pd.to_datetime([MARCH_2020, NAN, 13.5], unit="D")),
        pd.Series(pd.to_timedelta([MARCH_2020, NAN, 13.5], unit="D")),
        pl.Series([datetime.timedelta(MARCH_2020), None, datetime.timedelta(13.5)]),
        np.array([MARCH_2020 * 24, "NaT", 324], "timedelta64[h]"),
    ],
)
def test_dates_and_durations_are_days(cells):
    np.testing.assert_array_equal(numbers({"x": cells}), [MARCH_2020, NAN, 13.5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2020", "01/03/2020"], "`01/03/2020` on row 2; the day or the month could come first"),
        (["13/01/2020", "01/13/2020"], "not a date written as the others are"),
        (["2020-02-30"], "not a date"),
        (["2020-03-01", "43891"], "`43891` on row 2"),
        (["43891", "2020-03-01"], "`2020-03-01` on row 2"),
        (["13/01/20"], "year-month-day"),
        (["2020-03-01", "9999-12-31"], "code for a blank"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(ddplang.DataError, match=message):
        numbers({"x": cells})


def zipped(content, *names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names or ["t.csv"]:
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"), [("gz", gzip.compress), ("BZ2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)]
)
def test_compressed_files(tmp_path, suffix, pack):
    (path := tmp_path / f"t.csv.{suffix}").write_bytes(pack(TEXT.encode()))
    assert list(numbers(path, "y")) == [1.5, 2]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ddplang.DataError, match="cannot read .* as a compressed file"):
        read_table(path)


def test_any_format_may_be_compressed_but_an_archive_has_one_file(tmp_path):
    with xopen(tmp_path / "t.sas7bdat.zst", "wb") as packed, (FILES / "trial.sas7bdat").open("rb") as plain:
        shutil.copyfileobj(plain, packed)
    assert numbers(tmp_path / "t.sas7bdat.zst", "weight")[0] == 1.5
    (tmp_path / "t.zip").write_bytes(zipped(TEXT, "a.csv", "b.csv"))
    with pytest.raises(ddplang.DataError, match="holds 2 files"):
        read_table(tmp_path / "t.zip")


@pytest.mark.parametrize(("name", "writer"), [("t.feather", "write_ipc"), ("t.arrows", "write_ipc_stream")])
def test_arrow(tmp_path, name, writer):
    getattr(pl.DataFrame({"x": ["high", "placebo"]}, {"x": pl.Enum(ARMS)}), writer)(tmp_path / name)
    assert cells_and_levels(tmp_path / name, ranked=True) == (["high", "placebo"], ARMS)


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather", None])
def test_what_pandas_writes_through_arrow_keeps_its_categories(tmp_path, writer):
    frame = pd.DataFrame({"x": pd.Categorical(["high", None], ARMS, ordered=True), "id": pd.array([2**60 + 1, None])})
    frame["day"] = [datetime.date(2020, 3, 1), None]
    source = tmp_path / f"t.{writer[3:]}" if writer else pyarrow.table(frame)
    if writer:
        getattr(frame, writer)(source)
    assert cells_and_levels(source, ranked=True) == (["high", None], ARMS)
    assert cells_and_levels(source, "id")[0] == [str(2**60 + 1), None]
    np.testing.assert_array_equal(numbers(source, "day"), [MARCH_2020, NAN])


def test_a_polars_categorical_in_a_file_is_sorted(tmp_path):
    pl.DataFrame({"x": ["z", "a"]}, {"x": pl.Categorical}).write_parquet(tmp_path / "t.parquet")
    assert cells_and_levels(tmp_path / "t.parquet") == (["z", "a"], ["a", "z"])


@pytest.mark.parametrize("suffix", ["sas7bdat", "xpt", "dta", "sav", "rds", "arrow"])
def test_a_file_that_is_not_what_it_says(tmp_path, suffix):
    (path := tmp_path / f"t.{suffix}").write_text(TEXT, "utf-8")
    with pytest.raises(ddplang.DataError, match="cannot read"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_error_names_the_option_that_reads_another_encoding(tmp_path, capsys, encoding):
    (path := tmp_path / "t.csv").write_text(TEXT, encoding)
    (model := tmp_path / "m.ddp").write_text('data y: real; data site: group ["Zürich", "Oslo"]\n' + BY_SITE, "utf-8")
    assert main(["check", str(model), str(path)]) == 1
    assert f"--encoding {encoding}" in capsys.readouterr().out
    assert main(["check", str(model), str(path), "--encoding", encoding]) == 0
    assert ddplang.check(model, path, encoding=encoding) == []


@pytest.mark.parametrize("encoding", ["latin one", "rot13", 8])
def test_an_unknown_encoding(encoding):
    with pytest.raises(ddplang.UsageError, match="`encoding` is a name"):
        ddplang.Data("t.csv", encoding=encoding)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode()), "cp1252"))
    table = read_table("-")
    assert table.levels("site")[1] == ["Oslo", "Zürich"]
    assert table.describe_rows([1]) == "line 3 of standard input"
