"""Rewrites the functions that need an inner loop as calls of `ddplang.native.tails` on a whole tile of rows."""

from __future__ import annotations

import math
from collections.abc import Callable

from ddplang.symbolic.expr import INF, ONE, Expr, call, exp, lgamma, log1m, number, rebuild, walk, where


def _below(log_odds: Expr) -> Expr:
    return -call("softplus", -log_odds)


def _gamma(wanted: Expr, a: Expr, x: Expr) -> Expr:
    return Expr("tiled", wanted, a, INF, x, ONE, lgamma(a), data="tail_log_odds")


def _beta(wanted: Expr, a: Expr, b: Expr, x: Expr, y: Expr) -> Expr:
    return Expr("tiled", wanted, a, b, x, y, lgamma(a) + lgamma(b) - lgamma(a + b), data="tail_log_odds")


def _student(wanted: Expr, df: Expr, z: Expr) -> Expr:
    square = (z.args[0] if z.op == "neg" else z) ** 2
    beyond = _below(_beta(wanted, df / 2, number(0.5), df / (df + square), square / (df + square))) - math.log(2)
    return where(z < 0, beyond, log1m(exp(beyond)))


_FORMS: dict[str, Callable[..., Expr]] = {
    "log_gamma_lower": lambda wanted, a, x: _below(_gamma(wanted, a, x)),
    "log_gamma_upper": lambda wanted, a, x: _below(-_gamma(wanted, a, x)),
    "log_beta_lower": lambda wanted, a, b, x, y: _below(_beta(wanted, a, b, x, y)),
    "log_beta_upper": lambda wanted, a, b, x, y: _below(-_beta(wanted, a, b, x, y)),
    "log_t_lower": _student,
    "log_beta_binomial_sum": lambda *arguments: Expr("tiled", *arguments, data="beta_binomial_sums"),
}


def by_tiles(root: Expr, wanted: Expr, stays: Callable[[Expr], bool]) -> Expr:
    """The same value in the rows where `wanted` holds. Nodes where `stays` holds are left whole."""
    done: dict[Expr, Expr] = {}
    for node in walk(root, stop=stays):
        if stays(node):
            done[node] = node
        else:
            args = [done[arg] for arg in node.args]
            done[node] = _FORMS[node.op](wanted, *args) if node.op in _FORMS else rebuild(node, args)
    return done[root]
