"""A whole run: settings, warm-up, and sampling until told or until converged."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from ddplang.design.group_tree import fitted_groups
from ddplang.diagnostics import SamplingError, UsageError
from ddplang.fitting.chains import Chains, Progress, Stopped
from ddplang.fitting.convergence import Convergence, Verdict, further_draws
from ddplang.fitting.restore import State, restore_all
from ddplang.fitting.ties import Ties, find_ties, refuse_collapse
from ddplang.ir.domains import Points
from ddplang.sampler.engine import places_for
from ddplang.sampler.growing import stages
from ddplang.sampler.limits import core_count, require_memory
from ddplang.sampler.problem import Problem
from ddplang.sampler.sampler import PosteriorSampler, Sampler
from ddplang.sampler.samples import Samples

MAX_DRAWS = 200_000
MAX_CHAINS = 256
_FIRST_DRAWS = 1000
_MOST_KEPT, _FEWEST_KEPT = 4000, 500
_USUAL_NUMBERS = 2e7  # in the draws of all chains; a wide model keeps fewer draws
_ROWS_IN_WARMUP = 4e6  # in all its sweeps, if a chain comes to it from subsamples or has little to find
_RESPONSES_A_ROW = 8  # so many columns of a set cost a sweep as much as a plain row does
_ROWS_A_POINT = 10  # and a point of a shared Gaussian process at least as much as so many rows

Monitor = Callable[[Samples], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Settings:
    chains: int = 4
    draws: int | None = None
    warmup: int | None = None
    thin: int | None = None
    seed: int | None = None
    cores: int | None = None
    max_draws: int | None = None
    budget: float | None = None
    prior_only: bool = False

    def __post_init__(self) -> None:
        least = {"chains": 1, "draws": 1, "warmup": 0, "thin": 1, "seed": 0, "cores": 1, "max_draws": 1}
        for name, low in least.items():
            value = getattr(self, name)
            if (value is not None or name == "chains") and not (isinstance(value, Integral) and int(value) >= low):
                raise UsageError(f"`{name}` must be a whole number from {low}, not {value!r}")
        if self.chains > MAX_CHAINS:
            raise UsageError(f"`chains` must be at most {MAX_CHAINS}")
        if self.budget is not None and not (isinstance(self.budget, Real) and self.budget > 0):
            raise UsageError(f"`budget` must be a positive number of seconds, not {self.budget!r}")


class Position(NamedTuple):
    """How far a run has got, besides its draws."""

    warmed: int | None = 0  # sweeps of warm-up so far; None once it is over
    wanted: int = 0  # the kept draws at which convergence is next judged
    made: int = 0  # by then, counted at the first thinning
    cost: int = 1  # of a kept draw, in draws at the first thinning


@dataclass
class Run:
    """`stopped_by` is one of converged, draws, max_draws, budget, interrupt and checkpoint."""

    samples: Samples
    samplers: list[Sampler]
    seed: int
    warmup: int
    thin: int
    stopped_by: str
    timings: dict[str, float]
    convergence: Convergence | None = None
    states: list[State] = field(default_factory=list)
    position: Position = Position(warmed=None)


# Called every few seconds with a function that gives the run so far.
Checkpoint = Callable[[Callable[[], Run]], None]


def run(
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    progress: Progress,
    earlier: Run | None = None,
    checkpoint: Checkpoint | None = None,
) -> Run:
    """Goes on from an `earlier` run if there is one; `settings.draws` then includes its draws."""
    began = time.perf_counter()
    rows = problem.design.copies[problem.design.sampled_rows].sum()
    rows *= max(1, sum(bool(each.owner) for each in problem.design.program.responses) // _RESPONSES_A_ROW)
    shared = (each.domain for each in problem.plan.variables if each.mixture is None)
    points = sum(problem.design.size_of(each) for each in shared if isinstance(each, Points))
    # A surface without a mixture has no clusters to search for, and is drawn whole.
    settles_soon = stages(problem) or (2 * points > rows and not problem.plan.program.mixtures)
    rows += _ROWS_A_POINT * points
    # Sweeps of a short table cost less than keeping their results, so it gets more of them.
    thin = 1 if settings.prior_only else settings.thin or int(np.clip(2000 // rows, 1, 10))
    least = np.clip(_ROWS_IN_WARMUP / rows, 160, 600) if settles_soon else 600
    warmup = int(np.clip(1e6 / rows, least, 4000)) if settings.warmup is None else settings.warmup
    slots = sum(
        5 * (1 + width) for owner, width in places_for(problem.plan, problem.design).width.items() if owner is not None
    )
    slots += sum(10 * len(fitted_groups(problem.design, each)) for each in problem.plan.program.mixtures)
    slots += sum(len(each.rows) for each in problem.visits.values())  # four fields take the room of one number
    numbers = settings.chains * (problem.layout.width + slots)
    most_kept = _most_kept(numbers)
    require_memory(
        numbers * (settings.draws or most_kept),
        f"{settings.chains} chains of {settings.draws or most_kept:,} draws",
        "keep fewer `draws`, and raise `thin` instead",
    )

    seed = int(np.random.SeedSequence().generate_state(1)[0]) if settings.seed is None else int(settings.seed)
    ties = [] if settings.prior_only else find_ties(problem)
    kind = Sampler if settings.prior_only else PosteriorSampler
    rounds = _Rounds(ties, thin, 0 if settings.prior_only else warmup)
    if earlier:
        seed, rounds = earlier.seed, _Rounds(ties, earlier.thin, earlier.warmup, earlier.position)
    # Chains that start afresh after earlier draws must not repeat the random numbers of those.
    root = np.random.SeedSequence(seed, spawn_key=(len(earlier.samples),) if earlier and len(earlier.samples) else ())
    samplers = [kind(problem, each) for each in root.spawn(settings.chains)]
    if earlier and not restore_all(samplers, earlier.states):
        rounds.position = rounds.position._replace(warmed=0)
    compiled = time.perf_counter()
    chains = Chains(samplers, settings.cores or core_count(), progress, compiled + (settings.budget or np.inf))
    chains.resume(earlier.samples if earlier else samplers[0].draw(0, 1))

    def so_far(stopped_by: str) -> Run:
        spent = {"compile": compiled - began, **chains.seconds}
        timings = {name: seconds + (earlier.timings.get(name, 0) if earlier else 0) for name, seconds in spent.items()}
        made = Run(chains.joined(), samplers, seed, rounds.warmup, rounds.thin, stopped_by, timings, rounds.convergence)
        made.states, made.position = [sampler.state() for sampler in samplers], rounds.position
        return made

    def on_level(done: int) -> None:
        if rounds.position.warmed is not None:
            rounds.position = rounds.position._replace(warmed=done)
        if checkpoint:
            checkpoint(lambda: so_far("checkpoint"))

    chains.on_level = on_level if checkpoint else None
    try:
        if rounds.position.warmed is not None:
            chains.warm_up(rounds.warmup, rounds.position.warmed)
            refuse_collapse(ties if rounds.warmup else (), samplers)
            rounds.position = rounds.position._replace(warmed=None)
        if settings.draws or settings.prior_only:
            chains.sample(settings.draws or _FIRST_DRAWS, rounds.thin)
            stopped_by = "draws"
        else:
            stopped_by = rounds.until_converged(chains, monitor, settings, most_kept)
    except (Stopped, KeyboardInterrupt) as stop:
        stopped_by, rounds.convergence = str(stop) or "interrupt", None
        if chains.kept == 0 or rounds.position.warmed is not None:
            if stopped_by == "interrupt":
                raise KeyboardInterrupt from None
            raise SamplingError(
                "the budget ran out before every chain had a draw; raise it, or shorten `warmup`"
            ) from None
    refuse_collapse(ties, samplers)
    return so_far(stopped_by)


def _most_kept(numbers: int) -> int:
    """Of each chain's draws, where one draw of all the chains takes so many numbers."""
    kept = _MOST_KEPT
    while kept > _FEWEST_KEPT and kept * numbers > _USUAL_NUMBERS:
        kept //= 2
    return kept


