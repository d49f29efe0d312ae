"""Tables from files, mappings and frames. A column gets its type only when a model asks for it."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ddplang.data import files
from ddplang.data.cells import (
    ANY_NUMBER,
    FLAGS,
    MISSING_LEVELS,
    MISSING_NUMBERS,
    cell_text,
    header_key,
    level_label,
    level_order,
    number_advice,
    shows_decimal_mark,
)
from ddplang.data.files import Origin, warn
from ddplang.diagnostics import DataError, suggestion

# A numeric array, or the text of each cell.
Column = NDArray[Any] | list[str]

_KINDS: dict[str, tuple[str, Callable[[NDArray[np.float64]], NDArray[np.bool_]]]] = {
    "real": ("finite numbers", np.isfinite),
    "positive": ("finite numbers above 0", lambda x: np.isfinite(x) & (x > 0)),
    "count": ("whole numbers from 0", lambda x: np.isfinite(x) & (x >= 0) & (x == np.floor(x))),
    "flag": ("0/1, true/false or yes/no", lambda x: (x == 0) | (x == 1)),
    "bound": ("numbers", lambda x: ~np.isnan(x)),
}


_RETYPE = "correct the value, or declare the column with a type that allows it"


def read_table(source: object, wanted: Collection[str] = ()) -> Table:
    """Reads a path, a mapping of columns or a frame. `wanted` helps to find the header in a file."""
    if isinstance(source, Table):
        return source
    origin = Origin()
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        suffix = path.suffix.lower()
        if suffix not in files.PARQUET:
            grid = (files.read_workbook if suffix in files.WORKBOOKS else files.read_text)(path, wanted)
            return Table(grid.headers, grid.columns, grid.origin, wanted, grid.delimiter)
        source, origin = files.read_parquet(path), Origin(path.name)
    pairs = [(str(header), values) for header, values in _named_columns(source)]
    if not pairs:
        raise DataError(f"{origin.name or 'the table'} has no columns")
    for header, values in pairs:
        if not (isinstance(values, Sequence) or hasattr(values, "shape")) or isinstance(values, str | bytes):
            raise DataError(f"column `{header}` must be a list or array, not {type(values).__name__}")
        if len(shape := getattr(values, "shape", (0,))) != 1:
            raise DataError(f"column `{header}` must have one dimension, but its shape is {shape}")
        if len(values) != len(pairs[0][1]):
            raise DataError(
                f"columns differ in length: `{pairs[0][0]}` has {len(pairs[0][1])} values "
                f"and `{header}` has {len(values)}"
            )
    if not len(pairs[0][1]):
        raise DataError(f"{origin.name or 'the table'} has no rows")
    return Table([header for header, _ in pairs], [values for _, values in pairs], origin, wanted)


def _named_columns(source: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(source, Mapping):
        return source.items()
    if any(cls.__name__ == "DataFrame" for cls in type(source).__mro__):
        if hasattr(source, "get_columns"):
            return zip(source.columns, source.get_columns(), strict=True)
        if hasattr(source, "items"):
            return source.items()
    given = type(source).__name__
    raise DataError(f"data must be a path, a mapping of columns, or a pandas or polars frame, not {given}")


def _column(values: Any) -> Column:
    if isinstance(values, np.ma.MaskedArray):
        values = list(values)
    elif hasattr(values, "to_list") and "128" in str(values.dtype):  # NumPy has no such integers
        values = values.to_list()
    elif hasattr(values, "to_list"):
        array = values.to_numpy()
        # Integers with gaps come out as floats, which would merge long identifiers.
        exact = array.dtype.kind in "biu" or str(values.dtype).lower().startswith("float")
        values = array if exact and array.ndim == 1 else values.to_list()
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "biuf":
            return values
        values = values.tolist() if values.dtype.kind == "U" else values
    types = set(map(type, values))
    if types == {str}:
        return list(values)
    if types == {float} or types == {int} and max(map(abs, values)) < 2**63:
        return np.array(values)
    return list(map(cell_text, values))


class Table:
    """Named columns of equal length. Made by `read_table`."""

    def __init__(
        self,
        headers: list[str],
        columns: Sequence[Any],
        origin: Origin,
        wanted: Collection[str] = (),
        delimiter: str = "",
    ) -> None:
        self.headers = headers
        self.size = len(columns[0])
        self._columns = columns
        self.origin = origin
        self._wanted = frozenset(wanted)
        self.delimiter = delimiter

    def has(self, header: str) -> bool:
        return self._find(header) is not None

    def spelling(self, header: str) -> str:
        """The header as the table has it."""
        return self.headers[self._index(header)]

    def cells(self, header: str) -> Column:
        return _column(self._columns[self._index(header)])

    def describe_rows(self, indices: Iterable[int] | NDArray[Any]) -> str:
        """Names rows, given by index from 0 or as a mask, as the user would look them up."""
        rows = indices if isinstance(indices, np.ndarray) else np.array(list(indices))
        lines = self.origin.lines or range(1, self.size + 1)
        return self.origin.describe([lines[int(i)] for i in (np.flatnonzero(rows) if rows.dtype == bool else rows)])

    def numbers(self, header: str, kind: str) -> NDArray[np.float64]:
        """A fresh array with NaN where missing. `kind` is real, positive, count, flag or bound."""
        expected, allows = _KINDS[kind]
        column = self.cells(header)
        if not isinstance(column, list) and column.dtype in (np.float16, np.float32):
            column = column.astype(str)  # widened as it is, 0.1 would be above the model's 0.1
        values = self._parse(header, column, kind) if isinstance(column, list) else column.astype(np.float64)
        wrong = ~(allows(values) | np.isnan(values))
        if wrong.any():
            raise self._error(header, column, np.flatnonzero(wrong), f"it must hold {expected}", _RETYPE)
        if values.min(initial=0, where=~np.isnan(values)) in (-999, -9999):
            negative = values < 0
            if np.ptp(values[negative]) == 0:
                warn(
                    f"column `{header}` has {values[negative][0]:g} on {self.describe_rows(negative)}, "
                    "which is read as a number; leave the cell blank if it stands for missing"
                )
        return values

    def levels(self, header: str) -> tuple[NDArray[np.int64], list[str]]:
        """Each row's index into the sorted labels, or -1 where missing; and the labels."""
        column = self.cells(header)
        if isinstance(column, list):
            position = {cell: i for i, cell in enumerate(dict.fromkeys(column))}
            inverse = np.fromiter(map(position.__getitem__, column), np.int64, self.size)
            texts = [cell.strip() for cell in position]
            if self._levels_have_decimal_commas(header, column, texts):
                texts = [text.replace(",", ".") if ANY_NUMBER.fullmatch(text) else text for text in texts]
        else:
            distinct, inverse = np.unique(column, return_inverse=True)
            texts = list(map(cell_text, distinct))
        label_of = {text: level_label(text) for text in texts if text not in MISSING_LEVELS}
        known = set(label_of.values())
        for text, label in label_of.items():  # no one means a no-break space to tell two levels apart
            label_of[text] = plain if (plain := label.replace("\xa0", " ")) in known else label
        labels = sorted(set(label_of.values()), key=level_order)
        if isinstance(column, list):
            _report_doubtful_levels(header, label_of)
        code = {label: i for i, label in enumerate(labels)}
        codes = np.array([code[label_of[text]] if text in label_of else -1 for text in texts], np.int64)
        return codes[inverse], labels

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

    def _index(self, header: str) -> int:
        if (index := self._find(header)) is None:
            raise missing_column(header, self.headers, self.origin)
        return index

    def _error(self, header: str, column: Column, rows: Sequence[int] | NDArray[Any], why: str, mend: str) -> DataError:
        shown = _shown(cell_text(column[rows[0]]).strip()[:80])
        rest = f" (see also {self.describe_rows(rows[1:])})" if len(rows) > 1 else ""
        return DataError(f"column `{header}` has {shown} on {self.describe_rows(rows[:1])}{rest}; {why}", mend)

    def _parse(self, header: str, column: list[str], kind: str) -> NDArray[np.float64]:
        joined = "".join(column)
        cells = column
        if self._decimal_mark(header, column) == "," or "−" in joined:
            cells = [cell.replace(",", ".").replace("−", "-") for cell in column]
        if "_" in joined:  # `float` would take `1_2` for twelve.
            cells = [cell.replace("_", "!") for cell in cells]
        words = dict.fromkeys(MISSING_NUMBERS, np.nan) | (FLAGS if kind == "flag" else {})
        values, wrong, nones = [], [], []
        for i, cell in enumerate(cells):
            try:
                values.append(float(cell))
            except ValueError:
                word = column[i].strip().lower()
                values.append(words.get(word, np.nan))
                if word not in words:
                    wrong.append(i)
                elif word == "none":
                    nones.append(i)
        if wrong:
            if kind == "flag":
                raise self._error(header, column, wrong, f"it must hold {_KINDS[kind][0]}", _RETYPE)
            raise self._error(header, column, wrong, "that is not a number", number_advice(column[wrong[0]].strip()))
        if nones:
            warn(str(self._error(header, column, nones, "it is read as missing", "write 0 if it means zero")))
        return np.array(values, np.float64)

    def _decimal_mark(self, header: str, column: list[str]) -> str:
        """The column's decimal mark. Stops where that mark could as well be separating thousands."""
        joined = "".join(column)
        first = {}
        for mark in filter(joined.__contains__, ".,"):
            rows = (i for i, cell in enumerate(column) if mark in cell and ANY_NUMBER.fullmatch(cell))
            if (row := next(rows, None)) is not None:
                first[mark] = row
        advice = "save the numbers with decimal points and without thousands separators"
        if len(first) == 2:
            point = f"`{column[first['.']].strip()}` on {self.describe_rows([first['.']])}"
            raise self._error(header, column, [first[","]], f"it also has {point}", advice)
        mark = next(iter(first), ".")
        if not first or (mark == "." and self.delimiter in ("", ",")) or shows_decimal_mark(column, mark):
            return mark
        # Every value looks like 1,234 or 1.234. Other columns decide, or else the custom of the delimiter.
        if (self.marks_beside(header) or {"," if self.delimiter == ";" else "."}) == {mark}:
            return mark
        advice += ", with commas between cells" * bool(self.delimiter)
        raise self._error(header, column, [first[mark]], f"the `{mark}` could mark decimals or thousands", advice)

    def marks_beside(self, header: str) -> set[str]:
        """The decimal marks that the other columns of a text file prove."""
        index = self._find(header)
        others = [column for i, column in enumerate(self._columns) if self.delimiter and i != index]
        return {mark for mark in ".," if any(shows_decimal_mark(column, mark) for column in others)}

    def _levels_have_decimal_commas(self, header: str, column: list[str], texts: list[str]) -> bool:
        if not self.delimiter or not any(not t.isdigit() and ANY_NUMBER.fullmatch(t) for t in texts):
            return False
        # Between commas, a quoted "1,2" is more likely a pair of codes than a number.
        if self.delimiter == "," and not (any("," in t for t in texts) and self.marks_beside(header) == {","}):
            return False
        return self._decimal_mark(header, column) == ","


