"""Refuses a key of `at` that would change nothing, since whoever gave it believes that the result is conditional on it.

Only what users pass is checked. The code behind a call may add whichever columns it likes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ddplang.design.bind import columns_in, covariates, recording_columns
from ddplang.diagnostics import UsageError
from ddplang.ir.dependence import ancestors, mixtures_in, parents, with_ancestors, with_outer
from ddplang.ir.entry import entering
from ddplang.ir.model import Column, Program
from ddplang.ir.units import ROW
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import given_columns, named_columns
from ddplang.posterior.targets import target_named
from ddplang.symbolic.expr import Expr


def _reach(program: Program, name: str) -> tuple[list[Expr], set[object]]:
    """The arguments behind a value; and the mixtures and laws through which it can tell of another."""
    target, own = target_named(program, name), [each for each in program.kernels if name in each.names]
    arguments = (target.law if target else own[0].law).arguments
    nodes = with_ancestors(program, arguments)
    itself = parents(program, [target.value]) if target and target.value else own
    return nodes, {*with_outer(program, mixtures_in(nodes)), *ancestors(program, arguments), *itself}


def read_by(program: Program, responses: Collection[str], named: Collection[str] = ()) -> set[Column]:
    """The covariates of these responses, their units, and the other responses that tell of them.

    Those of the others that are `named` bring their own covariates.
    """
    reaches = [_reach(program, name) for name in responses]
    nodes, shared = [node for each, _ in reaches for node in each], set().union(*(each for _, each in reaches))
    columns = {
        column.name: column for kernel in program.kernels if kernel.how != "between" for column in kernel.columns
    }
    others = {columns[name]: _reach(program, name) for name in columns if name in named and name not in responses}
    telling: set[Column] = set()
    while found := {column for column, (_, links) in others.items() if column not in telling and links & shared}:
        telling |= found
        nodes += [node for column in found for node in others[column][0]]
        shared = shared.union(*(others[column][1] for column in found))
    units = {each.per for each in program.mixtures if each.per and each.index in shared}
    units |= {level.column for each in program.mixtures if each.index in shared for level in each.levels}
    units = units.union(*(each.allocations.columns for each in program.mixtures if each.allocations))
    sticks = [stick for mixture in program.mixtures for stick in mixture.sticks]
    return program.plain(columns_in([*nodes, *sticks])) - {ROW, *map(columns.get, responses)} | units | telling


def require_effect(fitted: Fitted, at: object, read: Collection[Column], what: str, varied: Iterable[str] = ()) -> None:
    """`what` depends on the columns `read`, and the call itself sets those that are `varied`."""
    program, varied, read = fitted.program, set(varied), fitted.program.plain(read)
    usable = [column.name for column in program.columns if column in read and column.name not in varied]
    takes = f"`at` can give {', '.join(f'`{name}`' for name in usable)}" if usable else "leave `at` out"
    if at is not None and not isinstance(at, Mapping):
        if given_columns(fitted, at)[0].values.keys().isdisjoint(usable):
            raise UsageError(f"the table in `at` has no column that {what} depends on; {takes}")
        return
    for column in named_columns(program, at or {}):
        if column.name in varied:
            raise UsageError(f"`at` cannot fix `{column.name}`, which this call itself varies; {takes}")
        if column.name not in usable:
            recorded = recording_columns(program.kernels)
            reason = f"{what} does not depend on it"
            if column in program.responses:
                reason = f"it is a response that says nothing more of {what}"
            elif column in recorded - covariates(program):
                reason = "it only says how a response was recorded" + " (for an entry, use `after`)" * bool(
                    entering(program)
                )
            raise UsageError(f"`{column.name}` in `at` would have no effect: {reason}; {takes}")


def require_effect_on(fitted: Fitted, at: object, responses: Collection[str], varied: Iterable[str] = ()) -> None:
    what = f"the law of {', '.join(f'`{name}`' for name in responses)}"
    require_effect(fitted, at, read_by(fitted.program, responses, at if isinstance(at, Mapping) else ()), what, varied)
