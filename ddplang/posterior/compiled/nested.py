"""Reads a stored draw of nested mixtures. Each is weighed anew at every choice of components in the outer ones."""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, invoke, shifted, stack
from ddplang.native.matrices import copy, fill
from ddplang.native.random import draw_uniform, fold
from ddplang.native.special import INF, exp, logaddexp, scaled
from ddplang.native.structs import Floats, Ints, Struct, virtual
from ddplang.plan.sites import KIND, TILE
from ddplang.posterior.compiled.loading import MEAN, Nesting, Request, Stored, draw_lacking, exponentiate, weigh
from ddplang.posterior.compiled.reading import pick_slots
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.combinations import Chosen, Combinations
from ddplang.sampler.state import Mixture

# What a walk through the components does at each of its ends.
_NOTHING, _ADD, _ADD_BY_SLOT = range(3)


class Within(Struct):
    """The mixtures after one, whose component has been chosen. Its methods take the rows of a tile."""

    @virtual
    def visit(self, request: Request, first: int, last: int, weights: Floats) -> None:
        """Goes through every choice of their components that has some weight."""

    @virtual
    def pick(self, request: Request, first: int, last: int, key: int, wanted: Floats) -> None:
        """Draws their components for the wanted rows, and leaves the offsets in the table."""


class Ends(Within):
    chosen: Ints
    task: int
    out: Floats
    opens: Floats  # by row, whether the target's mass counts there
    sums: list[Floats]  # by slot of the target
    cleared: int  # how many of those are in use

    def clear(self, slots: int) -> None:
        while self.cleared < slots:
            fill(self.sums[self.cleared], TILE, -INF)
            self.cleared += 1

    def visit(self, request: Request, first: int, last: int, weights: Floats) -> None:
        if self.task == _NOTHING:
            return
        chain, values, out = request.chain, stack(TILE), self.out
        at = chain.mixtures[chain.mixture_count - 1].offset[self.chosen[chain.mixture_count - 1]]
        invoke(request.routine, chain.memory, at, chain.mixtures[0].data.table, first, last, values)
        if self.task == _ADD_BY_SLOT:
            self.clear(self.chosen[request.target] + 1)
            out = self.sums[self.chosen[request.target]]
        for i in range(last - first if request.mode == MEAN else 0):
            out[i] += scaled(weights[i], values[i])
        for i in range(0 if request.mode == MEAN else last - first):
            term = weights[i] + values[i]
            out[i] = logaddexp(out[i], choose(term == term, min(term, 1e308), -INF))


class Choosing(Within):
    """One mixture."""

    mix: Mixture
    stored: Stored
    within: Within
    ends: Ends
    chosen: Ints
    completed: list[Combinations]  # those of which it is the innermost member
    completed_count: int

    def choose(self, request: Request, slot: int, first: int, last: int, wanted: Floats) -> None:
        for k in range(-1, self.completed_count):
            mix = self.completed[k].mix if k >= 0 else self.mix
            self.chosen[mix.index] = own = self.completed[k].find() if k >= 0 else slot
            draw_lacking(mix, request.stored[mix.index], own)
            column, at = shifted(mix.data.table[mix.index], first), float(mix.offset[own])
            for i in range(last - first):
                column[i] = choose(wanted[i] > 0, at, column[i])

    def draw_for_new_units(self, first: int, size: int) -> None:
        """A named unit that the fit never saw has a component of its own in each draw."""
        mix, pinned = self.mix, shifted(self.stored.pinned, first)
        for i in range(size):
            left = draw_uniform(fold(self.stored.key, pinned[i])) if pinned[i] < -1 else 0.0
            for slot in range(mix.used if pinned[i] < -1 else 0):
                is_open, left = left > 0, left - exp(mix.terms[slot][i])
                mix.terms[slot][i] = 0.0 if is_open and (left <= 0 or slot == mix.used - 1) else -INF

    def visit(self, request: Request, first: int, last: int, weights: Floats) -> None:
        mix, size, plain, joint, every = self.mix, last - first, request.mode == MEAN, stack(TILE), stack(TILE)
        is_target, nothing = mix.index == request.target, 0.0 if plain else -INF
        weigh(mix, self.stored, first, last)
        self.draw_for_new_units(first, 0 if request.units else size)
        fill(every, size, 1.0)
        for slot in range(0 if mix.chain.halted else mix.used):
            terms, kinds, live = mix.terms[slot], shifted(request.argument, first), 0
            for i in range(size if is_target and request.by_kind else 0):
                terms[i] = choose(kinds[i] == mix.values(slot)[KIND], terms[i], -INF)
            for i in range(size if is_target and self.ends.task == _ADD_BY_SLOT else 0):
                terms[i] = choose(self.ends.opens[i] > 0, terms[i], 0.0)
            if plain:
                exponentiate(terms, size)
            for i in range(size):
                joint[i] = choose(plain, weights[i] * terms[i], weights[i] + terms[i])
                live += joint[i] != nothing
            if live:
                self.choose(request, slot, first, last, every)
                self.within.visit(request, first, last, joint)

    def pick(self, request: Request, first: int, last: int, key: int, wanted: Floats) -> None:
        mix, slots, takers = self.mix, stack(TILE), stack(TILE)
        pick_slots(mix, self.stored, first, last - first, fold(key, 1 + mix.index), slots)
        for slot in range(0 if mix.chain.halted else mix.used):
            count = 0.0
            for i in range(last - first):
                takers[i] = wanted[i] * (slots[i] == slot)
                count += takers[i]
            if count:
                self.choose(request, slot, first, last, takers)
                self.within.pick(request, first, last, key, takers)


