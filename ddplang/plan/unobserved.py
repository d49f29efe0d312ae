"""Plans for latent draws and drawn covariates: their own updates, and the part of a sweep that holds them standardised.

Given its value, a unit says much about its law's parameters and about its component, however little its rows do. So
the values are turned into the standard numbers of `ir.transport` while units are reallocated and those parameters are
updated once more (Yu and Meng 2011). Where the law and the rows are normal, the posterior of those numbers does not
depend on the parameters or the component, so that holding them is the same as integrating the values out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ddplang.families.base import Distribution
from ddplang.ir.dependence import mixtures_in
from ddplang.ir.entry import entering
from ddplang.ir.joint import GaussianProcess, known_array
from ddplang.ir.likelihood import Piece, head_pieces, kernel_pieces, label_pieces, unobserved_piece
from ddplang.ir.model import Mixture, Program, Unobserved, Variable
from ddplang.ir.transport import Site as NormalSite
from ddplang.ir.transport import is_unbounded, likelihood_of, site_numbers, transport_of
from ddplang.ir.units import counts_once, is_by_row, units_of
from ddplang.ir.unobserved import mapped
from ddplang.plan import sites
from ddplang.plan.choosing import CARRIED, LINEAR, NEWTON, plan_updates
from ddplang.plan.factors import Factor, Posterior, Site, Term, as_terms, of_kind, piece_of_kind
from ddplang.plan.routines import Draw, Routine, by_row, size_of
from ddplang.plan.update import Update
from ddplang.symbolic.expr import KEY, ONE, ZERO, Expr, call, exp, fold, item, maximum, substitute, total, where
from ddplang.symbolic.operators import declare

declare("tuned", known=False, code="{}")  # an array that each chain fills in during warm-up

_MOST_COEFFICIENTS = 8
_MOST_LEVELS = 8  # of a whole value that a uniform number stands for


@dataclass(frozen=True)
class Block:
    """One unobserved value or vector that is standardised."""

    unobserved: Unobserved
    density: tuple[Term, ...]  # of each element's standard numbers; none if the values are drawn exactly
    width: int  # of a site
    sites: Expr  # the array of them,
    site_terms: tuple[Term, ...]  # and what a sweep says of them; none if they are not used


@dataclass(frozen=True)
class UnobservedPlan:
    """The terms of a change of form give each element's new number, and then 1 if any row has that element."""

    drawn: tuple[Update, ...]  # exactly, or as whole numbers
    sliced: tuple[Update, ...]
    standardise: tuple[Term, ...]
    restore: tuple[Term, ...]
    # The log likelihood of the responses. Where it can and must be summed over the last mixture, by kind of component.
    kernels: tuple[Term, ...]
    summed_kernels: tuple[Routine, ...]
    blocks: tuple[Block, ...]
    standard: Posterior  # in that form
    # In standard form, for each mixture:
    log_likelihoods: tuple[tuple[Routine, ...], ...]
    location_updates: tuple[tuple[Update, ...], ...]
    shared_updates: tuple[Update, ...]

    @property
    def updates(self) -> list[Update]:
        return [
            *self.drawn,
            *self.sliced,
            *(each for own in self.location_updates for each in own),
            *self.shared_updates,
        ]

    def routines(self) -> Iterator[Routine]:
        """Besides those of its updates."""
        of_blocks = (term for block in self.blocks for term in block.density + block.site_terms)
        yield from (
            term.routine for term in (*self.standardise, *self.restore, *self.kernels, *of_blocks) if term.routine
        )
        yield from (routine for own in (*self.log_likelihoods, self.summed_kernels) for routine in own)


class _Form(NamedTuple):
    """Of one block: its stored numbers from the standard ones, the reverse, and the term that replaces its law's."""

    stored: Sequence[Expr]
    standard: Sequence[Expr]
    piece: Piece


def _site_array(unobserved: Unobserved) -> Expr:
    return known_array("sites", unobserved)


def _counted(unobserved: Unobserved) -> Expr:
    return unobserved.rows * counts_once(unobserved.domain)


def _can_follow(unobserved: Unobserved, mixture: Mixture, program: Program) -> bool:
    """Whether all the rows of an element are in one component, which has a value for each location."""
    is_whole = is_by_row(unobserved.domain) or bool(mixture.per and unobserved.domain == units_of(mixture.per))
    is_plain = not (mixture.head or mixture.allocations or program.nest_of(mixture.index))
    return is_whole and is_plain and bool(mixture.tail and not mixture.tail.null)


