"""The gain of a unit under `updates.normal_inverse_wishart`, in time that is quadratic in the vectors' length.

With v = n - 1 and the scatter W = S - b b' / c, Z = Gamma_p(v / 2) / (|W|^(v / 2) c^(p / 2)).

One row of weight w, at the gap d from the mean b / c, changes W by k d d'. Here k = c w / (c + w), with w negative for
a row that leaves. So |W| changes by the ratio r = 1 + k d'W^-1 d, and W^-1 by a matrix of rank one (Sherman and
Morrison 1950). Where r is far from 1 that would lose digits, and W is factored afresh.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.covariances import add_multiple, log_diagonal, to_precision, whitener
from ddplang.native.jit import inline, shifted
from ddplang.native.lanes import LANES, load, spread, store, sum_of_lanes, whole_lanes
from ddplang.native.matrices import cholesky, copy, fill, row_of
from ddplang.native.special import NAN, log, log_rising
from ddplang.native.structs import Floats
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.gains import Family
from ddplang.sampler.updates.normal_inverse_wishart import B, C, N, scatter, statistics_size

# A lane opens with these numbers. Then come its mean, W^-1 d, the rows of W^-1, and T.
# RATIO is that of the row last weighed, or 0. For rows of one WEIGHT, a gain is LEVEL + POWER log r.
_IS_FACTORED, _LOG_DETERMINANT, _RATIO, _WEIGHT, _K, _LEVEL, _POWER = range(7)
_MEAN = LANES
_MOST_RATIO = 1e4


@inline
def _square(state: Floats, point: Floats, size: int, padded: int) -> float:
    """d'W^-1 d. It leaves W^-1 d in the lane."""
    total, mean, pull = spread(0.0), shifted(state, _MEAN), shifted(state, _MEAN + padded)
    for j in range(0, padded, LANES):
        found, column = spread(0.0), shifted(pull, padded + j)
        for i in range(size):
            found = found + spread(point[i] - mean[i]) * load(column, i * padded)
        store(pull, j, found)
        total = total + found * (load(point, j) - load(mean, j))
    return sum_of_lanes(total)


