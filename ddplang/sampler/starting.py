"""Where a chain starts. Chains start from one cluster to fifty, so that R-hat can tell if they disagree."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.ir.likelihood import record
from ddplang.sampler.engine import table_of
from ddplang.sampler.moves import gibbs, start, urn
from ddplang.sampler.sampler import Sampler
from ddplang.sampler.state import Mixture, Move
from ddplang.sampler.units import Units

# A lone chain takes the first. One cluster is apt to split wrongly, and many are slow to merge on a long table.
_CLUSTERS = (3, 50, 10, 1)
_MOST_STICKS = 10
_SHARED_STARTS, _MAX_SHARED_STARTS = 4, 100


def start_chain(sampler: Sampler, number: int) -> None:
    chain, clusters = sampler.chain, _CLUSTERS[number % len(_CLUSTERS)]
    pairs = zip(sampler.mixtures, sampler.units, strict=True)
    labels = [_partition(sampler, mix, units, clusters) for mix, units in pairs]
    # The best of a few prior draws, or the first that the data allow. A count of keys replays each.
    best: tuple[float, int] = (-np.inf, 0)
    for attempt in range(_MAX_SHARED_STARTS if chain.shared_size else 0):
        counter = chain.counter
        best = max(best, (_seed(sampler, labels), counter))
        if attempt >= _SHARED_STARTS and best[0] > -1e99:
            break
    chain.counter = best[1]
    _seed(sampler, labels)
    chain.adapting = 1
    for mix in sampler.mixtures * 3:
        _sort(sampler, mix)
        gibbs.update_atoms(Move(mixture=mix))
        if mix.has_urn:
            urn.draw_urn_masses(Move(mixture=mix))
    sampler.raise_if_halted()


def _partition(sampler: Sampler, mix: Mixture, units: Units, clusters: int) -> np.ndarray:
    """Each unit joins the nearest of some random units, by its mean responses."""
    if not mix.has_tail:
        return sampler.rng.integers(mix.heads, size=units.count)
    kernels = sampler.plan.program.kernels
    responses = [record(k).value if len(k.names) == 1 else column.leaf for k in kernels for column in k.columns]
    values = np.nan_to_num(table_of(sampler.design, responses, units.rows), posinf=0, neginf=0)
    means = np.add.reduceat(values, units.starts[:-1], axis=1) / np.diff(units.starts)
    means /= np.maximum(np.ptp(means, axis=1, keepdims=True), 1e-300)
    nearest, labels = np.full(units.count, np.inf), np.zeros(units.count, np.int64)
    for label in range(min(clusters, mix.limit, units.count if mix.has_urn else _MOST_STICKS)):
        distances = ((means - means[:, [sampler.rng.integers(units.count)]]) ** 2).sum(axis=0)
        labels[distances < nearest], nearest = label, np.minimum(nearest, distances)
    return mix.heads + np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _sort(sampler: Sampler, mix: Mixture) -> None:
    if len(sampler.mixtures) > 1:
        gibbs.read_other_mixtures(Move(mixture=mix))
    gibbs.sort_units(Move(mixture=mix))


def _seed(sampler: Sampler, labels: Sequence[np.ndarray]) -> float:
    start.restart(Move(mixture=sampler.mixtures[0]))
    for mix, z in zip(sampler.mixtures, labels, strict=True):
        mix.used = max(mix.heads, int(z.max()) + 1) + mix.has_null
        if mix.used >= mix.capacity:
            sampler.add_slots(mix, mix.used)
        mix.z[:], mix.order[:], mix.count[:] = z, np.arange(mix.capacity), np.bincount(z, minlength=mix.capacity)
    total = 0.0
    for mix in sampler.mixtures:
        _sort(sampler, mix)
        total = start.seed_atoms(Move(mixture=mix))
    return total
