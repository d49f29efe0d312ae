"""Random walks of sorted cuts. The columns of a set each have a run of them, and all runs step in one pass.

Given the predictor, a run is much like a Brownian bridge: the data fix the gaps far better than the cuts themselves,
so single cuts would move it only in time that grows as the square of its length. The steps therefore follow Levy's
basis of the bridge. Cut c, counted from 1, is the peak of a tent that reaches h cuts to each side, where h is the
largest power of 2 that divides c. The widest tent is flat, and moves the whole run.

Every step is symmetric, so a run accepts it by the ratio of its own log densities, which the terms give. The extras
give the run of each cut.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted, stack
from ddplang.native.matrices import copy
from ddplang.native.special import LOG_ROOT_2PI
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import adapted
from ddplang.sampler.updates.carried import Shift, aim, partner_count
from ddplang.sampler.updates.terms import current, sum_terms
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update

_PASSES = 2


@helper
def _find_runs(update: Update, focus: Focus, starts: Floats) -> int:
    """Fills in where each starts, and where the last ends. Returns their number."""
    owners = stack(update.size)
    sum_terms(update.extras, update.extra_count, focus, owners, update.size)
    starts[0] = 0
    for j in range(update.size):
        starts[int(owners[j]) + 1] = j + 1
    return int(owners[update.size - 1]) + 1


@helper
def _raise_tent(cuts: Floats, size: int, peak: int, step: float) -> None:
    reach = (peak + 1) & -(peak + 1)
    for j in range(size):
        cuts[j] += step * (1.0 if 2 * reach > size else max(1 - abs(j - peak) / reach, 0.0))


@helper
def _step(update: Update, focus: Focus, peak: int, starts: Floats, runs: int, densities: Floats) -> None:
    chain, cuts = focus.chain, shifted(current(focus), update.places[0])
    before, found = stack(update.size), stack(runs)
    copy(cuts, before, update.size)
    for run in range(runs):
        start, size = int(starts[run]), int(starts[run + 1] - starts[run])
        if peak < size:
            width = update.widths[start + peak] / np.sqrt(1.0 + focus.rows)
            _raise_tent(shifted(cuts, start), size, peak, width * np.exp(2 * chain.uniform() - 1) * chain.normal())
    sum_terms(update.terms, update.term_count, focus, found, runs)
    for run in range(runs):
        start, size = int(starts[run]), int(starts[run + 1] - starts[run])
        if peak < size:
            success = chain.accepted(found[run] - densities[run])
            update.widths[start + peak] = adapted(chain, update.widths[start + peak], success)
            if success:
                densities[run] = found[run]
            else:
                copy(shifted(before, start), shifted(cuts, start), size)


@helper
def _propose(update: Update, focus: Focus) -> float:
    """Draws or scores independent normal steps, which are about as wide as the posterior of a single cut."""
    values, log_density, sd = current(focus), 0.0, 3 / np.sqrt(4.0 + focus.rows)
    for j in range(update.size):
        place = update.places[j]
        moved = focus.goal[place] if focus.mode == SCORE else values[place] + sd * focus.chain.normal()
        log_density -= ((moved - values[place]) / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_2PI
        values[place] = moved
    return log_density


@Entry
def walk_cuts(update: Update, focus: Focus) -> float:
    if focus.mode != SAMPLE:
        return _propose(update, focus)
    starts, densities, longest = stack(update.size + 1), stack(update.size), 0
    runs = _find_runs(update, focus, starts)
    for run in range(runs):
        longest = max(longest, int(starts[run + 1] - starts[run]))
    sum_terms(update.terms, update.term_count, focus, densities, runs)
    for turn in range(_PASSES * longest):
        _step(update, focus, turn % longest, starts, runs, densities)
    return 0.0


@helper
def _shift_by(update: Shift, focus: Focus, starts: Floats, runs: int, steps: Floats) -> None:
    for run in range(runs):
        for j in range(int(starts[run]), int(starts[run + 1])):
            current(focus)[update.places[j]] += steps[run]
    for k in range(partner_count(update, focus)):
        if aim(update, focus, k, SAMPLE):
            for run in range(runs):
                current(update.aimed)[update.shift_start + run] -= steps[run] * update.shift[run]


@Entry
def shift_runs(update: Shift, focus: Focus) -> float:
    """Each column's cuts move together with its own entry of the partner, in every component."""
    size = update.size
    starts, steps, before, after = stack(size + 1), stack(size), stack(size), stack(size)
    runs = _find_runs(update, focus, starts)
    sum_terms(update.terms, update.term_count, focus, before, runs)
    for run in range(runs):
        steps[run] = update.widths[run] * focus.chain.normal()
    _shift_by(update, focus, starts, runs, steps)
    sum_terms(update.terms, update.term_count, focus, after, runs)
    for run in range(runs):
        success = focus.chain.accepted(after[run] - before[run])
        update.widths[run] = adapted(focus.chain, update.widths[run], success)
        steps[run] = 0.0 if success else -steps[run]
    _shift_by(update, focus, starts, runs, steps)
    return 0.0
