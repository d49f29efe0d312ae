"""Gives each planned update its compiled code, its places and its working room."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ddplang.design.fields import Nearest
from ddplang.families.multivariate import ArrayLaw
from ddplang.ir.domains import Points
from ddplang.ir.model import Variable
from ddplang.plan import factors
from ddplang.plan import update as planned
from ddplang.plan.fields import suits
from ddplang.plan.sites import ATOMS, SHARED, STICKS
from ddplang.sampler.engine import Engine
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.problem import Assembly
from ddplang.sampler.updates import slice as slicing
from ddplang.sampler.updates.block_building import block_for
from ddplang.sampler.updates.carried import Carried, Shift
from ddplang.sampler.updates.combined import CombinedTerm, add_combined
from ddplang.sampler.updates.newton import SIZE_CLASSES, NewtonBlock
from ddplang.sampler.updates.update import Focus, Pieces, Scan, Term, Update, in_turn
from ddplang.symbolic.expr import Expr

# A normal block factors a matrix with a row for each coordinate. Coefficients gain more than levels from being drawn
# together, so more of them are. A Newton proposal of more than a few dozen numbers seldom passes.
MAX_BLOCK, MAX_COEFFICIENTS, MAX_PROPOSED = 150, 300, 80
_LEAST_PROPOSED = 3

_MODULES = {
    "linear_block": "linear",
    "newton_block": "newton",
    "slice_sample": "slice",
    "dirichlet": "dirichlet",
    **dict.fromkeys(("walk_cuts", "shift_runs"), "cuts"),
    "normal_gamma": "normal_gamma",
    "normal_inverse_wishart": "normal_inverse_wishart",
    "collapsed": "carried",
    "shift_together": "carried",
    **dict.fromkeys(("normal_vectors", "inverse_wishart", "wishart"), "arrays"),
}
_OF_FIELDS = ("gaussian_field", "transport", "whitened")
_KNOTS_A_SWEEP = 170
_SHIFTS = 12  # together they cost less than one draw of a process by neighbours


def scan_of(engine: Assembly, planned_updates: Sequence[planned.Update], index: int) -> Scan:
    """Each has a focus of its own. The updates, with what they have tuned, are built once."""
    updates, mix = build_updates(engine, planned_updates), engine.mixtures[index]
    return Scan(updates=updates, count=len(updates), focus=Focus(chain=engine.chain, mixture=mix, table=mix.data.table))


def build_updates(engine: Assembly, updates: Sequence[planned.Update], longest: int | None = None) -> list[Update]:
    """`longest` is the most coefficients that a Newton block may propose at once, where it is a fallback."""
    found, built = [], engine.updates
    for update in (each for each in updates if suits(each, engine.design)):
        size = _size(engine, update)
        if update in built:
            found.append(built[update])
        elif update.singly and not update.has_window and _is_too_large(engine, update):
            found.append(built.setdefault(update, _in_turn(build_updates(engine, update.singly))))
        elif size and update.has_window:
            most = longest if longest is not None else MAX_PROPOSED if update.proposal else MAX_COEFFICIENTS
            found.append(built.setdefault(update, _in_windows(engine, update, range(size), most)))
        elif size and (update.partner is None or _can_be_partner(update, built.get(update.partner))):
            found.append(built.setdefault(update, _build(engine, update)))
    return found


def _size(engine: Engine, update: planned.Update) -> int:
    return sum(engine.places.length[part.variable] for part in update.parts)


def _is_too_large(engine: Engine, update: planned.Update) -> bool:
    if update.proposal:
        return _size(engine, update) > MAX_PROPOSED
    lengths = {part.variable: engine.places.length[part.variable] for part in update.parts[update.has_levels :]}
    coefficients = sum(lengths[each] for each in update.coefficients)
    return coefficients > MAX_COEFFICIENTS or sum(lengths.values()) - coefficients > MAX_BLOCK


def _can_be_partner(update: planned.Update, partner: Update | None) -> bool:
    """A block that is drawn in pieces cannot be integrated out."""
    return partner is not None and not (update.kernel == "collapsed" and isinstance(partner, Pieces))


def _in_windows(engine: Assembly, update: planned.Update, window: range, longest: int) -> Update:
    """Of the coefficients in a window of a vector, in runs of at most this many."""
    if update.proposal and longest < _LEAST_PROPOSED:
        pieces = [_build(engine, each, window) for each in _fallbacks(update)]
    elif len(window) <= longest:
        return _build(engine, update, window)
    else:
        runs = np.array_split(window, -(-len(window) // longest))
        pieces = [_build(engine, update, range(run[0], run[-1] + 1)) for run in runs]
    engine.updates |= {replace(update): piece for piece in pieces}  # so that what each tunes is kept
    return _in_turn(pieces)


def _fallbacks(update: planned.Update) -> list[planned.Update]:
    """A Newton block makes any proposals itself, so the slopes of its variables singly need no compile."""
    return [replace(each, slopes=()) for each in update.singly]


def _in_turn(pieces: list[Update]) -> Update:
    return Pieces(
        apply=in_turn.address,
        pieces=pieces,
        count=len(pieces),
        size=max((piece.size for piece in pieces), default=0),
        period=1,
        widths=np.zeros(0),
    )


def _carried(engine: Assembly, update: planned.Update, common: dict[str, Any]) -> Update:
    assert update.partner
    variable = update.partner.variables[0]
    common |= {
        "partner": engine.updates[update.partner],
        "aimed": Focus(chain=engine.chain),
        "partner_mixture": engine.mixtures[variable.mixture or 0],
        "partner_site": SHARED if variable.mixture is None else STICKS if variable.in_masses else ATOMS,
    }
    if update.kernel in _OF_FIELDS:
        return _of_field(engine, update, common)
    if not update.shift:
        return Carried(**common)
    shift = _shift_of(engine, *update.shift)
    is_sparse = isinstance(variable.domain, Points) and isinstance(engine.design.basis(variable.domain), Nearest)
    common["tries"] = _SHIFTS if is_sparse else 1
    return Shift(**common, shift=shift, shift_start=engine.places.offset[update.shift[0]], shift_count=len(shift))


def _of_field(engine: Engine, update: planned.Update, common: dict[str, Any]) -> Update:
    from ddplang.sampler.updates.field_building import field_update  # it brings in LAPACK

    return field_update(engine, update, common)


def _shift_of(engine: Engine, variable: Variable, ratio: Expr) -> np.ndarray:
    design, domain, rows = engine.design, variable.domain, np.zeros(engine.places.length[variable], int)
    if domain and (examples := design.element_rows(domain)) is not None:
        rows = examples
    if isinstance(domain, Points):
        rows = design.distinct(domain.inputs).examples[design.basis(domain).knots]
    return np.nan_to_num(design.by_row(ratio)[rows], posinf=0, neginf=0)


def _period(engine: Engine, update: planned.Update) -> int:
    """Slicing a range factors its Gaussian process at every trial, so a large one is not done every sweep."""
    knots = [
        engine.design.size_of(domain)
        for domain in engine.module.inputs.fields
        if update.partner is None and any(update.variables[0] in each.sources("variable") for each in domain.parameters)
    ]
    return 1 + max(knots, default=0) // _KNOTS_A_SWEEP


def _partition_law(engine: Engine, index: int) -> Masses:
    if not engine.plan.mixtures[index].mixture.allocations:
        return masses_of(engine, index)
    from ddplang.sampler.targets.latent_fields import LatentFields  # it brings in LAPACK

    return engine.part(LatentFields, index)


def terms_of(engine: Engine, terms: Sequence[factors.Term]) -> list[Term]:
    return [_term(engine, term) for term in terms]


def _term(engine: Engine, term: factors.Term) -> Term:
    index, routine = term.site.mixture or 0, engine.address(term.routine) if term.routine else 0
    fields: dict[str, Any] = {"routine": routine, "site": term.site.where, "kind": term.site.kind}
    fields |= {"mixture": engine.mixtures[index], "masses": (masses := _partition_law(engine, index))}
    if index in engine.plan.links:
        return CombinedTerm(**fields, combinations=masses, elsewhere=add_combined.address)
    return Term(**fields)


def _build(engine: Assembly, update: planned.Update, window: range | None = None) -> Update:
    places = np.array([each for part in update.parts for each in engine.places.of(part.variable)], np.int64)
    places, size = (places[window], len(window)) if window else (places, len(places))
    common: dict[str, Any] = {
        "period": _period(engine, update),
        "terms": terms_of(engine, update.terms),
        "term_count": len(update.terms),
        "extras": terms_of(engine, update.extras),
        "extra_count": len(update.extras),
        "size": size,
        "places": places,
    }
    module = import_module(f"ddplang.sampler.updates.{_MODULES.get(update.kernel, 'conjugate')}")
    if update.kernel not in _OF_FIELDS:  # those choose their own code
        common["apply"] = getattr(module, update.kernel).address
    if update.proposal:
        return _newton_block(engine, update, window, common)
    if update.kernel == "linear_block":
        return block_for(engine, update, window, terms_of(engine, update.constant), common)
    work = slicing.WORK * size
    common |= {"slopes": terms_of(engine, update.slopes), "slope_count": len(update.slopes), "widths": np.ones(size)}
    if update.partner:
        return _carried(engine, update, common | {"work": np.zeros(work)})
    if update.kernel == "gaussian_field":
        return _of_field(engine, update, common)
    law = update.parts[0].variable.law
    width = int(engine.design.evaluate(law.length)) if isinstance(law, ArrayLaw) else 1
    if _MODULES.get(update.kernel) == "arrays":
        width = width if isinstance(law, ArrayLaw) else size
        work = module.work_size(update.kernel, size, width)
    elif update.kernel == "normal_inverse_wishart":
        work = module.statistics_size(width) + size
    elif update.kernel == "slice_sample":
        common["places"] = places.reshape(-1, width).T.ravel()
    return Update(
        **common,
        width=width,
        together=update.together,
        whole=update.parts[0].variable.is_whole,
        exponent=update.exponent,
        work=np.zeros(work),
    )


def _newton_block(engine: Assembly, update: planned.Update, window: range | None, common: dict[str, Any]) -> Update:
    """Its fallback proposes a third as many coefficients at a time, until they are so few that slices do as well."""
    assert update.proposal
    third = common["size"] // 3
    if window:
        fallback = _in_windows(engine, update, window, third)
    else:
        fallback = _in_turn(build_updates(engine, _fallbacks(update), third))
    proposal = _build(engine, update.proposal, window)
    return NewtonBlock(**common, proposal=proposal, fallback=fallback, pass_rates=np.full(SIZE_CLASSES, 0.5))
