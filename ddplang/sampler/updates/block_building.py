"""Lays out a normal block for the sizes that the data give its variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from ddplang.ir.graph import Climb
from ddplang.plan import update as planned
from ddplang.plan.linear import level_width
from ddplang.sampler.engine import Engine
from ddplang.sampler.updates.block import Block
from ddplang.sampler.updates.bounded import draw_bounded
from ddplang.sampler.updates.selection import draw_selected
from ddplang.sampler.updates.update import Term


def block_for(
    engine: Engine, update: planned.Update, window: range | None, constant: list[Term], common: dict[str, Any]
) -> Block:
    """`common` holds the fields that every update has."""
    places, parts = engine.places, update.parts[update.has_levels :]
    switches, is_free = list[int](), []
    for part in parts:
        length = places.length[part.variable]
        switches += places.of(part.indicator) if part.indicator else [-1] * length
        is_free += [not part.restricted] * length
    chosen = window or range(len(switches))
    dense, free = len(chosen), sum(is_free[k] for k in chosen)
    has_basis = any(segment.order for segment in update.segments)
    block = Block(
        **common,
        levels=common["size"] - dense,
        width=level_width(update.parts[0].variable) if update.has_levels else 1,
        dense=dense,
        free=free,
        window_start=chosen.start,
        dense_places=common["places"][common["size"] - dense :],
        switches=np.array(switches, np.int64)[chosen],
        basis=_basis(engine, update, dense).ravel() if has_basis else np.zeros(0),
        has_basis=has_basis,
        draw_restricted=(draw_selected if update.selects else draw_bounded).address if free < dense else 0,
        constant=constant,
        constant_count=len(constant),
    )
    block.make_room()
    return block


def _paths(climb: Climb, cells: int) -> np.ndarray:
    """How each cell of a tree depends on the starts and then the steps."""
    starts = len(climb.first_cells)
    paths = np.zeros((cells, starts + climb.step_count))
    for link in climb.links:
        if link.source < 0:
            paths[link.cell, -1 - link.source] = 1
        else:
            paths[link.cell] = paths[link.source]
            paths[link.cell, starts + link.step] = link.sign
    return paths


def _basis(engine: Engine, update: planned.Update, size: int) -> np.ndarray:
    """Rows are what the terms are written in; columns are the dense coordinates, free ones first."""
    columns, first = {}, 0
    for part in update.parts[update.has_levels :]:
        columns[part] = range(first, first := first + engine.places.length[part.variable])
    basis, row = np.zeros((size, size)), 0
    for segment in update.segments[update.has_levels :]:
        own = [column for part in segment.parts for column in columns[part]]
        basis[row : row + len(own), own] = (
            _paths(engine.design.climb(segment.order), len(own)) if segment.order else np.eye(len(own))
        )
        row += len(own)
    return basis
