"""Proves, where that is easy, that an expression has a finite mean under the prior."""

from __future__ import annotations

import math

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.families.positive import HalfNormal
from ddplang.families.symmetric import Normal
from ddplang.ir.joint import GaussianProcess
from ddplang.symbolic.expr import Expr

_AT_MOST_LINEAR = {"add", "sub", "neg", "abs", "min", "max", "where", "item", "climb"}


def has_mean(root: Expr, evaluator: Evaluator) -> bool:
    ranges, pending, seen = Ranges(evaluator), [root], {root}

    def is_bounded(node: Expr) -> bool:
        return node.known or all(math.isfinite(end) for end, _ in ranges(node).ends)

    def parts(node: Expr) -> tuple[Expr, ...] | None:
        """What must have a mean for the node to have one; None where that is not enough."""
        if is_bounded(node):
            return ()
        if law := law_of(node):
            if isinstance(law, Normal | HalfNormal):
                return law.arguments
            return () if (mean := evaluator.number(law.mean())) is not None and math.isfinite(mean) else None
        if node.op == "interpolate" and isinstance(process := node.args[0].data.law, GaussianProcess):
            return (process.sd,)
        linear = (
            node.op in _AT_MOST_LINEAR
            or (node.op == "mul" and any(map(is_bounded, node.args)))
            or (node.op == "div" and node.args[1].known)
            or (node.op == "power" and 0 < (node.args[1].value or 0) <= 1)
        )
        return node.args if linear else None

    while pending:
        if (found := parts(pending.pop())) is None:
            return False
        pending += set(found) - seen
        seen.update(found)
    return True
