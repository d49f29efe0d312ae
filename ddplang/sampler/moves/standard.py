"""The part of a sweep in which latent draws and drawn covariates are held as standard numbers.

Write a value as u = T(e; theta, z), where theta are the parameters and z its unit's components; `ir.transport` gives
T. `Standardise` replaces each u by its e, and from there on every move has the target

    p(theta, z) p(T(e) | theta, z) |dT/de| p(y | T(e), theta, z),

which is the posterior in other coordinates. So a unit that changes its component takes its value along, and so does
a change in the parameters of the value's law. `Restore` changes back. Neither step is random but for whole values,
whose e is uniform over their part of the cdf.

T leans on a *site* for each unit, which is the mean over warm-up of the normal approximation to its rows' likelihood.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ddplang.native.jit import choose, shifted, stack
from ddplang.native.matrices import cholesky, copy, sum_of
from ddplang.native.special import INF, exp, log
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan import factors
from ddplang.plan.explain import Step, update_step
from ddplang.plan.planner import Plan
from ddplang.plan.sites import TILE
from ddplang.plan.unobserved import Block, UnobservedPlan
from ddplang.plan.update import Update
from ddplang.sampler.adapt import Phase
from ddplang.sampler.moves.gibbs import UpdateShared
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.split_merge import SplitMerge
from ddplang.sampler.moves.transfer import Transfer
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Chain
from ddplang.sampler.tiles import FLOOR, raise_tops
from ddplang.sampler.updates.building import scan_of, terms_of
from ddplang.sampler.updates.terms import sum_terms
from ddplang.sampler.updates.update import SAMPLE, Focus, Scan, Term

_LEAST_GAIN = 0.02  # so a site is the mean of the last fifty sweeps or so
_PROPOSALS, _LONGEST_STEP, _SHORTEST_STEP = 3, 3.0, 0.03
_SLICE_RATE = 0.1


def plan_of(setting: Setting | Assembly) -> UnobservedPlan:
    assert setting.plan.unobserved
    return setting.plan.unobserved


class RowSums(Struct):
    """Numbers that are added up over all the rows, each in its own component."""

    terms: list[Term]
    count: int
    focus: Focus
    sums: Floats
    size: int

    def __init__(self, engine: Assembly, terms: Sequence[factors.Term], size: int) -> None:
        focus = Focus(
            chain=engine.chain, mixture=engine.mixtures[-1], table=engine.mixtures[-1].data.table, position=-1
        )
        super().__init__(terms=terms_of(engine, terms), count=len(terms), focus=focus, sums=np.zeros(size), size=size)

    def found(self) -> Floats:
        sum_terms(self.terms, self.count, self.focus, self.sums, self.size)
        return self.sums


class OverRows(Move):
    """Of the unobserved values of all the rows, whichever mixtures there are."""

    target: ClassVar[str] = "the unobserved values"

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return setting.plan.unobserved is not None

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        last = len(setting.plan.mixtures) - 1
        return Effects({(Value.SORTED, last)} | setting.every(Value.PROCESS), set(), set())


class ChangeOfForm(OverRows):
    numbers: RowSums
    places: Ints
    routines: list[Ints]  # for each mixture, the log likelihoods in the new form

    def __init__(self, engine: Assembly, index: int, terms: Sequence[factors.Term], routines: Sequence) -> None:
        variables = (variable for each in engine.plan.completed.unobserved for variable in each.variables)
        places = np.array([place for each in variables for place in engine.places.of(each)], int)
        super().__init__(engine, index, numbers=RowSums(engine, terms, 2 * len(places)), places=places)
        self.routines = [engine.addresses(each) for each in routines]

    def install(self) -> None:
        for index in range(self.chain.mixture_count):
            self.chain.mixtures[index].log_likelihoods = self.routines[index]

    def change(self) -> None:
        self.chain.memory.key = self.chain.next_key()
        found, values = self.numbers.found(), self.chain.memory.values
        for j in range(self.numbers.size // 2):
            if found[2 * j + 1] > 0 and abs(found[2 * j]) < INF:
                values[self.places[j]] = found[2 * j]
        self.install()


class Units(Struct):
    """The elements of one block."""

    chain: Chain
    first: Ints  # the place of each entry's first element
    entries: int
    count: int
    density: RowSums
    said: RowSums  # of the sites, by the present values
    sites: Floats
    before: Floats  # each element's log density, and then its entries

    def __init__(self, engine: Assembly, block: Block, sites: np.ndarray) -> None:
        variables = block.unobserved.variables
        first, count = np.array([engine.places.offset[each] for each in variables]), engine.places.length[variables[0]]
        super().__init__(chain=engine.chain, first=first, entries=len(first), count=count, sites=sites)
        self.density, self.said = RowSums(engine, block.density, count), RowSums(engine, block.site_terms, len(sites))
        self.before = np.zeros((1 + len(first)) * count)

    def learn(self) -> None:
        """A likelihood that bends the wrong way says nothing in that sweep."""
        said, size, width = self.said.found(), self.entries, self.said.size // self.count
        gain, root = max(4 / (3 + self.chain.sweeps), _LEAST_GAIN), stack(width)
        triangle = size * (size + 1) // 2
        for unit in range(self.count if self.said.count else 0):
            new, site = shifted(said, unit * width), shifted(self.sites, unit * width)
            copy(shifted(new, size), root, triangle)
            for i in range(size):
                root[i * (i + 3) // 2] = root[i * (i + 3) // 2] * (1 + 1e-9) + 1e-300
            cholesky(root, size)
            if abs(sum_of(root, triangle) + sum_of(new, width)) < INF:
                for k in range(width):
                    site[k] += min(gain, 1.0) * (new[k] - site[k])

    def propose(self, is_fresh: bool) -> None:
        """From the standard normal law, or by a random walk whose length has no fixed scale."""
        chain, values, count, before = self.chain, self.chain.memory.values, self.count, self.before
        for unit in range(count):
            step = _LONGEST_STEP * (_SHORTEST_STEP / _LONGEST_STEP) ** (chain.uniform() ** 2)
            for k in range(self.entries):
                old, noise = values[self.first[k] + unit], chain.normal()
                values[self.first[k] + unit], before[(1 + k) * count + unit] = (
                    noise if is_fresh else old + step * noise,
                    old,
                )
        found = self.density.found()
        for unit in range(count):
            log_ratio = found[unit] - before[unit]
            for k in range(self.entries if is_fresh else 0):
                log_ratio += (values[self.first[k] + unit] ** 2 - before[(1 + k) * count + unit] ** 2) / 2
            if found[unit] != 0 and chain.accepted(log_ratio):  # an element that no row has gets no density
                before[unit] = found[unit]
                continue
            for k in range(self.entries):
                values[self.first[k] + unit] = before[(1 + k) * count + unit]

    def step(self) -> None:
        copy(self.density.found(), self.before, self.count)
        for attempt in range(_PROPOSALS):
            self.propose(attempt < _PROPOSALS - 1)


class Standardise(ChangeOfForm):
    blocks: list[Units]
    block_count: int
    sites: Floats  # of all the blocks

    title: ClassVar[str] = "standardised, and then drawn by Metropolis steps that all units share"
    reason: ClassVar[str] = "the steps that follow can then take them along"
    kept: ClassVar[str] = Move.kept + " tuned"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan, memory = plan_of(engine), engine.chain.memory
        super().__init__(engine, index, plan.standardise, plan.log_likelihoods)
        sizes = [each.width * engine.design.size_of(each.unobserved.domain) for each in plan.blocks]
        self.sites = np.zeros(sum(sizes))
        own = dict(zip((each.sites for each in plan.blocks), np.split(self.sites, np.cumsum(sizes)), strict=False))
        memory.arrays = [own.get(*pair) for pair in zip(engine.module.inputs.arrays, memory.arrays, strict=True)]
        self.blocks, self.block_count = [Units(engine, each, own[each.sites]) for each in plan.blocks], len(plan.blocks)

    @property
    def tuned(self) -> np.ndarray:
        return self.sites

    @tuned.setter
    def tuned(self, sites: np.ndarray) -> None:
        self.sites[:] = sites

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        plan = plan_of(setting)
        terms = (*plan.standardise, *(term for each in plan.blocks for term in each.site_terms + each.density))
        routines = (
            *(term.routine for term in terms if term.routine),
            *(r for own in plan.log_likelihoods for r in own),
        )
        yield Step(cls.target, cls.title, cls.reason, (), routines)

    def step(self) -> float:
        for k in range(self.block_count if self.chain.adapting else 0):
            self.blocks[k].learn()
        self.change()
        for k in range(self.block_count):
            if self.blocks[k].density.count:
                self.blocks[k].step()
        return 1.0


class Restore(ChangeOfForm):
    """What an allocation recorded depends on the chain's own sites, so the log likelihood is taken here."""

    kernels: RowSums
    summed_kernels: Ints
    is_summed: bool

    title: ClassVar[str] = "restored from their standard form"

    def __init__(self, engine: Assembly, index: int) -> None:
        plan, routines = plan_of(engine), [each.log_likelihoods for each in engine.plan.mixtures]
        super().__init__(engine, len(routines) - 1, plan.restore, routines)
        self.kernels, self.summed_kernels = RowSums(engine, plan.kernels, 1), engine.addresses(plan.summed_kernels)
        self.is_summed = bool(plan.summed_kernels)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        last, effects = replace(setting, index=len(setting.plan.mixtures) - 1), super().effects(setting)
        weights = last.own(Value.OTHERS, Value.WEIGHTS, Value.GROUPS) if plan_of(setting).summed_kernels else set()
        return effects._replace(reads=effects.reads | weights)

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        plan = plan_of(setting)
        routines = (*(term.routine for term in plan.restore + plan.kernels if term.routine), *plan.summed_kernels)
        yield Step(cls.target, cls.title, "", (), routines)

    def summed_over_components(self, start: int, size: int) -> float:
        mix, tops, totals, log_reach, total = self.mix, stack(TILE), stack(TILE), stack(TILE), 0.0
        for i in range(size):
            tops[i], totals[i], log_reach[i] = FLOOR, 0.0, 0.0
        for position in range(mix.used):
            slot = mix.order[position]
            mix.unit_terms(slot, mix.data, start, start + size, mix.terms[slot])
            self.masses.log_take(slot, start, size, log_reach, mix.terms[slot])
            raise_tops(mix.terms[slot], 0.0, tops, 0, size)
        for position in range(mix.used):
            terms = mix.terms[mix.order[position]]
            for i in range(size):
                totals[i] += choose(terms[i] > -INF, exp(terms[i] - tops[i]), 0.0)
        for i in range(size):
            total += log(totals[i]) + tops[i]
        return total

    def step(self) -> float:
        mix, chain = self.mix, self.chain
        self.change()
        if chain.recording:
            chain.log_likelihood, mix.log_likelihoods = self.kernels.found()[0], self.summed_kernels
            for start in range(0, mix.units if self.is_summed else 0, TILE):
                chain.log_likelihood += self.summed_over_components(start, min(TILE, mix.units - start))
            self.install()
        return 1.0