def missing_column(header: str, headers: Iterable[str], origin: Origin) -> DataError:
    names = [name for name in headers if name]
    listed = ", ".join(f"`{name[:80]}`" for name in names[:30]) + (", ..." if len(names) > 30 else "")
    mend = suggestion(header, names) or "name the header to read with `--column`, `columns=` or `from`"
    return DataError(f"{origin.name or 'the table'} has no column `{header}`; it has {listed}", mend)


def _skeleton(label: str) -> str:
    visible = filter(str.isprintable, unicodedata.normalize("NFKC", label).casefold())
    return "".join(visible).replace(" ", "").removesuffix(".")


def _shown(text: str) -> str:
    return f"`{text}`" if text.isprintable() else ascii(text)


def _report_doubtful_levels(header: str, label_of: dict[str, str]) -> None:
    """Warns of levels that are merged, kept apart or kept at all where the user may expect otherwise."""
    spellings: dict[str, set[str]] = {}
    alike: dict[str, set[str]] = {}
    for text, label in label_of.items():
        spellings.setdefault(label, set()).add(re.sub(r"\.0+$", "", text).replace("\xa0", " "))
        alike.setdefault(_skeleton(label), set()).add(label)
    real = {"none", "-"} if "+" in alike else {"none"}
    missing = {label for label in spellings if label.lower() in MISSING_NUMBERS and label.lower() not in real}
    for groups, remark in (
        ([g for g in spellings.values() if len(g) > 1], "have the same value and are read as one"),
        (
            [g for g in alike.values() if len(g) > 1],
            "differ only in case, spaces or a full stop and stay apart",
        ),
        ([missing] if missing else [], "look like missing values but are kept, unlike blank cells"),
    ):
        if groups:
            listed = "; ".join(sorted(", ".join(map(_shown, sorted(g))) for g in groups)[:5])
            warn(f"in column `{header}`, these levels {remark}: {listed}{'; ...' * (len(groups) > 5)}")
