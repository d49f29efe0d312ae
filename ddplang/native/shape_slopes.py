"""The first and second derivatives of tail probabilities in their shapes a and b.

A jet is a value with its derivatives in a, b, a twice, a and b, and b twice. Carrying jets through the continued
fractions of `ddplang.native.tails` gives those of the incomplete beta function, and with an infinite b those of the
incomplete gamma function, as in Boik and Robison-Cox (1998). They keep about seven digits for shapes up to 1e5.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.further import digamma, expm1, trigamma
from ddplang.native.jit import Entry, choose, helper, inline, stack
from ddplang.native.special import INF, beta_binomial_ratio, lgamma, log
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE

Jet = tuple[float, float, float, float, float, float]

_BLOCK = 32  # rows that wait for the slowest among them


@inline
def _is_upper(a: float, b: float, x: float) -> bool:
    """Which tail's fraction converges sooner."""
    return choose(b == INF, x - a - 2.0, x * (a + b + 2) - a - 1) > 0


@inline
def _pairs_needed(a: float, b: float) -> float:
    return min(12.0 + 2.5 * np.sqrt(choose(b < a, b, a)), 1000.0)


@inline
def _step(d: float, d_a: float, n: float, n_a: float, n_b: float, n_aa: float, n_ab: float, t: Jet) -> Jet:
    """d + n / t."""
    inverse = 1.0 / t[0]
    q = n * inverse
    q_a, q_b = (n_a - q * t[1]) * inverse, (n_b - q * t[2]) * inverse
    q_aa = (n_aa - 2 * q_a * t[1] - q * t[3]) * inverse
    q_ab = (n_ab - q_a * t[2] - q_b * t[1] - q * t[4]) * inverse
    return d + q, d_a + q_a, q_b, q_aa, q_ab, (-2 * q_b * t[2] - q * t[5]) * inverse


@inline
def _two_steps(m: float, a: float, p: float, q: float, t: Jet) -> Jet:
    """Back through the terms 2 m + 2 and 2 m + 1, with p and q as in `ddplang.native.tails._fractions`."""
    upper, w = q < 0, abs(q)
    base, stride, sign = choose(upper, p - a + 1, a), choose(upper, 2.0, 1.0), choose(upper, -1.0, 1.0)
    count, raised = stride * (m + 1), choose(upper, 2 * m + 1, a + m)
    even, odd = choose(upper, a, p) - count * w, choose(upper, -a, p) + raised * w
    of_b = choose(upper, 0.0, w)
    t = _step(base + stride * (2 * m + 1), sign, count * even, choose(upper, count, 0.0), count * of_b, 0.0, 0.0, t)
    odd_a = choose(upper, raised, -odd - raised * w)
    return _step(base + stride * 2 * m, sign, -raised * odd, odd_a, -raised * of_b, -2 * of_b, -of_b, t)


@inline
def _start(a: float, b: float, x: float, y: float) -> tuple[float, float, float]:
    """The first shape, p and q of the fraction."""
    upper, is_gamma = _is_upper(a, b, x), b == INF
    p = choose(is_gamma, x, choose(upper, a * y, b * x))
    return choose(upper & (b != INF), b, a), p, choose(is_gamma, choose(upper, -1.0, 0.0), choose(upper, y, x))


@inline
def _of_log_odds(a: float, b: float, x: float, y: float, given: Jet, t: Jet) -> Jet:
    """From the jets of the log beta or gamma function and of the fraction."""
    upper, is_gamma = _is_upper(a, b, x), b == INF
    swapped, inverse = upper & (b != INF), 1.0 / t[0]
    t_a, t_b = choose(swapped, t[2], t[1]) * inverse, choose(swapped, t[1], t[2]) * inverse
    t_aa, t_bb = choose(swapped, t[5], t[3]) * inverse, choose(swapped, t[3], t[5]) * inverse
    log_x, log_y = log(x), log(y)
    log_tail = a * log_x + choose(is_gamma, -x, b * log_y) - given[0] - log(t[0])
    g_a, g_b = log_x - given[1] - t_a, log_y - given[2] - t_b
    rest = -expm1(log_tail)
    factor, odds = choose(upper, -1.0, 1.0) / rest, (1.0 - rest) / rest
    aa = t_a * t_a - t_aa - given[3] + odds * g_a * g_a
    ab = t_a * t_b - t[4] * inverse - given[4] + odds * g_a * g_b
    bb = t_b * t_b - t_bb - given[5] + odds * g_b * g_b
    return 0.0, factor * g_a, factor * g_b, factor * aa, factor * ab, factor * bb


@helper
def _log_beta_jet(a: float, b: float) -> Jet:
    if b == INF:
        return lgamma(a), digamma(a), 0.0, trigamma(a), 0.0, 0.0
    first, second = digamma(a + b), trigamma(a + b)
    value = lgamma(a) + lgamma(b) - lgamma(a + b)
    return value, digamma(a) - first, digamma(b) - first, trigamma(a) - second, -second, trigamma(b) - second


