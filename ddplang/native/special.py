"""Elementary and special functions. Those marked inline are pure arithmetic, so loops over them vectorise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from ddplang.native.jit import (
    bits_of,
    choose,
    compiled_as,
    from_bits,
    from_scipy,
    helper,
    in_order,
    inline,
    polynomial,
    polynomial_by,
    single_bits_of,
    single_from_bits,
)
from ddplang.symbolic.tails import FRACTION_DEPTH, HUGE_SHAPE, LARGE_SHAPE, LEAST_PROBABILITY, TINY_SHAPE

INF, NAN = np.inf, np.nan
LOG_2 = math.log(2)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2
# log(2) in two parts, the first short enough to multiply exactly.
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds to a whole number, which then stands in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_SINGLE_ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))

_exp_series = polynomial([1 / math.factorial(k) for k in range(13)])
_expm1_series = polynomial([1 / math.factorial(k) for k in range(1, 9)])
_log_series = polynomial([2 / (2 * k + 1) for k in range(10)])
_deviance_series = polynomial([(-1) ** k / (k + 2) for k in range(8)])
_stirling_series = polynomial([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])


def _fitted(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> Any:
    def coefficients(is_single: bool) -> list[float]:
        series = np.polynomial.Chebyshev.interpolate(function, degree * 3 // 7 if is_single else degree, [low, high])
        return [float(each) for each in series.convert(kind=np.polynomial.Polynomial).coef]

    return polynomial_by(coefficients)


# 2 atanh(s) / s in s^2; and exp(z^2) erfc(z) / t in 2 t - 1, where t = 2 / (2 + z).
_atanh_series = _fitted(lambda square: 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square), 9, 0, 1 / 9)
_erfc_series = _fitted(lambda u: scipy.special.erfcx(4 / (u + 1) - 2) * 2 / (u + 1), 23, -1, 1)
# The normal quantile over 2 u - 1, in -log(4 u (1 - u)) from 0 to 6, as in Giles (2011).
_probit_series = _fitted(lambda t: scipy.special.erfinv(s := np.sqrt(-np.expm1(-3 * (t + 1)))) * 2**0.5 / s, 23, -1, 1)
_atan_series = _fitted(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 11, 0, 0.172)

gammainc, gammaincc = from_scipy("gammainc", 2), from_scipy("gammaincc", 2)
betainc, betaincc, stdtr = from_scipy("betainc", 3), from_scipy("betaincc", 3), from_scipy("stdtr", 2)
ndtri, ndtri_exp = from_scipy("ndtri", 1), from_scipy("ndtri_exp", 1)


@compiled_as(lambda x: np.exp(np.minimum(x, np.float32(80))) if x > -70 else np.float32(0))
def exp_single(x: np.float32) -> np.float32:
    """To single precision, at twice the speed. It is 0 below -70 and for NaN, and stops rising at 80."""
    f = np.float32
    capped = choose(x < f(80), x, f(80))
    rounded = capped * f(1 / LOG_2) + f(1.5 * 2**23)
    r = capped * f(1 / LOG_2) - (rounded - f(1.5 * 2**23))
    square = r * r  # the polynomial is the closest of its degree to 2^r
    high = f(0.240222421) + r * f(0.0555073374) + square * (f(0.00967151265) + r * f(0.00132647271))
    bits = single_bits_of(f(1) + r * f(0.693146978) + square * high)
    value = single_from_bits(np.int32(bits + np.int32(single_bits_of(rounded) << np.int32(23))))
    return choose(x > f(-70), value, f(0))


@compiled_as(lambda x: np.log(x) if x > 1e-37 else np.float32(-INF))
def log_single(x: np.float32) -> np.float32:
    """To single precision. It is minus infinity for NaN, and for what has lost digits to underflow."""
    f, i = np.float32, np.int32
    bits = i(single_bits_of(x) - i(_SINGLE_ROOT_HALF_BITS))
    mantissa = single_from_bits(i((bits & i((1 << 23) - 1)) + i(_SINGLE_ROOT_HALF_BITS)))
    s = (mantissa - f(1)) / (mantissa + f(1))
    square = s * s
    value = f(i(bits >> i(23))) * f(LOG_2) + s * (f(2) + square * (f(2 / 3) + square * (f(0.4) + square * f(0.2913))))
    return choose(x > f(1e-37), value, f(-INF))


@compiled_as(np.exp, lambda x: exp_single(x))
def exp(x: float) -> float:
    rounded = x * (1 / LOG_2) + _ROUNDER
    k = rounded - _ROUNDER
    value = _exp_series(x - k * _LOG_2_HIGH - k * _LOG_2_LOW)
    value *= from_bits((bits_of(rounded) + 1023) << 52)
    return choose(x < -708.0, 0.0, choose(x > 709.0, INF, value))


@compiled_as(np.log, lambda x: log_single(x))
def log(x: float) -> float:
    subnormal = x < 1e-300
    bits = bits_of(choose(subnormal, x * 2.0**64, x)) + ((1023 << 52) - _ROOT_HALF_BITS)
    k = from_bits(((bits >> 52) & 2047) | (1075 << 52)) - (2.0**52 + 1023) - choose(subnormal, 64.0, 0.0)
    mantissa = from_bits((bits & ((1 << 52) - 1)) + _ROOT_HALF_BITS)
    s = (mantissa - 1) / (mantissa + 1)
    value = k * LOG_2 + s * _log_series(s * s)
    return choose(x > 0.0, choose(x < INF, value, INF), choose(x == 0.0, -INF, NAN))


@compiled_as(np.log1p)
def log1p(x: float) -> float:
    rounded = 1.0 + x
    return log(rounded) + choose(abs(x) < 0.5, (x - (rounded - 1.0)) * (1.0 - x), 0.0)


@inline
def log1m(x: float) -> float:
    return log1p(-x)


@inline
def log1mexp(x: float) -> float:
    """log(1 - exp(x)), with rounding above 0 taken as 0."""
    near = -x * _expm1_series(x)
    far = exp(x)
    rounded = 1.0 - far
    value = log(choose(x > -0.05, near, rounded)) + choose(x < -1.0, (1.0 - rounded) - far, 0.0)
    return choose(x >= 0.0, -INF, value)


@inline
def _log1p_exp(x: float) -> float:
    """log(1 + exp(x)) for x <= 0, as 2 atanh(s) for a small s."""
    e = exp(x)
    s = e / (2.0 + e)
    return s * _atanh_series(s * s)


@inline
def softplus(x: float) -> float:
    return choose(x > 0.0, x, 0.0) + _log1p_exp(-abs(x))


@inline
def logaddexp(a: float, b: float) -> float:
    return choose(a > b, a, b) + choose(a == b, LOG_2, _log1p_exp(-abs(a - b)))


@inline
def logistic(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


@inline
def power(base: float, exponent: float) -> float:
    size = choose(exponent == 0.0, 1.0, exp(exponent * log(abs(base))))
    whole, half = np.floor(exponent), np.floor(exponent / 2)
    return choose(base >= 0.0, size, choose(whole != exponent, NAN, choose(2 * half == whole, size, -size)))


@inline
def atan2(y: float, x: float) -> float:
    """For y > 0. The angle to the nearer axis is halved, which shortens the series."""
    steep = y > abs(x)
    ratio = choose(steep, abs(x), y) / choose(steep, y, abs(x))
    half = ratio / (1.0 + np.sqrt(1.0 + ratio * ratio))
    near = 2.0 * half * _atan_series(half * half)
    angle = choose(steep, math.pi / 2 - near, near)
    return choose(x < 0.0, math.pi - angle, angle)


@inline
def scaled(factor: float, logarithm: float) -> float:
    return choose(factor == 0.0, 0.0, factor * logarithm)


@inline
def _raised_by_eight(x: float) -> tuple[float, float]:
    """A number large enough for Stirling's series, and the ratio of its gamma function to that of x."""
    product = (x * (x + 1)) * ((x + 2) * (x + 3)) * ((x + 4) * (x + 5)) * ((x + 6) * (x + 7))
    return choose(x < 8.0, x + 8.0, x), choose(x < 8.0, product, 1.0)


