"""A density or a tail on a grid. Over many rows, `compiled.averages` gives it sooner where it applies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import family_of
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.averages import average_draws, work_size
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import Points, pinned_units
from ddplang.posterior.reader import PREDICTOR, Reader, over_points, results_for, routine_of
from ddplang.symbolic.expr import ZERO, Expr, substitute

_LEAST_ARGUMENTS = 8
_MOST_MASSES = 1 << 25  # for each core; only those in use take up memory
_MONOTONE = {"add", "sub", "mul", "neg", "exp", "logistic", "Phi"}  # in any one operand


def over_grid(
    fitted: Fitted, points: Points, law: Distribution, value: Expr, tail: Expr, arguments: np.ndarray
) -> np.ndarray:
    """What `over_points` gives, to within 1e-6 of each result. `tail` is the law's cdf or survival function."""
    group, count = len(points.weights), arguments.shape[-1]
    if (
        points.integral
        or group < TILE
        or count < _LEAST_ARGUMENTS
        or len(arguments) > 1
        or len(fitted.problem.plan.mixtures) > 1
    ):
        return over_points(fitted, points, value, MEAN, arguments)
    varies = _varying(points)
    predictor = _predictor(law, varies)
    values = [each if predictor in (None, ZERO) else substitute(each, {predictor: PREDICTOR}) for each in (value, tail)]
    if predictor is None or any(map(varies, values)):
        return over_points(fitted, points, value, MEAN, arguments)
    results = results_for(fitted, points.count * count).reshape(-1, points.count, count)
    routine, inner = routine_of(fitted, *values), routine_of(fitted, predictor)
    pinned, work = pinned_units(fitted, points.design), work_size(group, _MOST_MASSES // group)
    for point, grid in enumerate(np.broadcast_to(arguments[0], results.shape[1:])):
        rows = point * group + np.arange(group)
        for first in range(0, count, TILE):
            some, found = np.array(grid[first : first + TILE], float), results[:, point, first : first + TILE]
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
