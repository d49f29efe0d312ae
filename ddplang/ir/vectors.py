"""Arithmetic on vectors: those that are written out, and those whose length is data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from ddplang.families.multivariate import shares
from ddplang.ir.domains import Entries
from ddplang.ir.forms import MOST_FOLLOWED, MOST_UNROLLED, looped
from ddplang.ir.model import Along, Value, shape_of
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import Expr, equal, exp, maximum, minimum, mul, number, total, where
from ddplang.symbolic.interval import NON_NEGATIVE, Interval
from ddplang.symbolic.loops import axis_of, log_sum_exp, sum_over
from ddplang.symbolic.operators import declare
from ddplang.syntax import tree

declare("same_length", range=Interval.point(0))  # 0, or an error from the data; it stands with the two lengths
declare("place_of_label", range=Interval(0.0, has_low=True, whole=True))  # along an axis
declare("place_of_level", range=Interval(0.0, has_low=True, whole=True))  # of each row's level, among those fitted

Vector = Along | tuple[Value, ...]


def length(vector: Vector) -> Expr:
    return vector.axis.length if isinstance(vector, Along) else number(len(vector))


def entry_at(value: Value, index: Expr, node: tree.Node, scope: Scope) -> Value:
    """Reads a vector along an axis, which must be as long. A single number is the same in each entry."""
    if isinstance(value, Expr):
        return value
    axis, value = axis_of(index), looped(value, MOST_UNROLLED)
    if not isinstance(value, Along) or value.axis != axis:
        lengths = Expr("same_length", axis.length, length(value), data=(axis, scope.blame(node.span).line))
        scope.require(lengths, NON_NEGATIVE, "the length of this vector", node.span)
    return value.at(index) if isinstance(value, Along) else select(index, value, node, scope)


def broadcast(function: Callable[..., Expr], values: Sequence[Value], node: tree.Node, scope: Scope) -> Value:
    """The function of numbers, entry by entry."""
    shapes = {shape_of(value) for value in values} - {()}
    if not shapes:
        scope.collector.count(node.span, operations=len(values) - 1 or 1)
        return function(*cast(Sequence[Expr], values))
    along = next((value for value in values if isinstance(value, Along)), None)
    if len({len(shape) for shape in shapes} if along else shapes) > 1:
        sizes = " and ".join(sorted("x".join(map(str, shape)) for shape in shapes))
        note = "arithmetic works entry by entry"
        raise scope.type_error(f"sizes {sizes} do not match", node, note, "give both the same size")
    if along:
        entries = [entry_at(value, along.index, node, scope) for value in values]
        return Along(along.index, broadcast(function, entries, node, scope))
    rows = [value if isinstance(value, tuple) else None for value in values]
    return tuple(
        broadcast(function, [row[i] if row else value for row, value in zip(rows, values, strict=True)], node, scope)
        for i in range(len(next(filter(None, rows))))
    )


def select(index: Expr, options: Sequence[Value], node: tree.Node, scope: Scope) -> Value:
    def chosen(*entries: Expr) -> Expr:
        result = entries[-1]
        for i in reversed(range(len(entries) - 1)):
            result = where(equal(index, i), entries[i], result)
        return result

    return broadcast(chosen, options, node, scope)


def numbered_entry(vector: Vector, index: Expr, node: tree.Node, scope: Scope) -> Value:
    """Users count from 1."""
    if isinstance(vector, tuple):
        scope.require(index, Interval.closed(1, len(vector), whole=True), "this index", node.span)
        return select(index - 1, vector, node, scope)
    scope.require(index, Interval(1.0, has_low=True, whole=True), "this index", node.span)
    scope.require(length(vector) - index, NON_NEGATIVE, "the vector's size less this index", node.span)
    return vector.at(minimum(maximum(index, 1), length(vector)) - 1)


def labelled_entry(vector: Vector, label: str | Expr, node: tree.Node, scope: Scope) -> Value:
    """By a header or a level in quotes, or by each row's level of a group."""
    if not isinstance(vector, Along):
        note = "only a vector over a set's columns or a group's levels has labels"
        raise scope.type_error("this vector has no labels", node, note, "pick an entry by number, as in `v[1]`")
    if isinstance(label, str):
        position = Expr("place_of_label", vector.axis.length, data=(vector.axis, label))
        scope.require(position, NON_NEGATIVE, "this label", node.span)
        return vector.at(position)
    if label.args or vector.axis != Entries(label.data):
        note, mend = f"it runs over `{vector.axis.names[0]}`", f"declare it as `name[{label.data.name}] ~ ...`"
        raise scope.type_error(f"this vector has no entry for each level of `{label.data.name}`", node, note, mend)
    return vector.at(Expr("place_of_level", label))


def summed(vector: Vector, node: tree.Node, scope: Scope) -> Value:
    if isinstance(vector, Along):
        return broadcast(lambda entry: sum_over(vector.index, entry), [vector.entry], node, scope)
    return broadcast(lambda *entries: total(entries), vector, node, scope)


def dot(left: Vector, right: Vector, node: tree.Node, scope: Scope) -> Value:
    """Of two vectors, or of each row of a matrix with a vector."""
    left = looped(left, MOST_FOLLOWED)
    if len(shape_of(left)) == 1:
        return summed(cast(Vector, broadcast(mul, [left, right], node, scope)), node, scope)
    if isinstance(left, Along):
        return Along(left.index, dot(cast(Vector, left.entry), right, node, scope))
    return tuple(dot(cast(Vector, row), right, node, scope) for row in left)


def softmax(vector: Vector) -> Value:
    if isinstance(vector, tuple):
        return shares(cast(tuple[Expr, ...], vector))
    entry = cast(Expr, vector.entry)
    return Along(vector.index, exp(minimum(entry - log_sum_exp(vector.index, entry), 0)))
