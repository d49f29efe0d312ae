"""Files as people save them."""

import openpyxl
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from ddplang.data.table import read_table
from ddplang.diagnostics import DataError, DdpWarning

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = "y,dose\n1.25,0.5\n,10\n-3,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("y", "dose", "absent"), name="x.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(str(tmp_path / name), wanted)

    return read


def assert_clean(table):
    assert_array_equal(table.numbers("y", "real"), [1.25, nan, -3])
    codes, labels = table.levels("dose")
    assert (table.size, codes.tolist(), labels) == (3, [0, 1, 0], ["0.5", "10"])


@pytest.mark.parametrize("wanted", [(), ("y", "dose", "absent")])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "  , "),
        CLEAN.upper(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("dose", "dose,"),
        CLEAN.replace("\n", "\n\n , \n"),
        CLEAN.replace("\n,", "\nNA,"),
        "Trial 7; final\n\n" + CLEAN,
        "Trial 7,\n,\n" + CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        '"y" , "dose"\n"1,25" , "0,5" \n"",10\n-3,"0,5"',
        ",y,dose\n0,1.25,0.5\n1,,10\n2,-3,0.5\n",
    ],
)
def test_same_as_clean(read, text, wanted):
    assert_clean(read(text, wanted))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y\n1,5\n2\n3,125\n\n\n", [1.5, 2, 3.125]),
        ('y\n1\n""\n2\n""\n', [1, nan, 2, nan]),
        ("y;x\n1,234;1\n", [1.234]),
        ("y;x\n1.234;0.5\n", [1.234]),
        ("y\tx\n1,234\t0,5\n", [1.234]),
        ('y,x\n1.234,"0,5"\n', [1.234]),
        ("g,y\n#1,1\n#2,2\n", [1, 2]),
        ("g,y\ndose,1\nabsent,2\n", [1, 2]),
        ("y\nx,y,z\n1,2,3\n", [2]),
        ("a, kg;y\n1,5;2,5\n", [2.5]),
    ],
)
def test_values(read, text, expected):
    assert_array_equal(read(text).numbers("y", "real"), expected)


@pytest.mark.parametrize(
    ("text", "expected", "message"),
    [
        ("y\n1\n\n2\n\n", [1, nan, 2], "missing value: line 3 of x.csv"),
        ("y\n1\n  \n2\n", [1, nan, 2], "missing value: line 3 of x.csv"),
        ("site,A\ny,x\n1,2\n", [1], "skipped line 1"),
        ("g,y\na,1\nb,2\nTotal,3\n", [1, 2, 3], "line 4 .* summary"),
        ("y,x\n-,-\n1,2\n", [nan, 1], "line 2 .* units"),
        ('y,g\n1,"\n2,a\n3,"\n', [1], "line 2 of x.csv to line 4"),
    ],
)
def test_doubtful_rows(read, text, expected, message):
    with pytest.warns(DdpWarning, match=message):
        assert_array_equal(read(text).numbers("y", "real"), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("y,x\n", "no rows below"),
        ("y,g\n1,a\n2,é\n".encode("cp1252"), r"not UTF-8 text \(see line 3"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("y,x\n1,2\n#DIV/0!,3\n", "`#DIV/0!` on line 3 of x.csv"),
        ("y,x\n1,2\n3\n4,5\n", "expected 2 cells .* found 1 on line 3"),
        ("y,x\n1,5,2\n3,5,4\n", "found 3 on lines 2 and 3"),
        ("y,x\n1,2\n3,4\n1,5,\n", "found 3 on line 4"),
        ("y\n1,7\n2,4\n3,9\n", "expected 1 cell"),
        ("y\n1,a\n", "expected 1 cell"),
        ('y,g\n1,"a\n2,b\n', "line 2 of x.csv has a stray or unclosed quote"),
        (CLEAN + CLEAN, "line 5 of x.csv repeats the header"),
        ("y\n3,884\n987\n", "decimals or thousands"),
        ("y;x\n3.884;1\n", "decimals or thousands"),
        ("y;x\n3.884;1,5\n", "decimals or thousands"),
        ("y;x\n3,884;1.5\n", "decimals or thousands"),
        ("y,y\n1,2\n", "more than one header"),
        ("arm,x\na,1\ny,2\nb,3\n", "no column `y`; it has `arm`, `x`"),
        ("1,2\n3,4\n", "no column `y`"),
    ],
)
def test_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content).numbers("y", "real")


@pytest.mark.parametrize("name", ["x.xlsx", "x.parquet"])
def test_damaged(read, name):
    with pytest.raises(DataError, match="cannot read"):
        read(CLEAN, name=name)


@pytest.mark.parametrize("name", ["no.csv", "no.xlsx", "no.parquet", "."])
def test_unreadable(tmp_path, name):
    with pytest.raises(DataError, match="cannot read"):
        read_table(tmp_path / name)


def test_lines_are_true_to_the_file(read):
    table = read('Title\n\ny,g\n1,"two\nlines"\n\n2,b\n')
    assert table.describe_rows([0, 1]) == "lines 4 and 7 of x.csv"


def test_quoted_codes_are_not_decimals(read):
    assert read('y,g\n1.5,"1,2"\n').levels("g")[1] == ["1,2"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path / "x.xlsx")
    return read_table(path / "x.xlsx", ["y", "dose"])


def test_workbook(tmp_path):
    rows = [[], ["Trial"], [None, "Y", "dose"], [None, 1.25, 0.5], [], [None, "#N/A", 10], [None, "-3", 0.5]]
    table = workbook(tmp_path, notes=[["Read me"]], data=rows)
    assert_clean(table)
    assert table.describe_rows([1]) == "row 6 of sheet `data` of x.xlsx"


def test_workbook_errors_are_not_blanks(tmp_path):
    with pytest.raises(DataError, match="`#DIV/0!` on row 3"):
        workbook(tmp_path, data=[["y"], [1], ["#DIV/0!"]]).numbers("y", "real")


def test_two_sheets_that_suit(tmp_path):
    with pytest.warns(DdpWarning, match="only sheet `a`.*`b`"):
        assert workbook(tmp_path, a=[["y"], [1]], b=[["y"], [2]]).numbers("y", "real") == 1


def test_parquet(tmp_path):
    pl.DataFrame({"y": [1.25, None, -3], "dose": [0.5, 10, 0.5]}).write_parquet(tmp_path / "x[1].parquet")
    table = read_table(tmp_path / "x[1].parquet")
    assert_clean(table)
    assert table.describe_rows([1]) == "row 2 of x[1].parquet"


def test_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Trial"], ["g", "y"], ["a", 1], [None, 2]]:
        book.active.append(row)
    book.active.merge_cells("A1:B1")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "x.xlsx")
    with pytest.warns(DdpWarning, match="merged cells start on row 3 of"):
        assert read_table(tmp_path / "x.xlsx").levels("g")[0].tolist() == [0, -1]
