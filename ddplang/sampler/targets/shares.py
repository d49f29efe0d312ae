"""The gain of a unit under Dirichlet or beta shares.

For each run of entries, with a the sum of an entry's concentration and count, Z = prod Gamma(a) / Gamma(sum a).
A unit counts in few of the entries, so only those are visited. Most often it gives one answer in each run. Then the
ratio is a product of a / sum a, which needs no logarithm and is taken for eight clusters at once.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import shifted
from ddplang.native.lanes import LANES, load, only, spread, store
from ddplang.native.special import log, log_rising
from ddplang.native.structs import Floats, Ints
from ddplang.sampler.state import Mixture
from ddplang.sampler.targets.gains import Family
from ddplang.sampler.updates import dirichlet

# A record has the number of entries that the unit counts in, and whether it gives one answer in each of their runs.
# The entries follow, and if it does not, then their counts.
_FOUND, _IS_PLAIN, _ENTRIES = range(3)


class Shares(Family):
    """The counts of the entries are followed by those of the runs. Each has the numbers of eight lanes side by side."""

    entries: int
    places: int  # entries and runs
    stride: int  # between the entries' statistics
    run_of: Ints  # the place of each entry's run
    concentrations: Floats  # by place
    rows: int
    span: int  # how many ratios can be multiplied without an underflow

    width: ClassVar[int] = dirichlet.WIDTH
    is_quick: ClassVar[bool] = True

    def lay_out(self, mix: Mixture) -> int:
        super().lay_out(mix)
        self.stride = self.width if self.width == dirichlet.WIDTH else 1
        self.entries, self.rows = self.size // self.stride, mix.rows
        self.longest, self.run_of = _ENTRIES + 2 * self.entries, np.zeros(self.entries, int)
        self.concentrations = np.zeros(2 * self.entries)
        return 2 * self.entries

    def counts(self, lane: int) -> Floats:
        return shifted(self.totals, (lane & -LANES) * self.places + lane % LANES)

    def begin(self, least_log_factor: float) -> None:
        run, least, most = self.entries - 1, 1.0, 1.0
        for j in range(self.entries):
            own = shifted(self.prior, self.stride * j)
            if self.stride == 1:
                concentration, goes_on = own[0], j % 2 == 1
            else:
                concentration = own[dirichlet.COUNT] + own[dirichlet.CONCENTRATION]
                goes_on = j > 0 and own[dirichlet.RUN] == self.prior[self.stride * (j - 1) + dirichlet.RUN]
            if not goes_on:
                run += 1
                self.concentrations[run] = 0.0
            self.run_of[j], self.concentrations[j] = run, concentration
            self.concentrations[run] += concentration
            least, most = min(least, concentration), max(most, self.concentrations[run])
        self.places = run + 1
        # The margin is for units that count many times, as where a unit is a table of counts.
        self.span = int(max(least_log_factor / log(least / (most + 1e3 * self.rows)), 1.0))

    def note(self, added: Floats, record: Floats) -> int:
        entries, found, is_plain, last_run = shifted(record, _ENTRIES), 0, True, -1
        for j in range(self.entries):
            if added[self.stride * j] != 0:
                is_plain &= added[self.stride * j] == 1 and self.run_of[j] != last_run
                entries[found], found, last_run = j, found + 1, self.run_of[j]
        for k in range(0 if is_plain else found):
            entries[found + k] = added[self.stride * int(entries[k])]
        record[_FOUND], record[_IS_PLAIN] = found, is_plain
        return _ENTRIES + (found if is_plain else 2 * found)

    def empty(self, lane: int) -> None:
        counts = self.counts(lane)
        for place in range(self.places):
            counts[LANES * place] = 0.0

    def add(self, lane: int, record: Floats, sign: float) -> None:
        counts, found, entries, run_of = self.counts(lane), int(record[_FOUND]), shifted(record, _ENTRIES), self.run_of
        is_plain = record[_IS_PLAIN] != 0
        for k in range(found):
            entry, step = int(entries[k]), sign if is_plain else sign * entries[found + k]
            counts[LANES * entry] += step
            counts[LANES * run_of[entry]] += step

    def log_gain(self, lane: int, record: Floats, is_own: bool) -> float:
        """Of a unit that is not plain."""
        counts, found, entries = self.counts(lane), int(record[_FOUND]), shifted(record, _ENTRIES)
        total, in_run = 0.0, 0.0
        for k in range(found):
            entry, step = int(entries[k]), entries[found + k]
            run, in_run = self.run_of[entry], in_run + step
            total += log_rising(max(counts[LANES * entry] - is_own * step, 0.0) + self.concentrations[entry], step)
            if k + 1 == found or self.run_of[int(entries[k + 1])] != run:
                total -= log_rising(max(counts[LANES * run] - is_own * in_run, 0.0) + self.concentrations[run], in_run)
                in_run = 0.0
        return total

    def weigh(self, record: Floats, first: int, last: int, own: int, logs: Floats, factors: Floats) -> bool:
        """A plain unit is weighed in whole blocks of lanes."""
        if record[_IS_PLAIN] == 0:
            for lane in range(first, last):
                logs[lane] += self.log_gain(lane, record, lane == own)
            return True
        found, entries, run_of, priors = (
            int(record[_FOUND]),
            shifted(record, _ENTRIES),
            self.run_of,
            self.concentrations,
        )
        for block in range(first & -LANES, last, LANES):
            counts, itself, start = self.counts(block), only(own - block), 0
            while start < found:
                for lane in range(block, block + LANES if start else block):
                    logs[lane], factors[lane] = logs[lane] + log(factors[lane]), 1.0
                above, below = spread(1.0), spread(1.0)
                for k in range(start, min(start + self.span, found)):
                    entry = int(entries[k])
                    above = above * (load(counts, LANES * entry) - itself + spread(priors[entry]))
                    below = below * (load(counts, LANES * run_of[entry]) - itself + spread(priors[run_of[entry]]))
                store(factors, block, load(factors, block) * (above / below))
                start += self.span
        return found > self.span


class Betas(Shares):
    """A chance and its complement are a run of two."""

    width: ClassVar[int] = 2
