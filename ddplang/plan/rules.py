"""Rules that update one variable. Each sees only the factors that the variable enters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ddplang.analysis.ranges import variable_read
from ddplang.families.discrete import Bernoulli
from ddplang.families.multivariate import ArrayLaw
from ddplang.families.symmetric import Normal
from ddplang.ir.domains import Axis
from ddplang.ir.model import Variable
from ddplang.plan.arrays import level_read, normal_vectors, wishart
from ddplang.plan.cuts import walk_cuts
from ddplang.plan.expansions import expansion_terms
from ddplang.plan.factors import Factor, Posterior, Term, as_terms
from ddplang.plan.linear import independent_normals
from ddplang.plan.routines import Add
from ddplang.plan.shares import dirichlet
from ddplang.plan.sites import PARTITION
from ddplang.plan.update import Declined, Update, alone
from ddplang.symbolic.algebra import expand, slopes
from ddplang.symbolic.expr import ONE, ZERO, Expr, call, exp, substitute, summands, total, unrefined, walk
from ddplang.symbolic.loops import at_index

Statements = list[tuple[Factor, Add]]


def _reads(value: Expr, variable: Variable) -> list[Expr] | None:
    """The nodes that read the variable's numbers, or None where its whole array is used."""
    found = []
    for node in walk(value, stop=lambda node: variable_read(node) is variable):
        # Inside a loop, one read stands for many elements.
        is_loop = node.op == "climb" or (node.operator.binds == "index" and variable.is_array)
        if is_loop and variable in node.sources("variable"):
            return None
        if variable_read(node) is variable:
            if node.op == "variable" and variable.is_array:
                return None
            found.append(node)
    return found


def _index(read: Expr) -> Expr:
    return read.args[1] if read.args else ZERO


def _cores(factors: Sequence[Factor], variable: Variable) -> Iterator[tuple[Factor, Expr, Expr, Expr]]:
    """(factor, read, core, coefficient) for each way in which a factor depends on a single stored number."""
    for factor in factors:
        reads = _reads(factor.value, variable)
        if reads is None or len(reads) > 1:
            raise Declined(f"{factor} involves several of its elements at once")
        for read in reads:
            unknowns = [read, variable.from_stored(read)]
            for core, coefficient in expand(
                unrefined(factor.value), unknowns, positive=variable.scale == "log"
            ).items():
                if core is not ONE:
                    yield factor, read, core, coefficient


def _exponent(core: Expr, value: Expr) -> float | None:
    """The power of the value that the core is."""
    return 1 if core is value else core.args[1].value if core.op == "power" and core.args[0] is value else None


def _gamma_statistics(factors: Sequence[Factor], variable: Variable) -> tuple[Statements, float]:
    """A and B of a log density A log(v) - B v^exponent."""
    if variable.scale != "log":
        raise Declined("it is not a positive variable")
    statements, exponents = [], set()
    for factor, read, core, coefficient in _cores(factors, variable):
        value = variable.from_stored(read)
        if core is read:
            statements.append((factor, factor.add(2 * _index(read), coefficient)))
            continue
        exponents.add(exponent := _exponent(core, value))
        if exponent is None or len(exponents) > 1:
            raise Declined(f"{factor} does not keep the gamma form")
        statements.append((factor, factor.add(2 * _index(read) + 1, -coefficient)))
    return statements, next(iter(exponents), None) or 0.0


def gamma(variable: Variable, posterior: Posterior) -> Update:
    statements, exponent = _gamma_statistics(posterior.touching([variable]), variable)
    power = {1: "it", -1: "its inverse"}.get(exponent, f"its power {exponent:g}")  # type: ignore[call-overload]
    terms = as_terms(f"gamma_{variable.name}", "A and B of a log density A log(v) - B v^exponent.", statements)
    title = "inverse-gamma draw" if exponent == -1 else "gamma draw"
    return Update("gamma", title, f"given the rest, {power} is gamma", alone(variable), terms, exponent=exponent)


def _about(value: Expr, read: Expr, centre: Expr) -> list[Expr]:
    """The k, b and c for which the value is k + b d - c d^2 / 2, where d is the read less the centre."""
    k, b, c = ZERO, ZERO, ZERO
    for core, coefficient in expand(value, [read]).items():
        is_square = core.op == "power" and core.args[1].value == 2
        inner = core.args[0] if is_square else core
        if (line := slopes(inner, [read])) is None:
            raise Declined("the log posterior is not quadratic in the mean")
        level, slope = substitute(inner, {read: centre}), line.get(read, ZERO)
        k += coefficient * (level**2 if is_square else level)
        b += coefficient * slope * (2 * level if is_square else ONE)
        c -= 2 * coefficient * slope**2 * is_square
    return [k, b, c]