@compiled_as(scipy.special.gammaln)
def lgamma(x: float) -> float:
    raised, product = _raised_by_eight(x)
    inverse = 1.0 / raised
    stirling = (raised - 0.5) * log(raised) - raised + LOG_ROOT_2PI
    return stirling + inverse * _stirling_series(inverse * inverse) - log(product)


@inline
def log_ways(size: float, count: float, lgamma_size: float, log_factorial: float) -> float:
    """lgamma(size + count) less the last two, which are lgamma(size) and lgamma(count + 1).

    Where one of those would cancel it, their Stirling series are subtracted term by term. Both cases take two logs.
    """
    flipped = count > size
    base, step = choose(flipped, count + 1.0, size), choose(flipped, size - 1.0, count)
    large = base > LARGE_SHAPE
    raised, product = _raised_by_eight(size + count)
    inverse = 1.0 / raised
    share, log_total = step * inverse, log(raised)
    rest = 1.0 - share
    second = log(choose(large, rest, product))
    plain = (raised - 0.5) * log_total - raised + LOG_ROOT_2PI + inverse * _stirling_series(inverse * inverse) - second
    log_rest, square = second + ((1.0 - rest) - share) * (1.0 + share), share * share
    corrections = share * inverse * (1 / 12) * (1.0 + share) * (1.0 + square) * (1.0 + square * square)
    rise = step * (log_total - 1.0) - (base - 0.5) * log_rest - corrections
    return choose(large, rise - choose(flipped, lgamma_size, log_factorial), plain - lgamma_size - log_factorial)


