"""A search for the main mode under `allocations`, early in warm-up. It is no Markov step.

On a large table the exact moves cannot undo three faults of a start, as each would change the fields of all the
replicates at once: two surfaces have exchanged their visits over a region; one surface is held by two components; or
the components stand in a poor order. So the search changes the labels, lets the exact moves settle, and keeps the
change if it raises the *evidence*.

That is the likelihood with the fields and the tail's locations integrated out. A particle filter does the first. The
second follows from Chib's (1995) identity: multiply by the prior density of the locations, and divide by their density
given the labels. Each chain searches by itself, so chains that end in different modes still show it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from ddplang.native.heap import release
from ddplang.native.jit import stack
from ddplang.native.matrices import copy
from ddplang.plan.sites import INDEX
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.field_dynamics import FieldDynamics
from ddplang.sampler.moves.fresh_fields import Filtering
from ddplang.sampler.moves.gibbs import RedrawMasses, UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.moves.replicates import IMPOSSIBLE
from ddplang.sampler.moves.shifted_sticks import ShiftSticks
from ddplang.sampler.probing import log_likelihoods
from ddplang.sampler.problem import Assembly
from ddplang.sampler.starting import sort_afresh
from ddplang.sampler.targets.crossings import Crossings
from ddplang.sampler.targets.latent_fields import LatentFields
from ddplang.sampler.updates.update import SCORE, Scan

_LEAST_VISITS, _LEAST_SHARE, _MOST_COMPONENTS = 200, 0.01, 6
_REFITS, _PARTICLES = 4, 32
_ROUNDS, _SWEEPS_A_ROUND = 4, 6  # of a trial; each round ends with an estimate
_CHANCE = 5.0  # about the error of a difference in log evidence
_HOPELESS = 0.015  # for each visit: a trial ends if it lags by more than this, over the number of its rounds
_MOST_LOSS = 0.2  # in log likelihood for each visit, beyond which a removal is not tried
_REASSIGNMENTS, _CLEARLY = 3, 1.0
_MOST_COST = 6.5  # times that of the sweeps so far
_PLACES_A_SWEEP = 4  # an estimate costs about one sweep for so many places of a replicate


@dataclass(frozen=True)
class Layout:
    """A state of the mixture. Components go by their positions."""

    shared: np.ndarray
    slots: np.ndarray
    normals: np.ndarray
    labels: np.ndarray


class Evidence(Filtering):
    scan: Scan

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, count=_PARTICLES, is_guided=True)
        self.scan = engine.part(UpdateLocations, index).scan

    def step(self) -> float:
        """Gives its log, and changes nothing. The rows must have been sorted."""
        mix, total = self.mix, 0.0
        self.scan.focus.goal = stack(mix.width)
        for position in range(mix.heads, mix.used):
            if mix.count[mix.order[position]]:
                copy(mix.values(mix.order[position]), self.scan.focus.goal, mix.width)
                total += mix.log_prior_of(mix.order[position]) - self.scan.apply_in_place(position, SCORE)
        self.begin()
        depth = self.latent.depth()
        for replicate in range(self.latent.replicates):
            if self.open_to(replicate, depth):
                total += self.filter(depth)
                release(self.particles.thresholds)
        return total


class SearchFields(Move):
    rounds: int
    stage: int
    fruitless: int  # searches in a row that tried every change, and gained little

    title: ClassVar[str] = "trials of exchanges, merges and new orders, in warm-up only"
    target: ClassVar[str] = "the larger components of {}"
    reason: ClassVar[str] = "no exact move can change the fields of all the units at once"
    kept: ClassVar[str] = Move.kept + " rounds stage fruitless"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        self._engine, self._latent = engine, engine.part(LatentFields, index)
        self._evidence, setting = engine.part(Evidence, index), Setting(engine.plan, index, engine.problem)
        kinds = [ShiftSticks, UpdateSticks, FieldDynamics]
        self._steps = [engine.part(k, index) for k in kinds if k.is_needed(setting) and not k.declines(setting)]
        self._updates: list[Move] = [engine.part(UpdateLocations, index)]
        self._updates += [engine.part(UpdateShared, 0)] if UpdateShared.is_needed(setting) else []

    @classmethod
    def declines(cls, setting: Setting) -> str | None:
        is_short = setting.problem and setting.problem.units[setting.index].count < _LEAST_VISITS
        return "on so few places the exact moves are enough" if is_short else None

    @classmethod
    def condition(cls, setting: Setting) -> str:
        return f"the units have {_LEAST_VISITS} places in all"

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), set())

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0

    # States

    def layout(self) -> Layout:
        mix, values = self.mix, self.chain.memory.values
        used = mix.order[: mix.used]
        slots, labels = values[mix.offset[used, None] + np.arange(mix.width)], np.argsort(mix.order)[mix.allocations]
        return Layout(values[: self.chain.shared_size].copy(), slots, self._latent.normals[used], labels)

    def put(self, layout: Layout) -> None:
        mix, values, used = self.mix, self.chain.memory.values, len(layout.slots)
        values[: len(layout.shared)], values[mix.offset[:used, None] + np.arange(mix.width)] = (
            layout.shared,
            layout.slots,
        )
        mix.order[:], mix.used, mix.allocations = np.arange(mix.capacity), used, layout.labels
        mix.count[:] = np.bincount(layout.labels, minlength=mix.capacity)
        self._latent.normals[:used], self._latent.sweep = layout.normals, -1

    def sort(self) -> None:
        for index in range(self.chain.mixture_count):
            sort_afresh(self._engine, index)

    def refit(self, layout: Layout) -> None:
        """The locations of a head are shared variables."""
        self.put(layout)
        self.sort()
        for move in self._updates[: None if self.mix.heads else 1] * _REFITS:
            move.step()

    def settle(self) -> float:
        """Makes one round, and gives the log evidence after it."""
        self.rounds += 1
        for _ in range(_SWEEPS_A_ROUND):
            for move in self._steps:
                move.step()
            self.sort()
            for move in (*self._updates, self._engine.part(RedrawMasses, self.mix.index)):
                move.step()
            self._engine.raise_if_halted()
        self.sort()
        return self._evidence.step()

    def trial(self, rival: float) -> float:
        """The log evidence of the present mode, or -inf as soon as it cannot come up to its rival's."""
        found: list[float] = []
        while len(found) < _ROUNDS:
            found.append(self.settle())
            if not found[-1] > rival - 2 * _CHANCE - _HOPELESS * self.mix.units / len(found):
                return -np.inf
        return float(np.mean(found[1:]))

    # Changes

    def larger(self, layout: Layout) -> list[int]:
        """The positions of the largest components of the tail."""
        counts = np.bincount(layout.labels, minlength=len(layout.slots))[: len(layout.slots) - self.mix.has_null]
        chosen = [k for k in np.argsort(-counts) if k >= self.mix.heads and counts[k] >= _LEAST_SHARE * self.mix.units]
        return sorted(map(int, chosen[:_MOST_COMPONENTS]))

    def reordered(self, layout: Layout, sources: list[int], sticks_stay: bool) -> Layout:
        """With the component at each of these positions moved to the next position, from the first on."""
        slots, stay = layout.slots[sources], (self.mix.in_stick > 0) & sticks_stay
        stay[INDEX] = True
        slots[:, stay] = layout.slots[:, stay]
        return Layout(layout.shared, slots, layout.normals[sources], np.argsort(sources)[layout.labels])

    def exchanges(self, layout: Layout, are_doubtful: bool) -> Iterator[Layout]:
        """Those that would make close places agree more, or else the others; the best first."""
        every, found = [*range(self.mix.heads), *self.larger(layout)], []
        crossings = Crossings(self._engine.problem.visits[self.mix.index])
        chances = dict(zip(every, softmax(self.scores(layout, every), axis=0), strict=True))
        for a, b in combinations(every, 2):
            for gain, inside in crossings.suspects(chances[a] - chances[b]):
                inside &= np.isin(layout.labels, (a, b))
                if (gain <= 0) == are_doubtful and inside.mean() >= _LEAST_SHARE:
                    found.append((gain, replace(layout, labels=np.where(inside, a + b - layout.labels, layout.labels))))
        yield from (changed for _, changed in sorted(found, key=lambda each: -each[0]))

    def scores(self, layout: Layout, among: list[int]) -> np.ndarray:
        """Each visit's log likelihood in each of some components, once those are fitted to their labels."""
        self.refit(layout)
        mix, found = self.mix, []
        for position in among:
            mix.allocations = np.full(mix.units, mix.order[position])
            by_row = log_likelihoods(self._engine, mix.index, np.arange(mix.rows))
            found.append(np.add.reduceat(np.fmax(by_row, IMPOSSIBLE), mix.data.starts[:-1]))
        return np.array(found)

    def removals(self, layout: Layout) -> Iterator[Layout]:
        """One component takes all the visits of another, and then those that suit a third better go there.

        The removal that loses least comes first.
        """
        larger, end, found = self.larger(layout), len(layout.slots) - self.mix.has_null, []
        every = [*range(self.mix.heads), *larger]
        counted = np.isin(layout.labels, every)
        whole = self.scores(layout, every).max(axis=0)[counted].sum()
        for lost in larger if every[1:] else ():
            others, inside, tried = [k for k in every if k != lost], layout.labels == lost, []
            for heir in others:
                changed = replace(layout, labels=np.where(inside, heir, layout.labels))
                for _ in range(_REASSIGNMENTS):
                    scores = self.scores(changed, others)
                    is_misplaced = scores.max(axis=0) > scores[others.index(heir)] + _CLEARLY
                    heirs = np.where(is_misplaced, np.take(others, scores.argmax(axis=0)), heir)
                    changed = replace(layout, labels=np.where(inside, heirs, layout.labels))
                tried.append((whole - scores.max(axis=0)[counted].sum(), changed))
            loss, changed = min(tried, key=lambda each: each[0])
            if loss < _MOST_LOSS * counted.sum():
                sources = [*range(lost), *range(lost + 1, end), lost, *range(end, len(layout.slots))]
                found.append((loss, self.reordered(changed, sources, sticks_stay=False)))
        yield from (changed for _, changed in sorted(found, key=lambda each: each[0]))

    def orders(self, layout: Layout) -> Iterator[Layout]:
        for a, b in combinations(self.larger(layout), 2):
            sources = list(range(len(layout.slots)))
            sources[a], sources[b] = b, a
            yield self.reordered(layout, sources, sticks_stay=True)

    def changes(self, layout: Layout) -> Iterator[Layout]:
        """The many that seldom pass take turns."""
        yield from self.removals(layout)
        yield from self.exchanges(layout, are_doubtful=False)
        yield from self.orders(layout) if self.stage % 4 == 0 else self.exchanges(layout, are_doubtful=True)

    @property
    def is_spent(self) -> bool:
        cost = _SWEEPS_A_ROUND + self._latent.longest / _PLACES_A_SWEEP
        return self.rounds * cost > _MOST_COST * self.chain.sweeps

    def improve(self, evidence: float) -> float | None:
        """Makes the first change that passes, and gives its log evidence."""
        layout = self.layout()
        for changed in self.changes(layout):
            if self.is_spent:
                break
            self.refit(changed)
            if (found := self.trial(evidence)) > evidence + _CHANCE:
                return found
        self.put(layout)
        return None

    def end_stage(self, is_late: bool) -> None:
        self.stage += 1
        if self.stage % 2 or is_late or self.fruitless == 2 or self.is_spent:
            return
        first = evidence = self.trial(-np.inf)
        while (better := self.improve(evidence)) is not None:
            evidence = better
        self.fruitless = 0 if self.is_spent or evidence > first + 3 * _CHANCE else self.fruitless + 1
