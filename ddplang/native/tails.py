"""Incomplete gamma and beta functions, and sums of beta-binomial terms, for a tile of rows at a time.

Each needs as many terms as its arguments call for, which would keep a loop over rows scalar. Here the terms are
the outer loop. `arguments` holds one tile for each argument, after one that says which rows are wanted.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, choose, helper, inline, shifted, stack
from ddplang.native.special import (
    INF,
    LOG_2,
    NAN,
    beta_binomial_ratio,
    exp,
    log,
    log1mexp,
    log_beta_binomial,
    log_beta_binomial_sum,
    log_beta_lower,
    log_beta_upper,
    log_gamma_lower,
    log_gamma_upper,
)
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.symbolic.tails import LARGE_SHAPE, TINY_SHAPE

_MOST_PAIRS, _TOLERANCE = 120, 1e-13
_NEARLY_ALL = 1e-4  # a tail this close to 1 says too little of the other
_LANES = 4
_BLOCK = 32  # rows that wait for the slowest among them

Convergents = tuple[float, float, float, float]


@helper
def _tile(tiles: Floats, k: int) -> Floats:
    return shifted(tiles, k * TILE)


@helper
def _pack(arguments: Floats, count: int, size: int) -> int:
    """Moves the wanted rows to the front, leaves their places in the first tile, and counts them."""
    kept = 0
    while kept < size and arguments[kept] != 0:
        arguments[kept] = kept
        kept += 1
    for i in range(kept, size):
        wanted = arguments[i] != 0
        for k in range(1, count + 1):
            arguments[k * TILE + kept] = arguments[k * TILE + i]
        arguments[kept] = i
        kept += wanted
    return kept


@helper
def _pad(arguments: Floats, count: int, size: int) -> int:
    """Repeats the last row until the rows fill whole vectors, as a row left over costs as much as a vector."""
    padded = size + -size % _LANES
    for k in range(1, count + 1):
        for i in range(size, padded):
            arguments[k * TILE + i] = arguments[k * TILE + size - 1]
    return padded


@inline
def _two_terms(
    m: float, start: float, stride: float, odd: float, even: float, q: float, base: float, state: Convergents
) -> Convergents:
    top, next_top, bottom, next_bottom = state
    raised, count = start + stride * m, stride * (m + 1)
    first, second = base + stride * (2 * m + 1), base + stride * (2 * m + 2)
    of_odd, of_even = -raised * (odd + raised * q), count * (even - count * q)
    top, bottom = first * next_top + of_odd * top, first * next_bottom + of_odd * bottom
    return top, second * top + of_even * next_top, bottom, second * bottom + of_even * next_bottom


@helper
def _fractions(a: Floats, p: Floats, q: Floats, size: int, out: Floats) -> None:
    """Continued fractions by their forward recurrence, for a block of rows; 0 where one has not converged.

    They are those of the beta's lower tail, with p = b x and q = x; of the gamma's lower tail, which is
    its limit with q = 0; and with q < 0, of the gamma's upper tail at p. All three have terms of one form.
    """
    state, terms, n = stack(4 * _BLOCK), stack(6 * _BLOCK), _BLOCK
    for i in range(size):
        upper = q[i] < 0
        terms[i], terms[n + i] = choose(upper, 1.0, a[i]), choose(upper, 2.0, 1.0)
        terms[2 * n + i], terms[3 * n + i] = choose(upper, -a[i], p[i]), choose(upper, a[i], p[i])
        terms[4 * n + i], terms[5 * n + i] = abs(q[i]), choose(upper, p[i] - a[i] + 1, a[i])
        state[i], state[n + i], state[2 * n + i], state[3 * n + i] = 1.0, terms[5 * n + i], 0.0, 1.0
    for pair in range(0, _MOST_PAIRS, 3):
        m, unsettled = float(pair), 0
        for i in range(size):
            start, stride, odd, even = terms[i], terms[n + i], terms[2 * n + i], terms[3 * n + i]
            square, base = terms[4 * n + i], terms[5 * n + i]
            found = state[i], state[n + i], state[2 * n + i], state[3 * n + i]
            found = _two_terms(m, start, stride, odd, even, square, base, found)
            found = _two_terms(m + 1, start, stride, odd, even, square, base, found)
            top, next_top, bottom, next_bottom = _two_terms(m + 2, start, stride, odd, even, square, base, found)
            scale = 1.0 / (abs(next_bottom) + abs(bottom))
            state[i], state[n + i] = top * scale, next_top * scale
            state[2 * n + i], state[3 * n + i] = bottom * scale, next_bottom * scale
            changing = abs(next_top * bottom - top * next_bottom) > _TOLERANCE * abs(next_top * bottom)
            out[i] = choose(changing, 0.0, 1.0)
            unsettled += changing
        if unsettled == 0:
            break
    for i in range(size):
        out[i] *= state[n + i] / state[3 * n + i]


@helper
def _odds(arguments: Floats, size: int, in_logs: bool, out: Floats) -> None:
    """Each loop has one long chain of steps at most, so that the processor can overlap its rows."""
    a, b, x, y = _tile(arguments, 1), _tile(arguments, 2), _tile(arguments, 3), _tile(arguments, 4)
    shapes, p, q, signs, found = stack(TILE), stack(TILE), stack(TILE), stack(TILE), stack(TILE)
    logs, betas = _tile(arguments, 5), 0
    for i in range(size):
        inside = (x[i] > 0) & (x[i] < INF) & (y[i] > 0) & (a[i] > 0) & (b[i] > 0)
        out[i] = choose(x[i] > 0, INF, choose(x[i] <= 0, choose(in_logs, -INF, 0.0), x[i]))
        arguments[i] = choose(inside, arguments[i], 0.0)
    count = _pack(arguments, 5, size)
    padded = _pad(arguments, 5, count)
    for i in range(padded):
        is_gamma = b[i] == INF
        upper = choose(is_gamma, (x[i] > a[i] + 1) & (x[i] > 4), x[i] * (a[i] + b[i] + 2) > a[i] + 1)
        signs[i], shapes[i] = choose(upper, -1.0, 1.0), choose(upper & ~is_gamma, b[i], a[i])
        p[i] = choose(is_gamma, x[i], choose(upper, a[i] * y[i], b[i] * x[i]))
        q[i] = choose(is_gamma, choose(upper, -1.0, 0.0), choose(upper, y[i], x[i]))
        betas += b[i] != INF
    for first in range(0, padded, _BLOCK):
        rows = min(_BLOCK, padded - first)
        _fractions(shifted(shapes, first), shifted(p, first), shifted(q, first), rows, shifted(found, first))
    for i in range(padded):
        logs[i] = a[i] * log(x[i]) - choose(b[i] == INF, x[i], 0.0) - logs[i]
    for i in range(padded if betas else 0):
        logs[i] += choose(b[i] == INF, 0.0, b[i] * log(y[i]))
    if in_logs:
        for i in range(padded):
            logs[i] -= log(found[i])
        for i in range(padded):
            p[i] = choose(logs[i] < -_NEARLY_ALL, signs[i] * (logs[i] - log1mexp(logs[i])), NAN)
    else:
        for i in range(padded):
            logs[i] = exp(logs[i])
        for i in range(padded):
            tail, rest = logs[i], found[i] - logs[i]
            ratio = choose(signs[i] > 0, tail, rest) / choose(signs[i] > 0, rest, tail)
            p[i] = choose(rest > _NEARLY_ALL * tail, ratio, NAN)
    for i in range(count):
        is_large = choose(b[i] == INF, a[i], a[i] + b[i]) >= LARGE_SHAPE  # the leading factor has lost digits
        if np.isnan(p[i]) or is_large or min(a[i], b[i]) < TINY_SHAPE:
            if b[i] == INF:
                log_odds = log_gamma_lower(a[i], x[i]) - log_gamma_upper(a[i], x[i])
            else:
                log_odds = log_beta_lower(a[i], b[i], x[i], y[i]) - log_beta_upper(a[i], b[i], x[i], y[i])
            p[i] = log_odds if in_logs else np.exp(log_odds)
        out[int(arguments[i])] = p[i]


@Entry
def tail_log_odds(arguments: Floats, size: int, out: Floats) -> float:
    """The log odds that a Beta(a, b) draw is below x = 1 - y; or with an infinite b, that a Gamma(a, 1) draw is.

    The arguments are a, b, x, y, and the log of the beta or gamma function.
    """
    _odds(arguments, size, True, out)
    return 0.0


@Entry
def tail_odds(arguments: Floats, size: int, out: Floats) -> float:
    """The same without the log, which is quicker but can underflow."""
    _odds(arguments, size, False, out)
    return 0.0


@Entry
def beta_binomial_sums(arguments: Floats, size: int, out: Floats) -> float:
    """The log probability of the counts from a first to a last. The further arguments are n, a and b."""
    first, last, n = _tile(arguments, 1), _tile(arguments, 2), _tile(arguments, 3)
    a, b, terms, totals, units = _tile(arguments, 4), _tile(arguments, 5), stack(TILE), stack(TILE), stack(TILE)
    for i in range(size):
        out[i], arguments[i] = (
            -INF,
            choose((first[i] >= 0) & (first[i] <= last[i]) & (last[i] <= n[i]), arguments[i], 0.0),
        )
    count, longest = _pack(arguments, 5, size), 0.0
    for i in range(count):
        terms[i], totals[i], units[i], longest = 1.0, 1.0, 0.0, max(longest, last[i] - first[i])
    for step in range(int(longest)):
        for i in range(count):
            k, large = first[i] + step, totals[i] > 2.0**300
            ratio = choose(k < last[i], beta_binomial_ratio(k, n[i], a[i], b[i]), 0.0)
            scale = choose(large, 2.0**-300, 1.0)
            terms[i] *= ratio * scale
            totals[i], units[i] = totals[i] * scale + terms[i], units[i] + choose(large, 300 * LOG_2, 0.0)
    for i in range(count):
        units[i] += log_beta_binomial(first[i], n[i], a[i], b[i]) + log(totals[i])
    for i in range(count):
        if not (a[i] + b[i] < 1e100 and min(a[i], b[i]) > TINY_SHAPE):  # a single ratio can overflow
            units[i] = log_beta_binomial_sum(first[i], last[i], n[i], a[i], b[i])
        out[int(arguments[i])] = units[i]
    return 0.0
