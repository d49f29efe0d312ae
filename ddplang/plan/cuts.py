"""The second-order expansion by which sorted cuts join a Newton block.

A row of an ordinal has the likelihood F(a) - F(b), where a and b are two neighbouring cuts less the predictor. With
the negative Hessian h in (a, b), the quadratic form is a sum of three squares:

    (h_aa + h_ab) a^2 + (h_bb + h_ab) b^2 - h_ab (a - b)^2.

No coefficient is negative where the density of F is log-concave, as the logistic and the normal one are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ddplang.analysis.ranges import variable_read
from ddplang.ir.categories import Cuts
from ddplang.plan.factors import Factor
from ddplang.plan.reads import Reads, Slopes
from ddplang.symbolic.derivatives import derivative
from ddplang.symbolic.expr import ZERO, Expr, substitute, unrefined


def without_order(factor: Factor) -> Factor:
    """A proposal need not keep cuts in order, as the Metropolis step refuses one that does not."""
    if not (factor.prior_of and isinstance(axis := factor.prior_of.domain, Cuts)):
        return factor
    return replace(factor, value=substitute(factor.value, {axis.log_sorted(factor.prior_of.stored): ZERO}))


def cuts_among(reads: Reads) -> list[Expr]:
    return [node for node in reads if (variable := variable_read(node)) and isinstance(variable.domain, Cuts)]


def two_sided(value: Expr, ends: Sequence[tuple[Expr, Slopes]]) -> list[tuple[Expr, Expr, Slopes]]:
    """The slope and the curvature of a log likelihood in a, in b and in a - b, with the slopes of those sums."""
    (a, of_a), (b, of_b) = ends
    in_a, in_b = (derivative(unrefined(value), end) for end in (a, b))
    across = derivative(in_a, b)
    width = {
        read: of_a.get(read, ZERO) - of_b.get(read, ZERO)
        for read in of_a | of_b
        if of_a.get(read) is not of_b.get(read)
    }
    return [
        (in_a, -derivative(in_a, a) - across, of_a),
        (in_b, -derivative(in_b, b) - across, of_b),
        (ZERO, across, width),
    ]
