"""Cumulative incidence under competing risks: the chance that one response is the least of several, and at most y.

Within a component the responses are independent, with cumulative hazards H_j. The chance that the least of them falls
in a cell of time is exact, and a response gets the share of it that its H_j has in the rise of them all over the cell.
So the incidences always add up to the cdf of the least.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ddplang.design.bind import columns_behind
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.ir.dependence import ancestors
from ddplang.ir.model import Kernel
from ddplang.ir.unobserved import mapped
from ddplang.posterior.after import require_reached, warn_if_before_entry
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.conditional import Conditional, given_in
from ddplang.posterior.conditions import require_effect_on
from ddplang.posterior.doses import header_of
from ddplang.posterior.estimands.grids import (
    CELLS,
    TRIAL_DRAWS,
    extrapolated,
    landmarks,
    least_that_agrees,
    spread_over,
)
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, kernel_of, numbers, shaped
from ddplang.posterior.points import Points, points_at
from ddplang.posterior.reader import over_points
from ddplang.posterior.results import Draws
from ddplang.symbolic.expr import ARGUMENT, NEG_INF, Expr, call, exp, minimum, total, where

_START, _MIDDLE = (Expr("argument", data=name) for name in ("start", "middle"))
_HUGE = 1e300
_CELLS_AT_ONCE = 1 << 23


def rivals(fitted: Fitted) -> list[list[str]]:
    """Each set of two or more responses that are read from one header."""
    by_header: dict[tuple[str, ...], list[str]] = {}
    for kernel in fitted.program.kernels:
        if isinstance(kernel.law, Distribution):
            headers = tuple(header_of(fitted, column.name) for column in kernel.columns)
            by_header.setdefault(headers, []).append(kernel.names[0])
    return [names for names in by_header.values() if len(names) > 1]


def _chance_in_cell(laws: Sequence[Distribution], own: int) -> Expr:
    """That the least falls between `_START` and the argument, and is the one at position `own`."""

    def hazards(time: Expr) -> list[Expr]:
        return [where(time > NEG_INF, minimum(-law.log_survival(time), _HUGE), 0) for law in laws]

    def chance(before: list[Expr], later: list[Expr]) -> Expr:
        rises = [b - a for a, b in zip(before, later, strict=True)]
        any_rise = total(rises)
        return where(any_rise > 0, exp(call("log1mexp", -any_rise) - total(before)) * rises[own] / any_rise, 0)

    start, middle, end = map(hazards, (_START, _MIDDLE, ARGUMENT))
    return extrapolated(chance(start, end), chance(start, middle) + chance(middle, end))


@dataclass(frozen=True)
class _Risks:
    """Laws that are independent given a component, and a node of the points' integral."""

    fitted: Fitted
    laws: Sequence[Distribution]
    points: Points

    def first_events(self, own: int, start: float, times: np.ndarray, inner: np.ndarray) -> np.ndarray:
        """The chance of a first event of one kind between `start` and each time, with shape (draw, point, time)."""
        ends = np.union1d(times, inner)
        starts = np.append(start, ends[:-1])
        given = {_START: starts[None], _MIDDLE: np.where(np.isfinite(starts), (starts + ends) / 2, ends)[None]}
        value, parts = _chance_in_cell(self.laws, own), []
        step = max(_CELLS_AT_ONCE // (self.points.count * len(ends)), 1)
        for first in range(0, len(self.fitted.samples), step):
            some = self.fitted.select(slice(first, first + step))
            cells = np.maximum(over_points(some, self.points, value, MEAN, ends[None, None], given), 0)
            parts.append(cells.cumsum(axis=-1)[..., np.searchsorted(ends, times)])
        return np.concatenate(parts)

    def reached(self, time: float) -> np.ndarray | float:
        if time == -np.inf:
            return 1.0
        value = exp(total(law.log_survival(ARGUMENT) for law in self.laws))
        chances = over_points(self.fitted, self.points, value, MEAN, np.full((1, 1, 1), min(time, _HUGE)))
        return require_reached(chances, f"no event has come by {time:g}")


@dataclass(frozen=True)
class Competing:
    """The incidence is of `response`, or without one of each of the `names`."""

    fitted: Fitted
    names: tuple[str, ...]
    response: str | None

    @staticmethod
    def asked(fitted: Fitted, response: str | None, among: object) -> Competing:
        if response is not None:
            kernel_of(fitted.program, response)
        if among is None:
            found = [names for names in rivals(fitted) if response is None or response in names]
            if len(found) != 1:
                raise UsageError(
                    'name the responses that compete, as in `among=["relapse", "death"]`; by default they are '
                    'those read from one header, as by `data relapse: real from "time"`'
                )
            among = found[0]
        if isinstance(among, str) or not isinstance(among, Sequence) or not all(isinstance(e, str) for e in among):
            raise UsageError('here `among` lists the responses that compete, as in ["relapse", "death"]')
        competing = Competing(fitted, tuple(dict.fromkeys([*among, *filter(None, [response])])), response)
        if len(competing.kernels) < 2:
            raise UsageError("an incidence is of one among two or more responses; for one alone, use `cdf`")
        for name, kernel in zip(competing.names, competing.kernels, strict=True):
            if not isinstance(kernel.law, Distribution):
                raise UsageError(f"`{name}` is an entry of a vector; give each competing time a kernel of its own")
            if kernel.law.has_atoms:
                raise UsageError(
                    f"`{name}` has values with a chance of their own, so it could tie with another; give competing "
                    "times continuous kernels, with `rounded to` where they were recorded in whole units"
                )
            if any(each in competing.kernels for each in ancestors(fitted.program, kernel.law.arguments)):
                raise UsageError(f"`{name}` depends on another of the times; an incidence of such times is not built")
        return competing

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel_of(self.fitted.program, name)[0] for name in self.names]

    @property
    def laws(self) -> list[Distribution]:
        return [kernel.law.finite for kernel in self.kernels if isinstance(kernel.law, Distribution)]

    def points(
        self, at: object, average: bool, most: int | None = None, population: np.ndarray | None = None
    ) -> Points:
        require_effect_on(self.fitted, at, self.names)
        needed = columns_behind(self.fitted.program, (each for law in self.laws for each in law.arguments))
        return points_at(self.fitted, at, needed, average, most, population)

    def _at(self, points: Points) -> _Risks:
        """Given the other responses that the points hold, with what else the laws read integrated out."""
        program, laws = self.fitted.program, self.laws
        given = given_in(points.design, self.fitted.problem.plan.completed, self.names)
        if any(each in self.kernels for each in ancestors(program, given)):
            raise UsageError("an incidence given a response that depends on the competing times is not built")
        arguments = [each for law in laws for each in law.arguments]
        if given or ancestors(program, arguments):
            conditional = Conditional(points.design, given, arguments)
            laws = [mapped(law, conditional.resolved) for law in laws]
            points = replace(points, integral=conditional.integral())
        return _Risks(self.fitted, laws, points)

    def _each(self, points: Points, y: np.ndarray, after: float) -> np.ndarray:
        """With shape (response, draw, point, time)."""
        times, risks = np.clip(y.ravel(), max(after, -_HUGE), _HUGE), self._at(points)
        marks = landmarks([Response(self.fitted, *pair, points) for pair in zip(self.names, self.laws, strict=True)])
        marks = np.sort(np.append(marks[(marks > after) & (marks < times.max())], times.max()))
        wanted = [k for k, name in enumerate(self.names) if self.response in (None, name)]

        def worked_out(some: _Risks, cells: int) -> np.ndarray:
            found = [some.first_events(own, after, times, spread_over(marks, cells)) for own in wanted]
            return np.minimum(np.array(found) / some.reached(after), 1)

        trial = replace(risks, fitted=self.fitted.thinned(TRIAL_DRAWS))
        return worked_out(risks, least_that_agrees(partial(worked_out, trial), (4, 8, *CELLS)))

    def incidence(self, points: Points, y: object, after: object) -> Draws:
        """With `after`, given that no event has come by then."""
        times, start = numbers(y, "y"), numbers(-np.inf if after is None else after, "after")
        if times.ndim > 1 or start.ndim:
            raise UsageError("here `y` is a number or a list of numbers, and `after` is one number")
        for name in self.names:
            warn_if_before_entry(self.fitted, name, start.item())
        axis = {"y": times} if times.ndim else None
        first, *others = (shaped(self.fitted, points, each, axis) for each in self._each(points, times, start.item()))
        if self.response:
            return first
        return Draws.of(np.stack([first, *others], axis=-1), [*first.axes, {"response": self.names}], first.by_row)
