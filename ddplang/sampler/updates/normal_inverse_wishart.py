"""The exact joint draw of a mean and of the covariance C that scales its prior.

Let d be a step of the mean from its present value. The terms give the n, c, b and S of the log density

    -((n + p + 1) log |C| + trace(C^-1 (S - b d' - d b' + c d d'))) / 2.

With d integrated out, C ~ InvWishart(n - 1, S - b b' / c); and given C, d ~ MvNormal(b / c, C / c).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import (
    cholesky_factor,
    draw_inverse_wishart,
    inverse_wishart_log_density,
    log_diagonal,
    packed,
)
from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import copy, dot, row_of, solve_lower
from ddplang.native.special import INF, LOG_ROOT_2PI
from ddplang.native.structs import Floats
from ddplang.sampler.updates.terms import current, statistics_of
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

N, C, B = range(3)  # the vector b is followed by S, packed


@helper
def statistics_size(size: int) -> int:
    return B + size + packed(size, 0)


@helper
def scatter(statistics: Floats, size: int, out: Floats) -> None:
    """S - b b' / c."""
    b, sums = shifted(statistics, B), shifted(statistics, B + size)
    for i in range(size):
        for j in range(i + 1):
            row_of(out, i)[j] = row_of(sums, i)[j] - b[i] * b[j] / statistics[C]


@Entry
def normal_inverse_wishart(update: Update, focus: Focus) -> float:
    """The places are those of the mean, and then of the covariance."""
    size, chain, log_density = update.width, focus.chain, 0.0
    chain.memory.key = chain.next_key()
    own = statistics_of(update, focus, statistics_size(size))
    scale, root = shifted(own, B + size), shifted(own, statistics_size(size))
    noise, root_c = shifted(root, packed(size, 0)), np.sqrt(own[C])
    mean, cov = shifted(current(focus), update.places[0]), shifted(current(focus), update.places[size])
    scatter(own, size, scale)
    if focus.mode == SCORE:
        copy(shifted(focus.goal, update.places[size]), cov, packed(size, 0))
    else:
        draw_inverse_wishart(root, size, scale, own[N] - 1, chain.next_key())
        # Far from the rows, the scatter may cancel. Then the mean alone moves, which brings it near.
        if abs(root[packed(size, 0) - 1]) < INF:
            copy(root, cov, packed(size, 0))
    cholesky_factor(root, size, cov)
    if focus.mode == SCORE:
        for j in range(size):
            goal = focus.goal[update.places[j]]
            noise[j], mean[j] = root_c * (goal - mean[j] - own[B + j] / own[C]), goal
        solve_lower(root, noise, size)
    else:
        for j in range(size):
            noise[j] = chain.normal()
            drawn = mean[j] + own[B + j] / own[C] + dot(row_of(root, j), noise, j + 1) / root_c
            mean[j] = drawn if abs(drawn) < INF else mean[j]
    if focus.mode != SAMPLE:
        log_density = inverse_wishart_log_density(size, cov, scale, own[N] - 1) - dot(noise, noise, size) / 2
        log_density += size * (np.log(root_c) - LOG_ROOT_2PI) - log_diagonal(root, size)
    return log_density
