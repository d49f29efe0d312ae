"""The rule for Gaussian processes, and the extra moves that free what is confounded with normal locations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ddplang.analysis.ranges import variable_read
from ddplang.design.design import Design
from ddplang.design.fields import Nearest
from ddplang.families.base import Distribution
from ddplang.families.categorical import Cumulative
from ddplang.ir.domains import Axis, Levels, Points
from ddplang.ir.joint import GaussianProcess
from ddplang.ir.model import Program, Quantity, Variable
from ddplang.plan.cuts import column_by_column
from ddplang.plan.expansions import expanded
from ddplang.plan.factors import Factor, Posterior, as_terms, joint_terms
from ddplang.plan.linear import normal_statistics
from ddplang.plan.reads import Member
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, walk
from ddplang.symbolic.loops import indices_in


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
    reads, by_point = [], []
    for factor in factors:
        [read] = [node for node in walk(factor.value) if node.op == "interpolate" and node.args[0] is variable.leaf]
        reads.append(read)
        by_point.append((factor, factor.add(read.args[2] + 1, factor.floored(factor.value))))
    whole = [(factor, factor.add(ZERO, add.value)) for factor, add in by_point]
    terms = as_terms(f"likelihood_{variable.name}", "The log likelihood.", whole)
    purpose = "The log likelihood, and its slope and curvature at each point of the process."
    statements = whole + expanded(by_point, lambda _: dict.fromkeys(reads, ONE))
    title, reason = "elliptical slice and Newton proposals", "its prior is Gaussian"
    update = Update("gaussian_field", title, reason, alone(variable), terms, extras, declined=declined)
    return replace(update, slopes=as_terms(f"slopes_{variable.name}", purpose, statements))


def carried_updates(own: Sequence[Update], partners: Sequence[Update], posterior: Posterior) -> Iterator[Update]:
    """For each variable among `own`, a move with each update in `partners` that it is tied to."""
    for update in own:
        for variable in (each for each in update.variables if not each.is_whole):
            for partner in (each for each in partners if each is not update):
                if isinstance(variable.law, Distribution) and not variable.is_array:
                    yield from filter(None, [_carried(variable, update, partner, posterior)])
                yield from filter(None, [_shifted(variable, partner, posterior)])
    for partner in (each for each in partners if each.kernel == "gaussian_field"):
        yield from _transports(own, partner, posterior)


def _transports(own: Sequence[Update], partner: Update, posterior: Posterior) -> Iterator[Update]:
    """Of the shared numbers that meet a Gaussian process in a factor.

    Levels and slopes move apart from the rest, since how far they can go depends on those.
    """
    [field], program = partner.variables, posterior.program
    apart = {each.variable for each in program.drawn if each.indicator}
    apart |= {variable for each in program.unobserved for variable in each.variables}
    parents = {parent for each in field.law.arguments for parent in each.sources("variable")}
    groups: dict[bool, list[Variable]] = {}
    for variable in (part.variable for update in own for part in update.parts if not part.indicator):
        is_tied = any(field.leaf in factor.value.leaves for factor in posterior.touching([variable]))
        if is_tied and variable not in apart and _is_plain_number(variable):
            groups.setdefault(variable not in parents and _is_unbounded(variable), []).append(variable)
    title, reason = f"joint Metropolis steps that carry {field} along", f"given {field}, they can hardly move"
    for group in groups.values():
        if len(group) > 1 or group[0].is_array or not _shifted(group[0], partner, posterior):
            terms = joint_terms(field, _with_partner(group, [field], posterior))
            yield Update("transport", title, reason, sum(map(alone, group), ()), terms, partner=partner)


def field_of(quantity: Quantity) -> Variable | None:
    """The Gaussian process whose stored values it is. A draw keeps those only once, as they can be many."""
    variable = variable_read(quantity.value) if isinstance(quantity.value, Expr) else None
    return variable if variable and isinstance(variable.law, GaussianProcess) and quantity.domain else None


def _is_unbounded(variable: Variable) -> bool:
    return isinstance(variable.law, Distribution) and variable.law.bounds == (NEG_INF, INF)


def _is_plain_number(variable: Variable) -> bool:
    """Shared and continuous, or an array of such."""
    return variable.mixture is None and isinstance(variable.law, Distribution) and not variable.is_whole


def suits(update: Update, design: Design | None) -> bool:
    """A process that is kept by neighbours cannot be integrated out, so it is transported instead."""
    domain = update.partner and update.partner.variables[0].domain
    if not isinstance(domain, Points) or update.shift:
        return True
    return (update.kernel == "transport") == bool(design and isinstance(design.basis(domain), Nearest))


def _with_partner(own: Sequence[Variable], partner: Sequence[Variable], posterior: Posterior) -> list[Factor]:
    """The factors that either enters. Each mixture lists the kernel, and it must count once."""
    factors = posterior.touching(own)
    has_kernel = any(factor.is_kernel for factor in factors)
    others = [each for each in posterior.touching(partner) if each not in factors]
    return factors + [each for each in others if not (has_kernel and each.is_kernel)]


def _level_of(variable: Variable, program: Program) -> Expr | None:
    """What rises by 1 when all of the variable's numbers do."""
    if not variable.is_array:
        return variable.leaf
    if isinstance(variable.domain, Axis):
        return variable.stored
    for process in program.processes if variable.scale == "identity" else ():
        is_start = process.start and process.start.variable is variable
        if is_start or (not process.start and _own_variables(process.value, variable) == {variable}):
            return process.value
    return None


