"""Splits and joins the components of a hidden hierarchy, with the inner allocations summed out.

Target: the likelihood of `targets.nest`, the priors of the locations, each kind's Dirichlet masses, and the density
c^m prod 1/b of the m weights of a Dirichlet process that lie above a threshold. Here c is its concentration.
Proposal: a split picks one of m components and gives the share s of its weight b to a new one. That share is
log-uniform over a `span` from the threshold to a half. Each kind divides its own mass by a Beta(M b (1 - s), M b s)
draw, which is its prior and so cancels. The new locations lie near the old ones, or are a prior draw. A join picks one
of m (m + 1) / 2 pairs, and undoes that.
Acceptance: with the Jacobian b, a split has the ratio of the likelihoods and of the locations' densities, times

    2 c span / ((1 - s) (m + 1)).

The order of the slots is no part of the model. So two are made neighbours first, and then only their sticks change.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import copy, sum_of
from ddplang.native.random import draw_log_odds
from ddplang.native.special import INF, exp, logaddexp, softplus
from ddplang.native.structs import Floats
from ddplang.sampler.adapt import SHORT_TABLE, Phase
from ddplang.sampler.masses.hidden_hierarchy import HiddenHierarchy
from ddplang.sampler.moves.move import Setting
from ddplang.sampler.moves.nested_allocation import NestMove, nest_of
from ddplang.sampler.moves.nested_swaps import swapped_log_odds
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.symbolic.expr import ZERO

_THRESHOLD, _REPEATS, _MOST_CONCENTRATION = 0.005, 6, 20.0


class HiddenJumps(NestMove):
    masses: HiddenHierarchy
    steps: LocationSteps
    threshold: float
    log_likelihood: float
    logs: Floats  # by row
    saved: list[Floats]  # by kind, the log odds that two sticks had

    title: ClassVar[str] = "splits and joins with the allocations summed out"
    target: ClassVar[str] = "the larger components of {}"
    reason: ClassVar[str] = "given the allocations, a large cluster can only change slowly"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.assign(steps=engine.part(LocationSteps, index), threshold=_THRESHOLD, logs=np.zeros(self.mix.rows))
        self.rows.top.provide(self, saved=np.zeros((1, 2)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.masses is HiddenHierarchy

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        nest, urn, owner = nest_of(setting), setting.mixture.urn, setting.mixture.mixture.stick_owner
        if len(nest.combinations) > 1 or any(each.mixture == owner for each in setting.plan.variables):
            return "the kinds differ in more than their masses"
        return None if urn and urn[1] is ZERO else "the masses that they lie around are no Dirichlet process"

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.3 if self.mix.units >= SHORT_TABLE else 0.05

    def weigh(self) -> float:
        rows, start = self.rows, 0
        for position in range(rows.top.used):
            kind = rows.top.order[position]
            if rows.top.count[kind]:
                rows.outermost.choose(kind, start, rows.ends[kind])
                rows.outermost.inner.summed(start, rows.ends[kind], shifted(self.logs, start))
                start = rows.ends[kind]
        return sum_of(self.logs, start)

    def stick(self, kind: int, position: int) -> int:
        self.rows.chosen[self.rows.top.index] = kind
        return self.masses.stick_at(self.mix.order[position])

    def exchange(self, position: int) -> None:
        """With the next slot, keeping every kind's masses."""
        top, holder = self.rows.top, self.masses.holder.mix
        for k in range(top.used):
            if top.count[top.order[k]]:
                a, b = self.stick(top.order[k], position), self.stick(top.order[k], position + 1)
                holder.log_weight[a], holder.log_weight[b] = swapped_log_odds(
                    holder.log_weight[a], holder.log_weight[b]
                )
        swap(self.mix.order, position, position + 1)

    def pick(self, without: int) -> tuple[int, int]:
        """A random position of a weight above the threshold, and how many there are to pick from."""
        found, count = -1, 0
        for position in range(self.mix.heads, self.mix.used):
            if position != without and exp(self.mix.log_weight[self.mix.order[position]]) > self.threshold:
                count += 1
                found = position if self.chain.below(count) == 0 else found
        return found, count

    def follow(self, position: int, other: int) -> int:
        """Makes another slot the next after one. Returns the position that this one then has."""
        for k in range(other, position):
            self.exchange(k)
        for k in range(other - 1, position, -1):
            self.exchange(k)
        return position - (other < position)

    def insert(self, position: int) -> None:
        """A slot with no weight and prior locations."""
        mix = self.mix
        mix.draw_slot(mix.order[mix.used], 0, self.chain.next_key())
        mix.log_weight[mix.order[mix.used]], mix.used = -INF, mix.used + 1
        for k in range(mix.used - 1, position, -1):
            swap(mix.order, k, k - 1)

    def remove(self, position: int) -> None:
        mix = self.mix
        self.masses.holder.drop(mix.index, mix.order[position], True)
        mix.used, mix.count[mix.order[position]] = mix.used - 1, 0
        for k in range(position, mix.used):
            swap(mix.order, k, k + 1)

    def divide(self, position: int, weight: float, share: float) -> None:
        """The next slot gets a share of the pair's weight, which may be 0, and each kind follows."""
        mix, top, holder, shape = self.mix, self.rows.top, self.masses.holder.mix, self.masses.read_urn() * weight
        for k in range(top.used):
            kind = top.order[k]
            if top.count[kind]:
                a, b = self.stick(kind, position), self.stick(kind, position + 1)
                self.saved[kind][0], self.saved[kind][1] = holder.log_weight[a], holder.log_weight[b]
                whole = logaddexp(holder.log_weight[a] + softplus(holder.log_weight[b]), holder.log_weight[b])
                log_odds = draw_log_odds(self.chain.next_key(), shape * (1 - share), shape * share) if share else INF
                holder.log_weight[b] = whole - softplus(log_odds)
                holder.log_weight[a] = whole - softplus(-log_odds) - softplus(holder.log_weight[b])
        mix.log_weight[mix.order[position]] = np.log(weight * (1 - share))
        mix.log_weight[mix.order[position + 1]] = np.log(weight * share)

    def restore_sticks(self, position: int) -> None:
        top, holder = self.rows.top, self.masses.holder.mix
        for k in range(top.used):
            for which in range(2 if top.count[top.order[k]] else 0):
                own = self.stick(top.order[k], position + which)
                holder.log_weight[own] = self.saved[top.order[k]][which]

    def jump(self, splits: bool, is_near: bool) -> bool:
        mix, chain, locations, (position, count) = self.mix, self.chain, stack(self.mix.width), self.pick(-1)
        other = -1 if splits else self.pick(position)[0]
        if position < 0 or not (mix.reserve(1) if splits else other >= 0):
            return False
        if splits:
            self.insert(position + 1)
        elif mix.log_weight[mix.order[position]] > mix.log_weight[mix.order[other]]:
            position = self.follow(position, other)
        else:
            position = self.follow(other, position)
        kept, part = mix.order[position], mix.order[position + 1]
        of_kept, of_part = mix.log_weight[kept], mix.log_weight[part]
        weight = exp(of_kept) + exp(of_part)
        span = np.log(0.5 * weight / self.threshold)
        share = 0.5 * exp(-span * chain.uniform()) if splits else exp(of_part) / weight
        log_split = np.log(2 * self.masses.urn.concentration * max(span, 0.0) / ((1 - share) * (count + splits)))
        copy(mix.values(kept), locations, mix.width)
        log_ratio = -mix.log_prior_of(kept)
        if is_near and span > 0:
            log_split += self.steps.split_or_join(kept, part, mix.total * weight, share, splits)
        log_ratio += mix.log_prior_of(kept) + (log_split if splits else -log_split)
        success = span > 0 and log_ratio > -INF
        if success:
            self.divide(position, weight, share * splits)
            log_likelihood = self.weigh()
            success = chain.accepted(log_ratio + log_likelihood - self.log_likelihood)
            if success:
                self.log_likelihood = log_likelihood
            else:
                self.restore_sticks(position)
        if not success:
            copy(locations, mix.values(kept), mix.width)
            mix.log_weight[kept], mix.log_weight[part] = of_kept, of_part
        if success != splits:
            self.remove(position + 1)
        return success

    def step(self) -> float:
        masses, can_move, successes = self.masses, self.steps.prepare(), 0
        masses.urn.read()
        if masses.urn.concentration > _MOST_CONCENTRATION:  # it would take too many slots to list the larger weights
            return 0.0
        while exp(masses.log_rest) > self.threshold and masses.add_component():
            pass
        self.rows.index_all()
        self.rows.load_by_slot()
        self.log_likelihood = self.weigh()
        for _ in range(_REPEATS):
            successes += self.jump(self.chain.below(2) == 0, can_move and self.chain.below(3) > 0)
        masses.renumber()
        return successes / _REPEATS
