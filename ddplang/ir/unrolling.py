"""The program as results see it: each column of a set is a plain column, with a kernel of its own.

The position of a column in its set is a constant, so the code for one column is the code for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ddplang.ir.domains import Entries
from ddplang.ir.model import Column, Kernel, Program, position_in_set
from ddplang.ir.unobserved import Law, mapped
from ddplang.symbolic.expr import Expr, substitute
from ddplang.symbolic.loops import at_index, indices_in


def qualified(owner: str, header: str) -> str:
    """Also the name of a set's column whose header is another column's name."""
    return f"{owner}[{header}]"


def member(owner: Column, name: str, has_labels: Callable[[Column], bool]) -> Column:
    """A column of a `mixed` set is a group if it has labels, and otherwise real."""
    is_qualified = name.startswith(f"{owner.name}[") and name.endswith("]")
    header = name[len(owner.name) + 1 : -1] if is_qualified else name
    column = replace(owner, name=name, header=header, patterns=(), owner=owner)
    return replace(column, type="group" if has_labels(column) else "real") if owner.type == "mixed" else column


def at_position(law: Law, index: Expr, position: Expr) -> Law:
    """Of a law along an axis."""
    return mapped(law, lambda value: at_index(value, index, position))


def _entry_kernel(kernel: Kernel, place: int, members: Mapping[Column, Sequence[Column]]) -> Kernel:
    [index], position = kernel.across, position_in_set(place)

    def at_entry(value: Expr) -> Expr:
        read = [leaf for leaf in value.leaves if leaf.op == "column" and leaf.args == (index,) and leaf.data in members]
        plain = {leaf: members[leaf.data][place].leaf for leaf in read}
        return substitute(value, plain | {index: position}) if index in indices_in(value) else value

    columns = tuple(members[column][place] if column.patterns else column for column in kernel.columns)
    name = qualified(kernel.names[0], columns[0].name) if kernel.how == "between" else columns[0].name
    law, recorded = mapped(kernel.law, at_entry), kernel.observation
    observation = recorded and replace(recorded, arguments=tuple(map(at_entry, recorded.arguments)))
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


def _named_entries(program: Program, labels: Mapping[Column, Sequence[str]]) -> dict[str, tuple[Any, ...]]:
    """Under names such as `mu[CD4]`."""
    return {
        qualified(name, label): tuple(option.at(position_in_set(place)) for option in options)
        for name, options in program.vectors.items()
        if isinstance(axis := options[0].axis, Entries)
        for place, label in enumerate(labels.get(axis.column, ()))
    }


def unrolled(program: Program, labels: Mapping[Column, Sequence[str]], groups: Collection[str]) -> Program:
    """`labels` are the names of each set's columns and each group's levels, where they are known.

    `groups` are the names of the columns that were read as labels.
    """
    members = {
        owner: [member(owner, name, lambda column: column.name in groups) for name in own]
        for owner, own in labels.items()
        if own and owner.patterns
    }
    if not members and not program.vectors:
        return program
    return replace(
        program,
        columns=tuple(each for column in program.columns for each in members.get(column, [column])),
        kernels=tuple(each for kernel in program.kernels for each in _kernels(kernel, members)),
        readable=program.readable | _named_entries(program, labels),
        unrolled_from=program,
    )


def as_one_loop(program: Program, kernel: Kernel) -> Kernel | None:
    """The kernel on a set that this is one column of, unless it must stay apart as it reads another set's responses."""
    if not (written := kernel.written) or not written.across:
        return None
    read = {column for argument in written.law.arguments for column in argument.sources("column") if column.patterns}
    return written if read.isdisjoint(program.responses) else None


def some_responses(program: Program, most: int) -> list[tuple[Kernel, str]]:
    """Every response with its kernel; but of a wide set or a long vector, about `most`, evenly spread."""
    by_kernel: dict[Kernel, list[tuple[Kernel, str]]] = {}
    for kernel in program.kernels:
        by_kernel.setdefault(kernel.written or kernel, []).extend((kernel, name) for name in kernel.names)
    return [
        each
        for written, own in by_kernel.items()
        for each in own[:: -(-len(own) // most) if written.columns[0].patterns or len(own) > 2 * most else 1]
    ]


def responses_in(program: Program, name: object) -> list[str]:
    """Those of the set with this name, if it is a set of responses."""
    kernels = (each for each in program.kernels if each.written and name in each.written.names)
    return [response for kernel in kernels for response in kernel.names]
