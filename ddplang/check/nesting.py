"""Mixtures that name each other make a valid model, and one that is built."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.sticks import pitman_yor
from ddplang.diagnostics import Diagnostic
from ddplang.ir.model import Mixture, Program
from ddplang.ir.nesting import NOT_BUILT


def _unit_faults(mixture: Mixture, program: Program) -> Iterator[Diagnostic]:
    for outer in (program.mixtures[index] for index in mixture.masses_given):
        if mixture.per and not outer.per:
            message = (
                f"`{mixture.name}` picks a component for each `{mixture.per.name}`, but its masses depend on "
                f"`{outer.name}`, which picks one for each row"
            )
            mend = f"give `{outer.name}` a `per`, or drop that of `{mixture.name}`"
            yield Diagnostic("type", message, mixture.span, "one unit cannot have different masses in each row", mend)


def _obstacles(mixture: Mixture, ranges: Ranges) -> Iterator[tuple[str, str]]:
    """What is not built, and what to do instead."""
    if mixture.tail and mixture.tail.null and (mixture.masses_given or mixture.tail.limit is None):
        yield "`null` in these masses, which are tied to another mixture,", "make the last stick 1, in place of `null`"
    if mixture.tail and mixture.tail.concentration and not pitman_yor(mixture.tail, ranges):
        yield "`masses by` a mixture around these sticks", "use `dirichlet`, `pitman_yor` or `Dirichlet` masses"
    for level in mixture.levels:
        mend = f"let the sticks depend on `{level.column.name}`, as in `V({level.column.name}) ~ Beta(1, 1)`"
        yield f"`masses by {level.column.name}` in a mixture that names another, or is named by one", mend


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    ranges = Ranges(Evaluator(), by_type=True, hopeful=True)
    for nest in program.nests:
        for mixture in (program.mixtures[index] for index in nest.mixtures):
            yield from _unit_faults(mixture, program)
            for what, mend in _obstacles(mixture, ranges):
                yield Diagnostic("type", f"{what} is not built", mixture.span, NOT_BUILT, mend)
