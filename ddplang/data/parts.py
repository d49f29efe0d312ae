"""Cuts a table into parts that can be sent to other processes, and that read there as they do in the whole."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ddplang.data.cells import shows_decimal_mark
from ddplang.data.table import Column, Table
from ddplang.diagnostics import DataError


class NoSuchColumn(DataError):
    """Holds just the header. A part does not know the columns of the whole, which the message should list."""


class Part(Table):
    """Some rows and columns, still untyped so that a bad cell spoils only its own part."""

    def __init__(self, whole: Whole, headers: Sequence[str], rows: np.ndarray, wanted: Collection[str]) -> None:
        def cut(column: Column) -> Column:
            return [column[row] for row in rows.tolist()] if isinstance(column, list) else column[rows]

        origin = replace(whole.origin, lines=whole.lines[rows].tolist())
        super().__init__(list(headers), [cut(whole.cells[each]) for each in headers], origin, wanted, whole.delimiter)
        self._marks = {header: whole.marks[header] for header in headers}

    def cells(self, header: str) -> Column:
        if not self.has(header):
            raise NoSuchColumn(header)
        return super().cells(header)

    def marks_beside(self, header: str) -> set[str]:
        return self._marks[self.spelling(header)]


class Whole:
    """The columns that the parts use, and the decimal marks that rows and columns outside a part show for each."""

    def __init__(self, table: Table) -> None:
        self.origin, self.delimiter = table.origin, table.delimiter
        self.lines = np.array(self.origin.lines or range(1, table.size + 1))
        self.cells: dict[str, Column] = {}
        self.marks: dict[str, set[str]] = {}
        self._marks_anywhere: set[str] | None = None

    def keep(self, table: Table, asked: str) -> str:
        """Gives the header as the table spells it."""
        cells = table.cells(asked).copy()
        header = table.spelling(asked)
        marks = {mark for mark in ".," if isinstance(cells, list) and shows_decimal_mark(cells, mark)}
        if not marks:
            if self._marks_anywhere is None:
                self._marks_anywhere = table.marks_beside(asked)
            marks = self._marks_anywhere
        elif "," in marks and self.delimiter == ",":  # there "1,2" may be a pair of codes
            marks = table.marks_beside(asked)
        self.cells[header], self.marks[header] = cells, marks
        return header
