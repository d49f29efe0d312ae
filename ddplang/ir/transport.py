"""Writes a value as a function of standard numbers, which have about the same law whatever the parameters are.

The sampler holds these numbers while parameters and components change, and integrals take their nodes in them. Each
map comes with its Jacobian, so how well it suits a law decides speed, and never the answer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import family_of
from ddplang.ir.dependence import in_order, parents
from ddplang.ir.likelihood import pieces, unobserved_piece
from ddplang.ir.model import Kernel, Program, Unobserved
from ddplang.symbolic.arrays import Matrix, Vector, cholesky
from ddplang.symbolic.derivatives import NoDerivative, derivative
from ddplang.symbolic.expr import (
    INF,
    NEG_INF,
    ONE,
    ZERO,
    Expr,
    call,
    exp,
    log,
    log1m,
    maximum,
    minimum,
    total,
    unrefined,
    where,
)
from ddplang.symbolic.loops import sum_over


class Site(NamedTuple):
    """What the rows say of a value u, in normal form: their log likelihood is near pull'u - u' precision u / 2.

    The pull may be a linear function of some `coefficients`, so that the value makes way when one of them changes.
    """

    pull: Vector
    precision: Matrix

    @staticmethod
    def width(size: int, coefficients: int = 0) -> int:
        return size + size * (size + 1) // 2 + size * coefficients

    @staticmethod
    def of(size: int, number: Callable[[int], Expr], coefficients: Sequence[Expr]) -> Site:
        """From its `width` numbers: the pull, the lower triangle of the precision, and the pull's slopes."""
        lower = [[number(size + i * (i + 1) // 2 + j) for j in range(i + 1)] for i in range(size)]
        precision = tuple(tuple(lower[max(i, j)][min(i, j)] for j in range(size)) for i in range(size))
        slopes = [[number(Site.width(size, j) + i) for j in range(len(coefficients))] for i in range(size)]
        return Site(tuple(number(i) + _dot(slopes[i], coefficients) for i in range(size)), precision)


def likelihood_of(program: Program, unobserved: Unobserved) -> Expr:
    """A row's terms in the laws that read it."""
    readers = [each for each in in_order(program) if unobserved in parents(program, each.law.arguments)]
    terms = (
        each
        for giver in readers
        for each in (pieces(giver) if isinstance(giver, Kernel) else [unobserved_piece(giver)])
    )
    return total(
        reduce(lambda body, index: sum_over(index, body), each.across, where(each.only_if, unrefined(each.value), 0))
        for each in terms
    )


def site_numbers(program: Program, unobserved: Unobserved, coefficients: Sequence[Expr] = ()) -> list[Expr]:
    """One row's part of a site, from the slope and curvature of its likelihood at the present value."""
    likelihood, reads = likelihood_of(program, unobserved), unobserved.reads
    try:
        slopes = [derivative(likelihood, read) for read in reads]
        curvature = [[-derivative(slope, read) for read in reads] for slope in slopes]
        crossed = [[derivative(slope, each) for each in coefficients] for slope in slopes]
    except NoDerivative:
        return [ZERO] * Site.width(len(reads), len(coefficients))
    pull = [slopes[i] + _dot(curvature[i], reads) - _dot(crossed[i], coefficients) for i in range(len(reads))]
    triangle = [entry for i, row in enumerate(curvature) for entry in row[: i + 1]]
    return pull + triangle + [entry for column in _transposed(crossed) for entry in column]


def centre_and_spread(law: Distribution) -> tuple[Expr, Expr]:
    """Roughly, on the scale on which a draw is kept."""
    family = family_of(law)
    assert isinstance(family, Family)
    named = dict(zip(family.parameters(), family.arguments, strict=True))
    centre, spread = named.get("mean") or named.get("location"), named.get("sd") or named.get("scale")
    if centre and spread:
        return centre, spread
    usual = log(spread) if spread and law.scale == "log" else ZERO
    with suppress(NotImplementedError):
        mean, variance = family.mean(), family.variance()
        if law.scale == "log":
            variance = call("log1p", variance / mean**2)
            mean = log(mean) - variance / 2
        elif law.scale == "logit":
            mean, variance = log(mean) - log1m(mean), call("log1p", variance / (mean * (1 - mean)) ** 2)
        exists = (call("abs", mean) + variance < INF) * (variance > 0)
        return where(exists, mean, usual), where(exists, variance**0.5, ONE)
    return usual, ONE


def on_scale(law: Distribution, value: Expr) -> Expr:
    return {"identity": value, "log": log(value), "logit": log(value) - log1m(value)}[law.scale]


def off_scale(law: Distribution, stored: Expr) -> Expr:
    return {"identity": stored, "log": exp(stored), "logit": call("logistic", stored)}[law.scale]


def stored_bounds(law: Distribution, limits: tuple[Expr, Expr] | None = None) -> tuple[Expr, Expr]:
    low, high = law.bounds
    if limits:
        low, high = maximum(low, limits[0]), minimum(high, limits[1])
    return (low, high) if law.scale == "identity" else (on_scale(law, low), on_scale(law, high))


def is_unbounded(unobserved: Unobserved) -> bool:
    """Whether its stored numbers can be anywhere, so that a site can guide them."""
    law = unobserved.law
    if not isinstance(law, Distribution):
        return True
    return not law.discrete and stored_bounds(law, unobserved.limits) == (NEG_INF, INF)


def transport_of(
    unobserved: Unobserved, site: Callable[[int], Expr] = lambda _: ZERO, coefficients: Sequence[Expr] = ()
) -> Transport | Spanning:
    """Of a continuous value. `site` gives the numbers of its site, if it is unbounded."""
    if is_unbounded(unobserved):
        return Transport(unobserved, Site.of(len(unobserved.variables), site, coefficients))
    assert isinstance(unobserved.law, Distribution)
    return Spanning(unobserved.law.finite, unobserved.limits)


class Spanning:
    """Covers the support of a continuous law as a standard number covers the line. Its bounds may be infinite.

    Beside one bound, the gap from it grows as an exponential at first, and in a straight line further out.
    """

    def __init__(self, law: Distribution, limits: tuple[Expr, Expr] | None = None) -> None:
        (self.centre, self.spread), (self.low, self.high) = centre_and_spread(law), stored_bounds(law, limits)
        inwards = where(self.low > NEG_INF, self.centre - self.low, self.high - self.centre)
        self.reach = self.spread + maximum(inwards, 0)

    def _by_bounds(self, both: Expr, lower: Expr, upper: Expr, neither: Expr) -> Expr:
        has_high = self.high < INF
        return where(self.low > NEG_INF, where(has_high, both, lower), where(has_high, upper, neither))

    def stored(self, standard: Sequence[Expr]) -> Vector:
        [e], low, high = standard, self.low, self.high
        gap, between = self.reach * call("softplus", e), low + (high - low) * call("logistic", e)
        return (self._by_bounds(between, low + gap, high - gap, self.centre + self.spread * e),)

    def standard(self, stored: Sequence[Expr]) -> Vector:
        [v] = stored
        above, below = ((gap / self.reach) for gap in (v - self.low, self.high - v))
        lower, upper = (gap + call("log1mexp", -gap) for gap in (above, below))
        between = log(v - self.low) - log(self.high - v)
        return (self._by_bounds(between, lower, upper, (v - self.centre) / self.spread),)

    def log_jacobian(self, standard: Sequence[Expr]) -> Expr:
        share = call("logistic", standard[0])
        beside_one = log(self.reach) + log(share)
        between = log(self.high - self.low) + log(share) + log1m(share)
        return self._by_bounds(between, beside_one, beside_one, log(self.spread))


class Transport:
    """The affine map from standard numbers to an unobserved value, which a normal law and its site would make exact.

    Write the law as u = c + L w for standard w. With the site (h, J), w has precision P = I + L'JL = RR' and mean
    P^-1 L'(h - Jc), so the standard numbers are e = R'w - R^-1 L'(h - Jc). With no site they are w itself, which is the
    non-centred form; as the site sharpens, holding e comes to holding u, which is the centred one.
    """

    def __init__(self, unobserved: Unobserved, site: Site) -> None:
        law = unobserved.law.finite
        if isinstance(law, Distribution):
            centre, spread = centre_and_spread(law)
            self.centre, self.root = (centre,), ((spread,),)
        else:
            self.centre, self.root = law.mean, cholesky(law.cov)  # type: ignore[assignment]
        columns = _transposed(self.root)
        pulled = [_times(site.precision, column) for column in columns]
        precision = [[_dot(a, b) + (i == j) for j, b in enumerate(pulled)] for i, a in enumerate(columns)]
        self.narrowing = _factor(precision)
        left = [h - each for h, each in zip(site.pull, _times(site.precision, self.centre), strict=True)]
        self.offset = _solve_lower(self.narrowing, _times(columns, left))

    def stored(self, standard: Sequence[Expr]) -> Vector:
        shifted = [a + b for a, b in zip(self.offset, standard, strict=True)]
        upside_down = [row[::-1] for row in _transposed(self.narrowing)[::-1]]
        white = _solve_lower(upside_down, shifted[::-1])[::-1]
        return tuple(a + b for a, b in zip(self.centre, _times(self.root, white), strict=True))

    def standard(self, stored: Sequence[Expr]) -> Vector:
        white = _solve_lower(self.root, [a - b for a, b in zip(stored, self.centre, strict=True)])
        return tuple(a - b for a, b in zip(_times(_transposed(self.narrowing), white), self.offset, strict=True))

    def log_jacobian(self, standard: Sequence[Expr]) -> Expr:
        narrowed = ONE
        for i, row in enumerate(self.narrowing):
            narrowed = narrowed * row[i]
        return total(log(row[i]) for i, row in enumerate(self.root)) - log(narrowed)


# These are spelt out, as a call of a matrix routine in each row would keep the loop from vectorising.


def _dot(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return total(a * b for a, b in zip(left, right, strict=False))


def _times(matrix: Sequence[Sequence[Expr]], vector: Sequence[Expr]) -> Vector:
    return tuple(_dot(row, vector) for row in matrix)


def _transposed(matrix: Sequence[Sequence[Expr]]) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def _solve_lower(lower: Sequence[Sequence[Expr]], vector: Sequence[Expr]) -> list[Expr]:
    found: list[Expr] = []
    for i, (row, entry) in enumerate(zip(lower, vector, strict=True)):
        found.append((entry - _dot(row, found)) * row[i] ** -1)
    return found


def _factor(matrix: Sequence[Sequence[Expr]]) -> list[list[Expr]]:
    lower: list[list[Expr]] = []
    for i, row in enumerate(matrix):
        before = _solve_lower(lower, row[:i])
        lower.append([*before, (row[i] - _dot(before, before)) ** 0.5, *[ZERO] * (len(row) - i - 1)])
    return lower
