"""The correlation functions of Gaussian processes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Correlation:
    """(1 + linear s + quadratic s^2) exp(-s), where s is sqrt(2 smoothness) d, or with infinite smoothness d^2 / 2.

    d is Euclidean distance over the range. A periodic one first wraps each column round a unit circle.
    """

    smoothness: float
    linear: float = 0.0
    quadratic: float = 0.0
    periodic: bool = False

    def embedded(self, points: np.ndarray, ranges: np.ndarray, period: float) -> np.ndarray:
        if not self.periodic:
            return points / ranges
        angles = 2 * np.pi * points / period
        return np.concatenate([np.cos(angles) / ranges, np.sin(angles) / ranges], axis=-1)

    def at(self, distance: np.ndarray) -> np.ndarray:
        s = distance**2 / 2 if math.isinf(self.smoothness) else math.sqrt(2 * self.smoothness) * distance
        return (1 + s * (self.linear + s * self.quadratic)) * np.exp(-s)

    def frequency(self, beyond: np.ndarray, dimensions: int) -> np.ndarray:
        """The length that a frequency drawn from the spectral density exceeds with probability `beyond`."""
        from scipy import special

        if math.isinf(self.smoothness):
            return np.sqrt(2 * special.gammainccinv(dimensions / 2, beyond))
        return np.sqrt(2 * self.smoothness * (1 / special.betaincinv(self.smoothness, dimensions / 2, beyond) - 1))


CORRELATIONS = {
    "Matern12": Correlation(0.5),
    "Matern32": Correlation(1.5, 1.0),
    "Matern52": Correlation(2.5, 1.0, 1 / 3),
    "SquaredExp": Correlation(math.inf),
    "Periodic": Correlation(math.inf, periodic=True),
}
