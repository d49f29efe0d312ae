"""Combinations of components, and the sticks that they hold.

A combination is no choice of a unit's: it follows from the unit's components in the members. It gets a slot, with a
draw from the prior, when it is first asked for. The state keeps those that some unit has, and those whose sticks some
unit has passed by. All others are prior draws that nothing has looked at, so they can be dropped.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import NAN
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import INDEX, KIND, LINK, SLOT_HEADER
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.state import Mixture, swap

ANY = -1
_NEITHER = 2  # in `in_stick`, for a place that is no part of the stick or of the locations


class Chosen(Struct):
    """For each mixture, the slot that the rows at hand have."""

    slots: Ints

    def __init__(self, engine: Engine, _: int) -> None:
        super().__init__(slots=np.zeros(len(engine.mixtures), np.int64))


class Combinations(Masses):
    """A hash table finds a slot from those of its members, which its header holds."""

    chosen: Ints
    links: Ints  # the members, and then the combinations that this one includes
    link_count: int
    member_count: int
    included: list[Combinations]
    home: Mixture  # the member whose tail declares its variables; otherwise itself
    tail_kind: int
    holds_sticks: bool  # those of the home's masses
    holds_log_odds: bool  # as the slots' weights, where the sticks are no variables
    in_play: Ints  # by slot, whether some unit has faced a stick that reads it
    buckets: Ints
    bucket_count: int
    following: Ints  # by slot, the next in its bucket
    key: int  # of a stored draw
    is_stored: bool
    title: ClassVar[str] = "combinations"
    reason: ClassVar[str] = "only those in use are kept"

    def __init__(self, engine: Engine, index: int) -> None:
        mixture, links = engine.plan.mixtures[index].mixture, engine.plan.links[index]
        assert mixture.combination
        members, home = len(mixture.combination.members), mixture.home or mixture
        super().__init__(engine, index, links=np.array(links), link_count=len(links), member_count=members)
        self.chosen, self.home = engine.part(Chosen, 0).slots, engine.mixtures[home.index]
        self.included = [engine.part(Combinations, each) for each in links[members:]]
        self.assign(tail_kind=len(home.head), bucket_count=1)
        self.holds_sticks = bool(home.tail and home.tail.combination == mixture.combination)
        self.holds_log_odds = bool(self.holds_sticks and home.tail and home.tail.concentration)
        self.mix.in_stick[SLOT_HEADER : SLOT_HEADER + LINK * len(links)] = _NEITHER
        self.mix.provide(self, in_play=0, buckets=-1, following=-1)

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return plan.mixture.combination is not None

    def link_to(self, index: int) -> int:
        """The place in a slot that holds its slot in that mixture, or 0. The next place holds that slot's offset."""
        for j in range(self.link_count):
            if self.links[j] == index:
                return SLOT_HEADER + LINK * j
        return 0

    def has(self, slot: int, link: int, wanted: int) -> bool:
        return wanted == ANY or (link > 0 and self.mix.values(slot)[link] == wanted)

    def recall(self, slot: int) -> None:
        """Chooses the components that a slot combines."""
        for j in range(self.link_count):
            self.chosen[self.links[j]] = int(self.mix.values(slot)[SLOT_HEADER + LINK * j])

    def hashed(self, key: int) -> int:
        for j in range(self.member_count):
            key = fold(key, self.chosen[self.links[j]])
        return key

    def looked_up(self) -> int:
        """The slot of the chosen components, or -1."""
        slot = self.buckets[self.hashed(0) % self.bucket_count]
        while slot >= 0:
            header, same = shifted(self.mix.values(slot), SLOT_HEADER), True
            for j in range(self.member_count):
                same &= header[LINK * j] == self.chosen[self.links[j]]
            if same:
                break
            slot = self.following[slot]
        return slot

    def enter(self, slot: int) -> None:
        """As that of the chosen components."""
        values, bucket = self.mix.values(slot), self.hashed(0) % self.bucket_count
        for j in range(self.link_count):
            own = self.chosen[self.links[j]]
            values[SLOT_HEADER + LINK * j] = own
            values[SLOT_HEADER + LINK * j + 1] = self.mix.chain.mixtures[self.links[j]].offset[own]
        self.following[slot], self.buckets[bucket] = self.buckets[bucket], slot

    def added(self) -> int:
        mix = self.mix
        if not mix.reserve(1):
            return mix.order[0]
        slot, first = mix.order[mix.used], SLOT_HEADER + LINK * self.link_count
        mix.used, mix.count[slot], self.in_play[slot] = mix.used + 1, 0, 0
        self.chosen[mix.index], mix.log_weight[slot] = slot, NAN if self.holds_log_odds else 0.0
        values, home = mix.values(slot), self.home.values(self.chosen[self.home.index])
        values[KIND], values[INDEX] = home[KIND], home[INDEX]
        self.enter(slot)
        fill(shifted(values, first), mix.width - first, NAN)
        mix.fill_blanks(slot, self.hashed(self.key) if self.is_stored else mix.chain.next_key())
        return slot

    def find(self) -> int:
        """Chooses the slot of the chosen components. A new one's prior may read those that it includes."""
        slot = self.looked_up()
        for k in range(self.link_count - self.member_count if slot < 0 else 0):
            smaller = self.included[k]
            own = smaller.looked_up()
            self.chosen[smaller.mix.index] = own if own >= 0 else smaller.added()
        self.chosen[self.mix.index] = slot = slot if slot >= 0 else self.added()
        return slot

    def index_all(self) -> None:
        """Rebuilds the table and the offsets from the slots' headers. It changes what is chosen."""
        mix, self.bucket_count = self.mix, self.mix.capacity
        for bucket in range(self.bucket_count):
            self.buckets[bucket] = -1
        for position in range(mix.used):
            self.recall(mix.order[position])
            self.enter(mix.order[position])

    def drop(self, index: int, wanted: int, all_of_them: bool) -> None:
        """Among those with this slot of that mixture: all, or else those that the state need not keep."""
        mix, link, used = self.mix, self.link_to(index), self.mix.used
        for position in range(used - 1, -1, -1):
            slot = mix.order[position]
            if self.has(slot, link, wanted) and (all_of_them or mix.count[slot] + self.in_play[slot] == 0):
                mix.used, mix.count[slot] = mix.used - 1, 0
                swap(mix.order, position, mix.used)
        if mix.used < used:
            self.index_all()

    def clear(self, by_slot: Ints, index: int, wanted: int) -> None:
        mix, link = self.mix, self.link_to(index)
        for position in range(mix.used):
            if self.has(mix.order[position], link, wanted):
                by_slot[mix.order[position]] = 0

    def stick_position(self, slot: int) -> int:
        """In the order of the home's slots."""
        return self.home.heads + int(self.mix.values(slot)[INDEX]) - 1

    def mark_sticks(self, index: int, wanted: int) -> None:
        """Puts in play the sticks that have units, and all before them."""
        mix, home, link = self.mix, self.home, self.link_to(index)
        for position in range(mix.used if self.holds_sticks else 0):
            slot = mix.order[position]
            if mix.count[slot] == 0 or mix.values(slot)[KIND] != self.tail_kind or not self.has(slot, link, wanted):
                continue
            earlier = self.stick_position(slot)
            while not (self.in_play[slot] or mix.chain.halted):
                self.recall(slot)
                self.in_play[slot], earlier = 1, earlier - 1
                for k in range(self.link_count - self.member_count):
                    self.included[k].in_play[self.chosen[self.included[k].mix.index]] = 1
                if earlier >= home.heads:
                    self.chosen[home.index] = home.order[earlier]
                    slot = self.find()

    def redraw_idle(self, index: int, wanted: int) -> None:
        """Draws from the prior the locations that no unit has, and the sticks that none has faced."""
        mix, link = self.mix, self.link_to(index)
        for position in range(mix.used):
            slot = mix.order[position]
            if mix.count[slot] == 0 and self.has(slot, link, wanted):
                mix.redraw_part(slot, 0)
            if self.in_play[slot] == 0 and self.has(slot, link, wanted):
                mix.redraw_part(slot, 1)

    def over_later(self, routine: int, slot: int, out: Floats, size: int) -> None:
        """Adds up a routine of a stick over the rows that passed it by."""
        mix, home, at = self.mix, self.home, self.mix.offset[slot]
        self.recall(slot)
        for position in range(self.stick_position(slot) + 1, home.used):
            self.chosen[home.index] = home.order[position]
            later = self.looked_up()
            if later < 0:
                return
            if mix.count[later]:
                first, last = mix.first_row[later], mix.last_row[later]
                mix.chain.team.over_rows(routine, at, mix.by_slot.table, first, last, out, size)

    def as_stored(self, values: Floats) -> None:
        for j in range(self.link_count):
            place = SLOT_HEADER + LINK * j
            values[place], values[place + 1] = self.mix.chain.mixtures[self.links[j]].position_of(int(values[place])), 0

    def complete(self, key: int) -> None:
        self.key, self.is_stored = key, True


class NestedSticks(Sticks):
    """Sticks that differ between the components of other mixtures. They are weighed at the chosen ones."""

    holder: Combinations
    title: ClassVar[str] = "explicit sticks for each component of the outer mixtures"

    def __init__(self, engine: Engine, index: int) -> None:
        super().__init__(engine, index)
        self.holder = engine.part(Combinations, engine.plan.mixtures[index].mixture.stick_owner)

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return bool(plan.mixture.masses_given) and plan.has_sticks

    def stick_offset(self, slot: int) -> int:
        self.holder.chosen[self.mix.index] = slot
        own = self.holder.find()
        return self.holder.mix.offset[own]
