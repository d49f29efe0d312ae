"""Delayed entry in the data: a row is in the table only because its response came after its entry."""

from __future__ import annotations

import numpy as np

from ddplang.design.design import Design
from ddplang.families.base import Distribution
from ddplang.ir.model import Kernel


def entries(design: Design, kernel: Kernel) -> np.ndarray:
    """Each row's, which is minus infinity where it was followed from the start."""
    if kernel.entry is None or not design.has(kernel.entry):
        return np.full(design.size, -np.inf)
    return design.by_row(kernel.entry)


def earliest_entry(design: Design, kernel: Kernel) -> float | None:
    """The value under which the data say nothing of the response; None if they cover all of its range."""
    if kernel.entry is None:
        return None
    assert isinstance(kernel.law, Distribution)
    earliest, bottom = float(entries(design, kernel)[design.sampled_rows].min()), kernel.law.bounds[0]
    least = design.by_row(bottom).min() if bottom.known else -np.inf
    return earliest if earliest > least or (earliest == least > -np.inf and kernel.law.has_atoms) else None
