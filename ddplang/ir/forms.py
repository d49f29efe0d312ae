"""Moves a vector or matrix between its two forms: a tuple of entries, and a loop over an axis."""

from __future__ import annotations

from typing import Any

from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Positions
from ddplang.symbolic.arrays import along, entry_of, square
from ddplang.symbolic.expr import Expr, number, substitute, walk
from ddplang.symbolic.loops import Along

# Up to this many entries or rows, spelling a law out is quicker than calling native code on it.
MOST_UNROLLED = 8
# Up to this many, the checker and the planner can still follow each entry.
MOST_FOLLOWED = 20


def looped(value: Any, beyond: int = 0) -> Any:
    """A tuple of more than `beyond` entries, or a square matrix of so many rows, as an `Along`."""
    is_long = isinstance(value, tuple) and len(value) > beyond
    if not is_long or (isinstance(value[0], tuple) and len(value[0]) != len(value)):
        return value
    return along(value, Positions(len(value)))


def written_out(value: Any, most: float = float("inf")) -> Any:
    """An `Along` of a written length, if that is at most `most`, as a tuple."""
    if not (isinstance(value, Along) and isinstance(value.axis, Positions) and value.axis.count <= most):
        return value
    places = tuple(map(number, range(value.axis.count)))
    if isinstance(value.entry, Along):
        return square(places, lambda i, j: _unlisted(entry_of(value, i, j)))
    return tuple(_unlisted(entry_of(value, place)) for place in places)


def spelt_out(law: Any, most: float = float("inf")) -> Any:
    """A normal law with tuples for its mean and covariance, where they can be had."""
    return MvNormal(written_out(law.mean, most), written_out(law.cov, most)) if isinstance(law, MvNormal) else law


def _unlisted(entry: Expr) -> Expr:
    """With each read of a list replaced by what was listed there."""
    reads = (node for node in walk(entry, stop=_is_listed_entry) if _is_listed_entry(node))
    return substitute(entry, {read: read.args[0].args[int(read.args[1].data)] for read in reads})


def _is_listed_entry(node: Expr) -> bool:
    if node.op != "item" or node.args[0].op not in ("listed", "filled"):
        return False
    return node.args[1].op == "number" and node.args[0].args[0].data != "cov"