def _own_variables(value: Expr, variable: Variable) -> set[Variable]:
    """A Gaussian process's value also mentions its hyperparameters."""
    is_read = value.op == "interpolate" and value.args[0] is variable.leaf
    return {variable} if is_read else value.sources("variable")


def _shifted(variable: Variable, partner: Update, posterior: Posterior) -> Update | None:
    """Where a kernel has a * variable + b * other, and the other can cancel a change in every row."""
    program, is_field = posterior.program, partner.kernel == "gaussian_field"
    # A single number has exactly drawn locations integrated out instead.
    in_mixture = partner.variables[0].mixture is not None and (variable.is_array or not partner.exact)
    level = _level_of(variable, program)
    if variable.mixture is not None or level is None or not (in_mixture or (is_field and not variable.is_array)):
        return None
    laws = [kernel.law for kernel in program.kernels]
    gaps = [law.cuts - law.eta for law in laws if isinstance(law, Cumulative)]
    nodes = list(walk(*(each for law in laws for each in law.arguments), *gaps))
    for other in (part.variable for part in partner.parts if not (part.restricted or part.variable.is_whole)):
        read = _level_of(other, program)
        sums = [node for node in nodes if {variable, other} <= node.sources("variable")]
        found = slopes(sums[0], [level, read]) if sums and read else None
        if not found or read is None or not {level, read} <= found.keys():
            continue
        ratio, inputs = (
            found[level] / found[read],
            other.domain.inputs if isinstance(other.domain, Levels | Points) else (),
        )
        outside = any(node.op == "column" and node not in inputs for node in walk(ratio, stop=inputs.__contains__))
        if ratio.known and not outside and not indices_in(ratio):
            factors = _with_partner([variable], [other], posterior)
            title, reason = f"random walk that {other} makes up for", "the data see only their sum"
            terms = joint_terms(variable, factors)
            whole = Update(
                "shift_together", title, reason, alone(variable), terms, partner=partner, shift=(other, ratio)
            )
            return column_by_column(whole, factors)
    return None


def _carried(variable: Variable, update: Update, partner: Update, posterior: Posterior) -> Update | None:
    names, factors = ", ".join(each.name for each in partner.variables), posterior.touching([variable])
    shared = [factor for factor in factors if not factor.value.sources("variable").isdisjoint(partner.variables)]
    is_field = partner.kernel == "gaussian_field"
    across = variable.mixture is None and partner.variables[0].mixture is not None
    # The data fix a process's variance over a power of its range far better than either.
    is_sill = (
        partner.kernel == "gamma"
        and not across
        and any(isinstance(each.prior_of.law, GaussianProcess) for each in shared if each.prior_of)
    )
    if (
        is_sill
        or partner.exact
        and shared
        and (is_field or (across and update.exact and any(each.is_kernel for each in shared)))
    ):
        kernel, title = "collapsed", f"random walk with {names} integrated out"
    elif is_field and any(factor.prior_of in partner.variables for factor in shared):
        kernel, title = "whitened", f"random walk with the noise behind {names} held"
        factors = [
            each
            for each in _with_partner([variable], partner.variables, posterior)
            if each.prior_of not in partner.variables
        ]
    else:
        return None
    reason = f"given {names}, it can hardly move"
    return Update(kernel, title, reason, alone(variable), joint_terms(variable, factors), partner=partner)
