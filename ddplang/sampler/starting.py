"""Where a chain starts. Chains start from one cluster to fifty, so that R-hat can tell if they disagree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.ir.likelihood import record
from ddplang.native.jit import Entry, helper, invoke, stack
from ddplang.native.matrices import copy
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.sampler.adapt import WIDE
from ddplang.sampler.engine import table_of
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.gibbs import UpdateLocations
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.standard import Restore, SliceUnobserved, Standardise, UpdateUnobserved
from ddplang.sampler.moves.tables import ReadOthers, SortUnits
from ddplang.sampler.nested_schedule import seed_nests, settle_nests
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture

# A lone chain takes the first. One cluster is apt to split wrongly, and many are slow to merge on a long table.
_CLUSTERS = (3, 50, 10, 1)
_SHARED_STARTS, _MAX_SHARED_STARTS = 4, 100
_CANDIDATES, _MAX_CANDIDATES = 3, 200
# Among many locations some start far out, and until they have settled no unit would stay in its cluster.
_SETTLING_SCANS, _FEW = 15, 10
_IMPOSSIBLE = -1e100


class Restart(Move):
    """Draws the shared variables that are not fixed, and empties every mixture."""

    every: list[Masses]
    fixed: Floats  # NaN where a shared value is to be drawn

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, every=[masses_of(engine, mix.index) for mix in engine.mixtures])
        self.fixed = np.full(self.chain.shared_size, np.nan)

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        return Effects(set(), set(), setting.every(Value.WEIGHTS, Value.UNOCCUPIED))

    def step(self) -> float:
        chain = self.chain
        copy(self.fixed, chain.memory.values, chain.shared_size)
        chain.memory.key = chain.next_key()
        invoke(chain.draw_shared, chain.memory, 0, self.mix.data.table, 0, 0, self.fixed)
        for index in range(chain.mixture_count):
            mix = chain.mixtures[index]
            for position in range(mix.used):
                mix.count[mix.order[position]] = 0
            for unit in range(mix.units):
                mix.z[unit] = -1
            mix.used, self.every[index].log_rest = mix.heads + mix.has_null, 0.0
            if mix.has_null:
                mix.draw_slot(mix.order[mix.heads], 0, chain.next_key())
        return 1.0


def start_chain(engine: Assembly, rng: np.random.Generator, number: int) -> None:
    chain = engine.chain
    choosing = [mix for mix in engine.mixtures if mix.index not in engine.plan.links]
    labels = [_partition(engine, rng, mix, _CLUSTERS[number % len(_CLUSTERS)]) for mix in choosing]
    if engine.plan.unobserved:
        engine.part(Standardise, 0).install()  # each unobserved value then starts at the centre of its law
    # The best of a few prior draws, or the first that the data allow. A count of keys replays each.
    best: tuple[float, int] = (-np.inf, 0)
    for attempt in range(_MAX_SHARED_STARTS if chain.shared_size else 0):
        counter = chain.counter
        best = max(best, (_seed(engine, labels), counter))
        if attempt >= _SHARED_STARTS and best[0] > -1e99:
            break
    chain.counter = best[1]
    _seed(engine, labels)
    chain.adapting = True
    if engine.plan.unobserved:
        for kind in (Restore, *(UpdateUnobserved, SliceUnobserved) * 3):
            if kind.is_needed(Setting(engine.plan, 0, None)):
                engine.part(kind, 0).step()
    settle_nests(engine)
    for mix, plan in list(zip(engine.mixtures, engine.plan.mixtures, strict=True)) * 3:
        if plan.mixture.tail and not engine.plan.program.nest_of(mix.index):
            sort_afresh(engine, mix.index)
            for _ in range(_SETTLING_SCANS if _is_wide(engine, mix) else 1):
                engine.part(UpdateLocations, mix.index).step()
            masses_of(engine, mix.index).redraw()
    engine.raise_if_halted()


def sort_afresh(engine: Assembly, index: int) -> None:
    if len(engine.mixtures) > 1:
        engine.part(ReadOthers, index).step()
    engine.part(SortUnits, index).step()


def _is_wide(engine: Assembly, mix: Mixture) -> bool:
    return mix.width > WIDE and engine.plan.mixtures[mix.index].collapsible is not None


def _without_small_clusters(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The many locations of a small cluster would fit its units so closely that it might never be lost."""
    distances, kept = (centres**2).sum(axis=1)[:, None] - 2 * centres @ points, list(range(len(centres)))
    while len(kept) > 1 and (sizes := np.bincount(distances[kept].argmin(axis=0), None, len(kept))).min() < _FEW:
        del kept[sizes.argmin()]
    return centres[kept]


