"""Moves several shared numbers t at once, and carries a Gaussian process f along so that it hardly holds them back.

Given t, the process is nearly normal with some mean m(t) and precision V(t)'V(t). The move holds z = V (f - m) fixed.

Target: in (t, z), the posterior divided by |V(t)|. That is exact whatever m and V are. The better they are, the nearer
it is to the law of t with the process integrated out.

Proposal: in the coordinates w of a `Frame`, w' = sqrt(1 - s^2) w + s e, where the random scale of e makes the step
reversible for a Student t law. So it runs from a random walk to an independent draw as warm-up raises s to 1.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ddplang.native.heap import borrow, release
from ddplang.native.jit import Entry, invoke, shifted, stack
from ddplang.native.matrices import copy, dot, fill, solve_square
from ddplang.native.random import draw_log_gamma
from ddplang.native.special import INF
from ddplang.native.structs import Floats
from ddplang.sampler.updates.carried import Carried, aim, apply_partner, decide, partner_count
from ddplang.sampler.updates.frame import Frame
from ddplang.sampler.updates.neighbour_field import COLOUR, WHITEN
from ddplang.sampler.updates.terms import current, log_target
from ddplang.sampler.updates.update import SAMPLE, Focus

MOST_NUMBERS = 16  # a round of Newton's method takes about their square in evaluations
_TRIES, _SPARE_DF = 2, 6
_SPACING, _TAIL, _LONGEST_STEP, _SHORTENINGS = 0.6, 3.0, 100.0, 5  # the first three are in sds
_FAR_BELOW = 10  # in log density, and beyond the number of coordinates


class Transport(Carried):
    frame: Frame
    learnt: Floats  # the frame's
    next_round: int
    evaluate: int

    kept: ClassVar[str] = "widths learnt next_round"

    def __init__(self, bounds: np.ndarray, **values: Any) -> None:
        super().__init__(**values, frame=Frame(bounds), apply=_transport.address, evaluate=_evaluate.address)
        self.learnt, self.next_round = self.frame.learnt, 3

    def exchange(self, focus: Focus, saved: Floats, saving: bool) -> None:
        """Copies the process, in each component that has it, to `saved` or back."""
        size = self.partner.size
        for k in range(partner_count(self, focus)):
            if aim(self, focus, k, SAMPLE):
                values, room = shifted(current(self.aimed), self.partner.places[0]), shifted(saved, k * size)
                copy(values if saving else room, room if saving else values, size)

    def keep(self, focus: Focus, saved: Floats) -> None:
        for k in range(self.size):
            saved[k] = current(focus)[self.places[k]]
        self.exchange(focus, shifted(saved, self.size), True)

    def restore(self, focus: Focus, saved: Floats) -> None:
        for k in range(self.size):
            current(focus)[self.places[k]] = saved[k]
        self.exchange(focus, shifted(saved, self.size), False)

    def at(self, focus: Focus, u: Floats, standard: Floats) -> float:
        return invoke(self.evaluate, self, focus, u, standard)

    def either_way(self, focus: Focus, standard: Floats, i: int, j: int) -> tuple[float, float]:
        """The log density a little way along two axes at once, or along one, and as far the other way."""
        u = stack(self.size)
        fill(u, self.size, 0.0)
        u[i] = u[j] = _SPACING
        forth = self.at(focus, u, standard)
        u[i] = u[j] = -_SPACING
        return forth, self.at(focus, u, standard)

    def newton_step(self, focus: Focus, standard: Floats, middle: float) -> float:
        """Improves the frame's centre and axes by finite differences. Returns the log density at the centre."""
        size = self.size
        u, slopes, curvatures = stack(size), stack(size), stack(size * size)
        for i in range(size):
            row = shifted(curvatures, i * size)
            for j in range(i, -1, -1):
                forth, back = self.either_way(focus, standard, i, j)
                row[j] = (2 * middle - forth - back) / _SPACING**2
                if j == i:
                    slopes[i] = (forth - back) / (2 * _SPACING)
                else:
                    row[j] = (row[j] - row[i] - curvatures[j * size + j]) / 2
        if not self.frame.standardise(curvatures):
            return middle
        solve_square(curvatures, slopes, size)
        length = min(1.0, _LONGEST_STEP / np.sqrt(dot(slopes, slopes, size)))
        for attempt in range(_SHORTENINGS):
            for j in range(size):
                u[j] = slopes[j] * length / 3**attempt
            higher = self.at(focus, u, standard)
            if higher > middle:
                self.frame.recentre(u)
                return higher
        return middle

    def learn(self, focus: Focus, standard: Floats, saved: Floats, now: float) -> float:
        """A round of warm-up, from the frame's centre or the chain's place. Returns the log density at the centre."""
        size, u = self.size, stack(self.size)
        fill(u, size, 0.0)
        middle = self.at(focus, u, standard)
        if not middle > now:
            self.frame.locate(saved, u)
            self.frame.recentre(u)
        middle = self.newton_step(focus, standard, middle if middle > now else now)
        for side in range(2 * size):
            fill(u, size, 0.0)
            u[side // 2] = _TAIL * self.frame.reaches()[side] * (1 if side % 2 else -1)
            self.frame.stretch(side, _TAIL**2 / 2 / max(middle - self.at(focus, u, standard), 1e-9))
        return middle

    def propose(self, focus: Focus, u: Floats) -> float:
        """Returns the log ratio of the proposals."""
        size, chain, step, df = self.size, focus.chain, self.widths[0], self.size + _SPARE_DF
        log_ratio = -self.frame.straighten(u)
        before = df + dot(u, u, size)
        scale = np.sqrt(before / 2 / np.exp(draw_log_gamma(chain.next_key(), (df + size) / 2)))
        for j in range(size):
            u[j] = np.sqrt(1 - step * step) * u[j] + step * scale * chain.normal()
        log_ratio += (df + size) / 2 * np.log((df + dot(u, u, size)) / before)
        return log_ratio + self.frame.bend(u)


@Entry
def _evaluate(update: Transport, focus: Focus, u: Floats, standard: Floats) -> float:
    """Moves the chain to a point of the frame, and gives the target's log density there."""
    stored = stack(update.size)
    update.frame.stored_at(u, stored)
    for k in range(update.size):
        current(focus)[update.places[k]] = stored[k]
    update.exchange(focus, standard, False)
    total = update.frame.log_jacobian(stored) - apply_partner(update, focus, COLOUR)
    total += log_target(update, focus)
    return total if total < INF else -INF


@Entry
def _transport(update: Transport, focus: Focus) -> float:
    chain, u, room = focus.chain, stack(update.size), partner_count(update, focus) * update.partner.size
    standard = borrow(2 * room + update.size)
    saved, update.frame.learnt = shifted(standard, room), update.learnt  # a restored chain has a new array
    update.keep(focus, saved)
    now = log_target(update, focus) + update.frame.log_jacobian(saved)
    now -= apply_partner(update, focus, WHITEN)
    update.exchange(focus, standard, True)
    if chain.adapting and chain.sweeps >= update.next_round:
        update.next_round = 3 + chain.sweeps * 4 // 3
        if update.learn(focus, standard, saved, now) > now + update.size + _FAR_BELOW:
            fill(u, update.size, 0.0)
            now = update.at(focus, u, standard)
            update.keep(focus, saved)
    for _ in range(1 if chain.adapting else _TRIES):
        update.frame.locate(saved, u)
        log_ratio = update.propose(focus, u)
        proposed = update.at(focus, u, standard)
        if decide(update, focus, log_ratio + proposed - now):
            now = proposed
            update.keep(focus, saved)
        update.widths[0] = min(update.widths[0], 1.0)
    update.restore(focus, saved)
    release(standard)
    return 0.0
