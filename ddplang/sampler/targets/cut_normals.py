"""A standard normal that is cut off above a bound b, paired with the whole one z that has the same quantile.

So the cut value x has Phi(x) = Phi(z) Phi(b).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, helper, shifted, stack
from ddplang.native.matrices import sum_of
from ddplang.native.probits import probits_of_logs
from ddplang.native.special import Phi, central_ndtri, log, log_Phi
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.tiles import whole_vectors

SLACK = 8.0  # a bound beyond this cuts off less than rounding does, so x is z
_LEAST_CHANCE, _LEAST_GAP = 1e-100, 1e-15


@helper
def pair_off(bounds: Floats, given: Floats, out: Floats, count: int, are_cut: bool) -> float:
    """Finds x from z, or the reverse, for at most a tile. Returns the sum of log Phi(b)."""
    chances, shares, logs, padded = stack(TILE), stack(TILE), stack(TILE), whole_vectors(count)
    for k in range(count, padded):
        bounds[k], given[k] = 0.0, 0.0
    for k in range(padded):
        chances[k] = Phi(bounds[k])
    for k in range(padded):
        share = Phi(given[k]) * choose(are_cut, 1 / chances[k], chances[k])
        shares[k] = choose(share < 1.0, share, 1.0)
    for k in range(padded):
        out[k], logs[k] = central_ndtri(shares[k]), log(chances[k])
    for k in range(count):
        if np.isnan(out[k]) or not chances[k] > _LEAST_CHANCE:  # far tails keep their digits only as logs
            logs[k] = log_Phi(bounds[k])
            shares[k] = min(log_Phi(given[k]) - logs[k], -_LEAST_GAP) if are_cut else log_Phi(given[k]) + logs[k]
            probits_of_logs(shifted(shares, k), shifted(out, k), 1)
    return sum_of(logs, count)
