"""The two kinds of result: arrays of draws, and tables."""

from __future__ import annotations

import csv
import html
import io
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, TextIO

import numpy as np

from ddplang.data.cells import ANY_NUMBER, level_label
from ddplang.diagnostics import UnknownQuantity, UsageError
from ddplang.writing import write_atomically

# For one axis after chain and draw: the columns that label its positions.
Axis = Mapping[str, Collection[Any]]

_MOST_SHOWN = 200


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return "" if value is None else str(value)


def as_cell(key: object) -> tuple[Any, ...]:
    """The cell of a single column may be given as its one value."""
    return tuple(key) if isinstance(key, tuple | list) else (key,)


def cell_labels(key: object) -> tuple[str, ...]:
    return tuple(map(level_label, as_cell(key)))


def unused(name: str, taken: Collection[str]) -> str:
    """A model may call its own things `draw` or `row`."""
    return unused(f"{name}_", taken) if name in taken else name


def beside(labels: Mapping[str, Any], figures: Mapping[str, Any]) -> dict[str, Any]:
    """Both, with an underscore after a label that has a figure's name."""
    taken = {*labels, *figures}
    return {unused(name, taken) if name in figures else name: each for name, each in labels.items()} | dict(figures)


def _csv_cell(value: object) -> object:
    """A spreadsheet runs text that opens like a formula, unless a quote comes first."""
    if (
        isinstance(value, str)
        and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        and not ANY_NUMBER.fullmatch(value)
    ):
        return "'" + value
    return "" if value is None or value != value else value


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict. `table["mean"]` gives a column, and `pandas.DataFrame(table)` a frame."""

    @staticmethod
    def from_columns(columns: Mapping[str, Iterable[Any]]) -> Table:
        lists = [values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values()]
        return Table(dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self for name in row))

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.columns:
            raise UnknownQuantity(f"the table has no column {key!r}; it has {', '.join(self.columns)}")
        return np.array([row.get(key) for row in self])

    def texts(self) -> list[list[str]]:
        columns = self.columns
        return [columns, *([cell_text(row.get(name)) for name in columns] for row in self)]

    def __str__(self) -> str:
        texts = self.texts()
        widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)) for row in texts) or "(no rows)"

    def _preview(self) -> tuple[Table, str]:
        """What an interactive prompt shows, as thousands of rows would swamp a notebook."""
        hidden = len(self) - _MOST_SHOWN
        return Table(self[:_MOST_SHOWN]), f"and {hidden:,} more rows; print() shows them all" * (hidden > 0)

    def __repr__(self) -> str:
        return "{}\n{}".format(*self._preview()).rstrip("\n")

    def _repr_html_(self) -> str:
        shown, note = self._preview()
        head, *body = [[html.escape(text) for text in row] for row in shown.texts()]
        rows = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in body)
        return f"<table><thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{rows}</tbody></table>{note}"

    def to_csv(self, target: str | os.PathLike[str] | TextIO) -> None:
        if isinstance(target, str | os.PathLike):
            self.to_csv(text := io.StringIO())
            write_atomically(target, text.getvalue())
            return
        columns = self.columns
        rows: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in self)]
        csv.writer(target, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)


def quantiles(values: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Along the first axis. Interpolation would turn infinite draws into NaN."""
    return np.quantile(values, levels, axis=0, method="linear" if np.isfinite(values).all() else "inverted_cdf")


def band_levels(level: float) -> list[float]:
    if not 0 < level < 1:
        raise UsageError(f"`level` must lie between 0 and 1, not {level!r}")
    return [(1 - level) / 2, 0.5, (1 + level) / 2]


class Draws(np.ndarray):
    """An array of shape (chain, draw, ...) whose further axes have labels. Arithmetic keeps them."""

    axes: tuple[Axis, ...]
    by_row: bool  # whether the first further axis runs over the rows of `at`

    @classmethod
    def of(cls, values: np.ndarray, axes: Sequence[Axis] = (), by_row: bool = False) -> Any:
        draws = np.asarray(values).view(cls)
        draws.axes, draws.by_row = tuple(axes), by_row
        return draws

    def __array_finalize__(self, parent: Any) -> None:
        same = isinstance(parent, Draws) and parent.shape[2:] == self.shape[2:]
        self.axes, self.by_row = (parent.axes, parent.by_row) if same else ((), False)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape[:2] != self.shape[:2] or array.ndim < 2:
            return array.view(np.ndarray)[()]
        return Draws.of(array, *((self.axes, self.by_row) if array.shape == self.shape else ()))

    def __reduce__(self) -> Any:
        return type(self).of, (np.asarray(self), self.axes, self.by_row)

    @property
    def labels(self) -> list[Any]:
        """Of the first further axis: values, or tuples where it has several columns."""
        rows = list(zip(*self.axes[0].values(), strict=True)) if self.axes else []
        return [row[0] if len(row) == 1 else row for row in rows]

    def __getitem__(self, key: Any) -> Any:
        """A level's label picks its draws. Any other index gives a plain array."""
        parts = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, str) for part in parts):
            return np.asarray(self)[key]
        known = list(map(cell_labels, self.labels))
        if parts in (spelt := list(map(as_cell, self.labels))):  # a group may list both 1.1 and 1.10
            return Draws.of(np.asarray(self)[:, :, spelt.index(parts)], self.axes[1:])
        if (wanted := cell_labels(parts)) not in known:
            raise UnknownQuantity(f"there is no level {key!r}; there are {', '.join(map(str, self.labels[:30]))}")
        return Draws.of(np.asarray(self)[:, :, known.index(wanted)], self.axes[1:])

    def positions(self) -> list[dict[str, Any]]:
        """The labels of each entry, in the order of a flattened draw."""
        sizes = self.shape[2:]
        axes = (
            self.axes
            if len(self.axes) == len(sizes)
            else [{f"axis_{i}": range(size)} for i, size in enumerate(sizes, 2)]
        )
        rows = [Table.from_columns(axis) for axis in axes]
        return [reduce(beside, parts, {}) for parts in product(*rows)]

    def entries(self, name: str) -> dict[str, np.ndarray]:
        """Each entry's draws by chain, under a name such as `shift[small]`."""
        flat = np.asarray(self, float).reshape(*self.shape[:2], -1)
        labels = [", ".join(map(str, position.values())) for position in self.positions()]
        return {f"{name}[{label}]" if self.ndim > 2 else name: flat[:, :, k] for k, label in enumerate(labels)}

    def summary(self, level: float = 0.95) -> Table:
        """The mean, sd, median and central band of each entry."""
        flat = np.asarray(self, float).reshape(self.shape[0] * self.shape[1], -1)
        with np.errstate(all="ignore"):
            lower, median, upper = quantiles(flat, band_levels(level))
            figures = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=len(flat) > 1)}
        figures |= {"lower": lower, "median": median, "upper": upper}
        return Table(beside(*pair) for pair in zip(self.positions(), Table.from_columns(figures), strict=True))


def entries_of(named: Mapping[str, Draws]) -> dict[str, np.ndarray]:
    return {label: entry for name, draws in named.items() for label, entry in draws.entries(name).items()}
