"""Lowers `allocations(east, north) ~ GP(cov)`."""

from __future__ import annotations

from ddplang.ir.fields import lower_gaussian
from ddplang.ir.laws import callee_name
from ddplang.ir.model import Allocations, Process
from ddplang.ir.processes import column_input
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import ZERO
from ddplang.syntax import tree


def lower_allocations(part: tree.Part, mixture: tree.Mixture, scope: Scope) -> Allocations:
    declaration, name = part.content, mixture.name.text
    assert isinstance(declaration, tree.Declaration)
    if mixture.per is None:
        note, mend = "they tie together the rows of one unit", f"write `mixture {name} per replicate`"
        raise scope.type_error(f"`allocations` needs units, and `{name}` has no `per`", part, note, mend)
    if not isinstance(node := declaration.value, tree.Call) or callee_name(node) != "GP":
        note, mend = "each unit has such a process for each stick", "write `GP(Matern32(sd = 1, range = 1))`"
        raise scope.type_error("`allocations` must be drawn from a `GP`", node, note, mend)
    inputs = tuple(column_input(each, scope) for each in declaration.inputs)
    process = Process("allocations", inputs, tuple(each.text for each in declaration.inputs), ZERO, part.span)
    law = lower_gaussian(process, node, scope)
    for argument in law.arguments:
        is_shared = all(each.mixture is None for each in argument.sources("variable"))
        if argument.sources("column") or argument.sources("kind") or not is_shared:
            message = "the covariance of `allocations` must not depend on a column or a location"
            note = "it is the same for every unit, and comes before any component is picked"
            raise scope.type_error(message, node, note, "use numbers, constants, summaries and shared parameters")
    return Allocations(law.sd, law.points, part.span)
