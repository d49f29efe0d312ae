"""Statements that add the slopes of some factors, in each number of a variable, to a vector."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ddplang.analysis.ranges import variable_read
from ddplang.ir.domains import Axis, Domain
from ddplang.ir.model import Variable
from ddplang.plan.factors import Factor
from ddplang.plan.routines import Add, size_of
from ddplang.symbolic.derivatives import NoDerivative, derivative_along
from ddplang.symbolic.expr import ONE, ZERO, Expr, equal, item, number, substitute, unrefined, walk, where
from ddplang.symbolic.loops import axis_of, index_of, sum_over
from ddplang.symbolic.operators import declare

declare("added", known=False, code="out[int({})]")  # what earlier routines have left at a place of the vector

_FRESH_TAG = 100  # of an index that nothing else has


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


def is_one_by_one(add: Add) -> bool:
    return any(isinstance(axis_of(index), _Elements) for index in add.across)


def slopes_around(factors: Sequence[Factor], firsts: Mapping[Variable, Expr], climbs: Mapping[Expr, Expr]) -> list[Add]:
    """In the variables and in the cells of each climb, as if those were free. Both map to their first places.

    One pass over the rows then serves all the steps of an order. `pulled_back` completes the variables' slopes.
    """
    cells = {climb: _stand_in(climb) for climb in climbs}
    away = {climb: each.leaf for climb, each in cells.items()}
    back = {leaf: climb for climb, leaf in away.items()}
    freed = [replace(each, value=substitute(unrefined(each.value), away)) for each in factors]
    pairs = [*firsts.items(), *((cells[climb], first) for climb, first in climbs.items())]
    adds = (add for variable, first in pairs for add in slope_statements(freed, variable, first))
    return [replace(add, value=substitute(add.value, back)) for add in adds]


def _stand_in(climb: Expr) -> Variable:
    return replace(next(iter(climb.sources("variable"))), domain=climb.data)


def pulled_back(firsts: Mapping[Variable, Expr], climbs: Mapping[Expr, Expr]) -> Iterator[Add]:
    """By the chain rule, from the slopes in the cells that `slopes_around` has added up."""
    for climb, start in climbs.items():
        cell = _Elements(climb.data).index
        value = sum_over(cell, Expr("added", start + cell) * item(climb, cell), 0, size_of(climb.data))
        for variable, first in firsts.items():
            if variable.is_array and variable in climb.sources("variable"):
                yield _slopes_one_by_one(Add(first, ONE), value, variable, climb)
            elif variable in climb.sources("variable"):
                yield from _slopes(Add(first, ONE), value, variable)
