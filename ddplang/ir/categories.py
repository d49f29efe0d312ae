"""The axes of the levels of groups, and of the cuts between the levels of ordinals.

The columns of a set may differ in their levels, so such an axis runs through one column after another. A run is the
stretch of it that belongs to one column.
"""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.ir.domains import Axis
from ddplang.ir.joint import known_array
from ddplang.ir.model import Column, Variable
from ddplang.symbolic.expr import NEG_INF, ZERO, Expr, exp, item, log, maximum, minimum, where
from ddplang.symbolic.loops import at_index, index_of, largest_over, log_sum_exp, sum_over, tabulated

WRITTEN_OUT = 2  # the tag of the index by which a kernel reads a vector such as `[0, 1.5]`


@dataclass(frozen=True, repr=False)
class Runs(Axis):
    column: Column

    def __repr__(self) -> str:
        return self.column.name

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column.name,)

    @property
    def owner(self) -> Expr:
        """The position in the set of the column that the current entry belongs to."""
        return item(known_array("run_owners", self), self.index) if self.column.patterns else ZERO

    def run(self, position: Expr) -> tuple[Expr, Expr]:
        """Where the run of the column at that position starts, and where the next one does."""
        if not self.column.patterns:
            return ZERO, self.length
        starts = known_array("run_starts", self)
        return item(starts, position), item(starts, position + 1)


class SetLevels(Runs):
    """The levels of each column of a set of groups."""


class Cuts(Runs):
    """The gaps between neighbouring levels. A variable over them is independent draws, sorted within each run."""

    def log_sorted(self, stored: Expr) -> Expr:
        """What an entry adds to the log density of independent draws. Sorting n of them multiplies it by n!."""
        place = self.index - self.run(self.owner)[0]
        before = at_index(stored, self.index, maximum(self.index - 1, 0))
        return where(maximum(place < 1, before <= stored), log(place + 1), NEG_INF)

    def in_order(self, drawn: Expr) -> Expr:
        """The k-th entry of a run is the largest draw of it that has at most k others below."""
        (start, stop), draws = self.run(self.owner), tabulated(drawn, self.index)
        other = index_of(self, 1)
        below = tabulated(sum_over(other, item(draws, other) < item(draws, self.index), start, stop), self.index)
        return largest_over(
            other, where(item(below, other) <= self.index - start, item(draws, other), NEG_INF), start, stop
        )


def levels_axis(column: Column) -> Axis:
    return SetLevels(column) if column.patterns else column.axis


def own_levels(column: Column) -> tuple[Expr, Expr]:
    """Where the levels of a group, or of the current column of a set, start on their axis; and their number."""
    if not column.patterns:
        return ZERO, column.axis.length
    start, stop = SetLevels(column).run(column.axis.index)
    return start, stop - start


def log_shares(gammas: Variable) -> Expr:
    """The array of the logs of Dirichlet shares: each of the gamma draws over the sum of its run, or of them all."""
    axis = gammas.domain
    assert isinstance(axis, Axis)
    if isinstance(axis, Runs):
        column = axis.column.axis.index
        log_sum = item(tabulated(log_sum_exp(axis.index, gammas.stored, *axis.run(column)), column), axis.owner)
    else:
        log_sum = log_sum_exp(axis.index, gammas.stored)
    return tabulated(minimum(gammas.stored - log_sum, 0), axis.index)


def share_of(gammas: Variable) -> Expr:
    assert isinstance(gammas.domain, Axis)
    return exp(item(log_shares(gammas), gammas.domain.index))


def is_share(entry: Expr) -> bool:
    """Whether a vector with this entry is a `Dirichlet` draw."""
    return any(entry is share_of(each) for each in entry.sources("variable") if isinstance(each.domain, Axis))
