"""Lowers `masses ~ Dirichlet(a)` with `components K`."""

from __future__ import annotations

import math

from ddplang.families.bounded import Beta
from ddplang.ir.expressions import scalar
from ddplang.ir.laws import new_variable
from ddplang.ir.model import MAX_COMPONENTS, Quantity, Tail
from ddplang.ir.scope import Scope
from ddplang.symbolic.expr import STICK_INDEX, Expr, maximum, where
from ddplang.symbolic.interval import POSITIVE, Interval
from ddplang.syntax import tree


def shared_number(node: tree.Node, scope: Scope, what: str) -> Expr:
    value = scalar(node, scope)
    if (
        value.sources("column")
        or value.sources("kind")
        or any(v.mixture is not None for v in value.sources("variable"))
    ):
        note = "these masses are the same in every row, and are drawn apart from the locations"
        mend = "use only numbers, constants, summaries and shared parameters; sticks such as `logit_sticks` can vary"
        raise scope.type_error(f"{what} must not depend on a column or a location", node, note, mend)
    return value


def finite_tail(name: str, law: tree.Node, part: tree.Part | None, masses: Scope, in_order: bool) -> Tail:
    """In order of their size-biased picks, the masses are the sticks Beta(1 + a, (K - h) a).

    Where their own order matters, as it does to `allocations`, they are Beta(a, (K - h) a), and the last is 1.
    """
    top = masses.parent
    assert top
    if not (isinstance(law, tree.Call) and getattr(law.callee, "text", "") == "Dirichlet" and len(law.arguments) == 1):
        note = "the components of a tail are alike, so one number serves them all"
        mend = "write `masses ~ Dirichlet(1)` with `components 3`; components with masses of their own go in a `head`"
        raise top.type_error("a tail's masses can be drawn only from a `Dirichlet` of one number", law, note, mend)
    if part is None or not isinstance(part.content, tree.Node):
        mend = "add `components 3`, or `components 1 + extra` with `extra ~ Poisson(2)`; or write `masses dirichlet(1)`"
        note = "`Dirichlet` shares the mass among finitely many"
        raise top.type_error(f"`{name}` does not say how many components it has", law, note, mend)
    shape = shared_number(law.arguments[0], top, "the argument of `Dirichlet`")
    count = shared_number(part.content, top, "the number of components")
    top.require(shape, POSITIVE, "the argument of `Dirichlet`", law.span)
    most = MAX_COMPONENTS if count.known else math.inf
    top.require(count, Interval(1, most, True, count.known, whole=True), "`components`", part.span)
    top.collector.quantities.append(Quantity(f"{name}.components", count))
    if in_order:
        stick = new_variable("V", Beta(shape, maximum(count - STICK_INDEX, 1) * shape), law, masses, scale="logit")
        value = where(count > STICK_INDEX, stick.from_stored(stick.leaf), 1)
        return Tail(value, count if count.known else None, False, law.span, count, shape)
    stick = new_variable("V", Beta(1 + shape, maximum(count - STICK_INDEX, 0) * shape), law, masses, scale="logit")
    return Tail(stick.from_stored(stick.leaf), None, False, law.span, count, shape)
