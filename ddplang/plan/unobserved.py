"""Updates of latent draws and of blank covariates, given the parameters."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ddplang.ir.model import Program, Variable
from ddplang.plan.choosing import LINEAR, NEWTON, plan_updates
from ddplang.plan.factors import Posterior
from ddplang.plan.linear import independent_normals
from ddplang.plan.routines import Draw, Routine
from ddplang.plan.update import Declined, Update
from ddplang.symbolic.expr import ZERO


def with_unobserved(
    shared: Sequence[Variable], posterior: Posterior, without: Collection[str], partners: Sequence[Update]
) -> tuple[Update, ...]:
    """The updates of the unobserved values, and then of the shared variables.

    A latent draw that is normal given the rest may join a block, which then draws the coefficients with it integrated
    out. The others are updated singly, all units in each pass over the rows.
    """
    normal: list[Variable] = []
    singly: list[Update] = []
    for unobserved in posterior.program.unobserved:
        for variable in unobserved.variables:
            if not unobserved.limits and _is_normal(variable, posterior):
                normal.append(variable)
            else:
                singly += plan_updates([variable], posterior, {*without, LINEAR, NEWTON})
    return (*singly, *plan_updates([*normal, *shared], posterior, without, partners))


def _is_normal(variable: Variable, posterior: Posterior) -> bool:
    try:
        independent_normals(variable, posterior)
    except Declined:
        return False
    return True


def with_stand_ins(draws: Routine, program: Program) -> Routine:
    """An unobserved value has no law until its row has a component, so it is 0 until then."""
    zeros = (Draw(variable, (ZERO,)) for each in program.unobserved for variable in each.variables)
    return replace(draws, statements=(*draws.statements, *zeros))
