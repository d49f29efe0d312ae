"""The likelihood of some components with the allocations among them summed out.

Given its allocations, a cluster of n units changes size by about sqrt(n) in a sweep, so on long tables
Gibbs steps crawl. Moves on this likelihood are free of that. They work on a sketch of the table, in which units
that are nearly alike are one cell. A reversible run of them is then one proposal, which is weighed on all the units,
so a poor sketch costs time and never accuracy. Densities are in single precision, relative to each cell's largest.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, helper, shifted, stack, stack_singles
from ddplang.native.matrices import fill
from ddplang.native.random import fold
from ddplang.native.special import INF, log_single
from ddplang.native.structs import Floats, Ints, Singles
from ddplang.plan.sites import TILE
from ddplang.sampler.moves.tiles import FLOOR, draw_uniforms, exponentiate, pick, raise_tops, whole_vectors
from ddplang.sampler.slots import accepted, copy_slot, unit_terms
from ddplang.sampler.state import Batch, Mixture, Workspace
from ddplang.sampler.team import share

# The roles of slots. The units of those that are beyond have passed by all the sticks that take part.
APART, INSIDE, BEYOND, ROLES = 0, 1, 2, 3


@helper
def tally_of(space: Workspace, role: int) -> Singles:
    return shifted(space.tallies, role * space.stride)


@helper
def density_of(space: Workspace, column: int) -> Singles:
    return shifted(space.densities, column * space.stride)


@helper
def relative_densities(
    mix: Mixture, slots: Ints, count: int, batch: Batch, start: int, size: int, tops: Floats, out: Singles, stride: int
) -> None:
    """Of a tile under each slot, `stride` apart."""
    terms, whole = stack(count * TILE), whole_vectors(size)
    fill(tops, whole, FLOOR)
    for k in range(count):
        own = shifted(terms, k * TILE)
        unit_terms(mix, slots[k], batch, start, start + size, own)
        fill(shifted(own, size), whole - size, 0.0)
        raise_tops(own, 0.0, tops, 0, whole)
    for k in range(count):
        exponentiate(shifted(terms, k * TILE), 0.0, tops, shifted(out, k * stride), 0, whole)


@helper
def _tally(mix: Mixture) -> None:
    """Nearly all units are inside, so only the others are counted."""
    space, roles, z = mix.workspace, mix.roles, mix.z
    tallies, stride = space.tallies, space.stride
    for i in range(ROLES * stride):
        tallies[i] = 0
    for entry in range(mix.entries):
        tallies[roles[mix.sides[entry]] * stride + space.cell_of[mix.members[entry]]] += mix.amounts[entry]
    for unit in range(0 if mix.merged else mix.units):
        if roles[z[unit]] != INSIDE:
            tallies[roles[z[unit]] * stride + space.cell_of[unit]] += np.float32(1)
    inside, apart, beyond = tally_of(space, INSIDE), tally_of(space, APART), tally_of(space, BEYOND)
    for i in range(0 if mix.merged else space.cell_count):
        inside[i] = space.sizes[i] - apart[i] - beyond[i]


@helper
def prepare_sketch(mix: Mixture) -> None:
    """Tallies the units by role, and fills the densities of the old slots. The moves work on copies of those."""
    space = mix.workspace
    _tally(mix)
    for k in range(space.heads):
        space.slots[k] = k
    for k in range(space.room):
        space.slots[space.heads + k], space.columns[k] = mix.order[mix.used + k], space.heads + k
    for k in range(space.count):
        copy_slot(mix, space.old_slots[k], space.slots[space.columns[k]])
    for start in range(0, space.cell_count, TILE):
        size, tops, out = (
            min(TILE, space.cell_count - start),
            shifted(space.tops, start),
            shifted(space.densities, start),
        )
        relative_densities(
            mix, space.slots, space.heads + space.count, space.sketch, start, size, tops, out, space.stride
        )


@helper
def fill_density(mix: Mixture, column: int) -> None:
    space, terms = mix.workspace, stack(TILE)
    for start in range(0, space.cell_count, TILE):
        size, density = min(TILE, space.cell_count - start), shifted(density_of(space, column), start)
        unit_terms(mix, space.slots[column], space.sketch, start, start + size, terms)
        fill(shifted(terms, size), whole_vectors(size) - size, 0.0)
        exponentiate(terms, 0.0, shifted(space.tops, start), density, 0, whole_vectors(size))


@helper
def weighted_logs(values: Singles, weights: Singles, size: int) -> float:
    """For at most a tile. Each term is rounded to single precision, but their sum is not."""
    terms, total, none = stack_singles(TILE), 0.0, np.float32(0)
    for i in range(size):
        terms[i] = choose(weights[i] > none, weights[i] * log_single(values[i]), none)
    for i in range(size):
        total += np.float64(terms[i])
    return total


@helper
def mark_role(mix: Mixture, role: int, start: int, size: int, out: Singles) -> None:
    roles, z = mix.roles, shifted(mix.z, start)
    for i in range(size):
        out[i] = roles[z[i]] == role


@helper
def log_likelihood_of(totals: Singles, tops: Floats, wanted: Singles, size: int) -> float:
    total = weighted_logs(totals, wanted, size)
    for i in range(size):
        total += choose(wanted[i] > 0, tops[i], 0.0)
    return total


@helper
def draw_members(mix: Mixture, shares: Singles, stride: int, columns: Ints, slots: Ints, start: int, size: int) -> None:
    """The slot that each unit of a tile would have, if the proposal stood."""
    space, uniforms, totals, picks = mix.workspace, stack_singles(TILE), stack_singles(TILE), stack_singles(TILE)
    draw_uniforms(fold(space.key, start), uniforms, whole_vectors(size))
    pick(shares, stride, columns, space.new_count, uniforms, totals, picks, 0, whole_vectors(size))
    roles, z, members = mix.roles, shifted(mix.z, start), shifted(mix.members, start)
    for i in range(size):
        members[i] = slots[int(picks[i])] if roles[z[i]] == INSIDE else z[i]


@helper
def exchange_walkers(mix: Mixture) -> None:
    """The shared variables go back to what they were before the proposal, or forward again."""
    space, values = mix.workspace, mix.chain.memory.values
    for j in range(space.walker_count):
        values[space.walkers[j]], space.other_values[j] = space.other_values[j], values[space.walkers[j]]


@helper
def passes_check(mix: Mixture, gain: float) -> bool:
    """Accepts or rejects what the moves came to, given the log likelihood that they gained on the sketch."""
    space, team, out = mix.workspace, mix.chain.team, stack(1)
    team.mixture, out[0] = mix, 0.0
    for side in range(2):
        exchange_walkers(mix)
        space.side, out[0] = side, -out[0] - gain * side
        share(team, space.check, 0, mix.units, out, 1)
    log_ratio = out[0] if abs(out[0]) < INF else -INF
    space.checks += 1
    space.passes += np.exp(min(log_ratio, 0.0))
    return accepted(mix.chain, log_ratio)
