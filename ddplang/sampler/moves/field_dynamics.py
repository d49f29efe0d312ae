"""Exact Hamiltonian dynamics for one field of one replicate, which the components of its visits follow.

Target: given the replicate's other fields, W has its prior N(0, R), times one of two likelihoods at each visit that
reaches its level: that of this level where W_j < t_j, and otherwise that of the level which would take the visit next.

Step (Pakman and Paninski 2013): draw a velocity v from N(0, R). Between thresholds the path is exactly
W cos s + v sin s. Where W_j meets t_j, let g be what the log likelihood would gain by crossing. If v_j^2 + 2 g R_jj is
positive, the path crosses with that as its new v_j^2; otherwise v_j is reversed. The other entries of v change in
proportion to the column R_j. This keeps energy and volume and is reversible, so the end of the path is accepted, unless
it met too many thresholds, which its reverse would have done too.

The whole field moves, along its own prior, so a smooth covariance does not slow it as it would single-site updates.
Time is measured by u = tan(s / 2), in which a meeting is the root of a quadratic.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.covariances import add_multiple
from ddplang.native.fields import colour
from ddplang.native.jit import choose, helper, shifted
from ddplang.native.matrices import copy, fill
from ddplang.native.random import draw_normals
from ddplang.native.special import INF
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.moves.field_leaps import Leaping
from ddplang.sampler.moves.gibbs import UpdateShared
from ddplang.sampler.moves.move import Move
from ddplang.sampler.problem import Assembly
from ddplang.sampler.tiles import whole_vectors

_MEETINGS_A_VISIT, _SPARE_VISITS = 20, 5
# Two close visits on different sides leave a narrow gap, in which only a short path ends in time.
_SHORT_SHARE, _LOG_SHORTEST = 0.15, -7.0
_UNCOVERINGS = 2
# A ratio of small numbers could always miss the turn of an update that has a period. This is the farthest from any.
_SHARED_RATE = (5**0.5 - 1) / 2


@helper
def _first_meeting(field: Floats, velocity: Floats, thresholds: Floats, sides: Floats, times: Floats, size: int) -> int:
    """The distance to a threshold is in proportion to gap + 2 speed u - bend u^2. A side of 0 meets nothing."""
    for j in range(size):
        gap, speed = max(sides[j] * (field[j] - thresholds[j]), 0.0), sides[j] * velocity[j]
        bend = sides[j] * (field[j] + thresholds[j])
        root = np.sqrt(speed * speed + bend * gap)
        time = choose(speed < 0, gap, speed + root) / choose(speed < 0, root - speed, bend)
        times[j] = choose(time >= 0, time, INF)
    first, least = 0, INF
    for j in range(size):
        if times[j] < least:
            first, least = j, times[j]
    return first


@helper
def _advance(field: Floats, velocity: Floats, size: int, time: float) -> None:
    cosine, sine = (1 - time * time) / (1 + time * time), 2 * time / (1 + time * time)
    for j in range(size):
        field[j], velocity[j] = cosine * field[j] + sine * velocity[j], cosine * velocity[j] - sine * field[j]


class FieldDynamics(Leaping):
    meetings_a_visit: int  # the most that a path may have
    thresholds: Floats
    room: Floats
    old_levels: Ints
    paths: int
    ended: int

    title: ClassVar[str] = "exact Hamiltonian dynamics and leaps, level by level"
    reason: ClassVar[str] = "given the other places, a smooth field can hardly move at one"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        longest, self.meetings_a_visit = whole_vectors(self.latent.longest), _MEETINGS_A_VISIT
        self.thresholds, self.room, self.old_levels = np.zeros(longest), np.zeros(4 * longest), np.zeros(longest, int)

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """Among many visits, a new range is the dearest step."""
        return {UpdateShared: _SHARED_RATE} if phase is Phase.SETTLED and self.mix.units >= SHORT_TABLE else {}

    def read_thresholds(self, level: int) -> bool:
        """Returns whether any is far out."""
        by_cell, cells = self.latent.thresholds[self.latent.slot_of(level)], shifted(self.latent.cell_of, self.first)
        thresholds, is_far_out = self.thresholds, False
        for j in range(self.size):
            thresholds[j] = by_cell[cells[j]]
            is_far_out |= abs(thresholds[j]) > self.far_out
        return is_far_out

    def travel(self, level: int) -> bool:
        chain, size, matrix, levels = self.chain, self.size, self.correlation(), shifted(self.latent.levels, self.first)
        padded, thresholds = whole_vectors(size), self.thresholds
        field, velocity = self.room, shifted(self.room, padded)
        sides, times = shifted(self.room, 2 * padded), shifted(self.room, 3 * padded)
        fill(sides, padded, 0.0)
        copy(self.values(level), field, size)
        copy(levels, self.old_levels, size)
        draw_normals(velocity, padded, chain.next_key(), 1.0)
        colour(self.field, velocity, 1.0)
        for j in range(size):
            sides[j] = 1.0 if levels[j] > level else -1.0 if levels[j] == level else 0.0
        left = np.exp(_LOG_SHORTEST * chain.uniform()) if chain.uniform() < _SHORT_SHARE else 0.5 + chain.uniform() / 2
        for _ in range(self.meetings_a_visit * (size + _SPARE_VISITS)):
            j = _first_meeting(field, velocity, thresholds, sides, times, padded)
            if times[j] >= left:
                _advance(field, velocity, padded, left)
                copy(field, self.values(level), size)
                return True
            _advance(field, velocity, padded, times[j])
            left = (left - times[j]) / (1 + left * times[j])
            beyond, variance = level if sides[j] > 0 else self.taker(j, level + 1), matrix[j * size + j]
            square = velocity[j] ** 2 + 2 * variance * (self.score(j, beyond) - self.score(j, levels[j]))
            if square > 0:
                levels[j], sides[j] = beyond, -sides[j]
            speed = sides[j] * (np.sqrt(square) if square > 0 else abs(velocity[j]))
            add_multiple(velocity, shifted(matrix, j * size), size, (speed - velocity[j]) / variance)
        copy(self.old_levels, levels, size)
        return False

    def is_reached(self, level: int) -> bool:
        reached = False
        for j in range(self.size):
            reached |= self.latent.levels[self.first + j] >= level
        return reached and level < self.latent.last

    def move_levels(self, first: int, stop: int) -> None:
        level = first
        while level < stop and self.is_reached(level) and not self.chain.halted:
            if self.read_thresholds(level):
                self.leap(level, self.thresholds)
            self.paths, self.ended, level = self.paths + 1, self.ended + self.travel(level), level + 1

    def is_on_rare_side(self, level: int) -> bool:
        """At any visit, whether or not that reaches the level."""
        self.read_thresholds(level)
        thresholds, values, found = self.thresholds, self.values(level), False
        for j in range(self.size):
            found |= (abs(thresholds[j]) > self.far_out) & ((values[j] < thresholds[j]) == (thresholds[j] < 0))
        return found

    def step(self) -> float:
        """See `deep_sweeps` for what it does with the levels before the shallowest."""
        latent, deep, self.paths, self.ended = self.latent, self.shallowest, 0, 0
        self.begin()
        for replicate in range(latent.replicates if deep < max(latent.last, 1) else 0):
            if self.open(replicate) and self.reveal(deep):
                if deep and self.is_on_rare_side(deep):
                    for level in range(deep):
                        self.find_scores(latent.slot_of(level))
                    for _ in range(_UNCOVERINGS):
                        self.move_levels(0, deep)
                self.move_levels(deep, latent.last)
                self.close()
        self.finish()
        return self.ended / self.paths if self.paths else 1.0
