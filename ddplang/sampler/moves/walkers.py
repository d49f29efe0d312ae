"""Steps of shared variables among an urn's summed-out moves.

Given the allocations they are pinned down, above all a head's mass where the tail has a component like it.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, helper, invoke, shifted, stack
from ddplang.native.special import exp
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.summed import APART, INSIDE, exchange_walkers, tally_of
from ddplang.sampler.slots import below, evaluate, normal, uniform, unit_terms
from ddplang.sampler.state import Mixture


@helper
def remember_walkers(mix: Mixture) -> None:
    space = mix.workspace
    for j in range(space.walker_count):
        space.other_values[j] = mix.chain.memory.values[space.walkers[j]]


@helper
def _tail_shares(mix: Mixture) -> tuple[float, float]:
    """How many units the head would leave to the tail; and the log chance that it left those which are apart."""
    space, logs, units, log_chance = mix.workspace, stack(TILE), 0.0, 0.0
    for start in range(0, space.cell_count if mix.heads else 0, TILE):
        size = min(TILE, space.cell_count - start)
        invoke(space.log_tail_share, mix.chain.memory, 0, space.sketch.table, start, start + size, logs)
        inside, apart = shifted(tally_of(space, INSIDE), start), shifted(tally_of(space, APART), start)
        for i in range(size):
            units += (inside[i] + apart[i]) * exp(logs[i])
            log_chance += choose(apart[i] > 0, apart[i] * logs[i], 0.0)
    return units, log_chance


@helper
def propose_walk(mix: Mixture, count: int) -> tuple[int, float, float, float]:
    """Gives which scale it chose, the value before, the log ratio but for the masses' density and the likelihood, and
    what the units apart gain.

    Where the tail's share changes, all its components but one may keep their share of the whole.
    """
    space, chain = mix.workspace, mix.chain
    choice = 2 * below(chain, space.walker_count) + below(chain, 2 if mix.heads else 1)
    value = shifted(chain.memory.values, space.walkers[choice // 2])
    before, log_ratio = value[0], -evaluate(mix, space.log_walker_prior, 0)
    old_units, old_chance = _tail_shares(mix)
    value[0] += space.walker_scales[choice] * np.exp(2 * uniform(chain) - 1) * normal(chain)
    log_ratio += evaluate(mix, space.log_walker_prior, 0)
    new_units, new_chance = _tail_shares(mix)
    if choice % 2:
        weights, taker, stretch = space.trial_weights, below(chain, count), old_units / new_units
        for k in range(count):
            if k != taker:
                weights[taker] -= (stretch - 1) * weights[k]
                weights[k] *= stretch
        log_ratio += (count - 1) * np.log(stretch)
    return choice, before, log_ratio, new_chance - old_chance


@helper
def settle_walk(mix: Mixture, choice: int, before: float, success: bool) -> None:
    space = mix.workspace
    if mix.chain.adapting:
        space.walker_scales[choice] *= 1.04 if success else 0.985
    if not success:
        mix.chain.memory.values[space.walkers[choice // 2]] = before


@helper
def _log_likelihood_apart(mix: Mixture) -> float:
    out, total = stack(1), 0.0
    for entry in range(mix.entries if mix.merged else mix.units):
        unit, slot = (mix.members[entry], mix.sides[entry]) if mix.merged else (entry, mix.z[entry])
        if mix.roles[slot] == APART:
            unit_terms(mix, slot, mix.data, unit, unit + 1, out)
            total += out[0] * (mix.amounts[entry] if mix.merged else 1.0)
    return total


@helper
def own_gain(mix: Mixture) -> float:
    """What the steps so far have done to the log likelihood of the units apart, each in its own component."""
    space, moved, gain = mix.workspace, False, 0.0
    for j in range(space.walker_count):
        moved |= space.other_values[j] != mix.chain.memory.values[space.walkers[j]]
    for _ in range(2 * moved):
        exchange_walkers(mix)
        gain = _log_likelihood_apart(mix) - gain
    return gain
