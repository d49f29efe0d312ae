"""Swaps, splits and merges of neighbouring components, with new sticks that leave the other masses as they were.

Large components cannot otherwise pass each other, or change in number. The sticks are proposed around a weighted
least-squares fit to the log odds that would keep the masses exactly.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, helper, shifted, stack
from ddplang.native.matrices import cholesky, row_of, solve_lower
from ddplang.native.special import INF, log_single
from ddplang.native.structs import Floats, Singles
from ddplang.sampler.moves.chances import (
    AFTER,
    BEFORE,
    LEFT,
    PASSES,
    WINS,
    array_of,
    combine,
    copy_array,
    expected_units,
    fill_stick,
    log_likelihood_with,
    step_up,
    take_locations,
    take_stick,
)
from ddplang.sampler.moves.steps import (
    MAX_MOVABLE,
    displace,
    draw_step,
    gap_between,
    log_part_ratio,
    redraw_unused,
    split_scale,
)
from ddplang.sampler.moves.sticks import redraw_part
from ddplang.sampler.moves.summed import INSIDE, fill_density, tally_of
from ddplang.sampler.slots import accepted, copy_slot, evaluate, normal, slot_values, swap, uniform
from ddplang.sampler.state import PROPOSE, SCORE, Mixture, Workspace

MOST_PLACES = 6
# Columns after those of the sticks: two for the proposal, then room for the fit.
_PROBE, SPARE_COLUMNS = 2, 5
# Of two components, the second rises; or the first falls, absorbs the second, or makes room for it.
_RISES, _FALLS, _ABSORBS, _YIELDS = range(4)


@helper
def _room(space: Workspace, which: int) -> Singles:
    """Up to thirteen arrays that nothing else is using."""
    return shifted(array_of(space, space.count + _PROBE, BEFORE), which * space.stride)


@helper
def _log_odds(space: Workspace, wins: Singles, passes: Singles, out: Singles) -> None:
    tiny = np.float32(1e-15)
    for i in range(space.stride):
        out[i] = log_single((wins[i] + tiny) / (passes[i] + tiny))


@helper
def _aim(space: Workspace, first: int, second: int, change: int, wins: Singles, passes: Singles) -> None:
    """In proportion to the chances that the changed stick should have."""
    won, passed = array_of(space, first, WINS), array_of(space, first, PASSES)
    second_won, second_passed = array_of(space, second, WINS), array_of(space, second, PASSES)
    for i in range(space.stride):
        later, neither = passed[i] * second_won[i], passed[i] * second_passed[i]
        spare = choose(second_passed[i] > passed[i], second_passed[i] - passed[i], np.float32(0))
        wins[i] = choose(
            change == _RISES, later, choose(change == _FALLS, won[i], choose(change == _ABSORBS, won[i] + later, spare))
        )
        passes[i] = choose(change == _RISES, won[i] + neither, choose(change == _YIELDS, passed[i], neither))


@helper
def _fit(mix: Mixture, k: int, column: int, root: Floats, pull: Floats) -> None:
    """Of a column's stick to the aim that the probe holds: the factor of the precision, and the whitened step."""
    space, size, probe = mix.workspace, mix.workspace.stick_place_count, mix.workspace.count + _PROBE
    weights, gaps, base, reach = _room(space, 0), _room(space, 1), _room(space, 2), array_of(space, k, LEFT)
    wins, passes, inside = array_of(space, probe, WINS), array_of(space, probe, PASSES), tally_of(space, INSIDE)
    for i in range(space.stride):
        weights[i] = inside[i] * reach[i] * wins[i] * passes[i] / (wins[i] + passes[i] + np.float32(1e-15))
    _log_odds(space, wins, passes, gaps)
    _log_odds(space, array_of(space, column, WINS), array_of(space, column, PASSES), base)
    for j in range(size):
        step, slopes = space.stick_scales[k * size + j], _room(space, 3 + j)
        copy_slot(mix, space.slots[column], space.slots[probe])
        slot_values(mix, space.slots[probe])[space.stick_places[j]] += step
        fill_stick(mix, probe)
        _log_odds(space, wins, passes, slopes)
        total = np.float32(0)
        for i in range(space.stride):
            slopes[i] = (slopes[i] - base[i]) / np.float32(step)
            total += weights[i] * slopes[i] * (gaps[i] - base[i])
        pull[j] = total
        for other in range(j + 1):
            total, others = np.float32(0), _room(space, 3 + other)
            for i in range(space.stride):
                total += weights[i] * slopes[i] * others[i]
            row_of(root, j)[other] = total + (other == j) * 0.1 / step**2
    cholesky(root, size)
    solve_lower(root, pull, size)


@helper
def _refit(mix: Mixture, k: int, first: int, second: int, change: int, column: int, target: int, mode: int) -> float:
    """From a column's stick, proposes the target column's, or scores the one that it has. Returns the log density."""
    space, size = mix.workspace, mix.workspace.stick_place_count
    root, pull, step = stack(MOST_PLACES**2), stack(MOST_PLACES), stack(MOST_PLACES)
    probe = space.count + _PROBE
    _aim(space, first, second, change, array_of(space, probe, WINS), array_of(space, probe, PASSES))
    _fit(mix, k, column, root, pull)
    source = space.slots[column]
    if mode == PROPOSE:
        copy_slot(mix, source, space.slots[target])
    old, new, log_density = slot_values(mix, source), slot_values(mix, space.slots[target]), 0.0
    for j in range(size - 1, -1, -1):
        place, diagonal = space.stick_places[j], row_of(root, j)[j]
        for later in range(j + 1, size):
            pull[j] -= row_of(root, later)[j] * step[later]
        if mode == PROPOSE:
            new[place] += (pull[j] + normal(mix.chain)) / diagonal
        step[j] = new[place] - old[place]
        log_density += np.log(diagonal) - (step[j] * diagonal - pull[j]) ** 2 / 2
    return log_density


