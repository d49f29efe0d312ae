"""Normal steps in a component's continuous locations. The slab of a spike that is off takes no part in them."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, stack
from ddplang.native.matrices import cholesky, copy, dot, row_of
from ddplang.native.special import LOG_ROOT_2PI, NAN
from ddplang.native.structs import Floats
from ddplang.plan.sites import SLOT_HEADER
from ddplang.sampler.slots import evaluate, fill_blanks, next_key, normal, slot_values, uniform
from ddplang.sampler.state import Mixture, Workspace

MAX_MOVABLE = 40


@helper
def _is_in_use(space: Workspace, values: Floats, j: int) -> bool:
    return space.switches[j] < 0 or values[space.switches[j]] != 0


@helper
def learn_spread(mix: Mixture, slot: int, before: Floats) -> None:
    """Averages how far an update has moved a slot's values, scaled to one unit; larger clusters say more."""
    space, count, values, moved = mix.workspace, mix.count[slot], slot_values(mix, slot), stack(MAX_MOVABLE)
    for j in range(space.movable_count):
        units = count if _is_in_use(space, before, j) and _is_in_use(space, values, j) else 1
        moved[j] = (values[space.movable[j]] - before[space.movable[j]]) * (units / 2) ** 0.5
        if not abs(moved[j]) < 1e150:
            return
    space.spread_weight = space.spread_weight * (1 - 0.02 * count / mix.total) + count
    for i in range(space.movable_count):
        row = row_of(space.spread, i)
        for j in range(i + 1):
            row[j] += (moved[i] * moved[j] - row[j]) * count / space.spread_weight


@helper
def factor_spread(space: Workspace) -> bool:
    """Prepares `root`; False where there is nothing to move, or no scale for it yet."""
    size = space.movable_count
    copy(space.spread, space.root, size * (size + 1) // 2)
    for i in range(size):
        row_of(space.root, i)[i] *= 1.001
    cholesky(space.root, size)
    return size > 0 and row_of(space.root, size - 1)[size - 1] > 0


@helper
def draw_step(mix: Mixture, slot: int, scale: float, step: Floats) -> None:
    """Its covariance is about scale^2 times that of a location given one unit."""
    space, values = mix.workspace, slot_values(mix, slot)
    for j in range(space.movable_count):
        step[j] = scale * normal(mix.chain) if _is_in_use(space, values, j) else 0.0
    for j in range(space.movable_count - 1, -1, -1):
        step[j] = dot(row_of(space.root, j), step, j + 1) if step[j] else 0.0


@helper
def log_step_density(mix: Mixture, slot: int, scale: float, step: Floats) -> float:
    space, values, white, total = mix.workspace, slot_values(mix, slot), stack(MAX_MOVABLE), 0.0
    for j in range(space.movable_count):
        row, white[j] = row_of(space.root, j), 0.0
        if _is_in_use(space, values, j):
            white[j] = (step[j] - dot(row, white, j)) / row[j]
            total -= (white[j] / scale) ** 2 / 2 + np.log(scale * row[j]) + LOG_ROOT_2PI
    return total


@helper
def displace(mix: Mixture, slot: int, step: Floats, times: float) -> None:
    space, values = mix.workspace, slot_values(mix, slot)
    for j in range(space.movable_count):
        values[space.movable[j]] += times * step[j]


@helper
def gap_between(mix: Mixture, a: int, b: int, step: Floats) -> bool:
    """The difference of the locations that two slots both use. True if they agree in all that is not continuous."""
    space, first, second, differing = mix.workspace, slot_values(mix, a), slot_values(mix, b), 0
    for place in range(SLOT_HEADER, mix.width):
        differing += (first[place] != second[place]) & (mix.in_stick[place] == 0)
    for j in range(space.movable_count):
        gap = second[space.movable[j]] - first[space.movable[j]]
        step[j] = gap if _is_in_use(space, first, j) and _is_in_use(space, second, j) else 0.0
        differing -= gap != 0
    return differing == 0


@helper
def redraw_unused(mix: Mixture, slot: int) -> None:
    """For the new part of a split, which must not share them with the old."""
    space, values = mix.workspace, slot_values(mix, slot)
    for j in range(space.movable_count):
        values[space.movable[j]] = values[space.movable[j]] if _is_in_use(space, values, j) else NAN
    fill_blanks(mix, slot, next_key(mix.chain))


@helper
def log_part_ratio(mix: Mixture, slot: int, scale: float, step: Floats) -> float:
    """Of that part's prior density to its proposal's. What was drawn from the prior cancels."""
    return evaluate(mix, mix.log_prior_in_use, slot) - mix.log_normaliser - log_step_density(mix, slot, scale, step)


@helper
def split_scale(mix: Mixture, units: float, share: float) -> float:
    """Of a gap between two parts of a component that its units would hardly notice."""
    return min((units * (share * (1 - share)) ** 2) ** -0.25, 1.5) * np.exp(1.2 * uniform(mix.chain) - 0.3)
