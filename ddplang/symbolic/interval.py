"""Intervals with open or closed ends, and arithmetic that never loses a reachable value."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Interval:
    low: float = -math.inf
    high: float = math.inf
    has_low: bool = False
    has_high: bool = False
    whole: bool = False

    @staticmethod
    def closed(low: float, high: float, whole: bool = False) -> Interval:
        return Interval(low, high, True, True, whole)

    @staticmethod
    def point(value: float) -> Interval:
        return REAL if math.isnan(value) else Interval.closed(value, value, float(value).is_integer())

    @staticmethod
    def spanning(ends: list[tuple[float, bool]], whole: bool = False) -> Interval:
        """The least interval with these ends, each a value and whether it is reached."""
        if any(math.isnan(value) for value, _ in ends):
            return REAL
        low, high = min(value for value, _ in ends), max(value for value, _ in ends)
        return Interval(low, high, (low, True) in ends, (high, True) in ends, whole)

    @property
    def ends(self) -> list[tuple[float, bool]]:
        return [(self.low, self.has_low), (self.high, self.has_high)]

    def has(self, x: float) -> bool:
        inside = self.low < x < self.high or (x, True) in self.ends
        return inside and not (self.whole and math.isfinite(x) and x % 1)

    def holds(self, values: np.ndarray | float) -> np.ndarray:
        x = np.asarray(values)
        above = (x > self.low) | (self.has_low & (x == self.low))
        below = (x < self.high) | (self.has_high & (x == self.high))
        return above & below & ((not self.whole) | (np.floor(x) == x))

    def within(self, other: Interval) -> bool:
        joined = self | other
        return joined.ends == other.ends and joined.whole == other.whole

    def __or__(self, other: Interval) -> Interval:
        return Interval.spanning(self.ends + other.ends, self.whole and other.whole)

    def __and__(self, other: Interval) -> Interval:
        low, high = max(self.low, other.low), min(self.high, other.high)
        reached = [self.has(end) and other.has(end) for end in (low, high)]
        whole = self.whole or other.whole
        if whole and math.isfinite(low) and not reached[0]:
            low, reached[0] = math.floor(low) + 1.0, True
        if whole and math.isfinite(high) and not reached[1]:
            high, reached[1] = math.ceil(high) - 1.0, True
        return Interval(low, high, reached[0], reached[1], whole)

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low, self.has_high, self.has_low, self.whole)

    def __add__(self, other: Interval) -> Interval:
        ends = [_sum(*pair) for pair in zip(self.ends, other.ends, strict=True)]
        return Interval.spanning(ends, self.whole and other.whole)

    def __mul__(self, other: Interval) -> Interval:
        ends = [
            (_product(a, b), (has_a and has_b) or _absorbs(a, has_a) or _absorbs(b, has_b))
            for a, has_a in self.ends
            for b, has_b in other.ends
        ]
        if self.has(0) or other.has(0):
            ends.append((0.0, True))
        return Interval.spanning(ends, self.whole and other.whole)

    def __abs__(self) -> Interval:
        ends = [(abs(value), reached) for value, reached in self.ends]
        return Interval.spanning(ends + [(0.0, True)] * self.has(0), self.whole)

    def through(self, monotone: Callable[[np.float64], float]) -> Interval:
        """The image under a strictly monotone function. An end that rounds to a limit of it is kept inside."""
        ends = []
        with np.errstate(all="ignore"):
            below, origin, above = (monotone(np.float64(x)) for x in (-np.inf, 0, np.inf))
            for x, reached in self.ends:
                y = float(monotone(np.float64(x + 0.0)))
                if x and math.isfinite(x) and (y in (below, above) or y == origin == 0):
                    y = math.nextafter(y, monotone(np.float64(math.copysign(1, x))))
                ends.append((y, reached))
        return Interval.spanning(ends)

    def __str__(self) -> str:
        text = f"{'[' if self.has_low else '('}{self.low:g}, {self.high:g}{']' if self.has_high else ')'}"
        finite = replace(self, has_high=self.has_high and math.isfinite(self.high))
        return _SPOKEN.get(finite, f"a whole number in {text}" if self.whole else f"in {text}")


def _sum(first: tuple[float, bool], second: tuple[float, bool]) -> tuple[float, bool]:
    """An infinity that is reached, such as a written `inf`, outweighs any finite value."""
    infinite = [value for value, reached in (first, second) if reached and math.isinf(value)]
    return (sum(infinite), True) if infinite else (first[0] + second[0], first[1] and second[1])


def _absorbs(factor: float, reached: bool) -> bool:
    return reached and (not factor or math.isinf(factor))


def _product(a: float, b: float) -> float:
    """Never rounds to zero or to infinity, which would claim more than is known."""
    if not a or not b:
        return 0.0
    if math.isinf(a) or math.isinf(b):
        return a * b
    return math.copysign(min(max(abs(a * b), math.ulp(0)), sys.float_info.max), a * b)


def without(interval: Interval, excluded: Interval) -> Interval:
    if excluded.low != excluded.high:
        return interval
    has_low, has_high = (reached and end != excluded.low for end, reached in interval.ends)
    return Interval(interval.low, interval.high, has_low, has_high, interval.whole)


def reciprocal(x: Interval) -> Interval:
    if x.low < 0 < x.high:
        return REAL
    if x.high <= 0 and x.low < 0:
        return -reciprocal(-x)
    return without(x, Interval.point(0)).through(lambda value: 1 / value)


def raised(base: Interval, exponent: Interval) -> Interval:
    if exponent.low != exponent.high:
        if exponent.whole and base.low < 0:
            size = raised(abs(base), exponent)
            return size | -size
        result = (exponent * (base & Interval(0.0, has_high=True)).through(np.log)).through(np.exp)
        if base.has(0):
            result |= Interval.closed(0, 1 if exponent.has(0) else 0)
        return result
    degree = exponent.low
    if degree <= 0:
        return reciprocal(raised(base, -exponent)) if degree else Interval.point(1)
    base = base & Interval.closed(0, math.inf) if degree % 1 else base if degree % 2 else abs(base)
    image = base.through(lambda value: value**degree)
    return Interval.spanning(image.ends, base.whole and not degree % 1)


def larger(x: Interval, y: Interval) -> Interval:
    low = max(x.ends[0], y.ends[0], key=lambda end: (end[0], not end[1]))
    return Interval.spanning([low, max(x.ends[1], y.ends[1])], x.whole and y.whole)


REAL = Interval()
EXTENDED = Interval.closed(-math.inf, math.inf)
POSITIVE = Interval(0.0)
NON_NEGATIVE = Interval(0.0, has_low=True)
PROBABILITY = Interval.closed(0.0, 1.0)
OPEN_UNIT = Interval(0.0, 1.0)
COUNT = Interval(0.0, has_low=True, whole=True)
FLAG = Interval.closed(0.0, 1.0, whole=True)

_SPOKEN = {
    REAL: "a finite number",
    POSITIVE: "positive",
    NON_NEGATIVE: "zero or positive",
    COUNT: "a count",
    Interval(whole=True): "a whole number",
    FLAG: "0 or 1",
}
