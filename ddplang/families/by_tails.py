"""Draws and moments for a continuous family that has no closed form for them, worked out from its tails."""

from __future__ import annotations

import math

from ddplang.families.base import Family, log_difference
from ddplang.families.extremes import MOST, within
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    PROBE,
    Expr,
    call,
    equal,
    exp,
    log,
    log1m,
    maximum,
    minimum,
    number,
    where,
)

_LOG_HALF = math.log(0.5)
# Moments are integrated up to where the second of these is left of a tail, which rounding still leaves some digits.
_NEAR_SHARE, _FAR_SHARE = 1e-8, 1e-11
_INDEX_ERROR = 1e-4  # how well those two give the index of a power law
_LOG_SPAN = 22  # the integral starts and ends this many powers of e from its ends
_STRETCH = 3.2
_FARTHEST = 1e4  # on the line that is mapped onto the support


class ByTails(Family):
    def quantile(self, log_below: Expr, log_above: Expr) -> Expr:
        """The value with these logs of the probabilities on its two sides. Each keeps its digits where it is small."""
        x = self._from_line(PROBE)
        excess = where(log_below < log_above, self.log_lower(x) - log_below, log_above - self.log_upper(x))
        reached = where(PROBE > 0, 1 - (excess < 0), excess >= 0)  # a formula that has overflowed is far out
        return self._from_line(Expr("invert", reached, number(-_FARTHEST), number(_FARTHEST)))

    def _from_line(self, t: Expr) -> Expr:
        """Bisecting for t reaches huge values, at which a formula may overflow, only if the answer lies among them."""
        low, high = self.bounds
        inside = where(high < INF, low + (high - low) * call("logistic", t), low + exp(t))
        unbounded = within(call("expm1", t) - call("expm1", -t), MOST)
        return where(low > NEG_INF, inside, where(high < INF, high - exp(-t), unbounded))

    def _quantile_between(self, low: Expr, high: Expr, log_below: Expr, log_above: Expr) -> Expr:
        if low is self.bounds[0] and high is self.bounds[1]:
            return self.quantile(log_below, log_above)
        mass = self.log_mass(low, high)
        below = call("logaddexp", self.log_cdf(low), log_below + mass)
        above = call("logaddexp", self.log_survival(high), log_above + mass)
        return minimum(maximum(self.quantile(below, above), low), high)

    def draw(self, key: Expr) -> Expr:
        uniform = call("draw_uniform", key)
        return self.quantile(log(uniform), log1m(uniform))

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        uniform = call("draw_uniform", key)
        drawn = self._quantile_between(low, high, log(uniform), log1m(uniform))
        return self._if_flat(low, high, 1e-7, low + (high - low) * uniform, drawn)

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        moments = _Moments(self, low, high)
        return moments.centre + moments.about_centre(1)

    def mean(self) -> Expr:
        return self.mean_inside(*self.bounds)

    def variance(self) -> Expr:
        moments = _Moments(self, *self.bounds)
        second = moments.about_centre(2)
        return where(second < INF, second - moments.about_centre(1) ** 2, second)


class _Moments:
    """Of a law between two ends, by E[max(y - c, 0)^k] = the integral of k d^(k - 1) P(y > c + d) over d > 0.

    The quartiles give the centre c and a scale. Distances d crowd double-exponentially towards both ends of the
    integral, as in Takahasi and Mori (1974), so it errs by about 1e-7 for a smooth density and 1e-4 for one with jumps.
    An endless tail is continued as a power law, which also shows whether its moment is infinite.
    """

    def __init__(self, law: ByTails, low: Expr, high: Expr) -> None:
        self.law, self.low, self.high = law, low, high
        self.is_whole = low is law.bounds[0] and high is law.bounds[1]
        first, third = self._leaving(0.25, -1), self._leaving(0.25, 1)
        self.centre, self.spread = first / 2 + third / 2, maximum(third / 2 - first / 2, 1 / MOST)

    def about_centre(self, order: int) -> Expr:
        return self._of_side(order, 1) + (-1) ** order * self._of_side(order, -1)

    def _leaving(self, share: float, side: int) -> Expr:
        """The value with this share beyond it: above it for a side of 1, and below it for -1."""
        logs = number(math.log1p(-share)), number(math.log(share))
        return within(self.law._quantile_between(self.low, self.high, *logs[::side]), MOST)

    def _log_beyond(self, x: Expr, side: int) -> Expr:
        law = self.law
        if self.is_whole:
            return law.log_survival(x) if side > 0 else law.log_cdf(x)
        start, stop = (x, self.high) if side > 0 else (self.low, x)
        from_left = law.log_cdf(self.low) < _LOG_HALF if side < 0 else law.log_cdf(self.high) < _LOG_HALF
        larger = where(from_left, law.log_cdf(stop), law.log_survival(start))
        smaller = where(from_left, law.log_cdf(start), law.log_survival(stop))
        return log_difference(larger, smaller) - law.log_mass(self.low, self.high)

    def _of_side(self, order: int, side: int) -> Expr:
        end, bound = (self.high, self.law.bounds[1]) if side > 0 else (self.low, self.law.bounds[0])
        width = maximum(side * (end - self.centre), 0)
        if bound.value is not None and math.isfinite(bound.value):
            return self._integral(order, side, width)
        near, far = (side * (self._leaving(share, side) - self.centre) for share in (_NEAR_SHARE, _FAR_SHARE))
        excess = math.log(_NEAR_SHARE / _FAR_SHARE) / log(far / near) - order  # of the tail's index over the order
        to_end = log(width / far)
        bounded = where(call("abs", excess) > 1e-9, -call("expm1", -excess * to_end) / excess, to_end)
        rest = where(width < INF, order * bounded - exp(-excess * to_end), order / excess)
        finite = self._integral(order, side, maximum(far, 0))
        finite += where((far > near) * (near > 0), _FAR_SHARE * far**order * rest, 0)
        is_heavy = maximum((far > near) * (excess < _INDEX_ERROR), far > MOST / 2)
        return where(equal(width, INF) * is_heavy, INF, finite)

    def _integral(self, order: int, side: int, width: Expr) -> Expr:
        """PROBE runs from -1 to 1, and d = width / (1 + exp(-u)), where u is a shifted sinh of it."""
        log_width = log(maximum(width, 1 / MOST))
        log_scale = minimum(log(self.spread) - log_width, 0)
        size = (_LOG_SPAN - log_scale) / (2 * math.sinh(_STRETCH))
        rising = exp(_STRETCH * PROBE)
        u, slope = log_scale + size * (rising - 1 / rising), size * _STRETCH * (rising + 1 / rising)
        log_distance = log_width - call("softplus", -u)
        log_beyond = self._log_beyond(self.centre + side * exp(log_distance), side)
        return order * Expr("integral", slope * exp(order * log_distance - call("softplus", u) + log_beyond))
