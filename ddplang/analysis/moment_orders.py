"""Proves, where that is easy, which moments a function of a component's locations has, given the shared values."""

from __future__ import annotations

import math
from functools import cache

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.families.matrices import Covariance
from ddplang.families.multivariate import Elliptical, MvNormal, MvStudentT
from ddplang.families.positive import Exponential, Gamma, HalfNormal, InvGamma, LogNormal
from ddplang.families.symmetric import Normal, StudentT
from ddplang.ir.joint import GaussianProcess, OrderedNormal
from ddplang.symbolic.arrays import flattened
from ddplang.symbolic.expr import ONE, ZERO, Expr, walk

_GAUSSIAN = Normal | HalfNormal | MvNormal | OrderedNormal | GaussianProcess


def in_components(node: Expr) -> bool:
    return any(variable.mixture is not None for variable in node.sources("variable"))


def _of_product(*orders: float) -> float:
    """By Hölder's inequality."""
    inverse = math.inf if 0 in orders else sum(1 / each for each in orders)
    return 1 / inverse if inverse else math.inf


def _law(node: Expr) -> object:
    return node.data.law if node.op == "variable" and node.data.scale == "identity" else law_of(node)


def moment_order(root: Expr, evaluator: Evaluator) -> float:
    """Every moment of a lower order than this is finite. It is 0 where nothing is proved."""
    ranges = Ranges(evaluator)

    def is_bounded(node: Expr) -> bool:
        return not in_components(node) or all(math.isfinite(end) for end, _ in ranges(node).ends)

    @cache
    def is_gaussian(node: Expr) -> bool:
        """Whether its tails are no heavier than a normal's."""
        if is_bounded(node):
            return True
        if isinstance(law := _law(node), Normal):
            return is_gaussian(law.mean_) and is_bounded(law.sd)
        if isinstance(law, _GAUSSIAN):
            return all(map(is_bounded, law.arguments))
        is_scaled = {"mul": any(map(is_bounded, node.args)), "div": not any(map(in_components, node.args[1:]))}
        return not law and is_scaled.get(node.op, node.operator.keeps_tails) and all(map(is_gaussian, node.args))

    def of_law(law: object, sign: int) -> float:
        if isinstance(law, Normal | HalfNormal) and sign > 0:
            return min(order(each, 1) for each in law.arguments)
        if isinstance(law, Elliptical) and sign > 0:
            own = of_law(StudentT(law.df, ZERO, ONE), sign) if isinstance(law, MvStudentT) else math.inf
            means, variances = ([order(each, 1) for each in flattened(part)] for part in (law.mean, law.cov))
            return min(own, *means, 2 * min(variances))
        if isinstance(law, Covariance) and sign > 0 and not any(map(in_components, law.arguments)):
            return of_law(law.diagonal(ZERO), sign)  # no covariance exceeds both of its variances
        if not isinstance(law, Gamma | InvGamma | Exponential | LogNormal | StudentT):
            return 0.0
        if any(map(in_components, law.arguments)):
            return 0.0
        if isinstance(law, StudentT):
            return ranges(law.df).low * (sign > 0)
        if isinstance(law, Gamma | InvGamma):
            return ranges(law.shape).low if isinstance(law, InvGamma) == (sign > 0) else math.inf
        return 1.0 if isinstance(law, Exponential) and sign < 0 else math.inf

    @cache
    def order(node: Expr, sign: int) -> float:
        """Of the node, or with a `sign` of -1 of its inverse."""
        if not in_components(node) or (is_gaussian(node) if sign > 0 else ranges(node).low > 0):
            return math.inf
        if law := _law(node):
            return of_law(law, sign)
        match node.op, node.args:
            case "exp", (exponent,) if is_gaussian(exponent):
                return math.inf
            case "mul" | "scaled" | "div", (left, right):
                return _of_product(order(left, sign), order(right, -sign if node.op == "div" else sign))
            case "power", (base, Expr(value=float(exponent))):
                return order(base, sign if exponent > 0 else -sign) / abs(exponent)
        return min(order(each, 1) for each in node.args) if node.operator.keeps_tails and sign > 0 else 0.0

    return [order(node, 1) for node in walk(root)][-1]  # operands first, which keeps the recursion shallow
