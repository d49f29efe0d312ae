"""The gradient of the log posterior in a component's locations and in the shared numbers that move with them.

Each routine adds to one vector, which has the numbers of those variables in order. A sum over rows counts each row by
its copies, so with a component's share of each row in their place it gives the gradient with allocations summed out.

A covariance matrix, with any mean that it scales, is a *frame*. Its conjugate statistics follow the other numbers, and
`sampler.targets.frames` finds the gradient from those. Before the statistics come the slopes in the cells of any
orders, which the routines of the priors pass on to the starts and the steps.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

from ddplang.families.matrices import InvWishart
from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Domain, Points
from ddplang.ir.model import Mixture, Variable
from ddplang.plan import sites
from ddplang.plan.arrays import scatter_statistics
from ddplang.plan.factors import Factor, Posterior, Site
from ddplang.plan.routines import Add, Routine, roughened, size_of
from ddplang.plan.slopes import is_one_by_one, length_of, pulled_back, slope_statements, slopes_around
from ddplang.plan.update import Declined
from ddplang.symbolic.derivatives import NoDerivative
from ddplang.symbolic.expr import ZERO, Expr, unrefined, walk
from ddplang.symbolic.loops import indices_in

MOST_NUMBERS = 44  # in a component; a metric for more could not be learnt in a warm-up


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
    climbed: tuple[Domain, ...]  # the cells of each order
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
        return any(map(is_one_by_one, adds))

    @property
    def routines(self) -> tuple[Routine, ...]:
        own = (*self.of_rows, self.of_locations, self.of_shared, self.of_tail_share, *self.of_stick)
        return own + (self.with_riders.routines if self.with_riders else ())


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


def _is_shared(node: Expr) -> bool:
    return all(each.mixture is None for each in node.sources("variable"))


def _climbs(factors: Sequence[Factor], moved: Sequence[Variable], mixture: Mixture) -> list[Expr]:
    """The orders that those variables enter, and that are the same in all the rows of a component."""
    found = walk(*(unrefined(each.value) for each in factors), stop=lambda node: node.op == "climb")
    read = {node: node.sources("variable") for node in found if node.op == "climb" and not indices_in(node)}
    own = (None, mixture.index)
    return [node for node, each in read.items() if not each.isdisjoint(moved) and all(v.mixture in own for v in each)]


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
    moved = [*plain, *shared]
    orders = _climbs([each for site in wanted[:-2] for each in factors[site]], moved, mixture)
    *starts, end = accumulate([*map(length_of, moved), *(size_of(each.data) for each in orders)], initial=ZERO)
    firsts, climbs = dict(zip(moved, starts, strict=False)), dict(zip(orders, starts[len(moved) :], strict=True))

    def routine_at(site: Site) -> Routine:
        if site.where == sites.ROWS:
            adds = slopes_around(factors[site], firsts, climbs)
        else:  # the shared routine follows the rows of a head, which read no location
            read = {each: first for each, first in climbs.items() if site.where == sites.ATOMS or _is_shared(each)}
            adds = [*slopes_around(factors[site], firsts, {}), *pulled_back(firsts, read)]
        own = [add for factor, add in (frame.statistics if frame else ()) if factor.site == site]
        adds += [replace(add, index=end + add.index) for add in own if add.value is not ZERO]
        return _routine(f"gradient_{sites.SITE_NAMES[site.where].lower()}_{mixture.name}", mixture, adds)

    *of_rows, of_locations, of_shared = map(routine_at, wanted)
    shares = [each for each in factors[Site(sites.ROWS, mixture.index, tail)] if not each.is_kernel]
    of_tail_share = roughened(
        _routine(f"gradient_share_{mixture.name}", mixture, slopes_around(shares, firsts, climbs))
    )
    rough, indicators = tuple(map(roughened, of_rows)), _indicators(posterior, plain + shared)
    routines, climbed = (rough, of_locations, of_shared, of_tail_share), tuple(each.data for each in orders)
    return Gradients(tuple(plain), frame, tuple(shared), indicators, climbed, *routines)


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
