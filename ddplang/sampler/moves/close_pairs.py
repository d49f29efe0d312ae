"""Picks two components, mostly ones whose locations are close.

Two that are nearly alike can stand in for each other, so the data leave them a long ridge to walk. A pair has the score
1 / (d + `_NEAR`) + `_ANY`, where d is the mean square of its gap, in posterior sds given one unit. A step that changes
the scores must have the chance of picking its pair in its ratio.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.matrices import solve_lower
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.targets.location_steps import LocationSteps

_NEAR, _ANY = 0.03, 0.1


class ClosePairs(Struct):
    """Component k has the slot `slots[columns[k]]`. Those of the head take no part."""

    steps: LocationSteps
    slots: Ints
    size: int  # of the locations that count; 0 while they have no scale
    whitened: Floats

    def __init__(self, steps: LocationSteps, slots: Ints) -> None:
        super().__init__(steps=steps, slots=slots, whitened=np.zeros(len(slots) * steps.size))

    def score(self, a: int, b: int) -> float:
        first, second, squares = shifted(self.whitened, a * self.size), shifted(self.whitened, b * self.size), 0.0
        for j in range(self.size):
            squares += (first[j] - second[j]) ** 2 / self.size
        return _ANY + (1 / (squares + _NEAR) if squares == squares else 0.0)

    def total(self, columns: Ints, count: int) -> float:
        mix, total = self.steps.mix, 0.0
        for a in range(mix.heads, count):
            own = shifted(self.whitened, a * self.size)
            for j in range(self.size):
                own[j] = mix.values(self.slots[columns[a]])[self.steps.places[j]]
            solve_lower(self.steps.root, own, self.size)
            for b in range(mix.heads, a):
                total += self.score(a, b)
        return total

    def pick(self, columns: Ints, count: int) -> tuple[int, int]:
        """They are the same if there is only one."""
        heads, left = self.steps.mix.heads, self.steps.mix.chain.uniform() * self.total(columns, count)
        for a in range(heads, count):
            for b in range(heads, a):
                left -= self.score(a, b)
                if left <= 0:
                    return a, b
        return heads, heads

    def log_chance(self, columns: Ints, count: int, a: int, b: int) -> float:
        total = self.total(columns, count)
        return np.log(self.score(a, b) / total)
