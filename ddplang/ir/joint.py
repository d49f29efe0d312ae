"""Laws of a whole vector whose length the data settle. The runtime supplies their numerics."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.extremes import LOG_ROOT_2PI
from ddplang.families.multivariate import MvNormal
from ddplang.families.symmetric import Normal
from ddplang.ir.domains import Cells, Domain, Points
from ddplang.symbolic.expr import Expr, log


def known_array(kind: str, subject: object) -> Expr:
    """An array that is worked out once from the data."""
    return Expr("array", data=(kind, subject))


def links_of(domain: Domain) -> Expr:
    return known_array("links", domain)


@dataclass(frozen=True)
class OrderedNormal:
    """A normal law over the cells of an order, restricted to that order."""

    base: Normal | MvNormal
    cells: Cells
    name = "Truncated(order)"

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return self.base.arguments

    def log_density(self, values: Expr) -> Expr:
        return Expr("ordered_normal_log_density", values, known_array("ordered_normal", self))

    def draw(self, key: Expr) -> Expr:
        return Expr("draw_ordered_normal", key, known_array("ordered_normal", self), data=self.cells)


@dataclass(frozen=True)
class GaussianProcess:
    sd: Expr
    points: Points
    name = "GP"

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return (self.sd, *self.points.parameters)

    @property
    def _factored(self) -> Expr:
        return Expr("tune", self.points.field, *self.points.parameters)

    def log_density(self, values: Expr) -> Expr:
        spread = Expr("size", data=self.points) * (log(self.sd) + LOG_ROOT_2PI)
        distance = Expr("field_distance", self._factored, values)
        return -spread - Expr("field_log_determinant", self._factored) - 0.5 * self.sd**-2 * distance

    def draw(self, key: Expr) -> Expr:
        return Expr("draw_field", self._factored, key, self.sd, Expr("draw_key"))


JointLaw = OrderedNormal | GaussianProcess
