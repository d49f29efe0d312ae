"""The rows of a mixture whose Gaussian process adds to another mixture's under one normal kernel."""

from __future__ import annotations

import numpy as np

from ddplang.native.fields import inverse_of
from ddplang.native.jit import invoke, shifted, stack
from ddplang.native.structs import Floats, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.collapsed import exact_points, integrated_process
from ddplang.sampler.updates.field import FieldUpdate, tuned_sd
from ddplang.sampler.updates.update import Focus

# What is known of each row. Its log likelihood is -precision residual^2 / 2.
PRECISION, RESIDUAL, OWN_SLOPE, OTHER_SLOPE, OWN_POINT, OTHER_POINT, _CHANNELS = range(7)
_MOST_OTHER_POINTS = 50


def other_is_unfit(setting: Setting) -> str | None:
    """Why the other mixture's process cannot be moved along with this one's partition."""
    crossed = setting.mixture.crossed
    assert crossed
    other = setting.plan.mixtures[index := crossed.other.mixture or 0]
    if setting.plan.program.nest_of(index) or other.mixture.allocations:
        return f"the mixture of {crossed.other.name} has moves of its own"
    if other.exact_process is not crossed.other:
        return f"{crossed.other.name} could not be redrawn before anything reads it"
    if setting.problem and exact_points(setting.problem, crossed.other) > _MOST_OTHER_POINTS:
        return f"{crossed.other.name} has over {_MOST_OTHER_POINTS} points"
    return None


class CrossedRows(Struct):
    mix: Mixture
    process: FieldUpdate
    other: Mixture
    other_process: FieldUpdate
    focus: Focus
    routine: int
    numbers: Floats

    def __init__(self, engine: Assembly, index: int) -> None:
        crossed = engine.plan.mixtures[index].crossed
        assert crossed
        other = crossed.other.mixture or 0
        super().__init__(mix=engine.mixtures[index], other=engine.mixtures[other], focus=Focus(chain=engine.chain))
        self.process, self.other_process = integrated_process(engine, index), integrated_process(engine, other)
        self.routine = engine.address(crossed.routine)
        self.numbers = np.zeros(_CHANNELS * len(engine.units[index].rows))

    def row(self, index: int) -> Floats:
        return shifted(self.numbers, _CHANNELS * index)

    def read(self, without_other: bool) -> None:
        """With residuals as if this mixture's process were 0, and perhaps the other's too."""
        mix, out, memory = self.mix, stack(_CHANNELS * TILE), self.mix.chain.memory
        own_values, other_values = self.process.places[0], self.other_process.places[0]
        for unit in range(mix.units):
            at = mix.offset[mix.z[unit]]
            for start in range(mix.data.starts[unit], mix.data.starts[unit + 1], TILE):
                stop = min(start + TILE, mix.data.starts[unit + 1])
                invoke(self.routine, memory, at, mix.data.table, start, stop, out)
                for i in range(stop - start):
                    row, other_at = self.row(start + i), int(mix.data.table[self.other.index][start + i])
                    for channel in range(_CHANNELS):
                        row[channel] = out[channel * TILE + i]
                    row[RESIDUAL] -= row[OWN_SLOPE] * memory.values[at + own_values + int(row[OWN_POINT])]
                    if without_other:
                        value = memory.values[other_at + other_values + int(row[OTHER_POINT])]
                        row[RESIDUAL] -= row[OTHER_SLOPE] * value

    def prior_precision(self, mix: Mixture, update: FieldUpdate, out: Floats) -> float:
        """The lower triangle for either mixture's process. Returns half its log determinant."""
        self.focus.mixture, self.focus.at = mix, mix.offset[mix.order[0]]
        sd = tuned_sd(update, self.focus)
        inverse = inverse_of(update.field)
        for k in range(update.size * update.size):
            out[k] = inverse[k] / (sd * sd)
        return -update.field.log_determinant - update.size * np.log(sd)
