"""The gain of a unit under `updates.normal_inverse_wishart`, in time that is quadratic in the vectors' length.

With v = n - 1 and the scatter W = S - b b' / c, Z = Gamma_p(v / 2) / (|W|^(v / 2) c^(p / 2)).
One row changes W by a matrix of rank one. So the totals are followed by the Cholesky factor of W, which is changed
along with them, and by the part of a gain that is the same for all rows. A number says which of those are up to date.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import add_multiple, log_diagonal, packed
from ddplang.native.heap import borrow, release
from ddplang.native.jit import helper, shifted, stack
from ddplang.native.matrices import cholesky, copy, dot, row_of, solve_lower
from ddplang.native.special import log, log_rising
from ddplang.native.structs import Floats
from ddplang.sampler.updates.normal_inverse_wishart import B, C, N, scatter, statistics_size

_STALE, _FACTORED, _READY = 0.0, 1.0, 2.0
_LEAST_LEFT = 1e-4  # of a squared pivot; taking more away would leave too few digits


@helper
def totals_size(size: int) -> int:
    return statistics_size(size) + 2 + packed(size, 0)


@helper
def _is_one_row(added: Floats) -> bool:
    return added[N] == 1 and added[C] > 0


@helper
def _deviation(totals: Floats, added: Floats, size: int, out: Floats) -> None:
    """The vector whose outer product one row adds to W."""
    weight = np.sqrt(totals[C] * added[C] / (totals[C] + added[C]))
    own, others = weight / added[C], weight / totals[C]
    for j in range(size):
        out[j] = own * added[B + j] - others * totals[B + j]


@helper
def _rotate_in(root: Floats, vector: Floats, size: int, sign: float) -> bool:
    """Makes L the factor of LL' + sign xx', unless it says that it could not."""
    cosines, secants, sines = stack(size), stack(size), stack(size)
    for i in range(size):
        row, x = row_of(root, i), vector[i]
        for k in range(i):
            row[k] = (row[k] + sign * sines[k] * x) * secants[k]
            x = cosines[k] * x - sines[k] * row[k]
        sines[i] = x / row[i]
        square = 1 + sign * sines[i] ** 2
        if not square > _LEAST_LEFT:
            return False
        cosines[i] = np.sqrt(square)
        secants[i], row[i] = 1 / cosines[i], row[i] * cosines[i]
    return True


@helper
def add_unit(totals: Floats, added: Floats, size: int, sign: float) -> None:
    end, deviation = statistics_size(size), stack(size)
    state, is_factored = shifted(totals, end), False
    if sign < 0:
        add_multiple(totals, added, end, sign)
    if state[0] != _STALE and _is_one_row(added):
        _deviation(totals, added, size, deviation)
        is_factored = _rotate_in(shifted(state, 2), deviation, size, sign)
    if sign > 0:
        add_multiple(totals, added, end, sign)
    state[0] = _FACTORED if is_factored else _STALE


@helper
def log_gain(totals: Floats, added: Floats, size: int) -> float:
    end, df, deviation = statistics_size(size), totals[N] - 1, stack(size)
    state, root = shifted(totals, end), shifted(totals, end + 2)
    if state[0] == _STALE:
        scatter(totals, size, root)
        cholesky(root, size)
    if state[0] != _READY:
        state[0], state[1] = _READY, log_rising((df + 1 - size) / 2, size / 2) - log_diagonal(root, size)
    total = -size / 2 * log(1 + added[C] / totals[C])
    if _is_one_row(added):
        _deviation(totals, added, size, deviation)
        solve_lower(root, deviation, size)
        return total + state[1] - (df + 1) / 2 * log(1 + dot(deviation, deviation, size))
    both = borrow(end)
    new_root = shifted(both, B + size)
    copy(totals, both, end)
    add_multiple(both, added, end, 1.0)
    scatter(both, size, new_root)
    cholesky(new_root, size)
    total += df * log_diagonal(root, size) - (df + added[N]) * log_diagonal(new_root, size)
    release(both)
    for j in range(size):
        total += log_rising((df - j) / 2, added[N] / 2)
    return total
