"""Vectors and matrices of expressions, and the arrays that hand them to native code.

A short one is a tuple, so that algebra sees each entry. Any other is an `Along`, whose code has the same length at any
size. A matrix is a vector of rows; as an `Along`, its two indices have the tags 0 and 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ddplang.symbolic.expr import ONE, ZERO, Expr, Operand, call, equal, item, number, rebuild, substitute, total, where
from ddplang.symbolic.interval import COUNT, Interval
from ddplang.symbolic.loops import Along, Value, axis_of, bound, every_entry, index_of, indices_in, sum_over, tabulated
from ddplang.symbolic.operators import declare

Vector = tuple[Expr, ...]
Matrix = tuple[Vector, ...]


def _packed(i: Any, j: Any) -> Any:
    return np.maximum(i, j) * (np.maximum(i, j) + 1) / 2 + np.minimum(i, j)


def _off_diagonal(i: Any, j: Any) -> Any:
    return np.where(i == j, 0.0, _packed(i, j) - np.maximum(i, j))


def _union(*entries: Interval) -> Interval:
    return reduce(Interval.__or__, entries)


def triangle(size: Expr) -> Expr:
    """The number of entries on and below the diagonal."""
    return call("packed", size, 0)


# Places in arrays
declare("packed", _packed, (COUNT, COUNT), COUNT, exact=True, cheap=True, native="covariances")
declare("off_diagonal", _off_diagonal, (COUNT, COUNT), COUNT, exact=True, cheap=True, native="covariances")
declare("in_block", lambda k, size, j: k * size + j, (COUNT,) * 3, COUNT, exact=True, cheap=True, code="{} * {} + {}")

# Arrays
declare("listed", range=_union)  # of numbers that the data settle
declare("filled", range=_union, known=False, vectorises=False)  # of any numbers
declare("lower_triangle", binds="index", known=False, vectorises=False)  # tabulated, row by row
declare("block", known=False, code="shifted({}, int({}))")  # an array from some place on


def declare_on_matrices(name: str, fills: Callable[[Expr], Expr] | None = None) -> None:
    """A function of `ddplang.native.covariances`, whose first operand is the size. `fills` maps that to a length."""
    length = fills and (lambda node: fills(node.args[0]))
    declare(name, known=False, native="covariances", vectorises=False, fills=length, has_size=True)


declare_on_matrices("cholesky_factor", triangle)
declare_on_matrices("whitener", triangle)
declare_on_matrices("inverse", triangle)

# The entries of `ddplang.native.errors`. Their operands are the size, the whitener, the errors and any further numbers.
declare("measured", known=False, on_errors=True)
declare("completed", known=False, on_errors=True)
declare("channel", known=False)  # one of the numbers that those leave
declare("key_bits", known=False, code="from_bits({})")  # a key, in a form that an array of floats can hold


def flattened(value: Value) -> list[Expr]:
    if isinstance(value, Along):
        return flattened(value.entry)
    return [value] if isinstance(value, Expr) else [entry for part in value for entry in flattened(part)]


def size_of(value: Any) -> Expr:
    return value.axis.length if isinstance(value, Along) else number(len(value))


def mapped(function: Callable[..., Expr], *values: Any) -> Any:
    """The function of numbers, entry by entry, of values that have one form."""
    if isinstance(first := values[0], Along):
        return Along(first.index, mapped(function, *(value.entry for value in values)))
    if isinstance(first, Expr):
        return function(*values)
    return tuple(mapped(function, *parts) for parts in zip(*values, strict=True))


def summed(vector: Any) -> Expr:
    if not isinstance(vector, Along):
        return total(vector)
    entry: Any = vector.entry
    return sum_over(vector.index, entry) if vector.index in entry.leaves else entry * size_of(vector)


def positions_like(value: Any, tag: int = 0) -> Any:
    """The vector 0, 1, 2, ... in the form and of the length of a value."""
    if isinstance(value, Along):
        return Along(index_of(value.axis, tag), index_of(value.axis, tag))
    return tuple(map(number, range(len(value))))


def square(like: Any, entry: Callable[[Expr, Expr], Expr]) -> Any:
    """The matrix with these entries, in the form and of the size of a value."""
    return mapped(lambda i: mapped(lambda j: entry(i, j), positions_like(like, 1)), positions_like(like))


def entry_of(value: Any, *positions: Expr) -> Expr:
    """Of a tuple, at positions that are numbers; of an `Along`, also at indices or other fixed positions."""
    indices = []
    for position in positions:
        indices += [value.index] if isinstance(value, Along) else []
        value = value.entry if isinstance(value, Along) else value[int(position.data)]
    return substitute(value, dict(zip(indices, positions, strict=False)))


def entries_of(vector: Any, count: int) -> list[Expr]:
    """Those of an `Along` can be worked out in one loop."""
    return every_entry(flattened(vector)[0], vector.index, count) if isinstance(vector, Along) else list(vector)


def diagonal_matrix(vector: Any) -> Any:
    return square(vector, lambda i, j: where(equal(i, j), entry_of(vector, i), 0))


def symmetric(array: Expr, like: Any) -> Any:
    """The matrix whose lower triangle an array holds, row by row."""
    return square(like, lambda i, j: item(array, call("packed", i, j)))


def lower_triangle(matrix: Matrix) -> Vector:
    return tuple(entry for i, row in enumerate(matrix) for entry in row[: i + 1])


def along(value: Any, axis: Any) -> Along:
    """A vector or a square matrix as an `Along` over an axis, which must be as long."""
    rank = 1 + isinstance(value.entry if isinstance(value, Along) else value[0], Along | tuple)
    indices = [index_of(axis, tag) for tag in range(rank)]
    entry: Value
    if isinstance(value, Along):
        entry = entry_of(value, *indices)
    else:
        entry = _general_entry(flattened(value), indices, len(value))
    return Along(indices[0], entry if rank == 1 else Along(indices[1], entry))


def _general_entry(entries: Sequence[Expr], indices: Sequence[Expr], size: int) -> Expr:
    """What the entries have in common is written once, so that `Sigma / k` stays one division of one array."""
    first, positions = entries[0], np.indices([size] * len(indices)).reshape(len(indices), -1)
    if all(entry is first for entry in entries):
        return first
    if [entry.value for entry in entries] == list(_packed(*positions) if len(indices) == 2 else positions[0]):
        return call("packed", *indices) if len(indices) == 2 else indices[0]
    place = call("in_block", indices[0], size, indices[1]) if len(indices) == 2 else indices[0]
    is_known = all(entry.known and (len(indices) == 1 or not entry.sources("column")) for entry in entries)
    if is_known and not all(entry.op == "in_block" for entry in entries):
        return item(Expr("listed", *entries), place)
    if all(entry.op == first.op and entry.data is first.data for entry in entries):
        operands = list(zip(*(entry.args for entry in entries), strict=False))
        reads_one_array = first.op == "item" and len(set(operands[0])) == 1
        if first.operator.numpy or reads_one_array:
            return rebuild(first, [_general_entry(each, indices, size) for each in operands])
    return item(Expr("filled", *entries), place)


def place_in(index: Expr) -> tuple[Expr, Expr]:
    """Which block of an array an index reads, and its place there."""
    return (index.args[0], index.args[2]) if index.op == "in_block" else (ZERO, index)


def is_on_diagonal(place: Expr) -> bool:
    """Of a packed matrix."""
    if place.value is not None:
        return math.isqrt(8 * int(place.value) + 9) ** 2 == 8 * place.value + 9
    return place.op == "packed" and place.args[0] is place.args[1]


def block_of(array: Expr, index: Expr) -> Expr:
    """The array, from the start of the block that the index reads."""
    return Expr("block", array, call("in_block", *index.args[:2], 0)) if index.op == "in_block" else array


def as_array(vector: Any) -> Expr:
    return tabulated(flattened(vector)[0], vector.index) if isinstance(vector, Along) else Expr("filled", *vector)


def as_packed(matrix: Any) -> Expr:
    """The array of its lower triangle. A matrix that is read from one is not copied."""
    first, last = (flattened(matrix)[end] for end in (0, -1))
    if first.op == last.op == "item" and first.args[0].op not in ("listed", "filled"):
        array, index = first.args

        def stored(i: Expr, j: Expr) -> Expr:
            place = call("packed", i, j)
            return item(array, call("in_block", *index.args[:2], place) if index.op == "in_block" else place)

        if matrix == square(matrix, stored):
            return block_of(array, index)
    if isinstance(matrix, Along):
        return bound("lower_triangle", first, (matrix.index, index_of(axis_of(matrix.index), 1)))
    return Expr("filled", *lower_triangle(matrix))


def factored(matrix: Any) -> tuple[Expr, Any]:
    """A number and a matrix of which it is the product."""
    entries = flattened(matrix)
    if entries[0].op in ("mul", "div") and all(entry.op == entries[0].op for entry in entries):
        for side in (1, 0) if entries[0].op == "mul" else (1,):
            common = entries[0].args[side]
            if not indices_in(common) and all(entry.args[side] is common for entry in entries):
                factor, rest = factored(mapped(lambda entry, other=1 - side: entry.args[other], matrix))
                return (factor * common if entries[0].op == "mul" else factor / common), rest
    return ONE, matrix


def inverse(matrix: Any) -> Any:
    """Of a positive definite matrix."""
    factor, rest = factored(matrix)
    return mapped(lambda entry: entry / factor, symmetric(Expr("inverse", size_of(rest), as_packed(rest)), rest))


def cholesky(matrix: Matrix) -> Matrix:
    array = Expr("cholesky_factor", size_of(matrix), as_packed(matrix))
    return square(matrix, lambda i, j: where(j <= i, item(array, call("packed", i, j)), 0))


def whitener(matrix: Any) -> Expr:
    """The packed inverse of the Cholesky factor, which has NaN unless the matrix is positive definite."""
    return Expr("whitener", size_of(matrix), as_packed(matrix))


def channel(call: Expr, position: Operand) -> Expr:
    return Expr("channel", call, number(position))
