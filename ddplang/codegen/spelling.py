"""Writes an operator on its operands, as its entry in the table says."""

from __future__ import annotations

from ddplang.symbolic.expr import Expr

_POWERS = {2: "{0} * {0}", 0.5: "np.sqrt({0})", -0.5: "1.0 / np.sqrt({0})", -1: "1.0 / {0}", -2: "1.0 / ({0} * {0})"}


def spell(node: Expr, operands: list[str], in_loop: bool) -> str:
    if node.op == "power" and (exponent := node.args[1].value) is not None:
        if exponent in _POWERS:
            return _POWERS[exponent].format(operands[0])
        if exponent in (3, 4):
            return " * ".join(operands[:1] * int(exponent))
    code = (not in_loop and node.operator.code_outside_loops) or node.operator.code
    return code.format(*operands) if code else f"{node.op}({', '.join(operands)})"
