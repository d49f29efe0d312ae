"""The rule for blocks of variables in which the log posterior is quadratic."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ddplang.analysis.ranges import variable_read
from ddplang.families.base import Distribution, Family
from ddplang.families.modifiers import Truncated
from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Cells, Knots, Levels
from ddplang.ir.graph import climb
from ddplang.ir.model import Drawn, Program, Variable
from ddplang.plan.factors import Factor, Posterior, Term, as_terms
from ddplang.plan.routines import Add, size_of
from ddplang.plan.update import Coordinates, Declined, Segment, Update, alone
from ddplang.symbolic.algebra import expand, slopes
from ddplang.symbolic.expr import (
    ELEMENT,
    INF,
    NEG_INF,
    ONE,
    PROBE,
    ZERO,
    Expr,
    log,
    log1m,
    number,
    scaled,
    substitute,
    total,
    walk,
)


@dataclass(frozen=True)
class Member:
    """A segment, and how to recognise where an expression reads it."""

    segment: Segment
    array: Expr | None = None  # of an order's values

    @property
    def variables(self) -> set[Variable]:
        return {each for part in self.segment.parts for each in (part.variable, part.indicator) if each}

    @property
    def size(self) -> Expr:
        variable = self.segment.parts[0].variable
        domain = self.segment.order or variable.domain
        return size_of(domain) if domain else number(variable.size)

    def index_read(self, node: Expr) -> Expr | None:
        """Which element a node reads, if it is a read of this member."""
        part = self.segment.parts[0]
        if self.array is not None:
            return node.args[1] if node.op == "item" and node.args[0] is self.array else None
        if node.op == "interpolate":
            return node.args[2] if node.args[0] is part.variable.leaf else None
        if part.indicator:
            if node.op != "where" or variable_read(node.args[0]) is not part.indicator:
                return None
            node = node.args[1]
        if variable_read(node) is not part.variable or (node.op == "variable" and part.variable.is_array):
            return None
        return node.args[1] if node.args else ZERO


def _coordinates(drawn: Drawn) -> Coordinates:
    variable, law = drawn.variable, drawn.variable.law
    assert isinstance(law, Distribution)
    if drawn.indicator and drawn.value.args[1:] != (variable.stored, ZERO):
        raise Declined("its spike is not at 0 beside a normal or exponential slab")
    bounded = variable.scale == "identity" and law.bounds != (NEG_INF, INF)
    return Coordinates(variable, drawn.indicator, bounded or drawn.indicator is not None)


def member_for(variable: Variable, program: Program) -> Member:
    for process in program.processes:
        if (
            process.start
            and process.step
            and any(variable in (d.variable, d.indicator) for d in (process.start, process.step))
        ):
            domain = process.domain
            assert isinstance(domain, Cells | Knots) and process.at_element
            if isinstance(domain, Cells) and not climb(len(domain.order.cells), domain.order.edges).is_forest:
                raise Declined("the order is not a tree, so its values are not linear in its steps")
            parts = _coordinates(process.start), _coordinates(process.step)
            return Member(Segment(parts, domain), process.at_element.args[0])
    if isinstance(variable.law, MvNormal):
        return Member(alone(variable)[0])
    # The outermost spike is listed last.
    for drawn in reversed(program.drawn):
        if variable in (drawn.variable, drawn.indicator):
            return Member(Segment((_coordinates(drawn),)))
    raise Declined("its prior is not normal")


# (c, r, slopes) for c r^2, or (c, None, slopes) for c r; slopes are by member and element.
Part = tuple[Expr, Expr | None, dict[tuple[int, Expr], Expr]]


def reads_in(factor: Factor, members: Sequence[Member]) -> dict[Expr, tuple[int, Expr]]:
    """The member and the element behind each node that reads one."""
    reads: dict[Expr, tuple[int, Expr]] = {}
    variables = {variable for member in members for variable in member.variables}

    def is_read(node: Expr) -> bool:
        for position, member in enumerate(members):
            if (index := member.index_read(node)) is not None:
                reads[node] = position, index
        return node in reads

    if any(
        node.op == "variable" and node.data in variables and node not in reads
        for node in walk(factor.value, stop=is_read)
    ):
        raise Declined(f"{factor} is not quadratic in it")
    return reads


def quadratic_parts(factor: Factor, members: Sequence[Member]) -> Iterator[Part]:
    reads = reads_in(factor, members)
    for core, coefficient in expand(factor.value, reads).items():
        squared = core.op == "power" and core.args[1].value == 2 and core not in reads
        inner = slopes(core.args[0] if squared else core, reads)
        if inner is None:
            raise Declined(f"{factor} is not quadratic in it")
        if core is not ONE:
            yield (
                coefficient,
                core.args[0] if squared else None,
                {reads[read]: s for read, s in inner.items() if read in reads},
            )


def _prior_numbers(part: Coordinates, variables: set[Variable]) -> list[Expr]:
    """As `ddplang.sampler.updates.linear` lays them out."""
    law = part.variable.law
    assert isinstance(law, Distribution)
    family = law.base if isinstance(law, Truncated) else law
    if not isinstance(family, Family) or not family.gaussian_form or part.variable.scale != "identity":
        raise Declined("its prior is not normal, half-normal or exponential")
    slope = curvature = ZERO
    for core, coefficient in expand(family.log_inside(PROBE), [PROBE]).items():
        if core is PROBE:
            slope += coefficient
        elif core is not ONE:
            slope += 2 * coefficient * substitute(core.args[0], {PROBE: ZERO})
            curvature -= 2 * coefficient
    chance = part.indicator.law.arguments[0] if part.indicator else ONE
    numbers = [slope, curvature, *law.bounds, log(chance), log1m(chance)]
    if any(each.sources("variable") & variables for each in numbers):
        raise Declined("its prior depends on the rest of the block")
    return numbers


def linear_block(
    members: Sequence[Member],
    posterior: Posterior,
    parts_of: Callable[[Factor, Sequence[Member]], Iterable[Part]] = quadratic_parts,
) -> Update:
    # Processes first: their levels do not touch each other, so elimination fills in the least.
    members = sorted(members, key=lambda member: (member.segment.parts[0].restricted, member.size.op == "number"))
    variables = {variable for member in members for variable in member.variables}
    segments = tuple(member.segment for member in members)
    offsets = [total(member.size for member in members[:k]) for k in range(len(members) + 1)]
    size = offsets[-1]
    apart = [part for segment in segments for part in segment.parts if part.restricted or segment.order]
    skipped = {each for part in apart for each in (part.variable, part.indicator)}

    statements: list[tuple[Factor, Add]] = []
    own_priors: dict[Variable | None, Factor] = {}
    for factor in posterior.touching(variables):
        if factor.prior_of in skipped - {None}:
            own_priors[factor.prior_of] = factor
            continue
        for coefficient, residual, found in parts_of(factor, members):
            reads = [(offsets[member] + index, slope) for (member, index), slope in found.items()]
            for k, (index, slope) in enumerate(reads):
                pull = coefficient * slope if residual is None else _masked(2 * coefficient, slope * residual)
                statements.append((factor, factor.add(index, pull)))
                for other, other_slope in reads[: k + 1] if residual else ():
                    weight = -coefficient if other is index else -2 * coefficient
                    statements.append(
                        (factor, factor.add(size + index * size + other, _masked(weight, slope * other_slope)))
                    )

    name = "_".join(part.variable.name for segment in segments for part in segment.parts[:1])
    update = Update("linear_block", "", "", segments, ())
    priors, position = [], ZERO
    for part in update.parts:
        domain = part.variable.domain
        if part in apart:
            factor, place = own_priors[part.variable], position + (ELEMENT if domain else 0)
            priors += [
                (factor, factor.add(6 * place + k, value)) for k, value in enumerate(_prior_numbers(part, variables))
            ]
        position += size_of(domain) if domain else part.variable.size
    restricted = any(part.restricted for part in apart)
    return Update(
        "linear_block",
        "normal block with spikes or bounds" if restricted else "normal block",
        "the log posterior is quadratic in these, so they are drawn exactly"
        + ("; steps are drawn singly and in pairs, with the rest integrated out" if restricted else ""),
        segments,
        as_terms(f"normal_{name}", "The gradient and half the curvature of a quadratic log density.", statements),
        as_terms(f"bounded_{name}", "The prior of each coordinate with a spike or bounds.", priors),
        exact=not restricted,
    )


def _masked(weight: Expr, value: Expr) -> Expr:
    """A row that a branch leaves out has weight 0, and may have no finite value."""
    return scaled(weight, value) if any(node.op == "where" for node in walk(weight)) else weight * value


def independent_normals(variable: Variable, posterior: Posterior) -> Update:
    member = member_for(variable, posterior.program)
    if member.segment != alone(variable)[0] or (variable.is_array and not isinstance(variable.domain, Levels)):
        raise Declined("it is not a plain normal draw")
    terms = normal_statistics(variable, member, posterior.touching([variable]))
    return Update("independent_normals", "normal draw", "its conditional is normal", alone(variable), terms, exact=True)


def normal_statistics(variable: Variable, member: Member, factors: Sequence[Factor]) -> tuple[Term, ...]:
    """For each element, the slope and the negative curvature of the log density."""
    statements = []
    for factor in factors:
        for coefficient, residual, found in quadratic_parts(factor, [member]):
            if len(found) > 1:
                raise Declined("its levels are not independent given the rest")
            for (_, index), slope in found.items():
                pull = coefficient * slope if residual is None else _masked(2 * coefficient, slope * residual)
                statements.append((factor, factor.add(2 * index, pull)))
                if residual is not None:
                    statements.append((factor, factor.add(2 * index + 1, _masked(-2 * coefficient, slope**2))))
    return as_terms(f"normal_{variable.name}", "The slope and curvature of a quadratic log density.", statements)
