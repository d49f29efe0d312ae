"""The law of a response given the others that a point names, with all the rest integrated out.

Within a component, a row's values are drawn in order. One that is given weighs the component by its likelihood. One
that is not becomes a function of a node of `quadrature`: a normal one is its mean plus a multiple of a standard normal
number. Giving a value that is a straight line in those numbers is a step of a Kalman filter, after which the others
are straight lines still. So normal values that meet in sums need no nodes at all.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from ddplang.design.design import Design
from ddplang.diagnostics import UsageError
from ddplang.families.base import Distribution
from ddplang.families.modifiers import Spike
from ddplang.families.multivariate import Elliptical, MvNormal
from ddplang.families.positive import LogNormal
from ddplang.families.symmetric import Normal
from ddplang.ir.dependence import Giver, ancestors, in_order, mixtures_in, modelled_covariates, with_ancestors
from ddplang.ir.likelihood import among, entry_given, joint_log_density, marginal
from ddplang.ir.model import Column, Kernel, Program, Unobserved
from ddplang.ir.transport import Spanning, off_scale
from ddplang.ir.units import ROW, is_by_row, is_sampled
from ddplang.ir.unobserved import filled_values, mapped, with_values
from ddplang.posterior.quadrature import LINE, NORMAL, WHOLE, Integral, kind_of, node_column
from ddplang.symbolic.algebra import slopes
from ddplang.symbolic.arrays import cholesky
from ddplang.symbolic.expr import NEG_INF, ONE, ZERO, Expr, equal, exp, log, substitute, total, walk, where

_MOST_OF_SETS = 50  # each is compiled code of its own


@dataclass(frozen=True)
class PointMass(Distribution):
    """A value that a component and the nodes settle, as a location is."""

    value: Expr
    whole: bool = False

    @property
    def discrete(self) -> bool:
        return self.whole

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return (self.value,)

    @property
    def finite(self) -> PointMass:
        return self

    def log_inside(self, x: Expr) -> Expr:
        return where(equal(x, self.value), 0, NEG_INF)

    def log_cdf(self, x: Expr) -> Expr:
        return where(self.value <= x, 0, NEG_INF)

    def log_survival(self, x: Expr) -> Expr:
        return where(self.value > x, 0, NEG_INF)

    def mean_between(self, low: Expr, high: Expr) -> Expr:
        return self.value

    def variance(self) -> Expr:
        return ZERO


def reads_of(giver: Giver) -> tuple[Expr, ...]:
    return giver.reads if isinstance(giver, Unobserved) else tuple(column.leaf for column in giver.columns)


def _is_short_normal(law: object) -> TypeGuard[MvNormal]:
    return isinstance(law, MvNormal) and not law.is_looped


def _known_entries(reads: Sequence[Expr], values: Mapping[Expr, Expr]) -> dict[int, Expr]:
    return {place: values[read] for place, read in enumerate(reads) if read in values}


def given_in(design: Design, completed: Program, asked: Collection[str]) -> dict[Expr, Expr]:
    """The responses that a design holds, besides those that are asked about.

    One that holds those too is made of whole fitted rows, and gives only their covariates. In rows that keep their
    fitted numbers, a blank has each draw's own value.
    """
    program, filled = design.program, filled_values(completed) if design.has(ROW.leaf) else {}
    held = {each for kernel in program.kernels if kernel.how != "between" for each in kernel.columns}
    if not design.columns.values.keys().isdisjoint(asked):
        held &= modelled_covariates(program)
    given = (
        each.leaf for each in program.columns if each in held and each.name in design.columns.values.keys() - asked
    )
    return {read: filled.get(read, read) for read in given}


def require_whole_sets(program: Program, nodes: Iterable[Expr], recorded: Collection[Expr]) -> None:
    """A loop over a set reads its columns from the table, so none of them can be drawn."""
    read = {column for node in nodes for column in node.sources("column")}
    for column in (each for each in program.columns if each.owner in read and each in program.responses):
        if column.leaf not in recorded:
            raise UsageError(
                f"`{column.name}` is not given, and drawing or integrating out the columns of a set that a kernel "
                "reads is not built; give them all"
            )


class Conditional:
    """`values` has a form for each response and latent draw that is `given`, or that those or `wanted` depend on."""

    def __init__(self, design: Design, given: Mapping[Expr, Expr], wanted: Iterable[Expr], of_new_unit: bool = False):
        program, wanted = design.program, list(wanted)
        self.design, self.given, self.of_new_unit = design, given, of_new_unit
        self.values: dict[Expr, Expr] = {}
        self.log_weights: list[Expr] = []
        self.nodes: dict[Column, int | None] = {}
        givers = ancestors(program, [*wanted, *given])
        if sum(isinstance(each, Kernel) and each.written is not None for each in givers) > _MOST_OF_SETS:
            raise UsageError(
                f"a density or a condition can take {_MOST_OF_SETS} columns of a set; for whole rows, use "
                "`log_likelihood`, `assign` or `predict`"
            )
        require_whole_sets(program, with_ancestors(program, [*wanted, *given]), given)
        self.needed = set(walk(*wanted, *given, *(each for giver in givers for each in giver.law.arguments)))
        for number, giver in enumerate(in_order(program)):
            if giver in givers:
                self._take(giver, number)

    def resolved(self, node: Expr) -> Expr:
        return with_values(node, {read: value for read, value in self.values.items() if read is not value})

    def integral(self, relative: bool = True) -> Integral:
        """If it is `relative` to the sum of its weights, it leaves out what weighs all components and nodes alike."""
        kept = [each for each in self.log_weights if not relative or mixtures_in([each]) or self._nodes_in([each])]
        return Integral(total(kept), tuple(self.nodes), tuple(self.nodes.values()))

    def _nodes_in(self, roots: Iterable[Expr], kind: str | None = None) -> list[Expr]:
        read = {column for root in roots for column in root.sources("column")}
        return [node.leaf for node in self.nodes if node in read and kind in (None, kind_of(node))]

    def _node(self, kind: str, tag: object, size: int | None = None) -> Expr:
        self.nodes[column := node_column(kind, tag)] = size
        return column.leaf

    # Each giver in turn

    def _take(self, giver: Giver, number: int) -> None:
        reads, law = reads_of(giver), mapped(giver.law.finite, self.resolved)
        entries = sorted(
            (k for k, read in enumerate(reads) if read in self.needed), key=lambda k: reads[k] not in self.given
        )
        is_fitted = self._is_fitted(giver)
        if is_fitted is ONE:
            return
        if isinstance(law, Normal | LogNormal) or _is_short_normal(law):
            self._take_normal(giver, law, entries, number)
        elif isinstance(law, Elliptical):
            self._take_vector(giver, law, entries, number)
        elif not isinstance(law, Distribution) and all(read in self.given for read in reads):
            self.values |= {read: self.given[read] for read in reads}
            self.log_weights.append(joint_log_density(law, tuple(self.given[read] for read in reads)))
        else:
            for k in entries:
                self._take_scalar(
                    giver, reads[k], law if isinstance(law, Distribution) else self._margin(giver, entries), number
                )
        if is_fitted is not ZERO:
            self.values |= {read: where(is_fitted, read, self.values[read]) for read in reads if read in self.values}

    def _is_fitted(self, giver: Giver) -> Expr:
        """The rows that name a unit whose own latent draw the fit has."""
        if isinstance(giver, Kernel) or self.of_new_unit or is_by_row(giver.domain):
            return ZERO
        if not self.design.has(marks := is_sampled(giver.domain)):
            return ZERO
        rows = self.design.by_row(marks)
        return ONE if rows.all() else marks if rows.any() else ZERO

    def _margin(self, giver: Giver, entries: Sequence[int]) -> Distribution:
        assert isinstance(giver, Kernel)
        if len(entries) > 1 or (law := marginal(giver, giver.names[entries[0]])) is None:
            names = " and ".join(f"`{giver.names[k]}`" for k in entries)
            raise UsageError(f"the law of {names} apart from the rest of this `{giver.law.name}` is not built")
        return mapped(law.finite, self.resolved)

    def _take_scalar(self, giver: Giver, read: Expr, law: Distribution, number: object) -> None:
        is_latent = isinstance(giver, Unobserved)
        if read in self.given:
            stored = self.given[read]
            self.values[read] = stored
            self.log_weights.append(law.log_density(off_scale(law, stored) if is_latent else stored))
        elif law.discrete:
            top = self.design.fitted.number(law.bounds[1])
            size = None if top is None or top > 1000 else int(top) + 1
            if is_latent:
                self.values[read] = self._node(WHOLE, number, size)
            else:
                self.values[read], self.nodes[read.data] = read, size
            self.log_weights.append(law.log_density(self.values[read]))
        elif isinstance(law, Spike):
            raise UsageError(f"integrating out `{read.data.name}`, which has a spike, is not built; name it in `at`")
        else:
            spanning, node = Spanning(law), [self._node(LINE, number)]
            [stored], log_jacobian = spanning.stored(node), spanning.log_jacobian(node)
            self.values[read] = stored if is_latent else off_scale(law, stored)
            self.log_weights.append(law.log_on_scale(off_scale(law, stored)) + log_jacobian)

    def _take_vector(self, giver: Giver, law: Elliptical, entries: list[int], number: int) -> None:
        """Those of its entries that are given weigh the component. Each other follows from those before it."""
        reads = reads_of(giver)
        self.values |= {read: self.given[read] for read in reads if read in self.given}
        if known := _known_entries(reads, self.values):
            self.log_weights.append(among(law, list(known)).log_density(tuple(known.values())))
        for k in (k for k in entries if reads[k] not in self.given):
            own = entry_given(law, k, _known_entries(reads, self.values))
            self._take_scalar(giver, reads[k], own, (number, k))

    def _take_normal(self, giver: Giver, law: Normal | LogNormal | MvNormal, entries: list[int], number: int) -> None:
        reads, noises = reads_of(giver), [self._node(NORMAL, (number, k)) for k in range(len(entries))]
        if isinstance(law, MvNormal):
            means = [law.mean[k] for k in entries]
            root = cholesky(tuple(tuple(law.cov[i][j] for j in entries) for i in entries))
        else:
            means, root = [law.mean_], ((law.sd,),)
        # A latent draw is kept as its log already.
        in_logs = isinstance(law, LogNormal) and isinstance(giver, Kernel)
        for k, mean, row in zip(entries, means, root, strict=True):
            form = mean + total(a * b for a, b in zip(row, noises, strict=True))
            self.values[reads[k]] = exp(form) if in_logs else form
        for read, own in (
            (reads[k], noise) for k, noise in zip(entries, noises, strict=True) if reads[k] in self.given
        ):
            form, value = (log(each) if in_logs else each for each in (self.values[read], self.given[read]))
            self._observe(form, value, own)
            self.values[read] = self.given[read]
            if isinstance(law, LogNormal):
                self.log_weights.append(-value)

    def _observe(self, form: Expr, value: Expr, own: Expr) -> None:
        """Moves the standard normal numbers to their law given the value of a form, by Matheron's rule."""
        line = self._line(form) or self._line(form, [own])
        assert line
        intercept, found = line
        variance = total(slope**2 for slope in found.values())
        moved = {z: z + slope * (value - form) / variance for z, slope in found.items()}
        if len(found) == 1:
            moved = {z: (value - intercept) / slope for z, slope in found.items()}
        self.values = {read: substitute(each, moved) for read, each in self.values.items()}
        self.log_weights = [substitute(each, moved) for each in self.log_weights]
        self.log_weights.append(Normal(intercept, variance**0.5).log_inside(value))

    def _line(self, form: Expr, noises: list[Expr] | None = None) -> tuple[Expr, dict[Expr, Expr]] | None:
        """The intercept and slopes of a straight line in the standard normal numbers."""
        found = slopes(form, self._nodes_in([form], NORMAL) if noises is None else noises)
        return None if found is None else (found.pop(ONE, ZERO), found)

    # Closed forms

    def collapsed(self, law: Distribution) -> Distribution:
        """The same mixture over the nodes, with as many of the standard normal ones integrated out as can be."""
        noises = self._nodes_in(law.arguments, NORMAL)
        if not noises or set(noises) & set(self._nodes_in(self.log_weights)):
            return law
        family, first = type(law), law.arguments[0]
        if isinstance(law, PointMass):
            family, first = (LogNormal, first.args[0]) if first.op == "exp" else (Normal, first)
        if (
            family in (Normal, LogNormal)
            and not self._nodes_in(law.arguments[1:], NORMAL)
            and (line := self._line(first))
        ):
            return family(line[0], total(each**2 for each in (*law.arguments[1:], *line[1].values())) ** 0.5)
        lines = {node: self._line(node) for node in walk(*law.arguments) if self._nodes_in([node], NORMAL)}
        largest = [
            node for node in walk(*law.arguments, stop=lambda node: bool(lines.get(node, True))) if lines.get(node)
        ]
        if len(noises) == 1 or len(largest) > 1 or not (line := lines[largest[0]]):
            return law
        single = line[0] + total(slope**2 for slope in line[1].values()) ** 0.5 * noises[0]
        return mapped(law, lambda each: substitute(each, {largest[0]: single}))


def conditional_law(
    design: Design, given: Mapping[Expr, Expr], law: Distribution, own: Expr | None
) -> tuple[Distribution, Distribution, Integral]:
    """`law` is that of the value `own`, given its parents; or with no such value, a point mass.

    Gives the law at each node, the same with as few nodes as will do, and the integral over them.
    """
    program = design.program
    for giver in ancestors(program, [own] if own else [])[-1:]:
        reads, whole = reads_of(giver), giver.law.finite
        if own and giver in ancestors(program, given):  # something that is given tells of it
            law, is_told_by_others = PointMass(own, law.discrete), giver in ancestors(program, given.keys() - reads)
            if isinstance(whole, Elliptical) and not (is_told_by_others or _is_short_normal(whole)):
                law = entry_given(whole, reads.index(own), _known_entries(reads, {read: read for read in given}))
    is_latent = bool(own and own.sources("variable"))
    conditional = Conditional(design, given, law.arguments, of_new_unit=is_latent and isinstance(law, PointMass))
    law = mapped(law, conditional.resolved)
    return law, conditional.collapsed(law), conditional.integral()
