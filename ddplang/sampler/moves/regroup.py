"""Gibbs scans over the units, with a Gaussian process that is the only location integrated out.

Drawn observations top every unit's information up to the same amount. In the basis that diagonalises it
and the prior at once, each cluster is a set of independent normal means. The locations must be redrawn next.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.blas import diagonalise
from ddplang.native.jit import Entry, choose, helper, shifted, stack
from ddplang.native.matrices import dot, fill, sum_of
from ddplang.native.special import INF, NAN, exp
from ddplang.native.structs import Floats
from ddplang.sampler.slots import draw_slot, next_key, normal, reserve, swap, uniform, urn_parameters
from ddplang.sampler.state import Mixture, Move
from ddplang.sampler.updates.field import tuned_sd
from ddplang.sampler.updates.terms import current, statistics_of

MOST_POINTS = 96
_NEARLY_LEVEL = 0.4


def work_size(units: int, points: int) -> int:
    return (units + 1) * (5 * points + 5)


@helper
def store_partition(mix: Mixture, labels: Floats, clusters: int) -> bool:
    """Cluster k gets the slot at position k, whatever its locations."""
    if not reserve(mix, clusters - mix.used):
        return False
    for position in range(max(clusters, mix.used)):
        mix.count[mix.order[position]] = 0
        if position >= mix.used:
            draw_slot(mix, mix.order[position], 0, next_key(mix.chain))
    mix.used = clusters
    for unit in range(mix.units):
        mix.z[unit] = mix.order[int(labels[unit])]
        mix.count[mix.z[unit]] += 1
    return True


@helper
def read_partition(mix: Mixture, labels: Floats) -> None:
    for position in range(mix.used):
        mix.listed[mix.order[position]] = position
    for unit in range(mix.units):
        labels[unit] = mix.listed[mix.z[unit]]


@helper
def _level_out(mix: Mixture, forces: Floats, curvatures: Floats, top: Floats) -> bool:
    """Leaves each unit's log likelihood as forces . f - top . f^2 / 2; False if too much would be made up."""
    update, focus = mix.updates[0], mix.chain.focus
    points = update.size
    fill(top, points, 0.0)
    focus.mixture, focus.position, focus.table = mix, 0, mix.data.table
    for unit in range(mix.units):
        focus.at, focus.start, focus.stop = mix.offset[mix.z[unit]], mix.data.starts[unit], mix.data.starts[unit + 1]
        statistics = statistics_of(update, focus, 2 * points)
        for j in range(points):
            forces[unit * points + j], curvatures[unit * points + j] = statistics[2 * j], statistics[2 * j + 1]
            top[j] = max(top[j], statistics[2 * j + 1])
    if not _NEARLY_LEVEL * mix.units * sum_of(top, points) < sum_of(curvatures, mix.units * points) < INF:
        return False
    for unit in range(mix.units):
        focus.at = mix.offset[mix.z[unit]]
        for j in range(points):
            gap = top[j] - curvatures[unit * points + j]
            forces[unit * points + j] += top[j] * current(focus)[update.places[j]]
            if gap > 0:
                forces[unit * points + j] += np.sqrt(gap) * normal(mix.chain)
    return True


@helper
def _rotate(mix: Mixture, forces: Floats, top: Floats, variances: Floats, scores: Floats) -> bool:
    """Gives each unit scores with noise of variance 1, around its cluster's means of these prior variances."""
    update = mix.updates[0]
    points, sd, root = update.size, tuned_sd(update, mix.chain.focus), update.field.factor
    vectors, turn = stack(points * points), stack(points * (points + 3))
    fill(vectors, points * points, 0.0)
    for k in range(points):
        for i in range(k + 1):
            for j in range(i + 1):
                vectors[i * points + j] += sd * sd * top[k] * root[k * points + i] * root[k * points + j]
    if not sum_of(vectors, points * points) < INF or diagonalise(
        vectors, points, variances, turn, points * (points + 3)
    ):
        return False
    for i in range(points):
        variances[i] = max(variances[i], 1e-14 * variances[points - 1])
        for k in range(points):
            turn[i * points + k] = sd * dot(shifted(vectors, i * points), shifted(root, k * points), k + 1)
            turn[i * points + k] /= np.sqrt(variances[i])
    for unit in range(mix.units):
        for i in range(points):
            scores[unit * points + i] = dot(shifted(turn, i * points), shifted(forces, unit * points), points)
    return abs(sum_of(scores, mix.units * points)) < INF


