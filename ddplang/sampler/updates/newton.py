"""A Metropolis step for a block, proposed from the normal block that its log posterior is near to.

Target: the log posterior, which the terms give. Proposal: q(x' | x), one update of the second-order expansion at x
(Gamerman 1997). Acceptance: p(x') q(x | x') / p(x) q(x' | x). A fair coin decides in which order the proposal visits
any indicators, and the way back takes the opposite order, so that the ratio is 1 where the expansion is exact.

Where proposals seldom pass, as with few rows, the fallback takes over. Warm-up learns this for each size of component.
"""

from __future__ import annotations

from typing import ClassVar

from ddplang.native.jit import Entry, helper, invoke, stack
from ddplang.native.matrices import copy
from ddplang.native.structs import Floats
from ddplang.sampler.updates.block import Block
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import PROPOSE, SAMPLE, SCORE, Focus, Update

SIZE_CLASSES = 4


class NewtonBlock(Update):
    proposal: Block
    fallback: Update
    pass_rates: Floats  # for each size of component

    kept: ClassVar[str] = "pass_rates"


@helper
def _step(update: NewtonBlock, focus: Focus, is_rough: bool) -> bool:
    proposal, values = update.proposal, current(focus)
    size = focus.mixture.width if focus.position >= 0 else focus.chain.shared_size
    before, after, goal = stack(size), stack(size), focus.goal
    copy(values, before, size)
    gain, focus.mode, proposal.backwards = -log_target(update, focus), PROPOSE, focus.chain.uniform() < 0.5
    log_forward = invoke(proposal.apply, proposal, focus)
    gain += log_target(update, focus)
    copy(values, after, size)
    focus.mode, focus.goal, proposal.backwards = SCORE, before, not proposal.backwards
    log_ratio = gain + invoke(proposal.apply, proposal, focus) - log_forward
    focus.mode, focus.goal, proposal.backwards = SAMPLE, goal, False
    success = focus.chain.accepted(log_ratio)
    # Far from the mode, the way back is too unlikely for any step to pass.
    copy(after if success or (is_rough and gain > update.size + 10) else before, values, size)
    return success


@Entry
def newton_block(update: NewtonBlock, focus: Focus) -> float:
    chain = focus.chain
    if focus.mode != SAMPLE:
        return invoke(update.proposal.apply, update.proposal, focus)
    size_class = int(focus.rows >= 8) + int(focus.rows >= 64) + int(focus.rows >= 512)
    rate, is_rough, success = update.pass_rates[size_class], chain.adapting + focus.launching > 0, False
    if chain.uniform() < max(5 * rate - 0.5, 0.1 if chain.adapting else 0.02):
        success = _step(update, focus, is_rough)
        update.pass_rates[size_class] += (success - rate) / 30 if chain.adapting else 0.0
    if chain.uniform() > max(1.5 - 2.5 * rate, 0.05) and (success or not is_rough):
        return 0.0
    return invoke(update.fallback.apply, update.fallback, focus)
