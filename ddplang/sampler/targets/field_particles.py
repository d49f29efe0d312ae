"""A particle filter over the visits of one replicate, for its first H fields and the levels that they give.

At visit j a particle knows the earlier values of each field. So each W_h is normal there, and lies below its threshold
with a known chance p_h. The particle takes level h in proportion to f_h p_h prod_{g<h} (1 - p_g), where f_h is the
visit's likelihood, and passes all H in proportion to f_H prod (1 - p_g). It then draws each W_h on the side that this
demands, and its weight is multiplied by the sum of those terms. Particles are resampled when their weights grow uneven.

The product of the mean weights is an unbiased estimate of the replicate's likelihood with its fields integrated out.
If one particle is held to a draw from their posterior, then a particle picked by its final weight is such a draw too,
and the *inverse* of the estimate is unbiased (Andrieu, Doucet and Holenstein 2010).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import add_multiple
from ddplang.native.fields import colour
from ddplang.native.heap import borrow, release
from ddplang.native.jit import Entry, choose, helper, larger, shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, sum_of
from ddplang.native.memory import Field
from ddplang.native.probits import probits_of_logs
from ddplang.native.random import draw_uniform, fold
from ddplang.native.special import INF, exp, log, log_Phi
from ddplang.native.structs import Floats, Ints, Struct

_LEAST_EFFECTIVE_SHARE = 0.5


class Particles(Struct):
    """The three arrays of floats have a run of the field's places for each level."""

    field: Field
    depth: int  # H
    count: int
    is_held: bool  # whether the first particle follows `values` and `levels`
    thresholds: Floats
    scores: Floats  # log f, for H + 1 levels
    values: Floats  # these two are left with the particle that was picked
    levels: Ints
    key: int
    paths: Floats  # by level, visit and particle: the standard normals behind the fields, and at H the levels

    def next_key(self) -> int:
        self.key = fold(self.key, 0)
        return fold(self.key, 1)

    def path(self, level: int, j: int) -> Floats:
        return shifted(self.paths, (level * self.field.knots + j) * self.count)

    def weigh_levels(self, j: int, top: float, takes: Floats, passes: Floats, terms: Floats) -> None:
        """By level and particle: log p, log(1 - p), and the log of each term over exp(top)."""
        size, count = self.field.knots, self.count
        row, reach = shifted(self.field.factor, j * size), shifted(terms, self.depth * count)
        for level in range(self.depth):
            bounds = shifted(terms, level * count)
            fill(bounds, count, self.thresholds[level * size + j] / row[j])
            for i in range(j):
                add_multiple(bounds, self.path(level, i), count, -row[i] / row[j])
        for k in range(self.depth * count):
            takes[k], passes[k] = log_Phi(terms[k]), log_Phi(-terms[k])
        fill(reach, count, 0.0)
        for level in range(self.depth):
            score, at = self.scores[level * size + j] - top, level * count
            for k in range(count):
                terms[at + k] = reach[k] + takes[at + k] + score
                reach[k] += passes[at + k]
        for k in range(count):
            reach[k] += self.scores[self.depth * size + j] - top

    def pick_levels(self, j: int, terms: Floats, log_weights: Floats) -> None:
        count, chosen = self.count, self.path(self.depth, j)
        tops, sums, key = stack(count), stack(count), self.next_key()
        fill(tops, count, -1e300)
        fill(sums, count, 0.0)
        for level in range(self.depth + 1):
            for k in range(count):
                tops[k] = larger(tops[k], terms[level * count + k])
        for level in range(self.depth + 1):
            for k in range(count):
                sums[k] += exp(terms[level * count + k] - tops[k])
                terms[level * count + k] = sums[k]
        for k in range(count):
            log_weights[k] += tops[k] + log(sums[k])
            sums[k], chosen[k] = sums[k] * draw_uniform(fold(key, k)), 0.0
        for level in range(self.depth):
            for k in range(count):
                chosen[k] += terms[level * count + k] < sums[k]
        chosen[0] = min(self.levels[j], self.depth) if self.is_held else chosen[0]

    def draw_fields(self, j: int, takes: Floats, passes: Floats) -> None:
        count, chosen, key = self.count, self.path(self.depth, j), self.next_key()
        for level in range(self.depth):
            for k in range(count):
                at = level * count + k
                takes[at] = choose(chosen[k] == level, takes[at], choose(chosen[k] > level, passes[at], 0.0))
        for at in range(self.depth * count):
            takes[at] += log(draw_uniform(fold(key, at)))
        probits_of_logs(takes, passes, self.depth * count)
        for level in range(self.depth):
            drawn = self.path(level, j)
            for k in range(count):
                drawn[k] = choose(chosen[k] > level, -1.0, 1.0) * passes[level * count + k]
            drawn[0] = self.values[level * self.field.knots + j] if self.is_held else drawn[0]

    def resample(self, visits: int, weights: Floats) -> None:
        count, parents, row = self.count, stack(self.count), stack(self.count)
        for k in range(count):
            parents[k] = 0 if self.is_held and k == 0 else _picked(weights, count, self.next_key())
        for level in range(self.depth + 1):
            for j in range(visits):
                path = self.path(level, j)
                copy(path, row, count)
                for k in range(count):
                    path[k] = row[int(parents[k])]


@helper
def _picked(weights: Floats, count: int, key: int) -> int:
    left, k = draw_uniform(key) * sum_of(weights, count) - weights[0], 0
    while left > 0 and k < count - 1:
        k += 1
        left -= weights[k]
    return k


@helper
def _relative(log_weights: Floats, weights: Floats, count: int) -> float:
    """Returns the log of their mean."""
    top = -1e300
    for k in range(count):
        top = max(top, log_weights[k])
    for k in range(count):
        weights[k] = exp(log_weights[k] - top)
    return top + np.log(sum_of(weights, count) / count)


@Entry
def run_particles(particles: Particles) -> float:
    """Returns the log of the estimate."""
    field, depth, count, total = particles.field, particles.depth, particles.count, 0.0
    size, width, log_weights, weights = field.knots, (depth + 1) * count, stack(count), stack(count)
    room = borrow((size + 3) * width)
    takes, passes, terms, particles.paths = (
        room,
        shifted(room, width),
        shifted(room, 2 * width),
        shifted(room, 3 * width),
    )
    for level in range(depth if particles.is_held else 0):
        solve_square(field.factor, shifted(particles.values, level * size), size)
    fill(log_weights, count, 0.0)
    for j in range(size):
        top = -INF
        for level in range(depth + 1):
            top = max(top, particles.scores[level * size + j])
        particles.weigh_levels(j, top, takes, passes, terms)
        particles.pick_levels(j, terms, log_weights)
        particles.draw_fields(j, takes, passes)
        log_mean, total = _relative(log_weights, weights, count), total + top
        if j == size - 1:
            total += log_mean
        elif sum_of(weights, count) ** 2 < _LEAST_EFFECTIVE_SHARE * count * dot(weights, weights, count):
            total += log_mean
            particles.resample(j + 1, weights)
            fill(log_weights, count, 0.0)
    picked = _picked(weights, count, particles.next_key())
    for level in range(depth):
        for j in range(size):
            particles.values[level * size + j] = particles.path(level, j)[picked]
        colour(field, shifted(particles.values, level * size), 1.0)
    for j in range(size):
        particles.levels[j] = int(particles.path(depth, j)[picked])
    release(room)
    return total
