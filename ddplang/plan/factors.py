"""The log posterior as a list of factors, each with the place where it applies."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ddplang.analysis.ranges import Ranges
from ddplang.analysis.sticks import pitman_yor
from ddplang.families.base import Distribution
from ddplang.families.multivariate import ArrayLaw, Elliptical
from ddplang.families.positive import LogNormal
from ddplang.ir.categories import Cuts
from ddplang.ir.combinations import Combination
from ddplang.ir.likelihood import Piece, copies_in_unit, first_in_unit, head_pieces, log_stored_density, row_pieces
from ddplang.ir.model import HeadComponent, Mixture, Program, Unobserved, Variable
from ddplang.ir.units import is_sampled
from ddplang.plan import sites
from ddplang.plan.routines import Add, Routine, Scope
from ddplang.symbolic.expr import ELEMENT, ONE, ZERO, Expr, call, exp, log, log1m, number, substitute, where

# Under `masses by`, for how many draws from the mixture's own masses a unit stands. The sampler fills it in.
TABLES = Expr("argument", data="tables")


@dataclass(frozen=True)
class Site:
    where: int
    mixture: int | None = None
    kind: int = 0


@dataclass(frozen=True)
class Factor:
    site: Site
    value: Expr
    over: Scope = None
    only_if: Expr = ONE
    prior_of: Variable | None = None
    normal: tuple[Elliptical, Any, Any] | None = None
    is_kernel: bool = False
    across: tuple[Expr, ...] = ()

    def __str__(self) -> str:
        if self.site.where == sites.PARTITION:
            return "the probability of the partition"
        return f"the prior of {self.prior_of}" if self.prior_of else "the likelihood"

    def floored(self, value: Expr) -> Expr:
        """From a start that the data rule out, a finite penalty for each such row shows the way back."""
        return call("floored", value) if self.is_kernel else value

    def add(self, index: Expr | int, value: Expr) -> Add:
        return Add(number(index), value, self.over, self.only_if, self.across)


@dataclass(frozen=True)
class Term:
    site: Site
    routine: Routine | None  # the runtime itself works out a partition's probability


def components_of(program: Program) -> tuple[Mixture, ...]:
    """A model with no mixture is sampled as one of a fixed component. Combinations follow the declared mixtures."""
    span, hidden = program.kernels[0].span, [_keeping(each, program) for each in program.combinations]
    return (*program.mixtures, *hidden) or (Mixture("", 0, None, (HeadComponent("", ONE, span),), None, None, span),)


def _keeping(combination: Combination, program: Program) -> Mixture:
    nest = program.nest_of(combination.index)
    assert nest
    members = [program.mixtures[index] for index in nest.mixtures if index in combination.members]
    home = None if combination.home is None else program.mixtures[combination.home]
    name = f"{home.name} by " if home else "by "
    name += " and ".join(each.name for each in members if each is not home)
    return Mixture(
        name, combination.index, members[-1].per, (), None, None, members[-1].span, combination=combination, home=home
    )


def of_kind(value: Expr, mixture: Mixture, kind: int) -> Expr:
    return substitute(value, {mixture.kind: number(kind)})


def piece_of_kind(piece: Piece, mixture: Mixture, kind: int) -> Piece:
    normal = piece.normal and (piece.normal[0].mapped(lambda entry: of_kind(entry, mixture, kind)), *piece.normal[1:])
    return replace(piece, value=of_kind(piece.value, mixture, kind), normal=normal)


def prior_factor(variable: Variable, mixtures: Sequence[Mixture]) -> Factor:
    """The density of the stored numbers."""
    law, normal, over = variable.law, None, None
    if isinstance(law, Distribution):
        value, over = log_stored_density(law.finite, variable, variable.stored), variable.domain
        if isinstance(over, Cuts):
            value += over.log_sorted(variable.stored)
    elif isinstance(law, ArrayLaw):
        law, x, over = law.finite, variable.value_at(ELEMENT), variable.levels
        value, normal = law.log_density(x), (law, x, law.filled_with(ONE)) if isinstance(law, Elliptical) else None
    else:
        value = law.log_density(variable.leaf)
    site = Site(sites.SHARED)
    if variable.mixture is not None:
        home = variable.combination.home if variable.combination else variable.mixture
        tail = 0 if home is None else len(mixtures[home].head)
        site = Site(sites.STICKS if variable.in_masses else sites.ATOMS, variable.mixture, tail)
    return Factor(site, value, over, prior_of=variable, normal=normal)


def _idle_factor(variable: Variable, unobserved: Unobserved) -> Factor:
    """An element that no sampled row reads is never used. It gets a law of the simplest form, so that it stays put."""
    x = variable.stored
    value = {"identity": -0.5 * x**2, "log": x - exp(x), "logit": log(call("logistic", x)) + log(call("logistic", -x))}
    chosen = value["identity" if isinstance(variable.law, LogNormal) else variable.scale]
    is_idle = 1 - unobserved.rows * is_sampled(unobserved.domain)
    return Factor(Site(sites.SHARED), where(is_idle, chosen, 0), variable.domain, prior_of=variable)


class Posterior:
    def __init__(self, program: Program, ranges: Ranges, use_urns: bool = True, pieces: Sequence[Piece] = ()) -> None:
        """`pieces` may give the rows' terms in other coordinates."""
        self.program, self.ranges, self.pieces = program, ranges, pieces or row_pieces(program)
        self.mixtures = components_of(program)
        self.urns = [self._urn(mixture, use_urns) for mixture in self.mixtures]
        # An urn's sticks are integrated out.
        self.variables = [v for v in program.variables if not (v.in_masses and self.urns[v.mixture or 0])]
        idle = {variable: _idle_factor(variable, each) for each in program.unobserved for variable in each.variables}
        self.factors = [idle.get(variable) or prior_factor(variable, self.mixtures) for variable in self.variables]
        for mixture, urn in zip(self.mixtures, self.urns, strict=True):
            self.factors += self._mixture_factors(mixture, urn)

    def _urn(self, mixture: Mixture, is_wanted: bool) -> tuple[Expr, Expr] | None:
        """An inner mixture is summed over its listed components, and an urn with a discount has too many to list."""
        tail, nest = mixture.tail, self.program.nest_of(mixture.index)
        if tail and tail.concentration:  # its sticks end the list
            return pitman_yor(tail, self.ranges)
        if tail is None or tail.combination or mixture.allocations or not (is_wanted or tail.components):
            return None
        urn, is_inner = pitman_yor(tail, self.ranges), nest and nest.outside(mixture.index)
        return None if urn and is_inner and urn[1] is not ZERO and not tail.components else urn

    def _mixture_factors(self, mixture: Mixture, urn: tuple[Expr, Expr] | None) -> list[Factor]:
        # A sum over rows counts every copy, but a unit picks its component once.
        factors, tail, copies = [], len(mixture.head), copies_in_unit(self.program)
        tables = TABLES if mixture.levels else ONE
        for kind in mixture.kinds:
            site = Site(sites.ROWS, mixture.index, kind)
            for piece in (piece_of_kind(piece, mixture, kind) for piece in self.pieces):
                factors.append(Factor(site, piece.value, "rows", piece.only_if, None, piece.normal, True, piece.across))
            factors += [
                Factor(site, piece.value / copies, "rows", piece.only_if) for piece in head_pieces(mixture, kind)
            ]
            if mixture.levels_cover_head:
                factors.append(Factor(site, mixture.log_share(kind) * tables / copies, "rows", first_in_unit(mixture)))
        parameters = [*(urn or ()), *(level.concentration for level in mixture.levels)]
        parameters += filter(None, [mixture.tail and mixture.tail.concentration])
        if mixture.allocations:
            parameters = [*mixture.sticks, *mixture.allocations.points.parameters]
        if parameters:
            factors.append(Factor(Site(sites.PARTITION, mixture.index, tail), Expr("partition", *parameters)))
        if mixture.tail and not (urn or mixture.allocations):
            for site_kind, value in ((sites.WON, log(mixture.tail.stick)), (sites.LOST, log1m(mixture.tail.stick))):
                site = Site(site_kind, mixture.stick_owner, tail)
                factors.append(Factor(site, value * tables / copies, "rows", first_in_unit(mixture)))
        return factors

    def touching(self, variables: Collection[Variable]) -> list[Factor]:
        """The factors that involve any of these variables, which have one owner."""
        owner = next(iter(variables)).mixture
        # Each mixture lists the kernel for its own rows, so a shared variable reads it from just one.
        through = self.mixtures[-1].index if owner is None else owner
        return [
            factor
            for factor in self.factors
            if (factor.prior_of in variables or not factor.value.sources("variable").isdisjoint(variables))
            and (not factor.is_kernel or factor.site.mixture == through)
        ]


def as_terms(name: str, purpose: str, statements: Iterable[tuple[Factor, Add]]) -> tuple[Term, ...]:
    """One routine for each site."""
    by_site: dict[Site, list[Add]] = {}
    for factor, statement in statements:
        if statement.value is not ZERO:
            by_site.setdefault(factor.site, []).append(statement)
    terms = []
    for site, adds in by_site.items():
        routine = Routine(f"{name}_{sites.SITE_NAMES[site.where].lower()}", purpose, site.mixture, tuple(adds))
        terms.append(Term(site, None if site.where == sites.PARTITION else routine))
    return tuple(terms)


def joint_terms(variable: Variable, factors: Sequence[Factor]) -> tuple[Term, ...]:
    statements = [(factor, factor.add(ZERO, factor.floored(factor.value))) for factor in factors]
    return as_terms(f"joint_{variable.name}", "All of the log posterior that the move can change.", statements)
