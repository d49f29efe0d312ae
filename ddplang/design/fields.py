"""Where a Gaussian process is kept: at every point of the data, or at knots among them.

With knots, each point's value is kriged from its nearest few. The error of that is known exactly: it is
the share of the process's variance that those knots leave unexplained at the point.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.diagnostics import DataError, SamplingError
from ddplang.ir.domains import Points
from ddplang.symbolic.expr import ARGUMENT, Expr, number, substitute

# Added to each variance, as a share of it, so that equal or nearly equal points can be factored.
JITTER = 1e-8

_ALWAYS_EXACT, _CHEAP_EXACT, _MOST_EXACT = 40, 600, 3000
_LADDER = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 400)
_MOST_KNOTS = 1500
TOLERATED = 0.02  # the largest mean error with which knots are used at all
_PRIOR_SHARE = 0.01


@dataclass(frozen=True)
class Basis:
    """`knots` are positions among the points. With no `weights`, every point is a knot."""

    knots: np.ndarray
    neighbours: np.ndarray | None = None
    weights: np.ndarray | None = None
    ranges: np.ndarray | None = None  # the shortest that the error was checked for
    errors: np.ndarray | None = None

    def require_accurate(self, domain: Points, points: np.ndarray, parameters: np.ndarray) -> None:
        """The knots were chosen from the prior; the data can pull a range below anything that it expected."""
        if self.ranges is None or self.neighbours is None or self.weights is None:
            return
        if (parameters[:-1] >= self.ranges).all():
            return
        embedded = domain.correlation.embedded(points, parameters[:-1], parameters[-1])
        rows = slice(None, None, len(points) // 500 + 1)
        among, across = _covariances(domain, embedded[rows], embedded[self.knots][self.neighbours[rows]])
        weights = self.weights[rows]
        error = np.mean(1 - 2 * (weights * across).sum(axis=1) + np.einsum("pi,pij,pj->p", weights, among, weights))
        if error > 2 * TOLERATED:
            raise SamplingError(
                f"the range of `{domain.process}` has fallen to {parameters[:-1].min():.3g}, where its "
                f"{len(self.knots)} knots miss {error:.0%} of its variance; give the range a prior that expects such "
                "values, and more knots are used"
            )

    def __str__(self) -> str:
        if self.errors is None or self.ranges is None:
            return f"exact, at {len(self.knots):,} points"
        return (
            f"{len(self.knots):,} knots for {len(self.errors):,} points; at a range of "
            f"{', '.join(f'{each:.3g}' for each in dict.fromkeys(self.ranges))} or more they miss at most "
            f"{self.errors.max():.1e} of the variance, and {self.errors.mean():.1e} on average"
        )


def _low_value(node: Expr, evaluator: Evaluator) -> float | None:
    """A value that the prior rarely goes below, if the node is known or a variable with a known prior."""
    if (value := evaluator.number(node)) is not None:
        return value
    if (law := law_of(node)) and all(each.known for each in law.arguments):
        log_cdf, low, high = law.log_cdf(ARGUMENT), -300.0, 300.0
        for _ in range(30):
            middle = (low + high) / 2
            below = evaluator.evaluate(substitute(log_cdf, {ARGUMENT: number(np.exp(middle))})) < np.log(_PRIOR_SHARE)
            low, high = (middle, high) if below else (low, middle)
        return float(np.exp(high))
    return Ranges(evaluator)(node).low or None


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Each next point is the farthest from those before it, so every prefix covers the region."""
    chosen, gaps = [], ((points - points.mean(axis=0)) ** 2).sum(axis=1)
    for _ in range(count):
        chosen.append(int(gaps.argmax()))
        distances = ((points - points[chosen[-1]]) ** 2).sum(axis=1)
        gaps = np.minimum(gaps, distances) if len(chosen) > 1 else distances
        gaps[chosen[-1]] = -1
    return np.array(chosen)


def _covariances(domain: Points, points: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    among = domain.correlation.at(np.linalg.norm(near[:, :, None] - near[:, None], axis=-1))
    across = domain.correlation.at(np.linalg.norm(near - points[:, None], axis=-1))
    return among + JITTER * np.eye(near.shape[1]), across


def _kriged(domain: Points, points: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    taps = 12 if points.shape[1] > 1 else 3 if domain.correlation.smoothness == 0.5 else 6
    neighbours = KDTree(knots).query(points, min(taps, len(knots)))[1]
    weights, errors = np.empty(neighbours.shape), np.empty(len(points))
    for first in range(0, len(points), 10_000):
        part = slice(first, first + 10_000)
        among, across = _covariances(domain, points[part], knots[neighbours[part]])
        weights[part] = np.linalg.solve(among, across[..., None])[..., 0]
        errors[part] = np.maximum(1 - (weights[part] * across).sum(axis=1), 0)
    return neighbours, weights, errors


def _enough(knots: int, points: int) -> float:
    """The mean error at which to stop. While knots are cheap, it must be lost in what the data can resolve."""
    if knots < 128 or points <= _CHEAP_EXACT:
        return max(1e-3 / points, 5 * JITTER)
    return TOLERATED if knots >= _LADDER[-1] and points > 2 * _CHEAP_EXACT else 1e-5


def choose_basis(domain: Points, points: np.ndarray, evaluator: Evaluator) -> Basis:
    count, exact = len(points), Basis(np.arange(len(points)))
    lows = [_low_value(each, evaluator) for each in domain.ranges]
    period = evaluator.number(domain.period)
    if count <= _ALWAYS_EXACT or (count <= _CHEAP_EXACT and not all(each.known for each in domain.parameters)):
        return exact
    if period is not None:
        spans = np.ptp(domain.correlation.placed(points), axis=0)
        ranges = np.array([low or (span or 1) / 20 for low, span in zip(lows, spans, strict=True)])
        embedded = domain.correlation.embedded(points, ranges, period)
        sample = embedded[:: max(1, count // 2000)]
        errors = np.ones(1)
        ladder = [size for size in _LADDER if 2 * size <= count] + [_MOST_KNOTS] * (count > _MOST_EXACT)
        order = _spread_out(embedded, min(ladder[-1], _LADDER[-1]))
        for size in ladder:
            order = order if size <= len(order) else _spread_out(embedded, size)
            errors = _kriged(domain, sample, embedded[order[:size]])[2]
            if errors.mean() <= _enough(size, count):
                knots = np.sort(order[:size])
                neighbours, weights, errors = _kriged(domain, embedded, embedded[knots])
                return Basis(knots, neighbours, weights, ranges, errors)
    if count <= _MOST_EXACT:
        return exact
    reason = (
        "its period is not fixed"
        if period is None
        else f"{_MOST_KNOTS:,} knots would miss {errors.mean():.0%} of its variance"
    )
    raise DataError(
        f"`{domain.process}` is a Gaussian process at {count:,} distinct points; an exact one takes {_MOST_EXACT:,}, "
        f"and {reason}",
        f"round {', '.join(domain.names)} more coarsely, use a smoother covariance, "
        "or keep the range's prior away from 0",
    )
