"""Draws all the leading fields of a replicate afresh, with the components of its visits.

Target: the posterior of its fields at the first H levels, given which of its visits pass all of them. Those visits and
the deeper fields stay as they are. H is drawn without a look at the state, and may be any number, so none is left out.

Step: the particle filter of `targets.field_particles`, with one particle held to the present fields. That is particle
Gibbs, so there is nothing to accept. Each of the other particles starts from nothing, which is how a whole replicate
changes its component at once where the range is long.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.heap import borrow, release
from ddplang.native.jit import invoke, shifted
from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.moves.replicates import ByReplicate
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.field_particles import Particles, run_particles

_PARTICLES = 8
_DEEPER = 0.4  # the chance of each further level


class FreshFields(ByReplicate):
    particles: Particles
    run: int

    title: ClassVar[str] = "particle Gibbs"
    reason: ClassVar[str] = "a whole unit can then change its components at once"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.particles = Particles(count=_PARTICLES, is_held=True, levels=np.zeros(self.latent.longest, int))
        self.run = run_particles.address

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 1 if phase is Phase.SEARCH else 0.5 if self.mix.units < SHORT_TABLE else 0.2

    def redraw(self, depth: int) -> None:
        particles, levels, size = self.particles, shifted(self.latent.levels, self.first), self.size
        particles.field, particles.depth, particles.key = self.field, depth, self.chain.next_key()
        is_whole = depth == self.latent.last  # then the visits that pass all the fields have one component
        for level in range(depth):
            copy(self.values(level), shifted(particles.values, level * size), size)
            for j in range(size):
                particles.thresholds[level * size + j] = self.threshold(j, level)
                particles.scores[level * size + j] = self.score(j, level) if is_whole or levels[j] < depth else -INF
        for j in range(size):
            particles.scores[depth * size + j] = (
                self.score(j, depth) if is_whole else -INF if levels[j] < depth else 0.0
            )
        copy(levels, particles.levels, size)
        invoke(self.run, particles)
        for level in range(depth):
            copy(shifted(particles.values, level * size), self.values(level), size)
        for j in range(size):
            levels[j] = particles.levels[j] if particles.levels[j] < depth else max(levels[j], depth)

    def step(self) -> float:
        latent, particles = self.latent, self.particles
        self.begin()
        depth = self.mix.heads + (latent.sticks.leading if latent.has_tail else 0)
        while self.chain.uniform() < _DEEPER:
            depth += 1
        depth = min(depth, latent.last)
        width = (depth + 1) * latent.longest
        room = borrow(3 * width)
        particles.thresholds, particles.scores, particles.values = room, shifted(room, width), shifted(room, 2 * width)
        for replicate in range(latent.replicates):
            if self.open(replicate) and self.reveal(depth - (depth < latent.last)):
                self.redraw(depth)
                self.close()
        release(room)
        self.finish()
        return 1.0
