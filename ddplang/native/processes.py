"""Orders, splines and Gaussian processes, for generated code to call.

The descriptions of the first two are float arrays made by the design.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, inline, invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill
from ddplang.native.memory import Field
from ddplang.native.random import draw_normal, draw_normal_between, fold
from ddplang.native.special import INF
from ddplang.native.structs import Floats

_REJECTION_ATTEMPTS = 50
_LARGEST_KEY = 2**63 - 1


@helper
def climb(values: Floats, starts: Floats, steps: Floats, links: Floats) -> None:
    """`links` holds the numbers of cells and of links, then each link as in `ddplang.ir.graph.Link`."""
    fill(values, int(links[0]), -INF)
    for k in range(int(links[1])):
        link = shifted(links, 2 + 4 * k)
        cell, source, step = int(link[0]), int(link[1]), int(link[2])
        value = values[source] if source >= 0 else starts[-1 - source]
        if step >= 0:
            value += link[3] * steps[step]
        if not value <= values[cell]:
            values[cell] = value


@helper
def ties(origins: Floats, starts: Floats, steps: Floats, links: Floats) -> None:
    """Cells that only zero steps separate get the same number. A step too small to change a sum still counts."""
    values = stack(int(links[0]))
    climb(values, starts, steps, links)
    for k in range(int(links[1])):
        link = shifted(links, 2 + 4 * k)
        cell, source, step = int(link[0]), int(link[1]), int(link[2])
        size = steps[step] if step >= 0 else 0.0
        if (values[source] if source >= 0 else starts[-1 - source]) + link[3] * size == values[cell]:
            origins[cell] = cell if size != 0 else origins[source] if source >= 0 else source


@helper
def spline_at(coefficients: Floats, description: Floats, x: float) -> float:
    """De Boor's rule. `description` holds the degree, the number of padded knots, and those knots."""
    degree, count, knots = int(description[0]), int(description[1]), shifted(description, 2)
    x = min(max(x, knots[0]), knots[count - 1])
    span = degree
    while span < count - degree - 2 and x >= knots[span + 1]:
        span += 1
    points = stack(4)
    for j in range(degree + 1):
        points[j] = coefficients[span - degree + j]
    for level in range(1, degree + 1):
        for j in range(degree, level - 1, -1):
            left, right = knots[span - degree + j], knots[span + 1 - level + j]
            points[j] = points[j - 1] + (x - left) / (right - left) * (points[j] - points[j - 1])
    return points[degree]


@helper
def tune(field: Field, parameters: Floats) -> Field:
    """Factors a Gaussian process for these ranges and period, unless that has been done."""
    changed = False
    for k in range(field.columns + 1):
        changed |= field.parameters[k] != parameters[k]
        field.parameters[k] = parameters[k]
    if changed and field.knots:
        invoke(field.factorise, field)
    return field


@helper
def field_log_determinant(field: Field) -> float:
    return field.log_determinant


@helper
def field_distance(field: Field, values: Floats) -> float:
    """The squared length of the standard normals behind these values, if the sd were 1."""
    return invoke(field.distance, field, values)


@helper
def draw_field(values: Floats, field: Field, key: int, sd: float, draw_key: int) -> None:
    invoke(field.complete, field, values, key, sd, draw_key)


@inline
def interpolate(values: Floats, field: Field, point: float) -> float:
    taps = field.taps
    if taps == 1:
        return values[int(point)]
    total, neighbours, weights = (
        0.0,
        shifted(field.neighbours, int(point) * taps),
        shifted(field.weights, int(point) * taps),
    )
    tap = 0
    while tap < taps:
        total += weights[tap] * values[neighbours[tap]]
        tap += 1
    return total


# An ordered normal is described by: the numbers of cells and edges, each edge's lower and upper cell,
# the cells from lowest to highest, the mean, the precision matrix, the covariance's Cholesky factor,
# and the number of Gibbs sweeps that a draw takes.


@helper
def _obeys(values: Floats, law: Floats) -> bool:
    obeys = True
    for k in range(int(law[1])):
        obeys &= values[int(law[2 + 2 * k])] <= values[int(law[3 + 2 * k])]
    return obeys