@helper
def log_odds_slope(a: float, b: float, x: float, y: float, which: float) -> float:
    """One entry of the jet of the log odds that a beta draw is below x = 1 - y, or with an infinite b a gamma draw."""
    shape, p, q = _start(a, b, x, y)
    t: Jet = (1e30, 0.0, 0.0, 0.0, 0.0, 0.0)
    for m in range(int(_pairs_needed(a, b)), -1, -1):
        t = _two_steps(float(m), shape, p, q, t)
    return _of_log_odds(a, b, x, y, _log_beta_jet(a, b), t)[int(which)]


@inline
def _jet_at(jets: Floats, i: int, n: int) -> Jet:
    return jets[i], jets[n + i], jets[2 * n + i], jets[3 * n + i], jets[4 * n + i], jets[5 * n + i]


@inline
def _put(jets: Floats, i: int, n: int, jet: Jet) -> None:
    jets[i], jets[n + i], jets[2 * n + i], jets[3 * n + i], jets[4 * n + i], jets[5 * n + i] = jet


@Entry
def log_odds_slopes(arguments: Floats, size: int, out: Floats) -> float:
    """The same for a tile of rows, with a tile of `out` for each entry.

    After the tile that says which rows are wanted come a, b, x, y, and the jet of the log beta or gamma function.
    """
    n, rows, given, terms, jets = _BLOCK, stack(TILE), stack(10 * _BLOCK), stack(3 * _BLOCK), stack(6 * _BLOCK)
    count = 0
    for i in range(size):
        rows[count] = i
        count += (arguments[i] != 0) & (arguments[TILE + i] > 0) & (arguments[2 * TILE + i] > 0)
        _put(out, i, TILE, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    for first in range(0, count, n):
        block, pairs = min(n, count - first), 0.0
        for i in range(block):
            for k in range(10):
                given[k * n + i] = arguments[(k + 1) * TILE + int(rows[first + i])]
            terms[i], terms[n + i], terms[2 * n + i] = _start(
                given[i], given[n + i], given[2 * n + i], given[3 * n + i]
            )
            pairs = max(pairs, _pairs_needed(given[i], given[n + i]))
            _put(jets, i, n, (1e30, 0.0, 0.0, 0.0, 0.0, 0.0))
        for m in range(int(pairs), -1, -1):
            for i in range(block):
                _put(jets, i, n, _two_steps(float(m), terms[i], terms[n + i], terms[2 * n + i], _jet_at(jets, i, n)))
        for i in range(block):
            a, b, x, y = given[i], given[n + i], given[2 * n + i], given[3 * n + i]
            _put(jets, i, n, _of_log_odds(a, b, x, y, _jet_at(given, 4 * n + i, n), _jet_at(jets, i, n)))
        for i in range(block):
            _put(out, int(rows[first + i]), TILE, _jet_at(jets, i, n))
    return 0.0


@helper
def _beta_binomial_jet(first: float, last: float, n: float, a: float, b: float) -> Jet:
    """The slopes of the log of a sum are the means of its terms' slopes, weighted by the terms."""
    both, twice = digamma(a + b) - digamma(a + b + n), trigamma(a + b) - trigamma(a + b + n)
    u, v = digamma(a + first) - digamma(a) + both, digamma(b + n - first) - digamma(b) + both
    uu, vv = trigamma(a + first) - trigamma(a) + twice, trigamma(b + n - first) - trigamma(b) + twice
    s: Jet = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    k, share = first, 1.0  # of the latest term in the sum so far
    while 0 <= k <= last <= n:
        s = (
            0.0,
            s[1] + share * (u - s[1]),
            s[2] + share * (v - s[2]),
            s[3] + share * (u * u + uu - s[3]),
            s[4] + share * (u * v - s[4]),
            s[5] + share * (v * v + vv - s[5]),
        )
        rise, fall, share = 1.0 / (a + k), 1.0 / (b + (n - k - 1)), share * beta_binomial_ratio(k, n, a, b)
        u, v, uu, vv, share, k = u + rise, v - fall, uu - rise * rise, vv + fall * fall, share / (1 + share), k + 1
    return 0.0, s[1], s[2], s[3] - s[1] * s[1], s[4] + twice - s[1] * s[2], s[5] - s[2] * s[2]


@helper
def beta_binomial_slope(first: float, last: float, n: float, a: float, b: float, which: float) -> float:
    """One entry of the jet of the log probability of the counts from a first to a last."""
    return _beta_binomial_jet(first, last, n, a, b)[int(which)]


@Entry
def beta_binomial_slopes(arguments: Floats, size: int, out: Floats) -> float:
    for i in range(size):
        wanted, first, last, n, a, b = _jet_at(arguments, i, TILE)
        _put(out, i, TILE, _beta_binomial_jet(first, last if wanted != 0 else -1.0, n, a, b))
    return 0.0
