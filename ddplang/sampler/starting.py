"""Where a chain starts. Chains start from three clusters to fifty, so that R-hat can tell if they disagree.

Variables start from prior draws. Under a vague prior those can be so far out that no update would find the way back, so
they are pulled towards 0 if that fits far better. They then settle on the first partition before any unit may leave it.
"""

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
from ddplang.sampler.moves.gibbs import UpdateLocations, UpdateShared, UpdateSticks
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.moves.standard import Restore, SliceUnobserved, Standardise, UpdateUnobserved
from ddplang.sampler.moves.tables import ReadOthers, SortUnits
from ddplang.sampler.nested_schedule import seed_nests, settle_nests
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture

# A lone chain takes the first. Too few clusters can hide the rest behind a wide kernel, and many are slow to merge.
_CLUSTERS = (5, 50, 10, 3)
_ROWS_A_CLUSTER = 6  # on average; fewer would say too little of a shared variance
_SHARED_STARTS, _MAX_SHARED_STARTS = 4, 100
_CANDIDATES, _MAX_CANDIDATES = 3, 200
# Among many locations some start far out, and until they have settled no unit would stay in its cluster.
_SETTLING_SCANS, _FEW = 15, 10
_IMPOSSIBLE = -1e100
_SHRINKAGES, _FAR_BETTER = (1, 0.1, 1e-2, 1e-3, 1e-4, 1e-6), 3.0  # in each row's log likelihood
_FARTHEST = 1e3  # of a number before it is pulled in
_SETTLING_ROUNDS, _LOOKED_AT, _LLOYD_STEPS = 40, 2000, 2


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

    def replayed(shrinkage: float) -> float:
        chain.counter = best[1]
        return _seed(engine, labels, shrinkage)

    fits = np.nan_to_num([replayed(each) for each in _SHRINKAGES], nan=-np.inf)
    rows = engine.design.copies[engine.units[0].rows].sum()
    replayed(_SHRINKAGES[np.argmax(fits >= fits.max() - _FAR_BETTER * rows)])
    chain.adapting = True
    if engine.plan.unobserved:
        for kind in (Restore, *(UpdateUnobserved, SliceUnobserved) * 3):
            if kind.is_needed(Setting(engine.plan, 0, None)):
                engine.part(kind, 0).step()
    settle_nests(engine)
    # Clusters of equal values would take a shared variance down to nothing.
    distinct = np.unique(_mean_responses(engine, choosing[0])[:, :_LOOKED_AT], axis=1).shape[1]
    is_tied = distinct < 3 * labels[0].max()
    _settle(engine, engine.plan.has_plain_masses and chain.shared_size <= WIDE and not is_tied)
    engine.raise_if_halted()


def _settle(engine: Assembly, moves_shared: bool) -> None:
    """Updates the variables given the allocations."""
    settings = [Setting(engine.plan, mix.index, None) for mix in engine.mixtures]
    tails = [each for each in settings if each.mixture.mixture.tail and not engine.plan.program.nest_of(each.index)]
    moves_shared &= UpdateShared.is_needed(settings[0])
    for turn in range(_SETTLING_ROUNDS if moves_shared else 3):
        for setting in settings if moves_shared else tails:
            sort_afresh(engine, setting.index)
        for setting in tails:
            for _ in range(_SETTLING_SCANS if turn < 3 and _is_wide(engine, engine.mixtures[setting.index]) else 1):
                engine.part(UpdateLocations, setting.index).step()
            if engine.plan.has_plain_masses and UpdateSticks.is_needed(setting):
                engine.part(UpdateSticks, setting.index).step()
        if moves_shared:
            engine.part(UpdateShared, 0).step()
        for setting in tails:
            masses_of(engine, setting.index).redraw()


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


def _mean_responses(engine: Assembly, mix: Mixture) -> np.ndarray:
    """With a column for each unit."""
    units, kernels = engine.units[mix.index], engine.plan.program.kernels
    responses = [record(k).value if len(k.names) == 1 else column.leaf for k in kernels for column in k.columns]
    values = np.nan_to_num(table_of(engine.design, responses, units.rows), posinf=0, neginf=0)
    means = np.add.reduceat(values, units.starts[:-1], axis=1) / np.diff(units.starts)
    if visits := engine.problem.visits.get(mix.index):  # whole replicates start together, so that surfaces do not cross
        return visits.profiles(means)
    return means


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    nearest, labels = np.full(points.shape[1], np.inf), np.zeros(points.shape[1], np.int64)
    for label, centre in enumerate(centres):
        own = ((points - centre[:, None]) ** 2).sum(axis=0)
        labels[own < nearest], nearest = label, np.minimum(nearest, own)
    return labels


