"""Lowers declarations of random functions of columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ddplang.diagnostics import model_error
from ddplang.families.base import Distribution
from ddplang.families.multivariate import ArrayLaw, MvNormal
from ddplang.families.symmetric import Normal
from ddplang.ir.arguments import arguments_of
from ddplang.ir.domains import Cells, Knots, Levels, Order, Starts, Steps
from ddplang.ir.expressions import is_group, lower, scalar
from ddplang.ir.fields import lower_gaussian
from ddplang.ir.forms import spelt_out
from ddplang.ir.joint import OrderedNormal, known_array, links_of
from ddplang.ir.laws import (
    callee_name,
    check_parents,
    draw_array,
    draw_scalar,
    lower_law,
    new_variable,
    scalar_law,
    truncation_arguments,
)
from ddplang.ir.model import Process
from ddplang.ir.scope import Scope
from ddplang.ir.splines import between_knots, clipped_to_unit
from ddplang.symbolic.expr import ELEMENT, ZERO, Expr, item, substitute, total, where
from ddplang.symbolic.interval import NON_NEGATIVE, POSITIVE
from ddplang.syntax import tree

MAX_KNOTS = 200
DIRECTIONS = {"increasing": 1, "decreasing": -1}
_OPTIONAL = ("degree", "along", "of")


def column_input(name: tree.Name, scope: Scope) -> Expr:
    value = lower(name, scope)
    if not isinstance(value, Expr) or not value.known or not value.sources("column"):
        note = "processes and orders take columns, or definitions made of columns alone"
        raise scope.type_error(f"`{name.text}` is not a column", name, note, f"`data {name.text}: real`")
    return value


def lower_process(declaration: tree.Declaration, scope: Scope) -> Process:
    node, names = declaration.value, tuple(name.text for name in declaration.inputs)
    kind = callee_name(node) if declaration.random else ""
    of_index = names == ("_",) and kind == "Monotone"
    inputs = () if of_index else tuple(column_input(name, scope) for name in declaration.inputs)
    blank = Process(declaration.name.text, inputs, names, ZERO, scope.blame(declaration.span), scope.mixture)
    if not declaration.random:
        process = replace(blank, value=scalar(node, scope))
    elif isinstance(node, tree.Call) and kind in _BUILDERS:
        process = _BUILDERS[kind](blank, node, scope)
    else:
        process = _by_level(blank, node, scope)
    process = replace(process, name=scope.prefix + process.name)
    scope.collector.processes.append(process)
    return process


def _over(process: Process, domain: Levels | Cells | Knots, at_element: Expr) -> Process:
    if not process.inputs:
        value = ZERO
    elif isinstance(domain, Knots):
        offsets = range(domain.degree + 1)
        value = total(substitute(at_element, {ELEMENT: domain.position + i}) * domain.basis(i) for i in offsets)
    else:
        value = substitute(at_element, {ELEMENT: domain.position})
    return replace(process, domain=domain, at_element=at_element, value=value)


def _by_level(process: Process, node: tree.Node, scope: Scope) -> Process:
    domain, law = Levels(process.inputs, process.names), lower_law(node, scope)
    if isinstance(law, Distribution):
        return _over(process, domain, draw_scalar(process.name, law, node, scope, domain).value)
    if not isinstance(law, ArrayLaw):
        note = "the vectors that can be drawn for each level are normal or Student t"
        raise scope.type_error(f"`{law.name}` cannot be a process", node, note, "take `softmax` of an `MvNormal`")
    variable = draw_array(process.name, law, node, scope, domain)
    first = item(variable.leaf, Expr("in_block", ELEMENT, law.length, ZERO))
    return replace(_over(process, domain, first), variable=variable)


def _cells(process: Process, node: tree.Node, scope: Scope) -> Cells:
    order = scope.lookup(node) if isinstance(node, tree.Name) else None
    if not isinstance(order, Order):
        note = "an order is declared by its own statement"
        raise scope.type_error("expected the name of an order", node, note, "`order name on group { a <= b }`")
    if set(order.inputs) != set(process.inputs):
        mend = f"write `{process.name}({', '.join(order.names)})`"
        note = "a process has one value for each cell of its order"
        raise scope.type_error(f"`{order.name}` orders other columns", node, note, mend)
    return Cells(order.inputs, order.names, order)


def _climbing(
    process: Process, domain: Cells | Knots, given: dict[str, tree.Node], scope: Scope, of_step: Scope | None = None
) -> Process:
    start, step = (
        draw_scalar(f"{process.name}.{part}", scalar_law(given[part], names), given[part], scope, over, step=True)
        for part, over, names in (("start", Starts(domain), scope), ("step", Steps(domain), of_step or scope))
    )
    scope.require(step.value, NON_NEGATIVE, "a step", given["step"].span, "order-support")
    values = Expr("climb", start.value, step.value, links_of(domain), data=domain)
    if "of" in given and given["of"].span.text != "mean":
        note = "without `of`, the order holds for the whole distribution"
        raise scope.type_error("only the mean can be ordered alone", given["of"], note, "write `of = mean`")
    climbing = _over(process, domain, item(values, ELEMENT))
    return replace(climbing, ordered=True, start=start, step=step, of_mean="of" in given)


def _ordered(process: Process, node: tree.Call, scope: Scope) -> Process:
    given = arguments_of(node, scope, ["order", "start", "step", "of"], ["of"])
    return _climbing(process, _cells(process, given["order"], scope), given, scope)


def _truncated(process: Process, node: tree.Call, scope: Scope) -> Process:
    given = truncation_arguments(node, scope)
    if "order" not in given:
        return _by_level(process, node, scope)
    cells, base = _cells(process, given["order"], scope), spelt_out(lower_law(given["dist"], scope))
    if len(given) > 2 or not isinstance(base, Normal | MvNormal):
        mend = "use `Ordered(name, start = ..., step = ...)` for other laws"
        note = "cutting to an order cannot be combined with other laws or with bounds"
        raise scope.type_error("only a plain `Normal` or `MvNormal` can be cut to an order", node, note, mend)
    if not all(argument.known and not argument.sources("column") for argument in base.arguments):
        note = "the chance that a free draw obeys the order is unknown, so it must not vary"
        mend = "use numbers, constants and summaries, or use `Ordered`"
        raise scope.type_error("these arguments must be fixed", given["dist"], note, mend)
    if isinstance(base, MvNormal) and base.size.value != len(cells.order.cells):
        note = (
            f"the order lists {len(cells.order.cells)} cells and the mean has {base.size.value or 0:g} written entries"
        )
        raise scope.type_error("the sizes differ", given["dist"], note, "give one entry for each listed cell")
    variable = new_variable(process.name, OrderedNormal(base, cells), node, scope, domain=cells)
    return replace(_over(process, cells, variable.stored), ordered=True)


def _whole_number(node: tree.Node, scope: Scope, what: str, low: int, high: int) -> int:
    value = scalar(node, scope).value
    if value is None or value % 1 or not low <= value <= high:
        note = "it sets the size of the model, so it cannot be a `const`"
        raise scope.type_error(f"{what} must be a whole number from {low} to {high}", node, note, "write it out")
    return int(value)


def _knots(process: Process, given: dict[str, tree.Node], scope: Scope, degree: int, direction: int) -> Knots:
    node = given["knots"]
    if len(process.names) != 1 or any(map(is_group, process.inputs)):
        note = "its knots lie along one axis"
        raise scope.type_error("a spline takes one numeric column", node, note, "declare it as `real`")
    if "degree" in given:
        degree = _whole_number(given["degree"], scope, "`degree`", 1, 3)
    is_observed = node.span.text == "observed" and not scope.find("observed")
    listed = None if is_observed else lower(node, scope)
    if not isinstance(listed, tuple):
        if not process.inputs:
            note = "an index has no data at whose quantiles they could lie"
            raise scope.type_error("a function of an index needs listed knots", node, note, "`knots = [-3, 0, 3]`")
        count = None if is_observed else _whole_number(node, scope, "a count of knots", 2, MAX_KNOTS)
        return Knots(process.inputs, process.names, count, degree, direction)
    if len(listed) > MAX_KNOTS:
        note = "each knot adds a parameter to every component"
        raise model_error("limit", f"there are more than {MAX_KNOTS} knots", node.span, note, "use fewer")
    if len(listed) < 2 or not all(isinstance(k, Expr) and k.known and not k.sources("column") for k in listed):
        note = "the basis is worked out once, before sampling"
        raise scope.type_error("`knots` lists two or more fixed numbers", node, note, "include both ends")
    for left, right in zip(listed, listed[1:], strict=False):
        scope.require(right - left, POSITIVE, "the gap from each knot to the next", node.span)
    return Knots(process.inputs, process.names, listed, degree, direction)


def _spline(process: Process, node: tree.Call, scope: Scope) -> Process:
    given = arguments_of(node, scope, ["knots", "degree", "coef"], ["degree"])
    domain = _knots(process, given, scope, 3, 0)
    coefficient = draw_scalar(process.name, scalar_law(given["coef"], scope), given["coef"], scope, domain)
    return _over(process, domain, coefficient.value)


def _monotone(process: Process, node: tree.Call, scope: Scope) -> Process:
    given = arguments_of(node, scope, ["direction", "knots", "degree", "start", "step", "along", "of"], _OPTIONAL)
    direction = DIRECTIONS.get(given["direction"].span.text)
    if direction is None:
        note = "a monotone function rises or falls"
        raise scope.type_error("expected a direction", given["direction"], note, "`increasing` or `decreasing`")
    if not process.inputs and scope.mixture is not None:
        note = "it is one function, read at a random index"
        raise scope.type_error("a function of an index must be shared", node, note, "move it to the top level")
    domain = _knots(process, given, scope, 1 if "along" in given else 2, direction)
    if "along" in given:
        return _following(process, domain, given, scope)
    return replace(_climbing(process, domain, given, scope), ordered=bool(process.inputs))


def _following(process: Process, domain: Knots, given: dict[str, tree.Node], scope: Scope) -> Process:
    """Between two knots the process has the shape of `along`, whose share of the rise there the step may use."""
    node = given["along"]
    if domain.degree != 1 or not process.inputs:
        note, mend = "it takes the place of the straight ramps of degree 1", "leave out `degree`, and name a column"
        raise scope.type_error("`along` needs a process of a column, of degree 1", node, note, mend)
    along, knots = scalar(node, scope), known_array("knots", domain)

    def at(value: Expr) -> Expr:
        return substitute(along, {process.inputs[0]: value})

    def at_knot(index: Expr) -> Expr:
        return at(item(knots, index + 3))  # after the degree, the count, and the first knot's copy

    whole_rise = at_knot(Expr("size", data=domain) - 1) - at_knot(ZERO)
    share = clipped_to_unit(where(whole_rise > 0, (at_knot(ELEMENT + 1) - at_knot(ELEMENT)) / whole_rise, 1))
    check_parents(process.name, [share], node, scope, None)
    inner = scope.child()
    inner.declare(tree.Name(node.span, "share"), lambda: share, checked=False)
    monotone = _climbing(process, domain, given, scope, inner)
    assert monotone.at_element
    low, high, straight = at(domain.knot(0)), at(domain.knot(1)), domain.basis(1)
    rise = where(straight * (1 - straight) > 0, high - low, 0)
    weight = where(rise > 0, (along - low) / rise, straight)
    before, after = (substitute(monotone.at_element, {ELEMENT: domain.position + i}) for i in (0, 1))
    return replace(monotone, value=between_knots(before, after, weight), along=along)


def _gaussian(process: Process, node: tree.Call, scope: Scope) -> Process:
    law = lower_gaussian(process, node, scope)
    points = law.points
    variable = new_variable(process.name, law, node, scope, domain=points)
    read = Expr("interpolate", variable.leaf, points.field, points.position)
    return replace(process, domain=points, at_element=variable.stored, value=read)


_BUILDERS: dict[str, Callable[[Process, tree.Call, Scope], Process]] = {
    "GP": _gaussian,
    "Ordered": _ordered,
    "Truncated": _truncated,
    "Spline": _spline,
    "Monotone": _monotone,
}
