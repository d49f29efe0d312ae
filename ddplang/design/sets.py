"""Finds the columns of a set among a table's headers."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ddplang.data.options import Data
from ddplang.data.table import Table
from ddplang.diagnostics import DataError, suggestion
from ddplang.ir.domains import is_pattern
from ddplang.ir.model import Column, Program
from ddplang.ir.unrolling import qualified


def _matching(pattern: str, table: Table) -> list[str]:
    """`*` stands for any text and `?` for one character. Brackets are common in headers, so they mean themselves."""
    if not is_pattern(pattern) or pattern in table.headers:
        return [table.spelling(pattern)] if table.has(pattern) else []
    first, *rest = (".".join(map(re.escape, part.split("?"))) for part in pattern.split("*"))
    # Taking the first place for each middle part loses no match, and keeps the search from backtracking.
    expression = first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + "".join(f".*{part}" for part in rest[-1:])
    return [header for header in table.headers if header and re.fullmatch(expression, header, re.DOTALL)]


def with_arrays_split(data: object, sets: Collection[Column]) -> tuple[object, dict[str, list[str]]]:
    """The data with each set that is given as one matrix or frame split into columns, and the headers that they got."""
    source = Data.of(data).source
    if len(sets) == 1 and isinstance(source, np.ndarray) and source.ndim == 2:
        source = {column.name: source for column in sets}
    if not isinstance(source, Mapping):
        return data, {}
    parts = {column.name: split for column in sets if (split := _split(column, source.get(column.name)))}
    if not parts:
        return data, {}
    columns = {header: values for header, values in source.items() if header not in parts}
    for name, split in parts.items():
        if taken := columns.keys() & split.keys():
            raise DataError(f"`{min(taken)}` is a column of `{name}`, and also of the table", "rename one of them")
        columns |= split
    return replace(Data.of(data), source=columns), {name: list(split) for name, split in parts.items()}


def _split(column: Column, values: Any) -> dict[str, Any]:
    if hasattr(values, "columns"):
        return {str(header): values[header] for header in values.columns}
    if (
        isinstance(values, list | tuple)
        and values
        and all(isinstance(row, list | tuple | np.ndarray) for row in values)
    ):
        if len(set(map(len, values))) > 1:
            raise DataError(f"the rows of `{column.name}` differ in length", "write None for a blank")
        columns: Any = list(map(list, zip(*values, strict=True)))
    elif getattr(values, "ndim", 1) == 2:
        columns = list(np.asanyarray(values).T)
    else:
        return {}
    is_listed = len(column.patterns) == len(columns) and not any(map(is_pattern, column.patterns))
    headers = column.patterns if is_listed else [f"{column.name}{k + 1}" for k in range(len(columns))]
    return dict(zip(headers, columns, strict=True))


def patterns_of(
    sets: Collection[Column], given: Mapping[str, Sequence[str]], renamed: Mapping[str, str]
) -> dict[Column, Sequence[str]]:
    """Those that a run names, or else the headers that were `given` to a matrix, or else the model's own."""
    named = {each.name: list(map(str.strip, renamed[each.name].split(","))) for each in sets if each.name in renamed}
    return {each: named.get(each.name) or given.get(each.name, each.patterns) for each in sets}


def headers_of(name: str, patterns: Sequence[str], table: Table, needed: bool) -> list[str]:
    """Pattern by pattern, each in the table's order."""
    found = {pattern: _matching(pattern, table) for pattern in patterns}
    if unmatched := [pattern for pattern, headers in found.items() if not headers]:
        if not needed and len(unmatched) == len(found):
            return []
        listed = ", ".join(f"`{header[:80]}`" for header in table.headers[:30]) + ", ..." * (len(table.headers) > 30)
        mend = suggestion(unmatched[0], table.headers) or 'list its headers with `from`, as in `from "CD*", "FSC"`'
        problem = f"`{unmatched[0]}`, which the set `{name}` reads, matches no header"
        raise DataError(f"{problem}; {table.origin.name or 'the table'} has {listed}", mend)
    return list(dict.fromkeys(header for headers in found.values() for header in headers))


def member_names(program: Program, headers: Mapping[Column, Sequence[str]]) -> dict[str, list[str]]:
    """A set's column is named by its header, unless something else has that name."""
    taken = {*(column.name for column in program.columns), *(name for each in program.kernels for name in each.names)}
    names = {}
    for owner, own in headers.items():
        names[owner.name] = [qualified(owner.name, header) if header in taken else header for header in own]
        taken.update(own)
    return names


def listed_members(program: Program) -> dict[str, list[str]]:
    """Of the sets whose headers the model spells out."""
    listed = [column for column in program.columns if column.patterns and column.axis.is_listed]
    return member_names(program, {column: list(dict.fromkeys(column.patterns)) for column in listed})


def refuse_overlaps(program: Program, table: Table, headers: Mapping[Column, str]) -> None:
    """A pattern that takes in a response would count it twice, or predict it from itself."""
    readers: dict[int, list[Column]] = {}
    for column, header in headers.items():
        if table.has(header):
            readers.setdefault(table.index(header), []).append(column.owner or column)
    for position, columns in readers.items():
        _refuse_shared(table.headers[position], columns, program.responses)


def _refuse_shared(header: str, columns: list[Column], responses: Collection[Column]) -> None:
    for one in (column for column in columns if column.patterns):
        for other in columns:
            if other is not one and (other in responses or one in responses):
                role = "the response" if other in responses else "also"
                mend = f"narrow the pattern of `{one.name}`, or list its headers with `from`"
                raise DataError(f"the set `{one.name}` matches `{header}`, which is {role} `{other.name}`", mend)
