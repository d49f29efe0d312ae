"""Families give the logs of their tails. Their exponentials are quicker without the logs that they would only undo."""

from __future__ import annotations

from ddplang.codegen.tiled import by_tiles
from ddplang.symbolic.expr import ARGUMENT, ONE, Expr, call, exp, where


def probability(logarithm: Expr) -> Expr:
    """Of a log probability at the argument."""
    return _exponential(by_tiles(logarithm, ONE, lambda node: ARGUMENT not in node.leaves))


def _exponential(node: Expr) -> Expr:
    match node.op, node.args:
        case "where", (condition, then, otherwise):
            return where(condition, _exponential(then), _exponential(otherwise))
        case "log", (value,):
            return value
        case "log_Phi", (z,):
            return call("Phi", z)
        case "neg", (Expr(op="softplus", args=(against,)),):
            return 1 / (1 + _odds(against))
        case "sub", (left, Expr(value=float(gap))) if gap > 0:
            return _exponential(left) * exp(-gap)
        case "log1mexp", (Expr(op="sub", args=(Expr(op="neg", args=(Expr(op="softplus"),)), Expr(value=float(gap)))),):
            if gap > 0.5:  # the complement is then over a third, so it loses no digits
                return 1 - _exponential(node.args[0])
    return exp(node)


def _odds(log_odds: Expr) -> Expr:
    if log_odds.op == "tiled" and log_odds.data == "tail_log_odds":
        return Expr("tiled", *log_odds.args, data="tail_odds")
    if log_odds.op == "neg" and log_odds.args[0].op == "tiled":
        return 1 / _odds(log_odds.args[0])
    return exp(log_odds)
