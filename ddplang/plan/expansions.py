"""The slope and curvature of a log density in a variable's stored numbers, from which updates make proposals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from ddplang.analysis.ranges import variable_read
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.model import Variable
from ddplang.plan.factors import Factor, Term, as_terms
from ddplang.plan.routines import Add
from ddplang.symbolic.derivatives import NoDerivative, slope_and_curvature
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, walk

COORDINATE = Expr("coordinate")

Statements = Iterable[tuple[Factor, Add]]


def expansion_terms(variable: Variable, density: Statements, together: bool) -> tuple[Term, ...]:
    """For each statement of the density, its slope and its negative curvature, in two places for each of its own.

    Where several numbers share a density, these are in the one among them that the memory's `coordinate` names.
    """
    law = variable.law

    def rates(add: Add) -> dict[Expr, Expr]:
        nodes = walk(add.value, stop=lambda node: variable_read(node) is variable)
        reads = [node for node in nodes if variable_read(node) is variable]
        if not variable.is_array or (together and not isinstance(law, ArrayLaw)):
            return dict.fromkeys(reads, ONE)
        if variable.leaf in reads:  # a compiled function takes the whole array
            raise NoDerivative(variable.leaf)
        first = add.index * law.length if isinstance(law, ArrayLaw) else ZERO
        return {read: equal(read.args[1], first + COORDINATE) for read in reads}

    purpose = "The slope and curvature of its log density given the rest."
    return as_terms(f"slopes_{variable.name}", purpose, expanded(density, rates))


def expanded(density: Statements, rates: Callable[[Add], Mapping[Expr, Expr]]) -> list[tuple[Factor, Add]]:
    """A prior that has no derivative is left out. If the likelihood has none, the rest alone would mislead."""
    statements = []
    for factor, add in density:
        value = add.value.args[0] if add.value.op == "floored" else add.value  # the updates ignore what is not finite
        try:
            found = slope_and_curvature(value, rates(add))
        except NoDerivative:
            if factor.prior_of:
                continue
            return []
        statements += [(factor, factor.add(2 * add.index + k, value)) for k, value in enumerate(found)]
    return statements
