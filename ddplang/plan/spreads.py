"""Finds the shared numbers that set the spread of a process by level, such as the sd of random intercepts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from ddplang.families.base import Distribution
from ddplang.ir.domains import Levels
from ddplang.ir.model import Variable
from ddplang.ir.transport import centre_and_spread, stored_bounds
from ddplang.plan.factors import Posterior, Term, as_terms, joint_terms, prior_factor
from ddplang.plan.slopes import length_of, slope_statements
from ddplang.symbolic.derivatives import NoDerivative
from ddplang.symbolic.expr import ELEMENT, INF, NEG_INF, ZERO, Expr


@dataclass(frozen=True)
class Spread:
    """The *effects* are the numbers of the processes, in order."""

    variable: Variable
    processes: tuple[Variable, ...]
    density: tuple[Term, ...]
    laws: tuple[Term, ...]  # the centre and the spread of each effect's prior
    slopes: tuple[Term, ...]  # in each effect, of the rest of the log posterior

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.density + self.laws + self.slopes


def _spread(variable: Variable, laws: dict[Variable, tuple[Expr, Expr]], posterior: Posterior) -> Spread:
    moments, slopes = [], []
    for process, first in zip(laws, accumulate(map(length_of, laws), initial=ZERO), strict=False):
        prior = prior_factor(process, posterior.mixtures)
        moments += [(prior, prior.add(2 * (first + ELEMENT) + k, each)) for k, each in enumerate(laws[process])]
        others = (factor for factor in posterior.touching([process]) if factor.prior_of is not process)
        slopes += [(factor, add) for factor in others for add in slope_statements([factor], process, first)]
    return Spread(
        variable,
        tuple(laws),
        joint_terms(variable, posterior.touching([variable, *laws])),
        as_terms(f"laws_{variable.name}", "The centre and the spread of each effect.", moments),
        as_terms(f"pulls_{variable.name}", "The slope in each effect, without its prior.", slopes),
    )


def spreads_of(posterior: Posterior) -> Iterator[Spread]:
    """Latent draws have a standard form of their own."""
    latent = {variable for each in posterior.program.unobserved for variable in each.variables}
    shared = [each for each in posterior.variables if each.mixture is None and not (each.is_whole or each in latent)]
    laws = {
        each: centre_and_spread(each.law.finite)
        for each in shared
        if isinstance(each.domain, Levels) and isinstance(each.law, Distribution)
        if stored_bounds(each.law) == (NEG_INF, INF)
    }
    for variable in (each for each in shared if not each.is_array):
        if own := {process: law for process, law in laws.items() if variable in law[1].sources("variable")}:
            with suppress(NoDerivative):
                yield _spread(variable, own, posterior)
