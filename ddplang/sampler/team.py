"""Lets spare cores share a pass over a long table.

The blocks depend on the table alone, and their results are added in order, so the helpers change no result.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ddplang.native.jit import Entry, atomic_add, atomic_get, atomic_set, helper, invoke, shifted
from ddplang.native.matrices import fill
from ddplang.native.structs import JIT, Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.state import Team

LEAST_BLOCK, MOST_RESULTS = 16 * TILE, 512
_MOST_BLOCKS = 64
# Places on the board, in different cache lines.
_LEFT, _DONE, _DISMISSED = 0, 16, 32


def new_team(rows: int) -> Team:
    team = Team(board=np.zeros(_DISMISSED + 1, np.int64), results=np.zeros(_MOST_BLOCKS * MOST_RESULTS))
    if rows > 2 * LEAST_BLOCK:
        team.sum_rows, team.add_rows = sum_rows.address, add_rows.address
    return team


@helper
def _take_blocks(team: Team) -> None:
    while atomic_get(shifted(team.board, _LEFT)) > 0:
        block = atomic_add(shifted(team.board, _LEFT), -1) - 1
        if block >= 0:
            start = team.start + block * team.length
            out = shifted(team.results, block * MOST_RESULTS)
            fill(out, team.size, 0.0)
            invoke(team.task, team, start, min(start + team.length, team.stop), out)
            atomic_add(shifted(team.board, _DONE), 1)


@helper
def share(team: Team, task: int, start: int, stop: int, out: Floats, size: int) -> None:
    """Adds to `out` the numbers that task(team, first, last, out) gives for each block of the range."""
    team.task, team.start, team.stop, team.size = task, start, stop, size
    team.length = max(LEAST_BLOCK, ((stop - start) // (_MOST_BLOCKS * TILE) + 1) * TILE)
    blocks = (stop - start + team.length - 1) // team.length
    atomic_set(shifted(team.board, _DONE), 0)
    atomic_set(shifted(team.board, _LEFT), blocks)
    _take_blocks(team)
    while atomic_get(shifted(team.board, _DONE)) < blocks:
        pass
    for block in range(blocks):
        for k in range(size):
            out[k] += team.results[block * MOST_RESULTS + k]


@Entry
def add_rows(team: Team, start: int, stop: int, out: Floats) -> float:
    for first in range(start, stop, TILE):
        invoke(team.routine, team.mixture.chain.memory, team.at, team.table, first, min(first + TILE, stop), out)
    return 0.0


@Entry
def sum_rows(team: Team, start: int, stop: int, out: Floats, size: int) -> float:
    share(team, team.add_rows, start, stop, out, size)
    return 0.0


@Entry
def serve(team: Team) -> float:
    while atomic_get(shifted(team.board, _DISMISSED)) == 0:
        _take_blocks(team)
    return 0.0


@contextmanager
def helped(team: Team, helpers: int) -> Iterator[None]:
    """They wait by spinning, since blocks last only microseconds."""
    threads = [threading.Thread(target=serve, args=(team,)) for _ in range(helpers if JIT and team.sum_rows else 0)]
    team.board[_DISMISSED] = 0
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        team.board[_DISMISSED] = 1
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
