"""The rules for sorted cuts: random walks, and the second-order expansion by which they join a Newton block.

A row of an ordinal has the likelihood F(a) - F(b), where a and b are two neighbouring cuts less the predictor. With
the negative Hessian h in (a, b), the quadratic form is a sum of three squares:

    (h_aa + h_ab) a^2 + (h_bb + h_ab) b^2 - h_ab (a - b)^2.

No coefficient is negative where the density of F is log-concave, as the logistic and the normal one are.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ddplang.analysis.ranges import variable_read
from ddplang.ir.categories import Cuts
from ddplang.ir.model import Variable
from ddplang.plan.factors import Factor, Posterior, Term, as_terms
from ddplang.plan.reads import Reads, Slopes
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic.derivatives import derivative
from ddplang.symbolic.expr import ZERO, Expr, substitute, summands, total, unrefined, walk


def walk_cuts(variable: Variable, posterior: Posterior) -> Update:
    if not isinstance(variable.domain, Cuts):
        raise Declined("its prior is not `Sorted`")
    title, reason = "random walks of stretches of neighbouring cuts", "one cut alone is pinned by its neighbours"
    return Update(
        "walk_cuts",
        title,
        reason,
        alone(variable),
        *_by_run([variable], posterior.touching([variable])),
        together=False,
    )


def column_by_column(shift: Update, factors: Sequence[Factor]) -> Update:
    """Where a set's cuts shift against a location of each column, the columns can do so independently."""
    assert shift.shift
    [cuts], other = shift.variables, shift.shift[0]
    if isinstance(cuts.domain, Cuts) and cuts.domain.column.patterns and other.domain == cuts.domain.column.axis:
        with suppress(Declined):
            terms, extras = _by_run([cuts, other], factors)
            return replace(
                shift, kernel="shift_runs", title=f"{shift.title} in each column", terms=terms, extras=extras
            )
    return shift


def _by_run(variables: Sequence[Variable], factors: Sequence[Factor]) -> tuple[tuple[Term, ...], tuple[Term, ...]]:
    """The log density of each column's cuts, with its entries of any other variables; and the column of each cut."""
    cuts = variables[0]
    axis, name = cuts.domain, "_".join(each.name for each in variables)
    assert isinstance(axis, Cuts)
    statements, owners = [], []
    for factor in factors:
        value = total(term for term in summands(factor.value) if not term.sources("variable").isdisjoint(variables))
        statements.append((factor, factor.add(_run_of(factor, variables, axis), factor.floored(value))))
        owners += [(factor, factor.add(axis.index, axis.owner))] * (factor.prior_of is cuts)
    densities = as_terms(f"density_{name}", "The log density of each column's cuts, given the rest.", statements)
    return densities, as_terms(f"columns_{cuts.name}", "The column that each cut belongs to.", owners)


def _run_of(factor: Factor, variables: Sequence[Variable], axis: Cuts) -> Expr:
    """The one column of a set whose entries a term of the factor reads."""
    column = axis.column.axis.index
    if not axis.column.patterns or factor.prior_of is variables[0]:
        return axis.owner
    nodes = walk(factor.value, stop=lambda node: variable_read(node) in variables)
    places = [node.args[1] if node.args else ZERO for node in nodes if variable_read(node) in variables]
    is_own = all(each is column or (each.op == "add" and each.args[0] is axis.run(column)[0]) for each in places)
    if not (is_own and (factor.across == (column,) or factor.over == axis.column.axis)):
        raise Declined(f"{factor} involves several columns at once")
    return column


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
