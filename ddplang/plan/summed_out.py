"""What the moves that sum the allocations out need to know of a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ddplang.analysis.ranges import variable_read
from ddplang.families.base import Distribution
from ddplang.ir.categories import Cuts
from ddplang.ir.domains import Points
from ddplang.ir.entry import entering
from ddplang.ir.model import Mixture, Variable
from ddplang.ir.regressors import Regressors
from ddplang.plan import sites
from ddplang.plan.factors import Posterior
from ddplang.plan.routines import Put, Routine, roughened
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.derivatives import NoDerivative, derivative
from ddplang.symbolic.expr import ONE, ZERO, Expr, log, log1m, walk


class Twins(NamedTuple):
    """What a head component can exchange with one of the tail."""

    stick: Variable
    pairs: tuple[tuple[Variable, Variable], ...]  # the head's, then the tail's


def _enters_rows(variable: Variable, posterior: Posterior) -> list[Variable] | None:
    """The shared variables whose priors it enters, its own included. None unless it otherwise enters just the rows."""
    factors = posterior.touching([variable]) if variable.mixture is None and not variable.is_whole else []
    others = [factor.prior_of for factor in factors if factor.site.where != sites.ROWS]
    shared = [each for each in others if each and each.mixture is None]
    return shared if len(shared) == len(others) < len(factors) else None


def walkers_of(posterior: Posterior) -> list[Variable]:
    """The shared numbers and cuts that enter the rows, and otherwise only the priors of others of those.

    The coefficients of a `Linear` gain by it only under delayed entry, where the unseen rows hold them too.
    """
    vectors = (Cuts, Regressors) if entering(posterior.program) else Cuts
    entered = ((each, _enters_rows(each, posterior)) for each in posterior.variables)
    return [each for each, own in entered if own and all(not v.is_array or isinstance(v.domain, vectors) for v in own)]


def riders_of(posterior: Posterior) -> list[Variable]:
    """The other shared variables that can follow a gradient with the allocations summed out, such as a curve.

    Random steps of one number at a time would not get them far. A surrogate needs a `Linear` to be held still.
    """
    walkers, unobserved = walkers_of(posterior), {v for each in posterior.program.unobserved for v in each.variables}

    def is_plain(each: Variable) -> bool:
        is_special = each in unobserved or isinstance(each.domain, Points | Regressors)
        return isinstance(each.law, Distribution) and not is_special

    entered = ((each, _enters_rows(each, posterior)) for each in posterior.variables if each not in walkers)
    return [each for each, own in entered if own and all(map(is_plain, own))]


def twins_of(mixture: Mixture, posterior: Posterior, walkers: Sequence[Variable]) -> Twins | None:
    """Of the last head component, if its stick is a variable and the tail has locations like its own."""
    if not mixture.head:
        return None
    head, named = mixture.head[-1], {each.name: each for each in walkers}
    locations = (each for each in posterior.variables if each.mixture == mixture.index and not each.in_masses)
    pairs = tuple(
        (own, other)
        for other in locations
        if (own := named.get(f"{head.name}.{other.name}"))
        and (own.scale, own.domain, other.is_whole, own.is_array) == (other.scale, other.domain, False, other.is_array)
    )
    sticks = (each for each in walkers if each.scale == "logit" and each.from_stored(each.leaf) is head.stick)
    return Twins(stick, pairs) if pairs and (stick := next(sticks, None)) else None


def counter_of(mixture: Mixture, posterior: Posterior) -> Variable | None:
    """A whole number that the number of components rises with, one for one.

    Besides these masses it may enter only the priors of shared variables, which no other such move may change.
    """
    if not (mixture.tail and (components := mixture.tail.components)):
        return None
    walkers = walkers_of(posterior) + riders_of(posterior)
    in_levels = {each for level in mixture.levels for each in level.concentration.sources("variable")}
    for variable in (each for each in posterior.variables if each not in in_levels):
        if (
            variable.is_whole
            and not variable.is_array
            and (slopes(components, [variable.leaf]) or {}).get(variable.leaf) is ONE
        ):
            others = [
                each
                for each in posterior.touching([variable])
                if (each.site.where, each.site.mixture) != (sites.PARTITION, mixture.index)
            ]
            if all(
                each.site.where == sites.SHARED and each.value.sources("variable").isdisjoint(walkers)
                for each in others
            ):
                return variable
    return None


def log_priors(name: str, variables: Sequence[Variable], posterior: Posterior) -> Routine:
    priors = tuple(factor.add(0, factor.value) for factor in posterior.touching(variables) if factor.prior_of)
    return Routine(name, "Of numbers that move with the allocations summed out.", None, priors)


def written_log_odds(mixture: Mixture) -> Expr | None:
    """Those of its stick, where they are at hand. Routines then give them in place of V."""
    return mixture.tail.stick.args[0] if mixture.tail and mixture.tail.stick.op == "logistic" else None


def stick_slopes(mixture: Mixture) -> tuple[list[Variable], Routine]:
    """For each continuous number that a stick reads, the slope of its log odds and the element that is read.

    They only shape proposals, so one that has no derivative, or is read within a loop, is left out.
    """
    assert mixture.tail
    stick, variables, puts = mixture.tail.stick, [], list[Put]()
    log_odds = written_log_odds(mixture) or log(stick) - log1m(stick)
    for read in walk(stick, stop=lambda node: variable_read(node) is not None or node.operator.binds == "index"):
        variable = variable_read(read)
        if variable and variable.in_masses and not variable.is_whole and (read.args or not variable.is_array):
            try:
                puts += [
                    Put(len(puts), derivative(log_odds, read)),
                    Put(len(puts) + 1, read.args[1] if read.args else ZERO),
                ]
            except NoDerivative:
                continue
            variables.append(variable)
    purpose = "Of the log odds of V, in each row."
    return variables, roughened(Routine(f"stick_slopes_{mixture.name}", purpose, mixture.index, tuple(puts)))
