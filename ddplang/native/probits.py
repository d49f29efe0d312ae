"""Normal quantiles of many log probabilities at once."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper
from ddplang.native.special import central_ndtri, exp, ndtri_exp
from ddplang.native.structs import Floats

# No normal draw comes near this, so it stands for an infinite bound while keeping all arithmetic finite.
FAR = 40.0


@helper
def probits_of_logs(logs: Floats, out: Floats, size: int) -> None:
    for i in range(size):
        out[i] = central_ndtri(exp(logs[i]))
    for i in range(size):
        if np.isnan(out[i]):
            out[i] = ndtri_exp(min(logs[i], -1e-300)) if logs[i] == logs[i] else logs[i]
