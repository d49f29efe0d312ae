"""Vecchia's (1988) form of a Gaussian process, in which each point is given only its nearest earlier ones.

Coarse to fine is the order in which few are enough (Guinness 2018). The error at a point is the share by which its
variance given those exceeds that given many more. Half the sum of the errors is the divergence from the exact process.
"""

from __future__ import annotations

import numpy as np

from ddplang.design.groups import equal_groups
from ddplang.families.covariances import Correlation

_LEVELS, _CELLS_A_LEVEL = 40, 2  # each level has about so many times the cells of the last
_KRIGED_FROM = {1: 44, 4: 14, 16: 6}  # so many among the first one in so many of the order
_MANY, _CHECKED = 100, 200
_UNSEEN_VARIANCE = 1e-4  # as a share of the process's; no data would tell smaller ones apart


def coarse_to_fine(points: np.ndarray) -> np.ndarray:
    """Each level halves a grid's cells, and each that is still empty takes the point nearest to its centre."""
    scaled = (points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1)
    order, is_taken = [], np.zeros(len(points), bool)
    for level in range(_LEVELS):
        places = scaled * _CELLS_A_LEVEL ** (level / min(points.shape[1], 2)) * (1 - 1e-9)
        cells = equal_groups(list(np.floor(places).T), len(points))
        free = np.flatnonzero(np.bincount(cells, is_taken)[cells] == 0)
        free = free[np.lexsort((((places[free] % 1 - 0.5) ** 2).sum(axis=1), cells[free]))]
        order.append(free[np.diff(cells[free], prepend=-1) != 0])
        is_taken[order[-1]] = True
        if is_taken.all():
            break
    return np.concatenate([*order, np.flatnonzero(~is_taken)])


def nearest_earlier(points: np.ndarray, count: int, rows: np.ndarray) -> np.ndarray:
    """For each of the ascending `rows`, the nearest first."""
    from scipy.spatial import KDTree

    found, stop = np.zeros((len(rows), count), np.int64), len(points)
    while stop > 1:
        start, tree, asked = stop * 3 // 4, KDTree(points[:stop]), 2 * count
        lacking = np.arange(*np.searchsorted(rows, [start, stop]))
        while lacking.size:
            near = tree.query(points[rows[lacking]], np.arange(1, min(asked, stop) + 1))[1]
            is_earlier = near < rows[lacking, None]
            first = np.argsort(~is_earlier, axis=1, kind="stable")[:, :count]
            found[lacking, : first.shape[1]] = np.take_along_axis(near * is_earlier, first, 1)
            lacking, asked = lacking[is_earlier.sum(axis=1) < np.minimum(rows[lacking], count)], 2 * asked
        stop = start
    return found


def kriged_from(points: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each new point, its nearest and then the nearest among ever coarser ones, which tell of what lies further."""
    from scipy.spatial import KDTree

    found = np.zeros((len(new), 0), np.int64)
    for thinning, count in _KRIGED_FROM.items() if len(new) else ():
        width = min(found.shape[1] + count, len(points))
        near = KDTree(points[: max(len(points) // thinning, width)]).query(new, np.arange(1, width + 1))[1]
        unused = np.argsort((near[:, :, None] == found[:, None]).any(axis=2), axis=1, kind="stable")
        found = np.hstack([found, np.take_along_axis(near, unused[:, : width - found.shape[1]], 1)])
    return found


class Trial:
    """Some of the ordered points, each with many of its nearest earlier ones."""

    def __init__(self, points: np.ndarray) -> None:
        self.rows = np.unique(np.linspace(min(_MANY, len(points) - 1), len(points) - 1, _CHECKED).astype(int))
        self.near = nearest_earlier(points, min(_MANY, len(points) - 1), self.rows)

    def errors(self, correlation: Correlation, points: np.ndarray, jitter: float) -> np.ndarray:
        """The mean error with 1, 2, 3 ... neighbours, where the same points are embedded like this."""
        near = points[np.column_stack([self.near, self.rows])]
        squares = sum((axis[:, :, None] - axis[:, None]) ** 2 for axis in near.transpose(2, 0, 1))
        last = np.linalg.cholesky(correlation.at(np.sqrt(squares)) + jitter * np.eye(near.shape[1]))[:, -1]
        variances = _UNSEEN_VARIANCE + np.cumsum(last[:, :0:-1] ** 2, axis=1)[:, ::-1]
        return np.log(variances / variances[:, -1:]).mean(axis=0)
