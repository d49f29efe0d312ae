"""The expression for a spline's value, and the way back from it to the coefficients."""

from __future__ import annotations

from ddplang.symbolic.expr import Expr, maximum, minimum, summands


def clipped_to_unit(value: Expr) -> Expr:
    return minimum(maximum(value, 0), 1)


def between_knots(before: Expr, after: Expr, weight: Expr) -> Expr:
    return before * (1 - clipped_to_unit(weight)) + after * clipped_to_unit(weight)


def spline_coefficients(node: Expr) -> list[Expr]:
    """Those that a row reads, if the node is a spline's value."""
    last = node.args[1] if node.op == "add" else node
    if last is not node and last.op == node.args[0].op == "mul" and last.args[1].op == "min":
        ends, weight = [each.args[0] for each in node.args], last.args[1].args[0]
        return ends if weight.op == "max" and node is between_knots(ends[0], ends[1], weight.args[0]) else []
    if last is node or last.op != "mul" or last.args[1].op != "basis":
        return []
    domain, terms = last.args[1].data[0], summands(node)
    weights = [domain.basis(offset) for offset in range(domain.degree + 1)]
    matches = [term.args[1] if term.op == "mul" else None for term in terms] == weights
    return [term.args[0] for term in terms] if matches else []
