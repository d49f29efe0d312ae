"""Where a sampler cannot count the copies of a `frequency`, and needs a row for each."""

from __future__ import annotations

import numpy as np

from ddplang.design.blanks import drawn_kernels, partly_blank_vectors
from ddplang.design.design import Design
from ddplang.design.frequency import written_out
from ddplang.diagnostics import DataError
from ddplang.plan.planner import Plan
from ddplang.sampler.masses.kinds import top_kind_of

MAX_WRITTEN_OUT = 2_000_000


def as_sampled(plan: Plan, design: Design) -> Design:
    """With a row for each copy that has a state of its own, besides its component in a lone mixture."""
    if not design.has_copies:
        return design
    first, counts = plan.mixtures[0], design.copies
    if design.program.latents or drawn_kernels(design):
        _require_few(design, counts, "each copy has unobserved values of its own")
    elif len(plan.mixtures) > 1 and not all(each.mixture.per for each in plan.mixtures):
        _require_few(design, counts, "each copy has a component in each of several mixtures")
    else:
        if not (first.mixture.per or top_kind_of(first).can_be_listed(first, design)):
            _require_few(design, counts, f"the masses of `{first.mixture.name}` may give each a component of its own")
        counts = counts * partly_blank_vectors(design)
        _require_few(design, counts, "each copy of a partly blank vector has its own values for the blanks")
    assert design.program.frequency
    return design.refitted(written_out(design.columns, design.program.frequency.name, counts)[0])


def _require_few(design: Design, counts: np.ndarray, reason: str) -> None:
    if design.program.frequency and counts.sum() > MAX_WRITTEN_OUT:
        raise DataError(
            f"this model needs a row for each of {counts.sum():,.0f} copies in `{design.program.frequency.name}`, and "
            f"takes at most {MAX_WRITTEN_OUT:,}: {reason}",
            "copies cost nothing with no mixture, with one that has `dirichlet` masses, or under `per`",
        )
