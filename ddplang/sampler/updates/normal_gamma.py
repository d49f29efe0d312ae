"""The exact joint draw of means and of the variances that scale their priors.

For each entry, let x be the log of the positive variable, w = exp(exponent x) the precision, and d the mean less that
of its prior. The terms give the a, r, b and c of the log density

    a x - w (r - b d + c d^2 / 2).

With d integrated out, w ~ Gamma(a / exponent - 1/2, r - b^2 / 2c); and given w, d ~ Normal(b / c, 1 / (c w)).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, shifted
from ddplang.native.random import draw_log_gamma
from ddplang.native.special import INF, LOG_ROOT_2PI, log_gamma_density
from ddplang.sampler.updates.terms import current, statistics_of
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

A, R, B, C, CENTRE, WIDTH = range(6)  # the terms give these for each entry


@Entry
def normal_gamma(update: Update, focus: Focus) -> float:
    """The places are those of the means, and then of the positive variable."""
    count, exponent, values, log_density = update.size // 2, update.exponent, current(focus), 0.0
    statistics = statistics_of(update, focus, WIDTH * count)
    for j in range(count):
        own, mean, scale = shifted(statistics, WIDTH * j), update.places[j], update.places[count + j]
        shape, log_rate = own[A] / exponent - 0.5, np.log(own[R] - own[B] ** 2 / (2 * own[C]))
        if focus.mode == SCORE:
            values[mean], values[scale] = focus.goal[mean], focus.goal[scale]
        elif shape > 0 and abs(log_rate) < INF:
            values[scale] = (draw_log_gamma(focus.chain.next_key(), shape) - log_rate) / exponent
        centre, sd = own[CENTRE] + own[B] / own[C], np.exp(-exponent * values[scale] / 2) / np.sqrt(own[C])
        if focus.mode != SCORE:
            drawn = centre + sd * focus.chain.normal()
            values[mean] = drawn if abs(drawn) < INF else values[mean]
        if focus.mode != SAMPLE:
            log_density += log_gamma_density(shape, exponent * values[scale] + log_rate) + np.log(abs(exponent))
            log_density -= ((values[mean] - centre) / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_2PI
    return log_density
