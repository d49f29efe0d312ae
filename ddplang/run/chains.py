"""Runs chains on threads, in short stretches, until they have what was asked for.

Each chain has its own keys and adapts by its own count of sweeps, so neither the number of cores nor the
length of a stretch changes a result.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field

from ddplang.run.sampler import Sampler
from ddplang.run.samples import Samples

_STRETCH_SECONDS = 0.1

# Called with a chain's number, the phase, and how many of how many are done.
Progress = Callable[[int, str, int, int], None]


class Stopped(Exception):
    """The run was cut short; the message says by what."""


@dataclass
class Track:
    sampler: Sampler
    number: int
    parts: list[Samples] = field(default_factory=list)
    done: int = 0
    sweeps_a_stretch: float = 1.0

    @property
    def samples(self) -> Samples:
        self.parts = [Samples.joined(self.parts)]
        return self.parts[0]


class Chains:
    def __init__(self, samplers: Sequence[Sampler], cores: int, progress: Progress, deadline: float) -> None:
        self.tracks = [Track(sampler, number) for number, sampler in enumerate(samplers)]
        self.cores, self.progress, self.deadline = min(cores, len(samplers)), progress, deadline
        self.seconds = {"warmup": 0.0, "sample": 0.0}

    def warm_up(self, sweeps: int) -> None:
        def work(track: Track, count: int) -> None:
            if track.done == 0:
                track.sampler.start(track.number)
            track.sampler.warm_up(count, sweeps)

        self._run("warmup", work, sweeps, 1)
        for track in self.tracks:
            track.done = 0

    def sample(self, draws: int, thin: int) -> None:
        """Brings every chain to this many kept draws."""
        self._run("sample", lambda track, count: track.parts.append(track.sampler.draw(count, thin)), draws, thin)

    def keep(self, draws: slice) -> None:
        for track in self.tracks:
            track.parts = [track.samples.select(draws)]
            track.done = len(track.samples)

    @property
    def kept(self) -> int:
        return min(sum(map(len, track.parts)) for track in self.tracks)

    def joined(self, first: int = 0) -> Samples:
        """Chain after chain, cut to the shortest."""
        kept = self.kept
        return Samples.joined([track.samples.select(slice(first, kept)) for track in self.tracks])

    def _run(self, phase: str, work: Callable[[Track, int], None], target: int, thin: int) -> None:
        def stretch(track: Track) -> Track:
            count = min(target - track.done, max(1, int(track.sweeps_a_stretch / thin)))
            began = time.perf_counter()
            work(track, count)
            rate = max(count, 1) * thin / max(time.perf_counter() - began, 1e-6)
            track.done, track.sweeps_a_stretch = (
                track.done + count,
                min(rate * _STRETCH_SECONDS, 30 * max(count, 1) * thin),
            )
            return track

        began, waiting = time.perf_counter(), deque(self.tracks)
        running: set[Future[Track]] = set()
        try:
            with ThreadPoolExecutor(self.cores) as pool:
                while waiting or running:
                    while waiting and len(running) < self.cores:
                        running.add(pool.submit(stretch, waiting.popleft()))
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    for track in (future.result() for future in finished):
                        self.progress(track.number, phase, track.done, target)
                        if track.done < target:
                            waiting.append(track)
                    if waiting and time.perf_counter() > self.deadline:
                        raise Stopped("budget")
        except KeyboardInterrupt:
            raise Stopped("interrupt") from None
        finally:
            self.seconds[phase] += time.perf_counter() - began
