"""Functions that make matrices, and the conditions under which one whose size is data is positive definite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any

from ddplang.families.matrices import LKJ, Covariance
from ddplang.ir.domains import MAX_ROWS
from ddplang.ir.forms import MOST_FOLLOWED, looped, written_out
from ddplang.ir.scope import Scope
from ddplang.ir.vectors import entry_at
from ddplang.symbolic.arrays import along, diagonal_matrix, entry_of, place_in, square
from ddplang.symbolic.expr import ONE, ZERO, Expr, call, equal, item, maximum, minimum, mul, substitute, summands, walk
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE, Interval
from ddplang.symbolic.loops import Along, Value, index_of, indices_in, sum_over
from ddplang.symbolic.operators import declare
from ddplang.syntax import tree

declare("least_eigenvalue")  # of the correlations of a listed matrix; -1 unless it is symmetric


def ones(size: object) -> Along | tuple[Expr, ...] | None:
    """As many as a set has columns, or as a written number says. As in R, `diag` of a size is the identity."""
    if isinstance(size, Expr) and size.op == "length":
        return Along(size.data.index, ONE)
    is_size = isinstance(size, Expr) and size.value in range(2, MAX_ROWS + 1)
    return (ONE,) * int(size.data) if isinstance(size, Expr) and is_size else None


def diagonal(vector: Any) -> Value:
    vector = looped(vector, MOST_FOLLOWED)
    return diagonal_matrix(along(vector, vector.axis) if isinstance(vector, Along) else vector)


def covariance_summary(values: Any, wanted: Expr, *grouping: Expr) -> Along:
    """Of columns. One number of the row stands for them all in the summary, which reads them from its loop."""
    table = Expr("listed", Expr("summary", sum_over(values.index, values.entry), wanted, *grouping, data="cov"))
    return square(values, lambda i, j: item(table, call("in_block", i, values.axis.length, j)))


def on_one_axis(values: list[Any], node: tree.Node, scope: Scope, axis: Any = None) -> list[Along]:
    """Vectors and square matrices, which must have one size. The axis is by default the first that has labels."""
    values = [looped(value) for value in values]
    axis = axis or min((value.axis for value in values), key=lambda each: each.length.op == "number")
    for value in values:
        for part in (value, value.entry) if isinstance(value.entry, Along) else (value,):
            entry_at(part, axis.index, node, scope)
    return [along(value, axis) for value in values]


def from_correlation(sds: Any, correlation: Any, node: tree.Node, scope: Scope) -> Value:
    if isinstance(sds, Along) or isinstance(correlation, Along):
        sds, correlation = on_one_axis([sds, correlation], node, scope)
        return square(sds, lambda i, j: entry_of(sds, i) * entry_of(sds, j) * entry_of(correlation, i, j))
    return square(
        sds, lambda i, j: entry_of(sds, maximum(i, j)) * entry_of(sds, minimum(i, j)) * entry_of(correlation, i, j)
    )


class _Unproved(Exception):
    pass


# A number, what it is, the interval that it must lie in (None: anything but 0), and when.
Condition = tuple[Expr, str, Interval | None, Expr]


def require_definite(matrix: Any, what: str, node: tree.Node, scope: Scope) -> None:
    """The checker eliminates a written matrix. A looped one is taken apart into conditions on single numbers."""
    if isinstance(matrix, Along):
        matrix = along(matrix, matrix.axis)
        try:
            conditions = list(_Parts(matrix.axis).conditions(entry_of(matrix, *_Parts(matrix.axis).indices), True, ONE))
        except _Unproved:
            if isinstance(matrix := written_out(matrix, MOST_FOLLOWED), Along):
                note = (
                    "a matrix of this size must be a sum of positive multiples of matrix draws, `diag(...)`, "
                    "`cov(...)`, `covariance(...)`, fixed matrices and single numbers"
                )
                message = f"{what} cannot be proved positive definite"
                raise scope.type_error(message, node, note, "write it as such a sum") from None
        else:
            for subject, part, domain, guard in conditions:
                scope.assuming(guard).require(subject, domain, f"{part} in {what}", node.span)
            return
    scope.require(matrix, None, what, node.span)


class _Parts:
    """Takes the entry (i, j) of a matrix apart. One that is not `strict` need only be positive semidefinite."""

    def __init__(self, axis: Any) -> None:
        self.indices = self.i, self.j = index_of(axis, 0), index_of(axis, 1)
        self.on_diagonal = equal(self.i, self.j)

    def conditions(self, entry: Expr, strict: bool, guard: Expr) -> Iterator[Condition]:
        domain = POSITIVE if strict else NON_NEGATIVE
        if self._is_drawn(entry):
            return
        if not indices_in(entry) and not strict:
            yield entry, "a number that is added", NON_NEGATIVE, guard
        elif entry.op == "item" and entry.args[0].op == "listed":
            yield Expr("least_eigenvalue", entry.args[0]), "the least eigenvalue of a matrix", domain, guard
        elif entry.op == "where" and entry.args[0] is self.on_diagonal and entry.args[2] is ZERO:
            yield entry.args[1], "each entry of a diagonal", domain, guard
        elif entry.op == "where" and not indices_in(entry.args[0]):
            yield from self.conditions(entry.args[1], strict, guard * entry.args[0])
            yield from self.conditions(entry.args[2], strict, guard * (1 - entry.args[0]))
        elif entry.op == "add":
            for rank, term in enumerate(sorted(summands(entry), key=self._doubt)):
                yield from self.conditions(term, strict and not rank, guard)
        elif entry.op == "div" and not indices_in(entry.args[1]):
            yield entry.args[1], "the divisor of a matrix", POSITIVE, guard
            yield from self.conditions(entry.args[0], strict, guard)
        elif entry.op == "mul":
            yield from self._of_product(entry, strict, guard)
        else:
            raise _Unproved

    def _of_product(self, entry: Expr, strict: bool, guard: Expr) -> Iterator[Condition]:
        """c s[i] s[j] M[i, j] is as definite as M, where c is positive and no s is 0."""
        parts: dict[frozenset[Expr], list[Expr]] = {}
        for factor in _factors(entry):
            parts.setdefault(frozenset(indices_in(factor)), []).append(factor)
        numbers, rows, columns, matrices = (
            parts.get(frozenset(key), []) for key in ((), [self.i], [self.j], self.indices)
        )
        if len(matrices) != 1 or Counter(rows) != Counter(substitute(each, {self.j: self.i}) for each in columns):
            raise _Unproved
        if numbers:
            yield reduce(mul, numbers), "the multiple of a matrix", POSITIVE if strict else NON_NEGATIVE, guard
        if rows and strict:
            yield reduce(mul, rows), "each sd", None, guard
        yield from self.conditions(matrices[0], strict, guard)

    def _is_drawn(self, entry: Expr) -> bool:
        is_correlation = entry.op == "where" and entry.args[:2] == (self.on_diagonal, ONE)
        read = entry.args[2] if is_correlation else entry
        if read.op != "item" or read.args[0].op != "variable":
            return False
        law, place = (LKJ, "off_diagonal") if is_correlation else (Covariance, "packed")
        return isinstance(read.args[0].data.law, law) and place_in(read.args[1])[1] is call(place, *self.indices)

    def _doubt(self, term: Expr) -> tuple[bool, ...]:
        """One term of a sum must be strict: at best a draw, then a diagonal, and last a single number."""
        nodes = list(walk(term))
        return not any(map(self._is_drawn, nodes)), self.on_diagonal not in nodes, not indices_in(term)


def _factors(product: Expr) -> list[Expr]:
    """Each as often as it occurs."""
    return [factor for arg in product.args for factor in _factors(arg)] if product.op == "mul" else [product]
