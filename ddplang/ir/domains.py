"""The sets over which a variable can be a vector. The data settle their sizes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ddplang.diagnostics import Span
from ddplang.families.covariances import Correlation
from ddplang.families.multivariate import ArrayLaw
from ddplang.symbolic.expr import Expr, number
from ddplang.symbolic.loops import index_of, length_of

Cell = tuple[str, ...]

MAX_ROWS = 2_000  # of a matrix


@dataclass(frozen=True, eq=False)
class Order:
    """Edges run from the smaller cell to the larger. A `trend` of 1 or -1 chains the data's levels."""

    name: str
    inputs: tuple[Expr, ...]
    names: tuple[str, ...]
    cells: tuple[Cell, ...]
    edges: tuple[tuple[int, int], ...]
    trend: int
    span: Span


@dataclass(frozen=True)
class Indexed:
    """A domain in which each row has a position, found from `inputs`."""

    inputs: tuple[Expr, ...]
    names: tuple[str, ...] = field(compare=False)

    @property
    def position(self) -> Expr:
        return Expr("position", *self.inputs, data=self)


@dataclass(frozen=True)
class Levels(Indexed):
    """The distinct values, or combinations of values, of the inputs."""


@dataclass(frozen=True)
class Cells(Indexed):
    order: Order


@dataclass(frozen=True)
class Knots(Indexed):
    """The coefficients of a B-spline basis. A row's position is the first that it uses."""

    knots: tuple[Expr, ...] | int | None  # listed, counted, or at the observed values
    degree: int
    direction: int  # 1 or -1 where the coefficients form a chain, else 0

    def basis(self, offset: int) -> Expr:
        return Expr("basis", *self.inputs, data=(self, offset))

    def knot(self, offset: int) -> Expr:
        """Under degree 1, the knot that starts a row's interval, or with `offset` 1 the one that ends it."""
        return Expr("knot", *self.inputs, data=(self, offset))


@dataclass(frozen=True)
class Points(Indexed):
    """Where one Gaussian process is kept. A row's position is that of its point, which `interpolate` reads."""

    process: str
    owner: tuple[int | None, bool]  # its mixture, and whether it is in the masses
    correlation: Correlation
    ranges: tuple[Expr, ...]  # for each axis of `correlation.placed`
    period: Expr
    has_distance: bool = False  # whether the model says how distance is measured

    @property
    def parameters(self) -> tuple[Expr, ...]:
        return (*self.ranges, self.period)

    @property
    def field(self) -> Expr:
        return Expr("field", data=self)


@dataclass(frozen=True)
class Starts:
    """The connected pieces of an order."""

    of: Cells | Knots


@dataclass(frozen=True)
class Steps:
    """The independent steps of an order."""

    of: Cells | Knots


class Axis:
    """A domain that expressions loop over. Its entries are those of the fitted table, wherever it is read."""

    @property
    def names(self) -> tuple[str, ...]:
        """What results call it."""
        raise NotImplementedError

    @property
    def index(self) -> Expr:
        return index_of(self)

    @property
    def length(self) -> Expr:
        return length_of(self)


@dataclass(frozen=True)
class Entries(Axis):
    """The columns of a set, or the levels of a group."""

    column: Any  # a `ddplang.ir.model.Column`

    def __repr__(self) -> str:
        return self.column.name

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column.name,)

    @property
    def is_listed(self) -> bool:
        """Whether the model itself names the entries, so that they are known without a table."""
        column = self.column
        return not any(map(is_pattern, column.patterns)) if column.patterns else bool(column.levels)


@dataclass(frozen=True)
class Positions(Axis):
    """The entries of a long vector that is written out."""

    count: int

    @property
    def names(self) -> tuple[str, ...]:
        return ("i",)

    @property
    def length(self) -> Expr:
        return number(self.count)


@dataclass(frozen=True)
class Chosen(Positions):
    """Some entries of a vector. Their number is data, so one routine serves any choice."""

    length = Axis.length


@dataclass(frozen=True, eq=False)
class Blocks:
    """The numbers that hold a vector or a matrix, where the data settle its size or there is one for each level."""

    law: ArrayLaw
    levels: Levels | None


def is_pattern(header: str) -> bool:
    return "*" in header or "?" in header


Domain = Indexed | Starts | Steps | Axis | Blocks
