"""Tables from files, mappings and frames. A column gets its type only when a model asks for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddplang.data import dates, formats
from ddplang.data.categories import Categories, categories_of
from ddplang.data.cells import (
    ANY_NUMBER,
    DASHES,
    FLAGS,
    MISSING_LEVELS,
    MISSING_NUMBERS,
    POINT_NUMBER,
    cell_text,
    header_key,
    level_label,
    level_order,
    number_advice,
    shown,
)
from ddplang.data.codes import suspected_codes
from ddplang.data.files import Grid, Origin
from ddplang.data.frames import Column, as_column, grid_of_columns
from ddplang.data.levels import doubtful_levels, label_among, with_plain_spaces
from ddplang.data.marks import SETTLE_MARK, bare_among_thousands, grouping_shows, shows_decimal_mark, with_point
from ddplang.data.options import AS_IS, Data, Missing, Simulated
from ddplang.diagnostics import DataError, suggestion

_KINDS: dict[str, tuple[str, Callable[[NDArray[np.float64]], NDArray[np.bool_]]]] = {
    "real": ("finite numbers", np.isfinite),
    "positive": ("finite numbers above 0", lambda x: np.isfinite(x) & (x > 0)),
    "count": ("whole numbers from 0", lambda x: np.isfinite(x) & (x >= 0) & (x == np.floor(x))),
    "flag": ("0/1, true/false or yes/no", lambda x: (x == 0) | (x == 1)),
    "bound": ("numbers", lambda x: ~np.isnan(x)),
}
_RETYPE = "correct the value, declare the column with a type that allows it, or name a code for a blank with `missing`"
_RANK = 'list them in their order, as in `["control", "low", "high"]`, or give an ordered factor or categorical'
_SWAP_MARKS = str.maketrans(",.", ".,")
NO_CODES = Missing()


def read_table(source: object, wanted: Collection[str] = (), trusted: bool = False) -> Table:
    """Reads a path, a mapping of columns or a frame, or `Data` of one. `wanted` helps to find the header in a file.

    The values of a `trusted` table are what they seem.
    """
    data = Data.of(source)
    source, origin, options = data.source, Origin(), replace(data, source=None)
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        file = formats.open_file(Path(source))
        source, origin = formats.read_file(file, wanted, options), Origin(file.path.name)
        if isinstance(source, Grid):
            return Table(source, wanted, options)
    formats.refuse_sheet("the table", options)
    grid = grid_of_columns(source, origin)
    return Table(grid, wanted, options, trusted or (isinstance(source, Simulated) and not source.is_edited))


class Table:
    """Named columns of equal length. Made by `read_table`."""

    is_whole = True

    def __init__(self, grid: Grid, wanted: Collection[str], options: Data, trusted: bool = False) -> None:
        self.grid, self.options, self.trusted = grid, options, trusted
        self.headers, self.origin, self.delimiter = grid.headers, grid.origin, grid.delimiter
        self.size = len(grid.columns[0])
        self._wanted = frozenset(wanted)

    def has(self, header: str) -> bool:
        return self._find(header) is not None

    def spelling(self, header: str) -> str:
        """The header as the table has it."""
        return self.headers[self.index(header)]

    def cells(self, header: str) -> Column:
        index = self.index(header)
        if lines := self.grid.merged_across.get(index):
            raise DataError(
                f"column `{header}` is merged with another on {self.origin.describe(lines)}",
                "unmerge the cells, and give each its own value",
            )
        column = self.grid.columns[index]
        return column if self.delimiter and isinstance(column, list) else as_column(column)

    def categories(self, header: str) -> Categories | None:
        return categories_of(self.grid.columns[self.index(header)])

    def texts(self, index: int, rows: Sequence[slice]) -> list[str]:
        """Some cells of the column at that position, as a file would hold them."""
        column = self.grid.columns[index]
        column = getattr(column, "iloc", column if isinstance(column, list) or hasattr(column, "shape") else [*column])
        parts = [as_column(column[part]) for part in rows]
        return [cell for part in parts for cell in (part if isinstance(part, list) else _texts(part))]

    def describe_rows(self, indices: Iterable[int] | NDArray[Any]) -> str:
        """Names rows, given by index from 0 or as a mask, as the user would look them up."""
        rows = indices if isinstance(indices, np.ndarray) else np.array(list(indices))
        return self.origin.of_rows((np.flatnonzero(rows) if rows.dtype == bool else rows).tolist())

    def numbers(self, header: str, kind: str, missing: Missing = NO_CODES) -> NDArray[np.float64]:
        """A fresh array with NaN where missing. `kind` is real, positive, count, flag or bound."""
        expected, allows = _KINDS[kind]
        column = self.cells(header)
        if not isinstance(column, list) and column.dtype in (np.float16, np.float32):
            # Widened as it is, 0.1 would be above the model's 0.1.
            column = column.astype(str)
        values = self._parse(header, column, kind, missing) if isinstance(column, list) else column.astype(np.float64)
        values[np.isnan(values) | np.isin(values, list(missing.numbers))] = np.nan  # R's NA is a NaN that signals
        if categories := self.categories(header):
            self._heed_labels(header, values, kind, categories)
        wrong = ~(allows(values) | np.isnan(values))
        if wrong.any():
            raise self._error(header, column, np.flatnonzero(wrong), f"it must hold {expected}", _RETYPE)
        return values

    def holds_labels(self, header: str) -> bool:
        """Whether it is a factor, or text of which no cell is a number or a date."""
        column = self.cells(header)
        texts = {cell.strip() for cell in column} - MISSING_LEVELS if isinstance(column, list) else set()
        is_text = bool(texts) and not any(ANY_NUMBER.fullmatch(text) or dates.looks_like_date(text) for text in texts)
        return is_text or self.categories(header) is not None

    def _heed_labels(self, header: str, codes: NDArray[np.float64], kind: str, categories: Categories) -> None:
        """Labelled codes are numbers as they stand, unless the labels say otherwise."""
        if kind == "flag":
            for rows, meaning in [(codes == code, meaning) for code, meaning in categories.flags.items()]:
                codes[rows] = meaning
        elif (code := categories.misleading_code) and not self.options.as_is:
            problem = f"column `{header}` has the code {level_label(code)} with the label `{categories.names[code]}`"
            mend = f"store the numbers that are meant, or declare it a `group`; to use the codes, {AS_IS}"
            raise DataError(f"{problem}, so either could be its value", mend)

    def refuse_codes(self, header: str, values: NDArray[np.float64], accepted: NDArray[Any] | None = None) -> None:
        """`accepted` are the column's values in an earlier fit."""
        if not self.trusted and (codes := suspected_codes(values, accepted)):
            listed, rows = ", ".join(map(level_label, codes)), np.flatnonzero(np.isin(values, codes))
            mend = (
                f"if so, add `missing {listed}` to the column's declaration, or give `--missing "
                f"{listed.replace(' ', '')}` or `missing=[{listed}]`; if it is real, write `none` in place of it"
            )
            why = "that is far from the other values, and looks like a code for a blank"
            raise self._error(header, self.cells(header), rows, why, mend)

    def refuse_merged(self, header: str) -> None:
        """For a response. Any other cell that is merged down a column holds for each of its rows."""
        if lines := self.grid.merged_down.get(self.index(header)):
            raise DataError(
                f"column `{header}` has a cell that is merged over several rows, from {self.origin.describe(lines)}",
                "that could be one observation or several, so unmerge it, and fill in the rows that were observed",
            )

    def levels(
        self,
        header: str,
        listed: Sequence[str] = (),
        missing: Missing = NO_CODES,
        known: Collection[str] = (),
        ranked: bool = False,
    ) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's index into the labels, or -1 where missing; and the labels.

        These are as `listed`, or as the column's own categories have them, or else sorted. Where they must be
        `ranked`, an order that may be the alphabet's is refused. The `known` labels are those of an earlier fit.
        """
        column = self.cells(header)
        if isinstance(column, list):
            position = {cell: i for i, cell in enumerate(dict.fromkeys(column))}
            inverse = np.fromiter(map(position.__getitem__, column), np.int64, self.size)
            texts = [cell.strip() for cell in position]
        else:
            distinct, inverse = np.unique(column, return_inverse=True)
            texts = list(map(cell_text, distinct))
        if categories := self.categories(header):
            texts, places = categories.arranged(texts, listed, missing, with_empty=ranked and not listed)
            inverse = np.array(places)[inverse]
        elif isinstance(column, list) and not set(texts) <= {*listed, *MISSING_LEVELS}:
            mark = self._mark_of_levels(header, column, texts)
            texts = [text if text in listed or not mark else with_point(text, mark) or text for text in texts]

        def rows_of(*chosen: str) -> NDArray[Any]:
            return np.flatnonzero(np.isin(inverse, [i for i, text in enumerate(texts) if text in chosen]))

        codes, blanks = set(map(level_label, missing.numbers)), (MISSING_LEVELS - set(listed)) | missing.texts
        label_of = {text: level_label(text) for text in texts if text not in blanks}
        among = set(listed or label_of.values())
        label_of = {
            text: label_among(among, text) if listed else with_plain_spaces(label, among)
            for text, label in label_of.items()
            if label not in codes or label in listed
        }
        if listed and (strays := [text for text, label in label_of.items() if label not in among]):
            why = f"its levels are {', '.join(map(shown, listed[:30]))}{', ...' * (len(listed) > 30)}"
            mend = suggestion(strays[0], listed) or "correct it, add it to the list, or make it a blank with `missing`"
            raise self._error(header, column, rows_of(*strays), why, mend)
        if (isinstance(column, list) or categories) and not listed and not self.trusted:
            used = {texts[i] for i in np.flatnonzero(np.bincount(inverse))}
            seen = {text: label for text, label in label_of.items() if text in used}
            for text, other, doubt, mend in doubtful_levels(seen, set(known), self.options.as_is):
                beside = f"it has {shown(other)} on {self.describe_rows(rows_of(other)[:1])}, and " if other else ""
                raise self._error(header, column, rows_of(text), beside + doubt, mend)
        labels = list(listed or dict.fromkeys(label_of.values()))
        if not listed and not (categories and (categories.ranked or not ranked)):
            labels.sort(key=level_order)
            if ranked and labels and not POINT_NUMBER.fullmatch(labels[-1]):
                problem = f"the levels of `{header}` must be ranked, but {shown(labels[-1])} is not a number"
                raise DataError(problem, _RANK)
        code = {label: i for i, label in enumerate(labels)}
        return np.array([code[label_of[text]] if text in label_of else -1 for text in texts], np.int64)[inverse], labels

    def _find(self, header: str) -> int | None:
        found = [i for i, name in enumerate(self.headers) if name == header]
        if not found:
            # A model that asks for both `x` and `X` must not get one column twice.
            key = header_key(header)
            found = [i for i, name in enumerate(self.headers) if header_key(name) == key and name not in self._wanted]
        if len(found) > 1:
            listed = " and ".join(f"column {i + 1} (`{self.headers[i]}`)" for i in found)
            raise DataError(f"`{header}` matches more than one header: {listed}", "rename all but one")
        return found[0] if found else None

    def index(self, header: str) -> int:
        if (index := self._find(header)) is None:
            raise missing_column(header, self.headers, self.origin)
        return index

    def _error(self, header: str, column: Column, rows: Sequence[int] | NDArray[Any], why: str, mend: str) -> DataError:
        cell = shown(cell_text(column[rows[0]]))
        rest = f" (see also {self.describe_rows(rows[1:])})" if len(rows) > 1 else ""
        return DataError(f"column `{header}` has {cell} on {self.describe_rows(rows[:1])}{rest}; {why}", mend)

    def _parse(self, header: str, column: list[str], kind: str, missing: Missing) -> NDArray[np.float64]:
        words = dict.fromkeys(MISSING_NUMBERS - {"none"}, np.nan) | (FLAGS if kind == "flag" else {})
        words |= dict.fromkeys(map(str.lower, missing.texts), np.nan)
        first = next((cell for cell in map(str.strip, column) if cell.lower() not in words), "")
        if kind != "flag" and dates.looks_like_date(first):
            return self._days(header, column, words)
        joined, cells = "".join(column), column
        mark = self.decimal_mark(header, column, missing) if "." in joined or "," in joined else "."
        if mark == ",":
            cells = [cell.translate(_SWAP_MARKS) if "." in cell else cell.replace(",", ".") for cell in column]
        if "_" in joined or "−" in joined:  # `float` would take `1_2` for twelve.
            cells = [cell.replace("_", "!").replace("−", "-") for cell in cells]
        values: list[float] = []
        wrong, dashes, unread = [], [], iter(cells)
        while len(values) < len(cells):
            try:
                values.extend(map(float, unread))
            except ValueError:
                row = len(values)
                if (word := column[row].strip().lower()) in words:
                    values.append(words[word])
                    if word in DASHES and word not in missing.texts:
                        dashes.append(row)
                elif number := with_point(column[row], mark):
                    values.append(float(number))
                else:
                    values.append(np.nan)
                    wrong.append(row)
        # In a table of findings, a dash often takes the place of every 0.
        if unclear := wrong or (dashes if dashes and kind in ("count", "flag") and 0 not in values else []):
            if (text := column[unclear[0]].strip()).lower() in ("none", *DASHES):
                mend = f'write 0 if it means zero; if it is a blank, add `missing "{text}"` to the declaration'
                raise self._error(header, column, unclear, "that could mean zero or a blank", mend)
            if kind == "flag":
                raise self._error(header, column, wrong, f"it must hold {_KINDS[kind][0]}", _RETYPE)
            raise self._error(header, column, wrong, "that is not a number", number_advice(text))
        return np.array(values, np.float64)

    def _days(self, header: str, column: list[str], blanks: Collection[str]) -> NDArray[np.float64]:
        cells = [cell.strip() for cell in column]
        filled = dict.fromkeys(cell for cell in cells if cell.lower() not in blanks)
        readings = dates.readings(filled)
        days, rival = readings[0], readings[-1]

        def refuse(is_wrong: Callable[[str], bool], why: str, mend: str) -> None:
            if wrong := set(filter(is_wrong, filled)):
                raise self._error(header, column, [i for i, cell in enumerate(cells) if cell in wrong], why, mend)

        refuse(lambda cell: cell not in days, "that is not a date written as the others are", dates.WRITE_ISO)
        refuse(lambda cell: rival.get(cell) != days[cell], "the day or the month could come first", dates.WRITE_ISO)
        mend = 'clear it, or declare it with `missing "..."`'
        refuse(lambda cell: dates.is_placeholder(days[cell]), "that looks like a code for a blank", mend)
        return np.array([days.get(cell, np.nan) for cell in cells])

    def decimal_mark(self, header: str, column: list[str], missing: Missing = NO_CODES) -> str:
        """The column's decimal mark. Stops where that mark could as well be separating thousands."""
        if self.options.decimal:
            return self.options.decimal
        joined, first = "".join(column), {}
        marks = list(filter(joined.__contains__, ".,"))
        if not marks or (len(marks) == 1 and shows_decimal_mark(column, marks[0])):
            return marks[0] if marks else "."
        if len(shown_by_groups := grouping_shows(column)) == 1:
            return shown_by_groups.pop()
        for mark in marks:
            rows = (i for i, cell in enumerate(column) if mark in cell and ANY_NUMBER.fullmatch(cell))
            if (row := next(rows, None)) is not None:
                first[mark] = row
        if len(first) == 2:
            point = f"{shown(column[first['.']])} on {self.describe_rows([first['.']])}"
            raise self._error(header, column, [first[","]], f"it also has {point}", SETTLE_MARK)
        mark = next(iter(first), ".")
        if not first or shows_decimal_mark(column, mark) or (mark == "." and self.trusted):
            return mark
        # Every mark is like that of 1,234 or 1.234. In a sheet, only a cell of text leaves room for doubt.
        why, texts = f"the `{mark}` could mark decimals or thousands", self.grid.texts
        if texts is not None and texts.isdisjoint(cell for cell in column if mark in cell and with_point(cell, mark)):
            return mark
        if bare := bare_among_thousands(column, mark, missing.numbers):
            why += f", as there is also {shown(bare)} on {self.describe_rows([column.index(bare)])}"
        elif texts is None and self._is_customary(mark):
            return mark
        raise self._error(header, column, [first[mark]], why, SETTLE_MARK)

    def _is_customary(self, mark: str) -> bool:
        """Whether other columns have this decimal mark or, failing that, it alone goes with the delimiter."""
        if mark == "." and (
            self.delimiter in ("", ",") or len(self.headers) == 1
        ):  # between commas, "1,2" may be a pair of codes
            return "," not in self._marks_shown[1]
        return (set.union(*self._marks_shown) or set("," * (self.delimiter == ";"))) == {mark}

    @cached_property
    def _marks_shown(self) -> tuple[set[str], set[str]]:
        """The decimal marks that a text file shows outright, and by how it groups thousands."""
        cells = {cell for column in self.grid.columns if self.delimiter for cell in column[:10_000]}
        return {mark for mark in ".," if shows_decimal_mark(cells, mark)}, grouping_shows(cells)

    def _mark_of_levels(self, header: str, column: list[str], texts: list[str]) -> str | None:
        """None where the levels are to be taken as they are written."""
        if self.options.decimal or not any(not text.isdigit() and ANY_NUMBER.fullmatch(text) for text in texts):
            return self.options.decimal
        # Unless the file has decimal commas, "1,2" is more likely a pair of codes than a number.
        has_commas = any("," in text for text in texts)
        if has_commas and (
            not self.delimiter or (self.delimiter == "," and not self.has_decimal_commas_beside(header))
        ):
            return None
        return self.decimal_mark(header, column)

    def has_decimal_commas_beside(self, header: str) -> bool:
        others = [column for i, column in enumerate(self.grid.columns) if i != self.index(header)]
        return [mark for mark in ".," if any(shows_decimal_mark(column, mark) for column in others)] == [","]


def _texts(numbers: NDArray[Any]) -> list[str]:
    return ["" if number != number else str(number).removesuffix(".0") for number in numbers.tolist()]


def missing_column(header: str, headers: Iterable[str], origin: Origin) -> DataError:
    names = [name for name in headers if name]
    listed = ", ".join(f"`{name[:80]}`" for name in names[:30]) + (", ..." if len(names) > 30 else "")
    mend = suggestion(header, names) or "name the header to read with `--column`, `columns=` or `from`"
    return DataError(f"{origin.name or 'the table'} has no column `{header}`; it has {listed}", mend)
