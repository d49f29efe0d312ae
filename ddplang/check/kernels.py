"""Each kernel suits its columns."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.direction import direction
from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.diagnostics import Diagnostic
from ddplang.families.base import Distribution, Family
from ddplang.families.categorical import Cumulative
from ddplang.families.modifiers import Spike, Truncated
from ddplang.families.multinomial import Multinomial
from ddplang.ir.categories import WRITTEN_OUT, Cuts
from ddplang.ir.dependence import mixtures_in
from ddplang.ir.model import Kernel, Program
from ddplang.symbolic.expr import walk


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    for kernel in program.kernels:
        yield from _check_kernel(kernel, program)
        yield from _truncation_by_row(kernel, program)
        if isinstance(kernel.law, Cumulative):
            yield from _unsorted_cuts(kernel, kernel.law, Ranges(evaluator, by_type=True, hopeful=True))


def _check_kernel(kernel: Kernel, program: Program) -> Iterator[Diagnostic]:
    law = kernel.law
    discrete = law.discrete if isinstance(law, Distribution) else isinstance(law, Multinomial)
    for column in kernel.columns:
        whole = column.type in ("count", "flag", "group")
        if discrete and not whole and kernel.how != "between":
            problem, mend = "draws whole numbers", f"declare `data {column.name}: count`, or use a continuous kernel"
        elif whole and not discrete and not kernel.width and kernel.how != "between":
            problem, mend = "is continuous", "use a kernel for counts, or end this one with `rounded to 1`"
        elif column.type == "real" and kernel.how == "exact" and isinstance(law, Family) and law.scale == "log":
            problem, mend = "draws only positive values", f"declare `data {column.name}: positive`"
        else:
            continue
        message = f"`{law.name}` {problem}, but `{column.name}` is `{column.type}`"
        yield Diagnostic("support", message, kernel.span, "a kernel must suit its column's type", mend)


def _unsorted_cuts(kernel: Kernel, law: Cumulative, ranges: Ranges) -> Iterator[Diagnostic]:
    """Cuts rise along their axis if they follow `Sorted` draws. Those that are written out were compared in pairs."""
    written_out = law.level.data[1] == WRITTEN_OUT
    drawn = [each.stored for each in law.cuts.sources("variable") if isinstance(each.domain, Cuts)]
    if not written_out and direction(law.cuts, {law.level, *drawn}, ranges) != 1:
        message = f"the `cuts` of `{law.name}` do not provably rise from each to the next"
        note = "a level between two cuts in the wrong order would have a negative probability"
        mend = "draw them with `Sorted`; they may then be shifted, or multiplied by a positive number"
        yield Diagnostic("support", message, kernel.span, note, mend)


def _truncation_by_row(kernel: Kernel, program: Program) -> Iterator[Diagnostic]:
    """Rows that are seen only beyond a bound favour the components that reach it, and truncation ignores that."""
    law = kernel.law
    while isinstance(law, Spike):
        law = law.slab
    if not isinstance(law, Truncated):
        return
    owners = mixtures_in(kernel.law.arguments)
    mixtures = [mixture.name for mixture in program.mixtures if mixture.index in owners]
    sides = (law.lower, "lower", "delayed entry", "above"), (law.upper, "upper", "right truncation", "below")
    for bound, side, design, seen in sides if mixtures else ():
        limits = [each for each in walk(bound, stop=lambda node: node.op not in ("min", "max")) if each.known]
        if columns := ", ".join(sorted({f"`{column.name}`" for each in limits for column in each.sources("column")})):
            message = f"this truncates each component of `{mixtures[0]}` at {columns}, which is not {design}"
            note = (
                f"if rows are seen only {seen} their `{side}` bound, those with a tighter bound come more often from "
                "the components that reach it; here every row has the same masses, so the population's distribution "
                "would be estimated with bias"
            )
            way = "end the kernel with `entered at`" if side == "lower" else "use a kernel with no mixture"
            mend = f"for {design}, {way}; keep this only if the bound limits each component"
            yield Diagnostic("truncated-components", message, kernel.span, note, mend, "warning")
