"""Draws the rows that delayed entry has hidden, and allocates those that were seen (Turnbull's 1976 ghosts).

Target: row i, whose chance of being seen is S_i = sum_k w_k S_k(e_i), has the likelihood f(y_i) / S_i. Since
1 / S = sum_n (1 - S)^n, that is the margin of a model in which rows like it were drawn until one was seen. Given those
that were not, nothing is divided by S_i, so the other moves need not know of it.

Draw: let such rows arrive as a Poisson process. The first that is seen comes at a time T with the rate S_i, and before
it component k has Poisson(T w_k (1 - S_k)) unseen ones. Only their numbers are kept, as entries of the mixture. An
arrival in the mass that has no slots stops the clock too: its component is drawn there and then, so nothing is cut off.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.native.jit import choose, invoke, stack
from ddplang.native.matrices import fill
from ddplang.native.random import draw_poisson
from ddplang.native.special import INF, exp, log1mexp
from ddplang.native.structs import Floats, Ints, Struct, virtual
from ddplang.plan.explain import Step
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.moves.allocation import Allocation, successes
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.urn_allocation import UrnAllocation
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import OUT_OF_ROOM, Mixture

# With more unseen rows than this, sums over them lose their digits. The moves that would read them then wait, which
# is valid as none of those changes their number.
_MOST_UNSEEN = 1e10
_LONGEST = 1e29


class Selection(Struct):
    """The chance that a row is seen, by component."""

    mix: Mixture
    log_seen: int
    log_shares: Ints  # a routine for each kind of component

    def __init__(self, engine: Assembly, index: int) -> None:
        plan = engine.plan.mixtures[index]
        routines = {
            "log_seen": engine.address(plan.routines["log_seen"]),
            "log_shares": engine.addresses(plan.log_shares),
        }
        super().__init__(mix=engine.mixtures[index], **routines)

    def log_share(self, kind: int, start: int, size: int, out: Floats) -> None:
        """The mass that the head gives a kind of component, in a tile of rows."""
        invoke(self.log_shares[kind], self.mix.chain.memory, 0, self.mix.data.table, start, start + size, out)

    def log_chances(self, slot: int, start: int, size: int, log_shares: Floats, out: Floats) -> None:
        """Of being seen in a slot. One whose parameters overflow can have no row, and counts as hiding none."""
        mix = self.mix
        self.log_share(int(mix.values(slot)[KIND]), start, size, log_shares)
        invoke(self.log_seen, mix.chain.memory, mix.offset[slot], mix.data.table, start, start + size, out)
        for i in range(size):
            out[i] = choose(out[i] < 0, out[i], 0.0)


class Unseen(Move):
    """As it stands, it serves a head with no tail."""

    selection: Selection
    allocation: Move
    has_tail: bool
    # For the present tile, by slot: the rates at which rows arrive and are seen, and are not.
    seen: list[Floats]
    hidden: list[Floats]
    start: int
    size: int
    log_rest: Floats  # within the tail, the mass that has no rates yet
    log_tail: Floats  # the tail's share
    total: float

    title: ClassVar[str] = "counts from their conditional"
    target: ClassVar[str] = "the rows that ended before their entry, in {}"
    reason: ClassVar[str] = "given them, the likelihood is not divided by the chance of being seen"

    def __init__(self, engine: Assembly, index: int, allocation: type[Move] = Allocation) -> None:
        super().__init__(
            engine, index, selection=engine.part(Selection, index), allocation=engine.part(allocation, index)
        )
        self.log_rest, self.log_tail = np.full((2, TILE), -INF)
        self.has_tail = bool(engine.plan.mixtures[index].mixture.tail)
        self.mix.provide(self, seen=np.zeros((1, TILE)), hidden=np.zeros((1, TILE)))

    @classmethod
    def built(cls, engine: Assembly, index: int) -> Move:
        masses = masses_of(engine, index)
        kind = UnseenInUrn if isinstance(masses, Exchangeable) else UnseenInSticks if masses.is_ordered else cls
        return engine.part(kind, index)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Allocation.effects(setting)._replace(redraws=setting.own(Value.UNSEEN))

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        yield from Allocation.describe(setting)
        yield from super().describe(setting)

    @virtual
    def weigh_tail(self) -> None:
        """Sets the rates of the tail's slots in the present tile, and `log_rest`."""

    @virtual
    def land(self, i: int) -> int:  # type: ignore[empty-body]
        """Draws components for a row that fell into the rest. Gives the one that takes it, or -1 on a halt."""

    def set_rates(self, slot: int, log_weights: Floats) -> None:
        log_shares, logs, seen, hidden = stack(TILE), stack(TILE), self.seen[slot], self.hidden[slot]
        self.selection.log_chances(slot, self.start, self.size, log_shares, logs)
        for i in range(self.size):
            seen[i] = exp(log_weights[i] + log_shares[i] + logs[i])
            hidden[i] = exp(log_weights[i] + log_shares[i] + log1mexp(logs[i]))

    def weigh_slot(self, slot: int) -> None:
        log_weights = stack(TILE)
        fill(log_weights, self.size, 0.0)
        if slot >= self.mix.heads:
            self.masses.log_take(slot, self.start, self.size, self.log_rest, log_weights)
        self.set_rates(slot, log_weights)

    def add(self, i: int, slot: int, copies: float) -> None:
        mix, entry = self.mix, self.mix.entries
        if entry == mix.most_entries:
            self.chain.halted = OUT_OF_ROOM
        elif copies > 0:
            mix.unit_of[entry], mix.z[entry], mix.copies[entry] = mix.units + self.start + i, slot, copies
            mix.count[slot] += int(min(copies, _MOST_UNSEEN))
            mix.entries, self.total = entry + 1, self.total + copies

    def share_out(self, i: int, left: float, rate: float) -> None:
        """So many unseen rows among the slots, whose rates have that sum."""
        for position in range(self.mix.used):
            slot = self.mix.order[position]
            own = self.hidden[slot][i]
            if left > 0 and own > 0:
                taken = left if own >= rate * (1 - 1e-14) else successes(self.chain.next_key(), left, own / rate)
                self.add(i, slot, taken)
                left, rate = left - taken, self.hidden_after(position, i)

    def hidden_after(self, position: int, i: int) -> float:
        """A sum, as a difference would cancel where one slot hides nearly all."""
        total = 0.0
        for later in range(position + 1, self.mix.used):
            total += self.hidden[self.mix.order[later]][i]
        return total

    def draw_row(self, i: int) -> float:
        """Returns its chance of being seen, taking the rest to hide none."""
        mix, chain = self.mix, self.chain
        while True:
            rest, hidden = exp(self.log_tail[i] + self.log_rest[i]), self.hidden_after(-1, i)
            stopping = rest
            for position in range(mix.used):
                stopping += self.seen[mix.order[position]][i]
            expected = min(-np.log(chain.uniform()) * hidden / stopping, _LONGEST) if hidden > 0 else 0.0
            self.share_out(i, draw_poisson(chain.next_key(), expected), hidden)
            slot = self.land(i) if chain.uniform() * stopping < rest else -1
            if slot < 0 or chain.uniform() * (self.seen[slot][i] + self.hidden[slot][i]) <= self.seen[slot][i]:
                return stopping
            self.add(i, slot, 1.0)

    def draw_all(self) -> float:
        """Returns the sum of the rows' log chances of being seen."""
        mix, log_seen, self.total = self.mix, 0.0, 0.0
        for start in range(0, mix.units, TILE):
            self.start, self.size = start, min(TILE, mix.units - start)
            for slot in range(mix.heads):
                self.weigh_slot(slot)
            if self.has_tail:
                self.selection.log_share(mix.heads, start, self.size, self.log_tail)
                self.weigh_tail()
            for i in range(0 if self.chain.halted else self.size):
                log_seen += np.log(self.draw_row(i))
        self.chain.waiting = self.total > _MOST_UNSEEN
        return log_seen

    def step(self) -> float:
        self.allocation.step()
        self.mix.record(self.chain.log_likelihood - self.draw_all())
        return 1.0


