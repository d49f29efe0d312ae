"""What the moves that sum the allocations out need to know of a model."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.analysis.ranges import variable_read
from ddplang.ir.categories import Cuts
from ddplang.ir.entry import entering
from ddplang.ir.model import Mixture, Variable
from ddplang.ir.regressors import Regressors
from ddplang.plan import sites
from ddplang.plan.factors import Posterior
from ddplang.plan.routines import Put, Routine, roughened
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.derivatives import NoDerivative, derivative
from ddplang.symbolic.expr import ONE, ZERO, log, log1m, walk


def walkers_of(posterior: Posterior) -> list[Variable]:
    """The shared numbers and cuts that enter the rows, and otherwise only the priors of others of those.

    The coefficients of a `Linear` gain by it only under delayed entry, where the unseen rows hold them too.
    """
    vectors = (Cuts, Regressors) if entering(posterior.program) else Cuts

    def can_walk(variable: Variable) -> bool:
        factors = posterior.touching([variable])
        others = [factor.prior_of for factor in factors if factor.site.where != sites.ROWS]
        return len(others) < len(factors) and all(
            each and each.mixture is None and (not each.is_array or isinstance(each.domain, vectors)) for each in others
        )

    return [each for each in posterior.variables if not each.is_whole and can_walk(each)]


def counter_of(mixture: Mixture, posterior: Posterior) -> Variable | None:
    """A whole number that the number of components rises with, one for one.

    Besides these masses it may enter only the priors of shared variables, which no other such move may change.
    """
    if not (mixture.tail and (components := mixture.tail.components)):
        return None
    walkers = walkers_of(posterior)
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


def stick_slopes(mixture: Mixture) -> tuple[list[Variable], Routine]:
    """For each continuous number that a stick reads, the slope of its log odds and the element that is read.

    They only shape proposals, so one that has no derivative, or is read within a loop, is left out.
    """
    assert mixture.tail
    stick, variables, puts = mixture.tail.stick, [], list[Put]()
    log_odds = stick.args[0] if stick.op == "logistic" else log(stick) - log1m(stick)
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
