"""Functionals of a response given that it exceeds a value, as a time does for those who are still at risk."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ddplang.design.entry import earliest_entry
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.posterior import moments
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers, shaped
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import Draws
from ddplang.symbolic.expr import ARGUMENT, INF, Expr, call, exp, where

_LEAST = Expr("argument", data="least")
_UNDERFLOW = 1e-280
# The trapezoid rule in v, for an integral over the distances exp(sinh(v)) from the mean.
_STEP = 0.04
_NODES = np.arange(-3.2, 4, _STEP)


def conditioned(response: Response, after: Any) -> Response:
    if np.ndim(after):
        raise UsageError(f"`after` is one value of `{response.name}`")
    start = -np.inf if after is None else response.scale.code(after) if response.scale else numbers(after, "after")
    warn_if_before_entry(response.fitted, response.name, float(start))
    own = {each.name: getattr(response, each.name) for each in fields(Response)}
    return response if start == -np.inf else Survivors(**own, after=float(start))


def variance(response: Response, noise: bool) -> Draws:
    return response.variance(noise) if isinstance(response, Survivors) else moments.variance(response, noise)


def warn_if_before_entry(fitted: Fitted, name: str, after: float) -> None:
    kernels = (kernel for kernel in fitted.program.kernels if name in kernel.names)
    earliest = next((earliest_entry(fitted.design, kernel) for kernel in kernels), None)
    if earliest is not None and after < earliest:
        message = (
            f"no row entered before {earliest:g}, so the data say nothing of how many have `{name}` under that, and "
            f"this result rests on the prior; pass `after={earliest:.15g}` or more"
        )
        warnings.warn(message, DdpWarning, stacklevel=5)


def require_reached(chances: np.ndarray, what: str) -> np.ndarray:
    if (never := ~(chances > _UNDERFLOW)).any():
        share = never.reshape(len(never), -1).any(axis=1).mean()
        raise UsageError(f"in {share:.1%} of the draws there is no chance that {what}; choose a smaller `after`")
    return chances


@dataclass(frozen=True)
class Survivors(Response):
    """Where rows are averaged, it is their average distribution that is conditioned."""

    after: float = field(kw_only=True)

    @cached_property
    def _whole(self) -> Response:
        return Response(**{each.name: getattr(self, each.name) for each in fields(Response)})

    @cached_property
    def _reached(self) -> np.ndarray:
        """The chance of the condition, with shape (draw, point, 1)."""
        at = np.full((1, 1, 1), min(self.after, np.finfo(float).max))
        chances = self.probabilities(self.law.log_survival(ARGUMENT), at)
        return require_reached(chances, f"`{self.name}` exceeds {self.after:g}")

    def _later(self, draws: Draws, y: object, chances: np.ndarray | float) -> Draws:
        """A density or a hazard of the whole distribution, over these chances. It is 0 before `after`."""
        arguments, axis = self._values(y)
        is_later = arguments > self.after if self.law.has_atoms else arguments >= self.after
        values = np.asarray(draws).reshape(len(self.fitted.samples), self.points.count, -1)
        return shaped(self.fitted, self.points, np.where(is_later, values / chances, 0), axis)

    def density(self, y: object) -> Draws:
        return self._later(self._whole.density(y), y, self._reached)

    def hazard(self, y: object) -> Draws:
        return self._later(self._whole.hazard(y), y, 1.0)

    def survival(self, y: object) -> Draws:
        arguments, axis = self._values(y)
        beyond = np.asarray(self._whole.survival(y)).reshape(*self._reached.shape[:2], -1) / self._reached
        return shaped(self.fitted, self.points, np.where(arguments > self.after, np.minimum(beyond, 1), 1), axis)

    def cdf(self, y: object) -> Draws:
        survival = self.survival(y)
        return Draws.of(1 - survival, survival.axes, survival.by_row)

    def inverse_cdf(self, levels: np.ndarray) -> np.ndarray:
        """It inverts the cdf of -Y, in which a small chance of survival keeps its digits."""
        chances = (1 - levels[..., ::-1]) * self._reached
        return -self.probabilities(self.law.log_mass(-ARGUMENT, INF), chances, True)[..., ::-1]

    def _expected(self, value: Expr, arguments: np.ndarray | None = None) -> np.ndarray:
        """The mean of a component's value over the chance of the condition."""
        least = np.floor(self.after) + 1 if self.law.discrete else np.nextafter(self.after + 1e-300, np.inf)
        given = {_LEAST: np.full((1, 1), least)}
        return over_points(self.fitted, self.points, value, MEAN, arguments, given) / self._reached

    def _part(self, low: Expr, high: Expr, of_mean: Callable[[Expr], Expr] = lambda mean: mean) -> Expr:
        """A component's chance of an interval, times a function of its mean there."""
        if self.scale:
            raise UsageError(f"`{self.name}` has levels, so its mean and variance take no `after`; use `density`")
        chance = exp(self.law.log_mass(low, high))
        return where((low <= high) * (chance > 0), chance * of_mean(self.law.mean_between(low, high)), 0)

    def restricted_means(self, upper: np.ndarray) -> np.ndarray:
        value = self._part(_LEAST, ARGUMENT) + ARGUMENT * exp(self.law.log_survival(ARGUMENT))
        return np.where(upper > self.after, self._expected(value, upper), upper)

    def means(self) -> np.ndarray:
        self._whole.means()  # which refuses one that is infinite
        return self._expected(self._part(_LEAST, INF))

    def variance(self, noise: bool) -> Draws:
        """With noise, it is twice the integral over y of the mean distance by which Y lies beyond y, outwards."""
        moments.variance(self._whole, noise)  # which refuses one that is infinite
        centres = self.means()
        if not noise:
            at_nodes = replace(self, law=self.law_at_nodes or self.law)
            spread = self._expected(at_nodes._part(_LEAST, INF, lambda mean: (mean - ARGUMENT) ** 2), centres)
            return shaped(self.fitted, self.points, spread, None)
        above, below = (
            self._part(*ends, lambda mean: call("abs", mean - ARGUMENT))
            for ends in ((ARGUMENT, INF), (_LEAST, ARGUMENT))
        )
        unit, spread = self._expected(above, centres), np.zeros_like(centres)
        for nodes in np.array_split(_NODES, 10):  # to bound the memory
            distances = unit * np.exp(np.sinh(nodes))
            excess = self._expected(above, centres + distances) + self._expected(below, centres - distances)
            spread += 2 * _STEP * (excess * distances * np.cosh(nodes)).sum(axis=-1, keepdims=True)
        return shaped(self.fitted, self.points, spread, None)
