"""Lowers a user's `family` to a class like that of a built-in one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ddplang.diagnostics import ModelError, model_error
from ddplang.families import SCALAR_FAMILIES
from ddplang.families.own import VALUE, Condition, Formula, OwnFamily, own_family, placeholder
from ddplang.ir.expressions import LAW_NAMES, lower, scalar
from ddplang.ir.laws import PROCESS_NAMES
from ddplang.ir.model import Requirement
from ddplang.ir.scope import Collector, Entry, Scope, unknown
from ddplang.symbolic.expr import INF, NEG_INF, ZERO, Expr, substitute, walk
from ddplang.symbolic.interval import NON_NEGATIVE
from ddplang.syntax import tree

MAX_FORMULA = 200  # operations; the density has several times as many, and its own derivatives more again
_SUPPORTS = {"real": (NEG_INF, INF), "positive": (ZERO, INF)}
_FORM = "write `cdf(y) = ...` or `survival(y) = ...`"


def declare_families(nodes: Iterable[tree.Family], collector: Collector) -> None:
    for node in nodes:
        collector.families[node.name.text] = entry = Entry(node.name, partial(_lower_family, node), collector)
        collector.entries.append(entry)


def _lower_family(node: tree.Family) -> Callable[..., OwnFamily]:
    """Like a def, it sees only its own parameters."""
    name = node.name.text
    if name in (*LAW_NAMES, *PROCESS_NAMES) and name not in SCALAR_FAMILIES:
        note = "a family may take the place only of a built-in family of single numbers"
        raise model_error("duplicate-name", f"`{name}` is built in", node.name.span, note, "choose another name")
    collector = Collector()
    scope = Scope(collector)
    for position, parameter in enumerate(node.parameters):
        scope.declare(parameter, partial(placeholder, position))
    bounds, formula = _bounds(node.support, scope), _formula_among(node, scope)
    scope.declare(formula.inputs[0], lambda: VALUE)
    for helper in node.body:
        if helper is not formula:
            scope.declare(helper.name, partial(lower, helper.value, scope))
    probability = scalar(formula.value, scope)
    for entry in collector.entries:
        entry.resolve()
    if collector.findings:
        raise ModelError(*collector.findings)
    if len(list(walk(probability))) > MAX_FORMULA:
        message, note = f"this has more than {MAX_FORMULA} operations", "it is differentiated three times"
        raise model_error("limit", message, formula.value.span, note, "use a mixture of simpler kernels")
    parameters = tuple(each.text for each in node.parameters)
    conditions = tuple(map(_condition, dict.fromkeys(collector.requirements)))
    return own_family(name, Formula(parameters, probability, formula.name.text == "cdf", bounds, conditions))


def _bounds(support: tree.Node, scope: Scope) -> tuple[Expr, Expr]:
    if isinstance(support, tree.Vector):
        low, high = (scalar(each, scope) for each in support.items)
        return low, high
    assert isinstance(support, tree.Name)
    if support.text not in _SUPPORTS:
        raise unknown(support, "support", [*_SUPPORTS, "(lower, upper)"])
    return _SUPPORTS[support.text]


def _formula_among(node: tree.Family, scope: Scope) -> tree.Declaration:
    if drawn := next((each for each in node.body if each.random), None):
        mend = f"make `{drawn.name.text}` a parameter, and draw it where the family is used"
        raise scope.type_error("a family draws nothing", drawn, "its body holds only definitions", mend)
    functions = [each for each in node.body if each.inputs]
    for each in functions:
        if each.name.text not in ("cdf", "survival") or len(each.inputs) > 1:
            note = (
                "the compiler works out the density and all the rest; other definitions take no inputs, and may use `y`"
            )
            raise scope.type_error("a family is given by its `cdf` or its `survival`, of one value", each, note, _FORM)
    if len(functions) != 1:
        message = f"`{node.name.text}` needs {'only ' * bool(functions)}one of `cdf` and `survival`"
        raise scope.type_error(message, functions[-1] if functions else node.name, "each follows from the other", _FORM)
    return functions[0]


def _condition(requirement: Requirement) -> Condition:
    assert isinstance(requirement.subject, Expr)
    what = f"{requirement.what}, `{requirement.span.text}`,"
    guard = requirement.guard
    if requirement.domain == NON_NEGATIVE:  # a power is taken through logs, even if its exponent turns out whole
        is_whole = (node for node in walk(guard) if node.op == "equal" and node.args[0].op == "floor")
        guard = substitute(guard, dict.fromkeys(is_whole, ZERO))
    return Condition(requirement.subject, requirement.domain, what, guard)
