"""Redraws the partition of a few large units with two mixtures' Gaussian processes integrated out.

Where a unit's rows cross the other mixture's units, as stations cross days, all of the other's components absorb
whatever the unit's own leaves over, and given them it can never change cluster. The other mixture's locations must
be redrawn next.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.blas import factor_in_place, invert_from_factor
from ddplang.native.fields import inverse_of
from ddplang.native.jit import Entry, helper, invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, solve_transposed
from ddplang.native.special import INF, lgamma
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.regroup import read_partition, store_partition
from ddplang.sampler.slots import accepted, below, normal, row_at, slot_values, uniform, urn_parameters
from ddplang.sampler.state import COMPANIONS, Mixture, Move
from ddplang.sampler.updates.field import tuned_sd

# What the routine gives for each row. Its log likelihood is -precision residual^2 / 2.
_PRECISION, _RESIDUAL, _OWN_SLOPE, _OTHER_SLOPE, _OWN_POINT, _OTHER_POINT, _CHANNELS = range(7)


def work_size(rows: int, values: int, other_points: int) -> int:
    return _CHANNELS * rows + (2 * values + 1 + other_points) * (values + 1)


@helper
def _prior_precision(mix: Mixture, out: Floats) -> float:
    """The lower triangle for a mixture's process. Returns half its log determinant."""
    update, focus = mix.updates[0], mix.chain.focus
    focus.mixture, focus.position, focus.at = mix, 0, mix.offset[mix.order[0]]
    sd = tuned_sd(update, focus)
    inverse = inverse_of(update.field)
    for k in range(update.size * update.size):
        out[k] = inverse[k] / (sd * sd)
    return -update.field.log_determinant - update.size * np.log(sd)


@helper
def _read_rows(move: Move) -> None:
    """With residuals as if both processes were 0, and own points numbered through all the units."""
    mix, out = move.mixture, stack(_CHANNELS * TILE)
    values, own, other = mix.chain.memory.values, mix.updates[0], move.other.updates[0]
    for unit in range(mix.units):
        at = mix.offset[mix.z[unit]]
        for start in range(mix.data.starts[unit], mix.data.starts[unit + 1], TILE):
            stop = min(start + TILE, mix.data.starts[unit + 1])
            invoke(move.routine, mix.chain.memory, at, mix.data.table, start, stop, out)
            for i in range(stop - start):
                row, other_at = shifted(move.work, _CHANNELS * (start + i)), mix.data.table[move.other.index][start + i]
                for channel in range(_CHANNELS):
                    row[channel] = out[channel * TILE + i]
                row[_RESIDUAL] -= row[_OWN_SLOPE] * values[at + own.places[int(row[_OWN_POINT])]]
                row[_RESIDUAL] -= row[_OTHER_SLOPE] * values[int(other_at) + other.places[int(row[_OTHER_POINT])]]
                row[_OWN_POINT] += unit * own.size


@helper
def _integrate_other(move: Move, quadratic: Floats, solved: Floats) -> bool:
    """Leaves the curvature of the log likelihood in every unit's values, each row followed by the slope at 0."""
    mix, other = move.mixture, move.other
    points, width = other.updates[0].size, mix.units * mix.updates[0].size + 1
    prior, covariance, members = stack(points * points), stack(points * points), shifted(move.other_rows, mix.rows)
    _prior_precision(other, prior)
    fill(quadratic, (width - 1) * width, 0.0)
    for position in range(other.used):
        count = 0
        copy(prior, covariance, points * points)
        for unit in range(other.units):
            if other.z[unit] == other.order[position]:
                for k in range(row_at(other, other.data, unit), row_at(other, other.data, unit + 1)):
                    members[count], count = move.other_rows[k], count + 1
                    row = shifted(move.work, _CHANNELS * move.other_rows[k])
                    covariance[int(row[_OTHER_POINT]) * (points + 1)] += row[_PRECISION] * row[_OTHER_SLOPE] ** 2
        if factor_in_place(covariance, points) or invert_from_factor(covariance, points):
            return False
        fill(solved, points * width, 0.0)
        for k in range(count):
            row = shifted(move.work, _CHANNELS * members[k])
            mine, theirs = int(row[_OWN_POINT]), int(row[_OTHER_POINT])
            for j in range(points):
                weight = covariance[max(j, theirs) * points + min(j, theirs)] * row[_PRECISION] * row[_OTHER_SLOPE]
                solved[j * width + mine] += weight * row[_OWN_SLOPE]
                solved[j * width + width - 1] -= weight * row[_RESIDUAL]
        for k in range(count):
            row = shifted(move.work, _CHANNELS * members[k])
            mine, weight = int(row[_OWN_POINT]), row[_PRECISION] * row[_OWN_SLOPE]
            target, source = shifted(quadratic, mine * width), shifted(solved, int(row[_OTHER_POINT]) * width)
            target[mine] += weight * row[_OWN_SLOPE]
            target[width - 1] -= weight * row[_RESIDUAL]
            weight *= row[_OTHER_SLOPE]
            for j in range(width):
                target[j] -= weight * source[j]
    return True