def _coefficients(posterior: Posterior, unobserved: Unobserved, sliced: Collection[Variable]) -> list[Expr]:
    """The numbers that a latent draw makes way for: locations, and shared ones that cannot be drawn exactly with it.

    Given its subjects' intercepts, the effect of a treatment would hardly move, and nor would a subject's component.
    """
    program = posterior.program
    if unobserved.limits or not is_unbounded(unobserved):
        return []
    followed = (each.index for each in program.mixtures if _can_follow(unobserved, each, program))
    owners = [*followed, *[None] * (unobserved.variables[0] in sliced)]
    read = likelihood_of(program, unobserved).sources("variable")
    own = (each for owner in owners for each in program.variables if each in read and each.mixture == owner)
    found = [each.leaf for each in own if not (each.is_array or each.is_whole) and each.scale == "identity"]
    return found[:_MOST_COEFFICIENTS]


def _form(unobserved: Unobserved, earlier: dict[Expr, Expr], coefficients: Sequence[Expr]) -> _Form:
    """`earlier` has the stored numbers of the blocks that it reads."""
    own, reads = (
        replace(unobserved, law=mapped(unobserved.law, partial(substitute, replacements=earlier))),
        unobserved.reads,
    )
    piece, law, position = unobserved_piece(unobserved), unobserved.law.finite, unobserved.domain.position
    if not unobserved.variables[0].is_whole:
        width, array = NormalSite.width(len(reads), len(coefficients)), Expr("tuned", _site_array(unobserved))
        there, back = (
            transport_of(each, lambda k: item(array, position * width + k), coefficients) for each in (unobserved, own)
        )
        value = substitute(piece.value, earlier | dict(zip(reads, stored := back.stored(reads), strict=True)))
        return _Form(stored, there.standard(reads), Piece(value + back.log_jacobian(reads), _counted(own)))
    assert isinstance(law, Distribution) and isinstance(own.law, Distribution)
    [read], top = reads, law.bounds[1].value
    if top is None or top >= _MOST_LEVELS or not mixtures_in(law.arguments):
        return _Form(reads, reads, replace(piece, value=substitute(piece.value, earlier)))
    # A uniform number picks the level whose part of the cdf it falls in, so its density takes the place of the law's.
    level = total(exp(own.law.finite.log_cdf(ZERO + k)) < read for k in range(int(top)))
    uniform = call("draw_uniform", fold(fold(KEY, len(earlier)), position))
    standard = exp(law.log_cdf(read - 1)) + uniform * exp(law.log_density(read))
    limits = substitute(piece.value, earlier | {read: level}) if own.limits else ZERO
    return _Form(
        [level], [standard], Piece(limits - own.law.finite.log_density(level) * bool(own.limits), _counted(own))
    )


def _over_rows(name: str, purpose: str, posterior: Posterior, adds: Iterable[tuple[Expr, Piece]]) -> tuple[Term, ...]:
    mixture, statements = posterior.mixtures[-1], []
    for index, piece in adds:
        for kind in mixture.kinds:
            value = of_kind(piece.value, mixture, kind)
            factor = Factor(Site(sites.ROWS, mixture.index, kind), value, "rows", piece.only_if, across=piece.across)
            statements.append((factor, factor.add(index, value)))
    return as_terms(name, purpose, statements)


def _change_of_form(name: str, posterior: Posterior, numbers: Iterable[Sequence[Expr]]) -> tuple[Term, ...]:
    adds, first = [], ZERO
    for unobserved, own in zip(posterior.program.unobserved, numbers, strict=True):
        for number in own:
            place, counted = 2 * (first + unobserved.domain.position), _counted(unobserved)
            adds += [(place, Piece(number, counted)), (place + 1, Piece(ONE, counted))]
            first += size_of(unobserved.domain)
    return _over_rows(name, "Each element's number in the other form, and that it has one.", posterior, adds)


def _block(
    unobserved: Unobserved, posterior: Posterior, pieces: Sequence[Piece], coefficients: Sequence[Expr]
) -> Block:
    name, position, variables = unobserved.variables[0].name, unobserved.domain.position, set(unobserved.variables)
    own = [each for each in pieces if not variables.isdisjoint(each.value.sources("variable"))]
    floored = [replace(each, value=where(unobserved.rows, call("floored", each.value), 0)) for each in own]
    density = _over_rows(f"standard_{name}", "Each element's log density.", posterior, ((position, e) for e in floored))
    numbers = site_numbers(posterior.program, unobserved, coefficients) if is_unbounded(unobserved) else []
    adds = ((position * len(numbers) + k, Piece(each, unobserved.rows)) for k, each in enumerate(numbers))
    return Block(
        unobserved,
        density,
        NormalSite.width(len(variables), len(coefficients)),
        _site_array(unobserved),
        _over_rows(f"site_{name}", "Each element's site.", posterior, adds),
    )


