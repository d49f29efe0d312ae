"""Changes the order of the components under `allocations`. Every visit keeps its component.

Target: that of `targets.latent_fields`, with the priors of the sticks.

Proposal: each two neighbours in turn change places, with the normals behind their fields, and with their sticks or,
every third sweep, without them. Normals that a replicate lacks are first drawn, as they are independent of all else.
That is its own inverse, so the acceptance ratio is that of the target, in which only these two levels change.
"""

from __future__ import annotations

from typing import ClassVar

from ddplang.native.jit import shifted
from ddplang.native.random import draw_normals
from ddplang.native.special import NAN
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.moves.labels import SwapLabels
from ddplang.sampler.moves.move import Effects, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.latent_fields import LatentFields


class SwapFields(SwapLabels):
    latent: LatentFields

    title: ClassVar[str] = "swaps of components with their fields"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.latent = engine.part(LatentFields, index)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.WEIGHTS), set(), set())

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """Among many visits only the smallest components can change places."""
        return 0.5 if phase is Phase.SEARCH or self.mix.units < SHORT_TABLE else 0.125

    def fill_second(self, level: int) -> None:
        latent, normals = self.latent, self.latent.normals[self.mix.order[level + 1]]
        for replicate in range(latent.replicates):
            if latent.depths[replicate] == level + 1:
                first, last = latent.starts[replicate], latent.starts[replicate + 1]
                draw_normals(shifted(normals, first), last - first, self.chain.next_key(), 1.0)

    def swap(self, level: int, sticks_stay: bool) -> None:
        latent, order = self.latent, self.mix.order
        self.exchange(level, sticks_stay)
        latent.read_levels()
        latent.log_chances[order[level]] = latent.log_chances[order[level + 1]] = NAN

    def log_pair(self, level: int) -> float:
        total = 0.0
        for k in range(level, level + 2):
            total += self.mix.evaluate(self.log_stick_prior, self.mix.order[k])
            total += self.latent.log_chance(k) if k < self.latent.last else 0.0
        return total

    def step(self) -> float:
        mix, latent, sticks_stay, successes = self.mix, self.latent, self.chain.sweeps % 3 == 0, 0
        latent.refresh()
        for level in range(min(mix.heads + self.masses.to_move(False) - 2, latent.last - 1), mix.heads - 1, -1):
            self.fill_second(level)
            before = self.log_pair(level)
            self.swap(level, sticks_stay)
            if self.chain.accepted(self.log_pair(level) - before):
                successes += 1
            else:
                self.swap(level, sticks_stay)
        return successes / self.masses.window