@in_order
def log_rising(base: float, step: float) -> float:
    """lgamma(base + step) - lgamma(base)."""
    if base < LARGE_SHAPE:
        return lgamma(base + step) - lgamma(base)
    total = base + step
    return step * (np.log(total) - 1) + (base - 0.5) * np.log1p(step / base) - step / total / (12 * base)


@in_order
def log_beta(a: float, b: float) -> float:
    return lgamma(min(a, b)) - log_rising(max(a, b), min(a, b))


@in_order
def log_gamma_density(shape: float, x: float) -> float:
    """At x, of the log of a Gamma(shape, 1) draw."""
    if shape < LARGE_SHAPE:
        return shape * x - np.exp(x) - lgamma(shape)
    gap = x - np.log(shape)
    return np.log(shape) / 2 - LOG_ROOT_2PI - 1 / (12 * shape) - shape * (np.expm1(gap) - gap)


@in_order
def log_beta_density(a: float, b: float, x: float) -> float:
    """At x, of the logit of a Beta(a, b) draw."""
    log_x, log_y = -softplus(-x), -softplus(x)
    if min(a, b) < LARGE_SHAPE:
        return a * log_x + b * log_y - log_beta(a, b)
    gap = np.exp(log_x) * b - np.exp(log_y) * a
    peak = np.log(a / (a + b) * b) / 2 - LOG_ROOT_2PI - (1 / a + 1 / b - 1 / (a + b)) / 12
    return peak - _beta_deviance(a, b, gap, log_x, log_y)


@inline
def _scaled_normal_tail(x: float) -> float:
    """Phi(-|x|) exp(x^2 / 2)."""
    t = 2.0 / (2.0 + abs(x) * math.sqrt(0.5))
    return 0.5 * t * _erfc_series(2.0 * t - 1.0)


@compiled_as(scipy.special.ndtr)
def Phi(x: float) -> float:
    tail = _scaled_normal_tail(x) * exp(-0.5 * x * x)
    return choose(x < 0.0, tail, 1.0 - tail)


@compiled_as(scipy.special.log_ndtr)
def log_Phi(x: float) -> float:
    factor = _scaled_normal_tail(x)
    tail = factor * exp(-0.5 * x * x)
    rest = 1.0 - tail
    return log(choose(x < 0.0, factor, rest)) + choose(x < 0.0, -0.5 * x * x, (1.0 - rest) - tail)


@compiled_as(scipy.special.ndtri)
def central_ndtri(u: float) -> float:
    """NaN in the outer 0.06% on either side."""
    t = log(4.0 * u * (1.0 - u)) * (-1 / 3) - 1.0
    return choose(t < 1.0, (2.0 * u - 1.0) * _probit_series(t), NAN)


# Tails, as `ddplang.symbolic.tails` works them out and explains.


@in_order
def _deviance(shape: float, gap: float, log_ratio: float) -> float:
    """gap - shape log_ratio, where log_ratio is log(1 + gap / shape)."""
    share = gap / shape
    return gap * share * _deviance_series(share) if abs(share) < 0.01 else gap - shape * log_ratio


@in_order
def _beta_deviance(a: float, b: float, gap: float, log_x: float, log_y: float) -> float:
    return _deviance(a, gap, log_x + np.log1p(b / a)) + _deviance(b, -gap, log_y + np.log1p(a / b))


@in_order
def _adjusted_root(deviance: float, z: float, skew: float) -> float:
    root = np.copysign(np.sqrt(2 * deviance), z)
    return root + (skew / 3 if abs(z) < 1e-3 else np.log(z / root) / root if abs(root) < 1e10 else 0.0)


@in_order
def _gamma_root(a: float, x: float) -> float:
    return _adjusted_root(_deviance(a, x - a, np.log(x) - np.log(a)), (x - a) / np.sqrt(a), 1 / np.sqrt(a))


