"""Neal's slice sampler with stepping out: the update that any variable can fall back on.

Coordinates that are independent given the rest advance together, so all the levels of a process cost
one pass over the rows for each trial; where each level has a vector, they do so entry by entry.
A whole number x is sampled as x plus a uniform fraction.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.random import draw_log_gamma
from ddplang.native.special import INF, log1mexp, log_gamma_density, softplus
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import adapted
from ddplang.sampler.updates.terms import current, sum_terms
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update
from ddplang.symbolic.tails import LARGE_SHAPE

WORK = 11  # floats for each coordinate
_MAX_STEPS = 16
_MAX_SHRINKS = 300
_MANY_ROWS = 100
_WIDEST = 20  # times the usual scale of a proposal
_FITS, _LEAST_SHAPE = 3, 0.5
_LEFT, _RIGHT, _SHRINKING, _DONE = 0.0, 1.0, 2.0, 3.0


@helper
def _log_target(update: Update, focus: Focus, first: int, group: int, points: Floats, out: Floats) -> None:
    values = current(focus)
    for j in range(group):
        values[update.places[first + j]] = np.floor(points[j]) if update.whole else points[j]
    sum_terms(update.terms, update.term_count, focus, out, group)
    if update.extra_count:
        for j in range(group):
            a, b = update.work[2 * (first + j)], update.work[2 * (first + j) + 1]
            if a / update.exponent > LARGE_SHAPE and b > 0:  # the two terms would cancel
                out[j] += log_gamma_density(a / update.exponent, update.exponent * points[j] + np.log(b))
            else:
                out[j] += a * points[j] - (b * np.exp(update.exponent * points[j]) if b != 0 else 0.0)


@helper
def _width(update: Update, focus: Focus, coordinate: int) -> float:
    """A component's conditional narrows with its rows. They do not change here, so the width may use them."""
    width = update.widths[coordinate] / np.sqrt(1.0 + focus.rows)
    return max(width, 2.0) if update.whole else width


@helper
def _sample(update: Update, focus: Focus, first: int, group: int) -> None:
    chain, work = focus.chain, shifted(update.work, 2 * update.size)
    origin, low, high, level = work, shifted(work, group), shifted(work, 2 * group), shifted(work, 3 * group)
    trial, found, phase = shifted(work, 4 * group), shifted(work, 5 * group), shifted(work, 6 * group)
    left_steps, right_steps = shifted(work, 7 * group), shifted(work, 8 * group)
    for j in range(group):
        origin[j] = current(focus)[update.places[first + j]] + (chain.uniform() if update.whole else 0.0)
    _log_target(update, focus, first, group, origin, level)
    # Stepping out is half of the cost. Where that matters, one wide interval mostly stands in for it.
    rows = focus.rows if focus.position >= 0 else chain.mixtures[0].rows
    steps_out = rows < _MANY_ROWS or chain.below(3 if chain.adapting else 10) == 0
    steps = _MAX_STEPS if steps_out else 1
    for j in range(group):
        width = _width(update, focus, first + j) * (1 if steps_out else 2)
        level[j] = level[j] + np.log(chain.uniform()) if level[j] > -INF else -1e300
        low[j] = origin[j] - width * chain.uniform()
        high[j] = low[j] + width
        left_steps[j] = np.floor(steps * chain.uniform())
        right_steps[j] = steps - 1 - left_steps[j]
        phase[j] = _LEFT
    pending = group
    for _ in range(_MAX_SHRINKS):
        for j in range(group):
            phase[j] += phase[j] == _LEFT and left_steps[j] == 0
            phase[j] += phase[j] == _RIGHT and right_steps[j] == 0
            if phase[j] == _SHRINKING:
                trial[j] = low[j] + chain.uniform() * (high[j] - low[j])
            elif phase[j] != _DONE:
                trial[j] = low[j] if phase[j] == _LEFT else high[j]
        _log_target(update, focus, first, group, trial, found)
        for j in range(group):
            inside, change = found[j] >= level[j], 0.0
            if phase[j] == _LEFT and inside:
                low[j], left_steps[j], change = low[j] - _width(update, focus, first + j), left_steps[j] - 1, 1.0
            elif phase[j] == _RIGHT and inside:
                high[j], right_steps[j], change = high[j] + _width(update, focus, first + j), right_steps[j] - 1, 1.0
            elif phase[j] == _SHRINKING and not inside:
                low[j], high[j] = (trial[j], high[j]) if trial[j] < origin[j] else (low[j], trial[j])
                change = -1.0
            elif phase[j] != _DONE:
                phase[j] += 1
                pending -= phase[j] == _DONE
            if change and steps_out:
                update.widths[first + j] = adapted(chain, update.widths[first + j], change > 0)
        if pending == 0:
            return
    for j in range(group):
        kept = trial[j] if phase[j] == _DONE else origin[j]
        current(focus)[update.places[first + j]] = np.floor(kept) if update.whole else kept


