"""Files as people save them."""

import zipfile

import openpyxl
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from ddplang.data.options import Data
from ddplang.data.table import read_table
from ddplang.diagnostics import DataError

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = "y,dose\n1.25,0.5\n,10\n-3,0.5\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("y", "dose", "absent"), name="x.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Data(str(tmp_path / name), **options), wanted)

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
        ("y\n1\n  \n2\n\n", [1, nan, 2]),
        ("y\n\n1\n\n2\n\n3\n\n", [1, 2, 3]),
        ("site,A\ny,x\n1,2\n", [1]),
        ("g,y\na,5.123\nb,12.400\n", [5.123, 12.4]),
        ("x\ty\n0.5\t5.123\n1\t12.400\n", [5.123, 12.4]),
        ("y\n5.123\n12.400\n", [5.123, 12.4]),
        ("g,y\na,5.123\nb,-999\n", [5.123, -999]),
        ("g;y\na;1 234\nb;1'234\n", [1234, 1234]),
        ('y,g\n1,"a, b,\nand c"\n', [1]),
        ("a, kg;y\n1,5;2,5\n", [2.5]),
    ],
)
def test_values(read, text, expected):
    assert_array_equal(read(text).numbers("y", "real"), expected)


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ('y,g\n1,"\n2,a\n3,"\n', "line 2 of x.csv to line 4", {"as_is": True}, [1]),
        ("1,2\ny,x\n3,4\n", "line 1 of x.csv looks like data", {"as_is": True}, [3]),
        ("g,y\na,1\n#b,2\nc,3\n", "`#` starts line 3", {"as_is": True}, [1, 2, 3]),
        ("g\ty\na\t1.234\nb\t987\n", "`1.234` on line 2", {"decimal": ","}, [1234, 987]),
        ("g\ty\na\t3.250\nb\t2.987\n", "`3.250` on line 2", {"decimal": "."}, [3.25, 2.987]),
        ("g,y\na,1.234\nb,987\n", "also `987` on line 3", {"decimal": "."}, [1.234, 987]),
        ("g,y\na,1.200\nb,5\n", "decimals or thousands", {"decimal": ","}, [1200, 5]),
        ("g;y\na;1,234\nb;987\n", "decimals or thousands", {"decimal": "."}, [1234, 987]),
        ('g,y\na,"1,234"\nb,"2,345"\n', "decimals or thousands", {"decimal": "."}, [1234, 2345]),
        ("x|y\n1.234.567|1.234\n", "decimals or thousands", {"decimal": ","}, [1234]),
    ],
)
def test_a_doubt_is_refused_until_it_is_settled(read, text, message, options, expected):
    with pytest.raises(DataError, match=f"(?s){message}.*{next(iter(options))}="):
        read(text).numbers("y", "real")
    assert_array_equal(read(text, **options).numbers("y", "real"), expected)


def test_thousands_in_the_levels_of_a_dose(read):
    text = "y,dose\n1,0\n2,500\n3,1.000\n"
    with pytest.raises(DataError, match="`1.000` on line 4"):
        read(text).levels("dose")
    assert read(text, decimal=",").levels("dose")[1] == ["0", "500", "1000"]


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
    with pytest.raises(DataError, match="sheets `a`, `b` of x.xlsx suit the model equally.*--sheet"):
        workbook(tmp_path, a=[["y"], [1]], b=[["y"], [2]])
    assert read_table(Data(tmp_path / "x.xlsx", sheet="b"), ["y"]).numbers("y", "real") == 2
    with pytest.raises(DataError, match="no sheet `c`; it has `Sheet`, `a`, `b`"):
        read_table(Data(tmp_path / "x.xlsx", sheet="c"))
    assert workbook(tmp_path, form=[["y"]], a=[["y"], [1]], copy=[["y"], [1]]).numbers("y", "real") == 1


def test_only_text_in_a_sheet_can_have_thousands_marks(tmp_path):
    assert workbook(tmp_path, a=[["y"], [1.234], [987]]).numbers("y", "real").tolist() == [1.234, 987]
    for rows in ([["1.234"], [987]], [["1.234"], ["2.345"]], [["1,234"], [987]]):
        with pytest.raises(DataError, match="row 2 of sheet `a`.*decimals or thousands"):
            workbook(tmp_path, a=[["y"], *rows]).numbers("y", "real")


def test_a_formula_without_a_result_is_not_a_blank(tmp_path):
    with pytest.raises(DataError, match="row 3 .*no stored result"):
        workbook(tmp_path, a=[["y", "dose"], [1, 1], ["=A2*2", 2]]).numbers("y", "real")


def test_parquet(tmp_path):
    pl.DataFrame({"y": [1.25, None, -3], "dose": [0.5, 10, 0.5]}).write_parquet(tmp_path / "x[1].parquet")
    table = read_table(tmp_path / "x[1].parquet")
    assert_clean(table)
    assert table.describe_rows([1]) == "row 2 of x[1].parquet"


def merged(path, *ranges):
    book = openpyxl.Workbook()
    for row in [["Trial"], ["g", "y", "x"], ["a", 1, 5], ["a", 2, 6], ["b", 3, 7]]:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(path / "x.xlsx")
    return read_table(path / "x.xlsx", ["g", "y"])


def test_a_cell_merged_down_holds_for_each_row_unless_it_is_a_response(tmp_path):
    table = merged(tmp_path, "A1:C1", "A3:A4", "C4:C5")
    assert (table.levels("g")[0].tolist(), table.numbers("x", "real").tolist()) == ([0, 0, 1], [5, 6, 6])
    table.refuse_merged("y")
    with pytest.raises(DataError, match="merged over several rows, from row 4"):
        table.refuse_merged("x")


@pytest.mark.parametrize(("cells", "row"), [("B4:C4", 4), ("B2:C2", 2)])
def test_cells_merged_across_columns_are_refused(tmp_path, cells, row):
    table = merged(tmp_path, cells)
    assert table.levels("g")[1] == ["a", "b"]
    with pytest.raises(DataError, match=f"`y` is merged with another on row {row}"):
        table.numbers("y", "real")


def test_merged_cells_of_an_open_document(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    rows = [cell("y") + cell("g"), cell(1) + cell("a", 'table:number-rows-spanned="2"')]
    rows += [cell(2) + "<table:covered-table-cell/>", cell(3) + cell("b")]
    names = (f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "x.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {' '.join(names)}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert read_table(tmp_path / "x.ods").levels("g")[0].tolist() == [0, 0, 1]
