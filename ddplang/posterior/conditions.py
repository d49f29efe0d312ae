"""Refuses a key of `at` that would change nothing, since whoever gave it believes that the result is conditional on it.

Only what users pass is checked. The code behind a call may add whichever columns it likes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ddplang.design.bind import columns_in, covariates
from ddplang.diagnostics import UsageError
from ddplang.ir.likelihood import marginal
from ddplang.ir.model import Column, Program
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import given_columns, named_columns


def read_by(program: Program, responses: Collection[str]) -> set[Column]:
    """The covariates of these responses, and the units of the mixtures that they depend on."""
    laws = [marginal(k, name) or k.law for k in program.kernels for name in k.names if name in responses]
    arguments = [each for law in laws for each in law.arguments]
    owners = {variable.mixture for each in arguments for variable in each.sources("variable")}
    owners |= {index for each in arguments for index in each.sources("kind")}
    sticks = [stick for mixture in program.mixtures for stick in mixture.sticks]
    return columns_in([*arguments, *sticks]) | {m.per for m in program.mixtures if m.per and m.index in owners}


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
            recorded = columns_in(each for k in program.kernels if k.observation for each in k.observation.arguments)
            reason = f"{what} does not depend on it"
            if column in program.responses:
                reason = "it is a response, and `at` cannot condition on one"
            elif column in recorded - covariates(program):
                reason = "it only says how a response was recorded"
            raise UsageError(f"`{column.name}` in `at` would have no effect: {reason}; {takes}")


def require_effect_on(fitted: Fitted, at: object, responses: Collection[str], varied: Iterable[str] = ()) -> None:
    what = f"the law of {', '.join(f'`{name}`' for name in responses)}"
    require_effect(fitted, at, read_by(fitted.program, responses), what, varied)
