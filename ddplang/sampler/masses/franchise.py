"""The Chinese restaurant franchise (Teh, Jordan, Beal and Blei 2006), which stands in for the groups' masses.

The customers of an innermost group are its units, and those of any other node are the tables of the groups under it.
With the groups' masses integrated out, n_gk customers of component k at t_gk tables in each group g have the chance

    prod_g  M^(t_g) / M^(n_g)  prod_k s(n_gk, t_gk),

in the terms of `restaurants`, where t_g and n_g are sums over k. That is multiplied by the chance that the mixture's
own masses give the customers of the roots. So those masses see tables where they would otherwise see units.

When two clusters divide their units afresh, their tables are proposed too: from the innermost groups outwards, each by
its conditional given a guess b at its parent's mass. The guess depends only on the division and the other clusters. The
Stirling numbers cancel, and each group leaves the factor (M b)^(n) / b^t for each cluster.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.matrices import copy, fill, sum_of
from ddplang.native.random import fold
from ddplang.native.special import log_rising
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.masses.restaurants import draw_tables, expected_tables, log_seating
from ddplang.sampler.state import Mixture

_GUESSES = 4  # rounds of a fixed-point iteration


class Franchise(Struct):
    mix: Mixture
    groups: Groups
    urn: Exchangeable
    has_urn: bool
    first_leaf: int  # the nodes from here on are the innermost groups
    customers: list[Floats]  # by slot and node
    tables: list[Floats]
    all_customers: Floats  # by node, over all the slots
    all_tables: Floats
    # For the two sides of a proposed division:
    new_customers: list[Floats]
    new_tables: list[Floats]
    log_guesses: list[Floats]
    others: Floats  # the customers of all the other clusters

    def __init__(self, groups: Groups, urn: Exchangeable | None) -> None:
        super().__init__(mix=groups.mix, groups=groups)
        self.assign(**{"urn": urn, "has_urn": True} if urn else {})
        self.first_leaf = int(np.count_nonzero(groups.depths < groups.depth_count - 1))
        self.all_customers, self.all_tables, self.others = np.zeros((3, groups.nodes))
        self.new_customers, self.new_tables, self.log_guesses = map(list, np.zeros((3, 2, groups.nodes)))
        self.mix.provide(self, customers=np.zeros((1, groups.nodes)), tables=np.zeros((1, groups.nodes)))

    def clear(self, slot: int) -> None:
        fill(self.customers[slot], self.groups.nodes, 0.0)
        fill(self.tables[slot], self.groups.nodes, 0.0)

    def draw(self, customers: Floats, tables: Floats, logs: Floats, key: int) -> None:
        """The tables of one component, given its innermost customers and its log masses. With no key, one a group."""
        groups = self.groups
        fill(customers, self.first_leaf, 0.0)
        for node in range(groups.nodes - 1, groups.roots - 1, -1):
            tables[node] = min(customers[node], 1.0)
            if key and customers[node] > 1:
                tables[node] = draw_tables(fold(key, node), customers[node], groups.shape(logs, node))
            customers[groups.parents[node]] += tables[node]

    def seat(self, has_masses: bool) -> None:
        """Given the allocations. Without masses, as at a chain's start, any possible seating will do."""
        mix, groups = self.mix, self.groups
        for position in range(mix.used):
            self.clear(mix.order[position])
        for entry in range(mix.entries):
            if mix.z[entry] >= 0:
                self.customers[mix.z[entry]][groups.leaves[mix.unit_of[entry]]] += mix.copies[entry]
        for position in range(groups.first, mix.used):
            slot, key = mix.order[position], mix.chain.next_key() | 1
            self.draw(self.customers[slot], self.tables[slot], groups.logs[slot], key if has_masses else 0)
        self.add_up()

    def add_up(self) -> None:
        mix, nodes = self.mix, self.groups.nodes
        fill(self.all_customers, nodes, 0.0)
        fill(self.all_tables, nodes, 0.0)
        for position in range(self.groups.first, mix.used):
            slot = mix.order[position]
            for node in range(nodes if mix.count[slot] else 0):
                self.all_customers[node] += self.customers[slot][node]
                self.all_tables[node] += self.tables[slot][node]

    def log_chance(self) -> float:
        """As far as the concentrations of the groups enter it."""
        groups, total = self.groups, 0.0
        groups.read()
        for node in range(groups.roots, groups.nodes):
            total += log_seating(groups.concentration(node), self.all_customers[node], self.all_tables[node])
        return total

    # Two clusters

    def tables_in_tail(self) -> float:
        total = 0.0
        for position in range(self.mix.heads, self.mix.used):
            slot = self.mix.order[position]
            total += sum_of(self.customers[slot], self.groups.roots) if self.mix.count[slot] else 0.0
        return total

    def guess(self, homes: Ints, customers: list[Floats], elsewhere: float) -> None:
        """Of each side's log masses above the innermost groups. It starts by giving every unit a table of its own."""
        groups, roots = self.groups, self.groups.roots
        for turn in range(_GUESSES):
            for side in range(2):
                own, logs = customers[side], self.log_guesses[side]
                fill(own, self.first_leaf, 0.0)
                for node in range(groups.nodes - 1, roots - 1, -1):
                    is_plain = turn == 0 or own[node] == 0
                    tables = own[node] if is_plain else expected_tables(own[node], groups.shape(logs, node))
                    own[groups.parents[node]] += tables
            in_tail = elsewhere + sum_of(customers[0], roots) + sum_of(customers[1], roots) + 1
            for side in range(2):
                own, logs = customers[side], self.log_guesses[side]
                log_weight = np.log(sum_of(own, roots) / in_tail)
                for root in range(roots):
                    logs[root] = (
                        groups.log_tail_shares[root] + log_weight if self.has_urn else groups.logs[homes[side]][root]
                    )
                for node in range(roots, self.first_leaf):
                    whole = groups.concentration(node) + self.others[node] + customers[0][node] + customers[1][node]
                    logs[node] = np.log((groups.shape(logs, node) + own[node]) / whole)

    def log_factor(self, elsewhere: float) -> float:
        """Of the two sides' customers and tables, over the chance of proposing those tables."""
        groups, customers, total, in_tail = self.groups, self.new_customers, 0.0, elsewhere
        for side in range(2):
            own, logs = customers[side], self.log_guesses[side]
            for node in range(groups.nodes):
                if own[node] and node < groups.roots:
                    total += own[node] * (groups.log_tail_shares[node] if self.has_urn else logs[node])
                elif own[node]:
                    total += np.log(groups.concentration(node)) + log_rising(
                        groups.shape(logs, node) + 1, own[node] - 1
                    )
                    total -= (self.new_tables[side][node] - 1) * logs[groups.parents[node]]
            size = sum_of(own, groups.roots)
            if self.has_urn and size:
                in_tail, total = in_tail + size, total + self.urn.log_cluster(size)
        for node in range(groups.roots, self.first_leaf):
            everyone = self.others[node] + customers[0][node] + customers[1][node]
            total += log_seating(groups.concentration(node), everyone, 1.0)
        return total - log_rising(self.urn.concentration + 1, in_tail - 1) if self.has_urn else total

    def take_present(self, homes: Ints) -> None:
        for side in range(2):
            copy(self.customers[homes[side]], self.new_customers[side], self.groups.nodes)
            copy(self.tables[homes[side]], self.new_tables[side], self.groups.nodes)

    def log_ratio(self, homes: Ints, members: Ints, shares: list[Floats], size: int) -> float:
        """Proposes tables for a division, and gives the ratio of its factor to that of the present one."""
        mix, groups, customers = self.mix, self.groups, self.new_customers
        if self.has_urn:
            self.urn.read()
        if mix.count[homes[1]] == 0:
            self.clear(homes[1])
        self.take_present(homes)
        elsewhere = self.tables_in_tail() - sum_of(customers[0], groups.roots) - sum_of(customers[1], groups.roots)
        for node in range(groups.nodes):
            self.others[node] = self.all_customers[node] - customers[0][node] - customers[1][node]
        self.guess(homes, customers, elsewhere)
        self.take_present(homes)
        present = self.log_factor(elsewhere)
        for side in range(2):
            fill(customers[side], groups.nodes, 0.0)
            for i in range(size):
                customers[side][groups.leaves[mix.unit_of[members[i]]]] += shares[side][i]
        self.guess(homes, customers, elsewhere)
        for side in range(2):
            self.draw(customers[side], self.new_tables[side], self.log_guesses[side], mix.chain.next_key() | 1)
        return self.log_factor(elsewhere) - present

    def adopt(self, homes: Ints) -> None:
        for side in range(2):
            copy(self.new_customers[side], self.customers[homes[side]], self.groups.nodes)
            copy(self.new_tables[side], self.tables[homes[side]], self.groups.nodes)
        self.add_up()
