"""The likelihood of some components with the allocations among them summed out.

Given its allocations, a cluster of n units changes size by about sqrt(n) in a sweep, so on long tables
Gibbs steps crawl. Moves on this likelihood are free of that. Densities are kept in single precision,
relative to each unit's largest; units of other components have density 1 throughout.
"""

from __future__ import annotations

import numpy as np

from ddplang.plan.sites import TILE
from ddplang.runtime.jit import helper, shifted, stack
from ddplang.runtime.matrices import cholesky, copy, dot, row_of, solve_lower
from ddplang.runtime.moves.tiles import exponentiate
from ddplang.runtime.special import LOG_ROOT_2PI, log
from ddplang.runtime.state import Mixture, Workspace, normal, slot_values, unit_terms
from ddplang.runtime.structs import Floats, Singles

_LANES = 8  # single-precision numbers whose product cannot leave double precision
PADDING = 4 * _LANES


@helper
def fill_density(mix: Mixture, slot: int, density: Singles) -> None:
    terms, tops = stack(TILE), mix.workspace.tops
    for start in range(0, mix.units, TILE):
        size = min(TILE, mix.units - start)
        unit_terms(mix, slot, mix.data, start, start + size, terms)
        exponentiate(terms, 0.0, shifted(tops, start), shifted(density, start), 0, size)


@helper
def log_product(totals: Singles, size: int) -> float:
    """The sum of their logs, for one log in eight. The array must have room to be padded with ones."""
    stride, total = (size + PADDING - 1) // PADDING * (PADDING // _LANES), 0.0
    for i in range(size, stride * _LANES):
        totals[i] = 1
    for i in range(stride):
        product = np.float64(totals[i])
        for lane in range(1, _LANES):
            product *= np.float64(totals[lane * stride + i])
        total += log(product)
    return total


@helper
def factor_spread(space: Workspace) -> bool:
    """Prepares `root`; False where there is nothing to move, or no scale for it yet."""
    size = space.movable_count
    copy(space.spread, space.root, size * (size + 1) // 2)
    for i in range(size):
        row_of(space.root, i)[i] *= 1.001
    cholesky(space.root, size)
    return size > 0 and row_of(space.root, size - 1)[size - 1] > 0


@helper
def draw_step(mix: Mixture, scale: float, step: Floats) -> None:
    """A normal step whose covariance is scale^2 times that of a location given one unit."""
    space = mix.workspace
    for j in range(space.movable_count):
        step[j] = scale * normal(mix.chain)
    for j in range(space.movable_count - 1, -1, -1):
        step[j] = dot(row_of(space.root, j), step, j + 1)


@helper
def log_step_density(space: Workspace, scale: float, step: Floats) -> float:
    size, total = space.movable_count, 0.0
    white = stack(size)
    copy(step, white, size)
    solve_lower(space.root, white, size)
    for j in range(size):
        total -= (white[j] / scale) ** 2 / 2 + np.log(scale * row_of(space.root, j)[j]) + LOG_ROOT_2PI
    return total


@helper
def displace(mix: Mixture, slot: int, step: Floats, times: float) -> None:
    space, values = mix.workspace, slot_values(mix, slot)
    for j in range(space.movable_count):
        values[space.movable[j]] += times * step[j]
