"""What every kind of masses offers.

A unit meets the slots in their order. Each takes it with some chance, and passes it on with another. For a stick V
those are V and 1 - V; for a component with a weight w of its own they are w and 1. A head's masses are part of each
kind of component's likelihood, so here its slots have both chances 1.
"""

from __future__ import annotations

from typing import Any, ClassVar

from ddplang.design.design import Design
from ddplang.native.structs import Floats, Ints, Singles, Struct, virtual
from ddplang.plan.planner import MixturePlan
from ddplang.sampler.engine import Engine
from ddplang.sampler.state import Mixture, UnitTable

# The mass that a stored draw may leave unaccounted for.
LOG_NEGLIGIBLE = -13.815510557964274  # log(1e-6)
# In the `count` of a slot that was added to a stored draw: its locations are to be drawn when they are first read.
UNDRAWN = -1


class Masses(Struct):
    mix: Mixture
    listed: Ints  # the slots that `weigh` found
    log_rest: float  # the mass that is left for the components which have no slot
    kept_size: int  # how many further numbers a draw keeps of each component

    title: ClassVar[str]
    reason: ClassVar[str]
    is_ordered: ClassVar[bool] = False  # whether a component's position is part of the model
    kept: ClassVar[str] = "log_rest"

    def __init__(self, engine: Engine, index: int, **values: Any) -> None:
        super().__init__(mix=engine.mixtures[index], **values)
        self.mix.provide(self, listed=0)

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        raise NotImplementedError

    @classmethod
    def can_be_listed(cls, plan: MixturePlan, design: Design) -> bool:
        """Whether `weigh` needs only modestly many components, as merged rows require."""
        return True

    def most_clusters(self) -> float:
        """In the tail, given the shared variables."""
        return float("inf")

    @virtual
    def weigh(self, start: int, size: int) -> int:  # type: ignore[empty-body]
        """Lists the slots that a tile of units may take, and leaves the log weights in their `terms`.

        Components are added until what lies beyond them is negligible. Returns their number, or 0 if the chain halted.
        """

    @virtual
    def log_take(self, slot: int, start: int, size: int, log_reach: Floats, terms: Floats) -> None:
        """Adds to `terms` the log chance that each unit of a tile reaches the slot and is taken, and passes them on."""

    @virtual
    def take(self, slot: int, start: int, size: int, reach: Singles, densities: Singles) -> None:
        """The same in single precision, and as factors."""

    @virtual
    def redraw(self) -> None:
        """Draws afresh, given the counts, all that an update of the shared variables integrates out."""

    @virtual
    def tidy(self) -> None:
        """Takes back the slots that have lost their units, where their positions do not matter."""

    @virtual
    def log_membership(self, slot: int, units: UnitTable, first: int, last: int) -> float:
        """The factor that the prior of the allocations has for a slot with just these units."""
        return 0.0

    @virtual
    def log_redivision(self, homes: Ints, members: Ints, shares: list[Floats], size: int) -> float:
        """Where that prior is no product over slots: the further ratio for two slots that would take these shares of
        their entries. It includes anything that the masses propose along with that.
        """
        return 0.0

    @virtual
    def redivide(self, homes: Ints) -> None:
        """Is told that the division which it was last asked about stands."""

    @virtual
    def vacancy(self) -> int:  # type: ignore[empty-body]
        """Proposes a slot for a new cluster, or gives -1."""

    @virtual
    def log_opening(self, slot: int) -> float:
        """The further factor for opening a cluster there, over the chance that `vacancy` would propose that slot.

        If the slot has units, it is for the state in which they have left.
        """
        return 0.0

    @virtual
    def log_partition(self) -> float:
        """The log probability of the partition, where the weights are integrated out."""
        return 0.0

    @virtual
    def keep(self, slot: int, out: Floats) -> None:
        """Writes a component's further numbers."""

    @virtual
    def load(self, slot: int, numbers: Floats) -> None:
        """Takes them back from a stored draw."""

    @virtual
    def as_stored(self, values: Floats) -> None:
        """Changes whatever in the copy of a slot has a meaning only within this chain."""

    @virtual
    def complete(self, key: int) -> None:
        """Readies a stored draw for `weigh`. What it lacks is drawn from the key, so every call sees the same."""
