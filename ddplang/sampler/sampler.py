"""A chain, on the posterior or on the prior: its warm-up, its draws and its saved state."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap

import numpy as np

from ddplang.diagnostics import SamplingError
from ddplang.ir.domains import Points
from ddplang.native.random import fold
from ddplang.sampler import nested_schedule
from ddplang.sampler.adapt import LONG_TABLE, Phase
from ddplang.sampler.growing import stages
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.moves.allocation import Allocation
from ddplang.sampler.moves.gibbs import RedrawMasses
from ddplang.sampler.moves.look_ahead import LookAhead
from ddplang.sampler.moves.move import Move, Setting
from ddplang.sampler.probing import field_parameters, log_likelihoods
from ddplang.sampler.problem import Assembly, Problem
from ddplang.sampler.samples import Samples
from ddplang.sampler.schedule import Schedule, Turn
from ddplang.sampler.starting import Restart, seed_locations, start_chain
from ddplang.sampler.sweep import Sweep, advance
from ddplang.sampler.targets.location_steps import LocationSteps
from ddplang.sampler.targets.metric import Metric
from ddplang.sampler.watch import watch

_HANDED_ON = ("values", "used", "order", "offset", "log_weight", "leapfrog")
_WORTH_COLLECTING = 200_000  # units
_STAGES = 16  # of warm-up
_LEAST_LOOKING_AHEAD = 400  # sweeps


def _put(owner: object, field: str, value: np.ndarray) -> None:
    setattr(owner, field, np.array(value) if np.ndim(value) else value.item())


def _allocation_from_prior(setting: Setting) -> type[Move]:
    if not setting.mixture.mixture.allocations:
        return Allocation
    from ddplang.sampler.moves.replicates import PriorFields  # it brings in LAPACK

    return PriorFields


class Sampler(Assembly):
    """Draws from the prior, independently; `PosteriorSampler` adds the data."""

    def __init__(self, problem: Problem, seed: np.random.SeedSequence, has_data: bool = False) -> None:
        super().__init__(problem, has_data)
        self.rng, self.spare_cores, self.restart = np.random.default_rng(seed), 0, self.part(Restart, 0)
        self.chain.seed, self.draw_seed = self.rng.integers(2**63, size=2).tolist()
        self.turns = self._turns()
        self.keepers = {}
        for index in problem.visits:
            from ddplang.sampler.moves.kept_fields import KeepFields

            self.keepers[index] = self.part(KeepFields, index)
        moves = [kind.built(self, setting.index) for kind, setting in self.turns]
        self.sweep = Sweep(self, moves, list(self.keepers.values()))
        self.tune(Phase.SEARCH)

    def _turns(self) -> Sequence[Turn]:
        settings = [Setting(self.plan, mix.index, self.problem) for mix in self.mixtures]
        alone = [each for each in settings if not self.plan.program.nest_of(each.index)]
        turns = [Turn(LookAhead, each) for each in alone if LookAhead.is_needed(each)]
        turns += [Turn(RedrawMasses, each) for each in alone if each.mixture.mixture.levels]
        turns += [Turn(_allocation_from_prior(each), each) for each in alone]
        return [Turn(Restart, settings[0]), *turns, *starmap(Turn, nested_schedule.allocations(self.plan, settings))]

    def tune(self, phase: Phase) -> None:
        """Sets the rate of each move. Those that redraw what is stale are never skipped."""
        pairs = list(zip(self.turns, self.sweep.moves, strict=True))
        spared = [(move.mix, move.spares(phase)) for _, move in pairs]
        for (kind, setting), move in pairs:
            if not kind.effects(setting).redraws:
                most = min(rates.get(kind, np.inf) for mix, rates in spared if mix is move.mix)
                move.rate = move.wanted_rate(phase, most)
        for _, move in pairs:
            move.attempts = move.successes = 0

    def start(self, number: int) -> None:
        """Independent draws need no starting point."""

    def warm_up(self, sweeps: int, total: int) -> None:
        """Nor any warm-up."""

    def _advance(self, count: int, thin: int, trace: np.ndarray) -> None:
        with self.chain.team.helped(self.spare_cores):
            advance(self.sweep, count, thin, trace.ravel(), trace.shape[1])
        self.raise_if_halted()

    def draw(self, count: int, thin: int) -> Samples:
        trace, first = np.empty((count, self.problem.layout.width)), self.chain.sweeps
        self._advance(count, thin, trace)
        keys = fold(self.draw_seed, first + thin * np.arange(1, count + 1))
        fields = {index: keeper.emptied() for index, keeper in self.keepers.items()}
        samples = Samples(self.problem.layout, trace, keys, tuple(each.emptied() for each in self.sweep.stores), fields)
        watch(self.plan, self.design, samples, self.design)
        return samples

    def state(self) -> dict[str, np.ndarray]:
        """Copies of all that the next sweep depends on."""
        return {name: np.array(getattr(owner, field)) for name, owner, field in self._state_fields()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.make_room_for(state)
        for name, owner, field in self._state_fields():
            _put(owner, field, state[name])

    def make_room_for(self, state: Mapping[str, np.ndarray]) -> None:
        for mix in self.mixtures:
            mix.add_slots(max(0, state[f"Mixture{mix.index}.order"].size - mix.capacity))

    def _state_fields(self) -> Iterator[tuple[str, object, str]]:
        parts = [
            ("sampler", self, "draw_seed"),
            ("chain", self.chain, self.chain.kept),
            ("memory", self.chain.memory, "values"),
        ]
        parts += [(f"Mixture{mix.index}", mix, mix.kept) for mix in self.mixtures]
        parts += [(f"{kind.__name__}{k}", part, getattr(part, "kept", "")) for (kind, k), part in self.parts.items()]
        parts += [(f"update{k}", update, update.kept) for k, update in enumerate(self.updates.values())]
        for name, owner, fields in parts:
            yield from ((f"{name}.{field}", owner, field) for field in fields.split())


class PosteriorSampler(Sampler):
    def __init__(self, problem: Problem, seed: np.random.SeedSequence) -> None:
        super().__init__(problem, seed, has_data=True)
        seed_locations.load()

    def _turns(self) -> Sequence[Turn]:
        return Schedule(self.plan, self.problem).turns

    def start(self, number: int) -> None:
        earlier, planned = None, stages(self.problem)
        shuffled = self.rng.permutation(self.problem.units[0].count if planned else 0)
        for size, sweeps in planned:
            seed = np.random.SeedSequence(int(self.rng.integers(2**63)))
            stage = PosteriorSampler(replace(self.problem, subsample=np.sort(shuffled[:size])), seed)
            stage.start_from(earlier, number)
            stage.warm_up(sweeps - 1, sweeps)
            earlier = stage
        self.start_from(earlier, number)
        if len(shuffled) > _WORTH_COLLECTING:  # a sampler's parts refer to each other, so they are not freed at once
            del earlier, stage
            gc.collect()

    def start_from(self, earlier: PosteriorSampler | None, number: int) -> None:
        """Takes over a chain on other units, with what it has learnt that does not depend on their number."""
        if earlier is None:
            start_chain(self, self.rng, number)
            return
        [mix], state = self.mixtures, earlier.state()
        self.make_room_for(state)
        for name, owner, field in self._state_fields():
            if name in state and (field in _HANDED_ON or isinstance(owner, (Masses, LocationSteps, Metric))):
                _put(owner, field, state[name])
        mix.allocations, self.chain.adapting = np.full(mix.units, -1), True
        (allocation := Allocation.built(self, 0)).step()
        allocation.masses.tidy()
        self.raise_if_halted()
        if mix.total >= LONG_TABLE:  # it has had its search
            self.tune(Phase.MEASURE)

    def warm_up(self, sweeps: int, total: int) -> None:
        chain, stop = self.chain, self.chain.sweeps + sweeps
        for stage in range(1, _STAGES + 1):
            end = total * stage // _STAGES
            if chain.sweeps < min(stop, end):
                self._advance(min(stop, end) - chain.sweeps, 1, np.zeros((0, 0)))
                if chain.sweeps == end:
                    self._end_stage(stage)
        if chain.sweeps == total and chain.adapting:
            if any(plan.looks_ahead for plan in self.plan.mixtures):
                # How many sticks come before a null component is part of the model, so it cannot be left to a guess.
                self._advance(max(_LEAST_LOOKING_AHEAD - total, 0), 1, np.zeros((0, 0)))
            chain.sweeps, chain.adapting = total, False  # a chain that went on adapting would not be exact
            self.tune(Phase.SETTLED)

    def _end_stage(self, stage: int) -> None:
        if stage == _STAGES // 2:
            self.tune(Phase.MEASURE)
        for move in self.sweep.moves:
            move.end_stage(is_late=stage >= _STAGES - 2)

    def draw(self, count: int, thin: int) -> Samples:
        samples = super().draw(count, thin)
        if not (samples.trace[-1:, 0] > -1e99).all():
            self._check_possible()
        for variable in self.plan.variables if count else ():  # with none, the chain may not have started
            if isinstance(domain := variable.domain, Points) and not self.design.basis(domain).is_exact:
                points, parameters = self.design.coordinates(domain), field_parameters(self, variable)[1:]
                self.design.basis(domain).require_accurate(domain, points, parameters)
        return samples

    def _check_possible(self) -> None:
        units = self.problem.units[-1]
        wrong = ~np.isfinite(log_likelihoods(self, len(self.mixtures) - 1, np.arange(len(units.rows))))
        if wrong.any():
            rows = self.design.columns.describe_rows(np.sort(units.rows[wrong]))
            raise SamplingError(
                f"the model gives no probability to {rows} under any values that the sampler could find; "
                "check those rows against the kernel's support and the priors' bounds"
            )
