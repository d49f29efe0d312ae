"""The cells of a surrogate: a few weighted rows whose likelihood changes almost as that of a long table does.

A tree cuts the rows into boxes, each across its widest column, until n v^2 is small in every box of n rows and variance
v. Each box then becomes two cells, which together have its mean and its variances. A likelihood that is quadratic
within a box is thus summed rightly, apart from products of two columns, whose errors take random signs and cancel.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.design.design import Design
from ddplang.design.generator import row_generator
from ddplang.design.groups import equal_groups
from ddplang.sampler.alike import RowGroups
from ddplang.symbolic.expr import Expr

# A kernel bends less along a covariate than along the response.
_COVARIATE_WIDTH = 1.6
_MOST_COLUMNS = 24  # in more, no rows are near each other
_SAMPLED_ROWS = 20_000
_ROUNDING = 1e-10


def _scale(node: Expr, values: np.ndarray, is_response: bool) -> float:
    """Of the differences that matter in a column. It is 0 if all of them do."""
    values = values[np.isfinite(values)]
    # Whole numbers that the compiler derived are positions or conditions, which have no average.
    if not values.size or (node.op != "column" and (values == np.round(values)).all()):
        return 0.0
    sample = values[:: 1 + len(values) // _SAMPLED_ROWS]
    spread = np.ptp(np.quantile(sample, [0.16, 0.84])) / 2 or values.std()
    if not np.isfinite(spread) or len(np.unique(sample)) <= 2:
        return 0.0
    return max(spread, _ROUNDING * abs(sample).max()) * (1 if is_response else _COVARIATE_WIDTH)


def _centred(points: np.ndarray, boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.array([column - (np.bincount(boxes, column) / sizes)[boxes] for column in points])


def _cut(points: np.ndarray, boxes: np.ndarray, tolerance: float, most: float) -> np.ndarray | None:
    """Each row's box, or None if there would be too many."""
    while len(sizes := np.bincount(boxes)) <= most:
        errors = _centred(points, boxes, sizes)
        variances = np.array([np.bincount(boxes, column**2) for column in errors]) / sizes
        is_cut = (sizes * variances.max(axis=0) ** 2 > tolerance) & (sizes > 2)
        if not is_cut.any():
            return boxes
        is_above = errors[variances.argmax(axis=0)[boxes], np.arange(len(boxes))] > 0
        boxes = _renumbered(2 * boxes + (is_cut[boxes] & is_above))
        if boxes.max() < len(sizes):  # their values differ only by rounding
            return boxes
    return None


def _renumbered(groups: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]


def _halved(points: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cell, and how far each cell lies from the mean of its box."""
    sizes, count = np.bincount(boxes), len(points)
    errors, covariances = _centred(points, boxes, sizes), np.zeros((len(sizes), count, count))
    for i, j in zip(*np.tril_indices(count), strict=True):
        covariances[:, i, j] = np.bincount(boxes, errors[i] * errors[j]) / sizes
    variances, axes = np.linalg.eigh(covariances)
    signs = row_generator().choice([-1, 1], variances.shape)
    arms = np.einsum("bij,bj->ib", axes, signs * np.sqrt(np.maximum(variances, 0)))
    arms[abs(arms) < _ROUNDING] = 0
    halves = 2 * boxes + (sum(column * arm[boxes] for column, arm in zip(errors, arms, strict=True)) > 0)
    below, above = np.bincount(halves, minlength=2 * len(sizes)).reshape(-1, 2).T
    reaches = np.sqrt([above / np.maximum(below, 1), below / np.maximum(above, 1)]).T * [-1, 1]
    offsets, shrinkage = arms[:, :, None] * reaches, np.ones(len(sizes))
    for column, offset in zip(errors, offsets, strict=True):  # no cell leaves the range of its box
        for side, extreme in ((-1, np.minimum), (1, np.maximum)):
            extreme.at(ends := np.zeros(len(sizes)), boxes, column)
            shrinkage = np.fmin(shrinkage, abs(ends / (side * offset).max(axis=1)))
    offsets = (offsets * shrinkage[:, None]).reshape(count, -1)
    return _renumbered(halves), offsets[:, np.bincount(halves, minlength=2 * len(sizes)) > 0]


def cells_of(
    design: Design, nodes: Sequence[Expr], table: np.ndarray, tolerance: float, most: float
) -> RowGroups | None:
    """None if over `most` cells would be needed."""
    responses, rows = design.program.responses, table.shape[1]
    with np.errstate(all="ignore"):
        pairs = zip(nodes, table, strict=True)
        scales = np.array([_scale(node, values, bool(node.sources("column") & responses)) for node, values in pairs])
        if len(smooth := np.flatnonzero(scales)) > _MOST_COLUMNS:
            return None
        keys = (np.where(np.isfinite(each) & (scale > 0), 0, each) for each, scale in zip(table, scales, strict=True))
        points = np.nan_to_num(table[smooth] / scales[smooth, None], posinf=0, neginf=0)
        points = points if len(smooth) else np.zeros((1, rows))
        if (boxes := _cut(points, equal_groups(keys, rows, most), tolerance, most)) is None:
            return None
        cell_of, offsets = _halved(points, boxes)
        if offsets.shape[1] > most:
            return None
        box_of, row_of = np.empty((2, offsets.shape[1]), np.int64)
        box_of[cell_of], row_of[cell_of] = boxes, np.arange(rows)
        cells = table[:, row_of]
        for k, column in enumerate(smooth):
            means = np.bincount(boxes, table[column]) / np.bincount(boxes)
            cells[column] = means[box_of] + scales[column] * offsets[k]
        return RowGroups(np.ascontiguousarray(cells), cell_of)
