"""The rule for blocks of variables in which the log posterior is quadratic.

Its routines fill the statistics that `ddplang.sampler.updates.block` describes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ddplang.families.multivariate import MvNormal
from ddplang.ir.categories import Cuts
from ddplang.ir.domains import Axis, Levels
from ddplang.ir.model import Variable, element_of
from ddplang.plan import sites
from ddplang.plan.block_priors import prior_numbers
from ddplang.plan.factors import Factor, Posterior, Term, as_terms
from ddplang.plan.reads import COLUMN_TAG, Member, Part, Read, Slopes, member_for, quadratic_parts
from ddplang.plan.routines import Add, size_of
from ddplang.plan.update import Coordinates, Declined, Update, alone
from ddplang.symbolic.arrays import place_in
from ddplang.symbolic.expr import KEY, ONE, ZERO, Expr, scaled, substitute, total, walk, where
from ddplang.symbolic.loops import axis_of, index_of
from ddplang.symbolic.operators import declare

declare("window_start", known=False, code="m.window_start")
declare("window_size", known=False, code="m.window_size")

Statements = list[tuple[Factor, Add]]
PartsOf = Callable[[Factor, Sequence[Member]], Iterable[Part]]


@dataclass(frozen=True)
class _Layout:
    """Where each statistic goes. The `levels` of a first member that never meet have no matrix among themselves."""

    members: Sequence[Member]
    has_levels: bool
    has_window: bool

    def span(self, axis: Axis) -> tuple[Expr, Expr]:
        """Of the coefficients that are being updated."""
        start = Expr("window_start")
        return (start, start + Expr("window_size")) if self.has_window else (ZERO, axis.length)

    @cached_property
    def offsets(self) -> list[Expr]:
        sizes = [Expr("window_size")] if self.has_window else [member.size for member in self.members]
        return [total(sizes[:k]) for k in range(len(sizes) + 1)]

    @property
    def levels(self) -> Expr:
        return self.offsets[self.has_levels]

    @cached_property
    def dense(self) -> Expr:
        return total(member.size for member in self.members[1:]) if self.has_levels else self.offsets[-1]

    def place(self, read: Read) -> Expr:
        return self.offsets[read.member] + read.index - (Expr("window_start") if self.has_window else 0)

    @property
    def width(self) -> int:
        """How many numbers each level has."""
        return level_width(self.members[0].segment.parts[0].variable) if self.has_levels else 1

    def entry(self, read: Read, other: Read) -> Expr:
        size = self.offsets[-1]
        if self.has_levels and 0 in (read.member, other.member):
            if read.member == other.member:
                return size + read.index * self.width + (place_in(other.index)[1] if self.width > 1 else 0)
            read, other = (read, other) if read.member == 0 else (other, read)
        return size + self.levels * (self.width - 1) + self.place(read) * self.dense + self.place(other)

    @property
    def end(self) -> Expr:
        return self.offsets[-1] * (1 + self.dense) + self.levels * self.width

    def add(self, factor: Factor, index: Expr, value: Expr, *reads: Read) -> tuple[Factor, Add]:
        """With a loop for each read that is summed. A second over the same coefficients stops at the first."""
        loops = [read for read in reads if read.summed]
        ranges = {read.index: self.span(self.members[read.member].axis) for read in loops}  # type: ignore[arg-type]
        if len(loops) == 2 and loops[0].member == loops[1].member:
            ranges[loops[1].index] = ranges[loops[1].index][0], loops[0].index
        add = factor.add(index, value)
        return factor, replace(add, across=(*add.across, *ranges), ranges=tuple(ranges.items()))


def level_width(variable: Variable) -> int:
    """Of a process with a short vector at each level, its length; otherwise 1."""
    return int(variable.law.length.value or 1) if variable.levels and isinstance(variable.law, MvNormal) else 1


def _masked(weight: Expr, value: Expr) -> Expr:
    """A row that a branch leaves out has weight 0, and may have no finite value."""
    return scaled(weight, value) if any(node.op == "where" for node in walk(weight)) else weight * value


def _pull(coefficient: Expr, residual: Expr | None, slope: Expr) -> Expr:
    if residual is None:
        return coefficient * slope
    return ZERO if residual is ZERO else _masked(2 * coefficient, slope * residual)


def _pooled(parts: Iterable[tuple[Factor, Part]]) -> Iterator[tuple[Factor, Part]]:
    """Parts with the same sums become two, such as those of exact and censored rows, as each costs a pass."""
    pools: dict[tuple, tuple[Factor, Expr, Expr]] = {}
    for factor, (coefficient, residual, found) in parts:
        if not any(read.summed for read in found):
            yield factor, (coefficient, residual, found)
            continue
        key = factor.site, factor.over, factor.across, tuple(found.items())
        first, pull, weight = pools.get(key, (replace(factor, only_if=ONE), ZERO, ZERO))
        pull += where(factor.only_if, _pull(coefficient, residual, ONE), 0)
        pools[key] = first, pull, weight + where(factor.only_if, ZERO if residual is None else coefficient, 0)
    for (*_, found), (factor, pull, weight) in pools.items():
        yield factor, (pull, None, dict(found))
        yield factor, (weight, ZERO, dict(found))


def _gradient(layout: _Layout, factor: Factor, part: Part) -> Statements:
    coefficient, residual, found = part
    pulls = {read: _pull(coefficient, residual, slope) for read, slope in found.items()}
    return [layout.add(factor, layout.place(read), pull, read) for read, pull in pulls.items()]


def _curvature(layout: _Layout, factor: Factor, coefficient: Expr, found: Slopes) -> Statements:
    statements, reads = [], sorted(found.items(), key=lambda item: item[0].summed)
    for k, (read, slope) in enumerate(reads):
        pairs = [(read, slope, -coefficient), *((other, by, -2 * coefficient) for other, by in reads[:k])]
        pairs += [(read, slope, -2 * coefficient)] * read.summed
        for position, (other, other_slope, weight) in enumerate(pairs):
            if other.summed and position:
                index = index_of(axis_of(other.index), COLUMN_TAG)
                other, other_slope = replace(other, index=index), substitute(other_slope, {other.index: index})
            # In this order, the product with the first slope is worked out before the loop over the second.
            value = weight * slope * other_slope if read.summed else _masked(weight, slope * other_slope)
            statements.append(layout.add(factor, layout.entry(read, other), value, *dict.fromkeys([read, other])))
    return statements


def _common_weight(parts: Sequence[tuple[Factor, Part]], posterior: Posterior) -> Expr | None:
    """The weight of every row, where the curvature of a shared block is a multiple of a matrix that never changes."""
    weights = {coefficient for _, (coefficient, _, _) in parts}
    for factor, (coefficient, _, found) in parts:
        is_shared = all(leaf.op == "variable" and leaf.data.mixture is None for leaf in _unknowns(coefficient))
        is_settled = factor.only_if.known and all(slope.known and read.index.known for read, slope in found.items())
        if not (is_shared and is_settled and factor.is_kernel and factor.site.where == sites.ROWS):
            return None
        if factor.across or len(posterior.mixtures[factor.site.mixture or 0].kinds) > 1:
            return None
    return weights.pop() if len(weights) == 1 else None


def _unknowns(node: Expr) -> Iterator[Expr]:
    return (leaf for leaf in node.leaves if leaf.op == "column" or not leaf.known)


def _are_independent(member: Member, position: int, parts: Sequence[tuple[Factor, Part]]) -> bool:
    """Whether it is a free process by level, or vector, of which no factor reads two levels or elements."""
    [first, *others] = member.segment.parts
    own = [[read for read in found if read.member == position] for _, (_, _, found) in parts]
    if level_width(first.variable) > 1:
        levels = [{place_in(read.index)[0] for read in reads} for reads in own]
        return all(len(each) <= 1 and ZERO not in each for each in levels)
    if others or first.restricted or not isinstance(first.variable.domain, Levels | Axis):
        return False
    return all(len(reads) <= 1 and not any(read.summed for read in reads) for reads in own)


def _parts(members: Sequence[Member], factors: Sequence[Factor], parts_of: PartsOf) -> list[tuple[Factor, Part]]:
    return [(factor, part) for factor in factors for part in parts_of(factor, members)]


def _summed(members: Sequence[Member], parts: Sequence[tuple[Factor, Part]]) -> set[Coordinates]:
    return {members[read.member].segment.parts[0] for _, (_, _, found) in parts for read in found if read.summed}


def linear_block(members: Sequence[Member], posterior: Posterior, parts_of: PartsOf = quadratic_parts) -> Update:
    """With other `parts_of` it is only a proposal, whose priors need only be near to the true ones."""
    variables = {variable for member in members for variable in member.variables}
    if parts_of is quadratic_parts and any(isinstance(variable.domain, Cuts) for variable in variables):
        raise Declined("its entries must stay in order")
    factors = posterior.touching(variables)
    others = _parts(members, [factor for factor in factors if factor.prior_of not in variables], parts_of)
    # The priors of these are handed over as numbers, and not among the statistics.
    apart = _summed(members, others) | {
        part for member in members for part in member.segment.parts if part.restricted or member.segment.order
    }
    skipped = {each for part in apart for each in (part.variable, part.indicator) if each}
    parts = _parts(members, [factor for factor in factors if factor.prior_of in variables - skipped], parts_of) + others
    levels = next((each for k, each in enumerate(members) if _are_independent(each, k, parts)), None)
    # Processes come first, as elimination then fills in the least.
    ordered = sorted(members, key=lambda m: (m.segment.parts[0].restricted, m is not levels, m.size.op == "number"))
    position = [ordered.index(member) for member in members]
    parts = [
        (factor, (coefficient, residual, {replace(read, member=position[read.member]): s for read, s in found.items()}))
        for factor, (coefficient, residual, found) in parts
    ]
    has_window = len(members) == 1 and bool(parts) and all(read.summed for _, part in parts for read in part[2])
    layout = _Layout(ordered, levels is not None, has_window)
    update = Update("linear_block", "", "", tuple(member.segment for member in ordered), ())
    name = "_".join(segment.parts[0].variable.name for segment in update.segments)
    priors = _priors(update, layout, apart, factors, is_proposal=parts_of is not quadratic_parts)
    draws_scales = any(KEY in add.value.leaves for _, add in priors)
    statistics, constant = _statistics(layout, parts, posterior)
    title, reason = _words(update, draws_scales)
    return replace(
        update,
        title=title,
        reason=reason,
        terms=as_terms(f"normal_{name}", "The gradient and half the curvature of a quadratic log density.", statistics),
        extras=as_terms(f"prior_{name}", "The prior of each coefficient, step or spike.", priors),
        constant=as_terms(f"gram_{name}", "The rows' part of that curvature, for a weight of 1.", constant),
        exact=not (draws_scales or any(part.restricted for part in apart)),
        coefficients=frozenset(part.variable for part in _summed(members, others)),
        has_levels=layout.has_levels,
        has_window=has_window,
    )


def _statistics(
    layout: _Layout, parts: Sequence[tuple[Factor, Part]], posterior: Posterior
) -> tuple[Statements, Statements]:
    """Those that change, and those that are worked out once."""
    by_row = [(factor, part) for factor, part in parts if factor.over == "rows" and part[1] is not None]
    is_shared = layout.members[0].segment.parts[0].variable.mixture is None
    weight = _common_weight(by_row, posterior) if is_shared and _summed(layout.members, by_row) else None
    statements, constant = Statements(), Statements()
    for factor, part in _pooled(parts):
        statements += _gradient(layout, factor, part)
        if part[1] is not None and (weight is None or factor.over != "rows"):
            statements += _curvature(layout, factor, part[0], part[2])
    if weight is not None:
        for factor, part in _pooled((factor, (ONE, ZERO, found)) for factor, (_, _, found) in by_row):
            constant += _curvature(layout, factor, part[0], part[2])
        rows = replace(by_row[0][0], only_if=ONE)
        statements += [(rows, rows.add(layout.end, ONE)), (rows, rows.add(layout.end + 1, weight))]
        constant.append((rows, rows.add(layout.end, ONE)))
    return statements, constant


def _priors(
    update: Update, layout: _Layout, apart: set[Coordinates], factors: Sequence[Factor], is_proposal: bool
) -> Statements:
    statements, position = [], -layout.levels
    for tag, part in enumerate(update.parts):
        variable, domain = part.variable, part.variable.domain
        if part in apart:
            [factor] = [each for each in factors if each.prior_of is variable]
            laws = [each.law for each in (variable, part.indicator) if each]
            if any(set(update.variables) & each.sources("variable") for law in laws for each in law.arguments):
                raise Declined("its prior depends on the rest of the block")
            place, reads = position + (element_of(domain) if domain else 0), []
            if layout.has_window:
                reads = [Read(0, variable.stored.args[1], summed=True)]
                factor, place = replace(factor, over=None), layout.place(reads[0])
            numbers = enumerate(prior_numbers(part, tag, is_proposal))
            statements += [layout.add(factor, 6 * place + k, value, *reads) for k, value in numbers]
        position += size_of(domain) if domain else variable.size
    return statements


def _words(update: Update, draws_scales: bool) -> tuple[str, str]:
    title, reason = "normal block", "the log posterior is quadratic in these"
    reason += " given a scale that is drawn for each coefficient" * draws_scales + ", so they are drawn exactly"
    if update.selects:
        title += " with selection"
        reason += "; each indicator is drawn with all the coefficients integrated out"
    elif any(part.restricted for part in update.parts):
        title += " with spikes or bounds"
        reason += "; steps are drawn singly and in pairs, with the rest integrated out"
    return title, reason


def independent_normals(variable: Variable, posterior: Posterior) -> Update:
    member = member_for(variable, posterior.program)
    if member.segment != alone(variable)[0] or (variable.is_array and not isinstance(variable.domain, Levels | Axis)):
        raise Declined("it is not a plain normal draw")
    terms = normal_statistics(variable, member, posterior.touching([variable]))
    return Update("independent_normals", "normal draw", "its conditional is normal", alone(variable), terms, exact=True)


def normal_statistics(variable: Variable, member: Member, factors: Sequence[Factor]) -> tuple[Term, ...]:
    """For each element, the slope and the negative curvature of the log density."""
    statements = []
    for factor, (coefficient, residual, found) in _parts([member], factors, quadratic_parts):
        if len(found) > 1 or any(read.summed for read in found):
            raise Declined("its elements are not independent given the rest")
        for read, slope in found.items():
            statements.append((factor, factor.add(2 * read.index, _pull(coefficient, residual, slope))))
            if residual is not None:
                statements.append((factor, factor.add(2 * read.index + 1, _masked(-2 * coefficient, slope**2))))
    return as_terms(f"normal_{variable.name}", "The slope and curvature of a quadratic log density.", statements)
