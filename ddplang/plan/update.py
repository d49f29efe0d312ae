"""What a rule gives back."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.base import Distribution
from ddplang.ir.domains import Cells, Knots
from ddplang.ir.model import Variable
from ddplang.plan.factors import Term
from ddplang.plan.routines import Routine
from ddplang.symbolic.expr import INF, NEG_INF, Expr


@dataclass(frozen=True)
class Coordinates:
    """All the numbers of one variable within an update, with their indicators if it has a spike."""

    variable: Variable
    indicator: Variable | None = None
    restricted: bool = False


@dataclass(frozen=True)
class Segment:
    """Part of a linear block. With an `order`, the terms are in its cells, and the parts are its starts and steps."""

    parts: tuple[Coordinates, ...]
    order: Cells | Knots | None = None


@dataclass(frozen=True, eq=False)
class Update:
    """`kernel` names the function of `ddplang.sampler.updates` that carries it out."""

    kernel: str
    title: str
    reason: str
    segments: tuple[Segment, ...]
    terms: tuple[Term, ...]
    extras: tuple[Term, ...] = ()
    slopes: tuple[Term, ...] = ()  # the first two derivatives of the terms, for proposals
    together: bool = True
    exponent: float = 0.0
    exact: bool = False  # whether it draws from a normal conditional, whose density it can give
    partner: Update | None = None
    shift: tuple[Variable, Expr] | None = None  # what falls, and by how much, as the variable rises by 1
    proposal: Update | None = None  # a normal block that is only near to the conditional
    singly: tuple[Update, ...] = ()  # for where the data make the block too large, or its proposals poor
    declined: tuple[tuple[str, str], ...] = ()
    constant: tuple[Term, ...] = ()  # a block's statistics that never change
    coefficients: frozenset[Variable] = frozenset()  # those of its vectors that are read through sums
    has_levels: bool = False  # a block opens with a process whose levels are independent given the rest
    has_window: bool = False  # it is of one vector of coefficients, and can act on any run of them

    @property
    def parts(self) -> list[Coordinates]:
        """Free coordinates come first."""
        return sorted((part for segment in self.segments for part in segment.parts), key=lambda part: part.restricted)

    @property
    def nested(self) -> list[Update]:
        return [self, *filter(None, [self.proposal]), *(each for update in self.singly for each in update.nested)]

    @property
    def routines(self) -> list[Routine]:
        return [term.routine for term in self.terms + self.extras + self.slopes + self.constant if term.routine]

    @property
    def selects(self) -> bool:
        """Whether it has spikes, all beside slabs without bounds."""
        laws = [part.variable.law for part in self.parts if part.restricted]
        return bool(laws) and all(isinstance(law, Distribution) and law.bounds == (NEG_INF, INF) for law in laws)

    @property
    def variables(self) -> list[Variable]:
        return [each for part in self.parts for each in (part.variable, part.indicator) if each]


class Declined(Exception):
    """A rule does not apply; the message says why."""


def alone(variable: Variable) -> tuple[Segment, ...]:
    return (Segment((Coordinates(variable),)),)
