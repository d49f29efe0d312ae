"""On a long table, a chain first settles on random subsamples that grow (Obermeyer, Glidden and Jonas 2014).

With few units, a wrong cluster is soon lost and a poor mode soon left. Each chain has its own subsamples, so chains
still start apart. All this comes before warm-up, and only chooses where that starts.
"""

from __future__ import annotations

import numpy as np

from ddplang.sampler.adapt import SHORT_TABLE
from ddplang.sampler.engine import places_for
from ddplang.sampler.problem import Problem

_GROWTH = 4
_MOST_NUMBERS = 200  # with more, a sweep's time goes on them and not on the rows
_MOST_SWEEPS, _FEWEST_SWEEPS, _UNITS_A_STAGE = 240, 32, 1_000_000


def stages(problem: Problem) -> list[tuple[int, int]]:
    """The units and the sweeps of each. There are none where units have more of a state than their components."""
    [first, *others], units = problem.plan.mixtures, problem.units[0].count
    if others or problem.plan.unobserved or not problem.plan.has_plain_masses:
        return []
    if not first.mixture.tail or max(places_for(problem.plan, problem.design).width.values()) > _MOST_NUMBERS:
        return []
    if units < _GROWTH * SHORT_TABLE or (problem.rearranged and problem.rearranged.is_merged):
        return []
    count = int(np.ceil(np.log(units / SHORT_TABLE) / np.log(_GROWTH) - 0.2))
    sizes = np.geomspace(SHORT_TABLE, units, count + 1)[:-1].round().astype(int).tolist()
    return [(size, int(np.clip(_UNITS_A_STAGE / size, _FEWEST_SWEEPS, _MOST_SWEEPS))) for size in sizes]
