"""How well a response tells two values of a column apart: the ROC curve, areas under it, and Youden's index.

The controls have the value `a` and the cases `b`, and a response above a threshold is called a case. Where other
columns are not fixed, each row is judged against the controls with its own covariates, and the curves are averaged over
the cases' rows with Bayesian bootstrap weights. That is the covariate-adjusted curve of Janes and Pepe (2009).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from ddplang.diagnostics import UsageError
from ddplang.families.modifiers import Spike
from ddplang.posterior.doses import header_of
from ddplang.posterior.estimands.comparison import Comparison, rows_with
from ddplang.posterior.estimands.grids import (
    CELLS,
    TRIAL_DRAWS,
    extrapolated,
    landmarks,
    least_that_agrees,
    spread_over,
)
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers, shaped
from ddplang.posterior.levels import labelled
from ddplang.posterior.points import Points
from ddplang.posterior.results import Draws
from ddplang.symbolic.expr import ARGUMENT

RATES = np.linspace(0, 1, 101).round(2)

_AT_ONCE = 1 << 21  # numbers in a table of draws by rows by thresholds
_ROWS = (64, 192, 576, 1728)
_PROBES = np.array([0.05, 0.2, 0.5, 0.8])
_SCAN, _ZOOM, _ZOOMS = np.linspace(-6, 4, 31), np.linspace(-1, 1, 9), 3  # on the probit scale


def _above(response: Response, thresholds: np.ndarray) -> np.ndarray:
    """The share that is called a case, with shape (draw, row, threshold)."""
    return 1 - response.probabilities(response.law.log_cdf(ARGUMENT), thresholds)


@dataclass(frozen=True)
class _Groups:
    """The controls and the cases at each row. `points` says how the rows are averaged."""

    controls: Response
    cases: Response
    points: Points

    @staticmethod
    def of(comparison: Comparison, most: int | None) -> _Groups:
        sides = comparison.sides(most)
        if scale := sides[0].by_label.scale:
            scale.require_ranks("ROC curve")
        controls, cases = (replace(each, points=each.points.singly()) for each in sides)
        return _Groups(controls, cases, sides[0].points)

    @property
    def fitted(self) -> Fitted:
        return self.controls.fitted

    def of_draws(self, fitted: Fitted) -> _Groups:
        return _Groups(replace(self.controls, fitted=fitted), replace(self.cases, fitted=fitted), self.points)

    def in_parts(self, measure: Callable[[_Groups], np.ndarray], width: int) -> np.ndarray:
        """A few draws at a time, where each needs `width` numbers for every row."""
        step = max(_AT_ONCE // (width * self.controls.points.count), 1)
        parts = (self.fitted.select(slice(first, first + step)) for first in range(0, len(self.fitted.samples), step))
        return np.concatenate([measure(self.of_draws(part)) for part in parts])

    def averaged(self, by_row: np.ndarray) -> np.ndarray:
        """From (draw, row, k) to (draw, point, k)."""
        points, keys = self.points, self.fitted.samples.keys
        weights = points.bootstrap.weights(keys) if points.bootstrap else points.weights[None]
        return (weights[:, None, None] @ by_row.reshape(len(keys), points.count, len(points.weights), -1))[:, :, 0]

    def thresholds(self, rates: np.ndarray) -> np.ndarray:
        """The least ones that call at most these shares of the controls. The rates must fall."""
        return np.clip(self.controls.inverse_cdf(1 - rates), -1e300, 1e300)

    def sensitivities(self, rates: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """Those who tie with a threshold are called at random, which joins the curve's corners by straight lines."""
        true, law = _above(self.cases, thresholds), self.controls.law
        if not law.has_atoms:
            return true
        lower = thresholds - 1 if law.discrete else np.nextafter(thresholds - 1e-300, -np.inf)
        false, more_false = _above(self.controls, thresholds), _above(self.controls, lower)
        called = np.clip((rates - false) / np.maximum(more_false - false, 1e-300), 0, 1)
        return true + called * (_above(self.cases, lower) - true)

    def curve(self, rates: np.ndarray) -> np.ndarray:
        falling = np.clip(np.sort(rates)[::-1], 1e-12, 1 - 1e-12)[None, None]
        found = self.averaged(self.sensitivities(falling, self.thresholds(falling)))
        return np.where((rates == 0) | (rates == 1), rates, found[..., np.argsort(np.argsort(-rates))])

    def atoms(self) -> list[np.ndarray]:
        """For each row, the values on both sides of each spike."""
        found: list[np.ndarray] = []
        for side in (self.controls, self.cases):
            law = side.law
            while isinstance(law, Spike) and not law.discrete:
                at = side.points.design.by_row(law.at)[:, None]
                found, law = [*found, np.nextafter(at - 1e-300, -np.inf), at], law.slab
        return found

    def area(self, grid: np.ndarray, most_rate: float) -> np.ndarray:
        """By the trapezoid rule along the thresholds of each row's grid, under which a tie counts a half."""
        thresholds = np.empty((1, len(grid), 2 * grid.shape[1] - 1))
        thresholds[..., ::2], thresholds[..., 1::2] = grid, (grid[:, 1:] + grid[:, :-1]) / 2
        rate, top = np.full((1, 1, 1), most_rate), np.ones((1, 1, 1))
        if most_rate < 1:
            least = self.thresholds(rate)
            thresholds, top = np.maximum(thresholds, least), self.sensitivities(rate, least)
        false, true = _above(self.controls, thresholds), _above(self.cases, thresholds)
        ends = (rate - false[..., :1]) * (top + true[..., :1]) / 2 + false[..., -1:] * true[..., -1:] / 2
        coarse, fine = (-np.trapezoid(true[..., ::step], false[..., ::step])[..., None] for step in (2, 1))
        return self.averaged(np.clip(ends + extrapolated(coarse, fine), 0, most_rate))

    def best_threshold(self) -> np.ndarray:
        """Scans the rates of false positives, then closes in. Gives the best one's two rates and its threshold."""
        probits, step = _SCAN[None, None], _SCAN[1] - _SCAN[0]
        for _ in range(1 + _ZOOMS):
            rates = ndtr(probits[..., ::-1])
            thresholds = self.thresholds(rates.repeat(len(self.points.weights), 1) if rates.shape[1] > 1 else rates)
            false, true = (self.averaged(_above(each, thresholds)) for each in (self.controls, self.cases))
            best = (true - false).argmax(axis=-1)[..., None]
            probits = np.take_along_axis(np.broadcast_to(probits[..., ::-1], true.shape), best, -1) + step * _ZOOM
            step *= _ZOOM[1] - _ZOOM[0]
        found = (false, true, thresholds[:, :: len(self.points.weights)])
        return np.concatenate([np.take_along_axis(each, best, -1) for each in found], axis=-1)


