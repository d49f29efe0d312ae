"""The gain of a unit under `updates.normal_inverse_wishart`, in time that is quadratic in the vectors' length.

With v = n - 1 and the scatter W = S - b b' / c, Z = Gamma_p(v / 2) / (|W|^(v / 2) c^(p / 2)).
One row changes W by a matrix of rank one. So the totals are followed by a flag and, while that is set, by the Cholesky
factor of W, which is changed along with them.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import add_multiple, log_diagonal, packed
from ddplang.native.heap import borrow, release
from ddplang.native.jit import helper, shifted, stack
from ddplang.native.matrices import cholesky, copy, dot, row_of, solve_lower
from ddplang.native.special import log_rising
from ddplang.native.structs import Floats
from ddplang.sampler.updates.normal_inverse_wishart import B, C, N, scatter, statistics_size

_LEAST_LEFT = 1e-4  # of a squared pivot; taking more away would leave too few digits


@helper
def totals_size(size: int) -> int:
    return statistics_size(size) + 1 + packed(size, 0)


@helper
def _is_one_row(added: Floats) -> bool:
    return added[N] == 1 and added[C] > 0


@helper
def _deviation(totals: Floats, added: Floats, size: int, out: Floats) -> None:
    """The vector whose outer product one row adds to W."""
    weight = np.sqrt(totals[C] * added[C] / (totals[C] + added[C]))
    for j in range(size):
        out[j] = weight * (added[B + j] / added[C] - totals[B + j] / totals[C])


@helper
def _rotate_in(root: Floats, vector: Floats, size: int, sign: float) -> bool:
    """Makes L the factor of LL' + sign xx', unless it says that it could not."""
    cosines, sines = stack(size), stack(size)
    for i in range(size):
        row, x = row_of(root, i), vector[i]
        for k in range(i):
            row[k] = (row[k] + sign * sines[k] * x) / cosines[k]
            x = cosines[k] * x - sines[k] * row[k]
        sines[i] = x / row[i]
        square = 1 + sign * sines[i] ** 2
        if not square > _LEAST_LEFT:
            return False
        cosines[i] = np.sqrt(square)
        row[i] *= cosines[i]
    return True


@helper
def add_unit(totals: Floats, added: Floats, size: int, sign: float) -> None:
    flag, deviation = statistics_size(size), stack(size)
    if sign < 0:
        add_multiple(totals, added, flag, sign)
    if totals[flag] and _is_one_row(added):
        _deviation(totals, added, size, deviation)
        totals[flag] = 1.0 * _rotate_in(shifted(totals, flag + 1), deviation, size, sign)
    else:
        totals[flag] = 0.0
    if sign > 0:
        add_multiple(totals, added, flag, sign)


@helper
def log_gain(totals: Floats, added: Floats, size: int) -> float:
    flag, df, deviation = statistics_size(size), totals[N] - 1, stack(size)
    root, total = shifted(totals, flag + 1), -size / 2 * np.log1p(added[C] / totals[C])
    if not totals[flag]:
        scatter(totals, size, root)
        cholesky(root, size)
        totals[flag] = 1.0
    if _is_one_row(added):
        _deviation(totals, added, size, deviation)
        solve_lower(root, deviation, size)
        total += log_rising((df + 1 - size) / 2, size / 2) - log_diagonal(root, size)
        return total - (df + 1) / 2 * np.log1p(dot(deviation, deviation, size))
    both = borrow(flag)
    new_root = shifted(both, B + size)
    copy(totals, both, flag)
    add_multiple(both, added, flag, 1.0)
    scatter(both, size, new_root)
    cholesky(new_root, size)
    total += df * log_diagonal(root, size) - (df + added[N]) * log_diagonal(new_root, size)
    release(both)
    for j in range(size):
        total += log_rising((df - j) / 2, added[N] / 2)
    return total
