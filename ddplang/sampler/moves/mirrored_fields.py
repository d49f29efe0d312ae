"""Lets the last two components under `allocations` change places, however many visits they have.

Where no visit passes both, one field W parts them: the first holds where W < t, and the second where W > t. So they
can change places if W and t change their signs, while the next level keeps its field and its stick. The data can hardly
tell these two orders apart, and no other move leads from one to the other.

Target: that of `targets.latent_fields`, with the priors of the sticks.

Proposal: the two exchange their locations and visits. At the first level each normal z becomes -z, and each number
of the stick is mirrored about the value which, given to all of them, makes t about 0. That is its own inverse and keeps
volume, so the acceptance ratio is that of the target.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.native.structs import Ints
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.field_swaps import SwapFields
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.shifted_sticks import stick_variables
from ddplang.sampler.problem import Assembly


class MirrorFields(SwapFields):
    places: Ints
    size: int

    title: ClassVar[str] = "a swap of the last two, with the field that parts them mirrored"
    reason: ClassVar[str] = "large components cannot pass each other with the fields that they have"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        places = [place for each in stick_variables(engine.plan, index) for place in engine.places.of(each)]
        self.places, self.size = np.array(places, int), len(places)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        tail = setting.mixture.mixture.tail
        if tail and any(each.mixture is not None and not each.in_masses for each in tail.stick.sources("variable")):
            return "a stick depends on the locations"
        return None

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.5

    def centre(self, level: int) -> float:
        """By one secant step. It does not depend on the stick's present numbers."""
        latent, values = self.latent, self.mix.values(self.mix.order[level])
        before, thresholds = stack(self.mix.width), stack(2)
        copy(values, before, self.mix.width)
        for value in range(2):
            for k in range(self.size):
                values[self.places[k]] = value
            latent.find_thresholds(level, latent.trial)
            thresholds[value] = latent.trial[0]
        copy(before, values, self.mix.width)
        centre = thresholds[0] / (thresholds[0] - thresholds[1])
        return centre if abs(centre) < INF else 0.0

    def mirror(self, level: int, centre: float) -> None:
        self.swap(level, True)
        mix, normals = self.mix, self.latent.normals
        values, first, second = mix.values(mix.order[level]), normals[mix.order[level]], normals[mix.order[level + 1]]
        for k in range(self.size):
            values[self.places[k]] = 2 * centre - values[self.places[k]]
        for i in range(mix.units):
            first[i], second[i] = -second[i], first[i]

    def step(self) -> float:
        mix, latent, level = self.mix, self.latent, -1
        latent.refresh()
        for i in range(mix.units):
            level = max(level, latent.levels[i] - 1)
        if not (0 <= level - mix.heads < self.masses.to_move(False) - 1 and mix.count[mix.order[level]]):
            return 0.0
        self.fill_second(level)
        centre, before = self.centre(level), self.log_pair(level)
        self.mirror(level, centre)
        if self.chain.accepted(self.log_pair(level) - before):
            return 1.0
        self.mirror(level, centre)
        return 0.0
