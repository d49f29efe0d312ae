"""Laws of a whole vector whose length the data settle. The runtime supplies their numerics."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.continuous import Normal
from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Cells, Domain
from ddplang.symbolic.expr import Expr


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


JointLaw = OrderedNormal
