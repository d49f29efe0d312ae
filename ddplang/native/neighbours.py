"""A Gaussian process in which each point is given only its nearest earlier ones.

Its precision is U'U for a sparse triangle U, so every cost is linear in the points. Here they are in that order, and
only the values that a chain keeps are in the design's. A new point is drawn as in `ddplang.native.fields`, but is
kriged from its nearest fitted points alone.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.design.fields import JITTER
from ddplang.native.fields import BANDS, correlate, draw_wave, embed, sine_of_turns
from ddplang.native.jit import Entry, helper, shifted, stack
from ddplang.native.lanes import LANES, load, spread, store
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.memory import Field
from ddplang.native.processes import tune
from ddplang.native.random import draw_normals, draw_uniform, fold
from ddplang.native.sparse import Triangle
from ddplang.native.structs import Floats, Ints

_FAR = 1e50
_BLOCK = 512
_ROUNDING = 0.08  # of a log range


class NeighbourField(Field):
    order: Ints
    root: Triangle  # U, for an sd of 1
    last_root: Triangle  # a rejected proposal comes back to it
    rooted: Floats  # the parameters of the first, and then of the second
    usual: Floats  # parameters, from which ranges are rounded
    krigings: list[Triangle]  # the further rows of U, for the new points, at some rounded ranges
    kriging_keys: Ints
    kriging_count: int
    needed: Ints  # the points that those rows read
    needed_count: int
    lanes: Floats

    def in_order(self, values: Floats, out: Floats) -> None:
        for i in range(self.knots):
            out[i] = values[self.order[i]]

    def put_back(self, ordered: Floats, values: Floats) -> None:
        for i in range(self.knots):
            values[self.order[i]] = ordered[i]


def lanes_size(width: int, axes: int) -> int:
    """Room for a packed triangle of a point and its parents, and for their coordinates."""
    return LANES * ((width + 1) * (width + 2) // 2 + (width + 1) * axes)


@helper
def _row(field: NeighbourField, i: int) -> Floats:
    return shifted(field.lanes, i * (i + 1) // 2 * LANES)


@helper
def _fill_correlations(field: NeighbourField, rows: Triangle, first: int, offset: int) -> None:
    """For each lane's parents and then its own point. One that has too few parents gets some that are far away."""
    width, stride, coordinates = rows.width, (rows.width + 1) * LANES, _row(field, rows.width + 1)
    for axis in range(field.axes):
        source, target = field.embedded[axis], shifted(coordinates, axis * stride)
        for lane in range(LANES):
            row = min(first + lane, rows.size - 1)
            parents = shifted(rows.parents, row * width)
            for k in range(width):
                target[k * LANES + lane] = source[parents[k]] if k < offset + row else _FAR * (k + 1)
            target[width * LANES + lane] = source[offset + row]
    for i in range(width + 1):
        squares = _row(field, i)
        for j in range(i + 1):
            total = spread(0.0)
            for axis in range(field.axes):
                gap = load(coordinates, axis * stride + i * LANES) - load(coordinates, axis * stride + j * LANES)
                total = total + gap * gap
            store(squares, j * LANES, total)
    correlate(field, field.lanes, (width + 1) * (width + 2) // 2 * LANES)


@helper
def _regress(field: NeighbourField, rows: Triangle, offset: int) -> None:
    """Fills rows of U, of which the first is that of the point at `offset`. Each lane works on one of them."""
    width, last = rows.width, _row(field, rows.width)
    for first in range(0, rows.size, LANES):
        _fill_correlations(field, rows, first, offset)
        for j in range(width + 1):  # Cholesky's factor, with the reciprocals of its diagonal
            above = _row(field, j)
            pivot = shifted(above, j * LANES)
            store(pivot, 0, spread(1 + JITTER) - _products(above, above, j))
            for lane in range(LANES):
                pivot[lane] = 1 / np.sqrt(pivot[lane])
            for i in range(j + 1, width + 1):
                row = _row(field, i)
                store(row, j * LANES, (load(row, j * LANES) - _products(row, above, j)) * load(pivot, 0))
        for j in range(width - 1, -1, -1):  # the last row becomes the kriging weights
            above = _row(field, j)
            weight = load(last, j * LANES) * load(above, j * LANES)
            store(last, j * LANES, weight)
            for k in range(j):
                store(last, k * LANES, load(last, k * LANES) - weight * load(above, k * LANES))
        for lane in range(min(LANES, rows.size - first)):
            rows.diagonal[first + lane] = own = last[width * LANES + lane]
            entries = shifted(rows.entries, (first + lane) * width)
            for k in range(width):
                entries[k] = -own * last[k * LANES + lane]


@helper
def _products(a: Floats, b: Floats, count: int) -> Any:
    total = spread(0.0)
    for k in range(count):
        total = total + load(a, k * LANES) * load(b, k * LANES)
    return total


@helper
def _is_rooted(field: NeighbourField) -> bool:
    is_same = True
    for k in range(field.columns + 1):
        is_same &= field.rooted[k] == field.parameters[k]
    return is_same


@helper
def _bring_root_up_to_date(field: NeighbourField) -> None:
    if _is_rooted(field):
        return
    count = field.columns + 1
    field.root, field.last_root = field.last_root, field.root
    for k in range(count):
        field.rooted[k], field.rooted[count + k] = field.rooted[count + k], field.rooted[k]
    if not _is_rooted(field):
        _regress(field, field.root, 0)
        copy(field.parameters, field.rooted, count)
    field.log_determinant = -field.root.log_determinant()


@Entry
def factorise(field: NeighbourField) -> float:
    """With new points, U waits until a prior draw needs it."""
    embed(field, field.parameters)
    if field.size == field.knots:
        _bring_root_up_to_date(field)
    field.version += 1
    return 0.0


@Entry
def distance(field: NeighbourField, values: Floats) -> float:
    _bring_root_up_to_date(field)
    field.in_order(values, field.work)
    field.root.multiply(field.work)
    return dot(field.work, field.work, field.knots)


@helper
def _draw_path(field: NeighbourField, path: Floats, key: int, sd: float, draw_key: int) -> None:
    """At the needed points. A wave with normal multiples of its sine and cosine has a Rayleigh height and any phase."""
    axes = field.axes
    steps, heights, phases = stack(BANDS * axes), stack(BANDS), stack(BANDS)
    coordinates, turns, sums = stack(_BLOCK * axes), stack(_BLOCK), stack(_BLOCK)
    for band in range(BANDS):
        amplitude = draw_wave(field, fold(draw_key, field.tag), band, shifted(steps, band * axes))
        heights[band] = sd * amplitude * np.sqrt(-2 * np.log(draw_uniform(fold(key, 2 * band))))
        phases[band] = draw_uniform(fold(key, 2 * band + 1))
    for first in range(0, field.needed_count, _BLOCK):
        count, points = min(_BLOCK, field.needed_count - first), shifted(field.needed, first)
        for axis in range(axes):
            for i in range(count):
                coordinates[axis * _BLOCK + i] = field.embedded[axis][points[i]]
        fill(sums, count, 0.0)
        for band in range(BANDS):
            fill(turns, count, phases[band])
            for axis in range(axes):
                step, along = steps[band * axes + axis], shifted(coordinates, axis * _BLOCK)
                for i in range(count):
                    turns[i] += step * along[i]
            height = heights[band]
            for i in range(count):
                sums[i] += height * sine_of_turns(turns[i])
        for i in range(count):
            path[points[i]] = sums[i]


@helper
def _kriging(field: NeighbourField) -> Triangle:
    """The weights hardly depend on the ranges, so those are rounded to let draws share them."""
    rounded, key, place = stack(field.columns + 1), 0, 0
    copy(field.parameters, rounded, field.columns + 1)
    for k in range(field.columns):
        steps = int(np.floor(np.log(field.parameters[k] / field.usual[k]) / _ROUNDING + 0.5))
        rounded[k], key, place = field.usual[k] * np.exp(steps * _ROUNDING), fold(key, steps), 30 * place + steps
    kriging = field.krigings[place % field.kriging_count]
    if field.kriging_keys[place % field.kriging_count] != key:
        field.kriging_keys[place % field.kriging_count] = key
        embed(field, rounded)
        _regress(field, kriging, field.knots)
        embed(field, field.parameters)
    return kriging


@Entry
def complete(field: NeighbourField, values: Floats, key: int, sd: float, draw_key: int) -> float:
    """Draws the fitted points if they are NaN, and any new points."""
    knots, path = field.knots, field.work
    if np.isnan(values[0]):
        _bring_root_up_to_date(field)
        draw_normals(path, knots, fold(key, 0), sd)
        field.root.solve(path)
        field.put_back(path, values)
    if field.size == knots:
        return 0.0
    kriging = _kriging(field)
    _draw_path(field, path, fold(key, 1), sd, draw_key)
    for k in range(field.needed_count - kriging.size):
        path[field.needed[k]] -= values[field.order[field.needed[k]]]
    for row in range(kriging.size):
        values[knots + row] = path[knots + row] + kriging.gathered(row, path) / kriging.diagonal[row]
    return 0.0


@Entry
def given_the_rest(field: NeighbourField, parameters: Floats, values: Floats, means: Floats, sds: Floats) -> None:
    """The law of the process at each point, given its values at all the others, if its sd were 1."""
    tune(field, parameters)
    root, size, ordered = field.root, field.knots, field.work
    field.in_order(values, ordered)
    root.multiply_twice(ordered, 1.0, means)
    for i in range(size):
        sds[i] = root.diagonal[i] ** 2
        for k in range(i * root.width, (i + 1) * root.width):
            sds[root.parents[k]] += root.entries[k] ** 2
    for i in range(size):
        ordered[i] -= means[i] / sds[i]
    field.put_back(ordered, means)
    for i in range(size):
        ordered[i] = 1 / np.sqrt(sds[i])
    field.put_back(ordered, sds)
