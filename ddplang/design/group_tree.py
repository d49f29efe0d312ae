"""The groups of `masses by` that some rows belong to, each under the group one level up."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from operator import attrgetter

import numpy as np

from ddplang.design.columns import Columns
from ddplang.design.design import Design, hashed
from ddplang.design.groups import equal_groups
from ddplang.diagnostics import DataError
from ddplang.ir.model import Column, Mixture

# A level's number, from 0, and a label.
Group = tuple[int, str]


@dataclass(frozen=True)
class GroupTree:
    """Each array has a number for each *node*, and parents come first.

    The first nodes are *roots*, which stand for the mixture's own masses. There is one root, unless those masses
    depend on columns; then each outermost group has its own.
    """

    roots: int
    parents: np.ndarray
    depths: np.ndarray  # the number of its level
    keys: np.ndarray  # from its label, so that a new group is the same whichever others are asked for
    stored: np.ndarray  # its place among `fitted_groups`, or -1
    leaves: np.ndarray  # for each of the rows, its innermost node; a root if it names no group


def _labels(design: Design, column: Column, rows: np.ndarray) -> list[str]:
    """Empty where a row has none."""
    if not design.has(column.leaf):
        return [""] * len(rows)
    distinct = design.distinct((column.leaf,))
    return [distinct.cells[position][0] for position in distinct.positions[rows]]


def fitted_groups(design: Design, mixture: Mixture) -> list[Group]:
    """Those whose masses a draw keeps, in order."""
    cells = (design.fitted.distinct((level.column.leaf,)).cells for level in mixture.levels)
    return [(depth, label) for depth, own in enumerate(cells) for (label,) in own]


def fitted_values(design: Design, inner: Column, outer: Column) -> dict[str, str]:
    """For each fitted group of one column, the value of another that does not change within it."""
    rows = design.fitted.distinct((inner.leaf,)).examples
    return dict(zip(_labels(design.fitted, inner, rows), _labels(design.fitted, outer, rows), strict=True))


def _path(labels: Sequence[str], parents: Sequence[dict[str, str]]) -> list[Group]:
    """An outer group that a row leaves out is that of its fitted group; or else it is new, and has only this one."""
    path = list(labels)
    for depth in range(len(path) - 1, 0, -1):
        if path[depth] and not path[depth - 1]:
            path[depth - 1] = parents[depth - 1].get(path[depth], f"\0{path[depth]}")
    return [(depth, label) for depth, label in enumerate(path) if label]


def nested_columns(mixture: Mixture) -> Iterator[tuple[Column, Column]]:
    """Each level's column, after each column that decides the masses above it and so cannot change within it."""
    above = sorted(
        {c for stick in mixture.sticks_above_levels for c in stick.sources("column")}, key=attrgetter("name")
    )
    for level in mixture.levels:
        yield from ((outer, level.column) for outer in above)
        above.append(level.column)


def _require_nested(design: Design, outer: Column, inner: Column) -> None:
    """Of new rows, among themselves and with the fitted ones."""
    if design.fitted is design or not design.has(outer.leaf, inner.leaf):
        return
    known, rows = fitted_values(design, inner, outer), design.distinct((outer.leaf, inner.leaf)).examples
    for label, value in zip(_labels(design, inner, rows), _labels(design, outer, rows), strict=True):
        if label and value and known.setdefault(label, value) != value:
            raise DataError(
                f"`{outer.name}` cannot be both `{known[label]}` and `{value}` where `{inner.name}` is `{label}`: it "
                f"decides the masses that those of a `{inner.name}` lie around",
                f"leave one of the two columns out, or name a new `{inner.name}` for each value of `{outer.name}`",
            )


def with_outer_values(design: Design, given: Columns, needed: Collection[Column]) -> Columns:
    """A fitted group brings the needed columns that do not change within it."""
    pairs = [pair for mixture in design.program.mixtures for pair in nested_columns(mixture)]
    for outer, inner in reversed(pairs):
        if outer in needed and outer.name not in given.values and inner.name in given.values:
            fitted = design.distinct((inner.leaf,))
            examples = dict(zip(fitted.cells, fitted.examples, strict=True))
            own = design.at(given).distinct((inner.leaf,))
            if all(cell in examples for cell in own.cells):
                rows = np.array([examples[cell] for cell in own.cells])[own.positions]
                labels = {name: each for name, each in design.columns.labels.items() if name == outer.name}
                values = {outer.name: design.columns.values[outer.name][rows]}
                given = replace(given, values=given.values | values, labels=given.labels | labels)
    return given


def group_tree(design: Design, mixture: Mixture, rows: np.ndarray, unnamed: Collection[Column] = ()) -> GroupTree:
    """The rows are taken to name no group of the `unnamed` columns, nor of any within those."""
    for outer, inner in nested_columns(mixture):
        _require_nested(design, outer, inner)
    columns = list(takewhile(lambda column: column not in unnamed, (level.column for level in mixture.levels)))
    kinds = equal_groups((design.distinct((each.leaf,)).positions[rows] for each in columns), len(rows))
    examples = rows[np.unique(kinds, return_index=True)[1]]
    known = [fitted_values(design, inner, outer) for outer, inner in pairwise(columns)]
    labels = [_labels(design, each, examples) for each in columns]
    paths = [_path([each[k] for each in labels], known) for k in range(len(examples))]
    above = {inner: outer for path in paths for outer, inner in pairwise(path)}
    # Siblings stand together, so that what depends only on their parent is worked out once.
    groups = [each[-1] for each in sorted({(*p[: k + 1],) for p in paths for k in range(len(p))}, key=_by_depth)]
    varies = any(stick.sources("column") for stick in mixture.sticks_above_levels)
    roots = max(1, varies * (len(groups) - len(above)))
    node = {group: roots + k for k, group in enumerate(groups)}
    parents = [node[above[group]] if group in above else k * varies for k, group in enumerate(groups)]
    places = {group: k for k, group in enumerate(fitted_groups(design, mixture))}

    def by_node(numbers: Sequence[int]) -> np.ndarray:
        return np.array([*[-1] * roots, *numbers], np.int64)

    return GroupTree(
        roots,
        by_node(parents),
        by_node([depth for depth, _ in groups]),
        by_node([hashed(group) for group in groups]),
        by_node([places.get(group, -1) for group in groups]),
        np.array([node[path[-1]] if path else 0 for path in paths], np.int64)[kinds],
    )


def _by_depth(path: tuple[Group, ...]) -> tuple[int, tuple[Group, ...]]:
    return len(path), path
