"""What the moves share that redraw an urn's partition with its Gaussian process integrated out.

They apply where that process is the only location, under a normal kernel. The update of the locations comes next, and
must not look at the values that they leave.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.ir.domains import Points
from ddplang.ir.model import Variable
from ddplang.native.structs import Floats
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly, Problem
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.field import FieldUpdate
from ddplang.sampler.updates.update import Focus


def exact_points(problem: Problem, process: Variable | None) -> float:
    """Infinite where it is approximated."""
    assert process and isinstance(process.domain, Points)
    return problem.design.size_of(process.domain) if problem.design.basis(process.domain).is_exact else np.inf


def integrated_process(engine: Assembly, index: int) -> FieldUpdate:
    update = scan_of(engine, engine.plan.mixtures[index].updates, index).updates[0]
    assert isinstance(update, FieldUpdate)
    update.integrated = True
    return update


class Collapsed(Move):
    masses: Exchangeable
    process: FieldUpdate
    focus: Focus
    labels: Floats  # each unit's cluster, from 0

    target: ClassVar[str] = "the partition of {}"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, process=integrated_process(engine, index), focus=Focus(chain=engine.chain))
        self.labels = np.zeros(self.mix.units)

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return "there are few points"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        stale = setting.own(Value.WEIGHTS, Value.UNOCCUPIED, Value.PROCESS) | setting.allocations
        return Effects(setting.likelihood, stale, set())

    def read_partition(self) -> None:
        self.masses.read()
        for position in range(self.mix.used):
            self.masses.listed[self.mix.order[position]] = position
        for unit in range(self.mix.units):
            self.labels[unit] = self.masses.listed[self.mix.z[unit]]

    def store_partition(self, clusters: int) -> bool:
        """Cluster k gets the slot at position k, whatever its locations."""
        mix = self.mix
        if not mix.reserve(clusters - mix.used):
            return False
        for position in range(max(clusters, mix.used)):
            mix.count[mix.order[position]] = 0
            if position >= mix.used:
                mix.draw_slot(mix.order[position], 0, self.chain.next_key())
        mix.used = clusters
        for unit in range(mix.units):
            mix.z[unit] = mix.order[int(self.labels[unit])]
            mix.count[mix.z[unit]] += 1
        return True
