"""Elementary and special functions. Those marked inline are pure arithmetic, so loops over them vectorise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special

from ddplang.runtime.jit import (
    bits_of,
    choose,
    compiled_as,
    from_bits,
    from_scipy,
    helper,
    inline,
    polynomial,
    single_bits_of,
    single_from_bits,
)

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
_stirling_series = polynomial([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])


def _fitted(function: Callable[[np.ndarray], np.ndarray], degree: int, low: float, high: float) -> Any:
    series = np.polynomial.Chebyshev.interpolate(function, degree, [low, high])
    return polynomial([float(each) for each in series.convert(kind=np.polynomial.Polynomial).coef])


# 2 atanh(s) / s in s^2; and exp(z^2) erfc(z) / t in 2 t - 1, where t = 2 / (2 + z).
_atanh_series = _fitted(lambda square: 2 * np.arctanh(np.sqrt(square)) / np.sqrt(square), 9, 0, 1 / 9)
_erfc_series = _fitted(lambda u: scipy.special.erfcx(4 / (u + 1) - 2) * 2 / (u + 1), 23, -1, 1)
# The normal quantile over 2 u - 1, in -log(4 u (1 - u)) from 0 to 6, as in Giles (2011).
_probit_series = _fitted(lambda t: scipy.special.erfinv(s := np.sqrt(-np.expm1(-3 * (t + 1)))) * 2**0.5 / s, 23, -1, 1)
_atan_series = _fitted(lambda square: np.arctan(np.sqrt(square)) / np.sqrt(square), 11, 0, 0.172)

gammainc, gammaincc = from_scipy("gammainc", 2), from_scipy("gammaincc", 2)
betainc, stdtr = from_scipy("betainc", 3), from_scipy("stdtr", 2)
ndtri, ndtri_exp = from_scipy("ndtri", 1), from_scipy("ndtri_exp", 1)


@compiled_as(np.exp)
def exp(x: float) -> float:
    rounded = x * (1 / LOG_2) + _ROUNDER
    k = rounded - _ROUNDER
    value = _exp_series(x - k * _LOG_2_HIGH - k * _LOG_2_LOW)
    value *= from_bits((bits_of(rounded) + 1023) << 52)
    return choose(x < -708.0, 0.0, choose(x > 709.0, INF, value))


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


@compiled_as(np.log)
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


@compiled_as(scipy.special.gammaln)
def lgamma(x: float) -> float:
    """Stirling's series, after raising a small argument by 8."""
    small = x < 8.0
    raised = choose(small, x + 8.0, x)
    product = (x * (x + 1)) * ((x + 2) * (x + 3)) * ((x + 4) * (x + 5)) * ((x + 6) * (x + 7))
    inverse = 1.0 / raised
    stirling = (raised - 0.5) * log(raised) - raised + LOG_ROOT_2PI
    return stirling + inverse * _stirling_series(inverse * inverse) - log(choose(small, product, 1.0))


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


# SciPy's incomplete functions underflow below 1e-308. There the leading terms of their series take over.
_TINY = 1e-290


@helper
def log_gamma_lower(a: float, x: float) -> float:
    value = gammainc(a, x)
    if value > _TINY or not x > 0:
        return np.log(value)
    return a * np.log(x) - x - lgamma(a + 1) - np.log1p(-x / (a + 1))


@helper
def log_gamma_upper(a: float, x: float) -> float:
    value = gammaincc(a, x)
    if value > _TINY or not a < x < INF:
        return np.log(value)
    return a * np.log(x) - x - lgamma(a) - np.log(x + 1 - a + (a - 1) / (x + 3 - a))


@inline
def log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


@helper
def log_beta_lower(a: float, b: float, x: float) -> float:
    value = betainc(a, b, x)
    if value > _TINY or not x > 0:
        return np.log(value)
    return a * np.log(x) + b * np.log1p(-x) - np.log(a) - log_beta(a, b) - np.log1p(-x * (a + b) / (a + 1))


@helper
def log_t_lower(df: float, t: float) -> float:
    value = stdtr(df, t)
    return np.log(value) if value > _TINY else log_beta_lower(df / 2, 0.5, df / (df + t * t)) - LOG_2


@inline
def beta_binomial_ratio(k: float, n: float, a: float, b: float) -> float:
    """Of the probability of k + 1 to that of k. In another order, the sum with a tiny b would be 0."""
    return (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b))


@inline
def log_beta_binomial(k: float, n: float, a: float, b: float) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + log_beta(k + a, n - k + b) - log_beta(a, b)


@helper
def log_beta_binomial_sum(first: float, last: float, n: float, a: float, b: float) -> float:
    """The log probability of first to last, from the ratio of each term to the one before."""
    if not 0 <= first <= last <= n:
        return -INF
    log_unit = log_beta_binomial(first, n, a, b)
    term, total = 1.0, 1.0
    for k in range(int(first), int(last)):
        term *= beta_binomial_ratio(float(k), n, a, b)
        total += term
        if total > 1e100:
            log_unit, term, total = log_unit + np.log(total), term / total, 1.0
    return log_unit + np.log(total)


@helper
def midpoint(low: float, high: float) -> float:
    """The float halfway between two in their order, so that 64 bisections reach any value exactly."""
    a, b = bits_of(abs(low)), bits_of(abs(high))
    middle = ((a if low > 0 else -a) >> 1) + ((b if high > 0 else -b) >> 1) + (a & b & 1)
    return from_bits(middle) if middle >= 0 else -from_bits(-middle)
