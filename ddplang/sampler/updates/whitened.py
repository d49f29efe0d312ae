"""A random walk on a hyperparameter of a Gaussian process that keeps the standard normals behind the process."""

from __future__ import annotations

from ddplang.native.fields import colour
from ddplang.native.jit import Entry, helper, shifted, stack
from ddplang.native.matrices import copy, solve_square
from ddplang.native.structs import Floats
from ddplang.sampler.updates.carried import Carried, aim, decide, partner_count, takes_turn
from ddplang.sampler.updates.field import FieldUpdate, tuned_sd
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import SAMPLE, Focus

_MOST_ON_STACK = 100_000
_WHITEN, _COLOUR, _RESTORE = 0, 1, 2


class Whitened(Carried):
    partner: FieldUpdate


@helper
def _transform(update: Whitened, focus: Focus, saved: Floats, action: int) -> None:
    partner, field = update.partner, update.partner.field
    for k in range(partner_count(update, focus)):
        if not aim(update, focus, k, SAMPLE):
            continue
        values, kept = shifted(current(update.aimed), partner.places[0]), shifted(saved, k * field.knots)
        if action == _RESTORE:
            copy(kept, values, field.knots)
            continue
        sd = tuned_sd(partner, update.aimed)
        if action == _COLOUR:
            colour(field, values, sd)
            continue
        copy(values, kept, field.knots)
        solve_square(field.factor, values, field.knots)
        for i in range(field.knots):
            values[i] /= sd


@Entry
def whitened(update: Whitened, focus: Focus) -> float:
    size = partner_count(update, focus) * update.partner.field.knots
    if size > _MOST_ON_STACK or not takes_turn(update, focus):
        return 0.0
    saved, value = stack(size), shifted(current(focus), update.places[0])
    before, log_ratio = value[0], -log_target(update, focus)
    _transform(update, focus, saved, _WHITEN)
    value[0] += update.widths[0] * focus.chain.normal()
    _transform(update, focus, saved, _COLOUR)
    if not decide(update, focus, log_ratio + log_target(update, focus)):
        value[0] = before
        _transform(update, focus, saved, _RESTORE)
    return 0.0
