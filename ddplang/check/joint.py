"""Responses and latent draws that kernels read make a valid joint model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from graphlib import CycleError
from itertools import product

from ddplang.analysis.direction import against_order
from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges
from ddplang.check import domains
from ddplang.diagnostics import DataError, Diagnostic
from ddplang.families.base import Distribution
from ddplang.ir.dependence import (
    Giver,
    ancestors,
    in_order,
    mixtures_in,
    modelled_covariates,
    parents,
    through_latents,
    with_ancestors,
    with_outer,
)
from ddplang.ir.likelihood import marginal
from ddplang.ir.model import Kernel, Process, Program, Requirement, Unobserved, Variable, flattened
from ddplang.ir.units import ROW, units_of
from ddplang.ir.unobserved import mapped, with_values
from ddplang.symbolic.expr import Expr, item, walk


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    try:
        in_order(program)
    except CycleError as error:
        yield _circle(error.args[1])
        return
    yield from _read_too_early(program)
    yield from _unit_faults(program)
    yield from _support_faults(program, evaluator)
    ranges = Ranges(evaluator, by_type=True, hopeful=True)
    for process, kernel in product((each for each in program.processes if each.ordered), program.kernels):
        yield from _order_faults(program, process, kernel, ranges)


def _name(giver: Giver) -> str:
    return ", ".join(giver.names) if isinstance(giver, Kernel) else giver.variables[0].name.partition("[")[0]


def _circle(givers: list[Giver]) -> Diagnostic:
    message = "the kernels read each other in a circle: " + " -> ".join(f"`{_name(each)}`" for each in givers)
    note = "a response can be a covariate only of those that are drawn after it"
    mend = "take one of them out of another's kernel, or model them jointly with `MvNormal`"
    return Diagnostic("circular", message, givers[0].span, note, mend)


def _read_too_early(program: Program) -> Iterator[Diagnostic]:
    """Components, units and labels come before any value of a row."""
    note = "a row's unit and component are settled before its responses and latent draws"
    for mixture in program.mixtures:
        for giver in parents(program, mixture.sticks):
            mend = f"let the kernel of `{_name(giver)}` use the locations; `at` then weighs the components by it"
            yield Diagnostic("circular", f"the masses depend on `{_name(giver)}`", mixture.span, note, mend)
    uses = [("per", each.per, each.span) for each in program.with_units]
    uses += [("masses by", level.column, level.span) for mixture in program.mixtures for level in mixture.levels]
    for word, column, span in uses + [("labelled by", each.labels, each.span) for each in program.mixtures]:
        if column in program.responses:
            yield Diagnostic(
                "circular", f"`{word}` names the response `{column.name}`", span, note, "use another column"
            )
    for variable in program.variables:
        for giver in (each for each in parents(program, variable.law.arguments) if isinstance(each, Unobserved)):
            message = f"the prior of `{variable.name}` uses the latent draw `{_name(giver)}`"
            mend = f"declare `{variable.name}` with `latent` too"
            yield Diagnostic("type", message, variable.span, "parameters are drawn before any row or unit", mend)
    for kernel in (each for each in program.kernels if each.how == "between"):
        for column in sorted(modelled_covariates(program).intersection(kernel.columns), key=lambda each: each.name):
            message, why = f"`{column.name}` is used as a covariate", f"it only says how `{_name(kernel)}` was recorded"
            yield Diagnostic("circular", message, kernel.span, why, "leave it out of the kernels")


def _unit_faults(program: Program) -> Iterator[Diagnostic]:
    """A unit has one draw, so it needs one law. That its columns agree is for the data to show."""
    for latent in (each for each in program.latents if each.per is not ROW):
        arguments, mend = latent.law.arguments, f"drop `per {latent.per.name}`"
        by_row = [
            (f"`{mixture.name}` picks a component", f"write `mixture {mixture.name} per {latent.per.name}`")
            for mixture in program.mixtures
            if mixture.index in mixtures_in(arguments) and not mixture.per
        ]
        by_row += [
            (f"`{_name(giver)}` is drawn", mend)
            for giver in parents(program, arguments)
            if isinstance(giver, Kernel) or giver.domain == units_of(ROW)
        ]
        for what, mend in by_row:
            message = f"`{latent.name}` is drawn once for each `{latent.per.name}`, but {what} for each row"
            yield Diagnostic("type", message, latent.span, "one draw cannot have a different law in each row", mend)


def _support_faults(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic]:
    """A modelled covariate can be any value that its kernel gives, and not only one that was recorded."""
    values: dict[Expr, Expr] = {}
    for kernel in (each for each in in_order(program) if isinstance(each, Kernel)):
        for name, column in zip(kernel.names, kernel.columns, strict=False):
            if column in modelled_covariates(program) and column.type != "group" and (law := marginal(kernel, name)):
                values[column.leaf] = _draw_of(name, mapped(law, lambda each: _drawn(each, values)), kernel)

    def with_draws(requirement: Requirement) -> Requirement:
        subject, guard = mapped((requirement.subject, requirement.guard), lambda each: _drawn(each, values))
        return replace(requirement, subject=subject, guard=guard)

    pairs = ((each, with_draws(each)) for each in program.requirements if values and each.code == "support")
    if changed := tuple(new for old, new in pairs if flattened(new.subject) != flattened(old.subject)):
        mend = "a covariate with a kernel can be any value that the kernel gives, so choose one that keeps it in range"
        for error in domains.judged(replace(program, requirements=changed), evaluator).errors:
            yield replace(error, help=mend)


def _draw_of(name: str, law: Distribution, kernel: Kernel) -> Expr:
    variable = Variable(name, law, kernel.span, domain=units_of(ROW), scale=law.scale)
    return variable.from_stored(item(variable.leaf, units_of(ROW).position))


def _drawn(node: Expr, values: dict[Expr, Expr]) -> Expr:
    try:
        return with_values(node, values)
    except DataError:  # it is read in a way that only recorded values can be
        return node


def _order_faults(program: Program, process: Process, kernel: Kernel, ranges: Ranges) -> Iterator[Diagnostic]:
    """What `check.order` leaves: the paths through latent draws, and the weight that a response gives to components."""
    nodes = through_latents(program, kernel.law.arguments)
    if process.value not in walk(*nodes):
        return
    columns, involved = process.value.sources("column"), with_outer(program, mixtures_in(nodes))
    direct = with_outer(program, mixtures_in(kernel.law.arguments))
    note = "ordered components give ordered mixtures only if every cell weighs them alike"
    weighing = [each for each in ancestors(program, nodes) if isinstance(each, Kernel)]
    for other in (each for each in weighing if mixtures_in(with_ancestors(program, each.law.arguments))):
        read = {column for each in with_ancestors(program, other.law.arguments) for column in each.sources("column")}
        for name in sorted(column.name for column in columns & {*other.columns, *read}):
            message = f"`{name}` is ordered, but the kernel of `{_name(other)}` lets it tell the components apart"
            mend = f"give `{_name(other)}` a kernel with no locations"
            yield Diagnostic("order-masses", message, other.span, note, mend)
    for mixture in (program.mixtures[index] for index in sorted(involved - direct)):
        used = {mixture.per, mixture.labels}.union(*(stick.sources("column") for stick in mixture.sticks))
        used |= {level.column for level in mixture.levels}
        for name in sorted(column.name for column in columns & used):
            message = f"`{name}` is ordered, and the masses or units of `{mixture.name}` depend on it"
            yield Diagnostic("order-masses", message, mixture.span, note, f"keep `{name}` out of the masses")
    if latents := [each for each in ancestors(program, kernel.law.arguments) if isinstance(each, Unobserved)]:
        yield from _latent_order_faults(program, process, [*latents, kernel], ranges)


def _latent_order_faults(
    program: Program, process: Process, givers: list[Giver], ranges: Ranges
) -> Iterator[Diagnostic]:
    """An order passes from a latent draw to whatever provably rises with it."""
    columns = process.value.sources("column")
    rising = {each.value for each in program.processes if each.ordered and each.domain == process.domain}
    for giver in givers:
        arguments, own = giver.law.arguments, set(rising)
        if isinstance(giver, Unobserved) and not own.isdisjoint(walk(*arguments)):
            rising.update(giver.reads)
        if isinstance(giver, Kernel) and process.value in walk(*arguments) and own.isdisjoint(_reads(givers)):
            continue
        if against_order(giver.law, own, ranges):
            message = f"`{_name(giver)}` is not provably stochastically increasing in `{process.name}`"
            note = (
                "an order passes through a latent draw only if it shifts that draw up, and the draw shifts the kernel"
            )
            yield Diagnostic("order-kernel", message, giver.span, note, "let each raise a location, and nothing else")
        reached = walk(*arguments, stop=partial(_ends_a_path, own | _reads(givers)))
        for name in sorted(node.data.name for node in reached if node.op == "column" and node.data in columns):
            message = f"`{_name(giver)}` also depends on `{name}` outside `{process.name}`, which can break its order"
            note = "a second path can reverse the shift, or make the distributions cross"
            yield Diagnostic(
                "order-leak", message, giver.span, note, f"let `{name}` enter only through `{process.name}`"
            )


def _ends_a_path(ends: set[Expr], node: Expr) -> bool:
    return node in ends or node.op == "summary"


def _reads(givers: list[Giver]) -> set[Expr]:
    return {value for each in givers if isinstance(each, Unobserved) for value in each.reads}
