"""A normal vector's errors in a tile of rows: how far they are from 0, and what their blanks may be.

Entry j of row i is at `room[j * stride + i]`, and is NaN where it is blank. Further numbers of each row, going in and
coming out, follow the entries. `white` is the whitener W of the covariance, so the precision is P = W'W.

Given the others, the blanks m have the precision P[m, m] and the mean -P[m, m]^-1 P[m, others] errors[others]. With
that mean in their place, a row's distance is that of its other entries alone. So one factor serves every pattern.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import log_diagonal, packed, solve_upper, to_precision
from ddplang.native.heap import borrow, release
from ddplang.native.jit import Entry, bits_of, helper, in_either_precision, shifted, stack, stack_singles
from ddplang.native.matrices import cholesky, copy, fill, row_of, solve_lower, sum_of
from ddplang.native.random import draw_normal, fold
from ddplang.native.structs import Floats, Singles
from ddplang.plan.sites import TILE


@in_either_precision
def _distances(room: np.ndarray, stride: int, count: int, white: Floats, size: int, partial: np.ndarray) -> None:
    """|W errors|^2. Four entries are taken in each pass over the rows, which quarters the stores."""
    out = shifted(room, size * stride)
    fill(out, count, 0.0)
    fill(partial, count, 0.0)
    for k in range(size):
        weights = row_of(white, k)
        for j in range(0, k + 1, 4):
            a, b = shifted(room, j * stride), shifted(room, min(j + 1, k) * stride)
            c, d = shifted(room, min(j + 2, k) * stride), shifted(room, min(j + 3, k) * stride)
            u, v = weights[j], weights[j + 1] if j + 1 <= k else 0.0
            w, x = weights[j + 2] if j + 2 <= k else 0.0, weights[j + 3] if j + 3 <= k else 0.0
            if j + 3 < k:
                for i in range(count):
                    partial[i] += u * a[i] + v * b[i] + w * c[i] + x * d[i]
            else:
                for i in range(count):
                    whitened, partial[i] = partial[i] + u * a[i] + v * b[i] + w * c[i] + x * d[i], 0.0
                    out[i] += whitened * whitened


@helper
def _fill_blanks(room: np.ndarray, stride: int, count: int, white: Floats, size: int) -> None:
    """With their mean plus a draw, whose key and scale follow the entries. The scale becomes log |P[m, m]| / 2."""
    keys, scales, sums = shifted(room, size * stride), shifted(room, (size + 1) * stride), stack(TILE)
    precision, has_precision = borrow(2 * packed(size, 0) + 2 * size), False
    factor, blanks = shifted(precision, packed(size, 0)), shifted(precision, 2 * packed(size, 0))
    found = shifted(blanks, size)
    fill(sums, count, 0.0)
    for j in range(size):
        for i in range(count):
            sums[i] += abs(room[j * stride + i])
    for i in range(count):
        errors, scale, absent, scales[i] = shifted(room, i), scales[i], 0, 0.0
        if not np.isnan(sums[i]):
            continue
        for j in range(size):
            if np.isnan(errors[j * stride]):
                blanks[absent], errors[j * stride], absent = j, 0.0, absent + 1
        if 0 < absent < size and not has_precision:
            copy(white, precision, packed(size, 0))
            to_precision(precision, size)
            has_precision = True
        for a in range(absent):
            found[a] = 0.0
            for j in range(size if absent < size else 0):
                found[a] -= precision[packed(blanks[a], j)] * errors[j * stride]
            for b in range(a + 1 if absent < size else 0):
                factor[packed(a, b)] = precision[packed(blanks[a], blanks[b])]
        if absent < size:
            cholesky(factor, absent)
            solve_lower(factor, found, absent)
        for a in range(absent if scale else 0):
            found[a] += scale * draw_normal(fold(bits_of(keys[i]), int(blanks[a])))
        if absent < size:
            solve_upper(factor, found, absent)
        else:  # a plain draw, which needs no precision and so survives a nearly singular covariance
            solve_lower(white, found, size)
        for a in range(absent):
            errors[int(blanks[a]) * stride] = found[a]
        scales[i] = log_diagonal(factor if absent < size else white, absent)
    release(precision)


@Entry
def completed(room: Floats, stride: int, count: int, white: Floats, size: int) -> float:
    """Draws the blanks. The entries are followed by the bits of a key, and by the scale of the draw."""
    _fill_blanks(room, stride, count, white, size)
    return 0.0


@helper
def _measure(room: np.ndarray, stride: int, count: int, white: Floats, size: int, partial: np.ndarray) -> None:
    logs = shifted(room, (size + 1) * stride)
    fill(logs, count, 0.0)
    _distances(room, stride, count, white, size, partial)
    if np.isnan(sum_of(shifted(room, size * stride), count)):
        _fill_blanks(room, stride, count, white, size)
        _distances(room, stride, count, white, size, partial)
    whole = log_diagonal(white, size)
    for i in range(count):
        logs[i] = whole - logs[i]


@Entry
def measured(room: Floats, stride: int, count: int, white: Floats, size: int) -> float:
    """Leaves the blanks' means, then the distance of the other entries, and half the log of their |precision|."""
    _measure(room, stride, count, white, size, stack(TILE))
    return 0.0


@Entry
def roughly_measured(room: Singles, stride: int, count: int, white: Floats, size: int) -> float:
    _measure(room, stride, count, white, size, stack_singles(TILE))
    return 0.0
