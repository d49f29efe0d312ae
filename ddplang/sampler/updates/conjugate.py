"""Exact draws from conditionals of a known family. The terms give its parameters, two for each coordinate."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, shifted
from ddplang.native.random import draw_log_gamma, draw_log_odds
from ddplang.native.special import LOG_ROOT_2PI, log_beta_density, log_gamma_density, softplus
from ddplang.sampler.updates.terms import current, statistics_of, sum_terms
from ddplang.sampler.updates.update import SAMPLE, SCORE, Focus, Update


@Entry
def gamma(update: Update, focus: Focus) -> float:
    """For the log x of a variable whose log density is A x - B exp(exponent x)."""
    statistics, values, log_density = statistics_of(update, focus, 2 * update.size), current(focus), 0.0
    for j in range(update.size):
        shape, log_rate = statistics[2 * j] / update.exponent, np.log(statistics[2 * j + 1])
        place = update.places[j]
        if focus.mode == SCORE:
            values[place] = focus.goal[place]
        elif shape > 0 and abs(log_rate) < np.inf:
            values[place] = (draw_log_gamma(focus.chain.next_key(), shape) - log_rate) / update.exponent
        if focus.mode != SAMPLE:
            x = update.exponent * values[place] + log_rate
            log_density += log_gamma_density(shape, x) + np.log(abs(update.exponent))
    return log_density


@Entry
def beta(update: Update, focus: Focus) -> float:
    """For the logit of a variable."""
    statistics, values, log_density = statistics_of(update, focus, 2 * update.size), current(focus), 0.0
    for j in range(update.size):
        a, b, place = statistics[2 * j], statistics[2 * j + 1], update.places[j]
        x = focus.goal[place] if focus.mode == SCORE else draw_log_odds(focus.chain.next_key(), a, b)
        values[place] = x
        if focus.mode != SAMPLE:
            log_density += log_beta_density(a, b, x)
    return log_density


@Entry
def independent_normals(update: Update, focus: Focus) -> float:
    """The terms give the slope and the negative curvature of the log density at the current value."""
    statistics, values, log_density = statistics_of(update, focus, 2 * update.size), current(focus), 0.0
    for j in range(update.size):
        place, sd = update.places[j], 1 / np.sqrt(statistics[2 * j + 1])
        mean = values[place] + statistics[2 * j] * sd * sd
        x = focus.goal[place] if focus.mode == SCORE else mean + sd * focus.chain.normal()
        values[place] = x if abs(x) < np.inf else values[place]
        if focus.mode != SAMPLE:
            log_density -= ((x - mean) / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_2PI
    return log_density


@Entry
def flip(update: Update, focus: Focus) -> float:
    """For variables that are 0 or 1. The terms give the log density, for each coordinate if `together`."""
    values, log_density = current(focus), 0.0
    group = update.size if update.together else 1
    for first in range(0, update.size, group):
        for state in range(2):
            for j in range(group):
                values[update.places[first + j]] = state
            sum_terms(update.terms, update.term_count, focus, shifted(update.work, state * group), group)
        for j in range(group):
            place, off, on = update.places[first + j], update.work[j], update.work[group + j]
            log_odds = 0.0 if on == off else on - off
            if focus.mode == SCORE:
                values[place] = focus.goal[place]
            else:
                values[place] = focus.chain.uniform() * (1 + np.exp(-log_odds)) < 1
            log_density -= softplus(-log_odds if values[place] else log_odds)
    return log_density
