"""The summed-out likelihood of explicit sticks, on the cells of a sketch.

At position k a unit's likelihood is before + left (V f + (1 - V) after), so a change there costs one pass.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, invoke, shifted, stack, stack_singles
from ddplang.native.special import exp_single
from ddplang.native.structs import Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.summed import BEYOND, INSIDE, density_of, tally_of, weighted_logs
from ddplang.sampler.moves.tiles import whole_vectors
from ddplang.sampler.slots import copy_slot, slot_values
from ddplang.sampler.state import Batch, Mixture, Workspace

# The first two go with a column, and the rest with a position among the sticks.
WINS, PASSES, BEFORE, LEFT, AFTER, ARRAYS_A_STICK = 0, 1, 2, 3, 4, 5


@helper
def array_of(space: Workspace, k: int, which: int) -> Singles:
    return shifted(space.chances, (ARRAYS_A_STICK * k + which) * space.stride)


@helper
def stick_chances(mix: Mixture, slot: int, batch: Batch, start: int, size: int, wins: Singles, passes: Singles) -> None:
    values = stack(TILE)
    invoke(mix.sticks, mix.chain.memory, mix.offset[slot], batch.table, start, start + size, values)
    if not mix.sticks_as_log_odds:
        for i in range(size):
            wins[i], passes[i] = values[i], 1 - values[i]
        return
    for i in range(size):
        passes[i] = -values[i]
    for i in range(whole_vectors(size)):
        odds = exp_single(passes[i])
        wins[i] = np.float32(1) / (np.float32(1) + odds)
        passes[i] = odds * wins[i]


@helper
def fill_stick(mix: Mixture, column: int) -> None:
    """Leaves in `weights` the log chance that the units beyond passed it by."""
    space = mix.workspace
    space.weights[column] = 0.0
    for start in range(0, space.cell_count, TILE):
        size = min(TILE, space.cell_count - start)
        wins, passes = shifted(array_of(space, column, WINS), start), shifted(array_of(space, column, PASSES), start)
        stick_chances(mix, space.slots[column], space.sketch, start, size, wins, passes)
        space.weights[column] += weighted_logs(passes, shifted(tally_of(space, BEYOND), start), whole_vectors(size))


@helper
def combine(space: Workspace, stick: int, atom: int, after: Singles, out: Singles) -> None:
    wins, passes, density = array_of(space, stick, WINS), array_of(space, stick, PASSES), density_of(space, atom)
    for i in range(space.stride):
        out[i] = wins[i] * density[i] + passes[i] * after[i]


@helper
def log_likelihood_with(space: Workspace, k: int, stick: int, atom: int, after: Singles) -> float:
    """Of the units inside, if position k had the stick of one column and the locations of another."""
    totals, total = stack_singles(TILE), 0.0
    for start in range(0, space.stride, TILE):
        size, density, rest = (
            min(TILE, space.stride - start),
            shifted(density_of(space, atom), start),
            shifted(after, start),
        )
        wins, passes = shifted(array_of(space, stick, WINS), start), shifted(array_of(space, stick, PASSES), start)
        before, left = shifted(array_of(space, k, BEFORE), start), shifted(array_of(space, k, LEFT), start)
        for i in range(size):
            totals[i] = before[i] + left[i] * (wins[i] * density[i] + passes[i] * rest[i])
        total += weighted_logs(totals, shifted(tally_of(space, INSIDE), start), size)
    return total


@helper
def copy_array(space: Workspace, source: Singles, target: Singles) -> None:
    for i in range(space.stride):
        target[i] = source[i]


@helper
def expected_units(space: Workspace, k: int, chances: Singles) -> float:
    """How many units would reach position k, and then meet with these chances."""
    left, inside, total = array_of(space, k, LEFT), tally_of(space, INSIDE), np.float32(0)
    for i in range(space.stride):
        total += inside[i] * left[i] * chances[i]
    return float(total)


@helper
def step_down(space: Workspace, k: int) -> None:
    column, before, left = space.columns[k], array_of(space, k, BEFORE), array_of(space, k, LEFT)
    wins, passes, density = array_of(space, column, WINS), array_of(space, column, PASSES), density_of(space, column)
    next_before, next_left = array_of(space, k + 1, BEFORE), array_of(space, k + 1, LEFT)
    for i in range(space.stride):
        next_before[i] = before[i] + left[i] * wins[i] * density[i]
    for i in range(space.stride):
        next_left[i] = left[i] * passes[i]


@helper
def step_up(space: Workspace, k: int) -> None:
    if k:
        combine(space, space.columns[k], space.columns[k], array_of(space, k, AFTER), array_of(space, k - 1, AFTER))


@helper
def take_stick(mix: Mixture, source: int, column: int) -> None:
    """A column gets a spare one's stick, and the chances that go with it."""
    space = mix.workspace
    new, values = slot_values(mix, space.slots[source]), slot_values(mix, space.slots[column])
    for place in range(mix.width):
        values[place] = new[place] if mix.in_stick[place] else values[place]
    space.weights[column] = space.weights[source]
    copy_array(space, array_of(space, source, WINS), array_of(space, column, WINS))
    copy_array(space, array_of(space, source, PASSES), array_of(space, column, PASSES))


@helper
def take_locations(mix: Mixture, source: int, column: int) -> None:
    """A column gets a spare one's values, and the densities that go with them."""
    space = mix.workspace
    copy_slot(mix, space.slots[source], space.slots[column])
    copy_array(space, density_of(space, source), density_of(space, column))
