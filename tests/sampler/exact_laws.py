"""Every scalar family in mpmath, with the arguments and values at which it is tried."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp
from mpmath import exp, log, mpf, sqrt

SHAPES = (1e-300, 1e-60, 1e-17, 1e-3, 0.7, 13.0, 9e4, 2e5, 3e6, 1e12, 1e17, 1e40, 1e300)
SCALES = (1e-140, 1e-17, 1.3, 1e17, 1e140)
OUT = (-1e4, -45.0, -6.0, -0.5, 1e-9, 2.0, 6.0, 45.0, 1e4)


def loggamma(x):
    """At hundreds of digits, mpmath takes seconds to prepare its series for small arguments."""
    shift = mp.mp.prec // 4 if x < mp.mp.prec // 4 else 0
    return mp.loggamma(x + mpf(shift)) - log(mp.fprod(x + mpf(k) for k in range(shift)))


def fraction(numerator, denominator, shape):
    """d(0) + n(1) / (d(1) + n(2) / ...), by Lentz's method, closely enough to tell a tail of that size from 1."""
    value, top, bottom, changes, k = denominator(0), denominator(0), mpf(0), [1], 1
    while max(changes) > mpf(1e-20) * min(shape, 1):
        top, bottom = denominator(k) + numerator(k) / top, 1 / (denominator(k) + numerator(k) * bottom)
        value, changes, k = value * top * bottom, [changes[-1], abs(top * bottom - 1)], k + 1
    return value


def edgeworth_tails(z, skewness):
    """Near the mean of a huge shape, where a fraction would take ages."""
    shifted = z - skewness * (z * z - 1) / 6
    return mp.ncdf(shifted), mp.ncdf(-shifted)


def beta_tails(a, b, x):
    n = a + b
    z = (x - a / n) / sqrt(a * b / n**3)
    if x >= 1:
        return mpf(1), mpf(0)
    if min(a, b) > 1e9 and abs(z) < 3:
        return edgeworth_tails(z, 2 * (b - a) / sqrt(a * b * n))
    if x * (n + 2) > a + 1:
        return beta_tails(b, a, 1 - x)[::-1]

    def numerator(k):
        m = k // 2
        return (-(a + m) * (n + m) if k % 2 else m * (b - m)) * x / ((a + k - 1) * (a + k))

    front = exp(a * log(x) + b * mp.log1p(-x) - log_beta(a, b)) / a
    lower = front / fraction(numerator, lambda _: mpf(1), a if a < 1 else min(1, b / a))
    return lower, 1 - lower


def skew_normal_cdf(z, slant):
    """By quadrature of the density, from the value away from 0."""
    if z > 0:
        return 1 - skew_normal_cdf(-z, -slant) if slant < 0 else mp.erf(z / sqrt(2)) + skew_normal_cdf(-z, slant)
    with mp.workdps(25):
        widths = [1 / (stretch * (1 - z * stretch)) for stretch in (1, sqrt(1 + slant**2))]
        height = mp.npdf(z) * mp.ncdf(slant * z)
        marks = sorted({0, *(k * width for width in widths for k in (1, 6, 60))})
        return 2 * height * mp.quad(lambda d: mp.npdf(z - d) * mp.ncdf(slant * (z - d)) / height, marks)


