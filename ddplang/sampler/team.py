"""Lets spare cores share a pass over a long table.

The blocks depend on the table alone, and their results are added in order, so the helpers change no result.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ddplang.native.jit import Entry, atomic_add, atomic_get, atomic_set, invoke, shifted, word_of
from ddplang.native.matrices import fill
from ddplang.native.memory import Memory
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.native.words import JIT
from ddplang.plan.sites import TILE

LEAST_BLOCK = 16 * TILE  # rows; a shorter pass is over before another core could have joined it
_MOST_BLOCKS, _MOST_RESULTS = 64, 512
# Places on the board, in different cache lines.
_LEFT, _DONE, _DISMISSED = 0, 16, 32


class Team(Struct):
    """A pass in blocks. `task(job, first, last, out)` adds `size` numbers to `out` for each of them."""

    board: Ints
    least_block: int
    task: int
    job: int
    start: int
    stop: int
    size: int
    length: int
    results: Floats
    # For the sums of a routine over rows:
    sum_rows: int
    add_rows: int
    routine: int
    memory: Memory
    at: int
    table: list[Floats]

    def __init__(self, memory: Memory, rows: int) -> None:
        super().__init__(memory=memory, least_block=LEAST_BLOCK)
        self.board, self.results = np.zeros(_DISMISSED + 1, np.int64), np.zeros(_MOST_BLOCKS * _MOST_RESULTS)
        if rows > 2 * LEAST_BLOCK:
            self.sum_rows, self.add_rows = _sum_rows.address, _add_rows.address

    def take_blocks(self) -> None:
        while atomic_get(shifted(self.board, _LEFT)) > 0:
            block = atomic_add(shifted(self.board, _LEFT), -1) - 1
            if block >= 0:
                start, out = self.start + block * self.length, shifted(self.results, block * _MOST_RESULTS)
                fill(out, self.size, 0.0)
                invoke(self.task, self.job, start, min(start + self.length, self.stop), out)
                atomic_add(shifted(self.board, _DONE), 1)

    def share(self, task: int, job: int, start: int, stop: int, out: Floats, size: int) -> None:
        self.task, self.job, self.start, self.stop, self.size = task, job, start, stop, size
        self.length = max(self.least_block, (stop - start + _MOST_BLOCKS - 1) // _MOST_BLOCKS)
        blocks = (stop - start + self.length - 1) // self.length
        atomic_set(shifted(self.board, _DONE), 0)
        atomic_set(shifted(self.board, _LEFT), blocks)
        self.take_blocks()
        while atomic_get(shifted(self.board, _DONE)) < blocks:
            pass
        for block in range(blocks):
            for k in range(size):
                out[k] += self.results[block * _MOST_RESULTS + k]

    def over_rows(
        self, routine: int, at: int, table: list[Floats], start: int, stop: int, out: Floats, size: int
    ) -> None:
        """Adds the routine's `size` numbers to `out`."""
        if self.sum_rows and stop - start > 2 * self.least_block and size <= _MOST_RESULTS:
            self.routine, self.at, self.table = routine, at, table
            invoke(self.sum_rows, self, start, stop, out, size)
            return
        for first in range(start, stop, TILE):
            invoke(routine, self.memory, at, table, first, min(first + TILE, stop), out)

    @contextmanager
    def helped(self, helpers: int) -> Iterator[None]:
        """They wait by spinning, since blocks last only microseconds."""
        threads = [
            threading.Thread(target=_serve, args=(self,)) for _ in range(helpers if JIT and self.sum_rows else 0)
        ]
        self.board[_DISMISSED] = 0
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            self.board[_DISMISSED] = 1
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


@Entry
def _add_rows(team: Team, start: int, stop: int, out: Floats) -> float:
    for first in range(start, stop, TILE):
        invoke(team.routine, team.memory, team.at, team.table, first, min(first + TILE, stop), out)
    return 0.0


@Entry
def _sum_rows(team: Team, start: int, stop: int, out: Floats, size: int) -> float:
    team.share(team.add_rows, word_of(team), start, stop, out, size)
    return 0.0


@Entry
def _serve(team: Team) -> None:
    while atomic_get(shifted(team.board, _DISMISSED)) == 0:
        team.take_blocks()
