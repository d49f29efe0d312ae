"""Stops a run in which a continuous kernel has closed in on tied values.

A density gains without limit by narrowing onto equal values. The result describes how the data were
recorded, and under a prior that allows scales near 0 there is no posterior at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ddplang.diagnostics import SamplingError
from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Spike, Truncated
from ddplang.families.multivariate import Elliptical
from ddplang.ir.likelihood import record
from ddplang.ir.model import Kernel, VectorLaw, flattened
from ddplang.sampler.engine import table_of
from ddplang.sampler.probing import log_likelihoods, slots_of_rows
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import Sampler

# This many equal rows in one component, each losing this much log density half-way to the next value.
# A normal loses 3 when its sd is a fifth of the spacing.
_COLLAPSED = ((10, 3.0), (3, 1e6))
_FEWEST = min(rows for rows, _ in _COLLAPSED)
_MOST_WATCHED = 20  # responses of one kernel; each takes two copies of the table


@dataclass(frozen=True)
class Ties:
    """One response's tied `rows` in the last mixture's table, and that table with the response moved each way."""

    name: str
    rows: np.ndarray
    values: np.ndarray
    copies: np.ndarray
    spacing: float
    moved: list[np.ndarray]

    def refuse_collapse(self, sampler: Sampler) -> None:
        index = len(sampler.mixtures) - 1
        beside = np.fmax(*(log_likelihoods(sampler, index, self.rows, table) for table in self.moved))
        with np.errstate(invalid="ignore"):
            losses = log_likelihoods(sampler, index, self.rows) - beside
        pairs = np.column_stack([slots_of_rows(sampler, index)[self.rows], self.values])
        for least, loss in _COLLAPSED:
            groups, counts = _counted(pairs[losses > loss], self.copies[losses > loss])
            if counts.max(initial=0) >= least:
                raise _error(self.name, groups[counts.argmax(), 1], counts.max(), f"{self.spacing:.3g}")


def _counted(values: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and how often each occurs."""
    distinct, places = np.unique(values, axis=0 if values.ndim > 1 else None, return_inverse=True)
    return distinct, np.bincount(places.ravel(), copies).astype(int)


def _error(name: str, value: float, count: int, width: str) -> SamplingError:
    return SamplingError(
        f"ties drive the kernel's scale towards zero: {count:,} rows have `{name}` exactly {value:g}, and a continuous "
        "density fits them with a spike, so the posterior is improper or describes only the rounding. End the kernel "
        f"with `rounded to {width}` (or the width that the values were recorded to), use a family for counts, or give "
        "that value its own probability with `Spike`"
    )


def _can_narrow(law: Distribution | VectorLaw) -> bool:
    """Whether its spread is learnt, and not only its place."""
    if isinstance(law, Spike | Truncated):
        return _can_narrow(law.slab if isinstance(law, Spike) else law.base)
    if isinstance(law, Family):
        learnt = [each for each, value in zip(law.parameters().values(), law.arguments, strict=True) if not value.known]
        return not law.discrete and (len(learnt) > 1 or any(each.direction == 0 for each in learnt))
    return isinstance(law, Elliptical) and any(entry.sources("variable") for entry in flattened(law.cov))


def _exact_values(problem: Problem, kernel: Kernel, position: int) -> np.ndarray:
    """By row of the design; NaN where the value is missing or coarse, or is a spike's."""
    design, law = problem.design, kernel.law
    values = design.by_row(kernel.columns[position].leaf)
    if isinstance(law, Distribution):
        values = np.where(design.by_row(record(kernel).exact) > 0, values, np.nan)
    while isinstance(law, Spike):
        values, law = np.where(values == design.by_row(law.at) if law.at.known else True, np.nan, values), law.slab
    return values


def find_ties(problem: Problem) -> list[Ties]:
    """Refuses a constant response at once."""
    design, rows = problem.design, problem.units[-1].rows
    suspects: dict[Kernel, list[tuple[int, Kernel, int]]] = {}
    for kernel in (each for each in design.program.kernels if _can_narrow(each.law)):
        for position, name in enumerate(kernel.names):
            values = _exact_values(problem, kernel, position)[rows]
            distinct, counts = _counted(values[~np.isnan(values)], design.copies[rows][~np.isnan(values)])
            if counts.max(initial=0) < _FEWEST:
                continue
            if len(distinct) == 1:
                if counts[0] == design.copies[~np.isnan(design.by_row(kernel.columns[position].leaf))].sum():
                    raise _error(name, distinct[0], counts[0], "1")
                continue
            suspects.setdefault(kernel.written or kernel, []).append((counts.max(), kernel, position))
    most_tied = (sorted(own, key=lambda each: -each[0])[:_MOST_WATCHED] for own in suspects.values())
    return [_ties_of(problem, kernel, position) for own in most_tied for _, kernel, position in own]


def _ties_of(problem: Problem, kernel: Kernel, position: int) -> Ties:
    design, rows = problem.design, problem.units[-1].rows
    values = _exact_values(problem, kernel, position)[rows]
    distinct, counts = _counted(values[~np.isnan(values)], design.copies[rows][~np.isnan(values)])
    spacing, moved = float(np.median(np.diff(distinct))), []
    columns = kernel.columns if kernel.how == "between" else [kernel.columns[position]]
    for shift in (-spacing / 2, spacing / 2):
        changed = {column.name: design.columns.values[column.name] + shift for column in columns}
        beside = design.at(replace(design.columns, values=design.numbered().values | changed))
        moved.append(table_of(beside, problem.module.inputs.columns["rows"], rows))
    tied = np.flatnonzero(np.isin(values, distinct[counts >= _FEWEST]))
    return Ties(kernel.names[position], tied, values[tied], design.copies[rows][tied], spacing, moved)


def refuse_collapse(ties: Sequence[Ties], samplers: Sequence[Sampler]) -> None:
    for each in ties:
        for sampler in samplers:
            each.refuse_collapse(sampler)
