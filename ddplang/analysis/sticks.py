"""What kind of sticks a tail has."""

from __future__ import annotations

from ddplang.analysis.growth import changes_with_index, with_priors
from ddplang.analysis.ranges import Ranges
from ddplang.families.bounded import Beta
from ddplang.ir.model import Tail
from ddplang.symbolic.algebra import polynomial, slopes
from ddplang.symbolic.expr import ONE, STICK_INDEX, ZERO, Expr, walk
from ddplang.symbolic.interval import NON_NEGATIVE

_MAX_MARKS = 30


def pitman_yor(tail: Tail, ranges: Ranges) -> tuple[Expr, Expr] | None:
    """(M, d) where the sticks are Beta(1 - d, M + h d) draws; d is 0 for a Dirichlet process.

    Dirichlet(a) masses on K components are those with M = K a and d = -a.
    """
    if tail.components:
        return tail.components * tail.shape, -tail.shape
    variables = tail.stick.sources("variable")
    if tail.limit is not None or len(variables) != 1:
        return None
    [stick] = variables
    law = stick.law
    if not stick.in_masses or not isinstance(law, Beta) or tail.stick is not stick.from_stored(stick.leaf):
        return None
    line = slopes(law.b, [STICK_INDEX])
    if line is None or any(v.in_masses for each in law.arguments for v in each.sources("variable")):
        return None
    mass, discount = line.get(ONE, ZERO), line.get(STICK_INDEX, ZERO)
    matches = not polynomial(law.a + discount - 1) and ranges(discount).within(NON_NEGATIVE)
    return (mass, discount) if matches else None


def last_stick(tail: Tail, ranges: Ranges) -> int | None:
    """The first h at which the stick is surely 1, among those that the tail can reach."""
    limit = None if tail.limit is None else ranges.evaluator.number(tail.limit)
    # A stick can only become 1 near a number that it is compared with.
    nodes = walk(*with_priors(tail.stick)) if changes_with_index(tail.stick) else ()
    marks = [interval.low for interval in map(ranges, nodes) if interval.low == interval.high][:_MAX_MARKS]
    near = {int(mark) + shift for mark in [*marks, limit or 1] if abs(mark) < 1e6 for shift in (-1, 0, 1, 2)}
    for index in sorted(near | {1}):
        if 1 <= index <= (limit or index) and ranges.at_stick(index)(tail.stick).low >= 1:
            return index
    return None