@helper
def _pull(values: Floats, law: Floats, cell: int) -> float:
    """One entry of precision * (values - mean)."""
    size = int(law[0])
    mean = shifted(law, 2 + 2 * int(law[1]) + size)
    row, total = shifted(mean, size + cell * size), 0.0
    for j in range(size):
        total += row[j] * (values[j] - mean[j])
    return total


@helper
def ordered_normal_log_density(values: Floats, law: Floats) -> float:
    """Up to a constant."""
    size, total = int(law[0]), 0.0
    mean = shifted(law, 2 + 2 * int(law[1]) + size)
    for cell in range(size):
        total -= (values[cell] - mean[cell]) * _pull(values, law, cell) / 2
    return total if _obeys(values, law) else -INF


@helper
def _draw_freely(values: Floats, key: int, law: Floats) -> None:
    size = int(law[0])
    mean, noise = shifted(law, 2 + 2 * int(law[1]) + size), stack(size)
    for i in range(size):
        noise[i] = draw_normal(fold(key, i))
        values[i] = mean[i] + dot(shifted(mean, size + (size + i) * size), noise, i + 1)


@helper
def _sort_and_sweep(values: Floats, key: int, law: Floats, coupled: bool) -> None:
    """Where runs are `coupled`, a larger uniform always gives a larger value, which draws them together."""
    size, edges = int(law[0]), int(law[1])
    upwards = shifted(law, 2 + 2 * edges)
    precision = shifted(upwards, 2 * size)
    for i in range(0 if _obeys(values, law) else size):
        for j in range(i + 1, size):
            low, high = int(upwards[i]), int(upwards[j])
            if values[high] < values[low]:
                values[low], values[high] = values[high], values[low]
    for sweep in range(int(precision[2 * size * size])):
        sweep_key = fold(key, _REJECTION_ATTEMPTS + sweep)
        for cell in range(size):
            below, above = -INF, INF
            for k in range(edges):
                low, high = int(law[2 + 2 * k]), int(law[3 + 2 * k])
                below = max(below, values[low]) if high == cell else below
                above = min(above, values[high]) if low == cell else above
            sd = precision[cell * size + cell] ** -0.5
            centre = values[cell] - _pull(values, law, cell) * sd * sd
            least, most, own_key = (below - centre) / sd, (above - centre) / sd, fold(sweep_key, cell)
            z = draw_normal_between(_LARGEST_KEY - own_key if coupled and least > -most else own_key, least, most)
            values[cell] = min(max(centre + sd * z, below), above)
        # Moving all cells together keeps the order, and undoes the slow drift of one-at-a-time draws.
        weight, pull = 0.0, 0.0
        for cell in range(size):
            pull += _pull(values, law, cell)
            for j in range(size):
                weight += precision[cell * size + j]
        shift = draw_normal(fold(sweep_key, size)) / np.sqrt(weight) - pull / weight
        for cell in range(size):
            values[cell] += shift


@helper
def draw_ordered_normal(values: Floats, key: int, law: Floats) -> None:
    """Exact by rejection where that works; otherwise a sorted free draw followed by Gibbs sweeps."""
    for attempt in range(_REJECTION_ATTEMPTS):
        _draw_freely(values, fold(key, attempt), law)
        if _obeys(values, law):
            return
    _sort_and_sweep(values, key, law, False)


@Entry
def couple_ordered_normals(ends: Floats, pairs: int, law: Floats) -> float:
    """Sweeps each of some free draws and, with the same random numbers, a finished one."""
    size = int(law[0])
    for pair in range(pairs):
        fresh, finished = shifted(ends, 2 * pair * size), shifted(ends, (2 * pair + 1) * size)
        _draw_freely(fresh, fold(1, pair), law)
        if pair:
            copy(shifted(ends, (2 * pair - 1) * size), finished, size)
        else:
            draw_ordered_normal(finished, fold(0, 0), law)
        _sort_and_sweep(fresh, fold(2, pair), law, True)
        _sort_and_sweep(finished, fold(2, pair), law, True)
    return 0.0
