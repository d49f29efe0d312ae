"""The state of a chain, and the small operations that every move shares.

Shared variables start at position 0 of `Memory.values`. Each component has a slot there, at its own offset.
A unit is what picks a component: one row, or with `per` a run of rows. Where equal rows are merged, the table has each
distinct row once, with its number of copies.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import INDEX, KIND, SLOT_HEADER, TILE
from ddplang.runtime.jit import helper, invoke, shifted, stack
from ddplang.runtime.matrices import copy, fill
from ddplang.runtime.random import draw_normal, draw_uniform, fold
from ddplang.runtime.special import NAN
from ddplang.runtime.structs import Floats, Ints, Singles, Struct

# What an update is asked to do. The last two serve split-merge moves, which need proposal densities.
SAMPLE, PROPOSE, SCORE = 0, 1, 2
COMPANIONS = 16
# Why a chain has halted.
OUT_OF_ROOM, SLOW_STICKS = 1, 2


class Field(Struct):
    """A Gaussian process. Its factors are kept until `version` says that its ranges or period have changed."""

    columns: int
    axes: int  # two for each column if it is periodic
    scale: float  # with `linear` and `quadratic`, as in `ddplang.families.covariances`
    linear: float
    quadratic: float
    knots: int
    size: int  # the knots, and then any new points
    points: list[Floats]
    embedded: list[Floats]
    point_count: int  # how many points the rows read, each from `taps` of the values
    taps: int
    neighbours: Ints
    weights: Floats
    parameters: Floats
    version: int
    factor: Floats
    log_determinant: float  # of the factor
    inverse: Floats
    inverse_version: int
    conditioned_version: int
    conditioned_sd: float
    cross: Floats  # correlations of each knot with the new points
    cross_version: int
    waves: Floats
    waves_key: int
    frequencies: Floats
    amplitudes: Floats
    tag: int
    work: Floats
    factorise: int
    complete: int


class Memory(Struct):
    """All that a generated routine can see."""

    values: Floats
    fixed: Floats  # constants, summaries and what follows from them
    offsets: Ints  # of each variable that has a domain
    sizes: Ints  # of each domain
    tables: list[list[Floats]]  # for each domain, the columns at its elements
    arrays: list[Floats]
    fields: list[Field]
    tiled: Ints  # the addresses of functions of a whole tile
    merged: int
    key: int
    draw_key: int  # the same throughout a stored draw
    nudge: float


class Batch(Struct):
    """Units in some order, by column. With `per`, unit u is rows starts[u] to starts[u + 1]."""

    table: list[Floats]
    starts: Ints


class Term(Struct):
    """A routine, and where to apply it."""

    routine: int
    site: int
    mixture: Mixture
    kind: int


class Update(Struct):
    apply: int
    terms: list[Term]
    term_count: int
    extras: list[Term]  # terms of a second sort, which each rule describes
    extra_count: int
    size: int
    places: Ints  # of each coordinate, from the start of its block
    switches: Ints  # of each coordinate's indicator, or -1
    together: int  # whether coordinates are independent given the rest
    whole: int
    exponent: float
    free: int
    basis: Floats
    has_basis: int
    exact: int
    field: Field
    partner: Update
    partner_mixture: Mixture
    partner_site: int
    aimed: Focus
    shift: Floats  # for each of `shift_count` places of the partner, from `shift_start`
    shift_start: int
    shift_count: int
    period: int  # a shared update is made once in this many sweeps
    widths: Floats
    work: Floats


class Focus(Struct):
    """What an update acts on: a component and its rows, or with `position` -1 the shared variables."""

    chain: Chain
    mixture: Mixture
    position: int
    at: int
    table: list[Floats]
    start: int
    stop: int
    rows: int  # from start to stop, counting every copy
    mode: int
    goal: int


class Mixture(Struct):
    chain: Chain
    index: int
    units: int
    total: int  # of units, counting every copy
    rows: int
    grouped: int
    merged: int
    columns: int
    copies_column: int
    data: Batch
    by_slot: Batch
    spare: Batch
    source_rows: Ints  # the row of the design behind each row of `data`
    row_offsets: Floats  # by row of the design, the offset of its slot
    tracked: Ints  # the units whose allocations are kept
    tracked_count: int

    heads: int
    has_tail: int
    has_urn: int
    has_null: int
    limit: int  # on the number of sticks
    sticks_vary: int  # with columns
    width: int
    sticks_indexed: int  # whether they depend on h
    in_stick: Ints  # for each place of a slot, whether it belongs to the stick
    log_likelihoods: Ints  # a routine for each kind of component
    draw: int
    log_prior: int
    log_stick_prior: int
    log_sticks: int  # by row, log V and then log(1 - V)
    sticks: int  # by row, V or else its log odds
    sticks_as_log_odds: int
    log_won: int
    log_lost: int
    urn: int
    updates: list[Update]
    update_count: int
    stick_updates: list[Update]
    stick_update_count: int

    capacity: int
    used: int
    order: Ints  # slots: the heads, the rest of those in use, then the free ones
    offset: Ints
    count: Ints
    first_row: Ints
    last_row: Ints
    log_weight: Floats
    log_rest: float
    z: Ints  # each unit's slot, or -1; of merged rows, the slot that has most of the copies
    listed: Ints  # the slots that the units of a tile choose among
    roles: Ints  # by slot, in the moves that sum the allocations out

    tile: int
    fresh: int  # how many prior draws stand in for the unoccupied components
    log_fresh: float
    window: int  # how many sticks take part in plain swaps
    leading: int  # and how many, which many units face, in the costlier moves
    terms: list[Floats]
    densities: Singles  # a tile for each slot
    members: Ints
    sides: Ints
    amounts: Floats  # where rows are merged, slot `sides[e]` has this many copies of row `members[e]`
    entries: int
    companions: Ints  # with `per`, for each unit some that shared a cluster with it during warm-up
    workspace: Workspace

    kept: Floats
    kept_size: int
    kept_capacity: int


class Workspace(Struct):
    """For moves that sum the allocations out. They work on the cells of a sketch, each array `stride` long."""

    room: int
    sketch: Batch
    cell_count: int
    cell_of: Ints  # by unit
    exact: int  # whether the cells are the units themselves
    check: int  # if not, the task that weighs a proposal on all the units
    checks: float
    passes: float
    count: int  # of components before the proposal
    new_count: int
    key: int
    stride: int
    tallies: Singles  # for each role, its units in each cell
    densities: Singles
    tops: Floats
    old_slots: Ints
    old_weights: Floats
    slots: Ints
    trial_slots: Ints
    columns: Ints
    trial_columns: Ints
    shares: Floats  # of each kind of move
    attempts: Floats
    successes: Floats
    weights: Floats
    trial_weights: Floats
    spread: Floats  # the packed covariance of a location, given one row
    spread_weight: float
    root: Floats
    movable: Ints  # the places of the continuous locations
    movable_count: int
    repeats: int
    chances: Singles
    stick_places: Ints
    stick_place_count: int
    stick_scales: Floats


class Move(Struct):
    apply: int
    mixture: Mixture
    rate: float  # times a sweep
    attempts: float
    successes: float
    # For moves that integrate out the mixture's Gaussian process, and perhaps that of an `other` mixture:
    other: Mixture
    other_rows: Ints  # the row of this mixture's table for each of the other's, then as much spare room
    routine: int
    repeats: int
    work: Floats


class Team(Struct):
    """A job in blocks, which spare cores may help with."""

    board: Ints
    task: int
    mixture: Mixture
    start: int
    stop: int
    length: int  # of a block
    results: Floats
    sum_rows: int
    add_rows: int
    routine: int  # with the rest, what `add_rows` adds up
    at: int
    table: list[Floats]
    size: int


class Chain(Struct):
    memory: Memory
    team: Team
    focus: Focus
    mixtures: list[Mixture]
    mixture_count: int
    updates: list[Update]
    update_count: int
    moves: list[Move]
    move_count: int
    shared_size: int
    draw_shared: int
    fixed_shared: Floats  # NaN where a shared value is to be drawn
    report: int
    report_size: int
    seed: int
    counter: int
    sweeps: int
    adapting: int
    recording: int
    log_likelihood: float
    grow: int  # a callback that doubles a mixture's slots (2 m) or its store (2 m + 1); 0 where it cannot
    halted: int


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
    return np.log(uniform(chain)) < log_ratio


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
    return out[0], out[1]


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
