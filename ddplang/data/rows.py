"""Refuses a table with rows that are not observations."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from ddplang.data.cells import ANY_NUMBER, DASHES, MISSING_NUMBERS, shown
from ddplang.data.options import AS_IS
from ddplang.data.summaries import WINDOW, Labels, Search, named_summaries
from ddplang.data.table import Table
from ddplang.diagnostics import DataError

_MEND = f"remove every row that is not an observation; if they all are, {AS_IS}"
_LEADING = 3  # any of the first columns may name the rows, and so may a later one of text
_MOST_LABELS = 6
_MOST_COLUMNS = 50
_UNIT = re.compile(r"[\[(].*[\])]|(?!(nd|bdl|blq|bql|l?lo[dq])$)([^\W\d]|[%°/‰]|(10\^?\d+|1) ?/).{0,19}", re.I)


def _gives_units(columns: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has no number, and has words above columns of numbers. It takes each column's top."""
    first = [cells[0] for cells in columns]
    if len(first) > 1 and any(first) and set(first) <= {"", *DASHES}:
        return True
    if any(ANY_NUMBER.fullmatch(cell) and cell != "1" for cell in first):
        return False
    below = ([cell for cell in cells[1:] if cell.lower() not in MISSING_NUMBERS] for cells in columns)
    numeric = [
        cells[0] for cells, rest in zip(columns, below, strict=True) if rest and all(map(ANY_NUMBER.fullmatch, rest))
    ]
    units = [cell for cell in numeric if cell.lower() not in MISSING_NUMBERS and _UNIT.fullmatch(cell)]
    # One word may be a level, as `control` is among doses, so it needs brackets or a row with nothing else.
    is_marked = any(re.search(r"[\[(/%°]", cell) for cell in units)
    return is_marked or len(units) > 1 or bool(units and not all(first))


class Rows:
    """`responses` and `listed` are headers: of columns that do not name rows, and of those whose levels are known."""

    def __init__(self, table: Table, responses: Collection[str], listed: Collection[str]) -> None:
        self.table, self.is_doubted = table, table.is_whole and not (table.trusted or table.options.as_is)
        self._responses, self._listed = (
            {table.index(each) for each in headers if table.has(each)} for headers in (responses, listed)
        )
        half, size = WINDOW // 2, table.size
        self._window = [slice(0, size)] if size <= WINDOW else [slice(0, half), slice(size - half, size)]
        self._suspected = np.r_[tuple(self._window)]

    @cached_property
    def _tops(self) -> list[list[str]]:
        count = min(len(self.table.headers), _MOST_COLUMNS)
        return [[cell.strip() for cell in self.table.texts(index, [slice(0, 20)])] for index in range(count)]

    @cached_property
    def _labels(self) -> list[Labels]:
        def may_name(index: int, top: list[str]) -> bool:
            if any(not ANY_NUMBER.fullmatch(cell) and cell.lower() not in MISSING_NUMBERS for cell in top):
                return True
            return index < _LEADING and not any("." in cell or "," in cell for cell in top) or index == 0

        chosen = [i for i, top in enumerate(self._tops) if i not in self._responses and may_name(i, top)]
        return [
            Labels.of(self.table.texts(index, self._window), index == chosen[0], index in self._listed)
            for index in chosen[:_MOST_LABELS]
        ]

    def refuse_by_labels(self) -> None:
        if not self.is_doubted:
            return
        if _gives_units(self._tops):
            raise DataError(f"{self.table.describe_rows([0])} seems to give units, and not an observation", _MEND)
        if named := named_summaries(self._labels):
            rows = self._suspected[named[0]]
            raise DataError(
                f"{shown(named[1])} marks a summary of other rows on {self.table.describe_rows(rows)}", _MEND
            )

    def refuse_by_values(self, responses: Sequence[np.ndarray]) -> None:
        if not (self.is_doubted and responses):
            return
        table, lines = self.table, self.table.origin.lines or range(1, self.table.size + 1)
        suspected_lines = np.concatenate([lines[part] for part in self._window])
        if found := Search(responses, self._labels, self._suspected, suspected_lines).finding():
            others = f" (see also {table.describe_rows(found.rows[1:])})" if found.rows[1:] else ""
            block = f"{table.origin.unit}s {lines[found.first]} to {lines[found.last]}"
            problem = f"{table.describe_rows(found.rows[:1])} holds the {found.summary} of values in {block}{others}"
            raise DataError(problem, _MEND)