def plan_unobserved(posterior: Posterior, without: Collection[str]) -> UnobservedPlan:
    program, stored, forms = posterior.program, dict[Expr, Expr](), []
    own = [variable for each in program.unobserved for variable in each.variables]
    singly = [update for each in own for update in plan_updates([each], posterior, {*without, LINEAR, NEWTON, CARRIED})]
    sliced = [each for each in singly if each.kernel == "slice_sample" and not each.variables[0].is_whole]
    inexact = {each.variables[0] for each in sliced}
    coefficients = {each: _coefficients(posterior, each, inexact) for each in program.unobserved}
    for unobserved in program.unobserved:
        forms.append(_form(unobserved, stored, coefficients[unobserved]))
        stored |= dict(zip(unobserved.reads, forms[-1].stored, strict=True))
    kernels = kernel_pieces(program)
    pieces = [replace(each, value=substitute(each.value, stored), normal=None) for each in kernels]
    # Masked, these share a loop with the kernels, and so the work of the change of form.
    pieces += [Piece(where(form.piece.only_if, form.piece.value, 0)) for form in forms]
    standard = Posterior(program, posterior.ranges, "urn" not in without, pieces)

    laws = (each.law for each in program.unobserved if not (each.limits or each.variables[0].is_whole))
    read = {variable for law in laws for each in law.arguments for variable in each.sources("variable")}
    read |= {leaf.data for each in coefficients.values() for leaf in each}
    moved = [
        each for each in posterior.variables if each in read - {*own} and not isinstance(each.law, GaussianProcess)
    ]

    def updates_of(owner: int | None) -> tuple[Update, ...]:
        return plan_updates([each for each in moved if each.mixture == owner], standard, {*without, CARRIED})

    exact = {each for each in program.unobserved if inexact.isdisjoint(each.variables)}
    continuous = (each for each in program.unobserved if not each.variables[0].is_whole)
    last = posterior.mixtures[-1]
    is_summed = last.index in mixtures_in(each.value for each in kernels)
    is_summed &= not (program.nests or last.allocations or entering(program))
    return UnobservedPlan(
        tuple(each for each in singly if each not in sliced),
        tuple(sliced),
        _change_of_form("standardise", posterior, (form.standard for form in forms)),
        _change_of_form("restore", posterior, (form.stored for form in forms)),
        () if is_summed else _over_rows("kernels", "Their log likelihood.", posterior, ((ZERO, e) for e in kernels)),
        _log_likelihoods("kernels", last, kernels) if is_summed else (),
        tuple(_block(each, posterior, () if each in exact else pieces, coefficients[each]) for each in continuous),
        standard,
        tuple(_log_likelihoods("standard_likelihood", mixture, pieces) for mixture in posterior.mixtures),
        tuple(updates_of(mixture.index) for mixture in posterior.mixtures),
        updates_of(None),
    )


def _log_likelihoods(name: str, mixture: Mixture, pieces: Sequence[Piece]) -> tuple[Routine, ...]:
    routines = []
    for kind in mixture.kinds:
        own = [
            *(piece_of_kind(each, mixture, kind) for each in pieces),
            *head_pieces(mixture, kind),
            *label_pieces(mixture, kind),
        ]
        routines.append(by_row(f"{name}_{mixture.name}", "Each row's, in one component.", mixture.index, own))
    return tuple(routines)


def with_normal_latents(
    shared: Sequence[Variable], posterior: Posterior, without: Collection[str], partners: Sequence[Update]
) -> tuple[Update, ...]:
    """The updates of the shared variables. Latent draws that are normal given the rest may join their blocks."""
    latent = [variable for each in posterior.program.unobserved if not each.limits for variable in each.variables]
    singly = (update for each in latent for update in plan_updates([each], posterior, {*without, NEWTON, CARRIED}))
    normal = [variable for update in singly if update.exact for variable in update.variables]
    updates = plan_updates([*normal, *shared], posterior, without, partners)
    return tuple(each for each in updates if not set(each.variables) <= set(normal))


def with_stand_ins(draws: Routine, program: Program) -> Routine:
    """An unobserved value has no law until its row has a component. It starts as standard numbers of 0."""
    return replace(
        draws, statements=(*draws.statements, *(each for part in program.unobserved for each in _stand_ins(part)))
    )


def _stand_ins(unobserved: Unobserved) -> Iterator[Draw]:
    law, least = unobserved.law, ZERO
    if isinstance(law, Distribution) and law.discrete:  # it may have no other form
        for bound in (law.bounds[0], *(unobserved.limits or ())[:1]):
            least = maximum(least, -call("floor", -bound)) if bound.known else least
    return (Draw(variable, (least,)) for variable in unobserved.variables)
