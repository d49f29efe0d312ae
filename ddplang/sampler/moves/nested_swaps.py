"""Changes the order of sticks that differ between the components of outer mixtures, given the allocations.

Call a choice of those outer components a *context*. Target: in each context, a stick V has its prior, a factor V for
each unit that it took, and 1 - V for each unit of a later one.

Proposal: each two neighbours in turn change places, in all the contexts whose units get as far as the first. Where
contexts share nothing, as in the nested Dirichlet process, each does so on its own. Sticks that are plain variables
are changed so that both components keep their weights (Hastie, Liverani and Richardson 2015). In log odds that has the
Jacobian 1, as the two weights and the rest are only permuted. Other sticks go along with their components. Either is
its own inverse, so the acceptance ratio is that of the target.
"""

from __future__ import annotations

from typing import ClassVar

from ddplang.native.jit import helper, stack
from ddplang.native.special import logaddexp, softplus
from ddplang.native.structs import Ints
from ddplang.plan.sites import INDEX, LINK, SLOT_HEADER
from ddplang.sampler.masses.combinations import ANY, Combinations, NestedSticks
from ddplang.sampler.moves.move import Effects, Setting, Value
from ddplang.sampler.moves.nested_allocation import NestMove, nest_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.updates.terms import over_own


@helper
def swapped_log_odds(first: float, second: float) -> tuple[float, float]:
    """What two neighbouring sticks need to keep their weights once they have changed places."""
    return first + softplus(second), -softplus(-second) - logaddexp(first, -softplus(second))


def _has_separate_contexts(setting: Setting) -> bool:
    """Whether all that a component has belongs to the combinations that hold its sticks."""
    having = [each for each in nest_of(setting).combinations if setting.index in each.members]
    return len(having) == 1 and all(each.mixture != setting.index for each in setting.plan.variables)


