"""Which rows or units belong together."""

from __future__ import annotations

import numpy as np

from ddplang.api.methods.sampled import Sampled
from ddplang.posterior import partitions
from ddplang.posterior.classes import classes
from ddplang.posterior.results import Table


class Clustering(Sampled):
    def classes(self, mixture: str | None = None) -> Table:
        """For each row, its probability of each head component and of the tail."""
        return classes(self.fitted, mixture)

    def clusters(self, mixture: str | None = None) -> Table:
        """The cluster of each row or unit, in the partition with the least expected variation of information."""
        return partitions.clusters(self.fitted, mixture)

    def similarity(self, mixture: str | None = None) -> np.ndarray:
        """The probability that each two rows or units share a component, in the order of `clusters`."""
        return partitions.similarity(self.fitted, mixture)
