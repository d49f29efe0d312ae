"""Where a Gaussian process is kept: at every point of the data, exactly or by `neighbours`, or at knots among them.

With knots, each point's value is kriged from its nearest few. The error of that is known exactly: it is
the share of the process's variance that those knots leave unexplained at the point.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ddplang.analysis.evaluate import Evaluator
from ddplang.analysis.ranges import Ranges, law_of
from ddplang.design.neighbours import Trial, coarse_to_fine, kriged_from, nearest_earlier
from ddplang.diagnostics import DataError, SamplingError
from ddplang.ir.domains import Points
from ddplang.symbolic.expr import ARGUMENT, Expr, number, substitute

# Added to each variance, as a share of it, so that equal or nearly equal points can be factored.
JITTER = 1e-8

_ALWAYS_EXACT, _QUICK_EXACT, _CHEAP_EXACT, _MOST_EXACT = 40, 200, 600, 3000
_LADDER = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 400)
_MOST_KNOTS = 1500
_WIDTHS, _MANY_POINTS = (2, 5, 8, 12, 16, 20, 25, 30, 45), 20_000
TOLERATED = 0.02  # the largest mean error with which an approximation is used at all
_PRIOR_SHARE = 0.01


@dataclass(frozen=True)
class Basis:
    """`knots` are positions among the points. With no `weights`, every point is a knot."""

    knots: np.ndarray
    neighbours: np.ndarray | None = None
    weights: np.ndarray | None = None
    ranges: np.ndarray | None = None  # the shortest that the error was checked for
    errors: np.ndarray | None = None

    @property
    def is_exact(self) -> bool:
        return self.weights is None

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


@dataclass(frozen=True, kw_only=True)
class Nearest(Basis):
    """Every point is a knot. Row i of `parents` has places in the `order`: the first i are real, and the rest are 0."""

    order: np.ndarray
    parents: np.ndarray
    usual: np.ndarray  # the ranges and the period at which they are the nearest
    error: float  # the mean, at the worst of the ranges that the prior expects
    checked: set[bytes] = field(default_factory=set)

    @property
    def is_exact(self) -> bool:
        return False

    def _embedded(self, domain: Points, points: np.ndarray) -> np.ndarray:
        return domain.correlation.embedded(points, self.usual[:-1], self.usual[-1])

    def nearest_to(self, domain: Points, ordered: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The places in the order from which each new point is kriged."""
        return kriged_from(self._embedded(domain, ordered), self._embedded(domain, new))

    def require_accurate(self, domain: Points, points: np.ndarray, parameters: np.ndarray) -> None:
        """Once for each doubling of a range."""
        powers = np.round(np.log2(parameters[:-1] / self.usual[:-1])).astype(int)
        if powers.tobytes() in self.checked:
            return
        ordered, width = points[self.order], self.parents.shape[1]
        embedded = domain.correlation.embedded(ordered, self.usual[:-1] * 2.0**powers, self.usual[-1])
        error = Trial(self._embedded(domain, ordered)).errors(domain.correlation, embedded, JITTER)[width - 1]
        if error > 2 * TOLERATED:
            ranges = ", ".join(f"{each:.3g}" for each in dict.fromkeys(parameters[:-1]))
            raise SamplingError(
                f"the range of `{domain.process}` has reached {ranges}, where its {width} neighbours leave "
                f"{error:.0%} too much variance; give the range a prior that is centred near there"
            )
        self.checked.add(powers.tobytes())

    def __str__(self) -> str:
        return (
            f"each of {len(self.order):,} points given its {self.parents.shape[1]} nearest neighbours; at the ranges "
            f"that the prior expects, they leave {self.error:.2%} too much variance at most, on average over the points"
        )


def _quantile(node: Expr, share: float, evaluator: Evaluator) -> float | None:
    """Of the prior, if the node is known or a variable with a known prior; otherwise any bound on that side."""
    if (value := evaluator.number(node)) is not None:
        return value
    if (law := law_of(node)) and all(each.known for each in law.arguments):
        log_cdf, low, high = law.log_cdf(ARGUMENT), -300.0, 300.0
        for _ in range(30):
            middle = (low + high) / 2
            below = evaluator.evaluate(substitute(log_cdf, {ARGUMENT: number(np.exp(middle))})) < np.log(share)
            low, high = (middle, high) if below else (low, middle)
        return float(np.exp(high))
    bounds = Ranges(evaluator)(node)
    bound = bounds.low if share < 0.5 else bounds.high if share > 0.5 else (bounds.low * bounds.high) ** 0.5
    return bound if 0 < bound < np.inf else None


def spread_out(points: np.ndarray, count: int) -> np.ndarray:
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
    return 1e-5


