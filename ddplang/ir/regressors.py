"""The regressors of a `Linear`. The data settle how many there are, as a group gives one for each level but one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

from ddplang.ir.domains import Axis
from ddplang.ir.expressions import is_group
from ddplang.ir.model import Drawn, Program, Variable
from ddplang.symbolic.expr import ONE, Expr, equal, mul, where
from ddplang.symbolic.loops import at_index, indices_in, sum_over
from ddplang.symbolic.operators import declare

# What a design gives for each regressor. The last three are about one operand that reads a response: whether the
# regressor uses it, and at which column of a set and which level of a group.
Part = Literal["product", "centre", "sd", "uses", "column", "level"]

declare("regressor")  # one part of the regressor at a position


@dataclass(frozen=True)
class Operand:
    """A number, flag or group, or a set of them. A term is one operand, or several that `:` joins."""

    text: str
    value: Expr
    reads_response: bool

    @property
    def index(self) -> Expr | None:
        """Along its set, if it is one."""
        return next(iter(indices_in(self.value)), None)

    @property
    def columns(self) -> Expr:
        """A single number by row that depends on all that this does."""
        return sum_over(self.index, self.value) if self.index else self.value


@dataclass(frozen=True, repr=False)
class Regressors(Axis):
    terms: tuple[tuple[Operand, ...], ...]

    def __repr__(self) -> str:
        return "regressors"

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    @property
    def names(self) -> tuple[str, ...]:
        return ("term",)

    @property
    def operands(self) -> list[Operand]:
        return list(dict.fromkeys(operand for term in self.terms for operand in term))

    def _part(self, part: Part, *sources: Expr, of: Operand | None = None) -> Expr:
        return Expr("regressor", self.index, *sources, data=(self, part, of))

    def _moment(self, part: Literal["centre", "sd"]) -> Expr:
        return self._part(part, *(Expr("summary", each.columns, ONE, data="mean") for each in self.operands))

    @property
    def sd(self) -> Expr:
        """Of the regressor at `index`, over the fitted rows."""
        return self._moment("sd")

    @property
    def standardised(self) -> Expr:
        """The regressor at `index`. A response stays in plain sight, so that a draw can stand in for a blank one."""
        covariates = [each.columns for each in self.operands if not each.reads_response]
        responses = [self._where_used(each) for each in self.operands if each.reads_response]
        product = reduce(mul, responses, self._part("product", *covariates) if covariates else ONE)
        return (product - self._moment("centre")) / self.sd

    def _where_used(self, operand: Operand) -> Expr:
        value = equal(operand.value, self._part("level", of=operand)) if is_group(operand.value) else operand.value
        if operand.index:
            value = at_index(value, operand.index, self._part("column", of=operand))
        return where(self._part("uses", of=operand), value, 1)


@dataclass(frozen=True)
class Coefficients:
    """Those of one `Linear`, which are kept for the standardised regressors."""

    drawn: Drawn
    regressors: Regressors

    @property
    def variable(self) -> Variable:
        return self.drawn.variable

    @property
    def per_unit(self) -> Expr:
        """The coefficient at the regressors' index, for one unit of the original regressor."""
        return self.drawn.value / self.regressors.sd


def coefficients_of(program: Program) -> list[Coefficients]:
    """Of a spike within a spike, the outermost is listed last."""
    found = {
        drawn.variable: Coefficients(drawn, drawn.variable.domain)
        for drawn in program.drawn
        if isinstance(drawn.variable.domain, Regressors)
    }
    return list(found.values())
