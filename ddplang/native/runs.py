"""Runs of equal values in a tile. A list of them has their number, the start of each, and then the end of the last."""

from __future__ import annotations

from ddplang.native.jit import helper
from ddplang.native.lanes import LANES, spread, store
from ddplang.native.structs import Floats


@helper
def find_runs(values: Floats, size: int, room: Floats) -> Floats:
    count, room[1] = min(size, 1), 0.0
    for i in range(1, size):
        room[count + 1] = i
        count += values[i] != values[i - 1]
    room[0], room[count + 1] = count, size
    return room


@helper
def spread_runs(values: Floats, runs: Floats, out: Floats) -> None:
    """Gives each row the value of its run. It writes a little beyond the last."""
    for run in range(int(runs[0])):
        lanes, start, stop = spread(values[run]), int(runs[run + 1]), int(runs[run + 2])
        while start < stop:
            store(out, start, lanes)
            start += LANES
