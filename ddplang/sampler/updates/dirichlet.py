"""The exact draw of Dirichlet shares, for one run of entries after another.

The shares p are kept as the logs g of independent Gamma(a_j) draws, with sum T. Counts n_j see only p, so given them
p ~ Dirichlet(a + n), while T ~ Gamma(A) as before, where A is the sum of a. With N the sum of n, the density of g is

    prod_j exp((a_j + n_j) g_j) / Gamma(a_j + n_j) * exp(-T) T^-N Gamma(A + N) / Gamma(A).

That is the density of independent Gamma(a_j + n_j) draws, with the law of their sum changed from Gamma(A + N).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.random import draw_log_gamma
from ddplang.native.special import INF, log_gamma_density
from ddplang.native.structs import Floats
from ddplang.sampler.updates.terms import current, statistics_of
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

COUNT, CONCENTRATION, RUN, WIDTH = range(4)  # the terms give these for each entry


@helper
def _log_sum(logs: Floats, size: int) -> float:
    top, total = -INF, 0.0
    for j in range(size):
        top = max(top, logs[j])
    for j in range(size):
        total += np.exp(logs[j] - top)
    return top + np.log(total)


@helper
def _update_run(logs: Floats, statistics: Floats, size: int, focus: Focus) -> float:
    prior, posterior, log_density = 0.0, 0.0, 0.0
    for j in range(size):
        shape = statistics[WIDTH * j + CONCENTRATION] + statistics[WIDTH * j + COUNT]
        prior, posterior = prior + statistics[WIDTH * j + CONCENTRATION], posterior + shape
        if focus.mode != SCORE:
            logs[j] = draw_log_gamma(focus.chain.next_key(), shape)
    log_sum = _log_sum(logs, size)
    if focus.mode != SCORE:
        drawn = draw_log_gamma(focus.chain.next_key(), prior)
        for j in range(size):
            logs[j] = logs[j] - log_sum + drawn
        log_sum = drawn
    if focus.mode == SAMPLE:
        return 0.0
    # The shares have the same density at any sum. At this one its terms do not cancel.
    log_typical = np.log(posterior)
    for j in range(size):
        shape = statistics[WIDTH * j + CONCENTRATION] + statistics[WIDTH * j + COUNT]
        log_density += log_gamma_density(shape, logs[j] - log_sum + log_typical)
    return log_density - log_gamma_density(posterior, log_typical) + log_gamma_density(prior, log_sum)


@Entry
def dirichlet(update: Update, focus: Focus) -> float:
    statistics, first = statistics_of(update, focus, WIDTH * update.size), update.places[0]
    logs, start, log_density = shifted(current(focus), first), 0, 0.0
    for j in range(update.size):
        if focus.mode == SCORE:
            logs[j] = focus.goal[first + j]
        if j + 1 == update.size or statistics[WIDTH * (j + 1) + RUN] != statistics[WIDTH * j + RUN]:
            log_density += _update_run(shifted(logs, start), shifted(statistics, WIDTH * start), j + 1 - start, focus)
            start = j + 1
    return log_density
