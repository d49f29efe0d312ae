"""Lowers the `frequency` statement."""

from __future__ import annotations

from collections.abc import Sequence

from ddplang.ir.blocks import plain_column
from ddplang.ir.model import Column
from ddplang.ir.scope import Scope
from ddplang.syntax import tree


def lower_frequency(nodes: Sequence[tree.Frequency], scope: Scope) -> Column | None:
    """It comes after the rest of the model, to see whether anything else has read the column."""
    if not nodes:
        return None
    if len(nodes) > 1:
        note = "one column says how many rows each row stands for"
        raise scope.type_error("the model already has a `frequency`", nodes[1], note, "keep one")
    name = nodes[0].column
    entry = scope.find(name.text)
    is_read = bool(entry and entry.is_read)
    column = plain_column(name, scope)
    if column.type != "count":
        note = "it is a number of equal rows, and not a survey's weight"
        mend = f"declare `data {column.name}: count`"
        raise scope.type_error(f"a frequency is a `count`, but `{column.name}` is `{column.type}`", name, note, mend)
    if is_read:
        note = "it says how often a row occurs, and is no part of the row"
        mend = f'to use its values too, read them again under another name: `data size: count from "{column.header}"`'
        raise scope.type_error(f"the frequency `{name.text}` is also used elsewhere in the model", name, note, mend)
    return column
