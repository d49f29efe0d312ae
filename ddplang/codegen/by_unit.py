"""Finds the arithmetic that all the rows of one unit have in common, such as the change of form of its latent draw."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ddplang.ir.domains import Levels
from ddplang.ir.units import is_by_row
from ddplang.symbolic.expr import Expr, walk

_LEAST_WORK = 6  # operations for each result, as handing one out to the rows costs a few

Test = Callable[[Expr], bool]


def common_to_units(roots: Sequence[Expr], is_opaque: Test, varies: Test) -> Iterator[tuple[Expr, list[Expr]]]:
    """Each position among levels that is worth it, with the largest subexpressions that vary by nothing else."""

    def is_end(node: Expr) -> bool:
        return is_opaque(node) or not varies(node)

    nodes = [node for node in walk(*roots, stop=is_end) if varies(node)]
    for position in nodes:
        if position.op != "position" or not isinstance(position.data, Levels) or is_by_row(position.data):
            continue
        settled = {position}
        for node in nodes:
            is_plain = node.args and node.op != "tiled" and not is_end(node)
            if is_plain and all(arg in settled or not varies(arg) for arg in node.args):
                settled.add(node)
        largest = walk(*roots, stop=lambda node, settled=settled: node in settled or is_end(node))  # type: ignore[misc]
        parts = [node for node in largest if node in settled and node is not position]
        if parts and len(settled) >= _LEAST_WORK * len(parts):
            yield position, parts
