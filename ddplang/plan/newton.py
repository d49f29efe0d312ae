"""The rule for variables that enter each row through one sum, in which the likelihood is not quadratic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from ddplang.plan.cuts import cuts_among, two_sided, without_order
from ddplang.plan.factors import Factor, Posterior, joint_terms
from ddplang.plan.linear import linear_block
from ddplang.plan.reads import Member, Part, Reads, Slopes, quadratic_parts, reads_in
from ddplang.plan.update import Declined, Update
from ddplang.symbolic.derivatives import NoDerivative, slope_and_curvature
from ddplang.symbolic.expr import INF, ONE, PROBE, ZERO, Expr, call, substitute, walk, where


def _predictors(factor: Factor, reads: Reads) -> list[tuple[Expr, Slopes]]:
    """The smallest sum of the reads through which alone the factor depends on them, and its slopes.

    A level that lies between two cuts has such a sum for each of them.
    """
    cuts, nodes = cuts_among(reads), list(walk(factor.value, stop=reads.__contains__))
    groups = [reads.keys() - {cut} for cut in cuts] if len(cuts) == 2 else [set(reads)]

    def sums_of(group: set[Expr]) -> Iterator[tuple[Expr, Slopes]]:
        for node in nodes:
            if reads.keys() & walk(node, stop=reads.__contains__) == group and (found := reads.slopes(node)):
                yield node, found

    for sums in product(*map(sums_of, groups)):
        if reads.keys().isdisjoint(walk(substitute(factor.value, {node: PROBE for node, _ in sums}))):
            return list(sums)
    raise Declined(f"{factor} does not depend on them through one sum")


def expanded_parts(factor: Factor, members: Sequence[Member]) -> list[Part]:
    """To second order. A row whose likelihood bends the wrong way gives only its slope."""
    try:
        return list(quadratic_parts(without_order(factor), members))
    except Declined:
        if factor.over != "rows":
            raise
    (predictor, found), *others = sums = _predictors(factor, reads_in(factor, members))
    try:
        lines = (
            two_sided(factor.value, sums) if others else [(*slope_and_curvature(factor.value, {predictor: ONE}), found)]
        )
    except NoDerivative as why:
        raise Declined(f"in {factor}, {why}") from None
    parts: list[Part] = []
    for slope, curvature, found in lines:
        is_finite = call("abs", slope) + call("abs", curvature) < INF
        parts += [
            (where(is_finite, slope, 0), None, found),
            (where(is_finite * (curvature > 0), -curvature / 2, 0), ZERO, found),
        ]
    return parts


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
