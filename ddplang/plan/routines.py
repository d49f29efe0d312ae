"""Routines: the model-specific arithmetic that the code generator writes out and the runtime calls."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ddplang.families.base import Distribution
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.categories import Cuts
from ddplang.ir.domains import Domain
from ddplang.ir.joint import known_array
from ddplang.ir.likelihood import Piece
from ddplang.ir.model import Variable, element_of
from ddplang.symbolic.expr import KEY, ONE, Expr, fold, item, roughly

Scope = Domain | Literal["rows"] | None


@dataclass(frozen=True)
class Add:
    """out[index] += value, once or for every row or element of the scope, and for each position `across` axes."""

    index: Expr
    value: Expr
    over: Scope = None
    only_if: Expr = ONE
    across: tuple[Expr, ...] = ()
    ranges: tuple[tuple[Expr, tuple[Expr, Expr]], ...] = ()  # the start and stop of an index that covers only part


@dataclass(frozen=True)
class Put:
    """For each row, its place in one channel of `out` gets the sum of these values, and of each `across` axes.

    A channel that is an expression in those indices is another at each position, and has no other value.
    """

    channel: int | Expr
    value: Expr
    only_if: Expr = ONE
    across: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Draw:
    """Gives a variable its stored values where it has NaN. A single `value` may be a whole array."""

    variable: Variable
    values: tuple[Expr, ...]


Statement = Add | Put | Draw


@dataclass(frozen=True)
class Routine:
    """`mixture` is the one whose slot is at `at`; the slots of any others are looked up by row.

    A rough one works in single precision, on a table in single precision, and so are the numbers that it puts.
    """

    name: str = field(compare=False)
    purpose: str = field(compare=False)
    mixture: int | None
    statements: tuple[Statement, ...]
    is_rough: bool = False


def size_of(domain: Domain) -> Expr:
    return Expr("size", data=domain)


def by_row(name: str, purpose: str, mixture: int | None, pieces: Iterable[Piece]) -> Routine:
    return Routine(name, purpose, mixture, tuple(Put(0, each.value, each.only_if, each.across) for each in pieces))


def roughened(routine: Routine) -> Routine:
    statements = (
        each if isinstance(each, Draw) else replace(each, value=roughly(each.value)) for each in routine.statements
    )
    return Routine(f"rough_{routine.name}", routine.purpose, routine.mixture, tuple(statements), is_rough=True)


def prior_draws(name: str, mixture: int | None, variables: Sequence[Variable]) -> Routine:
    """A level's key comes from its label, so it gets the same draw whichever other levels are asked for."""
    statements = []
    for tag, variable in enumerate(variables):
        law, key, domain = variable.law, fold(KEY, tag), variable.domain
        if variable.levels:
            key = fold(key, item(known_array("keys", variable.levels), element_of(variable.levels)))
        if isinstance(law, Distribution):
            key = fold(key, element_of(domain)) if domain and not variable.levels else key
            drawn = variable.to_stored(law.finite.draw(key))
            values: tuple[Expr, ...] = (domain.in_order(drawn) if isinstance(domain, Cuts) else drawn,)
        else:
            values = (law.finite.draw_block(key) if isinstance(law, ArrayLaw) else law.draw(key),)
        statements.append(Draw(variable, values))
    return Routine(name, "Draws from the prior whatever is NaN.", mixture, tuple(statements))
