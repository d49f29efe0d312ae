"""Room for the moves that sum the allocations out."""

from __future__ import annotations

import numpy as np

from ddplang.plan.planner import MixturePlan
from ddplang.run.engine import Engine
from ddplang.runtime.moves.gibbs import MAX_MOVABLE
from ddplang.runtime.moves.reshape import KINDS
from ddplang.runtime.moves.reshape_sticks import ARRAYS_A_STICK
from ddplang.runtime.moves.summed import PADDING
from ddplang.runtime.state import Mixture, Workspace

_MOST_ROOM, _LEAST_ROOM = 34, 8
_MOST_BYTES = 100e6
_MOST_STICK_PLACES = 6


def workspace_for(engine: Engine, mix: Mixture, plan: MixturePlan) -> Workspace:
    """Its `room` is 0 where those moves are not made."""

    def continuous_places(in_masses: bool, most: int) -> np.ndarray:
        owned = [v for v in engine.plan.variables if (v.mixture, v.in_masses) == (mix.index, in_masses)]
        places = [place for variable in owned if not variable.is_whole for place in engine.places.of(variable)]
        return np.array(places if len(places) <= most else [], np.int64)

    movable, in_stick = continuous_places(False, MAX_MOVABLE), continuous_places(True, _MOST_STICK_PLACES)
    arrays = 1 + ARRAYS_A_STICK * plan.has_sticks
    room = min(_MOST_ROOM, int(_MOST_BYTES / (4 * arrays * mix.units)))
    # A unit of many rows is sure of its component, and nothing is gained by summing over it.
    room *= room >= _LEAST_ROOM and not mix.grouped and bool(mix.has_tail)
    size, packed = (mix.units + PADDING) * bool(room), len(movable) * (len(movable) + 1) // 2
    # On a short table, births and deaths do nearly all the good.
    local = np.array([0.3, 0.15, 0.05]) * min(1, mix.units / 500) ** 1.5
    return Workspace(
        room=room,
        densities=list(np.zeros((room, size), np.float32)),
        chances=list(np.zeros(((arrays - 1) * room, size), np.float32)),
        outside=np.zeros(size, np.float32),
        totals=np.zeros(size, np.float32),
        tops=np.zeros(size),
        slots=np.zeros(room, np.int64),
        trial_slots=np.zeros(room, np.int64),
        columns=np.zeros(room, np.int64),
        trial_columns=np.zeros(room, np.int64),
        weights=np.zeros(room),
        trial_weights=np.zeros(room),
        spread=np.zeros(packed),
        root=np.zeros(packed),
        movable=movable,
        movable_count=len(movable),
        stick_places=in_stick,
        stick_place_count=len(in_stick),
        stick_scales=np.full(room * len(in_stick) + 1, 0.3),
        repeats=2 if plan.has_sticks else int(min(1.6 * mix.units**0.38, 60)) + 1,
        shares=np.array([1 - local.sum(), *local]),
        attempts=np.zeros(KINDS),
        successes=np.zeros(KINDS),
    )
