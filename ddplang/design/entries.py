"""Refuses data under which a model's vectors do not fit together, or have an entry outside its domain."""

from __future__ import annotations

import numpy as np

from ddplang.check.breaches import demand
from ddplang.check.domains import has_data
from ddplang.design.design import Design
from ddplang.diagnostics import DataError
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.loops import axis_of, indices_in


def check_axes(design: Design) -> None:
    """Vectors that meet have one length, and each label that picks an entry exists. Evaluating either says so."""
    for requirement in design.program.requirements:
        if isinstance(subject := requirement.subject, Expr) and subject.op in ("same_length", "place_of_label"):
            design.evaluate(subject)


def check_entries(design: Design) -> None:
    """Names the column whose summary breaks a requirement, as `sd(markers)` does if one of them is constant."""
    for requirement in design.program.requirements:
        subject, guard = requirement.subject, requirement.guard
        if not (isinstance(subject, Expr) and indices_in(subject)):
            continue
        is_settled = (guard * subject).known and not (guard * subject).sources("column")
        if is_settled and has_data([subject, guard], design):
            values, domain = design.evaluate(subject), requirement.domain
            wrong = (values == 0 if domain is None else ~domain.holds(values)) & (design.evaluate(guard) > 0)
            if wrong.any():
                [axis], place = map(axis_of, indices_in(subject)), int(np.argmax(wrong))
                label, value = design.entries(axis)[place], np.broadcast_to(values, wrong.shape).flat[place]
                problem = f"{demand(requirement)} (line {requirement.span.line}), but for `{label}` it is {value:g}"
                raise DataError(problem, f"leave `{label}` out of `{axis.names[0]}`, or change the model to allow it")
