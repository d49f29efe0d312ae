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
        case "log1mexp", (Expr(op="sub", args=(Expr(op="neg", args=(loss,)), Expr(value=float(gap)))) as x,) if (
            loss.op == "softplus" and gap > 0.5  # the complement is then over a third, so it loses no digits
        ):
            return 1 - _exponential(x)
        case "log1mexp", (x,):
            series = -x * (1 + x / 2 * (1 + x / 3 * (1 + x / 4)))
            return where(x < -1e-3, 1 - exp(x), where(x >= 0, 0, series))
    return exp(node)


def _odds(log_odds: Expr) -> Expr:
    if log_odds.op == "tiled" and log_odds.data == "tails.tail_log_odds":
        return Expr("tiled", *log_odds.args, data="tails.tail_odds")
    if log_odds.op == "neg" and log_odds.args[0].op == "tiled":
        return 1 / _odds(log_odds.args[0])
    return exp(log_odds)
