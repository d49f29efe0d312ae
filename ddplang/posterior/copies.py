"""A fit's own table with some copies written out, for what must follow single rows where a `frequency` counts them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.columns import Columns
from ddplang.design.frequency import gathered, written_out
from ddplang.design.generator import row_generator
from ddplang.posterior.fitted import Fitted


def _on(fitted: Fitted, columns: Columns) -> Fitted:
    return replace(fitted, problem=replace(fitted.problem, design=fitted.design.refitted(columns)))


def singled_out(fitted: Fitted, counts: np.ndarray) -> tuple[Fitted, np.ndarray]:
    """The fit with a row of its own for `counts` of each row's copies, and those rows."""
    if not fitted.design.has_copies:
        return fitted, np.flatnonzero(counts)
    assert fitted.program.frequency
    columns, rows = written_out(fitted.design.columns, fitted.program.frequency.name, counts)
    return _on(fitted, columns), rows


def as_tabulated(fitted: Fitted) -> Fitted:
    """With one row for each row that the user gave."""
    frequency = fitted.program.frequency
    return _on(fitted, gathered(fitted.design.columns, frequency.name)) if frequency else fitted


def sample_of(copies: np.ndarray, chances: np.ndarray | float) -> np.ndarray:
    """How many of each row's copies are in a sample that takes each with its chance."""
    expected = copies * np.minimum(chances, 1)
    return np.floor(expected) + (row_generator().random(len(copies)) < expected % 1)