class Youden(NamedTuple):
    """At the threshold where sensitivity plus specificity is greatest. `index` is that sum less 1.

    There is no one `threshold` where other columns are averaged over, as each row then has its own.
    """

    index: Draws  # type: ignore[assignment]
    sensitivity: Draws
    specificity: Draws
    threshold: Draws | None


@dataclass(frozen=True)
class Discrimination:
    comparison: Comparison

    @staticmethod
    def asked(
        fitted: Fitted, name: object, a: object, b: object, response: str | None, at: object, among: object
    ) -> Discrimination:
        """By default the rows are the cases', unless the column is a number with further values."""
        comparison = Comparison.asked(fitted, name, a, b, response, at, among)
        column = comparison.column
        if among is None and column.name in fitted.design.columns.values:
            cases = rows_with(fitted, column, b)
            if cases.any() and (column.type in ("group", "flag") or (cases | rows_with(fitted, column, a)).all()):
                comparison = replace(comparison, rows=np.flatnonzero(cases))
        return Discrimination(comparison)

    @cached_property
    def _groups(self) -> _Groups:
        """Very many rows are stood for by fewer, if in the trial draws that moves the curve by little."""
        comparison, whole = self.comparison, _Groups.of(self.comparison, None)
        count, trial = len(whole.points.weights), comparison.fitted.thinned(TRIAL_DRAWS)
        if not (sizes := [size for size in _ROWS if 2 * size <= count]):
            return whole

        def probed(most: int) -> np.ndarray:
            groups = _Groups.of(replace(comparison, fitted=trial), most)
            return replace(groups, points=replace(groups.points, bootstrap=None)).curve(_PROBES)

        tolerance = min(2e-3, 0.05 / comparison.fitted.design.copies[comparison.rows].sum() ** 0.5)
        return _Groups.of(comparison, least_that_agrees(probed, [*sizes, count], tolerance))

    @property
    def is_adjusted(self) -> bool:
        return len(self._groups.points.weights) > 1

    @property
    def title(self) -> str:
        comparison = self.comparison
        return f"ROC curve of {header_of(comparison.fitted, comparison.response)}: {comparison}"

    def _shaped(self, values: np.ndarray, rates: np.ndarray | None = None) -> Draws:
        axis = {"fpr": rates} if rates is not None and rates.ndim else None
        return shaped(self.comparison.fitted, self._groups.points, values, axis)

    def curve(self, fpr: object = None) -> Draws:
        rates = RATES if fpr is None else numbers(fpr, "fpr")
        if rates.ndim > 1 or not ((rates >= 0) & (rates <= 1)).all():
            raise UsageError("`fpr` is a rate of false positives from 0 to 1, or a list of them")
        return self._shaped(self._groups.in_parts(lambda part: part.curve(rates.ravel()), rates.size), rates)

    def area(self, fpr: object = 1.0) -> Draws:
        if (rate := numbers(fpr, "fpr")).ndim or not 0 < rate <= 1:
            raise UsageError("a partial area ends at one rate of false positives, above 0 and at most 1")
        groups = self._groups
        marks, trial = landmarks([groups.controls, groups.cases]), groups.of_draws(groups.fitted.thinned(TRIAL_DRAWS))

        def worked_out(some: _Groups, cells: int) -> np.ndarray:
            grid = np.sort(np.hstack([spread_over(marks, cells), *groups.atoms()]))
            return some.in_parts(lambda part: part.area(grid, rate.item()), 2 * cells)

        return self._shaped(worked_out(groups, least_that_agrees(lambda cells: worked_out(trial, cells), CELLS)))

    def youden(self) -> Youden:
        found = self._groups.in_parts(_Groups.best_threshold, len(_SCAN))
        false, true, threshold = np.split(found, 3, axis=-1)
        shown = labelled(self.comparison.fitted.design, self._shaped(threshold), [self.comparison.response])
        index, sensitivity, specificity = map(self._shaped, (true - false, true, 1 - false))
        return Youden(index, sensitivity, specificity, None if self.is_adjusted else shown)


class Roc(Draws):
    """The sensitivity at each rate of false positives. Its other figures are worked out when they are first read."""

    source: Discrimination

    @classmethod
    def drawn(cls, source: Discrimination, fpr: object) -> Roc:
        curve = source.curve(fpr)
        roc = cls.of(curve, curve.axes, curve.by_row)
        roc.source = source
        return roc

    def __array_finalize__(self, parent: Any) -> None:
        super().__array_finalize__(parent)
        if isinstance(parent, Roc):
            self.source = parent.source

    def __reduce__(self) -> Any:
        """Only the curve is kept, as the rest needs the fit."""
        return Draws.of, (np.asarray(self), self.axes, self.by_row)

    @cached_property
    def auc(self) -> Draws:
        return self.source.area()

    def partial_auc(self, fpr: float) -> Draws:
        """The area from a rate of 0 to this one. It is at most `fpr`."""
        return self.source.area(fpr)

    @cached_property
    def youden(self) -> Youden:
        return self.source.youden()
