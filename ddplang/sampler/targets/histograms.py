"""A rough model of which units are alike: a cluster's responses fall into a few bins, with flat Dirichlet chances.

It depends on the data alone, and only shapes proposals. The bins lie between quantiles of the first few responses.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.matrices import fill, sum_of
from ddplang.native.special import lgamma, log_rising, logistic, softplus
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.sampler.engine import Engine, table_of
from ddplang.sampler.state import Chain

_BINS, _MOST_RESPONSES = 6, 4
_LAUNCH_SCANS = 3


class Histograms(Struct):
    """Divides some units between two sides. The first two are anchors, which stay on sides 0 and 1."""

    chain: Chain
    width: int
    counts: Floats  # by unit and bin
    sums: list[Floats]  # by side and bin; a third side pools the two
    sizes: Floats  # by side, in units
    sides: Ints  # by place among the units; -1 while it has none

    def __init__(self, engine: Engine, index: int) -> None:
        units, leaves = engine.units[index], [leaf for each in engine.plan.program.kernels for leaf in each.leaves]
        responses = table_of(engine.design, leaves[:_MOST_RESPONSES], units.rows)[:_MOST_RESPONSES]
        owners = np.repeat(np.arange(units.count), np.diff(units.starts))
        counts = np.zeros((units.count, len(responses), _BINS))
        for k, values in enumerate(responses):
            is_seen = np.isfinite(values)
            ranks = np.searchsorted(np.sort(values[is_seen]), values[is_seen])
            np.add.at(counts[:, k], (owners[is_seen], ranks * _BINS // max(len(ranks), 1)), 1)
        counts = counts[:, counts.any(axis=0)]
        super().__init__(chain=engine.chain, width=counts.shape[1], counts=counts.ravel(), sizes=np.zeros(2))
        self.sums, self.sides = list(np.zeros((3, self.width))), np.zeros(units.count, np.int64)

    def add(self, unit: int, side: int, times: float) -> None:
        self.sizes[side] += times
        for j in range(self.width):
            self.sums[side][j] += times * self.counts[unit * self.width + j]

    def log_chance(self, unit: int, side: int) -> float:
        own, sums = shifted(self.counts, unit * self.width), self.sums[side]
        total = np.log(self.sizes[side]) - log_rising(self.width + sum_of(sums, self.width), sum_of(own, self.width))
        for j in range(self.width):
            total += log_rising(1 + sums[j], own[j]) if own[j] else 0.0
        return total

    def scan(self, units: Ints, count: int, wanted: Ints, is_scored: bool) -> float:
        """A Gibbs scan, which draws each side or else takes the `wanted` one. Returns its log probability."""
        total = 0.0
        for k in range(2, count):
            if self.sides[k] >= 0:
                self.add(units[k], self.sides[k], -1.0)
            log_odds = self.log_chance(units[k], 1) - self.log_chance(units[k], 0)
            log_odds = log_odds if log_odds == log_odds else 0.0
            self.sides[k] = wanted[k] if is_scored else int(self.chain.uniform() < logistic(log_odds))
            total -= softplus(-log_odds if self.sides[k] else log_odds)
            self.add(units[k], self.sides[k], 1.0)
        return total

    def divide(self, units: Ints, count: int, wanted: Ints, is_scored: bool) -> float:
        """The last scan, from a launch state that does not depend on the chain's (Jain and Neal 2004)."""
        for k in range(count):
            self.sides[k] = k if k < 2 else -1
        for side in range(2):
            fill(self.sums[side], self.width, 0.0)
            self.sizes[side] = 0.0
            self.add(units[side], side, 1.0)
        for _ in range(_LAUNCH_SCANS):
            self.scan(units, count, wanted, False)
        return self.scan(units, count, wanted, is_scored)

    def log_gain(self) -> float:
        """The log marginal likelihood of the two sides, less that of their pool."""
        total = 0.0
        for j in range(self.width):
            self.sums[2][j] = self.sums[0][j] + self.sums[1][j]
        for side in range(3 if self.width else 0):
            own = -log_rising(float(self.width), sum_of(self.sums[side], self.width))
            for j in range(self.width):
                own += lgamma(1 + self.sums[side][j])
            total += own if side < 2 else -own
        return total
