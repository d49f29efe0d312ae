"""The posterior given the allocations, as far as two clusters can change it.

With the unoccupied components and an urn's weights integrated out, a cluster with the units S and the locations t has
the factor

    m(S) p(t) prod_{i in S} f(y_i | t),

where m is the masses' `log_membership`. An empty cluster has the factor 1, and opening one adds `log_opening`.
Where the masses' prior is no such product, `log_redivision` gives the rest of each ratio.
Moves on this target divide the units of two clusters afresh, and propose locations by a scan of their usual updates,
each of which can also give the density of what it draws.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.jit import stack
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.masses.interface import Masses
from ddplang.sampler.masses.kinds import masses_of
from ddplang.sampler.moves.move import Effects, Move, Setting, Value
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture, UnitTable
from ddplang.sampler.updates.building import scan_of
from ddplang.sampler.updates.update import PROPOSE, SAMPLE, SCORE, Scan

LEFT, RIGHT = 0, 1
# A move keeps the first free slot for a new cluster. Those after it are for the proposed locations of each side.
_TRIALS, _FREE = 1, 4
_FACTORING_A_SWEEP = 2 * 500**3


class ClusterPair(Struct):
    mix: Mixture
    masses: Masses
    scan: Scan
    homes: Ints  # the slot of each side
    members: Ints  # the entries that the two have now
    size: int
    shares: list[Floats]  # a *division*: for each side, how many copies of each member it takes
    parts: Ints  # the entries of the left side and then of the right, as they are arranged in `by_slot`
    bounds: Ints  # of the two sides among those

    def __init__(self, engine: Assembly, index: int) -> None:
        mix, scan = engine.mixtures[index], scan_of(engine, engine.plan.mixtures[index].updates, index)
        super().__init__(mix=mix, masses=masses_of(engine, index), scan=scan, homes=np.zeros(2, int))
        self.members, self.parts = np.zeros((2, len(mix.z)), int)
        self.shares, self.bounds, scan.focus.launching = list(np.zeros((2, len(mix.z)))), np.zeros(3, int), True

    def pool(self, left: int, right: int) -> bool:
        """Takes two slots, of which one may be empty, and their present division."""
        mix, members, z, size = self.mix, self.members, self.mix.z, 0
        if min(left, right) < mix.heads or not mix.reserve(_FREE):
            return False
        for entry in range(mix.entries):
            members[size] = entry
            size += (z[entry] == left) | (z[entry] == right)
        self.homes[LEFT], self.homes[RIGHT], self.size = left, right, size
        self.divide_as_now()
        return True

    def divide_as_now(self) -> None:
        for i in range(self.size):
            copies, is_left = self.mix.copies[self.members[i]], self.mix.z[self.members[i]] == self.homes[LEFT]
            self.shares[LEFT][i], self.shares[RIGHT][i] = copies * is_left, copies * (1 - is_left)

    def member_of(self, entry: int) -> int:
        i = 0
        while self.members[i] != entry:
            i += 1
        return i

    def arrange(self) -> None:
        """Puts the rows of the division in `by_slot`."""
        mix, count, amounts = self.mix, 0, self.mix.by_slot.table[self.mix.copies_column]
        for side in range(2):
            for i in range(self.size):
                self.parts[count] = self.members[i]
                count += self.shares[side][i] > 0
            self.bounds[side + 1] = count
        mix.gather(self.parts, count, mix.by_slot)
        for side in range(2 if mix.merged else 0):
            count = self.bounds[side]
            for i in range(self.size):
                if self.shares[side][i] > 0:
                    amounts[count], count = self.shares[side][i], count + 1

    def trial(self, which: int) -> int:
        """A side's slot for proposed locations, or with 2 a spare one."""
        return self.mix.order[self.mix.used + _TRIALS + which]

    def fit(self, which: int, units: UnitTable, first: int, last: int, mode: int, goal: int) -> float:
        """One scan of a trial slot. It tunes nothing, as these rows are not a cluster yet."""
        mix, adapting, self.mix.chain.adapting = self.mix, self.mix.chain.adapting, False
        self.scan.focus.goal, start, stop = mix.values(goal), mix.row_at(units, first), mix.row_at(units, last)
        log_density = self.scan.apply(mix.used + _TRIALS + which, units.table, start, stop, mode)
        mix.chain.adapting = adapting
        return log_density

    def log_factor(self, home: int, slot: int, units: UnitTable, first: int, last: int) -> float:
        """Of a cluster at `home`, with the locations of a slot."""
        mix, terms = self.mix, stack(TILE)
        total = self.masses.log_membership(home, units, first, last) + mix.log_prior_of(slot) - mix.log_normaliser
        for start in range(first, last, TILE):
            mix.unit_terms(slot, units, start, min(start + TILE, last), terms)
            total += mix.sum_over_copies(terms, units, start, min(TILE, last - start))
        return total

    def refit(self, side: int, is_forward: bool, was_empty: bool, launches: int) -> float:
        """The log of an arranged side's factor over the density of proposing its locations.

        Forwards, they are proposed in its trial slot, starting from the present ones or else from the prior. Backwards,
        the present ones are scored, starting from those proposed.
        """
        mix, home, first, last = self.mix, self.homes[side], self.bounds[side], self.bounds[side + 1]
        which = side if is_forward else 2
        if first == last:
            return 0.0
        if was_empty:
            mix.draw_slot(self.trial(which), 0, mix.chain.next_key())
        else:
            mix.copy_slot(home if is_forward else self.trial(side), self.trial(which))
        for scan in range(launches + 1):
            mode = SAMPLE if scan < launches else PROPOSE if is_forward else SCORE
            log_density = self.fit(which, mix.by_slot, first, last, mode, home)
        return self.log_factor(home, self.trial(which), mix.by_slot, first, last) - log_density

    def divide_as(self, lefts: Floats) -> None:
        for i in range(self.size):
            self.shares[LEFT][i], self.shares[RIGHT][i] = lefts[i], self.mix.copies[self.members[i]] - lefts[i]

    def log_ratio_of_refitting(self, lefts: Floats, launches: int) -> float:
        """For the division that gives the left side these copies of each member, which it leaves in place."""
        self.divide_as(lefts)
        self.arrange()
        opens, closes = self.mix.count[self.homes[RIGHT]] == 0, self.bounds[1] == 0
        log_ratio = self.refit(LEFT, True, False, launches) + self.refit(RIGHT, True, opens, launches)
        self.divide_as_now()
        self.arrange()
        log_ratio -= self.refit(LEFT, False, closes, launches) + self.refit(RIGHT, False, False, launches)
        self.divide_as(lefts)
        return log_ratio + self.log_redivision()

    def log_redivision(self) -> float:
        return self.masses.log_redivision(self.homes, self.members, self.shares, self.size)

    def adopt(self) -> None:
        """The division stands, and each side that has units gets the locations of its trial slot."""
        mix = self.mix
        for side in range(2):
            mix.copy_part(self.trial(side), self.homes[side], 0)
            mix.count[self.homes[side]] = 0
        for i in range(self.size):
            mix.copies[self.members[i]] = 0.0
            for side in range(2):
                if self.shares[side][i] > 0:
                    mix.give(self.members[i], self.homes[side], self.shares[side][i])
        mix.occupy(self.homes[RIGHT])
        self.masses.redivide(self.homes)
        self.masses.tidy()


class PairMove(Move):
    pair: ClusterPair

    scans: ClassVar[int]  # how many of them an attempt takes

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(engine, index, pair=engine.part(ClusterPair, index))

    @classmethod
    def effects(cls, setting: Setting) -> Effects:
        weights, is_urn = setting.own(Value.WEIGHTS), setting.mixture.has_urn
        stale = setting.allocations | setting.own(Value.UNOCCUPIED) | (weights if is_urn else set())
        return Effects(setting.likelihood | (set() if is_urn else weights), stale, set())

    @property
    def clusters(self) -> int:
        return int(np.count_nonzero(self.mix.count[self.mix.order[self.mix.heads : self.mix.used]]))

    @property
    def usefulness(self) -> float:
        """In full if one attempt in a hundred succeeded."""
        return min(1, 0.05 + self.share / 0.01)

    def affordable(self, wanted: float) -> float:
        """Each scan may take a large factorisation."""
        factoring = sum(update.factoring for update in self.pair.scan.updates)
        return min(wanted, _FACTORING_A_SWEEP / (1 + self.scans * factoring))
