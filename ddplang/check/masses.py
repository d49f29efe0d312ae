"""The masses sum to 1, and whether the mixture is free enough to learn any distribution."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.growth import changes_with_index
from ddplang.analysis.means import LAST_DIVERGENT, Means, scenarios
from ddplang.analysis.ranges import Ranges
from ddplang.analysis.sticks import last_stick, pitman_yor
from ddplang.diagnostics import Diagnostic
from ddplang.families.base import Distribution
from ddplang.families.discrete import BetaBinomial, Binomial
from ddplang.families.modifiers import family_of
from ddplang.ir.dependence import mixtures_of
from ddplang.ir.model import Mixture, Program
from ddplang.symbolic.expr import ZERO, walk

_NULL = "add `null`, a component that takes whatever mass is left"


def check(program: Program, evaluator: Evaluator) -> Iterator[Diagnostic | str]:
    for mixture in program.mixtures:
        ranges = Ranges(evaluator, by_type=True, hopeful=True)
        result = _exhaustion(mixture, ranges)
        given = " and ".join(program.mixtures[index].name for index in mixture.masses_given)
        claim = f"the masses of {mixture.name} sum to 1{f' at each component of {given}' if given else ''}"
        around = "they are a Dirichlet process around others, of which " * bool(
            mixture.tail and mixture.tail.concentration
        )
        yield f"{claim}: {around}{result}" if isinstance(result, str) else result
        above = f"those of {mixture.name}"
        for level in mixture.levels if isinstance(result, str) else ():
            yield f"the masses of each {level.column.name} sum to 1: they are a Dirichlet process around {above}"
            above = f"those of its {level.column.name}"
        yield from _full_support(mixture, program, ranges)


def _exhaustion(mixture: Mixture, ranges: Ranges) -> Diagnostic | str:
    tail = mixture.tail
    if tail is None:
        if any(ranges(component.stick).low >= 1 for component in mixture.head):
            return "the last head component takes what the others leave"
        message = f"the head of `{mixture.name}` leaves mass over"
        mend = "add a `tail`, or remove the last component's `V` so that it takes what is left"
        return Diagnostic("mass-not-exhausted", message, mixture.head[-1].span, "no stick is surely 1", mend)
    if tail.components:
        return "Dirichlet masses do, on any number of components"
    if tail.null:
        return "the null component takes what the sticks leave"
    if last := last_stick(tail, ranges):
        return f"stick {last} is surely 1"
    message = f"the sticks of `{mixture.name}` leave mass over"
    if tail.limit is not None:
        note = "there are finitely many, and none is surely 1"
        return Diagnostic("mass-not-exhausted", message, tail.span, note, f"{_NULL}, or make the last stick 1")
    if urn := pitman_yor(tail, ranges):
        if urn[1] is ZERO:
            return "the sticks are i.i.d. Beta(1, M), with mean 1/(1+M)"
        return "the sticks are Beta(1-d, M+hd), whose means fall as 1/h, and their sum diverges"
    if (least := Means(ranges).least(tail.stick)) >= LAST_DIVERGENT:
        everywhere = " at every value of the columns" * bool(tail.stick.sources("column"))
        if not changes_with_index(tail.stick):
            return f"the sticks are i.i.d. with a positive mean{everywhere}"
        return f"the mean of stick h is at least {least}{everywhere}, so the sum of the means diverges"
    for position, scenario in enumerate(scenarios(tail.stick, ranges)):
        if position and ranges.exhausted:
            break
        if (most := Means(scenario).most(tail.stick)) < LAST_DIVERGENT and not last_stick(tail, scenario):
            sometimes = "for some values of the columns or shared parameters, " * bool(position)
            note = f"{sometimes}the mean of stick h is {most}, so the sum of the means converges"
            mend = f"{_NULL}, or let the sticks fall no faster than 1/h" + " wherever they are read" * bool(position)
            return Diagnostic("mass-not-exhausted", message, tail.span, note, mend)
    note = "they do exactly when the sum of the sticks' means diverges, and its growth could not be worked out"
    message = f"it cannot be proved that the masses of `{mixture.name}` sum to 1"
    return Diagnostic("mass-unproven", message, tail.span, note, _NULL)


def _full_support(mixture: Mixture, program: Program, ranges: Ranges) -> Iterator[Diagnostic]:
    note = "the posterior need not approach the truth, however much data there is"
    tail = mixture.tail
    if tail is None or (
        ranges(tail.components).high < math.inf if tail.components else tail.limit or last_stick(tail, ranges)
    ):
        message = f"`{mixture.name}` has a bounded number of components"
        yield Diagnostic("not-full-support", message, mixture.span, note, "an endless tail lifts the bound", "note")
        return
    processes = [process for process in program.processes if process.mixture is not None and process.domain]
    free = {column for process in processes for each in process.inputs for column in each.sources("column")}
    for kernel in program.kernels:
        family = family_of(kernel.law) if isinstance(kernel.law, Distribution) else None
        trials = family.n if isinstance(family, Binomial | BetaBinomial) else None
        arguments = [argument for argument in kernel.law.arguments if argument is not trials]
        if any(node.op == "variable" and mixture.index in mixtures_of(node.data) for node in walk(*arguments)):
            for column in sorted(
                {c for each in arguments for c in each.sources("column") - free}, key=lambda c: c.name
            ):
                message = f"`{column.name}` enters the kernel, but no process of the mixture"
                law = "Normal(0, 1)" if column.type in ("group", "flag") else "GP(...)"
                mend = f"a location such as `f({column.name}) ~ {law}` lets its effect take any form"
                yield Diagnostic("not-full-support", message, kernel.span, note, mend, "note")
