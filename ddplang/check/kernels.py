"""Each kernel suits its columns."""

from __future__ import annotations

from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.diagnostics import Diagnostic
from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Spike, Truncated
from ddplang.ir.model import Kernel, Program
from ddplang.symbolic.expr import walk


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    for kernel in program.kernels:
        yield from _check_kernel(kernel, program)
        yield from _truncation_by_row(kernel, program)


def _check_kernel(kernel: Kernel, program: Program) -> Iterator[Diagnostic]:
    law = kernel.law
    discrete = isinstance(law, Distribution) and law.discrete
    for column in kernel.columns:
        whole = column.type in ("count", "flag")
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


def _truncation_by_row(kernel: Kernel, program: Program) -> Iterator[Diagnostic]:
    """Rows that are seen only beyond a bound favour the components that reach it, and truncation ignores that."""
    law = kernel.law
    while isinstance(law, Spike):
        law = law.slab
    if not isinstance(law, Truncated):
        return
    leaves = {leaf for argument in kernel.law.arguments for leaf in argument.leaves}
    owners = {leaf.data.mixture if leaf.op == "variable" else leaf.data for leaf in leaves}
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
            mend = f"for {design}, use a kernel with no mixture; keep this only if the bound limits each component"
            yield Diagnostic("truncated-components", message, kernel.span, note, mend, "warning")
