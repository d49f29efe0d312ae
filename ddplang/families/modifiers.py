"""Distributions made from other distributions."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ddplang.families.base import Distribution, Family, Scale
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    ZERO,
    Expr,
    call,
    equal,
    exp,
    fold,
    log,
    log1m,
    maximum,
    minimum,
    scaled,
    where,
)

# Where less than this is kept, its log cancels every digit of the density's, and the law is all at the nearer bound.
_LOG_REMOTE = -1e10


@dataclass(frozen=True)
class Truncated(Distribution):
    base: Family
    lower: Expr
    upper: Expr

    @property
    def name(self) -> str:
        return f"Truncated({self.base.name})"

    @property
    def discrete(self) -> bool:
        return self.base.discrete

    @property
    def scale(self) -> Scale:
        return self.base.scale

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return (*self.base.arguments, self.lower, self.upper)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return maximum(self.base.bounds[0], self.lower), minimum(self.base.bounds[1], self.upper)

    @property
    def finite(self) -> Truncated:
        """Every argument acts as a shape does: as an sd grows, for one, the law becomes uniform."""
        return Truncated(self.base.saturated(self.base.arguments), self.lower, self.upper)

    @property
    def log_kept(self) -> Expr:
        return self.base.log_mass(self.lower, self.upper)

    @property
    def _is_remote(self) -> Expr:
        return ZERO if self.log_kept.known else self.log_kept < _LOG_REMOTE

    @property
    def _nearer_bound(self) -> Expr:
        low, high = self.lower, self.upper
        if self.discrete:
            low, high = self.just_below(low) + 1, call("floor", high)
        if low is NEG_INF or high is INF:
            return high if low is NEG_INF else low
        return where(self.base.log_cdf(self.upper) < math.log(0.5), high, low)

    def contains(self, x: Expr) -> Expr:
        return self.base.contains(x) * super().contains(x)

    def log_inside(self, x: Expr) -> Expr:
        if not self.discrete:
            return self.base.log_inside(x) - where(self._is_remote, INF, self.log_kept)
        return where(self._is_remote, _log_of(equal(x, self._nearer_bound)), self.base.log_inside(x) - self.log_kept)

    def log_on_scale(self, x: Expr) -> Expr:
        return self.base.log_on_scale(x) - where(self._is_remote, INF, self.log_kept)

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        has_bound = (low <= self._nearer_bound) * (self._nearer_bound <= high)
        low, high = maximum(low, self.lower), minimum(high, self.upper)
        usual = where(low <= high, self.base.log_mass(low, high) - self.log_kept, NEG_INF)
        return where(self._is_remote, _log_of(has_bound), usual)

    def log_cdf(self, x: Expr) -> Expr:
        return self.log_mass(NEG_INF, x)

    def log_survival(self, x: Expr) -> Expr:
        return self.log_mass(call("floor", x) + 1 if self.discrete else x, INF)

    def draw(self, key: Expr) -> Expr:
        return where(self._is_remote, self._nearer_bound, self.base.draw_between(key, *self.bounds))

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        usual = self.base.mean_between(maximum(low, self.lower), minimum(high, self.upper))
        return where(self._is_remote, self._nearer_bound, usual)


def _log_of(condition: Expr) -> Expr:
    return where(condition, 0, NEG_INF)


@dataclass(frozen=True)
class Spike(Distribution):
    """Beside a continuous slab, the density at `at` is the probability there."""

    at: Expr
    p: Expr
    slab: Distribution

    @property
    def discrete(self) -> bool:
        return self.slab.discrete

    @property
    def has_atoms(self) -> bool:
        return True

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return (self.at, self.p, *self.slab.arguments)

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        return minimum(self.at, self.slab.bounds[0]), maximum(self.at, self.slab.bounds[1])

    def individual(self) -> Distribution:
        """Where a whole litter may be spared, so may each of its members."""
        slab = self.slab.individual()
        return Spike(self.at, self.p, slab) if slab and slab.discrete and self.at.value == 0 else self

    @property
    def finite(self) -> Spike:
        return Spike(self.at, self.p, self.slab.finite)

    def _mixed(self, spike_counts: Expr, of_slab: Expr) -> Expr:
        rest = log1m(self.p) + of_slab
        return where(spike_counts, call("logaddexp", log(self.p), rest), rest)

    def _spiked(self, x: Expr) -> Expr:
        return maximum(equal(x, self.at), self.slab._spiked(x) if isinstance(self.slab, Spike) else 0)

    def contains(self, x: Expr) -> Expr:
        return maximum(equal(x, self.at), self.slab.contains(x))

    def log_inside(self, x: Expr) -> Expr:
        if self.discrete:
            return self._mixed(equal(x, self.at), self.slab.log_density(x))
        has_mass = self.slab._spiked(x) if isinstance(self.slab, Spike) else 0
        at_spike = where(has_mass, self._mixed(ONE, self.slab.log_density(x)), log(self.p))
        return where(equal(x, self.at), at_spike, log1m(self.p) + self.slab.log_density(x))

    def log_cdf(self, x: Expr) -> Expr:
        return self._mixed(self.at <= x, self.slab.log_cdf(x))

    def log_survival(self, x: Expr) -> Expr:
        return self._mixed(self.at > x, self.slab.log_survival(x))

    def log_mass(self, low: Expr, high: Expr) -> Expr:
        return self._mixed((low <= self.at) * (self.at <= high), self.slab.log_mass(low, high))

    def draw(self, key: Expr) -> Expr:
        return where(call("draw_uniform", fold(key, 0)) < self.p, self.at, self.slab.draw(fold(key, 1)))

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        share = exp(log1m(self.p) + self.slab.log_mass(low, high) - self.log_mass(low, high))
        return (1 - share) * self.at + scaled(share, self.slab.mean_between(low, high))

    def variance(self) -> Expr:
        return scaled(1 - self.p, self.slab.variance() + self.p * (self.slab.mean() - self.at) ** 2)


def family_of(law: Distribution) -> Distribution:
    """The named family under any spikes and truncation."""
    while isinstance(law, Spike | Truncated):
        law = law.slab if isinstance(law, Spike) else law.base
    return law


def truncate(law: Distribution, lower: Expr, upper: Expr) -> Distribution:
    """Pushes the truncation down to the family, so that only families are ever truncated."""
    if isinstance(law, Truncated):
        return Truncated(law.base, maximum(law.lower, lower), minimum(law.upper, upper))
    if isinstance(law, Spike):
        kept = (lower <= law.at) * (law.at <= upper)
        slab = truncate(law.slab, lower, upper)
        return Spike(law.at, kept * law.p / exp(law.log_mass(lower, upper)), slab) if kept.value != 0 else slab
    assert isinstance(law, Family)
    return Truncated(law, lower, upper)
