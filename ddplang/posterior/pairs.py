"""The pairs of cells that a test compares where it lists none."""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.design.columns import Columns
from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.ir.domains import Cells, Knots
from ddplang.posterior.distances import Compared
from ddplang.symbolic.expr import Expr


def _column_values(design: Design, compared: Compared, targets: np.ndarray) -> np.ndarray:
    """The values of a column at which a definition in it, such as log1p(dose), takes the given ones."""
    [definition] = compared.process.inputs
    if definition.op == "column":
        return targets
    if len(compared.columns) > 1:
        raise UsageError(f"`{compared.process.names[0]}` is made of several columns, so list the `pairs` to compare")
    [column] = compared.columns

    def at(values: np.ndarray) -> np.ndarray:
        return design.at(Columns(len(values), {column.name: values}, {}, str)).by_row(definition)

    seen = np.unique(design.evaluate(column.leaf))
    rising = at(seen[-1:])[0] >= at(seen[:1])[0]
    low, high = np.full(len(targets), seen[0]), np.full(len(targets), seen[-1])
    for _ in range(80):
        middle = (low + high) / 2
        before = (at(middle) < targets) == rising
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return np.array([float(f"{value:.15g}") for value in high])


def default_pairs(design: Design, compared: Compared) -> list[tuple[Any, Any]]:
    """The edges of an order; or each knot interval, then each range from the first knot."""
    domain = compared.process.domain
    if isinstance(domain, Knots):
        knots = list(dict.fromkeys(_column_values(design, compared, design.knots(domain)).tolist()))
        return [*zip(knots, knots[1:], strict=False), *((knots[0], knot) for knot in knots[2:])]
    if not isinstance(domain, Cells):
        raise UsageError(f"`{compared.name}` has no order, so list the `pairs` to compare")
    cells: list[Any] = [cell if len(cell) > 1 else cell[0] for cell in design.cells(domain)]
    if any(each.op != "column" for each in domain.inputs):
        cells = [_example(design, compared, domain.position, position) for position in range(len(cells))]
    return [(cells[low], cells[high]) for low, high in design.edges(domain)]


def _example(design: Design, compared: Compared, position: Expr, wanted: int) -> tuple[str, ...]:
    """The columns of a row in a cell that is named by definitions."""
    rows = np.flatnonzero(design.by_row(position) == wanted)
    if not rows.size:
        raise UsageError(f"a cell of `{compared.name}` has no rows to name it by, so list the `pairs` to compare")
    return tuple(design.columns.text(column.name, rows[0]) for column in compared.columns)
