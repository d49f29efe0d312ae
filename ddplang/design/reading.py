"""Reads the columns that a program needs, as it declares them."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ddplang.data.cells import POINT_NUMBER
from ddplang.data.options import Data, Missing
from ddplang.data.rows import Rows
from ddplang.data.table import Table, read_table
from ddplang.design.columns import Columns
from ddplang.design.frequency import counted_rows
from ddplang.design.sets import headers_of, member_names, patterns_of, refuse_overlaps, with_arrays_split
from ddplang.design.totals import totals_in, with_total
from ddplang.diagnostics import DataError, DataFaults, UsageError, suggestion
from ddplang.ir.domains import is_pattern
from ddplang.ir.model import Column, Program
from ddplang.ir.unrolling import member


def check_names(program: Program, given: Collection[str | None]) -> None:
    names = list(dict.fromkeys(column.name for column in (*program.written.columns, *program.columns)))
    for name in set(given) - {*names, None}:
        hint = suggestion(str(name), names) or "it has " + ", ".join(names)
        raise UsageError(f"the model has no column `{name}`; {hint}")


def headers_in(table: Table, columns: Collection[Column], renamed: Mapping[str, str]) -> dict[Column, str]:
    """A column whose header the table lacks may be there under its own name."""
    headers = {column: renamed.get(column.name, column.header) for column in columns}
    for column, header in headers.items():
        if column.name not in renamed and header != column.name and not table.has(header) and table.has(column.name):
            headers[column] = column.name
    return headers


def _located(
    program: Program,
    data: object,
    needed: Collection[Column],
    optional: Collection[Column],
    renamed: Mapping[str, str],
    trusted: bool,
) -> tuple[Table, dict[Column, str]]:
    """The table, and the header of each plain column that is to be read."""
    needed, optional = program.plain(needed), program.plain(optional)
    columns = [column for column in program.columns if column in needed or column in optional]
    sets, plain = [each for each in columns if each.patterns], [each for each in columns if not each.patterns]
    data, given = with_arrays_split(data, [each for each in program.written.columns if each.patterns])
    renamed = {**renamed, **_by_position(program, given)}
    patterns = patterns_of(sets, given, renamed)
    wanted = [renamed.get(column.name, column.header) for column in plain]
    table = read_table(data, [*wanted, *(h for own in patterns.values() for h in own if not is_pattern(h))], trusted)
    headers = headers_in(table, plain, renamed)
    headers = {column: header for column, header in headers.items() if column in needed or table.has(header)}
    names = member_names(program, {each: headers_of(each.name, patterns[each], table, each in needed) for each in sets})
    members = [
        member(owner, name, lambda each: table.holds_labels(each.header))
        for owner in sets
        for name in names[owner.name]
    ]
    return table, headers | {column: column.header for column in members}


def _by_position(program: Program, given: Mapping[str, list[str]]) -> dict[str, str]:
    """Where new rows give a fitted set as a matrix, the header that each of its columns got."""
    renamed: dict[str, str] = {}
    for name, headers in given.items():
        members = [column for column in program.columns if column.owner and column.owner.name == name]
        if members and {column.header for column in members} != set(headers):
            if len(members) != len(headers):
                message = f"the set `{name}` has {len(headers)} columns here, but {len(members)} were fitted"
                raise DataError(message, "give the same columns, in the same order")
            renamed |= {column.name: header for column, header in zip(members, headers, strict=True)}
    return renamed


def read_columns(
    program: Program,
    data: object,
    needed: Collection[Column],
    optional: Collection[Column] = (),
    renamed: Mapping[str, str] | None = None,
    fitting: bool = False,
    fitted: Columns | None = None,
) -> Columns:
    """New rows are judged beside the `fitted` ones. Bare values in memory that are not fitted hold no codes."""
    renamed = renamed or {}
    check_names(program, [*renamed, *Data.of(data).codes])
    has_codes = fitting or isinstance(data, Data | str | os.PathLike)
    totals = {total: counts for total, counts in totals_in(program).items() if total in {*needed, *optional}}
    wanted = set(needed) - totals.keys(), {*optional, *totals, *totals.values()}
    table, headers = _located(program, data, *wanted, renamed, trusted=not has_codes)
    refuse_overlaps(program, table, headers)
    owners = {column: column.owner or column for column in headers}

    responses = dict.fromkeys(column for column in headers if owners[column] in program.responses)
    listed = [header for column, header in headers.items() if column.levels]
    rows = Rows(table, [headers[column] for column in responses], listed)
    if not fitted:
        rows.refuse_by_labels()
    bounds = [column for kernel in program.written.kernels if kernel.how == "between" for column in kernel.columns]
    trending = [order.inputs[0] for order in program.orders if order.trend]
    values, labels, blanks, faults = {}, {}, {}, DataFaults()
    for column, header in headers.items():
        earlier = Missing.of(fitted.codes.get(column.name, ()) if fitted else (), complete=False)
        missing = table.options.missing_in(owners[column].name, earlier | column.missing) if has_codes else Missing()
        blanks[column.name] = missing.codes
        with faults.gathered():
            if column.type == "group":
                known = fitted.labels.get(column.name, ()) if fitted else ()
                ranked = (column.ranked or column.leaf in trending) and fitting
                codes, labels[column.name] = table.levels(header, column.levels, missing, known, ranked)
                values[column.name] = np.where(codes < 0, np.nan, codes)
                if not missing.complete and not column.levels:
                    _refuse_coded_levels(table, header, codes, labels[column.name], known)
                continue
            kind = "bound" if owners[column] in bounds and column.type == "real" else column.type
            # A curve along a positive column may start at 0.
            if kind == "positive" and not fitting and not (table.numbers(header, "real", missing) < 0).any():
                kind = "real"
            values[column.name] = table.numbers(header, kind, missing)
            if column in responses:
                table.refuse_merged(header)
            if not missing.complete and kind != "flag":
                table.refuse_codes(header, values[column.name], fitted.values.get(column.name) if fitted else None)
    faults.raise_any()
    rows.refuse_by_values([values[column.name] for column in responses if column.type != "flag"])
    sets = dict.fromkeys(column.owner for column in headers if column.owner)
    members = {owner.name: [column.name for column in headers if column.owner is owner] for owner in sets}
    sources = {column.name: header for column, header in headers.items()}
    read = Columns(table.size, values, labels, table.describe_rows, blanks, members=members, headers=sources)
    for total, counts in totals.items():
        names = [each.name for each in program.columns if each.owner is counts] or members.get(counts.name, [])
        read = with_total(read, total, names, total in needed)
        unasked = set() if counts in {*needed, *optional} else set(names) - {each.name for each in (*needed, *optional)}
        read = replace(read, values={name: each for name, each in read.values.items() if name not in unasked})
    return counted_rows(program, read) if fitting else read


def with_response_axes(program: Program, columns: Columns, data: object, renamed: Mapping[str, str] | None) -> Columns:
    """For draws from the prior, which need no value of a response: the headers and levels that a table gives them."""
    unlisted = [each for each in program.responses if each.patterns or (each.type == "group" and not each.levels)]
    if not unlisted:
        return columns
    read = read_columns(program, data, (), unlisted, renamed, fitting=True)
    return replace(columns, labels=read.labels | columns.labels, members=read.members | columns.members)


def _refuse_coded_levels(
    table: Table, header: str, codes: np.ndarray, labels: list[str], known: Collection[str]
) -> None:
    def numbers(texts: Collection[str]) -> np.ndarray:
        return np.array([float(text) if POINT_NUMBER.fullmatch(text) else np.nan for text in texts])

    if any(map(POINT_NUMBER.fullmatch, labels)):
        table.refuse_codes(header, numbers([*labels, ""])[codes], numbers(known) if known else None)
