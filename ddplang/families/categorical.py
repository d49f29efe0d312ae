"""Families on the levels of a group or an ordinal. A level is its position among them, from 0."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ddplang.families.base import Family, parameter
from ddplang.symbolic.expr import ZERO, Expr, call, log, minimum, substitute, where
from ddplang.symbolic.interval import COUNT, PROBABILITY, REAL
from ddplang.symbolic.loops import at_index, sum_over


@dataclass(frozen=True)
class OnLevels(Family):
    """A vector among the arguments is written in the index `level`, and has the lowest level's entry at `start`.

    `value` is the number that a level stands for, and NaN where the levels are only labels.
    """

    level: Expr = parameter(COUNT)
    start: Expr = parameter(COUNT)
    count: Expr = parameter(COUNT)
    value: Expr = parameter(REAL)

    @property
    def discrete(self) -> bool:
        return True

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return ZERO, self.count - 1

    @property
    def is_bounded(self) -> bool:
        return True

    def _entry(self, vector: Expr, position: Expr, last: Expr) -> Expr:
        """Both sides of a `where` are worked out, so even a blank must read within the vector."""
        return at_index(vector, self.level, self.start + where(position > 0, where(position < last, position, last), 0))

    def chance_over(self) -> Expr:
        """The probability of a level above `level`, which is not the last."""
        raise NotImplementedError

    def _over_steps(self, term: Expr) -> Expr:
        return sum_over(self.level, term, self.start, self.start + self.count - 1)

    def draw(self, key: Expr) -> Expr:
        return self._over_steps(call("draw_uniform", key) < self.chance_over())

    def _expected(self, function: Callable[[Expr], Expr]) -> Expr:
        """Of a function of the value, as the sum of its steps times the chance of taking each."""
        lowest, this, following = (
            function(substitute(self.value, {self.level: each})) for each in (self.start, self.level, self.level + 1)
        )
        return lowest + self._over_steps(call("abs", following - this) * self.chance_over())

    def mean(self) -> Expr:
        return self._expected(lambda value: value)

    def restricted_mean(self, upper: Expr) -> Expr:
        return self._expected(lambda value: minimum(upper, value))

    def variance(self) -> Expr:
        lowest = substitute(self.value, {self.level: self.start})
        return self._expected(lambda value: (value - lowest) ** 2) - (self.mean() - lowest) ** 2


@dataclass(frozen=True)
class Categorical(OnLevels):
    p: Expr = parameter(PROBABILITY)

    def log_inside(self, x: Expr) -> Expr:
        return log(self._entry(self.p, x, self.count - 1))

    def _chance_where(self, condition: Expr) -> Expr:
        return sum_over(self.level, where(condition, self.p, 0), self.start, self.start + self.count)

    def log_lower(self, x: Expr) -> Expr:
        return log(self._chance_where(self.level - self.start <= x))

    def log_upper(self, x: Expr) -> Expr:
        return log(self._chance_where(self.level - self.start > x))

    def chance_over(self) -> Expr:
        return sum_over(self.level, self.p, self.level + 1, self.start + self.count)


@dataclass(frozen=True)
class Cumulative(OnLevels):
    """P(y <= j) = F(cuts[j] - eta), for a symmetric cdf F (McCullagh 1980)."""

    eta: Expr = parameter(REAL, 1)
    cuts: Expr = parameter(REAL)

    def link(self, z: Expr) -> Expr:
        """F."""
        raise NotImplementedError

    def top_of(self, x: Expr) -> Expr:
        """Where a level ends, as seen from `eta`."""
        return self._entry(self.cuts, x, self.count - 2) - self.eta

    def log_lower(self, x: Expr) -> Expr:
        return log(self.link(self.top_of(x)))

    def log_upper(self, x: Expr) -> Expr:
        return log(self.link(-self.top_of(x)))

    def chance_over(self) -> Expr:
        return self.link(self.eta - self.cuts)


@dataclass(frozen=True)
class OrderedLogistic(Cumulative):
    def link(self, z: Expr) -> Expr:
        return call("logistic", z)

    def log_inside(self, x: Expr) -> Expr:
        """F(a) - F(b) = F(a) (1 - F(b)) (1 - exp(b - a)), in which nothing cancels."""
        has_lower, has_upper = x > 0, x < self.count - 1
        ends = where(has_upper, self.log_lower(x), 0) + where(has_lower, self.log_upper(x - 1), 0)
        return ends + where(has_lower * has_upper, call("log1mexp", self.top_of(x - 1) - self.top_of(x)), 0)


@dataclass(frozen=True)
class OrderedProbit(Cumulative):
    def link(self, z: Expr) -> Expr:
        return call("Phi", z)

    def log_inside(self, x: Expr) -> Expr:
        """The interval is mirrored into the lower tail, where the cdfs at its two ends keep their digits."""
        has_lower, has_upper, low, high = x > 0, x < self.count - 1, self.top_of(x - 1), self.top_of(x)
        mirrored = where(has_upper, has_lower * (low + high > 0), 1)
        near, far = call("log_Phi", where(mirrored, -low, high)), call("log_Phi", where(mirrored, -high, low))
        return near + where(has_lower * has_upper, call("log1mexp", far - near), 0)
