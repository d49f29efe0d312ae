"""The entries of each axis, and the values of vectors that the data settle.

A vector has the shape (entry, row), or (entry, 1) if it is the same in every row.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ddplang.analysis.evaluate import Evaluator, NeedsData
from ddplang.data.levels import label_among
from ddplang.design.categories import labelled_runs
from ddplang.design.columns import Columns
from ddplang.diagnostics import DataError, suggestion
from ddplang.ir.categories import Runs
from ddplang.ir.domains import Axis, Entries, Positions
from ddplang.ir.units import ROW
from ddplang.symbolic.expr import Expr, number, substitute
from ddplang.symbolic.loops import every_entry, indices_in

ALONG_AXES = ("length", "sum", "largest", "pick", "same_length", "place_of_label", "place_of_level")


class Axes(Evaluator):
    """The part of a design that knows its columns. Every axis has the entries of the `fitted` table."""

    def __init__(self, columns: Columns, constants: Mapping[str, float], fitted: Axes | None) -> None:
        super().__init__(constants)
        self.columns, self.size, self.fitted = columns, columns.size, fitted or self
        self._entries: dict[Axis, list[str]] = {}

    def has(self, *nodes: Expr) -> bool:
        """Whether their columns were read. Any that a set lacks are blank."""
        values, members = self.columns.values, self.fitted.columns.members
        names = {column.name for node in nodes for column in node.sources("column")}
        names -= {ROW.name} if self.fitted is self else set()
        return all(any(each in values for each in members.get(name, [name])) for name in names)

    def can_summarise(self, node: Expr) -> bool:
        return self.has(node)

    def by_row(self, node: Expr) -> np.ndarray:
        """Of a vector, with shape (entry, row)."""
        lengths = [self.length(index.data[0]) for index in indices_in(node)]
        return np.broadcast_to(self.evaluate(node), (*lengths, self.size))

    def entries(self, axis: Axis) -> list[str]:
        """The labels along an axis."""
        if axis not in self.fitted._entries:
            self.fitted._entries[axis] = self.fitted.labels_of(axis)
        return self.fitted._entries[axis]

    def spread(self, nodes: Iterable[Expr]) -> list[Expr]:
        """One node for each column of a table that holds these, where a vector takes a run of columns."""
        return [each for node in nodes for each in self._run_of(node)]

    def name_of(self, column: Expr) -> str:
        """Among the `columns`, of a plain column or of one column of a set."""
        if not column.args:
            return column.data.name
        return self.entries(column.data.axis)[int(self.evaluate(column.args[0]))]

    def length(self, axis: Axis) -> int:
        return len(self.entries(axis))

    def names_in(self, *nodes: Expr) -> list[str]:
        """Of the columns that these read; a set's own name where they read all of it."""
        leaves = _columns_read(nodes)
        return sorted({leaf.data.name if indices_in(leaf) else self.name_of(leaf) for leaf in leaves})

    def recorded(self, *nodes: Expr) -> np.ndarray:
        """The rows that have every column that these read; for vectors, by entry and row."""
        found = np.ones(self.size, bool)
        for leaf in _columns_read(nodes):
            present = ~np.isnan(self.by_row(leaf))
            found = found & (present if indices_in(leaf) <= indices_in(*nodes) else present.all(axis=0))
        return found

    def labels_of(self, axis: Axis) -> list[str]:
        columns = self.columns
        match axis:
            case Entries(column) if column.patterns:
                labels, what = columns.members.get(column.name, ()), "columns"
            case Entries(column):
                labels, what = columns.labels.get(column.name, column.levels), "levels"
            case Runs():
                return [label for run in labelled_runs(columns, axis) for label in run]
            case Positions(count):
                return [str(k + 1) for k in range(count)]
            case _:
                raise AssertionError(axis)
        if not labels:
            mend = "give a table that has them, or list them where it is declared"
            raise DataError(f"the {what} of `{column.name}` are not known", mend)
        return list(labels)

    def _run_of(self, node: Expr) -> list[Expr]:
        if not (indices := indices_in(node)):
            return [node]
        [index] = indices
        return every_entry(node, index, self.length(index.data[0]))

    def along_axis(self, node: Expr) -> Any:
        if node.op == "length":
            return np.float64(self.length(node.data))
        if node.op == "index":
            return np.arange(float(self.length(node.data[0])))[:, None]
        if not self.has(node):
            raise NeedsData
        if indices := indices_in(node):
            [index] = indices
            entries = (substitute(node, {index: number(k)}) for k in range(self.length(index.data[0])))
            return np.array([np.atleast_1d(self.evaluate(entry)) for entry in entries], float)
        if node.op == "same_length":
            return self._same_length(node)
        if node.op == "place_of_label":
            return np.float64(self._places([node.data[1]], node.data[0])[0])
        if node.op == "place_of_level":
            column, codes = node.args[0].data, self.evaluate(node.args[0])
            used, of_row = np.unique(codes[~np.isnan(codes)].astype(int), return_inverse=True)
            found = codes.copy()
            labels = [self.columns.labels[column.name][code] for code in used]
            found[~np.isnan(codes)] = np.array(self._places(labels, column.axis))[of_row]
            return found
        body, *others = node.args
        shape = (self.length(node.data[0].data[0]), self.size if node.sources("column") else 1)
        values, bounds = np.broadcast_to(self.evaluate(body), shape), list(map(self.evaluate, others))
        if node.op == "pick":
            found = _picked(values, bounds[0])
        else:
            positions = np.arange(shape[0])[:, None]
            inside = (bounds[0] <= positions) & (positions < bounds[1])
            found = (
                values.sum(axis=0, where=inside) if node.op == "sum" else values.max(0, where=inside, initial=-np.inf)
            )
        return found if node.sources("column") else found[0]

    def _same_length(self, node: Expr) -> np.float64:
        (axis, line), (wanted, found) = node.data, map(self.evaluate, node.args)
        if wanted != found:
            message = f"`{axis.names[0]}` has {wanted:g} entries, but a vector on line {line} has {found:g}"
            raise DataError(message, "they are read entry by entry, so give both the same size")
        return np.float64(0)

    def _places(self, labels: list[str], axis: Axis) -> list[int]:
        known = {label: place for place, label in enumerate(self.entries(axis))}
        labels = [label_among(known, label) for label in labels]
        if unknown := [label for label in labels if label not in known]:
            mend = suggestion(unknown[0], known) or "it has " + ", ".join(list(known)[:30])
            raise DataError(f"`{axis.names[0]}` has no `{unknown[0]}` in the fitted table", mend)
        return [known[label] for label in labels]


def _columns_read(nodes: Iterable[Expr]) -> set[Expr]:
    return {leaf for node in nodes for leaf in node.leaves if leaf.op == "column"}


def _picked(values: np.ndarray, position: np.ndarray) -> np.ndarray:
    """NaN where there is no such position."""
    exists = (position >= 0) & (position < len(values))
    if not np.ndim(position):
        return values[int(position)] if exists else np.full(values.shape[1], np.nan)
    return np.where(exists, values[np.where(exists, position, 0).astype(int), np.arange(len(position))], np.nan)
