"""Gives each planned update its compiled code, its places and its working room."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.domains import Points
from ddplang.ir.graph import Climb
from ddplang.ir.model import Variable
from ddplang.plan import factors
from ddplang.plan import update as planned
from ddplang.plan.sites import ATOMS, SHARED, STICKS
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.updates import slice as slicing
from ddplang.sampler.updates.newton import SIZE_CLASSES
from ddplang.sampler.updates.update import Focus, Scan, Term, Update
from ddplang.symbolic.expr import Expr

MAX_BLOCK, MAX_PROPOSED = 150, 80

_MODULES = {
    "linear_block": "linear",
    "newton_block": "newton",
    "slice_sample": "slice",
    "dirichlet": "dirichlet",
    "normal_gamma": "normal_gamma",
    "gaussian_field": "field",
    "collapsed": "carried",
    "shift_together": "carried",
    "whitened": "whitened",
    **dict.fromkeys(("normal_vectors", "inverse_wishart", "wishart"), "arrays"),
}
_KNOTS_A_SWEEP = 170


def scan_of(engine: Assembly, planned_updates: Sequence[planned.Update], index: int) -> Scan:
    """Each has a focus of its own. The updates, with what they have tuned, are built once."""
    updates, mix = build_updates(engine, planned_updates, engine.updates), engine.mixtures[index]
    return Scan(updates=updates, count=len(updates), focus=Focus(chain=engine.chain, mixture=mix, table=mix.data.table))


def build_updates(
    engine: Engine, updates: Sequence[planned.Update], built: dict[planned.Update, Update]
) -> list[Update]:
    """`built` gathers those made so far, for later ones to take as partners."""
    found = []
    for update in updates:
        size = sum(engine.places.length[part.variable] for part in update.parts)
        if update in built:
            found.append(built[update])
        elif update.singly and not update.proposal and size > MAX_BLOCK:
            found += build_updates(engine, update.singly, built)
        elif size and (update.partner is None or update.partner in built):
            found.append(built.setdefault(update, _build(engine, update, size)))
            if update.partner:
                _join(engine, found[-1], update.partner.variables[0], built[update.partner])
            if update.proposal:
                proposals = build_updates(engine, [update.proposal] if size <= MAX_PROPOSED else [], built)
                # The block makes any proposals, so the slopes of its variables singly need no compile.
                singly = [replace(each, slopes=()) for each in update.singly] if proposals else update.singly
                _nest(found[-1], proposals, build_updates(engine, singly, built))
            if update.shift:
                _aim_shift(engine, found[-1], *update.shift)
    return found


def _nest(update: Update, proposals: list[Update], singly: list[Update]) -> None:
    update.nested, update.nested_count, update.proposal_count = (
        [*proposals, *singly],
        len(proposals) + len(singly),
        len(proposals),
    )
    update.widths = np.full(SIZE_CLASSES, 0.5)


def _join(engine: Engine, update: Update, variable: Variable, partner: Update) -> None:
    update.partner, update.aimed = partner, Focus(chain=engine.chain)
    update.partner_mixture = engine.mixtures[variable.mixture or 0]
    update.partner_site = SHARED if variable.mixture is None else STICKS if variable.in_masses else ATOMS


def _aim_shift(engine: Engine, update: Update, variable: Variable, ratio: Expr) -> None:
    design, domain, rows = engine.design, variable.domain, np.zeros(engine.places.length[variable], int)
    if domain and (examples := design.element_rows(domain)) is not None:
        rows = examples
    if isinstance(domain, Points):
        rows = design.distinct(domain.inputs).examples[design.basis(domain).knots]
    update.shift = np.nan_to_num(design.by_row(ratio)[rows], posinf=0, neginf=0)
    update.shift_start, update.shift_count = engine.places.offset[variable], len(rows)


def _period(engine: Engine, update: planned.Update) -> int:
    """Slicing a range factors its Gaussian process at every trial, so a large one is not done every sweep."""
    knots = [
        engine.design.size_of(domain)
        for domain in engine.module.inputs.fields
        if update.partner is None and any(update.variables[0] in each.sources("variable") for each in domain.parameters)
    ]
    return 1 + max(knots, default=0) // _KNOTS_A_SWEEP


def terms_of(engine: Engine, terms: Sequence[factors.Term]) -> list[Term]:
    return [
        Term(
            routine=engine.address(term.routine) if term.routine else 0,
            site=term.site.where,
            mixture=engine.mixtures[term.site.mixture or 0],
            masses=masses_of(engine, term.site.mixture or 0),
            kind=term.site.kind,
        )
        for term in terms
    ]


def _build(engine: Engine, update: planned.Update, size: int) -> Update:
    places, parts = engine.places, update.parts
    switches = [places.of(part.indicator) if part.indicator else [-1] * places.length[part.variable] for part in parts]
    is_block = update.kernel == "linear_block"
    basis = _basis(engine, update, size) if is_block else np.zeros(0)
    module = import_module(f"ddplang.sampler.updates.{_MODULES.get(update.kernel, 'conjugate')}")
    field, work = None, module.work_size(size) if is_block else slicing.WORK * size
    if isinstance(domain := parts[0].variable.domain, Points) and not update.shift:
        field = engine.chain.memory.fields[engine.module.inputs.fields.index(domain)]
        work = module.work_size(field.point_count, size)
    coordinates, law = (
        np.array([each for part in parts for each in places.of(part.variable)], np.int64),
        parts[0].variable.law,
    )
    width = int(engine.design.evaluate(law.length)) if isinstance(law, ArrayLaw) else 1
    if _MODULES.get(update.kernel) == "arrays":
        width = width if isinstance(law, ArrayLaw) else size
        work = module.work_size(update.kernel, size, width)
    elif update.kernel == "slice_sample":
        coordinates = coordinates.reshape(-1, width).T.ravel()
    return Update(
        apply=getattr(module, update.kernel).address,
        exact=update.exact,
        period=_period(engine, update),
        field=field,
        terms=terms_of(engine, update.terms),
        term_count=len(update.terms),
        extras=terms_of(engine, update.extras),
        extra_count=len(update.extras),
        slopes=terms_of(engine, update.slopes),
        slope_count=len(update.slopes),
        size=size,
        width=width,
        places=coordinates,
        switches=np.array([each for part in switches for each in part], np.int64),
        together=update.together,
        whole=parts[0].variable.is_whole,
        exponent=update.exponent,
        free=sum(places.length[part.variable] for part in parts if not part.restricted),
        basis=basis.ravel(),
        has_basis=is_block and not np.array_equal(basis, np.eye(size)),
        widths=np.ones(size),
        work=np.zeros(work),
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
