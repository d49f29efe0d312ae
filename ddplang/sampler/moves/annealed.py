"""What the moves that fit components of a nest's outermost mixture by `targets.annealing` have in common."""

from __future__ import annotations

from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.move import Effects, Setting, Value
from ddplang.sampler.moves.nested_allocation import NestMove, nest_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.annealing import Annealing

_SWEEP_COST = 400  # in rows, before it has looked at any
_USUAL_EFFORT, _SEARCH_EFFORT = 0.5, 3.0


class AnnealedMove(NestMove):
    annealing: Annealing
    is_ordered: bool

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.annealing, self.is_ordered = engine.part(Annealing, index), self.masses.is_ordered

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.mixture.mixture.tail) and len(nest_of(setting).mixtures) > 1

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        return None if setting.mixture.mixture.per else "a prior draw suits a single row well enough"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        (reads, stale, _), weights = super().effects(setting), setting.own(Value.WEIGHTS)
        stale |= setting.own(Value.UNOCCUPIED)
        if setting.masses.is_ordered:
            return Effects(reads | weights, stale, set())
        return Effects(reads, stale | weights, set())

    def affordable(self, phase: Phase, cost: float) -> float:
        """The rate at which attempts of this cost keep in proportion to the rest of a sweep."""
        return (_USUAL_EFFORT if phase is Phase.SETTLED else _SEARCH_EFFORT) * (self.mix.rows + _SWEEP_COST) / cost
