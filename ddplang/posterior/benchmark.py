"""The benchmark dose: where a response first differs from that of the controls by a stated amount."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.posterior.benchmark_results import BenchmarkDose, Question
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.crossings import first_crossings
from ddplang.posterior.doses import DoseResponse, header_of, is_quantal, trend
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.functionals import Response, numbers
from ddplang.posterior.levels import LevelScale
from ddplang.posterior.moments import variance
from ddplang.posterior.own_points import over_own_points
from ddplang.posterior.probability import probability
from ddplang.posterior.reader import over_points
from ddplang.symbolic.expr import ARGUMENT, Expr, equal, where

RISKS = ("extra", "added", "sd", "relative")
_DIRECTION_DRAWS, _DIRECTION_ROWS = 400, 64
_MOST_UNDEFINED = 0.01


@dataclass(frozen=True)
class Benchmark:
    """What is followed along the dose: a mean or, given each draw's `limits`, the chance of exceeding them."""

    curve: DoseResponse
    limits: np.ndarray | None

    @property
    def value(self) -> Expr:
        if self.limits is None:
            return self.curve.law.mean()
        chance = probability(self.curve.law.log_survival(ARGUMENT))
        return where(equal(chance, chance), chance, 0.5)  # an empty component's parameters can overflow

    @property
    def arguments(self) -> np.ndarray:
        return np.zeros(len(self.curve.fitted.samples)) if self.limits is None else self.limits

    def at(self, response: Response) -> np.ndarray:
        """With shape (draw, dose)."""
        return over_points(response.fitted, response.points, self.value, MEAN, self.arguments[:, None, None])[:, :, 0]

    def thinned(self, most: int) -> Benchmark:
        draws = slice(None, None, -(-len(self.arguments) // most))
        curve = replace(self.curve, fitted=self.curve.fitted.select(draws))
        return Benchmark(curve, None if self.limits is None else self.limits[draws])

    def falls(self) -> bool:
        """Whether the largest change that the fit shows is downwards."""
        values = self.at(self.curve.at(self.curve.landmarks, _DIRECTION_ROWS))
        with np.errstate(all="ignore"):
            changes = np.median(np.nan_to_num(values - values[:, :1]), axis=0)
        return bool(changes[abs(changes).argmax()] < 0)


class Solution(NamedTuple):
    """`targets` has the level that what is followed had to reach in each draw."""

    followed: Benchmark
    targets: np.ndarray
    dose: BenchmarkDose


def _one_number(value: object, what: str) -> float | None:
    if value is not None and ((array := numbers(value, what)).ndim or not np.isfinite(array)):
        raise UsageError(f"`{what}` must be one finite number")
    return None if value is None else float(array)


def _level_cutoff(scale: LevelScale, cutoff: object, risk: str | None, p0: float | None) -> float:
    """The code of the level above which a response is high."""
    scale.require_ranks("benchmark dose")
    if cutoff is None or p0 is not None or risk in ("sd", "relative"):
        raise UsageError(
            f"`{scale.name}` is ordinal, so its benchmark dose is for the risk of passing a level; name that with "
            f'`cutoff`, as in `cutoff="{scale.labels[0]}"`, and give no `p0` or change in the mean'
        )
    if (code := scale.code(cutoff)) == len(scale.labels) - 1:
        raise UsageError(
            f"no `{scale.name}` is over `{scale.labels[code]}`, its highest level; for the risk of reaching that, "
            f"the cutoff is `{scale.labels[code - 1]}`"
        )
    return float(code)


def _question(
    curve: DoseResponse, bmr: object, risk: str | None, cutoff: object, p0: object, adverse: str | None
) -> Question:
    if risk not in (None, *RISKS) or adverse not in (None, "high", "low"):
        raise UsageError('`risk` is "extra", "added", "sd" or "relative", and `adverse` is "high" or "low"')
    size, share = _one_number(bmr, "bmr"), _one_number(p0, "p0")
    scale = LevelScale.of(curve.fitted.design, curve.name)
    limit = _level_cutoff(scale, cutoff, risk, share) if scale else _one_number(cutoff, "cutoff")
    limits, quantal = (limit is not None) + (share is not None), is_quantal(curve.law)
    risk = risk or ("extra" if quantal or limits or size is not None else "sd")
    size = (1.0 if risk == "sd" else 0.1) if size is None else size
    if risk in ("sd", "relative"):
        if limits or size <= 0:
            raise UsageError(
                f'`risk="{risk}"` is a change in the mean: it takes a positive `bmr`, and no `cutoff` or `p0`'
            )
    elif not all(0 < each < 1 for each in (size, share) if each is not None):
        raise UsageError("`bmr` and `p0` must lie strictly between 0 and 1")
    elif limits == 2 or not (limits or quantal):
        raise UsageError(
            "say what is adverse with one of `cutoff`, a value of the response, and `p0`, its baseline risk; "
            'or ask for a change in the mean with `risk="sd"` or `"relative"`'
        )
    dose, response = (header_of(curve.fitted, name) for name in (curve.column.name, curve.name))
    low = _is_low(curve, limit, share, risk) if adverse is None else adverse == "low"
    stated = scale.labels[int(limit)] if scale and limit is not None else limit
    return Question(dose, response, size, risk, stated, share, low, tuple(curve.tested.tolist()), curve.has_gaps)


def _limits(curve: DoseResponse, cutoff: float | None, level: float | None) -> np.ndarray | None:
    if level is not None:
        return np.asarray(curve.control.quantile(level)).ravel()
    return None if cutoff is None else np.full(len(curve.fitted.samples), float(cutoff))


def _is_low(curve: DoseResponse, cutoff: float | None, p0: float | None, risk: str) -> bool:
    """Where the model does not settle it, an event is adverse, and otherwise the side that the data move towards."""
    if sign := trend(curve.fitted, curve.law, curve.column, curve.tested):
        return sign < 0
    if is_quantal(curve.law):
        return False
    few = replace(curve, fitted=curve.fitted.thinned(_DIRECTION_DRAWS))
    followed = Benchmark(few, _limits(few, cutoff, p0 and 0.5))
    # A cutoff that most of the controls are under does not mark off low values.
    return followed.falls() and (cutoff is None or bool(np.median(followed.at(few.control)) > 0.5))


def _unit(followed: Benchmark, question: Question, control: np.ndarray) -> np.ndarray:
    """What `bmr` is a multiple of, in each draw."""
    if question.risk == "added":
        return np.ones(len(control))
    if question.risk == "extra":
        return control if question.low else 1 - control
    if question.risk == "relative":
        unit, what = abs(control), "mean"
    else:
        unit, what = np.sqrt(np.asarray(variance(followed.curve.control, True)).ravel()), "sd"
    if (share := np.mean(~np.isfinite(unit) | (unit == 0))) > _MOST_UNDEFINED:
        raise UsageError(
            f"in {share:.0%} of the draws the {what} of `{followed.curve.name}` among the controls is 0, infinite or "
            "undefined, so it cannot measure a change; use `p0` or `cutoff`, which need no moments"
        )
    return unit


def _between_levels(doses: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Along straight lines."""
    after, draw = (gaps >= 0).argmax(axis=1), np.arange(len(gaps))
    share = np.nan_to_num(gaps[draw, after - 1] / (gaps[draw, after - 1] - gaps[draw, after]))
    found = np.clip(
        doses[after - 1] + share * np.diff(doses)[after - 1], np.nextafter(doses[after - 1], np.inf), doses[after]
    )
    return np.where(after > 0, found, np.inf)


def solve(curve: DoseResponse, question: Question) -> Solution:
    p0, lowest = question.p0, curve.tested[0]
    scale = LevelScale.of(curve.fitted.design, curve.name)
    cutoff = scale.code(question.cutoff) if scale else _one_number(question.cutoff, "cutoff")
    followed = Benchmark(curve, _limits(curve, cutoff, p0 and (p0 if question.low else 1 - p0)))
    steps = curve.tested[1:] - lowest if curve.has_gaps else curve.steps_above_control()
    values = followed.at(curve.at(curve.tested) if curve.has_gaps else curve.along(lowest + np.append(0, steps)))
    control, sign = values[:, 0], -1 if question.low else 1
    change = question.bmr * _unit(followed, question, control)
    if (undefined := np.isnan(values).mean(axis=0)).max() > _MOST_UNDEFINED:
        dose = lowest + np.append(0, steps)[undefined.argmax()]
        raise UsageError(f"the mean of `{curve.name}` is undefined where `{curve.column.name}` is {dose:.4g}")

    def gaps(found: np.ndarray, draws: np.ndarray | slice) -> np.ndarray:
        return np.nan_to_num(sign * (found - control[draws, None]) / change[draws, None] - 1, nan=-1, posinf=1e100)

    def gaps_at(draws: np.ndarray, which: np.ndarray, table: np.ndarray) -> np.ndarray:
        fixed = curve.fitted, curve.control.points, curve.column, followed.value, followed.arguments
        return gaps(over_own_points(*fixed, draws, which, lowest + table), draws)

    with np.errstate(all="ignore"):
        change = np.where(change > 0, change, np.nan)
        if curve.has_gaps:
            found = _between_levels(curve.tested, gaps(values, slice(None)))
        else:
            found = lowest + first_crossings(steps, gaps(values[:, 1:], slice(None)), gaps_at)
    return Solution(followed, control + sign * change, BenchmarkDose.answering(question, curve.fitted.by_chain(found)))


def posed(
    fitted: Fitted,
    name: str | None = None,
    bmr: float | None = None,
    risk: str | None = None,
    cutoff: float | str | None = None,
    p0: float | None = None,
    adverse: str | None = None,
    at: Mapping[str, Any] | None = None,
    response: str | None = None,
) -> tuple[DoseResponse, Question]:
    """What is left out is the conventional choice: 10% extra risk of an event, or one sd of the controls."""
    curve = DoseResponse.of(fitted, name, response, at)
    if is_quantal(curve.law) and (cutoff is not None or p0 is not None):  # these are of the count in a row
        curve = replace(curve, law=Response.of(fitted, curve.name, None, True, 1).exact_law.finite)
    return curve, _question(curve, bmr, risk, cutoff, p0, adverse)


def benchmark_dose(fitted: Fitted, *choices: Any, **named: Any) -> BenchmarkDose:
    return solve(*posed(fitted, *choices, **named)).dose
