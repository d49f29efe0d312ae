"""Gives a variable to each value of a response that another kernel reads, but that a row does not record exactly.

Blank, censored and rounded values are then what a latent draw is: a variable for each row, with its law among the rows'
terms. The kernels of the completed program read a recorded value where there is one, and the variable elsewhere.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, TypeVar

from ddplang.diagnostics import DataError
from ddplang.families.base import Distribution
from ddplang.families.modifiers import Spike
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import in_order
from ddplang.ir.domains import Cells, Levels
from ddplang.ir.joint import known_array
from ddplang.ir.likelihood import Filled, marginal, presence, record
from ddplang.ir.model import Column, Drawn, Kernel, Program, Unobserved, Variable
from ddplang.ir.units import ROW, rows_where
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ZERO,
    Expr,
    equal,
    item,
    maximum,
    minimum,
    substitute,
    walk,
    where,
)

Law = TypeVar("Law")


def mapped(law: Law, change: Callable[[Expr], Expr]) -> Law:
    """The same law with each of its arguments changed."""

    def changed(part: Any) -> Any:
        if isinstance(part, Expr):
            return change(part)
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        if isinstance(part, Column) or not is_dataclass(part) or isinstance(part, type):
            return part
        old = {each.name: getattr(part, each.name) for each in fields(part)}
        new = {name: changed(value) for name, value in old.items()}
        return part if new == old else replace(part, **new)

    return changed(law)


def with_values(root: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """With random values in place of columns or of latent draws. The levels that they pick are looked up as it runs."""
    columns = {node.data: value for node, value in values.items() if node.op == "column"}

    def is_of_data(node: Expr) -> bool:
        return node.known and not node.operator.numpy

    looked_up = {
        node: _looked_up(node, read, columns)
        for node in walk(root, stop=is_of_data)
        if is_of_data(node) and node.op != "column" and (read := node.sources("column") & columns.keys())
    }
    return substitute(root, {**values, **{node: value for node, value in looked_up.items() if value}})


def _looked_up(node: Expr, read: set[Column], values: Mapping[Column, Expr]) -> Expr | None:
    column, *others = sorted(read, key=lambda each: each.name)
    value = values[column]
    if node.op == "is_level":
        return equal(value, item(known_array("code", (column, node.data)), 0))
    if node.op == "position" and ROW in node.sources("column"):
        return None  # of the column's own blanks, which stay where they are
    has_levels = node.op == "position" and isinstance(node.data, Levels | Cells) and column.type in ("group", "flag")
    if not has_levels or others or [each for each in node.args if column in each.sources("column")] != [column.leaf]:
        raise DataError(
            f"`{column.name}` has values that must be drawn or integrated out, which is not built for the way in which "
            "this model reads it: it can enter expressions and `Linear`, and a group or a flag can be the one modelled "
            "column of a process by level",
            f"record or give `{column.name}` in every row, or read it in one of those ways",
        )
    rest = tuple(each for each in node.args if each is not column.leaf)
    table = known_array("positions", (node.data, column))  # the number of levels, and then a run for each of the rest
    levels, run = item(table, 0), Levels(rest, ()).position if rest else ZERO
    return item(table, 1 + run * levels + minimum(maximum(value, 0), levels - 1))


def not_recorded(kernel: Kernel) -> tuple[Expr, ...]:
    """For each response, the rows that lack its exact value."""
    present = presence(kernel)
    if kernel.observation is None:
        return tuple(1 - each for each in present)
    return (1 - where(present[0], record(kernel).exact, 0),)


def completed(program: Program, drawn: Collection[Kernel]) -> Program:
    """With variables for the unrecorded values of the `drawn` kernels. Its unobserved values come in order."""
    values: dict[Expr, Expr] = {}
    kernels, unobserved = {}, []
    for giver in in_order(program):
        law: Any = mapped(giver.law, partial(with_values, values=values)) if values else giver.law
        if isinstance(giver, Unobserved):
            unobserved.append(replace(giver, law=law))
            continue
        kernels[giver] = kernel = replace(giver, law=law)
        if giver in drawn:
            blanks = _blanks(kernel)
            pairs = zip(kernel.columns, blanks, strict=True)
            own = {column.leaf: where(blank.rows, blank.values[0], column.leaf) for column, blank in pairs}
            kernels[giver] = Filled(**vars(kernel), values=tuple(own.values()))
            unobserved, values = unobserved + blanks, values | own
    variables = [variable for each in unobserved for variable in each.variables]
    # Only these can join a normal block, which takes the bounds of any other to be those of a prior.
    free = [each for each in variables if each.scale != "identity" or each.law.bounds == (NEG_INF, INF)]  # type: ignore[union-attr]
    return replace(
        program,
        variables=(*program.variables, *variables),
        drawn=(*program.drawn, *(Drawn(each.from_stored(each.stored), each) for each in free)),
        kernels=tuple(kernels[each] for each in program.kernels),
        unobserved=tuple(unobserved),
    )


def _blanks(kernel: Kernel) -> list[Unobserved]:
    law, is_plain = kernel.law, not kernel.columns[0].patterns
    is_scalar = isinstance(law, Distribution) and (law.discrete or not isinstance(law, Spike))
    if not (is_plain and (is_scalar or isinstance(law, Elliptical))):
        raise DataError(
            f"another kernel reads `{kernel.names[0]}`, which some rows do not record exactly, and drawing such values "
            f"is not built for this `{law.name}`",
            "record it in every row, or give each such covariate a scalar kernel with no spike",
        )
    limits = (NEG_INF, INF)
    if kernel.observation:
        present, seen = presence(kernel)[0], record(kernel)
        limits = (where(present, seen.low, NEG_INF), where(present, seen.high, INF))
    found = []
    for name, rows in zip(kernel.names, not_recorded(kernel), strict=True):
        margin = marginal(kernel, name)
        assert margin
        variable = Variable(f"{name}.blank", margin, kernel.span, domain=rows_where(rows), scale=margin.scale)
        found.append(Unobserved((variable,), margin, rows, limits))
    return found


def filled_values(program: Program) -> dict[Expr, Expr]:
    """What stands for each drawn column in a completed program."""
    kernels = (kernel for kernel in program.kernels if isinstance(kernel, Filled))
    return {column.leaf: value for each in kernels for column, value in zip(each.columns, each.values, strict=True)}
