"""The program as results see it: each column of a set is a plain column, with a kernel of its own.

The position of a column in its set is a constant, so the code for one column is the code for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

from ddplang.families.base import Distribution
from ddplang.ir.model import Column, Constant, Kernel, Observation, Program
from ddplang.symbolic.expr import Expr, number, substitute
from ddplang.symbolic.loops import at_index, indices_in

Part = TypeVar("Part")


def qualified(owner: str, header: str) -> str:
    """The name of a set's column whose header is another column's name."""
    return f"{owner}[{header}]"


def member(owner: Column, name: str) -> Column:
    is_qualified = name.startswith(f"{owner.name}[") and name.endswith("]")
    header = name[len(owner.name) + 1 : -1] if is_qualified else name
    return replace(owner, name=name, header=header, patterns=(), owner=owner)


def _changed(part: Any, change: Callable[[Expr], Expr]) -> Any:
    """A law or an observation, with each of its expressions changed."""
    if isinstance(part, Expr):
        return change(part)
    if isinstance(part, tuple):
        return tuple(_changed(each, change) for each in part)
    if not (is_dataclass(type(part)) and isinstance(part, Distribution | Observation)):
        return part
    return replace(part, **{each.name: _changed(getattr(part, each.name), change) for each in fields(part)})


def at_position(part: Part, index: Expr, position: Expr) -> Part:
    """Of a law along a set."""
    return _changed(part, lambda value: at_index(value, index, position))


@cache
def position_in_set(place: int) -> Expr:
    return Expr("constant", data=Constant("[position]", number(place)))


def _entry_kernel(kernel: Kernel, place: int, members: Mapping[Column, Sequence[Column]]) -> Kernel:
    [index], position = kernel.across, position_in_set(place)

    def at_entry(value: Expr) -> Expr:
        read = [leaf for leaf in value.leaves if leaf.op == "column" and leaf.args == (index,) and leaf.data in members]
        plain = {leaf: members[leaf.data][place].leaf for leaf in read}
        return substitute(value, plain | {index: position}) if index in indices_in(value) else value

    columns = tuple(members[column][place] if column.patterns else column for column in kernel.columns)
    name = qualified(kernel.names[0], columns[0].name) if kernel.how == "between" else columns[0].name
    law, observation = _changed((kernel.law, kernel.observation), at_entry)
    return replace(kernel, names=(name,), columns=columns, law=law, observation=observation, written=kernel)


def _kernels(kernel: Kernel, members: Mapping[Column, Sequence[Column]]) -> list[Kernel]:
    if not (columns := members.get(kernel.columns[0])):
        return [kernel]
    if not kernel.across:
        return [replace(kernel, names=tuple(each.name for each in columns), columns=tuple(columns), written=kernel)]
    # Sets that are read together but differ in length are refused once the data are checked.
    leaves = {leaf for each in (*kernel.law.arguments, *kernel.leaves) for leaf in each.leaves if leaf.op == "column"}
    leaves |= {leaf for each in (kernel.observation.arguments if kernel.observation else ()) for leaf in each.leaves}
    sets = [members[leaf.data] for leaf in leaves if leaf.args == kernel.across and leaf.data in members]
    return [_entry_kernel(kernel, place, members) for place in range(min(map(len, sets)))]


def unrolled(program: Program, names: Mapping[Column, Sequence[str]]) -> Program:
    """`names` are those of each set's columns, where they are known."""
    members = {owner: [member(owner, name) for name in listed] for owner, listed in names.items() if listed}
    if not members:
        return program
    return replace(
        program,
        columns=tuple(each for column in program.columns for each in members.get(column, [column])),
        kernels=tuple(each for kernel in program.kernels for each in _kernels(kernel, members)),
        unrolled_from=program,
    )


def some_responses(program: Program, most: int) -> list[tuple[Kernel, str]]:
    """Every response with its kernel; but of a set with over `most` columns, that many, evenly spread."""
    by_kernel: dict[Kernel, list[tuple[Kernel, str]]] = {}
    for kernel in program.kernels:
        by_kernel.setdefault(kernel.written or kernel, []).extend((kernel, name) for name in kernel.names)
    return [
        each
        for written, own in by_kernel.items()
        for each in own[:: -(-len(own) // most) if written.columns[0].patterns else 1]
    ]
