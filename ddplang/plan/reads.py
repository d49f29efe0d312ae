"""The members of a block, where a factor reads them, and its slope in each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ddplang.analysis.ranges import variable_read
from ddplang.families.base import Distribution
from ddplang.families.multivariate import MvNormal
from ddplang.ir.domains import Axis, Cells, Knots
from ddplang.ir.graph import climb
from ddplang.ir.model import Drawn, Program, Variable
from ddplang.plan.factors import Factor
from ddplang.plan.routines import size_of
from ddplang.plan.update import Coordinates, Declined, Segment, alone
from ddplang.symbolic.algebra import expand, slopes
from ddplang.symbolic.derivatives import derivative
from ddplang.symbolic.expr import INF, NEG_INF, ONE, ZERO, Expr, item, number, substitute, walk
from ddplang.symbolic.loops import index_of, indices_in, length_of, sum_over

# The tags of the two indices that run over a block's coefficients. No kernel's loops use them.
ROW_TAG, COLUMN_TAG = 8, 9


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

    @property
    def axis(self) -> Axis | None:
        domain = self.segment.parts[0].variable.domain
        return domain if isinstance(domain, Axis) else None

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

    def tangent(self, node: Expr, index: Expr) -> Expr | None:
        """The slope of a node that is a coefficient kept as its log or logit. Its prior allows only proposals."""
        part = self.segment.parts[0]
        stored = item(part.variable.leaf, index)
        is_value = self.axis and not part.indicator and node is part.variable.from_stored(stored)
        return derivative(node, stored) if is_value else None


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


@dataclass(frozen=True)
class Read:
    """An element of a member. One that is `summed` stands for all, as a linear predictor reads its coefficients."""

    member: int
    index: Expr
    summed: bool = False


Slopes = dict[Read, Expr]
# (c, r, slopes) for c r^2, or (c, None, slopes) for c r.
Part = tuple[Expr, Expr | None, Slopes]


class Reads(dict[Expr, Slopes]):
    """The nodes of an expression that read members, or are sums of such reads, each with its own slopes."""

    def slopes(self, root: Expr) -> Slopes | None:
        """None unless the expression is affine in these nodes."""
        if (outer := slopes(root, self)) is None:
            return None
        found: Slopes = {}
        for node, slope in outer.items():
            for read, inner in self.get(node, {}).items():
                found[read] = found.get(read, ZERO) + slope * inner
        return found


def reads_in(factor: Factor, members: Sequence[Member], loop: Expr | None = None) -> Reads:
    """Of the whole factor, or only of the body of one of its loops."""
    reads, variables = Reads(), {variable for member in members for variable in member.variables}

    def is_read(node: Expr) -> bool:
        if variables.isdisjoint(node.sources("variable")):
            return True
        if node.op == "sum":
            reads[node] = _sum_slopes(node, factor, members)
        for position, member in enumerate(members):
            if (index := member.index_read(node)) is not None:
                reads[node] = {Read(position, index): ONE}
            elif loop and (slope := member.tangent(node, loop.data[0])):
                reads[node] = {Read(position, loop.data[0]): slope}
        return node in reads

    nodes = walk(loop.args[0] if loop else factor.value, stop=is_read)
    if any(node.op == "variable" and node.data in variables and node not in reads for node in nodes):
        raise Declined(f"{factor} is not quadratic in it")
    return reads


def _sum_slopes(node: Expr, factor: Factor, members: Sequence[Member]) -> Slopes:
    [index], (body, start, stop) = node.data, node.args
    inner = reads_in(factor, members, node).slopes(body)
    axis, found = index.data[0], Slopes()
    if inner is None or any(each.summed for each in inner):
        raise Declined(f"{factor} is not quadratic in it")
    for read, slope in inner.items():
        if index not in indices_in(read.index):
            found[read] = sum_over(index, slope, start, stop)
        elif read.index is index and members[read.member].axis == axis and (start, stop) == (ZERO, length_of(axis)):
            each = index_of(axis, ROW_TAG)
            found[Read(read.member, each, summed=True)] = substitute(slope, {index: each})
        else:
            raise Declined(f"{factor} sums over only some of its elements")
    return found


def quadratic_parts(factor: Factor, members: Sequence[Member]) -> Iterator[Part]:
    reads = reads_in(factor, members)
    for core, coefficient in expand(factor.value, reads).items():
        squared = core.op == "power" and core.args[1].value == 2 and core not in reads
        found = reads.slopes(core.args[0] if squared else core)
        if found is None:
            raise Declined(f"{factor} is not quadratic in it")
        if core is not ONE:
            yield coefficient, core.args[0] if squared else None, found
