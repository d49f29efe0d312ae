"""The partition with the least expected loss, by a greedy search (after Dahl, Johnson and Mueller 2022).

Both losses compare two partitions by sum f(a_k) + sum f(b_l) - 2 sum f(n_kl), over their clusters' sizes and overlaps.
With f(n) = n log n that is the variation of information, and with f(n) = n^2 Binder's count of pairs in dispute.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import xlogy

from ddplang.diagnostics import UsageError
from ddplang.posterior.compiled.partitions import Search, count_overlaps, move_units

Cost = Callable[[np.ndarray], np.ndarray]

_LOSSES: dict[str, Cost] = {"vi": lambda n: xlogy(n, n), "binder": lambda n: np.square(n, dtype=float)}
_CANDIDATES, _STARTS, _MOST_PASSES = 40, 2, 20


def loss_named(name: object) -> Cost:
    if not isinstance(name, str) or name.lower() not in _LOSSES:
        raise UsageError(f"`loss` is `vi`, the variation of information, or `binder`; not `{name}`")
    return _LOSSES[name.lower()]


def _without_gaps(labels: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def numbered_apart(partitions: np.ndarray) -> np.ndarray:
    """Gives every cluster of every draw a number of its own."""
    compact = np.array([_without_gaps(each) for each in partitions])
    sizes = compact.max(axis=1) + 1
    return compact + (np.cumsum(sizes) - sizes)[:, None]


def _search_from(by_unit: np.ndarray, partition: np.ndarray) -> Search:
    """With room for one more cluster."""
    (units, draws), room = by_unit.shape, partition.max() + 2
    sizes, overlaps = np.bincount(partition, minlength=room), np.zeros((by_unit[:, -1].max() + 1, room), np.int64)
    search = Search(clusters=by_unit.ravel(), units=units, draws=draws, partition=partition, room=room, sizes=sizes)
    search.overlaps = overlaps.ravel()
    count_overlaps(search)
    return search


def _loss(by_unit: np.ndarray, partition: np.ndarray, cost: Cost) -> float:
    """The expected loss, up to a factor and a constant."""
    search = _search_from(by_unit, partition)
    return cost(search.sizes).sum() - 2 * cost(search.overlaps).sum() / search.draws


def _improved(by_unit: np.ndarray, partition: np.ndarray, cost: Cost) -> np.ndarray:
    """Moves single units, and merges clusters, for as long as either lowers the loss."""
    gain = np.diff(cost(np.arange(len(by_unit) + 2)))
    for _ in range(_MOST_PASSES):
        partition = _without_gaps(partition)
        search = _search_from(by_unit, partition)
        search.gain, search.gains = gain, gain[search.overlaps]
        if not move_units(search):
            if (
                pair := _best_merge(search.overlaps.reshape(-1, search.room), search.sizes, search.draws, cost)
            ) is None:
                break
            partition[partition == pair[0]] = pair[1]
    return partition


def _best_merge(overlaps: np.ndarray, sizes: np.ndarray, draws: int, cost: Cost) -> tuple[int, int] | None:
    best, pair, apart = -1e-9, None, cost(sizes) - 2 * cost(overlaps).sum(axis=0) / draws
    for a in range(1, len(sizes)):
        joined = cost(sizes[a] + sizes[:a]) - 2 * cost(overlaps[:, [a]] + overlaps[:, :a]).sum(axis=0) / draws
        change = joined - apart[a] - apart[:a]
        if change.min() < best:
            best, pair = change.min(), (a, int(change.argmin()))
    return pair


def least_loss(partitions: np.ndarray, cost: Cost, cores: int = 1) -> np.ndarray:
    """It starts from the best draws, and from one cluster."""
    clusters = numbered_apart(partitions)
    by_unit = np.ascontiguousarray(clusters.T)

    def loss(partition: np.ndarray) -> float:
        return _loss(by_unit, partition, cost)

    candidates = [each - each.min() for each in clusters[:: max(1, len(clusters) // _CANDIDATES)]]
    with ThreadPoolExecutor(cores) as pool:
        best = np.argsort(list(pool.map(loss, candidates)), kind="stable")[:_STARTS]
        starts = [*(candidates[k] for k in best), np.zeros_like(clusters[0])]
        return min(pool.map(lambda start: _improved(by_unit, start, cost), starts), key=loss)


def numbered_by_size(partition: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """From 0, the largest first."""
    _, firsts, labels = np.unique(partition, return_index=True, return_inverse=True)
    return np.argsort(np.lexsort((firsts, -np.bincount(labels, copies))))[labels]
