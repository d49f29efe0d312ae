"""Room for the moves that sum the allocations out, and the choice of the sketch that they work on."""

from __future__ import annotations

import numpy as np

from ddplang.design.generator import row_generator
from ddplang.design.groups import equal_groups
from ddplang.plan.planner import MixturePlan
from ddplang.sampler.alike import Cells, sketch
from ddplang.sampler.moves.chances import ARRAYS_A_STICK
from ddplang.sampler.moves.precise import check_precisely
from ddplang.sampler.moves.refit import MOST_PLACES
from ddplang.sampler.moves.reshape import KINDS, check_urn
from ddplang.sampler.moves.reshape_sticks import check_sticks
from ddplang.sampler.moves.steps import MAX_MOVABLE
from ddplang.sampler.moves.summed import ROLES
from ddplang.sampler.moves.tiles import whole_vectors
from ddplang.sampler.rates import SHORT_TABLE
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.state import Batch, Mixture, Workspace

# Merged rows and sketches are short, so they can afford room for many components.
_LEAST_ROOM, _USUAL_ROOM, _MOST_ROOM = 10, 34, 130
_MOST_BYTES = 100e6
_COARSEST, _FINEST = -8, 12
_ROWS_A_CELL = 2.5
# In a row's log likelihood, in the part of that which distinct rows share, and in all.
_ROW_ERROR, _COMMON_ERROR, _MOST_ERROR = 2e-7, 1.4e-8, 0.02
_SAMPLED_ROWS = 10_000


def workspace_for(sampler: Sampler, mix: Mixture, plan: MixturePlan) -> Workspace:
    """Its `room` stays 0 until a `Sketcher` fills it."""

    def continuous_places(in_masses: bool, most: int) -> np.ndarray:
        owned = [v for v in sampler.plan.variables if (v.mixture, v.in_masses) == (mix.index, in_masses)]
        places = [place for variable in owned if not variable.is_whole for place in sampler.places.of(variable)]
        return np.array(places if len(places) <= most else [], np.int64)

    movable, in_stick = continuous_places(False, MAX_MOVABLE), continuous_places(True, MOST_PLACES)
    indicators = {
        place: switch
        for slab, indicator in plan.indicators.items()
        for place, switch in zip(sampler.places.of(slab), sampler.places.of(indicator), strict=True)
    }
    packed = len(movable) * (len(movable) + 1) // 2
    walkers = np.array([sampler.places.offset[each] for each in plan.walkers], np.int64)
    # On a short table, births and deaths do nearly all the good.
    local = (
        np.array([0.3, 0.15, 0.05, (0.2 if mix.heads else 0.05) * bool(plan.walkers)])
        * min(1, mix.total / SHORT_TABLE) ** 1.5
    )
    lists = ("slots", "old_slots", "trial_slots", "columns", "trial_columns")
    return Workspace(
        **{name: np.zeros(_MOST_ROOM + mix.heads, np.int64) for name in lists},
        **{name: np.zeros(_MOST_ROOM + mix.heads) for name in ("weights", "old_weights", "trial_weights")},
        heads=mix.heads * plan.has_urn,
        tail_units=mix.total,
        walkers=walkers,
        walker_count=len(walkers),
        walker_scales=np.full(2 * len(walkers), 2 / np.sqrt(mix.total)),
        other_values=np.zeros(len(walkers)),
        log_walker_prior=sampler.address(plan.walker_prior) if plan.walker_prior else 0,
        log_tail_share=sampler.address(plan.log_shares[-1]) if plan.walkers and mix.heads else 0,
        spread=np.zeros(packed),
        root=np.zeros(packed),
        movable=movable,
        movable_count=len(movable),
        switches=np.array([indicators.get(place, -1) for place in movable], np.int64),
        stick_places=in_stick,
        stick_place_count=len(in_stick),
        stick_scales=np.full(_MOST_ROOM * len(in_stick) + 1, 0.3),
        shares=np.array([1 - local.sum(), *local]),
        attempts=np.zeros(KINDS),
        successes=np.zeros(KINDS),
    )


