"""An order on a process carries over to the response, and its tests can be answered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ddplang.analysis.direction import against_order, direction
from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.diagnostics import Diagnostic, Span
from ddplang.ir.dependence import mixtures_in, with_outer
from ddplang.ir.domains import Cells, Knots
from ddplang.ir.graph import climb
from ddplang.ir.likelihood import marginal
from ddplang.ir.model import Column, HeadComponent, Kernel, Process, Program, Tail, Test
from ddplang.ir.orders import cell_name
from ddplang.symbolic.expr import NAN, Expr, walk


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic | str]:
    ranges = Ranges(evaluator, by_type=True, hopeful=True)
    for kernel in program.kernels:
        nodes = set(walk(*kernel.law.arguments))
        orderings: dict[object, list[Process]] = {}
        for process in program.processes:
            if process.ordered and process.value in nodes:
                orderings.setdefault(_ordering(process), []).append(process)
        for processes in orderings.values():
            faults = [*_kernel_faults(kernel, processes, ranges), *_mass_faults(program, kernel, processes[0])]
            yield from faults
            if not faults:
                yield _proof(kernel, processes)
    for process in program.processes:
        if process.start and isinstance(process.domain, Cells) and (order := process.domain.order).cells:
            first = ", ".join(cell_name(order.cells[i]) for i in climb(len(order.cells), order.edges).first_cells)
            yield f"{process.name} climbs from its `start` at {first}"
        if process.along and direction(process.along, process.inputs, ranges) != 1:
            message = f"`along` does not provably rise with `{process.names[0]}`"
            note = f"between two knots `{process.name}` has its shape, and must not turn back"
            yield Diagnostic("order-support", message, process.span, note, "give a rising curve, in either direction")
    for test in program.tests:
        yield from _tie_faults(test, ranges)


def _ordering(process: Process) -> object:
    """Processes with the same ordering may share a kernel."""
    domain = process.domain
    if isinstance(domain, Knots):
        return domain.inputs, domain.direction
    assert isinstance(domain, Cells)
    return (domain.inputs, domain.order.trend) if domain.order.trend else domain.order


def _label(process: Process) -> str:
    if isinstance(process.domain, Cells):
        return f"the order `{process.domain.order.name}`"
    return f"the monotone `{process.name}`"


def _columns(process: Process) -> set[Column]:
    return process.value.sources("column")


def _span_of(argument: Expr, kernel: Kernel) -> Span:
    inside = set(walk(argument))
    spans = [span for written, span in kernel.argument_spans if written in inside and not written.known]
    exact = [span for written, span in kernel.argument_spans if written is argument]
    return (exact or spans or [kernel.span])[-1]


def _means(kernel: Kernel) -> tuple[Expr, ...]:
    laws = [marginal(kernel, name) for name in kernel.names]
    return tuple(law.mean() if law else NAN for law in laws)


def _kernel_faults(kernel: Kernel, processes: Sequence[Process], ranges: Ranges) -> Iterator[Diagnostic]:
    values, first = {process.value for process in processes}, processes[0]
    if any(process.of_mean for process in processes):
        ordered, claim = _means(kernel), f"the mean of `{kernel.law.name}` is not provably increasing"
        shifts_up = not against_order(kernel.law, values, ranges)  # then so does a mean with no closed form
        against = [m for m in ordered if m is NAN or not (shifts_up or direction(m, values, ranges) in (0, 1))]
    else:
        ordered, claim = kernel.law.arguments, f"`{kernel.law.name}` is not provably stochastically increasing"
        against = against_order(kernel.law, values, ranges)
    for argument in against:
        message = f"{claim} in `{first.name}` here"
        note = (
            "an order on a process orders the response only if raising the process shifts the whole kernel up; "
            "truncation keeps that only for families with a monotone likelihood ratio"
        )
        mend = f"let `{first.name}` raise the kernel's location, rate or probability, and nothing else"
        yield Diagnostic("order-kernel", message, _span_of(argument, kernel), note, mend)
    for argument in ordered:
        reached = walk(argument, stop=lambda node: node in values or node.op == "summary")
        for name in sorted(node.data.name for node in reached if node.op == "column" and node.data in _columns(first)):
            message = f"this also depends on `{name}` outside `{first.name}`, which can break {_label(first)}"
            note = "a second path can reverse the shift, or make the distributions cross, as unequal scales do"
            mend = f"let `{name}` reach the kernel only through `{first.name}`"
            if not first.of_mean and first.step:
                mend += ", or order the mean alone with `of = mean`"
            yield Diagnostic("order-leak", message, _span_of(argument, kernel), note, mend)


def _mass_faults(program: Program, kernel: Kernel, process: Process) -> Iterator[Diagnostic]:
    involved = with_outer(program, mixtures_in(kernel.law.arguments))
    for mixture in program.mixtures:
        uses = [("`per` names", {mixture.per}, mixture.span), ("`labelled by` names", {mixture.labels}, mixture.span)]
        parts: list[HeadComponent | Tail] = [*mixture.head, *filter(None, [mixture.tail])]
        for part in parts:
            uses.append(("the masses depend on", part.stick.sources("column"), part.span))
        uses += [("the masses depend on", {level.column}, level.span) for level in mixture.levels]
        for how, columns, span in uses if mixture.index in involved else ():
            for name in sorted(column.name for column in _columns(process) if column in columns):
                message = f"{how} `{name}`, which can break {_label(process)}"
                note = "ordered components give ordered mixtures only if every cell weighs them alike"
                yield Diagnostic("order-masses", message, span, note, f"keep `{name}` out of the masses")


def _proof(kernel: Kernel, processes: Sequence[Process]) -> str:
    first = processes[0]
    names = " and ".join(process.name for process in processes)
    of_mean = any(process.of_mean for process in processes)
    return (
        f"{'the mean of ' * of_mean}{', '.join(kernel.names)} obeys {_label(first).replace('`', '')}: "
        f"steps are never negative, {'that mean' if of_mean else 'the kernel'} "
        f"rises with {names}, and nothing else in it or in the masses depends on {', '.join(first.names)}"
    )


def _tie_faults(test: Test, ranges: Ranges) -> Iterator[Diagnostic]:
    def can_tie(process: Process | None) -> bool:
        return process is None or bool(process.step and ranges(process.step.value).has(0))

    if test.by == "mass" and not any(map(can_tie, test.processes)):
        message = f"`{test.name}` has no ties, so the null hypothesis has prior probability 0"
        note = "the distance is the mass of the components in which two cells differ, and here they all do"
        mend = "give the step a spike, `step = Spike(0, 0.8, HalfNormal(1))`, or test `by cdf`"
        yield Diagnostic("test-no-ties", message, test.span, note, mend)
