"""Runs chains on threads, in short stretches, until they have what was asked for.

Each chain has its own keys and adapts by its own count of sweeps, so neither the number of cores nor the
length of a stretch changes a result.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

import numpy as np

from ddplang.sampler.limits import core_count
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.samples import Samples

_STRETCH_SECONDS = 0.1
_STRETCHES_A_BLOCK = 20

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
    stored: int = 0  # draws that are in the trace of all the chains
    sweeps_a_stretch: float = 1.0

    @property
    def samples(self) -> Samples:
        if len(self.parts) > 1:
            self.parts = [Samples.joined(self.parts)]
        return self.parts[0]


class Chains:
    def __init__(self, samplers: Sequence[Sampler], cores: int, progress: Progress, deadline: float) -> None:
        self.tracks = [Track(sampler, number) for number, sampler in enumerate(samplers)]
        self.cores, self.progress, self.deadline = min(cores, len(samplers)), progress, deadline
        for track in self.tracks:
            track.sampler.spare_cores = max(0, (min(cores, core_count()) - 1 - track.number) // len(samplers))
        self.trace = np.empty((0, 0, 0))  # by chain and draw, so that a wide one is held only once
        self.seconds = {"warmup": 0.0, "sample": 0.0}
        self.on_level: Callable[[int], None] | None = None  # told how far all chains are, whenever they are level

    def resume(self, samples: Samples) -> None:
        """Starts from the draws of an earlier run, given chain after chain."""
        size = len(samples) // len(self.tracks)
        for track in self.tracks:
            track.parts, track.done = [samples.select(slice(track.number * size, (track.number + 1) * size))], size

    def warm_up(self, sweeps: int, done: int = 0) -> None:
        def work(track: Track, count: int) -> None:
            if track.done == 0:
                track.sampler.start(track.number)
            track.sampler.warm_up(count, sweeps)

        for track in self.tracks:
            track.done = done
        self._in_blocks("warmup", work, sweeps, 1)
        for track in self.tracks:
            track.done = sum(map(len, track.parts))

    def sample(self, draws: int, thin: int) -> None:
        """Brings every chain to this many kept draws."""

        def work(track: Track, count: int) -> None:
            self._store(track, track.sampler.draw(count, thin))

        if self.kept < draws:
            self.trace = np.empty((len(self.tracks), draws, self.tracks[0].sampler.problem.layout.width))
            for track in self.tracks:
                earlier, track.parts, track.stored = track.parts, [], 0
                for part in earlier:
                    self._store(track, part)
            self._in_blocks("sample", work, draws, thin)

    def _store(self, track: Track, part: Samples) -> None:
        room = self.trace[track.number, track.stored : track.stored + len(part)]
        room[:], track.stored = part.trace, track.stored + len(part)
        track.parts.append(replace(part, trace=room))

    def keep(self, draws: slice) -> None:
        self.trace = np.empty((0, 0, 0))
        for track in self.tracks:
            track.parts = [track.samples.select(draws)]
            track.done = len(track.samples)

    @property
    def kept(self) -> int:
        return min(sum(map(len, track.parts)) for track in self.tracks)

    def joined(self, first: int = 0) -> Samples:
        """Chain after chain, cut to the shortest."""
        kept = self.kept
        parts = [part for track in self.tracks for part in track.parts]
        if first or sum(map(len, parts)) > kept * len(self.tracks):
            return Samples.joined([track.samples.select(slice(first, kept)) for track in self.tracks])
        is_full = kept == self.trace.shape[1] > 0
        return Samples.joined(parts, self.trace.reshape(-1, self.trace.shape[2]) if is_full else None)

    def _in_blocks(self, phase: str, work: Callable[[Track, int], None], total: int, thin: int) -> None:
        """For a checkpoint, the chains wait for each other every few seconds."""
        while self.on_level:
            pace = min(track.sweeps_a_stretch for track in self.tracks)
            level = self.tracks[0].done + max(1, int(pace * _STRETCHES_A_BLOCK / thin))
            if level >= total:
                break
            self._run(phase, work, level, thin, total)
            self.on_level(level)
            if time.perf_counter() > self.deadline:
                raise Stopped("budget")
        self._run(phase, work, total, thin, total)

    def _run(self, phase: str, work: Callable[[Track, int], None], target: int, thin: int, total: int) -> None:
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
                        self.progress(track.number, phase, track.done, total)
                        if track.done < target:
                            waiting.append(track)
                    if waiting and time.perf_counter() > self.deadline:
                        raise Stopped("budget")
        except KeyboardInterrupt:
            raise Stopped("interrupt") from None
        finally:
            self.seconds[phase] += time.perf_counter() - began