class UnseenInSticks(Unseen):
    masses: Sticks

    def weigh_null(self) -> None:
        """It has what the sticks leave, once there are no more of them."""
        mix, is_last = self.mix, self.masses.stick_count() >= self.masses.limit
        log_weights = stack(TILE)
        for i in range(self.size):
            log_weights[i] = self.log_rest[i] if is_last else -INF
        if mix.has_null:
            self.set_rates(mix.order[mix.used - 1], log_weights)
        fill(self.log_rest, self.size if is_last else 0, -INF)

    def weigh_tail(self) -> None:
        fill(self.log_rest, self.size, 0.0)
        for position in range(self.mix.heads, self.mix.heads + self.masses.stick_count()):
            self.weigh_slot(self.mix.order[position])
        self.weigh_null()

    def land(self, i: int) -> int:
        mix, chain = self.mix, self.chain
        while self.masses.append(chain.next_key()):
            slot, before = mix.order[mix.heads + self.masses.stick_count() - 1], self.log_rest[i]
            self.weigh_slot(slot)
            is_taken = np.log(chain.uniform()) >= self.log_rest[i] - before
            self.weigh_null()
            if is_taken or self.masses.stick_count() >= self.masses.limit:
                return slot if is_taken else mix.order[mix.used - 1]
        return -1


class UnseenInUrn(Unseen):
    """Its allocation needs the unseen rows in place, as it takes back the components that have no rows."""

    masses: Exchangeable

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, UrnAllocation)

    def weigh_tail(self) -> None:
        for position in range(self.mix.heads, self.mix.used):
            self.weigh_slot(self.mix.order[position])
        fill(self.log_rest, self.size, self.masses.log_rest)

    def land(self, i: int) -> int:
        mix, chain = self.mix, self.chain
        if not mix.reserve(1):
            return -1
        slot = mix.order[mix.used]
        mix.draw_slot(slot, 0, chain.next_key())
        self.masses.break_off(chain.next_key())
        self.weigh_slot(slot)
        fill(self.log_rest, self.size, self.masses.log_rest)
        return slot

    def step(self) -> float:
        self.masses.read()
        log_seen = self.draw_all()
        self.masses.tidy()
        self.allocation.step()
        self.mix.record(self.chain.log_likelihood - log_seen)
        return 1.0
