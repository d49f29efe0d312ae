"""Averages a function of the response over many rows, at many arguments, where the rows enter through one number.

That number is the kernel's predictor. Each component's predictor and mass are worked out in every row. The function
is then interpolated over the predictor's range at Chebyshev points, so the cost is the rows plus the arguments, and
not their product. The points are doubled until the last coefficients are negligible, and until those of the cdf are
small: it is monotone in the predictor, so nothing narrow can hide between points. Failing that, every row is used.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, choose, helper, invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill, sum_of
from ddplang.native.special import INF, NAN
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import Request, draw_lacking, load_draw, weigh_all

_FIRST_DEGREE, _MOST_DEGREE, _LAST_COEFFICIENTS = 8, 256, 4
# Errors as shares of: the result, in all and for one component; a component's largest value; and its mass.
_TOLERANCE, _EACH, _ROUNDING, _RESOLVED = 1e-6, 1e-8, 1e-11, 1e-4

# The routine gives a tile of the function, then a tile of the cdf. The work holds such a pair for each point.
_PAIR = 2 * TILE
_COSINES = (_MOST_DEGREE + 1) * _PAIR
_PREDICTORS = _COSINES + 2 * _MOST_DEGREE


def work_size(rows: int, slots: int) -> int:
    """After the predictors of the rows come each slot's masses in them."""
    return _PREDICTORS + rows * (1 + slots)


@helper
def _masses(request: Request, slot: int) -> Floats:
    return shifted(request.work, _PREDICTORS + request.rows * (1 + slot))


@helper
def _weigh_rows(request: Request) -> bool:
    """Returns whether there was room. A stick that only later rows need has no mass in the earlier ones."""
    mix, seen = request.chain.mixtures[0], 0
    for first in range(0, request.rows, TILE):
        size, weights = min(TILE, request.rows - first), shifted(request.row_weights, first)
        weigh_all(request, first, first + size)
        if _PREDICTORS + request.rows * (1 + mix.used) > request.work_size:
            return False
        for slot in range(mix.used):
            fill(_masses(request, slot), first if slot >= seen else 0, 0.0)
            masses, terms = shifted(_masses(request, slot), first), mix.terms[slot]
            for i in range(size):
                masses[i] = weights[i] * terms[i]
        seen = mix.used
    return True


@helper
def _run(request: Request, routine: int, slot: int, first: int, last: int, out: Floats) -> None:
    mix = request.chain.mixtures[0]
    invoke(routine, request.chain.memory, mix.offset[slot], mix.data.table, first, last, out)


@helper
def _range(values: Floats, size: int) -> tuple[float, float]:
    """Its centre and half of its length; NaN if a value is. Whole tiles are compared, so that the loop vectorises."""
    lows, highs, low, high = stack(TILE), stack(TILE), INF, -INF
    fill(lows, TILE, INF)
    fill(highs, TILE, -INF)
    for first in range(0, size, TILE):
        tile = shifted(values, first)
        for i in range(min(TILE, size - first)):
            lows[i] = choose(tile[i] < lows[i], tile[i], lows[i])
            highs[i] = choose(tile[i] > highs[i], tile[i], highs[i])
    for i in range(TILE):
        low, high = min(low, lows[i]), max(high, highs[i])
    return (low + high) / 2, NAN if np.isnan(sum_of(values, size)) else (high - low) / 2


