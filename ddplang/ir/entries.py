"""Lowers a declaration for each column of a set, or each level of a group: `mu[markers] ~ Normal(0, 1)`."""

from __future__ import annotations

from ddplang.families.base import Distribution
from ddplang.families.multivariate import Elliptical
from ddplang.ir.columns import column_in
from ddplang.ir.expressions import scalar
from ddplang.ir.laws import callee_name, draw, draw_scalar, lower_law
from ddplang.ir.level_laws import LEVEL_PRIORS
from ddplang.ir.model import Along, Column, Value
from ddplang.ir.scope import Scope
from ddplang.syntax import tree


def _set_or_group(name: tree.Name, declared: str, scope: Scope) -> Column:
    column = column_in(scope.lookup(name))
    if column is None or not (column.patterns or column.type == "group"):
        note = "square brackets give an entry for each column of a set, or each level of a group"
        mend = f"declare `data {name.text}[]: real` or `data {name.text}: group`, or write `{declared}({name.text})`"
        raise scope.type_error(f"`{name.text}` is neither a set nor a group", name, note, mend)
    return column


def lower_entries(declaration: tree.Declaration, scope: Scope) -> Value:
    assert declaration.entries
    name, node = declaration.name.text, declaration.value
    column = _set_or_group(declaration.entries, name, scope)
    axis = column.axis
    if not declaration.random:
        return Along(axis.index, scalar(node, scope.by_entry(axis.index)))
    if isinstance(node, tree.Call) and (draw_vector := LEVEL_PRIORS.get(callee_name(node))):
        return draw_vector(name, column, node, scope)
    law = lower_law(node, scope.by_entry(axis.index))
    if isinstance(law, Elliptical):
        return draw(name, law, node, scope)
    if not isinstance(law, Distribution):
        note = f"`{name}[...] ~` makes an independent draw for each entry"
        raise scope.type_error(f"`{law.name}` does not draw a single number", node, note, f"write `{name} ~ ...`")
    return Along(axis.index, draw_scalar(name, law, node, scope, axis).value)
