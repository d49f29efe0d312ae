"""How the density of a draw's masses by group changes when a level's concentration M is multiplied by a power.

On the stored components and the rest, a group's masses w are Dirichlet(M b). A mass under some floor is known to the
rows only as being that small, so it counts by its chance, floor^a / a, in place of w^(a - 1). That takes the noise of
its huge logarithm out of the weights.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import Entry, helper, shifted
from ddplang.native.matrices import fill
from ddplang.native.special import exp, lgamma
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.group_masses import StoredGroups
from ddplang.posterior.compiled.loading import Request, load_draw
from ddplang.sampler.samples import SLOTS

_LOG_FLOOR = -12.0


@helper
def _log_term(shape: float, log_mass: float) -> float:
    if log_mass > _LOG_FLOOR:
        return shape * log_mass + np.log(max(shape, 1e-300)) - lgamma(shape + 1)
    return shape * _LOG_FLOOR - lgamma(shape + 1)


@helper
def _log_density(masses: StoredGroups, node: int, slots: int, power: float) -> float:
    groups, rest, parents_rest = masses.groups, 1.0, 1.0
    concentration = power * groups.concentration(node)
    total = lgamma(concentration)
    for slot in range(groups.first, slots):
        logs = groups.logs[slot]
        total += _log_term(power * groups.shape(logs, node), logs[node])
        rest, parents_rest = rest - exp(logs[node]), parents_rest - exp(logs[groups.parents[node]])
    return total + _log_term(concentration * max(parents_rest, 0.0), np.log(max(rest, 1e-300)))


@Entry
def weigh_levels(request: Request, masses: StoredGroups, first: int, last: int, out: Floats) -> float:
    """For each draw, level and power. The powers are the arguments, and the rows are one of each sampled group."""
    groups, powers = masses.groups, request.outputs
    for draw in range(first, last):
        load_draw(request, draw)
        for start in range(0, request.rows, TILE):
            masses.weigh(start, min(TILE, request.rows - start))
        slots = int(request.trace[draw * request.trace_width + request.stored[request.target].summary + SLOTS])
        own = shifted(out, (draw - first) * groups.depth_count * powers)
        fill(own, groups.depth_count * powers, 0.0)
        for node in range(groups.roots, groups.nodes):
            usual = _log_density(masses, node, slots, 1.0)
            for k in range(powers):
                own[groups.depths[node] * powers + k] += _log_density(masses, node, slots, request.arguments[k]) - usual
    return 1.0
