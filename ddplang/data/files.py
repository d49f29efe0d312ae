"""Finds the table in a text file or workbook. Cells stay text until a model asks for their type."""

from __future__ import annotations

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ddplang.data.cells import ANY_NUMBER, cell_text, header_key
from ddplang.diagnostics import DataError, DdpWarning

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
# Ties go to the earlier one, as commas also occur in numbers and in prose.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median):?", re.IGNORECASE)
_UNIT = re.compile(r"[-–—]|\[.*\]|\(.*\)")

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.


@dataclass(frozen=True)
class Origin:
    """Where rows came from, for messages."""

    name: str = ""
    unit: str = "row"
    lines: Sequence[int] | None = None

    def describe(self, lines: Sequence[int]) -> str:
        if not len(lines):
            return "no rows"
        shown = [str(line) for line in lines[:5]] + ([f"{len(lines) - 5} more"] if len(lines) > 5 else [])
        listed = f"s {', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else f" {shown[0]}"
        return self.unit + listed + (f" of {self.name}" if self.name else "")


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    columns: list[list[str]]
    origin: Origin
    delimiter: str = ""


def warn(message: str) -> None:
    warnings.warn(message, DdpWarning, stacklevel=3)


def read_bytes(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise DataError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}", "check the path") from None


def read_parquet(path: Path) -> Any:
    import polars

    content = read_bytes(path)
    try:
        return polars.read_parquet(content)
    except (polars.exceptions.PolarsError, polars.exceptions.PanicException, OSError) as error:
        raise DataError(f"cannot read {path} as Parquet: {error}", "export it again") from None


def read_workbook(path: Path, wanted: Collection[str]) -> Grid:
    import python_calamine as calamine

    def text(value: object) -> str:
        if isinstance(value, calamine.CellError):
            return value.value
        if isinstance(value, float):
            return repr(value).removesuffix(".0")
        return str(value).upper() if isinstance(value, bool) else cell_text(value)

    sheets: dict[str, list[Row]] = {}
    merges = {}
    has_merges = path.suffix.lower() != ".ods"  # The reader cannot list them there.
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        for sheet in book.sheets_metadata:
            if sheet.visible == calamine.SheetVisibleEnum.Visible:
                page = book.get_sheet_by_name(sheet.name, load_merged_cells=has_merges)
                merges[sheet.name] = page.merged_cell_ranges if has_merges else []
                # By default `#DIV/0!` would arrive as a blank, and rows would be renumbered.
                values = page.to_python(skip_empty_area=False, preserve_errors=True)
                texts = (list(map(text, row)) for row in values)
                sheets[sheet.name] = [(i, row if any(row) else []) for i, row in enumerate(texts, 1)]
    except (calamine.CalamineError, OSError) as error:
        raise DataError(f"cannot read {path} as a workbook: {error}", "save it again, or as CSV") from None
    samples = {name: sample for name, rows in sheets.items() if (sample := _sample(rows))}
    if not samples:
        raise DataError(f"{path} is empty")
    found = {name: _find_header(sample, wanted) for name, sample in samples.items()}
    most = max(matches for matches, _ in found.values())
    name, *others = (name for name, (matches, _) in found.items() if matches == most)
    if others:
        warn(f"reading only sheet `{name}` of {path.name}, though `{others[0]}` suits the model as well")
    origin = Origin(f"sheet `{name}` of {path.name}")
    header = found[name][1]
    if merged := sorted({top + 1 for (top, _), _ in merges[name] if top >= header[0]}):
        warn(f"merged cells start on {origin.describe(merged)}; all but the first of each are read as missing")
    return _grid(sheets[name], header, origin)


def read_text(path: Path, wanted: Collection[str]) -> Grid:
    content = read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path} is not UTF-8 text (see line {line})", "save it as CSV UTF-8") from None
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text (it holds zero bytes)", "save it as CSV UTF-8")
    origin = Origin(path.name, "line")
    trials = []
    for delimiter in _DELIMITERS:
        if sample := _sample(_rows(text[: 1 << 22], delimiter, origin, strict=False)):
            matches, header = _find_header(sample, wanted)
            named = _width(header[1])
            even = [_width(cells) <= len(header[1]) and len(cells) >= named for i, cells in sample if i >= header[0]]
            trials.append(((matches, sum(even) / len(even) if len(header[1]) > 1 else 0.5), delimiter, header))
    if not trials:
        raise DataError(f"{path} is empty")
    _, delimiter, header = max(trials, key=lambda trial: trial[0])
    if len(header[1]) == 1 and "," not in header[1][0] and "," in text:
        # Under a lone header a comma is a decimal mark, unless it follows text or the row's number.
        body = [line for line in text.splitlines()[header[0] :] if line.strip()]
        numbered = all(re.match(rf"\s*({i}|{i + 1}),", line) for i, line in enumerate(body))
        if numbered or not all(ANY_NUMBER.fullmatch(line) for line in body if "," in line):
            delimiter = ","
    return _grid(_rows(text, delimiter, origin, strict=True), header, origin, delimiter)


