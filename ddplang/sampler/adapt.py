"""What warm-up tunes. It changes how fast a chain mixes and never its target, and all of it is fixed when it ends."""

from __future__ import annotations

from enum import Enum

import numpy as np

from ddplang.native.jit import helper
from ddplang.sampler.state import Chain

# The share of random-walk steps that should pass. It lies between the optima for one dimension and for many, 0.44
# and 0.23 (Gelman, Roberts and Gilks 1996). For a slice, it is the share of changes that should be steps outwards.
TARGET = 0.35
# On fewer units than this, a sweep is cheap and Gibbs steps move a cluster well enough.
SHORT_TABLE = 500
# On more than this, a split or merge of large clusters hardly ever passes, unless their allocations are summed out.
LONG_TABLE = 5000
# With more numbers than this in a component, no draw from the prior suits any unit.
WIDE = 200


class Phase(Enum):
    """Each move has its own rate in each."""

    SEARCH = "the first half of warm-up, which looks hard for clusters to split and merge"
    MEASURE = "its second half, which counts how often each move succeeds"
    SETTLED = "sampling"


@helper
def adapted(chain: Chain, step: float, could_be_longer: bool) -> float:
    """The one rule for step sizes: a Robbins-Monro step of the log size, by a gain that falls during warm-up."""
    if not chain.adapting:
        return step
    gain = 0.03 + 30 / (100 + chain.sweeps)
    return min(max(step * np.exp(gain * (could_be_longer - TARGET)), 1e-300), 1e300)
