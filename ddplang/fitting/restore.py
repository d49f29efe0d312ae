"""Puts saved states back into samplers, if they suit them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from ddplang.diagnostics import DdpWarning
from ddplang.plan.sites import KIND
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.state import Mixture

State = dict[str, np.ndarray]


def restore_all(samplers: Sequence[Sampler], states: Sequence[State]) -> bool:
    """Restores every chain or none."""
    if len(states) != len(samplers) or not all(map(_suits, samplers, states)):
        message = (
            "the fit holds no sampler state that this release can use, so its chains warm up again; "
            "the new draws are valid, but they are not those of one longer run"
        )
        warnings.warn(message, DdpWarning, stacklevel=2)
        return False
    for sampler, state in zip(samplers, states, strict=True):
        sampler.restore(state)
    return True


def _suits(sampler: Sampler, state: State) -> bool:
    """Compiled code checks no index, so those that come from a file are checked here."""
    if state.keys() != sampler.state().keys():
        return False
    sampler.make_room_for(state)
    fresh = sampler.state()
    if any((state[name].shape, state[name].dtype) != (each.shape, each.dtype) for name, each in fresh.items()):
        return False
    sampler.restore(state)
    kinds = [len((each.mixture.home or each.mixture).head) + 1 for each in sampler.plan.mixtures]
    is_sound = all(map(_is_sound, sampler.mixtures, kinds)) and all(move.is_sound() for move in sampler.sweep.moves)
    sampler.restore(fresh)
    return is_sound


def _is_sound(mix: Mixture, kinds: int) -> bool:
    values = mix.chain.memory.values
    return bool(
        0 <= mix.used <= mix.capacity
        and np.array_equal(np.sort(mix.order), np.arange(mix.capacity))
        and ((mix.offset >= 0) & (mix.offset + mix.width <= len(values))).all()
        and ((mix.allocations >= -1) & (mix.allocations < mix.capacity)).all()
        and ((mix.companions >= 0) & (mix.companions < mix.units)).all()
        and np.isin(values[mix.offset[mix.order[: mix.used]] + KIND], np.arange(kinds)).all()
    )
