"""Updates of a Gaussian process.

If the update is `exact`, its terms give the slope and negative curvature of the log likelihood in the
process's value at each point. Otherwise they give the log likelihood, and its `slopes` give that, a spare place, and
then the same pairs. The extras give the sd, the ranges and the period.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.native.blas import factor_in_place
from ddplang.native.fields import draw_at_knots, inverse_of
from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed
from ddplang.native.memory import Field
from ddplang.native.processes import field_distance, interpolate, tune
from ddplang.native.special import INF, LOG_ROOT_2PI, NAN
from ddplang.native.structs import Floats
from ddplang.sampler.updates.terms import current, log_target, sum_terms
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

_MAX_SHRINKS = 100
_CHEAP_KNOTS = 48
_LARGE_GAIN = 10
_NEARLY_LEVEL = 0.75


class FieldUpdate(Update):
    field: Field
    exact: int  # whether the likelihood is normal in the process
    integrated: int  # whether a move integrates the process out, which leaves its values stale


class DenseUpdate(FieldUpdate):
    def __init__(self, field: Field, **values: Any) -> None:
        super().__init__(**values, field=field, apply=gaussian_field.address)
        self.work = np.zeros(6 * field.point_count + field.knots * (field.knots + 4))


@helper
def tuned_sd(update: FieldUpdate, focus: Focus) -> float:
    """Brings the factor up to date with the hyperparameters."""
    field = update.field
    sum_terms(update.extras, update.extra_count, focus, field.work, field.columns + 2)
    sd = field.work[0]
    tune(field, shifted(field.work, 1))
    return sd


@helper
def expand(update: FieldUpdate, focus: Focus, sd: float) -> float:
    """Leaves each point's slope and curvature at the start of `work`. Returns the log likelihood if not exact."""
    points, statistics = update.field.point_count, update.work
    if update.exact:
        sum_terms(update.terms, update.term_count, focus, statistics, 2 * points)
        return 0.0
    sum_terms(update.slopes, update.slope_count, focus, statistics, 2 * points + 2)
    total = statistics[0]
    for point in range(points):
        slope, curvature = statistics[2 * point + 2], statistics[2 * point + 3]
        statistics[2 * point] = slope if abs(slope) < INF else 0.0
        statistics[2 * point + 1] = curvature if 0 < curvature < INF else 0.0
    return total


@helper
def _level_out(update: FieldUpdate, focus: Focus) -> None:
    """Tops nearly equal curvatures up to one value with drawn observations, so that like clusters share a factor."""
    points, statistics, top, total = update.field.point_count, update.work, 0.0, 0.0
    for point in range(points):
        top, total = max(top, statistics[2 * point + 1]), total + statistics[2 * point + 1]
    if total > _NEARLY_LEVEL * top * points:
        top = np.exp(np.ceil(np.log(top) * 100) / 100)
        for point in range(points):
            statistics[2 * point] += np.sqrt(max(top - statistics[2 * point + 1], 0.0)) * focus.chain.normal()
            statistics[2 * point + 1] = top


@helper
def _part(update: FieldUpdate, which: int) -> Floats:
    """Four vectors over the knots, and then a matrix."""
    return shifted(update.work, 6 * update.field.point_count + which * update.field.knots)


@helper
def _condition(update: FieldUpdate, values: Floats, sd: float) -> None:
    """Factors the normal law that the expansion gives, unless the last call's factor is the same."""
    field, statistics = update.field, update.work
    knots, taps, last_curvatures = field.knots, field.taps, shifted(update.work, 5 * field.point_count)
    pull, matrix = _part(update, 0), _part(update, 4)
    reusable = field.conditioned_version == field.version and field.conditioned_sd == sd
    fill(pull, knots, 0.0)
    for point in range(field.point_count):
        curvature = statistics[2 * point + 1]
        reusable &= last_curvatures[point] == curvature
        last_curvatures[point] = curvature
        if curvature != 0 or statistics[2 * point] != 0:
            force = statistics[2 * point] + curvature * interpolate(values, field, point)
            for tap in range(point * taps, (point + 1) * taps):
                pull[field.neighbours[tap]] += field.weights[tap] * force
    if not reusable:
        inverse, precision = inverse_of(field), 1 / (sd * sd)
        for i in range(knots):
            for j in range(i * knots, i * knots + i + 1):
                matrix[j] = precision * inverse[j]
        for point in range(field.point_count):
            for tap in range(point * taps, (point + (last_curvatures[point] != 0)) * taps):
                row, weight = field.neighbours[tap] * knots, field.weights[tap] * last_curvatures[point]
                for other in range(point * taps, tap + 1):  # neighbours ascend
                    matrix[row + field.neighbours[other]] += weight * field.weights[other]
        if factor_in_place(matrix, knots):
            matrix[0] = NAN
        field.conditioned_version, field.conditioned_sd = field.version, sd
    solve_square(matrix, pull, knots)


