"""The gradient of the log posterior in a component's locations and in the shared numbers that move with them.

Each routine adds to one vector, which has the numbers of those variables in order. A sum over rows counts each row by
its copies, so with a component's share of each row in their place it gives the gradient with allocations summed out.

A covariance matrix, with any mean that it scales, is a *frame*. Its conjugate statistics follow the other numbers, and
`sampler.targets.frames` finds the gradient from those.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

from ddplang.analysis.ranges import variable_read
from ddplang.families.matrices import InvWishart
from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Axis, Domain, Points
from ddplang.ir.model import Mixture, Variable
from ddplang.plan import sites
from ddplang.plan.arrays import scatter_statistics
from ddplang.plan.factors import Factor, Posterior, Site
from ddplang.plan.routines import Add, Routine, roughened, size_of
from ddplang.plan.update import Declined
from ddplang.symbolic.derivatives import NoDerivative, derivative_along
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, number, substitute, unrefined, walk, where
from ddplang.symbolic.loops import axis_of, index_of

MOST_NUMBERS = 44  # in a component; a metric for more could not be learnt in a warm-up
_FRESH_TAG = 100  # of an index that nothing else has


@dataclass(frozen=True)
class Framed:
    mean: Variable | None
    covariance: Variable
    statistics: tuple[tuple[Factor, Add], ...]

    @property
    def variables(self) -> list[Variable]:
        return [self.mean, self.covariance] if self.mean else [self.covariance]


@dataclass(frozen=True)
class Gradients:
    locations: tuple[Variable, ...]  # but for those of the frame
    frame: Framed | None
    shared: tuple[Variable, ...]
    indicators: dict[Variable, Variable]  # of the slabs
    of_rows: tuple[Routine, ...]  # for each kind of component
    of_locations: Routine  # of their prior
    of_shared: Routine
    of_tail_share: Routine  # of the mass that a head leaves, summed over the rows
    with_riders: Gradients | None = None  # in its place, if the data leave those few numbers
    stick: tuple[Variable, ...] = ()
    of_stick: tuple[Routine, ...] = ()  # of V or its log odds, summed over the rows; and of its prior

    @property
    def is_one_by_one(self) -> bool:
        """Whether some numbers each need a pass over the rows."""
        adds = (each for each in self.of_rows[-1].statements if isinstance(each, Add))
        return any(isinstance(axis_of(index), _Elements) for add in adds for index in add.across)

    @property
    def routines(self) -> tuple[Routine, ...]:
        own = (*self.of_rows, self.of_locations, self.of_shared, self.of_tail_share, *self.of_stick)
        return own + (self.with_riders.routines if self.with_riders else ())


@dataclass(frozen=True)
class _Elements(Axis):
    of: Domain

    @property
    def length(self) -> Expr:
        return size_of(self.of)


def length_of(variable: Variable) -> Expr:
    return size_of(variable.domain) if variable.domain else number(variable.size)


def _slopes(term: Add, value: Expr, variable: Variable) -> Iterator[Add]:
    """Of a value in each number of the variable, times the term. Sums are entered from outside, so as to be linear."""

    def is_stop(node: Expr) -> bool:
        reads = variable in node.sources("variable")
        return not reads or variable_read(node) is variable or (variable.is_array and node.operator.binds is not None)

    stops = [node for node in walk(value, stop=is_stop) if is_stop(node) and variable in node.sources("variable")]
    if looped := [node for node in stops if variable_read(node) is not variable and node.op != "sum"]:
        yield _slopes_one_by_one(term, value, variable, looped[0])
        return
    for node in stops:
        slope = term.value * derivative_along(value, dict.fromkeys(stops, ZERO) | {node: ONE})
        if node.op == "sum":
            index = index_of(axis_of(node.data[0]), _FRESH_TAG + len(term.across))
            ranges = (*term.ranges, (index, (node.args[1], node.args[2])))
            inner = replace(term, value=slope, across=(*term.across, index), ranges=ranges)
            yield from _slopes(inner, substitute(node.args[0], {node.data[0]: index}), variable)
        elif variable.is_array and not node.args:  # a compiled function takes the whole array
            raise NoDerivative(node)
        else:
            yield replace(term, index=term.index + (node.args[1] if node.args else ZERO), value=slope)


def _slopes_one_by_one(term: Add, value: Expr, variable: Variable, loop: Expr) -> Add:
    """Through a loop that is not a sum, such as the one that climbs an order."""
    if not variable.domain:
        raise NoDerivative(loop)
    index = _Elements(variable.domain).index
    reads = [node for node in walk(value) if node.op == "item" and variable_read(node) is variable]
    if variable.leaf in walk(value, stop=reads.__contains__):
        raise NoDerivative(loop)
    slope = derivative_along(value, {read: equal(read.args[1], index) for read in reads})
    return replace(term, index=term.index + index, value=term.value * slope, across=(*term.across, index))


def slope_statements(factors: Sequence[Factor], variable: Variable, first: Expr) -> Iterator[Add]:
    for factor in factors:
        for add in _slopes(factor.add(first, ONE), unrefined(factor.value), variable):
            if add.value is not ZERO:  # a row that the component has no share of may have an infinite slope
                yield replace(add, value=where(Expr("copies"), add.value, 0)) if add.over == "rows" else add


def _routine(name: str, mixture: Mixture, adds: Sequence[Add]) -> Routine:
    purpose = "Its part of the gradient of the log posterior."
    return Routine(name, purpose, mixture.index, tuple(adds) or (Add(ZERO, ZERO),))


def _indicators(posterior: Posterior, variables: Sequence[Variable]) -> dict[Variable, Variable]:
    spiked = (each for each in posterior.program.drawn if each.variable in variables)
    return {each.variable: each.indicator for each in spiked if each.indicator}


def _frame_of(locations: Sequence[Variable], posterior: Posterior) -> Framed | None:
    """Student t factors have none, as their statistics rest on random weights."""
    for covariance in (each for each in locations if isinstance(each.law, InvWishart)):
        for mean in (*(each for each in locations if isinstance(each.law, MvNormal)), None):
            with suppress(Declined):
                statistics = scatter_statistics(mean, covariance, posterior)
                if all(isinstance(factor.normal[0], MvNormal) for factor, _ in statistics if factor.normal):
                    return Framed(mean, covariance, tuple(statistics))
    return None


def gradients_of(
    mixture: Mixture, posterior: Posterior, locations: Sequence[Variable], walkers: Sequence[Variable]
) -> Gradients | None:
    """None unless all the locations have one. Shared numbers that have none are left out."""
    tail = len(mixture.head)
    wanted = [Site(sites.ROWS, mixture.index, kind) for kind in mixture.kinds]
    wanted += [Site(sites.ATOMS, mixture.index, tail), Site(sites.SHARED)]
    factors = {site: [factor for factor in posterior.factors if factor.site == site] for site in wanted}

    def has_gradient(variable: Variable) -> bool:
        try:
            return all(list(slope_statements(each, variable, ZERO)) is not None for each in factors.values())
        except NoDerivative:
            return False

    if len(locations) > MOST_NUMBERS or any(isinstance(each.domain, Points) for each in locations):
        return None
    frame = _frame_of(locations, posterior)
    plain = [each for each in locations if not (frame and each in frame.variables)]
    if not all(map(has_gradient, plain)):
        return None
    shared = list(filter(has_gradient, walkers[:MOST_NUMBERS]))
    *firsts, end = accumulate(map(length_of, [*plain, *shared]), initial=ZERO)

    def slopes_of(chosen: Sequence[Factor]) -> list[Add]:
        pairs = zip([*plain, *shared], firsts, strict=True)
        return [add for variable, first in pairs for add in slope_statements(chosen, variable, first)]

    def routine_at(site: Site) -> Routine:
        adds = slopes_of(factors[site])
        own = [add for factor, add in (frame.statistics if frame else ()) if factor.site == site]
        adds += [replace(add, index=end + add.index) for add in own if add.value is not ZERO]
        return _routine(f"gradient_{sites.SITE_NAMES[site.where].lower()}_{mixture.name}", mixture, adds)

    *of_rows, of_locations, of_shared = map(routine_at, wanted)
    shares = [each for each in factors[Site(sites.ROWS, mixture.index, tail)] if not each.is_kernel]
    of_tail_share = roughened(_routine(f"gradient_share_{mixture.name}", mixture, slopes_of(shares)))
    rough, indicators = tuple(map(roughened, of_rows)), _indicators(posterior, plain + shared)
    return Gradients(tuple(plain), frame, tuple(shared), indicators, rough, of_locations, of_shared, of_tail_share)


def with_stick(
    gradients: Gradients | None, value: Expr, mixture: Mixture, posterior: Posterior, variables: Sequence[Variable]
) -> Gradients | None:
    """For explicit sticks, whose `value` is V or its log odds. None unless all their numbers have a gradient."""
    if gradients is None or len(variables) > MOST_NUMBERS or any(isinstance(v.domain, Points) for v in variables):
        return None
    priors = [
        each for each in posterior.factors if (each.site.where, each.site.mixture) == (sites.STICKS, mixture.index)
    ]
    firsts = list(zip(variables, accumulate(map(length_of, variables), initial=ZERO), strict=False))

    def routine_of(name: str, factors: Sequence[Factor]) -> Routine:
        adds = (add for variable, first in firsts for add in slope_statements(factors, variable, first))
        return _routine(f"gradient_{name}_{mixture.name}", mixture, list(adds))

    try:
        of_rows = roughened(routine_of("stick", [Factor(Site(sites.WON, mixture.index), value, "rows")]))
        of_stick = of_rows, routine_of("stick_prior", priors)
    except NoDerivative:
        return None
    indicators = gradients.indicators | _indicators(posterior, variables)
    return replace(gradients, stick=tuple(variables), of_stick=of_stick, indicators=indicators)
