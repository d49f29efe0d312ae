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

from ddplang.native.heap import release
from ddplang.native.jit import invoke, shifted
from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.replicates import ByReplicate
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.field_particles import Particles, run_particles

_PARTICLES = 8
_DEEPER = 0.4  # the chance of each further level


class Filtering(ByReplicate):
    particles: Particles
    run: int

    def __init__(self, engine: Assembly, index: int, **settings: int) -> None:
        super().__init__(engine, index)
        self.particles = Particles(levels=np.zeros(self.latent.longest, int), **settings)
        self.run = run_particles.address

    def filter(self, depth: int) -> float:
        """Of the open replicate. The caller releases the particles' thresholds."""
        particles, levels, size = self.particles, shifted(self.latent.levels, self.first), self.size
        particles.lay_out(self.field, depth, self.chain.next_key())
        is_whole = depth == self.latent.last  # then the visits that pass all the fields have one component
        for level in range(depth):
            copy(self.values(level), shifted(particles.values, level * size), size)
            for j in range(size):
                particles.thresholds[level * size + j] = self.threshold(j, level)
                particles.scores[level * size + j] = self.score(j, level) if is_whole or levels[j] < depth else -INF
        for j in range(size):
            rest = -INF if levels[j] < depth else 0.0
            particles.scores[depth * size + j] = self.score(j, depth) if is_whole else rest
        copy(levels, particles.levels, size)
        return invoke(self.run, particles)

    def open_to(self, replicate: int, depth: int) -> bool:
        return self.open(replicate) and self.reveal(depth - (depth < self.latent.last))


class FreshFields(Filtering):
    title: ClassVar[str] = "particle Gibbs"
    reason: ClassVar[str] = "a whole unit can then change its components at once"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, count=_PARTICLES, is_held=True)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """It is seldom made where the present fields mostly win, since the dynamics then do as well."""
        if phase is Phase.SETTLED:
            return float(np.clip(self.share**2, 0.02, 0.5))
        return 0.5 if phase is Phase.SEARCH else 0.1

    def adopt(self) -> bool:
        """Returns whether the particle has shared no past with the present fields."""
        particles, levels, size = self.particles, shifted(self.latent.levels, self.first), self.size
        is_new = particles.depth > 0 and abs(particles.values[0] - self.values(0)[0]) > 1e-6
        for level in range(particles.depth):
            copy(shifted(particles.values, level * size), self.values(level), size)
        for j in range(size):
            picked = particles.levels[j]
            levels[j] = picked if picked < particles.depth else max(levels[j], picked)
        release(particles.thresholds)
        return is_new

    def step(self) -> float:
        latent, renewed = self.latent, 0
        self.begin()
        depth = self.mix.heads + (latent.sticks.leading if latent.has_tail else 0)
        while self.chain.uniform() < _DEEPER:
            depth += 1
        depth = min(depth, latent.last)
        for replicate in range(latent.replicates):
            if self.open_to(replicate, depth):
                self.filter(depth)
                renewed += self.adopt()
                self.close()
        self.finish()
        return renewed / latent.replicates