def single_precision_error(mix: Mixture) -> float:
    """Of a change in the summed-out log likelihood. The errors of equal rows add up; most of the others' cancel."""
    if mix.merged:
        return _ROW_ERROR * float(np.linalg.norm(mix.data.table[mix.copies_column]))
    if mix.grouped or _ROW_ERROR * mix.total < _MOST_ERROR:
        return _ROW_ERROR * mix.total
    rows = row_generator().choice(mix.total, _SAMPLED_ROWS, replace=False)
    copies = np.bincount(equal_groups((column[rows] for column in mix.data.table), len(rows)))
    return mix.total * (_ROW_ERROR * float(np.sqrt(copies @ (copies - 1))) / len(rows) + _COMMON_ERROR)


class Sketcher:
    """Each level has cells narrower by a factor of √2. Where they hold too few rows, the table itself is used."""

    def __init__(self, sampler: Sampler, mix: Mixture, plan: MixturePlan) -> None:
        self.sampler, self.mix, self.has_sticks = sampler, mix, plan.has_sticks
        # With several mixtures, the table changes with the others' allocations.
        self.can_sketch = mix.units >= SHORT_TABLE and not (mix.merged or mix.grouped) and len(sampler.mixtures) == 1
        space = mix.workspace
        if self.can_sketch or (plan.has_sticks and not mix.merged):
            space.check = space.single_check = (check_sticks if plan.has_sticks else check_urn).address
        if single_precision_error(mix) > _MOST_ERROR:
            space.check, space.precise = check_precisely.address, True
        self._level = 0
        self.level = next((level for level in range(0, -5, -1) if self._cells(level)), 0)

    def _cells(self, level: int) -> Cells | None:
        problem, units = self.sampler.problem, self.mix.units
        if self.can_sketch and level not in problem.sketches:
            nodes = problem.design.spread(problem.module.inputs.columns["rows"])
            width = 0.7 * units**-0.25 * 2 ** (-level / 2)
            problem.sketches[level] = sketch(
                problem.design, nodes, np.asarray(self.mix.data.table), width, units / _ROWS_A_CELL
            )
        return problem.sketches.get(level)

    def _room(self, cells: Cells | None) -> int:
        size, arrays = cells.table.shape[1] if cells else self.mix.units, 1 + ARRAYS_A_STICK * self.has_sticks
        room = min(
            _MOST_ROOM if self.mix.merged or (cells and self.mix.has_urn) else _USUAL_ROOM,
            int(_MOST_BYTES / (4 * arrays * size)),
        )
        return room if room >= _LEAST_ROOM else 0

    @property
    def level(self) -> int:
        return self._level

    @level.setter
    def level(self, level: int) -> None:
        self._level = min(max(level, _COARSEST), _FINEST)
        while not self._room(cells := self._cells(self._level)) and self._level > _COARSEST:
            self._level -= 1
        mix, space = self.mix, self.mix.workspace
        space.exact, space.room = cells is None, self._room(cells)
        space.sketch = Batch(table=cells.table) if cells else mix.data
        space.cell_of = cells.cell_of if cells else np.arange(mix.units)
        space.cell_count = cells.table.shape[1] if cells else mix.units
        space.stride = stride = whole_vectors(space.cell_count) * bool(space.room)
        space.tops, space.tallies = np.zeros(stride), np.zeros(ROLES * stride, np.float32)
        space.sizes = np.bincount(space.cell_of).astype(np.float32)
        space.densities = np.zeros((space.heads + space.room) * stride, np.float32)
        space.chances = np.zeros(ARRAYS_A_STICK * self.has_sticks * space.room * stride, np.float32)
        space.repeats = self._repeats(space.cell_count, cells is not None)

    def _repeats(self, size: int, is_sketch: bool) -> int:
        """Enough for the moves to cost about as much as what goes with each run of them."""
        mix = self.mix
        rows = mix.units * (min(6 * (mix.total / mix.units) ** 0.5, 400) if mix.merged else is_sketch)
        if self.has_sticks:
            return int(np.clip(0.5 * rows / (size + 200), 1, 12))
        return int(min(1.6 * mix.total**0.38, 60) + min(7 * rows / (size + 200), 1000)) + 2

    def adapt(self, may_coarsen: bool) -> None:
        """Goes by how many of the proposals since the last change have stood up on all the rows."""
        space = self.mix.workspace
        if space.checks >= 10 and not space.exact:
            share, space.checks, space.passes = space.passes / space.checks, 0, 0
            if change := (share < 0.6) + (share < 0.2) - (share > 0.93 and may_coarsen):
                self.level += change
