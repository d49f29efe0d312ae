"""Summaries of which rows or units share a component. They do not depend on the labels of components."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ddplang.ir.model import Mixture
from ddplang.posterior.classes import mixture_named
from ddplang.posterior.copies import singled_out
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import allocations, unit_copies, unit_labels
from ddplang.posterior.partition_search import least_loss, loss_named, numbered_apart, numbered_by_size
from ddplang.posterior.results import Axis, Table, beside
from ddplang.sampler.limits import require_memory

_DRAWS, _SEARCH_DRAWS, _MOST_ALLOCATIONS = 2000, 500, 10_000_000
_MOST_COPIES = 2000  # of a table with a `frequency`, that are followed singly


def _spaced(total: int, most: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(most, total)).astype(int)


def _owners(fitted: Fitted, index: int) -> tuple[np.ndarray, Axis]:
    """For each unit, its place among the user's rows or units; and their labels. Copies of a row have one place."""
    if fitted.program.mixtures[index].per:
        return np.arange(fitted.problem.units[index].count), unit_labels(fitted, index)
    [(name, labels)] = unit_labels(fitted, index).items()
    numbers, places = np.unique(np.asarray(labels), return_inverse=True)
    return places, {name: numbers}


def similarity(fitted: Fitted, name: str | None) -> np.ndarray:
    index = mixture_named(fitted.program, name).index
    firsts = np.unique(_owners(fitted, index)[0], return_index=True)[1]
    count = len(firsts)
    require_memory(count**2, f"the similarity of {count:,} rows", "use `clusters`, which needs no such matrix")
    partitions = allocations(fitted, index, _spaced(len(fitted.samples), _DRAWS))[:, firsts]
    together = np.zeros((count, count))
    for first in range(0, len(partitions), 50):
        clusters = numbered_apart(partitions[first : first + 50])
        members = np.zeros((count, clusters.max() + 1), np.float32)
        members[np.arange(count), clusters] = 1
        together += members @ members.T
    return together / len(partitions)


@dataclass(frozen=True)
class Partition:
    """One estimate of the clusters, with the draws behind it. In a draw, a component belongs to the cluster that has
    most of its units.

    `slots` has the component of each followed unit in each draw of `fitted`. Such a unit is, or stands for `weights`
    copies of, the user's row or unit at its place in `owners`. `clusters` counts from 0, and is by owner.
    """

    fitted: Fitted
    mixture: Mixture
    slots: np.ndarray
    owners: np.ndarray
    weights: np.ndarray
    labels: Axis
    clusters: np.ndarray

    @staticmethod
    def of(fitted: Fitted, name: str | None, loss: str) -> Partition:
        mixture, cost = mixture_named(fitted.program, name), loss_named(loss)
        index, copies = mixture.index, fitted.design.copies
        sizes = np.bincount(_owners(fitted, index)[0], unit_copies(fitted, index))
        if not mixture.per:
            fitted = singled_out(fitted, np.floor(copies * min(_MOST_COPIES / copies.sum(), 1)))[0]
        owners, labels = _owners(fitted, index)
        draws = _spaced(len(fitted.samples), int(np.clip(_MOST_ALLOCATIONS // len(owners), _SEARCH_DRAWS, _DRAWS)))
        slots = allocations(fitted, index, draws)
        clusters = _commonest(owners, least_loss(slots[_spaced(len(slots), _SEARCH_DRAWS)], cost, fitted.cores))
        weights = (sizes / np.bincount(owners))[owners]
        return Partition(
            fitted.select(draws), mixture, slots, owners, weights, labels, numbered_by_size(clusters, sizes)
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.clusters[self.owners], self.weights).round().astype(int)

    def overlaps(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each draw: its occupied slots, each unit's place among them, and each one's units in each cluster."""
        count, clusters = len(self.sizes), self.clusters[self.owners]
        for slots in self.slots:
            is_occupied = np.bincount(slots) > 0
            occupied, places = np.flatnonzero(is_occupied), (is_occupied.cumsum() - 1)[slots]
            shared = np.bincount(places * count + clusters, self.weights, len(occupied) * count)
            yield occupied, places, shared.reshape(-1, count)

    @cached_property
    def belongs(self) -> np.ndarray:
        """The cluster of each slot in each draw; one more than the last for a slot that has no unit."""
        belongs = np.full((len(self.slots), self.slots.max() + 1), float(len(self.sizes)))
        for row, (occupied, _, shared) in zip(belongs, self.overlaps(), strict=True):
            row[occupied] = shared.argmax(axis=1)
        return belongs

    @cached_property
    def probabilities(self) -> np.ndarray:
        """The share of draws in which most of a unit's fellows are of its own cluster. A tie counts a half.

        A unit does not vote for itself. So being alone counts only for one that is a cluster of its own.
        """
        clusters, votes = self.clusters[self.owners], np.zeros(len(self.owners))
        for _, places, shared in self.overlaps():
            ranked = np.sort(np.column_stack([np.zeros(len(shared)), shared]))
            most, next_most = ranked[:, -1:], ranked[:, -2:-1]
            fellows, rivals = shared - 1, np.where(shared == most, next_most, most)
            is_alone = (fellows <= 0) & (rivals == 0)
            by_pair = np.where(is_alone, self.sizes == 1, (1 + np.sign(fellows - rivals)) / 2)
            votes += by_pair.take(places * len(self.sizes) + clusters)
        return np.bincount(self.owners, votes) / np.bincount(self.owners) / len(self.slots)

    @property
    def table(self) -> Table:
        return Table.from_columns(
            beside(self.labels, {"cluster": self.clusters + 1, "probability": self.probabilities})
        )


def table_of_chances(labels: Axis, chances: np.ndarray) -> Table:
    """From each row's chance of each cluster, and last of a new one, which is cluster 0."""
    names = [*(f"p_{k}" for k in range(1, chances.shape[1])), "p_new"]
    figures = {"cluster": (chances.argmax(axis=1) + 1) % chances.shape[1], "probability": chances.max(axis=1)}
    return Table.from_columns(beside(labels, figures | dict(zip(names, chances.T, strict=True))))


def _commonest(owners: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The cluster that has most of each owner's units."""
    pairs, counts = np.unique(np.column_stack([owners, clusters]), axis=0, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs[:, 0]))]
    return pairs[np.unique(pairs[:, 0], return_index=True)[1], 1]
