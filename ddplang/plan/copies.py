"""Whether a sampler can count the copies of a `frequency`, or needs a row for each."""

from __future__ import annotations

from ddplang.design.design import Design
from ddplang.design.frequency import written_out
from ddplang.diagnostics import DataError
from ddplang.plan.planner import Plan

MAX_WRITTEN_OUT = 2_000_000


def why_written_out(plan: Plan, design: Design) -> str | None:
    return "its sampler takes each row singly"


def as_sampled(plan: Plan, design: Design) -> Design:
    if not (design.program.frequency and design.has_copies and (reason := why_written_out(plan, design))):
        return design
    name, total = design.program.frequency.name, design.copies.sum()
    if total > MAX_WRITTEN_OUT:
        raise DataError(
            f"the frequency `{name}` adds up to {total:,.0f}, but this model needs a row for each copy, and takes at "
            f"most {MAX_WRITTEN_OUT:,}: {reason}",
            "use one mixture with `dirichlet` masses, under which copies cost nothing",
        )
    return design.refitted(written_out(design.columns, name, design.copies)[0])
