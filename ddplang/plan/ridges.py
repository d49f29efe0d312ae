"""Finds the numbers that may lie along a ridge: coefficients, and the effects of units that could make up for them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from ddplang.families.base import Distribution
from ddplang.families.multivariate import Elliptical
from ddplang.ir.model import Variable
from ddplang.plan import sites
from ddplang.plan.factors import Posterior, Term, as_terms, joint_terms
from ddplang.plan.gradients import MOST_NUMBERS
from ddplang.plan.routines import Routine
from ddplang.plan.slopes import length_of, slope_statements
from ddplang.plan.update import Update
from ddplang.symbolic.derivatives import NoDerivative
from ddplang.symbolic.expr import INF, NEG_INF, ZERO


@dataclass(frozen=True)
class Ridge:
    """The gradient has the numbers of the variables in order. A location's is summed over the components."""

    locations: tuple[Variable, ...]
    shared: tuple[Variable, ...]  # with the latent draws
    has_units: bool  # with latent draws or components, so that it needs no process of many levels
    density: tuple[Term, ...]
    gradient: tuple[Term, ...]

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.locations + self.shared

    def routines(self) -> Iterator[Routine]:
        return (term.routine for term in self.density + self.gradient if term.routine)


def _can_slide(variable: Variable, posterior: Posterior) -> bool:
    """Whether it may lie anywhere, has no part in the sticks, and has a gradient."""
    law, factors = variable.law, posterior.touching([variable])
    is_free = isinstance(law, Elliptical) or (isinstance(law, Distribution) and law.bounds == (NEG_INF, INF))
    has_spike = any(each.indicator and each.variable is variable for each in posterior.program.drawn)
    places = {factor.site.where for factor in factors}
    if not is_free or has_spike or places - {sites.ROWS, sites.ATOMS, sites.SHARED}:
        return False
    try:
        return bool(list(slope_statements(factors, variable, ZERO)))
    except NoDerivative:
        return False


def ridge_of(posterior: Posterior, updates: Sequence[Update]) -> Ridge | None:
    """`updates` are those of the shared variables. A coefficient that they draw exactly is drawn with the effects."""
    [mixture, *others], exact = posterior.mixtures, {v for each in updates if each.exact for v in each.variables}
    unobserved = {variable: each for each in posterior.program.unobserved for variable in each.variables}
    latent = [variable for variable, each in unobserved.items() if not each.limits]
    plain = [each for each in posterior.variables if not (each in unobserved or each.is_whole)]
    if others or len(plain) > MOST_NUMBERS or not (latent or mixture.per or any(each.levels for each in plain)):
        return None
    sliding, latent = ([each for each in own if _can_slide(each, posterior)] for own in (plain, latent))
    locations, shared = (tuple(each for each in sliding if each.mixture == owner) for owner in (mixture.index, None))
    variables = (*locations, *shared, *latent)
    if exact.issuperset(shared) or len(variables) < 2:
        return None
    touched = [factor for each in variables for factor in posterior.touching([each])]
    factors = [factor for factor in posterior.factors if factor in touched]
    slopes = (
        (factor, add)
        for variable, first in zip(variables, accumulate(map(length_of, variables), initial=ZERO), strict=False)
        for factor in factors
        for add in slope_statements([factor], variable, first)
    )
    gradient = as_terms("ridge", "The gradient in the coefficients and in what may make up for them.", slopes)
    has_units = bool(latent or (mixture.per and locations))
    return Ridge(locations, (*shared, *latent), has_units, joint_terms(shared[0], factors), gradient)
