"""A table's values, typed as a model declares them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddplang.data.cells import level_label
from ddplang.data.table import Table
from ddplang.diagnostics import DataFaults
from ddplang.ir.model import Column


@dataclass(frozen=True)
class Columns:
    """Typed values by column name, with NaN where missing. A group holds positions in its `labels`."""

    size: int
    values: dict[str, np.ndarray]
    labels: dict[str, list[str]]
    describe_rows: Callable[[Any], str]

    @staticmethod
    def read(table: Table, headers: Mapping[Column, str], bounds: Iterable[Column], fitting: bool) -> Columns:
        """A curve along a positive column may start at 0, so only `fitting` rules that out."""
        values, labels, faults = {}, {}, DataFaults()
        for column, header in headers.items():
            with faults.gathered():
                if column.type == "group":
                    codes, labels[column.name] = table.levels(header)
                    values[column.name] = np.where(codes < 0, np.nan, codes)
                    continue
                kind = "bound" if column in bounds and column.type == "real" else column.type
                if kind == "positive" and not fitting and not (table.numbers(header, "real") < 0).any():
                    kind = "real"
                values[column.name] = table.numbers(header, kind)
        faults.raise_any()
        return Columns(table.size, values, labels, table.describe_rows)

    def take(self, rows: np.ndarray) -> Columns:
        values = {name: column[rows] for name, column in self.values.items()}
        return Columns(len(rows), values, self.labels, lambda chosen: self.describe_rows(rows[chosen]))

    def text(self, name: str, row: int) -> str:
        value = self.values[name][row]
        return "" if np.isnan(value) else self.labels[name][int(value)] if name in self.labels else level_label(value)
