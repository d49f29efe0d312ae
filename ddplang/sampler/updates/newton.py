"""A Metropolis step for a block, proposed from the normal block that its log posterior is near to.

The terms give the log posterior. Where proposals seldom pass, as with few rows, the variables are updated singly.
`widths` holds the share that passed in warm-up, for each size of component.
"""

from __future__ import annotations

from ddplang.native.jit import Entry, helper, invoke, stack
from ddplang.native.matrices import copy
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import PROPOSE, SAMPLE, SCORE, Focus, Update

SIZE_CLASSES = 4


@helper
def _step(update: Update, focus: Focus, is_rough: bool) -> bool:
    proposal, values = update.nested[0], current(focus)
    size = focus.mixture.width if focus.position >= 0 else focus.chain.shared_size
    before, after, goal = stack(size), stack(size), focus.goal
    copy(values, before, size)
    gain, focus.mode = -log_target(update, focus), PROPOSE
    log_forward = invoke(proposal.apply, proposal, focus)
    gain += log_target(update, focus)
    copy(values, after, size)
    focus.mode, focus.goal = SCORE, before
    log_ratio = gain + invoke(proposal.apply, proposal, focus) - log_forward
    focus.mode, focus.goal = SAMPLE, goal
    success = focus.chain.accepted(log_ratio)
    # Far from the mode, the way back is too unlikely for any step to pass.
    copy(after if success or (is_rough and gain > update.size + 10) else before, values, size)
    return success


@Entry
def newton_block(update: Update, focus: Focus) -> float:
    chain, first, last = focus.chain, update.proposal_count, update.nested_count
    if update.proposal_count and focus.mode != SAMPLE:
        first, last = 0, 1
    elif update.proposal_count:
        size_class = int(focus.rows >= 8) + int(focus.rows >= 64) + int(focus.rows >= 512)
        share, is_rough, success = update.widths[size_class], chain.adapting + focus.launching > 0, False
        if chain.uniform() < max(5 * share - 0.5, 0.1 if chain.adapting else 0.02):
            success = _step(update, focus, is_rough)
            update.widths[size_class] += (success - share) / 30 if chain.adapting else 0.0
        if chain.uniform() > max(1.5 - 2.5 * share, 0.05) and (success or not is_rough):
            return 0.0
    log_density = 0.0
    for k in range(first, last):
        log_density += invoke(update.nested[k].apply, update.nested[k], focus)
    return log_density
