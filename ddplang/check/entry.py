"""Delayed entry is built for rows that are independent given one mixture."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.diagnostics import Diagnostic
from ddplang.families.base import Family
from ddplang.families.modifiers import family_of
from ddplang.ir.dependence import modelled_covariates
from ddplang.ir.entry import entering
from ddplang.ir.model import Kernel, Program


def _obstacles(program: Program, kernel: Kernel) -> Iterator[tuple[str, str]]:
    """What it is not built for, and what to do instead."""
    if kernel.columns[0].patterns:
        yield "a set of columns", "declare each time as a column of its own"
    if len(program.mixtures) > 1:
        yield "a model with several mixtures", "put all the locations in one mixture"
    for mixture in (each for each in program.mixtures if each.per):
        yield "a mixture with `per`", f"drop `per` from `{mixture.name}`, and give each unit an effect by level"
    for level in (each for mixture in program.mixtures for each in mixture.levels):
        yield "a mixture with `masses by`", f"let sticks vary by group, as in `V({level.column.name}) ~ Beta(1, 1)`"
    for latent in program.latents:
        yield "a model with `latent` draws", f"make `{latent.name}` a location, or a process by level"
    for column in sorted(modelled_covariates(program), key=lambda each: each.name):
        yield "a model in which a kernel reads a response", f"drop the kernel of `{column.name}`, and fill its blanks"
    if not isinstance(family_of(kernel.law), Family) or kernel.columns[0].type == "group":  # type: ignore[arg-type]
        yield f"`{kernel.law.name}`", "use a family of numbers"


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    note = "the chance of being seen is worked out for single rows, from their columns and one mixture"
    for kernel in entering(program.written):
        for what, mend in _obstacles(program, kernel):
            yield Diagnostic("type", f"`entered at` is not built for {what}", kernel.span, note, mend)
            return
