"""Two clusters exchange their rows at some values of a covariate, and both get new locations.

Locations that vary with a covariate can be joined up wrongly, each following one true curve here and the other there.
Single rows cannot undo that, and neither can a split or a merge.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper
from ddplang.native.special import INF, lgamma, logistic
from ddplang.native.structs import Floats
from ddplang.sampler.moves.split_merge import fit, log_joint
from ddplang.sampler.slots import accepted, below, copy_slot, gather, reserve, urn_parameters
from ddplang.sampler.state import PROPOSE, SAMPLE, SCORE, Batch, Chain, Mixture, Move

_LAUNCH_SCANS = 2
_LEAST_INTEREST = 0.03


@helper
def _count_within(mix: Mixture, slot: int, values: Floats, low: float, high: float) -> int:
    z, count = mix.z, 0
    for unit in range(mix.units):
        count += (z[unit] == slot) & (values[unit] >= low) & (values[unit] <= high)
    return count


@helper
def _list_members(mix: Mixture, first: int, second: int, values: Floats, low: float, high: float) -> None:
    """Lists the two clusters' units in `members`, and again in `sides` as they would be after the exchange."""
    z, size = mix.z, mix.count[first] + mix.count[second]
    old_front, old_back, front, back = 0, size, 0, size
    for unit in range(mix.units):
        if z[unit] == first or z[unit] == second:
            was_first = z[unit] == first
            is_first = was_first != (low <= values[unit] <= high)
            mix.members[old_front if was_first else old_back - 1] = mix.sides[front if is_first else back - 1] = unit
            old_front, old_back = old_front + was_first, old_back - 1 + was_first
            front, back = front + is_first, back - 1 + is_first


@helper
def _redraw(mix: Mixture, launch: int, slot: int, batch: Batch, first: int, last: int, mode: int, goal: int) -> float:
    copy_slot(mix, launch, slot)
    for _ in range(_LAUNCH_SCANS):
        fit(mix, slot, batch, first, last, SAMPLE, slot)
    return fit(mix, slot, batch, first, last, mode, goal)


@helper
def _draw_range(chain: Chain, values: Floats, size: int) -> tuple[float, float]:
    """From one unit's value to the nearest above it among some others, which favours short ranges."""
    low, high, others = values[below(chain, size)], INF, 1 << below(chain, 7) >> 1
    for _ in range(others):
        value = values[below(chain, size)]
        high = value if low < value < high else high
    return (low, low) if others == 0 else (low, INF) if others == 1 else (low, high)


@helper
def _log_interest(gain: float) -> float:
    """The log chance of going on with an exchange, given what the new sizes gain."""
    return np.log(_LEAST_INTEREST + (1 - _LEAST_INTEREST) * logistic(gain - 3))


@Entry
def cross_over(move: Move) -> float:
    mix = move.mixture
    chain, z = mix.chain, mix.z
    first, second = z[below(chain, mix.units)], z[below(chain, mix.units)]
    if first == second or min(first, second) < mix.heads or not reserve(mix, 3):
        return 0.0
    values = mix.data.table[move.columns[below(chain, move.column_count)]]
    low, high = _draw_range(chain, values, mix.units)
    size, old = mix.count[first] + mix.count[second], mix.count[first]
    new = old - _count_within(mix, first, values, low, high) + _count_within(mix, second, values, low, high)
    if not 0 < new < size:
        return 0.0
    discount = urn_parameters(mix)[1]
    # Among the rows that are joined up wrongly, the smaller cluster has the larger share.
    gain = (
        lgamma(new - discount) + lgamma(size - new - discount) - lgamma(old - discount) - lgamma(size - old - discount)
    )
    if not accepted(chain, _log_interest(gain)):
        return 0.0
    move.screened += 1
    _list_members(mix, first, second, values, low, high)
    gather(mix, mix.data, mix.members, size, mix.spare)
    gather(mix, mix.data, mix.sides, size, mix.by_slot)
    log_ratio = np.log(new * (size - new) / (old * (size - old)))  # the pair is picked by its sizes
    log_ratio += _log_interest(-gain) - _log_interest(gain)
    adapting, chain.adapting = chain.adapting, 0
    for k in range(2):
        slot, trial, spare = second if k else first, mix.order[mix.used + k], mix.order[mix.used + 2]
        start, stop = (new, size) if k else (0, new)
        log_ratio -= _redraw(mix, slot, trial, mix.by_slot, start, stop, PROPOSE, slot)
        log_ratio += log_joint(mix, trial, mix.by_slot, start, stop, discount)
        start, stop = (old, size) if k else (0, old)
        log_ratio += _redraw(mix, trial, spare, mix.spare, start, stop, SCORE, slot)
        log_ratio -= log_joint(mix, slot, mix.spare, start, stop, discount)
    chain.adapting = adapting
    if not accepted(chain, log_ratio):
        return 0.0
    copy_slot(mix, mix.order[mix.used], first)
    copy_slot(mix, mix.order[mix.used + 1], second)
    mix.count[first], mix.count[second] = new, size - new
    for k in range(size):
        z[mix.sides[k]] = first if k < new else second
    return 1.0
