"""Metropolis steps under delayed entry, with the unseen rows summed out.

Given those rows, whatever changes the chance of being seen can only crawl, and the more so the more are unseen. Above
all that holds for the mass before the earliest entry, of which the data say nothing.

Target: the priors, times the likelihood of `targets.entered`. An urn's components are first put in size-biased order,
in which they are the sticks V_j ~ Beta(1 - d, M + j d) (Pitman 2006, section 3.2).

Proposals: a normal step in one number of a component's locations or of its stick; a normal step in all the shared
numbers that enter the rows, with the covariance that they had in warm-up; and a *replacement*, which takes a component
out at one position and puts a prior draw in at another. The reverse replacement is proposed as often. One that puts a
component in at the front which no row could be seen in leaves the likelihood as it is, whatever its stick.

Acceptance: the ratio of the target. The priors of the two components in a replacement cancel with the proposal.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted, stack
from ddplang.native.matrices import cholesky, copy, dot, fill, row_of
from ddplang.native.random import draw_log_odds
from ddplang.native.special import INF, exp, lgamma, logaddexp, logistic, softplus
from ddplang.native.structs import Floats, Ints, virtual
from ddplang.plan.sites import INDEX, TILE
from ddplang.sampler.adapt import adapted
from ddplang.sampler.masses.exchangeable import Exchangeable
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.masses.sticks import Sticks
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.entered import LOCATIONS, MOST_STICKS, STICK, Entered

_MOST_STEPS = 3  # in a sweep, of each part of a component
_MOST_SHARED = 60  # in more dimensions a random step seldom passes
_SPARE_STICKS = 2


class EntryWalk(Move):
    """As it stands, it serves a head with no tail."""

    entered: Entered
    log_likelihood: float
    usual_sticks: float  # the mean number in play during warm-up, which fixes how many are inside
    places: list[Ints]  # in a slot, of the continuous numbers of each part
    sizes: Ints
    scales: Floats  # for each position and place
    is_indexed: bool  # whether a stick or its prior depends on its position
    # The shared numbers, with their mean and their packed covariance.
    shared: Ints
    shared_size: int
    log_shared_prior: int
    centre: Floats
    spread: Floats
    shared_scale: float

    title: ClassVar[str] = "Metropolis steps with the unseen rows summed out"
    target: ClassVar[str] = "the leading components of {}, and the shared numbers"
    reason: ClassVar[str] = "given the unseen rows, the chance of being seen can only change slowly"
    kept: ClassVar[str] = Move.kept + " usual_sticks scales centre spread shared_scale"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, entered=engine.part(Entered, index), resumes=True, shared_scale=0.5)
        plan = engine.plan.mixtures[index]
        self.places = [engine.places_of(index, in_masses, continuous=True) for in_masses in (False, True)]
        self.sizes = np.array([len(each) for each in self.places])
        self.scales = np.full(MOST_STICKS * (self.mix.width + 1), 0.3)
        shared = np.array([place for each in plan.walkers for place in engine.places.of(each)], int)
        self.shared, self.shared_size = shared, len(shared) * (len(shared) <= _MOST_SHARED)
        self.centre, self.spread = np.zeros(self.shared_size), np.zeros(self.shared_size * (self.shared_size + 1) // 2)
        self.log_shared_prior = engine.address(plan.routines["log_walker_prior"]) if plan.walkers else 0

    @classmethod
    def built(cls, engine: Assembly, index: int) -> Move:
        masses = masses_of(engine, index)
        kind = EntryWalkInUrn if isinstance(masses, Exchangeable) else EntryWalkInSticks if masses.is_ordered else cls
        return engine.part(kind, index)

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        reads = setting.likelihood | setting.own(Value.WEIGHTS, Value.UNOCCUPIED, Value.UNSEEN)
        return Effects(reads, setting.allocations | setting.own(Value.UNSEEN), set())

    def is_sound(self) -> bool:
        return 0 <= self.usual_sticks < INF

    # What the kinds of masses differ in

    @virtual
    def to_sticks(self, wanted: int) -> int:  # type: ignore[empty-body]
        """Readies so many sticks if there can be that many, and gives their number."""

    @virtual
    def from_sticks(self) -> None:
        """Puts the masses back into their own form."""

    @virtual
    def stick_value(self, slot: int, choice: int) -> int:  # type: ignore[empty-body]
        """Where one of a stick's numbers is, as a place among the slot's values; -1 for the slot's `log_weight`."""

    @virtual
    def draw_stick(self, position: int) -> None:
        """From the prior, after the slot's own values have been drawn."""

    @virtual
    def fill_stick(self, position: int) -> None:
        """The columns of V and of 1 - V."""

    @virtual
    def log_stick_prior(self, position: int) -> float:  # type: ignore[empty-body]
        """With its normalising constant, as that may depend on the position."""

    # The proposals

    def refill(self, position: int, part: int) -> None:
        """The columns that it had become the spare ones."""
        self.entered.exchange_with_spare(position, part)
        if part == STICK:
            self.fill_stick(position)
        else:
            self.entered.fill_locations(position)

    def log_prior(self, position: int, part: int) -> float:
        return self.log_stick_prior(position) if part == STICK else self.mix.log_prior_of(self.mix.order[position])

    def decide(self, log_ratio: float) -> bool:
        trial = self.entered.log_likelihood()
        success = abs(trial) < INF and self.chain.accepted(log_ratio + trial - self.log_likelihood)
        self.log_likelihood = trial if success else self.log_likelihood
        return success

    def walk(self, position: int, part: int) -> None:
        mix, chain, slot = self.mix, self.chain, self.mix.order[position]
        choice = chain.below(self.sizes[part])
        place = self.stick_value(slot, choice) if part == STICK else self.places[LOCATIONS][choice]
        value = shifted(mix.log_weight, slot) if place < 0 else shifted(mix.values(slot), place)
        scale = shifted(self.scales, (position - mix.heads) * (mix.width + 1) + place + 1)
        before, log_ratio = value[0], -self.log_prior(position, part)
        value[0] += scale[0] * np.exp(3 * chain.uniform() - 1.5) * chain.normal()
        log_ratio += self.log_prior(position, part)
        success = log_ratio > -INF
        if success:
            self.refill(position, part)
            success = self.decide(log_ratio)
            if not success:
                self.entered.exchange_with_spare(position, part)
        value[0] = value[0] if success else before
        scale[0] = adapted(chain, scale[0], success)

    def carry(self, source: int, target: int) -> float:
        """Moves a component past its neighbours. Returns the change in the log prior of their sticks."""
        change, direction = 0.0, 1 if target > source else -1
        for position in range(source, target, direction):
            change -= self.log_stick_prior(position + direction) if self.is_indexed else 0.0
            first, second = (
                self.mix.values(self.mix.order[position]),
                self.mix.values(self.mix.order[position + direction]),
            )
            first[INDEX], second[INDEX] = second[INDEX], first[INDEX]
            self.entered.exchange_positions(position, position + direction)
            if self.is_indexed:
                change += self.log_stick_prior(position)
                self.fill_stick(position)
        return change

    def replace(self, old: int, new: int) -> bool:
        mix, slot, spare = self.mix, self.mix.order[old], self.mix.order[self.mix.used]
        mix.copy_slot(slot, spare)
        weight, log_ratio = mix.log_weight[slot], self.carry(old, new)
        mix.draw_slot(slot, int(mix.values(slot)[INDEX]), self.chain.next_key())
        mix.count[slot] = 1  # it is inside
        self.draw_stick(new)
        self.refill(new, LOCATIONS)
        self.refill(new, STICK)
        if self.decide(log_ratio):
            return True
        self.entered.exchange_with_spare(new, LOCATIONS)
        self.entered.exchange_with_spare(new, STICK)
        self.carry(new, old)
        mix.copy_slot(spare, slot)
        mix.log_weight[slot] = weight
        return False

    def learn_shared(self) -> None:
        values, gain, gaps = self.chain.memory.values, min(3 / (self.chain.sweeps + 2), 1.0), stack(_MOST_SHARED)
        for i in range(self.shared_size):
            gaps[i] = values[self.shared[i]] - self.centre[i]
            self.centre[i] += gain * gaps[i]
            row = row_of(self.spread, i)
            for j in range(i + 1):
                row[j] = (1 - gain) * (row[j] + gain * gaps[i] * gaps[j])

    def walk_shared(self, root: Floats) -> None:
        chain, entered, size, steps, before = (
            self.chain,
            self.entered,
            self.shared_size,
            stack(_MOST_SHARED),
            stack(_MOST_SHARED),
        )
        values, scale = chain.memory.values, self.shared_scale * np.exp(2 * chain.uniform() - 1)
        log_ratio = -self.mix.evaluate(self.log_shared_prior, 0) - entered.log_likelihood_beyond()
        for i in range(size):
            steps[i], before[i] = scale * chain.normal(), values[self.shared[i]]
            values[self.shared[i]] += dot(row_of(root, i), steps, i + 1)
        log_ratio += self.mix.evaluate(self.log_shared_prior, 0) + entered.log_likelihood_beyond()
        for position in range(entered.end + 1):
            self.refill(position, LOCATIONS)
        success = self.decide(log_ratio)
        for position in range(0 if success else entered.end + 1):
            entered.exchange_with_spare(position, LOCATIONS)
        for i in range(0 if success else size):
            values[self.shared[i]] = before[i]
        self.shared_scale = adapted(chain, self.shared_scale, success)

    def move_shared(self, times: int) -> None:
        size, root = self.shared_size, stack(_MOST_SHARED * (_MOST_SHARED + 1) // 2)
        copy(self.spread, root, size * (size + 1) // 2)
        for i in range(size):
            row_of(root, i)[i] *= 1.001
        cholesky(root, size)
        for _ in range(times if size and row_of(root, size - 1)[size - 1] > 0 else 0):
            self.walk_shared(root)
        if self.chain.adapting:
            self.learn_shared()

    def step(self) -> float:
        mix, chain, entered, replaced = self.mix, self.chain, self.entered, 0.0
        if chain.adapting:
            self.usual_sticks += min(3 / (chain.sweeps + 2), 1.0) * (mix.in_play() - mix.heads - self.usual_sticks)
        end = mix.heads + self.to_sticks(int(min(self.usual_sticks + 1 + _SPARE_STICKS, MOST_STICKS)))
        if not mix.reserve(1):
            return 0.0
        entered.begin(end)
        for position in range(mix.heads, end):
            self.fill_stick(position)
        self.log_likelihood = entered.log_likelihood()
        for position in range(mix.heads, end if abs(self.log_likelihood) < INF else 0):
            for part in range(2):
                for _ in range(min(self.sizes[part], _MOST_STEPS)):
                    self.walk(position, part)
            for _ in range(2):
                choice, other = chain.below(5), position if chain.below(2) else mix.heads
                old, new = (other, end - 1) if choice < 2 else (end - 1, other) if choice < 4 else (position, position)
                replaced += self.replace(old, new)
        self.move_shared(2 if end > mix.heads else min(2 + 2 * self.shared_size, 20))
        entered.allocate()
        self.from_sticks()
        return replaced / max(2 * (end - mix.heads), 1)


class EntryWalkInSticks(EntryWalk):
    masses: Sticks
    stick_prior: int

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        plan = engine.plan.mixtures[index]
        self.assign(is_indexed=plan.sticks_indexed, stick_prior=engine.address(plan.routines["log_stick_prior"]))

    def to_sticks(self, wanted: int) -> int:
        count = min(wanted, self.masses.limit)
        while self.masses.stick_count() < count and self.masses.append(self.chain.next_key()):
            pass
        return count

    def stick_value(self, slot: int, choice: int) -> int:
        return self.places[STICK][choice]

    def fill_stick(self, position: int) -> None:
        mix, logs = self.mix, stack(2 * TILE)
        for start in range(0, mix.units, TILE):
            size = min(TILE, mix.units - start)
            self.masses.by_unit(self.masses.log_sticks, 2, mix.order[position], mix.data, start, size, logs)
            for which in range(2):
                column, own = shifted(self.entered.column(position, STICK, which), start), shifted(logs, which * TILE)
                for i in range(size):
                    column[i] = exp(own[i])

    def log_stick_prior(self, position: int) -> float:
        return self.mix.evaluate(self.stick_prior, self.mix.order[position])


class EntryWalkInUrn(EntryWalk):
    """While it runs, a slot inside has the log odds of its stick in place of its log weight."""

    masses: Exchangeable

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self.sizes[STICK], self.is_indexed = 1, engine.plan.mixtures[index].urn[1].value != 0  # type: ignore[index]

    def log_weight_from(self, first: int) -> float:
        """Of the components from a position on, and of the rest."""
        total = self.masses.log_rest
        for position in range(first, self.mix.used):
            total = logaddexp(total, self.mix.log_weight[self.mix.order[position]])
        return total

    def scale_beyond(self, end: int, log_factor: float) -> None:
        self.masses.log_rest += log_factor
        for position in range(end, self.mix.used):
            self.mix.log_weight[self.mix.order[position]] += log_factor

    def to_sticks(self, wanted: int) -> int:
        """The last of finitely many components takes all that is left, so it is never inside."""
        mix, chain, masses = self.mix, self.chain, self.masses
        masses.read()
        count = int(min(wanted, masses.most - 1))
        for position in range(mix.heads, mix.heads + count if mix.reserve(count) else 0):
            log_total, left, chosen = self.log_weight_from(position), chain.uniform(), position
            while chosen < mix.used:
                left -= np.exp(mix.log_weight[mix.order[chosen]] - log_total)
                if left <= 0 or (chosen == mix.used - 1 and masses.log_rest == -INF):
                    break
                chosen += 1
            if chosen == mix.used:
                mix.draw_slot(mix.order[chosen], 0, chain.next_key())
                masses.break_off(chain.next_key())
            swap(mix.order, position, chosen)
            mix.log_weight[mix.order[position]] -= self.log_weight_from(position + 1)
        self.scale_beyond(mix.heads + count, -self.log_weight_from(mix.heads + count))
        return count

    def from_sticks(self) -> None:
        mix, log_reach = self.mix, 0.0
        for position in range(mix.heads, self.entered.end):
            log_odds = mix.log_weight[mix.order[position]]
            mix.log_weight[mix.order[position]] = log_reach - softplus(-log_odds)
            log_reach -= softplus(log_odds)
        self.scale_beyond(self.entered.end, log_reach)

    def stick_value(self, slot: int, choice: int) -> int:
        return -1

    def draw_stick(self, position: int) -> None:
        a, b = 1 - self.masses.discount, self.masses.opening(position - self.mix.heads + 1)
        self.mix.log_weight[self.mix.order[position]] = draw_log_odds(self.chain.next_key(), a, b)

    def fill_stick(self, position: int) -> None:
        log_odds = self.mix.log_weight[self.mix.order[position]]
        fill(self.entered.column(position, STICK, 0), self.mix.units, logistic(log_odds))
        fill(self.entered.column(position, STICK, 1), self.mix.units, logistic(-log_odds))

    def log_stick_prior(self, position: int) -> float:
        a, b = 1 - self.masses.discount, self.masses.opening(position - self.mix.heads + 1)
        log_odds = self.mix.log_weight[self.mix.order[position]]
        return lgamma(a + b) - lgamma(b) - a * softplus(-log_odds) - b * softplus(log_odds)
