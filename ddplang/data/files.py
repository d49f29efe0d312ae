"""Finds the table in a text file, or in the rows of a sheet. Cells stay text until a model asks for their type."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ddplang.data.cells import ANY_NUMBER, SHEET_ERRORS, header_key
from ddplang.data.options import AS_IS
from ddplang.diagnostics import DataError

# Ties go to the earlier one, as commas also occur in numbers and in prose.
_DELIMITERS = "\t;|,"
_SAMPLE_ROWS = 200
_NOT_COMMENTS = ("#N/A", "#NA", *SHEET_ERRORS)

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

    def of_rows(self, rows: Iterable[int]) -> str:
        """Describes rows that are counted from 0."""
        return self.describe([row + 1 if self.lines is None else self.lines[row] for row in rows])


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    columns: list[list[str]]
    origin: Origin
    delimiter: str = ""
    # Of a sheet: the cells that hold text and not a number, and for each column the rows of its merged cells.
    texts: frozenset[str] | None = None
    merged_down: dict[int, list[int]] = field(default_factory=dict)
    merged_across: dict[int, list[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class File:
    """The extension and the content are those after unpacking."""

    path: Path
    suffix: str
    content: bytes


def encoding_advice(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content
    likely = "utf-16" if is_wide else "cp1252"
    in_python = f'`ddplang.Data(path, encoding="{likely}")`'
    return f"name its encoding, such as `--encoding {likely}` (in Python, {in_python}), or save it as UTF-8"


def _decoded(file: File, encoding: str) -> str:
    problem = f"{file.path} is not {encoding.upper()} text"
    try:
        text = file.content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{problem} (see line {line})", encoding_advice(file.content)) from None
    if "\0" in text:
        raise DataError(f"{problem} (it holds zero bytes)", encoding_advice(file.content))
    return text


def read_text(file: File, wanted: Collection[str], as_is: bool, encoding: str | None) -> Grid:
    path, text = file.path, _decoded(file, encoding or "utf-8")
    origin = Origin(path.name, "line")
    trials = []
    for delimiter in _DELIMITERS:
        if sample := first_rows(_rows(text[: 1 << 22], delimiter, origin, strict=False)):
            matches, header = find_header(sample, wanted)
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
    grid = grid_of(_rows(text, delimiter, origin, strict=True, as_is=as_is), header, origin, as_is, delimiter)
    if "#" in text and not as_is:
        _refuse_comments(grid)
    return grid


def _refuse_comments(grid: Grid) -> None:
    """Where most rows start with `#` it is part of their names."""
    rows = [i for i, cell in enumerate(grid.columns[0]) if cell.startswith("#") and cell not in _NOT_COMMENTS]
    if 0 < 2 * len(rows) < len(grid.columns[0]):
        raise DataError(
            f"`#` starts {grid.origin.of_rows(rows)}, but a table has no comments",
            f"remove what is not data; if all of it is, {AS_IS}",
        )


def _rows(text: str, delimiter: str, origin: Origin, strict: bool, as_is: bool = True) -> Iterator[Row]:
    if " " in text and "\n " in text:  # A line of spaces would otherwise look like `""`.
        text = re.sub(r"\n +(?=[\r\n]|\Z)", "\n", text)
    if '"' in text and '" ' in text:  # The strict reader takes padding before a quoted cell, but not after it.
        text = re.sub(rf'" +(?=[{delimiter}\r\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            end = reader.line_num
            if end > line and not as_is and _holds_rows(cells, delimiter):
                raise DataError(
                    f"a quoted cell runs from {origin.describe([line])} to line {end}, and seems to hold whole rows",
                    f"remove the stray quotes; if it is one cell, {AS_IS}",
                )
            yield line, cells
            line = end + 1
    except csv.Error as error:
        if strict:
            raise DataError(
                f"{origin.describe([line])} has a stray or unclosed quote ({error})", "close or remove it"
            ) from None


def _holds_rows(cells: list[str], delimiter: str) -> bool:
    """Between stray quotes in one column lie the rest of a row, any whole rows, and the start of another."""
    for column, cell in enumerate(cells):
        counts = [line.count(delimiter) for line in re.split(r"[\r\n]+", cell)]
        if counts == [len(cells) - 1 - column, *[len(cells) - 1] * (len(counts) - 2), column]:
            return True
    return False


def _width(cells: list[str]) -> int:
    """The number of cells, not counting blanks at the end."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def first_rows(rows: Iterable[Row]) -> list[Row]:
    return list(islice((row for row in rows if _width(row[1])), _SAMPLE_ROWS))


def find_header(sample: list[Row], wanted: Collection[str]) -> tuple[int, Row]:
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


def grid_of(rows: Iterable[Row], header: Row, origin: Origin, as_is: bool, delimiter: str = "") -> Grid:
    start, names = header
    headers = [name.strip() for name in names]
    named = _width(headers)
    lone = sum(map(bool, headers)) == 1
    # One flat list, since a million small ones keep the garbage collector busy.
    flat: list[str] = []
    lines: list[int] = []
    lengths: list[int] = []
    blanks: list[Row] = []
    above: list[str] = []
    for line, cells in rows:
        if line <= start:
            above = cells if line == start - 1 else above
        elif not (cells and (cells[0].strip() or "".join(cells).strip())):
            blanks.append((line, cells))
        elif cells == names and not lone:
            raise DataError(f"{origin.describe([line])} repeats the header", f"remove that {origin.unit}")
        else:
            flat += cells
            lines.append(line)
            lengths.append(len(cells))
    if not lines:
        raise DataError(f"{origin.name} has no rows below its header, {origin.unit} {start}")
    if not as_is and named > 1 and _is_like(above, flat[: lengths[0]]):
        raise DataError(
            f"{origin.describe([start - 1])} looks like data, but lies above the header",
            f"move the header to the top; if that {origin.unit} is a title, {AS_IS}",
        )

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
        if all(line + 1 in kept and line + 2 not in kept for line in lines[:-1]) and len(lines) > 2:  # double spacing
            kept = {line: cells for line, cells in kept.items() if cells == [""]}
        filled, lines = lines, sorted([*lines, *kept])
        by_line = [dict(zip(filled, column, strict=True)) for column in columns]
        columns = [[column.get(line, "") for line in lines] for column in by_line]
    return Grid(headers, columns, Origin(origin.name, origin.unit, lines), delimiter)


def _is_like(cells: list[str], row: list[str]) -> bool:
    """Whether both rows have numbers, and in the same cells."""
    numbers = [[j for j, cell in enumerate(each) if ANY_NUMBER.fullmatch(cell)] for each in (cells, row)]
    return _width(cells) == _width(row) and numbers[0] == numbers[1] != []
