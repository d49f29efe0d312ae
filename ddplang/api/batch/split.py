"""Divides a table among fits, by the levels of some columns or by its responses."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice, product

import numpy as np

from ddplang.data.cells import header_key, level_label
from ddplang.data.options import Missing
from ddplang.data.parts import Part, Whole
from ddplang.data.rows import Rows
from ddplang.data.table import Table, missing_column, read_table
from ddplang.design.reading import check_names, headers_in
from ddplang.design.sets import headers_of, patterns_of, with_arrays_split
from ddplang.diagnostics import DataError, UsageError, suggestion
from ddplang.ir.domains import is_pattern
from ddplang.ir.model import Column, Program

# One text for each column of `by`, and then the response's header.
Label = tuple[str, ...]

_MOST_SEARCHED = 5  # responses, for rows that summarise others


@dataclass(frozen=True)
class Piece:
    """The data of one fit."""

    label: Label
    data: Part
    columns: dict[str, str]


@dataclass(frozen=True)
class Split:
    """Fits are numbered group after group, and within a group response after response."""

    whole: Whole
    by: list[str]
    groups: list[tuple[Label, np.ndarray]]
    response: str  # the model's name for what each of `responses` stands in for
    responses: list[str]
    shared: list[str]  # the headers that every fit reads
    wanted: list[str]
    columns: dict[str, str]
    headers: list[str]

    @staticmethod
    def of(program: Program, data: object, by: object, responses: object, columns: Mapping[str, str] | None) -> Split:
        by, responses, columns = _names(by, "by"), _names(responses, "responses"), dict(columns or {})
        if not by and not responses:
            raise UsageError("give `by`, a column whose levels each get a fit, or `responses`, columns that each do")
        response = _only_response(program, columns) if responses else ""
        read = [column for column in program.columns if column.name != response]
        sets, plain = [each for each in read if each.patterns], [each for each in read if not each.patterns]
        data, given = with_arrays_split(data, sets)
        columns = {name: ",".join(headers) for name, headers in given.items()} | columns
        patterns = patterns_of(sets, given, columns)
        wanted = [columns.get(column.name, column.header) for column in plain]
        wanted += [header for own in patterns.values() for header in own if not is_pattern(header)]
        table = read_table(data, [*wanted, *by, *responses])
        check_names(program, table.options.codes)
        whole = Whole(table)
        declared = {header: c for c in sets for header in headers_of(c.name, patterns[c], table, needed=True)}
        declared |= {table.spelling(h): c for c, h in headers_in(table, plain, columns).items() if table.has(h)}
        shared = [whole.keep(table, header, _missing(table, column)) for header, column in declared.items()]
        by = list(dict.fromkeys(whole.keep(table, each) for each in by))
        own = _missing(table, next(iter(program.responses)))
        responses = [whole.keep(table, each, own) for each in _matching(table, responses, {*shared, *by})]
        if taken := [each for each in responses if each in shared or each in by]:
            raise UsageError(f"`{taken[0]}` cannot be one of the responses, as every fit reads it for another purpose")
        if not shared and not responses:
            whole.keep(table, wanted[0])  # which says what the table lacks
        observed = {header: _missing(table, each) for header, each in declared.items() if each in program.responses}
        _refuse_summaries(table, observed | dict.fromkeys(responses, own), [h for h in declared if declared[h].levels])
        groups, responses = _groups(table, whole, by, declared), list(dict.fromkeys(responses))
        return Split(whole, by, groups, response, responses, shared, wanted, columns, table.headers)

    @property
    def names(self) -> list[str]:
        """Of the parts of a label."""
        return [*self.by, *["response"] * bool(self.responses)]

    @cached_property
    def labels(self) -> list[Label]:
        endings: list[Label] = [(header,) for header in self.responses] or [()]
        return [group + ending for (group, _), ending in product(self.groups, endings)]

    def piece(self, number: int) -> Piece:
        group, position = divmod(number, len(self.responses) or 1)
        own = self.responses[position : position + 1]
        part = Part(self.whole, [*self.shared, *own], self.groups[group][1], [*self.wanted, *own])
        return Piece(self.labels[number], part, self.columns | ({self.response: own[0]} if own else {}))

    def number_of(self, label: Sequence[object]) -> int:
        if len(label) != len(self.names):
            raise UsageError(f"a fit's label has one value for each of {', '.join(self.names)}")
        given = tuple(map(str, label))
        if given in self.labels:
            return self.labels.index(given)
        known = [tuple(map(level_label, each)) for each in self.labels]
        if (spelt := tuple(map(level_label, label))) not in known:
            hint = suggestion(", ".join(given), map(", ".join, self.labels))
            raise UsageError(f"no fit has the label `{', '.join(given)}`{hint and '; '}{hint}")
        return known.index(spelt)

    def lacks(self, header: str) -> DataError:
        """The usual error, which lists the columns of the whole table."""
        return missing_column(header, self.headers, self.whole.origin)

    def digest(self) -> str:
        options = self.whole.options
        codes = {str(name): [each.codes, each.complete] for name, each in options.codes.items()}
        digest = hashlib.sha256(json.dumps([codes, options.as_is], sort_keys=True).encode())
        for header, cells in self.whole.cells.items():
            is_text = isinstance(cells, list)
            described = [header, self.whole.marks[header], cells if is_text else str(np.asarray(cells).dtype)]
            described += [repr(categories)] if (categories := self.whole.categories[header]) else []
            digest.update(json.dumps(described).encode() + (b"" if is_text else np.asarray(cells).tobytes()))
        return digest.hexdigest()


def _names(given: object, option: str) -> list[str]:
    if given is None or isinstance(given, str):
        return [] if given is None else [given]
    if not isinstance(given, Collection) or isinstance(given, Mapping) or not all(isinstance(x, str) for x in given):
        raise UsageError(f"`{option}` must be a column's header or a list of them, not {given!r:.80}")
    return sorted(given) if isinstance(given, set | frozenset) else list(map(str, given))


def _only_response(program: Program, columns: Mapping[str, str]) -> str:
    name, *others = sorted(column.name for column in program.responses)
    if others:
        raise UsageError(
            f"`responses` needs a model with one response column, and this has {', '.join([name, *others])}; "
            "stack the table, with a column that says which rows belong together, and use `by`"
        )
    if name in columns:
        raise UsageError(f"`responses` says where `{name}` is read from, so do not also give it a header")
    return name


def _matching(table: Table, patterns: Sequence[str], taken: Collection[str]) -> Iterator[str]:
    """As with any header, letter case is ignored only where nothing matches exactly."""
    free = [each for each in table.headers if each and each not in taken]
    for pattern in patterns:
        if table.has(pattern) or not any(sign in pattern for sign in "*?"):
            yield pattern
            continue
        exact = [each for each in free if fnmatchcase(each, pattern)]
        yield from exact or [each for each in free if fnmatchcase(header_key(each), header_key(pattern))] or [pattern]


def _missing(table: Table, column: Column | None) -> Missing:
    return table.options.missing_in(*(column.name, column.missing) if column else (None, Missing()))


def _refuse_summaries(table: Table, responses: Mapping[str, Missing], listed: Collection[str]) -> None:
    """Only the whole table shows them."""
    rows, values = Rows(table, responses, listed), []
    rows.refuse_by_labels()
    for header in responses:
        table.refuse_merged(header)
    for header, missing in islice(responses.items(), _MOST_SEARCHED):
        with suppress(DataError):  # a bad cell spoils only its own fit
            values.append(table.numbers(header, "bound", missing))
    rows.refuse_by_values(values)


def _groups(
    table: Table, whole: Whole, by: Sequence[str], declared: Mapping[str, Column]
) -> list[tuple[Label, np.ndarray]]:
    """Levels are told apart as in any group column, but keep the user's spelling: `007` is not shown as `7`."""
    codes, spellings = [np.zeros(table.size, int)], []
    for header in by:
        column, cells = declared.get(header), whole.cells[header]
        own, labels = table.levels(header, column.levels if column else (), _missing(table, column))
        if (own < 0).any():
            raise DataError(f"`{header}` is missing on {table.describe_rows(own < 0)}, so no fit would get those rows")
        seen, firsts, own = np.unique(own, return_index=True, return_inverse=True)
        spellings.append(
            [cells[row].strip() for row in firsts] if isinstance(cells, list) else [labels[k] for k in seen]
        )
        codes.append(own)
    order = np.lexsort(codes[::-1])
    groups = np.split(order, 1 + np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)))
    return [
        (tuple(texts[own[rows[0]]] for texts, own in zip(spellings, codes[1:], strict=True)), rows) for rows in groups
    ]
