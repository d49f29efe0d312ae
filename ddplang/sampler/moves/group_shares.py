"""Proposals for how two components share their mass in every group. They are used by `moves.group_steps`.

Let two components have the masses a and b at a node, and call b / (a + b) the second one's *share* there. Given the two
masses of its parent, a group's share is Beta(M b, M a), whatever their sum and all the other masses are. So a change of
shares alone is weighed by those beta densities, and a draw from them cancels out of a ratio.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import helper
from ddplang.native.random import draw_log_odds
from ddplang.native.special import INF, log_beta, logaddexp, softplus
from ddplang.native.structs import Floats, Struct
from ddplang.sampler.masses.groups import Groups
from ddplang.sampler.state import Chain

_LEAST_SHAPE = 1e-200  # under it, a group's mass is 0 to every purpose, and is left alone


@helper
def set_share(a: Floats, b: Floats, node: int, log_odds: float) -> None:
    """The log masses keep their sum."""
    whole = logaddexp(a[node], b[node]) if max(a[node], b[node]) > -INF else -INF
    a[node], b[node] = whole - softplus(log_odds), whole - softplus(-log_odds)


@helper
def _log_kernel(log_odds: float, of_a: float, of_b: float) -> float:
    """The beta density of a share's log odds, without its constant."""
    return -of_b * softplus(-log_odds) - of_a * softplus(log_odds)


class GroupShares(Struct):
    """Each method changes the log masses `a` and `b`, which have a number for each node."""

    chain: Chain
    groups: Groups
    first_leaf: int
    poured: Floats

    def join(self, a: Floats, b: Floats) -> None:
        for node in range(self.groups.nodes):
            set_share(a, b, node, -INF)

    def divide(self, a: Floats, b: Floats, log_odds: float) -> None:
        """The roots give `b` this share of `a`, and each group draws its own."""
        groups = self.groups
        for node in range(groups.nodes):
            b[node], own = -INF, log_odds
            if node >= groups.roots:
                own = draw_log_odds(self.chain.next_key(), groups.shape(b, node), groups.shape(a, node))
            set_share(a, b, node, own if own == own else -INF)

    def pour(self, source: Floats, target: Floats, log_odds: float) -> None:
        """A share of one is divided off and joined to the other. Pouring the same weight back undoes it."""
        self.divide(source, self.poured, log_odds)
        self.join(target, self.poured)

    def tilt(self, a: Floats, b: Floats, old_a: Floats, old_b: Floats, step: float) -> float:
        """One step in the log odds at every node, whose Jacobian is 1. Returns the log ratio of the groups' priors."""
        groups, total, parent, log_constants = self.groups, 0.0, -1, 0.0
        for node in range(groups.roots):
            set_share(a, b, node, old_b[node] - old_a[node] + step)
        for node in range(groups.roots, groups.nodes):
            before, after = (
                (groups.shape(old_a, node), groups.shape(old_b, node)),
                (groups.shape(a, node), groups.shape(b, node)),
            )
            if min(before[0], before[1]) > _LEAST_SHAPE and abs(old_b[node] - old_a[node]) < INF:
                if parent != groups.parents[node]:
                    parent = groups.parents[node]
                    log_constants = log_beta(before[0], before[1]) - log_beta(after[0], after[1])
                log_odds = old_b[node] - old_a[node]
                set_share(a, b, node, log_odds + step)
                total += _log_kernel(log_odds + step, after[0], after[1]) - _log_kernel(log_odds, before[0], before[1])
                total += log_constants
        return total

    def stir(self, a: Floats, b: Floats, scale: float, log_ratios: Floats) -> None:
        """Each innermost group takes a normal step of its own in its log odds, or with a scale of 0 a prior draw.

        It leaves the log of each one's ratio of priors and proposal densities.
        """
        groups = self.groups
        for node in range(self.first_leaf, groups.nodes):
            of_a, of_b, old = groups.shape(a, node), groups.shape(b, node), b[node] - a[node]
            new = old + scale * self.chain.normal() if scale else draw_log_odds(self.chain.next_key(), of_b, of_a)
            log_ratios[node] = _log_kernel(new, of_a, of_b) - _log_kernel(old, of_a, of_b) if scale else 0.0
            if np.isnan(new):
                log_ratios[node] = -INF
            else:
                set_share(a, b, node, new)
