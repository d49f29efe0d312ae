"""Rewrites the functions that need an inner loop as calls of `ddplang.native.tails` on a whole tile of rows."""

from __future__ import annotations

from collections.abc import Callable

from ddplang.symbolic.expr import Expr, rebuild, walk


def by_tiles(root: Expr, wanted: Expr, stays: Callable[[Expr], bool]) -> Expr:
    """The same value in the rows where `wanted` holds. Nodes where `stays` holds are left whole."""
    done: dict[Expr, Expr] = {}
    for node in walk(root, stop=stays):
        if stays(node):
            done[node] = node
        else:
            args, on_tile = [done[arg] for arg in node.args], node.operator.on_tile
            done[node] = on_tile(wanted, *args) if on_tile else rebuild(node, args)
    return done[root]
