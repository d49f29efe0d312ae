"""Fits a component of the outermost mixture of a nest to some units, by annealed importance sampling (Neal 2001).

Let t be the component's locations with all its combinations, and L_i(t) the likelihood of their i-th block of rows,
with the inner allocations summed out. The path leads from the prior to the posterior given the units, through

    p_i(t) proportional to p(t) L_1(t) .. L_i(t).

Forwards, block i takes a run of steps that are reversible under p_(i-1). Its weight W_i is the mean of L_i over their
states, and the path goes on from one of those, picked in proportion to L_i. The product W of those weights is an
unbiased estimate of the rows' marginal likelihood. Backwards, the given state takes a random place in each run, and
the same steps lead away from it both ways (Neal 1994). That gives the weight of a path which could have ended there.

A step draws the inner allocations of the rows so far. Given those, each slot takes a Metropolis step whose proposal is
a scan of its usual updates, and the groups of slots do so in one order or its reverse. Every block is spread evenly
over the responses, so the first few rows already look like all of them. A path may also start from the posterior given
other rows, which then take the prior's place.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper, shifted, stack, stack_integers
from ddplang.native.matrices import copy, fill, sum_of
from ddplang.native.special import INF, logaddexp
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import KIND, LINK, SLOT_HEADER
from ddplang.sampler.masses.combinations import Combinations
from ddplang.sampler.masses.hidden_hierarchy import HiddenHierarchy
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.nest import NestRows, Tier, rows_of_nest
from ddplang.sampler.updates.building import scan_of, terms_of
from ddplang.sampler.updates.terms import log_target
from ddplang.sampler.updates.update import PROPOSE, SCORE, Scan, Update

# Of the number of rows from one block to the next: on a path from the prior, and on one that starts from other rows.
_GROWTH, _FINE_GROWTH = 1.6, 1.15
_STATES = 8  # for each block
_STEP_COST = 150  # in rows, before it has looked at any
_MOST_BLOCKS = 128
_GOLDEN = 0.6180339887498949


@helper
def _next_end(end: int, last: int, base: int) -> int:
    return min(max(end + 1, int(end * (_FINE_GROWTH if base else _GROWTH) + 0.5)), last)


@helper
def path_cost(base: int, size: int) -> float:
    """In rows, of a path from the first `base` rows to all of them."""
    end, cost = base, 0.0
    while end < size:
        end = _next_end(end, size, base)
        cost += _STATES * (0.6 * end + _STEP_COST)
    return cost


@helper
def _have_common_factor(a: int, b: int) -> bool:
    while b:
        a, b = b, a % b
    return a > 1


class Refit(Struct):
    """The locations or the sticks of one mixture's slots."""

    mix: Mixture
    combinations: Combinations  # unless the mixture is the outermost
    of_sticks: bool
    scan: Scan
    conditional: Update  # only its terms are used

    def __init__(self, engine: Assembly, index: int, of_sticks: bool) -> None:
        plan = engine.plan.mixtures[index]
        terms = terms_of(engine, plan.conditionals[of_sticks])
        super().__init__(mix=engine.mixtures[index], of_sticks=of_sticks)
        self.scan = scan_of(engine, plan.stick_updates if of_sticks else plan.updates, index)
        self.conditional = Update(terms=terms, term_count=len(terms))
        if plan.mixture.combination:
            self.combinations = engine.part(Combinations, index)

    def of_slot(self, position: int, table: list[Floats], start: int, stop: int) -> None:
        mix, scan, old, new = self.mix, self.scan, stack(self.mix.width), stack(self.mix.width)
        values, scan.focus.goal = mix.values(mix.order[position]), old
        copy(values, old, mix.width)
        log_ratio = -scan.apply(position, table, start, stop, PROPOSE)
        log_ratio += log_target(self.conditional, scan.focus)
        copy(values, new, mix.width)
        log_ratio += scan.apply(position, table, start, stop, SCORE)
        copy(old, values, mix.width)
        if mix.chain.accepted(log_ratio - log_target(self.conditional, scan.focus)):
            copy(new, values, mix.width)

    def of_component(self, rows: NestRows, outermost: int, size: int) -> None:
        mix, own = self.mix, self.combinations
        if mix.index == rows.top.index:
            self.of_slot(mix.position_of(outermost), rows.table, 0, size)
            return
        link = own.link_to(rows.top.index)
        for position in range(mix.used):
            slot = mix.order[position]
            is_used = own.in_play[slot] if self.of_sticks else mix.count[slot]
            if is_used and own.has(slot, link, outermost) and mix.values(slot)[KIND] == own.tail_kind:
                self.of_slot(position, mix.by_slot.table, mix.first_row[slot], mix.last_row[slot])


