"""Masses by group: a hierarchical Dirichlet process around masses of any other kind, which are called the *top*.

For part of a sweep the chain holds each group's masses, as in `groups`, and units are allocated by those. For the
other part it holds the tables of `franchise` in their place. Given the tables, the top's weights or sticks and all the
concentrations have their usual updates. Nothing is truncated beyond what the top itself leaves out.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.design.group_tree import fitted_groups, group_tree
from ddplang.native.jit import stack
from ddplang.native.matrices import fill, sum_of
from ddplang.native.special import INF, NAN, exp, logaddexp
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.planner import MixturePlan
from ddplang.plan.sites import TILE
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.franchise import Franchise
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.state import UnitTable


class Hierarchical(Masses):
    top: Masses
    urn: Exchangeable  # the top again, if it is one
    has_urn: bool
    groups: Groups
    franchise: Franchise
    examples: Ints  # for each root, the unit with the most copies, or -1
    is_seated: bool  # whether the chain holds the tables
    lent: Ints  # by slot, its count of units while the urn counts tables

    title: ClassVar[str] = "masses of each group"
    reason: ClassVar[str] = "they are Dirichlet given the tables of a Chinese restaurant franchise"

    def __init__(self, engine: Engine, index: int, top: Masses) -> None:
        mixture, units = engine.plan.mixtures[index].mixture, engine.units[index]
        rows, urn = units.rows[units.starts[:-1]], top if isinstance(top, Exchangeable) else None
        tree = group_tree(engine.design, mixture, rows)
        super().__init__(engine, index, top=top, groups=engine.part(Groups, index, tree))
        self.assign(franchise=Franchise(self.groups, urn), **{"urn": urn, "has_urn": True} if urn else {})
        self.kept_size = len(fitted_groups(engine.design, mixture))
        self.roots_of = tree.leaves
        for _ in mixture.levels:
            self.roots_of = tree.parents[self.roots_of]
        by_copies = np.argsort(self.mix.copies[: units.count], kind="stable")
        self.examples = np.full(tree.roots, -1)
        self.examples[self.roots_of[by_copies]] = by_copies
        self.mix.provide(self, lent=0)

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return bool(plan.mixture.levels)

    def most_clusters(self) -> float:
        return self.top.most_clusters()

    def lend_counts(self, lends: bool) -> None:
        mix = self.mix
        for position in range(mix.heads, mix.used if self.has_urn else 0):
            slot = mix.order[position]
            if lends:
                self.lent[slot] = mix.count[slot]
            mix.count[slot] = sum_of(self.franchise.customers[slot], self.groups.roots) if lends else self.lent[slot]

    def read_top(self, root: int, first: int) -> None:
        """Its log masses at a root, for the slots from a position on."""
        mix, groups, unit, log_reach, term = self.mix, self.groups, self.examples[root], stack(TILE), stack(TILE)
        log_reach[0], term[0] = 0.0, 0.0
        groups.add_head_share(-1, mix.row_at(mix.data, unit), self.has_urn, term)
        groups.log_tail_shares[root] = term[0]
        groups.log_rests[root] = term[0] + self.top.log_rest if self.has_urn else -INF
        for position in range(first, mix.used):
            slot, term[0] = mix.order[position], log_reach[0]
            if mix.heads <= position < mix.used - mix.has_null:
                term[0] = 0.0
                self.top.log_take(slot, unit, 1, log_reach, term)
            groups.add_head_share(slot, mix.row_at(mix.data, unit), 1, term)
            groups.logs[slot][root] = term[0]

    def read_new(self, first: int) -> None:
        """The slots from a position on get the top's masses at the roots, and blanks in the groups."""
        self.log_rest = self.top.log_rest
        for position in range(first, self.mix.used):
            self.groups.blank(self.mix.order[position])
        for root in range(self.groups.roots if self.mix.units else 0):
            self.read_top(root, first)

    def extend(self, first: int, unit: int) -> None:
        """New slots take their masses out of the groups' rests. Unless it is -1, a unit has picked the only one."""
        mix, groups, key = self.mix, self.groups, self.mix.chain.next_key()
        self.read_new(first)
        for node in range(groups.roots, groups.nodes if first < mix.used else 0):
            own = groups.leaves[unit] if unit >= 0 else -1
            while own > node:
                own = groups.parents[own]
            for position in range(first, mix.used):
                groups.draws[mix.order[position]] = own == node
            groups.share_out(node, key, groups.log_rests[node])

    def draw_groups(self) -> None:
        mix, groups, key = self.mix, self.groups, self.mix.chain.next_key()
        groups.read()
        self.read_new(groups.first)
        for node in range(groups.roots, groups.nodes):
            for position in range(groups.first, mix.used):
                slot = mix.order[position]
                groups.draws[slot] = self.franchise.customers[slot][node] if mix.count[slot] else 0.0
            groups.share_out(node, key, 0.0)

    def log_top_weight(self, slot: int) -> float:
        """Within the urn; or else at the first root."""
        return self.mix.log_weight[slot] if self.has_urn else self.groups.logs[slot][0]

    def read(self) -> None:
        self.urn.read()

    def break_off(self, key: int, unit: int) -> None:
        """A unit's pick from its group's rest is a size-biased pick from the rest of every node above it too."""
        self.urn.break_off(key)
        self.extend(self.mix.used - 1, unit)

    def give_back(self, slot: int) -> None:
        logs, log_rests = self.groups.logs[slot], self.groups.log_rests
        for node in range(self.groups.nodes):
            log_rests[node] = logaddexp(log_rests[node], logs[node])
        self.urn.give_back(slot)
        self.log_rest = self.urn.log_rest

    def reveal(self, log_threshold: float) -> bool:
        before = self.mix.used
        is_revealed = self.urn.reveal(log_threshold)
        self.extend(before, -1)
        return is_revealed

    # The interface

    def weigh(self, start: int, size: int) -> int:
        """Explicit sticks were all listed when the groups' masses were drawn."""
        mix, before = self.mix, self.mix.used
        if self.has_urn:
            self.top.weigh(start, size)
            self.extend(before, -1)
        for position in range(mix.used):
            self.listed[position] = slot = mix.order[position]
            fill(mix.terms[slot], size, 0.0)
            self.log_take(slot, start, size, mix.terms[slot], mix.terms[slot])
        return 0 if mix.chain.halted else mix.used

    def log_take(self, slot: int, start: int, size: int, log_reach: Floats, terms: Floats) -> None:
        logs, leaves = self.groups.logs[slot], self.groups.leaves
        for i in range(size):
            terms[i] += logs[leaves[start + i]]

    def take(self, slot: int, start: int, size: int, reach: Singles, densities: Singles) -> None:
        logs, leaves = self.groups.logs[slot], self.groups.leaves
        for i in range(size):
            densities[i] *= np.float32(exp(logs[leaves[start + i]]))

    def redraw(self) -> None:
        if not self.is_seated:
            self.franchise.seat(False)
        self.lend_counts(True)
        self.top.redraw()
        self.lend_counts(False)
        for root in range(self.groups.roots if self.mix.units and not self.has_urn else 0):
            self.top.weigh(self.examples[root], 1)
        self.draw_groups()
        self.is_seated = False

    def tidy(self) -> None:
        mix = self.mix
        for position in range(mix.used - 1 if self.has_urn else -1, mix.heads - 1, -1):
            if mix.count[mix.order[position]] == 0:
                self.give_back(mix.order[position])

    def log_membership(self, slot: int, units: UnitTable, first: int, last: int) -> float:
        """All of it is in `log_redivision`, but the top may keep a slot out of such moves."""
        return 0.0 if self.has_urn else self.top.log_membership(slot, units, first, first)

    def log_redivision(self, homes: Ints, members: Ints, shares: list[Floats], size: int) -> float:
        return self.franchise.log_ratio(homes, members, shares, size)

    def redivide(self, homes: Ints) -> None:
        self.franchise.adopt(homes)

    def vacancy(self) -> int:
        return self.top.vacancy()

    def log_opening(self, slot: int) -> float:
        return self.top.log_opening(slot)

    def log_partition(self) -> float:
        self.lend_counts(True)
        of_top = self.top.log_partition()
        self.lend_counts(False)
        return of_top + self.franchise.log_chance()

    def keep(self, slot: int, out: Floats) -> None:
        """A group with no units gets its masses when a draw is read, as a new group does."""
        groups = self.groups
        fill(out, self.kept_size, NAN)
        for node in range(groups.roots, groups.nodes):
            out[groups.stored[node]] = groups.logs[slot][node]


class HierarchicalSticks(Hierarchical):
    is_ordered: ClassVar[bool] = True

    @classmethod
    def suits(cls, plan: MixturePlan) -> bool:
        return super().suits(plan) and plan.has_sticks
