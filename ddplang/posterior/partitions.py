"""Summaries of which rows or units share a component. They do not depend on the labels of components."""

from __future__ import annotations

import numpy as np
from scipy.special import xlogy

from ddplang.posterior.classes import mixture_named
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import allocations, unit_labels
from ddplang.posterior.results import Table, beside
from ddplang.run.limits import require_memory

_SIMILARITY_DRAWS, _SEARCH_DRAWS = 2000, 500
_CANDIDATES, _STARTS, _MOST_PASSES = 40, 2, 20


def _partitions(fitted: Fitted, index: int, most: int) -> np.ndarray:
    total = len(fitted.samples)
    return allocations(fitted, index, np.linspace(0, total - 1, min(most, total)).astype(int))


def _numbered_apart(partitions: np.ndarray) -> np.ndarray:
    """Gives every cluster of every draw a number of its own."""
    compact = np.array([np.unique(each, return_inverse=True)[1] for each in partitions])
    sizes = compact.max(axis=1) + 1
    return compact + (np.cumsum(sizes) - sizes)[:, None]


def similarity(fitted: Fitted, name: str | None) -> np.ndarray:
    index = mixture_named(fitted.program, name).index
    count = fitted.problem.units[index].count
    require_memory(count**2, f"the similarity of {count:,} rows", "use `clusters`, which needs no such matrix")
    partitions = _partitions(fitted, index, _SIMILARITY_DRAWS)
    together = np.zeros((count, count))
    for first in range(0, len(partitions), 50):
        clusters = _numbered_apart(partitions[first : first + 50])
        members = np.zeros((count, clusters.max() + 1), np.float32)
        members[np.arange(count), clusters] = 1
        together += members @ members.T
    return together / len(partitions)


def _n_log_n(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)


def _overlaps(clusters: np.ndarray, partition: np.ndarray, room: int) -> np.ndarray:
    """How many units each cluster of each draw shares with each cluster of a partition."""
    size = clusters.max() + 1
    return np.bincount((clusters * room + partition).ravel(), minlength=size * room).reshape(size, room)


def _loss(clusters: np.ndarray, partition: np.ndarray) -> float:
    """The expected variation of information, times the number of units, less a constant."""
    overlaps = _overlaps(clusters, partition, partition.max() + 1)
    return _n_log_n(np.bincount(partition)).sum() - 2 * _n_log_n(overlaps).sum() / len(clusters)


def _improved(clusters: np.ndarray, partition: np.ndarray) -> np.ndarray:
    """Moves single units, and merges clusters, for as long as either lowers the loss."""
    draws, count = clusters.shape
    gain, by_unit = np.diff(_n_log_n(np.arange(count + 2))), np.ascontiguousarray(clusters.T)
    for _ in range(_MOST_PASSES):
        partition, changed = np.unique(partition, return_inverse=True)[1], False
        room = partition.max() + 2
        overlaps, sizes = _overlaps(clusters, partition, room), np.bincount(partition, minlength=room)
        for unit, rows in enumerate(by_unit):
            old = partition[unit]
            overlaps[rows, old] -= 1
            sizes[old] -= 1
            costs = gain[sizes] - 2 * gain[overlaps[rows]].sum(axis=0) / draws
            new = partition[unit] = costs.argmin() if costs.min() < costs[old] - 1e-9 else old
            overlaps[rows, new] += 1
            sizes[new] += 1
            changed |= new != old
        if not changed:
            if (pair := _best_merge(overlaps, sizes, draws)) is None:
                break
            partition[partition == pair[0]] = pair[1]
    return partition


def _best_merge(overlaps: np.ndarray, sizes: np.ndarray, draws: int) -> tuple[int, int] | None:
    best, pair, apart = -1e-9, None, _n_log_n(sizes) - 2 * _n_log_n(overlaps).sum(axis=0) / draws
    for a in range(1, len(sizes)):
        joined = _n_log_n(sizes[a] + sizes[:a]) - 2 * _n_log_n(overlaps[:, [a]] + overlaps[:, :a]).sum(axis=0) / draws
        change = joined - apart[a] - apart[:a]
        if change.min() < best:
            best, pair = change.min(), (a, int(change.argmin()))
    return pair


def least_variation(partitions: np.ndarray) -> np.ndarray:
    """A greedy search from the best draws, and from one cluster. Clusters count from 1, the largest first."""
    clusters = _numbered_apart(partitions)
    candidates = [each - each.min() for each in clusters[:: max(1, len(clusters) // _CANDIDATES)]]
    starts = [*sorted(candidates, key=lambda each: _loss(clusters, each))[:_STARTS], np.zeros_like(clusters[0])]
    best = min((_improved(clusters, start) for start in starts), key=lambda each: _loss(clusters, each))
    _, firsts, labels, sizes = np.unique(best, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((firsts, -sizes)))[labels] + 1


def clusters(fitted: Fitted, name: str | None) -> Table:
    index = mixture_named(fitted.program, name).index
    best = least_variation(_partitions(fitted, index, _SEARCH_DRAWS))
    return Table.from_columns(beside(unit_labels(fitted, index), {"cluster": best}))
