"""How many Gibbs sweeps make a prior draw of a normal restricted to an order, where rejection fails.

Pairs of runs share their random numbers. One starts as a draw does, and the other from a finished draw. How far
apart they end bounds what the start has left in the draw, and the sweeps are doubled until that is negligible.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ddplang.design.design import Design
from ddplang.diagnostics import SamplingError
from ddplang.native.processes import couple_ordered_normals
from ddplang.symbolic.expr import Expr

_PAIRS, _DOUBLINGS = 12, 7
_LARGEST_GAP = 0.01  # in standard deviations


def array_for(design: Design, node: Expr) -> np.ndarray:
    """An array that generated code reads. An ordered normal's ends with its number of sweeps."""
    array, (kind, law) = design.evaluate(node), node.data or (node.op, None)
    if law is None or kind != "ordered_normal":
        return array
    if not (sweeps := sweeps_needed(np.asarray(array, float).tobytes())):
        raise SamplingError(
            f"no accurate draw can be made from `Truncated(..., order = {law.cells.order.name})`: its cells are too "
            "many, or their covariance is too nearly singular. Add a little to its diagonal, or use `Ordered`."
        )
    return np.append(array, sweeps)


@lru_cache(maxsize=64)
def sweeps_needed(description: bytes) -> int:
    """0 if there is no such number."""
    law = np.frombuffer(description)
    size, count = int(law[0]), int(law[1])
    (lower, upper), moments = law[2 : 2 + 2 * count].reshape(-1, 2).T.astype(int), law[2 + 2 * count + size :]
    mean, precision = moments[:size], moments[size : size + size * size].reshape(size, size)
    least = 60 * (1 + size // 4)
    is_chain = len(set(lower)) == len(set(upper)) == count == size - 1
    if is_chain and np.ptp(mean) == 0 and np.array_equal(precision, precision[0, 0] * np.eye(size)):
        return least  # sorting has made the draw exact already
    for sweeps in least * 2 ** np.arange(_DOUBLINGS + 1):
        ends = np.zeros((_PAIRS, 2, size))
        couple_ordered_normals(ends.ravel(), _PAIRS, np.append(law, sweeps))
        values = np.concatenate([ends, ends[..., upper] - ends[..., lower]], axis=-1)
        if (np.abs(values[:, 0] - values[:, 1]).mean(axis=0) <= _LARGEST_GAP * values[:, 1].std(axis=0)).all():
            return int(sweeps)
    return 0
