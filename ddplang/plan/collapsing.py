"""Finds the locations that can be integrated out of a cluster through sums over its rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations, product

from ddplang.ir.domains import Axis
from ddplang.ir.model import Variable
from ddplang.plan.arrays import normal_inverse_wishart
from ddplang.plan.factors import Posterior, Term
from ddplang.plan.routines import Add
from ddplang.plan.rules import RULES, normal_gamma
from ddplang.plan.sites import ROWS
from ddplang.plan.update import Declined, Update

NORMAL_GAMMA = "normal-gamma"
# The rules that draw exactly, from statistics that are sums. Means come first, as they tell clusters apart the best.
_CONJUGATE = ("normal", "Dirichlet", "beta", "gamma")
_MANY = 6


@dataclass(frozen=True)
class Collapsible:
    """Given any other locations, the variables of these exact updates are independent of each other."""

    updates: tuple[Update, ...]
    others: tuple[Variable, ...]

    @property
    def in_scans(self) -> tuple[Update, ...]:
        """Beside other locations, only normal means have a predictive density that the runtime can work out."""
        return tuple(each for each in self.updates if not self.others or each.kernel == "independent_normals")


def paired_updates(locations: Sequence[Variable], posterior: Posterior, without: Collection[str]) -> list[Update]:
    """For vectors of means whose priors are scaled by a vector of variances, or by a covariance matrix."""
    found: list[Update] = []
    arrays = [each for each in locations if each.is_array and NORMAL_GAMMA not in without]
    for (mean, scale), rule in product(permutations(arrays, 2), (normal_gamma, normal_inverse_wishart)):
        if all({mean, scale}.isdisjoint(update.variables) for update in found):
            with suppress(Declined):
                found.append(rule(mean, scale, posterior))
    return found


def _read_by(terms: Iterable[Term]) -> set[Variable]:
    statements = (each for term in terms if term.routine for each in term.routine.statements)
    parts = (part for each in statements if isinstance(each, Add) for part in (each.value, each.index, each.only_if))
    return {variable for part in parts for variable in part.sources("variable")}


def _reads(update: Update) -> set[Variable]:
    return _read_by(update.terms) | set(update.variables)


def read_by_rows(update: Update) -> set[Variable]:
    """The other variables that a row's statistics depend on."""
    return _read_by(term for term in update.terms if term.site.where == ROWS) - set(update.variables)


def collapsible(locations: Sequence[Variable], pairs: Sequence[Update], posterior: Posterior) -> Collapsible | None:
    """None unless they have a vector that is conjugate or serves a set, or are many and all conjugate.

    The plainer moves do well enough then.
    """
    paired = {variable for update in pairs for variable in update.variables}
    vectors = [each for each in locations if isinstance(each.domain, Axis) or each in paired]
    candidates, are_many = list(pairs), len(locations) >= _MANY
    for group in (vectors, [each for each in locations if (vectors or are_many) and each not in vectors]):
        for name, variable in ((name, variable) for name in _CONJUGATE for variable in group):
            with suppress(Declined):
                candidates.append(RULES[name](variable, posterior))
    chosen: list[Update] = []
    for update in candidates:
        if all(_reads(update).isdisjoint(e.variables) and _reads(e).isdisjoint(update.variables) for e in chosen):
            chosen.append(update)
    covered = {variable for update in chosen for variable in update.variables}
    others = tuple(each for each in locations if each not in covered)
    serves_a_set = bool(vectors) and any(kernel.across for kernel in posterior.program.kernels)
    pays = not covered.isdisjoint(vectors) or serves_a_set or (are_many and not others)
    return Collapsible(tuple(chosen), others) if pays else None
