"""Lowers expressions, checking their types and noting the domain that each operand must lie in."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ddplang.families import SCALAR_FAMILIES
from ddplang.families.transformed import bend
from ddplang.ir.arguments import arguments_of
from ddplang.ir.columns import column_in, named_level, named_rank
from ddplang.ir.combinations import ByComponent, MixtureName
from ddplang.ir.domains import Knots
from ddplang.ir.forms import MOST_FOLLOWED, looped, written_out
from ddplang.ir.joint import known_array
from ddplang.ir.matrices import covariance_summary, diagonal, from_correlation, ones
from ddplang.ir.model import Along, Process, Value, flattened, shape_of
from ddplang.ir.scope import Choice, Scope, unknown
from ddplang.ir.vectors import broadcast, dot, entry_at, labelled_entry, length, numbered_entry, select, softmax, summed
from ddplang.symbolic import expr as sym
from ddplang.symbolic.expr import ONE, Expr, call, equal, number, where
from ddplang.symbolic.interval import FLAG, NON_NEGATIVE, OPEN_UNIT, POSITIVE, PROBABILITY, Interval
from ddplang.syntax import tree

_NUMBERS = {"pi": math.pi, "inf": math.inf}
_ELEMENTWISE: dict[str, tuple[Callable[[Expr], Expr], Interval | None]] = {
    **{name: (partial(call, name), None) for name in ("abs", "floor", "sin", "cos", "logistic", "Phi")},
    "exp": (sym.exp, None),
    "log": (sym.log, POSITIVE),
    "log1p": (lambda x: call("log1p", x), Interval(-1.0)),
    "sqrt": (lambda x: x**0.5, NON_NEGATIVE),
    "logit": (lambda x: sym.log(x) - sym.log1m(x), OPEN_UNIT),
}
SPREADS = ("sd", "var", "mad", "knee")  # the summaries that may be taken `within` groups
_SUMMARIES = ("mean", "median", "min", "max", "quantile", "resolution", *SPREADS)
_OF_VECTORS = ("size", "sum", "dot", "softmax")
FUNCTIONS = [*_ELEMENTWISE, *_SUMMARIES, *_OF_VECTORS, "rank", "bend", "diag", "cov", "covariance", "even_odds"]
_ARITHMETIC = {"+": sym.add, "-": sym.sub, "*": sym.mul, "/": sym.div, "^": sym.power}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": Expr.__lt__,
    "<=": Expr.__le__,
    ">": Expr.__gt__,
    ">=": Expr.__ge__,
    "==": equal,
    "!=": lambda a, b: 1 - equal(a, b),
}
LAW_NAMES = [*SCALAR_FAMILIES, "MvNormal", "InvWishart", "Dirichlet", "Truncated", "Spike"]
LAW_NAMES += ["Sorted", "Categorical", "Multinomial", "OrderedLogistic", "OrderedProbit"]
LAW_NAMES += ["MvStudentT", "Wishart", "LKJ"]


def is_group(value: object) -> bool:
    return isinstance(value, Expr) and value.op == "column" and value.data.type == "group"


def mixture_named(node: tree.Node, scope: Scope) -> MixtureName | None:
    binding = scope.lookup(node) if isinstance(node, tree.Name) and scope.find(node.text) else None
    return binding if isinstance(binding, MixtureName) else None


def lower(node: tree.Node, scope: Scope) -> Any:
    """A number, vector or matrix of expressions; or a string, or a group column."""
    scope.collector.count(node.span, operations=1)
    scope = scope.by_entry(None)
    match node:
        case tree.Number():
            return number(node.value)
        case tree.String():
            return node.text
        case tree.Name() if node.text in _NUMBERS and not scope.find(node.text):
            return number(_NUMBERS[node.text])
        case tree.Name() | tree.Member():
            return _read(scope.lookup(node, list(_NUMBERS)), None, node, scope)
        case tree.Vector():
            return _vector(node, scope)
        case tree.Index():
            value = numeric(node.target, scope)
            for position in node.positions:
                value = _pick(value, position, scope)
            return value
        case tree.Conditional():
            test = _conditions(node.condition, scope)
            [holds] = flattened(test)
            branches = numeric(node.then, scope.assuming(holds)), numeric(node.otherwise, scope.assuming(1 - holds))
            return broadcast(where, [test, *branches], node, scope)
        case tree.Operation():
            return _operation(node, scope)
        case tree.Call():
            return _call(node, scope)
        case tree.Interaction():
            note = "it joins the operands of a term"
            raise scope.type_error("`:` can stand only in `Linear`", node, note, "write a product with `*`")
    note = "its arguments are given by position"
    raise scope.type_error("this function takes no named arguments", node, note, "remove the name and the `=`")


def numeric(node: tree.Node, scope: Scope) -> Value:
    return _as_numeric(lower(node, scope), node, scope)


def _entry(value: Any) -> Any:
    return value.entry if isinstance(value, Along) else value


def _as_numeric(value: Any, node: tree.Node, scope: Scope) -> Value:
    if is_group(entry := _entry(value)):
        name = entry.data.name
        mend = f'give each level an effect, `effect({name}) ~ Normal(0, 1)`, or compare: `{name} == "a"`'
        note = "its levels are labels, even where they read as numbers; a `real` column has an order and arithmetic"
        raise scope.type_error(f"`{name}` is a group, not a number", node, note, mend)
    if isinstance(value, str):
        mend = 'compare it with a group column: `arm == "placebo"`'
        raise scope.type_error("a string is not a number", node, "strings name the levels of a group", mend)
    return value


def _shaped(lowered: Any, node: tree.Node, scope: Scope, rank: int) -> Any:
    value = _as_numeric(lowered, node, scope)
    if scope.entry is not None and len(shape_of(value)) == rank + 1 == 1:
        value = entry_at(value, scope.entry, node, scope)
    shape = shape_of(value)
    kinds = ("a single number", "a vector", "a matrix")
    if isinstance(value, Along) and len(shape) == 1 and not rank:
        name = value.axis.names[0]
        mend = f'write `sum(...)`, or pick an entry with `[1]`, with `["label"]` or, for a group, with `[{name}]`'
        raise scope.type_error("expected a single number", node, f"this is a vector over `{name}`", mend)
    if len(shape) != rank:
        mends = ("pick an entry, as in `v[1]`", "write it as `[a, b]`", "write `diag([a, b])` or list its rows")
        raise scope.type_error(f"expected {kinds[rank]}", node, f"this is {kinds[len(shape)]}", mends[rank])
    return value


def scalar(node: tree.Node, scope: Scope) -> Expr:
    return _shaped(lower(node, scope), node, scope, 0)


def square_matrix(node: tree.Node, scope: Scope, what: str) -> Any:
    value = _shaped(lower(node, scope), node, scope, 2)
    rows, columns = shape_of(value)
    if isinstance(rows, int) and rows != columns:
        raise scope.type_error(f"{what} must be square", node, f"it is {rows} by {columns}", "make the sizes agree")
    return value


def condition(node: tree.Node, scope: Scope) -> Expr:
    value = scalar(node, scope)
    scope.require(value, FLAG, "a condition", node.span, "type")
    return value


def _per_entry(lowered: Any, node: tree.Node, scope: Scope) -> Value:
    """A single number, or one for each entry of an axis."""
    return _shaped(lowered, node, scope, int(isinstance(lowered, Along)))


def _conditions(node: tree.Node, scope: Scope) -> Value:
    value = _per_entry(lower(node, scope), node, scope)
    scope.require(_entry(value), FLAG, "a condition", node.span, "type")
    return value


def settled(node: tree.Node, scope: Scope, what: str, by_row: bool = False) -> Expr:
    """A number that is known before sampling, and the same in every row unless `by_row`."""
    value = scalar(node, scope)
    if not value.known or (value.sources("column") and not by_row):
        allowed = "columns, " * by_row + "numbers, constants and summaries"
        note = "it is worked out once, before anything is drawn"
        raise scope.type_error(f"{what} must be known before sampling", node, note, f"use only {allowed}")
    return value


def _vector(node: tree.Vector, scope: Scope) -> Value:
    items = tuple(written_out(numeric(each, scope)) for each in node.items)
    if len({shape_of(each) for each in items}) > 1 or len(shape_of(items)) > 2 or isinstance(items[0], Along):
        mend = "write a vector as `[1, 2]` and a matrix as `[[1, 0], [0, 1]]`"
        raise scope.type_error("this is neither a vector nor a matrix", node, "its rows must match", mend)
    return items


def _pick(value: Value, position: tree.Node, scope: Scope) -> Value:
    if isinstance(value, Expr):
        mend = "a process is read with round brackets: `effect(group)`"
        note = "square brackets pick from a vector or a matrix"
        raise scope.type_error("a single number has no entries", position, note, mend)
    index = lower(position, scope)
    if isinstance(value, Along) and column_in(index) and isinstance(index, Along) and index.axis == value.axis:
        return value  # `mu[markers]`, as it was declared
    if isinstance(index, str) or is_group(index):
        return labelled_entry(value, index, position, scope)
    return numbered_entry(value, _shaped(index, position, scope, 0), position, scope)


def _operation(node: tree.Operation, scope: Scope) -> Value:
    operator, operands = node.operator, node.operands
    if operator == "not":
        return broadcast(ONE.__sub__, [_conditions(operands[0], scope)], node, scope)
    if operator in ("and", "or"):
        left = _conditions(operands[0], scope)
        right = _conditions(operands[1], scope.assuming(_entry(left) if operator == "and" else 1 - _entry(left)))
        return broadcast(sym.mul if operator == "and" else sym.maximum, [left, right], node, scope)
    if operator in _COMPARISONS:
        return _comparison(node, scope)
    values = [numeric(operand, scope) for operand in operands]
    if len(values) == 1:
        return broadcast(Expr.__neg__, values, node, scope) if operator == "-" else values[0]
    ranks = [len(shape_of(value)) for value in values]
    if operator in "*/^" and max(ranks) == 2 and (min(ranks) or operator == "^"):
        note = "it could mean the matrix operation or the entrywise one"
        raise scope.type_error(f"`{operator}` is ambiguous here", node, note, "write out the entries")

    def apply(left: Expr, right: Expr) -> Expr:
        if operator == "/":
            scope.require(right, None, "a divisor", operands[1].span)
        if operator == "^" and (right.value is None or right.value % 1):
            is_fraction = 1 - equal(call("floor", right), right)
            scope.assuming(is_fraction).require(left, NON_NEGATIVE, "the base of this power", operands[0].span)
        if operator == "^" and (right.value is None or right.value < 0):
            scope.assuming(right < 0).require(left, None, "the base of a negative power", operands[0].span)
        return _ARITHMETIC[operator](left, right)

    return broadcast(apply, values, node, scope)


def _comparison(node: tree.Operation, scope: Scope) -> Value:
    sides = [mixture_named(operand, scope) or lower(operand, scope) for operand in node.operands]
    for group, level in (sides, sides[::-1]):
        if isinstance(group, MixtureName):
            return _is_component(group, level, node, scope)
        label = level if isinstance(level, str) else getattr(level, "value", None)
        if is_group(_entry(group)) and label is not None and node.operator in ("==", "!="):
            named = named_level(_entry(group), label, node, scope)
            same = broadcast(partial(Expr, "is_level", data=named), [group], node, scope)
            return same if node.operator == "==" else broadcast(ONE.__sub__, [same], node, scope)
        if is_group(_entry(group)) and _entry(group).data.ranked and label is not None:
            ranks: list[Any] = [
                group if side is group else named_rank(_entry(group), label, node, scope) for side in sides
            ]
            return broadcast(_COMPARISONS[node.operator], ranks, node, scope)
    values = [_per_entry(side, operand, scope) for side, operand in zip(sides, node.operands, strict=True)]
    return broadcast(_COMPARISONS[node.operator], values, node, scope)


def _is_component(mixture: MixtureName, label: object, node: tree.Operation, scope: Scope) -> Expr:
    if label not in mixture.head or node.operator not in ("==", "!="):
        note = "only the components of a head have names, and none has a rank"
        mend = f'write `{mixture.name} == "{mixture.head[0]}"`' if mixture.head else "give the mixture a `head`"
        raise scope.type_error(f"`{mixture.name}` cannot be compared with this", node, note, mend)
    same = equal(Expr("kind", data=mixture.index), mixture.head.index(label))
    return same if node.operator == "==" else 1 - same


def _read(binding: Any, arguments: list[Any] | None, node: tree.Node, scope: Scope) -> Any:
    """The value of a name, or with `arguments` that of a call to it."""
    if isinstance(binding, Choice):
        has_process = any(isinstance(option, Process | ByComponent) for option in binding.options)
        values = [
            _read(
                option, arguments if isinstance(option, Process | ByComponent) or not has_process else None, node, scope
            )
            for option in binding.options
        ]
        return select(binding.kind, values, node, scope)
    name = node.callee.span.text if isinstance(node, tree.Call) else node.span.text
    if isinstance(binding, MixtureName):
        note = "as a group column, it can be a column of a process, or be compared with a name in its head"
        mend = f"give each of its components a value: `effect({name}) ~ Normal(0, 1)`"
        raise scope.type_error(f"the mixture `{name}` is not a value", node, note, mend)
    if isinstance(binding, ByComponent):
        if arguments is not None and tuple(arguments) != binding.inputs:
            raise _misread(binding, name, node, scope)
        return _read(binding.binding, None, node, scope)
    if isinstance(binding, Process):
        if isinstance(binding.domain, Knots) and not binding.inputs and arguments and len(arguments) == 1:
            assert isinstance(node, tree.Call) and binding.at_element
            index = _shaped(arguments[0], node.arguments[0], scope, 0)
            coefficients = binding.at_element.args[0]
            return Expr("spline_at", coefficients, known_array("knots", binding.domain), index, data=binding)
        if not binding.inputs or (arguments is not None and tuple(arguments) != binding.inputs):
            raise _misread(binding, name, node, scope)
        if binding.variable and binding.domain:
            return written_out(binding.variable.value_at(binding.domain.position), MOST_FOLLOWED)
        return binding.value
    if not isinstance(binding, Expr | Along | tuple | str):
        note = "orders, mixtures and head components have no value of their own"
        raise scope.type_error(f"`{name}` is not a value", node, note, "use a variable, a column or a number")
    if arguments is not None:
        mend = f"drop the brackets, or declare a process: `{node.span.text} ~ ...`"
        note = "only processes and built-in functions take arguments"
        raise scope.type_error(f"`{name}` is not a function", node, note, mend)
    return binding


def _misread(process: Process | ByComponent, name: str, node: tree.Node, scope: Scope) -> Exception:
    note, columns = "a process is read at exactly the columns that it was declared with", ", ".join(process.names)
    return scope.type_error(f"`{name}` is a process of {columns}", node, note, f"write `{name}({columns})`")


def _call(node: tree.Call, scope: Scope) -> Value:
    name = node.callee.span.text
    entry = scope.find(name)
    # A variable may be called `sd` without hiding the function, even in its own prior.
    if name not in FUNCTIONS or (entry and entry.is_process):
        if not entry and name in (*LAW_NAMES, *scope.collector.families):
            note, mend = "a distribution is not a value", f"draw from it first: `x ~ {name}(...)`"
            raise scope.type_error(f"`{name}` cannot stand here", node, note, mend)
        if not entry and isinstance(node.callee, tree.Name):
            raise unknown(node.callee, "function or process", [*scope.process_names(), *FUNCTIONS])
        callee = scope.lookup(node.callee)
        return _read(callee, [mixture_named(each, scope) or lower(each, scope) for each in node.arguments], node, scope)
    if name == "even_odds":
        return _even_odds(node, scope)
    if name == "bend":
        given = arguments_of(node, scope, ["x", "knee"])

        def bent(x: Expr, knee: Expr) -> Expr:
            scope.require(knee, NON_NEGATIVE, "`knee` of `bend`", given["knee"].span)
            scope.assuming(knee > 0).require(x, POSITIVE, "the argument of `bend`", given["x"].span)
            return bend(x, knee)

        values = [_per_entry(lower(given[each], scope), given[each], scope) for each in ("x", "knee")]
        return broadcast(bent, values, node, scope)
    if name in _OF_VECTORS:
        return _of_vectors(name, node, scope)
    if name in ("min", "max") and len(node.arguments) > 1 and not isinstance(node.arguments[1], tree.Keyword):
        values = [numeric(each, scope) for each in node.arguments]
        result = values[0]
        for value in values[1:]:
            result = broadcast(sym.minimum if name == "min" else sym.maximum, [result, value], node, scope)
        return result
    if name == "covariance":
        return _covariance(node, scope)
    if name in (*_SUMMARIES, "cov"):
        return _summary(name, node, scope)
    operand = arguments_of(node, scope, ["x"])["x"]
    if name == "diag":
        value = lower(operand, scope)
        return diagonal(ones(value) or _shaped(value, operand, scope, 1))
    if name == "rank":
        return broadcast(partial(Expr, "rank"), [_in_columns(operand, scope, name)], node, scope)
    function, domain = _ELEMENTWISE[name]
    value = numeric(operand, scope)
    for each in flattened(value) if domain else ():
        scope.require(each, domain, f"the argument of `{name}`", operand.span)
    return broadcast(function, [value], node, scope)


def _of_vectors(name: str, node: tree.Call, scope: Scope) -> Value:
    given = arguments_of(node, scope, ["x", "y"] if name == "dot" else ["x"])
    x = lower(given["x"], scope)
    if name == "size" and (isinstance(x, Along | tuple) or is_group(x)):
        return x.data.axis.length if isinstance(x, Expr) else length(x)
    is_matrix = name == "dot" and len(shape_of(_as_numeric(x, given["x"], scope))) == 2
    x = _shaped(x, given["x"], scope, 1 + is_matrix)
    if name == "dot":
        return dot(x, _shaped(lower(given["y"], scope), given["y"], scope, 1), node, scope)
    return summed(x, node, scope) if name == "sum" else softmax(x)


def _in_columns(node: tree.Node, scope: Scope, name: str) -> Value:
    value = looped(numeric(node, scope)) if name == "cov" else numeric(node, scope)
    if not isinstance(entry := _entry(value), Expr) or not entry.known or not entry.sources("column"):
        note = "a summary is worked out once, from the fitted rows"
        usual = "quantile(y, 0.9)" if name == "quantile" else f"{name}(y)"
        mend = f"write `{usual}` for a column" + f", or `{name}(a, b)` to compare" * (name in ("min", "max"))
        raise scope.type_error(f"`{name}` takes an expression in columns", node, note, mend)
    return value


def _summary(name: str, node: tree.Call, scope: Scope) -> Value:
    """Its operands are the values, which rows count, and then any level or grouping. A set has one for each column."""
    named = ["where", *["within"] * (name in (*SPREADS, "cov"))]
    required = ["x", *["q"] * (name == "quantile")]
    given = arguments_of(node, scope, [*required, *named], named)
    for argument in node.arguments[len(required) :]:
        if not isinstance(argument, tree.Keyword):
            mend = " or ".join(f"`{each} = ...`" for each in named)
            raise scope.type_error(f"too many arguments for `{name}`", argument, "further ones need names", mend)
    wanted: Value = ONE
    extra: list[Any] = []
    if "where" in given:
        wanted = _conditions(given["where"], scope)
        settled(given["where"], scope.by_entry(wanted.index if isinstance(wanted, Along) else None), "`where`", True)
    if "q" in given:
        extra.append(settled(given["q"], scope, "the level of a quantile"))
        scope.require(extra[0], PROBABILITY, "the level of a quantile", given["q"].span)
    if "within" in given:
        grouping = lower(given["within"], scope)
        extra.append(grouping if is_group(grouping) else _in_columns(given["within"], scope, name))
    operand = _in_columns(given["x"], scope.assuming(_entry(wanted)), name)
    if name == "cov":
        for each in (wanted, *extra):
            _shaped(ONE if is_group(each) else each, node, scope, 0)
        return covariance_summary(_shaped(operand, given["x"], scope, 1), _entry(wanted), *extra)
    return broadcast(partial(Expr, "summary", data=name), [operand, wanted, *extra], node, scope)


def _covariance(node: tree.Call, scope: Scope) -> Value:
    given = arguments_of(node, scope, ["sd", "correlation"])
    sds = _shaped(lower(given["sd"], scope), given["sd"], scope, 1)
    correlation = square_matrix(given["correlation"], scope, "`correlation` of `covariance`")
    if isinstance(sds, tuple) and isinstance(correlation, tuple) and len(sds) != len(correlation):
        note = f"there are {len(sds)} sds, and the matrix has {len(correlation)} rows"
        raise scope.type_error("the sizes differ", node, note, "give one sd for each row")
    for sd in flattened(sds):
        scope.require(sd, POSITIVE, "`sd` of `covariance`", given["sd"].span)
    return from_correlation(sds, correlation, node, scope)


def _even_odds(node: tree.Call, scope: Scope) -> Expr:
    domains = {"eps": OPEN_UNIT, "M": POSITIVE, "steps": POSITIVE}
    values = {"steps": ONE}
    for name, argument in arguments_of(node, scope, list(domains), ["steps"]).items():
        values[name] = settled(argument, scope, f"`{name}` of `even_odds`")
        scope.require(values[name], domains[name], f"`{name}` of `even_odds`", argument.span)
    return call("even_odds", *(values[name] for name in domains))
