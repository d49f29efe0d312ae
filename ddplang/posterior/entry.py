"""Results under delayed entry: the chance of being seen, and draws of rows that were."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import DataError
from ddplang.families.base import Distribution
from ddplang.ir.entry import after_entry, entering, log_seen
from ddplang.ir.model import Program
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.given_rows import allocated
from ddplang.posterior.reader import routine_of
from ddplang.sampler.units import Units
from ddplang.symbolic.expr import Expr


def as_seen(
    fitted: Fitted, design: Design, seed: int, entry: Expr | None = None
) -> tuple[Fitted, list[np.ndarray], Program]:
    """For rows that pass their entries, or one other `entry`: the fit with each row pinned to a component, which is
    drawn by its chance of that; and the program whose kernels are conditioned on it.
    """
    program, rows = fitted.program, np.arange(design.size)
    for own in (each.entry for each in entering(program) if each.entry and entry is None):
        if (blank := ~np.isfinite(design.by_row(own))).any():
            raise DataError(f"there is no entry on {design.columns.describe_rows(blank)}", "a row is drawn given that")
    units, routine = Units(rows, np.arange(design.size + 1), rows[:0]), routine_of(fitted, log_seen(program, entry))
    fitted, pinned = allocated(fitted, design, routine, 0, units, [np.full(design.size, -1)], seed)
    kernels = (
        replace(each, law=after_entry(each.law, entry or each.entry))
        if each.entry and isinstance(each.law, Distribution)
        else each
        for each in program.kernels
    )
    return fitted, pinned, replace(program, kernels=tuple(kernels))