@helper
def _expand(update: Update, focus: Focus, first: int, group: int, out: Floats) -> None:
    """The slope and the negative curvature of the log density in each coordinate."""
    focus.chain.memory.coordinate = update.places[first] - update.places[0]
    sum_terms(update.slopes, update.slope_count, focus, out, 2 * group)
    for j in range(group if update.extra_count else 0):
        a, b = update.work[2 * (first + j)], update.work[2 * (first + j) + 1]
        fall = update.exponent * b * np.exp(update.exponent * current(focus)[update.places[first + j]])
        out[2 * j] += a - fall
        out[2 * j + 1] += update.exponent * fall


@helper
def _propose(update: Update, focus: Focus, first: int, group: int) -> float:
    """Draws or scores a logistic law fitted to the conditional by one Newton step.

    Where the log density is not curved, as between kinks, the width that warm-up has tuned gives the scale.
    """
    found, log_density = shifted(update.work, 2 * update.size), 0.0
    _expand(update, focus, first, group, found)
    for j in range(group):
        place, slope, curvature = update.places[first + j], found[2 * j], found[2 * j + 1]
        origin, usual = (
            current(focus)[place] + 0.5 * update.whole,
            max(_width(update, focus, first + j) / 3, update.whole),
        )
        sd = min(1 / np.sqrt(curvature), _WIDEST * usual) if 0 < curvature < INF else usual
        centre = origin + (min(max(slope * sd, -2.0), 2.0) * sd if abs(slope) < INF else 0.0)
        scale, u = 0.6 * sd, focus.chain.uniform()
        x = focus.goal[place] if focus.mode == SCORE else centre + scale * np.log(u / (1 - u))
        if update.whole:
            x = np.floor(x)
            log_density += log1mexp(-1 / scale) - softplus((centre - x - 1) / scale) - softplus((x - centre) / scale)
        else:
            log_density -= softplus((centre - x) / scale) + softplus((x - centre) / scale) + np.log(scale)
        current(focus)[place] = x
    return log_density


@helper
def _propose_gamma(update: Update, focus: Focus) -> float:
    """The same for several coordinates whose rows alone would make exp(exponent x) gamma. There small misfits add up.

    From the mode of the rows, each step fits a gamma law to the slope and curvature, and moves to the mode of that.
    """
    values, exponent, found, log_density = current(focus), update.exponent, shifted(update.work, 2 * update.size), 0.0
    for j in range(update.size):
        mode = np.log(update.work[2 * j] / (exponent * update.work[2 * j + 1])) / exponent
        values[update.places[j]] = mode if abs(mode) < INF else values[update.places[j]]
    for _ in range(_FITS):
        _expand(update, focus, 0, update.size, found)
        for j in range(update.size):
            mean = found[2 * j + 1] / exponent**2
            mean = mean if _LEAST_SHAPE < mean < INF else _LEAST_SHAPE
            rise = found[2 * j] / exponent if abs(found[2 * j]) < INF else 0.0
            found[2 * j] = min(max(mean + rise, mean / 4), 4 * mean)  # the shape
            values[update.places[j]] += np.log(found[2 * j] / mean) / exponent
    for j in range(update.size):
        place, shape = update.places[j], found[2 * j]
        log_rate = np.log(shape) - exponent * values[place]
        drawn = (draw_log_gamma(focus.chain.next_key(), shape) - log_rate) / exponent
        values[place] = focus.goal[place] if focus.mode == SCORE else drawn
        log_density += log_gamma_density(shape, exponent * values[place] + log_rate) + np.log(abs(exponent))
    return log_density


@Entry
def slice_sample(update: Update, focus: Focus) -> float:
    """The terms give the log density. Any extras give A and B of a further A x - B exp(exponent x)."""
    group, log_density = update.size // update.width if update.together else 1, 0.0
    sum_terms(update.extras, update.extra_count, focus, update.work, 2 * update.size)
    if update.extra_count and group > 1 and (focus.mode != SAMPLE or focus.launching):
        return _propose_gamma(update, focus)
    for first in range(0, update.size, max(group, 1)):
        if focus.mode == SAMPLE:
            _sample(update, focus, first, group)
        else:
            log_density += _propose(update, focus, first, group)
    return log_density
