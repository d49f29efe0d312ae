"""Works out, with NumPy, the expressions that are known before sampling."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ddplang.symbolic.expr import Expr, walk


class NeedsData(Exception):
    """The expression cannot be worked out from the constants alone."""


class Evaluator:
    """Knows the constants. `ddplang.design.Design` adds the data."""

    def __init__(self, constants: Mapping[str, float] | None = None) -> None:
        self.constants = dict(constants or {})
        self._values: dict[Expr, Any] = {}

    def evaluate(self, root: Expr) -> Any:
        values = self._values
        with np.errstate(all="ignore"):
            for node in walk(root, stop=lambda node: node in values or not node.operator.numpy):
                if node in values:
                    continue
                if numpy := node.operator.numpy:
                    values[node] = numpy(*(values[arg] for arg in node.args))
                elif node.op == "number":
                    values[node] = np.float64(node.data)
                elif node.op == "constant":
                    given = self.constants.get(node.data.name)
                    values[node] = self.evaluate(node.data.default) if given is None else np.float64(given)
                else:
                    values[node] = self.from_data(node)
        return values[root]

    def from_data(self, node: Expr) -> Any:
        raise NeedsData

    def number(self, node: Expr) -> float | None:
        """The value, where it is known and the same in every row."""
        if not node.known or node.sources("column"):
            return None
        try:
            value = self.evaluate(node)
        except NeedsData:
            return None
        return None if np.ndim(value) else float(value)
