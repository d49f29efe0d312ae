"""Takes the log of a formula as a person would on paper, so that it keeps its digits where the formula underflows.

Each part is written as m exp(s), where the scale s gathers exponentials and powers and the mantissa m holds the rest.
Nothing is assumed of any sign, except that the base of a power is not negative unless the exponent is a number.
"""

from __future__ import annotations

from functools import cache
from itertools import combinations

from ddplang.symbolic.algebra import factored, polynomial, simplified
from ddplang.symbolic.expr import (
    ONE,
    ZERO,
    Expr,
    absolute,
    call,
    exp,
    log,
    log1m,
    maximum,
    minimum,
    rebuild,
    scaled,
    substitute,
    walk,
    where,
)

_S_SHAPED = ("logistic", "Phi")  # f(-x) = 1 - f(x)
_MOST_TURNED = 4
_LARGEST = 1e305  # a polynomial that overflows must still give way to a vanishing exponential


def log_abs(root: Expr) -> Expr:
    return _Logarithms().log_abs(root)


def log_tails(probability: Expr, unknown: Expr) -> tuple[Expr, Expr]:
    """The logs of a probability and of its complement, for where the unknown takes either near to 0."""
    if probability.op == "sub" and probability.args[0] is ONE:
        return log_tails(probability.args[1], unknown)[::-1]
    given, rest = log_abs(probability), _complement(probability, unknown)
    return given, log_abs(rest) if rest else call("log1mexp", given)


def _complement(probability: Expr, unknown: Expr) -> Expr | None:
    """One less a sum, such as a mixture's cdf, if it can be written with no constant term to cancel against."""
    if probability.op not in ("add", "sub"):
        return None
    curves = [node for node in walk(probability) if node.op in _S_SHAPED and unknown in node.leaves][:_MOST_TURNED]
    for count in range(len(curves), -1, -1):
        for turned in combinations(curves, count):
            rest = 1 - substitute(probability, {node: 1 - call(node.op, -node.args[0]) for node in turned})
            if all(any(unknown in base.leaves for base, _ in term) for term in polynomial(rest)):
                return factored(rest)
    return None


def _beside_one(node: Expr) -> tuple[float, Expr] | None:
    """(c, t) where the node is c (1 + t), for a c of 1 or -1."""
    if node.op in ("add", "sub"):
        terms = node.args[0], node.args[1] if node.op == "add" else -node.args[1]
        for one, other in (terms, terms[::-1]):
            if one.value in (1, -1):
                return one.data, other * one
    return None


def without_cancelling(root: Expr) -> Expr:
    """Turns 1 - Phi(x) into Phi(-x), and a / (a + b) into 1 / (1 + b / a), whose derivatives do not cancel either."""
    done: dict[Expr, Expr] = {}
    for node in walk(root):
        done[node] = _rearranged(rebuild(node, [done[arg] for arg in node.args]))
    return done[root]


def _rearranged(node: Expr) -> Expr:
    if (split := _beside_one(node)) and (curve := -split[1]).op in _S_SHAPED:
        return split[0] * call(curve.op, -curve.args[0])
    if node.op == "div" and node.args[0].leaves and node.args[1].op == "add" and node.args[0] in node.args[1].args:
        part, terms = node.args[0], node.args[1].args
        return 1 / (1 + terms[terms[0] is part] / part)
    return node


def _is_real_power(node: Expr) -> bool:
    return node.op == "power" and (node.args[1].value is None or bool(2 * node.args[1].value % 1))


class _Logarithms:
    def __init__(self) -> None:
        self.value, self.split = cache(self._value), cache(self._split)

    def log_abs(self, node: Expr, is_positive: bool = False) -> Expr:
        mantissa, scale = self.split(node)
        return _log_mantissa(mantissa, is_positive) + scale

    def _value(self, node: Expr) -> Expr:
        """The same number, with `log1p` and `expm1` wherever they save digits."""
        if node.op == "log":
            return self.log_abs(node.args[0], is_positive=True)
        if _is_real_power(node):
            return exp(self.split(node)[1])
        value = rebuild(node, [self.value(arg) for arg in node.args])
        if (split := _beside_one(value)) and (other := -split[1]).op == "exp":
            return -split[0] * call("expm1", other.args[0])
        return value

    def _split(self, node: Expr) -> tuple[Expr, Expr]:
        """The mantissa and the scale."""
        if node.op in ("exp", *_S_SHAPED):
            return ONE, log(self.value(node))
        if _is_real_power(node):
            return ONE, scaled(self.value(node.args[1]), self.log_abs(node.args[0], is_positive=True))
        if node.op not in ("add", "sub", "neg", "mul", "scaled", "div", "power", "where"):
            return self.value(node), ZERO
        mantissas, scales = zip(*map(self.split, node.args), strict=True)
        match node.op:
            case "neg":
                return -mantissas[0], scales[0]
            case "mul" | "scaled" | "div":
                return rebuild(node, [*mantissas]), scales[0] + (-scales[1] if node.op == "div" else scales[1])
            case "power":
                return mantissas[0] ** node.args[1], scales[0] * node.args[1]
            case "where":
                test = self.value(node.args[0])
                return where(test, *mantissas[1:]), where(test, *scales[1:])
        return self._split_sum(node, mantissas, scales)

    def _split_sum(self, node: Expr, mantissas: tuple[Expr, ...], scales: tuple[Expr, ...]) -> tuple[Expr, Expr]:
        if scales[0] is scales[1] is not ZERO:  # as in the derivative of (1 + y) exp(-y), where terms cancel
            plain = rebuild(node, [*mantissas])
            return min(plain, simplified(plain), key=lambda form: len(list(walk(form)))), scales[0]
        if split := _beside_one(node):
            mantissa, scale = self.split(split[1])
            if mantissa.value == 1:
                return ONE * split[0], call("softplus", scale)
            return (-split[0] * call("expm1", scale) if mantissa.value == -1 else self.value(node)), ZERO
        if scales[0] is scales[1]:
            return self.value(node), ZERO
        top = maximum(-_LARGEST, maximum(*scales))
        return rebuild(node, [m * exp(s - top) for m, s in zip(mantissas, scales, strict=True)]), top


def _log_mantissa(node: Expr, is_positive: bool = False) -> Expr:
    """Of its absolute value. Products are taken apart, so that each log is taken only where it changes."""
    args = node.args
    match node.op:
        case "neg" | "abs":
            return _log_mantissa(args[0])
        case "mul" | "scaled":
            return _log_mantissa(args[0]) + _log_mantissa(args[1])
        case "div":
            return _log_mantissa(args[0]) - _log_mantissa(args[1])
        case "power":
            return args[1] * _log_mantissa(args[0])
        case "where":
            return where(args[0], _log_mantissa(args[1]), _log_mantissa(args[2]))
        case "expm1":
            return maximum(args[0], 0) + call("log1mexp", -call("abs", args[0]))
    if split := _beside_one(node):
        rest = split[1]
        if not (is_positive and split[0] > 0):
            rest = minimum(_LARGEST, where(rest < -1, -2 - rest, rest))
        return log1m(rest.args[0]) if rest.op == "neg" else call("log1p", rest)
    size = node if is_positive else absolute(node)
    return log(minimum(_LARGEST, size) if node.op in ("add", "sub") else size)
