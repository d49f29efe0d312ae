"""What the moves share that change the fields of one replicate after another, and with them its components."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ddplang.diagnostics import UsageError
from ddplang.native.fields import colour
from ddplang.native.jit import choose, shifted
from ddplang.native.memory import Field
from ddplang.native.random import draw_normals
from ddplang.native.structs import Floats
from ddplang.plan.explain import Step
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.move import Effects, Move, Setting
from ddplang.sampler.problem import Assembly
from ddplang.sampler.targets.latent_fields import LatentFields

# Differences of log likelihoods must stay numbers even at a start that the data rule out.
IMPOSSIBLE = -1e100


class ByReplicate(Move):
    """One replicate is open at a time. Its levels are *revealed* in order, as far as a move looks."""

    latent: LatentFields
    shallowest: int  # the levels before it get no scores when a replicate is opened
    known: int  # how many levels have their thresholds
    replicate: int
    first: int
    size: int
    field: Field
    revealed: int
    scores: list[Floats]  # by slot, the log likelihood of each of its visits
    by_unit: Floats
    log_likelihood: float

    target: ClassVar[str] = "the fields and components of each unit of {}"

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, latent=(latent := engine.part(LatentFields, index)))
        self.by_unit = np.zeros(latent.longest)
        self.mix.provide(self, scores=np.zeros((1, latent.longest)))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return True

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Allocation.effects(setting)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        yield Step(cls.target.format(setting.name), cls.title, cls.reason, (), setting.mixture.log_likelihoods)

    def begin(self) -> None:
        self.latent.log_partition()  # which brings the values up to date
        self.known, self.log_likelihood = self.latent.depth(), 0.0

    def open(self, replicate: int) -> bool:
        """Reveals every level that it has a visit in. Like the next, it gives False if the chain has halted."""
        latent, deepest = self.latent, 0
        self.replicate, self.first, self.revealed = replicate, latent.starts[replicate], 0
        self.size, self.field = latent.starts[replicate + 1] - self.first, latent.patterns[latent.pattern_of[replicate]]
        for j in range(self.size):
            deepest = max(deepest, latent.levels[self.first + j])
        return self.reveal(deepest)

    def reveal(self, deepest: int) -> bool:
        """Gives each level its stick, its scores and its field. The arrays by slot may move."""
        latent, first, size = self.latent, self.first, self.size
        while self.revealed <= deepest and latent.extend_to(self.revealed):
            level = self.revealed
            slot, self.revealed = latent.slot_of(level), level + 1
            if self.known <= level < latent.last:
                latent.find_thresholds(level, latent.thresholds[slot])
                self.known = level + 1
            if latent.depths[self.replicate] <= level < latent.last:
                draw_normals(shifted(latent.values[slot], first), size, self.chain.next_key(), 1.0)
                colour(self.field, shifted(latent.values[slot], first), 1.0)
            if level >= self.shallowest:
                self.find_scores(slot)
        return not self.chain.halted

    def find_scores(self, slot: int) -> None:
        mix, first, size, by_unit, scores = self.mix, self.first, self.size, self.by_unit, self.scores[slot]
        for start in range(0, size, TILE):
            mix.unit_terms(slot, mix.data, first + start, first + min(start + TILE, size), shifted(by_unit, start))
        visit_of = shifted(self.latent.visit_of, first)
        for j in range(size):
            score = by_unit[visit_of[j] - first]
            scores[j] = choose(score > IMPOSSIBLE, min(score, -IMPOSSIBLE), IMPOSSIBLE)

    def score(self, j: int, level: int) -> float:
        return self.scores[self.latent.slot_of(level)][j]

    def threshold(self, j: int, level: int) -> float:
        latent = self.latent
        return latent.thresholds[latent.slot_of(level)][latent.cell_of[self.first + j]]

    def values(self, level: int) -> Floats:
        return shifted(self.latent.values[self.latent.slot_of(level)], self.first)

    def taker(self, j: int, level: int) -> int:
        """The first level, from this one on, whose field is below its threshold at a visit."""
        while level < self.revealed or self.reveal(level):
            if level == self.latent.last or self.values(level)[j] < self.threshold(j, level):
                return level
            level += 1
        return 0

    def close(self) -> None:
        latent = self.latent
        latent.settle_depth(self.replicate)
        for j in range(self.size):
            level = latent.levels[self.first + j]
            self.mix.z[latent.visit_of[self.first + j]] = latent.slot_of(level)
            self.log_likelihood += self.score(j, level)

    def finish(self) -> None:
        if self.chain.halted:
            return
        self.mix.recount()
        if not self.shallowest:
            self.mix.record(self.log_likelihood)
        self.latent.forget()
        for level in range(self.latent.depth()):
            self.latent.walk(level, True)


class PriorFields(ByReplicate):
    """For a mixture that has just been emptied, so that every field is drawn as it is revealed."""

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index)
        labels, rows = engine.plan.mixtures[index].mixture.labels, engine.units[index].rows
        if labels and engine.design.has(labels.leaf) and not np.isnan(engine.design.by_row(labels.leaf)[rows]).all():
            raise UsageError(
                f"under `allocations`, drawing from the prior given labels is not built; leave `{labels.name}` blank"
            )

    def step(self) -> float:
        latent = self.latent
        self.begin()
        for replicate in range(latent.replicates):
            if self.open(replicate):
                for j in range(self.size):
                    latent.levels[self.first + j] = self.taker(j, 0)
                self.close()
        self.finish()
        return 1.0
