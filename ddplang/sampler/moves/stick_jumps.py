"""Swaps, splits and merges of neighbouring components, with new sticks that leave the other weights as they were.

Large components cannot otherwise pass each other, or change in number. These are steps of `moves.stick_walks`.

Target: that of `targets.summed_sticks`, with the priors.

Proposal: a change has an *aim*, which is the stick in each cell that would keep the weights exactly. One Gauss-Newton
step fits a stick's log odds to those of the aim, each cell weighted by its information. The new stick is drawn from the
normal law of that fit, with the density q.

Acceptance: the ratio of the target, times q of the old sticks under the reverse change over q of the new ones.
"""

from __future__ import annotations

import numpy as np

from ddplang.native.jit import choose, shifted, stack, stack_singles
from ddplang.native.matrices import cholesky, copy, row_of, solve_lower
from ddplang.native.special import INF, log_single
from ddplang.native.structs import Floats, Ints, Singles, Struct
from ddplang.plan.sites import TILE
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import swap
from ddplang.sampler.targets.summed_sticks import AFTER, MOST_PLACES, PASSES, REACH, WINS, SummedSticks
from ddplang.sampler.targets.surrogate import INSIDE
from ddplang.sampler.tiles import aligned_singles, whole_lines

# Of two components, the second rises; or the first falls, absorbs the second, or makes room for it.
_RISES, _FALLS, _ABSORBS, _YIELDS = range(4)
# The arrays of `work`. There is one of slopes for each place.
_WEIGHTS, _GAPS, _SLOPES = range(3)


