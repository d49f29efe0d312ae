"""Refuses a mean or a variance whose draws look finite while its posterior mean is not.

Components that hold no row follow the prior whatever the data, so it is the prior that decides.
"""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from ddplang.analysis.moment_orders import in_components, moment_order
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.diagnostics import DdpWarning, UsageError
from ddplang.posterior.compiled.loading import MEAN
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.points import ELSEWHERE, Points, pinned_units
from ddplang.posterior.reader import over_points
from ddplang.symbolic.expr import INF, NAN, Expr, walk

_PRIOR_DRAWS, _TAIL_DRAWS, _HEAVY_TAIL = 10_000, 100, 0.75


def _can_be_infinite(value: Expr, ranges: Ranges) -> bool:
    """As a variance is where a component's degrees of freedom are 2 or fewer, however seldom."""
    parts = walk(value, stop=lambda node: node.op not in ("add", "sub", "mul", "scaled", "power", "where"))
    cases = [node.args for node in parts if node.op == "where" and in_components(node.args[0])]
    return any(otherwise in (INF, NAN) and ranges.can_be(holds, False) for holds, _, otherwise in cases)


def _is_heavy(fitted: Fitted, points: Points, value: Expr, centre: float) -> bool:
    """By Hill's estimate of the tail of prior draws, at the first and the last row."""
    fitted = replace(fitted, samples=fitted.samples.without_tails(fitted.problem.plan, _PRIOR_DRAWS), chains=1)
    design, units = points.design, {each.per.name for each in fitted.program.mixtures if each.per}
    ends = design.columns.take(np.array([0, design.size - 1]))
    new_unit = replace(ends, values={name: each for name, each in ends.values.items() if name not in units})
    points = Points(design.at(new_unit), 2, np.ones(1), None, points.integral and replace(points.integral, level=0))
    draws = over_points(fitted, points, value, MEAN, np.full((1, 1, 1), centre))[:, :, 0]
    with np.errstate(all="ignore"):
        largest = np.log(np.sort(abs(draws - np.median(draws, axis=0)), axis=0)[-_TAIL_DRAWS - 1 :])
        is_heavy = np.isfinite(largest[0]) & (np.mean(largest[1:] - largest[0], axis=0) > _HEAVY_TAIL)
    return bool(is_heavy.any() or not np.isfinite(draws).all())


def require_finite(fitted: Fitted, points: Points, what: str, value: Expr, exact: Expr, centre: float = 0) -> None:
    """`value` is one component's part, with `centre` as its argument. `exact` has the same tails, in a plain form."""
    owners = {variable.mixture for variable in value.sources("variable")} - {None}
    pinned = pinned_units(fitted, points.design)
    if all(((pinned[index] >= 0) & (pinned[index] < ELSEWHERE)).all() for index in owners):
        return
    order, parts = moment_order(exact, points.design), walk(exact, stop=lambda node: bool(law_of(node)))
    # An exponential can have every moment, and yet so long a tail that no average settles.
    is_long = any(each.op == "exp" and in_components(each) and not law_of(each) for each in parts)
    if order > 1 / _HEAVY_TAIL and not is_long:
        return
    instead = "use `quantile`, or `mean(upper=...)`"
    if _can_be_infinite(exact, Ranges(points.design)) or _is_heavy(fitted, points, value, centre):
        if order <= 1:
            raise UsageError(
                f"{what} is infinite on average over the posterior, or too nearly so for any run to find it, since the "
                f"prior allows components with very heavy tails; {instead}, or bound the components' scale and shape"
            )
        message = f"rare draws from the prior rule {what}, so its average settles slowly; {instead}, or a tighter prior"
        warnings.warn(message, DdpWarning, stacklevel=5)
