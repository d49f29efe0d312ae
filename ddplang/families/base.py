"""What every scalar distribution provides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self

from ddplang.families.extremes import finite_shape, saturations
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    PROBE,
    ZERO,
    Expr,
    by_precision,
    call,
    equal,
    exp,
    log,
    log1m,
    maximum,
    minimum,
    refined,
    scaled,
    substitute,
    walk,
    where,
)
from ddplang.symbolic.interval import Interval

Scale = Literal["identity", "log", "logit"]
# An interval with less than this share of a tail is weighed by its density, as two cdfs would cancel.
_NARROW, _NARROW_FOR_COUNTS = by_precision(-1e-4, -2e-2), by_precision(-1e-6, -2e-3)
_LEAST_HAZARD = 1e-250


@dataclass(frozen=True)
class Parameter:
    """`direction` is 1 where a larger value makes the draw stochastically larger, and -1 where smaller."""

    domain: Interval
    direction: int = 0
    monotone_ratio: bool = True
    alternatives: tuple[tuple[str, Callable[[Expr], Expr]], ...] = ()
    is_shape: bool = False  # the law has a proper limit as it goes to 0 or infinity, so a chain may go there


def parameter(*args: Any, **kwargs: Any) -> Any:
    return field(metadata={"parameter": Parameter(*args, **kwargs)})


def log_difference(larger: Expr, smaller: Expr) -> Expr:
    """log(exp(larger) - exp(smaller))."""
    return where(smaller > NEG_INF, larger + call("log1mexp", smaller - larger), larger)


class Distribution:
    """A law on the real line whose parameters are expressions."""

    largest_datum: ClassVar[float] = math.inf
    has_plain_hazard: ClassVar[bool] = False  # `log_survival` is cheap, and keeps its digits near 0

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def discrete(self) -> bool:
        return False

    @property
    def has_atoms(self) -> bool:
        """Whether some value has a probability of its own."""
        return self.discrete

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

    @property
    def is_bounded(self) -> bool:
        """Whether it has every moment under any prior. A bound that is a constant may be set to infinity."""
        return all(
            bound.known and not bound.sources("constant") and {INF, NEG_INF}.isdisjoint(walk(bound))
            for bound in self.bounds
        )

    @property
    def finite(self) -> Distribution:
        """The same law for generated code to work with, whose shapes stop short of overflow and underflow."""
        raise NotImplementedError

    def contains(self, x: Expr) -> Expr:
        low, high = self.bounds
        whole = equal(call("floor", x), x) if self.discrete else ONE
        return (ONE if low is NEG_INF else low <= x) * (ONE if high is INF else x <= high) * whole

    def log_inside(self, x: Expr) -> Expr:
        """The log density, for x within the bounds."""
        raise NotImplementedError

    def log_on_scale(self, x: Expr) -> Expr:
        """The same for the log or the logit of x, as `scale` says."""
        return self.log_inside(x) + {"identity": ZERO, "log": log(x), "logit": log(x) + log1m(x)}[self.scale]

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
        from_left = left < math.log(0.5)
        larger = where(from_left, self.log_cdf(high), self.log_survival(below))
        by_either = self.log_between(low, high, larger, where(from_left, left, self.log_survival(high)))
        if not self.has_plain_hazard:
            return by_either
        above, beyond = self.log_survival(below), self.log_survival(high)
        return refined(
            self.log_between(low, high, above, beyond, minimum(-above, 1)), beyond > -_LEAST_HAZARD, by_either
        )

    def log_between(self, low: Expr, high: Expr, larger: Expr, smaller: Expr, unit: Expr = ONE) -> Expr:
        """The log probability of [low, high], from the logs of the tails on one side of its ends.

        Their difference has as many digits as if they were about `unit`.
        """
        if self.discrete:
            low, high = self.just_below(low) + 0.5, call("floor", high) + 0.5
        middle, width = (low + high) * 0.5, high - low
        if self.scale == "log":
            middle, width = low**0.5 * high**0.5, call("log1p", width / low)
        elif self.scale == "logit":
            middle = call("logistic", (log(low) - log1m(low) + log(high) - log1m(high)) / 2)
            width = call("log1p", width / low / (1 - high))
        by_density = self.log_on_scale(middle) + log(maximum(width, 0))
        narrow = _NARROW_FOR_COUNTS if self.discrete else _NARROW
        return where(smaller - larger > narrow * unit, by_density, log_difference(larger, smaller))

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

    @property
    def finite(self) -> Self:
        return self.saturated(each for each, kind in self._kinds if kind.is_shape)

    @property
    def _kinds(self) -> Iterator[tuple[Expr, Parameter]]:
        return zip(self.arguments, self.parameters().values(), strict=True)

    def saturated(self, arguments: Iterable[Expr]) -> Self:
        """With the exponentials in these arguments kept finite, wherever else they occur."""
        limits = saturations(arguments)
        limited = ((substitute(each, limits), kind) for each, kind in self._kinds)
        return type(self)(*(finite_shape(each) if kind.is_shape else each for each, kind in limited))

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
        share = log(call("draw_uniform", key)) + self.log_mass(low, high)
        from_left = self.log_mass(low, PROBE) >= share
        from_right = self.log_mass(call("floor", PROBE) + 1 if self.discrete else PROBE, high) <= share
        reached = where(self.log_cdf(self.just_below(low)) < math.log(0.5), from_left, from_right)
        return Expr("invert", reached, low, high)

    def _if_flat(self, low: Expr, high: Expr, tolerance: float, then: Expr, otherwise: Expr) -> Expr:
        """Where the density hardly changes between two ends, what goes by their cdfs can have no digits left."""
        if self.discrete or low is NEG_INF or high is INF:
            return otherwise
        middle = self.log_inside((low + high) / 2)
        change = call("abs", self.log_inside(low) - middle) + call("abs", self.log_inside(high) - middle)
        return where((change < tolerance) * (middle > -1e4), then, otherwise)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        if low is NEG_INF and high is INF:
            return self.mean()
        bottom, top = maximum(low, self.bounds[0]), minimum(high, self.bounds[1])
        if self.discrete:
            bottom, top = self.just_below(bottom) + 1, call("floor", top)
        tilted = (bottom + top) / 2 + (top - bottom) * (self.log_inside(top) - self.log_inside(bottom)) / 12
        mean = self._if_flat(bottom, top, 1e-3, tilted, self.mean_inside(bottom, top))
        return where(bottom < top, minimum(maximum(mean, bottom), top), bottom)
