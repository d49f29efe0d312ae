"""Expressions that loop over an axis, whose length is data.

A vector is an expression in which an index is free. A sum binds that index, and renames it to one with a negative tag
that nothing inside it binds. Free indices have tags from 0, so no substitution can capture one.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from ddplang.symbolic.expr import ZERO, Expr, Operand, equal, exp, log, number, rebuild, substitute, walk, where
from ddplang.symbolic.interval import COUNT, Interval
from ddplang.symbolic.operators import declare

_FROM_ONE = Interval(1.0, has_low=True, whole=True)


def _range_of_sum(body: Interval, start: Interval, stop: Interval) -> Interval:
    return body * ((stop + -start) & COUNT)


def _of_body(node: Expr, changes: Sequence[Expr]) -> Expr:
    return rebuild(node, [changes[0], *node.args[1:]])


def _of_largest(node: Expr, changes: Sequence[Expr]) -> Expr:
    """The mean change of the entries that tie for it."""
    is_top, bounds = equal(node.args[0], node), node.args[1:]
    change, count = (sum_over(node.data[0], each, *bounds) for each in (where(is_top, changes[0], 0), is_top))
    return change / count


declare("index", range=COUNT)
declare("length", range=_FROM_ONE)
declare("sum", binds="index", range=_range_of_sum, direction=(1, None, None), derivative=_of_body)
declare("largest", binds="index", range=lambda body, *_: body, direction=(1, None, None), derivative=_of_largest)
declare("pick", binds="index", range=lambda vector, _: vector)
declare("tabulate", binds="index", range=lambda body: body, known=False, vectorises=False)
declare("run", known=False)  # in generated code, where a vector's column is


def index_of(axis: Hashable, tag: int = 0) -> Expr:
    """A position along the axis, from 0. Tags tell apart the indices of nested loops over one axis."""
    return Expr("index", data=(axis, tag))


def length_of(axis: Hashable) -> Expr:
    return Expr("length", data=axis)


def axis_of(index: Expr) -> Any:
    return index.data[0]


def indices_in(*nodes: Expr) -> set[Expr]:
    """Those that are free."""
    return {leaf for node in nodes for leaf in node.leaves if leaf.op == "index"}


def bound(op: str, body: Expr, indices: tuple[Expr, ...], *others: Expr) -> Expr:
    inner = [index for node in walk(body) if node.operator.binds == "index" for index in node.data]
    lowest = min([0, *(index.data[1] for index in [*inner, *indices_in(*others), *indices_in(body) - set(indices)])])
    renamed = {index: index_of(axis_of(index), lowest - 1 - k) for k, index in enumerate(indices)}
    return Expr(op, substitute(body, renamed), *others, data=tuple(renamed.values()))


def _reduced(op: str, index: Expr, body: Expr, start: Operand, stop: Operand | None) -> Expr:
    return bound(op, body, (index,), number(start), length_of(axis_of(index)) if stop is None else number(stop))


def sum_over(index: Expr, body: Expr, start: Operand = 0, stop: Operand | None = None) -> Expr:
    """Over the positions from `start` up to but not including `stop`; by default, over the whole axis."""
    return ZERO if body is ZERO else _reduced("sum", index, body, start, stop)


def largest_over(index: Expr, body: Expr, start: Operand = 0, stop: Operand | None = None) -> Expr:
    return _reduced("largest", index, body, start, stop)


def log_sum_exp(index: Expr, body: Expr, start: Operand = 0, stop: Operand | None = None) -> Expr:
    top = largest_over(index, body, start, stop)
    return top + log(sum_over(index, exp(body - top), start, stop))


def tabulated(body: Expr, *indices: Expr) -> Expr:
    """An array of the body's values, along which the last index runs fastest."""
    return bound("tabulate", body, indices)


def picked(vector: Expr, index: Expr, position: Operand) -> Expr:
    """One entry of a vector, which stays whole. If the data settle it, it is worked out beforehand."""
    return bound("pick", vector, (index,), number(position))


def every_entry(vector: Expr, index: Expr, count: int) -> list[Expr]:
    first = picked(vector, index, 0)
    return [Expr("pick", first.args[0], number(place), data=first.data) for place in range(count)]


def at_index(root: Expr, index: Expr, position: Operand) -> Expr:
    """The vector's entry at a position, which may differ by row or be drawn."""
    position = number(position)
    if position.op == "index" or (position.known and not position.sources("column") and not indices_in(position)):
        return substitute(root, {index: position})

    def is_settled(node: Expr) -> bool:
        return node.known and bool(node.args) and index in node.leaves

    settled = filter(is_settled, walk(root, stop=is_settled))
    return substitute(root, {index: position} | {node: picked(node, index, position) for node in settled})


@dataclass(frozen=True)
class Along:
    """A vector whose length is data: `entry` is its value at the position `index`."""

    index: Expr
    entry: Value

    @property
    def axis(self) -> Any:
        return self.index.data[0]

    def at(self, position: Expr) -> Value:
        def moved(value: Value) -> Value:
            if isinstance(value, Along):
                return Along(value.index, moved(value.entry))
            return at_index(value, self.index, position) if isinstance(value, Expr) else tuple(map(moved, value))

        return moved(self.entry)


Value = Expr | Along | tuple["Value", ...]
