"""A multinomial draw, for generated code to call."""

from __future__ import annotations

from ddplang.native.jit import helper
from ddplang.native.random import draw_binomial, fold
from ddplang.native.structs import Floats


@helper
def draw_multinomial(counts: Floats, size: int, key: int, n: float, p: Floats) -> None:
    """Each count is binomial given those before it."""
    left = 0.0
    for k in range(size - 1, -1, -1):  # summed from the end, the chance that is left loses no digits
        left += p[k]
        counts[k] = left
    for k in range(size):
        counts[k] = draw_binomial(fold(key, k), n, p[k] / counts[k] if p[k] > 0 else 0.0)
        n -= counts[k]
