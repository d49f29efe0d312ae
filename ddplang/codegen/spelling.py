"""How each operator is written in generated code."""

from __future__ import annotations

from ddplang.symbolic.expr import Expr

_INFIX = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "less": "1.0 * ({} < {})",
    "at_most": "1.0 * ({} <= {})",
    "equal": "1.0 * ({} == {})",
    "where": "choose({} != 0, {}, {})",
    "min": "choose({0} < {1}, {0}, {1})",
    "max": "choose({0} > {1}, {0}, {1})",
    "floored": "choose(abs({0}) < 1e100, {0}, -1e100)",  # an overflow upwards would hold a chain for good
    "fold": "fold({}, int({}))",
    "abs": "abs({})",
    "floor": "np.floor({})",
    "sin": "np.sin({})",
    "cos": "np.cos({})",
}
_POWERS = {2: "{0} * {0}", 0.5: "np.sqrt({0})", -0.5: "1.0 / np.sqrt({0})", -1: "1.0 / {0}", -2: "1.0 / ({0} * {0})"}
# Outside a loop, the C library's versions answer sooner than those that vectorise.
_FROM_NUMPY = {"exp", "log", "log1p"}

# Cheaper to redo in a loop than to carry as one more column.
CHEAP = {"add", "sub", "mul", "neg", "less", "at_most", "equal", "where", "min", "max"}
# Operators that give an array, with how many of their operands are not matrix entries.
ARRAY_OPS = {"cholesky": 0, "whitener": 0, "draw_inverse_wishart": 2, "draw_ordered_normal": 2}


def spell(node: Expr, operands: list[str], in_loop: bool) -> str:
    if node.op == "power" and (exponent := node.args[1].value) is not None:
        if exponent in _POWERS:
            return _POWERS[exponent].format(operands[0])
        if exponent in (3, 4):
            return " * ".join(operands[:1] * int(exponent))
    if node.op in _INFIX:
        return _INFIX[node.op].format(*operands)
    prefix = "np." if node.op in _FROM_NUMPY and not in_loop else ""
    return f"{prefix}{node.op}({', '.join(operands)})"