@helper
def _add(clusters: Floats, room: int, k: int, scores: Floats, sign: float, variances: Floats, points: int) -> None:
    """Adds a unit to cluster k or takes it away, and works out the cluster's predictive law.

    By cluster, `clusters` holds the size, the log of the law's scale, then for each direction the sum, the mean and
    half the precision. The logs of scales by size, once found, come last.
    """
    clusters[k] += sign
    size, known = clusters[k], shifted(clusters, (2 + 3 * points) * room + int(clusters[k]))
    for j in range(points):
        own, shrunk = shifted(clusters, (2 + 3 * j) * room + k), variances[j] / (1 + size * variances[j])
        own[0] = own[0] + sign * scores[j] if size else 0.0
        own[room], own[2 * room] = shrunk * own[0], 0.5 / (1 + shrunk)
    if np.isnan(known[0]):
        known[0] = 0.0
        for j in range(points):
            known[0] += np.log(2 * clusters[(4 + 3 * j) * room + k]) / 2
    clusters[room + k] = known[0]


@helper
def _choose(mix: Mixture, clusters: Floats, count: int, scores: Floats, opening: float, discount: float) -> int:
    """One of the clusters, or the empty one after them, whose weight is `opening`."""
    room, points, top = mix.units + 1, mix.updates[0].size, -INF
    chances = shifted(clusters, (3 + 3 * points) * room)
    for k in range(count + 1):
        chances[k] = clusters[room + k]
    chances[count] += np.log(opening) if count else 0.0
    for j in range(points):
        means, halves, score = shifted(clusters, (3 + 3 * j) * room), shifted(clusters, (4 + 3 * j) * room), scores[j]
        for k in range(count + 1):
            chances[k] -= halves[k] * (score - means[k]) ** 2
    for k in range(count + 1):
        top = max(top, chances[k])
    for k in range(count + 1):
        chances[k] = exp(chances[k] - top) * choose(k < count, clusters[k] - discount, 1.0)
    k, left = 0, uniform(mix.chain) * sum_of(chances, count + 1) - chances[0]
    while left > 0 and k < count:
        k += 1
        left -= chances[k]
    return k


@Entry
def regroup(move: Move) -> float:
    mix = move.mixture
    units, points, room = mix.units, mix.updates[0].size, mix.units + 1
    top, variances = stack(points), stack(points)
    labels, forces, scores = move.work, shifted(move.work, room), shifted(move.work, room * (1 + points))
    clusters = shifted(move.work, room * (1 + 2 * points))
    if not (_level_out(mix, forces, scores, top) and _rotate(mix, forces, top, variances, scores)):
        return 0.0
    mass, discount = urn_parameters(mix)
    read_partition(mix, labels)
    fill(clusters, (2 + 3 * points) * room, 0.0)
    fill(shifted(clusters, (2 + 3 * points) * room), room, NAN)
    count = mix.used
    for unit in range(units):
        _add(clusters, room, int(labels[unit]), shifted(scores, unit * points), 1.0, variances, points)
    _add(clusters, room, count, scores, 0.0, variances, points)
    for turn in range(move.repeats * units):
        unit = turn % units
        own, k = shifted(scores, unit * points), int(labels[unit])
        _add(clusters, room, k, own, -1.0, variances, points)
        if clusters[k] == 0:  # the last cluster takes its place
            count -= 1
            for part in range(2 + 3 * points):
                swap(clusters, part * room + k, part * room + count)
            for other in range(units):
                labels[other] = choose(labels[other] == count, float(k), labels[other])
        labels[unit] = k = _choose(mix, clusters, count, own, mass + count * discount, discount)
        _add(clusters, room, k, own, 1.0, variances, points)
        if k == count:
            count += 1
            _add(clusters, room, count, own, 0.0, variances, points)
    return store_partition(mix, labels, count)
