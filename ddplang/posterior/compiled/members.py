"""Reads the locations of chosen components of each stored draw."""

from __future__ import annotations

from ddplang.native.jit import Entry, invoke, shifted
from ddplang.native.matrices import fill
from ddplang.native.structs import Floats
from ddplang.plan.sites import TILE
from ddplang.posterior.compiled.loading import Request, draw_lacking, load_draw, weigh_all


@Entry
def read_slots(request: Request, first: int, last: int, out: Floats) -> float:
    """Each draw's arguments are slots of the target, or -1. The routine gives `channels` numbers for one."""
    chain, width, size = request.chain, request.argument_stride, request.channels
    mix = chain.mixtures[request.target]
    fill(out, (last - first) * width * size, 0.0)
    for draw in range(first, last):
        load_draw(request, draw)
        start = 0
        for k in range(width):
            slot = int(request.arguments[draw * width + k])
            while slot >= mix.used and start < request.rows:  # a stick beyond the stored ones is drawn for a row
                weigh_all(request, start, min(start + TILE, request.rows))
                if request.is_nested:
                    request.nesting.reach(request, start, min(start + TILE, request.rows))
                start += TILE
            if chain.halted:
                return 0.0
            if slot >= 0:
                draw_lacking(mix, request.stored[request.target], slot)
                values = shifted(out, ((draw - first) * width + k) * size)
                invoke(request.routine, chain.memory, mix.offset[slot], mix.data.table, 0, 0, values)
    return 1.0
