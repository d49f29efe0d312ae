"""Matches the arguments of a call to the parameters of a function or a distribution."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ddplang.diagnostics import suggestion
from ddplang.ir.scope import Scope
from ddplang.syntax import tree


def arguments_of(
    node: tree.Call,
    scope: Scope,
    parameters: Sequence[str],
    optional: Collection[str] = (),
    aliases: dict[str, str] | None = None,
) -> dict[str, tree.Node]:
    """Matches arguments to parameters. One given under an alias is returned under that alias."""
    aliases = aliases or {}
    callee = node.callee.span.text
    usage = f"write `{callee}({', '.join(parameters)})`"
    matched: dict[str, tree.Node] = {}
    filled: list[str] = []
    for position, argument in enumerate(node.arguments):
        if isinstance(argument, tree.Keyword):
            name, value = argument.name.text, argument.value
            if name not in parameters and name not in aliases:
                mend = suggestion(name, [*parameters, *aliases]) or usage
                note = "an argument is given by position or by its exact name"
                raise scope.type_error(f"`{callee}` has no argument `{name}`", argument.name, note, mend)
        elif position >= len(parameters):
            note = f"it takes {len(parameters)}"
            raise scope.type_error(f"too many arguments for `{callee}`", argument, note, usage)
        elif filled != list(parameters[:position]):
            note = "after a named argument, positions are ambiguous"
            raise scope.type_error("this argument needs a name, as it follows a named one", argument, note, usage)
        else:
            name, value = parameters[position], argument
        if aliases.get(name, name) in filled:
            note = "by position, by name or by another form such as `var`, it is given once"
            raise scope.type_error(f"`{aliases.get(name, name)}` is given twice", argument, note, "keep one")
        filled.append(aliases.get(name, name))
        matched[name] = value
    if absent := [name for name in parameters if name not in filled and name not in optional]:
        note = "that argument has no default"
        raise scope.type_error(f"`{callee}` needs `{absent[0]}`", node, note, usage)
    return matched
