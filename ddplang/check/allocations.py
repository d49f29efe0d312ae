"""`allocations` leaves each row's masses as they are, and is built for a mixture that stands on its own."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.diagnostics import Diagnostic
from ddplang.ir.dependence import mixtures_in
from ddplang.ir.model import Allocations, Mixture, Program
from ddplang.ir.units import ROW


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic | str]:
    for mixture in program.mixtures:
        if mixture.allocations:
            yield _unit_variance(mixture.name, mixture.allocations, evaluator)
            yield from _misfits(program, mixture, mixture.allocations)


def _unit_variance(name: str, allocations: Allocations, evaluator: Evaluator) -> Diagnostic | str:
    if (sd := evaluator.number(allocations.sd)) == 1:
        return f"`allocations` leaves the masses of {name} unchanged: its sd is 1, so Phi(W) is uniform at every place"
    message = "the sd of `allocations` must be 1, " + ("and cannot be proved to be" if sd is None else f"not {sd:g}")
    note = "only then does a row that reaches a stick V take it with probability V"
    return Diagnostic("support", message, allocations.span, note, "write `sd = 1`; `range` sets how far rows agree")


def _misfits(program: Program, mixture: Mixture, allocations: Allocations) -> Iterator[Diagnostic]:
    for column in sorted(allocations.columns & program.responses, key=lambda each: each.name):
        note = "a row's place settles its component, which comes before its responses"
        message = f"`allocations` names the response `{column.name}`"
        yield Diagnostic("circular", message, allocations.span, note, "use another column")
    for latent in program.latents:
        if latent.per is not ROW and mixture.index in mixtures_in(latent.law.arguments):
            message = (
                f"`{latent.name}` is drawn once for each `{latent.per.name}`, but under `allocations` "
                f"`{mixture.name}` picks a component for each place"
            )
            note, mend = "one draw cannot have a different law in each row", "give its law shared parameters only"
            yield Diagnostic("type", message, latent.span, note, mend)
    if program.nests:
        message = "`allocations` is not built for a model in which a mixture's name is a group column"
        note, mend = "there, rows pick their components of several mixtures together", "keep the mixtures independent"
        yield Diagnostic("type", message, allocations.span, note, mend)
    if mixture.levels:
        note = "a group's masses have no order of sticks for the processes to meet"
        mend = f"give each group sticks of its own, as in `V({mixture.levels[0].column.name}) ~ Beta(1, 1)`"
        yield Diagnostic("type", "`allocations` is not built for `masses by`", allocations.span, note, mend)