def gamma_tails(a, x):
    if a > 1e9 and abs(x - a) < 3 * sqrt(a):
        return edgeworth_tails((x - a) / sqrt(a), 2 / sqrt(a))
    front = exp(a * log(x) - x - loggamma(a))
    if x > a and (x > 5 or a >= 1):
        upper = front / fraction(lambda k: k * (a - k), lambda k: x - a + 2 * k + 1, 1)
        return 1 - upper, upper
    lower = front / fraction(lambda k: (-(a + k // 2) if k % 2 else k // 2) * x, lambda k: a + k, a)
    return lower, 1 - lower


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def log_choose(n, k):
    return -log(n + 1) - log_beta(k + 1, n - k + 1)


def both_sides(tail):
    return lambda z: (tail(-z), 1 - tail(-z)) if z < 0 else (1 - tail(z), tail(z))


def normal_tails(z):
    return both_sides(lambda z: mp.ncdf(-z) if z < 1e10 else mp.npdf(z) / z)(z)


def student_tails(df, z):
    return both_sides(lambda z: beta_tails(df / 2, mpf(0.5), df / (df + z * z))[0] / 2)(z)


def log_beta_binomial(k, n, a, b):
    rising = [mp.fprod(base + j for j in range(int(count))) for base, count in ((a, k), (b, n - k), (a + b, n))]
    return log(math.comb(int(n), int(k)) * rising[0] * rising[1] / rising[2])


def beta_binomial_tails(x, n, a, b):
    terms = [exp(log_beta_binomial(k, n, a, b)) for k in range(int(n) + 1)]
    return sum(terms[: int(x) + 1]), sum(terms[int(x) + 1 :])


def bent(x, knee):
    return x if x >= knee else knee * (1 + log(x / knee))


def hazard_tails(hazard):
    return -mp.expm1(-hazard) if hazard < 1e9 else mpf(1), exp(-min(hazard, 1e100))


@dataclass(frozen=True)
class Exact:
    """Both functions take a value and then the family's arguments, as each of the cases does."""

    log_density: Callable
    tails: Callable
    cases: list


def around(mean, sd, low=0.0, high=1e300, whole=False):
    """Near the mean, wherever a float can tell that from the mean itself, and far from it."""
    near = [mean + z * sd for z in OUT] if sd > 1e-9 * mean else []
    values = [*near, mean * 1e-30, mean / 2, mean * 3, 0.3, 7.0, *([0.0] * whole)]
    return sorted(
        {float(round(x)) if whole else x for x in values if low - whole / 2 < x < high and (x > 1e-140 or whole)}
    )


def located(log_density, tails):
    cases = [(scale * (0.4 + z), 0.4 * scale, scale) for scale in SCALES for z in OUT] + [(1e140, 0.0, 1e-60)]
    return Exact(lambda x, m, s: log_density((x - m) / s) - log(s), lambda x, m, s: tails((x - m) / s), cases)


def folded(whole):
    def tails(x, scale):
        above = 2 * whole.tails(x, 0, scale)[1]
        return 1 - above, above

    cases = [(x, scale) for scale in SCALES for x in (1e-9 * scale, 0.3 * scale, 45 * scale, 1.0)]
    return Exact(lambda x, scale: whole.log_density(x, 0, scale) + log(2), tails, cases)


NORMAL = located(lambda z: -z * z / 2 - log(2 * mp.pi) / 2, normal_tails)
CAUCHY = located(lambda z: -log(mp.pi * (1 + z * z)), both_sides(lambda z: mp.atan2(1, z) / mp.pi))
PAIRS = list(itertools.product(SHAPES, SHAPES))
CHANCES = (1e-300, 1e-17, 0.3, 1 - 1e-15)

EXACT = {
    "Normal": NORMAL,
    "Cauchy": CAUCHY,
    "Laplace": located(lambda z: -abs(z) - log(2), both_sides(lambda z: exp(-z) / 2)),
    "Logistic": located(lambda z: -abs(z) - 2 * mp.log1p(exp(-abs(z))), both_sides(lambda z: 1 / (1 + exp(z)))),
    "HalfNormal": folded(NORMAL),
    "HalfCauchy": folded(CAUCHY),
    "StudentT": Exact(
        lambda x, df, m, s: (
            -log_beta(df / 2, 0.5) - log(s * sqrt(df)) - (df + 1) / 2 * log(1 + ((x - m) / s) ** 2 / df)
        ),
        lambda x, df, m, s: student_tails(df, (x - m) / s),
        [(2 * z, df, 0.0, 2.0) for df in SHAPES for z in (*OUT, 1e40)],
    ),
    "LogNormal": Exact(
        lambda x, m, s: NORMAL.log_density(log(x), m, s) - log(x),
        lambda x, m, s: NORMAL.tails(log(x), m, s),
        [(x, m, s) for m in (-600.0, 0.3, 1e17) for s in (1e-5, *SCALES) for x in (1e-300, 1.4, 1e300)],
    ),
    "Gamma": Exact(
        lambda x, a, r: a * log(r * x) - r * x - loggamma(a) - log(x),
        lambda x, a, r: gamma_tails(a, r * x),
        [
            (x, a, r)
            for a in SHAPES
            for r in (1e-140, 1.7, max(a / 2, 1e-9))
            for x in around(a / r, a**0.5 / r)
            if a / r < 1e301
        ],
    ),
    "InvGamma": Exact(
        lambda x, a, s: a * log(s / x) - s / x - loggamma(a) - log(x),
        lambda x, a, s: gamma_tails(a, s / x)[::-1],
        [(1 / x, a, s) for a in SHAPES for s in (1.7, max(a / 2, 1e-9)) for x in around(a / s, a**0.5 / s)],
    ),
    "SampleMean": Exact(
        lambda x, n, m, s: NORMAL.log_density(x, m, s / sqrt(n)),
        lambda x, n, m, s: NORMAL.tails(x, m, s / sqrt(n)),
        [(z * s / n**0.5, n, 0.0, s) for n in (1.0, 1e12) for s in SCALES for z in OUT],
    ),
    "SampleSD": Exact(
        lambda x, n, s: EXACT["Gamma"].log_density(x * x, (n - 1) / 2, (n - 1) / (2 * s * s)) + log(2 * x),
        lambda x, n, s: gamma_tails((n - 1) / 2, (n - 1) * (x / s) ** 2 / 2),
        [(x, n, s) for n in (2.0, 9.0, 1e6, 1e12) for s in SCALES[1:4] for x in around(s, s / (2 * n) ** 0.5)],
    ),
    "BentNormal": Exact(
        lambda x, m, s, knee: NORMAL.log_density(bent(x, knee), m, s) + log(max(knee / x, 1)),
        lambda x, m, s, knee: NORMAL.tails(bent(x, knee), m, s),
        [(x, 3.0, s, knee) for s in (1e-3, 1.0, 1e17) for knee in (1e-17, 2.0) for x in (1e-100, 0.5, 2.9, 1e20)],
    ),
    "Exponential": Exact(
        lambda x, r: log(r) - r * x, lambda x, r: hazard_tails(r * x), list(itertools.product(SCALES, SCALES))
    ),
    "Weibull": Exact(
        lambda x, k, s: (
            log(k / x) + k * log(x / s) - exp(min(k * log(x / s), 1e3)) if k * log(x / s) < 1e3 else -mp.inf
        ),
        lambda x, k, s: hazard_tails(exp(min(k * log(x / s), 1e3))),
        [(x, k, s) for k in SHAPES for s in (1e-140, 1.0, 1e140) for x in around(1.0, 1 / k)],
    ),
    "LogLogistic": Exact(
        lambda x, k, s: log(k / x) - abs(k * log(x / s)) - 2 * mp.log1p(exp(-min(abs(k * log(x / s)), 1e20))),
        lambda x, k, s: tuple(1 / (1 + exp(max(min(side * k * log(x / s), 1e20), -1e20))) for side in (-1, 1)),
        [(x, k, s) for k in SHAPES[:10] for s in (1e-140, 1.0, 1e140) for x in around(1.0, 1 / k)],
    ),
    "Gompertz": Exact(
        lambda x, k, r: log(r) + k * x - r / k * mp.expm1(k * x),
        lambda x, k, r: hazard_tails(r / k * mp.expm1(k * x)),
        [(x, k, r) for x, k, r in itertools.product((*SCALES, 40.0), SHAPES, SCALES) if k * x < 1e3],
    ),
    "Gumbel": Exact(
        lambda x, m, s: (m - x) / s - exp((m - x) / s) - log(s),
        lambda x, m, s: hazard_tails(exp((m - x) / s))[::-1],
        [(z * s, 0.0, s) for z in (-30.0, *OUT[2:]) for s in SCALES],
    ),
    "SkewNormal": Exact(
        lambda x, m, s, a: log(2 * mp.npdf(x, m, s) * mp.ncdf(a * (x - m) / s)),
        lambda x, m, s, a: (skew_normal_cdf((x - m) / s, a), skew_normal_cdf((m - x) / s, -a)),
        [
            (z * 1.3, 0.0, 1.3, a)
            for a in (-1e6, -3.0, -1e-9, 0.0, 0.4, 1.0, 40.0)
            for z in (*OUT[1:], -2.9, -1e-7, 0.9)
            if abs(a * z) < 1e7
        ],
    ),
    "Beta": Exact(
        lambda x, a, b: (a - 1) * log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        lambda x, a, b: beta_tails(a, b, x),
        [
            (x, a, b)
            for a, b in PAIRS
            for x in around(a / (a + b), (a / (a + b) * b / (a + b) / (a + b + 1)) ** 0.5, high=1)
            if min(a, b) < 1e18 or abs(x * (1 + b / a) - 1) > 0.1
        ],
    ),
    "Uniform": Exact(
        lambda x, low, high: -log(high - low),
        lambda x, low, high: ((x - low) / (high - low), (high - x) / (high - low)),
        [(share * scale, 0.0, scale) for scale in SCALES for share in (1e-30, 0.3, 0.9)],
    ),
    "Bernoulli": Exact(
        lambda x, p: log(p if x else 1 - p),
        lambda x, p: (mpf(1), mpf(0)) if x else (1 - p, p),
        list(itertools.product((0.0, 1.0), CHANCES)),
    ),
    "Binomial": Exact(
        lambda x, n, p: log_choose(n, x) + x * log(p) + (n - x) * mp.log1p(-p),
        lambda x, n, p: beta_tails(x + 1, n - x, p)[::-1] if x < n else (mpf(1), mpf(0)),
        [
            (x, n, p)
            for n in (12.0, 2e5, 3e7, 1e15)
            for p in CHANCES
            for x in around(n * p, (n * p * (1 - p)) ** 0.5, high=n + 0.5, whole=True)
        ],
    ),
    "BetaBinomial": Exact(
        log_beta_binomial, beta_binomial_tails, [(x, 12.0, *p) for p in PAIRS for x in (0.0, 5.0, 12.0)]
    ),
    "Poisson": Exact(
        lambda x, rate: x * log(rate) - rate - loggamma(x + 1),
        lambda x, rate: gamma_tails(x + 1, rate)[::-1],
        [(x, rate) for rate in SHAPES for x in around(rate, rate**0.5, high=4e15, whole=True)],
    ),
    "NegBinomial": Exact(
        lambda x, m, r: -log_beta(r, x + 1) - log(r + x) - r * mp.log1p(m / r) - x * mp.log1p(r / m),
        lambda x, m, r: beta_tails(r, x + 1, r / (r + m)),
        [
            (x, m, r)
            for m in (1e-100, 0.01, 12.0, 3e6, 1e14, 1e100)
            for r in (1e-200, *SHAPES[1:])
            for x in around(m, min(m + m * m / r, 1e300) ** 0.5, high=4e15, whole=True)
        ],
    ),
}
