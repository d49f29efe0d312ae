"""Gaussian processes: their factors, prior draws, and values at new points.

A process is kept at its knots. At a new point it is a random path plus the kriged gap between the knots'
values and that path. The path is a sum of waves drawn from the spectral density by the slot's own key, so
a draw is one function of the columns, whichever points are asked for, with exactly the right covariance.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types

from ddplang.design.fields import JITTER
from ddplang.native.blas import factor_in_place, invert_from_factor
from ddplang.native.jit import Entry, helper, inline, polynomial, primitive, shifted, stack, stack_singles
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed
from ddplang.native.memory import Field
from ddplang.native.random import draw_normal, draw_normals, draw_uniform, fold
from ddplang.native.special import NAN, exp
from ddplang.native.structs import Floats, Singles

# Frequencies come one from each band of the spectrum, with FINE to choose from in each.
BANDS, FINE = 64, 64

_sine_series = polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(12)])


@inline
def sine_of_turns(turns: float) -> float:
    angle = 2 * np.pi * (turns - np.floor(turns + 0.5))
    return angle * _sine_series(angle * angle)


@helper
def correlate(field: Field, squares: Floats, count: int) -> None:
    """Replaces squared distances by correlations."""
    scale, linear, quadratic = field.scale, field.linear, field.quadratic
    for j in range(count):
        s = scale * np.sqrt(squares[j]) if scale > 0 else squares[j] / 2
        squares[j] = (1 + s * (linear + s * quadratic)) * exp(-s)


@helper
def _correlations(field: Field, point: int, first: int, count: int, out: Floats) -> None:
    """Between one point and `count` others from `first` on."""
    fill(out, count, 0.0)
    for axis in range(field.axes):
        own, coordinates = field.embedded[axis][point], shifted(field.embedded[axis], first)
        for j in range(count):
            out[j] += (coordinates[j] - own) ** 2
    correlate(field, out, count)


@helper
def embed(field: Field, parameters: Floats) -> None:
    """For these ranges and period."""
    wrapped = field.axes - field.columns
    for column in range(field.columns):
        points, reach = field.points[column], parameters[column]
        for i in range(field.size):
            if column < field.columns - wrapped:
                field.embedded[column][i] = points[i] / reach
            else:
                turns = points[i] / parameters[field.columns]
                field.embedded[column][i] = sine_of_turns(turns + 0.25) / reach
                field.embedded[wrapped + column][i] = sine_of_turns(turns) / reach


@Entry
def factorise(field: Field) -> float:
    knots = field.knots
    embed(field, field.parameters)
    for i in range(knots):
        _correlations(field, i, 0, i, shifted(field.factor, i * knots))
        field.factor[i * knots + i] = 1 + JITTER
    field.log_determinant = NAN if factor_in_place(field.factor, knots) else 0.0
    for i in range(knots):
        field.log_determinant += np.log(field.factor[i * knots + i])
    field.version += 1
    return 0.0


@Entry
def distance(field: Field, values: Floats) -> float:
    copy(values, field.work, field.knots)
    solve_square(field.factor, field.work, field.knots)
    return dot(field.work, field.work, field.knots)


@helper
def inverse_of(field: Field) -> Floats:
    if field.inverse_version != field.version:
        copy(field.factor, field.inverse, field.knots * field.knots)
        invert_from_factor(field.inverse, field.knots)
        field.inverse_version = field.version
    return field.inverse


@helper
def colour(field: Field, values: Floats, sd: float) -> None:
    """Turns independent standard normals into values of the process, in place."""
    for i in range(field.knots - 1, -1, -1):
        values[i] = sd * dot(shifted(field.factor, i * field.knots), values, i + 1)


@helper
def draw_at_knots(field: Field, values: Floats, key: int, sd: float) -> None:
    draw_normals(values, field.knots, key, 1.0)
    colour(field, values, sd)


@helper
def draw_wave(field: Field, key: int, band: int, steps: Floats) -> float:
    """Gives its amplitude, and fills `steps` with its turns for a unit of each axis."""
    band_key, length = fold(key, band), 0.0
    for axis in range(field.axes):
        steps[axis] = draw_normal(fold(band_key, axis))
        length += steps[axis] ** 2
    choice = band * FINE + int(draw_uniform(band_key) * FINE)
    for axis in range(field.axes):
        steps[axis] *= field.frequencies[choice] / (2 * np.pi * np.sqrt(length))
    return field.amplitudes[choice]


@primitive(lambda numbers: numbers.view(np.float32))
def _as_singles(typing: Any, numbers: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float32)(numbers), emit


@helper
def wave_stride(size: int) -> int:
    """The points, and enough more that no loop has a remainder."""
    return (size + 31) & -32


@helper
def _wave(field: Field, row: int) -> Singles:
    """The sine and the cosine of each band, and last their sum. Single precision halves the time that this takes."""
    return shifted(_as_singles(field.waves), row * wave_stride(field.size))


@helper
def _draw_waves(field: Field, key: int) -> None:
    steps, turns, size = stack(field.axes), field.work, field.size
    for band in range(BANDS):
        amplitude = draw_wave(field, key, band, steps)
        sines, cosines = _wave(field, 2 * band), _wave(field, 2 * band + 1)
        fill(turns, size, 0.0)
        for axis in range(field.axes):
            coordinates, step = field.embedded[axis], steps[axis]
            for i in range(size):
                turns[i] += step * coordinates[i]
        for i in range(size):
            sines[i] = amplitude * sine_of_turns(turns[i])
            cosines[i] = amplitude * sine_of_turns(turns[i] + 0.25)


@helper
def _draw_path(field: Field, path: Floats, key: int, sd: float) -> None:
    normals, multiples, sums = stack(2 * BANDS), stack_singles(2 * BANDS), _wave(field, 2 * BANDS)
    draw_normals(normals, 2 * BANDS, key, 1.0)
    copy(normals, multiples, 2 * BANDS)
    for i in range(wave_stride(field.size)):
        sums[i] = 0
    _add_rows(sums, wave_stride(field.size), _wave(field, 0), multiples, 2 * BANDS)
    for i in range(field.size):
        path[i] = sd * sums[i]


@helper
def _add_rows(out: np.ndarray, size: int, rows: np.ndarray, multiples: np.ndarray, count: int) -> None:
    """Four rows at a time, since storing the sums is what takes the time."""
    whole = count - count % 4
    for k in range(0, whole, 4):
        a, b, c, d = multiples[k], multiples[k + 1], multiples[k + 2], multiples[k + 3]
        p, q = shifted(rows, k * size), shifted(rows, (k + 1) * size)
        r, s = shifted(rows, (k + 2) * size), shifted(rows, (k + 3) * size)
        for i in range(size):
            out[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for k in range(whole, count):
        a, p = multiples[k], shifted(rows, k * size)
        for i in range(size):
            out[i] += a * p[i]


@helper
def _extend(field: Field, values: Floats, key: int, sd: float, draw_key: int) -> None:
    knots, size, path = field.knots, field.size, field.work
    if field.cross_version != field.version:
        for knot in range(knots):
            _correlations(field, knot, knots, size - knots, shifted(field.cross, knot * (size - knots)))
    if field.cross_version != field.version or field.waves_key != draw_key:
        _draw_waves(field, fold(draw_key, field.tag))
    field.cross_version, field.waves_key = field.version, draw_key
    _draw_path(field, path, key, sd)
    for i in range(knots):
        path[i] = values[i] - path[i]
    solve_square(field.factor, path, knots)
    solve_transposed(field.factor, path, knots)
    _add_rows(shifted(path, knots), size - knots, field.cross, path, knots)
    copy(shifted(path, knots), shifted(values, knots), size - knots)


@Entry
def complete(field: Field, values: Floats, key: int, sd: float, draw_key: int) -> float:
    """Draws the knots if they are NaN, and any new points."""
    if field.knots and np.isnan(values[0]):
        draw_at_knots(field, values, fold(key, 0), sd)
    if field.size > field.knots:
        _extend(field, values, fold(key, 1), sd, draw_key)
    return 0.0