class Scatters(Family):
    """A record has the place of a single row, and then t."""

    padded: int  # p, in whole lanes
    sums: int  # where T starts in a lane
    lane_size: int
    blank: Floats  # a lane that has T_0
    ratios: Floats  # by lane
    powers: Floats
    work: Floats
    risings: Floats  # for each number of rows, log Gamma_p((v + 1) / 2) - log Gamma_p(v / 2), or NaN
    rows: int
    risings_from: float  # the n of T_0 behind those

    is_quick: ClassVar[bool] = True

    def lay_out(self, mix: Mixture) -> int:
        mix.provide(self, ratios=0.0, powers=0.0)
        self.size, self.padded, self.rows = statistics_size(self.count), whole_lanes(self.count), mix.rows
        self.sums, self.longest = _MEAN + (2 + self.count) * self.padded, self.padded + self.size
        self.lane_size, self.risings_from = whole_lanes(self.sums + self.size), NAN
        self.blank, self.work = np.zeros(self.lane_size), np.zeros(2 * self.size)
        self.risings = np.zeros(mix.rows + 1)
        return self.lane_size

    def factor(self, state: Floats) -> None:
        size, sums, root = self.count, shifted(state, self.sums), shifted(self.work, self.size)
        scatter(sums, size, self.work)
        whitener(root, size, self.work)
        state[_IS_FACTORED], state[_LOG_DETERMINANT], state[_WEIGHT] = 1.0, -2 * log_diagonal(root, size), NAN
        to_precision(root, size)
        inverse = shifted(state, _MEAN + 2 * self.padded)
        for i in range(size):
            state[_MEAN + i] = sums[B + i] / sums[C]
            for j in range(i + 1):
                inverse[i * self.padded + j] = inverse[j * self.padded + i] = row_of(root, i)[j]

    def begin(self, least_log_factor: float) -> None:
        copy(self.prior, shifted(self.blank, self.sums), self.size)
        self.factor(self.blank)
        fill(self.risings, 0 if self.prior[N] == self.risings_from else self.rows + 1, NAN)
        self.risings_from = self.prior[N]

    def note(self, added: Floats, record: Floats) -> int:
        for j in range(self.padded):
            record[j] = added[B + j] / added[C] if j < self.count else 0.0
        copy(added, shifted(record, self.padded), self.size)
        return self.longest

    def empty(self, lane: int) -> None:
        copy(self.blank, shifted(self.totals, lane * self.lane_size), self.lane_size)

    def add(self, lane: int, record: Floats, sign: float) -> None:
        state, added, padded = shifted(self.totals, lane * self.lane_size), shifted(record, self.padded), self.padded
        sums, ratio, weight = shifted(state, self.sums), state[_RATIO], sign * added[C]
        state[_IS_FACTORED], state[_RATIO], state[_WEIGHT] = 1 / _MOST_RATIO < ratio < _MOST_RATIO, 0.0, NAN
        if state[_IS_FACTORED]:
            share, pull = weight / (sums[C] + weight), shifted(state, _MEAN + padded)
            state[_LOG_DETERMINANT] += log(ratio)
            for j in range(0, padded, LANES):
                mean, column = load(state, _MEAN + j), shifted(pull, padded + j)
                store(state, _MEAN + j, mean + spread(share) * (load(record, j) - mean))
                change = spread(sums[C] * share / ratio) * load(pull, j)
                for i in range(self.count):
                    store(column, i * padded, load(column, i * padded) - spread(pull[i]) * change)
        add_multiple(sums, added, self.size, sign)

    def prepare(self, state: Floats, weight: float) -> None:
        sums = shifted(state, self.sums)
        rows = min(int(sums[N] - self.risings_from + 0.5) - (weight < 0), self.rows)
        if np.isnan(self.risings[rows]):
            self.risings[rows] = log_rising((self.risings_from + rows - self.count) / 2, self.count / 2)
        growth = 1 + weight / sums[C]
        state[_WEIGHT], state[_K], state[_POWER] = (
            weight,
            weight / growth,
            -sums[N] / 2 if weight > 0 else sums[N] / 2 - 1,
        )
        state[_LEVEL] = self.risings[rows] - (self.count * abs(log(growth)) + state[_LOG_DETERMINANT]) / 2

    def log_gain(self, state: Floats, added: Floats, sign: float) -> float:
        """Of any unit, from the factor of the changed W."""
        size, sums, changed = self.count, shifted(state, self.sums), self.work
        root, total = shifted(changed, self.size), 0.0
        copy(sums, changed, self.size)
        add_multiple(changed, added, self.size, sign)
        scatter(changed, size, root)
        cholesky(root, size)
        for j in range(size):
            total += log_rising((min(sums[N], changed[N]) - 1 - j) / 2, added[N] / 2)
        logs = (sums[N] - 1) * state[_LOG_DETERMINANT] - (changed[N] - 1) * 2 * log_diagonal(root, size)
        return total + sign * (logs - size * log(changed[C] / sums[C])) / 2

    def weigh(self, record: Floats, first: int, last: int, own: int, logs: Floats, factors: Floats) -> bool:
        """In short passes, so that the processor can work on several lanes at once."""
        added, size, padded, lane_size = shifted(record, self.padded), self.count, self.padded, self.lane_size
        totals, ratios, powers, is_one_row = self.totals, self.ratios, self.powers, added[N] == 1 and added[C] > 0
        for lane in range(first, last):
            state, weight = shifted(totals, lane * lane_size), -added[C] if lane == own else added[C]
            if not state[_IS_FACTORED]:
                self.factor(state)
            if is_one_row and state[_WEIGHT] != weight:
                self.prepare(state, weight)
        for lane in range(first, last):
            state = shifted(totals, lane * lane_size)
            ratios[lane] = state[_RATIO] = 1 + state[_K] * _square(state, record, size, padded) if is_one_row else 0.0
        for lane in range(first, last):
            state = shifted(totals, lane * lane_size)
            if ratios[lane] > 1 / _MOST_RATIO:
                logs[lane], powers[lane] = logs[lane] + state[_LEVEL], state[_POWER]
            else:
                ratios[lane] = 1.0
                logs[lane] += self.log_gain(state, added, -1.0 if lane == own else 1.0) if added[N] != 0 else 0.0
        for lane in range(first, last):
            logs[lane] += powers[lane] * log(ratios[lane])
        return True
