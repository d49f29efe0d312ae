"""The gradient of the log posterior in a component's locations and in the shared numbers that move with them.

Each routine adds to one vector, which has the numbers of those variables in order. A sum over rows counts each row by
its copies, so with a component's share of each row in their place it gives the gradient with allocations summed out.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from ddplang.analysis.ranges import variable_read
from ddplang.ir.domains import Axis, Domain, Points
from ddplang.ir.model import Mixture, Variable
from ddplang.plan import sites
from ddplang.plan.factors import Factor, Posterior, Site
from ddplang.plan.routines import Add, Routine, size_of
from ddplang.symbolic.derivatives import NoDerivative, derivative_along
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, number, substitute, unrefined, walk, where
from ddplang.symbolic.loops import axis_of, index_of

MOST_NUMBERS = 40  # in a component; a metric for more could not be learnt in a warm-up
_FRESH_TAG = 100  # of an index that nothing else has


@dataclass(frozen=True)
class Gradients:
    locations: tuple[Variable, ...]
    shared: tuple[Variable, ...]
    indicators: dict[Variable, Variable]  # of the slabs among the locations
    of_rows: tuple[Routine, ...]  # for each kind of component
    of_locations: Routine  # of their prior
    of_shared: Routine

    @property
    def is_one_by_one(self) -> bool:
        """Whether some numbers each need a pass over the rows."""
        adds = (each for each in self.of_rows[-1].statements if isinstance(each, Add))
        return any(isinstance(axis_of(index), _Elements) for add in adds for index in add.across)

    @property
    def routines(self) -> tuple[Routine, ...]:
        return (*self.of_rows, self.of_locations, self.of_shared)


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
                yield replace(add, value=where(Expr("copies") > 0, add.value, 0)) if add.over == "rows" else add


def gradients_of(
    mixture: Mixture, posterior: Posterior, locations: Sequence[Variable], walkers: Sequence[Variable]
) -> Gradients | None:
    """None unless all the locations have one. Shared numbers that have none are left out."""
    tail = len(mixture.head)
    wanted = [Site(sites.ROWS, mixture.index, kind) for kind in mixture.kinds]
    wanted += [Site(sites.ATOMS, mixture.index, tail), Site(sites.SHARED)]
    factors = [[factor for factor in posterior.factors if factor.site == site] for site in wanted]

    def has_gradient(variable: Variable) -> bool:
        try:
            return all(list(slope_statements(each, variable, ZERO)) is not None for each in factors)
        except NoDerivative:
            return False

    if len(locations) > MOST_NUMBERS or any(isinstance(each.domain, Points) for each in locations):
        return None
    if not all(map(has_gradient, locations)):
        return None
    shared = list(filter(has_gradient, walkers[:MOST_NUMBERS]))
    firsts = dict(
        zip([*locations, *shared], accumulate(map(length_of, [*locations, *shared]), initial=ZERO), strict=False)
    )
    *of_rows, of_locations, of_shared = (
        Routine(
            f"gradient_{sites.SITE_NAMES[site.where].lower()}_{mixture.name}",
            "Its part of the gradient of the log posterior.",
            mixture.index,
            tuple(add for variable, first in firsts.items() for add in slope_statements(terms, variable, first))
            or (Add(ZERO, ZERO),),
        )
        for site, terms in zip(wanted, factors, strict=True)
    )
    spiked = (each for each in posterior.program.drawn if each.variable in locations)
    indicators = {each.variable: each.indicator for each in spiked if each.indicator}
    return Gradients(tuple(locations), tuple(shared), indicators, tuple(of_rows), of_locations, of_shared)
