"""Weighs a run of summed-out moves in double precision.

Single precision errs by about 1e-7 in a row's log likelihood, and equal rows err alike. Where their sum could matter,
the run is only a proposal, as it is on a sketch, and this is the likelihood that decides.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, choose, helper, invoke, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.special import INF, exp, log, scaled
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.sticks import unit_sticks
from ddplang.sampler.moves.summed import BEYOND, INSIDE, mark_role, tally_of
from ddplang.sampler.moves.tiles import FLOOR, raise_tops
from ddplang.sampler.slots import unit_terms
from ddplang.sampler.state import Mixture, Team


@helper
def _weighted_sum(mix: Mixture, role: int, start: int, size: int, values: Floats) -> float:
    """Over the units of a tile that have this role, counting every copy."""
    copies, total = stack_singles(TILE), 0.0
    if mix.merged:
        copies = shifted(tally_of(mix.workspace, role), start)
    else:
        mark_role(mix, role, start, size, copies)
    for i in range(size):
        total += scaled(np.float64(copies[i]), values[i])
    return total


@helper
def _log_likelihood(mix: Mixture, start: int, size: int) -> float:
    space = mix.workspace
    slots, weights = (space.trial_slots, space.weights) if space.side else (space.old_slots, space.old_weights)
    count = space.new_count if space.side else space.count + space.heads
    terms, tops, totals, left, logs = stack(count * TILE), stack(TILE), stack(TILE), stack(TILE), stack(2 * TILE)
    fill(tops, size, FLOOR)
    fill(totals, size, 0.0)
    fill(left, size, 0.0)
    for k in range(count):
        own = shifted(terms, k * TILE)
        unit_terms(mix, slots[k], mix.data, start, start + size, own)
        if mix.has_urn:
            fill(logs, size, np.log(weights[k]))
            fill(shifted(logs, TILE), size, 0.0)
        else:
            unit_sticks(mix, slots[k], start, start + size, logs)
        for i in range(size):
            own[i] += left[i] + logs[i]
            left[i] += logs[TILE + i]
        raise_tops(own, 0.0, tops, 0, size)
    for k in range(count):
        own = shifted(terms, k * TILE)
        for i in range(size):
            totals[i] += choose(own[i] > -INF, exp(own[i] - tops[i]), 0.0)
    for i in range(size):
        totals[i] = log(totals[i]) + tops[i]
    return _weighted_sum(mix, INSIDE, start, size, totals) + _weighted_sum(mix, BEYOND, start, size, left)


@Entry
def check_precisely(team: Team, first: int, last: int, out: Floats) -> float:
    """The log likelihood of these units, before the proposal or under it."""
    mix, unused = team.mixture, stack(1)
    for start in range(first, last, TILE):
        out[0] += _log_likelihood(mix, start, min(TILE, last - start))
    if mix.workspace.side and mix.workspace.single_check:
        invoke(mix.workspace.single_check, team, first, last, unused)
    return 0.0
