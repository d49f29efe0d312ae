"""Sums over the components of a tail, each weighted by its mean mass over some rows."""

from __future__ import annotations

from ddplang.native.jit import Entry, invoke, shifted
from ddplang.native.matrices import dot, fill
from ddplang.native.special import scaled
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import Request, draw_lacking, exponentiate, load_draw, weigh


@Entry
def sum_by_mass(request: Request, first: int, last: int, out: Floats) -> float:
    """Of the `channels` numbers that the routine adds up for a component of the target, for each draw."""
    chain, size = request.chain, request.channels
    mix, stored = chain.mixtures[request.target], request.stored[request.target]
    values, masses = request.work, shifted(request.work, size)
    for draw in range(first, last):
        load_draw(request, draw)
        weighed, sums = 0, shifted(out, (draw - first) * size)
        for start in range(0, request.rows, TILE):
            rows = min(TILE, request.rows - start)
            weigh(mix, stored, start, start + rows)
            if chain.halted:
                return 0.0
            fill(shifted(masses, weighed), mix.used - weighed, 0.0)  # later rows may call for further sticks
            weighed = mix.used
            for slot in range(mix.heads, mix.used):
                exponentiate(mix.terms[slot], rows)
                masses[slot] += dot(shifted(request.row_weights, start), mix.terms[slot], rows)
        fill(sums, size, 0.0)
        for slot in range(mix.heads, mix.used):
            draw_lacking(mix, stored, slot)
            fill(values, size, 0.0)
            invoke(request.routine, chain.memory, mix.offset[slot], mix.data.table, 0, 0, values)
            for k in range(size):
                sums[k] += scaled(masses[slot], values[k])
    return 1.0