class StickJumps(Struct):
    on: SummedSticks
    work: Singles
    slopes: int  # a routine. For each number that the stick reads: the slope of its log odds, and the element read
    reads: Ints  # the place of each one's first element
    lengths: Ints
    read_count: int

    def __init__(self, engine: Assembly, on: SummedSticks) -> None:
        plan = engine.plan.mixtures[on.mix.index]
        reads = np.array([engine.places.offset[each] for each in plan.stick_reads], int)
        lengths = np.array([engine.places.length[each] for each in plan.stick_reads], int)
        super().__init__(on=on, reads=reads, lengths=lengths, read_count=len(reads))
        self.slopes = engine.address(plan.routines["stick_slopes"]) if on.size and len(reads) else 0
        self.work = aligned_singles((_SLOPES + on.size) * whole_lines(on.mix.units))

    def room(self, which: int) -> Singles:
        return shifted(self.work, which * self.on.surrogate.stride)

    def fill_slopes(self, column: int) -> None:
        on, out, none = self.on, stack_singles(2 * self.read_count * TILE), np.float32(0)
        every = self.room(_SLOPES)
        for i in range(on.size * on.surrogate.stride):
            every[i] = 0
        for start in range(0, on.surrogate.cell_count if self.slopes else 0, TILE):
            size = min(TILE, on.surrogate.cell_count - start)
            on.run_roughly(self.slopes, 2 * self.read_count, column, start, size, out)
            for pair in range(on.size * self.read_count):
                j, read = divmod(pair, self.read_count)
                slopes, found = shifted(self.room(_SLOPES + j), start), shifted(out, 2 * read * TILE)
                element = np.float32(on.places[j] - self.reads[read])
                for i in range(size if 0 <= element < self.lengths[read] else 0):
                    slopes[i] += choose(
                        (found[TILE + i] == element) & (abs(found[i]) < np.float32(1e15)), found[i], none
                    )

    def fit(self, k: int, first: int, second: int, change: int, column: int, root: Floats, pull: Floats) -> None:
        """Of a column's stick to an aim. Leaves the factor of the precision, and the whitened step."""
        on, weights, gaps, tiny = self.on, self.room(_WEIGHTS), self.room(_GAPS), np.float32(1e-15)
        won, passed, next_won, next_passed = (
            on.array(WINS, first),
            on.array(PASSES, first),
            on.array(WINS, second),
            on.array(PASSES, second),
        )
        reach, inside, own_won, own_passed = (
            on.array(REACH, k),
            on.surrogate.tally(INSIDE),
            on.array(WINS, column),
            on.array(PASSES, column),
        )
        for i in range(on.surrogate.stride):  # the aim's odds are wins / passes
            later, neither = passed[i] * next_won[i], passed[i] * next_passed[i]
            spare = choose(next_passed[i] > passed[i], next_passed[i] - passed[i], np.float32(0))
            gaps[i] = choose(
                change == _RISES,
                later,
                choose(change == _YIELDS, spare, won[i] + later * np.float32(change == _ABSORBS)),
            )
            weights[i] = choose(change == _RISES, won[i] + neither, choose(change == _YIELDS, passed[i], neither))
        for i in range(on.surrogate.stride):
            wins, passes = gaps[i], weights[i]
            weights[i] = inside[i] * reach[i] * wins * passes / (wins + passes + tiny)
            gaps[i] = log_single((wins + tiny) / (passes + tiny)) - log_single(
                (own_won[i] + tiny) / (own_passed[i] + tiny)
            )
        self.fill_slopes(column)
        for j in range(on.size):
            for other in range(-1, j + 1):
                total, slopes, others = (
                    np.float32(0),
                    self.room(_SLOPES + j),
                    self.room(_SLOPES + other if other >= 0 else _GAPS),
                )
                for i in range(on.surrogate.stride):
                    total += weights[i] * slopes[i] * others[i]
                if other < 0:
                    pull[j] = total
                else:  # where the cells say nothing, the fit is a random walk
                    row_of(root, j)[other] = total + (other == j) * 0.1 / on.scales[k * on.size + j] ** 2
        cholesky(root, on.size)
        solve_lower(root, pull, on.size)

    def refit(self, k: int, first: int, second: int, change: int, column: int, target: int, proposes: bool) -> float:
        """From a column's stick, proposes the target column's or scores the one that it has.

        Returns log q for a score. For a proposal it returns the ratio of the sticks' own factors over q.
        """
        on, root, pull, step, log_density = self.on, stack(MOST_PLACES**2), stack(MOST_PLACES), stack(MOST_PLACES), 0.0
        self.fit(k, first, second, change, column, root, pull)
        if proposes:
            on.mix.copy_slot(on.slots[column], on.slots[target])
        old, new = on.mix.values(on.slots[column]), on.mix.values(on.slots[target])
        for j in range(on.size - 1, -1, -1):
            place, diagonal = on.places[j], row_of(root, j)[j]
            for later in range(j + 1, on.size):
                pull[j] -= row_of(root, later)[j] * step[later]
            new[place] += (pull[j] + on.chain.normal()) / diagonal if proposes else 0.0
            step[j] = new[place] - old[place]
            log_density += np.log(diagonal) - (step[j] * diagonal - pull[j]) ** 2 / 2
        if not proposes:
            return log_density
        on.fill_stick(target)
        return on.log_stick_factor(target) - on.log_stick_factor(column) - log_density

    def swap_keeping_weights(self, k: int, current: float) -> float:
        """Like the next, it takes and returns the log likelihood of the units inside."""
        on, log_ratio = self.on, 0.0
        first, second, risen, fallen = on.columns[k], on.columns[k + 1], on.count, on.count + 1
        # Each new stick starts from the one that its component had, or else its position. That can pass a last one.
        in_place = on.chain.below(2) == 0
        for turn in range(4):
            change, proposes = turn % 2, turn < 2
            a, b, c, d = (first, second, risen, fallen) if proposes else (risen, fallen, first, second)
            log_ratio += self.refit(
                k, a, b, change, a if in_place == (change == _RISES) else b, c if change == _RISES else d, proposes
            )
        rest = on.array(AFTER, risen)
        on.combine(fallen, first, on.array(AFTER, k + 1), rest)
        proposed = on.log_likelihood_with(k, risen, second, rest)
        if not on.chain.accepted(log_ratio + proposed - current):
            return current
        on.take_part(risen, second, 1)
        on.take_part(fallen, first, 1)
        swap(on.columns, k, k + 1)
        copy(rest, on.array(AFTER, k), on.surrogate.stride)
        return proposed

    def split_locations(self, k: int, parent: int, child: int, splits: bool) -> float:
        """Returns the log ratio of their priors and proposals. A child that is absorbed gets a prior draw."""
        on, later = self.on, self.room(_WEIGHTS)
        apart, new_parent, new_child = on.count if splits else parent, on.slots[on.count], on.slots[on.count + 1]
        for i in range(on.surrogate.stride):
            later[i] = on.array(PASSES, apart)[i] * on.array(WINS, child)[i]
        kept, given = 1 + on.expected_units(k, on.array(WINS, apart)), 1 + on.expected_units(k, later)
        on.mix.copy_slot(on.slots[child], new_child)
        of_child = on.steps.split_or_join(new_parent, new_child, kept + given, given / (kept + given), splits)
        if not splits:
            on.mix.redraw_part(new_child, 0)
        return (
            on.mix.log_prior_of(new_parent)
            - on.mix.log_prior_of(on.slots[parent])
            + (of_child if splits else -of_child)
        )

    def split_or_merge(self, k: int, current: float) -> float:
        """The last stick, which next to no unit reaches, comes up to take a part of component k; or the reverse."""
        on, splits = self.on, self.on.chain.below(2) == 0
        count, columns, order, rest = on.count, on.columns, on.trial_columns, on.array(AFTER, on.count)
        parent, child, new_parent, new_child = columns[k], columns[count - 1 if splits else k + 1], count, count + 1
        log_ratio = self.refit(k, parent, child, _YIELDS if splits else _ABSORBS, parent, new_parent, True)
        log_ratio += self.split_locations(k, parent, child, splits)
        log_ratio += self.refit(k, new_parent, child, _ABSORBS if splits else _YIELDS, new_parent, parent, False)
        if not log_ratio > -INF:
            return current
        copy(on.array(AFTER, count - 1), rest, on.surrogate.stride)
        on.fill_density(new_parent)
        on.fill_density(new_child)
        for position in range(count - 1, k, -1):
            order[position] = (
                child if position == (k + 1 if splits else count - 1) else columns[position + 1 - 2 * splits]
            )
            on.combine(
                order[position], new_child if order[position] == child else order[position], rest, self.room(_GAPS)
            )
            copy(self.room(_GAPS), rest, on.surrogate.stride)
        proposed = on.log_likelihood_with(k, new_parent, new_parent, rest)
        if not on.chain.accepted(log_ratio + proposed - current):
            return current
        on.take_part(new_parent, parent, 1)
        on.take_part(new_parent, parent, 0)
        on.take_part(new_child, child, 0)
        for position in range(count - 1, k, -1):
            columns[position] = order[position]
            on.step_up(position)
        return proposed
