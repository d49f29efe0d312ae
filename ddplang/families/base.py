"""What every scalar distribution provides."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    PROBE,
    ZERO,
    Expr,
    call,
    equal,
    exp,
    log,
    maximum,
    minimum,
    scaled,
    where,
)
from ddplang.symbolic.interval import Interval

Scale = Literal["identity", "log", "logit"]


@dataclass(frozen=True)
class Parameter:
    """`direction` is 1 where a larger value makes the draw stochastically larger, and -1 where smaller."""

    domain: Interval
    direction: int = 0
    monotone_ratio: bool = True
    alternatives: tuple[tuple[str, Callable[[Expr], Expr]], ...] = ()


def parameter(*args: Any, **kwargs: Any) -> Any:
    return field(metadata={"parameter": Parameter(*args, **kwargs)})


def log_difference(larger: Expr, smaller: Expr) -> Expr:
    """log(exp(larger) - exp(smaller))."""
    return where(smaller > NEG_INF, larger + call("log1mexp", smaller - larger), larger)


class Distribution:
    """A law on the real line whose parameters are expressions."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def discrete(self) -> bool:
        return False

    @property
    def scale(self) -> Scale:
        """Where a sampler keeps a draw, so that values next to 0 or 1 lose no digits."""
        return "identity"

    @property
    def arguments(self) -> tuple[Expr, ...]:
        raise NotImplementedError

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return NEG_INF, INF

    def contains(self, x: Expr) -> Expr:
        low, high = self.bounds
        whole = equal(call("floor", x), x) if self.discrete else ONE
        return (ONE if low is NEG_INF else low <= x) * (ONE if high is INF else x <= high) * whole

    def log_inside(self, x: Expr) -> Expr:
        """The log density, for x within the bounds."""
        raise NotImplementedError

    def log_density(self, x: Expr) -> Expr:
        return where(self.contains(x), self.log_inside(x), NEG_INF)

    def log_cdf(self, x: Expr) -> Expr:
        raise NotImplementedError

    def log_survival(self, x: Expr) -> Expr:
        raise NotImplementedError

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        """The log probability of [low, high]."""
        if low is NEG_INF:
            return ZERO if high is INF else self.log_cdf(high)
        below = self.just_below(low)
        if high is INF:
            return self.log_survival(below)
        left = self.log_cdf(below)
        from_right = log_difference(self.log_survival(below), self.log_survival(high))
        return where(left < math.log(0.5), log_difference(self.log_cdf(high), left), from_right)

    def just_below(self, x: Expr) -> Expr:
        """The value whose cdf is the probability of less than x."""
        return -call("floor", -x) - 1 if self.discrete else x

    def draw(self, key: Expr) -> Expr:
        raise NotImplementedError

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        """The mean given that the draw lies in [low, high]."""
        raise NotImplementedError

    def mean(self) -> Expr:
        return self.mean_between(NEG_INF, INF)

    def variance(self) -> Expr:
        """Raises NotImplementedError where it has no closed form."""
        raise NotImplementedError

    def individual(self) -> Distribution | None:
        """The law of one member, where a row stands for several; None where one member has no such value."""
        return self

    def restricted_mean(self, upper: Expr) -> Expr:
        """The mean of min(draw, upper)."""
        below, above = exp(self.log_cdf(upper)), exp(self.log_survival(upper))
        return where(below > 0, below * self.mean_between(NEG_INF, upper), 0) + scaled(above, upper)


@dataclass(frozen=True)
class Family(Distribution):
    """A named family. Its fields are its parameters, in the order in which users write them."""

    gaussian_form: ClassVar[bool] = False  # the log density is at most quadratic

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        return {each.name.removesuffix("_"): each.metadata["parameter"] for each in fields(cls)}

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))

    def log_lower(self, x: Expr) -> Expr:
        """The log cdf, for x in the support and below its top."""
        raise NotImplementedError

    def log_upper(self, x: Expr) -> Expr:
        return call("log1mexp", self.log_lower(x))

    def mean_inside(self, low: Expr, high: Expr) -> Expr:
        """The mean given that the draw lies in [low, high], which is within the bounds."""
        raise NotImplementedError

    def _anywhere(self, x: Expr, tail: Callable[[Expr], Expr], below: Expr, above: Expr) -> Expr:
        low, high = self.bounds
        if low is NEG_INF and high is INF:
            return tail(x)
        inside = tail(call("floor", x) if self.discrete else x)
        return where(x < low if self.discrete else x <= low, below, where(x < high, inside, above))

    def log_cdf(self, x: Expr) -> Expr:
        return self._anywhere(x, self.log_lower, NEG_INF, ZERO)

    def log_survival(self, x: Expr) -> Expr:
        return self._anywhere(x, self.log_upper, ZERO, NEG_INF)

    def draw_between(self, key: Expr, low: Expr, high: Expr) -> Expr:
        """Inverts the cdf, from the right where the interval lies in the right tail."""
        below = self.just_below(low)
        share = log(call("draw_uniform", key)) + self.log_mass(low, high)
        from_left = self.log_cdf(PROBE) >= call("logaddexp", self.log_cdf(below), share)
        from_right = self.log_survival(PROBE) <= call("logaddexp", self.log_survival(high), share)
        reached = where(self.log_cdf(below) < math.log(0.5), from_left, from_right)
        return Expr("invert", reached, low, high)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        if low is NEG_INF and high is INF:
            return self.mean()
        bottom, top = maximum(low, self.bounds[0]), minimum(high, self.bounds[1])
        if self.discrete:
            bottom, top = self.just_below(bottom) + 1, call("floor", top)
        return where(bottom < top, minimum(maximum(self.mean_inside(bottom, top), bottom), top), bottom)