class Nested(Nesting):
    outermost: Within
    ends: Ends
    combinations: list[Combinations]
    combination_count: int

    def __init__(self, engine: Engine, stored: list[Stored], target: int) -> None:
        program, chosen = engine.plan.program, engine.part(Chosen, 0).slots
        combinations = [engine.part(Combinations, each.index) for nest in program.nests for each in nest.combinations]
        super().__init__(combinations=combinations, combination_count=len(combinations))
        self.ends = Ends(chosen=chosen, opens=np.zeros(TILE), out=np.zeros(TILE))
        within: Within = self.ends
        engine.mixtures[target].provide(self.ends, sums=np.zeros((1, TILE)))
        for index in reversed(program.outermost_first):
            nest = program.nest_of(index)
            completed = [engine.part(Combinations, each.index) for each in nest.completed_by(index)] if nest else []
            within = Choosing(mix=engine.mixtures[index], stored=stored[index], within=within, ends=self.ends)
            within.assign(chosen=chosen, completed=completed, completed_count=len(completed))
        self.outermost = within

    def link(self, request: Request) -> None:
        for k in range(self.combination_count):
            own = self.combinations[k]
            own.index_all()
            for slot in range(own.home.used if own.holds_log_odds else 0):  # weighing it makes its combinations
                draw_lacking(own.home, request.stored[own.home.index], slot)
            for slot in range(own.mix.used):
                if own.mix.count[slot]:  # it lacks the values of new levels, and its stick may be read at any time
                    own.recall(slot)
                    for j in range(own.member_count):
                        index = own.links[j]
                        draw_lacking(request.chain.mixtures[index], request.stored[index], own.chosen[index])
                    draw_lacking(own.mix, request.stored[own.mix.index], slot)

    def walk(self, request: Request, first: int, last: int, task: int) -> None:
        weights, self.ends.task = stack(TILE), task
        fill(weights, last - first, 1.0 if request.mode == MEAN else 0.0)
        self.outermost.visit(request, first, last, weights)

    def reach(self, request: Request, first: int, last: int) -> None:
        self.walk(request, first, last, _NOTHING)

    def mix_tile(self, request: Request, first: int, last: int, out: Floats) -> None:
        fill(self.ends.out, last - first, 0.0 if request.mode == MEAN else -INF)
        self.walk(request, first, last, _ADD)
        copy(self.ends.out, out, last - first)

    def by_slot(self, request: Request, first: int, last: int, unit: int) -> None:
        ends, mix = self.ends, request.chain.mixtures[request.target]
        for i in range(last - first):
            unit += first + i == request.unit_starts[unit + 1]
            ends.opens[i] = first + i == request.unit_starts[unit]
        ends.cleared = 0
        self.walk(request, first, last, _ADD_BY_SLOT)
        ends.clear(mix.used)
        for slot in range(mix.used):
            copy(ends.sums[slot], mix.terms[slot], last - first)

    def pick(self, request: Request, first: int, last: int, key: int) -> None:
        every = stack(TILE)
        fill(every, last - first, 1.0)
        self.outermost.pick(request, first, last, key, every)
