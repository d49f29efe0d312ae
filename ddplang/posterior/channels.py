"""Reads many values in one routine. The entries of a vector share one loop, so the code is the same for any number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from ddplang.design.design import Design
from ddplang.families.multivariate import Elliptical
from ddplang.ir.dependence import parents
from ddplang.ir.model import Kernel, Program, position_in_set
from ddplang.ir.unrolling import as_one_loop
from ddplang.plan.routines import Put, Routine
from ddplang.posterior.fitted import Fitted
from ddplang.symbolic.expr import Expr, number
from ddplang.symbolic.loops import at_index, axis_of, every_entry


def sets_of(program: Program) -> dict[Kernel, list[str]]:
    """Each kernel on a set that can be read in one loop, with its responses. A vector's stands for its margins."""
    found: dict[Kernel, list[str]] = {}
    for kernel in program.kernels:
        if whole := as_one_loop(program, kernel):
            found.setdefault(whole, []).extend(kernel.names)
        elif kernel.written and isinstance(law := kernel.law, Elliptical) and not parents(program, law.arguments):
            found[replace(kernel.written, law=law.marginal(kernel.written.columns[0].axis.index))] = list(kernel.names)
    return found


def along_sets(program: Program, value_of: Callable[[Kernel], Expr]) -> dict[str, Expr]:
    """By response, the entries of a value of each such kernel."""
    return {
        name: entry
        for whole, names in sets_of(program).items()
        for name, entry in zip(names, every_entry(value_of(whole), whole.across[0], len(names)), strict=True)
    }


def _vector_of(value: Expr) -> tuple[Expr, Expr] | None:
    """The vector and its index, if the value is one of `every_entry`."""
    return (value.args[0], value.data[0]) if value.op == "pick" and value.args[1].op == "number" else None


def channel_routine(fitted: Fitted, design: Design, values: Sequence[Expr]) -> tuple[Routine, list[int], int]:
    """The routine, the channel of each value, and the number of channels."""
    asked = Counter(filter(None, map(_vector_of, values)))
    singles = [value for value in dict.fromkeys(values) if asked[_vector_of(value)] < 2]  # type: ignore[index]
    puts = [Put(channel, _alone(value)) for channel, value in enumerate(singles)]
    firsts, count, first = {}, len(singles), number(len(singles))
    for entry, index in (vector for vector, times in asked.items() if times > 1):
        puts.append(Put(first + index, entry, across=(index,)))
        firsts[entry, index] = count
        count, first = count + design.length(axis_of(index)), first + axis_of(index).length
    own = {value: channel for channel, value in enumerate(singles)}
    channels = [
        own[each] if each in own else firsts[each.args[0], each.data[0]] + int(each.args[1].data) for each in values
    ]
    last = len(fitted.problem.plan.mixtures) - 1
    return Routine("value", "Of one component, in each row.", last, tuple(puts)), channels, count


def _alone(value: Expr) -> Expr:
    """One entry, in code that serves any other."""
    vector = _vector_of(value)
    return at_index(*vector, position_in_set(int(value.args[1].data))) if vector else value
