"""Works out with NumPy the loops over a probe, which in the product only generated code runs."""

from copy import copy

import numpy as np

from ddplang.analysis.evaluate import Evaluator
from ddplang.symbolic.expr import PROBE, walk
from ddplang.symbolic.structure import INTEGRAL_NODES


class Probing(Evaluator):
    def at_probe(self, body, probe):
        fixed = [node for node in walk(body, stop=lambda node: PROBE not in node.leaves) if PROBE not in node.leaves]
        inner = copy(self)
        inner._values = {node: self.evaluate(node) for node in fixed} | {PROBE: probe}
        return inner.evaluate(body)

    def from_data(self, node):
        if node.op == "integral":
            nodes = (np.arange(INTEGRAL_NODES) + 0.5) * 2 / INTEGRAL_NODES - 1
            return 2 * np.mean([self.at_probe(node.args[0], each) for each in nodes], axis=0)
        assert node.op == "invert", node.op
        low, high = (np.arcsinh(1e20 * self.evaluate(each)) for each in node.args[1:])
        for _ in range(60):  # nearly by the order of the floats, as in generated code
            middle = (low + high) / 2
            is_reached = self.at_probe(node.args[0], np.sinh(middle) / 1e20)
            low, high = np.where(is_reached, low, middle), np.where(is_reached, middle, high)
        return np.sinh(high) / 1e20