@in_order
def log_gamma_lower(a: float, x: float) -> float:
    if a > HUGE_SHAPE and 0 < x < INF:
        return log_Phi(_gamma_root(a, x))
    value = gammainc(a, x)
    if value > LEAST_PROBABILITY or not x > 0:
        return np.log(value)
    fraction = a + FRACTION_DEPTH
    for k in range(FRACTION_DEPTH, 0, -1):
        fraction = a + k - 1 + (-(a + k // 2) if k % 2 else k // 2) * x / fraction
    return a * np.log(x) - x - lgamma(a) - np.log(fraction)


@in_order
def log_gamma_upper(a: float, x: float) -> float:
    if a > HUGE_SHAPE and 0 < x < INF:
        return log_Phi(-_gamma_root(a, x))
    a, log_factor = max(a, TINY_SHAPE), np.log(min(a / TINY_SHAPE, 1.0))
    value = gammaincc(a, x)
    if value > LEAST_PROBABILITY or not x < INF:
        return np.log(value) + log_factor
    fraction = x - a + 2 * FRACTION_DEPTH + 1
    for k in range(FRACTION_DEPTH, 0, -1):
        fraction = x - a + 2 * k - 1 + k * (a - k) / fraction
    return a * np.log(x) - x - lgamma(a) - np.log(fraction) + log_factor


@in_order
def _log_beta_fraction(a: float, b: float, x: float, y: float) -> float:
    lead, rest = a * y - b * x + 1, 0.0
    for m in range(FRACTION_DEPTH, 0, -1):
        ratio = x / (a + (2 * m - 1))
        whole = m + m * ((b - m) * ratio) + (a + m) / (a + 2 * m + 1) * (lead + m * (1 + y))
        rest = m * ((b - m) * ratio * (a + (m - 1))) * ((a + b + (m - 1)) * ratio) / (whole + rest)
    return np.log(a / (a + 1) * lead + rest)


@in_order
def log_beta_lower(a: float, b: float, x: float, y: float) -> float:
    """y is 1 - x."""
    if not (x > 0 and y > 0):
        return -INF if x <= 0 else 0.0 if y <= 0 else NAN
    log_x, log_y = (np.log(x), np.log1p(-x)) if x < y else (np.log1p(-y), np.log(y))
    if min(a, b) > HUGE_SHAPE:
        gap, sd = x * b - y * a, np.sqrt(a / (a + b) * b)
        return log_Phi(_adjusted_root(_beta_deviance(a, b, gap, log_x, log_y), gap / sd, (b - a) / (a + b) / sd))
    log_factor = 0.0
    if min(a, b) < TINY_SHAPE:
        log_factor = np.log(b) - np.log(a + b)
        a, b = max(a, TINY_SHAPE), max(b, TINY_SHAPE)
        log_factor += np.log(a + b) - np.log(b)
    first, second = min(a, 1e100), min(b, 1e100)
    if x < y:
        value = betainc(first, second, min(x * (b / second), 1.0))
    else:
        value = betaincc(second, first, min(y * (a / first), 1.0))
    if value > LEAST_PROBABILITY:
        return np.log(value) + log_factor
    return a * log_x + b * log_y - log_beta(a, b) - _log_beta_fraction(a, b, x, y) + log_factor


@in_order
def log_beta_upper(a: float, b: float, x: float, y: float) -> float:
    return log_beta_lower(b, a, y, x)


@in_order
def log_t_lower(df: float, t: float) -> float:
    value = stdtr(df, t)
    if value > LEAST_PROBABILITY:
        return np.log(value)
    return log_beta_lower(df / 2, 0.5, df / (df + t * t), t * t / (df + t * t)) - LOG_2


@inline
def beta_binomial_ratio(k: float, n: float, a: float, b: float) -> float:
    """Of the probability of k + 1 to that of k. In another order, the sum with a tiny b would be 0."""
    return (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b))


@inline
def log_beta_binomial(k: float, n: float, a: float, b: float) -> float:
    ways = log_ways(a, k, lgamma(a), lgamma(k + 1)) + log_ways(b, n - k, lgamma(b), lgamma(n - k + 1))
    return ways - log_ways(a + b, n, lgamma(a + b), lgamma(n + 1))


@in_order
def log_beta_binomial_sum(first: float, last: float, n: float, a: float, b: float) -> float:
    """The log probability of first to last, from the ratio of each term to the one before, until that overflows."""
    k, log_sum = first, -INF
    while 0 <= k <= last <= n:
        log_unit, term, total = log_beta_binomial(k, n, a, b), 1.0, 0.0
        while k <= last and term < 1e100:
            total, term, k = total + term, term * beta_binomial_ratio(k, n, a, b), k + 1
        log_sum = logaddexp(log_sum, log_unit + np.log(total))
    return log_sum


@helper
def midpoint(low: float, high: float) -> float:
    """The float halfway between two in their order, so that 64 bisections reach any value exactly."""
    a, b = bits_of(abs(low)), bits_of(abs(high))
    middle = ((a if low > 0 else -a) >> 1) + ((b if high > 0 else -b) >> 1) + (a & b & 1)
    return from_bits(middle) if middle >= 0 else -from_bits(-middle)
