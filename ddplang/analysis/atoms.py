"""Whether an expression has any chance of being exactly zero.

A continuous draw passes through a value without stopping there. So does an expression that, with all else held
fixed, takes each value at only countably many values of such a draw. That draw is said to move it.
"""

from __future__ import annotations

from collections.abc import Callable

from ddplang.ir.model import Variable
from ddplang.ir.splines import spline_coefficients
from ddplang.symbolic.algebra import polynomial
from ddplang.symbolic.expr import Expr, walk
from ddplang.symbolic.interval import Interval

# A variable, and which entry of it where that is fixed.
Draw = tuple[Variable, float | None]

_MAX_EXPANDED_NODES = 150


def _draw_read(node: Expr) -> Draw | None:
    if node.op == "variable":
        return node.data, None
    if node.op in ("item", "interpolate") and node.args[0].op == "variable":
        return node.args[0].data, node.args[1].value
    return None


def _apart(draws: set[Draw], *others: Expr) -> set[Draw]:
    """The draws that the other expressions do not read."""
    used = {variable for other in others for variable in other.sources("variable")}
    if not any(variable in used and entry is not None for variable, entry in draws):
        return {draw for draw in draws if draw[0] not in used}
    read = set(map(_draw_read, walk(*others, stop=lambda node: bool(_draw_read(node)))))
    unread = {
        (v, entry) for v, entry in draws if (v, entry) not in read and entry is not None and (v, None) not in read
    }
    return unread | {draw for draw in draws if draw[0] not in used}


class Atoms:
    def __init__(self, ranges: Callable[[Expr], Interval]) -> None:
        self._ranges = ranges
        self._movers: dict[Expr, set[Draw]] = {}
        self._nonzero: dict[Expr, bool] = {}

    def never_zero(self, root: Expr) -> bool:
        """With probability 1, whatever the columns."""
        for node in walk(root, stop=lambda node: node in self._nonzero or node.known):
            if node not in self._nonzero:
                self._movers[node] = set() if node.known else self._moved_by(node)
                self._nonzero[node] = bool(self._movers[node]) or (not node.known and self._inherits(node))
        return self._is_nonzero(root)

    def _is_nonzero(self, node: Expr) -> bool:
        return self._nonzero.get(node, False) or not self._ranges(node).has(0)

    def _inherits(self, node: Expr) -> bool:
        operands = {"mul": node.args, "min": node.args, "max": node.args, "where": node.args[1:]}
        operands |= dict.fromkeys(("neg", "abs", "div", "power"), node.args[:1])
        return node.op in operands and all(map(self._is_nonzero, operands[node.op]))

    def _moved_by(self, node: Expr) -> set[Draw]:
        op, args, movers = node.op, node.args, self._movers
        if draw := _draw_read(node):
            return set() if draw[0].is_whole else {draw}
        if coefficients := spline_coefficients(node):
            return set.intersection(*(movers[each] for each in coefficients))
        if node.operator.nowhere_flat:
            return movers[args[0]]
        if op in ("where", "min", "max"):
            return movers[args[-2]] & movers[args[-1]]
        if op in ("climb", "item", "spline_at"):  # every value of a climb moves with its start
            return _apart(movers[args[0]], *args[1:])
        found: set[Draw] = set()
        if op in ("add", "sub", "logaddexp", "mul", "div", "power"):
            for one, other in (args, args[::-1]):
                if movers[one] and (op in ("add", "sub", "logaddexp") or self._is_nonzero(other)):
                    flat = op == "power" and one is args[1] and self._ranges(other).has(1)
                    found |= set() if flat else _apart(movers[one], other)
            if not found and movers[args[0]] & movers[args[1]]:
                return self._as_polynomial(node)
        return found

    def _as_polynomial(self, node: Expr) -> set[Draw]:
        """A polynomial in one factor is nowhere flat if some power of that factor keeps its coefficient."""
        if len(list(walk(node))) > _MAX_EXPANDED_NODES:
            return set()
        terms, found = [dict(monomial) for monomial in polynomial(node)], set()
        bases = {base for term in terms for base in term}
        for base in bases - {node}:
            degrees = [term.get(base, 0) for term in terms]
            alone = [term for term in terms if base in term and degrees.count(term[base]) == 1]
            if node not in bases and any(all(map(self._is_nonzero, term)) for term in alone):
                found |= _apart(self._movers.get(base, set()), *bases - {base})
        return found
