"""Keeps the fields of `allocations` with each draw, as `ddplang.sampler.samples` lays them out."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Callback, invoke, shifted
from ddplang.native.structs import Floats
from ddplang.sampler.limits import may_double
from ddplang.sampler.moves.move import Move
from ddplang.sampler.problem import Assembly
from ddplang.sampler.samples import FIELD_STEP
from ddplang.sampler.state import OUT_OF_ROOM
from ddplang.sampler.targets.latent_fields import LatentFields

_LARGEST = 2.0**15 - 1


class KeepFields(Move):
    """Its step follows each sweep that is kept."""

    latent: LatentFields
    record: Floats
    capacity: int
    grow: int
    hand_over: int

    def __init__(self, engine: Assembly, index: int) -> None:
        self._callbacks, self._records = [Callback(self._grow), Callback(self._take)], list[np.ndarray]()
        grow, hand_over = (each.address for each in self._callbacks)
        super().__init__(engine, index, latent=engine.part(LatentFields, index), grow=grow, hand_over=hand_over)
        self.record = np.zeros(0)

    def _grow(self, size: int) -> float:
        if has_room := may_double(8 * size):
            self.record, self.capacity = np.zeros(2 * size), 2 * size
        return has_room

    def _take(self, size: int) -> float:
        self._records.append(self.record[:size].astype(np.int16))
        return 0.0

    def emptied(self) -> np.ndarray:
        records, self._records = self._records, []
        return np.fromiter(records, object, len(records))

    def step(self) -> float:
        latent, size = self.latent, self.latent.replicates
        latent.log_partition()  # which brings the values up to date
        for replicate in range(latent.replicates):
            size += latent.depths[replicate] * (latent.starts[replicate + 1] - latent.starts[replicate])
        if size > self.capacity and invoke(self.grow, size) == 0:
            self.chain.halted = OUT_OF_ROOM
            return 0.0
        out = shifted(self.record, latent.replicates)
        for replicate in range(latent.replicates):
            first, last = latent.starts[replicate], latent.starts[replicate + 1]
            self.record[replicate] = latent.depths[replicate]
            for level in range(latent.depths[replicate]):
                values = latent.values[latent.slot_of(level)]
                for i in range(first, last):
                    out[latent.visit_of[i] - first] = min(max(np.rint(values[i] / FIELD_STEP), -_LARGEST), _LARGEST)
                out = shifted(out, last - first)
        invoke(self.hand_over, size)
        return 1.0
