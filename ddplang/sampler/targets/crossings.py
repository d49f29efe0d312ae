"""Finds regions of the map in which two components may have exchanged their visits.

Let s be near 1 at the visits that suit one component and near -1 at those that suit the other. Over the replicates, s
is positively correlated at places that are close together, except across the border of an exchange. So the leading
eigenvector of those covariances changes its sign there. The next ones do so where the correlation is weakest, which is
where two surfaces meet and might be joined up either way.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ddplang.design.visits import Visits

_NEIGHBOURS, _EIGENVECTORS = 5, 3


class Crossings:
    def __init__(self, visits: Visits) -> None:
        marks, self.regions = visits.regions()
        self.cells = np.repeat(np.arange(len(visits.labels)), visits.sizes) * len(marks) + self.regions
        distances = np.linalg.norm(marks[:, None] - marks, axis=2)
        reach = np.median(np.sort(distances, axis=1)[:, : 1 + _NEIGHBOURS][:, -1])
        self.closeness = np.exp(-distances / (reach or 1)) - np.eye(len(marks))
        self.shape = len(visits.labels), len(marks)

    def suspects(self, signs: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """From s by visit. Gives how much covariance an exchange would gain, and which visits are in its region."""
        centred = signs - (np.bincount(self.regions, signs) / np.maximum(np.bincount(self.regions), 1))[self.regions]
        by_region = np.bincount(self.cells, centred, np.prod(self.shape)).reshape(self.shape)
        links = by_region.T @ by_region * self.closeness
        scales = 1 / np.sqrt(1 + abs(links).sum(axis=1))  # or the eigenvectors would keep to the busiest regions
        for vector in np.linalg.eigh(scales[:, None] * links * scales)[1].T[-_EIGENVECTORS:]:
            inside = vector > 0 if np.mean(vector > 0) < 0.5 else vector <= 0
            if inside.any():
                yield -links[np.ix_(inside, ~inside)].sum(), inside[self.regions]
