"""Gives each planned update its compiled code, its places and its working room."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ddplang.ir.graph import Climb
from ddplang.plan import factors
from ddplang.plan import update as planned
from ddplang.run.engine import Engine
from ddplang.runtime.state import Term, Update
from ddplang.runtime.updates import conjugate, linear
from ddplang.runtime.updates import slice as slicing

MAX_BLOCK = 150

_KERNELS = {**vars(conjugate), **vars(linear), **vars(slicing)}


def build_updates(engine: Engine, updates: Sequence[planned.Update]) -> list[Update]:
    built = []
    for update in updates:
        size = sum(engine.places.length[part.variable] for part in update.parts)
        if update.when_large and size > MAX_BLOCK:
            built += build_updates(engine, update.when_large)
        elif size:
            built.append(_build(engine, update, size))
    return built


def _terms(engine: Engine, terms: Sequence[factors.Term]) -> list[Term]:
    return [
        Term(
            routine=engine.address(term.routine) if term.routine else 0,
            site=term.site.where,
            mixture=engine.mixtures[term.site.mixture or 0],
            kind=term.site.kind,
        )
        for term in terms
    ]


def _build(engine: Engine, update: planned.Update, size: int) -> Update:
    places, parts = engine.places, update.parts
    switches = [places.of(part.indicator) if part.indicator else [-1] * places.length[part.variable] for part in parts]
    is_block = update.kernel == "linear_block"
    basis = _basis(engine, update, size) if is_block else np.zeros(0)
    return Update(
        apply=_KERNELS[update.kernel].address,
        terms=_terms(engine, update.terms),
        term_count=len(update.terms),
        extras=_terms(engine, update.extras),
        extra_count=len(update.extras),
        size=size,
        places=np.array([each for part in parts for each in places.of(part.variable)], np.int64),
        switches=np.array([each for part in switches for each in part], np.int64),
        together=update.together,
        whole=parts[0].variable.is_whole,
        exponent=update.exponent,
        free=sum(places.length[part.variable] for part in parts if not part.restricted),
        basis=basis.ravel(),
        has_basis=is_block and not np.array_equal(basis, np.eye(size)),
        widths=np.ones(size),
        work=np.zeros(linear.work_size(size) if is_block else slicing.WORK * size),
    )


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
    """Rows are what the terms are written in; columns are the coordinates, free ones first."""
    lengths = [engine.places.length[part.variable] for part in update.parts]
    firsts = np.cumsum([0, *lengths])
    columns = {
        part: range(first, first + length) for part, first, length in zip(update.parts, firsts, lengths, strict=False)
    }
    basis, row = np.zeros((size, size)), 0
    for segment in update.segments:
        own = [column for part in segment.parts for column in columns[part]]
        basis[row : row + len(own), own] = (
            _paths(engine.design.climb(segment.order), len(own)) if segment.order else np.eye(len(own))
        )
        row += len(own)
    return basis