def _partition(engine: Assembly, rng: np.random.Generator, mix: Mixture, clusters: int) -> np.ndarray:
    """Each unit joins the nearest of some random units, by its mean responses. Larger clusters have lower labels."""
    units, kernels = engine.units[mix.index], engine.plan.program.kernels
    if not engine.plan.mixtures[mix.index].mixture.tail:
        return rng.integers(mix.heads, size=units.count)
    responses = [record(k).value if len(k.names) == 1 else column.leaf for k in kernels for column in k.columns]
    values = np.nan_to_num(table_of(engine.design, responses, units.rows), posinf=0, neginf=0)
    means = np.add.reduceat(values, units.starts[:-1], axis=1) / np.diff(units.starts)
    if visits := engine.problem.visits.get(mix.index):  # whole replicates start together, so that surfaces do not cross
        means = visits.profiles(means)
    means /= np.maximum(np.ptp(means, axis=1, keepdims=True), 1e-300)
    count = min(clusters, 10 if masses_of(engine, mix.index).is_ordered else units.count)
    centres = means[:, [rng.integers(units.count) for _ in range(count)]].T
    if _is_wide(engine, mix):
        centres = _without_small_clusters(means, centres)
    nearest, labels = np.full(units.count, np.inf), np.zeros(units.count, np.int64)
    for label, centre in enumerate(centres):
        own = ((means - centre[:, None]) ** 2).sum(axis=0)
        labels[own < nearest], nearest = label, np.minimum(nearest, own)
    return mix.heads + np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _seed(engine: Assembly, labels: Sequence[np.ndarray]) -> float:
    engine.part(Restart, 0).step()
    for mix, wanted in zip(engine.mixtures, labels, strict=False):
        mix.allocations = z = np.minimum(wanted, mix.heads + masses_of(engine, mix.index).most_clusters() - 1).astype(
            int
        )
        mix.used = max(mix.heads, int(z.max()) + 1) + mix.has_null
        mix.add_slots(mix.used * (mix.used >= mix.capacity))
        mix.order[:], mix.count[:] = np.arange(mix.capacity), np.bincount(z, mix.copies[: mix.units], mix.capacity)
    seed_nests(engine)
    total = 0.0
    for mix in (each for each in engine.mixtures if not engine.plan.program.nest_of(each.index)):
        sort_afresh(engine, mix.index)
        total = seed_locations(mix, masses_of(engine, mix.index).is_ordered)
    return total


@helper
def _fit_to(mix: Mixture, slot: int, first: int, last: int) -> float:
    terms, total = stack(TILE), 0.0
    for start in range(first, last, TILE):
        mix.unit_terms(slot, mix.by_slot, start, min(start + TILE, last), terms)
        for i in range(min(TILE, last - start)):
            total += terms[i] if _IMPOSSIBLE < terms[i] < INF else _IMPOSSIBLE
    return total


@Entry
def seed_locations(mix: Mixture, is_ordered: bool) -> float:
    """Gives each cluster of the sorted units the best of a few prior draws, and returns their log likelihood."""
    first, total = 0, 0.0
    for position in range(mix.used if mix.reserve(1) else 0):
        slot, trial = mix.order[position], mix.order[mix.used]
        last = first + (mix.count[slot] if mix.grouped else mix.last_row[slot] - mix.first_row[slot])
        best = _fit_to(mix, slot, first, last) if position < mix.heads else -INF
        for attempt in range(0 if position < mix.heads else _MAX_CANDIDATES):
            is_stick = is_ordered and position < mix.used - mix.has_null
            mix.draw_slot(trial, position - mix.heads + 1 if is_stick else 0, mix.chain.next_key())
            fit = _fit_to(mix, trial, first, last) + (0 if mix.log_prior_of(trial) > -INF else 1e10 * _IMPOSSIBLE)
            if fit > best:
                best = fit
                mix.copy_slot(trial, slot)
            if attempt >= _CANDIDATES and best > _IMPOSSIBLE / 2:
                break
        first, total = last, total + best
    return total
