"""The prior of a block's coordinate, as a normal law between two bounds with a chance of a spike.

Student's, Cauchy's and Laplace's laws are normal given a scale (Andrews and Mallows 1974; Park and Casella 2008).
Drawing that scale given the coordinate, and then the block given the scales, are two Gibbs steps, so the scales
need not be kept. For a Metropolis proposal, any law will do that is near to the prior.
"""

from __future__ import annotations

from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Truncated
from ddplang.families.symmetric import Cauchy, Laplace, StudentT
from ddplang.ir.domains import Axis
from ddplang.ir.model import Variable
from ddplang.plan.update import Coordinates, Declined
from ddplang.symbolic.algebra import expand
from ddplang.symbolic.derivatives import NoDerivative, slope_and_curvature
from ddplang.symbolic.expr import (
    INF,
    KEY,
    NEG_INF,
    ONE,
    PROBE,
    ZERO,
    Expr,
    call,
    exp,
    fold,
    log,
    log1m,
    maximum,
    substitute,
    where,
)


def _drawn_precision(law: StudentT | Cauchy | Laplace, x: Expr, key: Expr) -> Expr:
    z = call("abs", x - law.centre) / law.spread
    if not isinstance(law, Laplace):  # it is Gamma((df + 1) / 2, (df + z^2) / 2)
        df = law.df if isinstance(law, StudentT) else ONE
        return 2 * exp(call("draw_log_gamma", key, (df + 1) / 2)) / (df + z**2) / law.spread**2
    # It is inverse Gaussian with mean 1 / z and shape 1: one of the two roots of Michael, Schucany and Haas (1976).
    square = call("draw_normal", fold(key, 0)) ** 2
    variance = z + square / 2 + (square * (z + square / 4)) ** 0.5
    is_first = call("draw_uniform", fold(key, 1)) * (variance + z) < variance
    return where(is_first, 1 / variance, variance / z**2) / law.spread**2


def _own_form(family: Family) -> tuple[Expr, Expr]:
    slope = curvature = ZERO
    for core, coefficient in expand(family.log_inside(PROBE), [PROBE]).items():
        if core is PROBE:
            slope += coefficient
        elif core is not ONE:
            slope += 2 * coefficient * substitute(core.args[0], {PROBE: ZERO})
            curvature -= 2 * coefficient
    return slope, curvature


def _near_form(family: Distribution, variable: Variable) -> tuple[Expr, Expr]:
    """With the prior's slope at the present value. The square of that slope keeps it curved in a heavy tail."""
    x = variable.stored
    try:
        slope, bend = slope_and_curvature(family.finite.log_on_scale(variable.from_stored(x)), {x: ONE})
    except NoDerivative as why:
        raise Declined(f"in its prior, {why}") from None
    curvature = maximum(slope**2 + bend, slope**2 / 2)
    return slope + curvature * x, curvature


def _form(part: Coordinates, tag: int, is_proposal: bool) -> tuple[Expr, Expr]:
    """The slope at 0 and the negative curvature of the log density."""
    variable, law = part.variable, part.variable.law
    assert isinstance(law, Distribution)
    family, is_plain = law.base if isinstance(law, Truncated) else law, variable.scale == "identity"
    if is_plain and isinstance(family, Family) and family.gaussian_form:
        return _own_form(family)
    if isinstance(variable.domain, Axis) and not law.discrete:
        if is_proposal:
            return _near_form(family, variable)
        if isinstance(family, StudentT | Cauchy | Laplace):
            precision = _drawn_precision(family.finite, variable.stored, fold(fold(KEY, tag), variable.domain.index))
            return precision * family.centre, precision
    raise Declined("its prior is not normal, half-normal or exponential")


def prior_numbers(part: Coordinates, tag: int, is_proposal: bool) -> list[Expr]:
    """As `ddplang.sampler.updates.block` lays them out. Each part of a block has a `tag` of its own."""
    variable = part.variable
    assert isinstance(variable.law, Distribution)
    bounds = variable.law.bounds if variable.scale == "identity" else (NEG_INF, INF)
    chance = part.indicator.law.arguments[0] if part.indicator else ONE
    return [*_form(part, tag, is_proposal), *bounds, log(chance), log1m(chance)]