@helper
def _propose(mix: Mixture, k: int, first: int, second: int, change: int, old: int, new: int) -> float:
    """Returns the log ratio, but for the way back and the units inside."""
    space = mix.workspace
    log_ratio = -_refit(mix, k, first, second, change, old, new, PROPOSE)
    fill_stick(mix, new)
    log_ratio += space.weights[new] + evaluate(mix, mix.log_stick_prior, space.slots[new])
    return log_ratio - space.weights[old] - evaluate(mix, mix.log_stick_prior, space.slots[old])


@helper
def swap_keeping_masses(mix: Mixture, k: int, current: float) -> float:
    """Returns the log likelihood of the units inside."""
    space, log_ratio = mix.workspace, 0.0
    first, second, risen, fallen = space.columns[k], space.columns[k + 1], space.count, space.count + 1
    # Each new stick starts from the one that its component had, or else its position. Only that can pass a final stick.
    in_place = uniform(mix.chain) < 0.5
    for change in range(_RISES, _FALLS + 1):
        old = first if in_place == (change == _RISES) else second
        log_ratio += _propose(mix, k, first, second, change, old, risen if change == _RISES else fallen)
    for change in range(_RISES, _FALLS + 1):
        new = risen if in_place == (change == _RISES) else fallen
        log_ratio += _refit(mix, k, risen, fallen, change, new, first if change == _RISES else second, SCORE)
    rest = array_of(space, risen, AFTER)
    combine(space, fallen, first, array_of(space, k + 1, AFTER), rest)
    proposed = log_likelihood_with(space, k, risen, second, rest)
    if not accepted(mix.chain, log_ratio + proposed - current):
        return current
    take_stick(mix, risen, second)
    take_stick(mix, fallen, first)
    swap(space.columns, k, k + 1)
    copy_array(space, rest, array_of(space, k, AFTER))
    return proposed


@helper
def _split_locations(mix: Mixture, k: int, parent: int, child: int, splits: bool) -> float:
    """The two parts keep the mean location of the whole. Returns the log ratio of priors and proposals."""
    space, step = mix.workspace, stack(MAX_MOVABLE)
    slots, apart = space.slots, space.count if splits else parent
    new_parent, new_child, later = slots[space.count], slots[space.count + 1], _room(space, 0)
    for i in range(space.stride):
        later[i] = array_of(space, apart, PASSES)[i] * array_of(space, child, WINS)[i]
    kept, given = 1 + expected_units(space, k, array_of(space, apart, WINS)), 1 + expected_units(space, k, later)
    share = given / (kept + given)
    scale = split_scale(mix, kept + given, share)
    copy_slot(mix, slots[child], new_child)
    if splits:
        draw_step(mix, new_parent, scale, step)
        for place in range(mix.width):
            if not mix.in_stick[place]:
                slot_values(mix, new_child)[place] = slot_values(mix, new_parent)[place]
        displace(mix, new_child, step, 1 - share)
        redraw_unused(mix, new_child)
    elif gap_between(mix, slots[parent], slots[child], step):
        redraw_part(mix, new_child, False)
    else:
        return -INF
    displace(mix, new_parent, step, -share if splits else share)
    of_child = log_part_ratio(mix, new_child if splits else slots[child], scale, step)
    of_parent = evaluate(mix, mix.log_prior, new_parent) - evaluate(mix, mix.log_prior, slots[parent])
    return of_parent + (of_child if splits else -of_child)


@helper
def split_or_merge_sticks(mix: Mixture, k: int, current: float) -> float:
    """The last stick, which next to no unit reaches, comes up to take a part of component k; or the reverse."""
    space, splits = mix.workspace, uniform(mix.chain) < 0.5
    count, columns, order = space.count, space.columns, space.trial_columns
    parent, child, new_parent, new_child = columns[k], columns[count - 1 if splits else k + 1], count, count + 1
    log_ratio = _propose(mix, k, parent, child, _YIELDS if splits else _ABSORBS, parent, new_parent)
    log_ratio += _split_locations(mix, k, parent, child, splits)
    log_ratio += _refit(mix, k, new_parent, child, _ABSORBS if splits else _YIELDS, new_parent, parent, SCORE)
    if not log_ratio > -INF:
        return current
    rest = array_of(space, new_parent, AFTER)
    copy_array(space, array_of(space, count - 1, AFTER), rest)
    for column in range(new_parent, new_child + 1):
        fill_density(mix, column)
    for position in range(count - 1, k, -1):
        order[position] = child if position == (k + 1 if splits else count - 1) else columns[position + 1 - 2 * splits]
        combine(
            space, order[position], new_child if order[position] == child else order[position], rest, _room(space, 0)
        )
        copy_array(space, _room(space, 0), rest)
    proposed = log_likelihood_with(space, k, new_parent, new_parent, rest)
    if not accepted(mix.chain, log_ratio + proposed - current):
        return current
    take_stick(mix, new_parent, parent)
    take_locations(mix, new_parent, parent)
    take_locations(mix, new_child, child)
    for position in range(count - 1, k, -1):
        columns[position] = order[position]
        step_up(space, position)
    return proposed
