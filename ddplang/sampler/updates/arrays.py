"""Exact draws of a vector or a matrix at each level. `ddplang.plan.arrays` derives their statistics.

Each level has a block of `width` numbers. The statistics may rest on draws of blanks and of Student t weights. Those
are made from the values at hand, so in a proposal they belong to its starting point, and need no density.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import (
    draw_inverse_wishart,
    draw_wishart,
    inverse,
    inverse_wishart_log_density,
    log_diagonal,
    packed,
    solve_upper,
    wishart_log_density,
)
from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import cholesky, copy, dot, row_of, solve_lower
from ddplang.native.special import INF, LOG_ROOT_2PI
from ddplang.native.structs import Floats
from ddplang.sampler.updates.terms import current, statistics_of
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update


def work_size(kernel: str, size: int, width: int) -> int:
    return size // width * (width + (packed(width, 0) if kernel == "normal_vectors" else 1)) + width


@helper
def _statistics(update: Update, focus: Focus, per_level: int) -> Floats:
    focus.chain.memory.key = focus.chain.next_key()
    return statistics_of(update, focus, update.size // update.width * per_level)


@Entry
def normal_vectors(update: Update, focus: Focus) -> float:
    """With gradient g and precision LL' at the current value, the step is L'^-1 (L^-1 g + z) for standard normal z."""
    size, log_density = update.width, 0.0
    statistics = _statistics(update, focus, size + packed(size, 0))
    for level in range(update.size // size):
        step, place = shifted(statistics, level * (size + packed(size, 0))), update.places[level * size]
        root, values = shifted(step, size), shifted(current(focus), place)
        cholesky(root, size)
        solve_lower(root, step, size)
        if not dot(step, step, size) < INF:
            log_density = np.nan
            continue
        for j in range(size):
            z = -step[j] if focus.mode == SCORE else focus.chain.normal()
            for k in range(j, size if focus.mode == SCORE else 0):
                z += row_of(root, k)[j] * (focus.goal[place + k] - values[k])
            step[j] += z
            log_density -= z * z / 2 + LOG_ROOT_2PI
        solve_upper(root, step, size)
        for j in range(size):
            values[j] = focus.goal[place + j] if focus.mode == SCORE else values[j] + step[j]
        log_density += 0.0 if focus.mode == SAMPLE else log_diagonal(root, size)
    return 0.0 if focus.mode == SAMPLE else log_density


@helper
def _level(update: Update, focus: Focus, statistics: Floats, level: int) -> tuple[float, Floats, Floats]:
    """Its df, its S and its matrix, which becomes the goal if that is to be scored."""
    own, place = shifted(statistics, level * (1 + update.width)), update.places[level * update.width]
    if focus.mode == SCORE:
        copy(shifted(focus.goal, place), shifted(current(focus), place), update.width)
    return own[0], shifted(own, 1), shifted(current(focus), place)


@Entry
def inverse_wishart(update: Update, focus: Focus) -> float:
    size, statistics, log_density = int(np.sqrt(2 * update.width)), _statistics(update, focus, 1 + update.width), 0.0
    for level in range(update.size // update.width):
        df, scale, value = _level(update, focus, statistics, level)
        if focus.mode != SCORE:
            draw_inverse_wishart(value, size, scale, df, focus.chain.next_key())
        if focus.mode != SAMPLE:
            log_density += inverse_wishart_log_density(size, value, scale, df)
    return log_density


@Entry
def wishart(update: Update, focus: Focus) -> float:
    size, statistics, log_density = int(np.sqrt(2 * update.width)), _statistics(update, focus, 1 + update.width), 0.0
    scale = shifted(statistics, update.size + update.size // update.width)
    for level in range(update.size // update.width):
        df, sums, value = _level(update, focus, statistics, level)
        inverse(scale, size, sums)
        if focus.mode != SCORE:
            draw_wishart(value, size, scale, df, focus.chain.next_key())
        if focus.mode != SAMPLE:
            log_density += wishart_log_density(size, value, scale, df)
    return log_density
