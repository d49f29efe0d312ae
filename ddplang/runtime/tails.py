"""Incomplete gamma and beta functions, and sums of beta-binomial terms, for a tile of rows at a time.

Each needs as many terms as its arguments call for, which would keep a loop over rows scalar. Here the terms are
the outer loop. `arguments` holds one tile for each argument, after one that says which rows are wanted.
"""

from __future__ import annotations

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import Entry, choose, helper, shifted, stack
from ddplang.runtime.special import (
    INF,
    LOG_2,
    beta_binomial_ratio,
    log,
    log1mexp,
    log_beta_binomial,
    log_beta_lower,
    log_gamma_lower,
    log_gamma_upper,
)
from ddplang.runtime.structs import Floats

_MOST_PAIRS, _TOLERANCE = 120, 1e-13
_LARGEST_SHAPE = 1e5  # beyond it, the leading factor loses digits


@helper
def _tile(tiles: Floats, k: int) -> Floats:
    return shifted(tiles, k * TILE)


@helper
def _pack(arguments: Floats, count: int, size: int) -> int:
    """Moves the wanted rows to the front, leaves their places in the first tile, and counts them."""
    kept = 0
    for i in range(size):
        wanted = arguments[i] != 0
        for k in range(1, count + 1):
            arguments[k * TILE + kept] = arguments[k * TILE + i]
        arguments[kept] = i
        kept += wanted
    return kept


@helper
def _fractions(a: Floats, p: Floats, q: Floats, size: int, out: Floats) -> None:
    """Continued fractions by their forward recurrence, two terms at a time; 0 where one has not converged.

    They are those of the beta's lower tail, with p = b x and q = x; of the gamma's lower tail, which is
    its limit with q = 0; and with q < 0, of the gamma's upper tail at p.
    """
    state = stack(4 * TILE)
    for i in range(size):
        state[i], state[TILE + i] = 1.0, choose(q[i] < 0, p[i] - a[i] + 1, a[i])
        state[2 * TILE + i], state[3 * TILE + i] = 0.0, 1.0
    for pair in range(_MOST_PAIRS):
        m, k, unsettled = float(pair), 2.0 * pair + 1, 0
        for i in range(size):
            upper, raised = q[i] < 0, a[i] + m
            odd = choose(upper, k * (a[i] - k), -raised * (p[i] + raised * q[i]))
            even = choose(upper, (k + 1) * (a[i] - k - 1), (m + 1) * (p[i] - (m + 1) * q[i]))
            first = choose(upper, p[i] - a[i] + 1 + 2 * k, a[i] + k)
            second = first + choose(upper, 2.0, 1.0)
            top = first * state[TILE + i] + odd * state[i]
            bottom = first * state[3 * TILE + i] + odd * state[2 * TILE + i]
            next_top, next_bottom = second * top + even * state[TILE + i], second * bottom + even * state[3 * TILE + i]
            scale = 1.0 / (abs(next_bottom) + abs(bottom))
            state[i], state[TILE + i] = top * scale, next_top * scale
            state[2 * TILE + i], state[3 * TILE + i] = bottom * scale, next_bottom * scale
            changing = abs(next_top * bottom - top * next_bottom) > _TOLERANCE * abs(next_top * bottom)
            out[i] = choose(changing, 0.0, 1.0)
            unsettled += changing
        if unsettled == 0:
            break
    for i in range(size):
        out[i] *= state[TILE + i] / state[3 * TILE + i]


@Entry
def tail_log_odds(arguments: Floats, size: int, out: Floats) -> float:
    """The log odds that a Beta(a, b) draw is below x = 1 - y; or with an infinite b, that a Gamma(a, 1) draw is.

    The arguments are a, b, x, y, and the log of the beta or gamma function.
    """
    a, b, x, y = _tile(arguments, 1), _tile(arguments, 2), _tile(arguments, 3), _tile(arguments, 4)
    shapes, p, q, signs, found = stack(TILE), stack(TILE), stack(TILE), stack(TILE), stack(TILE)
    for i in range(size):
        inside = (x[i] > 0) & (x[i] < INF) & (y[i] > 0) & (a[i] > 0) & (b[i] > 0)
        out[i], arguments[i] = choose(x[i] > 0, INF, choose(x[i] <= 0, -INF, x[i])), choose(inside, arguments[i], 0.0)
    count = _pack(arguments, 5, size)
    for i in range(count):
        is_gamma = b[i] == INF
        upper = choose(is_gamma, (x[i] > a[i] + 1) & (x[i] > 4), x[i] * (a[i] + b[i] + 2) > a[i] + 1)
        signs[i], shapes[i] = choose(upper, -1.0, 1.0), choose(upper & ~is_gamma, b[i], a[i])
        p[i] = choose(is_gamma, x[i], choose(upper, a[i] * y[i], b[i] * x[i]))
        q[i] = choose(is_gamma, choose(upper, -1.0, 0.0), choose(upper, y[i], x[i]))
    _fractions(shapes, p, q, count, found)
    log_scale = _tile(arguments, 5)
    for i in range(count):
        found[i] = a[i] * log(x[i]) + choose(b[i] == INF, -x[i], b[i] * log(y[i])) - log_scale[i] - log(found[i])
    for i in range(count):
        p[i] = signs[i] * (found[i] - log1mexp(found[i]))
    for i in range(count):
        if found[i] < -1e-4 and (a[i] if b[i] == INF else a[i] + b[i]) < _LARGEST_SHAPE:
            log_odds = p[i]
        elif b[i] == INF:
            log_odds = log_gamma_lower(a[i], x[i]) - log_gamma_upper(a[i], x[i])
        else:
            log_odds = log_beta_lower(a[i], b[i], x[i]) - log_beta_lower(b[i], a[i], y[i])
        out[int(arguments[i])] = log_odds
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
        out[int(arguments[i])] = units[i]
    return 0.0
