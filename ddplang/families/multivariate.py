"""Laws of vectors. Each takes tuples, or `Along`s over one axis, and gives the same form back."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

from ddplang.families.base import Distribution
from ddplang.families.extremes import LOG_ROOT_2PI, MOST, finite_shape, log_gamma_density, log_ways, saturated, within
from ddplang.families.symmetric import Normal, StudentT
from ddplang.symbolic import arrays
from ddplang.symbolic.arrays import Vector, channel, entry_of, flattened, mapped
from ddplang.symbolic.expr import (
    INF,
    NAN,
    ONE,
    ZERO,
    Expr,
    call,
    equal,
    exp,
    fold,
    lgamma,
    log,
    total,
    walk,
    where,
)
from ddplang.symbolic.loops import Along


@dataclass(frozen=True)
class ArrayLaw:
    """The law of a vector or a matrix, which a variable keeps as a block of numbers."""

    name: ClassVar[str]

    @property
    def arguments(self) -> Vector:
        return tuple(entry for each in fields(self) for entry in flattened(getattr(self, each.name)))

    @property
    def finite(self) -> Self:
        return self

    @property
    def form(self) -> Any:
        """A tuple or an `Along` with as many entries, or rows, as a draw has."""
        raise NotImplementedError

    @property
    def size(self) -> Expr:
        return arrays.size_of(self.form)

    @property
    def length(self) -> Expr:
        """How many numbers a block has."""
        raise NotImplementedError

    def mapped(self, function: Callable[[Expr], Expr]) -> Self:
        """With the function applied to each entry of each argument."""
        return replace(self, **{each.name: mapped(function, getattr(self, each.name)) for each in fields(self)})

    def value(self, read: Callable[[Expr], Expr]) -> Any:
        """The vector or matrix, given the number at each place of its block."""
        raise NotImplementedError

    def log_density(self, value: Any) -> Expr:
        raise NotImplementedError

    def draw(self, key: Expr) -> Any:
        """Of the responses of a kernel."""
        raise NotImplementedError

    def draw_block(self, key: Expr) -> Expr:
        """An array."""
        raise NotImplementedError


class Measure(NamedTuple):
    """Of the entries that are present: their number, their squared Mahalanobis distance, and log |cov| / -2."""

    entries: Expr
    distance: Expr
    log_root: Expr


class Elliptical(ArrayLaw):
    """A normal vector whose covariance is `cov` over a random weight. `present` has 1 for each entry that is known."""

    mean: Any
    cov: Any

    @property
    def form(self) -> Any:
        return self.mean

    @property
    def length(self) -> Expr:
        return self.size

    @property
    def is_looped(self) -> bool:
        return isinstance(self.mean, Along)

    def value(self, read: Callable[[Expr], Expr]) -> Any:
        return mapped(read, arrays.positions_like(self.mean))

    def filled_with(self, entry: Expr) -> Any:
        return mapped(lambda _: entry, self.mean)

    def _log_density(self, measure: Measure) -> Expr:
        raise NotImplementedError

    def _entry_law(self, centre: Expr, variance: Expr, given: Measure) -> Distribution:
        raise NotImplementedError

    def weight(self, key: Expr, x: Any, present: Any, copies: Expr = ONE) -> Expr:
        """A draw of it given the entries that are present; of several copies of the vector, their mean weight."""
        raise NotImplementedError

    def log_density(self, value: Any) -> Expr:
        return self.log_marginal(value, self.filled_with(ONE))

    def log_marginal(self, x: Any, present: Any) -> Expr:
        """The log density of the entries that are present."""
        return self._log_density(self._measure(x, present))

    def marginal(self, position: Expr) -> Distribution:
        nothing = Measure(ZERO, ZERO, ZERO)
        return self._entry_law(entry_of(self.mean, position), entry_of(self.cov, position, position), nothing)

    def entry_given(self, position: Expr, x: Any, present: Any) -> Distribution:
        """The law of one entry, given the others that are present. The position may differ by row."""
        own = mapped(lambda place: equal(place, position), arrays.positions_like(self.mean))
        others = mapped(lambda is_own, seen: where(is_own, 0, seen), own, self.in_own_form(present))
        given, filled = self._measure_natively(x, others)
        # Its variance is the ratio of the determinants with it and without it.
        more, _ = self._measure_natively(self.mean, mapped(Expr.__add__, own, others))
        mean = arrays.summed(mapped(lambda is_own, entry: where(is_own, entry, 0), own, self.mean))
        return self._entry_law(mean + channel(filled, position), exp(2 * (given.log_root - more.log_root)), given)

    def draw(self, key: Expr) -> Any:
        return self.draw_given(key, self.mean, self.filled_with(ZERO))

    def draw_block(self, key: Expr) -> Expr:
        return arrays.as_array(self.draw(key))

    def draw_given(self, key: Expr, x: Any, present: Any) -> Any:
        """Fills in the entries that are absent."""
        law, x, present = replace(self, cov=mapped(saturated, self.cov)), self.in_own_form(x), self.in_own_form(present)  # type: ignore[call-arg]
        errors = law.completed_errors(key, x, present, law.weight(key, x, present))
        return mapped(
            lambda seen, known, mean, error: where(seen, known, mean + within(error, MOST)),
            present,
            x,
            self.mean,
            errors,
        )

    def completed_errors(self, key: Expr, x: Any, present: Any, weight: Expr) -> Any:
        """x less the mean, with draws for the absent entries."""
        if all(seen is ONE for seen in flattened(present)):
            return mapped(Expr.__sub__, x, self.mean)
        factor, rest = arrays.factored(self.cov)
        more = Expr("key_bits", key), (factor / weight) ** 0.5
        filled = Expr("completed", self.size, arrays.whitener(rest), self._errors(x, present), *more)
        return mapped(lambda position: channel(filled, position), arrays.positions_like(self.mean))

    def in_own_form(self, vector: Any) -> Any:
        return arrays.along(vector, self.mean.axis) if self.is_looped else vector

    def _errors(self, x: Any, present: Any) -> Expr:
        """NaN marks a blank, so a mean that is undefined must not make one."""

        def error(value: Expr, mean: Expr, seen: Expr) -> Expr:
            return where(seen, value - (mean if mean.known else where(equal(mean, mean), mean, INF)), NAN)

        return arrays.as_array(mapped(error, self.in_own_form(x), self.mean, self.in_own_form(present)))

    def _measure_natively(self, x: Any, present: Any) -> tuple[Measure, Expr]:
        (factor, rest), count = arrays.factored(self.cov), arrays.summed(self.in_own_form(present))
        found = Expr("measured", self.size, arrays.whitener(rest), self._errors(x, present))
        log_root = channel(found, self.size + 1) - 0.5 * count * log(factor)
        return Measure(count, channel(found, self.size) / factor, log_root), found

    def _measure(self, x: Any, present: Any) -> Measure:
        """A tuple's is spelt out, which shows the planner that the distance is quadratic in whatever the mean has."""
        if all(seen is ZERO for seen in flattened(present)):
            return Measure(ZERO, ZERO, ZERO)
        if self.is_looped:
            return self._measure_natively(x, present)[0]
        # An absent entry becomes an independent standard normal that is 0.
        errors = [where(seen, value - mean, 0) for seen, value, mean in zip(present, x, self.mean, strict=True)]
        cov = [
            [where(a * b, entry, float(i == j)) for j, (b, entry) in enumerate(zip(present, row, strict=True))]
            for i, (a, row) in enumerate(zip(present, self.cov, strict=True))
        ]
        white = arrays.symmetric(arrays.whitener(tuple(map(tuple, cov))), self.mean)
        whitened = [total(map(Expr.__mul__, row[: i + 1], errors)) for i, row in enumerate(white)]
        log_root = total(log(row[i]) for i, row in enumerate(white))
        return Measure(total(present), total(each**2 for each in whitened), log_root)


