"""The correlation functions of Gaussian processes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

EARTH_RADIUS = 6371.0088  # the mean, in kilometres
MOST_DEGREES = (360, 90)  # of longitude and of latitude, either way from 0


@dataclass(frozen=True)
class Correlation:
    """(1 + linear s + quadratic s^2) exp(-s), where s is sqrt(2 smoothness) d, or with infinite smoothness d^2 / 2.

    d is Euclidean distance over the range. A periodic one first wraps each column round a unit circle. A spherical
    one puts its first two columns on the globe instead, so d is a chord and every correlation stays positive definite.
    """

    smoothness: float
    linear: float = 0.0
    quadratic: float = 0.0
    periodic: bool = False
    spherical: bool = False

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Longitude and latitude become three axes, in kilometres."""
        if not self.spherical:
            return points
        longitude, latitude = np.radians(points[:, :2].T)
        directions = np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)
        return np.column_stack([*(EARTH_RADIUS * each for each in directions), points[:, 2:]])

    def straight(self, axes: int) -> int:
        """How many of the first of so many placed axes are not wrapped."""
        return 3 * self.spherical if self.periodic else axes

    def embedded(self, points: np.ndarray, ranges: np.ndarray, period: float) -> np.ndarray:
        placed, cut = self.placed(points), self.straight(len(ranges))
        angles, wrapped = 2 * np.pi * placed[:, cut:] / period, ranges[cut:]
        return np.hstack([placed[:, :cut] / ranges[:cut], np.cos(angles) / wrapped, np.sin(angles) / wrapped])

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