def _partition(engine: Assembly, rng: np.random.Generator, mix: Mixture, clusters: int) -> np.ndarray:
    """Each unit joins the nearest of some random units, by its mean responses. Larger clusters have lower labels."""
    units = engine.units[mix.index]
    if not engine.plan.mixtures[mix.index].mixture.tail:
        return rng.integers(mix.heads, size=units.count)
    means = _mean_responses(engine, mix)
    means /= np.maximum(np.ptp(means, axis=1, keepdims=True), 1e-300)
    most = 10 if masses_of(engine, mix.index).is_ordered else units.count
    count = min(clusters, most, max(len(units.rows) // _ROWS_A_CLUSTER, 3))
    centres = means[:, [rng.integers(units.count) for _ in range(count)]].T
    if _is_wide(engine, mix):
        centres = _without_small_clusters(means, centres)
    labels = _nearest(means, centres)
    for _ in range(_LLOYD_STEPS * (len(centres) <= _FEW)):  # a few random centres may all lie in one true cluster
        sizes = np.bincount(labels)
        sums = np.array([np.bincount(labels, each) for each in means]).T
        labels = _nearest(means, sums[sizes > 0] / sizes[sizes > 0, None])
    return mix.heads + np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _factors(engine: Assembly, owner: int | None, shrinkage: float) -> np.ndarray:
    """For each number of a slot, or each shared one. Only those that can be near 0 are pulled there."""
    factors = np.ones(engine.places.width[owner])
    for variable in engine.plan.variables if shrinkage < 1 else ():
        if variable.mixture == owner and not (variable.is_whole or variable.in_masses):
            low, high = engine.bounds_of(variable)
            factors[engine.places.of(variable)] = shrinkage if low <= 0 <= high else 1
    return factors


def _seed(engine: Assembly, labels: Sequence[np.ndarray], shrinkage: float = 1) -> float:
    engine.part(Restart, 0).step()
    _pull_in(engine.chain.memory.values, _factors(engine, None, shrinkage), engine.chain.shared_size)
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
        total = seed_locations(mix, masses_of(engine, mix.index).is_ordered, _factors(engine, mix.index, shrinkage))
    return total


@helper
def _pull_in(values: Floats, factors: Floats, size: int) -> None:
    for place in range(size):
        if factors[place] < 1:
            values[place] = factors[place] * min(max(values[place], -_FARTHEST), _FARTHEST)


@helper
def _fit_to(mix: Mixture, slot: int, first: int, last: int) -> float:
    terms, total = stack(TILE), 0.0
    for start in range(first, last, TILE):
        mix.unit_terms(slot, mix.by_slot, start, min(start + TILE, last), terms)
        for i in range(min(TILE, last - start)):
            total += terms[i] if _IMPOSSIBLE < terms[i] < INF else _IMPOSSIBLE
    return total


@Entry
def seed_locations(mix: Mixture, is_ordered: bool, factors: Floats) -> float:
    """Gives each cluster of the sorted units the best of a few prior draws, and returns their log likelihood."""
    first, total = 0, 0.0
    for position in range(mix.used if mix.reserve(1) else 0):
        slot, trial = mix.order[position], mix.order[mix.used]
        last = first + (mix.count[slot] if mix.grouped else mix.last_row[slot] - mix.first_row[slot])
        best = _fit_to(mix, slot, first, last) if position < mix.heads else -INF
        for attempt in range(0 if position < mix.heads else _MAX_CANDIDATES):
            is_stick = is_ordered and position < mix.used - mix.has_null
            mix.draw_slot(trial, position - mix.heads + 1 if is_stick else 0, mix.chain.next_key())
            _pull_in(mix.values(trial), factors, mix.width)
            fit = _fit_to(mix, trial, first, last) + (0 if mix.log_prior_of(trial) > -INF else 1e10 * _IMPOSSIBLE)
            if fit > best:
                best = fit
                mix.copy_slot(trial, slot)
            if attempt >= _CANDIDATES and best > _IMPOSSIBLE / 2:
                break
        first, total = last, total + best
    return total
