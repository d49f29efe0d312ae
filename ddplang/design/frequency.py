"""Tables in which a row stands for several equal rows, its copies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.columns import Columns
from ddplang.diagnostics import DataError
from ddplang.ir.model import Program

MAX_COPIES = 10**12  # in all


def counted_rows(program: Program, columns: Columns) -> Columns:
    """Without the rows whose frequency is 0, and the levels that only they have."""
    if not program.frequency or (name := program.frequency.name) not in columns.values:
        return columns
    copies = columns.values[name]
    if (blank := np.isnan(copies)).any():
        problem = f"the frequency `{name}` is blank on {columns.describe_rows(np.flatnonzero(blank))}"
        raise DataError(problem, "say how many rows it stands for; 0 leaves it out")
    if not 0 < copies.sum() <= MAX_COPIES:
        problem = f"the frequencies in `{name}` add up to {copies.sum():g}"
        raise DataError(problem, f"a table stands for 1 to {MAX_COPIES:,} rows; check the column")
    kept = columns.take(np.flatnonzero(copies))
    values, labels = dict(kept.values), dict(kept.labels)
    for column in program.columns:
        if column.name in labels and not column.levels:
            codes = values[column.name]
            seen = np.unique(codes[~np.isnan(codes)])
            labels[column.name] = [labels[column.name][int(code)] for code in seen]
            values[column.name] = np.where(np.isnan(codes), np.nan, np.searchsorted(seen, codes))
    return replace(kept, values=values, labels=labels)


def written_out(columns: Columns, frequency: str, counts: np.ndarray) -> tuple[Columns, np.ndarray]:
    """The same table with a row of its own for `counts` of each row's copies, and which rows those are.

    They are followed by a row for the copies that are left, if there are any.
    """
    left = columns.values[frequency] - counts
    sizes = (counts + (left > 0)).astype(int)
    longer, rests = columns.take(np.repeat(np.arange(columns.size), sizes)), np.cumsum(sizes)[left > 0] - 1
    longer.values[frequency][:] = 1
    longer.values[frequency][rests] = left[left > 0]
    return longer, np.delete(np.arange(longer.size), rests)


def gathered(columns: Columns, frequency: str) -> Columns:
    """Undoes `written_out`."""
    _, firsts, rows = np.unique(columns.row_numbers, return_index=True, return_inverse=True)
    shorter = columns.take(firsts)
    shorter.values[frequency][:] = np.bincount(rows, columns.values[frequency])
    return shorter
