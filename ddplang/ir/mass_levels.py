"""Lowers `masses by centre ~ DP(M)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ddplang.diagnostics import model_error
from ddplang.ir.arguments import arguments_of
from ddplang.ir.finite import shared_number
from ddplang.ir.model import Column, MassLevel
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.interval import POSITIVE
from ddplang.syntax import tree


def concentration_of(node: tree.MassesBy, top: Scope) -> Expr:
    law = node.distribution
    if not (isinstance(law, tree.Call) and getattr(law.callee, "text", "") == "DP"):
        note = "a group's masses are a Dirichlet process around those one level up"
        mend = f"write `masses by {node.column.text} ~ DP(5)`; the larger the number, the more alike the groups"
        raise top.type_error("`masses by` can be drawn only from `DP`", law, note, mend)
    argument, what = arguments_of(law, top, ["M"])["M"], "the concentration of `DP`"
    concentration = shared_number(argument, top, what)
    top.require(concentration, POSITIVE, what, argument.span)
    return concentration


def lower_levels(
    outside: Sequence[tree.MassesBy],
    in_tail: Sequence[tree.MassesBy],
    top: Scope,
    column_named: Callable[[tree.Name, Scope], Column],
) -> tuple[MassLevel, ...]:
    """Those that stand outside the `tail` cover the head too."""
    if outside and in_tail:
        note = "inside, the groups share the head's masses; outside, they have their own"
        message = "`masses by` cannot stand both inside and outside the `tail`"
        raise top.type_error(message, outside[0], note, "put all the levels in one place")
    levels: list[MassLevel] = []
    for node in outside or in_tail:
        column, name = column_named(node.column, top), node.column.text
        if column.type in ("real", "positive"):
            note = "each of its values would get masses of its own, however close it is to another"
            mend = f"declare `{name}` as a `group`, or let sticks vary with it, as `logit_sticks` does"
            raise top.type_error(f"`masses by` needs a group, and `{name}` is {column.type}", node.column, note, mend)
        if any(each.column is column for each in levels):
            note = "each level's masses lie around those of the line before it, so a level cannot be above itself"
            raise model_error("circular", f"the masses are by `{name}` twice", node.column.span, note, "keep one line")
        levels.append(MassLevel(column, concentration_of(node, top), bool(outside), node.span))
    return tuple(levels)
