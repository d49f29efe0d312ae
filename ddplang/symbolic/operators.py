"""The table of operators. Each entry holds all that the compiler knows of one operator, and no `Expr` has any other.

The general entries are in `arithmetic`, `functions` and `structure`. One that serves a single feature may be declared
beside it. Every default claims nothing, so an entry that says less makes for weaker proofs, and never for wrong ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ddplang.symbolic.interval import REAL, Interval

# 1 never falls, -1 never rises, 0 does not change, and None is not known.
Direction = int | None


@dataclass(frozen=True)
class Operator:
    name: str

    # What it means
    numpy: Callable[..., Any] | None = None  # its value on arrays
    domain: tuple[Interval, ...] = ()  # where each operand may lie; every entry with a NumPy form has this
    range: Interval | Callable[..., Interval] = REAL  # or a function of the operands' ranges
    direction: tuple[Direction, ...] | Callable[..., Sequence[Direction]] = ()  # in each operand; likewise
    derivative: Callable[..., Any] | None = None  # from the node and its operands' derivatives
    nowhere_flat: bool = False  # it has one operand, and takes each value at only countably many points
    keeps_tails: bool = False  # its size is at most a multiple of that of its largest operand, plus a constant
    compares: bool = False  # it is 1 or 0, as its two operands compare
    exact: bool = False  # it adds no rounding error

    # What it depends on
    known: bool = True  # it is worked out before sampling if its operands are
    by_row: bool = False  # a leaf that changes within a loop
    binds: str | None = None  # the kind of leaf that it consumes: a summary of a column does not vary by row

    # Its generated code
    native: str | None = None  # the module of `ddplang.native` that has a compiled function of its name
    code: str | None = None  # a format for its operands, where it is not a call of that function
    code_outside_loops: str | None = None  # the C library answers sooner than a function that vectorises
    vectorises: bool = True
    on_tile: Callable[..., Any] | None = None  # a form that does, given the rows wanted and the operands
    cheap: bool = False  # cheaper to redo in a loop than to carry as one more column
    fills: Callable[[Any], Any] | None = None  # the length of the array that its function gets first, and fills
    has_size: bool = False  # its first operand is the size of a vector or matrix, which is passed as an integer
    on_errors: bool = False  # it is an entry of `ddplang.native.errors`, which takes a tile of vectors

    def range_given(self, operands: Sequence[Interval]) -> Interval:
        return self.range if isinstance(self.range, Interval) else self.range(*operands)

    def directions_given(self, operands: Sequence[Interval]) -> Sequence[Direction]:
        return self.direction(*operands) if callable(self.direction) else self.direction or [None] * len(operands)


OPERATORS: dict[str, Operator] = {}


def declare(name: str, *args: Any, **properties: Any) -> None:
    """Adds an entry to the table. The arguments are the fields of `Operator`."""
    if name in OPERATORS:
        raise ValueError(f"the operator `{name}` is declared twice")
    OPERATORS[name] = Operator(name, *args, **properties)


def sign(interval: Interval) -> Direction:
    return 1 if interval.low >= 0 else -1 if interval.high <= 0 else None


def times(first: Direction, second: Direction) -> Direction:
    return 0 if 0 in (first, second) else None if first is None or second is None else first * second
