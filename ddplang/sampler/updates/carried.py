"""Random walks on one number, or on the level of a process, that take along a `partner` which would pin it down.

The partner is updated in every component that has it, or just where the focus is. The terms give the log
density of the number given everything else; for `whitened`, with the likelihood in place of the partner's prior.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, invoke, shifted
from ddplang.native.structs import Floats
from ddplang.plan.sites import SHARED, STICKS
from ddplang.sampler.adapt import adapted
from ddplang.sampler.state import Mixture
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import PROPOSE, SAMPLE, SCORE, Focus, Update

_FACTORING_A_SWEEP = 0.25 * 500**3


class Carried(Update):
    partner: Update
    partner_mixture: Mixture
    partner_site: int
    aimed: Focus


class Shift(Carried):
    shift: Floats  # for each of `shift_count` places of the partner, from `shift_start`
    shift_start: int
    shift_count: int
    tries: int


@helper
def partner_count(update: Carried, focus: Focus) -> int:
    mix = update.partner_mixture
    if focus.position >= 0 or update.partner_site == SHARED:
        return 1
    return (mix.in_play() if update.partner_site == STICKS else mix.used) - mix.heads


@helper
def aim(update: Carried, focus: Focus, k: int, mode: int) -> bool:
    """Points the update's own focus at the k-th partner; False for a component with no units."""
    aimed, mix = update.aimed, update.partner_mixture
    aimed.mode = mode
    if focus.position >= 0 or update.partner_site == SHARED:
        aimed.mixture, aimed.position, aimed.at, aimed.goal = focus.mixture, focus.position, focus.at, current(focus)
        aimed.table, aimed.start, aimed.stop = focus.table, focus.start, focus.stop
        return True
    slot = mix.order[mix.heads + k]
    aimed.mixture, aimed.position, aimed.at, aimed.goal = mix, mix.heads + k, mix.offset[slot], mix.values(slot)
    aimed.table, aimed.start, aimed.stop = mix.by_slot.table, mix.first_row[slot], mix.last_row[slot]
    return update.partner_site == STICKS or mix.count[slot] > 0


@helper
def takes_turn(update: Carried, focus: Focus) -> bool:
    """Each turn factors every partner twice over, so large ones get fewer."""
    factoring = partner_count(update, focus) * float(update.partner.size) ** 3
    return focus.mode == SAMPLE and focus.chain.uniform() < min(0.5, _FACTORING_A_SWEEP / (factoring + 1))


@helper
def decide(update: Carried, focus: Focus, log_ratio: float) -> bool:
    success = focus.chain.accepted(log_ratio)
    update.widths[0] = adapted(focus.chain, update.widths[0], success)
    return success


@helper
def apply_partner(update: Carried, focus: Focus, mode: int) -> float:
    total = 0.0
    for k in range(partner_count(update, focus)):
        if aim(update, focus, k, mode):
            total += invoke(update.partner.apply, update.partner, update.aimed)
    return total


@Entry
def collapsed(update: Carried, focus: Focus) -> float:
    """The partner is integrated out: at any of its values, the marginal is the joint over its exact conditional."""
    if not takes_turn(update, focus):
        return 0.0
    value = shifted(current(focus), update.places[0])
    before, log_ratio = value[0], apply_partner(update, focus, SCORE) - log_target(update, focus)
    value[0] += update.widths[0] * focus.chain.normal()
    log_ratio += log_target(update, focus)
    if log_ratio > -np.inf:
        log_ratio -= apply_partner(update, focus, SCORE)
    if decide(update, focus, log_ratio):
        apply_partner(update, focus, PROPOSE)  # a fresh draw, whatever its value was
    else:
        value[0] = before
    return 0.0


@helper
def _shift_by(update: Shift, focus: Focus, step: float) -> None:
    for j in range(update.size):
        current(focus)[update.places[j]] += step
    for k in range(partner_count(update, focus)):
        if aim(update, focus, k, SAMPLE):
            values = shifted(current(update.aimed), update.shift_start)
            for j in range(update.shift_count):
                values[j] -= step * update.shift[j]


@Entry
def shift_together(update: Shift, focus: Focus) -> float:
    before = log_target(update, focus)
    for _ in range(update.tries):
        step = update.widths[0] * focus.chain.normal()
        _shift_by(update, focus, step)
        after = log_target(update, focus)
        if decide(update, focus, after - before):
            before = after
        else:
            _shift_by(update, focus, -step)
    return 0.0
