"""Laws of covariance and correlation matrices. `ddplang.native.covariances` has their densities and draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ddplang.families.base import Distribution
from ddplang.families.extremes import finite_shape, saturated, saturations
from ddplang.families.multivariate import ArrayLaw
from ddplang.families.positive import Gamma, InvGamma
from ddplang.symbolic import arrays
from ddplang.symbolic.arrays import Vector, as_packed, declare_on_matrices, entry_of, square, triangle
from ddplang.symbolic.expr import Expr, call, equal, item, substitute, where
from ddplang.symbolic.loops import Along

for _name in ("wishart", "inverse_wishart", "correlations"):
    declare_on_matrices(f"{_name}_log_density")
    declare_on_matrices(f"draw_{_name}", triangle)


@dataclass(frozen=True)
class Covariance(ArrayLaw):
    """A block holds the lower triangle, row by row."""

    df: Expr
    scale: Any
    native: ClassVar[str]

    @property
    def finite(self) -> Self:
        limits = saturations([self.df])
        return self.mapped(lambda entry: substitute(entry, limits))

    @property
    def form(self) -> Any:
        return self.scale

    @property
    def length(self) -> Expr:
        return triangle(self.size)

    def value(self, read: Callable[[Expr], Expr]) -> Any:
        return square(self.scale, lambda i, j: read(call("packed", i, j)))

    def log_density(self, value: Any) -> Expr:
        return Expr(f"{self.native}_log_density", self.size, as_packed(value), as_packed(self.scale), self.df)

    def draw_block(self, key: Expr) -> Expr:
        return Expr(f"draw_{self.native}", self.size, as_packed(self.scale), self.df, key)

    def draw(self, key: Expr) -> Vector:
        """As a kernel gives it: the block of a written size."""
        return tuple(item(self.draw_block(key), place) for place in range(int(self.length.data)))

    def diagonal(self, position: Expr) -> Distribution:
        """The law of one variance."""
        raise NotImplementedError


@dataclass(frozen=True)
class InvWishart(Covariance):
    name, native = "InvWishart", "inverse_wishart"

    def diagonal(self, position: Expr) -> Distribution:
        return InvGamma((self.df - self.size + 1) / 2, entry_of(self.scale, position, position) / 2)


@dataclass(frozen=True)
class Wishart(Covariance):
    name, native = "Wishart", "wishart"

    def diagonal(self, position: Expr) -> Distribution:
        return Gamma(self.df / 2, 0.5 / entry_of(self.scale, position, position))


@dataclass(frozen=True)
class LKJ(ArrayLaw):
    """A block holds the correlations below the diagonal, row by row. `positions` counts from 0 along its rows."""

    shape: Expr
    positions: Any
    name = "LKJ"

    @property
    def arguments(self) -> Vector:
        return (self.shape,)

    @property
    def finite(self) -> LKJ:
        return LKJ(finite_shape(saturated(self.shape)), self.positions)

    @property
    def form(self) -> Any:
        return self.positions

    @property
    def length(self) -> Expr:
        return triangle(self.size) - self.size

    def value(self, read: Callable[[Expr], Expr]) -> Any:
        return square(self.positions, lambda i, j: where(equal(i, j), 1, read(call("off_diagonal", i, j))))

    def log_density(self, value: Any) -> Expr:
        """Of the value of a variable, whose block it reads in place."""
        array, index = (arrays.flattened(value)[0].args[2] if isinstance(value, Along) else value[1][0]).args
        return Expr("correlations_log_density", self.size, arrays.block_of(array, index), self.shape)

    def draw_block(self, key: Expr) -> Expr:
        return Expr("draw_correlations", self.size, self.shape, key)
