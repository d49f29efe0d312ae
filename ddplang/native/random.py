"""Random draws as pure functions of a key.

A stored posterior draw must give the same unoccupied components and new levels in every later call,
in any order. NumPy's generators cannot be reseeded inside compiled code; a key can be worked out anywhere.
Keys come from the SplitMix64 generator of Steele, Lea and Flood. Every function returns, whatever it is given.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.native.jit import helper, inline
from ddplang.native.special import NAN, central_ndtri, log1mexp, log_Phi, logaddexp, ndtri, ndtri_exp
from ddplang.native.structs import Floats

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def fold(key: int, tag: Any) -> Any:
    """An independent key for each tag. Python may pass an array of tags."""
    z = np.uint64(key) + _GOLDEN * np.uint64(tag + 1)
    z = (z ^ (z >> np.uint64(30))) * _FIRST
    z = (z ^ (z >> np.uint64(27))) * _SECOND
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))


@inline
def draw_uniform(key: int) -> float:
    """Never 0 or 1."""
    return (float(key >> 11) + 0.5) * 2.0**-52


@helper
def draw_normal(key: int) -> float:
    return ndtri(draw_uniform(key))


@helper
def draw_normals(out: Floats, count: int, key: int, sd: float) -> None:
    """What `draw_normal` gives for the key's first tags, in loops that vectorise."""
    for i in range(count):
        out[i] = draw_uniform(fold(key, i))
    for i in range(count):
        out[i] = sd * central_ndtri(out[i])
    for i in range(count):
        if np.isnan(out[i]):
            out[i] = sd * draw_normal(fold(key, i))


@helper
def draw_log_gamma(key: int, shape: float) -> float:
    """The log of a Gamma(shape, 1) draw, by Marsaglia and Tsang's method. It does not underflow."""
    if not 0 < shape < np.inf:
        return np.log(shape)
    boost = np.log(draw_uniform(key)) / shape if shape < 1 else 0.0
    d = shape + (shape < 1) - 1 / 3
    c = 1 / np.sqrt(9 * d)
    attempt = 0
    while True:
        z, u = draw_normal(fold(key, attempt)), draw_uniform(fold(key, attempt + 1))
        v = (1 + c * z) ** 3
        # The test fails about once in 36 d tries, and at a huge d it has no digits left.
        if v > 0 and (u < 1 - 0.0331 * z**4 or d > 1e9 or np.log(u) < z * z / 2 + d * (1 - v + np.log(v))):
            return np.log(d * v) + boost
        attempt += 2


@helper
def draw_log_odds(key: int, a: float, b: float) -> float:
    """The logit of a Beta(a, b) draw."""
    return draw_log_gamma(fold(key, 0), a) - draw_log_gamma(fold(key, 1), b)


@helper
def log_normal_mass(low: float, high: float) -> float:
    top, bottom = log_Phi(min(high, -low)), log_Phi(min(low, -high))
    return top + log1mexp(bottom - top)


@helper
def draw_normal_between(key: int, low: float, high: float) -> float:
    """Inverts the log cdf in the left tail, which stays exact hundreds of standard deviations out."""
    flipped = low > -high
    a, b = (-high, -low) if flipped else (low, high)
    level = logaddexp(log_Phi(a), np.log(draw_uniform(key)) + log_normal_mass(a, b))
    z = min(max(ndtri_exp(min(level, -1e-300)), a), b)
    return -z if flipped else z


@helper
def settle_trials(key: int, n: float, p: float, rank: float) -> tuple[float, float, float]:
    """Draws the uniform of one rank among n trials. Gives the successes that it settles, and the n and p left."""
    level = 1 / (1 + np.exp(-draw_log_odds(key, rank, n + 1 - rank)))
    return (rank, n - rank, (p - level) / (1 - level)) if level < p else (0.0, rank - 1, p / level)


@helper
def draw_binomial(key: int, n: float, p: float) -> float:
    """Halves the trials by drawing their median uniform, until few are left."""
    if not 0 <= n < np.inf:
        return NAN
    count, step = 0.0, 0
    while n > 16:
        settled, n, p = settle_trials(fold(key, step), n, p, np.floor(n / 2))
        count, step = count + settled, step + 1
    for trial in range(int(n)):
        count += draw_uniform(fold(key, step + trial)) < p
    return count


@helper
def draw_poisson(key: int, rate: float) -> float:
    """Counts the arrivals of a unit process, skipping ahead with gamma draws."""
    if not 0 <= rate < 1e30:
        return rate
    count, step = 0.0, 1
    while rate > 16:
        arrivals = np.floor(0.875 * rate)
        time = np.exp(draw_log_gamma(fold(key, step), arrivals))
        if time > rate:
            return count + draw_binomial(fold(key, 0), arrivals - 1, rate / time)
        count, rate, step = count + arrivals, rate - time, step + 1
    product, limit = draw_uniform(fold(key, step)), np.exp(-rate)
    while product > limit:
        count, step = count + 1, step + 1
        product *= draw_uniform(fold(key, step))
    return count