@helper
def _draw(update: FieldUpdate, focus: Focus, values: Floats) -> None:
    drawn = _part(update, 1)
    for i in range(update.field.knots):
        drawn[i] = _part(update, 0)[i] + focus.chain.normal()
    solve_transposed(_part(update, 4), drawn, update.field.knots)
    if abs(drawn[0]) < INF:
        copy(drawn, values, update.field.knots)


@helper
def _log_density(update: FieldUpdate, values: Floats) -> float:
    knots, errors, total = update.field.knots, _part(update, 1), 0.0
    copy(_part(update, 0), errors, knots)
    for i in range(knots):
        row, value = shifted(_part(update, 4), i * knots), values[i]
        total += np.log(row[i]) - LOG_ROOT_2PI
        for j in range(i + 1):
            errors[j] -= row[j] * value
    return total - dot(errors, errors, knots) / 2


@helper
def _newton_step(update: FieldUpdate, focus: Focus, values: Floats, sd: float) -> None:
    """A Metropolis step that proposes from the expansion; it suits the directions that the data pin down."""
    field, before = update.field, _part(update, 2)
    copy(values, before, field.knots)
    gain = field_distance(field, values) / (2 * sd * sd) - expand(update, focus, sd)
    _condition(update, values, sd)
    _draw(update, focus, values)
    log_forward = _log_density(update, values)
    gain += expand(update, focus, sd) - field_distance(field, values) / (2 * sd * sd)
    _condition(update, values, sd)
    # Far from the mode the way back is too unlikely for any step to pass, so warm-up takes the large gains.
    is_climbing = focus.chain.adapting and gain > field.knots + _LARGE_GAIN
    if not (focus.chain.accepted(gain + _log_density(update, before) - log_forward) or is_climbing):
        copy(before, values, field.knots)


@helper
def _elliptical_slice(update: FieldUpdate, focus: Focus, values: Floats, sd: float) -> None:
    """Murray, Adams and MacKay's sampler."""
    field, chain, before, other = update.field, focus.chain, _part(update, 2), _part(update, 3)
    copy(values, before, field.knots)
    draw_at_knots(field, other, chain.next_key(), sd)
    level = log_target(update, focus) + np.log(chain.uniform())
    angle = 2 * np.pi * chain.uniform()
    low, high = angle - 2 * np.pi, angle
    for _ in range(_MAX_SHRINKS):
        cosine, sine = np.cos(angle), np.sin(angle)
        for i in range(field.knots):
            values[i] = cosine * before[i] + sine * other[i]
        if log_target(update, focus) >= level:
            return
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * chain.uniform()
    copy(before, values, field.knots)


@Entry
def gaussian_field(update: FieldUpdate, focus: Focus) -> float:
    field: Field = update.field
    values, sd = shifted(current(focus), update.places[0]), tuned_sd(update, focus)
    if focus.mode == SAMPLE and not update.exact:
        _elliptical_slice(update, focus, values, sd)
        if focus.chain.uniform() * field.knots**2 < _CHEAP_KNOTS**2:
            _newton_step(update, focus, values, sd)
        return 0.0
    expand(update, focus, sd)
    if focus.mode == SAMPLE and field.knots > 2 * _CHEAP_KNOTS and not update.integrated:
        _level_out(update, focus)
    _condition(update, values, sd)
    if focus.mode == SCORE:
        copy(shifted(focus.goal, update.places[0]), values, field.knots)
    else:
        _draw(update, focus, values)
    return 0.0 if focus.mode == SAMPLE else _log_density(update, values)
