"""A particle filter over the visits of one replicate, for its first H fields and the levels that they give.

At visit j a particle knows the earlier values of each field. So each W_h is normal there, and lies below its threshold
with a known chance p_h. The particle takes level h in proportion to f_h p_h prod_{g<h} (1 - p_g), where f_h is the
visit's likelihood, and passes all H in proportion to f_H prod (1 - p_g). It then draws each W_h on the side that this
demands, and its weight is multiplied by the sum of those terms. Particles are resampled when their weights grow uneven.

A smooth field can lead such particles into a corner, where a later visit finds it on the wrong side. So they may follow
the law of `field_guide`, which is the prior times a site g for each visit. Then the law of W_h at visit j is that of
the guide given the earlier values, with this visit's own g divided out, and the weight gains the mean of 1 / g.

The product of the mean weights is an unbiased estimate of the replicate's likelihood with its fields integrated out.
If one particle is held to a draw from their posterior, then a particle picked by its final weight is such a draw too
(Andrieu, Doucet and Holenstein 2010).
"""

from __future__ import annotations

import numpy as np

from ddplang.native.covariances import add_multiple
from ddplang.native.heap import borrow, release
from ddplang.native.jit import Entry, choose, helper, larger, shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square, sum_of
from ddplang.native.memory import Field
from ddplang.native.probits import probits_of_logs
from ddplang.native.random import draw_uniform, fold
from ddplang.native.special import INF, exp, log, log_Phi
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.targets.field_guide import Guide

_LEAST_EFFECTIVE_SHARE = 0.5


class Particles(Guide):
    count: int
    is_guided: bool
    is_held: bool  # whether the first particle follows `values` and `levels`
    values: Floats  # these two are left with the particle that was picked
    levels: Ints
    key: int
    paths: Floats  # by level, visit and particle: the standard normals behind the fields, and at H the levels

    def lay_out(self, field: Field, depth: int, key: int) -> Floats:
        """Makes room for the thresholds, scores and values, which the caller fills and later releases."""
        width = (depth + 1) * field.knots
        self.field, self.depth, self.key, self.thresholds = field, depth, key, borrow(3 * width)
        self.scores, self.values = shifted(self.thresholds, width), shifted(self.thresholds, 2 * width)
        return self.thresholds

    def next_key(self) -> int:
        self.key = fold(self.key, 0)
        return fold(self.key, 1)

    def path(self, level: int, j: int) -> Floats:
        return shifted(self.paths, (level * self.field.knots + j) * self.count)

    def left_by_site(self, level: int, j: int) -> float:
        """The share of the precision of W at a visit, given the earlier ones, that is not due to its own site."""
        size = self.field.knots
        return 1 - self.taus[level * size + j] * self.factor(level)[j * size + j] ** 2

    def find_bounds(self, level: int, j: int, bounds: Floats, log_weights: Floats) -> None:
        """Each particle's threshold in units of its law of W. Its path is left with that law's mean."""
        at, row, count = level * self.field.knots + j, shifted(self.factor(level), j * self.field.knots), self.count
        tau, nu, sd, left, path = self.taus[at], self.nus[at], row[j], self.left_by_site(level, j), self.path(level, j)
        root, log_root = np.sqrt(left), np.log(left) / 2
        fill(bounds, count, self.means[at])
        for i in range(j):
            add_multiple(bounds, self.path(level, i), count, row[i])
        for k in range(count):
            mean = bounds[k]
            log_weights[k] += (tau * mean * mean / 2 - nu * mean + (nu * sd) ** 2 / 2) / left - log_root
            path[k] = (tau * mean - nu) * sd / left
            bounds[k] = ((self.thresholds[at] - mean) / sd - path[k]) * root

    def weigh_levels(self, j: int, top: float, takes: Floats, passes: Floats, terms: Floats) -> None:
        """From the bounds in `terms`, by level and particle: log p, log(1 - p), and the log terms over exp(top)."""
        size, count, reach = self.field.knots, self.count, shifted(terms, self.depth * self.count)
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
            drawn, sd = self.path(level, j), 1 / np.sqrt(self.left_by_site(level, j))
            for k in range(count):
                drawn[k] += choose(chosen[k] > level, -sd, sd) * passes[level * count + k]
            drawn[0] = self.values[level * self.field.knots + j] if self.is_held else drawn[0]

    def resample(self, visits: int, weights: Floats) -> None:
        count, parents, row = self.count, stack(self.count), stack(self.count)
        for k in range(count):
            parents[k] = 0 if self.is_held and k == 0 else picked_by_weight(weights, count, self.next_key())
        for level in range(self.depth + 1):
            for j in range(visits):
                path = self.path(level, j)
                copy(path, row, count)
                for k in range(count):
                    path[k] = row[int(parents[k])]


@helper
def picked_by_weight(weights: Floats, count: int, key: int) -> int:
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
    size, depth, count, total = particles.field.knots, particles.depth, particles.count, 0.0
    width, log_weights, weights = (depth + 1) * count, stack(count), stack(count)
    guide = borrow(depth * size * (3 + size * particles.is_guided))
    particles.follow_prior(guide)
    if particles.is_guided:
        total = particles.fit(guide, shifted(guide, 3 * depth * size))
    room = borrow((size + 3) * width)
    takes, passes, terms, particles.paths = (
        room,
        shifted(room, width),
        shifted(room, 2 * width),
        shifted(room, 3 * width),
    )
    for level in range(depth if particles.is_held else 0):
        add_multiple(shifted(particles.values, level * size), shifted(particles.means, level * size), size, -1.0)
        solve_square(particles.factor(level), shifted(particles.values, level * size), size)
    fill(log_weights, count, 0.0)
    for j in range(size):
        top = -INF
        for level in range(depth + 1):
            top = max(top, particles.scores[level * size + j])
        for level in range(depth):
            particles.find_bounds(level, j, shifted(terms, level * count), log_weights)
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
    picked, noise = picked_by_weight(weights, count, particles.next_key()), stack(size)
    for level in range(depth):
        for j in range(size):
            noise[j] = particles.path(level, j)[picked]
            row = shifted(particles.factor(level), j * size)
            particles.values[level * size + j] = particles.means[level * size + j] + dot(row, noise, j + 1)
    for j in range(size):
        particles.levels[j] = int(particles.path(depth, j)[picked])
    release(room)
    release(guide)
    return total