def choose_basis(domain: Points, points: np.ndarray, evaluator: Evaluator) -> Basis:
    count, period = len(points), evaluator.number(domain.period)
    if period is not None and (basis := next(filter(None, _approximations(domain, points, period, evaluator)), None)):
        return basis
    if count <= _MOST_EXACT:
        return Basis(np.arange(count))
    reason = f"neither {_MOST_KNOTS:,} knots nor {_WIDTHS[-1]} neighbours come within {TOLERATED:.0%} of it"
    reason = "its period is not fixed" if period is None else reason
    raise DataError(
        f"`{domain.process}` is a Gaussian process at {count:,} distinct points; an exact one takes {_MOST_EXACT:,}, "
        f"and {reason}",
        f"round {', '.join(domain.names)} more coarsely, use a rougher covariance such as `Matern32`, "
        "or narrow the range's prior",
    )


def _likely_ranges(domain: Points, points: np.ndarray, evaluator: Evaluator) -> np.ndarray:
    """The shortest, the usual and the longest that the priors expect, or failing those a guess from the points."""
    spans = np.ptp(domain.correlation.placed(points), axis=0)
    widest = {node: spans[[each is node for each in domain.ranges]].max() or 1 for node in domain.ranges}
    guesses = {_PRIOR_SHARE: 0.05, 0.5: 0.2, 1 - _PRIOR_SHARE: 1.0}
    found = [
        {node: _quantile(node, share, evaluator) or guess * span for node, span in widest.items()}
        for share, guess in guesses.items()
    ]
    return np.array([[each[node] for node in domain.ranges] for each in found])


def _approximations(domain: Points, points: np.ndarray, period: float, evaluator: Evaluator) -> Iterator[Basis | None]:
    """The best first. Each component would keep a value at every point, and a curve needs few knots."""
    count, is_shared_map = len(points), domain.owner[0] is None and len(domain.inputs) > 1
    is_learnt = not all(each.known for each in domain.parameters)
    if count <= ((_QUICK_EXACT if domain.owner[0] is None else _CHEAP_EXACT) if is_learnt else _ALWAYS_EXACT):
        return
    ranges = _likely_ranges(domain, points, evaluator)
    if is_learnt and count <= _CHEAP_EXACT:
        yield by_neighbours(domain, points, ranges, period)
        return
    ladder = {size: _enough(size, count) for size in _LADDER if 2 * size <= count}
    rough = {_LADDER[-1]: TOLERATED} if count > 2 * _CHEAP_EXACT else {}
    yield _at_knots(domain, points, ranges[0], period, ladder if is_shared_map else ladder | rough)
    if count > _CHEAP_EXACT:
        yield by_neighbours(domain, points, ranges, period)
    most = {_MOST_KNOTS: TOLERATED} if count > _MOST_EXACT else {}
    yield _at_knots(domain, points, ranges[0], period, rough | most)


def _at_knots(
    domain: Points, points: np.ndarray, ranges: np.ndarray, period: float, tolerances: dict[int, float]
) -> Basis | None:
    embedded = domain.correlation.embedded(points, ranges, period)
    sample, order = embedded[:: max(1, len(points) // 2000)], spread_out(embedded, max(tolerances, default=0))
    for size, tolerance in tolerances.items():
        if _kriged(domain, sample, embedded[order[:size]])[2].mean() <= tolerance:
            knots = np.sort(order[:size])
            neighbours, weights, errors = _kriged(domain, embedded, embedded[knots])
            return Basis(knots, neighbours, weights, ranges, errors)
    return None


def _enough_neighbours(width: int, points: int) -> float:
    """The mean error at which to stop. The work grows with the cube of the width, so few points can afford more."""
    if points <= _CHEAP_EXACT:  # it must be as good as the exact process, and quicker
        return 0.1 / points if width <= 30 else -np.inf
    is_costly = width >= (20 if 2 * points > _MANY_POINTS else 30)
    return TOLERATED if is_costly else 0.005 * min(points / _MANY_POINTS, 1)


def by_neighbours(domain: Points, points: np.ndarray, ranges: np.ndarray, period: float) -> Nearest | None:
    """Neighbours are nearest at the usual ranges, so a width is also tried with each range alone far from that."""
    correlation, (shortest, usual, longest) = domain.correlation, ranges
    embedded = correlation.embedded(points, usual, period)
    order = coarse_to_fine(embedded)
    trial = Trial(embedded[order])

    def worst(settings: list[np.ndarray]) -> np.ndarray:
        distinct = (correlation.embedded(points[order], each, period) for each in np.unique(settings, axis=0))
        return np.max([trial.errors(correlation, each, JITTER) for each in distinct], axis=0)

    alone = [[each is node for each in domain.ranges] for node in dict.fromkeys(domain.ranges)]
    errors = worst(list(ranges))
    uneven = worst([np.choose(own, [usual, end]) for own in alone for end in (shortest, longest)])
    for width in _WIDTHS:
        error = errors[width - 1]
        if max(error, uneven[width - 1] * (width < 30)) <= _enough_neighbours(width, len(points)):
            parents = nearest_earlier(embedded[order], width, np.arange(len(points)))
            return Nearest(
                np.arange(len(points)), order=order, parents=parents, usual=np.append(usual, period), error=error
            )
    return None
