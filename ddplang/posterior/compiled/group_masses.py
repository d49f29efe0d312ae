"""The masses by group of a stored draw.

A draw keeps each fitted group's masses on its stored components. What they leave is shared among the other components
by the group's law, and so is all the mass of a group that the chain did not have. Those draws are made when a row first
asks for them, from the draw's key and the group's label.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ddplang.design.group_tree import GroupTree, fitted_groups, group_tree
from ddplang.ir.model import Column
from ddplang.native.jit import choose, stack_integers
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import INF, NAN, exp
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of, top_masses_of


def stored_masses(engine: Engine, index: int, rows: np.ndarray, unnamed: Collection[Column]) -> Masses:
    """Of any mixture, for these rows of the engine's design. `unnamed` is as in `group_tree`."""
    if not (mixture := engine.plan.mixtures[index].mixture).levels:
        return masses_of(engine, index)
    return StoredGroups(engine, index, group_tree(engine.design, mixture, rows, unnamed))


class StoredGroups(Masses):
    top: Masses
    groups: Groups
    key: int
    ready: int  # the slots before this one have their stored masses, or blanks
    is_drawn: Ints  # by node

    def __init__(self, engine: Engine, index: int, tree: GroupTree) -> None:
        mixture = engine.plan.mixtures[index].mixture
        groups = Groups(engine, index, tree)
        super().__init__(engine, index, top=top_masses_of(engine, index), groups=groups)
        self.kept_size, self.is_drawn = len(fitted_groups(engine.design, mixture)), np.zeros(groups.nodes, np.int64)
        self.is_ordered = self.top.is_ordered  # type: ignore[misc]
        groups.log_rests[:] = -INF  # the top leaves nothing of a stored draw

    def load(self, slot: int, numbers: Floats) -> None:
        groups = self.groups
        for node in range(groups.nodes):
            groups.logs[slot][node] = numbers[groups.stored[node]] if groups.stored[node] >= 0 else NAN

    def complete(self, key: int) -> None:
        self.ready, self.key, self.top.log_rest = self.mix.used, fold(key, 1 << 22), self.log_rest
        self.top.complete(key)
        self.groups.read()
        for node in range(self.groups.nodes):
            self.is_drawn[node] = 0

    def draw_path(self, leaf: int, i: int) -> None:
        """For row i of a tile, whose `terms` are those of the top."""
        mix, groups, path, count = self.mix, self.groups, stack_integers(self.groups.depth_count), 0
        while leaf >= groups.roots and not self.is_drawn[leaf]:
            path[count], count, leaf = leaf, count + 1, groups.parents[leaf]
        for slot in range(groups.first, mix.used if leaf < groups.roots else 0):
            groups.logs[slot][leaf] = mix.terms[slot][i]
        for k in range(count - 1, -1, -1):
            node, left = path[k], 1.0
            for slot in range(groups.first, mix.used):
                left -= 0.0 if np.isnan(groups.logs[slot][node]) else exp(groups.logs[slot][node])
            groups.share_out(node, self.key, np.log(max(left, 0.0)))
            self.is_drawn[node] = 1

    def weigh(self, start: int, size: int) -> int:
        mix, groups, listed = self.mix, self.groups, self.top.weigh(start, size)
        for position in range(max(listed - mix.has_null, 0), mix.used - mix.has_null):
            fill(mix.terms[mix.order[position]], size, -INF)
        for slot in range(self.ready, mix.used):  # a stick that only later rows need has no mass in the earlier groups
            for node in range(groups.nodes):
                groups.logs[slot][node] = choose(self.is_drawn[node] != 0, -INF, NAN)
        self.ready = mix.used
        for slot in range(groups.first, mix.used):
            groups.add_head_share(slot, start, size, mix.terms[slot])
        for i in range(size):
            if groups.leaves[start + i] >= groups.roots and not self.is_drawn[groups.leaves[start + i]]:
                self.draw_path(groups.leaves[start + i], i)
        for slot in range(groups.first, mix.used):
            terms, logs = mix.terms[slot], groups.logs[slot]
            for i in range(size):
                terms[i] = choose(groups.leaves[start + i] < groups.roots, terms[i], logs[groups.leaves[start + i]])
        return mix.used if listed else 0
