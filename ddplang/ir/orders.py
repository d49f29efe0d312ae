"""Lowers an `order` statement to a graph of cells."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import CycleError
from itertools import product

from ddplang.diagnostics import model_error
from ddplang.ir.columns import named_level
from ddplang.ir.domains import Cell, Order
from ddplang.ir.graph import Edge, without_implied
from ddplang.ir.processes import DIRECTIONS, column_input
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import Expr
from ddplang.syntax import tree

MAX_CELLS = 300
MAX_RELATIONS = 50_000


def cell_name(cell: Cell) -> str:
    return cell[0] if len(cell) == 1 else f"({', '.join(cell)})"


def _levels(cell: tree.Cell, inputs: tuple[Expr, ...], scope: Scope) -> list[str | None]:
    """None for `_`."""
    return [
        None if isinstance(level, tree.Name) and level.text == "_" else named_level(column, level.text, level, scope)
        for level, column in zip(cell.levels, inputs, strict=True)
    ]


def _copies(
    chain: tree.Chain, rows: list[list[str | None]], named: list[list[str]], scope: Scope
) -> Iterator[list[Cell]]:
    """The cells of a line, once for each way to fill its `_`."""
    open_columns = [any(row[j] is None for row in rows) for j in range(len(named))]
    if any(is_open and not levels for is_open, levels in zip(open_columns, named, strict=True)):
        note = "`_` stands for the levels that the order names elsewhere in that position"
        raise scope.type_error("`_` has no levels to stand for", chain, note, "name them on another line")
    for fill in product(*(named[j] if is_open else [""] for j, is_open in enumerate(open_columns))):
        yield [tuple(fill[j] if level is None else level for j, level in enumerate(row)) for row in rows]


def lower_order(node: tree.Order, scope: Scope) -> Order:
    inputs = tuple(column_input(column, scope) for column in node.columns)
    names = tuple(column.text for column in node.columns)
    if len(set(inputs)) < len(inputs):
        note = "a row cannot have two levels of one column"
        raise scope.type_error(f"`{node.name.text}` names a column twice", node.columns[-1], note, "remove one")
    if len(node.chains) == 1 and len(inputs) == 1 and (trend := DIRECTIONS.get(node.chains[0].span.text)):
        listed = inputs[0].data.levels if inputs[0].op == "column" else ()
        return Order(node.name.text, inputs, names, tuple((level,) for level in listed), (), trend, node.span)
    written = [cell for chain in node.chains for cell in chain.cells]
    if not written:
        note = "an order is a graph of cells"
        raise scope.type_error(f"`{node.name.text}` is empty", node.name, note, "list its cells: `{ a <= b }`")
    for cell in written:
        if len(cell.levels) != len(inputs):
            mend = f"write one level for each of {', '.join(names)}"
            note = "a cell has one level for each column of its order"
            raise scope.type_error("this cell has the wrong number of levels", cell, note, mend)
    for chain in node.chains:
        if chain.span.text in DIRECTIONS:
            note = "it chains all the levels of one column"
            mend = f'make it the only line, or write "{chain.span.text}" in quotes if it is a level'
            raise scope.type_error(f"`{chain.span.text}` cannot stand beside other lines", chain, note, mend)
        if wrong := set(chain.relations) - {"<=", ">="}:
            note = "an order allows ties; a spike in the step says how likely they are"
            raise model_error("syntax", f"an order cannot use `{min(wrong)}`", chain.span, note, "write `<=` or `>=`")
    levels = zip(*(_levels(cell, inputs, scope) for cell in written), strict=True)
    named = [[level for level in dict.fromkeys(column) if level is not None] for column in levels]

    index: dict[Cell, int] = {}
    edges: list[Edge] = []
    cells_read = 0
    for chain in node.chains:
        rows = [_levels(cell, inputs, scope) for cell in chain.cells]
        has_blank = any(None in row for row in rows)
        for cells in _copies(chain, rows, named, scope):
            positions = [index.setdefault(cell, len(index)) for cell in cells]
            cells_read += len(cells)
            if len(index) > MAX_CELLS or cells_read > MAX_RELATIONS:
                size = f"{MAX_CELLS} cells" if len(index) > MAX_CELLS else f"{MAX_RELATIONS:,} relations"
                message = f"`{node.name.text}` has more than {size}"
                note = "each cell is a parameter of every component"
                raise model_error("limit", message, node.name.span, note, "merge levels, or use `Monotone`")
            for left, relation, right in zip(positions, chain.relations, positions[1:], strict=False):
                if left != right or not has_blank:  # `control <= _` does not compare control with itself
                    edges.append((left, right) if relation == "<=" else (right, left))
    try:
        reduced = without_implied(len(index), edges)
    except CycleError as error:
        cycle = " <= ".join(cell_name(list(index)[position]) for position in error.args[1])
        note = "cells on a cycle could only ever be equal"
        mend = "remove one of these relations, or merge the cells into one level"
        raise model_error("order-cycle", f"the order has a cycle: {cycle}", node.name.span, note, mend) from None
    return Order(node.name.text, inputs, names, tuple(index), reduced, 0, node.span)
