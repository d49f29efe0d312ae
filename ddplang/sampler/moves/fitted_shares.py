"""A proposal for two components' shares in the innermost groups that follows each group's rows.

Each group's rows say little of how two close components share their mass. But over many groups that adds up, so a
split whose shares are prior draws seldom passes, and nor does the join that would undo it.

Let a group's share s have the prior Beta(a, b), as in `moves.group_shares`. Its likelihood is taken to be the quadratic

    P(s) = c_0 (1 - s)^2 + 2 c_1 s (1 - s) + c_2 s^2

that is right at s = 0, 1/2 and 1, with each c kept positive. The proposal is the prior times P, which is a mixture of
Beta(a + j, b + 2 - j). The ratio of the prior to the proposal is E[P] / P(s), however poor P may be.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.random import draw_log_odds
from ddplang.native.special import exp, logistic
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.moves.group_shares import set_share
from ddplang.sampler.targets.summed_groups import SummedGroups

_LEAST = 1e-4  # of a coefficient, where the largest likelihood is 1


class FittedShares(Struct):
    on: SummedGroups
    groups: Groups
    log_likelihoods: list[Floats]  # by twice the share, and node

    def __init__(self, on: SummedGroups) -> None:
        super().__init__(on=on, groups=on.groups, log_likelihoods=list(np.zeros((3, on.groups.nodes))))

    def weigh(self, columns: Ints, count: int, first: int, second: int) -> None:
        """At each of the three shares. It spoils the two columns' masses."""
        on, a, b = self.on, self.on.mass(first), self.on.mass(second)
        for j in range(3):
            for node in range(on.first_leaf, self.groups.nodes):
                whole = a[node] + b[node]
                a[node], b[node] = whole * (1 - j / 2), whole * (j / 2)
            on.weigh(columns, columns, count, self.log_likelihoods[j])

    def coefficients(self, node: int, c: Floats) -> None:
        logs = self.log_likelihoods
        top = max(logs[0][node], logs[1][node], logs[2][node])
        for j in range(3):
            c[j] = exp(logs[j][node] - top)
        c[1] = 2 * c[1] - (c[0] + c[2]) / 2
        for j in range(3):
            c[j] = c[j] if c[j] > _LEAST else _LEAST

    def log_ratio(self, columns: Ints, count: int, first: int, second: int, draws: bool) -> float:
        """Of the prior to the proposal, for the shares of two of these columns, which it `draws` or else keeps."""
        groups, chain, c, total = self.groups, self.on.mix.chain, stack(3), 0.0
        of_first, of_second = self.on.logs(first), self.on.logs(second)
        self.weigh(columns, count, first, second)
        for node in range(self.on.first_leaf, groups.nodes):
            self.coefficients(node, c)
            a, b, log_odds = (
                groups.shape(of_second, node),
                groups.shape(of_first, node),
                of_second[node] - of_first[node],
            )
            none, one = c[0] * b * (b + 1), 2 * c[1] * a * b
            whole = none + one + c[2] * a * (a + 1)
            if not (0 < whole < 1e300 and log_odds == log_odds):  # the group has no mass to share, or no choice
                continue
            if draws:
                left = chain.uniform() * whole
                j = int(left > none) + int(left > none + one)
                log_odds = draw_log_odds(chain.next_key(), a + j, b + (2 - j))
                set_share(of_first, of_second, node, log_odds)
            s = logistic(log_odds)
            total += np.log(
                whole / ((a + b) * (a + b + 1) * (c[0] * (1 - s) ** 2 + (2 * c[1] * (1 - s) + c[2] * s) * s))
            )
        self.on.fill_masses(first)
        self.on.fill_masses(second)
        return total
