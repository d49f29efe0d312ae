"""Scalar expressions. Equal expressions are one object, so `is` compares them and sharing is free.

Conditions are numbers, 0 or 1. Random draws are pure functions of a key.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ddplang.symbolic.interval import Interval
from ddplang.symbolic.operators import OPERATORS, Operator, declare

_interned: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_interning = threading.Lock()


class Expr:
    __slots__ = ("__weakref__", "args", "data", "known", "leaves", "op", "operator")
    op: str
    operator: Operator
    args: tuple[Expr, ...]
    data: Any
    leaves: frozenset[Expr]
    known: bool

    def __new__(cls, op: str, *args: Expr, data: Any = None) -> Expr:
        key = (op, tuple(map(id, args)), data)
        if (self := _interned.get(key)) is None:
            if op not in OPERATORS:
                raise ValueError(f"`{op}` is not in the table of operators")
            self = super().__new__(cls)
            self.op, self.operator, self.args, self.data = op, OPERATORS[op], args, data
            binds = self.operator.binds
            leaves = {leaf for arg in args for leaf in arg.leaves if leaf.op != binds or binds == "index"}
            if op == "column" or not (args or op == "number"):  # a set's column is a leaf that has a position
                leaves.add(self)
            self.leaves = frozenset(leaves.difference(data) if binds == "index" else leaves)
            self.known = self.operator.known and all(arg.known for arg in args)
            self.known &= sum(leaf.op == "index" for leaf in self.leaves) < 2  # a table holds vectors, not matrices
            with _interning:  # chains build expressions on threads of their own
                self = _interned.setdefault(key, self)
        return self

    def __repr__(self) -> str:
        parts = [*map(repr, self.args), *([] if self.data is None else [str(self.data)])]
        return f"{self.op}({', '.join(parts)})"

    @property
    def value(self) -> float | None:
        return self.data if self.op == "number" else None

    def sources(self, op: str) -> set[Any]:
        """What the leaves of one kind stand for: the variables or columns that this depends on."""
        return {leaf.data for leaf in self.leaves if leaf.op == op}

    def __add__(self, other: Operand) -> Expr:
        return add(self, other)

    def __radd__(self, other: Operand) -> Expr:
        return add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return sub(self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return sub(other, self)

    def __mul__(self, other: Operand) -> Expr:
        return mul(self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return div(self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return div(other, self)

    def __pow__(self, other: Operand) -> Expr:
        return power(self, other)

    def __neg__(self) -> Expr:
        return self.args[0] if self.op == "neg" else call("neg", self)

    def __lt__(self, other: Operand) -> Expr:
        return call("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return call("at_most", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return call("less", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return call("at_most", other, self)


Operand = Expr | float


def number(value: Operand) -> Expr:
    if isinstance(value, Expr):
        return value
    return Expr("number", data=math.nan if math.isnan(value) else float(value) + 0.0)


def _leaf(name: str, **properties: Any) -> Expr:
    declare(name, known=False, **properties)
    return Expr(name)


declare("number")
ZERO, ONE, INF, NEG_INF, NAN = map(number, (0, 1, math.inf, -math.inf, math.nan))

KEY = _leaf("key")  # the random key of a call
ELEMENT = _leaf("element", by_row=True)  # the position in a loop over a vector's elements, or over rows
ARGUMENT = _leaf("argument", by_row=True)  # the value at which a density or cdf is asked for
PROBE = _leaf("probe")  # the unknown of `invert`
STICK_INDEX = _leaf("stick_index", range=Interval(1.0, has_low=True, whole=True))  # h


def call(op: str, *operands: Operand) -> Expr:
    args = tuple(map(number, operands))
    if op in OPERATORS and (numpy := OPERATORS[op].numpy) and all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            return number(float(numpy(*(np.float64(arg.data) for arg in args))))
    return Expr(op, *args)


def add(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    return b if a is ZERO else a if b is ZERO else call("add", a, b)


def sub(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    if b.op == "sub" and b.args[0] is a:
        return b.args[1]
    return -b if a is ZERO else a if b is ZERO else call("sub", a, b)


def mul(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    for one, other in ((a, b), (b, a)):
        if one is ZERO:
            return ZERO
        if one.value in (1, -1):
            return other if one is ONE else -other
    return call("mul", a, b)


def div(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    if b.op == "add" and ONE in b.args:
        # Written out, the logistic function overflows, and hides that it rises.
        odds = b.args[b.args[0] is ONE]
        if odds.op == "exp" and a in (ONE, odds):
            return call("logistic", odds.args[0] if a is odds else -odds.args[0])
    return a if b is ONE else call("div", a, b)


def power(base: Operand, exponent: Operand) -> Expr:
    a, b = number(base), number(exponent)
    if b.value in (0, 1):
        return a if b is ONE else ONE
    inner = a.args[1].value if a.op == "power" else None
    if inner is not None and b.value is not None and (inner % 1 or not b.value % 1):
        return power(a.args[0], inner * b.value)
    return call("power", a, b)


def exp(x: Operand) -> Expr:
    return call("exp", x)


def log(operand: Operand) -> Expr:
    """Rewrites logs of things that underflow into forms that do not."""
    x = number(operand)
    if x.op == "exp":
        return x.args[0]
    if x.op in ("mul", "div") and any(arg.op == "exp" for arg in x.args):  # then the other has the sign of the whole
        return (add if x.op == "mul" else sub)(*map(log, x.args))
    if x.op == "logistic":
        return -call("softplus", -x.args[0])
    if x.op == "Phi":
        return call("log_Phi", x.args[0])
    if x.op == "power" and (x.args[1].value or 0) % 2:
        return x.args[1] * log(x.args[0])
    if x.op == "sub" and x.args[0] is ONE:
        return log1m(x.args[1])
    return call("log", x)


def log1m(x: Expr) -> Expr:
    """log(1 - x)."""
    if x.op in ("logistic", "Phi"):
        return log(call(x.op, -x.args[0]))
    if x.op == "sub" and x.args[0] is ONE:
        return log(x.args[1])
    if x.op == "exp":
        return call("log1mexp", x.args[0])
    return call("log1m", x)


def absolute(x: Expr) -> Expr:
    return x if x.op in ("exp", "logistic", "Phi") else call("abs", x)


def lgamma(x: Operand) -> Expr:
    return call("lgamma", x)


def scaled(factor: Operand, logarithm: Expr) -> Expr:
    """A product that is 0 where `factor` is, even if the logarithm is infinite."""
    factor = number(factor)
    return factor * logarithm if factor.op == "number" else call("scaled", factor, logarithm)


def equal(a: Operand, b: Operand) -> Expr:
    return call("equal", a, b)


def minimum(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    return b if a is INF else a if b is INF or a is b else call("min", a, b)


def maximum(left: Operand, right: Operand) -> Expr:
    a, b = number(left), number(right)
    return b if a is NEG_INF else a if b is NEG_INF or a is b else call("max", a, b)


def where(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    condition, a, b = number(condition), number(then), number(otherwise)
    if condition.value is not None:
        return a if condition.value else b
    return a if a is b else call("where", condition, a, b)


def refined(plain: Expr, condition: Expr, precise: Expr) -> Expr:
    """One value in two forms. `precise` keeps its digits where the condition holds; algebra should use `plain`."""
    if condition.value is not None:
        return precise if condition.value else plain
    return Expr("where", condition, precise, plain, data="refined")


def is_refined(node: Expr) -> bool:
    return node.op == "where" and bool(node.data)


def unrefined(root: Expr, stays: Callable[[Expr], bool] = lambda _: False) -> Expr:
    done: dict[Expr, Expr] = {}
    for node in walk(root, stop=stays):
        args = [] if stays(node) else [done[arg] for arg in node.args]
        done[node] = node if stays(node) else args[2] if is_refined(node) else rebuild(node, args)
    return done[root]


def by_precision(double: float, single: float) -> Expr:
    """A tolerance that rough code takes to be another."""
    return Expr("by_precision", number(double), number(single))


def roughly(root: Expr) -> Expr:
    """In the form for single precision."""
    plain = unrefined(root)
    return substitute(plain, {node: node.args[1] for node in walk(plain) if node.op == "by_precision"})


def item(array: Expr, index: Operand) -> Expr:
    return Expr("item", array, number(index))


def fold(key: Expr, tag: Operand) -> Expr:
    """An independent key for each tag."""
    return Expr("fold", key, number(tag))


def total(terms: Iterable[Operand]) -> Expr:
    return number(reduce(add, terms, ZERO))


_CONSTRUCTORS: dict[str, Callable[..., Expr]] = {
    **{function.__name__: function for function in (add, sub, mul, div, power, log, log1m, scaled, where)},
    "neg": Expr.__neg__,
    "abs": absolute,
    "min": minimum,
    "max": maximum,
}


def rebuild(node: Expr, args: list[Expr]) -> Expr:
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    if is_refined(node):
        return refined(args[2], args[0], args[1])
    if node.op in _CONSTRUCTORS:
        return _CONSTRUCTORS[node.op](*args)
    return call(node.op, *args) if node.data is None else Expr(node.op, *args, data=node.data)


def walk(*roots: Expr, stop: Callable[[Expr], bool] = lambda _: False) -> Iterator[Expr]:
    """Every node once, operands first. Nodes where `stop` holds are yielded but not entered."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, entered = stack.pop()
        if entered:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if not stop(node):
                stack += [(arg, False) for arg in reversed(node.args)]


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    def untouched(node: Expr) -> bool:
        return not any(target.leaves <= node.leaves for target in replacements)

    done = dict(replacements)
    for node in walk(root, stop=lambda node: node in replacements or untouched(node)):
        if node not in done:
            done[node] = node if untouched(node) else rebuild(node, [done[arg] for arg in node.args])
    return done[root]


def factors(root: Expr) -> list[Expr]:
    """The distinct factors of a product."""
    return [node for node in walk(root, stop=lambda node: node.op != "mul") if node.op != "mul"]


def summands(root: Expr) -> list[Expr]:
    """The terms of a sum, each with its sign and the number of times that it occurs."""
    signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}
    nodes = list(walk(root, stop=lambda node: node.op not in signs))
    counts = dict.fromkeys(nodes, 0) | {root: 1}
    for node in reversed(nodes):
        for arg, sign in zip(node.args, signs.get(node.op, ()), strict=False):
            counts[arg] += sign * counts[node]
    return [node * counts[node] for node in nodes if node.op not in signs and counts[node]]
