"""Summaries of which rows or units share a component. They do not depend on the labels of components."""

from __future__ import annotations

import numpy as np
from scipy.special import xlogy

from ddplang.posterior.classes import mixture_named
from ddplang.posterior.compiled.partitions import Search, count_overlaps, move_units
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.likelihood import allocations, unit_labels
from ddplang.posterior.results import Table, beside
from ddplang.sampler.limits import require_memory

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


def _search_from(by_unit: np.ndarray, partition: np.ndarray) -> Search:
    """With room for one more cluster."""
    (units, draws), room = by_unit.shape, partition.max() + 2
    sizes, overlaps = np.bincount(partition, minlength=room), np.zeros((by_unit[:, -1].max() + 1, room), np.int64)
    search = Search(clusters=by_unit.ravel(), units=units, draws=draws, partition=partition, room=room, sizes=sizes)
    search.overlaps = overlaps.ravel()
    count_overlaps(search)
    return search


def _loss(by_unit: np.ndarray, partition: np.ndarray) -> float:
    """The expected variation of information, times the number of units, less a constant."""
    search = _search_from(by_unit, partition)
    return _n_log_n(search.sizes).sum() - 2 * _n_log_n(search.overlaps).sum() / search.draws


def _improved(by_unit: np.ndarray, partition: np.ndarray) -> np.ndarray:
    """Moves single units, and merges clusters, for as long as either lowers the loss."""
    gain = np.diff(_n_log_n(np.arange(len(by_unit) + 2)))
    for _ in range(_MOST_PASSES):
        partition = np.unique(partition, return_inverse=True)[1]
        search = _search_from(by_unit, partition)
        search.gain, search.gains = gain, gain[search.overlaps]
        if not move_units(search):
            if (pair := _best_merge(search.overlaps.reshape(-1, search.room), search.sizes, search.draws)) is None:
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
    by_unit = np.ascontiguousarray(clusters.T)
    candidates = [each - each.min() for each in clusters[:: max(1, len(clusters) // _CANDIDATES)]]
    starts = [*sorted(candidates, key=lambda each: _loss(by_unit, each))[:_STARTS], np.zeros_like(clusters[0])]
    best = min((_improved(by_unit, start) for start in starts), key=lambda each: _loss(by_unit, each))
    _, firsts, labels, sizes = np.unique(best, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((firsts, -sizes)))[labels] + 1


def clusters(fitted: Fitted, name: str | None) -> Table:
    index = mixture_named(fitted.program, name).index
    best = least_variation(_partitions(fitted, index, _SEARCH_DRAWS))
    return Table.from_columns(beside(unit_labels(fitted, index), {"cluster": best}))
