"""The state of a chain.

Shared variables start at position 0 of `Memory.values`. Each component has a slot there, at its own offset.
A unit is what picks a component: one row, or with `per` a run of rows. Where equal rows are merged, the table has each
distinct row once, with its number of copies.
"""

from __future__ import annotations

from ddplang.native.memory import Field, Memory
from ddplang.native.structs import Floats, Ints, Singles, Struct

# What an update is asked to do. The last two serve split-merge moves, which need proposal densities.
SAMPLE, PROPOSE, SCORE = 0, 1, 2
COMPANIONS = 16
# Why a chain has halted.
OUT_OF_ROOM, SLOW_STICKS, FEW_STICKS = 1, 2, 3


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
    integrated: int  # whether a move integrates the variable out, which leaves its values stale
    field: Field
    partner: Update
    partner_mixture: Mixture
    partner_site: int
    aimed: Focus
    nested: list[Update]  # a block's proposal, if it has one, and then the updates of its variables singly
    nested_count: int
    proposal_count: int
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
    goal: Floats  # the values to be scored
    launching: int  # whether a sample need only be roughly right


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
    log_prior_in_use: int  # without the slabs of spikes that are off
    log_normaliser: float  # what `log_prior` leaves out; NaN if unknown, which rules out splits and merges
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
    sizes: Singles  # the units in each cell
    exact: int  # whether the cells are the units themselves
    check: int  # the task that weighs a proposal on all the units, if there is need
    precise: int  # whether it does so in double precision
    single_check: int  # the same in single precision, which also allocates them
    checks: float
    passes: float
    heads: int  # how many take part, in the first columns
    tail_units: float  # the usual number, learnt in warm-up
    side: int  # whether the check is weighing the proposal, or the state before it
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
    switches: Ints  # the place of each one's indicator, or -1
    repeats: int
    walkers: Ints  # the places of the shared variables that take part
    walker_count: int
    walker_scales: Floats  # two for each: alone, and with the masses making up for it
    other_values: Floats  # what they were before the proposal, or will be after it
    log_walker_prior: int
    log_tail_share: int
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
    screened: float  # the attempts that passed a cheap first test; in `look_ahead`, the units found beyond the limit
    columns: Ints  # of the table, along which clusters may exchange rows
    column_count: int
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
    has_data: int
    adapting: int
    recording: int
    log_likelihood: float
    grow: int  # a callback that doubles a mixture's slots (2 m) or its store (2 m + 1); 0 where it cannot
    halted: int
