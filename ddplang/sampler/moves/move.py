"""What every move declares: where it applies, what it reads and leaves stale, and how often it is made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, NamedTuple

from ddplang.ir.entry import entering
from ddplang.native.structs import Struct, virtual
from ddplang.plan.explain import Step
from ddplang.plan.planner import MixturePlan, Plan
from ddplang.sampler.adapt import Phase
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import kind_of, masses_of
from ddplang.sampler.problem import Assembly, Problem
from ddplang.sampler.state import Chain, Mixture


class Value(Enum):
    """The parts of a mixture's state that can be stale."""

    WEIGHTS = "the weights or sticks"
    GROUPS = "the masses of each group"
    UNOCCUPIED = "the unoccupied components"
    PROCESS = "the Gaussian process"  # the one among the locations that is updated first
    OTHERS = "the other mixtures' allocations in the table"
    SORTED = "the sorted rows"
    INNER = "the allocations of the mixtures within it"
    UNSEEN = "the rows that delayed entry has hidden"


class Effects(NamedTuple):
    """Each holds values with their mixtures. What a move integrates out is stale until another redraws it."""

    reads: set[tuple[Value, int]]
    integrates_out: set[tuple[Value, int]]
    redraws: set[tuple[Value, int]]


@dataclass(frozen=True)
class Setting:
    """The mixture that a move would serve. There is no `problem` when a model is explained without data."""

    plan: Plan
    index: int
    problem: Problem | None

    @property
    def mixture(self) -> MixturePlan:
        return self.plan.mixtures[self.index]

    @property
    def masses(self) -> type[Masses]:
        return kind_of(self.mixture)

    @property
    def name(self) -> str:
        return self.mixture.mixture.name

    @property
    def has_entry(self) -> bool:
        return bool(entering(self.plan.program))

    def own(self, *values: Value) -> set[tuple[Value, int]]:
        return {(value, self.index) for value in values}

    def every(self, *values: Value) -> set[tuple[Value, int]]:
        return {(value, index) for value in values for index in range(len(self.plan.mixtures))}

    @property
    def likelihood(self) -> set[tuple[Value, int]]:
        """What a move reads by looking at the kernels."""
        return self.own(Value.OTHERS) | self.every(Value.PROCESS)

    @property
    def allocations(self) -> set[tuple[Value, int]]:
        """What goes stale when units change their slots."""
        return self.every(Value.SORTED, Value.OTHERS) - self.own(Value.OTHERS)


class Move(Struct):
    chain: Chain
    mix: Mixture
    masses: Masses
    rate: float  # times a sweep
    attempts: float
    successes: float
    resumes: bool  # whether it is made even while the chain is `waiting`

    title: ClassVar[str]
    target: ClassVar[str]  # what it changes, with {} for the mixture's name
    reason: ClassVar[str] = ""
    kept: ClassVar[str] = "rate attempts successes"  # the fields that a saved chain needs

    def __init__(self, engine: Assembly, index: int, **values: Any) -> None:
        super().__init__(
            chain=engine.chain, mix=engine.mixtures[index], masses=masses_of(engine, index), rate=1, **values
        )

    @classmethod
    def built(cls, engine: Assembly, index: int) -> Move:
        return engine.part(cls, index)

    @virtual
    def step(self) -> float:
        """Makes the move once. Returns how well it went, from 0 to 1."""
        return 0.0

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        """Whether the model has what it would change."""
        return bool(setting.mixture.mixture.tail)

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        """Why it cannot serve, or would not pay. This may go by the model and the data, but by no optimisation."""
        return None

    @classmethod
    def condition(cls, setting: Setting) -> str:
        """What the data must be like, if it may decline them."""
        return ""

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        raise NotImplementedError

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        provided = f", if {condition}" if (condition := cls.condition(setting)) and not setting.problem else ""
        yield Step(cls.target.format(setting.name or "the table"), cls.title + provided, cls.reason)

    @property
    def share(self) -> float:
        """Of its attempts in the last phase that succeeded."""
        return self.successes / (self.attempts + 1)

    def wanted_rate(self, phase: Phase, most: float) -> float:
        """Rates follow counts and never the clock, so one seed gives one result. Other moves ask for the `most`."""
        return min(1, most)

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """The highest rates at which plainer moves are still needed beside this one."""
        return {}

    def end_stage(self, is_late: bool) -> None:
        """Called sixteen times in the course of warm-up."""

    def is_sound(self) -> bool:
        """Compiled code checks no index, so those that were restored from a file are checked here."""
        return True
