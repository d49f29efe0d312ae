"""Divides a table among fits, by the levels of some columns or by its responses."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import product

import numpy as np

from ddplang.data.cells import header_key, level_label
from ddplang.data.parts import Part, Whole
from ddplang.data.table import Table, missing_column, read_table
from ddplang.diagnostics import DataError, UsageError, suggestion
from ddplang.ir.model import Program

# One text for each column of `by`, and then the response's header.
Label = tuple[str, ...]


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
        wanted = [columns.get(column.name, column.header) for column in read]
        table = read_table(data, [*wanted, *by, *responses])
        whole = Whole(table)
        asked = [*wanted, *(column.name for column in read if column.name not in columns)]
        shared = list(dict.fromkeys(whole.keep(table, each) for each in asked if table.has(each)))
        by = list(dict.fromkeys(whole.keep(table, each) for each in by))
        responses = [whole.keep(table, each) for each in _matching(table, responses, {*shared, *by})]
        if taken := [each for each in responses if each in shared or each in by]:
            raise UsageError(f"`{taken[0]}` cannot be one of the responses, as every fit reads it for another purpose")
        if not shared and not responses:
            whole.keep(table, wanted[0])  # which says what the table lacks
        groups, responses = _groups(table, whole, by), list(dict.fromkeys(responses))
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
        digest = hashlib.sha256()
        for header, cells in self.whole.cells.items():
            is_text = isinstance(cells, list)
            described = [header, sorted(self.whole.marks[header]), cells if is_text else str(np.asarray(cells).dtype)]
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


def _groups(table: Table, whole: Whole, by: Sequence[str]) -> list[tuple[Label, np.ndarray]]:
    """Levels are told apart as in any group column, but keep the user's spelling: `007` is not shown as `7`."""
    codes, spellings = [np.zeros(table.size, int)], []
    for header in by:
        (own, labels), cells = table.levels(header), whole.cells[header]
        if (own < 0).any():
            raise DataError(f"`{header}` is missing on {table.describe_rows(own < 0)}, so no fit would get those rows")
        firsts = np.unique(own, return_index=True)[1]
        spellings.append([cells[row].strip() for row in firsts] if isinstance(cells, list) else labels)
        codes.append(own)
    order = np.lexsort(codes[::-1])
    groups = np.split(order, 1 + np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)))
    return [
        (tuple(texts[own[rows[0]]] for texts, own in zip(spellings, codes[1:], strict=True)), rows) for rows in groups
    ]
