"""Cuts a table into parts that can be sent to other processes, and that read there as they do in the whole."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ddplang.data.categories import Categories, Categorised
from ddplang.data.files import Grid
from ddplang.data.frames import Column
from ddplang.data.marks import SETTLE_MARK, shows_decimal_mark, with_point
from ddplang.data.options import Missing
from ddplang.data.table import NO_CODES, Table
from ddplang.diagnostics import DataError


class NoSuchColumn(DataError):
    """Holds just the header. A part does not know the columns of the whole, which the message should list."""


class Part(Table):
    """Some rows and columns, still untyped so that a bad cell spoils only its own part."""

    is_whole = False

    def __init__(self, whole: Whole, headers: Sequence[str], rows: np.ndarray, wanted: Collection[str]) -> None:
        def cut(header: str) -> Column:
            column, categories = whole.cells[header], whole.categories[header]
            cells = [column[row] for row in rows.tolist()] if isinstance(column, list) else column[rows]
            return (
                Categorised(cells if isinstance(cells, list) else cells.tolist(), categories) if categories else cells
            )

        origin = replace(whole.origin, lines=whole.lines[rows].tolist())
        columns: list = list(map(cut, headers))
        super().__init__(Grid(list(headers), columns, origin, whole.delimiter), wanted, whole.options, whole.trusted)
        self._marks = {header: whole.marks[header] for header in headers}
        self._has_commas = {header: whole.has_commas[header] for header in headers}

    def cells(self, header: str) -> Column:
        if not self.has(header):
            raise NoSuchColumn(header)
        return super().cells(header)

    def decimal_mark(self, header: str, column: list[str], missing: Missing = NO_CODES) -> str:
        """That of the whole column. If that is in doubt, the part must show its own."""
        if mark := self._marks[self.spelling(header)]:
            return mark
        shown = [mark for mark in ".," if shows_decimal_mark(column, mark)]
        mark = shown[0] if shown else "."
        for row, cell in enumerate(column):
            readings = {with_point(cell, each) for each in ".,"} - {None}
            if len(readings) > 1 and not (shown and mark in cell):
                raise self._error(header, column, [row], "its mark could be of decimals or thousands", SETTLE_MARK)
        return mark

    def has_decimal_commas_beside(self, header: str) -> bool:
        return self._has_commas[self.spelling(header)]


class Whole:
    """The columns that the parts use, and the decimal mark of each; empty where that is in doubt."""

    def __init__(self, table: Table) -> None:
        self.origin, self.delimiter = table.origin, table.delimiter
        self.options, self.trusted = table.options, table.trusted
        self.lines = np.array(self.origin.lines or range(1, table.size + 1))
        self.cells: dict[str, Column] = {}
        self.categories: dict[str, Categories | None] = {}
        self.marks: dict[str, str] = {}
        self.has_commas: dict[str, bool] = {}

    def keep(self, table: Table, asked: str, missing: Missing = NO_CODES) -> str:
        """Gives the header as the table spells it."""
        header, cells = table.spelling(asked), table.cells(asked).copy()
        try:
            mark = table.decimal_mark(asked, cells, missing) if isinstance(cells, list) else "."
        except DataError:
            mark = ""
        self.cells[header], self.marks[header], self.categories[header] = cells, mark, table.categories(asked)
        self.has_commas[header] = mark == table.delimiter == "," and table.has_decimal_commas_beside(asked)
        return header
