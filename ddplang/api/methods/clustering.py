"""Which rows or units belong together."""

from __future__ import annotations

import numpy as np

from ddplang.api.methods.sampled import Sampled
from ddplang.data.options import Data
from ddplang.posterior.assigning import assign
from ddplang.posterior.centres import CentreMasses
from ddplang.posterior.classes import classes
from ddplang.posterior.partitions import Partition, similarity
from ddplang.posterior.places import clusters_at
from ddplang.posterior.profiles import Profiles
from ddplang.posterior.results import Table


class Clustering(Sampled):
    def classes(self, mixture: str | None = None) -> Table:
        """For each row, its probability of each head component and of the tail."""
        return classes(self.fitted, mixture)

    def clusters(self, mixture: str | None = None, loss: str = "vi") -> Table:
        """Each row's or unit's cluster in the partition with the least expected loss, and how sure that is."""
        return Partition.of(self.fitted, mixture, loss).table

    def profiles(self, mixture: str | None = None, loss: str = "vi", level: float = 0.95) -> Table:
        """Each cluster's size and share, and the mean of its members' locations, with intervals."""
        return Profiles.of(Partition.of(self.fitted, mixture, loss)).table(level)

    def centres(
        self, by: str | None = None, mixture: str | None = None, loss: str = "vi", level: float = 0.95
    ) -> Table:
        """Under `masses by` or nested mixtures, the mass of each cluster in each centre and in the population."""
        return CentreMasses.asked(self.fitted, by, mixture, loss).table(level)

    def assign(self, rows: object, mixture: str | None = None, loss: str = "vi", missing: object = None) -> Table:
        """The likeliest cluster of each new row or unit, with its probability of each. Cluster 0 is a new one."""
        return assign(Partition.of(self.fitted, mixture, loss), Data.of(rows, missing))

    def allocations(self, at: object, mixture: str | None = None, loss: str = "vi") -> Table:
        """Under `allocations`, the probability that each cluster holds at some places of a fitted or new unit."""
        return clusters_at(self.fitted, at, mixture, loss)

    def similarity(self, mixture: str | None = None) -> np.ndarray:
        """The probability that each two rows or units share a component, in the order of `clusters`."""
        return similarity(self.fitted, mixture)
