"""Integrates out an urn's masses, and the component in which a row or unit sits alone.

Given the other units' clusters, it joins each in proportion to its size less the discount, or else starts a new one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from ddplang.ir.entry import entering
from ddplang.ir.joint import OrderedNormal
from ddplang.plan.sites import KIND, SLOT_HEADER
from ddplang.posterior.centres import masses_in
from ddplang.posterior.compiled.loading import LOG_MEAN
from ddplang.posterior.compiled.reading import evaluate_draws
from ddplang.posterior.compiled.stored_sums import add_over_slots
from ddplang.posterior.fitted import Fitted
from ddplang.posterior.leaving.integrals import Integrated, Proposal, SharedValues
from ddplang.posterior.likelihood import allocations, left_out_units, row_likelihood, summed_mixture, unit_copies
from ddplang.posterior.points import pinned_units
from ddplang.posterior.reader import Reader
from ddplang.sampler.engine import Engine
from ddplang.sampler.samples import SLOTS, SUMMARY, Samples

# From one slot of each draw to a number for each draw and unit.
LogShares = Callable[[np.ndarray], np.ndarray]

_FROM_PRIOR, _FROM_PROPOSAL = 32, 16
_PRIOR_SUFFICES = 0.05  # the most that its own component may then count for
_DRAWS_A_NUMBER = 10  # to fit a proposal, with this many in any case:
_LEAST_DRAWS = 50
_ALLOCATIONS_A_CHUNK = 1 << 22


def can_integrate_components(fitted: Fitted) -> bool:
    """The sizes of clusters come from one allocation of each row, so no row may stand for several units.

    Nor are a unit's unobserved values integrated out along with its component, and under delayed entry the masses
    have no closed form.
    """
    if entering(fitted.program) or fitted.program.nest_of(summed_mixture(fitted)):
        return False
    index, plan = summed_mixture(fitted), fitted.problem.plan
    return plan.mixtures[index].has_urn and unit_copies(fitted, index).max() == 1 and not plan.completed.unobserved


class OwnComponents:
    """`slots` and `alone` are by draw and chosen unit, and `sizes` by draw and slot.

    A fit that was made without the chosen units takes them, and its proposals, from the `whole` one.
    """

    def __init__(self, fitted: Fitted, chosen: np.ndarray, whole: OwnComponents | None = None) -> None:
        self.fitted, self.chosen, self.index, self.whole = fitted, chosen, summed_mixture(fitted), whole
        self.plan, draws = fitted.problem.plan.mixtures[self.index], np.arange(len(fitted.samples))
        self.heads, self.firsts = len(self.plan.mixture.head), fitted.samples.firsts[self.index]
        self.units = left_out_units(whole.fitted if whole else fitted)
        self.proposals: dict[int, Proposal] = whole.proposals if whole else {}
        slots: list[np.ndarray] = []
        sizes: list[np.ndarray] = []
        for some in np.array_split(draws, min(len(draws), 1 + len(draws) * self.units.count // _ALLOCATIONS_A_CHUNK)):
            found = allocations(fitted, self.index, some)
            slots.append(np.full((len(some), len(chosen)), -1) if whole else found[:, chosen])
            sizes += map(np.bincount, found)
        width = max(self.heads, *map(len, sizes))
        self.slots, self.sizes = np.concatenate(slots), np.array([np.pad(row, (0, width - len(row))) for row in sizes])
        self.sizes[:, : self.heads] = 0
        self.alone = (self.slots >= 0) & (np.take_along_axis(self.sizes, self.slots, axis=1) == 1)

    @property
    def fill_a_cluster(self) -> bool:
        """Whether in some draw a cluster has none but chosen units."""
        chosen = np.array([np.bincount(slots, minlength=self.sizes.shape[1]) for slots in self.slots])
        return bool(((chosen == self.sizes) & (chosen > 0)).any())

    def _in_slots(self, samples: Samples, slots: np.ndarray | int, chosen: np.ndarray) -> np.ndarray:
        """Each unit's log likelihood in one slot of each draw, with the head's share unless groups have it."""
        fitted, units = self.fitted, self.units.some(chosen)
        pinned = pinned_units(fitted, fitted.design)
        pinned[self.index] = np.zeros(fitted.design.size, int)
        summaries, (count, width) = list(samples.layout.summaries), samples.trace.shape
        summary, summaries[self.index] = samples.trace[:, summaries[self.index] :][:, :SUMMARY], width
        trace = np.column_stack([samples.trace, summary, np.broadcast_to(slots, count)])
        layout = replace(samples.layout, summaries=tuple(summaries), width=trace.shape[1])
        moved = replace(fitted, samples=replace(samples, layout=layout, trace=trace))
        fields, logs = (
            {"mode": LOG_MEAN, "group": 1, "arguments": np.zeros(len(units.rows))},
            np.empty((count, len(chosen))),
        )

        def take(draws: slice, by_row: np.ndarray) -> None:
            logs[draws] = np.add.reduceat(by_row, units.starts[:-1], axis=1)

        with_shares = None if self.plan.mixture.levels else self.plan.mixture
        reader = Reader(moved, fitted.design, row_likelihood(fitted, with_shares), units.rows, pinned, fields)
        reader.run(evaluate_draws, len(units.rows), take)
        return logs

    def _others(self, slots: np.ndarray) -> np.ndarray:
        """By draw and unit, how many other units of the tail one slot of each draw has."""
        return np.take_along_axis(self.sizes, slots[:, None], axis=1) - (self.slots == slots[:, None])

    def _urn_shares(self) -> tuple[LogShares, np.ndarray]:
        """The log chances of joining a slot, and of starting a cluster. The head's share is part of the likelihood."""
        assert self.plan.urn
        mass, discount = map(SharedValues(self.fitted).by_draw, self.plan.urn)
        in_tail = self.sizes.sum(axis=1, keepdims=True) - (self.slots >= self.heads)
        clusters = np.count_nonzero(self.sizes, axis=1, keepdims=True) - self.alone

        def log_shares(slots: np.ndarray) -> np.ndarray:
            return np.where(slots[:, None] < self.heads, 0, np.log((self._others(slots) - discount) / (mass + in_tail)))

        return log_shares, np.where(
            in_tail > 0, np.log(np.maximum(mass + clusters * discount, 0) / (mass + in_tail)), 0
        )

    def _group_shares(self) -> tuple[LogShares, np.ndarray]:
        """The same from each group's masses, which are not integrated out. A new cluster has all that no other has."""
        rows, width = self.units.rows[self.units.starts[self.chosen]], self.sizes.shape[1]
        sets = np.where((np.arange(width) < self.heads) | (self.sizes > 0), np.arange(width), width).astype(float)
        masses = masses_in(self.fitted, self.fitted.design, rows, self.index, sets, width + 1)
        own = np.take_along_axis(masses, self.slots[:, :, None], axis=2)[:, :, 0]

        def log_shares(slots: np.ndarray) -> np.ndarray:
            return np.log(masses[np.arange(len(slots)), :, slots])

        return log_shares, np.log(masses[:, :, -1] + own * self.alone)

    def integrated(self, rng: np.random.Generator, thorough: bool = False) -> Integrated:
        """New components are drawn from the prior. Where that seldom suits, or if `thorough`, a proposal is tried."""
        samples, sizes = self.fitted.samples, self.sizes
        log_shares, log_new = self._group_shares() if self.plan.mixture.levels else self._urn_shares()
        joined, own = np.full((2, *self.slots.shape), -np.inf)
        for head in range(self.heads):
            in_head = self._in_slots(samples, head, self.chosen)
            joined = np.logaddexp(joined, log_shares(np.full(len(samples), head)) + in_head)
        for slots in np.argsort(-sizes, axis=1, kind="stable").T[: np.count_nonzero(sizes, axis=1).max()]:
            logs, is_own = self._in_slots(samples, slots, self.chosen), self.slots == slots[:, None]
            shares = np.where(self._others(slots) > 0, log_shares(slots), -np.inf)
            joined, own = np.logaddexp(joined, shares + logs), np.where(is_own & self.alone, logs, own)
        own, fresh = self._from_prior(own, rng)
        shares = Integrated.of(log_new + own, np.logaddexp(joined, log_new + fresh)).own_share
        for k in map(int, self.proposals if self.whole else np.flatnonzero(thorough | (shares > _PRIOR_SUFFICES))):
            with suppress(np.linalg.LinAlgError):
                proposal = self.proposals[k] if self.whole else self._proposal(k)
                found = self._from_proposal(k, proposal, rng)
                # Both have the same mean, so the one with the higher median is the less erratic.
                if self.whole or np.median(found[1]) > np.median(fresh[:, k]):
                    (own[:, k], fresh[:, k]), self.proposals[k] = found, proposal
        return Integrated.of(log_new + own, np.logaddexp(joined, log_new + fresh))

    def _from_prior(self, own: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """What its own component and fresh ones add to the mean likelihood of a new component."""
        samples, fresh = self.fitted.without_remainders().samples, np.full_like(own, -np.inf)
        for replicate in range(_FROM_PRIOR):
            redrawn = replace(samples, keys=rng.integers(2**63, size=len(samples)))
            logs = self._in_slots(redrawn, np.diff(self.firsts), self.chosen)
            fresh = np.logaddexp(fresh, logs if replicate else np.where(self.alone, -np.inf, logs))
        return own - np.log(_FROM_PRIOR), fresh - np.log(_FROM_PRIOR)

    def _stored(self, k: int, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these draws keep the tail component of a unit, and its locations in those."""
        kept = among & (self.slots[:, k] >= self.heads) & (self.slots[:, k] < np.diff(self.firsts))
        rows = (self.firsts[:-1] + self.slots[:, k])[kept]
        return kept, self.fitted.samples.components[self.index][rows, 1 + SLOT_HEADER : 1 + self._width]

    def _proposal(self, k: int) -> Proposal:
        """Fitted to the components that a unit had to itself, or if those are few to all that it was in."""
        places, whole = self._engine.places, np.zeros(self._width, bool)
        for variable in self.fitted.problem.plan.variables:
            if variable.mixture == self.index:
                whole[places.of(variable)] = variable.is_whole
        for among in (self.alone[:, k], np.ones(len(self.slots), bool)):
            if len(atoms := self._stored(k, among)[1]) >= max(_LEAST_DRAWS, _DRAWS_A_NUMBER * atoms.shape[1]):
                break
        return Proposal(atoms, whole[SLOT_HEADER:])

    def _from_proposal(self, k: int, proposal: Proposal, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """What `_from_prior` gives, for one unit."""
        samples, (has_own, atoms) = self.fitted.without_remainders().samples, self._stored(k, self.alone[:, k])
        samples.trace[:, samples.layout.summaries[self.index] + SLOTS] = self.heads + 1
        weights = np.empty((_FROM_PROPOSAL, len(samples)))
        for replicate, found in enumerate(weights):
            values, components = proposal.draw(rng, len(samples)), list(samples.components)
            if not replicate:
                values[has_own] = atoms
            priors = self._log_priors(values)
            possible, rows = np.isfinite(priors), np.zeros((len(values), components[self.index].shape[1]))
            rows[:, 1 + KIND] = self.heads
            rows[:, 1 + SLOT_HEADER : 1 + self._width] = np.where(possible[:, None], values, values[possible.argmax()])
            components[self.index] = rows.repeat(self.heads + 1, axis=0)
            logs = self._in_slots(replace(samples, components=tuple(components)), self.heads, self.chosen[k : k + 1])
            found[:] = np.where(possible, logs[:, 0] + priors - proposal.log_density(values), -np.inf)
        own, weights[0] = np.where(has_own, weights[0], -np.inf), np.where(has_own, -np.inf, weights[0])
        return own - np.log(len(weights)), np.logaddexp.reduce(weights) - np.log(len(weights))

    @property
    def _width(self) -> int:
        return self._engine.mixtures[self.index].width

    @cached_property
    def _engine(self) -> Engine:
        problem = self.fitted.problem
        return Engine(problem.plan, problem.module, problem.module.inputs, problem.design, problem.tables)

    def _log_priors(self, atoms: np.ndarray) -> np.ndarray:
        """Of one component's locations in each draw, given that draw's shared variables."""
        engine, samples = self._engine, self.fitted.samples
        mix, routine = engine.mixtures[self.index], engine.module.entry(self.plan.routines["log_prior"])
        slots, found = np.pad(atoms, [(0, 0), (SLOT_HEADER, 0)]), np.zeros((len(atoms), 1))
        spans = np.arange(len(atoms)) + np.array([[0], [1]])
        add_over_slots(mix, routine, samples.trace[:, samples.layout.shared], slots, spans, found)
        laws = [variable.law for variable in engine.plan.variables if variable.mixture == self.index]
        return found[:, 0] - sum(engine.design.log_normaliser(law) for law in laws if isinstance(law, OrderedNormal))
