"""Starting points for chains, and exact draws from the prior."""

from __future__ import annotations

from ddplang.native.jit import Entry, helper, invoke, stack
from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.plan.sites import TILE
from ddplang.sampler.slots import copy_slot, draw_slot, evaluate, next_key, reserve, unit_terms
from ddplang.sampler.state import Mixture, Move

_IMPOSSIBLE = -1e100
_CANDIDATES, _MAX_CANDIDATES = 3, 200


@Entry
def restart(move: Move) -> float:
    """Draws the shared variables that are not fixed, and empties every mixture."""
    chain = move.mixture.chain
    copy(chain.fixed_shared, chain.memory.values, chain.shared_size)
    chain.memory.key = next_key(chain)
    invoke(chain.draw_shared, chain.memory, 0, move.mixture.data.table, 0, 0, chain.fixed_shared)
    for index in range(chain.mixture_count):
        mix = chain.mixtures[index]
        for position in range(mix.used):
            mix.count[mix.order[position]] = 0
        for unit in range(mix.units):
            mix.z[unit] = -1
        mix.used, mix.log_rest = mix.heads + mix.has_null, 0.0
        if mix.has_null:
            draw_slot(mix, mix.order[mix.heads], 0, next_key(chain))
    return 1.0


@helper
def _fit_to(mix: Mixture, slot: int, first: int, last: int) -> float:
    terms, total = stack(TILE), 0.0
    for start in range(first, last, TILE):
        size = min(TILE, last - start)
        unit_terms(mix, slot, mix.by_slot, start, start + size, terms)
        for i in range(size):
            total += terms[i] if _IMPOSSIBLE < terms[i] < INF else _IMPOSSIBLE
    return total


@Entry
def seed_atoms(move: Move) -> float:
    """Gives each cluster of the sorted units the best of a few prior draws, and returns their log likelihood."""
    mix, first, total = move.mixture, 0, 0.0
    if not reserve(mix, 1):
        return 0.0
    for position in range(mix.used):
        slot, trial = mix.order[position], mix.order[mix.used]
        last = first + mix.count[slot]
        best = _fit_to(mix, slot, first, last) if position < mix.heads else -INF
        for attempt in range(0 if position < mix.heads else _MAX_CANDIDATES):
            is_stick = not mix.has_urn and position < mix.used - mix.has_null
            draw_slot(mix, trial, position - mix.heads + 1 if is_stick else 0, next_key(mix.chain))
            fit = _fit_to(mix, trial, first, last) + (
                0 if evaluate(mix, mix.log_prior, trial) > -INF else 1e10 * _IMPOSSIBLE
            )
            if fit > best:
                best = fit
                copy_slot(mix, trial, slot)
            if attempt >= _CANDIDATES and best > _IMPOSSIBLE / 2:
                break
        first, total = last, total + best
    return total
