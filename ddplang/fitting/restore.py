"""Puts saved states back into samplers, if they suit them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence

import numpy as np

from ddplang.diagnostics import DdpWarning
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.sampler import Sampler

State = dict[str, np.ndarray]

_BY_SLOT = re.compile(r"memory\.values|mixture\d+\.(order|offset|count|log_weight)")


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
    fresh = sampler.state()
    if state.keys() != fresh.keys():
        return False
    for name, blank in fresh.items():
        same_shape = state[name].ndim == 1 if _BY_SLOT.fullmatch(name) else state[name].shape == blank.shape
        if not same_shape or state[name].dtype != blank.dtype:
            return False
    values = state["memory.values"]
    for mix in sampler.mixtures:
        order, offset, count, weights, z, used, tile = (
            state[f"mixture{mix.index}.{field}"]
            for field in ("order", "offset", "count", "log_weight", "z", "used", "tile")
        )
        slots = len(order)
        if not (
            slots == len(offset) == len(count) == len(weights) >= max(mix.capacity, int(used))
            and np.array_equal(np.sort(order), np.arange(slots))
            and ((offset >= 0) & (offset + mix.width <= len(values))).all()
            and ((z >= -1) & (z < slots)).all()
            and 0 < tile <= TILE
            and np.isin(values[offset[order[:used]] + KIND], np.arange(mix.heads + 1)).all()
        ):
            return False
    return True
