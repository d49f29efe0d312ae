"""The first two derivatives of the log gamma function, for positive arguments. Loops over them vectorise."""

from __future__ import annotations

from ddplang.native.jit import choose, inline, polynomial
from ddplang.native.special import log

# Asymptotic series in 1 / x^2, which are good to 1e-13 from 8 on.
_digamma_series = polynomial([1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760])
_trigamma_series = polynomial([1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730])


@inline
def _pairs(x: float) -> tuple[float, float, float, float]:
    """The reciprocals of x (x + 7), (x + 1) (x + 6), and so on, for one division."""
    a = x * (x + 7.0)
    b, c, d = a + 6.0, a + 10.0, a + 12.0
    inverse = 1.0 / (a * b * (c * d))
    of_first, of_last = inverse * (c * d), inverse * (a * b)
    return of_first * b, of_first * a, of_last * d, of_last * c


@inline
def digamma(x: float) -> float:
    a, b, c, d = _pairs(x)
    raised = choose(x < 8.0, x + 8.0, x)
    inverse = 1.0 / raised
    series = log(raised) - 0.5 * inverse - inverse * inverse * _digamma_series(inverse * inverse)
    return series - choose(x < 8.0, (2.0 * x + 7.0) * (a + b + c + d), 0.0)


@inline
def trigamma(x: float) -> float:
    a, b, c, d = _pairs(x)
    inverse = 1.0 / choose(x < 8.0, x + 8.0, x)
    series = inverse * (1.0 + inverse * (0.5 + inverse * _trigamma_series(inverse * inverse)))
    squares = (2.0 * x + 7.0) * (2.0 * x + 7.0) * (a * a + b * b + c * c + d * d) - 2.0 * (a + b + c + d)
    return series + choose(x < 8.0, squares, 0.0)
