"""Leave-one-out densities by Pareto-smoothed importance sampling, as in Vehtari and others (2024).

ArviZ works out the same figures, but in a Python loop over rows that takes over ten times as long.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack
from ddplang.native.matrices import dot, sum_of
from ddplang.native.special import INF, NAN, exp, log, log1p
from ddplang.native.structs import Floats

_PRIOR_SHAPE, _PRIOR_COUNT = 0.5, 10


@helper
def _lagged(centred: Floats, halves: int, length: int, lag: int) -> float:
    total = 0.0
    for half in range(halves):
        total += dot(shifted(centred, half * length), shifted(centred, half * length + lag), length - lag)
    return total / (halves * length)


@helper
def _efficiency(logs: Floats, top: float, chains: int, draws: int, centred: Floats) -> float:
    """The likelihood's effective sample size for each draw, at most 1, by Geyer's monotone sequence on split chains."""
    halves, length, means, between = 2 * chains, draws // 2, stack(2 * chains), 0.0
    for half in range(halves):
        source, target = shifted(logs, half // 2 * draws + half % 2 * (draws - length)), shifted(centred, half * length)
        for i in range(length):
            target[i] = exp(source[i] - top)
        means[half] = mean = sum_of(target, length) / length
        for i in range(length):
            target[i] -= mean
    for half in range(halves):
        between += (means[half] - sum_of(means, halves) / halves) ** 2 / (halves - 1)
    spread = _lagged(centred, halves, length, 0)
    within, whole = spread * length / (length - 1), spread + between
    even, odd = 1.0, 1 - (within - _lagged(centred, halves, length, 1)) / whole
    lag, least, time = 2, INF, -1.0
    while lag < length - 2 and even + odd > 0:
        least = min(least, even + odd)
        time += 2 * least
        even = 1 - (within - _lagged(centred, halves, length, lag)) / whole
        odd = 1 - (within - _lagged(centred, halves, length, lag + 1)) / whole
        lag += 2
    time += even if even > 0 or even + odd >= 0 else 0.0
    return 1 / time if time > 1 else 1.0


@helper
def _shape_given(rate: float, excesses: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += log1p(-rate * excesses[i])
    return total / count


@helper
def _fit_pareto(excesses: Floats, count: int) -> tuple[float, float]:
    """The shape and scale by Zhang and Stephens (2009), from excesses that descend."""
    size = 30 + int(np.sqrt(count))
    rates, logs, top = stack(size), stack(size), -INF
    for j in range(size):
        rates[j] = 1 / excesses[0] + (1 - np.sqrt(size / (j + 0.5))) / (3 * excesses[count - int(count / 4 + 0.5)])
        shape = _shape_given(rates[j], excesses, count)
        logs[j] = count * (log(-rates[j] / shape) - shape - 1)
        top = max(top, logs[j])
    for j in range(size):
        logs[j] = exp(logs[j] - top)
    rate = dot(rates, logs, size) / sum_of(logs, size)
    shape = _shape_given(rate, excesses, count)
    return (count * shape + _PRIOR_COUNT * _PRIOR_SHAPE) / (count + _PRIOR_COUNT), -shape / rate


@helper
def _smooth(weights: Floats, tail: int, excesses: Floats) -> float:
    """Replaces the largest weights, which come first, by quantiles of a Pareto law. Gives its shape."""
    cutoff = weights[tail]
    if weights[tail - 1] == weights[0]:
        return NAN
    for i in range(tail):
        excesses[i] = weights[i] - cutoff
    shape, scale = _fit_pareto(excesses, tail)
    if not (scale > 0 and abs(shape) < INF):  # a quarter of the tail is tied, or has underflowed
        return INF
    for i in range(tail):
        weights[i] = min(cutoff + scale * np.expm1(-shape * log((i + 0.5) / tail)) / shape, 1.0)
    return shape


@Entry
def leave_out(logs: Floats, ascending: Floats, rows: int, chains: int, draws: int, work: Floats, out: Floats) -> float:
    """The elpd, Pareto k and effective parameters of each row, from its log likelihoods and the same sorted.

    `work` has room for two rows.
    """
    count, weights = chains * draws, work
    for row in range(rows):
        ordered, found = shifted(ascending, row * count), shifted(out, 3 * row)
        least, top = ordered[0], ordered[count - 1]
        if not top - least < INF:
            found[0], found[1], found[2] = -INF, INF, NAN
            continue
        if top - least < 1e-12:
            found[0], found[1], found[2] = ordered[count // 2], NAN, 0.0
            continue
        efficiency, likelihood = _efficiency(shifted(logs, row * count), top, chains, draws, work), 0.0
        tail = int(3 * np.sqrt(count / efficiency)) if count * efficiency > 225 else count // 5
        for i in range(count):
            weights[i] = exp(least - ordered[i])
            likelihood += exp(ordered[i] - top)
        found[1] = _smooth(weights, tail, shifted(work, count))
        # Times its likelihood, each weight that was not smoothed is the least likelihood.
        smoothed, weighted = tail if abs(found[1]) < INF else 0, 0.0
        unit = ordered[max(smoothed - 1, 0)]
        for i in range(smoothed):
            weighted += weights[i] * exp(ordered[i] - unit)
        weighted += (count - smoothed) * exp(least - unit)
        found[0] = unit + log(weighted / sum_of(weights, count))
        found[2] = top + log(likelihood / count) - found[0]
    return 0.0