@helper
def _log_evidence(mix: Mixture, labels: Floats, clusters: int, quadratic: Floats, prior: Floats, out: Floats) -> float:
    """Without the priors' determinants. Leaves the whitened mean of the clusters' values, then their factor."""
    points = mix.updates[0].size
    size, width = clusters * points, mix.units * points + 1
    matrix, summed = shifted(out, size), stack(width)
    fill(out, size * (size + 1), 0.0)
    for index in range(size):
        cluster, j = divmod(index, points)
        fill(summed, width, 0.0)
        for unit in range(mix.units):
            source = shifted(quadratic, (unit * points + j) * width)
            for k in range(width if labels[unit] == cluster else 0):
                summed[k] += source[k]
        out[index], row = summed[width - 1], shifted(matrix, index * size)
        copy(shifted(prior, j * points), shifted(row, cluster * points), j + 1)
        for unit in range(mix.units):
            target, source = shifted(row, int(labels[unit]) * points), shifted(summed, unit * points)
            for k in range(points if labels[unit] <= cluster else 0):
                target[k] += source[k]
    if factor_in_place(matrix, size):
        return -INF
    solve_square(matrix, out, size)
    total = dot(out, out, size) / 2
    for index in range(size):
        total -= np.log(matrix[index * (size + 1)])
    return total


@helper
def _renumber(labels: Floats, units: int, mass: float, discount: float) -> tuple[int, float]:
    """Numbers the clusters from 0. Returns how many they are, and the partition's log prior up to a constant."""
    sizes, clusters, total = stack(units + 1), 0, 0.0
    fill(sizes, units + 1, 0.0)
    for unit in range(units):
        sizes[int(labels[unit])] += 1
    for label in range(units + 1):
        if sizes[label]:
            total += lgamma(sizes[label] - discount) - lgamma(1 - discount)
            total += np.log(mass + clusters * discount) if clusters else 0.0
            sizes[label], clusters = clusters, clusters + 1
    for unit in range(units):
        labels[unit] = sizes[int(labels[unit])]
    return clusters, total


@helper
def _affinity(mix: Mixture, a: int, b: int) -> float:
    total = 0.5
    for k in range(COMPANIONS):
        total += (mix.companions[a * COMPANIONS + k] == b) + (mix.companions[b * COMPANIONS + k] == a)
    return total


@helper
def _split_or_merge(mix: Mixture, labels: Floats, clusters: int) -> float:
    """Two units anchor it, and the rest side with the one that they kept company with. Returns the log ratio."""
    first = below(mix.chain, mix.units)
    second = (first + 1 + below(mix.chain, mix.units - 1)) % mix.units
    kept, other, log_split = labels[first], labels[second], 0.0
    for unit in range(mix.units):
        if (labels[unit] == kept or labels[unit] == other) and unit != first and unit != second:
            stays = 1 / (1 + _affinity(mix, unit, second) / _affinity(mix, unit, first))
            leaves = uniform(mix.chain) > stays if kept == other else labels[unit] == other
            log_split += np.log(1 - stays if leaves else stays)
            labels[unit] = clusters if leaves and kept == other else kept
    labels[second] = clusters if kept == other else kept
    return -log_split if kept == other else log_split


@helper
def _move_one(mix: Mixture, labels: Floats, clusters: int) -> None:
    """To another cluster or a new one. There are as many choices on the way back."""
    unit, size = below(mix.chain, mix.units), 0
    for other in range(mix.units):
        size += labels[other] == labels[unit]
    choices = clusters + (size > 1)
    labels[unit] = (labels[unit] + 1 + below(mix.chain, choices - 1)) % choices


@Entry
def redraw_crossed(move: Move) -> float:
    mix = move.mixture
    chain, update, units = mix.chain, mix.updates[0], mix.units
    points, width = update.size, units * update.size + 1
    quadratic = shifted(move.work, _CHANNELS * mix.rows)
    white, labels, trial, prior = shifted(quadratic, (width - 1) * width), stack(units), stack(units), stack(points**2)
    _read_rows(move)
    if not _integrate_other(move, quadratic, white):
        return 0.0
    mass, discount = urn_parameters(mix)
    read_partition(mix, labels)
    each_cluster, clusters, current = _prior_precision(mix, prior), mix.used, -INF
    for attempt in range(move.repeats + 1 if units > 1 else 1):
        copy(labels, trial, units)
        log_ratio = 0.0
        if attempt and below(chain, 2):
            log_ratio = _split_or_merge(mix, trial, clusters)
        elif attempt:
            _move_one(mix, trial, clusters)
        count, proposed = _renumber(trial, units, mass, discount)
        proposed += count * each_cluster + _log_evidence(mix, trial, count, quadratic, prior, white)
        if attempt == 0 and not abs(proposed) < INF:  # only at an absurd start
            return 0.0
        if accepted(chain, log_ratio + proposed - current):
            copy(trial, labels, units)
            clusters, current = count, proposed
    _log_evidence(mix, labels, clusters, quadratic, prior, white)
    for index in range(clusters * points):
        white[index] += normal(chain)
    solve_transposed(shifted(white, clusters * points), white, clusters * points)
    if not store_partition(mix, labels, clusters):
        return 0.0
    for k in range(clusters):
        copy(shifted(white, k * points), shifted(slot_values(mix, mix.order[k]), update.places[0]), points)
    return 1.0
