"""The masses of each group of `masses by`, on the components that have slots.

A group's masses are a Dirichlet process with the concentration M around its parent's masses b. So on any components and
the rest, given n_k draws from it of each, they are Dirichlet(M b_1 + n_1, .., M b_rest). And any part of the rest is
shared out by the same law, independently of how large that rest is.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.design.group_tree import GroupTree
from ddplang.native.jit import in_order, invoke, stack
from ddplang.native.matrices import fill
from ddplang.native.random import draw_log_gamma, fold
from ddplang.native.special import INF, NAN, exp
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import KIND, TILE
from ddplang.sampler.engine import Engine
from ddplang.sampler.state import Mixture


@in_order
def _below(log_gamma: float, top: float) -> float:
    """Logs of tiny shapes are huge, so nothing may be added to them before they cancel."""
    return log_gamma - top


class Groups(Struct):
    """Its nodes are those of a `GroupTree`."""

    mix: Mixture
    roots: int
    nodes: int
    parents: Ints
    depths: Ints
    keys: Ints
    stored: Ints
    leaves: Ints  # by unit
    first: int  # the position of the first slot that takes part; the head's do only if the levels cover it
    head_shares: Ints  # then a routine for each kind of component gives the log mass that the head leaves it
    routine: int  # gives the concentrations
    depth_count: int
    concentrations: Floats
    logs: list[Floats]  # by slot and node; NaN where a mass is yet to be drawn
    log_rests: Floats  # by node
    log_tail_shares: Floats  # by root, what the head leaves an urn
    draws: Floats  # by slot, the n_k of the node at hand

    kept: ClassVar[str] = "concentrations logs log_rests log_tail_shares"

    def __init__(self, engine: Engine, index: int, tree: GroupTree) -> None:
        plan, mix, nodes = engine.plan.mixtures[index], engine.mixtures[index], len(tree.parents)
        super().__init__(mix=mix, roots=tree.roots, nodes=nodes, parents=tree.parents, depths=tree.depths)
        self.assign(keys=tree.keys, stored=tree.stored, routine=engine.address(plan.routines["concentrations"]))
        self.leaves = np.pad(tree.leaves, (0, 8))  # a tile is read in whole vectors
        self.first = 0 if plan.mixture.levels_cover_head else mix.heads
        self.head_shares, self.depth_count = engine.addresses(plan.covered_log_shares), len(plan.mixture.levels)
        self.concentrations, self.log_rests = np.ones(self.depth_count), np.zeros(nodes)
        self.log_tail_shares = np.zeros(tree.roots)
        mix.provide(self, logs=np.zeros((1, nodes)), draws=0.0)

    def read(self) -> None:
        """Brings the concentrations up to date with the shared variables."""
        fill(self.concentrations, self.depth_count, 0.0)
        invoke(self.routine, self.mix.chain.memory, 0, self.mix.data.table, 0, 0, self.concentrations)
        for depth in range(self.depth_count):
            self.concentrations[depth] = min(max(self.concentrations[depth], 1e-250), 1e250)

    def concentration(self, node: int) -> float:
        return self.concentrations[self.depths[node]]

    def shape(self, logs: Floats, node: int) -> float:
        """M b, for the log masses of one component."""
        return self.concentration(node) * exp(logs[self.parents[node]])

    def add_head_share(self, slot: int, first_row: int, size: int, terms: Floats) -> None:
        mix, shares = self.mix, stack(TILE)
        if size and self.first < mix.heads:
            routine = self.head_shares[int(mix.values(slot)[KIND]) if slot >= 0 else mix.heads]
            invoke(routine, mix.chain.memory, 0, mix.data.table, first_row, first_row + size, shares)
            for i in range(size):
                terms[i] += shares[i]

    def blank(self, slot: int) -> None:
        fill(self.logs[slot], self.nodes, NAN)

    def share_out(self, node: int, key: int, log_mass: float) -> None:
        """Divides so much of a group's mass among the slots that are blank there, and its rest."""
        mix, drawn, key = self.mix, stack(self.mix.used), fold(key, self.keys[node])
        top = log_rest = draw_log_gamma(key, self.shape(self.log_rests, node))
        for position in range(self.first, mix.used):
            slot, drawn[position] = mix.order[position], -INF
            if np.isnan(self.logs[slot][node]):
                shape = self.shape(self.logs[slot], node) + self.draws[slot]
                drawn[position] = draw_log_gamma(fold(key, slot + (1 << 20)), shape)
                top = max(top, drawn[position])
        total = exp(log_rest - top)
        for position in range(self.first, mix.used):
            total += exp(drawn[position] - top)
        # A parent with no mass to speak of leaves its groups none.
        top, shift = (top, log_mass - np.log(total)) if top > -INF else (0.0, 0.0)
        self.log_rests[node] = _below(log_rest, top) + shift
        for position in range(self.first, mix.used):
            if np.isnan(self.logs[mix.order[position]][node]):
                self.logs[mix.order[position]][node] = _below(drawn[position], top) + shift
