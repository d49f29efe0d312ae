"""The law of a set of counts whose total is given."""

from __future__ import annotations

from dataclasses import dataclass

from ddplang.families.discrete import Binomial
from ddplang.symbolic.expr import Expr, item, lgamma, log, number, scaled, total
from ddplang.symbolic.loops import Along, at_index, sum_over, tabulated
from ddplang.symbolic.operators import declare

declare("draw_multinomial", native="multinomial", vectorises=False, fills=lambda node: node.args[0], has_size=True)


@dataclass(frozen=True)
class Multinomial:
    """`p` is the chance of the column at `index`, and `n` is the row's total."""

    n: Expr
    index: Expr
    p: Expr
    name = "Multinomial"

    @property
    def arguments(self) -> tuple[Expr, ...]:
        return self.n, self.p

    @property
    def finite(self) -> Multinomial:
        return self

    def marginal(self, position: Expr) -> Binomial:
        return Binomial(self.n, at_index(self.p, self.index, position))

    def log_chances(self, counts: Expr) -> Expr:
        """The part of the log density that the count at `index` gives."""
        return scaled(counts, log(self.p))

    def log_ways(self, counts: Expr) -> Expr:
        """The rest, which is the log of the multinomial coefficient."""
        return lgamma(sum_over(self.index, counts) + 1) - sum_over(self.index, lgamma(counts + 1))

    def log_density(self, counts: tuple[Expr, ...]) -> Expr:
        """Of one count for each column, given their own total."""
        chances = (scaled(each, log(self.marginal(number(k)).p)) - lgamma(each + 1) for k, each in enumerate(counts))
        return lgamma(total(counts) + 1) + total(chances)

    def draw(self, key: Expr) -> Along:
        size = self.index.data[0].length
        drawn = Expr("draw_multinomial", size, key, self.n, tabulated(self.p, self.index))
        return Along(self.index, item(drawn, self.index))