class NestedSwaps(NestMove):
    masses: NestedSticks
    holder: Combinations
    plain: int  # the place of a plain stick's log odds in a combination's slot, or 0
    is_separate: bool
    log_stick_priors: Ints  # a routine for the mixture itself, and one for each of the nest's combinations
    log_won: int
    log_lost: int
    firsts: Ints  # in each context that takes part, the slot of the first stick
    seconds: Ints
    origins: Ints  # by slot, the one whose units it has been given
    destinations: Ints
    title: ClassVar[str] = "label swaps"
    target: ClassVar[str] = "the order of the components of {}"
    reason: ClassVar[str] = "sticks favour early labels"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        variable = engine.plan.mixtures[index].plain_stick
        self.holder, self.plain = self.masses.holder, engine.places.offset[variable] if variable else 0
        self.is_separate, plans = _has_separate_contexts(Setting(engine.plan, index, None)), engine.plan.mixtures
        owners = [index, *(each.mix.index for each in self.rows.combinations)]
        self.log_stick_priors = engine.addresses([plans[k].routines["log_stick_prior"] for k in owners])
        for name in () if self.plain else ("log_won", "log_lost"):
            setattr(self, name, engine.address(plans[self.holder.mix.index].routines[name]))
        self.holder.mix.provide(self, firsts=0, seconds=0, origins=0, destinations=0)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.masses is NestedSticks

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        sorted_rows = set() if setting.mixture.plain_stick else {(Value.SORTED, setting.mixture.mixture.stick_owner)}
        return Effects(sorted_rows | setting.own(Value.WEIGHTS), setting.every(Value.SORTED, Value.OTHERS), set())

    def list_contexts(self, position: int) -> int:
        holder, mix, link, count = self.holder, self.holder.mix, self.holder.link_to(self.mix.index), 0
        for k in range(mix.used):
            slot = mix.order[k]
            if holder.in_play[slot] and holder.has(slot, link, self.mix.order[position]):
                holder.recall(slot)
                holder.chosen[self.mix.index], used = self.mix.order[position + 1], mix.used
                second = holder.find()
                self.firsts[count], self.seconds[count], count = slot, second, count + 1
                self.origins[second] = second if mix.used > used else self.origins[second]
        return count

    def log_rows(self, first: int, last: int) -> float:
        """Of some listed contexts. It does not change where the weights are kept."""
        holder, out = self.holder, stack(1)
        out[0] = 0.0
        for k in range(2 * first, 0 if self.plain else 2 * last):
            slot = self.seconds[k // 2] if k % 2 else self.firsts[k // 2]
            if holder.mix.count[slot]:
                over_own(self.log_won, holder.mix, holder.mix.offset[slot], slot, out, 1)
            holder.over_later(self.log_lost, slot, out, 1)
        return out[0]

    def keep_weights(self, first: int, second: int) -> None:
        a, b = self.holder.mix.values(first), self.holder.mix.values(second)
        a[self.plain], b[self.plain] = swapped_log_odds(a[self.plain], b[self.plain])

    # All contexts together

    def log_priors(self, position: int) -> float:
        total = 0.0
        for own in range(position, position + 2):
            slot = self.mix.order[own]
            total += self.mix.evaluate(self.log_stick_priors[0], slot)
            for k in range(self.rows.combination_count):
                each = self.rows.combinations[k]
                link = each.link_to(self.mix.index)
                for j in range(each.mix.used if each.home.index == self.mix.index else 0):
                    if each.has(each.mix.order[j], link, slot):
                        total += each.mix.evaluate(self.log_stick_priors[1 + k], each.mix.order[j])
        return total

    def exchange_slots(self, position: int, count: int) -> None:
        mix = self.mix
        swap(mix.order, position, position + 1)
        for own in range(position, position + 2):
            slot, index = mix.order[own], own - mix.heads + 1
            mix.values(slot)[INDEX] = index
            for k in range(self.rows.combination_count):
                each = self.rows.combinations[k]
                link = each.link_to(mix.index)
                for j in range(each.mix.used if each.home.index == mix.index else 0):
                    if each.has(each.mix.order[j], link, slot):
                        each.mix.values(each.mix.order[j])[INDEX] = index
        for k in range(count):
            if self.plain:
                self.keep_weights(self.firsts[k], self.seconds[k])
            self.firsts[k], self.seconds[k] = self.seconds[k], self.firsts[k]

    def swap_together(self, position: int, count: int) -> bool:
        before = self.log_priors(position) + self.log_rows(0, count)
        self.exchange_slots(position, count)
        success = self.chain.accepted(self.log_priors(position) + self.log_rows(0, count) - before)
        if not success:
            self.exchange_slots(position, count)
        return success

    # Each context alone

    def log_context(self, k: int) -> float:
        mix, routine = self.holder.mix, 0
        for j in range(self.rows.combination_count):
            routine = self.log_stick_priors[1 + j] if self.rows.combinations[j].mix.index == mix.index else routine
        return mix.evaluate(routine, self.firsts[k]) + mix.evaluate(routine, self.seconds[k]) + self.log_rows(k, k + 1)

    def exchange_contents(self, first: int, second: int) -> None:
        mix = self.holder.mix
        if self.plain:
            self.keep_weights(first, second)
        a, b = mix.values(first), mix.values(second)
        for place in range(SLOT_HEADER + LINK * self.holder.link_count, mix.width):
            a[place], b[place] = b[place], a[place]
        swap(mix.count, first, second)
        swap(mix.first_row, first, second)
        swap(mix.last_row, first, second)
        swap(self.origins, first, second)

    def swap_alone(self, k: int) -> bool:
        before = self.log_context(k)
        self.exchange_contents(self.firsts[k], self.seconds[k])
        success = self.chain.accepted(self.log_context(k) - before)
        if not success:
            self.exchange_contents(self.firsts[k], self.seconds[k])
        return success

    def follow_contents(self) -> None:
        """Units go where their component has gone."""
        mix, link = self.holder.mix, self.holder.link_to(self.mix.index)
        for position in range(mix.used):
            self.destinations[self.origins[mix.order[position]]] = mix.order[position]
        for unit in range(mix.units):
            mix.z[unit] = self.destinations[mix.z[unit]]
            self.mix.z[unit] = int(mix.values(mix.z[unit])[link])
        self.mix.recount()

    def step(self) -> float:
        rows, holder, tried, successes = self.rows, self.holder.mix, 0, 0
        for position in range(holder.used):
            self.origins[holder.order[position]] = holder.order[position]
        for position in range(self.mix.heads + self.masses.to_move(False) - 2, self.mix.heads - 1, -1):
            count = self.list_contexts(position)
            for k in range(count if self.is_separate else min(count, 1)):
                successes += self.swap_alone(k) if self.is_separate else self.swap_together(position, count)
                tried += 1
        if self.is_separate:
            self.follow_contents()
        rows.prune(ANY)
        return successes / max(tried, 1)
