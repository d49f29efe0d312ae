"""`masses by Kind ~ DP(M)`: at each component k of another mixture, a Dirichlet process around the weights b of an urn.

That is the hidden hierarchical process (Lijoi, Pruenster and Rebaudo 2023). In any order of the urn's slots, with a_h
for the weight of all after slot h, the masses at k have independent sticks (Teh, Jordan, Beal and Blei 2006)

    V_kh ~ Beta(M b_h, M a_h).

A combination keeps the log odds of its stick in place of a weight, and draws it when a unit first gets that far. Given
the allocations, V_kh adds the units that it took and those that passed it by to its two shapes.

The urn itself sees *tables*, as in `restaurants`. Given those, and with the sticks integrated out, its weights and all
the concentrations have their usual updates.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.ir.model import MAX_COMPONENTS
from ddplang.native.matrices import fill
from ddplang.native.random import draw_log_odds
from ddplang.native.special import INF, exp, logaddexp, softplus
from ddplang.native.structs import Floats, Ints
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import INDEX, STICK_TOLERANCE
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.combinations import ANY, Combinations
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.interface import LOG_NEGLIGIBLE, Masses
from ddplang.sampler.masses.restaurants import draw_tables, log_seating
from ddplang.sampler.state import SLOW_STICKS


class HiddenHierarchy(Masses):
    urn: Exchangeable
    holder: Combinations
    routine: int  # gives M
    afters: Floats  # by slot, a
    tables: Ints  # by slot
    customers: Floats  # in each restaurant, which is a component of the other mixture
    seated_at: Floats  # and their tables
    restaurants: int
    stored_concentration: float  # a stored draw's urn is read once

    title: ClassVar[str] = "a Dirichlet process around an urn, for each component of the outer mixture"
    reason: ClassVar[str] = f"its sticks are beta, and are added until under {STICK_TOLERANCE:g} units lie beyond"

    def __init__(self, engine: Engine, index: int, urn: Exchangeable) -> None:
        plan = engine.plan.mixtures[index]
        super().__init__(engine, index, urn=urn, routine=engine.address(plan.routines["concentration"]))
        self.holder = engine.part(Combinations, plan.mixture.stick_owner)
        self.mix.provide(self, afters=0.0, tables=1)
        self.holder.mix.provide(self, customers=0.0, seated_at=0.0)

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return bool(plan.mixture.tail and plan.mixture.tail.concentration)

    def most_clusters(self) -> float:
        return self.urn.most_clusters()

    def read_urn(self) -> float:
        """Works out each slot's a, and returns M."""
        mix, after = self.mix, exp(self.log_rest)
        for position in range(mix.used - 1, mix.heads - 1, -1):
            slot = mix.order[position]
            self.afters[slot], after = after, after + exp(mix.log_weight[slot])
        return min(mix.evaluate(self.routine, 0), 1e300)

    def draw_stick(self, own: int, slot: int, concentration: float, won: float, lost: float) -> None:
        """For the combination that has been found. The last stick of all is 1."""
        holder, b = self.holder, concentration * self.afters[slot] + lost
        key = holder.hashed(~holder.key) if holder.is_stored else self.mix.chain.next_key()
        log_odds = draw_log_odds(key, concentration * exp(self.mix.log_weight[slot]) + won, b)
        holder.mix.log_weight[own] = log_odds if b > 0 and log_odds == log_odds else INF

    def stick_at(self, slot: int) -> int:
        """The combination of a slot with the chosen outer components, which then has a stick."""
        self.holder.chosen[self.mix.index] = slot
        own = self.holder.find()
        if np.isnan(self.holder.mix.log_weight[own]):
            self.draw_stick(
                own, slot, self.stored_concentration if self.holder.is_stored else self.read_urn(), 0.0, 0.0
            )
        return own

    def add_component(self) -> bool:
        mix = self.mix
        if mix.used > MAX_COMPONENTS:
            mix.chain.halted = SLOW_STICKS
        if not mix.reserve(1):
            return False
        slot, self.urn.log_rest = mix.order[mix.used], self.log_rest
        mix.draw_slot(slot, mix.used - mix.heads + 1, mix.chain.next_key())
        self.urn.read()
        self.urn.break_off(mix.chain.next_key())
        self.log_rest = self.urn.log_rest
        return True

    def in_context(self, position: int) -> int:
        """The combination of the chosen outer components with the slot at a position, if some unit has faced it."""
        self.holder.chosen[self.mix.index] = self.mix.order[min(position, self.mix.used - 1)]
        own = self.holder.looked_up() if position < self.mix.used else -1
        return own if own >= 0 and self.holder.in_play[own] else -1

    def opens_context(self, own: int) -> bool:
        return self.holder.in_play[own] != 0 and self.holder.stick_position(own) == self.mix.heads

    def draw_sticks(self, index: int, wanted: int) -> None:
        """Given the allocations, for the combinations with this slot of that mixture."""
        mix, holder, concentration = self.mix, self.holder, self.read_urn()
        for k in range(holder.mix.used):
            first, later, last = holder.mix.order[k], 0.0, mix.heads
            if not (self.opens_context(first) and holder.has(first, holder.link_to(index), wanted)):
                continue
            holder.recall(first)
            while self.in_context(last) >= 0:
                last += 1
            for position in range(last - 1, mix.heads - 1, -1):
                own = self.in_context(position)
                self.draw_stick(own, mix.order[position], concentration, float(holder.mix.count[own]), later)
                later += holder.mix.count[own]

    def seat(self) -> None:
        mix, holder, concentration, self.restaurants = self.mix, self.holder, self.read_urn(), 0
        for position in range(mix.used):
            self.tables[mix.order[position]] = 0
        for k in range(holder.mix.used):
            if not self.opens_context(holder.mix.order[k]):
                continue
            holder.recall(holder.mix.order[k])
            restaurant, position, self.restaurants = self.restaurants, mix.heads, self.restaurants + 1
            self.customers[restaurant], self.seated_at[restaurant] = 0.0, 0.0
            while self.in_context(position) >= 0:
                slot, count = mix.order[position], float(holder.mix.count[self.in_context(position)])
                tables = draw_tables(mix.chain.next_key(), count, concentration * exp(mix.log_weight[slot]))
                self.tables[slot], position = self.tables[slot] + int(tables), position + 1
                self.customers[restaurant] += count
                self.seated_at[restaurant] += tables

    def renumber(self) -> None:
        """The sticks, by the order that the urn's slots now have."""
        mix, holder, link = self.mix, self.holder, self.holder.link_to(self.mix.index)
        for position in range(mix.heads, mix.used):
            mix.values(mix.order[position])[INDEX] = position - mix.heads + 1
        for k in range(holder.mix.used):
            values = holder.mix.values(holder.mix.order[k])
            values[INDEX] = mix.values(int(values[link]))[INDEX]

    def draw_all_sticks(self) -> None:
        self.holder.clear(self.holder.in_play, 0, ANY)
        self.holder.drop(0, ANY, False)
        self.renumber()
        self.holder.mark_sticks(0, ANY)
        self.draw_sticks(0, ANY)

    def exchange_counts(self) -> None:
        """The urn reads its tables as counts."""
        for position in range(self.mix.heads, self.mix.used):
            slot = self.mix.order[position]
            self.mix.count[slot], self.tables[slot] = self.tables[slot], self.mix.count[slot]

    # The interface

    def weigh(self, start: int, size: int) -> int:
        """In a stored draw, the last stick takes all that is left."""
        mix, holder, count, log_reach = self.mix, self.holder, 0, 0.0
        log_floor = LOG_NEGLIGIBLE if holder.is_stored else np.log(STICK_TOLERANCE / mix.units)
        while count < mix.heads or log_reach > log_floor:
            if count == mix.used and (holder.is_stored or self.log_rest == -INF):
                break
            if count == mix.used and not self.add_component():
                return 0
            self.listed[count] = slot = mix.order[count]
            count, log_mass = count + 1, 0.0
            if count > mix.heads:
                own = self.stick_at(slot)
                log_odds = holder.mix.log_weight[own]
                log_mass, log_reach = log_reach - softplus(-log_odds), log_reach - softplus(log_odds)
            is_last = holder.is_stored != 0 and (log_reach <= log_floor or count == mix.used)
            fill(mix.terms[slot], size, logaddexp(log_mass, log_reach) if is_last else log_mass)
        return 0 if mix.chain.halted else count

    def tidy(self) -> None:
        """Sticks depend on the order of the slots, so they are drawn afresh when it changes."""
        self.seat()
        self.urn.log_rest = self.log_rest
        self.urn.tidy()
        self.log_rest = self.urn.log_rest
        self.draw_all_sticks()

    def redraw(self) -> None:
        self.exchange_counts()
        self.urn.redraw()
        self.exchange_counts()
        self.log_rest = self.urn.log_rest
        self.draw_all_sticks()

    def log_partition(self) -> float:
        self.exchange_counts()
        total, concentration = self.urn.log_partition(), min(self.mix.evaluate(self.routine, 0), 1e300)
        self.exchange_counts()
        for restaurant in range(self.restaurants):
            total += log_seating(concentration, self.customers[restaurant], self.seated_at[restaurant])
        return total

    def complete(self, key: int) -> None:
        self.urn.log_rest = self.log_rest
        self.urn.complete(key)
        self.log_rest = self.urn.log_rest
        self.stored_concentration = self.read_urn()
