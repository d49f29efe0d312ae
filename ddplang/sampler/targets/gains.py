"""The gains of `targets.predictive`, for one exact update at a time.

Each cluster has a *lane*, which holds its T. A unit's *record* is its t, in the form that is quickest to weigh.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ddplang.native.covariances import add_multiple
from ddplang.native.jit import helper, shifted
from ddplang.native.matrices import copy
from ddplang.native.special import log, log_rising
from ddplang.native.structs import Floats, Struct, virtual
from ddplang.plan import update as planned
from ddplang.plan.sites import ATOMS, ROWS
from ddplang.sampler.problem import Assembly
from ddplang.sampler.state import Mixture
from ddplang.sampler.updates import normal_gamma


class Family(Struct):
    """The statistics of one exact update, which its routines give as `size` numbers for `count` entries."""

    prior_routine: int
    rows_routine: int  # or 0
    count: int
    size: int
    longest: int  # of a record
    exponent: float
    prior: Floats  # T_0
    totals: Floats  # of all the lanes

    width: ClassVar[int] = 2  # the numbers of an entry
    is_quick: ClassVar[bool] = False  # whether a gain takes no logarithm for each entry

    def __init__(self, engine: Assembly, index: int, update: planned.Update) -> None:
        routines = {term.site.where: engine.address(term.routine) for term in update.terms if term.routine}
        super().__init__(prior_routine=routines[ATOMS], rows_routine=routines.get(ROWS, 0), exponent=update.exponent)
        self.count = engine.places.length[update.variables[0]]
        lane_size = self.lay_out(engine.mixtures[index])
        self.prior = np.zeros(self.size)
        engine.mixtures[index].provide(self, totals=np.zeros(lane_size))

    def lay_out(self, mix: Mixture) -> int:
        """Sets the sizes, and gives that of a lane."""
        self.size = self.longest = self.width * self.count
        return self.size

    @virtual
    def begin(self, least_log_factor: float) -> None:
        """Is told that T_0 is new. No factor that `weigh` gives may be under the bound."""

    @virtual
    def note(self, added: Floats, record: Floats) -> int:  # type: ignore[empty-body]
        """Writes the record of a t, and gives its length."""

    @virtual
    def empty(self, lane: int) -> None:
        """Sets T to T_0."""

    @virtual
    def add(self, lane: int, record: Floats, sign: float) -> None:
        """Adds t to T, or takes it away. If the lane has been weighed since it last changed, it was for this t."""

    @virtual
    def weigh(self, record: Floats, first: int, last: int, own: int, logs: Floats, factors: Floats) -> bool:  # type: ignore[empty-body]
        """Takes Z(T + t) / Z(T) into each lane's exp(log) x factor, and says whether it changed the logs.

        The `own` lane has the unit already, so there the ratio is Z(T) / Z(T - t).
        """


class Summed(Family):
    """One that keeps T as the plain sum, and whose loops run along the entries."""

    @virtual
    def log_gain(self, totals: Floats, added: Floats) -> float:  # type: ignore[empty-body]
        """log Z(T + t) - log Z(T)."""

    def note(self, added: Floats, record: Floats) -> int:
        copy(added, record, self.size)
        return self.size

    def empty(self, lane: int) -> None:
        copy(self.prior, shifted(self.totals, lane * self.size), self.size)

    def add(self, lane: int, record: Floats, sign: float) -> None:
        add_multiple(shifted(self.totals, lane * self.size), record, self.size, sign)

    def weigh(self, record: Floats, first: int, last: int, own: int, logs: Floats, factors: Floats) -> bool:
        for lane in range(first, last):
            totals, size = shifted(self.totals, lane * self.size), self.size if lane == own else 0
            add_multiple(totals, record, size, -1.0)
            logs[lane] += self.log_gain(totals, record)
            add_multiple(totals, record, size, 1.0)
        return True


@helper
def _log_risings(totals: Floats, added: Floats, count: int, width: int, scale: float, shift: float) -> float:
    """The change in the sum of lgamma(scale T + shift). Shapes often just count rows, so neighbours tend to agree."""
    total, base, step, found = 0.0, 0.0, 0.0, 0.0
    for j in range(count):
        if totals[width * j] != base or added[width * j] != step:
            base, step = totals[width * j], added[width * j]
            found = log_rising(scale * base + shift, scale * step)
        total += found
    return total


class Normals(Summed):
    """With the slope b and the negative curvature c, Z = exp(b^2 / 2c) / sqrt(c)."""

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total = 0.0
        for j in range(self.count):
            b, c = totals[2 * j], totals[2 * j + 1]
            new_b, new_c = b + added[2 * j], c + added[2 * j + 1]
            total += new_b * new_b / new_c - b * b / c - log(new_c / c)
        return total / 2


class Gammas(Summed):
    """With the shape s = A / exponent, Z = Gamma(s) / B^s."""

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total = 0.0
        for j in range(self.count):
            rate = totals[2 * j + 1] + added[2 * j + 1]
            total += totals[2 * j] * log(totals[2 * j + 1] / rate) - added[2 * j] * log(rate)
        return total / self.exponent + _log_risings(totals, added, self.count, 2, 1 / self.exponent, 0.0)


class NormalGammas(Summed):
    """With the shape s and the rate R that `updates.normal_gamma` gives, Z = Gamma(s) / (R^s sqrt(c))."""

    width: ClassVar[int] = normal_gamma.WIDTH

    def log_gain(self, totals: Floats, added: Floats) -> float:
        total, scale = 0.0, 1 / self.exponent
        for j in range(self.count):
            old, more = shifted(totals, normal_gamma.WIDTH * j), shifted(added, normal_gamma.WIDTH * j)
            r, b, c = old[normal_gamma.R], old[normal_gamma.B], old[normal_gamma.C]
            new_b, new_c = b + more[normal_gamma.B], c + more[normal_gamma.C]
            rate, new_rate = r - b * b / (2 * c), r + more[normal_gamma.R] - new_b * new_b / (2 * new_c)
            total += (scale * old[normal_gamma.A] - 0.5) * log(rate / new_rate) - log(new_c / c) / 2
            total -= scale * more[normal_gamma.A] * log(new_rate)
        return total + _log_risings(totals, added, self.count, normal_gamma.WIDTH, scale, -0.5)
