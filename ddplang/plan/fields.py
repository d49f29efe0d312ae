"""The rule for Gaussian processes, and the extra moves that free what is confounded with normal locations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ddplang.families.base import Distribution
from ddplang.ir.joint import GaussianProcess
from ddplang.ir.model import Variable
from ddplang.plan.factors import Factor, Posterior, as_terms
from ddplang.plan.linear import Member, normal_statistics
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic.expr import ZERO, Expr, call, substitute, walk


def _floored(factor: Factor, value: Expr) -> Expr:
    return call("floored", value) if factor.is_kernel else value


def gaussian_field(variable: Variable, posterior: Posterior, exactly: bool) -> Update:
    law = variable.law
    assert isinstance(law, GaussianProcess)
    factors = posterior.touching([variable])
    [prior] = [factor for factor in factors if factor.prior_of is variable]
    factors.remove(prior)
    numbers = [(prior, prior.add(k, value)) for k, value in enumerate(law.arguments)]
    extras = as_terms(f"shape_{variable.name}", "The sd, the ranges and the period.", numbers)
    try:
        if not exactly:
            raise Declined("turned off")
        terms = normal_statistics(variable, Member(alone(variable)[0]), factors)
        reason = "the log likelihood is quadratic in it, so it is drawn exactly"
        return Update(
            "gaussian_field", "normal draw of the process", reason, alone(variable), terms, extras, exact=True
        )
    except Declined as why:
        declined = (("exact draw", str(why)),)
    statements = []
    for factor in factors:
        [read] = [node for node in walk(factor.value) if node.op == "interpolate" and node.args[0] is variable.leaf]
        value = substitute(factor.value, {read: read + Expr("nudge")})
        statements.append((factor, factor.add(read.args[2], _floored(factor, value))))
    terms = as_terms(f"likelihood_{variable.name}", "The log likelihood at each point of the process.", statements)
    title, reason = "elliptical slice and Newton proposals", "its prior is Gaussian"
    return Update("gaussian_field", title, reason, alone(variable), terms, extras, declined=declined)


def carried_updates(own: Sequence[Update], partners: Sequence[Update], posterior: Posterior) -> Iterator[Update]:
    """For each single number among `own`, a move with each update in `partners` that it is tied to."""
    for update in own:
        for variable in update.variables:
            if isinstance(variable.law, Distribution) and not variable.is_array and not variable.is_whole:
                for partner in partners:
                    if partner is not update and (carried := _carried(variable, update, partner, posterior)):
                        yield carried


def _carried(variable: Variable, update: Update, partner: Update, posterior: Posterior) -> Update | None:
    names, factors = ", ".join(each.name for each in partner.variables), posterior.touching([variable])
    shared = [factor for factor in factors if not factor.value.sources("variable").isdisjoint(partner.variables)]
    is_field = partner.kernel == "gaussian_field"
    across = variable.mixture is None and partner.variables[0].mixture is not None
    if partner.exact and shared and (is_field or (across and update.exact and any(each.is_kernel for each in shared))):
        kernel, title = "collapsed", f"random walk with {names} integrated out"
    elif is_field and any(factor.prior_of in partner.variables for factor in shared):
        kernel, title = "whitened", f"random walk with the noise behind {names} held"
        others = [each for each in posterior.touching(partner.variables) if each not in factors]
        # The kernel is listed by each mixture, and must count once.
        has_kernel = any(factor.is_kernel for factor in factors)
        factors = [each for each in factors if each.prior_of not in partner.variables]
        factors += [each for each in others if not (has_kernel and each.is_kernel)]
    else:
        return None
    statements = [(factor, factor.add(ZERO, _floored(factor, factor.value))) for factor in factors]
    terms = as_terms(f"joint_{variable.name}", "All of the log posterior that the move can change.", statements)
    reason = f"given {names}, it can hardly move"
    return Update(kernel, title, reason, alone(variable), terms, partner=partner)