def _rows(text: str, delimiter: str, origin: Origin, strict: bool) -> Iterator[Row]:
    if "\n " in text:  # A line of spaces would otherwise look like `""`.
        text = re.sub(r"\n +(?=[\r\n]|\Z)", "\n", text)
    if '" ' in text:  # The strict reader takes padding before a quoted cell, but not after it.
        text = re.sub(rf'" +(?=[{delimiter}\r\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            end = reader.line_num
            if end > line and strict and any("\n" in c and c.count(delimiter) >= len(cells) - 1 for c in cells):
                warn(
                    f"a quoted cell runs from {origin.describe([line])} to line {end}, so these are one row; "
                    "if they should be several, remove the stray quotes"
                )
            yield line, cells
            line = end + 1
    except csv.Error as error:
        if strict:
            raise DataError(
                f"{origin.describe([line])} has a stray or unclosed quote ({error})", "close or remove it"
            ) from None


def _width(cells: list[str]) -> int:
    """The number of cells, not counting blanks at the end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def _sample(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if _width(row[1])), _SAMPLE_ROWS))


def _find_header(sample: list[Row], wanted: Collection[str]) -> tuple[int, Row]:
    """The row that names most of `wanted`, else the first with text that spans the table; and how many."""
    keys = set(map(header_key, wanted))
    widths = [_width(cells) for _, cells in sample]
    usual = sorted(widths)[len(widths) // 2]
    best, header, in_table = (-1, False, False), sample[0], False
    for row, width in zip(sample, widths, strict=True):
        names = {header_key(cell) for cell in row[1]} - {""}
        numbers = [name for name in names - keys if ANY_NUMBER.fullmatch(name)]
        score = (len(names & keys), len(numbers) < len(names), width >= usual)
        # A level can be spelt like a header; the numbers beside it show that it is data.
        if score > best and not (in_table and numbers):
            best, header = score, row
        in_table = in_table or width >= usual
    return best[0], header


def _grid(rows: Iterable[Row], header: Row, origin: Origin, delimiter: str = "") -> Grid:
    start, names = header
    headers = [name.strip() for name in names]
    named = _width(headers)
    lone = sum(map(bool, headers)) == 1
    # One flat list, since a million small ones keep the garbage collector busy.
    flat: list[str] = []
    lines: list[int] = []
    lengths: list[int] = []
    blanks: list[Row] = []
    skipped = []
    for line, cells in rows:
        if line <= start:
            if line < start and _width(cells) >= named:
                skipped.append(line)
        elif not "".join(cells).strip():
            blanks.append((line, cells))
        elif cells == names and not lone:
            raise DataError(f"{origin.describe([line])} repeats the header", f"remove that {origin.unit}")
        else:
            flat += cells
            lines.append(line)
            lengths.append(len(cells))
    if not lines:
        raise DataError(f"{origin.name} has no rows below its header, {origin.unit} {start}")
    if skipped:
        warn(f"skipped {origin.describe(skipped)} as a title, since the header is {origin.unit} {start}")

    # A delimiter may end every row, or the header alone. On only some rows it may hide a shifted cell.
    length = Counter(lengths).most_common(1)[0][0]
    if length < named or any(cell.strip() for j in range(len(headers), length) for cell in flat[j::length]):
        length = len(headers)
    if lengths.count(length) < len(lengths):
        ragged = [(line, n) for line, n in zip(lines, lengths, strict=True) if n != length]
        raise DataError(
            f"expected {length} cell{'s' * (length > 1)} in each row, but found {ragged[0][1]} on "
            f"{origin.describe([line for line, n in ragged if n == ragged[0][1]])}",
            "give each row one cell for each header, quote cells that hold the delimiter, and remove any notes",
        )
    headers = headers[:length]
    columns = [flat[j::length] for j in range(len(headers))]

    if lone and blanks and sum(any(map(str.strip, column)) for column in columns) == 1:
        # With one column an empty line is how a missing value is saved. `""` says so outright.
        kept = {line: cells for line, cells in blanks if line < lines[-1] or cells == [""]}
        if bare := [line for line, cells in kept.items() if cells != [""]]:
            warn(
                f"the table has one column, so each empty {origin.unit} is read as a missing value: "
                f"{origin.describe(bare)}; remove any that is only spacing"
            )
        filled, lines = lines, sorted([*lines, *kept])
        by_line = [dict(zip(filled, column, strict=True)) for column in columns]
        columns = [[column.get(line, "") for line in lines] for column in by_line]
    grid = Grid(headers, columns, Origin(origin.name, origin.unit, lines), delimiter)
    _report_doubtful_ends(grid, lines)
    return grid


def _report_doubtful_ends(grid: Grid, lines: list[int]) -> None:
    """Warns of a row of units or of totals, either of which can pass for data."""
    first = [column[0].strip() for column in grid.columns]
    if any(map(_UNIT.fullmatch, first)) and not any(map(ANY_NUMBER.fullmatch, first)):
        below = (cell for column in grid.columns for cell in column[1:2])
        if any(map(ANY_NUMBER.fullmatch, below)):
            warn(f"{grid.origin.describe(lines[:1])} is read as data; remove it if it gives the units")
    for column in grid.columns:
        if _SUMMARY.fullmatch(last := column[-1].strip()) and column.count(column[-1]) == 1:
            warn(f"{grid.origin.describe(lines[-1:])} is read as data; remove it if `{last}` marks a summary")