@dataclass(frozen=True)
class MvNormal(Elliptical):
    mean: Any
    cov: Any
    name = "MvNormal"

    def _log_density(self, measure: Measure) -> Expr:
        return measure.log_root - measure.entries * LOG_ROOT_2PI - 0.5 * measure.distance

    def _entry_law(self, centre: Expr, variance: Expr, given: Measure) -> Distribution:
        return Normal(centre, variance**0.5)

    def weight(self, key: Expr, x: Any, present: Any, copies: Expr = ONE) -> Expr:
        return ONE


@dataclass(frozen=True)
class MvStudentT(Elliptical):
    """Its weight is Gamma(df / 2, df / 2), and `cov` is what users call its scale."""

    mean: Any
    cov: Any
    df: Expr
    name = "MvStudentT"

    @property
    def finite(self) -> Self:
        return replace(self, df=finite_shape(saturated(self.df)))

    def _log_density(self, measure: Measure) -> Expr:
        half = measure.entries / 2
        peak = log_ways(self.df / 2, half) + lgamma(half + 1) - half * log(math.pi * self.df)
        return peak + measure.log_root - (self.df / 2 + half) * call("log1p", measure.distance / self.df)

    def _entry_law(self, centre: Expr, variance: Expr, given: Measure) -> Distribution:
        df = self.df + given.entries
        widening = ONE if df is self.df else (self.df + given.distance) / df
        return StudentT(df, centre, (variance * widening) ** 0.5)

    def weight(self, key: Expr, x: Any, present: Any, copies: Expr = ONE) -> Expr:
        given = self._measure(x, present)
        log_gamma = call("draw_log_gamma", fold(key, -1), copies * (self.df + given.entries) / 2)
        return exp(log_gamma) / (copies * (self.df + given.distance) / 2)


@dataclass(frozen=True)
class Dirichlet:
    """A variable with this law is kept as independent gamma draws, and read as their shares."""

    concentrations: Vector
    name = "Dirichlet"

    @property
    def arguments(self) -> Vector:
        return self.concentrations

    @property
    def finite(self) -> Dirichlet:
        return Dirichlet(tuple(finite_shape(saturated(each)) for each in self.concentrations))

    def log_density(self, x: Vector) -> Expr:
        """As that of the gamma draws given their sum."""
        whole, parts = total(self.concentrations), zip(self.concentrations, x, strict=True)
        gammas = total(log_gamma_density(a, whole * p, log(whole) + log(p)) - log(p) for a, p in parts)
        return gammas - log_gamma_density(whole, whole, log(whole))

    def draw(self, key: Expr) -> Vector:
        return shares(tuple(call("draw_log_gamma", fold(key, i), a) for i, a in enumerate(self.arguments)))


def shares(logs: Vector) -> Vector:
    """Each of exp(logs) as a share of their sum."""
    log_sum = logs[0]
    for each in logs[1:]:
        log_sum = call("logaddexp", log_sum, each)
    return tuple(exp(call("min", each - log_sum, 0)) for each in logs)


def shares_beside(node: Expr) -> Vector:
    """All of the `shares` that the node is one of; empty if it is none."""
    sums = [each for each in walk(node, stop=lambda each: each.op == "logaddexp") if each.op == "logaddexp"]
    parts = walk(*sums[:1], stop=lambda each: each.op != "logaddexp")
    logs = tuple(each for each in parts if each.op != "logaddexp")
    return shares(logs) if logs and node in shares(logs) else ()