@dataclass
class _Rounds:
    ties: Sequence[Ties]
    thin: int
    warmup: int
    position: Position = Position()
    convergence: Convergence | None = None

    def until_converged(self, chains: Chains, monitor: Monitor, settings: Settings, most_kept: int) -> str:
        """Lengthens the run each round. Beyond a few thousand draws it thins instead of keeping more."""
        limit, (_, wanted, made, cost) = settings.max_draws or MAX_DRAWS, self.position
        first = min(_FIRST_DRAWS, most_kept)
        if not wanted:
            made = wanted = max(min(first, limit), chains.kept)
        while True:
            self.position = Position(None, wanted, made, cost)
            chains.sample(wanted, self.thin)
            if self._may_stop(chains, monitor, is_first_look=made <= first):
                return "converged"
            refuse_collapse(self.ties, [track.sampler for track in chains.tracks])
            if made + cost > limit:
                return "max_draws"
            if chains.kept >= most_kept and settings.thin is None and made + 2 * cost <= limit:
                chains.keep(slice((chains.kept + 1) % 2, None, 2))
                self.thin, cost = 2 * self.thin, 2 * cost
            assert self.convergence
            more = min(further_draws(chains.kept, first, self.convergence), (limit - made) // cost)
            made, wanted = made + more * cost, chains.kept + more

    def _may_stop(self, chains: Chains, monitor: Monitor, is_first_look: bool) -> bool:
        verdict = Verdict.of(monitor(chains.joined()), is_first_look)
        self.convergence, first = verdict.convergence, int(verdict.dropped * chains.kept)
        if first:
            # Judged as whoever opens the fit will judge it, since the monitor may thin what it is given.
            later = Convergence.of(monitor(chains.joined(first)))
            if not later.reached:
                return False
            chains.keep(slice(first, None))
            self.warmup, self.convergence = self.warmup + first * self.thin, later
        return verdict.stops
