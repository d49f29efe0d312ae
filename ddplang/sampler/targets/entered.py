"""The likelihood under delayed entry, with the allocations and the unseen rows of the leading components summed out.

The head and the first J components of the tail are *inside*. The tail's are taken as sticks V_1..V_J, which give row i
the weights w_ik and leave R_i. If it has m_i unseen rows beyond those, which stay where they are, it has the factor

    L_i R_i^m_i / D_i^(1 + m_i),   with   D_i = R_i + sum_k w_ik S_k(e_i),

where L_i is sum_k w_ik f_k(y_i) if the row itself is inside, and R_i if not. The power of D_i is the sum over all the
ways in which unseen rows inside could have come before and between those 1 + m_i. So nothing is cut off at J.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, shifted, stack
from ddplang.native.matrices import fill
from ddplang.native.special import exp, log, scaled
from ddplang.native.structs import Floats, Ints, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.limits import require_memory
from ddplang.sampler.moves.unseen import Selection
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture, swap
from ddplang.sampler.tiles import FLOOR

MOST_STICKS = 30
# A position has two pairs of columns over the rows: f and S for its locations, and V and 1 - V for its stick.
LOCATIONS, STICK = 0, 1


class Entered(Struct):
    """Each pair has a spare one, which keeps its present values while a proposal is weighed."""

    mix: Mixture
    selection: Selection
    has_tail: bool
    end: int  # the position after those inside; its locations' pair holds the tail's share in place of S
    numbers: Floats
    pairs: Ints  # by position, part and whether it is the spare one
    tops: Floats  # each row's densities are relative to this
    is_inside: Floats
    beyond: Floats  # m

    def __init__(self, engine: Assembly, index: int) -> None:
        super().__init__(mix=(mix := engine.mixtures[index]), selection=engine.part(Selection, index))
        self.has_tail = bool(engine.plan.mixtures[index].mixture.tail)
        count = 4 * (mix.heads + MOST_STICKS * self.has_tail + 1)
        require_memory(count * mix.units, f"delayed entry in {mix.units:,} rows", "fit a sample of the rows")
        self.pairs, self.numbers = np.arange(count), np.zeros(2 * count * mix.units)
        self.tops, self.is_inside, self.beyond = np.zeros((3, mix.units))

    def column(self, position: int, part: int, which: int) -> Floats:
        return shifted(self.numbers, (2 * self.pairs[4 * position + 2 * part] + which) * self.mix.units)

    def exchange_with_spare(self, position: int, part: int) -> None:
        swap(self.pairs, 4 * position + 2 * part, 4 * position + 2 * part + 1)

    def exchange_positions(self, a: int, b: int) -> None:
        swap(self.mix.order, a, b)
        for k in range(4):
            swap(self.pairs, 4 * a + k, 4 * b + k)

    def begin(self, end: int) -> None:
        """Given the components' order, sorts the rows and fills the locations' columns."""
        mix, self.end, logs = self.mix, end, stack(TILE)
        for position in range(mix.used):  # the counts are not needed until the rows are allocated again
            mix.count[mix.order[position]] = position < end
        fill(self.beyond, mix.units, 0.0)
        for entry in range(mix.entries):
            if entry < mix.units:
                self.is_inside[entry] = mix.count[mix.z[entry]]
            elif mix.count[mix.z[entry]] == 0:
                self.beyond[mix.unit_of[entry] - mix.units] += mix.copies[entry]
        for start in range(0, mix.units, TILE):
            size, tops = min(TILE, mix.units - start), shifted(self.tops, start)
            fill(tops, size, FLOOR)
            for position in range(end):
                mix.unit_terms(mix.order[position], mix.data, start, start + size, logs)
                for i in range(size):
                    tops[i] = choose(logs[i] > tops[i], logs[i], tops[i])
        for position in range(end + 1):
            self.fill_locations(position)

    def fill_locations(self, position: int) -> None:
        mix, logs, log_shares = self.mix, stack(TILE), stack(TILE)
        for start in range(0, mix.units, TILE):
            size, tops = min(TILE, mix.units - start), shifted(self.tops, start)
            densities = shifted(self.column(position, LOCATIONS, 0), start)
            chances = shifted(self.column(position, LOCATIONS, 1), start)
            if position == self.end:
                fill(chances, size, 0.0)
                if self.has_tail:
                    self.selection.log_share(mix.heads, start, size, logs)
                    for i in range(size):
                        chances[i] = exp(logs[i])
                continue
            mix.unit_terms(mix.order[position], mix.data, start, start + size, logs)
            for i in range(size):
                densities[i] = choose(logs[i] == logs[i], exp(min(logs[i] - tops[i], 600.0)), 0.0)
            self.selection.log_chances(mix.order[position], start, size, log_shares, logs)
            for i in range(size):
                chances[i] = exp(log_shares[i] + logs[i])

    def sum_tile(self, start: int, size: int, densities: Floats, chances: Floats, reach: Floats) -> None:
        """L as if each row were inside, D and R, by Horner's rule."""
        tail = shifted(self.column(self.end, LOCATIONS, 1), start)
        for i in range(size):
            densities[i], chances[i], reach[i] = 0.0, tail[i], 1.0
        for position in range(self.end - 1, -1, -1):
            f, s = (
                shifted(self.column(position, LOCATIONS, 0), start),
                shifted(self.column(position, LOCATIONS, 1), start),
            )
            if position < self.mix.heads:  # its share is part of f and S
                for i in range(size):
                    densities[i], chances[i] = densities[i] + f[i], chances[i] + s[i]
                continue
            wins, passes = (
                shifted(self.column(position, STICK, 0), start),
                shifted(self.column(position, STICK, 1), start),
            )
            for i in range(size):
                densities[i] = wins[i] * f[i] + passes[i] * densities[i]
                chances[i] = wins[i] * s[i] + passes[i] * chances[i]
                reach[i] *= passes[i]

    def log_likelihood(self) -> float:
        densities, chances, reach, total = stack(TILE), stack(TILE), stack(TILE), 0.0
        for start in range(0, self.mix.units, TILE):
            size = min(TILE, self.mix.units - start)
            inside, beyond = shifted(self.is_inside, start), shifted(self.beyond, start)
            self.sum_tile(start, size, densities, chances, reach)
            for i in range(size):
                total += log(choose(inside[i] > 0, densities[i], reach[i]) / chances[i])
            for i in range(size):
                if beyond[i] > 0:
                    total += scaled(beyond[i], np.log(reach[i] / chances[i]))
        return total

    def log_likelihood_beyond(self) -> float:
        """Of the rows beyond, seen or not, in their own components. Only the shared variables can change it."""
        mix, out, total = self.mix, stack(1), 0.0
        for entry in range(mix.entries):
            if mix.count[mix.z[entry]] == 0:
                mix.unit_terms(mix.z[entry], mix.data, mix.unit_of[entry], mix.unit_of[entry] + 1, out)
                total += out[0] * mix.copies[entry]
        return total

    def allocate(self) -> None:
        """Draws the components of the seen rows inside. The unseen ones are left summed out."""
        mix, totals, chances, reach = self.mix, stack(TILE), stack(TILE), stack(TILE)
        for start in range(0, mix.units, TILE):
            size = min(TILE, mix.units - start)
            self.sum_tile(start, size, totals, chances, reach)
            for row in range(start, start + size):
                left, passed, position = mix.chain.uniform() * totals[row - start] * self.is_inside[row], 1.0, 0
                while left > 0 and position < self.end:
                    share = passed * self.column(position, LOCATIONS, 0)[row]
                    if position >= mix.heads:
                        share *= self.column(position, STICK, 0)[row]
                        passed *= self.column(position, STICK, 1)[row]
                    mix.z[row] = mix.order[position] if share > 0 else mix.z[row]
                    left, position = left - share, position + 1
        mix.entries = mix.units
        mix.recount()
