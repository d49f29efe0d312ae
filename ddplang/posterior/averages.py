"""Densities, tails and quantiles. Over many rows, `compiled.averages` gives them sooner where it applies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev

from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import family_of
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.averages import average_draws, work_size
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.compiled.quantiles import solve_quantiles
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import Points, pinned_units
from ddplang.posterior.reader import PREDICTOR, Reader, over_points, results_for, routine_of
from ddplang.symbolic.expr import ZERO, Expr, substitute

_LEAST_ARGUMENTS, _LEAST_ROWS = 8, 128
_MOST_MASSES = 1 << 25  # for each core; only those in use take up memory
_MONOTONE = {"add", "sub", "mul", "neg", "exp", "logistic", "Phi"}  # in any one operand

_MANY_ROWS, _TRIAL_DRAWS, _REACH_SDS, _MOST_FAILURES, _NEWTON_STEPS = 1000, 24, 4.5, 0.25, 6
_NODES = chebyshev.chebpts2(12)
# The cdf is right to a share of itself, which would be too coarse far into the upper tail.
_LEVEL_ERROR, _LEAST_RISE, _HIGHEST_LEVEL = 1e-6, 1e-3, 0.99


def over_grid(
    fitted: Fitted, points: Points, law: Distribution, value: Expr, tail: Expr, arguments: np.ndarray
) -> np.ndarray:
    """What `over_points` gives, to within 1e-6 of each result. `tail` is the law's cdf or survival function."""
    group, count = len(points.weights), arguments.shape[-1]
    is_grid = count >= _LEAST_ARGUMENTS and len(arguments) == 1
    form = _in_predictor(fitted, points, law, value, tail) if is_grid else None
    if form is None:
        return over_points(fitted, points, value, MEAN, arguments)
    predictor, *values = form
    results = results_for(fitted, points.count * count).reshape(-1, points.count, count)
    routine, inner = routine_of(fitted, *values), routine_of(fitted, predictor)
    pinned, work = pinned_units(fitted, points.design), work_size(group, _MOST_MASSES // group)
    for point, grid in enumerate(np.broadcast_to(arguments[0], results.shape[1:])):
        rows = point * group + np.arange(group)
        for first in range(0, count, step := min(TILE, group)):
            some, found = np.array(grid[first : first + step], float), results[:, point, first : first + step]
            fields = {"mode": MEAN, "row_weights": points.weights, "arguments": some, "outputs": len(some)}
            fields["resampling"] = points.bootstrap
            reader = Reader(fitted, points.design, routine, rows, pinned, fields, predictor=inner, work=work)
            reader.run(average_draws, len(some), found.__setitem__)
            draws, places = (np.flatnonzero(np.isnan(found).any(axis=axis)) for axis in (1, 0))
            if draws.size:  # the error may have been too large
                one = replace(points, design=points.design.at(points.design.columns.take(rows)), count=1)
                by_rows = over_points(fitted.select(draws), one, value, MEAN, some[None, None, places])
                found[np.ix_(draws, places)] = by_rows[:, 0]
    return results


def quantiles_of(fitted: Fitted, points: Points, law: Distribution, cdf: Expr, levels: np.ndarray) -> np.ndarray:
    """With shape (draw, point, level).

    A search passes over the rows three times. But an average of many rows has quantiles that differ little between
    draws, so one pass can give each draw's cdf on a short grid around them all. Draws that it fails are searched.
    """

    def searched(some: Fitted) -> np.ndarray:
        return over_points(some, points, cdf, MEAN, levels, None, solve_quantiles, law.discrete)

    if (
        law.discrete
        or len(levels) > 1
        or levels.max() > _HIGHEST_LEVEL
        or len(points.weights) < _MANY_ROWS
        or len(fitted.samples) < 4 * _TRIAL_DRAWS
        or _in_predictor(fitted, points, law, cdf) is None
    ):
        return searched(fitted)
    few = fitted.thinned(_TRIAL_DRAWS)
    trial = searched(few)
    centre, reach = trial.mean(axis=0), _REACH_SDS * trial.std(axis=0)
    if not (reach > 0).all():
        return searched(fitted)

    def interpolated(some: Fitted) -> np.ndarray:
        grid = centre[..., None] + reach[..., None] * _NODES
        found = over_grid(some, points, law, cdf, cdf, grid.reshape(1, points.count, -1))
        return centre + reach * _inverse(found.reshape(-1, *grid.shape), levels)

    if np.isnan(interpolated(few)).any(axis=(1, 2)).mean() > _MOST_FAILURES:
        return searched(fitted)
    found = interpolated(fitted)
    if (failed := np.flatnonzero(np.isnan(found).any(axis=(1, 2)))).size:
        found[failed] = searched(fitted.select(failed))
    return found


def _inverse(cdfs: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where in [-1, 1] a cdf that is known at the nodes reaches a level. NaN unless that is right to a small share."""
    series = np.moveaxis(cdfs @ np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1)).T, -1, 0)
    series[0] -= levels
    slopes, place = chebyshev.chebder(series), np.zeros(series.shape[1:])
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            step = chebyshev.chebval(place, series, False) / chebyshev.chebval(place, slopes, False)
            place = np.clip(place - step, -1, 1)
        error = abs(chebyshev.chebval(place, series, False)) + abs(series[-3:]).sum(axis=0)
        # Along a flat stretch, a level does not say where the quantile is.
        is_sharp = chebyshev.chebval(place, slopes, False) > _LEAST_RISE * levels
    return np.where((error <= _LEVEL_ERROR * levels) & is_sharp, place, np.nan)


def _in_predictor(fitted: Fitted, points: Points, law: Distribution, *values: Expr) -> list[Expr] | None:
    """The predictor, and then the values as functions of it; None where the rows must be gone through instead."""
    if points.integral or len(points.weights) < _LEAST_ROWS or len(fitted.problem.plan.mixtures) > 1:
        return None
    varies = _varying(points)
    if (predictor := _predictor(law, varies)) is None:
        return None
    found = [each if predictor is ZERO else substitute(each, {predictor: PREDICTOR}) for each in values]
    return None if any(map(varies, found)) else [predictor, *found]


def _varying(points: Points) -> Callable[[Expr], bool]:
    """Whether an expression can differ between the rows of one point."""
    by_point = {name: each.reshape(points.count, -1) for name, each in points.design.columns.values.items()}
    names = {name for name, each in by_point.items() if (each != each[:, :1]).any()}
    return lambda node: any(column.name in names for column in points.design.program.plain(node.sources("column")))


def _predictor(law: Distribution, varies: Callable[[Expr], bool]) -> Expr | None:
    """The one number through which the rows enter the law, if its cdf is monotone in that; 0 if they do not enter."""
    family, varying = family_of(law), [each for each in law.arguments if varies(each)]
    assert isinstance(family, Family)
    directed = [
        each for each, kind in zip(family.arguments, family.parameters().values(), strict=True) if kind.direction
    ]
    if len(varying) != 1:
        return None if varying else ZERO
    [node] = varying
    if node not in directed:
        return None
    # A law is smoothest on the scale inside its link.
    while node.op in _MONOTONE and len(inner := [each for each in node.args if varies(each)]) == 1:
        [node] = inner
    return node
