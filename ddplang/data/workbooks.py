"""Chooses a sheet of a workbook, and reads its cells as text."""

from __future__ import annotations

import io
import re
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from ddplang.data.cells import UNCALCULATED, cell_text
from ddplang.data.files import File, Grid, Origin, Row, find_header, first_rows, grid_of
from ddplang.diagnostics import DataError, suggestion

# The row and column of its first and last cells, from 0.
Merge = tuple[tuple[int, int], tuple[int, int]]

_ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_BARE_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def read_workbook(file: File, wanted: Collection[str], chosen: str | None, as_is: bool) -> Grid:
    import python_calamine as calamine

    texts: set[str] = set()

    def text(value: object) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        if isinstance(value, str):
            texts.add(value)
        if isinstance(value, calamine.CellError):
            return value.value
        return str(value).upper() if isinstance(value, bool) else cell_text(value)

    path, content, suffix = file.path, file.content, file.suffix
    sheets: dict[str, list[Row]] = {}
    merges: dict[str, Sequence[Merge]] = {}
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
        if chosen is not None and chosen not in book.sheet_names:
            hint = suggestion(str(chosen), book.sheet_names) or "choose one of them"
            raise DataError(f"{path.name} has no sheet `{chosen}`; it has {_listed(book.sheet_names)}", hint)
        for name in names if chosen is None else [chosen]:
            page = book.get_sheet_by_name(name, load_merged_cells=suffix != ".ods")
            merges[name] = list(_ods_merges(content, name)) if suffix == ".ods" else page.merged_cell_ranges or []
            # By default `#DIV/0!` would arrive as a blank, and rows would be renumbered.
            cells = [list(map(text, row)) for row in page.to_python(skip_empty_area=False, preserve_errors=True)]
            for row, column in _uncalculated(content, name) if b"xl/workbook.xml" in content else ():
                if row < len(cells) and column < len(cells[row]):
                    cells[row][column] = UNCALCULATED
            sheets[name] = [(i, row if any(row) else []) for i, row in enumerate(cells, 1)]
    except (calamine.CalamineError, OSError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise DataError(f"cannot read {path} as a workbook: {error}", "save it again, or as CSV") from None
    name, header = _best_sheet(path, sheets, wanted)
    grid = grid_of(sheets[name], header, Origin(f"sheet `{name}` of {path.name}"), as_is)
    return _with_merges(replace(grid, texts=frozenset(texts)), merges[name], sheets[name], header[0])


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _best_sheet(path: Path, sheets: dict[str, list[Row]], wanted: Collection[str]) -> tuple[str, Row]:
    """Its name and its header."""
    found = {name: find_header(sample, wanted) for name, rows in sheets.items() if (sample := first_rows(rows))}
    if not found:
        raise DataError(f"{path} is empty")
    # A sheet that only lists the headers, as a legend or a blank form does, is no rival.
    scores = {name: (matches, sheets[name][-1][0] > header[0]) for name, (matches, header) in found.items()}
    best = [name for name in found if scores[name] == max(scores.values())]
    if scores[best[0]][0] and any(sheets[name] != sheets[best[0]] for name in best):
        raise DataError(
            f"the sheets {_listed(best)} of {path.name} suit the model equally",
            f'choose one with `--sheet "{best[0]}"` (in Python, `ddplang.Data(path, sheet="{best[0]}")`)',
        )
    return best[0], found[best[0]][1]


def _with_merges(grid: Grid, merges: Sequence[Merge], rows: Sequence[Row], header: int) -> Grid:
    """A cell that is merged down a column gives its value to each row that it covers."""
    lines = grid.origin.lines or ()
    for (top, left), (bottom, right) in sorted(merges):
        covered = range(bisect_left(lines, top + 1), bisect_right(lines, bottom + 1))
        value = "".join(rows[top][1][left : left + 1]) if top < len(rows) else ""
        if not value.strip() or left >= len(grid.columns):
            continue
        if right > left:
            # A header over several columns is only in doubt if there are values under more than the first.
            hides = top + 1 == header and any(any(column) for column in grid.columns[left + 1 : right + 1])
            for column in range(left, right + 1) if covered or hides else ():
                grid.merged_across.setdefault(column, []).append(top + 1)
        elif top + 1 > header and len(covered) > 1:
            grid.columns[left][covered.start : covered.stop] = [value] * len(covered)
            grid.merged_down.setdefault(left, []).append(top + 1)
    return grid


def _ods_merges(content: bytes, name: str) -> Iterator[Merge]:
    """Calamine does not list these."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODF_TABLE}number-{what}", 1))

    if b"-spanned" not in (xml := zipfile.ZipFile(io.BytesIO(content)).read("content.xml")):
        return
    for table in ElementTree.fromstring(xml).iter(f"{_ODF_TABLE}table"):
        top = 0
        for row in table.iter(f"{_ODF_TABLE}table-row") if table.get(f"{_ODF_TABLE}name") == name else ():
            left = 0
            for cell in row:
                if (size := (count(cell, "rows-spanned"), count(cell, "columns-spanned"))) != (1, 1):
                    yield (top, left), (top + size[0] - 1, left + size[1] - 1)
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")


def _uncalculated(content: bytes, name: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula with no stored result, which calamine gives as a blank."""
    book = zipfile.ZipFile(io.BytesIO(content))
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = [
        link for sheet in sheets if sheet.get("name") == name for key, link in sheet.items() if key.endswith("}id")
    ]
    for relation in ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels")):
        if relation.get("Id") in links:
            xml = book.read("xl/" + relation.attrib["Target"].removeprefix("/").removeprefix("xl/"))
            for letters, row in _BARE_FORMULA.findall(xml) if b"<f" in xml else ():
                yield int(row) - 1, sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters))) - 1
