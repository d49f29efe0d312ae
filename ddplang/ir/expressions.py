"""Lowers expressions, checking their types and noting the domain that each operand must lie in."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, cast

from ddplang.diagnostics import model_error, suggestion
from ddplang.families import SCALAR_FAMILIES
from ddplang.families.multivariate import Matrix, Vector
from ddplang.families.transformed import bend
from ddplang.ir.columns import named_level
from ddplang.ir.domains import Knots
from ddplang.ir.joint import known_array
from ddplang.ir.model import Process, Value, flattened, shape_of
from ddplang.ir.scope import Choice, Scope, unknown
from ddplang.symbolic import expr as sym
from ddplang.symbolic.expr import ONE, Expr, call, equal, number, where
from ddplang.symbolic.interval import FLAG, NON_NEGATIVE, OPEN_UNIT, POSITIVE, PROBABILITY, Interval
from ddplang.syntax import tree

MAX_ENTRIES = 400

_NUMBERS = {"pi": math.pi, "inf": math.inf}
_ELEMENTWISE: dict[str, tuple[Callable[[Expr], Expr], Interval | None]] = {
    **{name: (partial(call, name), None) for name in ("abs", "sin", "cos", "logistic", "Phi")},
    "exp": (sym.exp, None),
    "log": (sym.log, POSITIVE),
    "log1p": (lambda x: call("log1p", x), Interval(-1.0)),
    "sqrt": (lambda x: x**0.5, NON_NEGATIVE),
    "logit": (lambda x: sym.log(x) - sym.log1m(x), OPEN_UNIT),
}
SPREADS = ("sd", "var", "mad", "knee")  # the summaries that may be taken `within` groups
_SUMMARIES = ("mean", "median", "min", "max", "quantile", "resolution", *SPREADS)
FUNCTIONS = [*_ELEMENTWISE, *_SUMMARIES, "rank", "bend", "diag", "even_odds"]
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


def is_group(value: object) -> bool:
    return isinstance(value, Expr) and value.op == "column" and value.data.type == "group"


def lower(node: tree.Node, scope: Scope) -> Any:
    """A number, vector or matrix of expressions; or a string, or a group column."""
    scope.collector.count(node.span, operations=1)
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
            test = condition(node.condition, scope)
            branches = numeric(node.then, scope.assuming(test)), numeric(node.otherwise, scope.assuming(1 - test))
            return _broadcast(partial(where, test), branches, node, scope)
        case tree.Operation():
            return _operation(node, scope)
        case tree.Call():
            return _call(node, scope)
    note = "its arguments are given by position"
    raise scope.type_error("this function takes no named arguments", node, note, "remove the name and the `=`")


def numeric(node: tree.Node, scope: Scope) -> Value:
    return _as_numeric(lower(node, scope), node, scope)


def _as_numeric(value: Any, node: tree.Node, scope: Scope) -> Value:
    if is_group(value):
        name = value.data.name
        mend = f'give each level an effect, `effect({name}) ~ Normal(0, 1)`, or compare: `{name} == "a"`'
        note = "its levels are labels, even where they read as numbers; a `real` column has an order and arithmetic"
        raise scope.type_error(f"`{name}` is a group, not a number", node, note, mend)
    if isinstance(value, str):
        mend = 'compare it with a group column: `arm == "placebo"`'
        raise scope.type_error("a string is not a number", node, "strings name the levels of a group", mend)
    return value


def _shaped(lowered: Any, node: tree.Node, scope: Scope, rank: int) -> Any:
    value = _as_numeric(lowered, node, scope)
    shape = shape_of(value)
    kinds = ("a single number", "a vector", "a matrix")
    if len(shape) != rank:
        mend = ("pick an entry, as in `v[1]`", "write it as `[a, b]`", "write `diag([a, b])` or list its rows")
        raise scope.type_error(f"expected {kinds[rank]}", node, f"this is {kinds[len(shape)]}", mend[rank])
    return value


def scalar(node: tree.Node, scope: Scope) -> Expr:
    return _shaped(lower(node, scope), node, scope, 0)


def vector(node: tree.Node, scope: Scope) -> Vector:
    return _shaped(lower(node, scope), node, scope, 1)


def matrix(node: tree.Node, scope: Scope) -> Matrix:
    return _shaped(lower(node, scope), node, scope, 2)


def condition(node: tree.Node, scope: Scope) -> Expr:
    value = scalar(node, scope)
    scope.require(value, FLAG, "a condition", node.span, "type")
    return value


def settled(node: tree.Node, scope: Scope, what: str, by_row: bool = False) -> Expr:
    """A number that is known before sampling, and the same in every row unless `by_row`."""
    value = scalar(node, scope)
    if not value.known or (value.sources("column") and not by_row):
        allowed = "columns, " * by_row + "numbers, constants and summaries"
        note = "it is worked out once, before anything is drawn"
        raise scope.type_error(f"{what} must be known before sampling", node, note, f"use only {allowed}")
    return value


def arguments_of(
    node: tree.Call,
    scope: Scope,
    parameters: Sequence[str],
    optional: Collection[str] = (),
    aliases: dict[str, str] | None = None,
) -> dict[str, tree.Node]:
    """Matches arguments to parameters. One given under an alias is returned under that alias."""
    aliases = aliases or {}
    callee = node.callee.span.text
    usage = f"write `{callee}({', '.join(parameters)})`"
    matched: dict[str, tree.Node] = {}
    filled: list[str] = []
    for position, argument in enumerate(node.arguments):
        if isinstance(argument, tree.Keyword):
            name, value = argument.name.text, argument.value
            if name not in parameters and name not in aliases:
                mend = suggestion(name, [*parameters, *aliases]) or usage
                note = "an argument is given by position or by its exact name"
                raise scope.type_error(f"`{callee}` has no argument `{name}`", argument.name, note, mend)
        elif position >= len(parameters):
            note = f"it takes {len(parameters)}"
            raise scope.type_error(f"too many arguments for `{callee}`", argument, note, usage)
        elif filled != list(parameters[:position]):
            note = "after a named argument, positions are ambiguous"
            raise scope.type_error("this argument needs a name, as it follows a named one", argument, note, usage)
        else:
            name, value = parameters[position], argument
        if aliases.get(name, name) in filled:
            note = "by position, by name or by another form such as `var`, it is given once"
            raise scope.type_error(f"`{aliases.get(name, name)}` is given twice", argument, note, "keep one")
        filled.append(aliases.get(name, name))
        matched[name] = value
    if absent := [name for name in parameters if name not in filled and name not in optional]:
        note = "that argument has no default"
        raise scope.type_error(f"`{callee}` needs `{absent[0]}`", node, note, usage)
    return matched


def _vector(node: tree.Vector, scope: Scope) -> Value:
    items = tuple(numeric(each, scope) for each in node.items)
    if len({shape_of(each) for each in items}) > 1 or len(shape_of(items)) > 2:
        mend = "write a vector as `[1, 2]` and a matrix as `[[1, 0], [0, 1]]`"
        raise scope.type_error("this is neither a vector nor a matrix", node, "its rows must match", mend)
    _check_entries(math.prod(shape_of(items)), node, scope)
    return items


def _check_entries(count: int, node: tree.Node, scope: Scope) -> None:
    if count > MAX_ENTRIES:
        message, note = f"this has more than {MAX_ENTRIES} entries", "each entry becomes its own compiled code"
        mend = "put the values in a column of the data, or use a process"
        raise model_error("limit", message, scope.blame(node.span), note, mend)


def _pick(value: Value, position: tree.Node, scope: Scope) -> Value:
    if isinstance(value, Expr):
        mend = "a process is read with round brackets: `effect(group)`"
        note = "square brackets pick from a vector or a matrix"
        raise scope.type_error("a single number has no entries", position, note, mend)
    index = scalar(position, scope)
    scope.require(index, Interval.closed(1, len(value), whole=True), "this index", position.span)
    return _select(index - 1, value, position, scope)


def _select(index: Expr, options: Sequence[Value], node: tree.Node, scope: Scope) -> Value:
    def chosen(*entries: Expr) -> Expr:
        result = entries[-1]
        for i in reversed(range(len(entries) - 1)):
            result = where(equal(index, i), entries[i], result)
        return result

    return _broadcast(chosen, options, node, scope)


def _broadcast(function: Callable[..., Expr], values: Sequence[Value], node: tree.Node, scope: Scope) -> Value:
    shapes = {shape_of(value) for value in values} - {()}
    if not shapes:
        scope.collector.count(node.span, operations=len(values) - 1 or 1)
        return function(*cast(Sequence[Expr], values))
    if len(shapes) > 1:
        sizes = " and ".join("x".join(map(str, shape)) for shape in sorted(shapes))
        note = "arithmetic works entry by entry"
        raise scope.type_error(f"sizes {sizes} do not match", node, note, "give both the same size")
    return tuple(
        _broadcast(function, [value if isinstance(value, Expr) else value[i] for value in values], node, scope)
        for i in range(shapes.pop()[0])
    )


def _operation(node: tree.Operation, scope: Scope) -> Value:
    operator, operands = node.operator, node.operands
    if operator == "not":
        return 1 - condition(operands[0], scope)
    if operator in ("and", "or"):
        left = condition(operands[0], scope)
        right = condition(operands[1], scope.assuming(left if operator == "and" else 1 - left))
        return left * right if operator == "and" else sym.maximum(left, right)
    if operator in _COMPARISONS:
        return _comparison(node, scope)
    values = [numeric(operand, scope) for operand in operands]
    if len(values) == 1:
        return _broadcast(Expr.__neg__, values, node, scope) if operator == "-" else values[0]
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

    return _broadcast(apply, values, node, scope)


def _comparison(node: tree.Operation, scope: Scope) -> Expr:
    sides = [lower(operand, scope) for operand in node.operands]
    for group, level in (sides, sides[::-1]):
        label = level if isinstance(level, str) else getattr(level, "value", None)
        if is_group(group) and label is not None and node.operator in ("==", "!="):
            same = Expr("is_level", group, data=named_level(group, label, node, scope))
            return same if node.operator == "==" else 1 - same
    values = [_shaped(side, operand, scope, 0) for side, operand in zip(sides, node.operands, strict=True)]
    return _COMPARISONS[node.operator](*values)


def _read(binding: Any, arguments: list[Any] | None, node: tree.Node, scope: Scope) -> Any:
    """The value of a name, or with `arguments` that of a call to it."""
    if isinstance(binding, Choice):
        has_process = any(isinstance(option, Process) for option in binding.options)
        values = [
            _read(option, arguments if isinstance(option, Process) or not has_process else None, node, scope)
            for option in binding.options
        ]
        return _select(binding.kind, values, node, scope)
    name = node.callee.span.text if isinstance(node, tree.Call) else node.span.text
    if isinstance(binding, Process):
        if isinstance(binding.domain, Knots) and not binding.inputs and arguments and len(arguments) == 1:
            assert isinstance(node, tree.Call) and binding.at_element
            index = _shaped(arguments[0], node.arguments[0], scope, 0)
            coefficients = binding.at_element.args[0]
            return Expr("spline_at", coefficients, known_array("knots", binding.domain), index, data=binding)
        if arguments is None or tuple(arguments) != binding.inputs or not arguments:
            note = "a process is read at exactly the columns that it was declared with"
            mend = f"write `{name}({', '.join(binding.names)})`"
            raise scope.type_error(f"`{name}` is a process of {', '.join(binding.names)}", node, note, mend)
        return binding.value
    if not isinstance(binding, Expr | tuple | str):
        note = "orders, mixtures and head components have no value of their own"
        raise scope.type_error(f"`{name}` is not a value", node, note, "use a variable, a column or a number")
    if arguments is not None:
        mend = f"drop the brackets, or declare a process: `{node.span.text} ~ ...`"
        note = "only processes and built-in functions take arguments"
        raise scope.type_error(f"`{name}` is not a function", node, note, mend)
    return binding


def _call(node: tree.Call, scope: Scope) -> Value:
    name = node.callee.span.text
    entry = scope.find(name)
    # A variable may be called `sd` without hiding the function, even in its own prior.
    if name not in FUNCTIONS or (entry and entry.is_process):
        if not entry and name in LAW_NAMES:
            note, mend = "a distribution is not a value", f"draw from it first: `x ~ {name}(...)`"
            raise scope.type_error(f"`{name}` cannot stand here", node, note, mend)
        if not entry and isinstance(node.callee, tree.Name):
            raise unknown(node.callee, "function or process", [*scope.process_names(), *FUNCTIONS])
        return _read(scope.lookup(node.callee), [lower(each, scope) for each in node.arguments], node, scope)
    if name == "even_odds":
        return _even_odds(node, scope)
    if name == "bend":
        given = arguments_of(node, scope, ["x", "knee"])
        x, knee = scalar(given["x"], scope), scalar(given["knee"], scope)
        scope.require(knee, NON_NEGATIVE, "`knee` of `bend`", given["knee"].span)
        scope.assuming(knee > 0).require(x, POSITIVE, "the argument of `bend`", given["x"].span)
        return bend(x, knee)
    if name in ("min", "max") and len(node.arguments) > 1 and not isinstance(node.arguments[1], tree.Keyword):
        values = [numeric(each, scope) for each in node.arguments]
        result = values[0]
        for value in values[1:]:
            result = _broadcast(sym.minimum if name == "min" else sym.maximum, [result, value], node, scope)
        return result
    if name in _SUMMARIES:
        return _summary(name, node, scope)
    operand = arguments_of(node, scope, ["x"])["x"]
    if name == "diag":
        entries = vector(operand, scope)
        _check_entries(len(entries) ** 2, node, scope)
        scope.collector.count(node.span, operations=len(entries) ** 2)
        return tuple(tuple(entry * (i == j) for j in range(len(entries))) for i, entry in enumerate(entries))
    if name == "rank":
        return Expr("rank", _in_columns(operand, scope, name))
    function, domain = _ELEMENTWISE[name]
    value = numeric(operand, scope)
    for each in flattened(value) if domain else ():
        scope.require(each, domain, f"the argument of `{name}`", operand.span)
    return _broadcast(function, [value], node, scope)


def _in_columns(node: tree.Node, scope: Scope, name: str) -> Expr:
    value = numeric(node, scope)
    if not isinstance(value, Expr) or not value.known or not value.sources("column"):
        note = "a summary is worked out once, from the fitted rows"
        usual = "quantile(y, 0.9)" if name == "quantile" else f"{name}(y)"
        mend = f"write `{usual}` for a column" + f", or `{name}(a, b)` to compare" * (name in ("min", "max"))
        raise scope.type_error(f"`{name}` takes an expression in columns", node, note, mend)
    return value


def _summary(name: str, node: tree.Call, scope: Scope) -> Expr:
    """Its operands are the values, which rows count, and then any level or grouping."""
    named = ["where", *["within"] * (name in SPREADS)]
    required = ["x", *["q"] * (name == "quantile")]
    given = arguments_of(node, scope, [*required, *named], named)
    for argument in node.arguments[len(required) :]:
        if not isinstance(argument, tree.Keyword):
            mend = " or ".join(f"`{each} = ...`" for each in named)
            raise scope.type_error(f"too many arguments for `{name}`", argument, "further ones need names", mend)
    wanted, extra = ONE, []
    if "where" in given:
        wanted = settled(given["where"], scope, "`where`", by_row=True)
        condition(given["where"], scope)
    if "q" in given:
        extra.append(settled(given["q"], scope, "the level of a quantile"))
        scope.require(extra[0], PROBABILITY, "the level of a quantile", given["q"].span)
    if "within" in given:
        grouping = lower(given["within"], scope)
        extra.append(grouping if is_group(grouping) else _in_columns(given["within"], scope, name))
    return Expr("summary", _in_columns(given["x"], scope.assuming(wanted), name), wanted, *extra, data=name)


def _even_odds(node: tree.Call, scope: Scope) -> Expr:
    domains = {"eps": OPEN_UNIT, "M": POSITIVE, "steps": POSITIVE}
    values = {"steps": ONE}
    for name, argument in arguments_of(node, scope, list(domains), ["steps"]).items():
        values[name] = settled(argument, scope, f"`{name}` of `even_odds`")
        scope.require(values[name], domains[name], f"`{name}` of `even_odds`", argument.span)
    return call("even_odds", *(values[name] for name in domains))
