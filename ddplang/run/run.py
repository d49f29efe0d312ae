"""A whole run: settings, warm-up, and sampling until told or until converged."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from ddplang.diagnostics import SamplingError, UsageError
from ddplang.run.chains import Chains, Progress, Stopped
from ddplang.run.convergence import Convergence, array_stats
from ddplang.run.engine import places_for
from ddplang.run.limits import core_count, require_memory
from ddplang.run.posterior_sampler import PosteriorSampler
from ddplang.run.sampler import Problem, Sampler
from ddplang.run.samples import Samples
from ddplang.run.ties import Ties, find_ties, refuse_collapse

MAX_DRAWS = 200_000
MAX_CHAINS = 256
_FIRST_DRAWS = 1000
_MOST_KEPT = 4000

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


@dataclass
class Run:
    """`stopped_by` is one of converged, draws, max_draws, budget and interrupt."""

    samples: Samples
    samplers: list[Sampler]
    seed: int
    warmup: int
    thin: int
    stopped_by: str
    timings: dict[str, float]
    convergence: Convergence | None = None


def run(problem: Problem, settings: Settings, monitor: Monitor, progress: Progress) -> Run:
    began = time.perf_counter()
    rows = len(problem.design.sampled_rows)
    # Sweeps of a short table cost less than keeping their results, so it gets more of them.
    thin = 1 if settings.prior_only else settings.thin or int(np.clip(2000 // rows, 1, 10))
    warmup = int(np.clip(1e6 / rows, 600, 4000)) if settings.warmup is None else settings.warmup
    slots = sum(
        5 * (1 + width) for owner, width in places_for(problem.plan, problem.design).width.items() if owner is not None
    )
    numbers = settings.chains * (settings.draws or _MOST_KEPT) * (problem.layout.width + slots)
    require_memory(
        numbers,
        f"{settings.chains} chains of {settings.draws or _MOST_KEPT:,} draws",
        "keep fewer `draws`, and raise `thin` instead",
    )

    seed = int(np.random.SeedSequence().generate_state(1)[0]) if settings.seed is None else int(settings.seed)
    ties = [] if settings.prior_only else find_ties(problem)
    kind = Sampler if settings.prior_only else PosteriorSampler
    samplers = [kind(problem, each) for each in np.random.SeedSequence(seed).spawn(settings.chains)]
    compiled = time.perf_counter()
    if settings.draws is None:
        threading.Thread(target=array_stats).start()
    chains = Chains(samplers, settings.cores or core_count(), progress, compiled + (settings.budget or np.inf))
    rounds = _Rounds(chains, ties, thin, 0 if settings.prior_only else warmup)
    try:
        chains.warm_up(rounds.warmup)
        refuse_collapse(ties if rounds.warmup else (), samplers)
        if settings.draws or settings.prior_only:
            chains.sample(settings.draws or _FIRST_DRAWS, thin)
            stopped_by = "draws"
        else:
            stopped_by = rounds.until_converged(monitor, settings)
    except (Stopped, KeyboardInterrupt) as stop:
        stopped_by, rounds.convergence = str(stop) or "interrupt", None
        if chains.kept == 0:
            if stopped_by == "interrupt":
                raise KeyboardInterrupt from None
            raise SamplingError(
                "the budget ran out before every chain had a draw; raise it, or shorten `warmup`"
            ) from None
    refuse_collapse(ties, samplers)
    timings = {"compile": compiled - began, **chains.seconds}
    return Run(chains.joined(), samplers, seed, rounds.warmup, rounds.thin, stopped_by, timings, rounds.convergence)


@dataclass
class _Rounds:
    chains: Chains
    ties: Sequence[Ties]
    thin: int
    warmup: int
    convergence: Convergence | None = None

    def until_converged(self, monitor: Monitor, settings: Settings) -> str:
        """Doubles the run each round. Beyond a few thousand draws it thins instead of keeping more."""
        chains, limit = self.chains, settings.max_draws or MAX_DRAWS
        made = wanted = min(_FIRST_DRAWS, limit)
        cost = 1  # of a kept draw, in draws at the first thinning
        while True:
            chains.sample(wanted, self.thin)
            self.convergence = Convergence.of(monitor(chains.joined()))
            if not self.convergence.reached and wanted > _FIRST_DRAWS:
                # Where the later half is much better alone, the earlier half was still warm-up.
                later = Convergence.of(monitor(chains.joined(wanted // 2)))
                if later.reached or later.shortfall < self.convergence.shortfall / 2:
                    chains.keep(slice(wanted // 2, None))
                    self.warmup, self.convergence = self.warmup + wanted // 2 * self.thin, later
            if self.convergence.reached:
                return "converged"
            refuse_collapse(self.ties, [track.sampler for track in chains.tracks])
            if made + cost > limit:
                return "max_draws"
            if chains.kept >= _MOST_KEPT and settings.thin is None and made + 2 * cost <= limit:
                chains.keep(slice((chains.kept + 1) % 2, None, 2))
                self.thin, cost = 2 * self.thin, 2 * cost
            more = min(chains.kept, (limit - made) // cost)
            made, wanted = made + more * cost, chains.kept + more
