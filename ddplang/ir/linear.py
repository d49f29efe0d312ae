"""Lowers `Linear`: a sum of standardised regressors, each times a coefficient of its own."""

from __future__ import annotations

from dataclasses import replace

from ddplang.ir.arguments import arguments_of
from ddplang.ir.expressions import lower
from ddplang.ir.laws import draw_scalar, scalar_law
from ddplang.ir.model import Along, Quantity
from ddplang.ir.regressors import Coefficients, Operand, Regressors
from ddplang.ir.scope import Scope, is_mixed
from ddplang.symbolic.expr import Expr
from ddplang.symbolic.loops import sum_over
from ddplang.syntax import tree

_USAGE = "write `eta ~ Linear(age, sex, sex:age, coef = Normal(0, 1))`"


def lower_linear(declaration: tree.Declaration, scope: Scope) -> Expr:
    name, node = declaration.name.text, declaration.value
    assert isinstance(node, tree.Call)
    if declaration.inputs or declaration.entries:
        note, mend = "it lists its own columns", "drop the brackets; `group:x` gives each level a slope of its own"
        raise scope.type_error("a `Linear` is declared by a plain name", declaration.name, note, mend)
    keywords = tuple(each for each in node.arguments if isinstance(each, tree.Keyword))
    if not keywords or len(keywords) == len(node.arguments):
        note = "it takes one or more terms, and then the prior of their coefficients"
        raise scope.type_error(f"`Linear` needs {'a term' if keywords else '`coef =`'}", node, note, _USAGE)
    prior = arguments_of(replace(node, arguments=keywords), scope, ["coef"])["coef"]
    regressors = _regressors([each for each in node.arguments if each not in keywords], scope)
    drawn = draw_scalar(name, scalar_law(prior, scope), prior, scope, regressors, step=True)
    quantities = [Quantity(name, Coefficients(drawn, regressors).per_unit, regressors)]
    if drawn.indicator:
        quantities.append(Quantity(f"{name}.included", drawn.indicator.stored, regressors, declared=False))
    scope.quantities.extend(quantities)
    if scope.mixture is None:
        scope.collector.quantities += [replace(each, name=scope.prefix + each.name) for each in quantities]
    return sum_over(regressors.index, drawn.value * regressors.standardised)


def _regressors(nodes: list[tree.Node], scope: Scope) -> Regressors:
    terms: dict[tuple[int, ...], tuple[Operand, ...]] = {}
    for node in nodes:
        parts = node.operands if isinstance(node, tree.Interaction) else (node,)
        term = tuple(_operand(each, scope) for each in parts)
        if terms.setdefault(tuple(sorted(id(each.value) for each in term)), term) is not term:
            note = "the data could not tell its two coefficients apart"
            raise scope.type_error(f"the term `{node.span.text}` is given twice", node, note, "keep one")
    return Regressors(tuple(terms.values()))


def _operand(node: tree.Node, scope: Scope) -> Operand:
    text, entry = " ".join(node.span.text.split()), scope.find(node.text) if isinstance(node, tree.Name) else None
    lowered = entry.resolve() if entry and is_mixed(entry.resolve()) else lower(node, scope)
    value = lowered.entry if isinstance(lowered, Along) else lowered
    if not isinstance(value, Expr):
        note, mend = "a term is a number, a flag, a group or a set of columns", "list each as a term of its own"
        raise scope.type_error(f"`{text}` cannot be a term", node, note, mend)
    if not value.known:
        note = "each regressor is standardised once, over the fitted rows"
        raise scope.type_error(f"`{text}` is not data", node, note, f"give it a slope of its own: `b * {text}`")
    if not (columns := value.sources("column")):
        note, mend = "`Linear` has no intercept", "add one beside it, as in `a + eta` with `a ~ Normal(0, 5)`"
        raise scope.type_error(f"`{text}` is the same in every row", node, note, mend)
    reads_response = any(column.name in scope.collector.responses for column in columns)
    return Operand(value.data.name if value.op == "column" else text, value, reads_response)
