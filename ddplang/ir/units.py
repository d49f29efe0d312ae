"""The rows or units that an unobserved value belongs to."""

from __future__ import annotations

from ddplang.diagnostics import Source, Span
from ddplang.ir.domains import Levels
from ddplang.ir.model import Column
from ddplang.symbolic.expr import ONE, Expr, where
from ddplang.symbolic.interval import FLAG
from ddplang.symbolic.operators import declare

# The number of a fitted row, from 1. Its name is one that no model can declare.
ROW = Column("row number", "count", "row number", Span(Source("", ""), 0, 0))

declare("unit_is_sampled", range=FLAG)  # whether some row with this row's level has a response


def units_of(per: Column) -> Levels:
    return Levels((per.leaf,), ("row" if per is ROW else per.name,))


def rows_where(condition: Expr) -> Levels:
    """An element for each row that meets the condition. All the other rows share one more, which none of them reads."""
    return Levels((where(condition, ROW.leaf, 0),), ("row",))


def is_by_row(domain: Levels) -> bool:
    return ROW in domain.inputs[0].sources("column")


def counts_once(domain: Levels) -> Expr:
    """Marks one sampled row of each unit."""
    return ONE if is_by_row(domain) else Expr("first_in_unit", *domain.inputs)


def is_sampled(domain: Levels) -> Expr:
    return Expr("unit_is_sampled", *domain.inputs)