def normal_gamma(mean: Variable, scale: Variable, posterior: Posterior) -> Update:
    """For two vectors, of which a power of one is the precision of the other in its prior and in the rows alike."""
    law, axis = mean.law, mean.domain
    if not (isinstance(law, Normal) and isinstance(axis, Axis) and scale.domain == axis and scale.scale == "log"):
        raise Declined("they are not a normal mean and a positive variable along one axis")
    if scale not in law.sd.sources("variable") or scale in law.mean_.sources("variable"):
        raise Declined("the prior of the mean is not scaled by the other")
    statements, powers = [], set()
    for factor in posterior.touching([mean, scale]):
        means, scales = _reads(factor.value, mean), _reads(factor.value, scale)
        if means is None or not scales or len({_index(read) for read in means + scales}) > 1:
            raise Declined(f"{factor} does not involve one entry of the scale")
        [read], value = scales, unrefined(factor.value)
        centre = at_index(law.mean_, axis.index, place := _index(read))
        # In the order of `ddplang.sampler.updates.normal_gamma`, after a.
        for k, part in enumerate(_about(value, means[0], centre) if means else [value], 1):
            for core, coefficient in expand(part, [read, exp(read)], positive=True).items():
                if k > 1 or core not in (ONE, read):
                    powers.add(_exponent(core, exp(read)))
                    statements.append((factor, factor.add(5 * place + k, -coefficient if k == 1 else coefficient)))
                elif core is read:
                    statements.append((factor, factor.add(5 * place, coefficient)))
        if factor.prior_of is mean:
            statements.append((factor, factor.add(5 * place + 4, centre)))
    if len(powers) != 1 or (exponent := powers.pop()) is None:
        raise Declined("their conditional is not normal-gamma")
    terms = as_terms(f"normal_gamma_{mean.name}", "The a, r, b and c of each entry, and its prior mean.", statements)
    reason = "given the rest, each entry's precision is gamma with its mean integrated out"
    return Update("normal_gamma", "normal-gamma draw", reason, alone(mean) + alone(scale), terms, exponent=exponent)


def beta(variable: Variable, posterior: Posterior) -> Update:
    if variable.scale != "logit":
        raise Declined("its prior is not beta")
    statements = []
    for factor, read, core, coefficient in _cores(posterior.touching([variable]), variable):
        gains = {call("softplus", -read): (-1, 0), call("softplus", read): (0, -1), read: (1, -1)}.get(core)
        if gains is None:
            raise Declined(f"{factor} does not keep the beta form")
        statements += [(factor, factor.add(2 * _index(read) + k, gain * coefficient)) for k, gain in enumerate(gains)]
    terms = as_terms(f"beta_{variable.name}", "The two parameters of a beta conditional.", statements)
    return Update("beta", "beta draw", "given the rest, it is beta", alone(variable), terms)


def _log_density(factors: Sequence[Factor], variable: Variable) -> tuple[Statements, bool]:
    """Statements for the log density, and whether they give each element its own."""
    parts = []
    for factor in factors:
        value = total(term for term in summands(factor.value) if variable in term.sources("variable"))
        parts.append((factor, factor.floored(value), _reads(value, variable)))
    if isinstance(variable.law, ArrayLaw):
        places = [level_read(variable, value) if variable.levels else None for _, value, _ in parts]
    else:
        places = [None if reads is None or reads[1:] else total(map(_index, reads)) for _, _, reads in parts]
    # The runtime gives the probability of a partition as one number, for all the elements at once.
    is_shared = variable.is_array and any(factor.site.where == PARTITION for factor in factors)
    together = None not in places and not is_shared
    indices = [place if together and place else ZERO for place in places]
    return [
        (factor, factor.add(index, value)) for (factor, value, _), index in zip(parts, indices, strict=True)
    ], together


def _slopes(variable: Variable, density: Statements, together: bool) -> tuple[Term, ...]:
    """Only the moves of a mixture ask a slice update for proposals."""
    return () if variable.mixture is None else expansion_terms(variable, density, together)


def flip(variable: Variable, posterior: Posterior) -> Update:
    if not isinstance(variable.law, Bernoulli):
        raise Declined("it is not 0 or 1")
    statements, together = _log_density(posterior.touching([variable]), variable)
    terms = as_terms(f"density_{variable.name}", "Its log density given the rest.", statements)
    return Update(
        "flip", "two-point draw", "it is 0 or 1, so both are weighed", alone(variable), terms, together=together
    )


def summarised_slice(variable: Variable, posterior: Posterior) -> Update:
    factors = posterior.touching([variable])
    rows = [factor for factor in factors if factor.over == "rows"]
    if not rows:
        raise Declined("it enters no rows")
    statistics, exponent = _gamma_statistics(rows, variable)
    statements, together = _log_density([factor for factor in factors if factor not in rows], variable)
    if not together:
        raise Declined("its elements are not independent given the rest")
    return Update(
        "slice_sample",
        "slice on two statistics",
        "the rows enter through two sums, so each trial costs next to nothing",
        alone(variable),
        as_terms(f"density_{variable.name}", "Its log density given the rest, without the rows.", statements),
        as_terms(f"gamma_{variable.name}", "A and B of the rows' A log(v) - B v^exponent.", statistics),
        slopes=_slopes(variable, statements, together),
        exponent=exponent,
    )


def slice_sample(variable: Variable, posterior: Posterior) -> Update:
    statements, together = _log_density(posterior.touching([variable]), variable)
    terms = as_terms(f"density_{variable.name}", "Its log density given the rest.", statements)
    reason = "it needs only the log density" + ("; all levels share each pass" if together and variable.domain else "")
    slopes = _slopes(variable, statements, together)
    return Update("slice_sample", "slice", reason, alone(variable), terms, (), slopes, together)


# Best first. The last one takes any variable.
RULES: dict[str, Callable[[Variable, Posterior], Update]] = {
    "normal": independent_normals,
    "normal vector": normal_vectors,
    "gamma": gamma,
    "Dirichlet": dirichlet,
    "beta": beta,
    "inverse-Wishart": wishart,
    "two-point": flip,
    "cuts": walk_cuts,
    "summarised slice": summarised_slice,
    "slice": slice_sample,
}