class Annealing(Struct):
    rows: NestRows
    blocked: Tier  # whose units the blocks are made of
    refits: list[Refit]
    refit_count: int
    hierarchies: list[HiddenHierarchy]  # whose sticks are no variables
    hierarchy_count: int
    size: int  # how many rows are loaded
    reordered: Ints
    logs: Floats

    def __init__(self, engine: Assembly, index: int) -> None:
        rows, plans = rows_of_nest(engine, index), engine.plan.mixtures
        super().__init__(rows=rows, blocked=rows.tiers[rows.members[1]])
        self.reordered, self.logs = np.zeros(rows.top.rows, np.int64), np.zeros(rows.top.rows)
        parts = [(index, False)] * bool(plans[index].updates)
        for own in (plans[each.mix.index] for each in rows.combinations if index in each.links):
            parts += [(own.mixture.index, k > 0) for k, each in enumerate((own.updates, own.stick_updates)) if each]
        self.refits, self.refit_count = [Refit(engine, *part) for part in parts], len(parts)
        inner = (masses_of(engine, k) for k in rows.members if index in plans[k].mixture.masses_given)
        self.hierarchies = [each for each in inner if isinstance(each, HiddenHierarchy)]
        self.hierarchy_count = len(self.hierarchies)

    def list_rows(self, units: Ints, first: int, last: int, place: int) -> int:
        """Those of some outermost units, from a place among the sources on. Returns the place after them.

        Their inner units come sorted by response, and are taken from a random one on, in strides of a golden ratio.
        """
        rows, tier, start, size = self.rows, self.blocked, place, place
        for k in range(first, last):
            size = rows.put(units[k], size)
        sources = shifted(rows.sources, start)
        tier.index_units(sources, size - start)
        count = tier.unit_at[size - start]
        stride, inner = int(count * _GOLDEN + 0.5), rows.top.chain.below(count)
        while _have_common_factor(stride, count):
            stride += 1
        for _ in range(count):
            for row in range(tier.mix.row_at(tier.units, inner), tier.mix.row_at(tier.units, inner + 1)):
                self.reordered[place - start], place = sources[row], place + 1
            inner = (inner + stride) % count
        copy(self.reordered, sources, size - start)
        return size

    def load(self, units: Ints, first: int, last: int, base: int) -> int:
        """Their rows, after the `base` that are listed already."""
        self.size = self.list_rows(units, first, last, base)
        self.rows.load(self.size)
        return self.size

    def log_likelihood(self, slot: int, start: int, stop: int) -> float:
        self.rows.outermost.choose(slot, start, stop)
        self.rows.outermost.inner.summed(start, stop, self.logs)
        return sum_of(self.logs, stop - start)

    def copy_component(self, source: int, target: int) -> None:
        rows, top = self.rows, self.rows.top
        rows.forget(target)
        top.copy_part(source, target, 0)
        for k in range(rows.combination_count):
            own = rows.combinations[k]
            mix, link, first = own.mix, own.link_to(top.index), SLOT_HEADER + LINK * own.link_count
            for position in range(mix.used):
                if own.has(mix.order[position], link, source):
                    own.recall(mix.order[position])
                    own.chosen[top.index] = target
                    new = own.find()
                    mix.log_weight[new] = mix.log_weight[mix.order[position]]
                    copy(
                        shifted(mix.values(mix.order[position]), first),
                        shifted(mix.values(new), first),
                        mix.width - first,
                    )

    def sort(self, mix: Mixture, size: int) -> None:
        """The first loaded rows go to `by_slot`. The other rows must be sorted again before they are read."""
        rows, place = self.rows, 0
        for position in range(mix.used):
            mix.last_row[mix.order[position]] = 0
        for row in range(size):
            mix.last_row[rows.slot_of(mix.index, row)] += 1
        for position in range(mix.used):
            slot = mix.order[position]
            mix.first_row[slot], mix.last_row[slot], place = place, place, place + mix.last_row[slot]
        for row in range(size):
            slot = rows.slot_of(mix.index, row)
            self.reordered[row] = mix.last_row[slot]
            mix.last_row[slot] += 1
        for column in range(mix.columns):
            old, new = rows.table[column], mix.by_slot.table[column]
            for row in range(size):
                new[self.reordered[row]] = old[row]

    def move(self, slot: int, size: int) -> None:
        """One step, given the first rows."""
        rows, top, chain = self.rows, self.rows.top, self.rows.top.chain
        if size == 0:
            rows.forget(slot)
            top.draw_slot(slot, 0, chain.next_key())
            return
        rows.outermost.choose(slot, 0, size)
        rows.outermost.inner.drawn(0, size)
        if chain.halted:
            return
        rows.locate(size, slot)
        fill(rows.table[top.index], size, top.offset[slot])
        for k in range(1, rows.depth + rows.combination_count):
            index = rows.members[k] if k < rows.depth else rows.combinations[k - rows.depth].mix.index
            for row in range(size):
                rows.table[index][row] = chain.mixtures[index].offset[rows.slot_of(index, row)]
        for k in range(rows.combination_count):
            self.sort(rows.combinations[k].mix, size)
        is_reversed = chain.below(2) == 0
        for k in range(self.refit_count):
            self.refits[self.refit_count - 1 - k if is_reversed else k].of_component(rows, slot, size)
        for k in range(self.hierarchy_count):
            self.hierarchies[k].draw_sticks(top.index, slot)
        for k in range(rows.combination_count):
            rows.combinations[k].redraw_idle(top.index, slot)

    def ahead(self, slot: int, spare: int, start: int, stop: int) -> float:
        """The log of a block's mean likelihood over some steps. The slot is left with one of their states."""
        log_sum, is_spared = -INF, False
        for k in range(_STATES):
            self.move(slot, start)
            log_likelihood = self.log_likelihood(slot, start, stop)
            log_sum = logaddexp(log_sum, log_likelihood)
            is_picked = self.rows.top.chain.accepted(log_likelihood - log_sum)
            is_spared = k < _STATES - 1 if is_picked else is_spared
            if is_picked and is_spared:
                self.copy_component(slot, spare)
        if is_spared:
            self.copy_component(spare, slot)
        return log_sum - np.log(_STATES)

    def back(self, slot: int, spare: int, start: int, stop: int) -> float:
        """The same, where the slot has the state that was picked. It is left with the one before the first."""
        later, log_sum = self.rows.top.chain.below(_STATES), self.log_likelihood(slot, start, stop)
        if later:
            self.copy_component(slot, spare)
        for k in range(_STATES - 1):
            self.move(spare if k < later else slot, start)
            log_sum = logaddexp(log_sum, self.log_likelihood(spare if k < later else slot, start, stop))
        self.move(slot, start)
        return log_sum - np.log(_STATES)

    def log_weight(self, slot: int, spare: int, base: int, is_forward: bool) -> float:
        """Of a path from the first `base` rows to all that are loaded, which changes the slot. It tunes nothing."""
        chain, tier, ends, blocks, total = self.rows.top.chain, self.blocked, stack_integers(_MOST_BLOCKS), 0, 0.0
        ends[0], units, adapting, chain.adapting = base, tier.unit_at[base], chain.adapting, False
        while ends[blocks] < self.size:
            units, blocks = _next_end(units, tier.unit_at[self.size], base), blocks + 1
            ends[blocks] = tier.mix.row_at(tier.units, units)
        for k in range(blocks):
            block = k if is_forward else blocks - 1 - k
            start, stop = ends[block], ends[block + 1]
            if total > -INF and is_forward:
                total += self.ahead(slot, spare, start, stop)
            elif total > -INF:
                total += self.back(slot, spare, start, stop)
        self.rows.forget(spare)
        chain.adapting = adapting
        return total
