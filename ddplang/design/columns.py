"""A table's values, typed as a model declares them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ddplang.data.cells import level_label


@dataclass(frozen=True)
class Columns:
    """Typed values by column name, with NaN where missing. A group holds positions in its `labels`.

    Each column of a set is here as any other, under a name that `members` lists.
    """

    size: int
    values: dict[str, np.ndarray]
    labels: dict[str, list[str]]
    describe_rows: Callable[[Any], str]
    codes: dict[str, list[float | str]] = field(default_factory=dict)  # for a blank; new rows are read with them too
    numbers: np.ndarray | None = None  # of the rows in the user's table, where some were left out or repeated
    members: dict[str, list[str]] = field(default_factory=dict)  # of each set that was fitted
    headers: dict[str, str] = field(default_factory=dict)  # that the columns were read from

    @property
    def row_numbers(self) -> np.ndarray:
        """They count from 1, and label results."""
        return np.arange(1, self.size + 1) if self.numbers is None else self.numbers

    def take(self, rows: np.ndarray) -> Columns:
        values = {name: column[rows] for name, column in self.values.items()}
        taken = replace(self, size=len(rows), values=values, numbers=self.row_numbers[rows])
        return replace(taken, describe_rows=lambda chosen: self.describe_rows(rows[chosen]))

    def text(self, name: str, row: int) -> str:
        value = self.values[name][row]
        return "" if np.isnan(value) else self.labels[name][int(value)] if name in self.labels else level_label(value)
