"""Derivatives of expressions, by the chain rule and the rule of each operator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ddplang.symbolic.expr import ONE, ZERO, Expr, Operand, equal, total, unrefined, walk

Rule = Callable[[Expr, Sequence[Expr]], Expr]


class NoDerivative(Exception):
    """The table has no rule for an operator through which the expression changes."""

    def __init__(self, node: Expr) -> None:
        super().__init__(f"`{node.op}` has no derivative")
        self.node = node


def derivative(root: Expr, wrt: Expr) -> Expr:
    """In any node, with all else held fixed. At a kink or a jump it is that of one side.

    If `wrt` reads an entry of an array, other reads of that array move with it wherever their indices agree.
    """
    moving = {wrt: ONE}
    if wrt.op == "item":
        array, index = wrt.args
        reads = (node for node in walk(root) if node.op == "item" and node.args[0] is array)
        moving = {read: equal(read.args[1], index) for read in reads} | moving
    return derivative_along(root, moving)


def derivative_along(root: Expr, rates: Mapping[Expr, Expr]) -> Expr:
    """The rate at which `root` changes when each of these nodes changes at its own."""
    found = dict(rates)
    for node in walk(root, stop=rates.__contains__):
        if node not in found:
            changes = [found[arg] for arg in node.args]
            if all(change is ZERO for change in changes):
                found[node] = ZERO
            elif rule := node.operator.derivative:
                found[node] = rule(node, changes)
            else:
                raise NoDerivative(node)
    return found[root]


def slope_and_curvature(log_density: Expr, rates: Mapping[Expr, Expr]) -> tuple[Expr, Expr]:
    """The first derivative along a line, and minus the second. They only shape proposals, so plain forms will do."""
    slope = derivative_along(unrefined(log_density), rates)
    return slope, -derivative_along(slope, rates)


def partials(slopes: Callable[..., Sequence[Operand | None]]) -> Rule:
    """The rule that follows from the slope in each operand. `slopes` takes the node and then its operands."""

    def rule(node: Expr, changes: Sequence[Expr]) -> Expr:
        terms = []
        for slope, change in zip(slopes(node, *node.args), changes, strict=True):
            if change is not ZERO:
                if slope is None:
                    raise NoDerivative(node)
                terms.append(slope * change)
        return total(terms)

    return rule


def flat(node: Expr, changes: Sequence[Expr]) -> Expr:
    """The rule of an operator that changes only by jumps."""
    return ZERO
