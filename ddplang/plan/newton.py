"""The rule for variables that enter each row through one sum, in which the likelihood is not quadratic."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.plan.factors import Factor, Posterior, joint_terms
from ddplang.plan.linear import linear_block
from ddplang.plan.reads import Member, Part, Reads, Slopes, quadratic_parts, reads_in
from ddplang.plan.update import Declined, Update
from ddplang.symbolic.derivatives import NoDerivative, slope_and_curvature
from ddplang.symbolic.expr import INF, ONE, PROBE, ZERO, Expr, call, substitute, walk, where


def _predictor(factor: Factor, reads: Reads) -> tuple[Expr, Slopes]:
    """The smallest sum of the reads through which alone the factor depends on them, and its slopes."""
    for node in walk(factor.value, stop=reads.__contains__):
        found = reads.slopes(node) if reads.keys() <= set(walk(node, stop=reads.__contains__)) else None
        if found and reads.keys().isdisjoint(walk(substitute(factor.value, {node: PROBE}))):
            return node, found
    raise Declined(f"{factor} does not depend on them through one sum")


def expanded_parts(factor: Factor, members: Sequence[Member]) -> list[Part]:
    """To second order. A row whose likelihood bends the wrong way gives only its slope."""
    try:
        return list(quadratic_parts(factor, members))
    except Declined:
        if factor.over != "rows":
            raise
    predictor, found = _predictor(factor, reads_in(factor, members))
    try:
        slope, curvature = slope_and_curvature(factor.value, {predictor: ONE})
    except NoDerivative as why:
        raise Declined(f"in {factor}, {why}") from None
    is_finite = call("abs", slope) + call("abs", curvature) < INF
    return [
        (where(is_finite, slope, 0), None, found),
        (where(is_finite * (curvature > 0), -curvature / 2, 0), ZERO, found),
    ]


def newton_block(members: Sequence[Member], singly: Sequence[Update], posterior: Posterior) -> Update:
    proposal = linear_block(members, posterior, expanded_parts)
    variables = proposal.variables
    return Update(
        "newton_block",
        "Newton proposals for the block, and slices where those fail",
        "they enter each row through one sum, so the log posterior is nearly quadratic in them",
        proposal.segments,
        joint_terms(variables[0], posterior.touching(variables)),
        proposal=proposal,
        singly=tuple(singly),
        declined=singly[0].declined,
        has_window=proposal.has_window,
    )
