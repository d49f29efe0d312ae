"""What each cluster is like: in every draw, the mean over its members of their components' locations.

Members stay the same from draw to draw while their components change. So no labels have to be matched, and a cluster
that the draws often break up or join to another gets wide intervals (Molitor, Papathomas, Jerrett and Richardson 2010).
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

import numpy as np

from ddplang.plan.planner import reporting
from ddplang.posterior.compiled.members import read_slots
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.partitions import Partition
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader
from ddplang.posterior.results import Draws, Table, unused
from ddplang.sampler.limits import require_memory
from ddplang.sampler.samples import quantity_places

_DRAWS_AT_ONCE = 100
_SURE = 0.8


def _locations(fitted: Fitted, index: int, slots: list[np.ndarray], size: int) -> np.ndarray:
    """Of some slots in each draw, with shape (draw, slot, entry)."""
    wanted = np.full((len(slots), max(map(len, slots))), -1.0)
    for row, own in zip(wanted, slots, strict=True):
        row[: len(own)] = own
    design, found = fitted.design, np.empty((len(slots), wanted.shape[1] * size))
    routine = reporting(fitted.problem.plan.program.mixtures[index].locations, index)
    fields = {"target": index, "arguments": wanted.ravel(), "argument_stride": wanted.shape[1], "channels": size}
    reader = Reader(fitted, design, routine, fitted.problem.units[index].rows, pinned_units(fitted, design), fields)
    reader.run(read_slots, found.shape[1], found.__setitem__)
    return found.reshape(*wanted.shape, size)


@dataclass(frozen=True)
class Profiles:
    """Draws have shape (1, draw, cluster, ...). `shares` are of the units whose component belongs to each cluster."""

    partition: Partition
    shares: Draws
    locations: dict[str, Draws]

    @staticmethod
    def of(partition: Partition) -> Profiles:
        fitted, index, count = partition.fitted, partition.mixture.index, len(partition.sizes)
        quantities = fitted.problem.plan.program.mixtures[index].locations
        places = quantity_places(quantities, fitted.design, 0)
        draws, size = len(partition.slots), max((each.stop for each in places.values()), default=1)
        require_memory(2 * draws * count * size, f"the profiles of {count:,} clusters", "use the loss `vi`")
        shares, means, overlaps = np.empty((draws, count)), np.empty((draws, count, size)), partition.overlaps()
        for first in range(0, draws, _DRAWS_AT_ONCE):
            some = [(occupied, shared) for occupied, _, shared in islice(overlaps, _DRAWS_AT_ONCE)]
            values = _locations(fitted.select(slice(first, first + len(some))), index, [each[0] for each in some], size)
            for draw, ((_, shared), own) in enumerate(zip(some, values, strict=True), first):
                shares[draw] = np.bincount(shared.argmax(axis=1), shared.sum(axis=1), count) / shared.sum()
                means[draw] = (shared / shared.sum(axis=0)).T @ own[: len(shared)]
        axis = {"cluster": range(1, count + 1)}
        locations = {}
        for quantity in quantities:
            named = fitted.labelled(quantity, means[:, :, places[quantity.name]])
            locations[quantity.name] = Draws.of(named[None], [axis, *named.axes])
        return Profiles(partition, Draws.of(shares[None], [axis]), locations)

    @property
    def title(self) -> str:
        count = len(self.partition.sizes)
        return f"The {count} clusters of {self.partition.mixture.name}" if count > 1 else "The one cluster"

    @property
    def certainty(self) -> str:
        partition, per = self.partition, self.partition.mixture.per
        sure = np.average(partition.probabilities[partition.owners] >= _SURE, weights=partition.weights)
        units = f"{'places of the ' * bool(partition.mixture.allocations)}levels of {per.name}" if per else "rows"
        return f"{sure:.0%} of the {units} have a probability of {_SURE} or more for their cluster."

    def table(self, level: float) -> Table:
        table, named = Table(), {unused("share", self.locations): self.shares, **self.locations}
        for cluster, size in enumerate(self.partition.sizes.tolist()):
            for name, draws in named.items():
                entries = Draws.of(draws[:, :, cluster], draws.axes[1:]).entries(name)
                figures = Draws.of(np.stack(list(entries.values()), axis=-1), [{"name": list(entries)}]).summary(level)
                table += [{"cluster": cluster + 1, "size": size} | row for row in figures]
        return table