@helper
def _cosine(request: Request, degree: int, point: int, order: int) -> float:
    """A Chebyshev polynomial at a point, halved at either end as in the trapezoid rule."""
    value = request.work[_COSINES + (point * order * (_MOST_DEGREE // degree) & (2 * _MOST_DEGREE - 1))]
    return value / 2 if point == 0 or point == degree else value


@helper
def _values(request: Request, degree: int, point: int) -> Floats:
    return shifted(request.work, point * (_MOST_DEGREE // degree) * _PAIR)


@helper
def _errors(request: Request, degree: int, channel: int, errors: Floats) -> None:
    """For each argument, the sum of the sizes of the last coefficients."""
    count, coefficients = request.outputs, stack(TILE)
    fill(errors, count, 0.0)
    for order in range(degree + 1 - _LAST_COEFFICIENTS, degree + 1):
        fill(coefficients, count, 0.0)
        for point in range(degree + 1):
            values, factor = shifted(_values(request, degree, point), channel * TILE), 2 / degree
            factor *= _cosine(request, degree, point, order)
            for i in range(count):
                coefficients[i] += factor * values[i]
        for i in range(count):
            errors[i] += abs(coefficients[i])


@helper
def _interpolate(request: Request, slot: int, centre: float, reach: float, allowed: Floats, errors: Floats) -> int:
    """Gives the degree. The error is infinite for the arguments at which even the highest is not enough."""
    count, peaks, of_cdf, degree = request.outputs, stack(TILE), stack(TILE), _FIRST_DEGREE
    fill(peaks, count, 0.0)
    while True:
        for point in range(degree + 1):
            if point % 2 or degree == _FIRST_DEGREE:
                values = _values(request, degree, point)
                fill(request.predictors, count, centre + reach * np.cos(np.pi * point / degree))
                _run(request, request.routine, slot, 0, count, values)
                for i in range(count):
                    peaks[i] = max(peaks[i], values[i])
        _errors(request, degree, 0, errors)
        _errors(request, degree, 1, of_cdf)
        failures = 0
        for i in range(count):
            passes = (errors[i] <= max(allowed[i], _ROUNDING * peaks[i])) & (of_cdf[i] < _RESOLVED)
            errors[i] = choose(passes, errors[i], INF)
            failures += not passes
        # Another doubling costs about this many values, and an argument that is left costs one for each row.
        if failures * request.rows <= degree * count or degree == _MOST_DEGREE:
            return degree
        degree *= 2


@helper
def _moments(request: Request, slot: int, centre: float, reach: float, degree: int, moments: Floats) -> None:
    """The sum over the rows of the mass times each Chebyshev polynomial after the first, four in each pass."""
    doubled, even, odd = stack(TILE), stack(TILE), stack(TILE)
    fill(moments, degree + 1, 0.0)
    for first in range(0, request.rows, TILE):
        size, masses = min(TILE, request.rows - first), shifted(_masses(request, slot), first)
        predictors = shifted(request.work, _PREDICTORS + first)
        for i in range(size):
            doubled[i] = min(max(2 * (predictors[i] - centre) / reach, -2.0), 2.0)
            even[i], odd[i] = masses[i], masses[i] * doubled[i] / 2
        for order in range(1, degree, 4):
            a, b, c, d = 0.0, 0.0, 0.0, 0.0
            for i in range(size):
                second = doubled[i] * odd[i] - even[i]
                third = doubled[i] * second - odd[i]
                even[i] = doubled[i] * third - second
                a, b, c, d = a + odd[i], b + second, c + third, d + even[i]
                odd[i] = doubled[i] * even[i] - third
            moments[order] += a
            moments[order + 1] += b
            moments[order + 2] += c
            moments[order + 3] += d


@helper
def _by_rows(request: Request, slot: int, argument: float) -> float:
    total, values = 0.0, stack(_PAIR)
    fill(request.argument, min(TILE, request.rows), argument)
    for first in range(0, request.rows, TILE):
        size = min(TILE, request.rows - first)
        copy(shifted(request.work, _PREDICTORS + first), request.predictors, size)
        _run(request, request.routine, slot, 0, size, values)
        total += dot(shifted(_masses(request, slot), first), values, size)
    return total


@helper
def _average(request: Request, slot: int, mass: float, allowed: Floats, out: Floats, errors: Floats) -> None:
    """One component's part of the result, and the error for each unit of its mass."""
    count, predictors, moments = request.outputs, shifted(request.work, _PREDICTORS), stack(_MOST_DEGREE + 1)
    for first in range(0, request.rows, TILE):
        _run(request, request.predictor, slot, first, min(first + TILE, request.rows), shifted(predictors, first))
    centre, reach = _range(predictors, request.rows)
    copy(request.arguments, request.argument, count)
    if not 0 < reach < INF:
        fill(request.predictors, count, centre)
        _run(request, request.routine, slot, 0, count, request.work)
        for i in range(count):
            out[i], errors[i] = mass * request.work[i], 0.0 if reach == 0 else NAN
        return
    degree = _interpolate(request, slot, centre, reach, allowed, errors)
    _moments(request, slot, centre, reach, degree, moments)
    moments[0], moments[degree] = mass / 2, moments[degree] / 2
    fill(out, count, 0.0)
    for point in range(degree + 1):
        values, weight = _values(request, degree, point), 0.0
        for order in range(degree + 1):
            weight += 2 / degree * moments[order] * _cosine(request, degree, point, order)
        for i in range(count):
            out[i] += weight * values[i]
    for i in range(count):
        if errors[i] == INF:
            out[i], errors[i] = _by_rows(request, slot, request.arguments[i]), 0.0


@Entry
def average_draws(request: Request, first: int, last: int, out: Floats) -> float:
    """For one mixture, and no more arguments than a tile or the rows. NaN where the error is too large."""
    mix, count = request.chain.mixtures[0], request.outputs
    expected, allowed, part, errors, bounds = stack(TILE), stack(TILE), stack(TILE), stack(TILE), stack(TILE)
    for k in range(2 * _MOST_DEGREE):
        request.work[_COSINES + k] = np.cos(np.pi * k / _MOST_DEGREE)
    fill(expected, count, 0.0)
    for draw in range(first, last):
        load_draw(request, draw)
        totals, has_room = shifted(out, (draw - first) * count), _weigh_rows(request)
        if request.chain.halted:
            return 0.0
        fill(totals, count, 0.0)
        fill(bounds, count, 0.0 if has_room else INF)
        for slot in range(mix.used if has_room else 0):
            mass = sum_of(_masses(request, slot), request.rows)
            if mass == 0:
                continue
            draw_lacking(mix, request.stored[0], slot)
            for i in range(count):
                allowed[i] = _EACH * max(totals[i], expected[i]) / mass
            _average(request, slot, mass, allowed, part, errors)
            for i in range(count):
                totals[i], bounds[i] = totals[i] + part[i], bounds[i] + mass * errors[i]
        for i in range(count):
            # Results in a tail can change greatly from draw to draw, so the next is expected to be among the least.
            expected[i] = min(2 * expected[i], totals[i]) if expected[i] > 0 else totals[i] if totals[i] > 0 else 0.0
            totals[i] = totals[i] if bounds[i] <= _TOLERANCE * totals[i] else NAN
    return 1.0
