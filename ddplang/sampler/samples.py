"""Kept draws, as plain arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ddplang.design.design import Design
from ddplang.ir.model import Quantity
from ddplang.plan.fields import field_of
from ddplang.plan.planner import Plan
from ddplang.sampler.engine import places_for
from ddplang.sampler.units import Units

# For each mixture a draw keeps these three numbers, then the positions of its tracked units.
CLUSTERS, SLOTS, LOG_REST, SUMMARY = 0, 1, 2, 3
# The fields of `allocations` are kept as 16-bit multiples of this. Rounding adds less variance than their nugget does.
FIELD_STEP = 2.0**-12
_UNSTORED = 15  # components that a functional adds to a stored draw


def quantity_places(quantities: Sequence[Quantity], design: Design, position: int) -> dict[str, slice]:
    """Where the routine that reports them puts each, from this position on."""
    places = {}
    for quantity in quantities:
        size = math.prod(design.shape_of(quantity))
        places[quantity.name] = slice(position, position := position + size)
    return places


@dataclass(frozen=True)
class TraceLayout:
    """The columns of a row of the trace, as `ddplang.sampler.sweep` writes them."""

    quantities: dict[str, slice]
    shared: slice
    summaries: tuple[int, ...]
    width: int

    @staticmethod
    def of(plan: Plan, design: Design, units: Sequence[Units]) -> TraceLayout:
        quantities = quantity_places([each for each in plan.program.quantities if not field_of(each)], design, 1)
        position = max((each.stop for each in quantities.values()), default=1)
        places = places_for(plan, design)
        shared = slice(position, position + places.width[None])
        for quantity in plan.program.quantities:
            if field := field_of(quantity):
                first = shared.start + places.offset[field]
                quantities[quantity.name] = slice(first, first + places.length[field])
        *summaries, width = np.cumsum([shared.stop, *(SUMMARY + len(each.tracked) for each in units)]).tolist()
        return TraceLayout(quantities, shared, tuple(summaries), width)


@dataclass(frozen=True)
class Samples:
    """Draws in a row. Each mixture's `components` hold, draw after draw, a log mass and a slot in each row.

    A mixture with `allocations` has `fields`, with a record for each draw: how many fields each replicate has, and then
    their values by replicate, field and visit.
    """

    layout: TraceLayout
    trace: np.ndarray
    keys: np.ndarray
    components: tuple[np.ndarray, ...]
    fields: dict[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.trace)

    @cached_property
    def firsts(self) -> list[np.ndarray]:
        """For each mixture, each draw's first component, and then their total."""
        counts = (self.trace[:, summary + SLOTS].astype(np.int64) for summary in self.layout.summaries)
        return [np.concatenate([[0], np.cumsum(each)]) for each in counts]

    @property
    def terms(self) -> float:
        """Roughly how many terms a functional sums in a draw: one for each choice of a component from each mixture."""
        return float(np.prod([len(each) / len(self) + _UNSTORED for each in self.components]))

    def select(self, draws: slice | np.ndarray) -> Samples:
        chosen = np.zeros(len(self), bool)
        chosen[draws] = True
        pairs = zip(self.components, self.firsts, strict=True)
        components = tuple(rows[np.repeat(chosen, np.diff(firsts))] for rows, firsts in pairs)
        fields = {index: records[chosen] for index, records in self.fields.items()}
        return Samples(self.layout, self.trace[chosen], self.keys[chosen], components, fields)

    def with_allocations(self, index: int, slots: np.ndarray) -> tuple[Samples, int]:
        """With a column of slots for each of some further tracked units of a mixture; and the first one's number."""
        layout = replace(self.layout, width=self.layout.width + slots.shape[1])
        first = self.layout.width - self.layout.summaries[index] - SUMMARY
        return replace(self, layout=layout, trace=np.hstack([self.trace, slots])), first

    def without_tails(self, plan: Plan, count: int) -> Samples:
        """`count` draws of the shared variables, each with a new key and with its tails left to the prior."""
        chosen, components = np.arange(count) % len(self), []
        trace = self.trace[chosen]
        for mixture, rows, firsts, summary in zip(
            plan.mixtures, self.components, self.firsts, self.layout.summaries, strict=True
        ):
            kept = [firsts[chosen] + k for k in range(len(mixture.mixture.head))]
            kept += [firsts[chosen + 1] - 1] if mixture.has_null else []
            components.append(rows[np.array(kept, int).T.ravel()])
            trace[:, summary + SLOTS], trace[:, summary + LOG_REST] = len(kept), 0.0
        return Samples(self.layout, trace, np.random.default_rng(0).integers(2**63, size=count), tuple(components))

    @staticmethod
    def joined(parts: Sequence[Samples], trace: np.ndarray | None = None) -> Samples:
        """Their `trace` may be in one piece already."""
        components = tuple(map(np.concatenate, zip(*(part.components for part in parts), strict=True)))
        trace = np.concatenate([part.trace for part in parts]) if trace is None else trace
        keys = np.concatenate([part.keys for part in parts])
        fields = {index: np.concatenate([part.fields[index] for part in parts]) for index in parts[0].fields}
        return Samples(parts[0].layout, trace, keys, components, fields)
