"""Draws which coefficients of a block are in use, with all of them integrated out, and then those that are.

Each is 0, or has a normal slab. With the slabs' priors added, their values x have the log density b'x - x'Ax / 2.
Given the set S of those in use, x_S is normal with the covariance inv(A_SS) and the mean inv(A_SS) b_S. Sweeping A and
b on S (Goodnight 1979) leaves minus that covariance and that mean in their places, and for each other coefficient its
precision and slope with S integrated out. So each indicator's conditional odds (George and McCulloch 1997) are read
from one entry of each, and only a change of S costs a pass over A.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import dot
from ddplang.native.special import LOG_ROOT_2PI, softplus
from ddplang.sampler.updates.block import CURVATURE, LOG_OFF, LOG_ON, SLOPE, Block
from ddplang.sampler.updates.terms import current
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus


@helper
def _sweep(block: Block, k: int) -> None:
    """Puts k into S, or takes it out if it is there, which a negative pivot shows."""
    count, own, b = block.dense - block.free, shifted(block.row(k), block.free), block.gradient
    pivot, slope = block.row(k)[k], b[k]
    for i in range(block.free, block.dense):
        row = block.row(i)
        if i != k:
            share, other = row[k] / pivot, shifted(row, block.free)
            for j in range(count):
                other[j] -= share * own[j]
            row[k] = share if pivot > 0 else -share
            b[i] -= share * slope
    for j in range(count):
        own[j] /= abs(pivot)
    block.row(k)[k], b[k] = -1 / pivot, slope / abs(pivot)


@helper
def _log_odds(block: Block, k: int) -> float:
    """Of k being in use, given which of the others are."""
    prior, pivot = block.prior(k), block.row(k)[k]
    posterior = block.gradient[k] ** 2 / abs(pivot) + (np.log(-pivot) if pivot < 0 else -np.log(pivot))
    slab = prior[SLOPE] ** 2 / prior[CURVATURE] - np.log(prior[CURVATURE])
    return prior[LOG_ON] - prior[LOG_OFF] + (posterior - slab) / 2


@helper
def _draw_slabs(block: Block, focus: Focus) -> float:
    """One at a time, each given those before it. One that is not in use has its prior."""
    values, b, log_density = current(focus), block.gradient, 0.0
    for k in range(block.free, block.dense):
        own, prior, place = block.row(k), block.prior(k), block.dense_places[k]
        on = own[k] < 0
        mean, variance = (b[k], -own[k]) if on else (prior[SLOPE] / prior[CURVATURE], 1 / prior[CURVATURE])
        x = focus.goal[place] if focus.mode == SCORE else mean + np.sqrt(variance) * focus.chain.normal()
        values[place], values[block.switches[k]], block.effective[k] = x, on, x if on else 0.0
        if focus.mode != SAMPLE:
            log_density -= (x - mean) ** 2 / variance / 2 + np.log(variance) / 2 + LOG_ROOT_2PI
        for i in range(k + 1, block.dense if on else 0):
            row, share = block.row(i), own[i] / own[k]
            if row[i] < 0:
                b[i] += share * (x - mean)
                row[i] = min(row[i] - share * own[i], -1e-300)
                for j in range(i + 1, block.dense):
                    row[j] -= share * own[j]
    return log_density


@Entry
def draw_selected(block: Block, focus: Focus) -> float:
    free, size, values, log_density = block.free, block.dense, current(focus), 0.0
    for k in range(free, size):
        row, prior = block.row(k), block.prior(k)
        block.gradient[k] += dot(shifted(row, free), shifted(block.effective, free), size - free) + prior[SLOPE]
        row[k] += prior[CURVATURE]
    for k in range(free, size):
        if values[block.switches[k]] != 0:
            _sweep(block, k)
    for turn in range(size - free):
        k = size - 1 - turn if block.backwards else free + turn
        was_on, log_odds = values[block.switches[k]] != 0, _log_odds(block, k)
        if was_on != (block.row(k)[k] < 0) or np.isnan(log_odds):  # rounding has left A without a positive pivot
            return np.nan
        if focus.mode == SCORE:
            on = focus.goal[block.switches[k]] != 0
        else:
            on = focus.chain.uniform() * (1 + np.exp(-log_odds)) < 1
        log_density -= 0.0 if focus.mode == SAMPLE else softplus(-log_odds if on else log_odds)
        if on != was_on:
            _sweep(block, k)
    return log_density + _draw_slabs(block, focus)
