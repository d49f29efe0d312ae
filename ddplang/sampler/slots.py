"""The small operations on a chain and its slots that every move shares."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, invoke, shifted, stack
from ddplang.native.matrices import copy, fill
from ddplang.native.random import draw_normal, draw_uniform, fold
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Ints
from ddplang.plan.sites import INDEX, KIND, SLOT_HEADER, TILE
from ddplang.sampler.state import OUT_OF_ROOM, Batch, Chain, Mixture, Update


@helper
def next_key(chain: Chain) -> int:
    chain.counter += 1
    return fold(chain.seed, chain.counter)


@helper
def uniform(chain: Chain) -> float:
    return draw_uniform(next_key(chain))


@helper
def normal(chain: Chain) -> float:
    return draw_normal(next_key(chain))


@helper
def below(chain: Chain, count: int) -> int:
    return int(uniform(chain) * count)


@helper
def accepted(chain: Chain, log_ratio: float) -> bool:
    return log_ratio >= 0 or np.log(uniform(chain)) < log_ratio


@helper
def reserve(mix: Mixture, free: int) -> bool:
    """Makes room for more slots. Growing moves `values` and the arrays by slot, so fetch those afterwards."""
    while mix.used + free > mix.capacity and not mix.chain.halted:
        mix.chain.halted = 0 if invoke(mix.chain.grow, 2 * mix.index) else OUT_OF_ROOM
    return not mix.chain.halted


@helper
def slot_values(mix: Mixture, slot: int) -> Floats:
    return shifted(mix.chain.memory.values, mix.offset[slot])


@helper
def evaluate(mix: Mixture, routine: int, slot: int) -> float:
    """The one number that a routine of a slot, and of no row, gives."""
    out = stack(1)
    out[0] = 0.0
    invoke(routine, mix.chain.memory, mix.offset[slot], mix.data.table, 0, 0, out)
    return out[0]


@helper
def fill_blanks(mix: Mixture, slot: int, key: int) -> None:
    """Draws, from the prior, the values of a slot that are NaN."""
    mix.chain.memory.key = key
    evaluate(mix, mix.draw, slot)


@helper
def draw_slot(mix: Mixture, slot: int, index: int, key: int) -> None:
    values = slot_values(mix, slot)
    values[KIND], values[INDEX] = mix.heads, index
    fill(shifted(values, SLOT_HEADER), mix.width - SLOT_HEADER, NAN)
    mix.count[slot] = 0
    fill_blanks(mix, slot, key)


@helper
def copy_slot(mix: Mixture, source: int, target: int) -> None:
    copy(slot_values(mix, source), slot_values(mix, target), mix.width)


@helper
def swap(array: Ints | Floats, a: int, b: int) -> None:
    array[a], array[b] = array[b], array[a]


@helper
def position_of(mix: Mixture, slot: int) -> int:
    position = 0
    while mix.order[position] != slot:
        position += 1
    return position


@helper
def occupy(mix: Mixture, slot: int) -> None:
    swap(mix.order, position_of(mix, slot), mix.used)
    mix.used += 1


@helper
def vacate(mix: Mixture, slot: int) -> None:
    mix.used -= 1
    mix.count[slot] = 0
    swap(mix.order, position_of(mix, slot), mix.used)


@helper
def urn_parameters(mix: Mixture) -> tuple[float, float]:
    """The Pitman-Yor mass and discount."""
    out = stack(2)
    out[0], out[1] = 0.0, 0.0
    invoke(mix.urn, mix.chain.memory, 0, mix.data.table, 0, 0, out)
    return min(out[0], 1e300), out[1]


@helper
def row_at(mix: Mixture, batch: Batch, unit: int) -> int:
    return batch.starts[unit] if mix.grouped else unit


@helper
def unit_terms(mix: Mixture, slot: int, batch: Batch, first: int, last: int, out: Floats) -> None:
    """The log likelihood of at most TILE units under one slot."""
    memory, at = mix.chain.memory, mix.offset[slot]
    routine = mix.log_likelihoods[int(memory.values[at + KIND])]
    if not mix.grouped:
        invoke(routine, memory, at, batch.table, first, last, out)
        return
    rows, starts, unit = stack(TILE), batch.starts, first
    fill(out, last - first, 0.0)
    for start in range(starts[first], starts[last], TILE):
        stop = min(start + TILE, starts[last])
        invoke(routine, memory, at, batch.table, start, stop, rows)
        while unit < last and starts[unit] < stop:
            total = 0.0
            for row in range(max(starts[unit], start) - start, min(starts[unit + 1], stop) - start):
                total += rows[row]
            out[unit - first] += total
            if starts[unit + 1] > stop:
                break
            unit += 1


@helper
def gather(mix: Mixture, source: Batch, units: Ints, count: int, target: Batch) -> None:
    """Copies the listed units, in that order."""
    for column in range(mix.columns):
        if column == mix.copies_column:
            continue
        old, new = source.table[column], target.table[column]
        if not mix.grouped:
            for i in range(count):
                new[i] = old[units[i]]
            continue
        row = 0
        for i in range(count):
            start, size = source.starts[units[i]], source.starts[units[i] + 1] - source.starts[units[i]]
            copy(shifted(old, start), shifted(new, row), size)
            row += size
            target.starts[i + 1] = row


@helper
def apply_updates(
    mix: Mixture, updates: list[Update], count: int, slot: int, table: list[Floats], start: int, stop: int
) -> float:
    """Applies updates to a slot, in the mode that the focus has. Returns the log proposal density."""
    focus, log_density = mix.chain.focus, 0.0
    focus.mixture, focus.at, focus.table, focus.start, focus.stop = mix, mix.offset[slot], table, start, stop
    focus.rows = mix.count[slot] if mix.merged else stop - start
    for k in range(count):
        log_density += invoke(updates[k].apply, updates[k], focus)
    return log_density


@helper
def begin_record(mix: Mixture) -> bool:
    """Whether this allocation gives the draw's log likelihood. Each mixture's would be a different sum."""
    chain = mix.chain
    records = chain.recording != 0 and mix.index == chain.mixture_count - 1
    chain.log_likelihood = 0.0 if records else chain.log_likelihood
    return records


@helper
def log_prior_of(mix: Mixture, slot: int) -> float:
    """The true density of a slot's locations, for a move that changes the number of components."""
    return evaluate(mix, mix.log_prior, slot) - mix.log_normaliser