class UpdateUnobserved(UpdateShared):
    """Those that are drawn exactly, or are whole numbers."""

    owner: ClassVar[str] = "each row or unit"

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[Update]:
        return plan.unobserved.drawn if plan.unobserved else ()

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return OverRows.effects(setting)


class SliceUnobserved(UpdateUnobserved):
    """The slices of all units take as many passes as the slowest, so once the sites are learnt they are seldom made."""

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[Update]:
        return plan.unobserved.sliced if plan.unobserved else ()

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 0.5 if phase is Phase.SEARCH else _SLICE_RATE


class UpdateSharedStandard(UpdateShared):
    settled_rate: float

    owner: ClassVar[str] = "shared, with the unobserved values standardised"

    def __init__(self, engine: Assembly, index: int) -> None:
        """Where the values are drawn exactly, these updates would otherwise be the dearest part of a sweep."""
        super().__init__(engine, index)
        self.settled_rate = 1.0 if plan_of(engine).sliced else 0.4

    def wanted_rate(self, phase: Phase, most: float) -> float:
        return 1.0 if phase is Phase.SEARCH else self.settled_rate

    @classmethod
    def planned(cls, plan: Plan) -> Sequence[Update]:
        return plan.unobserved.shared_updates if plan.unobserved else ()


class UpdateLocationsStandard(Move):
    scan: Scan

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, scan=scan_of(engine, plan_of(engine).location_updates[index], index))

    @classmethod
    def is_needed(cls, setting: Setting) -> bool:
        return bool(setting.plan.unobserved and plan_of(setting).location_updates[setting.index])

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(setting.own(Value.SORTED) | setting.likelihood, set(), set())

    @classmethod
    def describe(cls, setting: Setting) -> Iterator[Step]:
        owner = f"each component of {setting.name}, with the unobserved values standardised"
        return (update_step(each, owner) for each in plan_of(setting).location_updates[setting.index])

    def spares(self, phase: Phase) -> dict[type[Move], float]:
        """Those moves hold the values, so repeating them within a sweep gains little."""
        return {} if phase is Phase.SEARCH else {SplitMerge: 1.0, Transfer: 0.3}

    def step(self) -> float:
        mix = self.mix
        for position in range(mix.heads, mix.used):
            if mix.count[mix.order[position]]:
                self.scan.apply_in_place(position, SAMPLE)
        return 1.0
