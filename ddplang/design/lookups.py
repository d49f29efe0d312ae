"""Tables in which generated code looks up what a drawn level of a column picks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.diagnostics import DataError
from ddplang.ir.domains import Cell, Indexed, Levels
from ddplang.ir.model import Column, Program
from ddplang.ir.orders import cell_name


def drawn_input(program: Program, domain: Indexed) -> Column | None:
    """The response among a process's columns that can take any level, if its priors need no row of that level."""
    columns = [each.data for each in domain.inputs if each.op == "column" and each.data in program.responses]
    if not isinstance(domain, Levels) or len(columns) != 1 or columns[0].type not in ("group", "flag"):
        return None
    laws = (variable.law for variable in program.variables if variable.domain == domain)
    return None if any(each.sources("column") for law in laws for each in law.arguments) else columns[0]


def cells_by_level(domain: Indexed, column: Column, levels: Sequence[str], rest: Sequence[Cell]) -> list[Cell]:
    """For each cell of the `rest` of the inputs, that with each level of the column."""
    place = domain.inputs.index(column.leaf)
    return [(*others[:place], level, *others[place:]) for others in rest for level in levels]


def positions_by_level(
    domain: Indexed, column: Column, levels: Sequence[str], rest: Sequence[Cell], cells: Sequence[Cell]
) -> np.ndarray:
    """The number of levels, and then the position of each of `cells_by_level` among `cells`."""
    index, wanted = {cell: k for k, cell in enumerate(cells)}, cells_by_level(domain, column, levels, rest)
    for cell in (each for each in wanted if each not in index):
        raise DataError(
            f"where `{column.name}` is drawn, {cell_name(domain.names)} can be `{cell_name(cell)}`, for which its "
            "process has no value",
            f"record `{column.name}` in every row, or give the process every such cell",
        )
    return np.array([len(levels), *(index[cell] for cell in wanted)], float)
